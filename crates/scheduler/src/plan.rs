//! The future as the scheduler expects it: when running jobs end, and when waiting ones start.
//!
//! A moment of the plan may lie in the past. It then stands for the instant, about to come, when the jobs that were
//! due to end by then have gone. So a promise that is late counts only on the jobs that it always did. If it counted
//! on each that fell due since, what is free would be given away again and again.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Cost, Forecast, JobId, PartitionName, TimeLimit, Timestamp};

use crate::licenses::{self, Lease};
use crate::load::Load;
use crate::place::{Emptied, Outlook, Present, Seat, needs, place};
use crate::promises::Quotas;
use crate::replace::in_time;
use crate::reservations::When;
use crate::zones::{Heed, Reach, common_zone};
use crate::{Cluster, Demand, Holding, Host, HostIndex, Queue, Rank, Readiness, Tenant};

/// A job with no time limit is expected to end this far ahead, so that those behind it still get
/// a place in the plan.
const HORIZON: Duration = Duration::from_secs(365 * 24 * 3600);
/// Of the moments when resources come free, this many are each tried as a start. Later ones are
/// sampled ever more thinly, which bounds the search and can only make a plan later, never unsafe.
const EXACT_TRIES: usize = 32;
const MOMENT: Duration = Duration::from_millis(1);
/// The plan's first moment, at which even the most overdue job is still there.
const PRESENT: Timestamp = Timestamp(0);

struct Booking {
    from: Timestamp,
    until: Timestamp,
    load: Load,
}

/// Starts promised to waiting jobs, made in order of priority.
pub(crate) struct Plan {
    now: Timestamp,
    bookings: BTreeMap<HostIndex, Vec<Booking>>,
    leases: Vec<Lease>,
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

/// The nodes at their fullest between two moments.
pub(crate) struct Window<'a> {
    plan: &'a Plan,
    from: Timestamp,
    until: Timestamp,
    limit: TimeLimit,
}

impl Outlook for Window<'_> {
    fn when(&self) -> When {
        When::From(self.plan.time_of(self.from), self.limit)
    }

    fn load<'a>(&self, index: HostIndex, host: &'a Host) -> Cow<'a, Load> {
        let tenants_at = |moment| {
            if moment == PRESENT {
                return Present.load(index, host);
            }
            let staying = host.holders().filter(|tenant| self.plan.end_of(tenant) > moment);
            Cow::Owned(Load::of(staying))
        };
        let Some(bookings) = self.plan.bookings.get(&index) else { return tenants_at(self.from) };
        // Load rises only when a booking begins.
        let rises =
            bookings.iter().map(|booking| booking.from).filter(|&at| self.from < at && at < self.until);
        let mut peak = Load::default();
        for moment in rises.chain([self.from]) {
            let mut load = tenants_at(moment);
            let current = bookings.iter().filter(|booking| booking.from <= moment && moment < booking.until);
            current.for_each(|booking| load.to_mut().add(&booking.load));
            peak.cover(&load);
        }
        Cow::Owned(peak)
    }
}

impl Window<'_> {
    /// The demand's nodes, if it can have them and its licences throughout.
    pub fn place(&self, cluster: &Cluster, demand: &Demand) -> Option<Vec<Seat>> {
        self.has_licenses(cluster, demand).then(|| place(cluster, demand, self))?
    }

    fn has_licenses(&self, cluster: &Cluster, demand: &Demand) -> bool {
        let plan = self.plan;
        let rises =
            plan.leases.iter().map(|lease| lease.from).filter(|&at| self.from < at && at < self.until);
        demand.licenses().next().is_none()
            || rises.chain([self.from]).all(|moment| {
                let taken = |name: &str| {
                    let leases = cluster.leases().chain(&plan.leases);
                    let current =
                        leases.filter(|lease| lease.from <= moment && moment < plan.end_at(lease.until));
                    let kept = cluster.licenses_kept_from(demand, name, self.when());
                    licenses::count(current.flat_map(|lease| &lease.licenses), name).saturating_add(kept)
                };
                cluster.lacking_beside(demand, taken).is_none()
            })
    }
}

impl Plan {
    pub fn new(now: Timestamp) -> Self {
        let (bookings, leases, latest, followers, promised, served) = Default::default();
        let (starts, quotas, limit) = (Vec::new(), Quotas::default(), Timestamp::MAX);
        Self {
            now,
            bookings,
            leases,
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
        self.bookings.is_empty() && self.leases.is_empty()
    }

    pub fn promise_count(&self) -> usize {
        self.starts.len()
    }

    pub fn window(&self, start: Timestamp, limit: TimeLimit) -> Window<'_> {
        self.window_at(if start <= self.now { PRESENT } else { start }, limit)
    }

    fn window_at(&self, from: Timestamp, limit: TimeLimit) -> Window<'_> {
        let until = limit.duration().map_or(Timestamp::MAX, |limit| self.time_of(from) + limit);
        Window { plan: self, from, limit, until }
    }

    /// When a moment of the plan is expected to come.
    fn time_of(&self, moment: Timestamp) -> Timestamp {
        if moment == PRESENT { self.now } else { moment.max(self.now + MOMENT) }
    }

    /// Time limits that end a job just before some booking or reservation begins, longest first.
    pub fn gaps(&self, cluster: &Cluster) -> impl Iterator<Item = TimeLimit> + use<> {
        let starts = self.starts.iter().copied().chain(cluster.calendar.next_starts());
        let starts = starts.map(|start| start.since(self.now).as_secs() / 60);
        let minutes: BTreeSet<u32> = starts.filter_map(|minutes| minutes.try_into().ok()).collect();
        minutes.into_iter().rev().filter(|&minutes| minutes > 0).map(TimeLimit::Minutes)
    }

    /// Promises a start to each waiting job ahead of `rank`, as far as the site's depth allows, and
    /// beyond that to the first of each partition, which would otherwise starve.
    pub fn extend(&mut self, cluster: &Cluster, queue: &Queue, rank: Option<Rank>) {
        let depth = cluster.config.settings.backfill_depth as usize;
        let window = cluster.config.settings.backfill_rules.window;
        self.limit = window.map_or(Timestamp::MAX, |window| self.now + window);
        while self.starts.len() < depth || self.served.len() < cluster.config.partitions.len() {
            let next =
                queue.heads(self.considered).next().into_iter().chain(self.followers.first_key_value());
            let next = next.min_by_key(|(ahead, _)| **ahead).map(|(ahead, demand)| (*ahead, demand.clone()));
            let Some((ahead, demand)) = next.filter(|(ahead, _)| rank.is_none_or(|rank| *ahead < rank))
            else {
                return;
            };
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
                let Some(promise) = self.promise(cluster, queue, ahead, &demand) else { continue };
                self.served.extend((!is_reserved).then(|| demand.partition.clone()));
                self.promised.insert(ahead.job, promise);
            }
            self.followers.extend(queue.first_of(&demand, self.considered).map(|next| (next, demand)));
        }
    }

    /// Books a job, or the first tasks of an array, as far as the site's rules allow. Gives the first booking.
    fn promise(
        &mut self,
        cluster: &Cluster,
        queue: &Queue,
        rank: Rank,
        demand: &Arc<Demand>,
    ) -> Option<Forecast> {
        let settings = &cluster.config.settings;
        let job = queue.petition(rank).filter(|job| job.deserves_promise(cluster, rank, demand, self.now))?;
        let room = (settings.backfill_depth as usize).saturating_sub(self.starts.len()).max(1);
        let tasks = if job.tasks > 1 { job.tasks.min(settings.backfill_rules.per_array) } else { 1 };
        let mut first = None;
        for _ in 0..room.min(tasks as usize) {
            let has_room = self.quotas.have_room(cluster, demand);
            let Some(promise) = has_room.then(|| self.book(cluster, demand)).flatten() else { break };
            self.quotas.count(cluster, demand);
            self.starts.push(promise.start);
            first.get_or_insert(promise);
        }
        first
    }

    /// Keeps whole nodes for a job that is first in line, until enough have been replaced or can be launched.
    fn set_aside(&mut self, cluster: &Cluster, demand: &Demand) {
        if self.served.contains(&demand.partition) {
            return;
        }
        for seat in in_time(cluster, demand).into_iter().flatten() {
            let booking = Booking { from: PRESENT, until: Timestamp::MAX, load: Load::full() };
            self.bookings.entry(seat.host).or_default().push(booking);
            self.served.insert(demand.partition.clone());
        }
    }

    /// Keeps licences for a job that waits for them. It holds up no node meanwhile, and so is
    /// promised no start.
    fn lease_ahead(&mut self, cluster: &Cluster, demand: &Demand) {
        let depth = cluster.config.settings.backfill_depth as usize;
        if self.leases.len() >= depth || place(cluster, demand, &Emptied).is_none() {
            return;
        }
        let mut ends = self.lease_ends(cluster);
        ends.sort_unstable();
        ends.dedup();
        let tries = ends.iter().take(EXACT_TRIES).chain(ends.last());
        let length = demand.planned_limit(&cluster.config.settings);
        let mut tries = tries.copied().filter(|&at| self.time_of(at) <= self.limit);
        let start = tries.find(|&at| self.window_at(at, length).has_licenses(cluster, demand));
        start.into_iter().for_each(|start| self.lease(demand, start, length));
    }

    fn lease(&mut self, demand: &Demand, from: Timestamp, length: TimeLimit) {
        let licenses: Vec<_> = demand.licenses().cloned().collect();
        let until = Some(self.window_at(from, length).until);
        self.leases.extend((!licenses.is_empty()).then_some(Lease { from, until, licenses }));
    }

    fn lease_ends(&self, cluster: &Cluster) -> Vec<Timestamp> {
        let ends = cluster.leases().chain(&self.leases).map(|lease| self.end_at(lease.until));
        ends.filter(|&end| end < Timestamp::MAX).collect()
    }

    fn book(&mut self, cluster: &Cluster, demand: &Arc<Demand>) -> Option<Forecast> {
        let demand = &cluster.permit(demand).ok()?;
        let floor = match self.latest.get(demand) {
            Some(latest) => *latest,
            None if cluster.lacks_ports(demand) => None,
            None if cluster.lacking_license(demand).is_some() => {
                self.lease_ahead(cluster, demand);
                None
            }
            None if place(cluster, demand, &Emptied).is_some() => Some(PRESENT),
            None => {
                self.set_aside(cluster, demand);
                None
            }
        };
        let found = floor.and_then(|floor| self.earliest(cluster, demand, floor));
        self.latest.insert(demand.clone(), found.as_ref().map(|(start, _)| *start));
        let (from, seats) = found?;
        let start = self.time_of(from);
        let length = demand.planned_limit(&cluster.config.settings);
        let window = self.window_at(from, length);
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
            self.bookings.entry(seat.host).or_default().push(Booking { from, until, load: load.unpinned() });
        }
        self.lease(demand, from, length);
        let nodes = seats.iter().map(|seat| cluster.host(seat.host).node.name.clone()).collect();
        Some(Forecast { start, partition: demand.partition.clone(), nodes, cpus, price })
    }

    fn earliest(
        &self,
        cluster: &Cluster,
        demand: &Demand,
        floor: Timestamp,
    ) -> Option<(Timestamp, Vec<Seat>)> {
        let mut moments = vec![floor];
        for &index in demand.parts().flat_map(|part| cluster.members(&part.partition)) {
            let host = cluster.host(index);
            if host.readiness != Readiness::Unavailable {
                moments.extend((host.readiness == Readiness::Returning).then_some(self.now + MOMENT));
                moments.extend(host.holders().map(|tenant| self.end_of(tenant)));
                moments.extend(self.bookings.get(&index).into_iter().flatten().map(|booking| booking.until));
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
        let fits = |position: usize| {
            let start = moments[position];
            self.window_at(start, length).place(cluster, demand).map(|seats| (start, seats))
        };
        let (mut failed, mut position, mut stride) = (0, 0, 1);
        let mut found = loop {
            if let Some(found) = fits(position) {
                break found;
            }
            if position + 1 == moments.len() {
                return None;
            }
            stride = if position < EXACT_TRIES { 1 } else { stride * 2 };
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

    fn end_of(&self, tenant: &Tenant) -> Timestamp {
        self.end_at(tenant.expires)
    }

    /// In the past if the job is overdue.
    fn end_at(&self, expires: Option<Timestamp>) -> Timestamp {
        expires.unwrap_or(self.now + HORIZON).max(PRESENT + MOMENT)
    }
}

/// `None` if no seat is on a cloud node.
fn hourly_price(cluster: &Cluster, demand: &Demand, seats: &[Seat], loads: &[Load]) -> Option<Cost> {
    let reach = Reach {
        zone: common_zone(cluster, seats, Heed::All)?,
        launches: 1,
        heed: Heed::All,
        is_lavish: false,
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
    plan.book(cluster, &Arc::new(demand))
}
