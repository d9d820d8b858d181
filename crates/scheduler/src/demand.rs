//! A job's request under one partition's rules, and what it needs of a single node.

use drover_model::limits::MAX_TASKS;
use drover_model::{
    AllocationUnit, ClusterConfig, Hardware, JobRequest, MemoryRequest, MiB, Partition, PartitionLimit,
    PartitionName, Resources, Settings, Sharing, TimeLimit, Uid,
};

use crate::load::{Load, Users};

/// Waiting jobs with equal demands stand or fall together, so the scheduler tries only the first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub partition: PartitionName,
    pub time_limit: TimeLimit,
    pub user: Uid,
    pub time_min: Option<TimeLimit>,
    pub min_nodes: u32,
    pub max_nodes: u32,
    pub exclusive: bool,
    pub exclusive_user: bool,
    /// With the partition's default memory filled in, and node lists sorted.
    pub resources: Resources,
}

impl Demand {
    pub fn new(config: &ClusterConfig, partition: &Partition, request: &JobRequest, user: Uid) -> Self {
        let settings = &config.settings;
        let mut resources = request.resources.clone();
        for names in [&mut resources.required_nodes, &mut resources.excluded_nodes] {
            names.sort();
            names.dedup();
        }
        resources.memory = resources.memory.or(partition.default_memory).or(settings.default_memory);
        if let Some(MemoryRequest::PerCpu(limit)) = partition.max_memory.or(settings.max_memory) {
            pay_for_memory_in_cpus(&mut resources, limit);
        }
        let asked = request.time_limit.or(partition.default_time).unwrap_or(partition.max_time);
        let can_shorten = request.time_min.is_some_and(|least| least <= partition.max_time);
        let (min_nodes, max_nodes) = node_bounds(&resources, partition);
        Self {
            partition: partition.name.clone(),
            time_limit: if can_shorten { asked.min(partition.max_time) } else { asked },
            user,
            time_min: request.time_min,
            min_nodes,
            max_nodes,
            exclusive: partition.exclusive
                || settings.allocation_unit == AllocationUnit::Node
                || resources.sharing == Some(Sharing::Exclusive),
            exclusive_user: partition.exclusive_user || resources.sharing == Some(Sharing::ExclusiveUser),
            resources,
        }
    }

    pub fn broken_limit(&self, partition: &Partition) -> Option<PartitionLimit> {
        if self.time_limit > partition.max_time {
            Some(PartitionLimit::Time(partition.max_time))
        } else if let Some(limit) = partition.max_nodes.filter(|&limit| self.min_nodes > limit) {
            Some(PartitionLimit::MaxNodes(limit))
        } else {
            (self.max_nodes < partition.min_nodes).then_some(PartitionLimit::MinNodes(partition.min_nodes))
        }
    }

    pub fn cpus_per_task(&self) -> u32 {
        self.resources.cpus_per_task.unwrap_or(1).max(1)
    }

    /// The fewest and the most tasks that one node may hold.
    pub(crate) fn tasks_on_a_node(&self) -> (u32, u32) {
        match (self.resources.tasks, self.resources.tasks_per_node) {
            (Some(tasks), most) => (1, tasks.min(most.unwrap_or(MAX_TASKS))),
            (None, each) => (each.unwrap_or(1), each.unwrap_or(1)),
        }
    }

    /// Whether the hardware is of the right build, however busy it is.
    pub(crate) fn suits(&self, hardware: &Hardware) -> bool {
        let (asked, topology) = (&self.resources, hardware.topology);
        asked.sockets_per_node.is_none_or(|count| topology.sockets >= count)
            && asked.cores_per_socket.is_none_or(|count| topology.cores_per_socket >= count)
            && asked.threads_per_core.is_none_or(|count| topology.threads_per_core >= count)
            && asked.tmp_disk.is_none_or(|size| hardware.tmp_disk >= size)
    }

    /// How many tasks the node can take beside `load`; 0 if it cannot serve the job.
    pub(crate) fn capacity(&self, settings: &Settings, hardware: &Hardware, load: &Load) -> u32 {
        let free_cpus = hardware.cpus().saturating_sub(load.cpus);
        let fits = |tasks| {
            let (cpus, memory) = self.least_need(settings, hardware, tasks);
            cpus <= free_cpus && (!settings.track_memory || load.memory + memory <= hardware.memory)
        };
        let (fewest, most) = self.tasks_on_a_node();
        let by_socket =
            self.resources.tasks_per_socket.map(|each| each.saturating_mul(hardware.topology.sockets));
        let most = most.min(by_socket.unwrap_or(most));
        if free_cpus == 0
            || most < fewest
            || !load.welcomes(self.user, self.exclusive, self.exclusive_user)
            || !self.suits(hardware)
            || !fits(fewest)
            || load.pick_gres(hardware, &self.resources.gres_per_node).is_none()
        {
            return 0;
        }
        let (mut low, mut high) = (fewest, most);
        while low < high {
            let middle = high - (high - low) / 2;
            if fits(middle) { low = middle } else { high = middle - 1 }
        }
        low
    }

    /// The CPUs and memory that this many tasks cannot do without.
    pub(crate) fn least_need(&self, settings: &Settings, hardware: &Hardware, tasks: u32) -> (u32, MiB) {
        let asked = &self.resources;
        let threads = hardware.topology.threads_per_core.max(1);
        let tasks = if asked.overcommit { 1 } else { tasks };
        let wanted = tasks.saturating_mul(self.cpus_per_task()).max(asked.min_cpus_per_node.unwrap_or(1));
        let usable_threads = self.usable_threads(hardware);
        let cores_for_tasks = asked.tasks_per_core.map_or(0, |each| tasks.div_ceil(each.max(1)));
        let cores = wanted.div_ceil(usable_threads).max(cores_for_tasks);
        let socket = hardware.topology.cores_per_socket.max(1);
        let cpus = match settings.allocation_unit {
            AllocationUnit::Cpu if usable_threads == threads && cores_for_tasks == 0 => wanted,
            AllocationUnit::Socket => cores.div_ceil(socket).saturating_mul(socket).saturating_mul(threads),
            _ => cores.saturating_mul(threads),
        };
        (cpus, self.memory_for(hardware, cpus))
    }

    /// What this many tasks take of a node that has room for them beside `load`.
    pub(crate) fn need(&self, settings: &Settings, hardware: &Hardware, load: &Load, tasks: u32) -> Load {
        let (mut cpus, mut memory) = self.least_need(settings, hardware, tasks);
        let mut gres = load.pick_gres(hardware, &self.resources.gres_per_node).unwrap_or_default();
        if self.exclusive {
            cpus = hardware.cpus();
            memory = self.memory_for(hardware, cpus).min(hardware.memory).max(memory);
            gres.clone_from(&hardware.gres);
        }
        let (exclusive, exclusive_user) = (self.exclusive, self.exclusive_user);
        Load { cpus, memory, gres, users: Users::One(self.user), exclusive, exclusive_user }
    }

    /// The request for memory on this hardware, where naming none means the CPUs' share.
    pub fn memory_request(&self, hardware: &Hardware) -> MemoryRequest {
        let share = MiB(hardware.memory.0 / u64::from(hardware.cpus().max(1)));
        self.resources.memory.unwrap_or(MemoryRequest::PerCpu(share))
    }

    fn memory_for(&self, hardware: &Hardware, cpus: u32) -> MiB {
        let threads = u64::from(hardware.topology.threads_per_core.max(1));
        match self.memory_request(hardware) {
            MemoryRequest::PerNode(MiB::ZERO) | MemoryRequest::PerCpu(MiB::ZERO) => hardware.memory,
            MemoryRequest::PerNode(memory) => memory,
            MemoryRequest::PerCpu(memory) => {
                memory.times(u64::from(cpus) * u64::from(self.usable_threads(hardware)) / threads)
            }
        }
    }

    fn usable_threads(&self, hardware: &Hardware) -> u32 {
        let threads = hardware.topology.threads_per_core;
        self.resources.threads_per_core.unwrap_or(threads).min(threads).max(1)
    }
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

fn node_bounds(resources: &Resources, partition: &Partition) -> (u32, u32) {
    let named = resources.required_nodes.len() as u32;
    let most_by_tasks = resources.tasks.unwrap_or(u32::MAX);
    let (min, max) = match (&resources.nodes, resources.tasks) {
        (Some(count), _) => (count.min.max(named.min(count.max)), count.max),
        (None, Some(tasks)) => {
            let by_density = resources.tasks_per_node.map_or(1, |most| tasks.div_ceil(most.max(1)));
            (by_density.max(named.min(tasks)), u32::MAX)
        }
        (None, None) => {
            let count = named.max(partition.min_nodes);
            (count, if resources.spread { u32::MAX } else { count })
        }
    };
    let min = min.max(1);
    let max = max.min(most_by_tasks).min(partition.max_nodes.unwrap_or(u32::MAX)).max(min);
    (min.max(partition.min_nodes.min(max)), max)
}
