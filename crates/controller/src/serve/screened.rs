//! The requests that the site's filters have a say in.

use drover_engine::{Answer, Command};
use drover_model::{JobAction, JobChange, JobFailure, JobFilter, Owner, Refusal, Submission};
use drover_wire::{Batch, Reply, now};

use super::Session;
use super::submissions::recollect;
use crate::hub::blocking;
use crate::job_submit::{self, Order, Screening};

impl Session {
    /// `None` if the site has no filter.
    async fn screening(&self) -> Option<Screening<'_>> {
        if self.hub.snapshot().config().settings.hooks.submit_filters.is_empty() {
            return None;
        }
        let barred = self.barred_partitions().await;
        let name = self.actor().await.name;
        Some(Screening { hub: &self.hub, caller: self.caller, name, barred, remarks: &self.remarks })
    }

    pub(super) async fn screen(
        &self,
        submission: &mut Submission,
        batch: Option<&mut Batch>,
        owner: &Owner,
    ) -> Result<(), Refusal> {
        let Some(screening) = self.screening().await else { return Ok(()) };
        screening.submission(submission, batch, owner).await
    }

    pub(super) async fn test_only(
        &self,
        submission: Box<Submission>,
        batch: Option<Batch>,
    ) -> Result<Reply, Refusal> {
        let Command::Submit { submission, owner, recalled, .. } = self.prepare(submission, batch).await?
        else {
            return Err(Refusal::NotBatch);
        };
        let (snapshot, caller) = (self.hub.snapshot(), self.caller);
        let job = snapshot.next_job();
        let forecast =
            blocking(move || snapshot.test_only(caller, *submission, owner, &recalled, now())).await?;
        Ok(Reply::Forecast { job, forecast })
    }

    pub(super) async fn act(&self, filter: JobFilter, action: JobAction) -> Result<Reply, Refusal> {
        let screening = if job_submit::as_changes(&action).is_some() { self.screening().await } else { None };
        let Some(screening) = screening else {
            return self.command(self.action(filter, action).await?).await;
        };
        let (orders, mut failures) = screening.action(&filter, &action).await;
        for (Order { action, site_changes }, mut jobs) in orders {
            let own = self.action(JobFilter { jobs: jobs.clone(), ..filter.clone() }, action).await?;
            let refused = failures_in(self.hub.command(self.caller, own).await?);
            jobs.retain(|job| refused.iter().all(|failure| failure.job.id() != job.id()));
            failures.extend(refused);
            if !site_changes.is_empty() && !jobs.is_empty() {
                let filter = JobFilter { jobs, ..JobFilter::default() };
                let sites = self.action(filter, JobAction::Update(site_changes)).await?;
                failures.extend(failures_in(self.hub.command(self.hub.caller(self.hub.user), sites).await?));
            }
        }
        Ok(Reply::Failures(failures))
    }

    async fn action(&self, filter: JobFilter, action: JobAction) -> Result<Command, Refusal> {
        let changes = if let JobAction::Update(changes) = &action { &changes[..] } else { &[] };
        let dependencies = changes.iter().filter_map(|change| match change {
            JobChange::Dependencies(dependencies) => Some(dependencies),
            _ => None,
        });
        let recalled = recollect(&self.hub, dependencies.collect::<Vec<_>>()).await?;
        let filter = Box::new(filter);
        Ok(match self.actor().await.name {
            Some(user) => Command::Coordinate { user, filter, action, recalled },
            None => Command::Act { filter, action, recalled },
        })
    }
}

fn failures_in(answer: Answer) -> Vec<JobFailure> {
    if let Answer::Failures(failures) = answer { failures } else { Vec::new() }
}
