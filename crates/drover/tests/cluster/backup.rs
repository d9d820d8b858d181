//! Backups, and the state in PostgreSQL.

use drover_testbed::Postgres;

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has};

const JOBS: &str = "sacct -nXP -j 1,2,3,4 -o JobID,State";

#[test]
fn the_state_moves_to_postgresql_and_back_under_a_running_job() {
    let server = Postgres::start();
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.until_ended(cluster.submit("", "exit 3"), "FAILED|3:0");
    let running = cluster.submit("", &format!("echo once >>starts; {AWAIT_GATE}"));
    let held = cluster.submit("--hold", "echo kept >script");
    cluster.until("cat starts", "once");

    cluster.ok(&format!("drover backup one && drover restore --yes --database '{}' one", server.url()));
    assert!(!cluster.dir.join("state/drover.db").exists());
    assert_eq!(cluster.ok(JOBS), "1|FAILED\n2|RUNNING\n3|PENDING");
    cluster.until_ended(cluster.submit("", "true"), "COMPLETED|0:0");
    cluster.crash();
    cluster.resume();

    cluster.ok("drover backup two && drover restore --yes --sqlite two");
    drop(server);
    cluster.open_gate();
    cluster.ok(&format!("scontrol release {held}"));
    cluster.until(JOBS, "1|FAILED\n2|COMPLETED\n3|COMPLETED\n4|COMPLETED");
    cluster.until_ended(running, "COMPLETED|0:0");
    assert_eq!((cluster.read("starts"), cluster.read("script")), ("once\n".into(), "kept\n".into()));
}

#[test]
fn nothing_is_lost_to_a_bad_backup_or_a_restore() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.submit("--hold", "true");
    assert_eq!(cluster.ok("drover backup early && stat -c %a early"), "600");
    cluster.submit("--hold", "true");
    cluster.run("drover backup early").fails_with("exists");
    cluster.run("drover restore early").fails_with("--yes");
    for line in ["echo notes >bad", ": >bad", "head -c 6000 early >bad"] {
        cluster.run(&format!("{line}; drover restore --yes bad")).fails_with("cannot read the backup bad");
    }
    cluster.run("drover restore --yes --database postgresql://u@127.0.0.1:1/db early").fails_with("refused");
    assert_eq!(cluster.ok(JOBS), "1|PENDING\n2|PENDING");

    assert_has(&cluster.ok("drover restore --yes early"), "The state that was replaced is in");
    assert_eq!(cluster.ok(JOBS), "1|PENDING");
    cluster.ok("drover restore --yes $DROVER_DIR/state/replaced-*.db");
    assert_eq!(cluster.ok(JOBS), "1|PENDING\n2|PENDING");
}

#[test]
fn with_the_database_down_jobs_run_on_and_writes_fail_clearly() {
    let (mut server, cluster) = (Postgres::start(), Cluster::unstarted());
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok(&format!("DROVER_DATABASE='{}' drover up --detach --emulate slurm.conf", server.url()));
    let job = cluster.submit("", &format!("{AWAIT_GATE}; touch done; exit 7"));
    cluster.until_state(job, "RUNNING");

    server.crash();
    let refused = cluster.run("sbatch --wrap true");
    refused.fails_with("cannot write the database postgres on 127.0.0.1");
    assert!(!(refused.stderr + &cluster.ok("cat $DROVER_DIR/controller.log")).contains("secret"));
    cluster.run("sacct").fails_with("cannot read the database postgres");
    assert_eq!(cluster.ok("squeue -h -o %T"), "RUNNING");
    cluster.open_gate();
    cluster.until("ls done", "done");

    server.resume();
    cluster.until_ended(job, "FAILED|7:0");
    assert_eq!(cluster.submit("--hold", "true"), job + 1);

    let second = Cluster::unstarted();
    second
        .run(&format!("drover up --detach --database '{}'", server.url()))
        .fails_with("another controller leads");
    cluster.until_state(cluster.submit("", "sleep 600"), "RUNNING");
    cluster.stop();
    second
        .run(&format!("drover up --detach --database '{}'", server.url()))
        .fails_with("another controller's host");
    cluster.resume();
}
