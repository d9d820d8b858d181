//! Reservations that the cluster file declares. One is made, changed or ended only when its declaration is.

use drover_model::ReservationFlag::IgnoreJobs;
use drover_model::{
    ClusterConfig, DeclaredReservation, Item, Refusal, Reservation, ReservationChange, ReservationFault,
    ReservationName, Saved, Setup,
};

use crate::Engine;

impl Engine {
    /// Tries the file's reservations on a copy of the cluster, so that a bad one changes nothing.
    pub(crate) fn check_declared_reservations(&self, setup: &Setup) -> Result<(), Refusal> {
        let (old, cluster) = (self.state.config(), &self.state.cluster);
        if old.reservations == setup.config.reservations {
            return Ok(());
        }
        let saved = Saved {
            setup: Some(setup.clone()),
            nodes: cluster.hosts().map(|host| host.node.clone()).collect(),
            items: cluster.calendar.all().cloned().map(Item::Reservation).collect(),
            ..Saved::default()
        };
        let mut trial = Self::resume(saved, self.now).in_zone(self.zone.clone());
        trial
            .follow_declarations(old)
            .map_or(Ok(()), |(name, cause)| Err(ReservationFault::Declared(name, Box::new(cause)).into()))
    }

    /// Brings the reservations into line with the file that has replaced `old`. Returns the first that cannot be.
    pub(crate) fn follow_declarations(&mut self, old: &ClusterConfig) -> Option<(ReservationName, Refusal)> {
        let new = self.state.config().clone();
        let all = Vec::from_iter(self.state.cluster.calendar.all().cloned());
        all.iter().for_each(|it| self.review_soon(&it.name));
        let is_dropped = |name| old.reservations.contains_key(name) && !new.reservations.contains_key(name);
        all.iter().filter(|it| is_dropped(&it.name)).for_each(|it| self.remove_reservation(it));
        let changed = || new.reservations.iter().filter(|(name, it)| old.reservations.get(*name) != Some(it));
        // So that two may trade nodes or times.
        changed().for_each(|(name, _)| self.state.cluster.calendar.remove(name));
        let mut failure = None;
        for (name, declared) in changed() {
            let before = all.iter().find(|it| it.name == *name).map(|it| &**it);
            if let Err(cause) = self.declare(name, declared, before) {
                before.into_iter().for_each(|before| self.resume_reservation(before.clone().into()));
                failure.get_or_insert((name.clone(), cause));
            }
        }
        failure
    }

    fn declare(
        &mut self,
        name: &ReservationName,
        declared: &DeclaredReservation,
        before: Option<&Reservation>,
    ) -> Result<(), Refusal> {
        let (now, zone) = (self.now, self.state.cluster.calendar.zone().clone());
        let start = declared.start.within(&zone).ok_or(ReservationFault::BadTime)?;
        let mut change = ReservationChange { start: Some(start), ..declared.change.clone() };
        // A file is applied whatever runs at that moment.
        change.set.insert(IgnoreJobs);
        let mut new =
            self.state.revised(&Reservation::blank(name.clone()), false, &change, start.min(now))?;
        new.flags.retain(|flag| *flag != IgnoreJobs || declared.change.set.contains(flag));
        before.into_iter().for_each(|before| self.resume_reservation(before.clone().into()));
        let Some(period) = new.occurrences(now, &zone).next() else {
            before.into_iter().for_each(|before| self.remove_reservation(before));
            return Ok(());
        };
        match before.filter(|before| before.has_begun && period.contains(now)) {
            Some(before) => {
                let new = Reservation { id: before.id, has_begun: true, period, ..new };
                self.reseal_members(&new);
                self.put_reservation(new);
            }
            None => {
                before.into_iter().for_each(|before| self.end_occurrence(before));
                let id = self.take_reservation_id();
                self.put_reservation(Reservation { id, period, ..new });
            }
        }
        Ok(())
    }
}
