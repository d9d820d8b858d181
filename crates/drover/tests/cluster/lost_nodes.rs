//! Nodes that vanish, fall silent or are reclaimed under their jobs.

use nix::sys::signal::Signal;

use crate::harness::namespace::isolated;
use crate::harness::resolver::DeafResolver;
use crate::harness::{Cluster, TWO_NODES, assert_has, one_pool, send, wait_for};

const NODES: usize = 200;

#[test]
fn two_hundred_busy_nodes_vanish_while_name_look_ups_hang() {
    isolated(|| {
        let cluster = Cluster::unstarted();
        let resolver = DeafResolver::install(&cluster);
        cluster.write("cluster.yaml", one_pool("", &format!("max: {NODES}"), "node_timeout: 15s"));
        cluster.ok("drover up --detach cluster.yaml");
        // An attempt holds its task's lock for as long as it lives.
        let script = r#"exec 9> lock.$SLURM_ARRAY_TASK_ID; flock -n 9 || touch overlap
            echo $SLURM_ARRAY_TASK_ID >> attempt.${SLURM_RESTART_COUNT:-0}; exec sleep 3600"#;
        let array = cluster.submit(&format!("--array=1-{NODES} -o /dev/null"), script);
        let every_task: String = (1..=NODES).map(|task| format!("{task}\n")).collect();
        cluster.until("sort -n attempt.0", every_task.trim_end());

        let rounds =
            [(1, Signal::SIGKILL, "its instance vanished"), (2, Signal::SIGSTOP, "it stopped responding")];
        for (restarts, signal, cause) in rounds {
            let instances = cluster.instances();
            assert_eq!(instances.len(), NODES);
            instances.iter().for_each(|&instance| send(instance, signal));

            wait_for("every job to run again", || {
                let held = cluster.submit("--hold", "true");
                assert_eq!(cluster.ok(&format!("squeue -h -j {held} -o %T")), "PENDING");
                cluster.read(&format!("attempt.{restarts}")).lines().count() >= NODES
            });
            assert_eq!(cluster.ok(&format!("sort -n attempt.{restarts}")), every_task.trim_end());
            let history = cluster.ok(&format!("sacct -nXP --duplicates -j {array} -o State"));
            let count = |state| history.lines().filter(|line| *line == state).count();
            assert_eq!((count("NODE_FAIL"), count("RUNNING")), (restarts * NODES, NODES), "{history}");
            assert_has(&cluster.ok(&format!("drover why {array}_7")), cause);
            let living = cluster.processes();
            assert!(!instances.iter().any(|old| living.contains(old)), "a lost instance was left running");
        }
        assert!(!cluster.path("overlap").exists(), "two attempts of one job ran at once");
        assert_eq!(resolver.questions_from_others(), [""; 0]);
    });
}

#[test]
fn a_reclaim_notice_lets_jobs_checkpoint_and_run_again() {
    let cluster = Cluster::with_blueprint(&one_pool("", "max: 2", ""));
    let script = r#"[ "$SLURM_RESTART_COUNT" = 1 ] && exit 0
        trap 'echo USR1 > heard.$SLURM_JOB_ID' USR1; trap 'echo TERM > heard.$SLURM_JOB_ID' TERM
        echo >> started; while :; do sleep 3600 & wait; done"#;
    let jobs =
        [(cluster.submit("-t 60 --signal=B:USR1@30", script), "USR1"), (cluster.submit("", script), "TERM")];
    cluster.until("wc -l < started", "2");

    cluster.instances().into_iter().for_each(|instance| send(instance, Signal::SIGTERM));
    for (job, signal) in jobs {
        cluster.until_ended(job, "COMPLETED|0:0");
        assert_eq!(cluster.read(&format!("heard.{job}")).trim(), signal);
        assert_has(&cluster.ok(&format!("drover why {job}")), "reclaim");
    }
}

#[test]
fn a_job_that_forbids_requeueing_fails_with_its_node() {
    let cluster = Cluster::with_blueprint(&one_pool("", "max: 1", ""));
    let job = cluster.submit("--no-requeue", "echo once >> ran; sleep 3600");
    cluster.until("cat ran", "once");
    send(cluster.instances()[0], Signal::SIGKILL);
    cluster.until_state(job, "NODE_FAIL");
    let why = cluster.ok(&format!("drover why {job}"));
    assert_has(&why, "lost node cpu-1");
    assert_has(&why, "--requeue");
}

#[test]
fn a_static_node_that_returns_kills_its_stale_attempt() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}SlurmdTimeout=5\nReturnToService=1\n"));
    let job = cluster.submit("", "echo $$ > pid.$SLURMD_NODENAME; exec sleep 3600");
    cluster.until("wc -l < pid.n1", "1");
    let agent = cluster.agent("n1").unwrap();
    send(agent, Signal::SIGSTOP);
    cluster.until("wc -l < pid.n2", "1");
    assert_has(&cluster.ok("drover why n1"), "Not responding");

    send(agent, Signal::SIGCONT);
    cluster.until("sinfo -h -n n1 -o %t", "idle");
    cluster.until("kill -0 $(cat pid.n1) || echo gone", "gone");
    assert_eq!(cluster.ok(&format!("squeue -h -j {job} -o %t:%N")), "R:n2");
}
