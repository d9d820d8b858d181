//! What is said of waits for the cloud.

use drover_fixtures::{self as fixtures, NOW, ago, busy, cloud_node, fleet, pending, setback, view, waiting};
use drover_model::*;
use drover_slurm::display::Clock;

use super::{job, node};

fn spot(node: &str) -> Instance {
    Instance {
        requested: ago(60),
        zone: Some("a".into()),
        market: Market::Spot,
        price: Some(Money(3_600_000)),
        phases: vec![(BootPhase::Starting, ago(58)), (BootPhase::Storage, ago(20))],
        ..fixtures::instance(node)
    }
}

fn troubled(call: CloudCall, kind: ErrorKind) -> FleetView {
    let trouble = Trouble { call, error: CloudError::new(kind, "Slow\x1b[5m down"), since: ago(5) };
    FleetView { troubles: vec![trouble], ..fleet() }
}

/// CAP-4
#[test]
fn a_refused_job_has_what_was_tried_and_the_next_try() {
    let tried = vec![
        setback("a", ErrorKind::NoCapacity, "Sold out.", 30),
        setback("b", ErrorKind::Quota, "8 vCPUs", 90),
    ];
    let mut fleet = fleet();
    fleet.pools[0].setbacks = tried.clone();
    let nodes = [cloud_node("c-1", Power::Off)];
    assert_eq!(
        job::explain(&waiting(pending(7), Wait::Launch(tried)), &nodes, Some(&fleet), &Clock::utc(NOW)),
        "\
Job 7 is waiting: the cloud has refused the machines that it needs.
  Pool c: the cloud had no capacity for 2 on-demand small in a at 2025-06-11T11:59:50.
    Code: Sold out.
    The next try is at 2025-06-11T12:00:30, in 30 s.
  Pool c: the cloud had no quota left for 2 on-demand small in b at 2025-06-11T11:59:50.
    Code: 8 vCPUs.
    The next try is at 2025-06-11T12:01:30, in 1 min 30 s.
  It keeps its place in line. `scontrol update JobId=7 Partition=NAME` moves it to another partition.
"
    );
}

/// BOOT-2
#[test]
fn a_paused_pool_is_named_to_the_jobs_that_wait_for_it() {
    let (mut fleet, nodes) = (fleet(), [cloud_node("c-1", Power::Off)]);
    fleet.pools[0].boot_failure = Some(fixtures::boot_failure());
    let text = |wait| job::explain(&waiting(pending(7), wait), &nodes, Some(&fleet), &Clock::utc(NOW));
    let paused = text(Wait::NodesUnavailable(vec!["c-1".into()]));
    assert!(
        paused.contains("Pool c is paused") && paused.contains("next try is at 2025-06-11T12:02:00"),
        "{paused}"
    );
    assert!(!text(Wait::Dependency).contains("Pool"));
}

/// COST-3
#[test]
fn a_spent_budget_says_when_it_renews() {
    let wait = Wait::Budget(fixtures::budget(Payer::Account("lab".into()), 10, 11));
    assert_eq!(
        job::explain(&waiting(pending(7), wait), &[], None, &Clock::utc(NOW)),
        "\
Job 7 is waiting: the budget of account lab is spent ($11.00 of $10.00 this month), so it may have no cloud node.
  The budget renews at 2025-07-01T00:00:00. An administrator can raise it with `drover apply`.
"
    );
}

/// BOOT-1
#[test]
fn a_configuring_job_has_each_phase_and_a_throttled_launch() {
    let mut job = fixtures::running(1, &["c-1", "c-2"]);
    job.phase = Phase::Configuring(Box::new(job.run().unwrap().clone()));
    let unanswered = Instance { id: None, phases: Vec::new(), ..spot("c-2") };
    let nodes = [("c-1", spot("c-1")), ("c-2", unanswered)]
        .map(|(name, it)| busy(cloud_node(name, Power::Booting(it)), 1));
    let booting = vec![(BootPhase::Launching, vec!["c-2".into()]), (BootPhase::Storage, vec!["c-1".into()])];
    let fleet = troubled(CloudCall::Launch, ErrorKind::Throttled);
    assert_eq!(
        job::explain(&JobView { booting, ..view(job) }, &nodes, Some(&fleet), &Clock::utc(NOW)),
        "\
Job 1 has its nodes, and starts when they have booted.
  Node c-1 has been booting as machine type small since 2025-06-11T11:59:00, and mounting storage for 20 s.
  Node c-2 has been booting as machine type small since 2025-06-11T11:59:00, and launching for 1 min.
  Calls to launch instances have been throttled since 2025-06-11T11:59:55, and are being repeated.
    Slow down.
"
    );
}

/// COST-1 and BOOT-4
#[test]
fn a_node_has_its_instance_and_the_one_before() {
    let mut ready = spot("c-1");
    ready.phases.push((BootPhase::Ready, ago(17)));
    let instance = Instance { failure: Some("no such\nexport".into()), price: None, ..spot("c-1") };
    let last = InstanceRecord { pool: "c".into(), instance, ended: Some(ago(10)) };
    let (stopping, fleet) =
        (cloud_node("c-1", Power::Stopping(ready)), troubled(CloudCall::Terminate, ErrorKind::Rejected));
    assert_eq!(
        node::explain(&stopping, &fixtures::cluster(), Some(&fleet), Some(&last), &Clock::utc(NOW)),
        "\
Node c-1 is powering down, and the cloud has yet to confirm that its instance has ended.
  It has instance local-4242 (spot small in a), at $3.60 an hour: $0.0580 so far.
  Boot: 2.0 s launching, 38 s starting its system, 3.0 s mounting storage.
  Calls to end instances have been failing since 2025-06-11T11:59:55, and are being repeated.
    Slow down.
  Before, it had instance local-4242 (spot small in a), which ended at 2025-06-11T11:59:50.
    It failed to boot: no such export.
    Boot: 2.0 s launching, 38 s starting its system, 10 s mounting storage.
  Machine type small is advertised with 8 GiB of memory, and is planned with 8000 MiB until one has booted.
"
    );
}
