//! Limits, usage and the end of every process: with cgroups, and for an ordinary user without them.

use std::fs;
use std::path::{Path, PathBuf};

use nix::libc;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, User, geteuid};

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, send, skip, wait_for};

/// `./hold MIB [NAME]` holds that much memory in one process. With a name, it makes that file and
/// waits for the gate. Without, it lets go at once.
const HOLD: &str = r#"#!/bin/sh
dd if=/dev/zero bs="$1"M count=1 status=none | {
    head -c 1 >/dev/null
    [ -z "$2" ] || { touch "$2"; until [ -e gate ]; do sleep 0.1; done; }
}
"#;
/// Holds 150 MiB in one process until it is killed.
const HOG: &str = "dd if=/dev/zero of=/dev/null bs=150M";
const OOM: &str = "OUT_OF_MEMORY|0:125";

/// A cluster, and the user who runs it if that is not this process's.
struct Site {
    cluster: Cluster,
    owner: Option<User>,
}

impl Site {
    fn start(owner: Option<User>, settings: &str) -> Self {
        let mut cluster =
            if owner.is_some() { Cluster::unstarted_for_all_users() } else { Cluster::unstarted() };
        cluster.dir = cluster.path("own");
        cluster.write("slurm.conf", format!("{TWO_NODES}{settings}"));
        cluster.write("hold", HOLD);
        cluster.ok("chmod 755 slurm.conf hold");
        let site = Self { cluster, owner };
        site.ok("drover up --detach --emulate slurm.conf");
        site.until("sinfo -h -o %t", "idle");
        site
    }

    /// `None` where the agent can have no cgroups.
    fn with_cgroups(settings: &str) -> Option<Self> {
        let site = Some(Self::start(None, settings)).filter(|site| site.node_cgroup().is_some());
        if site.is_none() {
            skip("the agent has no cgroups here; scripts/test-cgroup-v2 checks them in a guest");
        }
        site
    }

    fn sampled(settings: &str) -> Self {
        Self::start(geteuid().is_root().then(|| User::from_name("nobody").unwrap().unwrap()), settings)
    }

    fn node_cgroup(&self) -> Option<PathBuf> {
        let log = self.cluster.ok("cat $DROVER_DIR/nodes/n1/agent.log");
        log.lines().find_map(|line| Some(line.split_once(" cgroup=")?.1.into()))
    }

    fn output(&self, line: &str) -> crate::harness::Output {
        self.owner.as_ref().map_or_else(|| self.cluster.run(line), |user| self.cluster.run_as(user, line))
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.output(line).ok()
    }

    #[track_caller]
    fn until(&self, line: &str, expected: &str) {
        wait_for(&format!("`{line}` to print {expected:?}"), || {
            self.output(line).stdout.trim_end() == expected
        });
    }

    fn submit(&self, options: &str, script: &str) -> String {
        self.ok(&format!(
            "sbatch --parsable -o %j.out {options} --wrap {}",
            shlex::try_quote(script).unwrap()
        ))
    }

    /// Waits for the job's end, and returns these fields of one of its steps.
    fn ended(&self, job: &str, step: &str, fields: &str) -> String {
        self.until(&format!("squeue -h -j {job}"), "");
        self.ok(&format!("sacct -nP --noconvert -j {job} -o JobID,{fields} | sed -n 's/^{job}.{step}|//p'"))
    }

    fn until_made(&self, files: &[&str]) {
        wait_for(&format!("{files:?}"), || files.iter().all(|file| self.cluster.path(file).exists()));
    }

    fn pid(&self, file: &str) -> Pid {
        wait_for(file, || self.cluster.read(file).ends_with('\n'));
        Pid::from_raw(self.cluster.read(file).trim().parse().unwrap())
    }
}

/// Runs a function as two tests, one for each way of confining.
macro_rules! in_both_modes {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn with_cgroups() {
                super::Site::with_cgroups("").iter().for_each(super::$name);
            }

            #[test]
            fn by_sampling() {
                super::$name(&super::Site::sampled(""));
            }
        }
    )*};
}

in_both_modes!(
    use_3_an_oom_kill_shows_with_limit_and_peak_though_the_script_exits_0,
    use_3_oom_kill_step_ends_the_step_on_every_node,
    a_jobs_steps_share_its_memory_and_each_may_have_less,
    acc_4_usage_is_charged_to_the_task_that_caused_it,
    acc_4_cached_files_and_shared_pages_are_not_held_against_a_job,
    no_process_outlives_its_job,
    suspension_stops_every_process,
    end_3_a_restarted_agent_keeps_limits_signals_and_exit_codes,
);

fn mebibytes(bytes: &str) -> u64 {
    bytes.parse::<u64>().unwrap() >> 20
}

fn use_3_an_oom_kill_shows_with_limit_and_peak_though_the_script_exits_0(site: &Site) {
    let job = site.submit("--mem=60M", &format!("{HOG}; echo went on"));
    assert_eq!(site.ended(&job, "batch", "State,ExitCode"), OOM);
    assert_eq!(site.ok(&format!("sacct -nXP -j {job} -o State,ExitCode")), OOM);
    assert!(mebibytes(&site.ended(&job, "batch", "MaxRSS")) >= 58);
    let output = site.cluster.read(&format!("{job}.out"));
    assert_has(&output, "went on\n");
    assert_has(&output, &format!("slurmstepd: error: Detected 1 oom_kill event in StepId={job}.batch."));
    assert_has(&output, "the limit was 60 MiB, and the peak ");
    assert_has(&site.ok(&format!("drover why {job}")), "it was given 60 MiB and reached ");

    let line = format!("srun --mem=60M sh -c '{HOG}; true'");
    site.output(&line)
        .fails_with("the limit was 60 MiB")
        .fails_with("srun: error: n1: task 0: Out Of Memory");
}

fn use_3_oom_kill_step_ends_the_step_on_every_node(site: &Site) {
    let task = format!("[ $SLURM_PROCID = 0 ] && {HOG}; {AWAIT_GATE}");
    let job = site.submit(
        "-N2 --ntasks-per-node=2 --mem=400M",
        &format!("srun --mem=60M --oom-kill-step sh -c '{task}'; true"),
    );
    assert_eq!(site.ended(&job, "0", "State,ExitCode"), OOM);
    assert_eq!(site.ended(&job, "batch", "State"), "COMPLETED");
    assert_has(&site.ok(&format!("drover why {job}")), "One of its steps ran out of memory");
}

fn a_jobs_steps_share_its_memory_and_each_may_have_less(site: &Site) {
    let job = site.submit("--mem=400M", &format!("srun --mem=50M {HOG}; srun ./hold 150"));
    assert_eq!(site.ended(&job, "0", "State,ExitCode"), OOM);
    assert_eq!(site.ended(&job, "1", "State"), "COMPLETED");
    assert_has(&site.cluster.read(&format!("{job}.out")), "the limit was 50 MiB");

    let script = format!("./hold 80 held & until [ -e held ]; do sleep 0.1; done; srun {HOG}");
    let job = site.submit("--mem=200M", &script);
    assert_eq!(site.ended(&job, "0", "State,ExitCode"), OOM);
    assert_has(&site.cluster.read(&format!("{job}.out")), "the limit was 200 MiB");
}

fn acc_4_usage_is_charged_to_the_task_that_caused_it(site: &Site) {
    // The memory is that of a daemon, which has left its parent and its session.
    let task = format!(
        "case $SLURM_PROCID in
            0) dd if=/dev/zero of=/dev/null bs=1M count=50 status=none; touch written;;
            1) (ulimit -t 1; while :; do :; done); touch spun;;
            3) (setsid ./hold 60 held &);;
        esac; {AWAIT_GATE}"
    );
    site.cluster.write("task", task);
    let job = site.submit("-N2 --ntasks-per-node=2 --mem=200M", "srun sh task");
    site.until_made(&["written", "spun", "held"]);
    let fields = "NTasks,MaxRSSNode,MaxRSSTask,MaxDiskWriteNode,MaxDiskWriteTask,MaxRSS,AveRSS,MaxDiskWrite";
    let live = site.ok(&format!("sstat -nP --noconvert -j {job}.0 -o {fields}"));
    assert_has(&site.ok(&format!("sstat -nP -j {job}.0 -o TRESUsageInMaxNode")), "cpu=n1,");
    assert_eq!(site.ok(&format!("sstat -nP -i -j {job}.0 | cut -d'|' -f2")), "n1\nn2");
    site.cluster.open_gate();
    for line in [live, site.ended(&job, "0", fields)] {
        let values: Vec<_> = line.split('|').collect();
        assert_eq!(values[..5], ["4", "n2", "3", "n1", "0"], "{line}");
        // On a busy machine a sample may catch the small tasks while they are larger than they end up.
        assert!(
            (60..80).contains(&mebibytes(values[5])) && (15..45).contains(&mebibytes(values[6])),
            "{line}"
        );
        assert_eq!(mebibytes(values[7]), 50, "{line}");
    }
    // The limit on CPU time is the kernel's count, whatever the load.
    assert!(site.ended(&job, "0", "TotalCPU").as_str() > "00:00.5");
}

fn acc_4_cached_files_and_shared_pages_are_not_held_against_a_job(site: &Site) {
    let script = format!(
        "for n in 1 2 3 4 5 6 7 8 9; do dd if=/dev/zero of=file$n bs=1M count=10 conv=fsync status=none; done
        held=$(head -c 10000000 /dev/zero | tr '\\0' x)
        for n in 1 2 3 4 5 6 7 8 9; do (touch child$n; {AWAIT_GATE}) & done; wait"
    );
    if site.ok("stat -f -c %T .") == "tmpfs" {
        return skip("files in the temporary folder are memory");
    }
    let job = site.submit("--mem=80M", &script);
    site.until_made(&["child9"]);
    let live = site.ok(&format!("sstat -nP --noconvert -j {job}.batch -o MaxRSS"));
    assert!((9..60).contains(&mebibytes(&live)), "{live}");
    site.cluster.open_gate();
    assert_eq!(site.ended(&job, "batch", "State"), "COMPLETED");
}

/// Starts a daemon, and a process that keeps forking and exiting. Both hold a lock while they live.
const ESCAPE: &str = "exec 9>lock; flock 9
    (setsid env -i sh -c 'trap \"\" TERM; echo $$ >daemon; while [ -e lock ]; do sleep 1; done' &)
    setsid bash -c 'trap \"\" TERM; hop() { sleep 0.01; echo >>hops && hop & }; hop'
    until [ -s daemon ] && [ -s hops ]; do sleep 0.1; done";

fn no_process_outlives_its_job(site: &Site) {
    let job = site.submit("", ESCAPE);
    assert_eq!(site.ended(&job, "batch", "State"), "COMPLETED");
    site.ok("flock -n lock rm daemon hops");

    let job = site.submit("", &format!("{ESCAPE}; touch ready; {AWAIT_GATE}"));
    site.until_made(&["ready"]);
    site.ok(&format!("scancel {job}"));
    assert_eq!(site.ended(&job, "batch", "State"), "CANCELLED");
    site.ok("flock -n lock true");
}

fn state(pid: Pid) -> Option<char> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

fn suspension_stops_every_process(site: &Site) {
    let job = site.submit("", &format!("{ESCAPE}; touch ready; {AWAIT_GATE}"));
    site.until_made(&["ready"]);
    let members = || {
        let pids = site.ok(&format!("sstat -nP -j {job}.batch -i | cut -d'|' -f3"));
        Vec::from_iter(pids.split(',').map(|pid| Pid::from_raw(pid.parse().unwrap())))
    };
    site.ok(&format!("scontrol suspend {job}"));
    // A shell that is waiting in `vfork` for a stopped child shows as D.
    wait_for("every process to stop", || {
        members().into_iter().all(|pid| matches!(state(pid), Some('T' | 'Z' | 'D')))
    });
    assert!(members().contains(&site.pid("daemon")));
    let hops = site.cluster.read("hops");
    site.ok(&format!("scontrol resume {job}"));
    wait_for("the job to go on", || site.cluster.read("hops") != hops);
    site.cluster.open_gate();
    assert_eq!(site.ended(&job, "batch", "State"), "COMPLETED");
}

fn replace_agent(cluster: &Cluster) {
    let old = cluster.agent("n1").unwrap();
    send(old, Signal::SIGKILL);
    wait_for("a new agent", || cluster.agent("n1").is_some_and(|new| new != old));
}

fn end_3_a_restarted_agent_keeps_limits_signals_and_exit_codes(site: &Site) {
    let hungry = site.submit("-w n1 --mem=60M", &format!("touch a; {AWAIT_GATE}; {HOG}"));
    let signalled = site.submit("-w n1", "trap 'exit 7' USR1; touch b; while :; do sleep 0.1; done");
    site.until_made(&["a", "b"]);
    replace_agent(&site.cluster);
    site.cluster.open_gate();
    assert_eq!(site.ended(&hungry, "batch", "State,ExitCode"), OOM);
    site.ok(&format!("scancel --batch --signal=USR1 {signalled}"));
    assert_eq!(site.ended(&signalled, "batch", "State,ExitCode"), "FAILED|7:0");
}

#[test]
fn end_3_a_restarted_agent_keeps_time_limits() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let job = cluster.submit("-w n1 --time=1", &format!("touch started; {AWAIT_GATE}"));
    cluster.until("ls started", "started");
    replace_agent(&cluster);
    cluster.until_state(job, "TIMEOUT");
    assert_has(&cluster.read(&format!("slurm-{job}.out")), "DUE TO TIME LIMIT");
}

#[test]
fn end_1_an_unkillable_process_is_named_and_drains_its_node_alone() {
    let site = Site::start(None, "UnkillableStepTimeout=3\n");
    let job = site.submit("-N2", "srun sh -c 'echo $$ >$SLURMD_NODENAME; exec sleep 1000'");
    let stuck = site.pid("n2");
    site.pid("n1");
    site.until(&format!("cat /proc/{stuck}/comm"), "sleep");
    // A process cannot be reaped until its tracer lets go.
    // SAFETY: this request reads and writes no memory.
    if unsafe { libc::ptrace(libc::PTRACE_SEIZE, stuck.as_raw(), 0_usize, 0_usize) } != 0 {
        return skip("this process may not trace others");
    }
    site.ok(&format!("scancel {job}"));
    site.until("squeue -h", "");
    let nodes = site.ok("sinfo -hN -o '%N %t %E'");
    assert_eq!(
        nodes,
        format!("n1 idle none\nn2 drain Kill task failed (JobId={job}): process {stuck} (sleep)")
    );

    while waitpid(stuck, Some(WaitPidFlag::__WALL)).is_ok() {}
    site.ok("scontrol update NodeName=n2 State=RESUME && srun -N2 true");
}

/// A supervisor may keep an empty cgroup for its next job.
fn has_children(cgroup: &Path) -> bool {
    let mut entries = fs::read_dir(cgroup).unwrap().map(Result::unwrap);
    entries.any(|entry| entry.path().is_dir() && !entry.file_name().to_string_lossy().starts_with("spare."))
}

#[test]
fn a_job_inherits_no_peak_kill_or_limit_from_the_one_before() {
    let Some(site) = Site::with_cgroups("") else { return };
    let jobs = [
        (60, "./hold 40", "COMPLETED", 40..50),
        (60, "true", "COMPLETED", 0..5),
        (60, HOG, "OUT_OF_MEMORY", 58..62),
        (60, "true", "COMPLETED", 0..5),
        (200, "./hold 100", "COMPLETED", 100..110),
        (60, HOG, "OUT_OF_MEMORY", 58..62),
    ];
    for (memory, script, state, peak) in jobs.clone() {
        let job = site.submit(&format!("-w n1 --mem={memory}M"), script);
        assert_eq!(site.ended(&job, "batch", "State"), state, "job {job}");
        assert!(peak.contains(&mebibytes(&site.ended(&job, "batch", "MaxRSS"))), "job {job}");
    }
    for (memory, script, state, peak) in jobs {
        site.cluster.write("task", format!("echo $SLURM_JOB_ID >job; {script}"));
        site.cluster.run(&format!("srun -w n1 --mem={memory}M sh task"));
        let job = site.ok("cat job");
        assert_eq!(site.ended(&job, "0", "State"), state, "job {job}");
        assert!(peak.contains(&mebibytes(&site.ended(&job, "0", "MaxRSS"))), "job {job}");
    }
    let job = site.submit("-w n1 --mem=60M", "true");
    assert_eq!(site.ended(&job, "batch", "State"), "COMPLETED");
    assert!(!has_children(&site.node_cgroup().unwrap()));
}

#[test]
fn cgroups_go_with_their_job_their_supervisor_and_their_cluster() {
    let Some(site) = Site::with_cgroups("") else { return };
    let node = site.node_cgroup().unwrap();
    let job = site.submit("-w n1 -n2", "srun true");
    assert_eq!(site.ended(&job, "0", "State"), "COMPLETED");
    assert!(!has_children(&node));

    let job = site.submit("-w n1 --no-requeue", &format!("{ESCAPE}; echo $PPID >supervisor; {AWAIT_GATE}"));
    send(site.pid("supervisor"), Signal::SIGKILL);
    site.until(&format!("squeue -h -t all -j {job} -o %T"), "NODE_FAIL");
    site.ok("flock -n lock true");
    assert!(!has_children(&node));

    site.submit("-w n1", &format!("touch last; {AWAIT_GATE}"));
    site.until_made(&["last"]);
    site.ok("drover down");
    wait_for("the node's cgroup to go", || !node.exists());
}

#[test]
fn a_real_node_keeps_a_job_to_its_cpus() {
    let cluster = Cluster::unstarted();
    cluster.ok("drover up --detach");
    cluster.until("sinfo -h -o %t", "idle");
    let log = cluster.ok("cat $DROVER_DIR/nodes/*/agent.log");
    if !log.contains("confines its jobs") || log.contains("cannot fence off CPUs") {
        return skip("the agent has no cpuset here");
    }
    // The job asks the kernel for every CPU, and gets its own.
    let line = "srun -c1 --mem=100M sh -c 'echo $SLURM_CPUS_ON_NODE; taskset -c 0-1023 nproc'";
    let counts = cluster.ok(line);
    let (given, usable) = counts.split_once('\n').unwrap();
    assert_eq!(given, usable);
}
