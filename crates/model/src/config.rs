//! A cluster as its file describes it. A blueprint and a `slurm.conf` both become this.

mod partition;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use partition::*;
use serde::{Deserialize, Serialize};
pub use settings::*;

use crate::{
    Account, Budgets, Cloud, DeclaredHardware, Hardware, MachineName, Market, Money, Mount, NodeName,
    PartitionName, Pool, PoolName, SystemShare, is_default,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterConfig {
    pub name: String,
    pub settings: Settings,
    pub nodes: Vec<StaticNode>,
    /// Those of `nodes` that have joined or been created, and that the file does not have.
    pub dynamic_nodes: BTreeSet<NodeName>,
    /// Names that stand for lists of nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub node_sets: BTreeMap<String, Vec<NodeName>>,
    pub cloud: Option<Cloud>,
    pub pools: Vec<Pool>,
    /// Parents before what is mounted within them.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Vec<Mount>,
    /// For an hour, where the cloud's price list has none.
    #[serde(skip_serializing_if = "is_default")]
    pub prices: BTreeMap<MachineName, BTreeMap<Market, Money>>,
    #[serde(skip_serializing_if = "is_default")]
    pub budgets: Budgets,
    pub partitions: Vec<Partition>,
    /// The part of the tree of accounts that the file owns.
    #[serde(skip_serializing_if = "is_default")]
    pub accounting: Arc<crate::accounting::Declaration>,
    #[serde(skip_serializing_if = "is_default")]
    pub reservations: BTreeMap<crate::ReservationName, crate::DeclaredReservation>,
    /// `slurm.conf` settings that were accepted and have no effect, for `scontrol show config`.
    pub inert: BTreeMap<String, String>,
}

impl ClusterConfig {
    /// Without its dynamic nodes.
    pub fn as_written(&self) -> Self {
        let mut config = self.clone();
        config.remove_nodes(&self.dynamic_nodes);
        config
    }

    /// What any user may see of it.
    pub fn without_script_texts(self: &Arc<Self>) -> Arc<Self> {
        let mut shown = self.clone();
        if !self.accounting.entries.is_empty() {
            Arc::make_mut(&mut shown).accounting = Arc::default();
        }
        if self.settings.scripts.files().next().is_some() {
            let lists = Arc::make_mut(&mut shown).settings.scripts.lists_mut();
            lists
                .into_iter()
                .flat_map(|list| &mut list.files)
                .for_each(|script| script.text = Arc::default());
        }
        if !self.settings.hooks.submit_script.files.is_empty() {
            let files = &mut Arc::make_mut(&mut shown).settings.hooks.submit_script.files;
            files.iter_mut().for_each(|script| script.text = Arc::default());
        }
        if self.pools.iter().any(|pool| pool.build.startup.is_some()) {
            let pools = Arc::make_mut(&mut shown).pools.iter_mut();
            pools.flat_map(|pool| &mut pool.build.startup).for_each(|text| *text = Arc::default());
        }
        shown
    }

    pub fn partition(&self, name: &PartitionName) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == *name)
    }

    pub fn pool(&self, name: &PoolName) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == *name)
    }

    /// `None` unless the cloud is a real one.
    pub fn account(&self) -> Option<&Account> {
        match self.cloud.as_ref()? {
            Cloud::Remote(account) => Some(account),
            Cloud::Local { .. } => None,
        }
    }

    /// What the local cloud advertises for a machine type.
    pub fn advertised(&self, machine: &MachineName) -> Option<&Hardware> {
        let Cloud::Local { machines } = self.cloud.as_ref()? else { return None };
        machines.get(machine).map(|machine| &machine.advertised)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StaticNode {
    pub name: NodeName,
    /// `NodeHostname`, if it differs from the name.
    pub host_name: Option<String>,
    pub hardware: DeclaredHardware,
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: SystemShare,
    pub features: Vec<String>,
    pub weight: u32,
    /// The node starts out of service.
    pub withheld: Option<Withheld>,
    /// It starts out off, and has a machine only while the site's programs keep one up for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_demand: bool,
}

impl StaticNode {
    /// One that has whatever its agent finds.
    pub fn measured(name: NodeName) -> Self {
        Self {
            name,
            host_name: None,
            hardware: DeclaredHardware::default(),
            system: SystemShare::default(),
            features: Vec::new(),
            weight: 1,
            withheld: None,
            on_demand: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Withheld {
    Drain(String),
    Down(String),
    /// It does not exist yet.
    Future,
}
