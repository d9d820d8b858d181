//! The cluster at a glance.

use std::collections::BTreeMap;

use drover_api::Fault;
use drover_model::{Cloud, Cost, Levels, NodeView, Payer, Private, Sample, Span};
use drover_slurm::display::{Condition, Fill, NodeState, Occupancy, state_name};
use drover_wire::{ClientError, Reply, Request};
use serde_json::{Value, json};

use super::{Page, cost, millis};

/// Past this many of a group, the nodes that are off are only counted.
const MAX_OFF_NODES: usize = 256;

pub fn cluster(page: &mut Page) -> Result<Value, Fault> {
    let (cluster, nodes, fleet) =
        (page.client.cluster()?, page.client.visible_nodes()?, page.client.fleet()?);
    let Reply::JobCounts(counts) = page.client.call(&Request::JobCounts)? else {
        return Err(ClientError::unexpected().into());
    };
    let hidden =
        Vec::from_iter(cluster.config.partitions.iter().filter(|it| cluster.hides(it)).map(|it| &it.name));
    // Static nodes have no pool, so they go by their first partition.
    let mut groups = BTreeMap::<(bool, &str), Vec<&NodeView>>::new();
    for view in &nodes {
        let pool = view.node.pool.as_ref().map(|pool| pool.as_str());
        let partition = view.partitions.iter().find(|name| page.visitor.is_root || !hidden.contains(name));
        let name = pool.or(partition.map(|name| name.as_str())).unwrap_or_default();
        groups.entry((pool.is_none(), name)).or_default().push(view);
    }
    let groups = groups.iter().map(|(&(is_static, name), nodes)| {
        let pool = fleet.pools.iter().find(|pool| !is_static && pool.name.as_str() == name);
        let instances =
            nodes.iter().filter_map(|view| view.node.power.instance()).filter(|it| it.id.is_some());
        // A row is a list, since there may be ten thousand.
        let cells = Vec::from_iter(nodes.iter().enumerate().filter_map(|(index, view)| {
            let condition = NodeState::of(view).condition();
            let cell =
                || json!([view.node.name, condition.name(), view.used_cpus, view.node.effective_cpus()]);
            (index < MAX_OFF_NODES || condition != Condition::Off).then(cell)
        }));
        json!({
            "name": name,
            "machines": pool.map(|pool| Vec::from_iter(pool.machines.iter().map(|it| &it.name))),
            "hourly": pool.map(|_| cost(instances.map(|it| Cost::from(it.price)).sum())),
            "moreOff": nodes.len() - cells.len(),
            "nodes": cells,
        })
    });
    let (occupancy, fill) = (Occupancy::of(&nodes), |Fill { used, up }| json!({ "used": used, "up": up }));
    let budget = fleet.budgets.iter().find(|budget| budget.payer == Payer::Cluster);
    Ok(json!({
        "place": cluster.config.cloud.as_ref().map(|cloud| match cloud {
            Cloud::Local { .. } => "the local cloud".into(),
            Cloud::Remote(account) => format!("{} in {}", account.vendor, account.region),
        }),
        "hidesJobs": cluster.sight.hides(Private::Jobs),
        "hidesNodes": cluster.sight.hides(Private::Nodes),
        "jobs": BTreeMap::from_iter(counts.into_iter().map(|(state, count)| (state_name(state), count))),
        "cpus": fill(occupancy.cpus),
        "gpus": nodes.iter().any(|view| view.node.hardware.gpus() > 0).then(|| fill(occupancy.gpus)),
        "spend": (!fleet.pools.is_empty() || fleet.spent != Cost::default()).then(|| json!({
            "month": cost(fleet.spent),
            "hourly": cost(fleet.hourly),
            "budget": budget.map(|budget| budget.limit.dollars()),
        })),
        "groups": Vec::from_iter(groups),
        "problems": drover_why::attention::problems(&nodes, &fleet, &page.clock),
    }))
}

pub fn trend(page: &mut Page) -> Result<Value, Fault> {
    let span = match page.asked.parameter("span") {
        Some("day") => Span::Day,
        Some("month") => Span::Month,
        _ => Span::Hour,
    };
    let Reply::Trend(samples) = page.client.call(&Request::Trend(span))? else {
        return Err(ClientError::unexpected().into());
    };
    let samples = samples.into_iter().map(|Sample { since, levels, .. }| {
        let Levels { pending, running, cpus_used, cpus, gpus_used, gpus, hourly } = levels;
        json!({
            "at": millis(since), "pending": pending, "running": running, "cpusUsed": cpus_used, "cpus": cpus,
            "gpusUsed": gpus_used, "gpus": gpus, "hourly": hourly,
        })
    });
    let [length, step] = [span.length(), span.step()].map(|it| it.as_millis() as u64);
    Ok(json!({ "length": length, "step": step, "samples": Vec::from_iter(samples) }))
}
