//! The span of time that `sacct` asks about, and what falls within it.

use std::time::Duration;

use drover_model::{Job, JobState, Step, Timestamp};

use super::record::eligible;
use crate::Failure;
use crate::display::Clock;
use crate::values::{self, Tense};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: Timestamp,
    pub end: Timestamp,
}

/// A value of `--starttime` or `--endtime`.
pub fn bound(text: &str, clock: &Clock) -> Result<Timestamp, Failure> {
    let at =
        values::date(text, clock.now, clock.zone(), Tense::Past).map_err(|error| Failure::new(1, error))?;
    // A job can begin and end within this second, so `now` must keep its fraction.
    let is_now = text.eq_ignore_ascii_case("now");
    Ok(if is_now { clock.now } else { Timestamp::from_seconds(at.seconds()) })
}

impl Window {
    /// Fills in the bounds that were left out, which depend on whether jobs and states were named.
    /// It may end before it starts.
    pub fn filled_in(
        (start, end): (Option<Timestamp>, Option<Timestamp>),
        by_job: bool,
        by_state: bool,
        clock: &Clock,
    ) -> Self {
        let end = end.or(start.filter(|_| by_state)).unwrap_or(clock.now);
        let start = match start {
            Some(start) => start,
            None if by_job => Timestamp(0),
            None if by_state => clock.now,
            None => bound("00:00", clock).unwrap_or(clock.now),
        };
        Self { start, end }
    }

    /// As `sacct` takes them, which refuses an end before the start.
    pub fn new(
        bounds: (Option<Timestamp>, Option<Timestamp>),
        by_job: bool,
        by_state: bool,
        clock: &Clock,
    ) -> Result<Self, Failure> {
        let Self { start, end } = Self::filled_in(bounds, by_job, by_state, clock);
        if start > end {
            let (start, end) = (clock.timestamp(start), clock.timestamp(end));
            let message = format_args!("Start time ({start}) requested is after end time ({end}).");
            return Err(Failure::error(1, "sacct", message));
        }
        Ok(Self { start, end }.through_its_last_second(clock.now))
    }

    /// A moment stands for its second, and so does the present.
    pub fn through_its_last_second(self, now: Timestamp) -> Self {
        if self.end == self.start || self.end == now { Self { end: self.end + SECOND, ..self } } else { self }
    }

    /// No event that the window admits is later than this, as they are compared by the second.
    pub fn latest(self) -> Timestamp {
        self.end + SECOND
    }

    /// Whether the job was in the queue or running, from `since` on, at some time in the window.
    pub fn overlaps(self, job: &Job, since: Option<Timestamp>) -> bool {
        since.is_some_and(|since| since < self.end)
            && job.ending().is_none_or(|ending| ending.at >= self.start)
    }

    /// Whether the job was in `state`, or ended in it, at some time in the window.
    pub fn saw(self, job: &Job, state: JobState) -> bool {
        let (started, ended) = (job.run().map(|run| run.started), job.ending().map(|ending| ending.at));
        let suspended = job.run().and_then(|run| run.suspended_since);
        let spans = |from: Option<Timestamp>, to: Option<Timestamp>| {
            from.is_some_and(|from| from < self.end)
                && to.is_none_or(|to| to.seconds() > self.start.seconds())
        };
        match state {
            JobState::Pending => spans(eligible(job), started.or(ended)),
            JobState::Running => suspended.is_none() && spans(started, ended),
            // Of earlier suspensions only the length is kept, so the window must reach back to the start.
            JobState::Suspended => {
                let was_suspended = job.run().is_some_and(|run| !run.suspended_for.is_zero());
                spans(suspended, ended)
                    || was_suspended && spans(started.filter(|at| *at >= self.start), ended)
            }
            _ => {
                job.accounted_state() == state
                    && ended.is_some_and(|at| at >= self.start && at.seconds() <= self.end.seconds())
            }
        }
    }

    pub fn has_step(self, step: &Step) -> bool {
        step.started.seconds() <= self.end.seconds()
            && step.ended.as_ref().is_none_or(|ending| ending.at >= self.start)
    }
}
