//! What `scancel` says, and how it exits.

use drover_model::{Job, JobFailure, JobRef, Refusal};

use super::{Order, Scancel, Target};
use crate::{Failure, display, messages};

// Slurm exits with the low byte of its own error number.
const EXIT_CRON_JOB: u8 = 50;
const EXIT_WHOLE_JOB_ONLY: u8 = 60;
const EXIT_NOT_FEDERATED: u8 = 191;
const EXIT_ACCESS_DENIED: u8 = 210;
const EXIT_INVALID_USER: u8 = 218;
const EXIT_INVALID_JOB: u8 = 225;
const EXIT_CANNOT_BE_ALTERED: u8 = 228;

impl Scancel {
    /// The question that `--interactive` asks.
    pub fn question(job: &Job, target: &Target) -> String {
        let id = match target.step {
            Some(step) => format!("step_id={}", display::step_id(job, step)),
            None if job.component.is_some() => format!("job_id={}", job.id),
            None => format!("job_id={}", display::job_id(job)),
        };
        let partition = job
            .run()
            .map_or_else(|| display::comma_list(&job.request.partitions), |run| run.partition.to_string());
        format!("Cancel {id} name={} partition={partition} [y/n]? ", job.request.name)
    }

    /// Whether Slurm would cancel the jobs named without first looking them up.
    pub fn is_plain(&self) -> bool {
        let whole_jobs = self.targets.iter().all(|target| target.step.is_none());
        whole_jobs
            && self.filters.is_empty()
            && self.signal.is_none()
            && !(self.batch || self.full || self.interactive)
    }

    /// The line that `--verbose` prints ahead of the action.
    pub fn announcement(&self, target: &Target) -> String {
        let verb = self.signal.map_or_else(|| "Terminating".into(), |signal| format!("Signal {signal} to"));
        let job = job_name(&target.job);
        match target.step {
            Some(step) => format!("scancel: {verb} step {job}.{}\n", display::step_number(step)),
            None if self.full => format!("scancel: {verb} full job {job}\n"),
            None if self.batch => format!("scancel: {verb} batch job {job}\n"),
            None => format!("scancel: {verb} job {job}\n"),
        }
    }

    /// What `--verbose` prints if the filters leave no job.
    pub fn no_match(&self) -> Option<String> {
        let filters: String = self.filters.iter().map(|(name, value)| format!("{name}={value} ")).collect();
        (self.verbose && !filters.is_empty())
            .then(|| format!("scancel: error: No active jobs match ALL job filters, including: {filters}\n"))
    }

    /// What `--sibling` comes to for each of `targets`.
    pub fn not_federated(targets: &[Target]) -> Result<(), Failure> {
        let line = |target: &Target| {
            format!(
                "scancel: error: Kill job error on job id {}: Not a valid federated job\n",
                job_name(&target.job)
            )
        };
        let stderr: String = targets.iter().map(line).collect();
        if stderr.is_empty() { Ok(()) } else { Err(Failure { stderr, code: EXIT_NOT_FEDERATED }) }
    }

    /// What to print for a job that `order` failed on. The code is 0 if that is no error.
    pub fn complaint(&self, order: &Order, failure: &JobFailure) -> Failure {
        let (job, refusal) = (job_name(&failure.job), &failure.refusal);
        let line = |code, id: &str, words: &str| {
            let kind = if order.step.is_some() { "job step" } else { "job" };
            Failure::error(code, "scancel", format_args!("Kill job error on {kind} id {id}: {words}"))
        };
        let words = messages::words(refusal);
        match (refusal, order.step) {
            (Refusal::UnknownJob | Refusal::JobFinished, None) if self.is_plain() || self.direct => {
                if self.verbose { line(0, &job, words) } else { Failure::silent(0) }
            }
            (Refusal::UnknownJob | Refusal::JobFinished, _) if self.quiet => Failure::silent(1),
            (Refusal::UnknownJob | Refusal::JobFinished, step) => {
                let step = step.map(|step| format!(".{}", display::step_number(step))).unwrap_or_default();
                line(1, &(job + &step), messages::words(&Refusal::UnknownJob))
            }
            (Refusal::UnknownStep, _) if self.ends_jobs() => line(EXIT_INVALID_JOB, &job, words),
            (Refusal::UnknownStep, _) | (Refusal::JobNotRunning, Some(_)) => Failure::silent(0),
            (Refusal::JobNotRunning, None) if self.ends_jobs() => Failure::silent(0),
            (Refusal::JobNotRunning, None) => {
                line(EXIT_CANNOT_BE_ALTERED, &job, "Job can not be altered now, try again later")
                    .hint("the job has not started, so it has no process to signal")
            }
            (Refusal::CronNeedsConfirmation, _) => line(EXIT_CRON_JOB, &job, words),
            (Refusal::WholeJobOnly, _) => line(EXIT_WHOLE_JOB_ONLY, &job, words),
            (Refusal::NotOwner | Refusal::AccessDenied, None) => line(EXIT_ACCESS_DENIED, &job, words),
            (Refusal::NotOwner | Refusal::AccessDenied, Some(_)) => {
                line(EXIT_INVALID_USER, &job, "Invalid user id")
            }
            _ => {
                let mut complaint = line(1, &job, words);
                complaint.stderr += &messages::hint_lines(refusal);
                complaint
            }
        }
    }
}

pub fn job_name(job: &JobRef) -> String {
    match job {
        JobRef::Id(id) => id.to_string(),
        JobRef::Component(leader, offset) => format!("{leader}+{offset}"),
        JobRef::Tasks(id, indexes) if indexes.len() == 1 => format!("{id}_{indexes}"),
        JobRef::Tasks(id, indexes) => format!("{id}_[{indexes}]"),
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::read;
    use super::*;
    use crate::fixtures;

    #[test]
    fn failures_get_slurms_words_silences_and_exit_codes() {
        for (line, refusal, code, expected) in [
            ("7", Refusal::UnknownJob, 0, ""),
            ("7", Refusal::JobFinished, 0, ""),
            ("-v 7", Refusal::JobFinished, 0, "job id 7: Job/step already completing or completed\n"),
            ("-s USR1 7", Refusal::JobFinished, 1, "job id 7: Invalid job id specified\n"),
            ("-Q -s USR1 7", Refusal::UnknownJob, 1, ""),
            ("-n x 7", Refusal::UnknownJob, 1, "job id 7: Invalid job id specified\n"),
            ("-Q 7_[7-9]", Refusal::NotOwner, 210, "job id 7_[7-9]: Access/permission denied\n"),
            ("7.0", Refusal::UnknownJob, 1, "job step id 7.0: Invalid job id specified\n"),
            ("7.9", Refusal::UnknownStep, 225, "job step id 7: Invalid job id specified\n"),
            ("7.0", Refusal::NotOwner, 218, "job step id 7: Invalid user id\n"),
            ("7.0", Refusal::JobNotRunning, 0, ""),
        ] {
            let scancel = read(line).unwrap();
            let failure = JobFailure { job: scancel.targets[0].job.clone(), refusal };
            let complaint = scancel.complaint(&scancel.orders()[0], &failure);
            let said = complaint.stderr.trim_start_matches("scancel: error: Kill job error on ");
            assert_eq!((complaint.code, said), (code, expected), "{line}");
        }
    }

    #[test]
    fn verbose_and_interactive_name_the_job() {
        for (line, expected) in [
            ("7_3", "scancel: Terminating job 7_3\n"),
            ("-b -s CONT 7", "scancel: Signal 18 to batch job 7\n"),
            ("7.0", "scancel: Terminating step 7.0\n"),
        ] {
            let scancel = read(line).unwrap();
            assert_eq!(scancel.announcement(&scancel.targets[0]), expected);
        }
        assert_eq!(
            read("-v -t pd -n y").unwrap().no_match().unwrap(),
            "scancel: error: No active jobs match ALL job filters, including: job_name=y state=PENDING \n"
        );
        assert_eq!(
            Scancel::question(&fixtures::array(7, [1, 7, 9], Some(2)), &read("7").unwrap().targets[0]),
            "Cancel job_id=7_[1,7,9%2] name=work partition=batch [y/n]? "
        );
    }
}
