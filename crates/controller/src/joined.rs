//! A host that has joined a cluster. It relays its commands, keeps its certificate fresh and, if it is a
//! node, keeps an agent running.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use drover_cloud::{AgentProcess, AgentStarter};
use drover_model::NodeName;
use drover_wire::frame::{self, Receiver};
use drover_wire::gateway::{GREETING_PATIENCE, Gateway};
use drover_wire::remote::{Greeting, Response, Token};
use drover_wire::tls::{self, Dialler, Identity};
use drover_wire::{ClusterDir, Request, ToAgent};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::daemon::{self, Daemon, Duty, Entrance, Sign};
use crate::machine::Tenure;
use crate::quota::{Payer, Quotas};
use crate::site;
use crate::users::Users;

const UPKEEP_INTERVAL: Duration = Duration::from_millis(500);
/// How long the agent gets to end its jobs, once it is dismissed.
const AGENT_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    pub name: NodeName,
    pub is_node: bool,
    pub controllers: Vec<String>,
    pub authority: ByteBuf,
    pub identity: Identity,
}

/// Spends the token, and leaves in the folder what `run` needs. Returns the host's name in the cluster.
pub fn join(dir: &ClusterDir, token: Token, name: Option<NodeName>) -> Result<NodeName> {
    let _lock = daemon::claim(dir)?;
    let is_controller = dir.database_file().exists() || dir.state().join("site").exists();
    ensure!(!is_controller, "{} holds a controller; choose another folder with --dir", dir.path().display());
    let Token { controllers, authority, secret } = token;
    let ((key, public_key), dialler) = (tls::new_key()?, Dialler::new(&authority, None)?);
    let name = name.unwrap_or_else(|| crate::setup::short_host_name().into());
    let (greeting, runtime, mut faults) =
        (Greeting::Join { secret, name, public_key }, daemon::runtime()?, Vec::new());
    for controller in &controllers {
        match runtime
            .block_on(async { timeout(GREETING_PATIENCE, dialler.greet(controller, &greeting)).await? })
        {
            Ok((connection, Response::Certificate { certificate, name, is_node })) => {
                let identity = Identity { certificate, key };
                site::write(
                    &dir.membership_file(),
                    &Membership { name: name.clone(), is_node, controllers, authority, identity },
                )?;
                dir.set_address(Some(connection.own_address))?;
                return Ok(name);
            }
            Ok(_) => faults.push(format!("{controller}: it gave no certificate")),
            Err(error) => faults.push(format!("{controller}: {error}")),
        }
    }
    runtime.shutdown_background();
    Err(anyhow!("cannot join: {}", faults.join("; ")))
}

/// With a `tenure` the host is a cloud's machine, and an error is the reason for it to power off.
pub async fn serve(daemon: &mut Daemon, mut membership: Membership, tenure: Option<&Tenure>) -> Result<()> {
    let dir = daemon.dir.clone();
    let dialler = Dialler::new(&membership.authority, Some(&membership.identity))?;
    let gateway = Gateway::new(dir.clone(), dialler, membership.controllers.clone());
    let agent = AgentProcess { spool: dir.node(&membership.name) };
    agent.retire_if_outdated();
    let relays = tokio::spawn(relay_all(gateway.clone(), daemon.listen()?, !membership.is_node));
    let (mut starter, mut upkeep) =
        (AgentStarter::new(&daemon.binary, dir.path()), interval(UPKEEP_INTERVAL));
    upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    tracing::info!(host = membership.name.as_str(), version = env!("CARGO_PKG_VERSION"), "serving as a host");
    daemon.ready(if membership.is_node { Duty::Node } else { Duty::Login })?;
    let arguments = tenure.map(Tenure::agent_arguments).unwrap_or_default();
    let mut ending = std::pin::pin!(async {
        let Some(tenure) = tenure else { return std::future::pending().await };
        tenure.attend(&gateway, &agent).await
    });
    while !daemon.wind_down {
        tokio::select! {
            sign = daemon.next_sign() => match sign {
                Sign::Stop => {
                    if let Some(tenure) = tenure {
                        tenure.see_out(&agent).await;
                    }
                    return Ok(());
                }
                Sign::WindDown => daemon.wind_down = true,
                Sign::Reconfigure => {}
            },
            reason = &mut ending => return Err(reason),
            _ = upkeep.tick() => {
                // In this order, so that no agent follows one whose exit has not been weighed.
                let is_running = agent.is_running();
                for exit in starter.reap() {
                    tenure.iter().try_for_each(|tenure| tenure.weigh(exit, &agent))?;
                }
                if membership.is_node && !is_running && !starter.has_child() {
                    let started = agent.prepare().and_then(|()| starter.start(&membership.name, &agent, &arguments, Stdio::null()));
                    _ = started.inspect_err(|error| tracing::error!(node = membership.name.as_str(), %error, "cannot start the agent"));
                }
                if let Err(error) = keep_current(&dir, &gateway, &mut membership).await {
                    tracing::warn!(error = format!("{error:#}"), "cannot bring this host's credentials up to date");
                }
            }
        }
    }
    relays.abort();
    agent.wake();
    let ended = async {
        while agent.is_running() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        _ = timeout(AGENT_PATIENCE, ended) => {}
        () = dismiss_agents(daemon.listen()?) => {}
    }
    agent.kill();
    daemon.close();
    Ok(())
}

/// Takes up the leader's list of controllers, and a new certificate when it calls for one.
async fn keep_current(dir: &ClusterDir, gateway: &Gateway, membership: &mut Membership) -> Result<()> {
    let standing = gateway.standing.borrow().clone();
    if !standing.renew && standing.controllers == membership.controllers {
        return Ok(());
    }
    let mut next = Membership { controllers: standing.controllers, ..membership.clone() };
    if standing.renew {
        // The leader will say so again if this fails.
        gateway.standing.send_modify(|standing| standing.renew = false);
        let (key, public_key) = tls::new_key()?;
        let (_, Response::Certificate { certificate, .. }) =
            gateway.ask(&Greeting::Renew { public_key }).await?
        else {
            bail!("the controller gave no certificate");
        };
        next.identity = Identity { certificate, key };
    }
    site::write(&dir.membership_file(), &next)?;
    *gateway.dialler() = Dialler::new(&next.authority, Some(&next.identity))?;
    *membership = next;
    Ok(())
}

/// Follows the leader and relays to it. Dropping this ends every connection.
/// If it `vouches`, it tells the leader what this host knows of each user.
pub async fn relay_all(gateway: Arc<Gateway>, entrance: Entrance, vouches: bool) {
    let users = Arc::new(Users::default());
    let (mut tasks, mut quotas, follower) = (JoinSet::new(), Quotas::default(), gateway.clone());
    tasks.spawn(async move { follower.follow().await });
    loop {
        let (client, uid, gid) = entrance.accept().await;
        while tasks.try_join_next().is_some() {}
        if let Some(quota) = quotas.admit(Payer::User(uid), uid.0 == nix::unistd::geteuid().as_raw()) {
            let (gateway, users) = (gateway.clone(), users.clone());
            tasks.spawn(async move {
                let _quota = quota;
                let entry = if vouches { users.entry(uid, gid).await } else { None };
                // The client sees the connection end, and says what that means for it.
                let _ = gateway.relay(client, (uid, gid), entry).await;
            });
        }
    }
}

async fn dismiss_agents(entrance: Entrance) {
    loop {
        let (reader, mut writer) = entrance.accept().await.0.into_split();
        tokio::spawn(async move {
            if let Ok(Some(Request::Register(_))) = Receiver::new(reader).next().await {
                let _ = frame::send(
                    &mut writer,
                    &ToAgent::Dismiss { reason: "this host is shutting down".into() },
                )
                .await;
            }
        });
    }
}
