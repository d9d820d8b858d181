//! `salloc`, and the job round a lone `srun`.

use nix::sys::signal::Signal;

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, send};

#[test]
fn salloc_runs_its_command_in_the_job_and_ends_as_it_does() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let done = cluster
        .run("salloc -N2 sh -c 'echo $SLURM_JOB_NODELIST; srun printenv SLURMD_NODENAME | sort; exit 4'");
    assert_eq!((done.code, done.stdout.as_str()), (4, "n[1-2]\nn1\nn2\n"));
    let said = "Granted job allocation 1\nsalloc: Nodes n[1-2] are ready for job\nsalloc: Relinquishing job allocation 1\n";
    assert!(done.stderr.ends_with(said), "{done:?}");
    cluster.until_ended(1, "FAILED|4:0");

    cluster.run("salloc nothing").fails_with("Unable to find command \"nothing\"");
    assert_eq!(cluster.run("salloc sh -c 'kill -TERM $$'").code, 1);
    assert_eq!(cluster.run("salloc sh -c 'kill -KILL $$'").code, 0);
    assert_eq!(cluster.ok("echo pwd | SHELL=/bin/sh salloc -D /usr"), "/usr");
}

#[test]
fn an_allocation_with_no_shell_stays_until_it_is_cancelled() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.ok("salloc --no-shell -N2 --exclusive");
    assert_eq!(cluster.ok("srun --jobid=1 -N1 -n1 -r1 printenv SLURMD_NODENAME"), "n2");
    assert_eq!(cluster.run("SLURM_EXIT_IMMEDIATE=42 salloc -I true").code, 42);
    cluster.until_state(1, "RUNNING");
    cluster.ok("scancel 1");
    cluster.run("srun --jobid=1 true").fails_with("Slurm job 1 has expired");
}

#[test]
fn a_revoked_allocation_signals_its_command_only_on_request() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let done = cluster
        .run(&format!("salloc -KUSR1 sh -c 'trap \"exit 7\" USR1; scancel $SLURM_JOB_ID; {AWAIT_GATE}'"));
    assert_eq!(done.code, 7);
    assert_has(&done.stderr, "salloc: Job allocation 1 has been revoked.");

    let salloc =
        cluster.spawn(&format!("salloc sh -c 'scancel $SLURM_JOB_ID; {AWAIT_GATE}; echo alive' 2>err"));
    cluster.until("grep -c revoked err", "1");
    cluster.open_gate();
    assert_eq!(salloc.finish().ok(), "alive");
}

#[test]
fn a_signal_withdraws_a_waiting_request_and_a_hang_up_a_granted_one() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let waiting = cluster.spawn("exec salloc --hold true 2>err");
    cluster.until("grep -c queued err", "1");
    send(waiting.pid(), Signal::SIGINT);
    assert_eq!(waiting.finish().code, 1);
    cluster.until_state(1, "CANCELLED");

    let granted = cluster.spawn(&format!("exec env --default-signal salloc sh -c 'touch up; {AWAIT_GATE}'"));
    cluster.until("ls up", "up");
    send(granted.pid(), Signal::SIGHUP);
    assert_eq!(granted.finish().code, 1);
    cluster.until("squeue -h", "");
}

#[test]
fn an_allocation_outlives_the_controller() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let salloc = cluster.spawn(&format!("salloc sh -c 'touch up; {AWAIT_GATE}; srun echo after'"));
    cluster.until("ls up", "up");
    cluster.crash();
    cluster.resume();
    cluster.open_gate();
    assert_eq!(salloc.finish().ok(), "after");
    cluster.until_ended(1, "COMPLETED|0:0");
}

#[test]
fn ranks_run_on_across_the_components_of_a_step() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster
        .script("show", "echo $1 $SLURM_PROCID/$SLURM_NTASKS $SLURM_NODEID/$SLURM_NNODES $SLURMD_NODENAME");
    let expected = "0: a 0/3 0/2 n1|1: b 1/3 1/2 n2|2: b 2/3 1/2 n2";
    assert_eq!(cluster.sorted("srun -l -w n1 ./show a : -w n2 -n2 ./show b"), expected);
    cluster.until("sacct -nXP -o JobID,State", "1+0|COMPLETED\n1+1|COMPLETED");

    assert_eq!(cluster.ok("echo in | srun -l -i 2 -w n1 cat : -w n2 -n2 cat"), "2: in");

    let within = |step: &str| cluster.sorted(&format!("salloc -w n1 : -w n2 -n2 srun -l {step}"));
    let steps =
        "srun --het-group=1 true; srun --het-group=0,1 printenv SLURM_STEP_ID; srun printenv SLURM_STEP_ID";
    assert_eq!(cluster.ok(&format!("salloc -w n1 : -w n2 sh -c '{steps}'")), "1\n1\n2");
    assert_eq!(within("./show a : ./show b"), expected);
    assert_eq!(within("--het-group=1 ./show b"), "0: b 0/2 0/1 n2|1: b 1/2 0/1 n2");
    assert_eq!(
        cluster.sorted("salloc -N2 --ntasks-per-node=2 srun -l -N1 -n1 ./show a : -N1 -n2 ./show b"),
        expected
    );
}

#[test]
fn no_component_starts_unless_all_can() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.run("salloc -w n1 : -w n2 srun touch ran : -n3 true").fails_with("More processors requested");
    assert_eq!(cluster.ok("sacct -nP -o JobID"), "1+0\n1+1");
}
