//! Changes that an administrator makes to the partitions and nodes of a running cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    ClusterConfig, JobId, Node, NodeName, Partition, PartitionName, ReservationName, Setup, StaticNode,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SiteChange {
    CreatePartition(Box<Partition>),
    /// Refused as `Outdated` unless the partition is still as `before`.
    UpdatePartition {
        before: Box<Partition>,
        after: Box<Partition>,
    },
    DeletePartition(PartitionName),
    CreateNodes(Vec<StaticNode>),
    DeleteNodes(Vec<NodeName>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SiteFault {
    Outdated,
    PartitionExists(PartitionName),
    PartitionHasJob(JobId),
    PartitionHasReservation(ReservationName),
    NodeExists(NodeName),
    TooManyNodes {
        limit: u32,
    },
    /// The cluster file has it.
    NotDynamic(NodeName),
    NodeHasJob(JobId),
    NodeHasReservation(ReservationName),
    FeatureNotAvailable(String),
    /// The node is a pool's, or the change is to its GPUs and leaves some.
    FixedGres(NodeName),
}

impl From<SiteFault> for crate::Refusal {
    fn from(fault: SiteFault) -> Self {
        Self::Site(fault)
    }
}

/// How the running cluster has come to differ from its file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveChanges {
    pub has_edited_partitions: bool,
    /// They are dynamic, so they outlast a new file.
    pub created_nodes: Vec<StaticNode>,
}

/// What `scontrol` has set on a node. All but `is_future` hold until the cluster file is next applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    pub weight: Option<u32>,
    /// The active ones.
    pub features: Option<Vec<String>>,
    pub inactive_features: Vec<String>,
    pub is_future: bool,
}

impl Node {
    pub fn available_features(&self) -> Vec<String> {
        [&self.features[..], &self.marks.inactive_features].concat()
    }

    /// With its marks laid over what the cluster file says.
    pub fn marked(self) -> Self {
        let features = self.marks.features.clone().unwrap_or(self.features);
        Self { features, weight: self.marks.weight.unwrap_or(self.weight), ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveRules {
    /// What `scontrol reconfigure` keeps of the partitions in force.
    pub keep: KeptPartitions,
    /// Nodes can be created only while there are fewer than this in all.
    pub max_nodes: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum KeptPartitions {
    #[default]
    Nothing,
    States,
    Everything,
}

impl Setup {
    /// With a file's configuration in place of its own. Created nodes stay, unless the file now has them.
    pub fn with_config(&self, mut config: ClusterConfig) -> Self {
        let mut created_nodes = self.live.created_nodes.clone();
        if !created_nodes.is_empty() {
            let written = config.node_names();
            created_nodes.retain(|node| !written.contains(&node.name));
            created_nodes.iter().for_each(|node| config.add_dynamic_node(node.clone()));
        }
        let live = LiveChanges { has_edited_partitions: false, created_nodes };
        Self { config: Arc::new(config), live, ..self.clone() }
    }
}

impl ClusterConfig {
    /// Those of its pools too.
    pub fn node_names(&self) -> BTreeSet<NodeName> {
        let pooled = self.pools.iter().flat_map(|pool| pool.node_names());
        self.nodes.iter().map(|node| node.name.clone()).chain(pooled).collect()
    }

    /// The nodes of the set of this name, or else the name itself.
    pub fn nodes_named<'a>(&'a self, name: &'a NodeName) -> &'a [NodeName] {
        self.node_sets.get(name.as_str()).map_or(std::slice::from_ref(name), Vec::as_slice)
    }

    /// Each set among the names gives its nodes once.
    pub fn with_node_sets(&self, names: &[NodeName]) -> Vec<NodeName> {
        let mut seen = BTreeSet::new();
        let names =
            names.iter().filter(|name| !self.node_sets.contains_key(name.as_str()) || seen.insert(*name));
        names.flat_map(|name| self.nodes_named(name)).cloned().collect()
    }

    /// Lays the partitions of `running` over these, less any nodes and pools that are gone.
    pub fn keep_partitions(&mut self, running: &Self, keep: KeptPartitions) {
        let nodes = BTreeSet::from_iter(self.nodes.iter().map(|node| node.name.clone()));
        for mut kept in running.partitions.iter().cloned() {
            kept.nodes.retain(|name| nodes.contains(name));
            kept.pools.retain(|name| self.pool(name).is_some());
            match (keep, self.partitions.iter_mut().find(|partition| partition.name == kept.name)) {
                (KeptPartitions::Everything, _) => self.put_partition(kept),
                (KeptPartitions::States, Some(partition)) => partition.state = kept.state,
                _ => {}
            }
        }
    }

    /// In place of the one of that name, or else last. At most one stays the default.
    pub fn put_partition(&mut self, partition: Partition) {
        self.partitions.iter_mut().for_each(|other| other.is_default &= !partition.is_default);
        match self.partitions.iter_mut().find(|other| other.name == partition.name) {
            Some(place) => *place = partition,
            None => self.partitions.push(partition),
        }
    }

    pub fn remove_nodes(&mut self, names: &BTreeSet<NodeName>) {
        self.nodes.retain(|node| !names.contains(&node.name));
        self.dynamic_nodes.retain(|name| !names.contains(name));
        self.partitions.iter_mut().for_each(|partition| partition.nodes.retain(|name| !names.contains(name)));
    }

    /// It enters the partitions that admit it.
    pub fn add_dynamic_node(&mut self, node: StaticNode) {
        let admitting = self.partitions.iter_mut().filter(|partition| partition.admits.takes(&node.features));
        admitting.for_each(|partition| partition.nodes.push(node.name.clone()));
        self.dynamic_nodes.insert(node.name.clone());
        self.nodes.push(node);
    }
}
