//! Tells nodes when to run the site's health check. It changes no state, so the engine has no part in it.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::Snapshot;
use drover_model::{CheckedState, HealthCheck, NodeName, NodeView};
use drover_wire::ToAgent;
use tokio::time::{Instant, sleep_until};

use crate::core::Input;
use crate::hub::{Hub, blocking};

/// How often the settings are looked at during a wait.
const GLANCE: Duration = Duration::from_secs(1);

fn settings(hub: &Hub) -> HealthCheck {
    hub.snapshots.borrow().config().settings.hooks.health_check.clone()
}

/// What an agent is told when it connects.
pub fn first(hub: &Hub, node: &NodeName) -> Option<ToAgent> {
    let program = settings(hub).program_in_force()?.clone();
    hub.snapshot()
        .is_validly_registered(node)
        .then_some(ToAgent::CheckHealth { program, only_if_first: true })
}

pub async fn serve(hub: Arc<Hub>) {
    let mut began = Instant::now();
    loop {
        let check = settings(&hub);
        let Some(program) = check.program_in_force() else {
            tokio::time::sleep(GLANCE).await;
            continue;
        };
        if !wait(&hub, &check, began + check.interval).await {
            continue;
        }
        began = Instant::now();
        let (snapshot, wanted) = (hub.snapshot(), check.clone());
        let nodes = blocking(move || due(&snapshot, &wanted)).await;
        let spread = if check.is_staggered { check.interval } else { Duration::ZERO };
        let count = nodes.len() as u32;
        for (node, turn) in nodes.into_iter().zip(0..) {
            if !wait(&hub, &check, began + spread / count * turn).await {
                break;
            }
            let message = Box::new(ToAgent::CheckHealth { program: program.clone(), only_if_first: false });
            hub.send(Input::Relay { node, message });
        }
    }
}

/// Returns early, with false, if the settings change.
async fn wait(hub: &Hub, check: &HealthCheck, until: Instant) -> bool {
    while Instant::now() < until {
        sleep_until(until.min(Instant::now() + GLANCE)).await;
        if settings(hub) != *check {
            return false;
        }
    }
    true
}

fn due(snapshot: &Snapshot, check: &HealthCheck) -> Vec<NodeName> {
    let is_wanted =
        |view: &NodeView| check.states.is_empty() || check.states.iter().any(|it| is_in(view, *it));
    let nodes = snapshot.nodes().into_iter().filter(is_wanted).map(|view| view.node.name.clone());
    nodes.filter(|name| snapshot.is_validly_registered(name)).collect()
}

fn is_in(view: &NodeView, state: CheckedState) -> bool {
    let (is_idle, is_full) = (view.jobs.is_empty(), view.used_cpus >= view.node.effective_cpus());
    view.node.down.is_none()
        && match state {
            CheckedState::Allocated => !is_idle && is_full,
            CheckedState::Mixed => !is_idle && !is_full,
            CheckedState::Idle => is_idle,
            CheckedState::IdleAndUndrained => is_idle && view.node.drain.is_none(),
        }
}
