//! Heterogeneous jobs: several jobs that start together, and end with their leader.

use std::sync::Arc;

use drover_model::{Ending, Job, Outcome, Phase};
use drover_scheduler::Demand;

use crate::{Engine, Snapshot};

impl Snapshot {
    /// The components of the job that are in memory, leader first. An ordinary job is alone in its group.
    pub fn group<'a>(&'a self, job: &'a Arc<Job>) -> impl Iterator<Item = &'a Arc<Job>> {
        let components =
            job.component.into_iter().flat_map(|part| part.ids()).filter_map(|id| self.jobs.get(&id));
        components.chain(job.component.is_none().then_some(job))
    }

    pub(crate) fn live_group<'a>(&'a self, job: &'a Arc<Job>) -> impl Iterator<Item = &'a Arc<Job>> {
        self.group(job).filter(|job| !job.has_ended())
    }

    /// What each follower asks of its first partition, if each of those would start it.
    pub(crate) fn companions(&self, followers: &[Arc<Job>]) -> Option<Vec<Demand>> {
        let demand = |job: &Arc<Job>| {
            let (_, partition) = self.ranks(job).next()?;
            let demand = Demand::of(&self.cluster, partition, job);
            let demand = Demand { static_only: self.spent_budget(job).is_some(), ..demand };
            (partition.state.starts_jobs() && demand.broken_limit(partition).is_none()).then_some(demand)
        };
        followers.iter().map(demand).collect()
    }
}

pub(crate) fn is_follower(job: &Job) -> bool {
    job.component.is_some_and(|part| part.offset > 0)
}

impl Engine {
    /// Starts a configuring job once its nodes, and those of its other components, are ready.
    pub(crate) fn begin_if_ready(&mut self, job: &Arc<Job>) {
        let group: Vec<Arc<Job>> = self.state.live_group(job).cloned().collect();
        let is_ready = |job: &Arc<Job>| match &job.phase {
            Phase::Configuring(run) => self.may_begin(run),
            _ => false,
        };
        if !group.iter().all(is_ready) {
            return;
        }
        if group.iter().any(|job| self.has_missed_its_gap(job)) {
            self.unplace(job.id);
        } else {
            group.iter().for_each(|job| self.begin_running(Job::clone(job)));
        }
    }

    /// Gives the other components the same end, unless this one can go alone.
    pub(crate) fn conclude_group(&mut self, job: &Arc<Job>, ending: &Ending) {
        let goes_alone =
            is_follower(job) && matches!(ending.outcome, Outcome::Cancelled(_) | Outcome::Timeout);
        let others: Vec<_> =
            self.state.live_group(job).map(|other| other.id).filter(|&id| id != job.id).collect();
        for id in others {
            if goes_alone {
                // It may have been the last one that they were waiting for.
                self.to_review.insert(id);
            } else {
                self.conclude_one(id, ending.clone());
            }
        }
    }
}
