//! `TopologyPlugin` and `topology.conf`.

use drover_model::{FabricKind, hostlist};
use drover_slurm::conf::{Pair, Statement, topology};

use crate::Report;
use crate::value::Map;

/// Sets the switches or the blocks. `plugin` is the last `TopologyPlugin`.
pub fn keep(plugin: Option<&Pair>, lines: &[&Statement], settings: &mut Map, report: &mut Report) {
    let kind = match plugin.map(|pair| (pair, topology::plugin(&pair.value))) {
        Some((pair, Err(why))) => return report.dropped(&pair.place, format!("TopologyPlugin: {why}")),
        Some((pair, Ok(Some(_)))) if lines.is_empty() => {
            return report.dropped(&pair.place, "TopologyPlugin: no topology.conf was found");
        }
        Some((_, Ok(kind))) => kind,
        None => None,
    };
    let Some(first) = lines.first().map(|line| &line.head.place) else { return };
    let Some(kind) = kind else { return report.dropped(first, "the topology: no TopologyPlugin uses it") };
    let (fabric, findings) = topology::parse(kind, lines.iter().copied(), first);
    if let Some(problem) = findings.problems.first() {
        return report.dropped(&problem.place, format!("the topology: {}", problem.message));
    }
    let mut switches = Map::default();
    for switch in &fabric.switches {
        let mut keys = Map::default();
        keys.maybe(
            "nodes",
            Some(drover_slurm::display::node_list(&switch.nodes)).filter(|it| !it.is_empty()),
        );
        keys.maybe("switches", Some(hostlist::compress(&switch.children)).filter(|it| !it.is_empty()));
        keys.maybe("link_speed", switch.link_speed.filter(|_| kind == FabricKind::Tree));
        switches.push(&switch.name, keys, Vec::new());
    }
    settings.set(if kind == FabricKind::Tree { "switches" } else { "blocks" }, switches);
    settings.maybe("block_sizes", Some(Vec::from_iter(fabric.block_sizes.iter().map(u32::to_string))));
}
