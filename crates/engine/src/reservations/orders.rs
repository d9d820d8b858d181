//! What `scontrol` does to reservations. An order that is refused changes nothing.

use std::sync::Arc;

use drover_model::ReservationFlag::UserDelete;
use drover_model::limits::{MAX_RESERVATIONS, check_size};
use drover_model::{
    Job, Owner, Refusal, Reservation, ReservationChange, ReservationFault, ReservationName, ReservationOrder,
    Uid,
};

use crate::{Caller, Engine};

impl Engine {
    /// `asker` is who the caller is by name.
    pub(crate) fn reserve(
        &mut self,
        caller: Caller,
        asker: &Owner,
        order: ReservationOrder,
    ) -> Result<ReservationName, Refusal> {
        if !matches!(order, ReservationOrder::Delete(_)) {
            caller.require_admin()?;
        }
        if let ReservationOrder::Create(_, change) | ReservationOrder::Update(_, change) = &order {
            self.state.check_named_accounts(change)?;
        }
        let find = |name: &ReservationName| {
            self.state.cluster.calendar.get(name).cloned().ok_or(ReservationFault::Unknown(name.clone()))
        };
        let name = match order {
            ReservationOrder::Create(name, change) => self.create_reservation(name, &change)?,
            ReservationOrder::Update(name, change) => {
                let old = find(&name)?;
                self.replace_reservation(&old, self.state.revised(&old, true, &change, self.now)?)?;
                name
            }
            ReservationOrder::Skip(name) => {
                let old = find(&name)?;
                old.repeat().ok_or(ReservationFault::DoesNotRepeat)?;
                self.check_unused(&old, |job| job.reservation().is_some_and(|seal| seal.id == old.id))?;
                self.move_on(&old);
                name
            }
            ReservationOrder::Delete(name) => {
                let old = find(&name)?;
                let is_open = old.has(UserDelete) || self.settings().reservations.users_delete;
                if !(is_open && self.state.may_use(asker, &old)) {
                    caller.require_admin()?;
                }
                self.check_unused(&old, |_| true)?;
                self.remove_reservation(&old);
                name
            }
        };
        self.review_reservation(&name);
        Ok(name)
    }

    fn create_reservation(
        &mut self,
        name: Option<ReservationName>,
        change: &ReservationChange,
    ) -> Result<ReservationName, Refusal> {
        let calendar = &self.state.cluster.calendar;
        check_size("list of reservations", calendar.all().count() + 1, MAX_RESERVATIONS)?;
        let lists = [&change.accounts, &change.users, &change.groups];
        let first = lists.into_iter().flatten().flatten().next().map_or("reservation", |(_, name)| name);
        let mut made_up = (u64::from(self.reserved.last_id) + 1..).map(|id| format!("{first}_{id}").into());
        let name = name.or_else(|| made_up.find(|name| calendar.get(name).is_none()));
        let name = name.ok_or(ReservationFault::BadName)?;
        if calendar.get(&name).is_some() {
            return Err(ReservationFault::Duplicate(name).into());
        }
        let new = self.state.revised(&Reservation::blank(name.clone()), false, change, self.now)?;
        let id = self.take_reservation_id();
        self.put_reservation(Reservation { id, ..new });
        Ok(name)
    }

    fn replace_reservation(&mut self, old: &Reservation, new: Reservation) -> Result<(), Refusal> {
        self.check_unused(old, |job| {
            let admits = |it| self.state.is_admitted(&job.owner, &job.request, it);
            job.owner.uid != Uid::ROOT && admits(old) && !admits(&new)
        })?;
        self.reseal_members(&new);
        self.put_reservation(new);
        Ok(())
    }

    /// Tells the jobs that run in it when it now ends.
    pub(super) fn reseal_members(&mut self, reservation: &Reservation) {
        let seal = reservation.seal(&self.settings().reservations);
        let is_outdated =
            |job: &&Arc<Job>| job.reservation().is_some_and(|it| it.id == seal.id && *it != seal);
        for id in self.members_of(&seal.name).filter(is_outdated).map(|job| job.id).collect::<Vec<_>>() {
            self.edit_run(id, |run| run.reservation = Some(Box::new(seal.clone())));
        }
    }

    /// Refuses if it has a job, other than one on its way out, that `matters`.
    fn check_unused(&self, reservation: &Reservation, matters: impl Fn(&Job) -> bool) -> Result<(), Refusal> {
        let stays = |job: &Job| job.ending().is_none_or(|ending| ending.requeue.is_some());
        match self.members_of(&reservation.name).find(|job| stays(job) && matters(job)) {
            Some(job) => Err(ReservationFault::InUse(job.id).into()),
            None => Ok(()),
        }
    }
}
