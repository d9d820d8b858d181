//! Decides when a job's owner is written to.

use std::sync::Arc;

use drover_model::{
    ArrayResults, ArraySummary, Job, JobRequest, Letter, MailEvent, Outcome, Owner, Phase, Topic,
};

use crate::components::is_follower;
use crate::timers::Timer;
use crate::{Engine, Snapshot};

/// A heterogeneous job is written about through its leader.
fn wants(job: &Job, event: MailEvent) -> bool {
    job.request.mail.as_ref().is_some_and(|mail| mail.events.contains(&event)) && !is_follower(job)
}

fn wants_summary(job: &Job) -> bool {
    job.array.is_some() && job.request.mail.is_some() && !wants(job, MailEvent::EachTask)
}

impl Snapshot {
    /// Gives the owner's address to a request that has none.
    pub(crate) fn address_mail(&self, request: &mut JobRequest, owner: &Owner) {
        if let Some(mail) = request.mail.as_mut().filter(|mail| mail.address.is_none()) {
            mail.address = Some(match &self.config().settings.hooks.mail_domain {
                Some(domain) => format!("{}@{domain}", owner.user),
                None => owner.user.clone(),
            });
        }
    }
}

impl Engine {
    fn write(&mut self, job: &Job, event: MailEvent, summary: Option<ArraySummary>) {
        if wants(job, event) {
            self.post(Topic::Mail(Arc::new(job.clone()), Letter { event, at: self.now, summary }));
        }
    }

    fn summary(&self, job: &Job) -> Option<ArraySummary> {
        self.state.arrays.get(&job.family())?.results.summary
    }

    fn keep_summary(&mut self, job: &Job, summary: ArraySummary) {
        let Some(progress) = self.state.arrays.get_mut(&job.family()) else { return };
        progress.results = Arc::new(ArrayResults { summary: Some(summary), ..(*progress.results).clone() });
        self.output.changes.arrays.insert(job.family(), progress.results.clone());
    }

    fn unfinished_tasks(&self, job: &Job) -> u32 {
        self.state.arrays.get(&job.family()).map_or(0, |progress| progress.waiting + progress.running)
    }

    pub(crate) fn mail_start(&mut self, job: &Job) {
        if !wants_summary(job) {
            self.write(job, MailEvent::Begin, None);
        } else if self.summary(job).is_none() {
            self.keep_summary(job, ArraySummary::default());
            self.write(job, MailEvent::Begin, Some(ArraySummary::default()));
        }
    }

    /// For a job that has ended for good, and is so recorded.
    pub(crate) fn mail_end(&mut self, job: &Job) {
        let Some(ending) = job.ending().filter(|_| job.request.mail.is_some()) else { return };
        let mut has_failed = !matches!(ending.outcome, Outcome::Completed | Outcome::Cancelled(_));
        let mut summary = self.summary(job).filter(|_| wants_summary(job));
        if let Some(summary) = &mut summary {
            if let Some(run) = job.run() {
                let before = *summary;
                summary.add(run.stopped_exit.unwrap_or(ending.exit));
                if *summary != before {
                    self.keep_summary(job, *summary);
                }
            }
            has_failed = summary.codes.is_some_and(|(_, most)| most > 0);
        }
        if !wants_summary(job) || self.unfinished_tasks(job) == 0 {
            let is_failure = has_failed && wants(job, MailEvent::Fail);
            self.write(job, if is_failure { MailEvent::Fail } else { MailEvent::End }, summary);
        }
    }

    /// For a job whose next attempt is already in the queue.
    pub(crate) fn mail_requeue(&mut self, ended: &Job) {
        if !wants_summary(ended) {
            self.write(ended, MailEvent::Requeue, None);
        } else if self.unfinished_tasks(ended) == 1 {
            self.write(ended, MailEvent::Requeue, self.summary(ended));
        }
    }

    /// For a job of which it has just turned out that its dependencies can never be met.
    pub(crate) fn mail_invalid_dependency(&mut self, job: &Job) {
        self.write(job, MailEvent::InvalidDependency, None);
    }

    /// Writes of each part of its time limit that a job has used, once.
    pub(crate) fn review_mail(&mut self, job: &Job) {
        let (Some(mail), Phase::Running(run)) = (&job.request.mail, &job.phase) else { return };
        let limit = run.time_limit.duration().filter(|_| run.suspended_since.is_none());
        let Some((limit, expires)) = limit.zip(run.expires()) else { return };
        for &event in &mail.events {
            let MailEvent::TimeUsed(percent) = event else { continue };
            let due = expires - limit / 100 * 100_u32.saturating_sub(percent.into());
            if percent <= run.duties.mailed_percent {
                continue;
            } else if due > self.now {
                return self.timers.set(Timer::Mail(job.id), Some(due));
            }
            self.write(job, event, None);
            self.edit_run(job.id, |run| run.duties.mailed_percent = percent);
        }
    }
}
