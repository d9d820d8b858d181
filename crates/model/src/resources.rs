//! What a job or step asks for. Waiting jobs with equal `Resources` are scheduled as a group.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Gres, MiB, NodeName, Settings, is_default};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub nodes: Option<NodeCount>,
    pub tasks: Option<u32>,
    /// With `tasks`, the most on one node; without, the number on each.
    pub tasks_per_node: Option<u32>,
    pub tasks_per_socket: Option<u32>,
    pub tasks_per_core: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub min_cpus_per_node: Option<u32>,
    /// Nodes must have at least this many sockets.
    pub sockets_per_node: Option<u32>,
    /// Nodes must have at least this many cores in a socket.
    pub cores_per_socket: Option<u32>,
    /// Nodes must have at least this many threads in a core, and tasks use no more.
    pub threads_per_core: Option<u32>,
    pub memory: Option<MemoryRequest>,
    pub tmp_disk: Option<MiB>,
    pub sharing: Option<Sharing>,
    /// A security label: `Sharing::ExclusiveLabel` keeps jobs with different ones apart.
    pub label: Option<String>,
    pub distribution: Option<Distribution>,
    /// One task's CPUs on each node serve all the tasks there.
    #[serde(skip_serializing_if = "is_default")]
    pub overcommit: bool,
    /// The nodes must be neighbours in the cluster's order.
    #[serde(skip_serializing_if = "is_default")]
    pub contiguous: bool,
    /// Use as many nodes as possible.
    #[serde(skip_serializing_if = "is_default")]
    pub spread: bool,
    /// Of a range of node counts, prefer the smallest.
    #[serde(skip_serializing_if = "is_default")]
    pub use_min_nodes: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required_nodes: Vec<NodeName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excluded_nodes: Vec<NodeName>,
    pub constraint: Option<Box<Constraint>>,
    /// Tried first, in place of `constraint`.
    pub preference: Option<Box<Constraint>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gres_per_node: Vec<Gres>,
    /// For each of `sockets_per_node`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gres_per_socket: Vec<Gres>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gres_per_task: Vec<Gres>,
    /// Over all the nodes together, each of which gets at least one.
    pub gpus: Option<Box<Gres>>,
    pub cpus_per_gpu: Option<u32>,
    pub tasks_per_gpu: Option<u32>,
    /// How tasks are to be bound to GPUs, in the user's words. Steps' invocations carry its meaning.
    pub tres_bind: Option<String>,
    /// Only CPUs on the sockets of the job's GPUs will do. `None` follows the site's setting.
    pub cpus_near_gpus: Option<bool>,
    /// The job takes whole nodes, and leaves this much of each to the system.
    pub set_aside: Option<SetAside>,
    /// For `Distribution::Arbitrary`, the node of each task. `required_nodes` holds each of them once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub task_nodes: Vec<NodeName>,
    /// The batch script runs on the first of the job's nodes that meets this, if any does.
    pub batch_constraint: Option<Box<Constraint>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub licenses: Vec<License>,
    /// For display: `licenses` already counts these for every task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub licenses_per_task: Vec<License>,
    pub ports: Option<Ports>,
    /// Free text, which the site may take for a filter on nodes' data.
    pub extra: Option<String>,
    pub nearness: Option<Box<crate::Nearness>>,
}

/// Network ports that no other job or step is given meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Ports {
    Count(u32),
    /// One for each task of the fullest node, and one more.
    ForTasks,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeCount {
    pub min: u32,
    pub max: u32,
    /// If not empty, the only counts that will do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<u32>,
}

impl NodeCount {
    pub fn exactly(count: u32) -> Self {
        Self { min: count, max: count, sizes: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum MemoryRequest {
    /// Zero asks for all of each node's memory.
    PerNode(MiB),
    PerCpu(MiB),
    PerGpu(MiB),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum SetAside {
    Cores(u32),
    Threads(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Sharing {
    /// Every CPU and device of each node.
    Exclusive,
    /// Nodes are shared with the same user's jobs alone.
    ExclusiveUser,
    /// Nodes are shared with jobs of the same label alone.
    ExclusiveLabel,
    /// No other job runs in the blocks of its nodes.
    ExclusiveBlock,
    /// The job would share CPUs, if its partition allowed it.
    Oversubscribe,
}

/// How ranks are dealt to nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Distribution {
    Block,
    Cyclic,
    /// Round robin, this many at a time.
    Plane(u32),
    /// Each node is filled before the next.
    Packed,
    /// As `Resources::task_nodes` says.
    Arbitrary,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct License {
    pub name: String,
    pub count: u32,
}

/// A condition on the nodes' features, with the text that it was written as.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Constraint {
    pub text: String,
    /// What every node must have.
    pub rule: FeatureRule,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mix: Option<NodeMix>,
}

/// A condition on a job's nodes as a set.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum NodeMix {
    /// All the nodes meet the same one of these.
    AllAlike(Vec<FeatureRule>),
    /// At least this many nodes meet each, and no node counts twice.
    Counts(Vec<(FeatureRule, u32)>),
}

impl Constraint {
    /// Every feature that it names.
    pub fn features(&self) -> Vec<&str> {
        let mixed: Vec<&FeatureRule> = match &self.mix {
            Some(NodeMix::AllAlike(rules)) => rules.iter().collect(),
            Some(NodeMix::Counts(counts)) => counts.iter().map(|(rule, _)| rule).collect(),
            None => Vec::new(),
        };
        mixed.into_iter().chain([&self.rule]).flat_map(FeatureRule::features).collect()
    }
}

impl Resources {
    pub fn port_count(&self, most_tasks_on_a_node: u32) -> u32 {
        match self.ports {
            Some(Ports::Count(count)) => count,
            Some(Ports::ForTasks) => most_tasks_on_a_node.saturating_add(1),
            None => 0,
        }
    }

    /// The ports that a job starts with, before it is known how its tasks are laid out.
    pub fn job_port_count(&self) -> u32 {
        self.port_count(self.tasks_per_node.unwrap_or(1))
    }

    /// Whether the job shares nodes only with jobs of its own label.
    pub fn keeps_to_label(&self, settings: &Settings) -> bool {
        self.label.is_some() && (settings.separate_labels || self.sharing == Some(Sharing::ExclusiveLabel))
    }

    /// Every generic resource that is asked for, in whatever way.
    pub fn all_gres(&self) -> impl Iterator<Item = &Gres> {
        let lists = [&self.gres_per_node, &self.gres_per_socket, &self.gres_per_task];
        lists.into_iter().flatten().chain(self.gpus.as_deref())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FeatureRule {
    Has(String),
    All(Vec<FeatureRule>),
    Any(Vec<FeatureRule>),
}

impl FeatureRule {
    pub fn admits(&self, features: &[String]) -> bool {
        match self {
            Self::Has(feature) => features.contains(feature),
            Self::All(rules) => rules.iter().all(|rule| rule.admits(features)),
            Self::Any(rules) => rules.iter().any(|rule| rule.admits(features)),
        }
    }

    /// Every feature that the rule names.
    pub fn features(&self) -> Vec<&str> {
        match self {
            Self::Has(feature) => vec![feature],
            Self::All(rules) | Self::Any(rules) => rules.iter().flat_map(Self::features).collect(),
        }
    }
}
