//! Nodes that fail launches, or whose hardware fails under jobs.

use super::rig::*;

fn fail_launch(rig: &mut Rig, job: u32) {
    rig.exit_step(JobId(job), StepNumber::Batch, StepResult::NotStarted("cannot fork".into()));
}

#[test]
fn a_node_that_keeps_failing_launches_is_drained_and_fails_no_job() {
    let mut rig = Rig::new(site(""));
    for job in 1..=3 {
        rig.sbatch("--no-requeue");
        assert_eq!((rig.layout(&job.to_string()), rig.node("n1").drain.is_some()), ("n1:1".into(), false));
        fail_launch(&mut rig, job);
        assert_eq!(rig.layout(&job.to_string()), "n2:1");
        rig.sleep(2);
    }
    rig.reconnect("n1");
    assert_eq!(
        (rig.sinfo("n1"), rig.states()),
        ("drain(3 launches failed in a row: cannot fork)".into(), "R R R".into())
    );
}

#[test]
fn a_job_is_not_held_however_many_nodes_fail_it() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n1");
    for _ in 0..9 {
        fail_launch(&mut rig, 1);
        rig.sleep(2);
    }
    assert_eq!((rig.node("n3").drain.is_some(), rig.job("1").hold), (true, None));
    rig.act_on_node("n2", NodeAction::Resume).unwrap();
    assert_eq!(rig.states(), "R");
}

#[test]
fn a_good_launch_ends_the_row_and_a_jobs_own_fault_never_counts() {
    let mut rig = Rig::new(site(""));
    for job in 1..=5 {
        rig.sbatch("-w n1");
        for _ in 0..2 {
            fail_launch(&mut rig, job);
            rig.sleep(2);
        }
        rig.exit(&job.to_string(), 1);
    }
    for job in 6..=10 {
        rig.sbatch("-w n1");
        rig.exit_step(JobId(job), StepNumber::Batch, StepResult::LaunchFailed("no such folder".into()));
    }
    assert_eq!(rig.sinfo("n1"), "idle");
}

#[test]
fn a_step_that_a_node_cannot_start_moves_its_batch_job() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n1");
    rig.srun(1, "").unwrap();
    rig.exit_step(JobId(1), StepNumber::Numbered(0), StepResult::NotStarted("cannot fork".into()));
    assert_eq!((rig.layout("1"), rig.job("1").attempt), ("n2:1".into(), Attempt(1)));
}

#[test]
fn a_cloud_node_that_keeps_failing_launches_is_replaced() {
    let mut rig = Rig::new(cloud(1, &[small()]));
    rig.sbatch("-n1");
    rig.sleep(BOOT_SECONDS);
    for _ in 0..3 {
        fail_launch(&mut rig, 1);
        rig.sleep(2);
    }
    rig.sleep(BOOT_SECONDS);
    assert_eq!((rig.states(), rig.launches.len()), ("R".into(), 2));
}

#[test]
fn a_job_that_no_cloud_machine_can_start_is_held_in_the_end() {
    let mut rig = Rig::new(cloud(1, &[small()]));
    rig.sbatch("-n1");
    for _ in 0..16 {
        rig.sleep(BOOT_SECONDS + 2);
        fail_launch(&mut rig, 1);
    }
    assert_eq!((rig.job("1").hold, rig.launches.len()), (Some(Hold::Requeued), 6));
}

/// Jobs 1 and 2 have a GPU each, and job 3 has none.
fn with_gpu_jobs() -> Rig {
    let mut rig = Rig::new(site(""));
    rig.alter("g1", |machine| machine.hardware.gpu_setup.ids = vec!["a".into(), "b".into()]);
    rig.sbatch("-p gpu --gres=gpu:1; -p gpu --gres=gpu:1; -p gpu");
    rig
}

#[test]
fn a_fault_drains_its_node_while_it_stands_and_requeues_the_jobs_that_it_reaches() {
    for (part, states) in [
        (FaultyPart::Gpus(vec!["b".into()]), "R PD R"),
        (FaultyPart::GpuDriver, "R R R"),
        (FaultyPart::Spool, "PD PD PD"),
        (FaultyPart::SpoolSpace, "R R R"),
    ] {
        let mut rig = with_gpu_jobs();
        rig.alter("g1", |machine| machine.faults = vec![Fault { part, cause: "broken".into() }]);
        assert_eq!((rig.states(), &*rig.node("g1").drain.clone().unwrap().reason), (states.into(), "broken"));
        rig.alter("g1", |machine| machine.faults.clear());
        assert_eq!((rig.states(), rig.sinfo("g1")), ("R R R".into(), "mix".into()));
    }
    let mut rig = with_gpu_jobs();
    let unoffered = Fault { part: FaultyPart::Gpus(vec!["c".into()]), cause: "broken".into() };
    rig.alter("g1", |machine| machine.faults = vec![unoffered]);
    assert_eq!(rig.sinfo("g1"), "mix");
}

#[test]
fn hardware_that_goes_missing_under_jobs_keeps_its_node_drained_if_it_returns() {
    let losses: [(fn(&mut Hardware), _, _); 3] = [
        (|it| (it.gres[0].count, _) = (1, it.gpu_setup.ids.pop()), "R PD R", "GPU b disappeared"),
        (|it| it.topology = Topology::flat(6), "PD PD PD", "its CPUs fell from 8 to 6"),
        (|it| it.memory = MiB(8192), "PD PD PD", "its memory fell from"),
    ];
    for (loss, states, cause) in losses {
        let mut rig = with_gpu_jobs();
        let whole = rig.node("g1").boot.clone().unwrap().measured;
        rig.alter("g1", |machine| loss(&mut machine.hardware));
        rig.alter("g1", |machine| machine.hardware = whole);
        assert_eq!(rig.states(), states);
        assert!(rig.node("g1").drain.as_ref().unwrap().reason.starts_with(cause), "{cause}");
    }
}

#[test]
fn a_little_less_memory_or_an_idle_nodes_change_is_no_fault() {
    let mut rig = with_gpu_jobs();
    rig.alter("g1", |machine| machine.hardware.memory = MiB(15_900));
    rig.alter("n1", |machine| machine.hardware.topology = Topology::flat(2));
    assert_eq!((rig.states(), rig.sinfo("g1,n1")), ("R R R".into(), "mix idle".into()));
}

#[test]
fn nod_7_a_node_that_lacks_a_gpu_is_passed_over_by_the_health_check() {
    let mut rig = Rig::new(site(""));
    let checked =
        |rig: &Rig| ["n1", "g1"].map(|name| rig.engine.snapshot().is_validly_registered(&name.into()));
    assert_eq!(checked(&rig), [true, true]);
    rig.alter("g1", |machine| machine.hardware.gres[0].count = 1);
    assert_eq!(checked(&rig), [true, false]);
}
