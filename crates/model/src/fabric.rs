//! The network between the nodes, as far as placement heeds it: a tree of switches, or blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_SWITCH_LEVELS, MAX_SWITCHES};
use crate::{IndexSet, NodeName, hostlist};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fabric {
    /// `None` if all nodes are equally near.
    pub kind: Option<FabricKind>,
    /// The switches, or the base blocks.
    pub switches: Vec<Switch>,
    /// Rising. Empty stands for the smallest block's size, and each doubling of it.
    pub block_sizes: Vec<u32>,
    /// A job that fits under no one leaf is spread over as many as can be.
    pub dragonfly: bool,
    /// Only jobs that limit their switches are placed by the tree.
    pub optional: bool,
    /// The longest that a job may hold out for few switches.
    pub max_switch_wait: Duration,
}

impl Default for Fabric {
    fn default() -> Self {
        Self {
            kind: None,
            switches: Vec::new(),
            block_sizes: Vec::new(),
            dragonfly: false,
            optional: false,
            max_switch_wait: Duration::from_secs(300),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FabricKind {
    Tree,
    Blocks,
}

/// A leaf has nodes, and any other switch has children.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switch {
    pub name: String,
    pub nodes: Vec<NodeName>,
    pub children: Vec<String>,
    /// Only shown.
    pub link_speed: Option<u32>,
}

/// A switch or a block, with all that is beneath it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    pub name: String,
    /// 0 for a leaf or a base block.
    pub level: usize,
    /// Positions in `Fabric::switches`.
    pub leaves: IndexSet,
}

/// What a job asks of the fabric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Nearness {
    /// The most leaf switches, which the job holds out for.
    pub switches: Option<u32>,
    /// For how long. `None` is as long as the site allows.
    pub switch_wait: Option<Duration>,
    /// Its nodes come in groups of this many, each within a base block.
    pub segment: Option<u32>,
}

/// Where a run's nodes are in the fabric.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routes {
    pub kind: FabricKind,
    /// The switches above each node, from the top and with a dot after each level; or its block.
    pub above: BTreeMap<NodeName, String>,
}

impl crate::Job {
    /// When it stops waiting for nodes under few switches.
    pub fn holds_out_until(&self) -> Option<crate::Timestamp> {
        let nearness = self.request.resources.nearness.as_ref().filter(|it| it.switches.is_some())?;
        Some(self.eligible? + nearness.switch_wait?)
    }
}

/// A fault, with the position of the switch that it is in, if any.
pub type FabricFault = (Option<usize>, String);

impl Fabric {
    /// The size of a block at each level.
    pub fn sizes(&self) -> Vec<u32> {
        if !self.block_sizes.is_empty() {
            return self.block_sizes.clone();
        }
        let base = self.switches.iter().map(|block| block.nodes.len() as u32).min().unwrap_or(1).max(1);
        let levels = self.switches.len().next_power_of_two().ilog2();
        (0..=levels).map(|level| base.saturating_mul(1 << level)).collect()
    }

    /// One for each of `switches`, in their order, and then the larger blocks.
    pub fn domains(&self) -> Result<Vec<Domain>, FabricFault> {
        if self.switches.len() > MAX_SWITCHES {
            return Err((None, format!("there are more than {MAX_SWITCHES} switches or blocks")));
        }
        let mut positions = BTreeMap::new();
        for (position, switch) in self.switches.iter().enumerate() {
            let name = switch.name.as_str();
            if positions.insert(name, position).is_some() {
                return Err((Some(position), format!("`{name}` is already defined; name each once")));
            }
            if switch.nodes.is_empty() == switch.children.is_empty() {
                return Err((Some(position), format!("`{name}` needs nodes or switches, and not both")));
            }
        }
        let mut domains = self.switch_domains(&positions)?;
        if self.kind == Some(FabricKind::Blocks) {
            domains.extend(self.larger_blocks()?);
        }
        Ok(domains)
    }

    fn switch_domains(&self, positions: &BTreeMap<&str, usize>) -> Result<Vec<Domain>, FabricFault> {
        let mut children = Vec::new();
        for (position, switch) in self.switches.iter().enumerate() {
            let find = |child: &String| {
                let found = positions.get(child.as_str()).copied();
                found.ok_or_else(|| (Some(position), format!("there is no switch `{child}`")))
            };
            children.push(switch.children.iter().map(find).collect::<Result<Vec<_>, _>>()?);
        }
        let mut domains: Vec<Option<Domain>> = vec![None; children.len()];
        for level in 0..MAX_SWITCH_LEVELS {
            for (position, children) in children.iter().enumerate() {
                let is_lower = |child: &usize| domains[*child].as_ref().is_some_and(|it| it.level < level);
                if domains[position].is_none() && children.iter().all(is_lower) {
                    let mut leaves: IndexSet = (level == 0).then_some(position as u32).into_iter().collect();
                    children
                        .iter()
                        .flat_map(|child| &domains[*child])
                        .for_each(|it| leaves.insert_all(&it.leaves));
                    domains[position] =
                        Some(Domain { name: self.switches[position].name.clone(), level, leaves });
                }
            }
        }
        let fault = |position: usize| {
            let name = &self.switches[position].name;
            (
                Some(position),
                format!("the switches under `{name}` form a loop, or over {MAX_SWITCH_LEVELS} levels"),
            )
        };
        domains
            .into_iter()
            .enumerate()
            .map(|(position, domain)| domain.ok_or_else(|| fault(position)))
            .collect()
    }

    fn larger_blocks(&self) -> Result<Vec<Domain>, FabricFault> {
        let sizes = self.sizes();
        let doubles = |pair: &[u32]| {
            pair[1] > pair[0] && pair[1].is_multiple_of(pair[0]) && (pair[1] / pair[0]).is_power_of_two()
        };
        if sizes[0] == 0 || !sizes.windows(2).all(doubles) {
            return Err((None, "each block size must be the one before it, doubled once or more".into()));
        }
        let mut seen = BTreeSet::new();
        for (position, block) in self.switches.iter().enumerate() {
            if let Some(node) = block.nodes.iter().find(|node| !seen.insert(*node)) {
                return Err((Some(position), format!("node {node} is in two blocks; keep it in one")));
            }
        }
        let mut domains = Vec::new();
        for (level, size) in sizes.iter().enumerate().skip(1) {
            let width = (size / sizes[0]) as usize;
            for (number, blocks) in self.switches.chunks(width).enumerate().filter(|(_, it)| it.len() > 1) {
                let (names, first) = (Vec::from_iter(blocks.iter().map(|block| &block.name)), number * width);
                let leaves = [first as u32..=(first + blocks.len() - 1) as u32].into_iter().collect();
                domains.push(Domain { name: hostlist::compress(&names), level, leaves });
            }
        }
        Ok(domains)
    }

    pub fn nodes_of<'a>(&'a self, domain: &'a Domain) -> impl Iterator<Item = &'a NodeName> {
        domain.leaves.iter().flat_map(|leaf| &self.switches[leaf as usize].nodes)
    }
}
