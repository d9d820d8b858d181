//! Counts what the engine does. Its caller has the clock, and so does the timing.

use drover_model::{Effort, Job, JobTally, Outcome};

use crate::Engine;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    pub jobs: JobTally,
    /// `None` if the scheduler did not run.
    pub scheduling: Option<Effort>,
}

impl Engine {
    /// What it has done since this was last called.
    pub fn take_activity(&mut self) -> Activity {
        std::mem::take(&mut self.activity)
    }
}

impl Activity {
    pub(crate) fn submitted(&mut self, job: &Job) {
        self.jobs.submitted += u64::from(job.task_count());
    }

    pub(crate) fn started(&mut self, job: &Job) {
        let backfilled = job.run().is_some_and(|run| run.backfilled);
        self.jobs.started += 1;
        self.jobs.backfilled += u64::from(backfilled);
        self.jobs.backfilled_components += u64::from(backfilled && job.component.is_some());
    }

    pub(crate) fn ended(&mut self, job: &Job) {
        let count = match job.ending().map(|ending| &ending.outcome) {
            Some(Outcome::Completed | Outcome::Failed | Outcome::Timeout | Outcome::OutOfMemory(_)) => {
                &mut self.jobs.completed
            }
            Some(Outcome::Cancelled(_)) => &mut self.jobs.cancelled,
            Some(Outcome::NodeFailed { .. } | Outcome::LaunchFailed(_)) => &mut self.jobs.failed,
            _ => return,
        };
        *count += u64::from(job.task_count());
    }

    pub(crate) fn passed(&mut self, pass: Effort) {
        let before = self.scheduling.unwrap_or_default();
        self.scheduling =
            Some(Effort { tried: before.tried + pass.tried, planned: before.planned + pass.planned, ..pass });
    }
}
