//! Suspending a job stops its processes and its clock, and lends its CPUs to other jobs.

use std::time::Duration;

use drover_model::signal::{SIGCONT, SIGSTOP};
use drover_model::{Job, Run, SignalTarget, Timestamp};

use crate::Engine;

pub(crate) fn end_suspension(run: &mut Run, now: Timestamp) {
    // Never zero, which would say that no node is owed a SIGCONT.
    let lasted = run.suspended_since.take().map(|since| now.since(since).max(Duration::from_millis(1)));
    run.suspended_for += lasted.unwrap_or_default();
}

impl Engine {
    pub(crate) fn set_suspended(&mut self, job: &Job, suspended: bool) {
        let now = self.now;
        self.edit_run(job.id, |run| {
            if suspended {
                run.suspended_since = Some(now)
            } else {
                end_suspension(run, now)
            }
            if !suspended && run.has_yielded() {
                run.preempted = None;
            }
        });
        if !suspended {
            self.credit_steps(job);
        }
        self.signal_steps(job.run_id(), if suspended { SIGSTOP } else { SIGCONT }, SignalTarget::Everything);
    }

    /// Adds the suspension that `job` was in to its steps, whose limits then run out that much later.
    pub(crate) fn credit_steps(&mut self, job: &Job) {
        let since = job.run().and_then(|run| run.suspended_since);
        let lasted = since.map(|since| self.now.since(since)).unwrap_or_default();
        self.edit_steps(job.run_id(), |step| step.suspended_for += lasted);
    }

    /// Repeats the last of those signals, which a node that was out of touch may have missed.
    pub(crate) fn repeat_suspension(&mut self, job: &Job) {
        let signal = match job.run() {
            Some(run) if run.suspended_since.is_some() => SIGSTOP,
            Some(run) if !run.suspended_for.is_zero() => SIGCONT,
            _ => return,
        };
        self.signal_steps(job.run_id(), signal, SignalTarget::Everything);
    }
}
