//! Counts and times what the controller does, for `sdiag`.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_engine::{Activity, Caller};
use drover_model::{
    Counters, JobAction, JobState, Private, Refusal, RequestKind, Sight, Statistics, Timestamp, Uid,
};
use drover_wire::{Reply, Request, lock, now};

use crate::hub::{Hub, blocking};
use crate::metrics::Metrics;

/// A node can name any uid, so the table needs a bound. Further users count only by kind.
const MAX_USERS: usize = 10_000;
const DAY: i64 = 86_400;

pub struct Meter {
    books: Mutex<Books>,
    pub metrics: Metrics,
}

struct Books {
    recent: Counters,
    total: Counters,
}

impl Books {
    fn turn_page(&mut self, now: Timestamp) {
        let midnight = Timestamp::from_seconds(now.seconds().div_euclid(DAY) * DAY);
        if self.recent.since < midnight {
            let Counters { requests, requests_of_users, .. } = std::mem::take(&mut self.recent);
            self.recent = Counters { since: midnight, requests, requests_of_users, ..Counters::default() };
        }
    }
}

impl Meter {
    pub fn new(since: Timestamp) -> Self {
        let counters = Counters { since, ..Counters::default() };
        Self {
            books: Mutex::new(Books { recent: counters.clone(), total: counters }),
            metrics: Metrics::default(),
        }
    }

    pub fn reset(&self, since: Timestamp) {
        lock(&self.books).recent = Counters { since, ..Counters::default() };
    }

    /// One turn of the engine.
    pub fn settled(&self, activity: Activity, took: Duration, now: Timestamp) {
        if activity == Activity::default() {
            return;
        }
        self.metrics.settled(activity, took);
        let books = &mut *lock(&self.books);
        books.turn_page(now);
        for counters in [&mut books.recent, &mut books.total] {
            counters.jobs.add(activity.jobs);
            if let Some(effort) = activity.scheduling {
                counters.cycles.add(effort, took, now);
                if effort.planned > 0 {
                    counters.backfill_cycles.add(effort, took, now);
                }
            }
        }
    }

    /// Counts the request when the result is dropped.
    pub fn time(&self, request: &Request, user: Uid) -> Stopwatch<'_> {
        Stopwatch {
            meter: self,
            kind: kind(request),
            user,
            began: (!request.is_open_ended()).then(Instant::now),
        }
    }

    pub fn last_backfill(&self) -> Option<Timestamp> {
        lock(&self.books).total.backfill_cycles.last_at
    }

    fn read(&self, now: Timestamp) -> (Counters, Counters) {
        let mut books = lock(&self.books);
        books.turn_page(now);
        (books.recent.clone(), books.total.clone())
    }
}

pub struct Stopwatch<'a> {
    meter: &'a Meter,
    kind: RequestKind,
    user: Uid,
    began: Option<Instant>,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        let took = self.began.map_or(Duration::ZERO, |began| began.elapsed());
        if self.began.is_some() {
            self.meter.metrics.answered(self.kind, took);
        }
        let books = &mut *lock(&self.meter.books);
        for Counters { requests, requests_of_users: users, .. } in [&mut books.recent, &mut books.total] {
            requests.entry(self.kind).or_default().add_micros(took);
            if users.len() < MAX_USERS || users.contains_key(&self.user) {
                users.entry(self.user).or_default().add_micros(took);
            }
        }
    }
}

fn kind(request: &Request) -> RequestKind {
    match request {
        Request::Ping => RequestKind::Ping,
        Request::Register(_) => RequestKind::Register,
        Request::Apply { .. } | Request::Reconfigure => RequestKind::Configure,
        Request::Cluster | Request::SrunPorts => RequestKind::Cluster,
        Request::Shares => RequestKind::Shares,
        Request::Queue(query) if query.with_factors => RequestKind::Factors,
        Request::Queue(_) | Request::JobCounts | Request::Search(_) => RequestKind::Queue,
        Request::Nodes | Request::NodeOutlines => RequestKind::Nodes,
        Request::Accounts(_) | Request::PlanAccounts(..) => RequestKind::Accounts,
        Request::ChangeAccounts(_) | Request::Amend(..) => RequestKind::ChangeAccounts,
        Request::History(_) => RequestKind::History,
        Request::Script(_) | Request::Environment(_) => RequestKind::Script,
        Request::Statistics | Request::ResetStatistics => RequestKind::Statistics,
        Request::SetTrigger { .. } => RequestKind::SetTrigger,
        Request::Triggers(_) => RequestKind::Triggers,
        Request::ClearTriggers(_) => RequestKind::ClearTriggers,
        Request::Crontab(_) => RequestKind::Crontab,
        Request::SetCrontab { .. } => RequestKind::SetCrontab,
        Request::ActOnNodes { .. } => RequestKind::UpdateNode,
        Request::Submit { batch: None, .. } => RequestKind::Allocate,
        Request::Submit { .. } => RequestKind::SubmitBatch,
        Request::TestOnly(_) | Request::TestBatch(..) => RequestKind::TestOnly,
        Request::AwaitStart(_) | Request::AwaitEnd(_) | Request::AwaitStep(_) => RequestKind::Wait,
        Request::StartStep { .. } => RequestKind::StartStep,
        Request::Complete { .. } => RequestKind::Complete,
        Request::Act { action, .. } => match action {
            JobAction::Cancel | JobAction::CancelStep(_) | JobAction::Signal { .. } => RequestKind::Signal,
            JobAction::Suspend | JobAction::Resume => RequestKind::Suspend,
            JobAction::Requeue { .. } => RequestKind::Requeue,
            _ => RequestKind::UpdateJob,
        },
        _ => RequestKind::Other,
    }
}

pub fn reset(hub: &Hub, caller: Caller) -> Result<Reply, Refusal> {
    caller.require_admin()?;
    hub.meter.reset(now());
    Ok(Reply::Done)
}

pub async fn report(hub: &Arc<Hub>, caller: Caller, sight: Sight) -> Reply {
    let hub = hub.clone();
    blocking(move || {
        let (at, counts, began) = (now(), hub.snapshot().job_counts(&sight), Instant::now());
        (0..1000).for_each(|_| _ = std::hint::black_box(now()));
        let clock_micros = began.elapsed().as_micros() as u64;
        let count =
            |states: &[JobState]| counts.iter().filter(|it| states.contains(&it.0)).map(|it| it.1).sum();
        let (mut recent, mut total) = hub.meter.read(at);
        if sight.hides(Private::Jobs) || sight.hides(Private::Users) {
            [&mut recent, &mut total]
                .into_iter()
                .for_each(|it| it.requests_of_users.retain(|uid, _| *uid == caller.uid));
        }
        Reply::Statistics(Box::new(Statistics {
            at,
            recent,
            total,
            commands_in_hand: hub.commands_in_hand(),
            pending: count(&[JobState::Pending, JobState::SpecialExit]),
            running: count(&[JobState::Configuring, JobState::Running, JobState::Stopped]),
            clock_micros,
        }))
    })
    .await
}

#[cfg(test)]
mod tests {
    use drover_model::{Effort, JobTally};

    use super::*;

    #[test]
    fn midnight_clears_jobs_and_cycles_and_a_reset_clears_requests_too() {
        let (evening, night) = (Timestamp::from_seconds(DAY - 1), Timestamp::from_seconds(DAY + 1));
        let meter = Meter::new(evening);
        for (planned, micros) in [(0, 10), (2, 30)] {
            let scheduling = Some(Effort { planned, ..Effort::default() });
            let activity = Activity { jobs: JobTally { started: 1, ..JobTally::default() }, scheduling };
            meter.settled(activity, Duration::from_micros(micros), evening);
        }
        drop(meter.time(&Request::Ping, Uid(7)));
        let figures = |it: Counters| {
            (
                it.jobs.started,
                it.cycles.micros.mean(),
                it.backfill_cycles.micros.mean(),
                it.requests_of_users.len(),
            )
        };
        assert_eq!(figures(meter.read(evening).0), (2, 20, 30, 1));
        assert_eq!(figures(meter.read(night).0), (0, 0, 0, 1));
        meter.reset(night);
        assert_eq!([meter.read(night).0, meter.read(night).1].map(figures), [(0, 0, 0, 0), (2, 20, 30, 1)]);
    }
}
