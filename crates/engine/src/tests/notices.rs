//! The controller's prolog and epilog, mail, and completion records.

use drover_slurm::mail::subject;

use super::rig::*;
use crate::{Command, Receipt};

fn with_hooks(edit: impl FnOnce(&mut Hooks)) -> Rig {
    let mut config = site("");
    edit(&mut config.settings.hooks);
    Rig::new(config)
}

fn with_controller_scripts() -> Rig {
    with_hooks(|it| (it.controller_prolog, it.controller_epilog) = (vec!["/a".into()], vec!["/b".into()]))
}

/// Plays the controller for all that a lane holds.
fn deliver(rig: &mut Rig, lane: Lane, failure: Option<&str>) -> Vec<Topic> {
    let notices = Vec::from_iter(rig.engine.snapshot().notices(lane).cloned());
    let receipt = |serial| Receipt { lane, serial, failure: failure.map(Into::into) };
    rig.command(ROOT, Command::Acknowledge(notices.iter().map(|it| receipt(it.serial)).collect())).unwrap();
    notices.iter().map(|notice| notice.topic.clone()).collect()
}

fn subjects(rig: &mut Rig) -> Vec<String> {
    let words = |topic| match topic {
        Topic::Mail(job, letter) => subject(&job, &letter).replacen("Slurm ", "", 1),
        other => panic!("{other:?}"),
    };
    deliver(rig, Lane::Mail, None).into_iter().map(words).collect()
}

fn state(rig: &Rig, job: &str) -> JobState {
    rig.job(job).state()
}

#[test]
fn a_cluster_without_hooks_stores_no_notice() {
    let mut rig = with_hooks(|_| {});
    rig.sbatch("");
    rig.exit("1", 0);
    assert!(!rig.store.items.keys().any(|key| matches!(key, ItemKey::Notice(..))));
}

/// CTL-6
#[test]
fn a_job_waits_for_the_controllers_scripts_and_its_node_does_not() {
    let mut rig = with_controller_scripts();
    rig.sbatch("-w n1 --exclusive; -w n1 --exclusive");
    rig.restart();
    assert_eq!(state(&rig, "1"), JobState::Configuring);
    assert_eq!(deliver(&mut rig, Lane::Prolog, None).len(), 1);
    rig.exit("1", 0);
    rig.restart();
    assert_eq!([state(&rig, "1"), state(&rig, "2")], [JobState::Completing, JobState::Configuring]);
    assert_eq!(deliver(&mut rig, Lane::Epilog, Some("it failed")).len(), 1);
    assert_eq!(state(&rig, "1"), JobState::Completed);
}

#[test]
fn a_failed_controller_prolog_requeues_a_job_for_later_or_cancels_it() {
    let mut rig = with_controller_scripts();
    rig.sbatch("; --no-requeue");
    deliver(&mut rig, Lane::Prolog, Some("it failed"));
    assert_eq!(deliver(&mut rig, Lane::Epilog, None).len(), 2);
    assert!(matches!(rig.wait("1"), Wait::BeginTime(_)));
    assert_eq!(state(&rig, "2"), JobState::Cancelled);
    rig.sleep(120);
    deliver(&mut rig, Lane::Prolog, None);
    assert_eq!(state(&rig, "1"), JobState::Running);
}

#[test]
fn the_epilog_of_a_cancelled_job_follows_its_prolog() {
    let mut rig = with_controller_scripts();
    rig.sbatch("");
    rig.act("1", JobAction::Cancel);
    assert_eq!(deliver(&mut rig, Lane::Epilog, None), []);
    deliver(&mut rig, Lane::Prolog, Some("it failed"));
    assert_eq!(deliver(&mut rig, Lane::Epilog, None).len(), 1);
    assert_eq!(state(&rig, "1"), JobState::Cancelled);
}

/// ACC-8
#[test]
fn each_attempt_has_one_record_whenever_the_controller_dies() {
    let mut rig = with_hooks(|hooks| hooks.completions = Some(CompletionFeed::File("/log".into())));
    rig.sbatch("; -H");
    rig.act("1", JobAction::Requeue { hold: None });
    rig.restart();
    rig.act("1 2", JobAction::Cancel);
    rig.sleep(3600);
    rig.restart();
    assert_eq!(deliver(&mut rig, Lane::Completion, None).len(), 3);
    rig.restart();
    assert_eq!(deliver(&mut rig, Lane::Completion, None), []);
}

#[test]
fn each_event_is_written_about_once() {
    let mut rig = with_hooks(|hooks| hooks.mail_domain = Some("lab.org".into()));
    rig.sbatch("-Ja -t10 --mail-type=ALL,TIME_LIMIT,TIME_LIMIT_50,TIME_LIMIT_90");
    rig.sbatch("-Jb -d afterok:1 --mail-type=INVALID_DEPEND");
    assert_eq!(rig.job("1").request.mail.as_ref().unwrap().address.as_deref(), Some("user1000@lab.org"));
    rig.sleep(400);
    rig.restart();
    rig.sleep(200);
    rig.sbatch("-Jc -d afterok:1 --mail-type=ALL");
    rig.restart();
    assert_eq!(
        subjects(&mut rig),
        [
            "Job_id=1 Name=a Began, Queued time 00:00:00",
            "Job_id=1 Name=a Reached 50% of time limit, Run time 00:05:00",
            "Job_id=1 Name=a Reached 90% of time limit, Run time 00:09:00",
            "Job_id=1 Name=a Reached time limit, Run time 00:10:00",
            "Job_id=1 Name=a Failed, Run time 00:10:00, TIMEOUT, ExitCode 0",
            "Job_id=2 Name=b Invalid dependency",
            "Job_id=3 Name=c Invalid dependency",
        ]
    );
}

#[test]
fn an_array_is_written_about_as_a_whole_unless_it_asks_for_each_task() {
    let mut rig = with_hooks(|_| {});
    rig.sbatch("-Ja -a1-2%1 --mail-type=ALL");
    rig.exit("1_1", 2);
    rig.restart();
    rig.exit("1_2", 0);
    let whole = "Array Summary Job_id=1_* (1) Name=a";
    assert_eq!(
        subjects(&mut rig),
        [format!("{whole} Began"), format!("{whole} Failed, Mixed, ExitCode [0-2]")]
    );
    rig.sbatch("-a1-2 --mail-type=BEGIN,ARRAY_TASKS");
    assert_eq!(subjects(&mut rig).len(), 2);
}

#[test]
fn a_running_job_can_ask_for_mail() {
    let mut rig = with_hooks(|_| {});
    rig.sbatch("-Ja");
    rig.update("1", JobChange::MailEvents([MailEvent::Requeue, MailEvent::Fail].into()));
    rig.act("1", JobAction::Requeue { hold: None });
    rig.act("1", JobAction::Cancel);
    assert_eq!(subjects(&mut rig), ["Job_id=1 Name=a Requeued, Run time 00:00:00"]);
}
