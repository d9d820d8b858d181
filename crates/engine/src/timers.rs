//! The moments at which the engine wants to be woken.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::{BatchId, JobId, NodeName, RequestKey, StepId, Supply, Timestamp};

const PULSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// A node's agent has been out of touch for too long.
    Silence(NodeName),
    /// So has the client of an allocation.
    Client(JobId),
    /// A step was told to stop, and some node has still not reported it.
    Stopping(StepId),
    /// Beats while any of those runs, so that the controller notices its own stalls.
    Pulse,
    /// A reservation begins or ends, or its jobs or nodes have changed.
    Reservation(drover_model::ReservationName),
    Job(JobId),
    /// A job reaches a part of its time limit that its owner wants to hear of.
    Mail(JobId),
    Trigger(u32),
    /// An ended job leaves memory.
    Forget(JobId),
    Step(StepId),
    Node(NodeName),
    /// A node that was taken out of service for a while returns to it.
    Resume(NodeName),
    /// A node that failed a launch takes jobs again.
    Pause(NodeName),
    /// A limit on calls of the site's programs lets more through.
    Calls,
    /// The limits that depend on time are looked at again.
    Limits,
    /// Running jobs are charged, and priorities worked out again.
    Usage,
    /// A job that was spared may now be preempted.
    Preemption,
    /// The scheduler goes on with its answer to some events.
    Answer,
    /// It takes its round a turn further.
    Round,
    /// The oldest keys of submissions are forgotten.
    Submissions,
    Key(RequestKey),
    /// A call for instances is repeated.
    Batch(BatchId),
    /// A kind of launch that was refused may be tried again.
    Setback(Supply),
    Budgets,
}

#[derive(Default)]
pub struct Timers {
    by_timer: BTreeMap<Timer, Timestamp>,
    by_time: BTreeSet<(Timestamp, Timer)>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, at: Option<Timestamp>) {
        if let Some(old) = self.by_timer.remove(&timer) {
            self.by_time.remove(&(old, timer.clone()));
        }
        if let Some(at) = at {
            self.by_timer.insert(timer.clone(), at);
            self.by_time.insert((at, timer));
        }
    }

    /// Sets it, unless it is set for sooner.
    pub fn hasten(&mut self, timer: Timer, at: Timestamp) {
        if self.by_timer.get(&timer).is_none_or(|&set| at < set) {
            self.set(timer, Some(at));
        }
    }

    pub fn is_set(&self, timer: &Timer) -> bool {
        self.by_timer.contains_key(timer)
    }

    /// Sets a timer that blames a peer for its silence.
    pub fn be_patient(&mut self, timer: Timer, now: Timestamp, patience: Duration) {
        self.set(timer, Some(now + patience));
        if !self.is_set(&Timer::Pulse) {
            self.pulse(now);
        }
    }

    pub fn pulse(&mut self, now: Timestamp) {
        let waiting = self.by_timer.range(..Timer::Pulse).next().is_some();
        self.set(Timer::Pulse, waiting.then_some(now + PULSE));
    }

    /// A late pulse means that the controller was not listening, so that time is not held against peers.
    pub fn excuse_stall(&mut self, now: Timestamp) {
        let Some(stall) = self.by_timer.get(&Timer::Pulse).map(|&due| now.since(due)) else { return };
        if stall > PULSE {
            let waits: Vec<_> =
                self.by_timer.range(..Timer::Pulse).map(|(timer, &at)| (timer.clone(), at)).collect();
            waits.into_iter().for_each(|(timer, at)| self.set(timer, Some(at + stall + PULSE)));
            self.pulse(now);
        }
    }

    /// Whether the controller has not been running when it should have been.
    pub fn are_overdue(&self, now: Timestamp) -> bool {
        self.next().is_some_and(|due| now.since(due) > PULSE)
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = &Timer> {
        self.by_time.iter().take_while(move |(at, _)| *at <= now).map(|(_, timer)| timer)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<Timer> {
        self.next().filter(|&at| at <= now)?;
        let (_, timer) = self.by_time.pop_first()?;
        self.by_timer.remove(&timer);
        Some(timer)
    }
}
