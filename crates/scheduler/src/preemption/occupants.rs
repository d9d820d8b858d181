//! The jobs that hold nodes, as preemption sees them, and who may displace whom.

use std::sync::Arc;

use drover_model::accounting::{PreemptMode, Qos};
use drover_model::{Component, JobId, NodeName, PartitionName, PreemptBy, QosName, Terms, Timestamp};
use imbl::OrdMap;

use crate::{Cluster, Demand, Stake, Tenant};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Occupant {
    pub partition: PartitionName,
    pub qos: QosName,
    pub priority: u32,
    pub started: Timestamp,
    pub component: Option<Component>,
    pub nodes: Vec<NodeName>,
    pub cpus: u32,
    pub tenure: Tenure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    /// Its nodes are not yet ready, so it loses nothing by going back to the queue.
    Booting,
    Running,
    /// By an administrator.
    Suspended,
    /// Suspended by preemption.
    Yielded,
    /// Its end is decided, and comes at this moment or soon after.
    Leaving(Timestamp),
}

/// Empty unless preemption is on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Occupants {
    jobs: OrdMap<JobId, Arc<Occupant>>,
    /// How many there are of each partition and QOS.
    classes: OrdMap<(PartitionName, QosName), u32>,
}

impl Occupants {
    pub fn get(&self, job: JobId) -> Option<&Occupant> {
        self.jobs.get(&job).map(Arc::as_ref)
    }
}

impl Cluster {
    /// Replaces what was known of the job.
    pub fn set_occupant(&mut self, job: JobId, occupant: Option<Occupant>) {
        let Occupants { jobs, classes } = &mut self.occupants;
        if jobs.get(&job).map(Arc::as_ref) == occupant.as_ref() {
            return;
        }
        if let Some(old) = jobs.remove(&job) {
            let class = (old.partition.clone(), old.qos.clone());
            if let Some(count @ 2..) = classes.remove(&class) {
                classes.insert(class, count - 1);
            }
        }
        if let Some(new) = occupant {
            *classes.entry((new.partition.clone(), new.qos.clone())).or_default() += 1;
            jobs.insert(job, Arc::new(new));
        }
    }

    /// Frees the room that was kept for a job.
    pub fn lift_lien(&mut self, job: JobId, lien: &drover_model::Lien) {
        for share in &lien.shares {
            self.find(&share.node)
                .into_iter()
                .for_each(|index| self.edit_host(index, |host| host.lift_liens(job)));
        }
    }

    fn qos(&self, name: &QosName) -> Option<&Qos> {
        self.accounts.qos.get(name).map(Arc::as_ref)
    }

    /// `None` if such jobs give way to nobody.
    pub fn preemption_terms(&self, partition: &PartitionName, qos: &QosName) -> Option<Terms> {
        let partition = self.config.partition(partition)?;
        let general = partition.qos.as_ref().and_then(|name| self.qos(name));
        let terms = self.config.settings.preemption.terms(partition, general, self.qos(qos));
        (terms.mode != PreemptMode::Off).then_some(terms)
    }

    /// The standing of a partition and QOS among victims: the lowest go first.
    pub(super) fn level(&self, partition: &PartitionName, qos: &QosName) -> u32 {
        match self.config.settings.preemption.by {
            Some(PreemptBy::Qos) => self.qos(qos).map_or(0, |qos| qos.priority),
            _ => self.config.partition(partition).map_or(0, |partition| partition.priority_tier),
        }
    }

    /// Whether the demand may displace jobs of this partition and QOS, their priorities aside.
    fn outranks(&self, demand: &Demand, partition: &PartitionName, qos: &QosName) -> bool {
        let (settings, own) = (&self.config.settings.preemption, &demand.claimant.qos);
        match settings.by {
            None => false,
            Some(PreemptBy::Partition) => self.level(&demand.partition, own) > self.level(partition, qos),
            Some(PreemptBy::Qos) if own == qos => {
                settings.within || self.qos(own).is_some_and(|own| own.preempts_within)
            }
            Some(PreemptBy::Qos) => self.qos(own).is_some_and(|own| own.preempts.contains(qos)),
        }
    }

    /// Whether it may displace some job that holds nodes, or go before some that wait.
    pub(super) fn may_preempt_any(&self, demand: &Demand) -> bool {
        let by_qos = self.config.settings.preemption.by == Some(PreemptBy::Qos);
        demand.parts().any(|part| {
            (by_qos && self.qos(&part.claimant.qos).is_some_and(|own| !own.preempts.is_empty()))
                || self.occupants.classes.keys().any(|(partition, qos)| {
                    self.outranks(part, partition, qos) && self.preemption_terms(partition, qos).is_some()
                })
        })
    }

    /// Whether the priority of a job of this demand bears on whom it may displace.
    pub(super) fn weighs_priority(&self, demand: &Demand) -> bool {
        self.config.settings.preemption.needs_priority
            || demand.parts().any(|part| self.outranks(part, &part.partition, &part.claimant.qos))
    }

    /// How the occupant gives way to a job of this demand and priority, if it does.
    pub(super) fn gives_way(&self, occupant: &Occupant, demand: &Demand, priority: u32) -> Option<Terms> {
        let settings = &self.config.settings.preemption;
        let is_peer = settings.by == Some(PreemptBy::Qos) && occupant.qos == demand.claimant.qos;
        let is_safe = settings.min_exempt_priority.is_some_and(|least| occupant.priority >= least)
            || ((is_peer || settings.needs_priority) && occupant.priority >= priority)
            || !self.outranks(demand, &occupant.partition, &occupant.qos);
        if is_safe { None } else { self.preemption_terms(&occupant.partition, &occupant.qos) }
    }

    fn hosts_of(&self, job: JobId) -> Vec<crate::HostIndex> {
        self.occupants.get(job).iter().flat_map(|it| &it.nodes).filter_map(|name| self.find(name)).collect()
    }

    /// Supposes that the job has ended.
    pub(super) fn remove_occupant(&mut self, job: JobId) {
        self.hosts_of(job).into_iter().for_each(|index| _ = self.edit_host(index, |host| host.release(job)));
        self.return_licenses(job);
    }

    /// Supposes that the job is suspended, and that its CPUs may be had.
    pub(super) fn waive_stake(&mut self, job: JobId) {
        for index in self.hosts_of(job) {
            let host = self.host(index);
            let Some(tenant) = host.tenants().iter().find(|tenant| tenant.job == job) else { continue };
            let mut tenant = Tenant { stake: Stake::Waived, exclusive: false, ..Tenant::clone(tenant) };
            tenant.share.cpus = Default::default();
            self.edit_host(index, |host| host.admit(tenant));
        }
    }

    /// Whether a job that preemption has suspended can have its CPUs back. Of two that are owed the same CPUs,
    /// the later one had displaced the other, and so goes first.
    pub fn can_resume(&self, job: JobId) -> bool {
        let order = |job| self.occupants.get(job).map(|it| (it.started, job));
        let family =
            |job| self.occupants.get(job).and_then(|it| it.component).map_or(job, |part| part.leader);
        self.hosts_of(job).into_iter().all(|index| {
            let host = self.host(index);
            let Some(own) = host.tenants().iter().find(|tenant| tenant.job == job) else { return true };
            let Stake::Cpus(owed) = &own.stake else { return true };
            let has_lien = |other: &Tenant| self.occupants.get(other.job).is_none();
            let has_stake = |other: &Tenant| has_lien(other) || order(other.job) > order(job);
            let rivals = |index| {
                let others = self.host(index).holders().filter(|other| family(other.job) != family(job));
                let claims = others.map(|other| match &other.stake {
                    Stake::Cpus(cpus) if has_stake(other) => (other, cpus),
                    _ => (other, &other.share.cpus),
                });
                claims.filter(|(_, cpus)| !cpus.is_empty())
            };
            let mut neighbours = self.block_of(index).iter().flat_map(|&index| rivals(index));
            rivals(index).all(|(other, cpus)| may_share(own, other) && cpus.intersection(owed).is_empty())
                && neighbours.all(|(other, _)| !own.exclusive_block && !other.exclusive_block)
        })
    }
}

/// Whether the two may run on one node.
fn may_share(a: &Tenant, b: &Tenant) -> bool {
    let minds = |own: &Tenant, other: &Tenant| {
        own.exclusive
            || (own.exclusive_user && own.user != other.user)
            || (own.exclusive_label && own.label != other.label)
    };
    !minds(a, b) && !minds(b, a)
}
