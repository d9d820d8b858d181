//! A walk down a long queue that can be paused, and that passes quickly over jobs which are too large for the room
//! that there is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use drover_model::{PartitionName, Timestamp, Uid};

use crate::holes::Holes;
use crate::pass::{cleared_to_start, start_on};
use crate::plan::Plan;
use crate::window::Promised;
use crate::{Cluster, HostIndex, Queue, Rank, Start};

/// After so many jobs at the front that can be promised nothing, the rest of a partition is left to the last plan.
const MAX_UNPROMISED: u32 = 8;

/// The work that is left of a turn. The core reads no clock, so it counts: a unit is about the glance at one job.
#[derive(Clone, Copy, Default)]
pub(crate) struct Allowance(i64);

impl Allowance {
    /// About a third of a millisecond.
    pub const TURN: Self = Self(16_000);
    pub const ENDLESS: Self = Self(i64::MAX);
    pub const POLICY: usize = 60;
    pub const NARROW_TRY: usize = 200;
    pub const WIDE_TRY: usize = 2500;
    pub const START: usize = 1500;
    pub const PROMISE: usize = 8000;
    const SURVEYED_NODE: usize = 10;

    pub fn spend(&mut self, units: usize) {
        self.0 -= units as i64;
    }

    pub fn is_spent(self) -> bool {
        self.0 <= 0
    }
}

pub(crate) enum Outcome {
    Start(Rank, Start),
    Paused,
    Done,
}

/// How far the walk has got in one partition.
#[derive(Default)]
struct Line {
    is_closed: bool,
    unpromised: u32,
    holes: Option<Holes>,
    /// The work of the tries since they were surveyed. Once it equals a survey's, they are surveyed again.
    tried_since: usize,
}

pub(crate) struct Walk {
    cursor: Bound<Rank>,
    /// With these, the first job in line in each partition is tried on every node and promised a start, and the
    /// rest only on these. Without, all are tried on every node.
    hosts: Option<BTreeSet<HostIndex>>,
    front: Option<Plan>,
    lines: BTreeMap<PartitionName, Line>,
    /// The first job of each user that might have fitted, and that a limit or a licence kept out.
    pub barred: BTreeMap<Uid, Rank>,
    pub tried: u64,
}

impl Walk {
    pub fn over_all() -> Self {
        Self {
            cursor: Bound::Unbounded,
            hosts: None,
            front: None,
            lines: BTreeMap::new(),
            barred: BTreeMap::new(),
            tried: 0,
        }
    }

    pub fn over(hosts: BTreeSet<HostIndex>) -> Self {
        Self { hosts: Some(hosts), ..Self::over_all() }
    }

    pub fn into_hosts(self) -> Option<BTreeSet<HostIndex>> {
        self.hosts
    }

    pub fn front(&self) -> Option<&Plan> {
        self.front.as_ref()
    }

    pub fn into_front(self, now: Timestamp) -> Plan {
        self.front.unwrap_or_else(|| Plan::new(now))
    }

    /// The next job that can start without delaying a promise of `plans`, or one to a job that is first in line.
    /// `last_front` has those from an earlier walk.
    pub fn next(
        &mut self,
        cluster: &Cluster,
        queue: &Queue,
        plans: &[&Plan],
        last_front: &Plan,
        now: Timestamp,
        allowance: &mut Allowance,
    ) -> Outcome {
        let earlier = [plans, &[last_front]].concat();
        let mut heads =
            queue.heads_in(self.cursor, |name| self.lines.get(name).is_none_or(|it| !it.is_closed));
        while let Some(name) = heads.next_partition() {
            let line = self.lines.entry(name.clone()).or_default();
            let is_first = self.hosts.is_some()
                && line.unpromised < MAX_UNPROMISED
                && self.front.as_ref().is_none_or(|front| !front.serves(name));
            let front = if self.hosts.is_some() { self.front.as_ref() } else { Some(last_front) };
            let plans = [plans, front.as_slice()].concat();
            let only = self.hosts.as_ref().filter(|_| !is_first);
            let promised = |rank| Promised { plans: &plans, now, ahead_of: Some((rank, queue)), only };

            // The jobs of this partition that come before any other's.
            let mut candidate = None;
            for (&rank, head) in heads.run() {
                self.cursor = Bound::Included(rank);
                if allowance.is_spent() {
                    return Outcome::Paused;
                }
                if !is_first && line.holes.is_none() {
                    let holes = Holes::survey(cluster, name, only, promised(rank));
                    allowance.spend(holes.nodes * Allowance::SURVEYED_NODE);
                    let mut small_enough = queue.footprints(name).take_while({
                        let cpus = holes.cpus();
                        move |it| it.cpus <= cpus
                    });
                    line.is_closed = only.is_some() && !small_enough.any(|it| holes.may_take(it));
                    (line.holes, line.tried_since) = (Some(holes), 0);
                }
                let holes = line.holes.as_ref().filter(|_| !is_first);
                line.is_closed |= holes.is_some_and(|holes| holes.len() == 0);
                if line.is_closed {
                    break;
                }
                allowance.spend(1 + holes.map_or(0, |holes| holes.len() / 32));
                if holes.is_none_or(|holes| holes.may_take(&head.footprint)) {
                    allowance.spend(Allowance::POLICY);
                    candidate = cleared_to_start(cluster, &head.demand).map(|demand| (rank, head, demand));
                    if candidate.is_none() {
                        self.barred.entry(head.demand.user).or_insert(rank);
                    }
                }
                if candidate.is_some() {
                    break;
                }
            }
            if line.is_closed {
                heads.close();
            }
            let Some((rank, head, demand)) = candidate else { continue };

            let cost = if only.is_some() { Allowance::NARROW_TRY } else { Allowance::WIDE_TRY };
            allowance.spend(cost);
            (self.tried, line.tried_since) = (self.tried + 1, line.tried_since + cost);
            line.holes.take_if(|holes| line.tried_since >= holes.nodes * Allowance::SURVEYED_NODE);
            let passed = if self.hosts.is_some() { front.as_slice() } else { &plans };
            let is_backfill = passed.iter().any(|plan| plan.has_promise_ahead_of(rank));
            let start = promised(rank)
                .room_for(cluster, &demand)
                .and_then(|(seats, limit)| start_on(cluster, rank, demand, &seats, limit, is_backfill));
            if let Some(start) = start {
                allowance.spend(Allowance::START);
                return Outcome::Start(rank, start);
            }
            self.cursor = Bound::Excluded(rank);
            if let Some(freed) = self.hosts.as_ref().filter(|_| is_first) {
                // A start that it was promised can only come sooner by the nodes that were freed.
                let mut near = BTreeSet::from_iter(earlier.iter().flat_map(|plan| plan.hosts_of(rank.job)));
                allowance.spend(if near.is_empty() { Allowance::PROMISE } else { Allowance::START });
                let is_known = !near.is_empty();
                near.extend(freed);
                let front = self.front.get_or_insert_with(|| Plan::new(now));
                front.promise_first(cluster, queue, rank, &head.demand, is_known.then_some(&near));
                line.unpromised += 1;
            }
        }
        Outcome::Done
    }
}
