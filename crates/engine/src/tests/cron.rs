use super::rig::*;
use crate::{Answer, BatchBlobs, Caller, Command, CronEntry, CronOrder, Recollection};

const HOURLY: Schedule = Schedule { minutes: 1, hours: !0, months: !0, days: None, weekdays: None };

/// An hourly job for each list of flags, on the line of its number.
fn order(rig: &mut Rig, jobs: &[&str]) -> CronOrder {
    let entries = jobs.iter().zip(1..).map(|(flags, line)| {
        let mut submission = rig.submission(flags);
        let recurrence = Recurrence { schedule: HOURLY, fields: "0 * * * *".into(), lines: line..=line };
        submission.request.cron = Some(Box::new(recurrence));
        let batch = BatchBlobs { script: blob("true"), invocation: blob("") };
        CronEntry { submission, owner: owner(ANN), user_entry: None, batch, recalled: Recollection::new() }
    });
    let entries = entries.collect();
    CronOrder { user: ANN.uid, key: rig.key(), text: (!jobs.is_empty()).then(|| jobs.join("\n")), entries }
}

fn install(rig: &mut Rig, caller: Caller, jobs: &[&str]) -> Result<Answer, Refusal> {
    let order = order(rig, jobs);
    rig.command(caller, Command::SetCrontab(order))
}

fn text(rig: &Rig) -> Option<String> {
    rig.engine.snapshot().crontab(ANN, ANN.uid).unwrap().map(|table| table.text.clone())
}

/// Each job's state and attempt.
fn jobs(rig: &Rig) -> String {
    Vec::from_iter(rig.store.latest().map(|job| format!("{:?}/{}", job.state(), job.attempt))).join(" ")
}

fn act(rig: &mut Rig, action: JobAction, means_recurring: bool) -> Option<Refusal> {
    let filter =
        Box::new(JobFilter { jobs: vec![JobRef::Id(JobId(1))], means_recurring, ..JobFilter::default() });
    let answer = rig.command(ANN, Command::Act { filter, action, recalled: Recollection::new() });
    let Ok(Answer::Failures(mut failures)) = answer else { panic!("{answer:?}") };
    failures.pop().map(|failure| failure.refusal)
}

#[test]
fn a_job_recurs_under_one_id_across_a_restart_however_it_ends() {
    let mut rig = Rig::new(site("ScronParameters=enable\nJobRequeue=0"));
    install(&mut rig, ANN, &["-t 5"]).unwrap();
    rig.sleep(3599);
    assert_eq!(jobs(&rig), "Pending/0");
    rig.sleep(1);
    assert_eq!(jobs(&rig), "Running/0");
    rig.sleep(600);
    assert_eq!(jobs(&rig), "Pending/1");
    rig.restart();
    rig.sleep(3000);
    assert_eq!(jobs(&rig), "Running/1");
    rig.command(ROOT, Command::WindDown).unwrap();
    assert_eq!((jobs(&rig), text(&rig)), ("Pending/2".into(), Some("-t 5".into())));
}

#[test]
fn a_new_table_cancels_waiting_jobs_and_lets_running_ones_finish() {
    let mut rig = Rig::new(site("ScronParameters=enable"));
    install(&mut rig, ANN, &["-t 5 -N3 --exclusive", "-t 5"]).unwrap();
    rig.sleep(3600);
    let resent = order(&mut rig, &["-t 9"]);
    (0..2).for_each(|_| _ = rig.command(ANN, Command::SetCrontab(resent.clone())).unwrap());
    assert_eq!(jobs(&rig), "Running/0 Cancelled/0 Pending/0");
    rig.sleep(400);
    install(&mut rig, ANN, &[]).unwrap();
    rig.restart();
    assert_eq!((jobs(&rig), text(&rig)), ("Timeout/0 Cancelled/0 Cancelled/0".into(), None));
}

#[test]
fn a_table_that_is_refused_leaves_the_old_one() {
    assert_eq!(install(&mut Rig::new(site("")), ANN, &["-t 5"]), Err(Refusal::CronIsOff));
    let mut rig = Rig::new(site("ScronParameters=enable\nMaxJobCount=2"));
    install(&mut rig, ANN, &["-t 5"]).unwrap();
    assert_eq!(install(&mut rig, BOB, &[]), Err(Refusal::NotOwner));
    assert_eq!(rig.engine.snapshot().crontab(BOB, ANN.uid), Err(Refusal::NotOwner));
    let refusal = Refusal::UnknownPartition("no".into());
    assert_eq!(install(&mut rig, ANN, &["-t 1", "-p no"]), Ok(Answer::BadEntry { entry: 1, refusal }));
    assert_eq!(jobs(&rig), "Pending/0");
    let refusal = Refusal::TooManyJobs { limit: 2 };
    assert_eq!(install(&mut rig, ANN, &["-t 1", "-t 2"]), Ok(Answer::BadEntry { entry: 1, refusal }));
    assert_eq!((jobs(&rig), text(&rig)), ("Pending/0 Cancelled/0".into(), Some("-t 5".into())));
}

#[test]
fn cancelling_a_job_disables_its_entry_and_nothing_else_changes_it() {
    let mut rig = Rig::new(site("ScronParameters=enable,explicit_scancel"));
    install(&mut rig, ANN, &["-t 5", "-t 6"]).unwrap();
    assert_eq!(act(&mut rig, JobAction::Hold { as_user: true }, false), Some(Refusal::CronJobIsFixed));
    rig.sleep(3600);
    assert_eq!(act(&mut rig, JobAction::Requeue { hold: Some(Hold::Requeued) }, false), None);
    assert_eq!(act(&mut rig, JobAction::Release, false), None);
    assert_eq!(jobs(&rig), "Pending/1 Running/0");
    rig.sleep(3600);
    assert_eq!(act(&mut rig, JobAction::Cancel, false), Some(Refusal::CronNeedsConfirmation));
    assert_eq!(act(&mut rig, JobAction::Cancel, true), None);
    assert_eq!(
        (jobs(&rig), text(&rig)),
        ("Cancelled/1 Running/1".into(), Some("#DISABLED: -t 5\n-t 6".into()))
    );
}
