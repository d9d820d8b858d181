//! The search for capacity, and what a refused launch costs a job: nothing.

use std::time::Duration;

use ErrorKind::*;

use super::rig::*;

const RETRY: u64 = 30;

fn searching(max: u32, machines: &[(&str, LocalMachine)]) -> ClusterConfig {
    let mut config = cloud(max, machines);
    config.pools[0].search.retry_after = Duration::from_secs(RETRY);
    config
}

fn limited(config: ClusterConfig, limits: &[(&'static str, usize, ErrorKind)]) -> Rig {
    let mut rig = Rig::remote(config);
    rig.cloud.limits = limits.to_vec();
    rig
}

fn refusals(rig: &Rig, job: &str) -> Vec<Setback> {
    let Wait::Launch(setbacks) = rig.wait(job) else { panic!("{:?}", rig.wait(job)) };
    setbacks
}

/// CAP-2
#[test]
fn zones_are_tried_first_then_types_then_markets_with_no_pause() {
    let mut config = searching(2, &[small(), large()]);
    config.pools[0].search.markets = vec![Market::Spot, Market::OnDemand];
    let mut rig = limited(config, &[("spot", 0, NoCapacity), ("in a", 0, NoCapacity)]);
    rig.sbatch("-n1");
    let tried = ["spot small in a", "spot small in b", "spot large in a", "spot large in b"];
    let tried = tried.into_iter().chain(["on-demand small in a", "on-demand small in b"]);
    assert_eq!(rig.cloud.calls, Vec::from_iter(tried.map(|supply| format!("1 of {supply}"))));
    rig.sleep(BOOT_SECONDS);
    assert_eq!((rig.states(), rig.job("1").attempt), ("R".into(), Attempt(0)));
}

/// CAP-1, CAP-4, CAP-5
#[test]
fn a_job_waits_out_a_stock_out_in_its_place_and_is_told_why() {
    let mut rig = limited(searching(1, &[small(), large()]), &[("", 0, NoCapacity)]);
    rig.sbatch("-c16 --no-requeue; -c16; -dafterok:1");
    let (setbacks, retry_at) = (refusals(&rig, "1"), rig.now + Duration::from_secs(RETRY));
    let told = Vec::from_iter(setbacks.iter().map(|it| (it.error.message.as_str(), it.retry_at)));
    assert_eq!(told, [("no on-demand large in a", retry_at), ("no on-demand large in b", retry_at)]);
    let down = |rig: &Rig| rig.engine.snapshot().nodes()[0].node.down.clone().map(|note| note.reason);
    assert_eq!(down(&rig), None);
    rig.sbatch("-n1");
    rig.update("4", JobChange::Priority(u32::MAX - 1));
    assert_eq!(down(&rig).unwrap(), "no on-demand small in b");
    rig.act("4", JobAction::Cancel);
    rig.cloud.limits.clear();
    rig.sleep(RETRY + BOOT_SECONDS);
    assert_eq!((rig.states(), rig.job("1").attempt, down(&rig)), ("R PD PD CA".into(), Attempt(0), None));
}

#[test]
fn an_allocation_waits_out_a_stock_out_too() {
    let mut rig = limited(searching(1, &[small()]), &[("", 0, NoCapacity)]);
    let allocation = rig.submission("-n1");
    rig.submit(ANN, allocation, None).unwrap();
    rig.cloud.limits.clear();
    rig.sleep(RETRY + BOOT_SECONDS);
    assert_eq!(rig.states(), "R");
}

/// CAP-2, CAP-3
#[test]
fn a_job_takes_all_its_nodes_from_one_zone_and_smaller_jobs_use_what_is_left() {
    for launches_singly in [false, true] {
        let mut rig = limited(searching(6, &[small()]), &[("in a", 2, NoCapacity)]);
        rig.cloud.launches_singly = launches_singly;
        rig.sbatch("-N3 -c4");
        rig.sbatch("-c4");
        rig.sleep(BOOT_SECONDS);
        let mut zones = Vec::from_iter(rig.zones().split(' ').map(str::to_owned));
        zones.sort();
        assert_eq!(
            (rig.states(), zones.join(" "), rig.instances().count()),
            ("R R".into(), "a b b b".into(), 4)
        );
    }
}

#[test]
fn nodes_in_two_zones_are_replaced_for_a_job_that_needs_both() {
    let mut config = searching(2, &[small()]);
    config.pools[0].min = 2;
    let mut rig = Rig::remote(searching(2, &[small()]));
    rig.cloud.limits = vec![("in a", 1, NoCapacity)];
    rig.configure(config).unwrap();
    rig.sleep(BOOT_SECONDS);
    assert_eq!(rig.zones(), "a b");
    rig.sbatch("-N2");
    rig.sleep(BOOT_SECONDS);
    assert_eq!((rig.states(), rig.zones()), ("R".into(), "b b".into()));
}

#[test]
fn a_leader_takes_a_node_that_is_off_if_its_components_need_the_one_that_is_up() {
    let mut config = searching(2, &[small()]);
    config.pools[0].min = 1;
    let last = format!("{}-2", config.pools[0].name);
    let mut rig = Rig::new(config);
    rig.sbatch(&format!("-w {last}"));
    rig.sleep(BOOT_SECONDS + 2 * IDLE_TIMEOUT);
    rig.exit("1", 0);
    let mut submission = rig.submission("-c4");
    submission.components = vec![rig.submission("-n1").request, rig.submission("-n1").request];
    rig.submit(ANN, submission, Some("true")).unwrap();
    assert_eq!(rig.states(), "CD CF CF CF");
    rig.sleep(BOOT_SECONDS);
    assert_eq!((rig.states(), rig.layout("4")), ("CD R R R".into(), format!("{last}:1")));
}

/// CAP-3
#[test]
fn a_quota_backs_off_holds_no_partial_set_and_lets_smaller_jobs_by() {
    let mut rig = limited(searching(4, &[small()]), &[("", 2, Quota)]);
    rig.cloud.launches_singly = true;
    rig.sbatch("-N3 -c4");
    assert_eq!((rig.cloud.calls.len(), rig.instances().count()), (1, 0));
    rig.sleep(RETRY * (4 + 8 + 16) - 1);
    assert_eq!((rig.cloud.calls.len(), rig.instances().count()), (3, 0));
    assert_eq!((refusals(&rig, "1")[0].tries, refusals(&rig, "1")[0].supply.zone.clone()), (3, None));
    rig.sbatch("-N2");
    rig.sleep(BOOT_SECONDS);
    assert_eq!(rig.states(), "PD R");
}

#[test]
fn a_job_across_pools_lets_go_of_one_pools_machines_when_the_other_has_none() {
    let mut config = searching(1, &[small(), large()]);
    config.pools.push(Pool { name: "d".into(), machines: vec!["large".into()], ..config.pools[0].clone() });
    config.pools[0].machines.pop();
    config.partitions[0].pools.push("d".into());
    let mut rig = limited(config, &[("large", 0, Quota)]);
    rig.sbatch("-N2");
    rig.sleep(RETRY);
    assert_eq!((rig.states(), rig.launches.len(), rig.instances().count()), ("PD".into(), 1, 0));
}

#[test]
fn a_wrong_request_is_tried_again_when_someone_may_have_mended_it() {
    let config = searching(2, &[small()]);
    let mut rig = limited(config.clone(), &[("", 0, Rejected)]);
    rig.sbatch("-N2; -n1");
    rig.configure(config.clone()).unwrap();
    assert_eq!(rig.cloud.calls.len(), 1);
    rig.act_on_node("c-1", NodeAction::Resume).unwrap();
    assert_eq!(rig.cloud.calls.len(), 2);
    rig.cloud.limits.clear();
    let mut mended = config;
    mended.pools[0].build.image = Some("right".into());
    rig.configure(mended).unwrap();
    assert_eq!(rig.powers(), "booting booting");
}

#[test]
fn a_short_count_is_followed_by_a_call_for_the_rest() {
    let mut rig = limited(searching(5, &[small()]), &[("in a", 3, NoCapacity)]);
    rig.sbatch("-c4 -a1-5");
    assert_eq!(
        rig.cloud.calls,
        ["5 of on-demand small in a", "2 of on-demand small in a", "2 of on-demand small in b"]
    );
}

#[test]
fn jobs_that_arrive_while_calls_are_out_share_the_next_and_no_call_is_too_large() {
    let mut rig = Rig::remote(searching(600, &[small()]));
    rig.cloud_fault = CloudFault::HoldsLaunches;
    (0..7).for_each(|_| rig.sbatch("-c4"));
    rig.sbatch("-N501 -c4");
    rig.mend_cloud();
    let counts = rig.cloud.calls.iter().map(|call| call.split(' ').next().unwrap());
    assert_eq!(Vec::from_iter(counts), ["1", "1", "1", "1", "3", "500", "1"]);
}

#[test]
fn a_death_while_pending_counts_as_the_refusal_that_it_is() {
    let mut rig = Rig::remote(searching(1, &[small()]));
    rig.sbatch("-n1");
    let key = rig.instances().next().cloned().unwrap();
    rig.cloud.states.insert(key, InstanceState::Ended(Some(CloudError::new(NoCapacity, "none left"))));
    rig.survey();
    assert_eq!((rig.states(), rig.zones()), ("CF".into(), "b".into()));
    assert!(rig.store.instances[&1].instance.failure.as_ref().unwrap().ends_with("none left"));
}

#[test]
fn deaths_while_pending_back_off_and_move_the_search_on_whether_or_not_a_reason_is_given() {
    for reason in [Some(CloudError::new(NoCapacity, "none left")), None] {
        let mut rig = Rig::remote(searching(1, &[small(), large()]));
        rig.cloud_fault = CloudFault::InstancesNeverJoin;
        rig.sbatch("-n1");
        for _ in 0..10 {
            rig.sleep(RETRY + 1);
            let doomed = rig.launches.iter().filter(|(_, machine)| machine.as_str() == "small");
            rig.cloud
                .states
                .extend(doomed.map(|(key, _)| (key.clone(), InstanceState::Ended(reason.clone()))));
            rig.survey();
        }
        assert_eq!(rig.cloud.calls.iter().position(|call| call.contains("large")), Some(4));
    }
}

/// CAP-1
#[test]
fn a_job_that_needs_the_whole_pool_keeps_it_through_a_stock_out_a_failed_boot_and_a_reclaim() {
    let mut rig = limited(searching(3, &[small()]), &[("", 2, NoCapacity)]);
    rig.sbatch("-N3 -c4; -c4");
    assert_eq!((rig.states(), rig.wait("2")), ("PD PD".into(), Wait::Priority(JobId(1))));
    rig.cloud.limits.clear();
    rig.sleep(RETRY);
    let key = rig.instances().next().cloned().unwrap();
    rig.event(crate::Event::BootFailed { key, cause: "no disk".into(), output: String::new() });
    rig.sleep(1 + BOOT_SECONDS);
    assert_eq!(rig.states(), "R PD");
    rig.event(crate::Event::Reclaim("c-2".into()));
    rig.exit("1", 0);
    rig.sleep(BOOT_SECONDS);
    assert_eq!(rig.states(), "R PD");
}

#[test]
fn a_node_that_goes_off_during_its_pools_pause_joins_the_pause() {
    let mut rig = Rig::remote(searching(2, &[small()]));
    rig.sbatch("-c4");
    rig.sleep(BOOT_SECONDS);
    rig.cloud_fault = CloudFault::InstancesNeverJoin;
    rig.sbatch("-c4");
    rig.sleep(2 * BOOT_TIMEOUT + 1);
    rig.vanish("c-1");
    assert_eq!((rig.powers(), rig.launches.len()), ("off off".into(), 3));
}

/// BOOT-1, BOOT-2, BOOT-4
#[test]
fn boots_are_on_record_and_failed_ones_pause_their_own_pool_alone() {
    let mut config = searching(1, &[small()]);
    config.pools.push(Pool { name: "d".into(), ..config.pools[0].clone() });
    config.partitions.push(Partition { pools: vec!["d".into()], ..Partition::new("other".into()) });
    let mut rig = Rig::remote(config);
    rig.cloud_fault = CloudFault::InstancesNeverJoin;
    rig.sbatch("-n1");
    rig.sleep(2);
    let key = rig.instances().next().cloned().unwrap();
    rig.event(crate::Event::BootProgress(key, BootPhase::Storage));
    rig.sleep(2 * BOOT_TIMEOUT);
    let InstanceRecord { instance, ended, .. } = &rig.store.instances[&1];
    let times = instance.boot_times(ended.unwrap()).into_iter().map(|(phase, time)| (phase, time.as_secs()));
    let expected =
        [(BootPhase::Launching, 0), (BootPhase::Starting, 2), (BootPhase::Storage, BOOT_TIMEOUT - 2)];
    assert_eq!((Vec::from_iter(times), &*rig.store.consoles[&1]), (expected.into(), "last words"));
    assert!(instance.failure.as_ref().unwrap().ends_with("was mounting storage"));
    let failure = rig.engine.snapshot().fleet(rig.now).pools[0].boot_failure.clone().unwrap();
    assert_eq!((failure.tries, failure.retry_at.since(failure.at).as_secs()), (2, 2 * RETRY));
    rig.mend_cloud();
    rig.sbatch("-p other");
    assert_eq!(rig.powers(), "off booting");
}

#[test]
fn a_placement_group_lasts_as_long_as_its_machines_across_a_restart() {
    let mut config = searching(2, &[small()]);
    config.pools[0].build.compact = true;
    let mut rig = Rig::remote(config);
    rig.sbatch("-N2");
    rig.sleep(BOOT_SECONDS);
    rig.restart();
    rig.exit("1", 0);
    assert_eq!(rig.cloud.groups.len(), 1);
    rig.sleep(IDLE_TIMEOUT);
    assert!(rig.cloud.groups.is_empty() && !rig.engine.snapshot().owns_anything());
}

#[test]
fn a_changed_build_replaces_machines_as_their_jobs_end_and_a_changed_region_is_refused() {
    let mut config = searching(1, &[small()]);
    let mut rig = Rig::remote(config.clone());
    rig.sbatch("-c4; -c4");
    rig.sleep(BOOT_SECONDS);
    config.pools[0].build.startup = Some("true".into());
    rig.configure(config.clone()).unwrap();
    rig.exit("1", 0);
    assert_eq!((rig.states(), rig.launches.len()), ("CD CF".into(), 2));
    rig.cloud.is_remote = false;
    assert!(matches!(rig.configure(config), Err(Refusal::BadConfig(_))));
}

/// HW-1, HW-2
#[test]
fn gpus_keep_the_catalogues_name_and_small_machines_are_planned_warily() {
    let with_gpu = |kind: &str, memory| Hardware {
        gres: vec![Gres { name: GPU.into(), kind: Some(kind.into()), count: 1 }],
        ..hardware(4, memory)
    };
    let mut rig =
        Rig::remote(searching(1, &[("g", machine(with_gpu("t4", 2048), with_gpu("tesla_t4", 1900)))]));
    let planned = |rig: &Rig| rig.engine.snapshot().machines()[0].planned.clone();
    assert_eq!(planned(&rig), with_gpu("t4", 1588));
    rig.sbatch("--gres=gpu:t4:1");
    rig.sleep(BOOT_SECONDS);
    assert_eq!((rig.states(), planned(&rig)), ("R".into(), with_gpu("t4", 1900)));
}
