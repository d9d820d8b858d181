//! Suspending and shrinking jobs, limiting steps, and taking nodes out of service for a while.

use drover_model::signal::SIGCONT;

use super::rig::*;

fn live_steps(rig: &Rig) -> Vec<StepNumber> {
    rig.view("1").steps.iter().map(|step| step.id.number).collect()
}

#[test]
fn a_steps_limit_stands_still_while_its_job_is_suspended() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-t60");
    rig.srun(1, "-t2").unwrap();
    rig.sleep(60);
    rig.act("1", JobAction::Suspend);
    rig.restart();
    rig.sleep(600);
    rig.act("1", JobAction::Resume);
    rig.sleep(59);
    assert_eq!(live_steps(&rig), [StepNumber::Batch, StepNumber::Numbered(0)]);
    rig.sleep(1);
    assert_eq!(live_steps(&rig), [StepNumber::Batch]);
}

#[test]
fn a_node_is_reminded_of_a_resume_however_short_the_suspension() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("");
    rig.act("1", JobAction::Suspend);
    rig.act("1", JobAction::Resume);
    rig.signals.clear();
    rig.restart();
    assert_eq!(rig.signals, [(StepNumber::Batch, SIGCONT)]);
}

#[test]
fn a_steps_limit_can_be_changed_while_it_runs() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n2 -t60");
    for flags in ["-n1 --exact -t1", "-n1 --exact -t1"] {
        rig.srun(1, flags).unwrap();
    }
    let limit = |step, minutes| JobAction::LimitSteps(step, TimeLimit::Minutes(minutes));
    assert_eq!(rig.try_act(BOB, "1", limit(None, 5)), [Refusal::NotOwner]);
    assert_eq!(rig.try_act(ANN, "1", limit(Some(StepNumber::Numbered(2)), 5)), [Refusal::UnknownStep]);
    rig.act("1", limit(Some(StepNumber::Numbered(1)), 5));
    rig.sleep(120);
    assert_eq!(live_steps(&rig), [StepNumber::Batch, StepNumber::Numbered(1)]);
    rig.act("1", limit(None, 2));
    rig.sleep(1);
    assert_eq!(live_steps(&rig), [StepNumber::Batch]);
}

#[test]
fn a_running_job_can_give_back_licences_and_nodes_but_gain_neither() {
    let mut rig = Rig::new(site("Licenses=solver:3"));
    rig.sbatch("-L solver:2; -L solver:2");
    let solvers = |count| JobChange::Licenses(vec![License { name: "solver".into(), count }]);
    for (change, refusal) in
        [(solvers(3), Refusal::JobNotPending), (JobChange::Nodes(NodeCount::exactly(2)), Refusal::CannotGrow)]
    {
        assert_eq!(rig.try_act(ROOT, "1", JobAction::Update(vec![change])), [refusal]);
    }
    assert_eq!(rig.states(), "R PD");
    rig.update("1", solvers(1));
    assert_eq!(rig.states(), "R R");
}

#[test]
fn a_count_of_cpus_is_asked_of_the_nodes_evenly() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-H -N2");
    rig.update("1", JobChange::Cpus(6));
    rig.act("1", JobAction::Release);
    let job = rig.job("1");
    assert_eq!(job.run().map(|run| (run.cpus(), run.tasks())), Some((6, 2)));
}

#[test]
fn a_node_resumes_when_it_was_told_to_unless_its_state_is_set_again() {
    let mut rig = Rig::new(site(""));
    assert_eq!(rig.act_on_node("n1", NodeAction::ResumeAfter(Some(60))).err(), Some(Refusal::BadNodeState));
    for node in ["n1", "n2"] {
        rig.act_on_node(node, NodeAction::Drain("fan".into())).unwrap();
        rig.act_on_node(node, NodeAction::ResumeAfter(Some(60))).unwrap();
    }
    rig.act_on_node("n2", NodeAction::Drain("disk".into())).unwrap();
    rig.sbatch("-w n1; -w n2");
    rig.restart();
    rig.sleep(59);
    assert_eq!(rig.states(), "PD PD");
    rig.sleep(1);
    assert_eq!(rig.states(), "R PD");
}
