//! Refusals in `scontrol`'s words, some of which differ from those of the other commands.

use drover_model::{JobAction, JobChange, JobFailure, JobRef, Refusal};

use super::failure;
use crate::{Failure, messages};

/// Slurm words the failures of each kind of action in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobVerb {
    HoldOrRelease,
    Requeue,
    Suspend,
    Update,
}

impl JobVerb {
    pub fn of(action: &JobAction) -> Self {
        match action {
            JobAction::Hold { .. } | JobAction::Release => Self::HoldOrRelease,
            JobAction::Requeue { .. } => Self::Requeue,
            JobAction::Suspend | JobAction::Resume => Self::Suspend,
            JobAction::Update(changes) if changes[..] == [JobChange::Top] => Self::Suspend,
            _ => Self::Update,
        }
    }

    fn words(self, refusal: &Refusal) -> &'static str {
        match (self, refusal) {
            (Self::Requeue | Self::Suspend, _) => messages::words(refusal),
            (_, Refusal::NotOwner) => "Invalid user id",
            (_, Refusal::JobFinished) => "Job has already finished",
            (_, Refusal::JobNotRunning) => "Job is not running",
            (_, Refusal::NotArray) => "Requested operation not supported on this system",
            _ => messages::words(refusal),
        }
    }
}

/// A refusal of something other than an action on jobs, after `prefix`.
pub fn refused(prefix: &str, refusal: &Refusal) -> Failure {
    match refusal {
        Refusal::AccessDenied | Refusal::NotOwner => failure(format_args!("{prefix}Invalid user id")),
        _ => messages::failure(prefix, refusal),
    }
}

/// A line for each failure, and for each entry that was not a job id.
pub fn job_failures(verb: JobVerb, invalid: &[String], failures: Vec<JobFailure>) -> Result<(), Failure> {
    let mut stderr = String::new();
    let mut last = None;
    for entry in invalid {
        let words = *last.insert(verb.words(&Refusal::UnknownJob));
        stderr += &format!("{words} for job {entry}\n");
    }
    let mut hints = Vec::new();
    for JobFailure { job, refusal } in merged(failures) {
        if (verb, &refusal) == (JobVerb::Suspend, &Refusal::JobSuspended) {
            continue;
        }
        let words = verb.words(&refusal);
        if refusal == Refusal::NotArray {
            stderr += "scontrol: error: Update of ArrayTaskThrottle is only allowed on ArrayJobId\n";
        }
        stderr += &match &job {
            JobRef::Id(id) => format!("{words} for job {id}\n"),
            JobRef::Component(leader, offset) => format!("{words} for job {leader}+{offset}\n"),
            JobRef::Tasks(id, indexes) => format!("{id}_{indexes}: {words}\n"),
        };
        last = (!matches!(job, JobRef::Tasks(..)) && !matches!(refusal, Refusal::Filtered { .. }))
            .then_some(words);
        hints.push(messages::hint_lines(&refusal));
    }
    if let (JobVerb::HoldOrRelease, Some(words)) = (verb, last) {
        stderr += &format!("slurm_suspend error: {words}\n");
    }
    hints.dedup();
    stderr.extend(hints);
    if stderr.is_empty() { Ok(()) } else { Err(Failure { stderr, code: 1 }) }
}

/// Neighbouring tasks of one array that failed alike share a line.
fn merged(mut failures: Vec<JobFailure>) -> Vec<JobFailure> {
    failures.dedup_by(|next, kept| match (&next.job, &mut kept.job) {
        (JobRef::Tasks(next_id, more), JobRef::Tasks(id, indexes))
            if next_id == id && next.refusal == kept.refusal =>
        {
            indexes.insert_all(more);
            true
        }
        _ => false,
    });
    failures
}

#[cfg(test)]
mod tests {
    use drover_model::JobId;

    use super::*;

    #[test]
    fn each_action_has_its_own_words() {
        let job = |refusal| JobFailure { job: JobRef::Id(JobId(7)), refusal };
        let task = |index| JobFailure {
            job: JobRef::Tasks(JobId(7), [index].into_iter().collect()),
            refusal: Refusal::NotOwner,
        };
        for (verb, failures, expected) in [
            (JobVerb::Update, vec![job(Refusal::NotOwner)], "Invalid user id for job 7\n"),
            (JobVerb::Update, vec![job(Refusal::AccessDenied)], "Access/permission denied for job 7\n"),
            (JobVerb::Requeue, vec![task(2), task(1)], "7_1-2: Access/permission denied\n"),
            (JobVerb::HoldOrRelease, vec![task(1)], "7_1: Invalid user id\n"),
            (
                JobVerb::HoldOrRelease,
                vec![job(Refusal::JobFinished)],
                "Job has already finished for job 7\nslurm_suspend error: Job has already finished\n",
            ),
        ] {
            assert_eq!(job_failures(verb, &[], failures), Err(Failure { stderr: expected.into(), code: 1 }));
        }
        assert_eq!(
            job_failures(JobVerb::Requeue, &["x".into()], Vec::new()).unwrap_err().stderr,
            "Invalid job id specified for job x\n"
        );
        assert_eq!(job_failures(JobVerb::Requeue, &[], Vec::new()), Ok(()));
    }
}
