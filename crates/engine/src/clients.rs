//! The clients that hold allocations, and how long an allocation waits for one.

use std::time::Duration;

use drover_model::{Canceller, Job, JobId, Outcome};

use crate::Engine;
use crate::components::is_follower;
use crate::timers::Timer;

/// How long an allocation waits for its client to connect to a new controller.
const CLIENT_PATIENCE: Duration = Duration::from_secs(30);
/// The same once its connection has closed, which nearly always means that it has died.
const CLIENT_GRACE: Duration = Duration::from_secs(2);

/// Whether the job is an allocation that lives only while some client holds it.
pub(crate) fn needs_client(job: &Job) -> bool {
    job.batch.is_none() && !job.request.unattended && !is_follower(job) && !job.has_ended()
}

impl Engine {
    pub(crate) fn await_client(&mut self, job: JobId) {
        self.timers.be_patient(Timer::Client(job), self.now, CLIENT_PATIENCE);
    }

    pub(crate) fn client_attached(&mut self, id: JobId) {
        if self.state.jobs.get(&id).is_some_and(|job| needs_client(job)) {
            *self.clients.entry(id).or_default() += 1;
            self.timers.set(Timer::Client(id), None);
        }
    }

    pub(crate) fn client_left(&mut self, job: JobId) {
        let Some(count) = self.clients.get_mut(&job) else { return };
        *count -= 1;
        if *count == 0 {
            self.clients.remove(&job);
            self.timers.be_patient(Timer::Client(job), self.now, CLIENT_GRACE);
        }
    }

    pub(crate) fn client_timed_out(&mut self, job: JobId) {
        self.end_job(job, Outcome::Cancelled(Canceller::ClientLeft), None);
    }
}
