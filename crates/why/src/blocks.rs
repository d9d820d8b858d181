//! Why a job waits under a block topology, though nodes may be idle.

use drover_model::{ClusterConfig, FabricKind, Job, NodeView, Sharing, Switch};

/// The most blocks that are named.
const MAX_BLOCKS: usize = 10;

pub fn explain(job: &Job, nodes: &[NodeView], config: &ClusterConfig) -> Vec<String> {
    let (fabric, resources) = (&config.settings.fabric, &job.request.resources);
    if fabric.kind != Some(FabricKind::Blocks) {
        return Vec::new();
    }
    let (wanted, base) = (job.estimate.nodes, fabric.sizes()[0].max(1));
    let rule = match resources.nearness.as_ref().and_then(|it| it.segment) {
        Some(size) => {
            format!("Its {wanted} nodes must come in groups of {size}, each within one block of {base}.")
        }
        None => format!("It needs {wanted} nodes, within {} of the blocks of {base}.", wanted.div_ceil(base)),
    };
    let mut partitions = job.request.partitions.iter().filter_map(|name| config.partition(name));
    let is_alone =
        resources.sharing == Some(Sharing::ExclusiveBlock) || partitions.any(|it| it.exclusive_block);
    let busy = nodes.iter().filter(|view| view.used_cpus > 0).map(|view| &view.node.name);
    let busy = std::collections::BTreeSet::from_iter(busy);
    let usage = |block: &Switch| {
        let count = block.nodes.iter().filter(|name| busy.contains(name)).count();
        format!("{count} of {} in {}", block.nodes.len(), block.name)
    };
    let blocks = Vec::from_iter(fabric.switches.iter().take(MAX_BLOCKS).map(usage)).join(", ");
    let mut lines = vec![rule];
    lines.push(match is_alone {
        true => "No other job may be running in its blocks.".into(),
        false => "It cannot use a block that another job has to itself, with --exclusive=topo.".into(),
    });
    // The nodes may be private.
    lines.extend(
        (!nodes.is_empty())
            .then(|| format!("Nodes with jobs: {blocks}. `scontrol show topology` lists the blocks.")),
    );
    lines
}
