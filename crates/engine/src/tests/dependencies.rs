//! Jobs that wait for other jobs.

use super::rig::*;

#[test]
fn each_kind_waits_for_its_own_outcome() {
    for (code, states) in [(0, "CD R R R PD R"), (1, "F R R PD R R")] {
        let mut rig = Rig::new(site(""));
        rig.sbatch("-H; -dafter:1; -dafterany:1; -dafterok:1; -dafternotok:1; -dafterburstbuffer:1");
        assert_eq!(rig.states(), "PD PD PD PD PD PD");
        rig.act("1", JobAction::Release);
        assert_eq!(rig.states(), "R R PD PD PD PD");
        rig.exit("1", code);
        assert_eq!(rig.states(), states);
        assert_eq!(rig.wait(if code == 0 { "5" } else { "4" }), Wait::DependencyNeverSatisfied);
    }
}

#[test]
fn a_comma_needs_all_and_a_question_mark_any() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n1; -n1; -dafterok:1,afterok:2; -dafterok:1?afterok:2");
    rig.exit("1", 1);
    assert_eq!([rig.wait("3"), rig.wait("4")], [Wait::DependencyNeverSatisfied, Wait::Dependency]);
    rig.exit("2", 0);
    assert_eq!(rig.states(), "F CD PD R");
}

#[test]
fn a_delay_runs_from_the_start_and_survives_a_restart() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n1; -dafter:1+2");
    rig.sleep(119);
    rig.restart();
    assert_eq!(rig.states(), "R PD");
    rig.sleep(1);
    assert_eq!(rig.states(), "R R");
}

#[test]
fn a_failure_runs_down_a_long_chain_without_recursion() {
    let mut rig = Rig::new(site("DependencyParameters=kill_invalid_depend"));
    rig.sbatch("-n1");
    rig.batching = true;
    let mut submission = rig.submission("-dafterok:1");
    for previous in 1..3000 {
        let target = Target::Job(JobId(previous));
        submission.dependencies.conditions[0].on = Prerequisite::Job { event: JobEvent::Succeeded, target };
        submission.key = rig.key();
        rig.submit(ANN, submission.clone(), Some("true")).unwrap();
    }
    rig.exit("1", 1);
    rig.flush();
    assert_eq!(rig.outcome("3000"), Outcome::Cancelled(Canceller::Dependency));
}

#[test]
fn a_requeued_job_has_not_ended() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n1; -dafterany:1");
    rig.act("1", JobAction::Requeue { hold: None });
    assert_eq!(rig.states(), "R PD");
}

#[test]
fn aftercorr_pairs_tasks_by_index() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-a1-3; -a1-3 -daftercorr:1");
    rig.exit("1_2", 0);
    rig.exit("1_3", 1);
    assert_eq!(rig.states(), "1:R 2:CD 3:F 1:PD 2:R 3:PD");
    assert_eq!([rig.wait("4_1"), rig.wait("4_3")], [Wait::Dependency, Wait::DependencyNeverSatisfied]);
}

#[test]
fn an_array_counts_whole_and_a_task_alone() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-a1-2; -dafterok:1; -dafterok:1_1");
    rig.exit("1_1", 0);
    assert_eq!(rig.states(), "1:CD 2:R PD R");
    rig.sleep(600);
    rig.exit("1_2", 0);
    assert_eq!(rig.states(), "2:CD R R");
}

#[test]
fn an_array_has_not_started_while_a_task_waits_for_its_node_to_boot() {
    let mut rig = Rig::new(cloud(2, &[small()]));
    rig.sbatch("-a1-2; -dafter:1");
    assert_eq!(rig.states(), "1:CF 2:CF PD");
    rig.sleep(BOOT_SECONDS);
    assert_eq!(rig.states(), "1:R 2:R R");
}

#[test]
fn singletons_of_one_name_and_user_run_in_turn() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-Ja -dsingleton; -Ja -dsingleton; -Ja -dsingleton; -Jb -dsingleton");
    let submission = rig.submission("-Ja -dsingleton");
    rig.submit(BOB, submission, Some("true")).unwrap();
    assert_eq!(rig.states(), "R PD PD R R");
    rig.exit("1", 1);
    assert_eq!(rig.states(), "F R PD R R");
}

#[test]
fn a_singleton_goes_ahead_when_a_later_namesake_returns_to_the_queue() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n1; -dsingleton; -n1");
    rig.exit("1", 0);
    assert_eq!(rig.states(), "CD PD R");
    rig.act("3", JobAction::Requeue { hold: Some(Hold::Requeued) });
    assert_eq!(rig.states(), "CD R PD");
}

#[test]
fn a_circle_or_the_outcome_of_an_unknown_job_is_refused() {
    let mut rig = Rig::new(site(""));
    assert_eq!(rig.try_sbatch("-dafterok:9"), Err(Refusal::BadDependency));
    rig.sbatch("-H; -dafterok:1");
    let circle = JobChange::Dependencies(drover_slurm::values::dependencies("afterany:2").unwrap());
    assert_eq!(rig.try_act(ANN, "1", JobAction::Update(vec![circle])), [Refusal::CircularDependency]);
}
