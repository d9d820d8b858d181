//! Keeps an agent running for each static node that lives on the controller's machine.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use drover_cloud::{AgentProcess, AgentStarter};
use drover_engine::Snapshot;
use drover_model::{NodeName, Power, Stage};

use crate::hub::Hub;
use crate::setup::{host_name, short_host_name};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// The local nodes, each with whether it has the agent that it should: a node that is powered down needs none.
pub fn list(snapshot: &Snapshot) -> Vec<(NodeName, bool)> {
    let setup = snapshot.setup();
    if setup.config.nodes.is_empty() && !setup.emulate {
        return Vec::new();
    }
    let ours = [host_name(), short_host_name(), "localhost".into()];
    let is_here = |name: &NodeName| {
        let declared = setup.config.nodes.iter().find(|node| node.name == *name);
        let host = declared.and_then(|node| node.host_name.as_deref()).unwrap_or(name.as_str());
        // With no file, the one node is this machine, whatever it is now called.
        (setup.file.is_none() && !setup.config.dynamic_nodes.contains(name))
            || ours.iter().any(|ours| ours == host)
    };
    let created =
        std::collections::BTreeSet::from_iter(setup.live.created_nodes.iter().map(|node| &node.name));
    let local = snapshot
        .contacts()
        .filter(|(node, _)| !setup.config.dynamic_nodes.contains(&node.name) || created.contains(&node.name))
        .filter(|(node, _)| !node.marks.is_future || node.boot.is_some())
        .filter(|(node, _)| {
            node.power == Power::Static && !node.on_demand && (setup.emulate || is_here(&node.name))
        });
    let is_off = |stage| matches!(stage, Stage::Off | Stage::PoweringDown(_));
    local.map(|(node, connected)| (node.name.clone(), connected || is_off(node.cycle.stage))).collect()
}

pub fn agent(hub: &Hub, node: &NodeName) -> AgentProcess {
    AgentProcess { spool: hub.dir.node(node) }
}

/// Starts agents, and starts them again when they die, until the controller closes.
pub async fn keep_running(hub: Arc<Hub>, mut starter: AgentStarter) {
    list(&hub.snapshot()).iter().for_each(|(node, _)| agent(&hub, node).retire_if_outdated());
    while !*hub.closing.borrow() {
        starter.reap();
        for (node, _) in list(&hub.snapshot()).into_iter().filter(|(_, connected)| !connected) {
            let agent = agent(&hub, &node);
            // One that has been removed, and has never run here, was a host that joined.
            if hub.snapshot().node(&node).is_some_and(|node| node.retiring) && !agent.spool.exists() {
                continue;
            }
            // A second agent on one spool exits, so starting one that is slow to show does no harm.
            if !agent.is_running()
                && let Err(error) =
                    agent.prepare().and_then(|()| starter.start(&node, &agent, &[], Stdio::null()))
            {
                tracing::error!(node = node.as_str(), %error, "cannot start the agent");
            }
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}
