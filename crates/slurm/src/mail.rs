//! Mail in Slurm's words: the types that users name, and what `MailProg` is given.

use std::collections::BTreeSet;

use drover_model::{ArraySummary, Exit, Job, JobState, Letter, Mail, MailEvent};

use crate::display::{self, padded_duration, whole_seconds};
use crate::job_env::Environment;

/// In the order of `scontrol show job`, each with its bit in Slurm's `mail_type`.
pub const TYPES: [(&str, MailEvent, u16); 11] = [
    ("ARRAY_TASKS", MailEvent::EachTask, 512),
    ("INVALID_DEPEND", MailEvent::InvalidDependency, 1024),
    ("BEGIN", MailEvent::Begin, 1),
    ("END", MailEvent::End, 2),
    ("FAIL", MailEvent::Fail, 4),
    ("REQUEUE", MailEvent::Requeue, 8),
    ("STAGE_OUT", MailEvent::StageOut, 256),
    ("TIME_LIMIT_50", MailEvent::TimeUsed(50), 128),
    ("TIME_LIMIT_80", MailEvent::TimeUsed(80), 64),
    ("TIME_LIMIT_90", MailEvent::TimeUsed(90), 32),
    ("TIME_LIMIT", MailEvent::TimeUsed(100), 16),
];

/// As in Slurm, unknown words are passed over if the list has a known one.
pub fn events(list: &str) -> Option<BTreeSet<MailEvent>> {
    let list = list.to_ascii_uppercase();
    let has = |name| list.split(',').any(|word| word == name);
    if has("NONE") {
        return Some(BTreeSet::new());
    }
    let is_in_all = |event: &MailEvent| !matches!(event, MailEvent::EachTask | MailEvent::TimeUsed(_));
    let named = TYPES.iter().filter(|(name, event, _)| has(name) || (has("ALL") && is_in_all(event)));
    Some(BTreeSet::from_iter(named.map(|(_, event, _)| *event))).filter(|events| !events.is_empty())
}

/// The line of `scontrol show job`, if the job wants any mail.
pub fn shown(mail: &Mail) -> Option<String> {
    let names = TYPES.iter().filter(|(_, event, _)| mail.events.contains(event)).map(|(name, ..)| name);
    let address = display::or_null(mail.address.as_deref().unwrap_or_default());
    (!mail.events.is_empty()).then(|| format!("MailUser={address} MailType={}", display::comma_list(names)))
}

fn event_words(event: MailEvent) -> String {
    match event {
        MailEvent::Begin => "Began".into(),
        MailEvent::End => "Ended".into(),
        MailEvent::Fail => "Failed".into(),
        MailEvent::Requeue => "Requeued".into(),
        MailEvent::InvalidDependency => "Invalid dependency".into(),
        MailEvent::TimeUsed(100) => "Reached time limit".into(),
        MailEvent::TimeUsed(percent) => format!("Reached {percent}% of time limit"),
        MailEvent::EachTask | MailEvent::StageOut => "Changed".into(),
    }
}

/// The variable, the words and the value of the time that a letter tells of.
fn time_taken(job: &Job, letter: &Letter) -> Option<(&'static str, &'static str, String)> {
    let until = job.ending().map_or(letter.at, |ending| ending.at);
    let ran = job.run().map(|run| whole_seconds(run.started, until).saturating_sub(run.suspended_for));
    let (variable, words, span) = match letter.event {
        MailEvent::InvalidDependency => return None,
        MailEvent::Begin => ("SLURM_JOB_QUEUED_TIME", "Queued time", whole_seconds(job.submitted, letter.at)),
        _ => ("SLURM_JOB_RUN_TIME", "Run time", ran.unwrap_or_default()),
    };
    Some((variable, words, padded_duration(span)))
}

fn is_about_end(letter: &Letter) -> bool {
    matches!(letter.event, MailEvent::End | MailEvent::Fail)
}

fn outcome(job: &Job, summary: Option<ArraySummary>) -> String {
    let state = display::state_name(job.state());
    match (summary, job.ending().map(|ending| ending.exit)) {
        (Some(ArraySummary { highest_signal: Some(signal), .. }), _) => {
            format!("Mixed, MaxSignal [{signal}]")
        }
        (Some(ArraySummary { codes, .. }), _) => match codes.unwrap_or_default() {
            (0, 0) => format!("{state}, ExitCode [0-0]"),
            (0, most) => format!("Mixed, ExitCode [0-{most}]"),
            (least, most) => format!("FAILED, ExitCode [{least}-{most}]"),
        },
        (None, Some(Exit::Code(code))) => format!("{state}, ExitCode {code}"),
        (None, _) => state.into(),
    }
}

/// One line, whatever the job is called.
pub fn subject(job: &Job, letter: &Letter) -> String {
    let (id, family) = (job.id, job.family());
    let which = match (letter.summary, job.array_index()) {
        (Some(_), _) => format!("Array Summary Job_id={family}_* ({family})"),
        (None, Some(index)) => format!("Array Task Job_id={family}_{index} ({id})"),
        (None, None) => format!("Job_id={id}"),
    };
    let name = job.request.name.replace(char::is_control, " ");
    let mut subject = format!("Slurm {which} Name={name} {}", event_words(letter.event));
    if let Some((_, words, time)) = time_taken(job, letter).filter(|_| letter.summary.is_none()) {
        subject += &format!(", {words} {time}");
    }
    if is_about_end(letter) {
        subject += &format!(", {}", outcome(job, letter.summary));
    }
    subject
}

impl Environment {
    pub fn describe_letter(&mut self, cluster: &str, job: &Job, letter: &Letter) {
        self.describe_for_controller(cluster, job);
        self.set("SLURM_JOB_MAIL_TYPE", event_words(letter.event));
        let state = if letter.event == MailEvent::Requeue { JobState::Pending } else { job.state() };
        self.set("SLURM_JOB_STATE", display::state_name(state));
        time_taken(job, letter).into_iter().for_each(|(variable, _, time)| self.set(variable, time));
        if is_about_end(letter) {
            let mut own = ArraySummary::default();
            job.ending().into_iter().for_each(|ending| own.add(ending.exit));
            let ArraySummary { codes, highest_signal } = letter.summary.unwrap_or(own);
            self.set_or_remove("SLURM_JOB_EXIT_CODE_MAX", codes.map(|(_, most)| most));
            self.set_or_remove("SLURM_JOB_EXIT_CODE_MIN", letter.summary.and(codes).map(|(least, _)| least));
            self.set_or_remove("SLURM_JOB_TERM_SIGNAL_MAX", highest_signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Outcome;

    use super::*;
    use crate::fixtures::{NOW, ended, pending, running, task, with_request};

    #[test]
    fn types_are_read_and_shown_as_slurm_does() {
        let shown = |list| shown(&Mail { events: events(list)?, address: Some("a".into()) });
        assert_eq!(
            shown("all,Time_Limit,ARRAY_TASKS").unwrap(),
            "MailUser=a MailType=ARRAY_TASKS,INVALID_DEPEND,BEGIN,END,FAIL,REQUEUE,STAGE_OUT,TIME_LIMIT"
        );
        assert_eq!(shown("end,bogus").unwrap(), "MailUser=a MailType=END");
        assert_eq!((events("END,NONE"), events("bogus")), (Some(BTreeSet::new()), None));
    }

    #[test]
    fn subjects_are_slurms() {
        let cancelled = Outcome::Cancelled(drover_model::Canceller::ClientLeft);
        let named = with_request(pending(7), |request| request.name = "a\nBcc: b".into());
        let last = task(ended(running(9, &["n1"]), Outcome::Failed, Exit::Code(2)), 7, 3);
        let summary = |codes, highest_signal| Some(ArraySummary { codes: Some(codes), highest_signal });
        let whole = "Slurm Array Summary Job_id=7_* (7) Name=work";
        for (job, event, summary, expected) in [
            (
                &named,
                MailEvent::InvalidDependency,
                None,
                "Slurm Job_id=7 Name=a Bcc: b Invalid dependency".into(),
            ),
            (
                &ended(pending(7), cancelled, Exit::SUCCESS),
                MailEvent::End,
                None,
                "Slurm Job_id=7 Name=work Ended, Run time 00:00:00, CANCELLED, ExitCode 0".into(),
            ),
            (&last, MailEvent::Begin, summary((0, 0), None), format!("{whole} Began")),
            (&last, MailEvent::Fail, summary((0, 2), None), format!("{whole} Failed, Mixed, ExitCode [0-2]")),
            (&last, MailEvent::End, summary((1, 2), None), format!("{whole} Ended, FAILED, ExitCode [1-2]")),
            (&last, MailEvent::End, summary((0, 0), Some(9)), format!("{whole} Ended, Mixed, MaxSignal [9]")),
        ] {
            assert_eq!(subject(job, &Letter { event, at: NOW, summary }), expected);
        }
        let own = subject(&last, &Letter { event: MailEvent::Fail, at: NOW, summary: None });
        assert!(own.starts_with("Slurm Array Task Job_id=7_3 (9) Name=work Failed, Run time "), "{own}");
        assert!(own.ends_with(", FAILED, ExitCode 2"), "{own}");
    }
}
