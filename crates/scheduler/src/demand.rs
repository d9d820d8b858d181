//! A job's request under one partition's rules.

use drover_model::{
    AllocationUnit, Claimant, Distribution, GpuDefaults, Hardware, Job, JobRequest, MemoryRequest, MiB,
    NodeMix, Partition, PartitionLimit, PartitionName, Resources, Settings, Sharing, TimeLimit, Uid,
};

use crate::fit::Portion;
use crate::policy::{Confinement, Waivers};
use crate::{Cluster, gres};

/// Waiting jobs with equal demands stand or fall together, so the scheduler tries only the first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    // Numbers come first, since they tell most demands apart soonest.
    pub user: Uid,
    pub time_limit: TimeLimit,
    pub time_min: Option<TimeLimit>,
    pub claim: Option<std::sync::Arc<crate::ReservationClaim>>,
    pub min_nodes: u32,
    pub max_nodes: u32,
    pub max_cpus_per_node: Option<u32>,
    /// Policy has a say in whether it may start.
    pub is_guarded: bool,
    pub waivers: Waivers,
    /// Never set in the queue: limits are weighed when a demand comes up.
    pub confinement: Option<Box<Confinement>>,
    /// GPUs to deal among the nodes, at least one to each.
    pub gpus: u32,
    pub exclusive: bool,
    pub exclusive_user: bool,
    pub exclusive_label: bool,
    pub exclusive_block: bool,
    /// What each node's data must meet.
    pub extra: Option<drover_model::ExtraRule>,
    /// The leaf switches that it may span, for as long as it holds out for that.
    pub most_switches: Option<u32>,
    /// It may have no cloud node, since its budget is spent.
    pub static_only: bool,
    /// With the partition's default memory filled in, and node lists sorted.
    pub resources: Resources,
    pub partition: PartitionName,
    /// Its user, account and QOS.
    pub claimant: Claimant,
    /// The other components of a heterogeneous job, which start with this one or not at all.
    pub companions: Vec<Demand>,
}

impl Demand {
    pub fn of(cluster: &Cluster, partition: &Partition, job: &Job) -> Self {
        Self::new(cluster, partition, &job.request, job.claimant())
    }

    pub fn new(cluster: &Cluster, partition: &Partition, request: &JobRequest, claimant: Claimant) -> Self {
        let (settings, waivers) = (&cluster.config.settings, Waivers::of(&cluster.accounts, &claimant));
        let mut resources = request.resources.clone();
        for names in [&mut resources.required_nodes, &mut resources.excluded_nodes] {
            names.sort();
            names.dedup();
        }
        let extra = resources.extra.take().filter(|_| settings.extra_constraints);
        if resources.distribution == Some(Distribution::Arbitrary) {
            resources.task_nodes.sort();
            resources.tasks = Some(resources.task_nodes.len() as u32);
        }
        let gpus = u32::try_from(gres::derive_counts(&mut resources)).unwrap_or(u32::MAX);
        fill_in_defaults(&mut resources, settings, partition);
        if let Some(MemoryRequest::PerCpu(limit)) = partition.max_memory.or(settings.max_memory) {
            pay_for_memory_in_cpus(&mut resources, limit);
        }
        let max_time = waivers.max_time(partition);
        let by_policy = || Some(cluster.time_limit_by_policy(&claimant, &partition.name)?.min(max_time));
        let asked =
            request.time_limit.or(partition.default_time).or_else(by_policy).unwrap_or(partition.max_time);
        let can_shorten = request.time_min.is_some_and(|least| least <= max_time);
        let (min_nodes, max_nodes) = node_bounds(&resources, gpus, partition, waivers);
        Self {
            partition: partition.name.clone(),
            time_limit: if can_shorten { asked.min(max_time) } else { asked },
            user: claimant.uid,
            claimant,
            time_min: request.time_min,
            claim: crate::ReservationClaim::of(request, partition),
            min_nodes,
            max_nodes,
            max_cpus_per_node: partition.max_cpus_per_node,
            is_guarded: cluster.enforces(drover_model::Rule::Associations)
                || partition.access != Default::default(),
            waivers,
            confinement: None,
            gpus,
            exclusive: partition.exclusive
                || request.reboot
                || resources.set_aside.is_some()
                || settings.allocation_unit == AllocationUnit::Node
                || resources.sharing == Some(Sharing::Exclusive),
            exclusive_user: partition.exclusive_user || resources.sharing == Some(Sharing::ExclusiveUser),
            exclusive_label: resources.keeps_to_label(settings),
            exclusive_block: partition.exclusive_block || resources.sharing == Some(Sharing::ExclusiveBlock),
            extra: extra.and_then(|text| drover_model::ExtraRule::parse(&text).ok()),
            most_switches: None,
            static_only: false,
            resources,
            companions: Vec::new(),
        }
    }

    pub fn broken_limit(&self, partition: &Partition) -> Option<PartitionLimit> {
        if self.time_limit > self.waivers.max_time(partition) {
            Some(PartitionLimit::Time(partition.max_time))
        } else if let Some(limit) = self.waivers.max_nodes(partition).filter(|&limit| self.min_nodes > limit)
        {
            Some(PartitionLimit::MaxNodes(limit))
        } else {
            (self.max_nodes < self.waivers.min_nodes(partition))
                .then_some(PartitionLimit::MinNodes(partition.min_nodes))
        }
    }

    /// How long the scheduler expects it to run.
    pub(crate) fn planned_limit(&self, settings: &Settings) -> TimeLimit {
        let soft = self.time_min.filter(|_| settings.backfill_rules.soft_time_min);
        soft.map_or(self.time_limit, |soft| soft.min(self.time_limit))
    }

    pub fn cpus_per_task(&self) -> u32 {
        self.resources.cpus_per_task.unwrap_or(1).max(1)
    }

    /// This demand and its companions.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.companions)
    }

    /// Tasks that share a GPU stay together, so a node holds a multiple of this many.
    pub(crate) fn task_unit(&self) -> u32 {
        let each = self.resources.tasks_per_gpu.filter(|&each| each > 0);
        each.filter(|&each| self.resources.tasks.is_some_and(|tasks| tasks % each == 0)).unwrap_or(1)
    }

    /// The least that a node must take to be of any use.
    pub(crate) fn least_portion(&self) -> Portion {
        let tasks = if self.resources.tasks.is_some() {
            self.task_unit()
        } else {
            self.resources.tasks_per_node.unwrap_or(1)
        };
        Portion { tasks, gpus: self.gpus.min(1) }
    }

    /// The request for memory on this hardware, where naming none means the CPUs' share.
    pub fn memory_request(&self, hardware: &Hardware) -> MemoryRequest {
        let share = MiB(hardware.memory.0 / u64::from(hardware.cpus().max(1)));
        self.resources.memory.unwrap_or(MemoryRequest::PerCpu(share))
    }
}

fn fill_in_defaults(resources: &mut Resources, settings: &Settings, partition: &Partition) {
    let has_gpus = gres::gpus_in(resources.all_gres()) > 0 || resources.tasks_per_gpu.is_some();
    let for_each_gpu = |defaults: GpuDefaults| if has_gpus { defaults } else { GpuDefaults::default() };
    let (own, general) = (for_each_gpu(partition.gpu_defaults), for_each_gpu(settings.gpu_defaults));
    if resources.cpus_per_task.is_none() {
        resources.cpus_per_gpu = resources.cpus_per_gpu.or(own.cpus).or(general.cpus);
    }
    let default_memory = own
        .memory
        .or(general.memory)
        .map(MemoryRequest::PerGpu)
        .or(partition.default_memory)
        .or(settings.default_memory);
    resources.memory = resources.memory.or(default_memory);
    if settings.one_task_per_core {
        resources.tasks_per_core.get_or_insert(1);
    }
    resources.set_aside.take_if(|_| !settings.allow_core_spec);
}

/// A site that caps memory for each CPU grants more memory by granting more CPUs.
fn pay_for_memory_in_cpus(resources: &mut Resources, limit: MiB) {
    if limit == MiB::ZERO {
        return;
    }
    let cpus_for = |memory: MiB| u32::try_from(memory.0.div_ceil(limit.0)).unwrap_or(u32::MAX);
    match resources.memory {
        Some(MemoryRequest::PerCpu(memory)) if memory > limit => {
            let factor = cpus_for(memory);
            resources.cpus_per_task = Some(resources.cpus_per_task.unwrap_or(1).saturating_mul(factor));
            resources.memory = Some(MemoryRequest::PerCpu(MiB(memory.0.div_ceil(factor.into()))));
        }
        Some(MemoryRequest::PerNode(memory)) if memory > limit => {
            resources.min_cpus_per_node = resources.min_cpus_per_node.max(Some(cpus_for(memory)));
        }
        _ => {}
    }
}

fn node_bounds(resources: &Resources, gpus: u32, partition: &Partition, waivers: Waivers) -> (u32, u32) {
    let named = resources.required_nodes.len() as u32;
    let counted = match resources.constraint.as_ref().and_then(|constraint| constraint.mix.as_ref()) {
        Some(NodeMix::Counts(counts)) => counts.iter().map(|(_, count)| *count).fold(0, u32::saturating_add),
        Some(NodeMix::AllAlike(_)) | None => 0,
    };
    let (min, max) = match (&resources.nodes, resources.tasks) {
        (Some(count), _) => (count.min.max(named.max(counted).min(count.max)), count.max),
        (None, Some(tasks)) => {
            let by_density = resources.tasks_per_node.map_or(1, |most| tasks.div_ceil(most.max(1)));
            (by_density.max(named.max(counted).min(tasks)), u32::MAX)
        }
        (None, None) => {
            let count = named.max(counted).max(waivers.min_nodes(partition));
            (count, if resources.spread || gpus > 0 { u32::MAX } else { count })
        }
    };
    let by_tasks = resources.tasks.map(|tasks| tasks.div_ceil(resources.tasks_per_gpu.unwrap_or(1).max(1)));
    let ceilings = [by_tasks, Some(gpus).filter(|&gpus| gpus > 0), waivers.max_nodes(partition)];
    let min = min.max(1);
    let max = ceilings.into_iter().flatten().fold(max, u32::min).max(min);
    (min.max(waivers.min_nodes(partition).min(max)), max)
}
