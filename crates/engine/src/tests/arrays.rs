//! Job arrays and their throttles.

use super::rig::JobChange::{ArrayThrottle, Partitions, TimeLimitBy};
use super::rig::*;

#[test]
fn an_array_is_one_record_until_its_tasks_start() {
    let mut rig = Rig::new(site("MaxArraySize=100001\nMaxJobCount=200000"));
    rig.sbatch("-a0-100000 -c4");
    assert_eq!((rig.states(), rig.store.jobs.len()), ("0:R 1:R 2:R 3-100000:PD".into(), 4));
    assert_eq!(rig.try_sbatch("-a100001"), Err(Refusal::BadArray { max_index: 100_000 }));
}

#[test]
fn the_last_task_takes_the_arrays_id_and_the_worst_exit_is_the_arrays() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-a1-3");
    assert_eq!(["1_1", "1_2", "1_3"].map(|task| rig.job(task).id.0), [2, 3, 1]);
    rig.exit("1_1", 4);
    rig.exit("1_2", 0);
    assert_eq!(rig.engine.snapshot().finished(JobId(1)), None);
    rig.exit("1_3", 2);
    assert_eq!(rig.engine.snapshot().finished(JobId(1)), Some(Exit::Code(4)));
}

#[test]
fn a_throttle_bounds_the_running_tasks_and_can_be_changed() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-a1-9%2");
    assert_eq!((rig.states(), rig.wait("1_3")), ("1:R 2:R 3-9:PD".into(), Wait::ArrayThrottle(2)));
    rig.exit("1_1", 0);
    assert_eq!(rig.states(), "1:CD 2:R 3:R 4-9:PD");
    rig.update("1", ArrayThrottle(Some(3)));
    assert_eq!(rig.states(), "1:CD 2:R 3:R 4:R 5-9:PD");
}

#[test]
fn throttled_tasks_keep_no_nodes_from_others_even_after_a_restart() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-a1-2%1 -n8 -t10");
    rig.restart();
    rig.sbatch("-N1 -n4 -t60 -w n3; -N1 -n4 -t60");
    assert_eq!((rig.states(), rig.wait("4")), ("1:R 2:PD R PD".into(), Wait::Resources));
}

#[test]
fn tasks_that_cannot_start_do_not_use_up_the_throttle() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-pgpu -c8; -a1-4%1");
    rig.update("2_[2-3]", Partitions(vec!["gpu".into()]));
    rig.exit("1", 0);
    rig.act_on_node("g1", NodeAction::Drain("fan".into())).unwrap();
    rig.exit("2_1", 0);
    assert_eq!(rig.states(), "CD 1:CD 2:PD 3:PD 4:R");
}

/// ARR-1
#[test]
fn cancelling_waiting_tasks_spares_the_rest() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-a1-12 -H");
    rig.act("1_10 1_[3-5]", JobAction::Cancel);
    assert_eq!(rig.states(), "1-2,6-9,11-12:PD 3-5:CA 10:CA");
}

/// ARR-2
#[test]
fn a_change_of_limit_by_a_tasks_own_id_changes_that_task_alone() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-a1-4%2 -t10");
    rig.update("2", TimeLimitBy(5));
    rig.update("3", TimeLimitBy(-5));
    assert_eq!(
        ["1_1", "1_2", "1_3"].map(|task| rig.job(task).time_limit()),
        [15, 5, 10].map(TimeLimit::Minutes)
    );
}

#[test]
fn a_failed_task_that_is_requeued_and_succeeds_no_longer_counts_as_failed() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-a1-2; -d afterok:1");
    rig.exit("1_1", 1);
    rig.act("1_1", JobAction::Requeue { hold: None });
    rig.exit("1_1", 0);
    rig.exit("1_2", 0);
    assert_eq!(rig.states(), "1:CD 2:CD R");
}
