//! However many small jobs come after it, the first in line starts once the jobs that it found running have had
//! their time. This holds only where nothing fails, so it judges only a crowded site.

use std::cmp::Reverse;
use std::time::Duration;

use drover_model::{Job, JobId, Timestamp};

use super::{Checker, Fact, Verdict, ensure};
use crate::store::Store;

/// For messages and commits.
const SLACK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Starvation {
    /// The first in line, and when it is due.
    first: Option<(JobId, Timestamp)>,
}

impl Checker for Starvation {
    fn name(&self) -> &'static str {
        "starvation"
    }

    fn observe(&mut self, fact: &Fact<'_>, store: &Store) -> Verdict {
        // No room is kept on a node that has yet to join.
        self.first.take_if(|_| matches!(fact, Fact::InTouch(_)));
        let (Fact::Committed(changes), Some(setup)) = (fact, &store.setup) else { return Ok(()) };
        let last_news = |job: &Job| job.ending().map(|it| it.at).or(job.run().map(|run| run.started));
        let Some(now) = changes.jobs.values().map(|job| last_news(job).unwrap_or(job.submitted)).max() else {
            return Ok(());
        };
        let settings = &setup.config.settings;
        let priority =
            |job: &Job| store.qos_of(job).map_or(0, |qos| qos.priority * settings.priority.weights.qos);
        let place = |job: &Job| (Reverse(priority(job)), job.id);
        let first = store.latest().filter(|job| job.is_pending()).min_by_key(|job| place(job));
        // A job that is ahead of it may come, and start at once on the room that was kept.
        let is_ahead = |job: &Job| {
            !job.has_ended() && job.ending().is_none() && first.is_some_and(|first| place(job) < place(first))
        };
        self.first.take_if(|_| changes.jobs.values().any(|job| is_ahead(job)));
        self.first = match (first, self.first) {
            (Some(first), Some((id, due))) if first.id == id => {
                ensure!(now <= due, "job {id} is first in line, and {:?} overdue", now.since(due));
                self.first
            }
            (Some(first), _) => {
                let runs = store.latest().filter(|job| !job.has_ended()).filter_map(|job| job.run());
                let ends = runs.filter_map(|run| Some(run.started + run.time_limit.duration()?));
                Some((first.id, ends.fold(now, Timestamp::max) + settings.kill_wait + SLACK))
            }
            (None, _) => None,
        };
        Ok(())
    }
}
