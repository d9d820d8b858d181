//! Keeps a job within its reservation, and out of the others.

use std::borrow::Cow;
use std::time::Duration;

use drover_model::ReservationFlag::{AnyNodes, Flex, Maintenance, Overlap};
use drover_model::{
    GPU, GresGrant, IndexSet, JobId, Period, Reservation, ReservationName, ReservedNode, Run, Share,
    TimeLimit, Timestamp,
};

use super::Entry;
use super::selection::usable_cores;
use crate::load::{Load, join_grant, same_stock};
use crate::place::{Outlook, Present, Scope};
use crate::zones::Heed;
use crate::{Cluster, Demand, Host, HostIndex, gres};

/// When an outlook takes the job to run. A limit counts only so far as the job accepts it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum When {
    Now(TimeLimit),
    From(Timestamp, TimeLimit),
    /// At a time that suits every reservation.
    Whenever,
}

/// The cluster as it is now, for a job that gets this time limit.
pub(crate) struct Lasting(pub TimeLimit);
/// The nodes that are in service, as if they were idle now.
pub(crate) struct Vacant;

impl Lasting {
    /// The least that the job accepts.
    pub const LEAST: Self = Self(TimeLimit::Minutes(0));
}

impl Outlook for Lasting {
    fn when(&self) -> When {
        When::Now(self.0)
    }

    fn scope(&self) -> Scope<'_> {
        Scope::PRESENT
    }

    fn load<'a>(&self, index: HostIndex, host: &'a Host) -> Cow<'a, Load> {
        Present.load(index, host)
    }
}

impl Outlook for Vacant {
    fn when(&self) -> When {
        Lasting::LEAST.when()
    }

    fn load<'a>(&self, _: HostIndex, _: &'a Host) -> Cow<'a, Load> {
        Cow::default()
    }
}

/// A job's way in: by one of the reservations that it claims, or by none.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Door {
    claimed: Option<usize>,
    /// It keeps to what that reservation holds.
    is_confined: bool,
}

impl Door {
    pub fn reservation(self, demand: &Demand) -> Option<&ReservationName> {
        demand.claim.as_ref()?.names.get(self.claimed?)
    }
}

fn lasting(since: Timestamp, limit: TimeLimit) -> Period {
    Period { since, until: limit.duration().map_or(Timestamp::MAX, |limit| since + limit) }
}

impl When {
    /// For all the time that the job asks for.
    pub fn in_full(self) -> Self {
        match self {
            Self::Now(_) => Self::Now(TimeLimit::Unlimited),
            Self::From(since, _) => Self::From(since, TimeLimit::Unlimited),
            Self::Whenever => self,
        }
    }

    pub(super) fn period(self, cluster: &Cluster, demand: &Demand) -> Option<Period> {
        let (since, limit) = match self {
            Self::Now(limit) => (cluster.calendar.now, limit),
            Self::From(since, limit) => (since, limit),
            Self::Whenever => return None,
        };
        // A job that is only planned for its least time may still run for its most.
        let least = demand.time_min.filter(|_| !cluster.config.settings.backfill_rules.soft_time_min);
        let limit = limit.max(least.unwrap_or(TimeLimit::Unlimited)).min(demand.time_limit);
        Some(lasting(since, limit.max(TimeLimit::Minutes(1))))
    }
}

/// Whether `other` keeps out a job that is in `own`, or that can leave at this notice.
pub(super) fn bars(other: &Reservation, own: Option<&Reservation>, notice: Option<u32>) -> bool {
    let lends = |notice: u32| other.max_start_delay >= Some(Duration::from_secs(notice.into()));
    own.is_none_or(|own| own.name != other.name) && !notice.is_some_and(lends)
}

/// Whether `own` has the use of a node that both hold.
fn prevails(own: &Reservation, other: &Reservation) -> bool {
    own.has(Maintenance) || (own.has(Overlap) && !other.has(Maintenance))
}

/// Another outlook, in which what a job may not have counts as taken.
pub(crate) struct Fenced<'a, O> {
    outlook: &'a O,
    cluster: &'a Cluster,
    demand: &'a Demand,
    own: Option<&'a Entry>,
    is_confined: bool,
    period: Option<Period>,
}

impl<'a, O: Outlook> Fenced<'a, O> {
    pub fn new(cluster: &'a Cluster, demand: &'a Demand, outlook: &'a O, door: Door) -> Self {
        let calendar = &cluster.calendar;
        let own = door.reservation(demand).and_then(|name| calendar.entries.get(name));
        let period = outlook.when().period(cluster, demand).map(|period| {
            // It is ended with its reservation, so it is in the way of nothing after that.
            let overrun = cluster.config.settings.reservations.overrun.duration();
            let own = own.filter(|own| !own.reservation.has(Flex));
            let end = own.and_then(|own| Some(own.during(period, calendar.now)?.until + overrun?));
            Period { until: period.until.min(end.unwrap_or(Timestamp::MAX)), ..period }
        });
        Self { outlook, cluster, demand, own, is_confined: door.is_confined, period }
    }

    /// The ways in that are open to the job, best first.
    pub fn doors(cluster: &'a Cluster, demand: &'a Demand, outlook: &'a O) -> impl Iterator<Item = Door> {
        let (calendar, claim) = (&cluster.calendar, demand.claim.as_deref());
        let period = outlook.when().period(cluster, demand);
        let is_optional = !demand.needs_reservation();
        let names = claim.into_iter().flat_map(|claim| claim.names.iter().enumerate());
        let inside = names.flat_map(move |(claimed, name)| {
            let entry = calendar.entries.get(name).filter(|entry| match period {
                // No job is drawn into one that would cut it short.
                Some(period) if is_optional => entry.during(period, calendar.now).is_some_and(|time| {
                    time.since <= period.since && (period.until <= time.until || entry.reservation.has(Flex))
                }),
                Some(period) => calendar.is_open(entry, period.since),
                None => true,
            });
            let roams = entry.is_some_and(|it| it.reservation.has(Flex) || it.reservation.has(AnyNodes));
            let doors = [entry.and(Some(true)), roams.then_some(false)].into_iter().flatten();
            doors.map(move |is_confined| Door { claimed: Some(claimed), is_confined })
        });
        let doors = inside.chain(is_optional.then_some(Door::default()));
        doors.filter(move |&door| Self::new(cluster, demand, outlook, door).leaves_licenses())
    }

    /// A start that is only planned is weighed by the plan, which knows what will be in use by then.
    fn leaves_licenses(&self) -> bool {
        let is_own = |name: &ReservationName| self.own.is_some_and(|own| own.reservation.name == *name);
        let period = self.period.filter(|period| period.since <= self.cluster.calendar.now);
        period.is_none_or(|period| self.cluster.license_kept_from(self.demand, period, &is_own).is_none())
    }

    /// Counts these as taken, so far as the jobs that may use them have not taken them.
    fn bar(&self, load: &mut Load, host: &Host, barred: Barred, may_use: impl Fn(JobId) -> bool) {
        let Barred { mut cpus, gres } = barred;
        if self.demand.exclusive && !(cpus.is_empty() && gres.is_empty()) {
            *load = Load::full();
        }
        cpus.remove_all(&load.cpu_ids);
        load.cpus = load.cpus.saturating_add(cpus.len());
        load.cpu_ids.insert_all(&cpus);
        for mut grant in gres {
            if grant.gres.name == GPU {
                let held = load.gres.iter().filter(|held| held.gres.name == GPU);
                held.for_each(|held| grant.devices.remove_all(&held.devices));
                grant.gres.count = grant.devices.len().into();
            } else {
                let users = host.tenants().iter().filter(|tenant| may_use(tenant.job));
                let held =
                    users.flat_map(|tenant| &tenant.share.gres).filter(|held| same_stock(held, &grant));
                grant.gres.count =
                    held.fold(grant.gres.count, |left, held| left.saturating_sub(held.gres.count));
            }
            if grant.gres.count > 0 {
                join_grant(&mut load.gres, &grant, u64::saturating_add);
            }
        }
    }
}

struct Barred {
    cpus: IndexSet,
    gres: Vec<GresGrant>,
}

impl<O: Outlook> Outlook for Fenced<'_, O> {
    const AT_BEST: bool = O::AT_BEST;
    const HEED: Heed = O::HEED;

    fn when(&self) -> When {
        self.outlook.when()
    }

    fn scope(&self) -> Scope<'_> {
        self.outlook.scope()
    }

    fn load<'a>(&self, index: HostIndex, host: &'a Host) -> Cow<'a, Load> {
        let calendar = &self.cluster.calendar;
        if calendar.is_empty() {
            return self.outlook.load(index, host);
        }
        let own = self.own.map(|own| &*own.reservation);
        let holdings = || calendar.holdings(&host.node.name);
        let held = own.and_then(|own| holdings().find(|(entry, _)| entry.reservation.name == own.name));
        if self.is_confined && held.is_none() {
            return Cow::Owned(Load::full());
        }
        let mut load = self.outlook.load(index, host);
        let notice = self.demand.notice();
        for (entry, theirs) in holdings() {
            let other = &*entry.reservation;
            if !bars(other, own, notice)
                || held.is_some_and(|(own, _)| prevails(&own.reservation, other))
                || self.period.and_then(|period| entry.during(period, calendar.now)).is_none()
            {
                continue;
            }
            if !other.extent.is_partial() {
                return Cow::Owned(Load::full());
            }
            let barred = Barred { cpus: theirs.cpus(), gres: theirs.gres.clone() };
            self.bar(load.to_mut(), host, barred, |job| calendar.is_seated(job, &other.name));
        }
        // A job that needs more cores than its reservation has is accepted, since that may yet grow.
        let is_ideal = O::AT_BEST && self.period.is_none();
        if let Some((own, held)) =
            held.filter(|(own, _)| self.is_confined && !is_ideal && own.reservation.extent.is_partial())
        {
            let mut cpus = usable_cores(host).cpus();
            cpus.remove_all(&held.cpus());
            // Kinds of resource that it does not hold are open to its jobs, as to any.
            let mut gres = gres::subtract(gres::stock(&host.node.hardware), &held.gres);
            gres.retain(|rest| held.gres.iter().any(|grant| grant.gres.name == rest.gres.name));
            let is_outside = |job| !calendar.is_seated(job, &own.reservation.name);
            self.bar(load.to_mut(), host, Barred { cpus, gres }, is_outside);
        }
        load
    }
}

/// Whether the share has any of what the reservation holds of its node.
pub(super) fn overlaps(share: &Share, reservation: &Reservation, held: &ReservedNode) -> bool {
    let shares_devices = |grant: &GresGrant| {
        held.gres.iter().any(|kept| !kept.devices.intersection(&grant.devices).is_empty())
    };
    !reservation.extent.is_partial()
        || !held.cpus().intersection(&share.cpus).is_empty()
        || share.gres.iter().any(shares_devices)
}

impl Cluster {
    /// A guess at the first moment from `from` on at which no reservation keeps the job off the whole of a node.
    pub(crate) fn clear_of_reservations(&self, host: &Host, demand: &Demand, from: Timestamp) -> Timestamp {
        let calendar = &self.calendar;
        let whole = calendar.holdings(&host.node.name).filter(|(it, _)| !it.reservation.extent.is_partial());
        whole.filter(|(entry, _)| bars(&entry.reservation, None, demand.notice())).fold(
            from,
            |from, (entry, _)| {
                let period = lasting(from.max(calendar.now), demand.time_limit);
                entry.during(period, calendar.now).map_or(from, |time| time.until)
            },
        )
    }

    /// Whether a run that was placed some time ago, and begins only now, would run into a reservation.
    pub fn would_trespass(&self, run: &Run, notice: Option<u32>) -> bool {
        let (calendar, cutoff) = (&self.calendar, run.cutoff().unwrap_or(Timestamp::MAX));
        let now = calendar.now;
        let period = Period { since: now, until: lasting(now, run.time_limit).until.min(cutoff) };
        let own = run.reservation.as_ref().and_then(|seal| calendar.get(&seal.name)).map(|own| &**own);
        let trespasses = |share: &Share| {
            calendar.holdings(&share.node).any(|(entry, held)| {
                let other = &*entry.reservation;
                bars(other, own, notice)
                    && !own.is_some_and(|own| prevails(own, other))
                    && entry.during(period, now).is_some()
                    && overlaps(share, other, held)
            })
        };
        cutoff <= now || (!calendar.is_empty() && run.shares.iter().any(trespasses))
    }
}
