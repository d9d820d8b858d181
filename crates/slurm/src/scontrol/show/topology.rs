//! `scontrol show topology`.

use std::collections::BTreeSet;

use drover_model::{Domain, Fabric, FabricKind, hostlist};

use crate::Failure;

/// Every switch or block; or the one of this name, or those that hold all of these nodes.
pub fn topology(fabric: &Fabric, name: Option<&str>) -> Result<String, Failure> {
    let domains = fabric.kind.and_then(|_| fabric.domains().ok()).unwrap_or_default();
    if domains.is_empty() {
        return Err(Failure::error(0, "scontrol", "No topology information available"));
    }
    let is_switch = domains.iter().any(|domain| Some(domain.name.as_str()) == name);
    let wanted =
        name.filter(|_| !is_switch).map(|list| hostlist::expand(list).unwrap_or_else(|_| vec![list.into()]));
    let (is_tree, sizes) = (fabric.kind == Some(FabricKind::Tree), fabric.sizes());
    let line = |(index, domain): (usize, &Domain)| {
        let nodes = BTreeSet::from_iter(fabric.nodes_of(domain).map(|node| node.as_str()));
        match &wanted {
            Some(wanted) => wanted.iter().all(|node| nodes.contains(node.as_str())),
            None => name.is_none_or(|name| name == domain.name),
        }
        .then_some(())?;
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by(|a, b| hostlist::natural_order(a, b));
        let (nodes, Domain { name, level, .. }) = (hostlist::compress(&nodes), domain);
        if !is_tree {
            let (key, size) = (if *level == 0 { "BlockName" } else { "AggregatedBlock" }, sizes[*level]);
            return Some(format!("{key}={name} BlockIndex={index} Nodes={nodes} BlockSize={size}\n"));
        }
        let switch = &fabric.switches[index];
        let children = (*level > 0).then(|| format!(" Switches={}", hostlist::compress(&switch.children)));
        let (speed, children) = (switch.link_speed.unwrap_or(1), children.unwrap_or_default());
        Some(format!("SwitchName={name} Level={level} LinkSpeed={speed} Nodes={nodes}{children}\n"))
    };
    let text: String = domains.iter().enumerate().filter_map(line).collect();
    if text.is_empty() {
        let (thing, name) = (if is_tree { "switch" } else { "block" }, name.unwrap_or_default());
        let message = format!("Topology information contains no {thing} or node named {name}");
        return Err(Failure::error(0, "scontrol", message));
    }
    Ok(text)
}
