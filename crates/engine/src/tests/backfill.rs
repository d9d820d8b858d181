//! Who goes first, and who may go round.

use super::rig::*;

#[test]
fn only_a_job_that_ends_in_time_goes_round_one_that_waits() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n8 -t10; -n12 -t10; -t11; -t10");
    assert_eq!((rig.states(), rig.wait("3")), ("R PD PD R".into(), Wait::Priority(JobId(2))));
    assert!(rig.job("4").run().unwrap().backfilled);
    rig.sleep(600);
    assert_eq!(rig.states(), "Timeout R PD Timeout");
}

#[test]
fn a_long_job_may_use_what_the_one_ahead_will_not_need() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n8 -t10; -n11 -t10; -t60; -t60");
    assert_eq!(rig.states(), "R PD R PD");
}

#[test]
fn without_backfill_nobody_goes_round() {
    let mut rig = Rig::new(site("SchedulerType=sched/builtin"));
    rig.sbatch("-n8 -t10; -n12 -t10; -t1; -p gpu");
    assert_eq!(rig.states(), "R PD PD R");
    rig.act("2", JobAction::Cancel);
    assert_eq!(rig.states(), "R CA R R");
}

#[test]
fn time_min_shortens_a_job_to_fit_the_gap() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n8 -t10; -n12; -t60 --time-min=11; -t60 --time-min=5");
    assert_eq!((rig.states(), rig.job("4").time_limit()), ("R PD PD R".into(), TimeLimit::Minutes(10)));
}

#[test]
fn forecasts_stack_up_and_follow_a_changed_limit() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n12 -t10; -n12 -t20; -n8 -t5; -n4 -t5");
    assert_eq!(["2", "3", "4"].map(|job| rig.starts_in(job)), [10, 30, 30]);
    rig.update("1", JobChange::TimeLimitBy(5));
    let submission = rig.submission("-n12");
    let test = rig.engine.snapshot().test_only(ANN, submission, owner(ANN), &Default::default(), rig.now);
    assert_eq!(test.unwrap().unwrap().start.since(rig.now).as_secs(), 40 * 60);
}

#[test]
fn niceness_and_tiers_come_before_age() {
    let mut rig = Rig::new(site("PartitionName=urgent Nodes=n[1-3] PriorityTier=2"));
    rig.sbatch("-n12; -n12 --nice=5; -n12; -n12 -p urgent");
    rig.exit("1", 0);
    assert_eq!(rig.states(), "CD PD PD R");
    rig.exit("4", 0);
    assert_eq!(rig.states(), "CD PD R CD");
}

#[test]
fn a_job_that_cannot_run_holds_nobody_up() {
    let mut rig = Rig::new(site(""));
    rig.act_on_node("n3", NodeAction::Drain("disk".into())).unwrap();
    rig.sbatch("-N3; -n8");
    assert_eq!((rig.states(), rig.wait("1")), ("PD R".into(), Wait::NodesUnavailable(vec!["n3".into()])));
}

#[test]
fn a_job_that_loses_its_licence_to_another_gives_up_its_nodes() {
    let mut rig = Rig::new(site("PartitionName=urgent Nodes=g1 PriorityTier=2"));
    rig.sbatch("-n8 -t10; -n12 -Lmatlab; -t60");
    assert_eq!(rig.states(), "R PD PD");
    rig.sbatch("-purgent -Lmatlab:2");
    assert_eq!(rig.states(), "R PD R R");
}

#[test]
fn a_backlog_in_one_partition_leaves_the_first_job_of_another_its_place() {
    let mut config = site("");
    config.settings.backfill_depth = 2;
    let mut rig = Rig::new(config);
    rig.sbatch("-pgpu -c8; -pgpu; -pgpu; -n8 -t10; -n12; -t60");
    assert_eq!(rig.states(), "R PD PD R PD PD");
}

#[test]
fn a_job_that_starts_in_its_second_partition_gives_up_its_place_in_the_first() {
    for scheduler in ["backfill", "builtin"] {
        let more = format!("SchedulerType=sched/{scheduler}\nPartitionName=urgent Nodes=n1 PriorityTier=2");
        let mut rig = Rig::new(site(&more));
        rig.sbatch("-purgent -c2 -t10");
        rig.batching = true;
        rig.sbatch("-purgent,gpu -c4 -t10; -purgent -t60");
        rig.flush();
        assert_eq!(rig.states(), "R R R", "{scheduler}");
    }
}

#[test]
fn a_late_promise_does_not_count_on_jobs_that_have_fallen_due_since() {
    for [first, second, waiting, behind] in [
        ["-w n1 -c4", "-w n2 -c3", "-w n[1-2] -n2", "-w n2"],
        ["-L matlab:2", "-L matlab", "-L matlab:3", "-L matlab"],
    ] {
        let mut rig = Rig::new(site("Licenses=matlab:4"));
        rig.slow_to_die = true;
        rig.sbatch(&format!("-t1 {first}"));
        rig.sleep(10);
        rig.sbatch(&format!("-t1 {second}; {waiting}; {behind}"));
        rig.sleep(65);
        assert_eq!(rig.states(), "CG CG PD PD", "{waiting}");
        rig.exit("1", 0);
        assert_eq!(rig.states(), "Timeout CG R PD", "{waiting}");
    }
}
