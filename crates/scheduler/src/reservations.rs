//! The reservations as placement sees them: who holds which node, and when.

mod borrowers;
mod fence;
mod licenses;
mod selection;
mod waits;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use borrowers::borrowers_in_the_way;
use drover_model::{
    JobId, JobRequest, NodeName, Partition, Period, REPEAT_CYCLE, Reservation, ReservationFlag,
    ReservationName, ReservedNode, TimeZone, Timestamp,
};
pub(crate) use fence::{Door, Fenced, Lasting, Vacant, When};
pub use selection::select_for_reservation;

/// What a job has to do with reservations.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReservationClaim {
    /// It runs in the first of these that has room.
    pub names: Vec<ReservationName>,
    /// It may run nowhere else. Otherwise they are magnetic.
    pub is_binding: bool,
    /// It can leave a reservation that is not its own within this many seconds.
    pub notice: Option<u32>,
}

impl ReservationClaim {
    pub(crate) fn of(request: &JobRequest, partition: &Partition) -> Option<Arc<Self>> {
        let notice = request.warning.filter(|it| it.for_reservations).map(|it| it.seconds_before);
        let is_binding = !request.reservations.is_empty() || partition.needs_reservation;
        (is_binding || notice.is_some())
            .then(|| Arc::new(Self { names: request.reservations.clone(), is_binding, notice }))
    }
}

impl crate::Demand {
    pub fn needs_reservation(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.is_binding)
    }

    fn notice(&self) -> Option<u32> {
        self.claim.as_ref()?.notice
    }
}

#[derive(Clone, Debug)]
struct Entry {
    reservation: Arc<Reservation>,
    /// The next occurrences, which are too slow to work out for each node and job.
    times: Arc<[Period]>,
    zone: TimeZone,
}

impl Entry {
    /// Its first occurrence within the period.
    fn during(&self, period: Period, now: Timestamp) -> Option<Period> {
        let first = match self.reservation.float {
            Some(_) => self.reservation.period_at(now),
            None => match self.times.get(self.times.partition_point(|time| time.until <= period.since)) {
                Some(known) => *known,
                None => self.reservation.occurrences(period.since, &self.zone).next()?,
            },
        };
        first.meets(period).then_some(first)
    }
}

#[derive(Clone, Debug)]
pub struct Calendar {
    /// The engine keeps it up, so that every question about the present minds the reservations ahead.
    pub now: Timestamp,
    zone: TimeZone,
    entries: imbl::OrdMap<ReservationName, Entry>,
    /// Each with the node's place among the reservation's.
    by_node: imbl::OrdMap<NodeName, BTreeMap<ReservationName, usize>>,
    /// The jobs that run in one.
    seated: imbl::OrdMap<JobId, ReservationName>,
}

impl Default for Calendar {
    fn default() -> Self {
        let (entries, by_node, seated) = Default::default();
        Self { now: Timestamp(0), zone: TimeZone::UTC, entries, by_node, seated }
    }
}

impl Calendar {
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    pub fn set_zone(&mut self, zone: TimeZone) {
        self.zone = zone;
        Vec::from_iter(self.all().cloned()).into_iter().for_each(|reservation| self.put(reservation));
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, name: &ReservationName) -> Option<&Arc<Reservation>> {
        Some(&self.entries.get(name)?.reservation)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Reservation>> {
        self.entries.values().map(|entry| &entry.reservation)
    }

    pub fn put(&mut self, reservation: Arc<Reservation>) {
        let (name, zone) = (reservation.name.clone(), self.zone.clone());
        if self.get(&name).is_none_or(|old| old.nodes != reservation.nodes) {
            self.remove(&name);
            for (place, held) in reservation.nodes.iter().enumerate() {
                self.by_node.entry(held.node.clone()).or_default().insert(name.clone(), place);
            }
        }
        let horizon = reservation.period.since.max(self.now) + 2 * REPEAT_CYCLE;
        let times = reservation.occurrences(self.now, &zone).take_while(|it| it.since < horizon).collect();
        self.entries.insert(name, Entry { reservation, times, zone });
    }

    pub fn remove(&mut self, name: &ReservationName) {
        let Some(entry) = self.entries.remove(name) else { return };
        for held in &entry.reservation.nodes {
            let holders = self.by_node.entry(held.node.clone()).or_default();
            holders.remove(name);
            if holders.is_empty() {
                self.by_node.remove(&held.node);
            }
        }
    }

    /// Notes the reservation that a job runs in, or that it runs in none.
    pub fn seat(&mut self, job: JobId, name: Option<&ReservationName>) {
        match name {
            Some(name) => drop(self.seated.insert(job, name.clone())),
            None if self.seated.contains_key(&job) => drop(self.seated.remove(&job)),
            None => {}
        }
    }

    pub fn is_seated(&self, job: JobId, name: &ReservationName) -> bool {
        self.seated.get(&job) == Some(name)
    }

    /// Every reservation that has some of the node, now or later.
    pub fn holders(&self, node: &NodeName) -> impl Iterator<Item = &Arc<Reservation>> + use<'_> {
        self.holdings(node).map(|(entry, _)| &entry.reservation)
    }

    fn holdings(&self, node: &NodeName) -> impl Iterator<Item = (&Entry, &ReservedNode)> + use<'_> {
        self.by_node.get(node).into_iter().flatten().filter_map(|(name, &place)| {
            let entry = self.entries.get(name)?;
            Some((entry, entry.reservation.nodes.get(place)?))
        })
    }

    /// The instants at which an occurrence begins or ends.
    pub(crate) fn moments(&self) -> impl Iterator<Item = Timestamp> {
        let fixed = self.entries.values().filter(|entry| entry.reservation.float.is_none());
        fixed.flat_map(|entry| entry.times.iter().flat_map(|time| [time.since, time.until]))
    }

    /// When each reservation next begins.
    pub(crate) fn next_starts(&self) -> impl Iterator<Item = Timestamp> {
        self.entries.values().filter_map(|entry| {
            let first = entry.reservation.period_at(self.now).since;
            let mut starts = [first].into_iter().chain(entry.times.iter().map(|time| time.since));
            starts.find(|start| *start > self.now)
        })
    }

    /// Whether jobs may start in it at that time.
    fn is_open(&self, entry: &Entry, at: Timestamp) -> bool {
        let instant = Period { since: at, until: Timestamp(at.0.saturating_add(1)) };
        entry.reservation.has(ReservationFlag::Flex) || entry.during(instant, self.now).is_some()
    }
}
