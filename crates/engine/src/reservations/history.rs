//! Keeps a record of each occurrence of a reservation, for `sacctmgr` and `sreport`.

use drover_model::ReservationFlag::{Flex, IgnoreJobs, Maintenance, Overlap};
use drover_model::accounting::AssociationKey;
use drover_model::{
    Annal, AnnalKey, Chargee, DEFAULT_QOS, Period, Reservation, ReservationRecord, ReservedTime, Roster,
};

use crate::{Engine, Snapshot};

impl Snapshot {
    /// Whether the association is one of those that share the reservation's idle time.
    fn is_holder(&self, key: &AssociationKey, reservation: &Reservation) -> bool {
        let (access, is_named) = (&reservation.access, |it: &Roster| !it.denies && !it.names.is_empty());
        match &key.user {
            Some(user) => {
                is_named(&access.users)
                    && access.users.admits(|name| name == user.as_str())
                    && access.accounts.admits(|name| self.is_within_account(key.account.as_str(), name))
            }
            None => {
                is_named(&access.accounts)
                    && !is_named(&access.users)
                    && access.accounts.admits(|name| name == key.account.as_str())
            }
        }
    }

    fn record_of(&self, reservation: &Reservation) -> ReservationRecord {
        let associations = self.cluster.accounts.associations.values();
        let holders = Vec::from_iter(associations.filter(|it| self.is_holder(&it.key, reservation)));
        let chargee = |key: &AssociationKey| Chargee {
            account: key.account.clone(),
            user: key.user.clone(),
            qos: DEFAULT_QOS.into(),
            wckey: None,
        };
        let is_shared = reservation.max_start_delay.is_some()
            || [Flex, IgnoreJobs, Overlap].into_iter().any(|flag| reservation.has(flag));
        ReservationRecord {
            id: reservation.id,
            name: reservation.name.to_string(),
            period: Period {
                since: reservation.changed.unwrap_or(reservation.period.since),
                ..reservation.period
            },
            nodes: reservation.nodes.iter().map(|held| held.node.clone()).collect(),
            tres: self.reservation_at(reservation, self.cluster.calendar.now).tres(),
            flags: reservation.flags.iter().map(|flag| flag.name().into()).collect(),
            associations: holders.iter().map(|it| it.id).collect(),
            holders: holders.iter().map(|it| chargee(&it.key)).collect(),
            counts_as: match (reservation.has(Maintenance), is_shared) {
                (true, _) => ReservedTime::PlannedDown,
                (false, true) => ReservedTime::Nothing,
                (false, false) => ReservedTime::Allocated,
            },
        }
    }
}

impl Engine {
    /// One that floats is never in force, and has no record.
    pub(super) fn record_change(&mut self, old: Option<&Reservation>, new: &mut Reservation) {
        let goes_on = old.filter(|old| old.id == new.id && old.has_begun);
        new.changed = goes_on.and_then(|old| old.changed);
        if goes_on.is_none_or(|old| {
            (&old.nodes, &old.licenses, &old.flags, &old.access)
                != (&new.nodes, &new.licenses, &new.flags, &new.access)
        }) {
            old.into_iter().for_each(|old| self.close_record(old));
            new.changed = goes_on.map(|_| self.now);
        }
        if new.float.is_none() {
            self.output.changes.put_annal(Annal::Reservation(self.state.record_of(new)));
        }
    }

    /// Ends its record now, or removes one that has not begun.
    pub(super) fn close_record(&mut self, reservation: &Reservation) {
        let mut record = self.state.record_of(reservation);
        record.period.until = record.period.until.min(self.now);
        if reservation.has_begun && record.period.since < record.period.until {
            self.output.changes.put_annal(Annal::Reservation(record));
        } else {
            self.output.changes.annals.insert(AnnalKey::Reservation(record.id, record.period.since), None);
        }
    }
}
