//! Changes the records of jobs that have ended.

use std::sync::Arc;

use drover_model::limits::{MAX_SETTINGS, MAX_TEXT_BYTES, check_size};
use drover_model::{Amendment, Job, Refusal};

use crate::{Caller, Engine};

impl Engine {
    /// Changes them all or none. `stored` are as the store had them, since they may have left memory.
    pub(crate) fn amend(
        &mut self,
        caller: Caller,
        stored: Vec<Arc<Job>>,
        amendments: &[Amendment],
    ) -> Result<(), Refusal> {
        check_size("list of changes", amendments.len(), MAX_SETTINGS)?;
        for amendment in amendments {
            if let Amendment::Comment(text)
            | Amendment::AdminComment(text)
            | Amendment::Extra(text)
            | Amendment::Wckey(text) = amendment
            {
                check_size("comment or WCKey", text.len(), MAX_TEXT_BYTES)?;
            }
            // A WCKey says whose usage it was.
            if matches!(amendment, Amendment::AdminComment(_) | Amendment::Wckey(_)) {
                caller.require_admin()?;
            }
        }
        for job in &stored {
            if !caller.may_touch(job) {
                return Err(Refusal::NotOwner);
            }
            if !job.has_ended() || self.state.job(job.id).is_some_and(|now| !now.has_ended()) {
                return Err(Refusal::Declined(format!("job {} has not ended", job.id)));
            }
        }
        let amend = |job: &mut Job| amendments.iter().for_each(|amendment| job.amend(amendment));
        for mut job in stored {
            if self.state.job(job.id).is_some_and(|now| now.attempt == job.attempt) {
                self.edit_job(job.id, amend);
            } else {
                amend(Arc::make_mut(&mut job));
                self.output.changes.jobs.insert(job.run_id(), job);
            }
        }
        Ok(())
    }
}
