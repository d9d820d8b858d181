//! Whatever befalls the controller, it takes no healthy static node out of service.

use std::collections::BTreeSet;

use drover_engine::Command;
use drover_model::{NodeAction, NodeName, Power};

use super::{Checker, Fact, Verdict};
use crate::store::Store;

#[derive(Default)]
pub struct Blame {
    /// Nodes that have had a fault of their own, or that the administrator has taken out.
    fair_game: BTreeSet<NodeName>,
}

impl Checker for Blame {
    fn name(&self) -> &'static str {
        "blame"
    }

    fn observe(&mut self, fact: &Fact<'_>, _: &Store) -> Verdict {
        match *fact {
            Fact::Harmed(node) => _ = self.fair_game.insert(node.clone()),
            Fact::Asked(
                _,
                Command::ActOnNodes {
                    nodes,
                    action: NodeAction::Drain(_) | NodeAction::Down(_) | NodeAction::Reboot { .. },
                },
            ) => self.fair_game.extend(nodes.iter().cloned()),
            Fact::Committed(changes) => {
                let nodes = changes.nodes.values().flatten();
                for node in
                    nodes.filter(|node| node.power == Power::Static && !self.fair_game.contains(&node.name))
                {
                    if let Some(note) = node.down.as_ref().or(node.drain.as_ref()) {
                        return Err(format!("{} is healthy, and out of service: {}", node.name, note.reason));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
