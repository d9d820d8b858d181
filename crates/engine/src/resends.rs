//! The keys of requests that have taken effect, kept for as long as a client may send them again.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use drover_model::limits::REMEMBERED_STEPS;
use drover_model::{Job, JobId, RequestKey, Step, StepNumber, Timestamp};

use crate::timers::Timer;
use crate::{Engine, RESEND_WINDOW};

/// After a stall, the requests that waited in their sockets are read within this time.
const CATCH_UP: Duration = Duration::from_secs(5);

/// Keys of submissions are forgotten in batches, this often.
const FORGETTING_INTERVAL: Duration = Duration::from_secs(1);

/// There can be a million, so they have no timer each.
#[derive(Default)]
pub struct Submissions {
    jobs: HashMap<RequestKey, JobId>,
    /// With when each may be forgotten. One that is out of order is only kept for longer.
    oldest_first: VecDeque<(Timestamp, RequestKey)>,
}

impl Submissions {
    /// Returns when it may be forgotten, if it is new.
    fn insert(&mut self, job: &Job) -> Option<Timestamp> {
        let due =
            self.jobs.insert(job.key, job.family()).is_none().then_some(job.submitted + RESEND_WINDOW)?;
        self.oldest_first.push_back((due, job.key));
        Some(due)
    }

    pub fn job_of(&self, key: RequestKey) -> Option<JobId> {
        self.jobs.get(&key).copied()
    }
}

impl Engine {
    pub(crate) fn remember_submission(&mut self, job: &Job) {
        if let Some(due) = self.submissions.insert(job) {
            self.timers.hasten(Timer::Submissions, due);
        }
    }

    pub(crate) fn resume_submissions(&mut self, jobs: &[Arc<Job>]) {
        let recent = Vec::from_iter(jobs.iter().filter(|job| self.now < job.submitted + RESEND_WINDOW));
        self.submissions.jobs.reserve(recent.len());
        if let Some(first) = recent.into_iter().filter_map(|job| self.submissions.insert(job)).min() {
            self.timers.hasten(Timer::Submissions, first);
        }
        self.submissions.oldest_first.make_contiguous().sort_unstable_by_key(|(due, _)| *due);
    }

    pub(crate) fn forget_submissions(&mut self) {
        let Submissions { jobs, oldest_first } = &mut self.submissions;
        while let Some((_, key)) = oldest_first.pop_front_if(|(due, _)| *due <= self.now) {
            if self.now < self.resumed + CATCH_UP {
                oldest_first.push_back((self.now + RESEND_WINDOW, key));
            } else {
                jobs.remove(&key);
            }
        }
        jobs.shrink_to(4 * jobs.len());
        oldest_first.shrink_to(4 * oldest_first.len());
        let next = oldest_first.front().map(|(due, _)| (*due).max(self.now + FORGETTING_INTERVAL));
        self.timers.set(Timer::Submissions, next);
    }

    pub(crate) fn remember_step(&mut self, step: &Arc<Step>) {
        let Some(launcher) = &step.launcher else { return };
        self.step_starts.insert(launcher.key, step.clone());
        self.timers.set(Timer::Key(launcher.key), Some(self.now + RESEND_WINDOW));
    }

    pub(crate) fn review_key(&mut self, key: RequestKey) {
        if self.now < self.resumed + CATCH_UP
            || self.step_starts.get(&key).is_some_and(|it| self.is_current(it))
        {
            self.timers.set(Timer::Key(key), Some(self.now + RESEND_WINDOW));
        } else {
            self.step_starts.remove(&key);
            self.forget_receipt(key);
        }
    }

    /// An `srun` that waits for room never gives up, so these are remembered however old they are.
    fn is_current(&self, step: &Step) -> bool {
        let job = self.state.jobs.get(&step.id.run.job).filter(|job| job.run_id() == step.id.run);
        match (job.filter(|job| !job.has_ended()).and_then(|job| job.run()), step.id.number) {
            _ if self.state.has_live_step(step.id) => true,
            (Some(run), StepNumber::Numbered(number)) => {
                number.saturating_add(REMEMBERED_STEPS) >= run.next_step
            }
            _ => false,
        }
    }
}
