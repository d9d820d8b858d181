//! What the scheduler has yet to look at, and the passes or rounds in which it does.

use std::collections::BTreeSet;

use drover_model::{NodeName, Rule, Timestamp, Uid};
use drover_scheduler::{Cluster, Pass, Queue, Rank, Rounds, Start};

use crate::Engine;
use crate::throttle::Throttled;
use crate::timers::Timer;

/// While the nodes times the different demands that wait are no more than this, each event has a whole pass.
const LARGEST_PASS: usize = 4096;

pub struct Agenda {
    everything: bool,
    arrivals: BTreeSet<Rank>,
    /// The nodes that have more room.
    freed: BTreeSet<NodeName>,
    /// The users whose jobs have given something up.
    relieved: BTreeSet<Uid>,
    largest_pass: usize,
    rounds: Option<Box<Rounds>>,
    /// The queue is about to be built afresh, so no job need enter it.
    pub awaits_queue: bool,
    pub throttled: Throttled,
}

impl Default for Agenda {
    fn default() -> Self {
        let (everything, arrivals, freed, relieved, rounds, awaits_queue, throttled) = Default::default();
        Self {
            everything,
            arrivals,
            freed,
            relieved,
            largest_pass: LARGEST_PASS,
            rounds,
            awaits_queue,
            throttled,
        }
    }
}

impl Agenda {
    /// Something was freed, or a job that others were waiting behind has gone.
    pub fn reconsider_all(&mut self) {
        self.everything = true;
    }

    pub fn note_room_on(&mut self, node: &NodeName) {
        self.everything = true;
        self.freed.insert(node.clone());
    }

    pub fn note_relief_of(&mut self, user: Uid) {
        self.everything = true;
        self.relieved.insert(user);
    }

    pub fn note_arrival(&mut self, rank: Rank) {
        self.arrivals.insert(rank);
    }

    /// Promises were made to places in a queue that is gone.
    pub fn start_afresh(&mut self) {
        (self.everything, self.rounds, self.throttled) = (true, None, Throttled::default());
    }

    /// For when everything is to be reconsidered.
    pub fn forget_arrivals(&mut self) {
        self.arrivals.clear();
    }
}

impl Engine {
    /// Schedules in rounds from another size on: see `LARGEST_PASS`.
    pub fn with_largest_pass(mut self, size: usize) -> Self {
        self.agenda.largest_pass = size;
        self
    }

    /// Runs a pass if one is due, and says whether one was.
    pub(crate) fn schedule(&mut self) -> bool {
        self.review_agenda(true)
    }

    /// For a job that starts now or never, and so must preempt none.
    pub(crate) fn schedule_at_once(&mut self) {
        self.review_agenda(false);
        self.agenda.everything |= self.settings().preemption.by.is_some();
    }

    fn review_agenda(&mut self, may_wait: bool) -> bool {
        self.follow_policy();
        self.rerank();
        self.lift_accrual_bars();
        let everything = std::mem::take(&mut self.agenda.everything);
        if self.state.winding_down || (!everything && self.agenda.arrivals.is_empty()) {
            self.agenda.arrivals.clear();
            return false;
        }
        let first = self.agenda.arrivals.first().copied().filter(|_| !everything);
        let has_preempted = may_wait && self.preempt(first);
        let (arrivals, freed) =
            (std::mem::take(&mut self.agenda.arrivals), std::mem::take(&mut self.agenda.freed));
        let relieved = std::mem::take(&mut self.agenda.relieved);
        let is_stale = if self.needs_rounds() {
            let (cluster, queue) = (&self.state.cluster, &self.state.queue);
            let known = self.agenda.rounds.take().filter(|rounds| rounds.holds_for(cluster, queue));
            let mut rounds = known.unwrap_or_else(|| Box::new(Rounds::new(cluster, queue, self.now)));
            if everything || has_preempted {
                rounds.reconsider(freed.iter().filter_map(|name| cluster.find(name)));
            }
            rounds.lift_bars(&relieved);
            rounds.welcome(queue, arrivals);
            self.take_turn(rounds, !may_wait, Rounds::answer);
            false
        } else {
            // Rounds may have left jobs that could start anywhere in the queue.
            let had_rounds = self.agenda.rounds.take().is_some();
            self.run_pass(first.filter(|_| !has_preempted && !had_rounds))
        };
        // It has seen the changes that it made itself.
        self.agenda.everything = is_stale || has_preempted;
        self.agenda.arrivals.clear();
        self.resume_victims();
        self.retire_outgrown_nodes();
        true
    }

    /// Without backfill, a pass ends at the first job that must wait.
    fn needs_rounds(&self) -> bool {
        let (settings, size) =
            (self.settings(), self.state.cluster.hosts().len() * self.state.queue.groups());
        settings.backfill && !settings.policy.limits_stop_queue && size > self.agenda.largest_pass
    }

    /// Says whether its starts have made its plan stale.
    fn run_pass(&mut self, first: Option<Rank>) -> bool {
        let (mut pass, mut is_stale) = (Pass::new(&self.state.cluster, self.now, first), false);
        while let Some(start) = pass.next(&self.state.cluster, &self.state.queue) {
            let job = self.state.jobs[&start.job].clone();
            // It was planned for its soft limit, and is now expected to run to its hard one.
            is_stale |= start.backfilled && self.settings().backfill_rules.soft_time_min;
            // A job ahead that was promised a start may now be held by a limit.
            is_stale |= start.backfilled && self.settings().policy.enforces(Rule::Limits);
            self.start(job.clone(), start);
            // Places in line that were ahead of this one may have gone with it.
            is_stale |= job.request.partitions.len() > 1
                || !job.request.qos_choices.is_empty()
                || !job.request.resources.licenses.is_empty()
                || job.request.resources.ports.is_some()
                || self.state.throttle_reached(&job).is_some();
        }
        self.activity.passed(pass.effort(&self.state.queue));
        is_stale
    }

    /// Takes up what an earlier turn left.
    pub(crate) fn continue_rounds(&mut self, next: NextStart) {
        // Events that have come meanwhile go first.
        self.schedule();
        let Some(rounds) = self.agenda.rounds.take().filter(|_| !self.state.winding_down) else { return };
        if !rounds.holds_for(&self.state.cluster, &self.state.queue) {
            return self.agenda.reconsider_all();
        }
        self.take_turn(rounds, false, next);
    }

    fn take_turn(&mut self, mut rounds: Box<Rounds>, in_full: bool, next: NextStart) {
        rounds.begin_turn(in_full);
        while let Some(start) = next(&mut rounds, &self.state.cluster, &self.state.queue, self.now) {
            self.start(self.state.jobs[&start.job].clone(), start);
        }
        self.activity.passed(rounds.effort(&self.state.queue));
        // A stream of events must not put either off.
        rounds.answer_due(self.now).into_iter().for_each(|due| self.timers.hasten(Timer::Answer, due));
        rounds.round_due(self.now).into_iter().for_each(|due| self.timers.hasten(Timer::Round, due));
        self.agenda.rounds = Some(rounds);
    }
}

type NextStart = fn(&mut Rounds, &Cluster, &Queue, Timestamp) -> Option<Start>;
