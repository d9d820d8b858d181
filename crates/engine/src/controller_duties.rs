//! The prolog and the epilog that the controller runs round each allocation.
//!
//! The job is configuring until the first has succeeded, and completing until the second has ended.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Canceller, ControllerDuties, Duties, DutyStage, Job, JobId, Outcome, Phase, Requeue, Run, Topic, Uid,
};

use crate::Engine;
use crate::components::is_follower;

/// How long a job whose prolog has failed waits, so that it does not fail over and over.
const RETRY_DELAY: Duration = Duration::from_secs(120);

impl Engine {
    /// What a run that is allocated now owes.
    pub(crate) fn first_duties(&self) -> Duties {
        let hooks = &self.settings().hooks;
        let stage = |programs: &[String]| if programs.is_empty() { DutyStage::Over } else { DutyStage::Owed };
        let (prolog, epilog) = (stage(&hooks.controller_prolog), stage(&hooks.controller_epilog));
        let duties = ControllerDuties { prolog, epilog, failure: None };
        Duties { controller: (duties != Default::default()).then(|| Box::new(duties)), ..Duties::default() }
    }

    pub(crate) fn may_begin(&self, run: &Run) -> bool {
        !run.duties.awaits_controller_prolog() && self.nodes_are_ready(run)
    }

    pub(crate) fn review_controller_duties(&mut self, job: &Arc<Job>) {
        let Some(duties) = job.run().and_then(|run| run.duties.controller.as_ref()) else { return };
        match (&job.phase, duties.prolog, duties.epilog) {
            (Phase::Configuring(_), DutyStage::Owed, _) => {
                let serial = self.post(Topic::Prolog(job.clone()));
                self.edit_controller_duties(job.id, |duties| duties.prolog = DutyStage::Begun(serial));
            }
            // With no prolog there is nothing for an epilog to undo.
            (Phase::Completing(..), DutyStage::Owed, _) => {
                self.edit_controller_duties(job.id, |duties| *duties = ControllerDuties::default());
            }
            (Phase::Completing(..), DutyStage::Over, DutyStage::Owed) if self.has_left_its_nodes(job) => {
                let serial = self.post(Topic::Epilog(job.clone()));
                self.edit_controller_duties(job.id, |duties| duties.epilog = DutyStage::Begun(serial));
            }
            _ => {}
        }
    }

    /// For a job that goes back to the queue without having run. It does not wait for this epilog.
    pub(crate) fn undo_controller_prolog(&mut self, id: JobId) {
        let Some(job) = self.state.jobs.get(&id) else { return };
        let duties = job.run().and_then(|run| run.duties.controller.as_ref());
        if duties.is_some_and(|it| it.prolog != DutyStage::Owed && it.epilog == DutyStage::Owed) {
            self.post(Topic::Epilog(job.clone()));
        }
    }

    pub(crate) fn controller_duty_ended(&mut self, id: JobId, serial: u64, failure: Option<String>) {
        let Some(job) = self.state.jobs.get(&id).cloned() else { return };
        let Some(duties) = job.run().and_then(|run| run.duties.controller.as_ref()) else { return };
        if duties.epilog == DutyStage::Begun(serial) {
            self.edit_controller_duties(id, |duties| duties.epilog = DutyStage::Over);
        } else if duties.prolog == DutyStage::Begun(serial) {
            let has_failed = failure.is_some();
            self.edit_controller_duties(id, |it| (it.prolog, it.failure) = (DutyStage::Over, failure));
            if has_failed && job.ending().is_none() {
                self.controller_prolog_failed(&job);
            }
        }
    }

    fn controller_prolog_failed(&mut self, job: &Job) {
        let leader = if is_follower(job) { job.family() } else { job.id };
        if self.may_requeue(job) {
            let retry = self.now + RETRY_DELAY;
            self.edit_job(leader, |job| Arc::make_mut(&mut job.request).begin = Some(retry));
            self.end_job(leader, Outcome::Requeued, Some(Requeue::default()));
        } else {
            self.end_job(leader, Outcome::Cancelled(Canceller::User(Uid::ROOT)), None);
        }
    }

    fn edit_controller_duties(&mut self, id: JobId, edit: impl FnOnce(&mut ControllerDuties)) {
        self.edit_run(id, |run| edit(run.duties.controller.get_or_insert_default()));
    }
}
