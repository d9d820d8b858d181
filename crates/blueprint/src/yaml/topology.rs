//! The keys of `settings` that describe the network between the nodes.

use std::cell::Cell;

use drover_model::limits::MAX_HOSTS;
use drover_model::{Fabric, FabricKind, Switch, hostlist};

use super::named;
use super::scalar::{boolean, duration, number};
use super::tree::Record;

/// The names that all the host lists may expand to. A node may be under a few leaves.
const MAX_NAMES: usize = 4 * MAX_HOSTS;

pub fn read(record: &mut Record) -> Fabric {
    let mut fabric = Fabric::default();
    record.set("max_switch_wait", &mut fabric.max_switch_wait, duration);
    record.set("dragonfly", &mut fabric.dragonfly, boolean);
    record.set("topology_optional", &mut fabric.optional, boolean);
    let (switches, blocks) = (record.field("switches"), record.field("blocks"));
    if blocks.is_none() {
        record.refuse(&["block_sizes"], "needs `blocks`");
    }
    fabric.block_sizes = record.list("block_sizes", number(1, MAX_HOSTS as u32)).unwrap_or_default();
    let (kind, field) = match (switches, blocks) {
        (Some(_), Some(_)) => {
            record.problem("blocks", "a cluster has `switches` or `blocks`, not both");
            return fabric;
        }
        (Some(field), None) => (FabricKind::Tree, field),
        (None, Some(field)) => (FabricKind::Blocks, field),
        (None, None) => return fabric,
    };
    fabric.kind = Some(kind);
    let (known, room) = (record.findings.problems.len(), Cell::new(MAX_NAMES));
    let expand = |list: &str| {
        let names =
            if room.get() == 0 { Vec::new() } else { hostlist::expand(list).map_err(|it| it.to_string())? };
        room.set(room.get().saturating_sub(names.len()));
        if room.get() == 0 {
            Err(format!("the topology's lists hold over {MAX_NAMES} names"))
        } else {
            Ok(names)
        }
    };
    let entries = named(field, record.findings).unwrap_or_default();
    for entry in &entries {
        let switch = entry.record(record.findings, |record| {
            let nodes =
                record.list("nodes", expand).into_iter().flatten().flatten().map(Into::into).collect();
            let mut switch = Switch { name: entry.key.to_owned(), nodes, ..Switch::default() };
            if kind == FabricKind::Tree {
                switch.children = record.list("switches", expand).unwrap_or_default().concat();
                switch.link_speed = record.get("link_speed", number(0, u32::MAX));
            }
            switch
        });
        fabric.switches.extend(switch);
    }
    if record.findings.problems.len() == known
        && !record.has_blank(if kind == FabricKind::Tree { "switches" } else { "blocks" })
        && let Err((position, why)) = fabric.domains()
    {
        record.findings.problem(position.map_or(field.place, |at| entries[at].place), why);
    }
    fabric
}
