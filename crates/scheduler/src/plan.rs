//! The future as the scheduler expects it: when running jobs end, and when waiting ones start.
//!
//! A moment of the plan may lie in the past. It then stands for the instant, about to come, when the jobs that were
//! due to end by then have gone. So a promise that is late counts only on the jobs that it always did. If it counted
//! on each that fell due since, what is free would be given away again and again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Cost, Forecast, JobId, PartitionName, Timestamp};

use crate::licenses::Lease;
use crate::load::Load;
use crate::place::{Emptied, Seat, fits, needs};
use crate::promises::Quotas;
use crate::replace::in_time;
use crate::shortlist::{Shortlist, shortlist};
use crate::walk::Allowance;
use crate::window::Promised;
use crate::zones::{Heed, Reach, common_zone};
use crate::{Cluster, Demand, Holding, HostIndex, Queue, Rank, Readiness};

/// A job with no time limit is expected to end this far ahead, so that those behind it still get
/// a place in the plan.
const HORIZON: Duration = Duration::from_secs(365 * 24 * 3600);
/// Of the moments when resources come free, this many are each tried as a start. Later ones are
/// sampled ever more thinly, which bounds the search and can only make a plan later, never unsafe.
const EXACT_TRIES: usize = 32;
const MOMENT: Duration = Duration::from_millis(1);
/// The plan's first moment, at which even the most overdue job is still there.
pub(crate) const PRESENT: Timestamp = Timestamp(0);

pub(crate) struct Booking {
    /// Of the job that it is for.
    pub rank: Rank,
    pub from: Timestamp,
    pub until: Timestamp,
    pub load: Load,
}

/// When a moment of a plan is expected to come.
pub(crate) fn time_of(moment: Timestamp, now: Timestamp) -> Timestamp {
    if moment == PRESENT { now } else { moment.max(now + MOMENT) }
}

/// Starts promised to waiting jobs, made in order of priority.
pub(crate) struct Plan {
    pub began: Timestamp,
    now: Timestamp,
    bookings: BTreeMap<HostIndex, Vec<Booking>>,
    /// The hosts of each job's first booking.
    hosts: BTreeMap<JobId, Vec<HostIndex>>,
    leases: Vec<(Rank, Lease)>,
    /// The first place in line that has a booking or a lease.
    first: Option<Rank>,
    /// The last start promised to each demand, or `None` if no start can be.
    latest: BTreeMap<Arc<Demand>, Option<Timestamp>>,
    considered: Bound<Rank>,
    /// The next job of each group that is still worth planning. Walking the queue by groups passes
    /// over any number of jobs that can be promised nothing.
    followers: BTreeMap<Rank, Arc<Demand>>,
    promised: BTreeMap<JobId, Forecast>,
    /// Of every promise. An array's record may have several.
    starts: Vec<Timestamp>,
    quotas: Quotas,
    /// Nothing is kept for a job that would start after this.
    limit: Timestamp,
    /// Partitions whose first job in line has been provided for.
    served: BTreeSet<PartitionName>,
    /// Jobs of these are promised nothing, since the job that the plan is for may displace them.
    pub overlooked: BTreeSet<drover_model::QosName>,
}

impl Plan {
    pub fn new(now: Timestamp) -> Self {
        let (bookings, hosts, leases, first, latest, followers, promised, served) = Default::default();
        let (starts, quotas, limit) = (Vec::new(), Quotas::default(), Timestamp::MAX);
        Self {
            began: now,
            now,
            bookings,
            hosts,
            leases,
            first,
            latest,
            considered: Bound::Unbounded,
            followers,
            promised,
            starts,
            quotas,
            limit,
            overlooked: BTreeSet::new(),
            served,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub fn time_of(&self, moment: Timestamp) -> Timestamp {
        time_of(moment, self.now)
    }

    /// The moment at which a job is expected to end. It is in the past if the job is overdue.
    pub fn end_at(&self, expires: Option<Timestamp>) -> Timestamp {
        expires.unwrap_or(self.began + HORIZON).max(PRESENT + MOMENT)
    }

    /// Whether it stopped at the site's depth, and most of its jobs have since left the queue.
    pub fn is_hollow(&self, cluster: &Cluster, queue: &Queue) -> bool {
        self.starts.len() >= cluster.config.settings.backfill_depth as usize
            && 2 * self.hosts.keys().filter(|&&job| queue.has(job)).count() < self.hosts.len()
    }

    pub fn has_promise_ahead_of(&self, rank: Rank) -> bool {
        self.first.is_some_and(|first| first < rank)
    }

    pub fn starts(&self) -> impl Iterator<Item = Timestamp> {
        self.starts.iter().copied()
    }

    pub fn bookings_on(&self, index: HostIndex) -> &[Booking] {
        self.bookings.get(&index).map_or(&[], Vec::as_slice)
    }

    pub fn leases(&self) -> &[(Rank, Lease)] {
        &self.leases
    }

    pub fn hosts_of(&self, job: JobId) -> impl Iterator<Item = HostIndex> {
        self.hosts.get(&job).into_iter().flatten().copied()
    }

    /// Whether the partition's first job in line has been provided for.
    pub fn serves(&self, partition: &PartitionName) -> bool {
        self.served.contains(partition)
    }

    fn keep_within_window(&mut self, cluster: &Cluster) {
        let window = cluster.config.settings.backfill_rules.window;
        self.limit = window.map_or(Timestamp::MAX, |window| self.now + window);
    }

    /// Promises a start to each waiting job ahead of `rank`, as far as the site's depth allows, and
    /// beyond that to the first of each partition, which would otherwise starve.
    pub fn extend(&mut self, cluster: &Cluster, queue: &Queue, rank: Option<Rank>) {
        self.extend_within(cluster, queue, rank, self.now, &mut { Allowance::ENDLESS });
    }

    /// The same, until the allowance is spent. Says whether it got to the end.
    pub fn extend_within(
        &mut self,
        cluster: &Cluster,
        queue: &Queue,
        rank: Option<Rank>,
        now: Timestamp,
        allowance: &mut Allowance,
    ) -> bool {
        let depth = cluster.config.settings.backfill_depth as usize;
        self.now = now;
        self.keep_within_window(cluster);
        while !allowance.is_spent() {
            let is_open = |name: &PartitionName| self.starts.len() < depth || !self.served.contains(name);
            let head =
                queue.heads_in(self.considered, is_open).next().map(|(rank, head)| (rank, &head.demand));
            let next = head.into_iter().chain(self.followers.first_key_value());
            let next = next.min_by_key(|(ahead, _)| **ahead).map(|(ahead, demand)| (*ahead, demand.clone()));
            let Some((ahead, demand)) = next.filter(|(ahead, _)| rank.is_none_or(|rank| *ahead < rank))
            else {
                return true;
            };
            allowance.spend(Allowance::POLICY);
            self.considered = Bound::Excluded(ahead);
            self.followers.remove(&ahead);
            if self.overlooked.contains(&demand.claimant.qos) {
                continue;
            }
            // Jobs in a reservation go first, and must not use up what is owed to the first of the others.
            let is_reserved = demand.needs_reservation();
            if (self.starts.len() >= depth && (is_reserved || self.served.contains(&demand.partition)))
                || cluster.awaited_reservation(&demand).is_some()
            {
                continue;
            }
            // A job that waits in several partitions is promised the first.
            let is_placed = self.promised.contains_key(&ahead.job) || queue.demand(ahead).is_none();
            if !is_placed && rank.is_none_or(|rank| rank.job != ahead.job) {
                let made = self.starts.len();
                let room = depth.saturating_sub(made).max(1);
                let promise = self.promise(cluster, queue, ahead, &demand, room, None);
                allowance.spend(Allowance::POLICY + Allowance::PROMISE * (self.starts.len() - made));
                let Some(promise) = promise else { continue };
                self.served.extend((!is_reserved).then(|| demand.partition.clone()));
                self.promised.insert(ahead.job, promise);
            }
            self.followers.extend(queue.first_of(&demand, self.considered).map(|next| (next, demand)));
        }
        false
    }

    /// Promises one start to a job that is first in line, on the `near` hosts if those will do.
    pub fn promise_first(
        &mut self,
        cluster: &Cluster,
        queue: &Queue,
        rank: Rank,
        demand: &Arc<Demand>,
        near: Option<&BTreeSet<HostIndex>>,
    ) {
        self.keep_within_window(cluster);
        if !self.hosts.contains_key(&rank.job)
            && cluster.awaited_reservation(demand).is_none()
            && self.promise(cluster, queue, rank, demand, 1, near).is_some()
            && !demand.needs_reservation()
        {
            self.served.insert(demand.partition.clone());
        }
    }

    /// Books a job, or the first tasks of an array, as far as the site's rules allow. Gives the first booking.
    fn promise(
        &mut self,
        cluster: &Cluster,
        queue: &Queue,
        rank: Rank,
        demand: &Arc<Demand>,
        room: usize,
        near: Option<&BTreeSet<HostIndex>>,
    ) -> Option<Forecast> {
        let settings = &cluster.config.settings;
        let job = queue.petition(rank).filter(|job| job.deserves_promise(cluster, rank, demand, self.now))?;
        let tasks = if job.tasks > 1 { job.tasks.min(settings.backfill_rules.per_array) } else { 1 };
        let mut first = None;
        for _ in 0..room.min(tasks as usize) {
            let has_room = self.quotas.have_room(cluster, demand);
            let Some(promise) = has_room.then(|| self.book(cluster, rank, demand, near)).flatten() else {
                break;
            };
            self.quotas.count(cluster, demand);
            self.starts.push(promise.start);
            first.get_or_insert(promise);
        }
        first
    }

    fn add(&mut self, host: HostIndex, booking: Booking) {
        self.first.get_or_insert(booking.rank);
        self.bookings.entry(host).or_default().push(booking);
    }

    /// Keeps whole nodes for a job that is first in line, until enough have been replaced or can be launched.
    fn set_aside(&mut self, cluster: &Cluster, rank: Rank, demand: &Demand) {
        if self.served.contains(&demand.partition) {
            return;
        }
        for seat in in_time(cluster, demand).into_iter().flatten() {
            self.add(seat.host, Booking { rank, from: PRESENT, until: Timestamp::MAX, load: Load::full() });
            self.served.insert(demand.partition.clone());
        }
    }

    /// Keeps licences for a job that waits for them. It holds up no node meanwhile, and so is
    /// promised no start.
    fn lease_ahead(&mut self, cluster: &Cluster, rank: Rank, demand: &Demand) {
        let depth = cluster.config.settings.backfill_depth as usize;
        if self.leases.len() >= depth || !fits(cluster, demand, &Emptied) {
            return;
        }
        let mut ends = self.lease_ends(cluster);
        ends.sort_unstable();
        ends.dedup();
        let tries = ends.iter().take(EXACT_TRIES).chain(ends.last());
        let length = demand.planned_limit(&cluster.config.settings);
        let mut tries = tries.copied().filter(|&at| self.time_of(at) <= self.limit);
        let plans = [&*self];
        let window = |at| Promised::by(&plans, self.now).window_at(at, length);
        if let Some(start) = tries.find(|&at| window(at).has_licenses(cluster, demand)) {
            self.lease(rank, demand, start, window(start).until);
        }
    }

    fn lease(&mut self, rank: Rank, demand: &Demand, from: Timestamp, until: Timestamp) {
        let licenses: Vec<_> = demand.licenses().cloned().collect();
        if !licenses.is_empty() {
            self.first.get_or_insert(rank);
            self.leases.push((rank, Lease { from, until: Some(until), licenses }));
        }
    }

    fn lease_ends(&self, cluster: &Cluster) -> Vec<Timestamp> {
        let leases = cluster.leases().chain(self.leases.iter().map(|(_, lease)| lease));
        leases.map(|lease| self.end_at(lease.until)).filter(|&end| end < Timestamp::MAX).collect()
    }

    fn book(
        &mut self,
        cluster: &Cluster,
        rank: Rank,
        demand: &Arc<Demand>,
        near: Option<&BTreeSet<HostIndex>>,
    ) -> Option<Forecast> {
        let demand = &cluster.permit(demand).ok()?;
        let floor = match self.latest.get(demand) {
            Some(latest) => *latest,
            None if cluster.lacks_ports(demand) => None,
            None if cluster.lacking_license(demand).is_some() => {
                self.lease_ahead(cluster, rank, demand);
                None
            }
            None if fits(cluster, demand, &Emptied) => Some(PRESENT),
            None => {
                self.set_aside(cluster, rank, demand);
                None
            }
        };
        let found = floor.and_then(|floor| {
            let among =
                |only| self.earliest(cluster, demand, floor, Some(&shortlist(cluster, demand, only, self)?));
            let likely = near.and_then(|near| among(Some(near))).or_else(|| among(None));
            likely.or_else(|| self.earliest(cluster, demand, floor, None))
        });
        self.latest.insert(demand.clone(), found.as_ref().map(|(start, _)| *start));
        let (from, seats) = found?;
        let start = self.time_of(from);
        let length = demand.planned_limit(&cluster.config.settings);
        let plans = [&*self];
        let window = Promised::by(&plans, self.now).window_at(from, length);
        let (until, loads) = (window.until, needs(cluster, demand, &seats, &window));
        let cpus = loads.iter().map(|load| load.cpus).fold(0, u32::saturating_add);
        let price = hourly_price(cluster, demand, &seats, &loads);
        if start > self.limit {
            return Some(Forecast {
                start,
                partition: demand.partition.clone(),
                nodes: Vec::new(),
                cpus,
                price,
            });
        }
        for (seat, load) in seats.iter().zip(loads) {
            self.add(seat.host, Booking { rank, from, until, load: load.unpinned() });
        }
        self.hosts.entry(rank.job).or_insert_with(|| seats.iter().map(|seat| seat.host).collect());
        self.lease(rank, demand, from, until);
        let nodes = seats.iter().map(|seat| cluster.host(seat.host).node.name.clone()).collect();
        Some(Forecast { start, partition: demand.partition.clone(), nodes, cpus, price })
    }

    fn earliest(
        &self,
        cluster: &Cluster,
        demand: &Demand,
        floor: Timestamp,
        shortlist: Option<&Shortlist>,
    ) -> Option<(Timestamp, Vec<Seat>)> {
        let soonest = shortlist.map(|it| it.not_before).filter(|&at| at != PRESENT);
        let floor = floor.max(soonest.map_or(PRESENT, |at| self.end_at(Some(at)).min(self.end_at(None))));
        let (mut moments, only) = (vec![floor], shortlist.map(|it| &it.hosts));
        for index in demand.parts().flat_map(|part| cluster.search(&part.partition, only, |_| true)) {
            let host = cluster.host(index);
            if host.readiness != Readiness::Unavailable {
                moments.extend((host.readiness == Readiness::Returning).then_some(self.now + MOMENT));
                moments.extend(host.holders().map(|tenant| self.end_at(tenant.expires)));
                moments.extend(self.bookings_on(index).iter().map(|booking| booking.until));
            }
        }
        if demand.licenses().next().is_some() {
            moments.extend(self.lease_ends(cluster));
        }
        moments.extend(cluster.calendar.moments().filter(|&moment| moment > self.now));
        moments.retain(|&moment| floor <= moment && moment < Timestamp::MAX);
        let length = demand.planned_limit(&cluster.config.settings);
        moments.sort_unstable();
        moments.dedup();
        let (plans, exact_tries) = ([self], if shortlist.is_some() { 1 } else { EXACT_TRIES });
        let promised = Promised { only, ..Promised::by(&plans, self.now) };
        let fits = |position: usize| {
            let start = *moments.get(position)?;
            promised.window_at(start, length).place(cluster, demand).map(|seats| (start, seats))
        };
        let (mut failed, mut position, mut stride) = (0, 0, 1);
        let mut found = loop {
            if let Some(found) = fits(position) {
                break found;
            }
            if position + 1 >= moments.len() {
                return None;
            }
            stride = if position < exact_tries { 1 } else { stride * 2 };
            (failed, position) = (position, (position + stride).min(moments.len() - 1));
        };
        while position - failed > 1 {
            let middle = usize::midpoint(failed, position);
            match fits(middle) {
                Some(earlier) => (found, position) = (earlier, middle),
                None => failed = middle,
            }
        }
        Some(found)
    }
}

/// `None` if no seat is on a cloud node.
fn hourly_price(cluster: &Cluster, demand: &Demand, seats: &[Seat], loads: &[Load]) -> Option<Cost> {
    let reach = Reach {
        zone: common_zone(cluster, seats, Heed::All)?,
        launches: 1,
        heed: Heed::All,
        is_lavish: false,
        is_hasty: false,
    };
    let prices = seats.iter().zip(loads).filter_map(|(seat, load)| {
        let host = cluster.host(seat.host);
        let machine = match seat.shape {
            Some(shape) => reach.source(&host.shapes[shape])?.price,
            None => host.node.power.instance()?.price,
        };
        let exclusive = demand.parts().nth(seat.part)?.exclusive;
        let holding = Holding { cpus: load.cpus, memory: load.memory, gres: &load.gres, exclusive };
        Some(holding.price(machine, seat.hardware(cluster), &cluster.config.settings))
    });
    prices.reduce(std::ops::Add::add)
}

/// The expected start of each job near the front of the queue.
pub fn forecast(cluster: &Cluster, queue: &Queue, now: Timestamp) -> BTreeMap<JobId, Forecast> {
    let mut plan = Plan::new(now);
    plan.extend(cluster, queue, None);
    plan.promised
}

/// The expected start of a job that would join the queue at `rank`.
pub fn forecast_one(
    cluster: &Cluster,
    queue: &Queue,
    rank: Rank,
    demand: Demand,
    now: Timestamp,
) -> Option<Forecast> {
    let mut plan = Plan::new(now);
    plan.extend(cluster, queue, Some(rank));
    plan.limit = Timestamp::MAX;
    plan.book(cluster, rank, &Arc::new(demand), None)
}
