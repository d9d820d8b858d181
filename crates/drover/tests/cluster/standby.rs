//! Two controllers on one database, on loopback.

use drover_testbed::Postgres;

use crate::harness::{AWAIT_GATE, Cluster, free_address, wait_for, with_clock};

const SITE: &str = "name: test\nnodes: { n1: {} }\nsettings: { kill_wait: 1s }\n";

fn controller(database: &Postgres, options: &str) -> Cluster {
    let controller = Cluster::unstarted();
    controller.write("cluster.yaml", SITE);
    let (url, address) = (database.url(), free_address());
    controller
        .ok(&format!("drover up --detach --database '{url}' --listen {address} {options} cluster.yaml"));
    controller
}

/// CTL-4
#[test]
fn control_passes_back_and_forth_under_a_running_job() {
    let database = Postgres::start();
    let (first, second) = (controller(&database, ""), controller(&database, ""));
    let _node = second.joined("--name n1");
    let long = second.submit("", &format!("echo once >>starts; {AWAIT_GATE}"));
    second.until("cat starts", "once");
    for (leaving, next) in [(&first, &second), (&second, &first)] {
        assert!(leaving.leads() && !next.leads());
        leaving.stop();
        wait_for("a takeover", || next.leads());
        leaving.resume();
        leaving.until_ended(leaving.submit("", "exit 3"), "FAILED|3:0");
    }
    second.open_gate();
    second.until_ended(long, "COMPLETED|0:0");
    assert_eq!(second.read("starts"), "once\n");
}

/// CTL-3
#[test]
fn a_standby_that_cannot_read_the_state_does_not_take_over() {
    let database = Postgres::start();
    let (first, second) = (controller(&database, ""), controller(&database, ""));
    let job = first.submit("--hold", "true");
    database.execute("UPDATE drover_format SET version = version + 1");
    first.crash();
    second.until("grep -c 'cannot take over.*newer' $DROVER_DIR/controller.log", "1");
    assert!(!second.leads());
    database.execute(
        "CREATE TABLE kept AS SELECT record FROM jobs; UPDATE jobs SET record = 'x';
         UPDATE drover_format SET version = version - 1",
    );
    second.until("grep -c 'cannot lead' $DROVER_DIR/controller.log", "2");
    database.execute("UPDATE jobs SET record = (SELECT record FROM kept); DROP TABLE kept");
    second.until_state(job, "PENDING");
    first.resume();
    first.ok("drover down");
}

/// CTL-5
#[test]
fn hosts_pass_over_a_bad_address_and_follow_a_controller_that_moves() {
    let database = Postgres::start();
    let first = controller(&database, "");
    // The empty label fails in the resolver itself, with no query sent.
    let second = controller(&database, "--advertise no..such:6817");
    let known = |address: &str| format!("grep -ac {address} $DROVER_DIR/state/membership");
    let node = first.joined("--name n1");
    node.until(&known("no..such"), "1");
    node.stop();
    node.resume();
    let job = first.submit("-w n1", AWAIT_GATE);
    first.until_state(job, "RUNNING");
    assert_eq!(node.run("squeue -h -o %T").stderr, "");

    let moved = free_address();
    second.stop();
    second.ok(&format!("drover up --detach --listen {moved}"));
    node.until(&known(&moved.to_string()), "1");
    first.stop();
    first.open_gate();
    second.until_ended(job, "COMPLETED|0:0");
    first.resume();
    first.ok("drover down");
}

#[test]
fn a_standby_shows_the_leader_to_a_host_that_has_never_heard_of_it() {
    let database = Postgres::start();
    let first = controller(&database, "");
    let node = first.joined("--name n1");
    node.stop();
    let second = controller(&database, "");
    first.stop();
    wait_for("a takeover", || second.leads());
    first.resume();
    node.resume();
    node.until_ended(second.submit("", "true"), "COMPLETED|0:0");
    first.ok("drover down");
}

#[test]
fn a_standby_can_be_restarted_shut_down_and_forgotten_at_no_cost_to_jobs() {
    let database = Postgres::start();
    let (first, second) = (controller(&database, ""), controller(&database, "--advertise 127.0.0.1:1"));
    let _node = first.joined("--name n1");
    let srun = second.spawn(&format!("srun sh -c 'touch up; {AWAIT_GATE}'"));
    second.until("ls up", "up");
    second.stop();
    second.resume();
    second.open_gate();
    srun.finish().ok();

    let job = first.submit("", AWAIT_GATE);
    first.until_state(job, "RUNNING");
    // As it is in the moment before it has said that it stands by.
    std::fs::remove_file(drover_wire::ClusterDir::new(&second.dir).standby_file()).unwrap();
    second.ok("drover down");
    assert_eq!(first.ok("squeue -h -o %T"), "RUNNING");
    first.run("drover revoke second").fails_with("a standby is at 127.0.0.1:1");
    first.ok("drover revoke 127.0.0.1:1");
    first.run("drover revoke 127.0.0.1:1").fails_with("no host named");
}

#[test]
fn a_standby_with_a_taken_port_or_a_wrong_clock_is_refused_at_its_start() {
    let database = Postgres::start();
    let (_first, second) = (controller(&database, ""), Cluster::unstarted());
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let up = format!(
        "drover up --detach --database '{}' --listen {}",
        database.url(),
        taken.local_addr().unwrap()
    );
    second.run(&up).fails_with("cannot listen on");
    drop(taken);
    second.run(&format!("{} {up}", with_clock("+150m"))).fails_with("min apart");
}

#[test]
fn a_database_that_the_state_has_left_leads_no_more() {
    let database = Postgres::start();
    let (first, second) = (controller(&database, ""), controller(&database, ""));
    first.submit("--hold", "true");
    first.run("drover backup state && drover restore --yes --sqlite state").fails_with("stop every standby");
    second.stop();
    wait_for("a takeover", || first.leads());
    first.ok("drover restore --yes --sqlite state");
    second.run("drover up --detach").fails_with("has moved the state");
    assert_eq!(first.ok("squeue -h -o %T"), "PENDING");
}
