//! The keys of requests that have taken effect, kept for as long as a client may send them again.

use std::sync::Arc;
use std::time::Duration;

use drover_model::limits::REMEMBERED_STEPS;
use drover_model::{RequestKey, Step, StepNumber};

use crate::timers::Timer;
use crate::{Engine, RESEND_WINDOW};

/// After a stall, the requests that waited in their sockets are read within this time.
const CATCH_UP: Duration = Duration::from_secs(5);

impl Engine {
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
            self.submissions.remove(&key);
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
