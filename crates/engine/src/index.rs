//! The one way that a job record changes, and everything that is derived from the records.
//!
//! Resuming indexes the saved records through the same code, so a restart cannot see things differently.

use std::sync::Arc;

use drover_model::{Job, JobId, PartitionName, Phase, Run, Share, Sharing};
use drover_scheduler::{Stake, Tenant};

use crate::Engine;
use crate::clients::needs_client;
use crate::scheduling::is_plain;
use crate::snapshot::MANY;
use crate::timers::Timer;

fn holds_resources(job: &Job) -> Option<&Run> {
    job.run().filter(|_| !job.has_ended())
}

impl Engine {
    /// Stores a new or changed job.
    pub(crate) fn put_job(&mut self, mut job: Job) -> Arc<Job> {
        let old = self.state.jobs.get(&job.id).cloned();
        crate::preemption::review_lien(old.as_deref(), &mut job);
        self.meter(old.as_deref(), &mut job);
        self.limit_accrual(old.as_deref(), &mut job);
        self.stamp_priority(old.as_deref(), &mut job);
        if old.as_ref().is_none_or(|old| !Arc::ptr_eq(&old.request.terms, &job.request.terms)) {
            self.commons.share(&mut job);
        }
        let job = Arc::new(job);
        self.output.changes.jobs.insert(job.run_id(), job.clone());
        self.remember(job.clone());
        job
    }

    /// Changes a job that is in memory.
    pub(crate) fn edit_job(&mut self, id: JobId, edit: impl FnOnce(&mut Job)) -> Option<Arc<Job>> {
        let mut job = Job::clone(self.state.jobs.get(&id)?);
        edit(&mut job);
        Some(self.put_job(job))
    }

    /// Each user's must be in order of id.
    pub(crate) fn resume_jobs(&mut self, jobs: Vec<Arc<Job>>) {
        self.agenda.awaits_queue = true;
        let jobs = Vec::from_iter(jobs.into_iter().map(|job| self.resume_job(job)));
        self.resume_submissions(&jobs);
        self.state.cluster.count_all(jobs.iter().map(Arc::as_ref));
        self.queue_afresh(&jobs);
    }

    fn resume_job(&mut self, mut job: Arc<Job>) -> Arc<Job> {
        // Records share these in memory, but each was stored with its own copy.
        let sibling = job.array.as_ref().and_then(|array| self.state.array_records(array.id, 0, MANY).next());
        if let Some(sibling) = sibling.filter(|sibling| sibling.request == job.request) {
            Arc::make_mut(&mut job).request = sibling.request.clone();
        }
        if needs_client(&job) {
            self.await_client(job.id);
        }
        self.remember(job.clone());
        job
    }

    fn remember(&mut self, job: Arc<Job>) {
        let old = self.state.jobs.insert(job.id, job.clone());
        match &old {
            Some(old) => self.unindex(old),
            None => job.blobs().for_each(|digest| self.retain_blob(digest)),
        }
        self.index(&job);
        if !self.agenda.awaits_queue || old.is_some() {
            self.count_against_limits(old.as_deref(), &job);
        }
        self.move_tenancy(old.as_deref(), &job);
        if !(self.agenda.awaits_queue && is_plain(&job) && self.state.triggers.is_empty()) {
            self.to_review.insert(job.id);
        }
        if let Some(old) = old.filter(|old| !old.is_pending() && job.is_pending()) {
            self.wake_next_namesake(&old);
        }
    }

    /// Drops an ended job from memory. The store keeps it.
    pub(crate) fn forget_job(&mut self, id: JobId) {
        let Some(job) = self.state.jobs.remove(&id) else { return };
        self.unindex(&job);
        self.timers.set(Timer::Job(id), None);
        job.blobs().for_each(|digest| self.release_blob(digest));
        if let Some(array) = &job.array
            && self.state.array_records(array.id, 0, MANY).next().is_none()
        {
            self.state.arrays.remove(&array.id);
        }
    }

    fn index(&mut self, job: &Arc<Job>) {
        if let Some(array) = &job.array {
            self.state.array_records.insert((array.id, array.index().unwrap_or(MANY), job.id));
            self.count_array_tasks(job, u32::saturating_add);
            self.throttle(array.id);
        }
        if !job.has_ended() {
            self.state.unfinished.insert((job.owner.uid, job.id));
            self.state.unfinished_tasks += u64::from(job.task_count());
            *self.state.task_counts.entry(job.state()).or_default() += u64::from(job.task_count());
            self.watches.add(job, &self.state);
            self.accruals.count(job, &self.state.cluster, 1);
            self.note_membership(job, true);
            self.enqueue(job);
        } else {
            self.state.ended.insert((job.owner.uid, job.id));
        }
    }

    fn unindex(&mut self, job: &Arc<Job>) {
        if let Some(array) = &job.array {
            self.state.array_records.remove(&(array.id, array.index().unwrap_or(MANY), job.id));
            self.count_array_tasks(job, u32::saturating_sub);
        }
        if !job.has_ended() {
            self.state.unfinished.remove(&(job.owner.uid, job.id));
            self.state.unfinished_tasks -= u64::from(job.task_count());
            *self.state.task_counts.entry(job.state()).or_default() -= u64::from(job.task_count());
            self.watches.remove(job);
            self.accruals.count(job, &self.state.cluster, -1);
            self.note_membership(job, false);
            self.dequeue(job);
        } else {
            self.state.ended.remove(&(job.owner.uid, job.id));
        }
    }

    /// Makes the nodes and licences that the job holds those of its new phase.
    pub(crate) fn move_tenancy(&mut self, old: Option<&Job>, job: &Job) {
        let (before, after) = (old.and_then(holds_resources), holds_resources(job));
        if before.or(after).is_none() && job.lien.is_none() && old.is_none_or(|old| old.lien.is_none()) {
            return self.index_for_preemption(old, job);
        }
        match after {
            Some(run) => {
                self.state.cluster.take_licenses(job.id, &job.request.resources.licenses, run.ends_by())
            }
            None => self.state.cluster.return_licenses(job.id),
        }
        self.state.cluster.calendar.seat(job.id, after.and_then(|run| Some(&run.reservation.as_ref()?.name)));
        self.state.cluster.hold_ports(job.id, after.map(|run| &run.ports));
        let mut held = std::collections::BTreeSet::new();
        for (run, share) in after.iter().flat_map(|run| run.shares.iter().map(move |share| (run, share))) {
            if !matches!(job.phase, Phase::Completing(..))
                || run.duties.epilog.contains(&share.node)
                || self.has_step_on(&share.node, job.run_id())
            {
                self.admit_tenant(job, run, share);
                held.insert(&share.node);
            }
        }
        for share in before.iter().flat_map(|run| &run.shares).filter(|share| !held.contains(&share.node)) {
            self.release_tenant(&share.node, job.id);
        }
        self.index_for_preemption(old, job);
        let outlook = |run: Option<&Run>| run.map(|run| (run.ends_by(), run.suspended_since));
        if before.is_some() && outlook(before) != outlook(after) {
            after.iter().flat_map(|run| &run.shares).for_each(|share| self.agenda.note_room_on(&share.node));
            self.agenda.note_relief_of(job.owner.uid);
        }
    }

    /// A hold on a node in this partition, that has no end and shares the node.
    pub(crate) fn tenant(&self, job: &Job, partition: &PartitionName, share: Share) -> Tenant {
        let (partition, resources) = (self.state.config().partition(partition), &job.request.resources);
        Tenant {
            job: job.id,
            user: job.owner.uid,
            share,
            stake: Stake::None,
            exclusive: false,
            capped_by: partition.filter(|it| it.max_cpus_per_node.is_some()).map(|it| it.name.clone()),
            exclusive_user: resources.sharing == Some(Sharing::ExclusiveUser)
                || partition.is_some_and(|partition| partition.exclusive_user),
            exclusive_block: resources.sharing == Some(Sharing::ExclusiveBlock)
                || partition.is_some_and(|partition| partition.exclusive_block),
            label: resources.label.clone(),
            exclusive_label: resources.keeps_to_label(self.settings()),
            expires: None,
        }
    }

    fn admit_tenant(&mut self, job: &Job, run: &Run, share: &Share) {
        let Some(index) = self.state.cluster.find(&share.node) else { return };
        let is_still = run.suspended_since.is_some() || run.has_yielded();
        let cpus = if is_still { Default::default() } else { share.cpus.clone() };
        let tenant = Tenant {
            stake: if run.has_yielded() { Stake::Cpus(share.cpus.clone()) } else { Stake::None },
            exclusive: run.exclusive,
            expires: run.ends_by(),
            ..self.tenant(job, &run.partition, Share { cpus, ..share.clone() })
        };
        let host = self.state.cluster.host(index);
        let was_idle = host.tenants().is_empty();
        let is_switched = host.node.cycle != Default::default();
        self.state.cluster.edit_host(index, |host| host.admit(tenant));
        if was_idle {
            self.edit_link(&share.node, |link| link.idle_since = None);
            if is_switched {
                self.refresh_node(&share.node);
            }
        }
    }
}
