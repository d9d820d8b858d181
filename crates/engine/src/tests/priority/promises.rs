//! Which waiting jobs backfill may not delay.

use drover_model::accounting::QosFlag;

use super::*;

fn with(parameters: &str) -> Rig {
    two_accounts(&format!("SchedulerParameters={parameters}\nPriorityWeightQOS=100"))
}

/// SCH-4
#[test]
fn backfill_keeps_nodes_only_for_starts_within_its_window() {
    let mut rig = with("bf_window=60");
    submit(&mut rig, ANN, "-n8 -t60; -n12; -t200");
    assert_eq!((rig.states(), rig.view("2").forecast.unwrap().nodes.len()), ("R PD PD".into(), 3));
    rig.update("1", JobChange::TimeLimitBy(1));
    assert_eq!((rig.states(), rig.starts_in("2")), ("R PD R".into(), 200));
    assert_eq!(rig.view("2").forecast.unwrap().nodes, []);
}

/// SCH-4
#[test]
fn a_soft_limit_is_planned_for_and_the_job_runs_on_to_its_hard_one() {
    let mut rig = with("time_min_as_soft_limit");
    submit(&mut rig, ANN, "-n8 -t30; -n12 -t30; -t120 --time-min=31");
    assert_eq!(rig.states(), "R PD PD");
    rig.act("3", JobAction::Cancel);
    submit(&mut rig, ANN, "-t120 --time-min=30");
    assert_eq!((rig.job("4").time_limit(), rig.starts_in("2")), (TimeLimit::Minutes(120), 120));
    rig.sleep(119 * 60);
    assert_eq!(rig.job("4").state(), JobState::Running);
}

#[test]
fn a_job_that_rises_to_the_front_is_not_delayed_by_those_that_it_passed() {
    let mut rig = with("");
    submit(&mut rig, ANN, "-n8 -t10; -n12 -t10 --qos=gold; -t12; -t10");
    assert_eq!(rig.states(), "R PD PD R");
    submit(&mut rig, BOB, "-t11 --qos=silver");
    assert_eq!((rig.states(), rig.starts_in("2")), ("R PD PD R PD".into(), 10));
    rig.update("5", JobChange::SiteFactor(51));
    assert_eq!(rig.states(), "R PD PD R R");
}

#[test]
fn quotas_bound_the_promises_to_one_user_association_or_partition() {
    for (parameter, expected) in [
        ("bf_max_job_user=1", [true, false, true]),
        ("bf_max_job_assoc=1", [true, false, true]),
        ("bf_max_job_user_part=1", [true, false, true]),
        ("bf_max_job_part=2", [true, true, false]),
        ("bf_job_part_count_reserve=1", [true, false, false]),
    ] {
        let mut rig = with(parameter);
        submit(&mut rig, ANN, "-n12; -n12; -n12");
        submit(&mut rig, BOB, "-n12");
        assert_eq!(["2", "3", "4"].map(|job| rig.view(job).forecast.is_some()), expected, "{parameter}");
    }
}

#[test]
fn only_the_first_tasks_of_an_array_are_promised_starts() {
    for (parameter, minutes) in [("", 10 + 20 * 5), ("bf_max_job_array_resv=2", 10 + 2 * 5)] {
        let mut rig = with(parameter);
        submit(&mut rig, ANN, "-n12 -t10; -n12 -t5 -a1-100; -n12");
        assert_eq!(rig.starts_in("3"), minutes);
    }
}

#[test]
fn a_job_too_young_or_too_low_keeps_no_nodes() {
    let mut rig = with("bf_min_age_reserve=60");
    submit(&mut rig, ANN, "-n8 -t10; -n12; -t60");
    rig.sleep(60);
    submit(&mut rig, ANN, "-t90");
    assert_eq!(rig.states(), "R PD R PD");
    for (qos, expected) in [("silver", "R PD R"), ("gold", "R PD PD")] {
        let mut rig = with("bf_min_prio_reserve=51");
        submit(&mut rig, ANN, &format!("-n8 -t10; -n12 --qos={qos}; -t60"));
        assert_eq!(rig.states(), expected);
    }
}

#[test]
fn a_qos_can_forgo_promises_or_set_its_own_threshold() {
    let mut rig = two_accounts("AccountingStorageEnforce=limits,qos\nPriorityWeightQOS=100");
    edit_qos(&mut rig, "gold", |qos| qos.flags = [QosFlag::NoReserve].into());
    edit_qos(&mut rig, "silver", |qos| qos.per_job.min_priority_to_reserve = Some(51));
    submit(&mut rig, ANN, "-n8 -t10; -n12 --qos=gold; -n12 --qos=silver; -t60");
    assert_eq!(rig.states(), "R PD PD R");
}

#[test]
fn a_deadline_counts_the_partitions_default_time_and_shortens_a_job_with_a_minimum() {
    let mut rig = Rig::new(site(""));
    assert_eq!(rig.try_sbatch("--deadline=now+59minutes"), Err(Refusal::BadTimeLimit));
    assert_eq!(rig.try_sbatch("-t60 --time-min=40 --deadline=now+30minutes"), Err(Refusal::BadTimeMin));
    rig.sbatch("-t60 --time-min=5 --deadline=now+30minutes");
    assert_eq!(rig.job("1").time_limit(), TimeLimit::Minutes(30));
}
