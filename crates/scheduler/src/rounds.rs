//! Scheduling where planning afresh at each event would take too long.
//!
//! An event is answered at once, by a walk that looks only at what the event changed: the first job in line in each
//! partition, jobs that fit on the nodes that were freed, and new jobs. These must keep every promise of the last plan.
//! Meanwhile a round makes the next plan and then tries every job on every node, a little at a time. So whatever an
//! event's walk misses is found by the next round.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Effort, Timestamp, Uid};

use crate::pass::{cleared_to_start, start_on};
use crate::plan::Plan;
use crate::walk::{Allowance, Outcome, Walk};
use crate::window::Promised;
use crate::{Cluster, HostIndex, Priorities, Queue, Rank, Start};

/// From the beginning of one round to that of the next.
const ROUND_INTERVAL: Duration = Duration::from_secs(1);
/// Between two turns of a round, so that it takes about a tenth of the engine's time.
const REST: Duration = Duration::from_millis(3);
/// Between turns that have started jobs, or that answer an event. Inputs are taken meanwhile.
const BREATH: Duration = Duration::from_millis(1);
/// More new jobs at once than this are left to the round.
const MAX_ARRIVALS: usize = 1024;
const MAX_RETRIES: usize = 16;

enum Round {
    Planning(Box<Plan>),
    Trying(Box<Walk>),
}

impl Round {
    fn draft(&self) -> Option<&Plan> {
        if let Self::Planning(draft) = self { Some(draft) } else { None }
    }
}

pub struct Rounds {
    /// Plans hold the places of hosts and of jobs, which these fix.
    layout: Arc<crate::cluster::Layout>,
    priorities: Arc<Priorities>,
    /// The last that was completed.
    plan: Plan,
    /// The promises to the first job in line in each partition, which each event's walk makes anew.
    front: Plan,
    answer: Option<Walk>,
    /// Jobs that are to be tried on every node: new ones, and those that a limit may no longer hold.
    hopefuls: BTreeSet<Rank>,
    /// See `Walk::barred`; and the first few of those, since others' jobs can hold them back too.
    barred: BTreeMap<Uid, Rank>,
    first_barred: Vec<Rank>,
    round: Option<Round>,
    /// Something has changed since the last round began.
    is_behind: bool,
    began: Timestamp,
    rests_until: Timestamp,
    allowance: Allowance,
    tried: u64,
}

impl Rounds {
    pub fn new(cluster: &Cluster, queue: &Queue, now: Timestamp) -> Self {
        let mut plan = Plan::new(now);
        plan.extend(cluster, queue, None);
        Self {
            layout: cluster.layout().clone(),
            priorities: queue.priorities().clone(),
            plan,
            front: Plan::new(now),
            answer: None,
            hopefuls: BTreeSet::new(),
            barred: BTreeMap::new(),
            first_barred: Vec::new(),
            round: Some(Round::Trying(Box::new(Walk::over_all()))),
            is_behind: false,
            began: now,
            rests_until: now,
            allowance: Allowance::default(),
            tried: 0,
        }
    }

    /// Whether the hosts and the jobs still have the places that they had.
    pub fn holds_for(&self, cluster: &Cluster, queue: &Queue) -> bool {
        Arc::ptr_eq(&self.layout, cluster.layout()) && Arc::ptr_eq(&self.priorities, queue.priorities())
    }

    /// Something has changed, and these hosts have more room for it.
    pub fn reconsider(&mut self, freed: impl Iterator<Item = HostIndex>) {
        let mut hosts = self.answer.take().and_then(Walk::into_hosts).unwrap_or_default();
        hosts.extend(freed);
        (self.answer, self.is_behind) = (Some(Walk::over(hosts)), true);
    }

    pub fn welcome(&mut self, queue: &Queue, arrivals: BTreeSet<Rank>) {
        // One that only joins its like changes nothing for now. Another may be the first in line.
        if arrivals.iter().any(|&rank| queue.head(rank).is_some()) {
            self.reconsider(std::iter::empty());
            self.hopefuls.extend(arrivals.iter().take(MAX_ARRIVALS));
        }
        self.is_behind |= !arrivals.is_empty();
    }

    /// These users' jobs have given up some of a limit or of a licence. What that held back may fit on other nodes
    /// than the ones that were freed, and must not lose its turn to a job that fits those.
    pub fn lift_bars(&mut self, users: &BTreeSet<Uid>) {
        if !users.is_empty() {
            self.hopefuls.extend(users.iter().filter_map(|user| self.barred.get(user)));
            self.hopefuls.extend(&self.first_barred);
        }
    }

    /// With `in_full`, events are answered to the end, however long that takes.
    pub fn begin_turn(&mut self, in_full: bool) {
        (self.allowance, self.tried) = (if in_full { Allowance::ENDLESS } else { Allowance::TURN }, 0);
    }

    /// The next job to start in answer to events. Before asking again, the caller gives it its nodes.
    pub fn answer(&mut self, cluster: &Cluster, queue: &Queue, now: Timestamp) -> Option<Start> {
        let mut found = None;
        if let Some(walk) = &mut self.answer {
            let plans =
                Vec::from_iter([&self.plan].into_iter().chain(self.round.as_ref().and_then(Round::draft)));
            let outcome = walk.next(cluster, queue, &plans, &self.front, now, &mut self.allowance);
            self.tried += std::mem::take(&mut walk.tried);
            match outcome {
                Outcome::Start(rank, start) => found = Some((rank, start)),
                Outcome::Paused => return None,
                Outcome::Done => self.front = self.answer.take()?.into_front(now),
            }
        }
        // The walk finds its job again if one of these goes first.
        while let Some(&rank) =
            self.hopefuls.first().filter(|it| found.as_ref().is_none_or(|(own, _)| *it < own))
        {
            if found.is_none() && self.allowance.is_spent() {
                return None;
            }
            if let Some(start) = self.try_everywhere(cluster, queue, rank, now) {
                return Some(start);
            }
            self.hopefuls.pop_first();
        }
        found.map(|(_, start)| start)
    }

    fn try_everywhere(
        &mut self,
        cluster: &Cluster,
        queue: &Queue,
        rank: Rank,
        now: Timestamp,
    ) -> Option<Start> {
        let head = queue.head(rank)?;
        self.allowance.spend(Allowance::POLICY);
        let Some(demand) = cleared_to_start(cluster, &head.demand) else {
            let first = self.barred.entry(head.demand.user).or_insert(rank);
            if rank < *first || queue.head(*first).is_none() {
                *first = rank;
            }
            return None;
        };
        self.tried += 1;
        self.allowance.spend(Allowance::WIDE_TRY);
        let front = self.answer.as_ref().and_then(Walk::front).unwrap_or(&self.front);
        let plans =
            Vec::from_iter([&self.plan, front].into_iter().chain(self.round.as_ref().and_then(Round::draft)));
        let promised = Promised { ahead_of: Some((rank, queue)), ..Promised::by(&plans, now) };
        let (seats, time_limit) = promised.room_for(cluster, &demand)?;
        start_on(cluster, rank, demand, &seats, time_limit, front.has_promise_ahead_of(rank))
    }

    /// Takes the round a turn further, if one is due, and gives the next job that it starts.
    pub fn go_on(&mut self, cluster: &Cluster, queue: &Queue, now: Timestamp) -> Option<Start> {
        if self.round.is_none() && self.is_behind {
            (self.round, self.is_behind, self.began) =
                (Some(Round::Planning(Box::new(Plan::new(now)))), false, now);
        }
        match self.round.as_mut()? {
            Round::Planning(draft) => {
                if draft.extend_within(cluster, queue, None, now, &mut self.allowance) {
                    self.plan = std::mem::replace(draft, Plan::new(now));
                    if self.front.began < self.plan.began {
                        self.front = Plan::new(now);
                    }
                    // The walk that follows tries them all.
                    if self.hopefuls.len() > MAX_ARRIVALS {
                        self.hopefuls.clear();
                    }
                    self.round = Some(Round::Trying(Box::new(Walk::over_all())));
                }
            }
            Round::Trying(walk) => {
                let latest = self.answer.as_ref().and_then(Walk::front);
                let plans = Vec::from_iter([&self.plan].into_iter().chain(latest));
                let outcome = walk.next(cluster, queue, &plans, &self.front, now, &mut self.allowance);
                self.tried += std::mem::take(&mut walk.tried);
                match outcome {
                    // The jobs behind those of the plan are owed promises first.
                    Outcome::Start(_, start)
                        if self.plan.hosts_of(start.job).next().is_none()
                            && self.plan.is_hollow(cluster, queue) =>
                    {
                        self.round = Some(Round::Planning(Box::new(Plan::new(now))));
                    }
                    Outcome::Start(_, start) => {
                        (self.is_behind, self.rests_until) = (true, now + BREATH);
                        return Some(start);
                    }
                    Outcome::Paused => {}
                    Outcome::Done => {
                        self.barred = std::mem::take(&mut walk.barred);
                        self.first_barred = self.barred.values().copied().collect();
                        self.first_barred.sort_unstable();
                        self.first_barred.truncate(MAX_RETRIES);
                        self.round = None;
                    }
                }
            }
        }
        if self.rests_until != now + BREATH {
            self.rests_until = now + REST;
        }
        None
    }

    /// When `go_on` has work.
    pub fn round_due(&self, now: Timestamp) -> Option<Timestamp> {
        let next = self.is_behind.then(|| self.began + ROUND_INTERVAL);
        let due = if self.round.is_some() { Some(self.rests_until) } else { next };
        due.map(|due| due.clamp(now + BREATH, now + ROUND_INTERVAL))
    }

    /// When `answer` has work.
    pub fn answer_due(&self, now: Timestamp) -> Option<Timestamp> {
        (self.answer.is_some() || !self.hopefuls.is_empty()).then_some(now + BREATH)
    }

    pub fn effort(&self, queue: &Queue) -> Effort {
        Effort {
            tried: self.tried,
            planned: self.plan.starts().count() as u64,
            queued: queue.places() as u64,
        }
    }
}
