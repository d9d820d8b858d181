//! Starting, sharing, signalling and losing steps.

use std::io::Write;
use std::net::TcpStream;

use drover_model::{Attempt, JobId, RunId, StepId, StepNumber};
use drover_wire::frame;
use drover_wire::task_io::FromTasks;
use nix::sys::signal::Signal;

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, send, wait_for};

#[test]
fn a_step_that_fails_to_launch_exits_with_one() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.write("plain", "");
    cluster.script("fails", "exit 3");
    for (options, words) in [
        ("-o plain/%t", "launch failed"),
        ("-o plain/out", "Could not open stdout file"),
        ("-o plain/%s", "Could not open stdout file"),
        ("--prolog=./fails", "srun prolog failed rc = 3"),
        ("--task-prolog=./fails", "--task-prolog failed status=3"),
        ("--bcast=plain/copy", "Not a directory"),
    ] {
        for wrapper in ["", "salloc"] {
            let done = cluster.run(&format!("{wrapper} srun {options} touch ran"));
            assert_eq!(done.fails_with(words).code, 1, "{options}");
        }
    }
    assert_eq!(cluster.run("sbatch --wait -o plain/out --wrap true").code, 1);
    cluster.until("squeue -h; ls ran", "");
}

#[test]
fn a_step_that_loses_a_node_exits_with_one_and_makes_room_for_the_next() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script(
        "job",
        "srun sh -c 'touch up.$SLURM_PROCID; exec sleep 600'\necho $?\nsrun -N1 -n1 -w n1 printenv SLURMD_NODENAME",
    );
    let salloc = cluster.spawn("salloc --no-kill -N2 ./job");
    cluster.until("echo up.*", "up.0 up.1");
    cluster.ok("scontrol update NodeName=n2 State=DOWN Reason=test");
    let done = salloc.finish();
    assert_has(&done.stderr, "srun: error: Node failure on n2");
    assert_eq!(done.ok(), "1\nn1");
}

#[test]
fn a_lone_srun_that_loses_a_node_exits_with_one() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let srun = cluster.spawn("srun -N2 sh -c 'touch up.$SLURM_PROCID; exec sleep 600'");
    cluster.until("echo up.*", "up.0 up.1");
    cluster.ok("scontrol update NodeName=n2 State=DOWN Reason=test");
    assert_eq!(srun.finish().fails_with("Node failure on n2").code, 1);
}

#[test]
fn a_signal_to_a_step_reaches_no_other() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script(
        "task",
        &format!("trap 'echo $SLURMD_NODENAME >>got' USR1\ntouch up.$SLURMD_NODENAME\n{AWAIT_GATE}\nexit 0"),
    );
    cluster.ok("salloc --no-shell -N2");
    let steps = ["n1", "n2"].map(|node| {
        let srun = cluster.spawn(&format!("exec srun --jobid=1 -N1 -n1 -w {node} ./task"));
        cluster.until(&format!("ls up.{node}"), &format!("up.{node}"));
        srun
    });
    cluster.ok("scancel --signal=USR1 1.1");
    cluster.until("cat got", "n2");
    send(steps[0].pid(), Signal::SIGUSR1);
    cluster.until("cat got", "n2\nn1");
    cluster.open_gate();
    assert_eq!(steps.map(|srun| srun.finish().code), [0, 0]);
    assert_eq!(cluster.read("got"), "n2\nn1\n");
}

#[test]
fn srun_says_nothing_of_stray_connections() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.ok("salloc --no-shell");
    let srun = cluster
        .spawn(&format!("srun --jobid=1 sh -c 'echo $SLURM_SRUN_COMM_PORT >port; {AWAIT_GATE}; echo done'"));
    cluster.until("grep -c . port", "1");
    let step = StepId { run: RunId { job: JobId(2), attempt: Attempt(0) }, number: StepNumber::Numbered(0) };
    let mut for_another_job = Vec::new();
    frame::encode(&mut for_another_job, &FromTasks::Hello { step, node: 0, proof: vec![0; 16].into() })
        .unwrap();
    let _open = [&b""[..], b"GET / HTTP/1.0\r\n\r\n", &for_another_job].map(|said| {
        let mut stray = TcpStream::connect(format!("127.0.0.1:{}", cluster.read("port").trim())).unwrap();
        stray.write_all(said).unwrap();
        stray
    });
    cluster.open_gate();
    let done = srun.finish();
    assert_eq!((done.code, done.stdout.as_str(), done.stderr.as_str()), (0, "done\n", ""));
}

#[test]
fn steps_share_an_allocation_or_take_turns() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script("meet", "touch $1.$2\nuntil [ -e $1.a -a -e $1.b ]; do sleep 0.1; done");
    for (job, step) in [("-N1 -n2", "exact"), ("-n1", "overlap"), ("-n1", "external-launcher")] {
        cluster.ok(&format!("salloc {job} sh -c 'srun -n1 --{step} ./meet {step} a & srun -n1 --{step} ./meet {step} b && wait $!'"));
    }
    cluster.ok("salloc --no-shell -n1");
    let first = cluster.spawn(&format!("srun --jobid=4 sh -c 'touch up; {AWAIT_GATE}'"));
    cluster.until("ls up", "up");
    let second = cluster.spawn("srun --jobid=4 ls gate");
    cluster.run("srun --jobid=4 --immediate true").fails_with("Requested nodes are busy");
    cluster.open_gate();
    assert_eq!([first.finish().ok(), second.finish().ok()], ["", "gate"]);
}

#[test]
fn one_task_s_end_ends_the_others_on_request() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script("task", "[ $SLURM_PROCID = 0 ] && exit $1\nexec sleep 600");
    let killed = cluster.run("srun -K -N2 ./task 3");
    assert_eq!(killed.code, 143);
    assert_has(&killed.stderr, "n1: task 0: Exited with exit code 3");
    assert!(cluster.ok("sacct -nP -j 1.0 -o State").contains("CANCELLED"));
    let late = cluster.run("srun -W1 -N2 ./task 0");
    assert_eq!(late.code, 137);
    assert_has(&late.stderr, "First task exited 1s ago");
}

#[test]
fn the_site_s_rules_hold_unless_srun_says_otherwise() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}KillOnBadExit=1\nWaitTime=1\n"));
    cluster.script("task", "[ $SLURM_PROCID = 0 ] && exit $1\nexec sleep $2");
    assert_eq!(cluster.run("srun -n2 ./task 3 600").code, 143);
    assert_eq!(cluster.run("srun -n2 ./task 0 600").code, 137);
    assert_eq!(cluster.run("srun -n2 -K0 -W0 ./task 3 2").code, 3);
}

#[test]
fn overcommitted_tasks_fill_the_cpus_before_they_double_up() {
    let cluster = Cluster::with_conf(TWO_NODES);
    assert_eq!(cluster.ok("salloc -N2 -n5 srun -O -n7 -o 0 printenv SLURM_STEP_TASKS_PER_NODE"), "5,2");
}

#[test]
fn a_signal_that_ends_srun_kills_the_tasks_and_cancels_the_step() {
    let cluster = Cluster::with_conf(TWO_NODES);
    for (job, signal) in (1..).zip([Signal::SIGTERM, Signal::SIGQUIT, Signal::SIGPIPE]) {
        let srun = cluster.spawn(&format!("exec srun sh -c 'touch up.{job}; exec sleep 600'"));
        cluster.until(&format!("ls up.{job}"), &format!("up.{job}"));
        send(srun.pid(), signal);
        assert_has(&srun.finish().stderr, "Job step aborted");
        cluster.until(&format!("sacct -nP -j {job}.0 -o State | tail -n 1 | cut -c -9"), "CANCELLED");
    }
    // A reader that leaves is no such signal.
    cluster.ok("srun sh -c 'seq 500000; touch finished' | head -n 1 && ls finished");
}

#[test]
fn ctrl_c_reports_or_is_passed_on_or_ends_the_step() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script("task", &format!("trap 'exit 9' INT\ntouch up.$SLURM_JOB_ID\n{AWAIT_GATE}"));
    let interrupted = |job: u32, options: &str| {
        let srun = cluster.spawn(&format!("exec srun {options} ./task 2>err"));
        cluster.until(&format!("ls up.{job}"), &format!("up.{job}"));
        send(srun.pid(), Signal::SIGINT);
        srun
    };
    let mut srun = interrupted(1, "");
    cluster.until("grep -c 'StepId=1.0 task 0: running' err", "1");
    wait_for("srun to end", || {
        send(srun.pid(), Signal::SIGINT);
        srun.has_ended()
    });
    cluster.until_state(1, "CANCELLED");
    assert_eq!(interrupted(2, "--disable-status").finish().code, 9);
    assert_ne!(interrupted(3, "--quit-on-interrupt").finish().code, 0);
    cluster.until_state(3, "CANCELLED");
}

#[test]
fn tasks_ignore_no_signal_that_the_daemons_did() {
    let cluster = Cluster::unstarted();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok("trap '' HUP INT QUIT USR1 TSTP; drover up --detach --emulate slurm.conf");
    let ignored = cluster.ok("srun sed -n 's/^SigIgn:.//p' /proc/self/status");
    // The C library keeps signals 32 and 33 to itself.
    assert_eq!(u64::from_str_radix(&ignored, 16).unwrap() & !(0b11 << 31), 0);
}

#[test]
fn a_cancel_behind_a_stalled_reader_blames_no_node() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let srun = cluster.spawn(&format!("srun sh -c 'touch up; exec yes' | ({AWAIT_GATE}; cat >/dev/null)"));
    cluster.until("ls up", "up");
    cluster.ok("scancel 1");
    cluster.until_state(1, "CANCELLED");
    cluster.open_gate();
    let errors = srun.finish().stderr;
    assert!(!errors.contains("Node failure"), "{errors}");
}

#[test]
fn multi_prog_gives_each_rank_its_command() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.write("programs", "# note\r\n0 echo leader\r\n2,1 echo %t %o '%t'\r\n");
    assert_eq!(cluster.sorted("srun -l --multi-prog programs x"), "0: leader x|1: 1 1 %t x|2: 2 0 %t x");
    cluster.run("srun -n4 --multi-prog programs").fails_with("no record for task id 3");
}

#[test]
fn hooks_run_in_order_round_the_tasks() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script(
        "hook",
        "echo $SLURM_SCRIPT_CONTEXT $SLURM_STEP_ID $1 >>log\necho export FROM=$SLURM_TASK_PID",
    );
    cluster.script("task", "[ $FROM = $$ ] && echo task >>log\nkill -USR2 $$");
    let done =
        cluster.run("srun --prolog=./hook --epilog=./hook --task-prolog=./hook --task-epilog=./hook ./task");
    assert_eq!(done.code, 128 + Signal::SIGUSR2 as i32);
    assert_eq!(
        cluster.read("log"),
        "prolog_srun 0 ./task\nprolog_task 0\ntask\nepilog_task 0\nepilog_srun 0 ./task\n"
    );

    cluster.script("hangs", "exec sleep 600");
    assert_eq!(cluster.ok("echo in | srun -n2 --task-epilog=./hangs cat"), "in\nin");
}

#[test]
fn preserve_env_keeps_the_job_s_counts() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let counts = |option| {
        cluster.ok(&format!("salloc -N2 -n4 srun -N1 -n1 {option} printenv SLURM_NNODES SLURM_NTASKS"))
    };
    assert_eq!([counts(""), counts("-E")], ["1\n1", "2\n4"]);
    assert_eq!(cluster.ok("salloc -N2 srun -N1 -n1 -E sh -c 'echo ${SLURM_NTASKS-unset}'"), "unset");
}
