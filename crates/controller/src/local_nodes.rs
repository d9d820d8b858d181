//! Keeps an agent running for each static node that lives on the controller's machine.

use std::collections::{HashMap, HashSet};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use drover_cloud::{AgentProcess, AgentStarter};
use drover_engine::Snapshot;
use drover_model::{Node, NodeName, Power, Setup, Stage};

use crate::hub::{Hub, blocking};
use crate::setup::{host_name, short_host_name};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Tells which nodes live here, at a cost for each that does not grow with the cluster.
struct Locality<'a> {
    setup: &'a Setup,
    own_names: [String; 3],
    /// Of the nodes that are declared with one.
    host_names: HashMap<&'a NodeName, &'a str>,
    created: HashSet<&'a NodeName>,
}

impl<'a> Locality<'a> {
    /// It can be asked only about the nodes that `is_wanted` takes.
    fn new(setup: &'a Setup, is_wanted: impl Fn(&NodeName) -> bool) -> Self {
        let named = setup.config.nodes.iter().filter_map(|it| Some((&it.name, it.host_name.as_deref()?)));
        Self {
            setup,
            own_names: [host_name(), short_host_name(), "localhost".into()],
            host_names: named.filter(|(name, _)| is_wanted(name)).collect(),
            created: setup.live.created_nodes.iter().map(|it| &it.name).filter(|it| is_wanted(it)).collect(),
        }
    }

    fn has(&self, node: &Node) -> bool {
        let (setup, name) = (self.setup, &node.name);
        let is_dynamic = setup.config.dynamic_nodes.contains(name);
        let host = self.host_names.get(name).copied().unwrap_or(name.as_str());
        // With no file, the one node is this machine, whatever it is now called.
        let is_here = (setup.file.is_none() && !is_dynamic) || self.own_names.iter().any(|own| own == host);
        (setup.emulate || (is_here && !setup.config.nodes.is_empty()))
            && (!is_dynamic || self.created.contains(name))
            && (!node.marks.is_future || node.boot.is_some())
            && node.power == Power::Static
            && !node.on_demand
    }
}

pub fn is_local(snapshot: &Snapshot, node: &Node) -> bool {
    Locality::new(snapshot.setup(), |name| *name == node.name).has(node)
}

/// The local nodes, each with whether it has the agent that it should: a node that is powered down needs none.
pub fn list(snapshot: &Snapshot) -> Vec<(NodeName, bool)> {
    let setup = snapshot.setup();
    if setup.config.nodes.is_empty() && !setup.emulate {
        return Vec::new();
    }
    let locality = Locality::new(setup, |_| true);
    let local = snapshot.contacts().filter(|(node, _)| locality.has(node));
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
        let snapshot = hub.snapshot();
        let nodes = blocking(move || list(&snapshot)).await;
        for (node, _) in nodes.into_iter().filter(|(_, connected)| !connected && !*hub.closing.borrow()) {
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
