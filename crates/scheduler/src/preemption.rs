//! Makes room for a job by displacing others.
//!
//! Every question is put to the placement code, about a copy of the cluster that the victims have left. Where
//! they need time to leave, the job takes a lien: it leaves the queue, and its room counts as taken.

mod occupants;
mod victims;

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use drover_model::{Forecast, Lien, PreemptBy, QosName, TimeLimit, Timestamp, Wait};

pub(crate) use self::occupants::Occupants;
pub use self::occupants::{Occupant, Tenure};
pub use self::victims::Victim;
use self::victims::{Quarry, prey, without};
use crate::pass::{cleared_to_start, start_on};
use crate::place::{Present, Seat, fits, place};
use crate::plan::Plan;
use crate::policy::Confinement;
use crate::reservations::{Lasting, Vacant};
use crate::window::Promised;
use crate::{Cluster, Demand, Queue, Rank, Start};

/// A job that preempts gets all the time that it asks for, and must keep out of reservations for that long.
const IN_FULL: Lasting = Lasting(TimeLimit::Unlimited);

/// A job, and those that give way to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Takeover {
    /// As it would start once they have.
    pub start: Start,
    pub victims: Vec<Victim>,
}

impl Takeover {
    /// When the last victim is told to end. `None` if none needs time to give way.
    pub fn due(&self, now: Timestamp) -> Option<Timestamp> {
        let end = |victim: &Victim| match victim.tenure {
            Tenure::Leaving(at) => Some(at),
            Tenure::Booting => None,
            _ if victim.stays() => None,
            Tenure::Running => Some(now + victim.grace_time),
            // One that is stopped gets no grace.
            Tenure::Suspended | Tenure::Yielded => Some(now),
        };
        self.victims.iter().filter_map(end).max()
    }
}

/// One walk down the queue, over the jobs that may preempt. It comes before the ordinary pass, which would else
/// start jobs only to have them displaced.
pub struct Raid {
    now: Timestamp,
    cursor: Bound<Rank>,
    /// The starts promised to the jobs ahead, less those that this QOS may displace.
    plan: Option<(Option<QosName>, Plan)>,
    quarry: Option<Quarry>,
    last_served: Option<Arc<Demand>>,
    /// Without backfill, the partitions in which a job waits that no other may pass.
    closed: BTreeSet<drover_model::PartitionName>,
    /// When a job that was spared for its youth will first be old enough.
    pub wake: Option<Timestamp>,
}

impl Raid {
    /// `first` is as for a `Pass`.
    pub fn new(cluster: &Cluster, now: Timestamp, first: Option<Rank>) -> Self {
        let first = first.filter(|_| cluster.config.settings.backfill);
        let cursor = first.map_or(Bound::Unbounded, Bound::Included);
        Self { now, cursor, plan: None, quarry: None, last_served: None, closed: BTreeSet::new(), wake: None }
    }

    /// Before asking again, the caller carries it out, which takes the job out of the queue.
    pub fn next(&mut self, cluster: &Cluster, queue: &Queue) -> Option<Takeover> {
        let settings = &cluster.config.settings;
        let is_strict = !settings.backfill && settings.preemption.by? == PreemptBy::Partition;
        for (&rank, demand) in queue.heads(self.cursor) {
            if !cluster.may_preempt_any(demand) || self.closed.contains(&demand.partition) {
                continue;
            }
            if let Err(barrier) = cluster.permit(demand) {
                self.closed.extend(cluster.stops_queue(&barrier).then(|| demand.partition.clone()));
                continue;
            }
            if let Some(takeover) = self.make_room(cluster, queue, rank, demand) {
                self.cursor = Bound::Included(rank);
                self.plan.take_if(|_| !takeover.victims.is_empty());
                return Some(takeover);
            }
            if is_strict && !demand.needs_reservation() && fits(cluster, demand, &Vacant) {
                self.closed.insert(demand.partition.clone());
            }
        }
        None
    }

    fn make_room(
        &mut self,
        cluster: &Cluster,
        queue: &Queue,
        rank: Rank,
        demand: &Arc<Demand>,
    ) -> Option<Takeover> {
        // Victims give up their ports and licences too, but a job loses its place only for its nodes.
        let reclaims = cluster.config.settings.preemption.reclaim_licenses;
        if cluster.lacks_ports(demand) || (!reclaims && cluster.lacking_license(demand).is_some()) {
            return None;
        }
        let now = self.now;
        let quarry = Quarry::of(self.quarry.take(), cluster, demand, rank.priority(), now);
        let quarry = self.quarry.insert(quarry);
        self.wake = quarry.wake.into_iter().chain(self.wake).min();
        // Planning is dear, and most jobs that wait would not fit whoever left.
        if self.last_served.take().is_none_or(|last| !Arc::ptr_eq(&last, demand)) {
            let cleared = quarry.cleared(cluster);
            start_in(cleared, rank, demand, |demand| place(cleared, demand, &IN_FULL))?;
        }

        let by_qos = cluster.config.settings.preemption.by == Some(PreemptBy::Qos);
        let qos = by_qos.then(|| demand.claimant.qos.clone());
        self.plan.take_if(|(planned_for, _)| *planned_for != qos);
        let (_, plan) = self.plan.get_or_insert_with(|| {
            let displaced = qos.as_ref().and_then(|name| cluster.accounts.qos.get(name));
            let mut plan = Plan::new(now);
            plan.overlooked = displaced.map(|qos| qos.preempts.clone()).unwrap_or_default();
            (qos, plan)
        });
        plan.extend(cluster, queue, Some(rank));
        let attempt =
            |cluster: &Cluster| start_in(cluster, rank, demand, |it| within(plan, cluster, it, now));
        let (start, victims) = quarry.take(cluster, demand, &attempt)?;
        let takeover = Takeover { start: Start { backfilled: !plan.is_empty(), ..start }, victims };
        // By the time that the victims' grace is over, a reservation may be too near.
        if let Some(due) = takeover.due(now).filter(|&due| due > now && !cluster.calendar.is_empty()) {
            let cleared = without(cluster, &prey(cluster, demand, rank.priority()));
            if Promised::by(&[&Plan::new(now)], now)
                .window(due, demand.time_limit)
                .place(&cleared, demand)
                .is_none()
            {
                self.quarry = None;
                return None;
            }
        }
        self.last_served = Some(demand.clone());
        Some(takeover)
    }
}

fn within(plan: &Plan, cluster: &Cluster, demand: &Demand, now: Timestamp) -> Option<Vec<Seat>> {
    Promised::by(&[plan], now)
        .window(now, demand.planned_limit(&cluster.config.settings))
        .place(cluster, demand)
}

/// The job's start on the seats that `find` gives it, if nothing else stands in its way.
fn start_in(
    cluster: &Cluster,
    rank: Rank,
    demand: &Arc<Demand>,
    find: impl FnOnce(&Demand) -> Option<Vec<Seat>>,
) -> Option<Start> {
    let demand = cleared_to_start(cluster, demand)?;
    let (seats, time_limit) = (find(&demand)?, demand.time_limit);
    start_on(cluster, rank, demand, &seats, time_limit, false)
}

/// The start of a job that had this lien, which `cluster` no longer counts: on the lien's nodes, or on any
/// others where it delays no job ahead.
pub fn redeem(
    cluster: &Cluster,
    queue: &Queue,
    rank: Rank,
    demand: Demand,
    lien: &Lien,
    now: Timestamp,
) -> Option<Start> {
    let (mut cluster, demand) = (cluster.clone(), Arc::new(demand));
    for &victim in &lien.victims {
        if cluster.occupants.get(victim).is_some_and(|it| it.tenure == Tenure::Yielded) {
            cluster.waive_stake(victim);
        }
    }
    let nodes = Confinement::Among(lien.shares.iter().map(|share| (share.node.clone(), 0u32)).collect());
    let confine = |part: &Demand| Demand { confinement: Some(Box::new(nodes.clone())), ..part.clone() };
    let at_home = |demand: &Demand| {
        let companions = demand.companions.iter().map(confine).collect();
        place(&cluster, &Demand { companions, ..confine(demand) }, &IN_FULL)
    };
    let elsewhere = |demand: &Demand| {
        place(&cluster, demand, &IN_FULL)?;
        let mut plan = Plan::new(now);
        plan.extend(&cluster, queue, Some(rank));
        within(&plan, &cluster, demand, now)
    };
    start_in(&cluster, rank, &demand, at_home).or_else(|| start_in(&cluster, rank, &demand, elsewhere))
}

/// The start that preemption would give a job that joined the queue at `rank`.
pub fn forecast_takeover(
    cluster: &Cluster,
    queue: &Queue,
    rank: Rank,
    demand: &Demand,
    now: Timestamp,
) -> Option<Forecast> {
    cluster.may_preempt_any(demand).then_some(())?;
    let takeover =
        Raid::new(cluster, now, None).make_room(cluster, queue, rank, &Arc::new(demand.clone()))?;
    let shares = || takeover.start.grants.iter().map(|grant| &grant.share);
    (!takeover.victims.is_empty()).then(|| Forecast {
        start: takeover.due(now).map_or(now, |due| due.max(now)),
        partition: demand.partition.clone(),
        nodes: shares().map(|share| share.node.clone()).collect(),
        cpus: shares().map(|share| share.cpus.len()).sum(),
        price: None,
    })
}

/// Whether there is room for the demand as things stand.
pub fn has_room(cluster: &Cluster, demand: &Demand) -> bool {
    fits(cluster, demand, &Present)
}

/// The job that is the last to come of age, among the first that would make room for the demand.
pub fn awaited_exemption(cluster: &Cluster, demand: &Demand, priority: u32, now: Timestamp) -> Option<Wait> {
    cluster.may_preempt_any(demand).then_some(())?;
    let mut prey = prey(cluster, demand, priority);
    prey.sort_by_key(|it| it.exempt_until);
    prey.last().filter(|last| last.exempt_until > now)?;
    let fits = |count: usize| has_room(&without(cluster, &prey[..count]), demand);
    let counts = Vec::from_iter(1..=prey.len());
    let last = prey.get(counts.partition_point(|&count| !fits(count))).filter(|it| it.exempt_until > now)?;
    let job = last.victims.first()?.job;
    Some(Wait::Exempt { job, until: last.exempt_until })
}
