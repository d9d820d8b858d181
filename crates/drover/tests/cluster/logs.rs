//! What the daemons log, and how a restart reaches their agents.

use std::os::unix::net::UnixDatagram;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, free_address, send, wait_for};

fn start(options: &str) -> Cluster {
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", format!("{TWO_NODES}SlurmctldPort=6817\n"));
    cluster.ok(&format!("drover up --detach --emulate {options} slurm.conf"));
    cluster
}

fn text(cluster: &Cluster, log: &str) -> String {
    std::fs::read_to_string(cluster.dir.join(log)).unwrap_or_default()
}

/// Every whole line must be JSON.
fn events(cluster: &Cluster, log: &str) -> Vec<Value> {
    let text = text(cluster, log);
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

#[track_caller]
fn until_logged(cluster: &Cluster, log: &str, fields: Value) {
    let matches =
        |event: &Value| fields.as_object().unwrap().iter().all(|(name, value)| event[name] == *value);
    wait_for(&format!("{fields} in {log}"), || events(cluster, log).iter().any(matches));
}

#[test]
fn json_lines_follow_a_job_through_the_controller_and_its_node() {
    let cluster = start("--log-format json --log-level debug");
    let job = cluster.submit("-w n2 -J work", "exit 3");
    for fields in [
        json!({"level": "INFO", "message": "serving cluster", "cluster": "test"}),
        json!({"message": "node registered", "node": "n2"}),
        json!({"message": "job submitted", "job": job, "name": "work"}),
        json!({"message": "job started", "job": job, "attempt": 0, "nodes": "n2", "partition": "main"}),
        json!({"level": "DEBUG", "message": "step ended", "job": job, "step": "batch"}),
        json!({"message": "job ended", "job": job, "state": "FAILED", "exit_code": 3}),
    ] {
        until_logged(&cluster, "controller.log", fields);
    }
    until_logged(
        &cluster,
        "nodes/n2/agent.log",
        json!({"message": "step ended", "job": job, "exit_code": 3}),
    );

    cluster.ok("mv $DROVER_DIR/controller.log rotated.log");
    send(cluster.controller(), Signal::SIGUSR2);
    wait_for("a new log", || cluster.dir.join("controller.log").exists());
    cluster
        .ok("scontrol update NodeName=n1 State=DRAIN Reason=fan && scontrol update NodeName=n1 State=RESUME");
    until_logged(&cluster, "controller.log", json!({"level": "WARN", "node": "n1", "reason": "fan"}));
    until_logged(&cluster, "controller.log", json!({"message": "node back in service", "node": "n1"}));
}

#[test]
fn each_thing_that_happens_to_a_job_is_logged_once() {
    let cluster = start("--log-format json");
    cluster.ok("sbatch -W --array=1-3 --wrap true");
    let job = cluster.submit("", AWAIT_GATE);
    cluster.until_state(job, "RUNNING");
    cluster.ok(&format!("scontrol update JobId={job} Comment=changed"));
    cluster.crash();
    cluster.ok("drover up --detach --log-format json");
    cluster.ok(&format!("scontrol requeuehold {job}"));
    until_logged(&cluster, "controller.log", json!({"message": "job ended", "job": job, "requeued": true}));
    let events = events(&cluster, "controller.log");
    let count = |message: &str| events.iter().filter(|event| event["message"] == message).count();
    assert_eq!(["job submitted", "job started", "job ended", "step started"].map(count), [2, 4, 4, 0]);
}

#[test]
fn a_jobs_name_cannot_pass_for_a_line_of_text() {
    let cluster = start("");
    let job = cluster.submit("--hold -J 'a\nERROR forged'", "true");
    wait_for("the event", || text(&cluster, "controller.log").contains("job submitted"));
    let log = text(&cluster, "controller.log");
    assert_has(&log, &format!(" INFO job submitted job={job} user="));
    assert_has(&log, r#"name="a\nERROR forged""#);
}

#[test]
fn a_joined_host_logs_at_the_level_and_in_the_format_of_its_variables() {
    let head = start(&format!("--log-level warn --listen {}", free_address()));
    let host = Cluster::unstarted();
    host.ok(&format!("DROVER_LOG_FORMAT=json {}", head.ok("drover token --name extra")));
    until_logged(&host, "controller.log", json!({"message": "serving as a host", "host": "extra"}));
    until_logged(&host, "nodes/extra/agent.log", json!({"message": "registered", "node": "extra"}));
    head.ok("scontrol update NodeName=n1 State=DRAIN Reason=fan");
    wait_for("a warning", || text(&head, "controller.log").contains("WARN node drained"));
    assert!(!text(&head, "controller.log").contains("INFO"));
}

#[test]
fn a_bad_setting_is_named_and_a_last_error_is_json_too() {
    let cluster = Cluster::unstarted();
    cluster.run("DROVER_LOG_LEVEL=loud drover up").fails_with("possible values: error, warn, info, debug");
    let last: Value =
        serde_json::from_str(&cluster.run("drover up --log-format json absent.conf").stderr).unwrap();
    assert_has(last["error"].as_str().unwrap(), "cannot read absent.conf");
}

#[test]
fn a_restart_replaces_an_agent_only_if_the_settings_have_changed() {
    let cluster = start("");
    let job = cluster.submit("-w n1", AWAIT_GATE);
    cluster.until_state(job, "RUNNING");
    for (before, is_outdated) in [("", false), ("DROVER_LOG_LEVEL=debug", true)] {
        cluster.ok(&format!("srun --jobid={job} true"));
        let agent = cluster.agent("n1");
        cluster.crash();
        cluster.ok(&format!("{before} drover up --detach"));
        wait_for("the right agent", || (cluster.agent("n1") != agent) == is_outdated);
    }
    cluster.open_gate();
    cluster.until_ended(job, "COMPLETED|0:0");
}

#[test]
fn a_service_manager_hears_when_commands_are_answered() {
    let cluster = Cluster::unstarted();
    let manager = UnixDatagram::bind(cluster.path("notify")).unwrap();
    manager.set_nonblocking(true).unwrap();
    let daemon = cluster.spawn("NOTIFY_SOCKET=$PWD/notify exec drover up");
    let mut heard = [0; 7];
    wait_for("a notice", || manager.recv(&mut heard).is_ok());
    assert_eq!(&heard, b"READY=1");
    cluster.ok("scontrol ping && drover down");
    assert_eq!(daemon.finish().code, 0);
}
