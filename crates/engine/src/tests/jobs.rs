//! A job's life: limits, signals, holds, updates, requeues and steps.

use super::rig::*;
use crate::Event;

#[test]
fn a_job_is_warned_once_and_then_runs_out_of_time() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-t2 --signal=B:10@30");
    rig.sleep(89);
    assert_eq!(rig.signals, []);
    rig.sleep(1);
    rig.restart();
    rig.sleep(29);
    assert_eq!((rig.states(), &rig.signals[..]), ("R".into(), &[(StepNumber::Batch, 10)][..]));
    rig.sleep(1);
    assert_eq!(rig.outcome("1"), Outcome::Timeout);
}

#[test]
fn a_cancelled_job_keeps_its_cpus_until_its_processes_are_gone() {
    let mut rig = Rig::new(site(""));
    rig.slow_to_die = true;
    rig.sbatch("-n12; -n12; -w n2 -t1 --nice=0");
    rig.act("1", JobAction::Cancel);
    assert_eq!(rig.states(), "CG PD R");
    rig.exit("3", 0);
    rig.exit("1", 0);
    assert_eq!(rig.states(), "CA R CD");
}

#[test]
fn only_the_owner_or_an_administrator_may_touch_a_job() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-H -t5");
    assert_eq!(rig.try_act(BOB, "1", JobAction::Cancel), [Refusal::AccessDenied]);
    rig.sbatch("-t5");
    let longer = JobAction::Update(vec![JobChange::TimeLimitBy(1)]);
    assert_eq!(rig.try_act(ANN, "2", longer), [Refusal::AccessDenied]);
    rig.act("1", JobAction::Hold { as_user: false });
    assert_eq!(rig.try_act(ANN, "1", JobAction::Release), [Refusal::AccessDenied]);
}

/// JOB-1
#[test]
fn a_job_that_may_not_be_requeued_is_not_requeued_by_its_exit_code() {
    for (setting, flags, states) in
        [("", "", "R SpecialExit"), ("", "--no-requeue", "F F"), ("JobRequeue=0", "", "F F")]
    {
        let mut rig = Rig::new(site(&format!("RequeueExit=7\nRequeueExitHold=8\n{setting}")));
        rig.sbatch(&format!("{flags};{flags}"));
        rig.exit("1", 7);
        rig.exit("2", 8);
        assert_eq!(rig.states(), states, "{setting}{flags}");
    }
}

/// JOB-3
#[test]
fn a_deadline_ends_a_job_whatever_it_waits_for() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n12");
    for flags in ["-H", "-dafterok:1", "-n12"] {
        rig.sbatch(&format!("{flags} -t1 --deadline=now+120"));
    }
    rig.sleep(60);
    assert_eq!(rig.states(), "R PD PD PD");
    rig.sleep(1);
    assert_eq!(rig.states(), "R Deadline Deadline Deadline");
}

/// JOB-4
#[test]
fn a_hold_and_a_release_leave_the_request_as_it_was() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n12; -n6 --mem-per-cpu=100");
    let before = rig.job("2");
    rig.act("2", JobAction::Hold { as_user: true });
    assert_eq!(rig.wait("2"), Wait::Held(Hold::User));
    rig.act("2", JobAction::Release);
    assert_eq!((before.estimate.nodes, rig.job("2")), (2, before));
}

/// JOB-5
#[test]
fn an_update_with_a_bad_value_changes_nothing() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-H -t0");
    let before = rig.job("1");
    for (bad, refusal) in [
        (JobChange::CpusPerTask(0), Refusal::BadCpuCount),
        (JobChange::TimeLimitBy(5), Refusal::BadTimeLimit),
    ] {
        let changes = vec![JobChange::Name("new".into()), bad];
        assert_eq!(rig.try_act(ROOT, "1", JobAction::Update(changes)), [refusal]);
        assert_eq!(rig.job("1"), before);
    }
}

#[test]
fn a_late_report_of_an_earlier_attempt_is_ignored() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n1");
    let step = rig.view("1").steps[0].id;
    rig.act("1", JobAction::Requeue { hold: None });
    let result = StepResult::Exited(Exit::Code(1));
    let report = StepReport { step, result, usage: Usage::default(), at: rig.now };
    rig.event(Event::Report { node: "n1".into(), report });
    assert_eq!((rig.states(), rig.job("1").attempt), ("R".into(), Attempt(1)));
}

#[test]
fn steps_divide_their_job_and_end_with_it() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n4");
    let cpus = |step: std::sync::Arc<Step>| step.shares[0].cpus.to_string();
    assert_eq!(rig.srun(1, "-n3 --exact").map(cpus), Ok("0-2".into()));
    assert_eq!(rig.srun(1, "-n2 --exact"), Err(Refusal::Busy));
    assert_eq!(rig.srun(1, "-n5"), Err(Refusal::StepExceedsJob(StepExcess::Cpus)));
    assert_eq!(rig.srun(1, "-n2 --overlap").map(cpus), Ok("0-3".into()));
    rig.exit_step(JobId(1), StepNumber::Numbered(0), StepResult::Exited(Exit::Code(3)));
    assert_eq!(rig.job("1").run().unwrap().derived_exit, Exit::Code(3));
    assert_eq!(rig.srun(1, "-n2 --exact").map(cpus), Ok("0-1".into()));
    rig.exit("1", 0);
    assert_eq!(rig.states(), "CD");
    assert!(rig.store.steps.values().all(|step| step.ended.is_some()));
}

#[test]
fn a_steps_own_limit_ends_the_step_alone() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-N2");
    let step = rig.srun(1, "-t1").unwrap().id;
    rig.sleep(60);
    assert_eq!(rig.store.steps[&step].ended.as_ref().unwrap().outcome, Outcome::Timeout);
    assert_eq!(rig.states(), "R");
}

#[test]
fn an_allocation_ends_when_its_client_has_gone() {
    let mut rig = Rig::new(site(""));
    let submission = rig.submission("-N2");
    rig.submit(ANN, submission, None).unwrap();
    rig.sleep(100);
    assert_eq!(rig.states(), "R");
    rig.event(Event::ClientLeft(JobId(1)));
    rig.sleep(2);
    assert_eq!(rig.outcome("1"), Outcome::Cancelled(Canceller::ClientLeft));
}
