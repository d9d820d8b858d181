//! What reservations do to jobs: cut them short, call in what they have borrowed, and go from under them.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Canceller, Hold, InReservation, Job, JobId, Outcome, Phase, Requeue, Reservation, ReservationName, Run,
    Uid,
};
use drover_scheduler::borrowers_in_the_way;

use crate::{Engine, Snapshot};

/// The seconds in which the job can leave a reservation that is not its own.
fn notice(job: &Job) -> Option<u32> {
    job.request.warning.filter(|it| it.for_reservations).map(|it| it.seconds_before)
}

impl Snapshot {
    /// For a run that starts in that reservation.
    pub(crate) fn seal(&self, name: Option<&ReservationName>) -> Option<Box<InReservation>> {
        Some(Box::new(self.cluster.calendar.get(name?)?.seal(&self.config().settings.reservations)))
    }
}

impl Engine {
    /// Whether its nodes took so long to be ready that it would now run into a reservation.
    pub(crate) fn has_missed_its_gap(&self, job: &Job) -> bool {
        job.run()
            .is_some_and(|run| run.started < self.now && self.state.cluster.would_trespass(run, notice(job)))
    }

    /// Ends a run that has reached its cutoff.
    pub(crate) fn cut_short(&mut self, job: &Job, run: &Run) {
        if run.yields_at != run.cutoff() {
            self.end_job(job.id, Outcome::Timeout, None);
        } else if self.may_requeue(job) {
            self.end_job(job.id, Outcome::Requeued, Some(Requeue::default()));
        } else {
            self.end_job(job.id, Outcome::Cancelled(Canceller::User(Uid::ROOT)), None);
        }
    }

    /// Gives notice to the jobs that have borrowed what its own now wait for.
    pub(super) fn recall_loans(&mut self, reservation: &Reservation) {
        let jobs = &self.state.jobs;
        let span = |id: JobId| Some(Duration::from_secs(notice(jobs.get(&id)?)?.into()));
        let can_yield = |id| span(id).is_some_and(|span| Some(span) <= reservation.max_start_delay);
        let borrowers = borrowers_in_the_way(&self.state.cluster, &self.state.queue, reservation, can_yield);
        for (id, span) in Vec::from_iter(borrowers.into_iter().filter_map(|id| Some((id, span(id)?)))) {
            let at = self.now + span;
            match &self.state.jobs[&id].phase {
                Phase::Configuring(_) => self.unplace(id),
                Phase::Running(run) if run.yields_at.is_none() => {
                    self.edit_run(id, |run| run.yields_at = Some(at))
                }
                _ => {}
            }
        }
    }

    /// Takes the name from the job's request. One that waits, and is left with none, is held if it `holds`.
    pub(super) fn withdraw_reservation(&mut self, id: JobId, name: &ReservationName, holds: bool) {
        self.edit_job(id, |job| {
            let (is_pending, request) = (job.is_pending(), Arc::make_mut(&mut job.request));
            request.reservations.retain(|asked| asked != name);
            if request.reservations.is_empty() && is_pending && holds && job.hold.is_none() {
                (job.hold, request.lost_reservation) = (Some(Hold::ReservationGone), Some(name.clone()));
            }
        });
    }

    /// For a job that is back in the queue. While it was not, its reservations may have gone, or shut it out.
    pub(crate) fn drop_lost_reservations(&mut self, job: &Job) {
        for name in &job.request.reservations {
            let reservation = self.state.cluster.calendar.get(name);
            let admits = |it: &Reservation| self.state.is_admitted(&job.owner, &job.request, it);
            if !reservation.is_some_and(|it| job.owner.uid == Uid::ROOT || admits(it)) {
                self.withdraw_reservation(job.id, name, true);
            }
        }
    }
}
