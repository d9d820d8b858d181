#!/usr/bin/env python3
"""scripts/generate_workload.py JOBS CPUS

Prints a trace in the Standard Workload Format that keeps so many CPUs about 80% busy.
The same arguments give the same trace.
"""

import random
import sys

LOAD = 0.8
WIDTHS = (1, 1, 1, 1, 2, 4, 4, 8, 16, 32, 32, 64, 128)
LIMITS = (1800, 3600, 14400, 43200, 86400)
KIB_PER_CPU = 2 << 20
USERS, GROUPS = 40, 4

if len(sys.argv) != 3 or not all(word.isdigit() and int(word) > 0 for word in sys.argv[1:]):
    sys.exit(__doc__)
count, capacity = map(int, sys.argv[1:])
random.seed(1)
jobs = [(random.choice(WIDTHS), int(min(random.lognormvariate(7.5, 1.3), 86000)) + 1) for _ in range(count)]
gap = sum(cpus * run for cpus, run in jobs) / (capacity * LOAD) / count
print("; UnixStartTime: 1772323200")
now = 0.0
for number, (cpus, run) in enumerate(jobs, 1):
    now += random.expovariate(1 / gap)
    limit = next(limit for limit in LIMITS if limit >= run)
    user = int(random.paretovariate(1)) % USERS
    asked = (cpus, limit, KIB_PER_CPU)
    print(number, int(now), -1, run, cpus, -1, -1, *asked, 1, user, user % GROUPS, *[-1] * 5)
