//! A crontab's entries are each prepared as `sbatch`'s job is, and then go to the engine together.

use drover_engine::{Command, CronEntry, CronOrder};
use drover_model::limits::{MAX_CRON_ENTRIES, check_size};
use drover_model::{Refusal, RequestKey, Submission, Uid};
use drover_wire::{Batch, Reply, new_request_key};

use super::Session;

impl Session {
    pub(super) async fn set_crontab(
        &self,
        user: Uid,
        key: RequestKey,
        text: Option<String>,
        jobs: Vec<(Submission, Batch)>,
    ) -> Result<Reply, Refusal> {
        self.hub.snapshot().crontab(self.caller, user)?;
        check_size("list of entries", jobs.len(), MAX_CRON_ENTRIES)?;
        let mut entries = Vec::new();
        for (submission, batch) in jobs {
            // It is the table's key that marks a resend.
            let submission = Box::new(Submission { key: new_request_key(), ..submission });
            match self.prepare(submission, Some(batch)).await {
                Ok(Command::Submit { submission, owner, user_entry, batch: Some(batch), recalled }) => {
                    entries.push(CronEntry { submission: *submission, owner, user_entry, batch, recalled })
                }
                Ok(_) => return Err(Refusal::NotBatch),
                Err(refusal) => return Ok(Reply::BadEntry { entry: entries.len(), refusal }),
            }
        }
        self.command(Command::SetCrontab(CronOrder { user, key, text, entries })).await
    }
}
