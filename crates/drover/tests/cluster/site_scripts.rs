//! The site's prologs and epilogs.

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, send, two_other_users, wait_for};

/// Notes that it ran, and then does as the job's comment says.
const NODE_SCRIPT: &str = r#"#!/bin/sh
cd "$SLURM_JOB_WORK_DIR"; name=${0##*/}
echo "$name $SLURMD_NODENAME" >>"ran-$SLURM_JOB_ID"
env >"env-$name"
case $SLURM_JOB_COMMENT in
fail-$name) echo the disk is full; exit 3 ;;
hang-$name) echo $$ >pid; until [ -e gate ]; do sleep 0.1; done; echo released >>"ran-$SLURM_JOB_ID" ;;
daemon-$name) sleep 600 & echo $! >child; setsid sh -c 'echo $$ >daemon; exec sleep 600' &
    until [ -s daemon ]; do sleep 0.1; done ;;
esac
"#;

const TASK_SCRIPT: &str = r#"#!/bin/sh
echo "$SLURM_SCRIPT_CONTEXT ${0##*/} $(id -u)" >>"tasks-$SLURM_JOB_ID"
echo "export FROM=site-$SLURM_PROCID"
[ "$SLURM_JOB_NAME" != doomed ] || exit 4
"#;

const BOTH: &str = "Prolog=site/prolog\nEpilog=site/epilog";

fn start(cluster: Cluster, conf: &str) -> Cluster {
    cluster.ok("mkdir -p site/more");
    ["prolog", "epilog", "more/a", "more/b"]
        .iter()
        .for_each(|name| cluster.write(&format!("site/{name}"), NODE_SCRIPT));
    cluster.write("site/task", TASK_SCRIPT);
    cluster.write("slurm.conf", format!("{TWO_NODES}{conf}\n"));
    cluster.ok("chmod -R 700 site && drover up --detach --emulate slurm.conf");
    cluster.until("sinfo -h -o %t", "idle");
    cluster
}

fn with_scripts(conf: &str) -> Cluster {
    start(Cluster::unstarted(), conf)
}

fn pid_in(cluster: &Cluster, file: &str) -> Pid {
    wait_for("a process id", || cluster.read(file).ends_with('\n'));
    Pid::from_raw(cluster.read(file).trim().parse().unwrap())
}

fn lives(pid: Pid) -> bool {
    std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

const NODES: &str = "sinfo -hN -o '%N %T %E'";

#[test]
fn scripts_come_from_the_controller_and_run_in_order_with_slurms_variables() {
    let cluster = with_scripts(&format!("{BOTH}\nProlog=site/more/*"));
    assert_has(&cluster.ok("scontrol show config"), "Prolog[1]               = site/more/*");
    cluster.ok("mv site away");
    cluster.crash();
    cluster.resume();
    cluster.run("sbatch -W -N2 --comment note --wrap 'echo job >>ran-1; srun -N1 -n1 -w n1 true; exit 3'");
    assert_eq!(cluster.ok("grep -v n2 ran-1"), "prolog n1\nb n1\na n1\njob\nepilog n1");
    assert_eq!(cluster.ok("grep n2 ran-1"), "epilog n2");
    assert_eq!(cluster.ok("sacct -nP -o JobID"), "1\n1.batch\n1.0");
    for entry in ["SLURM_SCRIPT_CONTEXT=prolog_slurmd", "SLURM_JOB_NODELIST=n[1-2]", "SLURM_JOB_COMMENT=note"]
    {
        assert_has(&cluster.read("env-prolog"), entry);
    }

    // An edit counts from the next reconfiguration.
    cluster.ok("mv away site && echo 'echo $SLURM_JOB_EXIT_CODE $SLURM_JOB_EXIT_CODE2 >code' >>site/epilog");
    assert_has(&cluster.ok("drover plan slurm.conf"), "site/epilog");
    cluster.ok("sbatch -W --wrap true && test ! -e code && scontrol reconfigure");
    cluster.run("sbatch -W --wrap 'exit 3'");
    assert_eq!(cluster.read("code"), "768 3:0\n");
    assert!(!cluster.ok("drover plan slurm.conf").contains("site/epilog"));
}

#[test]
fn a_failed_script_drains_its_node() {
    let cluster = with_scripts(BOTH);
    let job = cluster.submit("-w n1 --comment fail-prolog", "echo job >>ran-1");
    cluster.until("squeue -h -o '%T %r'", "PENDING launch failed requeued held");
    assert_eq!(cluster.read("ran-1"), "prolog n1\nepilog n1\n");
    assert_eq!(cluster.ok("cat $DROVER_DIR/nodes/n1/failed-script.out"), "the disk is full");
    assert_has(
        &cluster.ok(&format!("sacct -DXP -j {job} -o SystemComment")),
        "site/prolog exited with code 3",
    );
    cluster.ok("sbatch -W --comment fail-epilog --wrap true");
    assert_eq!(cluster.ok(NODES), "n1 drained Prolog error\nn2 drained Epilog error");

    cluster.ok("scontrol update NodeName=n[1-2] State=RESUME");
    cluster.run("srun -w n1 --comment fail-prolog touch started").fails_with("the prolog failed on n1");
    assert!(!cluster.path("started").exists());
}

#[test]
fn a_path_too_long_for_a_variable_drains_no_node() {
    let cluster = with_scripts(BOTH);
    let job = cluster.submit(&format!("-J {} -o {}", "x".repeat(4000), "%x".repeat(40)), "true");
    cluster.until_state(job, "FAILED");
    assert_eq!(cluster.read("ran-1"), "prolog n1\nepilog n1\n");
    assert_eq!(cluster.ok(NODES), "n1 idle none\nn2 idle none");
}

#[test]
fn a_task_does_not_wait_for_what_its_prolog_leaves_behind() {
    let cluster = with_scripts("");
    cluster.write("leaver", "#!/bin/sh\nsleep 6000 &\necho export LEFT=yes\n");
    assert_eq!(cluster.ok("chmod +x leaver && srun --task-prolog ./leaver printenv LEFT"), "yes");
}

/// CTL-2 and CTL-6
#[test]
fn a_slow_script_delays_only_its_job_and_runs_once_whatever_restarts() {
    for (script, state) in [("prolog", "RUNNING"), ("epilog", "COMPLETING")] {
        let cluster = with_scripts(BOTH);
        let job = cluster.submit(&format!("-w n1 --comment hang-{script}"), "echo job >>ran-1");
        pid_in(&cluster, "pid");
        cluster.ok("sbatch -W -w n1 --wrap true && scontrol reconfigure");
        cluster.crash();
        send(cluster.agent("n1").unwrap(), Signal::SIGKILL);
        cluster.resume();
        cluster.ok("sbatch -W -w n1 --wrap true");
        assert_eq!(cluster.ok("squeue -h -o '%T %N'"), format!("{state} n1"));
        cluster.open_gate();
        cluster.until_state(job, "COMPLETED");
        let expected =
            "prolog n1\njob\nepilog n1\n".replace(&format!("{script} n1"), &format!("{script} n1\nreleased"));
        assert_eq!(cluster.read("ran-1"), expected);
    }
}

/// END-1
#[test]
fn a_script_that_hangs_or_is_killed_has_failed() {
    let cluster = with_scripts("Epilog=site/epilog");
    let job = cluster.submit("-w n1 --comment hang-epilog", "true");
    send(pid_in(&cluster, "pid"), Signal::SIGKILL);
    cluster.until_state(job, "COMPLETED");
    assert_has(&cluster.ok(&format!("drover why {job}")), "site/epilog was killed by signal 9");

    cluster.ok("rm pid; echo PrologEpilogTimeout=2 >>slurm.conf && scontrol reconfigure");
    let job = cluster.submit("--comment hang-epilog", "true");
    cluster.until_state(job, "COMPLETED");
    assert_has(&cluster.ok(&format!("scontrol show job {job}")), "site/epilog was still running after 2 s");
    assert_eq!(cluster.ok(NODES), "n1 drained Epilog error\nn2 drained Epilog error");
    wait_for("the script to die", || !lives(pid_in(&cluster, "pid")));
}

#[test]
fn a_daemon_outlives_its_prolog_and_a_stray_child_does_not() {
    let cluster = with_scripts(BOTH);
    cluster.ok("sbatch -W --comment daemon-prolog --wrap true");
    let (child, daemon) = (pid_in(&cluster, "child"), pid_in(&cluster, "daemon"));
    wait_for("the child to die", || !lives(child));
    assert!(lives(daemon));
    send(daemon, Signal::SIGKILL);
}

#[test]
fn salloc_waits_for_a_prolog_at_allocation_and_serial_scripts_take_turns() {
    let cluster = with_scripts(&format!("{BOTH}\nPrologFlags=Alloc,Serial"));
    let session = cluster.spawn("salloc -w n1 --comment hang-prolog grep -c released ran-1");
    pid_in(&cluster, "pid");
    let second = cluster.submit("-w n1", "true");
    cluster.ok("sbatch -W -w n2 --wrap true");
    assert_eq!(cluster.read("ran-2"), "");
    cluster.open_gate();
    assert_eq!(session.finish().stdout, "1\n");
    cluster.until_state(second, "COMPLETED");
    cluster.run("salloc --comment fail-prolog true").fails_with("the prolog failed");
}

#[test]
fn task_scripts_surround_the_users_own_and_a_batch_script() {
    let cluster = with_scripts("TaskProlog=site/task\nTaskEpilog=site/task");
    cluster.ok("sed s/site-/user-/ site/task >own && chmod +x own");
    assert_eq!(cluster.ok("srun --task-prolog=./own --task-epilog=./own printenv FROM"), "user-0");
    let order = "prolog_task task\nprolog_task own\nepilog_task own\nepilog_task task";
    assert_eq!(cluster.ok("cut -d' ' -f1,2 tasks-1"), order);
    assert_eq!(cluster.ok("srun -n2 printenv FROM | sort"), "site-0\nsite-1");
    let doomed = cluster.run("srun -J doomed true");
    assert_eq!(doomed.code, 4);
    assert_has(&doomed.stderr, "TaskProlog failed status=4");

    // The script, and not what waits to run its epilog, gets the signals that are meant for it.
    let job = cluster.submit("-o out", &format!("trap 'exit 7' USR1; echo $FROM; {AWAIT_GATE}"));
    cluster.until("cat out", "site-0");
    cluster.ok(&format!("scancel -b -s USR1 {job}"));
    cluster.until_ended(job, "FAILED|7:0");
    assert_eq!(cluster.ok(&format!("cut -d' ' -f1 tasks-{job}")), "prolog_task\nepilog_task");
}

#[test]
fn node_scripts_run_as_root_and_users_cannot_read_them() {
    let Some([alice, _]) = two_other_users() else { return };
    let cluster = start(Cluster::unstarted_for_all_users(), &format!("{BOTH}\nTaskProlog=site/task"));
    cluster.run_as(&alice, "sbatch -W --wrap true").ok();
    assert_eq!(cluster.ok("stat -c %u ran-1; cat tasks-1"), format!("0\nprolog_task task {}", alice.uid));
    let copy = cluster.ok("ls $DROVER_DIR/nodes/n1/site/*/prolog");
    cluster.run_as(&alice, &format!("cat {copy}")).fails_with("Permission denied");
    let shown = drover_wire::Client::new(drover_wire::ClusterDir::new(&cluster.dir)).cluster().unwrap();
    assert_eq!(Vec::from_iter(shown.config.settings.scripts.files().map(|script| script.text.len())), [0; 3]);
}
