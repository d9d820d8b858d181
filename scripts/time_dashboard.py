#!/usr/bin/env python3
"""drover shell FILE -- scripts/time_dashboard.py JOBS

Fills the queue with separate held jobs through the REST API, and times the dashboard's routes beside
`squeue`. FILE should raise `api_requests_per_second`.
"""

import http.client
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

CLIENTS = 8
ROUTES = ("jobs", "jobs?q=run-4242", "jobs?order=name&page=100", "jobs?days=1", "jobs/1", "overview")

if len(sys.argv) != 2 or not sys.argv[1].isdigit() or "SLURMRESTD_URL" not in os.environ:
    sys.exit(__doc__)
count = int(sys.argv[1])
token = subprocess.check_output(["scontrol", "token"], text=True).strip().removeprefix("SLURM_JWT=")


def connect() -> http.client.HTTPConnection:
    return http.client.HTTPConnection(os.environ["SLURMRESTD_URL"].removeprefix("http://"))


def call(connection: http.client.HTTPConnection, path: str, body: bytes | None = None) -> None:
    connection.request("POST" if body else "GET", path, body, {"X-SLURM-USER-TOKEN": token})
    reply = connection.getresponse()
    text = reply.read()
    if reply.status != 200:
        sys.exit(f"{path}: {reply.status} {text.decode()}")


def submit(first: int) -> None:
    connection = connect()
    for number in range(first, count, CLIENTS):
        job = {"name": f"run-{number}", "script": "#!/bin/sh\n", "hold": True, "environment": ["A=1"]}
        body = json.dumps({"job": job | {"current_working_directory": "/"}})
        call(connection, "/slurm/v0.0.42/job/submit", body.encode())


def median_ms(work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(once() for _ in range(7))


began = time.perf_counter()
with ThreadPoolExecutor(CLIENTS) as pool:
    list(pool.map(submit, range(CLIENTS)))
print(f"{count / (time.perf_counter() - began):.0f} submissions a second")
whole = median_ms(lambda: subprocess.run(["squeue"], stdout=subprocess.DEVNULL, check=True))
print(f"{'squeue':26}{whole:8.1f} ms")
for route in ROUTES:
    took = median_ms(partial(call, connect(), f"/dashboard/{route}"))
    print(f"{route:26}{took:8.1f} ms{whole / took:8.1f}x")
