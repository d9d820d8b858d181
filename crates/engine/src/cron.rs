//! Users' tables of recurring jobs. Each entry is one job, which is queued again whenever it ends.

use std::sync::Arc;

use drover_model::limits::{MAX_CRON_ENTRIES, MAX_CRONTAB_BYTES, MAX_TEXT_BYTES, check_size};
use drover_model::{
    Canceller, Crontab, Item, ItemKey, Job, JobAction, JobFilter, JobId, JobRequest, Outcome, Owner, Phase,
    Refusal, RequestKey, Requeue, SignalTarget, Submission, Uid,
};

use crate::{Answer, BatchBlobs, Blob, Caller, Engine, Recollection, Snapshot};

/// Replaces a user's table.
#[derive(Clone, Debug)]
pub struct CronOrder {
    pub user: Uid,
    pub key: RequestKey,
    /// `None` removes it.
    pub text: Option<String>,
    pub entries: Vec<CronEntry>,
}

/// As in `Command::Submit`.
#[derive(Clone, Debug)]
pub struct CronEntry {
    pub submission: Submission,
    pub owner: Owner,
    pub user_entry: Option<Box<Blob>>,
    pub batch: BatchBlobs,
    pub recalled: Recollection,
}

impl Snapshot {
    pub fn crontab(&self, caller: Caller, user: Uid) -> Result<Option<&Crontab>, Refusal> {
        self.require_cron()?;
        if caller.uid != user {
            caller.require_admin()?;
        }
        Ok(self.crontabs.get(&user).map(Arc::as_ref))
    }

    fn require_cron(&self) -> Result<(), Refusal> {
        if self.config().settings.cron.is_on { Ok(()) } else { Err(Refusal::CronIsOff) }
    }

    pub(crate) fn recurs(&self, job: &Job) -> bool {
        job.request.cron.is_some()
            && self.crontabs.get(&job.owner.uid).is_some_and(|table| table.jobs.contains(&job.id))
    }

    /// A recurring job changes only with its table, so that the two cannot disagree.
    pub(crate) fn guard_recurring(
        &self,
        caller: Caller,
        job: &Job,
        filter: &JobFilter,
        action: &JobAction,
    ) -> Result<(), Refusal> {
        match action {
            _ if !self.recurs(job) || !caller.may_touch(job) => Ok(()),
            // A failed prolog holds it, and nothing else would let it run again.
            JobAction::Release if job.hold.is_some() => Ok(()),
            JobAction::Update(_) | JobAction::Hold { .. } | JobAction::Release => {
                Err(Refusal::CronJobIsFixed)
            }
            JobAction::Signal { to: SignalTarget::Step(_), .. } => Ok(()),
            JobAction::Cancel | JobAction::Signal { .. }
                if self.config().settings.cron.needs_confirmation && !filter.means_recurring =>
            {
                Err(Refusal::CronNeedsConfirmation)
            }
            _ => Ok(()),
        }
    }
}

impl Engine {
    pub(crate) fn set_crontab(&mut self, caller: Caller, order: CronOrder) -> Result<Answer, Refusal> {
        let CronOrder { user, key, text, mut entries } = order;
        self.state.require_cron()?;
        if caller.uid != user {
            caller.require_admin()?;
        }
        check_size("crontab", text.as_ref().map_or(0, String::len), MAX_CRONTAB_BYTES)?;
        check_size("list of entries", entries.len(), if text.is_some() { MAX_CRON_ENTRIES } else { 0 })?;
        let old = self.state.crontabs.get(&user).cloned();
        if old.as_ref().is_some_and(|old| old.key == key) {
            return Ok(Answer::Done);
        }
        for (entry, draft) in entries.iter_mut().enumerate() {
            if let Err(refusal) = self.check_entry(caller, user, draft) {
                return Ok(Answer::BadEntry { entry, refusal });
            }
        }
        let mut jobs = Vec::new();
        for CronEntry { submission, owner, user_entry, batch, recalled } in entries {
            match self.submit(caller, submission, (owner, user_entry), Some(batch), &recalled) {
                Ok(accepted) => jobs.push(accepted.job),
                // Each would be accepted alone, but together they are past a limit.
                Err(refusal) => {
                    jobs.iter().for_each(|job| self.retire(caller, *job));
                    return Ok(Answer::BadEntry { entry: jobs.len(), refusal });
                }
            }
        }
        match text {
            Some(text) => self.put_crontab(Crontab { owner: user, key, text, jobs }),
            None if self.state.crontabs.remove(&user).is_none() => {}
            None => _ = self.output.changes.items.insert(ItemKey::Crontab(user), None),
        }
        old.iter().flat_map(|old| &old.jobs).for_each(|job| self.retire(caller, *job));
        Ok(Answer::Done)
    }

    /// Gives the entry its first time, and tries it.
    fn check_entry(&self, caller: Caller, user: Uid, entry: &mut CronEntry) -> Result<(), Refusal> {
        let Submission { request, array, components, hold, immediate, .. } = &mut entry.submission;
        let is_plain = array.is_none() && components.is_empty() && !*hold && !*immediate;
        let recurrence = request.cron.as_ref().filter(|_| is_plain && entry.owner.uid == user);
        let recurrence =
            recurrence.ok_or_else(|| Refusal::Malformed("that is no entry of a crontab".into()))?;
        check_size("schedule", recurrence.fields.len(), MAX_TEXT_BYTES)?;
        let first = recurrence.schedule.next_after(self.now, &self.zone);
        request.begin = Some(first.ok_or_else(|| Refusal::Declined("its time never comes".into()))?);
        (request.requeue, request.deadline) = (Some(true), None);
        let (submission, owner) = (entry.submission.clone(), Arc::new(entry.owner.clone()));
        self.state.draft_all(caller, submission, owner, &entry.recalled, self.now).map(drop)
    }

    fn put_crontab(&mut self, table: Crontab) {
        let table = Arc::new(table);
        self.output.changes.put_item(Item::Crontab(table.clone()));
        self.state.crontabs.insert(table.owner, table);
    }

    /// For a job that no table has: one that has started runs to its end.
    fn retire(&mut self, caller: Caller, id: JobId) {
        match self.state.jobs.get(&id).map(|job| &job.phase) {
            Some(Phase::Pending) => self.end_job(id, Outcome::Cancelled(Canceller::User(caller.uid)), None),
            _ => _ = self.edit_job(id, |job| Arc::make_mut(&mut job.request).cron = None),
        }
    }

    /// Takes a job out of its table, where its lines stay as comments.
    pub(crate) fn stop_recurring(&mut self, job: &Job) {
        let Some(recurrence) = job.request.cron.as_ref().filter(|_| self.state.recurs(job)) else { return };
        let mut table = Crontab::clone(&self.state.crontabs[&job.owner.uid]);
        table.jobs.retain(|id| *id != job.id);
        table.disable(&recurrence.lines);
        self.put_crontab(table);
    }

    /// Has a recurring job that has just ended requeued, however its run went.
    pub(crate) fn recur(&mut self, job: &mut Job) {
        if !self.state.recurs(job) {
            return;
        }
        let Phase::Ended(Some(_), ending) = &mut job.phase else { return self.stop_recurring(job) };
        ending.requeue.get_or_insert_with(Requeue::default);
        if matches!(ending.outcome, Outcome::Completed | Outcome::Failed) {
            ending.outcome = Outcome::Requeued;
        }
    }

    /// What a job asks for in its next attempt.
    pub(crate) fn next_request(&self, job: &Job) -> Arc<JobRequest> {
        let Some(recurrence) = job.request.cron.as_ref().filter(|_| self.state.recurs(job)) else {
            return job.request.clone();
        };
        let next = recurrence.schedule.next_after(self.now, &self.zone);
        let mut request = JobRequest::clone(&job.request);
        request.begin = Some(next.unwrap_or(drover_model::Timestamp::MAX));
        Arc::new(request)
    }
}
