//! The history that is kept of nodes and reservations.

use super::rig::*;

/// Each as its node, its reason, and its start and end in seconds from `origin`.
fn outages(rig: &Rig, origin: Timestamp) -> Vec<String> {
    let all = rig.store.annals.values().flatten();
    let line = |annal: &Annal| {
        let Annal::Outage(Outage { node, reason, period, .. }) = annal else { return None };
        let end = Some(period.until).filter(|end| *end != Timestamp::MAX);
        let end = end.map_or(String::new(), |end| end.since(origin).as_secs().to_string());
        Some(format!("{node} {reason} {}-{end}", period.since.since(origin).as_secs()))
    };
    all.filter_map(line).collect()
}

fn capacities(rig: &Rig) -> Vec<(u64, u64, bool)> {
    let all = rig.store.annals.values().flatten();
    let line = |annal: &Annal| {
        let Annal::Capacity(Capacity { tres, period, .. }) = annal else { return None };
        Some((tres.of(&Tres::Cpu), tres.of(&Tres::Billing), period.until == Timestamp::MAX))
    };
    all.filter_map(line).collect()
}

#[test]
fn a_draining_node_is_out_of_service_from_its_last_jobs_end_across_a_restart() {
    let mut rig = Rig::new(site(""));
    let origin = rig.now;
    rig.sbatch("-w n1");
    rig.act_on_node("n1", NodeAction::Drain("disk".into())).unwrap();
    rig.sleep(20);
    assert_eq!(outages(&rig, origin), [""; 0]);
    rig.exit("1", 0);
    rig.sleep(10);
    rig.restart();
    assert_eq!(outages(&rig, origin), ["n1 disk 20-"]);
    rig.act_on_node("n1", NodeAction::Resume).unwrap();
    assert_eq!(outages(&rig, origin), ["n1 disk 20-30"]);
}

/// ACC-9
#[test]
fn a_cloud_node_is_powered_down_except_while_it_has_a_machine() {
    let mut rig = Rig::new(cloud(1, &[small()]));
    rig.sleep(30);
    rig.sbatch("-n1");
    rig.sleep(BOOT_SECONDS);
    rig.exit("1", 0);
    rig.sleep(IDLE_TIMEOUT + 60);
    let off = rig.store.annals.values().flatten().filter_map(|annal| match annal {
        Annal::Outage(it) if it.state.is_powered_down && !it.state.is_down => Some(it.period),
        _ => None,
    });
    let [first, second] = Vec::from_iter(off)[..] else { panic!("{:?}", rig.store.annals) };
    assert_eq!((first.until.since(first.since).as_secs(), second.until), (30, Timestamp::MAX));
    assert!(second.since.since(first.until).as_secs() >= BOOT_SECONDS + IDLE_TIMEOUT);
}

#[test]
fn the_clusters_size_is_recorded_when_it_changes_and_not_at_a_restart() {
    let mut rig = Rig::new(site(""));
    rig.sleep(60);
    rig.restart();
    assert_eq!(capacities(&rig), [(20, 20, true)]);
    let dear = "NodeName=n4 CPUs=2 RealMemory=100\nPartitionName=dear Nodes=n[1,4] TRESBillingWeights=CPU=3";
    rig.configure(site(dear)).unwrap();
    assert_eq!(capacities(&rig), [(20, 20, false), (22, 34, true)]);
}
