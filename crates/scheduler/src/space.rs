//! Room on a node, as a few numbers. They rule out quickly what cannot fit, and `fit` has the last word.

use drover_model::{GPU, Hardware, MemoryRequest, MiB, Settings, TimeLimit};

use crate::fit::Portion;
use crate::load::Load;
use crate::{Demand, Host, gres};

/// At most what a node offers, or at least what a job needs of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Space {
    pub cpus: u32,
    /// In MiB.
    pub memory: u32,
    pub gpus: u32,
    /// No other job is there.
    pub is_private: bool,
}

fn narrow(amount: u64) -> u32 {
    amount.try_into().unwrap_or(u32::MAX)
}

impl Space {
    /// The most of each resource that any of these machines has.
    pub fn of<'a>(machines: impl Iterator<Item = &'a Hardware>) -> Self {
        let spaces = machines.map(|hardware| Self {
            cpus: hardware.cpus(),
            memory: narrow(hardware.memory.0),
            gpus: narrow(hardware.gpus()),
            is_private: true,
        });
        spaces.fold(Self::default(), Self::cover)
    }

    pub fn left_on(host: &Host, load: &Load) -> Self {
        let (machines, mut taken) = (host.options(false).map(|(hardware, _)| hardware), Self::taken_by(load));
        // A GPU may be held twice over, by a victim and for its preemptor. That takes nothing from another kind.
        if machines.clone().any(|it| it.gres.iter().filter(|gres| gres.name == GPU).count() > 1) {
            taken.gpus = 0;
        }
        Self::of(machines).less(taken)
    }

    pub fn taken_by(load: &Load) -> Self {
        Self {
            cpus: if load.exclusive && load.has_jobs() { u32::MAX } else { load.cpus },
            memory: narrow(load.memory.0),
            gpus: narrow(gres::gpus_in(load.gres.iter().map(|grant| &grant.gres))),
            is_private: load.has_jobs(),
        }
    }

    /// With no CPU left, nothing else is of any use.
    pub fn less(self, taken: Self) -> Self {
        // An amount that was too large to count is never used up.
        let left = |own: u32, taken| if own == u32::MAX { own } else { own.saturating_sub(taken) };
        match self.cpus.saturating_sub(taken.cpus) {
            0 => Self::default(),
            cpus => Self {
                cpus,
                memory: left(self.memory, taken.memory),
                gpus: left(self.gpus, taken.gpus),
                is_private: self.is_private && !taken.is_private,
            },
        }
    }

    pub fn cover(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.max(other.cpus),
            memory: self.memory.max(other.memory),
            gpus: self.gpus.max(other.gpus),
            is_private: self.is_private | other.is_private,
        }
    }

    pub fn holds(self, need: Self) -> bool {
        (self.cpus >= need.cpus)
            & (self.memory >= need.memory)
            & (self.gpus >= need.gpus)
            & (self.is_private >= need.is_private)
    }
}

impl Demand {
    fn space_for(&self, portion: Portion, settings: &Settings) -> Space {
        let asked = &self.resources;
        let tasks = if asked.overcommit { 1 } else { portion.tasks };
        let cpus = tasks.saturating_mul(self.cpus_per_task()).max(asked.min_cpus_per_node.unwrap_or(1));
        let gpus = gres::gpus_in(&gres::wanted(asked, portion.tasks, portion.gpus.into()));
        let memory = match asked.memory.filter(|_| settings.track_memory) {
            Some(MemoryRequest::PerNode(memory)) => memory,
            Some(MemoryRequest::PerCpu(memory)) => memory.times(cpus.into()),
            Some(MemoryRequest::PerGpu(memory)) => memory.times(gpus),
            None => MiB::ZERO,
        };
        Space { cpus: cpus.max(1), memory: narrow(memory.0), gpus: narrow(gpus), is_private: self.exclusive }
    }

    /// What a node must have to take any of it.
    pub(crate) fn least_space(&self, settings: &Settings) -> Space {
        self.space_for(self.least_portion(), settings)
    }

    /// What the fullest of its nodes must have, however many it gets.
    pub(crate) fn fullest_space(&self, settings: &Settings) -> Space {
        let (least, nodes) = (self.least_portion(), self.max_nodes.max(1));
        let tasks = self.resources.tasks.map_or(least.tasks, |tasks| tasks.div_ceil(nodes).max(least.tasks));
        self.space_for(Portion { tasks, ..least }, settings)
    }

    /// What each of its nodes must have.
    pub(crate) fn useful_space(&self, settings: &Settings) -> Space {
        if self.max_nodes == 1 { self.fullest_space(settings) } else { self.least_space(settings) }
    }
}

/// At least what a demand needs of the cluster. Those with fewer CPUs sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Footprint {
    pub cpus: u32,
    pub nodes: u32,
    pub each: Space,
    pub fullest: Space,
    /// In MiB. Zero if its memory does not go by its CPUs.
    pub memory_per_cpu: u32,
    pub time: TimeLimit,
}

impl Footprint {
    pub fn of(demand: &Demand, settings: &Settings) -> Self {
        let (asked, each) = (&demand.resources, demand.useful_space(settings));
        let tasks = asked.tasks.filter(|_| !asked.overcommit).unwrap_or(0);
        let memory_per_cpu = match asked.memory.filter(|_| settings.track_memory) {
            Some(MemoryRequest::PerCpu(memory)) => narrow(memory.0),
            _ => 0,
        };
        Self {
            cpus: tasks
                .saturating_mul(demand.cpus_per_task())
                .max(each.cpus.saturating_mul(demand.min_nodes)),
            nodes: demand.min_nodes,
            each,
            fullest: demand.fullest_space(settings),
            memory_per_cpu,
            time: demand.time_min.map_or(demand.time_limit, |least| least.min(demand.time_limit)),
        }
    }
}
