//! How much of a node is taken.

use drover_model::{GPU, GresGrant, IndexSet, MiB, SHARD, Uid};

use crate::{Demand, Stake, Tenant};

/// The counts decide what fits. Particular CPUs and GPUs are known only for jobs that have started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub cpus: u32,
    pub cpu_ids: IndexSet,
    /// The CPUs of each partition that limits its CPUs on a node.
    pub capped: Vec<(drover_model::PartitionName, u32)>,
    pub memory: MiB,
    /// By the node's own names and kinds. Shards have an entry for each GPU that they are parts of.
    pub gres: Vec<GresGrant>,
    pub users: Among<Uid>,
    pub labels: Among<Option<String>>,
    pub exclusive: bool,
    pub exclusive_user: bool,
    pub exclusive_label: bool,
    pub exclusive_block: bool,
}

/// Whether the jobs on a node are alike in something.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Among<T> {
    #[default]
    Nobody,
    One(T),
    Several,
}

impl<T: Clone + PartialEq> Among<T> {
    fn join(&mut self, other: &Self) {
        match (&*self, other) {
            (Self::Nobody, _) => *self = other.clone(),
            (own, other) if own == other || *other == Self::Nobody => {}
            _ => *self = Self::Several,
        }
    }

    fn all_are(&self, value: &T) -> bool {
        matches!(self, Self::One(only) if only == value)
    }
}

impl Load {
    /// Leaves room for nothing.
    pub fn full() -> Self {
        Self { cpus: u32::MAX, ..Self::default() }
    }

    pub fn of<'a>(tenants: impl IntoIterator<Item = &'a Tenant>) -> Self {
        let (mut load, mut owed) = (Self::default(), IndexSet::default());
        for tenant in tenants {
            load.add_tenant(tenant);
            if let Stake::Cpus(cpus) = &tenant.stake {
                owed.insert_all(cpus);
            }
        }
        owed.remove_all(&load.cpu_ids);
        load.cpus += owed.len();
        load.cpu_ids.insert_all(&owed);
        load
    }

    pub fn add_tenant(&mut self, tenant: &Tenant) {
        let share = &tenant.share;
        // A suspended job that does not mind company is only its memory and devices.
        let is_seen = tenant.stake != Stake::Waived || tenant.exclusive_user || tenant.exclusive_label;
        self.cpu_ids.insert_all(&share.cpus);
        self.add(&Self {
            cpus: share.cpus.len(),
            cpu_ids: IndexSet::default(),
            capped: tenant.capped_by.iter().map(|name| (name.clone(), share.cpus.len())).collect(),
            memory: share.memory,
            gres: share.gres.clone(),
            users: if is_seen { Among::One(tenant.user) } else { Among::Nobody },
            labels: if is_seen { Among::One(tenant.label.clone()) } else { Among::Nobody },
            exclusive_block: is_seen && tenant.exclusive_block,
            exclusive_label: tenant.exclusive_label,
            exclusive: tenant.exclusive,
            exclusive_user: tenant.exclusive_user,
        });
    }

    /// The same amounts of no CPUs or GPUs in particular, as befits a plan.
    pub fn unpinned(mut self) -> Self {
        self.cpu_ids = IndexSet::default();
        self.gres
            .iter_mut()
            .filter(|held| held.gres.name == GPU)
            .for_each(|held| held.devices = IndexSet::default());
        self
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    /// Raises each amount to at least `other`'s.
    pub fn cover(&mut self, other: &Self) {
        self.combine(other, u64::max);
    }

    fn combine(&mut self, other: &Self, join: fn(u64, u64) -> u64) {
        self.cpus = u32::try_from(join(self.cpus.into(), other.cpus.into())).unwrap_or(u32::MAX);
        self.cpu_ids.insert_all(&other.cpu_ids);
        for (partition, theirs) in &other.capped {
            match self.capped.iter_mut().find(|(own, _)| own == partition) {
                Some((_, own)) => *own = join((*own).into(), (*theirs).into()).try_into().unwrap_or(u32::MAX),
                None => self.capped.push((partition.clone(), *theirs)),
            }
        }
        self.memory = MiB(join(self.memory.0, other.memory.0));
        other.gres.iter().for_each(|theirs| join_grant(&mut self.gres, theirs, join));
        self.users.join(&other.users);
        self.labels.join(&other.labels);
        self.exclusive_label |= other.exclusive_label;
        self.exclusive |= other.exclusive;
        self.exclusive_block |= other.exclusive_block;
        self.exclusive_user |= other.exclusive_user;
    }

    pub fn has_jobs(&self) -> bool {
        self.users != Among::Nobody
    }

    /// Whether a job may join the jobs that are here.
    pub fn welcomes(&self, demand: &Demand) -> bool {
        self.users == Among::Nobody
            || !(self.exclusive || demand.exclusive)
                && (!(self.exclusive_user || demand.exclusive_user) || self.users.all_are(&demand.user))
                && (!(self.exclusive_label || demand.exclusive_label)
                    || self.labels.all_are(&demand.resources.label))
    }
}

/// Whether two grants draw on the same stock.
pub(crate) fn same_stock(a: &GresGrant, b: &GresGrant) -> bool {
    a.gres.name == b.gres.name
        && a.gres.kind == b.gres.kind
        && (a.gres.name != SHARD || a.devices == b.devices)
}

pub(crate) fn join_grant(grants: &mut Vec<GresGrant>, other: &GresGrant, join: fn(u64, u64) -> u64) {
    match grants.iter_mut().find(|grant| same_stock(grant, other)) {
        Some(grant) => {
            grant.gres.count = join(grant.gres.count, other.gres.count);
            grant.devices.insert_all(&other.devices);
        }
        None => grants.push(other.clone()),
    }
}
