//! How a step's tasks divide what the step has of a node.

use serde::{Deserialize, Serialize};

use crate::{IndexSet, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Binding {
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: CpuBinding,
    #[serde(skip_serializing_if = "is_default")]
    pub memory: MemoryBinding,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: GpuBinding,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CpuBinding {
    /// Without one, tasks are bound if they fill the step's threads, cores or sockets exactly.
    pub rule: Option<CpuRule>,
    pub verbose: bool,
    /// `None` is cyclic.
    pub across_sockets: Option<Dealing>,
    /// `None` is block.
    pub across_cores: Option<Dealing>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CpuRule {
    Unbound,
    /// CPUs are dealt to tasks, which may then use all of each such part that they have CPUs in.
    To(CpuLevel),
    /// By the kernel's numbers.
    Cpus(TaskList),
    Domains(TaskList),
    DomainByRank,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CpuLevel {
    Thread,
    Core,
    Socket,
    /// A NUMA node.
    Domain,
}

/// When to move on to the next socket, or core, while dealing CPUs to tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dealing {
    WhenEmpty,
    AfterEachTask,
    AfterEachCpu,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryBinding {
    pub rule: Option<MemoryRule>,
    pub verbose: bool,
    /// Other NUMA nodes serve once the first is full.
    pub prefer: bool,
    /// Only repeated to the tasks, since sorting free pages takes a Xeon Phi.
    pub sort: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryRule {
    Unbound,
    /// The NUMA nodes of the task's CPUs.
    Local,
    ByRank,
    Domains(TaskList),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuBinding {
    /// Without one, each task sees all of the step's GPUs.
    pub rule: Option<GpuRule>,
    pub verbose: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GpuRule {
    Closest,
    Listed(TaskList),
    GpusPerTask(u32),
    ShardsPerTask(u32),
    TasksPerGpu(u32),
}

/// An entry for each task of a node, starting over if there are more tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskList {
    Numbers(Vec<u32>),
    Masks(Vec<IndexSet>),
}

impl TaskList {
    pub fn of(&self, task: usize) -> IndexSet {
        let entry = || match self {
            Self::Numbers(numbers) => Some([numbers[task.checked_rem(numbers.len())?]].into_iter().collect()),
            Self::Masks(masks) => Some(masks[task.checked_rem(masks.len())?].clone()),
        };
        entry().unwrap_or_default()
    }
}
