//! Facts about nodes and partitions that `scontrol` and the structured output give alike.

use drover_model::{
    AfterReboot, ClusterConfig, Node, NodeView, Partition, PartitionState, Settings, TresCounts,
};

use super::{Tres, node_list, plain};

fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// The node's own name, until its machine has told another.
pub fn host_name(node: &Node) -> &str {
    let reported = node.present_boot().map(|boot| boot.host_name.as_str());
    given(&node.remarks.host_name).or(reported).unwrap_or(node.name.as_str())
}

pub fn instance_id(node: &Node) -> Option<String> {
    given(&node.remarks.instance_id).map(Into::into).or_else(|| node.power.instance()?.id.as_ref().map(plain))
}

pub fn instance_type(node: &Node) -> Option<String> {
    let launched = || Some(node.power.instance()?.machine.to_string());
    given(&node.remarks.instance_type).map(Into::into).or_else(launched)
}

/// What it becomes after the reboot that was asked for.
pub fn next_state(node: &Node) -> Option<&'static str> {
    let reboot = node.cycle.reboot.as_ref()?;
    match reboot.then {
        Some(AfterReboot::Resume) => Some("RESUME"),
        Some(AfterReboot::Down) => Some("DOWN"),
        None => reboot.asap.then_some("UNDRAIN"),
    }
}

/// What the whole node is billed in the dearest of its partitions, less any weight on nodes.
pub fn node_billing(view: &NodeView, config: &ClusterConfig) -> u64 {
    let mut offered = TresCounts::offered([&*view.node], &[]);
    offered.0.remove(&drover_model::Tres::Node);
    let cpus = view.node.effective_cpus().into();
    let partitions = view.partitions.iter().filter_map(|name| config.partition(name));
    let each = partitions.map(|it| it.billing_weights.billing(&offered, &config.settings.priority));
    each.map(|billing| billing.map_or(cpus, |billing| billing as u64)).max().unwrap_or(cpus)
}

pub fn partition_state(state: PartitionState) -> &'static str {
    match state {
        PartitionState::Up => "UP",
        PartitionState::Down => "DOWN",
        PartitionState::Drain => "DRAIN",
        PartitionState::Inactive => "INACTIVE",
    }
}

/// The list of those among `nodes` that are in the partition, and what they have together.
pub fn partition_nodes(partition: &Partition, nodes: &[NodeView], site: &Settings) -> (String, Tres) {
    let members = Vec::from_iter(nodes.iter().filter(|view| view.partitions.contains(&partition.name)));
    let add = |total: Tres, offered: Tres| Tres {
        cpus: total.cpus + offered.cpus,
        memory: total.memory + offered.memory,
        nodes: total.nodes + 1,
        billing: total.billing + offered.billing,
        gpus: total.gpus.saturating_add(offered.gpus),
    };
    let mut total = members.iter().map(|view| Tres::offered(view)).fold(Tres::default(), add);
    let offered = TresCounts::offered(members.iter().map(|view| &*view.node), &site.licenses);
    let weighed = partition.billing_weights.billing(&offered, &site.priority);
    total.billing = weighed.map_or(total.billing, |billing| billing as u64);
    (node_list(members.iter().map(|view| &view.node.name)), total)
}
