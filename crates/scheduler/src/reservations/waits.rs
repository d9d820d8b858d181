//! What reservations have to do with a job's wait.

use std::collections::BTreeMap;

use drover_model::ReservationFlag::Maintenance;
use drover_model::{ReservationAhead, ReservationName, ReservationWait};

use super::Vacant;
use super::fence::bars;
use crate::place::{Emptied, Ideal, Outlook, Seat, fits, place};
use crate::{Cluster, Demand, Readiness};

impl Cluster {
    /// Why none of the reservations that the demand must run in is open.
    pub(crate) fn awaited_reservation(&self, demand: &Demand) -> Option<ReservationWait> {
        let calendar = &self.calendar;
        demand.parts().filter(|part| part.needs_reservation()).find_map(|part| {
            let names = &part.claim.as_ref()?.names;
            let entries = || names.iter().filter_map(|name| calendar.entries.get(name));
            if entries().any(|entry| calendar.is_open(entry, calendar.now)) {
                return None;
            }
            Some(match entries().map(|entry| &entry.reservation).min_by_key(|it| it.period.since) {
                Some(first) => ReservationWait::NotBegun(first.name.clone(), first.period.since),
                None => ReservationWait::Required(part.partition.clone()),
            })
        })
    }

    /// `None` if the demand could start on idle nodes, or if something else would still keep it waiting.
    pub(crate) fn reservation_in_the_way(&self, demand: &Demand) -> Option<ReservationWait> {
        if let Some(wait) = self.awaited_reservation(demand) {
            return Some(wait);
        }
        if self.calendar.is_empty() || self.lacking_license(demand).is_some() || fits(self, demand, &Vacant) {
            return None;
        }
        match place(self, demand, &Emptied) {
            Some(seats) => self.kept_licenses(demand).or_else(|| self.kept_out(demand, &seats)),
            None => self.outgrown_reservation(demand),
        }
    }

    /// The reservations that have some of these seats while the job would run.
    fn kept_out(&self, demand: &Demand, seats: &[Seat]) -> Option<ReservationWait> {
        let (calendar, parts, mut ahead) = (&self.calendar, Vec::from_iter(demand.parts()), BTreeMap::new());
        for seat in seats {
            let (part, node) = (parts[seat.part], &self.host(seat.host).node.name);
            let own = seat.door.reservation(part).and_then(|name| calendar.get(name)).map(|own| &**own);
            for (entry, _) in
                calendar.holdings(node).filter(|(it, _)| bars(&it.reservation, own, part.notice()))
            {
                let other = &entry.reservation;
                let Some(period) = entry.during(Vacant.when().period(self, part)?, calendar.now) else {
                    continue;
                };
                let blank = || ReservationAhead {
                    name: other.name.clone(),
                    period,
                    is_maintenance: other.has(Maintenance),
                    is_partial: other.extent.is_partial(),
                    has_begun: period.contains(calendar.now),
                    nodes: Vec::new(),
                };
                ahead.entry((period.since, &other.name)).or_insert_with(blank).nodes.push(node.clone());
            }
        }
        (!ahead.is_empty()).then(|| ReservationWait::KeptOut(ahead.into_values().collect()))
    }

    fn kept_licenses(&self, demand: &Demand) -> Option<ReservationWait> {
        let (period, is_own) =
            (Vacant.when().period(self, demand)?, |name: &ReservationName| demand.claims(name));
        let kept = self.license_kept_from(demand, period, &is_own)?;
        let keepers =
            self.keepers(&kept.name, period, &is_own).into_iter().map(|(name, _)| name.clone()).collect();
        Some(ReservationWait::KeepsLicenses(kept, keepers))
    }

    fn outgrown_reservation(&self, demand: &Demand) -> Option<ReservationWait> {
        let (seats, parts) = (place(self, demand, &Ideal)?, Vec::from_iter(demand.parts()));
        seats.iter().all(|seat| self.host(seat.host).readiness != Readiness::Unavailable).then_some(())?;
        let mut own =
            seats.iter().filter_map(|seat| self.calendar.get(seat.door.reservation(parts[seat.part])?));
        own.find(|it| it.extent.is_partial()).map(|it| ReservationWait::TooSmall(it.name.clone()))
    }
}
