//! What a job or step asks for. Waiting jobs with equal `Resources` are scheduled as a group.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Gres, MiB, NodeName, is_default};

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub licenses: Vec<License>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Sharing {
    /// Every CPU and device of each node.
    Exclusive,
    /// Nodes are shared with the same user's jobs alone.
    ExclusiveUser,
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
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct License {
    pub name: String,
    pub count: u32,
}

/// A condition on each node's features, with the text that it was written as.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Constraint {
    pub text: String,
    pub rule: FeatureRule,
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
