//! When a job or a step ran, and for how long.

use std::time::Duration;

use drover_model::{Job, Step, Timestamp};

use super::record;
use super::window::Window;
use crate::display::{self, Clock};

#[derive(Clone, Copy)]
pub struct Times<'a> {
    pub job: &'a Job,
    /// `None` for the job's own.
    pub step: Option<&'a Step>,
    /// The window that the start and the end are brought within, if that was asked for.
    pub within: Option<Window>,
    pub clock: &'a Clock,
}

impl Times<'_> {
    /// When it started and ended.
    pub fn span(self) -> (Option<Timestamp>, Option<Timestamp>) {
        let (start, end) = match self.step {
            Some(step) => (Some(step.started), step.ended.as_ref().map(|ended| ended.at)),
            None => (self.job.run().map(|run| run.started), self.job.ending().map(|ending| ending.at)),
        };
        let Some(window) = self.within else { return (start, end) };
        let last = window.end.min(self.clock.now);
        let end = end.unwrap_or(last).min(last);
        (Some(start.unwrap_or(end).max(window.start).min(end)), Some(end))
    }

    fn between(self, from: Option<Timestamp>, to: Option<Timestamp>) -> Duration {
        from.map_or(Duration::ZERO, |from| display::whole_seconds(from, to.unwrap_or(self.clock.now)))
    }

    pub fn elapsed(self) -> Duration {
        let (start, end) = self.span();
        self.between(start, end).saturating_sub(self.suspended())
    }

    pub fn suspended(self) -> Duration {
        let clock = self.clock;
        self.step.map_or_else(|| clock.suspended(self.job), |step| clock.step_suspended(self.job, step))
    }

    /// How long the job waited while it was eligible.
    pub fn planned(self) -> Duration {
        let (start, end) = self.span();
        self.between(record::eligible(self.job), start.or(end))
    }
}
