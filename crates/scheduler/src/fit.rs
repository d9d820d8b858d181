//! What a job needs of a single node, and how much of the job a node can take.

use drover_model::limits::MAX_TASKS;
use drover_model::{
    AllocationUnit, GPU, GresGrant, Hardware, IndexSet, MemoryRequest, MiB, SHARD, SetAside, Settings,
    SystemShare, Topology,
};

use crate::load::{Among, Load};
use crate::{Demand, gres};

/// A part of a job: some of its tasks, and some of the GPUs that it asked for in total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Portion {
    pub tasks: u32,
    pub gpus: u32,
}

/// The greatest number up to `most` that is allowed, given that `least` is.
pub(crate) fn greatest(mut least: u32, mut most: u32, allowed: impl Fn(u32) -> bool) -> u32 {
    while least < most {
        let middle = most - (most - least) / 2;
        if allowed(middle) { least = middle } else { most = middle - 1 }
    }
    least
}

/// A demand, and one node as it would find it.
#[derive(Clone, Copy)]
pub(crate) struct Fit<'a> {
    pub demand: &'a Demand,
    pub settings: &'a Settings,
    pub hardware: &'a Hardware,
    pub system: SystemShare,
    pub load: &'a Load,
}

impl Fit<'_> {
    /// The most that the node can take, if it can take the least.
    pub fn capacity(self) -> Option<Portion> {
        let (demand, asked) = (self.demand, &self.demand.resources);
        let least = self.least_portion();
        let by_socket = asked
            .tasks_per_socket
            .map_or(MAX_TASKS, |each| each.saturating_mul(self.hardware.topology.sockets));
        let most = if asked.tasks.is_some() {
            asked.tasks.min(asked.tasks_per_node.or(asked.tasks))?
        } else {
            least.tasks
        };
        if self.load.cpus >= self.hardware.cpus()
            || most.min(by_socket) < least.tasks
            || !self.load.welcomes(demand)
            || !self.suits()
            || !self.holds(least)
            || (demand.exclusive && !self.leaves_all(least))
        {
            return None;
        }
        let tasks =
            greatest(least.tasks, most.min(by_socket), |tasks| self.holds(Portion { tasks, ..least }));
        let gpus = greatest(least.gpus, demand.gpus, |gpus| self.holds(Portion { tasks, gpus }));
        Some(Portion { tasks: tasks - tasks % demand.task_unit(), gpus })
    }

    /// Whether suspended jobs hold nothing that a job which takes the whole node would get.
    fn leaves_all(self, portion: Portion) -> bool {
        let has_memory = || self.load.memory + self.need(portion).memory <= self.usable_memory();
        self.load.gres.is_empty()
            && (self.load.memory == MiB::ZERO || !self.settings.track_memory || has_memory())
    }

    /// Where CPUs come only with GPUs, more GPUs make more room, so the node is weighed with all
    /// that it could be given.
    fn least_portion(self) -> Portion {
        let (demand, least) = (self.demand, self.demand.least_portion());
        if !self.binds_cpus() {
            return least;
        }
        let most =
            demand.gpus.saturating_sub(demand.min_nodes - 1).min(self.hardware.gpu_sockets.len() as u32);
        let mut portions = (1..=most).rev().map(|gpus| Portion { gpus, ..least });
        portions.find(|&portion| self.holds(portion)).unwrap_or(least)
    }

    pub fn binds_cpus(self) -> bool {
        self.demand.resources.cpus_near_gpus.unwrap_or(self.settings.cpus_near_gpus)
            && !self.hardware.gpu_sockets.is_empty()
    }

    pub fn holds(self, portion: Portion) -> bool {
        self.take(portion).is_some()
    }

    /// Whether the hardware is of the right build, however busy it is.
    fn suits(self) -> bool {
        let (asked, topology) = (&self.demand.resources, self.hardware.topology);
        asked.sockets_per_node.is_none_or(|count| topology.sockets >= count)
            && asked.cores_per_socket.is_none_or(|count| topology.cores_per_socket >= count)
            && asked.threads_per_core.is_none_or(|count| topology.threads_per_core >= count)
            && asked.tmp_disk.is_none_or(|size| self.hardware.tmp_disk >= size)
    }

    /// The generic resources for a portion, if the node has room for all that it needs.
    fn take(self, portion: Portion) -> Option<Vec<GresGrant>> {
        let (cpus, memory) = self.least_need(portion);
        if cpus > self.usable_cpus().saturating_sub(self.load.cpus)
            || self.passes_cap(cpus)
            || (self.settings.track_memory && self.load.memory + memory > self.usable_memory())
        {
            return None;
        }
        let wanted = gres::wanted(&self.demand.resources, portion.tasks, portion.gpus.into());
        if wanted.is_empty() {
            return Some(Vec::new());
        }
        let free = gres::subtract(gres::stock(self.hardware), &self.load.gres);
        let pick =
            |order: &dyn Fn(u32) -> u64| gres::pick(&free, &wanted, self.settings.shards_span_gpus, order);
        let sockets = &self.hardware.gpu_sockets;
        if !self.binds_cpus() {
            return pick(&u64::from);
        }
        // Together on the emptiest socket if that has the CPUs, else spread over the sockets.
        let socket = |device: u32| sockets.get(device as usize).copied().unwrap_or(0);
        let emptiest_first = |device| {
            u64::from(u32::MAX - self.free_cpus_on(socket(device)).len()) << 32 | u64::from(socket(device))
        };
        let is_free = |device| free.iter().any(|left| left.gres.name == GPU && left.devices.contains(device));
        let in_turn = |device| {
            (0..device).filter(|&lower| is_free(lower) && socket(lower) == socket(device)).count() as u64
        };
        let has_cpus = |picked: &Vec<GresGrant>| {
            let near = self.sockets_near(picked);
            near.is_empty() || near.iter().map(|socket| self.free_cpus_on(socket).len()).sum::<u32>() >= cpus
        };
        pick(&emptiest_first).filter(has_cpus).or_else(|| pick(&in_turn).filter(has_cpus))
    }

    /// Whether so many CPUs would be more than the partition may have of one node.
    fn passes_cap(self, cpus: u32) -> bool {
        self.demand.max_cpus_per_node.is_some_and(|most| {
            let held = self.load.capped.iter().find(|(name, _)| *name == self.demand.partition);
            let cpus = if self.demand.exclusive { self.usable_cpus() } else { cpus };
            cpus > most.saturating_sub(held.map_or(0, |(_, held)| *held))
        })
    }

    /// The CPUs and memory that a portion cannot do without.
    pub fn least_need(self, portion: Portion) -> (u32, MiB) {
        let (asked, topology) = (&self.demand.resources, self.hardware.topology);
        let (threads, usable_threads) = (topology.threads_per_core.max(1), self.usable_threads());
        let gpus = gres::gpus_in(&gres::wanted(asked, portion.tasks, portion.gpus.into()));
        let for_gpus =
            u32::try_from(gpus.saturating_mul(asked.cpus_per_gpu.unwrap_or(0).into())).unwrap_or(u32::MAX);
        let tasks = if asked.overcommit { 1 } else { portion.tasks };
        let wanted = tasks
            .saturating_mul(self.demand.cpus_per_task())
            .max(for_gpus)
            .max(asked.min_cpus_per_node.unwrap_or(1));
        let cores_for_tasks = asked.tasks_per_core.map_or(0, |each| tasks.div_ceil(each.max(1)));
        let cores = wanted.div_ceil(usable_threads).max(cores_for_tasks);
        let socket = topology.cores_per_socket.max(1);
        let cpus = match self.settings.allocation_unit {
            AllocationUnit::Cpu if usable_threads == threads && cores_for_tasks == 0 => wanted,
            AllocationUnit::Socket => cores.div_ceil(socket).saturating_mul(socket).saturating_mul(threads),
            _ => cores.saturating_mul(threads),
        };
        (cpus, self.memory_for(cpus, gpus))
    }

    /// What a portion takes of a node that has room for it.
    pub fn need(self, portion: Portion) -> Load {
        let (mut cpus, mut memory) = self.least_need(portion);
        let mut gres = self.take(portion).unwrap_or_default();
        if self.demand.exclusive {
            let unused = if gres.iter().any(|grant| grant.gres.name == SHARD) { GPU } else { SHARD };
            gres = gres::stock(self.hardware);
            gres.retain(|grant| grant.gres.name != unused);
            cpus = self.usable_cpus();
            let gpus = gres::gpus_in(gres.iter().map(|grant| &grant.gres));
            memory = self.memory_for(cpus, gpus).min(self.usable_memory()).max(memory);
        }
        let Demand { user, exclusive, exclusive_user, exclusive_label, .. } = *self.demand;
        Load {
            cpus,
            cpu_ids: self.pick_cpus(cpus, &gres),
            capped: Vec::from_iter(
                self.demand.max_cpus_per_node.map(|_| (self.demand.partition.clone(), cpus)),
            ),
            memory,
            gres,
            users: Among::One(user),
            labels: Among::One(self.demand.resources.label.clone()),
            exclusive_block: self.demand.exclusive_block,
            exclusive_label,
            exclusive,
            exclusive_user,
        }
    }

    /// The lowest free CPUs, from the sockets of the job's GPUs first.
    fn pick_cpus(self, count: u32, gres: &[GresGrant]) -> IndexSet {
        let (asked, topology) = (&self.demand.resources, self.hardware.topology);
        let near = if self.demand.exclusive { IndexSet::default() } else { self.sockets_near(gres) };
        let sockets: Vec<u32> =
            near.iter().chain((0..topology.sockets).filter(|&socket| !near.contains(socket))).collect();
        let by_tasks = asked.tasks_per_socket.map(|tasks| self.least_need(Portion { tasks, gpus: 0 }).0);
        let even = asked
            .sockets_per_node
            .map(|sockets| count.div_ceil(sockets.max(1)).next_multiple_of(topology.threads_per_core.max(1)));
        let mut picked = IndexSet::default();
        for quota in [by_tasks.or(even).filter(|_| !self.demand.exclusive), Some(count)].into_iter().flatten()
        {
            for &socket in &sockets {
                let mut free = self.free_cpus_on(socket);
                free.remove_all(&picked);
                picked.insert_all(&free.lowest(quota.min(count - picked.len())));
            }
        }
        picked
    }

    fn sockets_near(self, gres: &[GresGrant]) -> IndexSet {
        let devices = gres.iter().flat_map(|grant| grant.devices.iter());
        let sockets = devices.filter_map(|device| self.hardware.gpu_sockets.get(device as usize).copied());
        sockets.filter(|&socket| socket < self.hardware.topology.sockets).collect()
    }

    fn free_cpus_on(self, socket: u32) -> IndexSet {
        let size = Topology { sockets: 1, ..self.hardware.topology }.cpus();
        let first = socket.saturating_mul(size);
        let end = first.saturating_add(size.saturating_sub(self.kept_on(socket)));
        let mut free: IndexSet = (first < end).then(|| first..=end - 1).into_iter().collect();
        free.remove_all(&self.load.cpu_ids);
        free
    }

    fn usable_cpus(self) -> u32 {
        self.hardware.cpus().saturating_sub(self.kept_cpus())
    }

    fn usable_memory(self) -> MiB {
        self.hardware.memory - self.system.memory
    }

    /// The CPUs that are left to the system: as the job asks, or else as the node is set up.
    fn kept_cpus(self) -> u32 {
        match self.demand.resources.set_aside.unwrap_or(SetAside::Cores(self.system.cores)) {
            SetAside::Cores(cores) => cores.saturating_mul(self.hardware.topology.threads_per_core),
            SetAside::Threads(threads) => threads,
        }
    }

    /// Those are the last cores of each socket, taken in turn from the last socket back.
    fn kept_on(self, socket: u32) -> u32 {
        let Topology { sockets, threads_per_core, .. } = self.hardware.topology;
        let (kept, round) = (self.kept_cpus(), sockets.saturating_mul(threads_per_core).max(1));
        let for_later_sockets = (sockets - 1 - socket).saturating_mul(threads_per_core);
        kept / round * threads_per_core
            + (kept % round).saturating_sub(for_later_sockets).min(threads_per_core)
    }

    fn memory_for(self, cpus: u32, gpus: u64) -> MiB {
        let threads = u64::from(self.hardware.topology.threads_per_core.max(1));
        match self.demand.memory_request(self.hardware) {
            MemoryRequest::PerNode(MiB::ZERO)
            | MemoryRequest::PerCpu(MiB::ZERO)
            | MemoryRequest::PerGpu(MiB::ZERO) => self.usable_memory(),
            MemoryRequest::PerNode(memory) => memory,
            MemoryRequest::PerCpu(memory) => {
                memory.times(u64::from(cpus) * u64::from(self.usable_threads()) / threads)
            }
            MemoryRequest::PerGpu(memory) => memory.times(gpus.max(1)),
        }
    }

    fn usable_threads(self) -> u32 {
        let threads = self.hardware.topology.threads_per_core;
        self.demand.resources.threads_per_core.unwrap_or(threads).min(threads).max(1)
    }
}
