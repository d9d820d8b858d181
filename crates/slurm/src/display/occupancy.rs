//! How much of some nodes is in service, and in use.

use drover_model::{GPU, NodeView};

use super::NodeState;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fill {
    /// On nodes that are up. What jobs hold of a node that still boots is in neither figure.
    pub used: u64,
    pub up: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    pub cpus: Fill,
    pub gpus: Fill,
    /// In MiB.
    pub memory: Fill,
}

impl Occupancy {
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a NodeView>) -> Self {
        let mut sum = Self::default();
        for view in nodes.into_iter().filter(|view| NodeState::of(view).condition().is_up()) {
            let add = |fill: &mut Fill, used, up| *fill = Fill { used: fill.used + used, up: fill.up + up };
            let gpus =
                view.used_gres.iter().filter(|grant| grant.gres.name == GPU).map(|grant| grant.gres.count);
            add(&mut sum.cpus, view.used_cpus.into(), view.node.effective_cpus().into());
            add(&mut sum.gpus, gpus.sum(), view.node.hardware.gpus());
            add(&mut sum.memory, view.used_memory.0, view.node.hardware.memory.0);
        }
        sum
    }
}
