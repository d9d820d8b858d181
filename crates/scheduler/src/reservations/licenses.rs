//! The licences that reservations keep for their own jobs.

use drover_model::{License, Period, ReservationName};

use super::When;
use crate::licenses::count;
use crate::{Cluster, Demand};

type IsOwn<'a> = &'a dyn Fn(&ReservationName) -> bool;

impl Demand {
    pub(super) fn claims(&self, name: &ReservationName) -> bool {
        self.parts().flat_map(|part| &part.claim).any(|claim| claim.names.contains(name))
    }
}

impl Cluster {
    /// How many of a licence each other reservation of a period keeps, and its jobs have not taken.
    pub(super) fn keepers(
        &self,
        license: &str,
        period: Period,
        is_own: IsOwn,
    ) -> Vec<(&ReservationName, u32)> {
        let calendar = &self.calendar;
        let kept = calendar.entries.iter().filter_map(|(name, entry)| {
            let reserved = count(&entry.reservation.licenses, license);
            (reserved > 0 && !is_own(name)).then(|| entry.during(period, calendar.now))??;
            let jobs = calendar.seated.iter().filter(|(_, seat)| *seat == name);
            let taken = count(jobs.flat_map(|(job, _)| self.licenses_of(*job)), license);
            (reserved > taken).then(|| (name, reserved - taken))
        });
        kept.collect()
    }

    fn licenses_kept(&self, license: &str, period: Period, is_own: IsOwn) -> u32 {
        self.keepers(license, period, is_own).into_iter().map(|(_, kept)| kept).fold(0, u32::saturating_add)
    }

    /// What the reservations that the demand has no claim on keep of a licence.
    pub(crate) fn licenses_kept_from(&self, demand: &Demand, license: &str, when: When) -> u32 {
        when.period(self, demand)
            .map_or(0, |period| self.licenses_kept(license, period, &|name| demand.claims(name)))
    }

    /// The first licence of which the demand would now take some that are kept, with how many those are.
    pub(super) fn license_kept_from(
        &self,
        demand: &Demand,
        period: Period,
        is_own: IsOwn,
    ) -> Option<License> {
        demand.licenses().find_map(|License { name, .. }| {
            let kept = self.licenses_kept(name, period, is_own);
            let needed =
                kept.saturating_add(self.licenses_taken(name)).saturating_add(count(demand.licenses(), name));
            (kept > 0 && needed > count(&self.config.settings.licenses, name))
                .then(|| License { name: name.clone(), count: kept })
        })
    }
}
