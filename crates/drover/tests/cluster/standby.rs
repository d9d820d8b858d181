//! Two controllers on one database, on loopback.

use drover_testbed::Postgres;

use crate::harness::{AWAIT_GATE, Cluster, free_address, wait_for};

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
    database.execute("UPDATE drover_format SET version = version - 1");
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
