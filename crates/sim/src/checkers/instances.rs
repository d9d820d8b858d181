//! No instance or power-saving machine is left over, and no instance is ended while it is in use.

use std::collections::BTreeSet;

use drover_model::Power;

use super::{Checker, Fact, Scene, Verdict, ensure};
use crate::store::Store;

pub struct Instances;

impl Checker for Instances {
    fn name(&self) -> &'static str {
        "instances"
    }

    fn observe(&mut self, fact: &Fact<'_>, store: &Store) -> Verdict {
        if let Fact::Terminated(key) = *fact
            && let Some(Power::Booting(wanted) | Power::Up(wanted)) =
                store.nodes.get(&key.node).map(|node| &node.power)
        {
            ensure!(wanted.key != *key, "the instance of {} was ended while it was in use", key.node);
        }
        Ok(())
    }

    fn at_rest(&self, scene: &Scene<'_>) -> Verdict {
        ensure!(scene.switched_on.is_empty(), "the idle machines of {:?} stay on", scene.switched_on);
        let recorded = scene.store.nodes.values().filter_map(|node| node.power.instance());
        let recorded: BTreeSet<_> = recorded.map(|instance| &instance.key).collect();
        let live: BTreeSet<_> = scene.instances.iter().copied().collect();
        ensure!(live == recorded, "the cloud has {live:?}, and the store has {recorded:?}");
        let wanted: u32 =
            scene.store.setup.iter().flat_map(|setup| &setup.config.pools).map(|pool| pool.min).sum();
        ensure!(
            live.len() == wanted as usize,
            "the idle cluster should have {wanted} instances, and has {live:?}"
        );
        Ok(())
    }
}
