//! Daemons die or stall at any moment, and jobs are none the worse.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_wire::{ClusterDir, Reply, Request, frame};
use nix::sys::signal::{Signal, kill};

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, one_pool, send, wait_for};

const FAULTS: usize = 8;

/// Pauses of up to 400 ms, the same for a seed on every run.
fn pauses(seed: u64) -> impl Iterator<Item = Duration> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(seed), next).skip(1).map(|state| Duration::from_millis((state >> 33) % 400))
}

/// Causes the fault again and again under a stream of short jobs, then checks what became of each.
fn survives(cluster: &Cluster, seed: u64, fault: impl Fn(usize)) {
    let done = AtomicBool::new(false);
    let acknowledged: BTreeMap<u32, u32> = std::thread::scope(|scope| {
        let submitter = scope.spawn(|| {
            let serials = (0..500).take_while(|serial| *serial < 20 || !done.load(Ordering::Relaxed));
            let submit = |serial: u32| {
                let script = format!("echo {serial} >> ran; sleep 0.{}; exit {}", serial % 3, serial % 5);
                (serial, cluster.submit(&format!("-o /dev/null -J {serial}"), &script))
            };
            serials.map(submit).collect()
        });
        for (round, pause) in pauses(seed).take(FAULTS).enumerate() {
            std::thread::sleep(pause);
            fault(round);
        }
        done.store(true, Ordering::Relaxed);
        submitter.join().unwrap()
    });
    cluster.until("squeue -h", "");
    let record = |(serial, job): (&u32, &u32)| match serial % 5 {
        0 => format!("{job}|{serial}|COMPLETED|0:0"),
        code => format!("{job}|{serial}|FAILED|{code}:0"),
    };
    let history = cluster.ok("sacct -nXP --duplicates -o JobID,JobName,State,ExitCode");
    assert_eq!(Vec::from_iter(history.lines()), Vec::from_iter(acknowledged.iter().map(record)));
    let ran = cluster.ok("sort -n ran");
    assert_eq!(Vec::from_iter(ran.lines()), Vec::from_iter(acknowledged.keys().map(u32::to_string)));
}

fn crash_and_resume(cluster: &Cluster) {
    send(cluster.controller(), Signal::SIGKILL);
    cluster.resume();
}

/// Kills a node's agent, and waits for the controller to start another.
fn replace_agent(cluster: &Cluster, node: &str) {
    let old = cluster.agent(node).unwrap();
    send(old, Signal::SIGKILL);
    wait_for("a new agent", || cluster.agent(node).is_some_and(|new| new != old));
}

#[test]
fn killing_the_controller_loses_no_job_and_runs_none_twice() {
    let cluster = Cluster::with_conf(TWO_NODES);
    survives(&cluster, 1, |_| crash_and_resume(&cluster));
}

#[test]
fn killing_the_controller_of_an_elastic_pool_leaves_no_stray_instance() {
    let cluster = Cluster::with_blueprint(&one_pool("", "max: 8, idle_timeout: 100ms", ""));
    survives(&cluster, 2, |_| crash_and_resume(&cluster));
    wait_for("only the controller to be left", || cluster.processes() == [cluster.controller()]);
}

#[test]
fn killing_agents_loses_no_job_and_runs_none_twice() {
    let cluster = Cluster::with_conf(TWO_NODES);
    survives(&cluster, 3, |round| replace_agent(&cluster, ["n1", "n2"][round % 2]));
}

#[test]
fn a_throttled_array_and_its_dependent_come_through_deaths_of_both_daemons() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let script = "echo $SLURM_ARRAY_TASK_ID >> tasks; sleep 0.1";
    let array = cluster.submit("--array=1-60%3 -o /dev/null", script);
    let dependent = cluster.submit(&format!("-d afterok:{array} -o seen"), "sort -n tasks");
    for (round, pause) in pauses(4).take(FAULTS).enumerate() {
        std::thread::sleep(pause);
        let node = ["n1", "n2"][round % 2];
        let agent = cluster.agent(node).unwrap();
        cluster.crash();
        send(agent, Signal::SIGKILL);
        cluster.resume();
        wait_for("a new agent", || cluster.agent(node).is_some_and(|new| new != agent));
    }
    cluster.until_ended(dependent, "COMPLETED|0:0");
    assert_eq!(cluster.read("seen").trim_end(), cluster.ok("seq 60"));
}

#[test]
fn a_job_that_ends_while_both_daemons_are_dead_reports_its_exit_code() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let job = cluster.submit("-w n1", &format!("echo $$ > pid; {AWAIT_GATE}; exit 7"));
    cluster.until("wc -l < pid", "1");
    cluster.crash();
    send(cluster.agent("n1").unwrap(), Signal::SIGKILL);
    cluster.open_gate();
    let script = nix::unistd::Pid::from_raw(cluster.read("pid").trim().parse().unwrap());
    wait_for("the script to end", || kill(script, None).is_err());
    cluster.resume();
    cluster.until_ended(job, "FAILED|7:0");
}

#[test]
fn a_restarted_agent_takes_back_its_jobs() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let script = "trap 'exit 9' USR1; echo >> started; sleep 3600 & wait";
    let [signalled, cancelled, untouched] = [(); 3].map(|()| cluster.submit("-w n1", script));
    cluster.until("wc -l < started", "3");
    replace_agent(&cluster, "n1");
    cluster.until("sinfo -h -n n1 -o %t", "mix");

    cluster.ok(&format!("scancel --batch --signal=USR1 {signalled}; scancel {cancelled}"));
    cluster.until_ended(signalled, "FAILED|9:0");
    cluster.until_state(cancelled, "CANCELLED");
    cluster.until_state(untouched, "RUNNING");
    assert_eq!(cluster.ok("wc -l < started"), "3");
}

#[test]
fn a_submission_whose_reply_is_lost_yields_one_job() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let (relay, real) = (ClusterDir::new(cluster.path("relay")), ClusterDir::new(&cluster.dir));
    fs::create_dir(relay.path()).unwrap();
    let listener = drover_wire::listen(&relay.socket()).unwrap();
    listener.set_nonblocking(true).unwrap();
    let pass_on_a_request = || {
        let mut client = None;
        wait_for("sbatch to connect", || {
            client = listener.accept().ok();
            client.is_some()
        });
        let (mut client, mut controller) = (client.unwrap().0, drover_wire::connect(&real.socket()).unwrap());
        frame::write(&mut controller, &frame::read::<Request>(&mut client).unwrap()).unwrap();
        let reply: Reply = frame::read(&mut controller).unwrap();
        assert!(matches!(reply, Reply::Accepted(_)), "{reply:?}");
        (client, reply)
    };

    let sbatch = cluster.spawn("DROVER_DIR=$PWD/relay sbatch --wrap 'echo once >> ran'");
    drop(pass_on_a_request());
    let unanswered = pass_on_a_request();
    cluster.until_ended(1, "COMPLETED|0:0");
    crash_and_resume(&cluster);
    drop(unanswered);
    let (mut client, reply) = pass_on_a_request();
    frame::write(&mut client, &reply).unwrap();

    assert_eq!(sbatch.finish().ok(), "Submitted batch job 1");
    assert_eq!(cluster.ok("sacct -nXP -o JobID"), "1");
    assert_eq!(cluster.read("ran"), "once\n");
}

#[test]
fn a_stalled_controller_marks_no_node_down() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}SlurmdTimeout=5\n"));
    let job = cluster.submit("-N2", &format!("echo once >> ran; {AWAIT_GATE}"));
    cluster.until("cat ran", "once");
    send(cluster.controller(), Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(8));
    send(cluster.controller(), Signal::SIGCONT);

    cluster.ok("sbatch --wait -N2 --wrap true");
    cluster.open_gate();
    cluster.until_ended(job, "COMPLETED|0:0");
    cluster.until("sinfo -h -o %t", "idle");
    assert_eq!(cluster.read("ran"), "once\n");
}

/// CTL-9
#[test]
fn a_controller_that_never_answers_is_reported_as_a_timeout() {
    let cluster = Cluster::with_conf(TWO_NODES);
    send(cluster.controller(), Signal::SIGSTOP);
    cluster.run("squeue").fails_with("slurm_load_jobs error: Socket timed out on send/recv operation");
    send(cluster.controller(), Signal::SIGCONT);
}

#[test]
fn sigusr2_reopens_a_rotated_log() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let log = cluster.dir.join("controller.log");
    fs::rename(&log, cluster.path("rotated.log")).unwrap();
    send(cluster.controller(), Signal::SIGUSR2);
    wait_for("a new log", || log.exists());
    cluster.ok("scontrol reconfigure");
    assert_has(&fs::read_to_string(log).unwrap(), "applied");
    assert!(!cluster.read("rotated.log").contains("applied"));
}
