//! Which jobs may run in a reservation, and which must.

use std::sync::Arc;

use drover_model::ReservationFlag::{Floating, Magnetic};
use drover_model::accounting::{AssociationKey, QosFlag};
use drover_model::limits::{MAX_RESERVATIONS, check_size};
use drover_model::{
    DEFAULT_ACCOUNT, DEFAULT_QOS, Job, JobRequest, Owner, PartitionName, QosName, Refusal, Reservation,
    ReservationAccess, ReservationFault, Uid, UserName,
};
use drover_scheduler::{Demand, ReservationClaim};

use crate::{Caller, Snapshot};

impl Snapshot {
    /// Whether the account is the other, or lies below it.
    pub(super) fn is_within_account(&self, account: &str, other: &str) -> bool {
        let tree = &self.cluster.accounts;
        let own = tree.associations.get(&AssociationKey::of_account(account.into()));
        account.eq_ignore_ascii_case(other)
            || own.into_iter().flat_map(|own| tree.lineage(own)).any(|it| it.key.account.as_str() == other)
    }

    /// By its lists of users and groups.
    fn admits_user(&self, owner: &Owner, access: &ReservationAccess) -> bool {
        let groups = self.membership(owner.uid);
        access.users.admits(|name| name == owner.user || name.parse() == Ok(owner.uid.0))
            && access
                .groups
                .admits(|name| name == owner.group || groups.is_some_and(|own| own.contains(name)))
    }

    /// By its lists alone.
    pub(super) fn is_admitted(&self, owner: &Owner, request: &JobRequest, reservation: &Reservation) -> bool {
        let account = request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT);
        self.admits_user(owner, &reservation.access)
            && reservation.access.accounts.admits(|name| self.is_within_account(account, name))
    }

    /// Whether it admits the user under any of their accounts.
    pub fn may_use(&self, owner: &Owner, reservation: &Reservation) -> bool {
        let (access, user) = (&reservation.access, UserName::from(owner.user.as_str()));
        let mut own =
            self.cluster.accounts.associations.keys().filter(|key| key.user.as_ref() == Some(&user));
        self.admits_user(owner, access)
            && (access.accounts.names.is_empty()
                || own.any(|own| {
                    access.accounts.admits(|name| self.is_within_account(own.account.as_str(), name))
                }))
    }

    /// The partition of a job that names none, if its reservation has one.
    pub(crate) fn reserved_partition(&self, request: &JobRequest) -> Option<PartitionName> {
        let mut named = request.reservations.iter().filter_map(|name| self.cluster.calendar.get(name));
        named
            .find_map(|it| it.extent.partition.clone().filter(|name| self.config().partition(name).is_some()))
    }

    /// Refuses a request that lacks a reservation which its QOS calls for, or names one that it may not use.
    pub(crate) fn check_reservations(
        &self,
        caller: Caller,
        owner: &Owner,
        request: &JobRequest,
    ) -> Result<(), Refusal> {
        check_size("list of reservations", request.reservations.len(), MAX_RESERVATIONS)?;
        let asked = request
            .qos_choices
            .iter()
            .map(QosName::as_str)
            .chain([request.qos.as_deref().unwrap_or(DEFAULT_QOS)]);
        let mut known = asked.filter_map(|name| self.cluster.accounts.qos.get(&QosName::from(name)));
        if request.reservations.is_empty()
            && let Some(qos) = known.find(|qos| qos.flags.contains(&QosFlag::RequiresReservation))
        {
            return Err(ReservationFault::RequiredByQos(qos.name.clone()).into());
        }
        let has_every_key = owner.uid == Uid::ROOT || (caller.is_admin && caller.uid == owner.uid);
        for name in &request.reservations {
            let reservation =
                self.cluster.calendar.get(name).ok_or_else(|| ReservationFault::Unknown(name.clone()))?;
            if reservation.has(Floating) || !(has_every_key || self.is_admitted(owner, request, reservation))
            {
                return Err(ReservationFault::Denied(name.clone()).into());
            }
        }
        Ok(())
    }

    /// The demand, with a claim on each magnetic reservation that would take the job.
    pub(crate) fn magnetised(&self, job: &Job, demand: Demand) -> Demand {
        if demand.needs_reservation() || job.component.is_some() {
            return demand;
        }
        let magnets = self.cluster.calendar.all().filter(|it| it.has(Magnetic) && !it.has(Floating));
        let names: Vec<_> = magnets
            .filter(|it| self.is_admitted(&job.owner, &job.request, it))
            .map(|it| it.name.clone())
            .collect();
        if names.is_empty() {
            return demand;
        }
        let notice = demand.claim.as_ref().and_then(|claim| claim.notice);
        Demand { claim: Some(Arc::new(ReservationClaim { names, is_binding: false, notice })), ..demand }
    }
}
