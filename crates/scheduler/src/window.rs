//! The nodes and licences as a job would find them, over all the time that it runs, beside the promises to others.

use std::borrow::Cow;
use std::collections::BTreeSet;

use drover_model::{TimeLimit, Timestamp};

use crate::licenses;
use crate::load::Load;
use crate::place::{Outlook, Present, Scope, Seat, place};
use crate::plan::{Booking, PRESENT, Plan, time_of};
use crate::reservations::When;
use crate::space::Space;
use crate::{Cluster, Demand, Host, HostIndex, Queue, Rank};

/// The promises that a job may not delay. Each plan stands by itself: two may promise the same job a start.
#[derive(Clone, Copy)]
pub(crate) struct Promised<'a> {
    /// Never empty.
    pub plans: &'a [&'a Plan],
    pub now: Timestamp,
    /// For plans that were made earlier: only promises to jobs that still wait, ahead of this place, count.
    pub ahead_of: Option<(Rank, &'a Queue)>,
    /// The job is to go nowhere else.
    pub only: Option<&'a BTreeSet<HostIndex>>,
}

/// The nodes at their fullest between two moments.
pub(crate) struct Window<'a> {
    promised: Promised<'a>,
    from: Timestamp,
    pub until: Timestamp,
    limit: TimeLimit,
}

impl<'a> Promised<'a> {
    pub fn by(plans: &'a [&'a Plan], now: Timestamp) -> Self {
        Self { plans, now, ahead_of: None, only: None }
    }

    fn counts(self, theirs: Rank) -> bool {
        self.ahead_of.is_none_or(|(own, queue)| {
            theirs < own && theirs.job != own.job && queue.demand(theirs).is_some()
        })
    }

    fn bookings(self, plan: &'a Plan, index: HostIndex) -> impl Iterator<Item = &'a Booking> {
        plan.bookings_on(index).iter().filter(move |booking| self.counts(booking.rank))
    }

    pub fn window(self, start: Timestamp, limit: TimeLimit) -> Window<'a> {
        self.window_at(if start <= self.now { PRESENT } else { start }, limit)
    }

    /// `from` is a moment of a plan.
    pub fn window_at(self, from: Timestamp, limit: TimeLimit) -> Window<'a> {
        let until = limit.duration().map_or(Timestamp::MAX, |limit| time_of(from, self.now) + limit);
        Window { promised: self, from, limit, until }
    }

    fn limit_until(self, moment: Timestamp) -> Option<TimeLimit> {
        (moment.since(self.now).as_secs() / 60).try_into().ok().map(TimeLimit::Minutes)
    }

    /// The time limits that end a job just before each booking of a host begins.
    pub fn gaps_on(self, index: HostIndex) -> BTreeSet<TimeLimit> {
        let bookings = self.plans.iter().flat_map(|plan| self.bookings(plan, index));
        bookings.filter_map(|booking| self.limit_until(booking.from)).collect()
    }

    /// What a host has for a job that starts now.
    pub fn space_on(self, cluster: &Cluster, index: HostIndex, limit: TimeLimit) -> Space {
        let host = cluster.host(index);
        Space::left_on(host, &self.window_at(PRESENT, limit).load(index, host))
    }

    /// Where the demand can start now, and for how long: all that it asks for, or else the most that it accepts.
    pub fn room_for(self, cluster: &Cluster, demand: &Demand) -> Option<(Vec<Seat>, TimeLimit)> {
        let attempt = |limit| self.window_at(PRESENT, limit).place(cluster, demand);
        let planned = demand.planned_limit(&cluster.config.settings);
        if let Some(seats) = attempt(planned) {
            return Some((seats, demand.time_limit));
        }
        let least = demand.time_min.filter(|_| planned == demand.time_limit)?;
        let starts = self.plans.iter().flat_map(|plan| plan.starts()).chain(cluster.calendar.next_starts());
        let gaps = BTreeSet::from_iter(starts.filter_map(|start| self.limit_until(start)));
        let acceptable =
            |gap: &TimeLimit| least.max(TimeLimit::Minutes(1)) <= *gap && *gap < demand.time_limit;
        gaps.into_iter().rev().filter(acceptable).find_map(|limit| Some((attempt(limit)?, limit)))
    }
}

impl Outlook for Window<'_> {
    fn when(&self) -> When {
        When::From(time_of(self.from, self.promised.now), self.limit)
    }

    fn scope(&self) -> Scope<'_> {
        Scope { is_present: self.from == PRESENT, only: self.promised.only }
    }

    fn load<'a>(&self, index: HostIndex, host: &'a Host) -> Cow<'a, Load> {
        let tenants_at = |plan: &Plan, moment| {
            if moment == PRESENT {
                return Present.load(index, host);
            }
            let staying = host.holders().filter(|tenant| plan.end_at(tenant.expires) > moment);
            Cow::Owned(Load::of(staying))
        };
        let mut peak = tenants_at(self.promised.plans[0], self.from);
        for plan in self.promised.plans {
            let meets = |booking: &&Booking| booking.from < self.until && self.from < booking.until;
            let bookings = Vec::from_iter(self.promised.bookings(plan, index).filter(meets));
            // Load rises only when a booking begins.
            for moment in bookings.iter().map(|booking| booking.from.max(self.from)) {
                let mut load = tenants_at(plan, moment);
                let current =
                    bookings.iter().filter(|booking| booking.from <= moment && moment < booking.until);
                current.for_each(|booking| load.to_mut().add(&booking.load));
                peak.to_mut().cover(&load);
            }
        }
        peak
    }
}

impl Window<'_> {
    /// The demand's nodes, if it can have them and its licences throughout.
    pub fn place(&self, cluster: &Cluster, demand: &Demand) -> Option<Vec<Seat>> {
        self.has_licenses(cluster, demand).then(|| place(cluster, demand, self))?
    }

    pub fn has_licenses(&self, cluster: &Cluster, demand: &Demand) -> bool {
        let promised = self.promised;
        let has_them_beside = |plan: &&Plan| {
            let ahead = || plan.leases().iter().filter(|(rank, _)| promised.counts(*rank)).map(|(_, it)| it);
            let rises = ahead().map(|lease| lease.from).filter(|&at| self.from < at && at < self.until);
            rises.chain([self.from]).all(|moment| {
                let taken = |name: &str| {
                    let current = (cluster.leases().chain(ahead()))
                        .filter(|lease| lease.from <= moment && moment < plan.end_at(lease.until));
                    let kept = cluster.licenses_kept_from(demand, name, self.when());
                    licenses::count(current.flat_map(|lease| &lease.licenses), name).saturating_add(kept)
                };
                cluster.lacking_beside(demand, taken).is_none()
            })
        };
        demand.licenses().next().is_none() || promised.plans.iter().all(has_them_beside)
    }
}
