//! Ends what is left of a cluster that is winding down.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use drover_engine::{Command, Snapshot};
use drover_model::{CloudCall, ErrorKind, NodeAction, Urgency};

use crate::hub::Hub;
use crate::local_nodes;
use crate::startup::{AGENT_PATIENCE, explain, wait_for};

/// How long a real cloud gets to confirm that it holds nothing more.
const CLOUD_PATIENCE: Duration = Duration::from_secs(360);

/// Has the cloud end every instance, since one that has gone silent would outlive the cluster.
async fn end_instances(hub: &Hub) {
    let snapshot = hub.snapshot();
    let running = snapshot.contacts().filter(|(node, _)| node.power.instance().is_some());
    let nodes = running.map(|(node, _)| node.name.clone()).collect();
    let command = Command::ActOnNodes { nodes, action: NodeAction::PowerDown(Urgency::Now) };
    if let Err(refusal) = hub.command(hub.caller(hub.user), command).await {
        tracing::error!(error = explain(refusal).to_string(), "cannot end the instances");
    }
    let patience = if snapshot.config().account().is_some() { CLOUD_PATIENCE } else { AGENT_PATIENCE };
    let is_refused = |now: &Snapshot| {
        let troubles = now.fleet(drover_wire::now()).troubles;
        troubles.iter().any(|it| it.error.kind == ErrorKind::Rejected && it.call != CloudCall::RemoveGroup)
    };
    wait_for(hub, patience, |now| !now.owns_anything() || is_refused(now)).await;
}

/// A cluster whose cloud may still be billing it has not shut down, and the next `drover down` tries again.
fn check_nothing_is_left(cluster: &Snapshot) -> Result<()> {
    let Some(account) = cluster.config().account() else { return Ok(()) };
    let fleet = cluster.fleet(drover_wire::now());
    let cannot_list = fleet.troubles.iter().any(|trouble| trouble.call == CloudCall::List);
    ensure!(
        !cluster.owns_anything() && !cannot_list,
        "{} has not confirmed that the cluster's instances and placement groups are gone{}; run `drover down` again",
        account.vendor,
        String::from_iter(fleet.troubles.iter().map(|trouble| format!(" ({})", trouble.error))),
    );
    Ok(())
}

pub async fn close(hub: &Hub) -> Result<()> {
    tracing::info!("shutting down");
    let agents: Vec<_> =
        local_nodes::list(&hub.snapshot()).iter().map(|(node, _)| local_nodes::agent(hub, node)).collect();
    // A static node's jobs outlive its agent, so only the agent can end them.
    agents.iter().for_each(|agent| agent.wake());
    let patience = hub.snapshot().config().settings.kill_wait + 2 * AGENT_PATIENCE;
    if !wait_for(hub, patience, Snapshot::is_at_rest).await {
        tracing::warn!(seconds = patience.as_secs(), "some jobs or instances have not ended in time");
        end_instances(hub).await;
    }
    hub.programs.let_finish().await;
    crate::notices::let_finish(hub).await;
    hub.closing.send_replace(true);
    let give_up = Instant::now() + AGENT_PATIENCE;
    while agents.iter().any(|agent| agent.is_running()) && Instant::now() < give_up {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    agents.iter().for_each(|agent| agent.kill());
    check_nothing_is_left(&hub.snapshot())
}
