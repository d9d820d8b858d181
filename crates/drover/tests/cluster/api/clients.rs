//! Real clients, which are in `tests/clients`: a browser, and a fuzzer that reads the API's description.

use crate::harness::{Cluster, two_other_users};

const SITE: &str = "name: test
cloud:
  local:
    machines:
      small: { cpus: 2, memory: 2GiB, gpus: 1, boot_time: 1s }
      stuck: { cpus: 1, memory: 1GiB, boot_time: 1d }
pools:
  cpu: { machines: [small], max: 4, idle_timeout: never }
  bad: { machines: [stuck], max: 1, boot_timeout: 2s }
partitions:
  main: { pools: [cpu], default: true }
  doomed: { pools: [bad] }
prices: { small: 360 }
settings: { kill_wait: 1s }
";

fn run(script: &str, arguments: &str) {
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("cluster.yaml", SITE);
    cluster.ok("drover up --detach cluster.yaml");
    let (python, folder) =
        (drover_testbed::rig::python(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients"));
    let line = format!(r#"eval "$(drover env)"; '{}' -B '{folder}/{script}' {arguments}"#, python.display());
    let passed_on = std::env::vars().filter(|(name, _)| name.starts_with("DROVER_TEST_"));
    // The scripts bound their own waits, and a longer search may rightly take an hour.
    let done = cluster.command(&line).envs(passed_on).output().unwrap();
    print!("{}", String::from_utf8_lossy(&done.stdout));
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
}

#[test]
fn the_dashboard_follows_and_steers_jobs() {
    run("dashboard.py", "Jobs");
}

#[test]
fn the_dashboard_follows_and_steers_nodes() {
    run("dashboard.py", "Nodes");
}

#[test]
fn the_dashboard_suits_keyboards_phones_and_outages() {
    run("dashboard.py", "Everywhere");
}

#[test]
fn the_dashboard_keeps_users_and_origins_apart() {
    if two_other_users().is_some() {
        run("dashboard.py", "Strangers");
    }
}

#[test]
fn replies_fit_the_description() {
    run("schema.py", "Replies");
}

#[test]
fn schemathesis_finds_no_fault() {
    run("schema.py", "Fuzzing");
}
