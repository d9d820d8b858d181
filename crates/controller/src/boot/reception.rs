//! Answers machines as they boot, and forgets them when they are gone.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Event, Snapshot};
use drover_model::limits::MAX_TEXT_BYTES;
use drover_model::{BootPhase, Instance, PoolName, Power};
use drover_wire::boot::{FromMachine, MAX_OUTPUT_BYTES, Preparation};
use drover_wire::remote::Response;
use tokio::time::{Instant, sleep};

use super::admission::{self, Denial};
use super::user_data;
use crate::core::Input;
use crate::hosts::{Host, Hosts, Member};
use crate::hub::{Hub, blocking};

const TIDY_INTERVAL: Duration = Duration::from_millis(500);
const SCRIPT_TIDY_INTERVAL: Duration = Duration::from_secs(600);

/// A cloud machine's certificate counts only while its node has the launch that made it.
pub fn is_current(host: &Host, cluster: &Snapshot) -> bool {
    host.launch().is_none_or(|(key, _)| {
        cluster.node(&key.node).and_then(|node| node.power.instance()).is_some_and(|it| it.key == *key)
    })
}

/// `member` is current.
pub async fn answer(
    hub: &Hub,
    hosts: &Arc<Hosts>,
    member: Option<Member>,
    from: IpAddr,
    message: FromMachine,
) -> Response {
    let answer = match message {
        FromMachine::Join(claim) => admission::admit(hub, hosts, claim, from).await,
        message => hear(hub, member, message),
    };
    match answer {
        Ok(response) => response,
        Err(Denial::NotYet(reason)) => Response::NotYet(reason),
        // The machine will power off, so only a controller whose state is sure to be the latest may say so.
        Err(Denial::ForGood(reason)) if hub.lead.is_sure() => Response::Dismissed(reason),
        Err(Denial::ForGood(_)) => Response::Refused("it is not sure that it leads".into()),
    }
}

fn hear(hub: &Hub, member: Option<Member>, message: FromMachine) -> Result<Response, Denial> {
    let cluster = hub.snapshot();
    let key = member.as_ref().and_then(|member| member.host.launch()).map(|(key, _)| key);
    let (node, instance) = key
        .and_then(|key| {
            let node = cluster.node(&key.node)?;
            let (Power::Booting(instance) | Power::Up(instance)) = &node.power else { return None };
            (instance.key == *key).then_some((node, instance))
        })
        .ok_or_else(|| Denial::ForGood("this machine is no longer a node".into()))?;
    let (key, is_booting) = (instance.key.clone(), matches!(node.power, Power::Booting(_)));
    match message {
        FromMachine::Prepare => {
            let preparation = prepare(&cluster, node.pool.as_ref(), instance);
            let gone = || Denial::ForGood("its pool has been removed".into());
            return Ok(Response::Preparation(Box::new(preparation.ok_or_else(gone)?)));
        }
        FromMachine::Progress(phase)
            if is_booting && instance.phase().0 < phase && phase < BootPhase::Ready =>
        {
            hub.send(Input::Event(Event::BootProgress(key, phase)));
        }
        FromMachine::Failed { cause, output } => {
            // Any user may be shown the cause.
            let cause = cause[..cause.floor_char_boundary(MAX_TEXT_BYTES)].replace(char::is_control, " ");
            let output =
                output[output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_BYTES))..].into();
            tracing::warn!(node = key.node.as_str(), cause, "a machine cannot be set up");
            hub.send(Input::Event(Event::BootFailed { key, cause, output }));
        }
        FromMachine::Progress(_) | FromMachine::Check | FromMachine::Join(_) => {}
    }
    Ok(Response::Ready)
}

fn prepare(cluster: &Snapshot, pool: Option<&PoolName>, instance: &Instance) -> Option<Preparation> {
    let pool = cluster.config().pool(pool?)?;
    let (build, hardware) = (&pool.build, cluster.setup().advertised(&pool.name, &instance.machine));
    Some(Preparation {
        storage: cluster.config().storage.clone(),
        scratch: build.scratch.clone(),
        needs_gpu_drivers: !build.skip_gpu_drivers && hardware.is_some_and(|it| it.gpus() > 0),
        startup: build.startup.clone(),
    })
}

fn gone(hub: &Hub, hosts: &Hosts) -> Vec<Member> {
    // In this order, so that the snapshot is no older than any record.
    let (roll, cluster) = (hosts.roll(), hub.snapshot());
    let gone = roll.hosts.iter().filter(|(_, host)| !is_current(host, &cluster));
    gone.map(|(name, host)| Member { name: name.clone(), host: host.clone() }).collect()
}

/// Removes the records of machines that are gone, which also ends their connections.
pub async fn keep_tidy(hub: Arc<Hub>, hosts: Arc<Hosts>) {
    let mut scripts_due = Instant::now();
    loop {
        sleep(TIDY_INTERVAL).await;
        let shared = (hub.clone(), hosts.clone());
        let gone = blocking(move || gone(&shared.0, &shared.1)).await;
        let (hosts, cluster) = (hosts.clone(), hub.snapshot());
        // What a failing store leaves is found again.
        if !gone.is_empty() {
            _ = blocking(move || gone.iter().try_for_each(|member| hosts.forget(member))).await;
        } else if scripts_due <= Instant::now() {
            scripts_due = Instant::now() + SCRIPT_TIDY_INTERVAL;
            _ = blocking(move || user_data::forget_spent(&hosts, &cluster)).await;
        }
    }
}
