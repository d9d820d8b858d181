//! Limits on how many waiting jobs gain priority with age. A record of an array's tasks counts as one.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Claimant, Holder, Job, JobId, PartitionName, PriorityFlag, Rule, Timestamp};
use drover_scheduler::Cluster;

use crate::Engine;

/// Jobs that are under the same limits.
type Class = (Claimant, PartitionName);

#[derive(Default)]
pub struct Accruals {
    /// Whether some limit is in force. Until then the jobs that age are not counted.
    are_limited: bool,
    classes: BTreeMap<Class, u32>,
    /// Sums of those.
    holders: BTreeMap<Holder, u32>,
    barred: BTreeMap<Class, BTreeSet<(Timestamp, JobId)>>,
    /// A job has gone since the barred ones were last looked at.
    may_have_room: bool,
}

/// `None` unless the job would age but for limits.
fn class_of(job: &Job) -> Option<Class> {
    let is_ready = job.is_pending() && job.eligible.is_some() && job.hold.is_none();
    let partition = job.request.partitions.first().filter(|_| is_ready)?;
    Some((Claimant::new(&job.owner, &job.request), partition.clone()))
}

impl Accruals {
    fn has_room(&self, (who, partition): &Class, cluster: &Cluster) -> bool {
        !self.are_limited || cluster.may_accrue(who, partition, &self.holders)
    }

    fn sum(&mut self, (who, partition): &Class, cluster: &Cluster, change: impl Fn(u32) -> u32) {
        for holder in cluster.accrual_holders(who, partition) {
            let sum = self.holders.entry(holder).or_default();
            *sum = change(*sum);
        }
    }

    /// Takes note of a record that has come, or with `change` of -1, gone.
    pub fn count(&mut self, job: &Job, cluster: &Cluster, change: i32) {
        let is_barred = job.is_barred_from_accruing();
        if !is_barred && !self.are_limited {
            return;
        }
        let Some((class, eligible)) = class_of(job).zip(job.eligible) else { return };
        self.may_have_room |= change < 0;
        if is_barred {
            let jobs = self.barred.entry(class).or_default();
            _ = if change > 0 { jobs.insert((eligible, job.id)) } else { jobs.remove(&(eligible, job.id)) };
        } else {
            self.sum(&class, cluster, |sum| sum.saturating_add_signed(change));
            let count = self.classes.entry(class).or_default();
            *count = count.saturating_add_signed(change);
        }
    }
}

impl Engine {
    /// Decides whether a job that has become ready, or has come under other limits, may age.
    pub(crate) fn limit_accrual(&self, old: Option<&Job>, job: &mut Job) {
        if !self.accruals.are_limited && !job.is_barred_from_accruing() {
            return;
        }
        // A task that is split from an array has no earlier record, and stands as the array does.
        let Some((old, class)) = old.zip(class_of(job)) else { return };
        if class_of(old).as_ref() == Some(&class) {
            return;
        }
        // Older jobs that are barred go first.
        let is_barred = !self.accruals.has_room(&class, &self.state.cluster)
            || self.accruals.barred.get(&class).is_some_and(|jobs| !jobs.is_empty());
        if is_barred != job.is_barred_from_accruing() {
            let seniority = job.seniority.get_or_insert_default();
            (seniority.is_barred, seniority.since) = (is_barred, Some(self.now));
        }
    }

    /// Follows a change in the limits or the tree.
    pub(crate) fn review_accrual(&mut self) {
        let (cluster, settings) = (&self.state.cluster, &self.state.cluster.config.settings);
        let tree = &cluster.accounts;
        let of_associations = tree.associations.values().flat_map(|it| [&it.group.at_once, &it.each]);
        let of_qos = tree.qos.values().flat_map(|it| [&it.group.at_once, &it.per_user, &it.per_account]);
        let are_limited = settings.policy.enforces(Rule::Limits)
            && !settings.priority.has(PriorityFlag::AccrueAlways)
            && of_associations.chain(of_qos).any(|limits| limits.accruing_jobs.is_some());
        if are_limited != self.accruals.are_limited {
            self.accruals = Accruals { are_limited, ..Accruals::default() };
            self.state.jobs.values().for_each(|job| self.accruals.count(job, cluster, 1));
        }
        self.accruals.holders.clear();
        self.accruals.classes.retain(|_, count| *count > 0);
        for (class, count) in self.accruals.classes.clone() {
            self.accruals.sum(&class, cluster, |sum| sum + count);
        }
        self.accruals.may_have_room = true;
    }

    /// Lets the oldest barred jobs age, where there is room.
    pub(crate) fn lift_accrual_bars(&mut self) {
        if !self.accruals.may_have_room {
            return;
        }
        self.accruals.barred.retain(|_, jobs| !jobs.is_empty());
        let firsts =
            self.accruals.barred.iter().filter_map(|(class, jobs)| Some((*jobs.first()?, class.clone())));
        let (mut next, now) = (BTreeMap::from_iter(firsts), self.now);
        while let Some(((_, id), class)) = next.pop_first() {
            if self.accruals.has_room(&class, &self.state.cluster) {
                self.edit_job(id, |job| {
                    let seniority = job.seniority.get_or_insert_default();
                    (seniority.is_barred, seniority.since) = (false, Some(now));
                });
                let follower = self.accruals.barred.get(&class).and_then(BTreeSet::first);
                next.extend(follower.map(|first| (*first, class.clone())));
            }
        }
        self.accruals.may_have_room = false;
    }
}
