//! A reservation's life: it begins, keeps its nodes in order, ends, and comes round again.

mod access;
mod declared;
mod history;
mod orders;
mod revision;
mod runs;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::ReservationFlag::{
    AllNodes, Magnetic, Maintenance, NoHoldAfter, PartitionNodes, Replace, SpecificNodes, Static,
};
use drover_model::{
    Item, ItemKey, Job, JobId, NodeName, Period, Phase, Reservation, ReservationName, ReservationOnNode,
    Timestamp, Topic,
};
use drover_scheduler::select_for_reservation;

use crate::timers::Timer;
use crate::{Engine, Snapshot};

/// How often one that has an unfit node looks for another.
const REPLACEMENT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Bookkeeping {
    pub last_id: u32,
    /// The jobs that have not ended, by each reservation that they name or run in.
    members: BTreeSet<(ReservationName, JobId)>,
}

fn reservations_of(job: &Job) -> impl Iterator<Item = &ReservationName> {
    job.request.reservations.iter().chain(job.reservation().map(|seal| &seal.name))
}

/// Whether it looks for another node when one of its own is unfit.
pub(crate) fn replaces_nodes(reservation: &Reservation) -> bool {
    ![SpecificNodes, Static, Maintenance].into_iter().any(|flag| reservation.has(flag))
}

impl Snapshot {
    /// As they stand at `now`, in the order in which they were made.
    pub fn reservations(&self, now: Timestamp) -> Vec<Reservation> {
        let mut all = Vec::from_iter(self.cluster.calendar.all().map(|it| self.reservation_at(it, now)));
        all.sort_by_key(|reservation| reservation.id);
        all
    }

    /// A node that is held whole may have been measured since it was chosen.
    fn reservation_at(&self, reservation: &Reservation, now: Timestamp) -> Reservation {
        let mut shown = Reservation { period: reservation.period_at(now), ..reservation.clone() };
        for held in shown.nodes.iter_mut().filter(|_| !reservation.extent.is_partial()) {
            self.cluster
                .find(&held.node)
                .into_iter()
                .for_each(|at| *held = self.cluster.host(at).reserved_whole());
        }
        shown
    }

    pub(crate) fn reservation_on(&self, node: &NodeName) -> Option<ReservationOnNode> {
        let calendar = &self.cluster.calendar;
        let holder = calendar
            .holders(node)
            .filter(|it| it.is_active(calendar.now))
            .max_by_key(|it| it.has(Maintenance))?;
        let (name, until) = (holder.name.clone(), holder.period_at(calendar.now).until);
        Some(ReservationOnNode { name, until, is_maintenance: holder.has(Maintenance) })
    }

    /// The same at a later time, if that makes a difference: it was taken at the engine's last input.
    pub(crate) fn moved_on(&self, now: Timestamp) -> Option<Self> {
        let calendar = &self.cluster.calendar;
        let mut later = (!calendar.is_empty() && calendar.now < now).then(|| self.clone())?;
        later.cluster.calendar.now = now;
        Some(later)
    }
}

impl Engine {
    fn review_soon(&mut self, name: &ReservationName) {
        self.timers.hasten(Timer::Reservation(name.clone()), self.now);
    }

    pub(crate) fn resume_reservation(&mut self, reservation: Arc<Reservation>) {
        self.review_soon(&reservation.name);
        self.state.cluster.calendar.put(reservation);
    }

    /// The one way that a reservation changes.
    fn put_reservation(&mut self, mut reservation: Reservation) {
        let old = self.state.cluster.calendar.get(&reservation.name).cloned();
        if old.as_deref() == Some(&reservation) {
            return;
        }
        self.record_change(old.as_deref(), &mut reservation);
        let attracts = |it: &Reservation| it.has(Magnetic).then(|| it.access.clone());
        let draws_others = old.as_deref().and_then(attracts) != attracts(&reservation);
        old.iter().for_each(|old| self.review_exempt_nodes(old));
        let reservation = Arc::new(reservation);
        self.output.changes.put_item(Item::Reservation(reservation.clone()));
        self.resume_reservation(reservation);
        self.agenda.reconsider_all();
        if draws_others {
            self.requeue_all();
        }
    }

    fn take_reservation_id(&mut self) -> u32 {
        self.reserved.last_id = self.reserved.last_id.saturating_add(1);
        self.output.changes.put_item(Item::LastReservation(self.reserved.last_id));
        self.reserved.last_id
    }

    /// Notes that a job record which has not ended enters the indexes, or leaves them.
    pub(crate) fn note_membership(&mut self, job: &Job, is_member: bool) {
        for name in reservations_of(job) {
            match is_member {
                true => self.reserved.members.insert((name.clone(), job.id)),
                false => self.reserved.members.remove(&(name.clone(), job.id)),
            };
            let reservation = self.state.cluster.calendar.get(name);
            if reservation
                .is_some_and(|it| it.has(Replace) || it.purge_after.or(it.max_start_delay).is_some())
            {
                self.review_soon(name);
            }
        }
    }

    fn members_of<'a>(&'a self, name: &ReservationName) -> impl Iterator<Item = &'a Arc<Job>> + use<'a> {
        let ids = self.reserved.members.range((name.clone(), JobId(0))..=(name.clone(), JobId(u32::MAX)));
        ids.filter_map(|(_, id)| self.state.jobs.get(id))
    }

    pub(crate) fn review_reservations_on(&mut self, node: &NodeName, matters: fn(&Reservation) -> bool) {
        let holders = self.state.cluster.calendar.holders(node).filter(|it| matters(it));
        Vec::from_iter(holders.map(|it| it.name.clone())).iter().for_each(|name| self.review_soon(name));
    }

    /// Its nodes may have been kept up only because it had them.
    fn review_exempt_nodes(&mut self, reservation: &Reservation) {
        if reservation.has_begun && !self.settings().power_saving.exemptions.states.is_empty() {
            reservation
                .nodes
                .iter()
                .for_each(|held| self.timers.hasten(Timer::Node(held.node.clone()), self.now));
        }
    }

    /// Does whatever is now due for a reservation, and sets its timer for the next such moment.
    pub(crate) fn review_reservation(&mut self, name: &ReservationName) {
        let Some(stored) = self.state.cluster.calendar.get(name).cloned() else { return };
        let now = self.now;
        let Period { since, until } = stored.period_at(now);
        let is_active = since <= now && stored.float.is_none();
        let is_idle = is_active && stored.purge_after.is_some() && self.members_of(name).next().is_none();
        let idle_since = is_idle.then(|| stored.idle_since.unwrap_or(now));
        let purge = idle_since.zip(stored.purge_after).map(|(since, span)| since + span);
        if until <= now || purge.is_some_and(|at| at <= now) {
            return self.move_on(&stored);
        }
        if (is_active, idle_since) != (stored.has_begun, stored.idle_since) {
            let has_begun = is_active || stored.has_begun;
            self.put_reservation(Reservation { has_begun, idle_since, ..Reservation::clone(&stored) });
            if has_begun && !stored.has_begun && self.settings().hooks.reservation_prolog.is_some() {
                self.post(Topic::ReservationBegan(name.to_string()));
            }
        }
        let retry = self.keep_nodes_in_order(name);
        if is_active && stored.max_start_delay.is_some() {
            self.recall_loans(&stored);
        }
        let next = match stored.float {
            Some(float) => float.has_fixed_end.then_some(until),
            None => Some(if is_active { until } else { since }),
        };
        self.timers.set(Timer::Reservation(name.clone()), [next, purge, retry].into_iter().flatten().min());
    }

    /// Ends the present occurrence, and with the last the reservation.
    fn move_on(&mut self, reservation: &Reservation) {
        let zone = self.state.cluster.calendar.zone().clone();
        let next = reservation.occurrences(self.now, &zone).find(|next| *next != reservation.period);
        let Some(period) = next else { return self.remove_reservation(reservation) };
        self.end_occurrence(reservation);
        let id = self.take_reservation_id();
        self.put_reservation(Reservation {
            id,
            period,
            has_begun: false,
            idle_since: None,
            ..reservation.clone()
        });
    }

    fn end_occurrence(&mut self, reservation: &Reservation) {
        let has_run_out = reservation.has_begun && reservation.period.until <= self.now;
        if has_run_out && self.settings().hooks.reservation_epilog.is_some() {
            self.post(Topic::ReservationEnded(reservation.name.to_string()));
        }
    }

    fn remove_reservation(&mut self, reservation: &Reservation) {
        let name = &reservation.name;
        self.end_occurrence(reservation);
        self.close_record(reservation);
        self.review_exempt_nodes(reservation);
        self.state.cluster.calendar.remove(name);
        self.output.changes.items.insert(ItemKey::Reservation(name.clone()), None);
        self.timers.set(Timer::Reservation(name.clone()), None);
        self.agenda.reconsider_all();
        for job in self.members_of(name).cloned().collect::<Vec<_>>() {
            if matches!(job.phase, Phase::Configuring(_))
                && job.reservation().is_some_and(|it| it.until.is_some())
            {
                self.unplace(job.id);
            }
            if job.request.reservations.contains(name) {
                self.withdraw_reservation(job.id, name, !reservation.has(NoHoldAfter));
            }
        }
        if reservation.has(Magnetic) {
            self.requeue_all();
        }
    }

    /// Follows the cluster's nodes and replaces those that are unfit. Returns when to try again, if some still are.
    fn keep_nodes_in_order(&mut self, name: &ReservationName) -> Option<Timestamp> {
        let (cluster, now) = (&self.state.cluster, self.now);
        let old = cluster.calendar.get(name)?.clone();
        let mut new = Reservation::clone(&old);
        new.nodes.retain(|held| cluster.find(&held.node).is_some());
        let is_fixed = !replaces_nodes(&old);
        let is_short = |it: &Reservation| {
            let mut hosts =
                it.nodes.iter().filter_map(|held| cluster.find(&held.node)).map(|at| cluster.host(at));
            it.nodes.len() < old.extent.node_count.unwrap_or(0) as usize
                || hosts.any(|host| host.is_unfit_for(it, now))
        };
        if (old.has(AllNodes) || old.has(PartitionNodes)) && !old.extent.is_partial() {
            // No job or other reservation keeps a node out of one that is to have them all.
            let followed = self.state.followed_nodes(&old).into_iter();
            new.nodes = followed.map(|index| cluster.host(index).reserved_whole()).collect();
        } else if !is_fixed && (new.nodes.len() < old.nodes.len() || is_short(&new)) {
            new.nodes = select_for_reservation(cluster, &new, None, Some(&old)).unwrap_or(new.nodes);
        }
        let retry = (!is_fixed && is_short(&new)).then_some(now + REPLACEMENT_INTERVAL);
        self.put_reservation(new);
        retry
    }
}
