//! Nodes start when jobs need them, and end when none does.

use nix::sys::signal::Signal;

use crate::harness::{AWAIT_GATE, Cluster, assert_has, one_pool, send, wait_for};

const STATES: &str = "sinfo -hN -o %t | sort | xargs";

#[test]
fn nodes_start_for_eligible_jobs_only_and_end_when_idle() {
    let cluster = Cluster::with_blueprint(&one_pool("", "max: 4, idle_timeout: 1s", ""));
    let held = cluster.submit("--hold", AWAIT_GATE);
    let dependent = cluster.submit(&format!("-d afterok:{held}"), "true");
    cluster.submit("--begin=now+1day", "true");
    assert_eq!(cluster.ok(STATES), "idle~ idle~ idle~ idle~");

    cluster.ok(&format!("scontrol release {held}"));
    cluster.until(STATES, "alloc idle~ idle~ idle~");
    assert_eq!(cluster.instances().len(), 1);

    cluster.open_gate();
    cluster.until_ended(dependent, "COMPLETED|0:0");
    cluster.until(STATES, "idle~ idle~ idle~ idle~");
    assert_eq!(cluster.instances(), []);
    wait_for("only the controller to be left", || cluster.processes() == [cluster.controller()]);
}

#[test]
fn a_pool_keeps_its_minimum() {
    let cluster = Cluster::with_blueprint(&one_pool("", "min: 1, max: 3, idle_timeout: 500ms", ""));
    cluster.until(STATES, "idle idle~ idle~");
    cluster.ok("sbatch --wait -N3 --wrap true");
    cluster.until(STATES, "idle idle~ idle~");

    let kept = cluster.instances();
    send(kept[0], Signal::SIGKILL);
    wait_for("another instance", || cluster.instances().iter().any(|instance| *instance != kept[0]));
    cluster.until(STATES, "idle idle~ idle~");
}

#[test]
fn ending_a_job_does_not_wait_for_its_node_to_boot() {
    let cluster = Cluster::with_blueprint(&one_pool("boot_time: 1d", "max: 1", ""));
    let job = cluster.submit("", "true");
    cluster.until_state(job, "CONFIGURING");
    assert_has(&cluster.ok(&format!("drover why {job}")), "cpu-1 has been booting");
    cluster.ok(&format!("scancel {job}"));
    cluster.until_state(job, "CANCELLED");
}

#[test]
fn repeated_requests_to_power_down_act_as_one() {
    let cluster = Cluster::with_blueprint(&one_pool("", "max: 1", ""));
    let power_down = || cluster.ok("scontrol update NodeName=cpu-1 State=POWER_DOWN");
    let job = cluster.submit("", AWAIT_GATE);
    cluster.until_state(job, "RUNNING");
    (0..3).for_each(|_| _ = power_down());
    cluster.open_gate();
    cluster.until_ended(job, "COMPLETED|0:0");
    cluster.until(STATES, "idle~");

    // None of them is kept for the node's next instance.
    power_down();
    cluster.ok("sbatch --wait --wrap true");
    cluster.until(STATES, "idle");
}

#[test]
fn a_restart_while_nodes_boot_keeps_them_and_their_jobs() {
    let cluster = Cluster::with_blueprint(&one_pool("boot_time: 3s", "max: 2", ""));
    let job = cluster.submit("-N2", r#"echo "${SLURM_RESTART_COUNT:-0}" >> ran"#);
    wait_for("both launches", || cluster.instances().len() == 2);
    let instances = cluster.instances();
    cluster.crash();
    cluster.resume();
    cluster.until_ended(job, "COMPLETED|0:0");
    assert_eq!(cluster.read("ran"), "0\n");
    assert_eq!(cluster.instances(), instances);
}
