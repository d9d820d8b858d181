use super::rig::*;

#[test]
fn each_task_and_each_ending_is_counted_once() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-N2 --exclusive -t 60; -N3 --exclusive; -t 5; -H -a 1-4");
    rig.exit("3", 1);
    rig.act("4", JobAction::Cancel);
    let activity = rig.engine.take_activity();
    let expected = JobTally {
        submitted: 7,
        started: 2,
        backfilled: 1,
        completed: 1,
        cancelled: 4,
        ..JobTally::default()
    };
    assert_eq!(activity.jobs, expected);
    assert!(
        activity.scheduling.is_some_and(|it| it.tried >= 3 && it.planned >= 1 && it.queued == 1),
        "{activity:?}"
    );
    rig.restart();
    assert_eq!(rig.engine.take_activity().jobs, JobTally::default());
}
