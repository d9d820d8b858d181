#!/bin/busybox sh
# shellcheck shell=dash disable=SC2009,SC2016
# The first process of the guest that scripts/test-cgroup-v2 boots. VERSION is that of the cgroups.
[ $$ = 1 ] || { echo "only scripts/test-cgroup-v2 runs this, in its guest" >&2; exit 1; }

/bin/busybox --install -s /bin
export PATH=/bin HOME=/work DROVER_DIR=/cluster
mkdir -p /proc /sys /dev /etc /tmp /work
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
chmod 1777 /tmp /work
printf 'root:x:0:0::/work:/bin/sh\nuser:x:1000:1000::/work:/bin/sh\n' >/etc/passwd
printf 'root:x:0:\nuser:x:1000:\n' >/etc/group
hostname guest
ip link set lo up
cd /work || exit

cgroups=/sys/fs/cgroup
if [ "$VERSION" = 2 ]; then
  mount -t cgroup2 cgroup2 $cgroups
  echo +memory +cpuset >$cgroups/cgroup.subtree_control
  homes=$cgroups/service
else
  mount -t tmpfs cgroups $cgroups
  for controller in memory cpuset devices; do
    mkdir $cgroups/$controller
    mount -t cgroup -o $controller cgroup $cgroups/$controller
  done
  homes=$cgroups/memory/service
fi
mkdir $homes

# Two AMD GPUs, as far as finding them goes. No driver serves them, so to open one is to learn
# that there is no such device, unless the cgroup forbids it first.
mount -t tmpfs classes /sys/class
mkdir /dev/dri
for minor in 128 129; do
  mknod -m 666 /dev/dri/renderD$minor c 226 $minor
  mkdir -p /sys/class/kfd/kfd/topology/nodes/$minor
  printf 'simd_count 4\ndrm_render_minor %s\n' $minor >/sys/class/kfd/kfd/topology/nodes/$minor/properties
done
cat >gpus <<'END'
for minor in 128 129; do
  if cat /dev/dri/renderD$minor 2>&1 | grep -q 'not permitted'; then echo denied; else echo open; fi
done | xargs
END
cat >slurm.conf <<'END'
ClusterName=guest
DefMemPerCPU=100
KillWait=1
SlurmdTimeout=300
NodeName=guest
PartitionName=main Nodes=ALL Default=YES
END

failures=0
# check WHAT EXPECTED COMMAND: the command must come to print what is expected.
check() {
  for _ in $(seq "${tries:-30}"); do
    found=$(eval "$3" 2>&1)
    [ "$found" = "$2" ] && echo "ok: $1" && return
    sleep 1
  done
  failures=$((failures + 1))
  printf 'FAILED: %s\n  expected: %s\n  found: %s\n' "$1" "$2" "$found"
}
once() { tries=1 check "$@"; }
as_user() { su user -c "PATH=$PATH $1"; }
submit() { printf '#!/bin/sh\n%s\n' "$2" | as_user "sbatch --parsable -o %j.out $1"; }
step_state() { sacct -nP -j "$1" -o State; }
in_service() { sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' $homes "$@"; }
logged() { cat $DROVER_DIR/nodes/guest/agent.log 2>/dev/null | grep -c "$1"; }
left() { find $cgroups -type d -path "*/drover.$1" | wc -l; }
hog='dd if=/dev/zero of=/dev/null bs=150M'

echo "Linux $(uname -r), cgroup v$VERSION"
PATH=$DROVER_DIR/bin:$PATH
if [ "$VERSION" = 2 ]; then
  sleep 1000 &
  echo $! >$homes/cgroup.procs
  in_service drover up --detach slurm.conf >/dev/null 2>&1
  check "a cgroup that others share is left alone" 1 "logged 'no cgroups.*also holds process $!'"
  job=$(submit --mem=40M "$hog")
  check "memory is then limited by sampling" OUT_OF_MEMORY "step_state $job.batch"
  drover down
  kill $!
  rm -r $DROVER_DIR

  mkdir -p /run/systemd/system
  in_service drover up --detach slurm.conf >/dev/null 2>&1
  check "so is one that systemd has not delegated" 1 "logged 'no cgroups.*has not delegated'"
  drover down
  rm -r /run/systemd $DROVER_DIR
fi

in_service drover up --detach slurm.conf >/dev/null 2>&1
check "the node's cgroup is beneath the agent's own" 1 "logged 'confines its jobs.* cgroup=$homes/drover'"
check "the node is ready" idle "sinfo -h -o %t"

once "a job cannot widen its CPUs" 1 "as_user 'srun -c1 taskset 3 nproc'"
once "nor can a step, within its job's" 1 "as_user 'srun -c2 srun --overlap -n1 -c1 taskset 3 nproc'"
once "a job has all the CPUs it asked for" 2 "as_user 'srun -c2 nproc'"

once "a job with no GPU can open none" "denied denied" "as_user 'srun sh gpus'"
once "a job with both can open both" "open open" "as_user 'srun --gres=gpu:2 sh gpus'"
submit --gres=gpu:1 'sh gpus >first; until [ -e second ]; do sleep 1; done' >/dev/null
check "a job with the first can open only that" "open denied" "cat first"
once "the next job gets only the second, numbered 0" "denied open ROCR_VISIBLE_DEVICES=0" \
  "as_user 'srun --gres=gpu:1 sh -c \"sh gpus; env | grep ^ROCR_VISIBLE\"' | xargs"
touch second

job=$(submit --mem=40M "$hog; echo went on")
check "an OOM kill shows though the script exits 0" OUT_OF_MEMORY "step_state $job.batch"
once "with its limit and peak" 2 "grep -c -e 'went on' -e 'limit was 40 MiB, and the peak 4[01] MiB' $job.out"
job=$(submit --mem=300M "srun --mem=40M $hog; srun $hog count=1")
check "a step has its own limit" "OUT_OF_MEMORY COMPLETED" "step_state $job.0,$job.1 | xargs"
once "peak memory is recorded" 15 "sacct -nP -j $job.1 -o MaxRSS --units=M | cut -c1-2"
job=$(submit --mem=200M "dd if=/dev/zero of=held bs=1M count=80; srun $hog; rm held")
check "a job's steps share its limit" OUT_OF_MEMORY "step_state $job.0"
job=$(submit "-n2 --mem=40M" "srun --oom-kill-step sh -c '[ \$SLURM_PROCID = 1 ] && $hog; sleep 1000'")
check "--oom-kill-step ends every task" "OUT_OF_MEMORY|1" "sacct -nP -j $job.0 -o State,MaxRSSTask"

escape="(setsid env -i sh -c 'trap \"\" TERM; while :; do sleep 77 & sleep 1; done' &); sleep 2"
escaped() { ps -o args | grep -q '[s]leep 77' && echo some || echo none; }
job=$(submit "" "$escape")
check "a job that leaves a daemon ends" COMPLETED "step_state $job.batch"
once "and takes the daemon with it" none escaped
job=$(submit --no-requeue "$escape; echo \$PPID >supervisor; sleep 1000")
check "another starts one" "supervisor some" "{ ls supervisor && escaped; } | xargs"
kill -KILL "$(cat supervisor)"
check "which dies even if the supervisor is killed" none escaped
check "no job's cgroup is left" 0 "left '*/[0-9]*'"

job=$(submit --mem=40M "touch started; until [ -e restarted ]; do sleep 1; done; $hog")
check "a job starts" started "ls started"
kill -KILL "$(cat $DROVER_DIR/nodes/guest/agent.pid)"
check "a restarted agent finds the same cgroup" 2 "logged 'confines its jobs.* cgroup=$homes/drover'"
touch restarted
check "and the job's limit has held" OUT_OF_MEMORY "step_state $job.batch"

submit "" "touch last; sleep 1000" >/dev/null
check "a last job starts" last "ls last"
drover down
check "drover down leaves no cgroup of the node" 0 "left '*'"

if [ $failures = 0 ]; then
  echo "every check passed"
else
  tail -n 20 $DROVER_DIR/*.log $DROVER_DIR/nodes/*/*.log
fi
reboot -f
