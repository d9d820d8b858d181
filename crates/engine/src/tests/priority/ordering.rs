//! The order in which jobs start, and who may change it.

use super::*;

const FAIR: &str = "PriorityWeightFairShare=900";

/// The jobs in the order that they start, each ended as soon as it does.
fn start_order(rig: &mut Rig) -> Vec<u32> {
    let running = |rig: &Rig| rig.queue().into_iter().find(|view| view.job.state() == JobState::Running);
    let mut order = Vec::new();
    while let Some(view) = running(rig) {
        order.push(view.job.id.0);
        rig.exit(&view.job.id.to_string(), 0);
    }
    order
}

fn change(rig: &mut Rig, caller: Caller, job: &str, change: JobChange) -> Vec<Refusal> {
    rig.try_act(caller, job, JobAction::Update(vec![change]))
}

#[test]
fn waiting_jobs_of_a_heavy_user_fall_behind_as_the_usage_is_charged() {
    let mut rig = two_accounts(FAIR);
    submit(&mut rig, ANN, "-n12; -n12; -n12");
    submit(&mut rig, BOB, "-n12");
    assert_eq!((rig.wait("2"), rig.wait("4")), (Wait::Resources, Wait::Priority(JobId(2))));
    rig.sleep(60);
    assert_eq!(["2", "4"].map(|job| priority(&rig, job)), [300, 900]);
    assert_eq!(start_order(&mut rig), [1, 4, 2, 3]);
}

#[test]
fn with_increase_only_a_waiting_job_keeps_its_fair_share_through_a_restart() {
    let mut rig = two_accounts(&format!("{FAIR}\nPriorityFlags=INCR_ONLY"));
    submit(&mut rig, ANN, "-n12; -n12");
    rig.sleep(61);
    submit(&mut rig, ANN, "-n12");
    rig.restart();
    assert_eq!(["2", "3"].map(|job| priority(&rig, job)), [900, 300]);
}

#[test]
fn age_lets_a_job_overtake_a_better_one_that_came_later() {
    let mut rig = two_accounts("PriorityWeightAge=1000\nPriorityMaxAge=10\nPriorityWeightQOS=500");
    submit(&mut rig, ANN, "-n12; -n12");
    rig.sleep(240);
    submit(&mut rig, BOB, "-n12 --qos=gold");
    rig.sleep(120);
    submit(&mut rig, BOB, "-n12 --qos=gold");
    assert_eq!(["2", "3", "4"].map(|job| priority(&rig, job)), [600, 700, 500]);
    assert_eq!(start_order(&mut rig), [1, 3, 2, 4]);
}

#[test]
fn a_job_keeps_the_priority_that_it_started_with_unless_running_ones_are_calculated() {
    for (flags, expected) in [("", 100), ("PriorityFlags=CALCULATE_RUNNING", 300)] {
        let mut rig = two_accounts(&format!("PriorityWeightAge=1000\nPriorityMaxAge=10\n{flags}"));
        submit(&mut rig, ANN, "-n12; -n12");
        rig.sleep(60);
        rig.exit("1", 0);
        rig.sleep(120);
        assert_eq!((priority(&rig, "2"), rig.job("2").priority()), (expected, 100));
    }
}

#[test]
fn basic_priority_ignores_the_weights() {
    let mut rig = two_accounts("PriorityType=priority/basic\nPriorityWeightQOS=500");
    submit(&mut rig, ANN, "-n12; -n12; -n12 --qos=gold");
    assert_eq!(priority(&rig, "2") - priority(&rig, "3"), 1);
    assert_eq!(start_order(&mut rig), [1, 2, 3]);
}

#[test]
fn a_job_has_a_priority_in_each_of_its_partitions() {
    let mut rig =
        two_accounts("PriorityWeightPartition=800\nPartitionName=fast Nodes=n[1-3] PriorityJobFactor=4");
    submit(&mut rig, ANN, "-n12; -n12; -n12 -pbatch,fast");
    assert_eq!(Vec::from_iter(rig.view("3").places().iter().map(|place| place.priority)), [200, 800]);
    assert_eq!(start_order(&mut rig), [1, 3, 2]);
    assert_eq!(rig.job("3").priority(), 800);
}

#[test]
fn only_an_administrator_fixes_a_priority_or_adds_to_it() {
    let mut rig = two_accounts(FAIR);
    submit(&mut rig, ANN, "-n12; -n12; -n12; -n12");
    assert_eq!(change(&mut rig, ANN, "3", JobChange::SiteFactor(5)), [Refusal::AccessDenied]);
    assert_eq!(change(&mut rig, ANN, "3", JobChange::Priority(901)), [Refusal::AccessDenied]);
    assert_eq!(change(&mut rig, ANN, "3", JobChange::Priority(899)), [Refusal::PriorityNotPersistent]);
    rig.update("3", JobChange::SiteFactor(5));
    rig.update("4", JobChange::Priority(902));
    assert_eq!(["2", "3", "4"].map(|job| priority(&rig, job)), [900, 905, 902]);
    rig.sleep(60);
    assert_eq!(start_order(&mut rig), [1, 4, 3, 2]);
}

#[test]
fn top_reorders_a_users_jobs_and_overtakes_nobody_else() {
    let mut rig = two_accounts(&format!("{FAIR}\nSchedulerParameters=enable_user_top"));
    submit(&mut rig, BOB, "-n12; -n12");
    submit(&mut rig, ANN, "-n12; -n12; -n12 --nice=50");
    assert_eq!(change(&mut rig, ANN, "5", JobChange::Top), []);
    assert_eq!(start_order(&mut rig), [1, 2, 5, 3, 4]);
}

#[test]
fn top_is_for_administrators_unless_the_site_allows_it() {
    let mut rig = two_accounts(FAIR);
    submit(&mut rig, ANN, "-n12; -n12; -n12 --nice=9");
    rig.update("3", JobChange::Priority(1));
    assert_eq!(change(&mut rig, ANN, "2", JobChange::Top), [Refusal::AccessDenied]);
    rig.update("3", JobChange::Top);
    assert_eq!(start_order(&mut rig), [1, 3, 2]);
}

#[test]
fn the_jobs_ahead_are_those_in_line_for_the_same_nodes() {
    let mut rig = two_accounts("PriorityWeightQOS=100");
    submit(&mut rig, ANN, "-n12; -pgpu -c8; -pgpu --qos=gold; -n12; -n11; -n12 --qos=gold; -n12; -n12");
    let filter = JobFilter::only(JobRef::Id(JobId(7)));
    let query = QueueQuery { filter, with_ahead: true, ..QueueQuery::default() };
    let view = rig.engine.snapshot().queue(ROOT, &query, rig.now).unwrap().remove(0);
    assert_eq!(view.ranking.unwrap().ahead, [6, 4, 5].map(JobId));
}
