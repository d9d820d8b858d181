//! A partition as the cluster's file describes it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    GpuDefaults, MemoryRequest, NodeName, PartitionName, PartitionPower, PoolName, TimeLimit, is_default,
};

/// Which dynamic nodes enter a partition, if their tokens name none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Admission {
    pub all: bool,
    /// Any of these will do.
    pub features: BTreeSet<String>,
}

impl Admission {
    pub fn takes(&self, features: &[String]) -> bool {
        self.all || features.iter().any(|feature| self.features.contains(feature))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub name: PartitionName,
    pub nodes: Vec<NodeName>,
    pub pools: Vec<PoolName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub admits: Admission,
    pub is_default: bool,
    pub state: PartitionState,
    pub max_time: TimeLimit,
    pub default_time: Option<TimeLimit>,
    pub min_nodes: u32,
    pub max_nodes: Option<u32>,
    /// For all its jobs on a node together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_cpus_per_node: Option<u32>,
    /// Its limits govern the partition's jobs, ahead of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub qos: Option<crate::QosName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: crate::Access,
    /// In place of the cluster's settings.
    pub default_memory: Option<MemoryRequest>,
    pub max_memory: Option<MemoryRequest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_defaults: GpuDefaults,
    /// Every job gets whole nodes.
    pub exclusive: bool,
    /// Nodes are shared among one user's jobs only.
    pub exclusive_user: bool,
    /// Every job has its blocks to itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive_block: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preemption: crate::PartitionPreemption,
    /// Jobs in a higher tier are considered first.
    pub priority_tier: u32,
    /// What its jobs gain in priority, beside those of other partitions.
    #[serde(default = "one")]
    pub job_factor: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub billing_weights: crate::TresWeights,
    pub hidden: bool,
    pub root_only: bool,
    /// It takes only jobs that name a reservation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_reservation: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub power: PartitionPower,
}

fn one() -> u32 {
    1
}

impl Partition {
    /// A partition with no nodes and no limits.
    pub fn new(name: PartitionName) -> Self {
        Self {
            name,
            nodes: Vec::new(),
            pools: Vec::new(),
            admits: Admission::default(),
            is_default: false,
            state: PartitionState::Up,
            max_time: TimeLimit::Unlimited,
            default_time: None,
            min_nodes: 0,
            max_nodes: None,
            max_cpus_per_node: None,
            qos: None,
            access: crate::Access::default(),
            default_memory: None,
            max_memory: None,
            gpu_defaults: GpuDefaults::default(),
            exclusive: false,
            exclusive_user: false,
            exclusive_block: false,
            preemption: crate::PartitionPreemption::default(),
            priority_tier: 1,
            job_factor: 1,
            billing_weights: Default::default(),
            hidden: false,
            root_only: false,
            needs_reservation: false,
            power: PartitionPower::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionState {
    Up,
    /// Accepts jobs, starts none.
    Down,
    /// Starts jobs, accepts none.
    Drain,
    Inactive,
}

impl PartitionState {
    pub fn accepts_jobs(self) -> bool {
        matches!(self, Self::Up | Self::Down)
    }

    pub fn starts_jobs(self) -> bool {
        matches!(self, Self::Up | Self::Drain)
    }
}
