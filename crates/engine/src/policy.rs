//! Keeps the scheduler's counts in step with the jobs and the tree, and acts on limits as time passes.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Barrier, Item, Job, JobId, Membership, Outcome, QueueQuery, Refusal, Timestamp, Uid, Wait,
};
use drover_scheduler::{Cluster, estimate};

use crate::timers::Timer;
use crate::{Caller, Engine, Snapshot};

/// How often the limits that depend on time are looked at, while there are any.
const REVIEW_INTERVAL: Duration = Duration::from_secs(10);

impl Snapshot {
    /// With its limits as they stand at `now`.
    pub(crate) fn cluster_at(&self, now: Timestamp) -> Cluster {
        let mut cluster = self.cluster.clone();
        cluster.follow_usage(now, &self.consumption, self.charged_until);
        cluster
    }

    /// Names the jobs that hold a limit, if the query asks who is in the way.
    pub(crate) fn with_rivals(&self, mut wait: Wait, query: &QueueQuery) -> Wait {
        if let Wait::Policy(barrier) = &mut wait
            && let Barrier::Limit(breach) = &mut **barrier
            && query.with_ahead
        {
            self.cluster.name_jobs(breach);
        }
        wait
    }

    /// Whether some partition or reservation admits only certain Unix groups.
    pub fn heeds_groups(&self) -> bool {
        self.config().partitions.iter().any(|partition| !partition.access.groups.is_empty())
            || self.cluster.calendar.all().any(|reservation| !reservation.access.groups.names.is_empty())
    }

    pub fn membership(&self, uid: Uid) -> Option<&Arc<Membership>> {
        self.cluster.memberships.get(&uid)
    }

    /// One job of each user who has any that has not ended.
    pub fn one_job_of_each_user(&self) -> impl Iterator<Item = &Arc<Job>> {
        let next =
            |(uid, _): &&(Uid, JobId)| self.unfinished.range((Uid(uid.0.checked_add(1)?), JobId(0))..).next();
        std::iter::successors(self.unfinished.get_min(), next).filter_map(|(_, id)| self.jobs.get(id))
    }
}

impl Engine {
    pub(crate) fn count_against_limits(&mut self, old: Option<&Job>, job: &Job) {
        if self.state.cluster.count_job(old, Some(job)) {
            self.agenda.note_relief_of(job.owner.uid);
        }
    }

    /// For a cluster that has just been built.
    pub(crate) fn count_all_against_limits(&mut self) {
        let Snapshot { cluster, jobs, .. } = &mut self.state;
        cluster.count_all(jobs.values().map(Arc::as_ref));
        cluster.measure_capacities();
        self.review_thresholds();
    }

    /// Takes in the time and any change to the tree, before anything is weighed against a limit.
    pub(crate) fn follow_policy(&mut self) {
        let Snapshot { cluster, consumption, charged_until, .. } = &mut self.state;
        let were_charged = cluster.follow_usage(self.now, consumption, *charged_until);
        let change = cluster.follow_tree();
        if were_charged || change.is_some() {
            self.review_thresholds();
        }
        if let Some(reshapes_demands) = change {
            self.agenda.reconsider_all();
            if reshapes_demands {
                self.estimate_all_anew();
            }
            // An account may have moved from under a budget that is spent, or beneath one.
            if reshapes_demands || !self.state.weather.spent_budgets.is_empty() {
                self.requeue_all();
            }
        }
        if self.state.cluster.counts.can_drift() {
            self.timers.hasten(Timer::Limits, self.now + REVIEW_INTERVAL);
        }
    }

    fn review_thresholds(&mut self) {
        if self.state.cluster.has_usage_threshold() {
            let shares = self.state.shares();
            self.state.cluster.note_shares(&shares);
            self.agenda.reconsider_all();
        }
    }

    fn estimate_all_anew(&mut self) {
        for job in self.state.jobs.clone().values().filter(|job| job.is_pending()) {
            let Some(first) = job.request.partitions.first() else { continue };
            let estimate = estimate(&self.state.cluster, first, &job.request, job.claimant());
            if let Some(estimate) = estimate.filter(|estimate| *estimate != job.estimate) {
                self.edit_job(job.id, |job| job.estimate = estimate);
            }
        }
    }

    pub(crate) fn review_limits(&mut self) {
        self.follow_policy();
        self.state.cluster.measure_capacities();
        self.agenda.reconsider_all();
        let jobs = &self.state.jobs;
        for (id, breach) in self.state.cluster.exhausted_runs(|id| jobs.get(&id).map(Arc::as_ref)) {
            if self.state.jobs.get(&id).is_some_and(|job| job.ending().is_none()) {
                self.edit_run(id, |run| run.exhausted = Some(Box::new(breach)));
                self.end_job(id, Outcome::Timeout, None);
            }
        }
    }

    /// Records a user's Unix groups, as the controller's host has them.
    pub(crate) fn set_membership(
        &mut self,
        caller: Caller,
        uid: Uid,
        groups: Membership,
    ) -> Result<(), Refusal> {
        caller.require_admin()?;
        let item = Item::Membership(uid, Arc::new(groups));
        self.resume_items(vec![item.clone()]);
        self.output.changes.put_item(item);
        self.agenda.reconsider_all();
        Ok(())
    }
}
