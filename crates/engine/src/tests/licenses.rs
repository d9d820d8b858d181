//! Licences: how many a job takes, who gets them next, and that they come back.

use super::rig::*;

fn in_use(rig: &Rig) -> u32 {
    rig.engine.snapshot().licenses_in_use().iter().map(|license| license.count).sum()
}

/// JOB-8
#[test]
fn licences_come_back_however_a_job_ends() {
    let endings: [fn(&mut Rig); 6] = [
        |rig| rig.exit("1", 0),
        |rig| rig.exit("1", 3),
        |rig| rig.act("1", JobAction::Cancel),
        |rig| rig.sleep(700),
        |rig| rig.exit_step(JobId(1), StepNumber::Batch, StepResult::LaunchFailed("no folder".into())),
        |rig| rig.exit_step(JobId(1), StepNumber::Batch, StepResult::Lost("no supervisor".into())),
    ];
    for (case, end) in endings.into_iter().enumerate() {
        let mut rig = Rig::new(site(""));
        rig.sbatch("-t10 -L matlab:2 --no-requeue");
        rig.restart();
        assert_eq!(in_use(&rig), 2);
        end(&mut rig);
        assert_eq!(in_use(&rig), 0, "case {case}: {}", rig.states());
    }
}

/// JOB-8
#[test]
fn licences_for_each_task_add_to_those_of_the_job() {
    let mut rig = Rig::new(site("Licenses=matlab:6"));
    rig.sbatch("-n2 -L matlab --tres-per-task=license/matlab=2; -N2 --tres-per-task=license/matlab=1");
    assert_eq!((in_use(&rig), rig.wait("2")), (5, Wait::Licenses("matlab".into())));
}

#[test]
fn licences_are_kept_for_the_job_ahead_and_nodes_are_not() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-L matlab -t10; -L matlab:2 -N3 --exclusive; -L matlab -t11; -L matlab -t10; -t60");
    assert_eq!(rig.states(), "R PD PD R R");
    rig.exit("4", 0);
    assert_eq!(rig.wait("3"), Wait::Licenses("matlab".into()));
    rig.act("2", JobAction::Cancel);
    assert_eq!(rig.states(), "R CA R CD R");
}

#[test]
fn a_job_that_waits_for_nodes_keeps_its_licences_too() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n12 -t10; -L matlab:2 -t10; -p gpu -L matlab -t11; -p gpu -L matlab -t10");
    assert_eq!(rig.states(), "R PD PD R");
    rig.exit("4", 0);
    assert_eq!((rig.starts_in("2"), rig.starts_in("3")), (10, 20));
}
