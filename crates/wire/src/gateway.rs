//! Stands in for the controller on another host. It serves the same socket, and relays each connection to
//! whichever controller leads, with the user that the kernel reports or that a token names.
//!
//! Commands and agents already connect again when a connection breaks, so they follow a failover unawares.

use std::collections::HashSet;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use drover_model::{Gid, Refusal, Uid, UserEntry};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::frame::{self, Receiver};
use crate::remote::{Consent, Greeting, Response, STANDING_INTERVAL, Standing};
use crate::tls::{Connection, Dialler};
use crate::{ClusterDir, Reply, Request, lock, now, random_bytes};

/// How long a controller may take to answer a greeting.
pub const GREETING_PATIENCE: Duration = Duration::from_secs(5);
/// How long a search waits for a controller that is sure, before it starts again or settles for less.
const SEARCH_PATIENCE: Duration = Duration::from_secs(1);
/// A leader that is silent for this long loses its connections, even if no other has taken over.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// Whatever a controller offers.
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
/// The time that a refusal gets to arrive, once its request can no longer be sent.
const REFUSAL_PATIENCE: Duration = Duration::from_millis(50);

#[derive(Clone, PartialEq)]
struct Route {
    controller: String,
    term: i64,
    own_address: IpAddr,
}

pub struct Gateway {
    dir: ClusterDir,
    dialler: Mutex<Dialler>,
    /// The way to the leader, or why there is none. Each change ends the connections made before it.
    route: watch::Sender<Result<Route, String>>,
    /// What the leader said last.
    pub standing: watch::Sender<Standing>,
}

pub struct Found {
    pub controller: String,
    pub standing: Standing,
    connection: Connection,
}

/// Asks all the controllers at once, and those that they name. The first that is sure wins, else the latest
/// of those that answer.
pub async fn find_leader(
    dialler: &Dialler,
    controllers: &[String],
    patience: Duration,
) -> Result<Found, String> {
    let (mut asked, mut known, give_up) = (JoinSet::new(), HashSet::new(), Instant::now() + patience);
    let (mut unsure, mut faults, mut to_ask) = (Vec::new(), Vec::new(), controllers.to_vec());
    loop {
        for controller in to_ask.drain(..).filter(|controller| known.insert(controller.clone())) {
            let dialler = dialler.clone();
            asked.spawn(async move {
                (timeout_at(give_up, dialler.greet(&controller, &Greeting::Watch)).await, controller)
            });
        }
        let Some(Ok((answer, controller))) = asked.join_next().await else { break };
        match answer {
            Ok(Ok((connection, Response::Standing(standing)))) => {
                let found = Found { controller, standing, connection };
                if found.standing.is_sure {
                    return Ok(found);
                }
                unsure.push(found);
            }
            Ok(Ok((_, Response::Elsewhere(others)))) => {
                faults.push(format!("{controller}: it stands by"));
                to_ask = others;
            }
            Ok(Err(error)) => faults.push(format!("{controller}: {error}")),
            Ok(Ok(_)) | Err(_) => faults.push(format!("{controller}: it did not answer in time")),
        }
    }
    faults.sort();
    unsure.into_iter().max_by_key(|found| found.standing.term).ok_or_else(|| faults.join("; "))
}

impl Gateway {
    pub fn new(dir: ClusterDir, dialler: Dialler, controllers: Vec<String>) -> Arc<Self> {
        Arc::new(Self {
            dir,
            dialler: Mutex::new(dialler),
            route: watch::Sender::new(Err("no controller has answered yet".into())),
            standing: watch::Sender::new(Standing { controllers, ..Standing::default() }),
        })
    }

    /// Assigning to it changes the certificate that new connections show.
    pub fn dialler(&self) -> MutexGuard<'_, Dialler> {
        lock(&self.dialler)
    }

    pub fn has_leader(&self) -> bool {
        self.route.borrow().is_ok()
    }

    /// Keeps track of the leader, for ever.
    pub async fn follow(&self) {
        let (mut heard, mut failures, mut is_slow) = (None, 0u32, false);
        loop {
            let (dialler, last) = (self.dialler().clone(), self.standing.borrow().clone());
            // A crowd that gave up early would leave the controller only handshakes that nobody waits for.
            let patience =
                if is_slow || last.interval.is_some() { GREETING_PATIENCE } else { SEARCH_PATIENCE };
            let found = find_leader(&dialler, &last.controllers, patience).await.and_then(|found| {
                let is_stale = !found.standing.is_sure && found.standing.term < last.term;
                if is_stale { Err(format!("{}: it no longer leads", found.controller)) } else { Ok(found) }
            });
            match found {
                Ok(found) => {
                    (failures, is_slow) = (if found.standing.is_sure { 0 } else { u32::MAX }, false);
                    self.watch(found).await;
                    heard = Some(Instant::now());
                }
                Err(fault) if heard.is_none_or(|heard: Instant| heard.elapsed() > LONGEST_SILENCE) => {
                    // It may be that the controllers are only slow, or far away.
                    is_slow = true;
                    self.set_route(Err(fault));
                }
                Err(_) => {}
            }
            let pause = pause(interval(&self.standing.borrow()), failures, random_bytes::<1>()[0]);
            sleep(pause).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Returns once the controller is unsure or silent.
    async fn watch(&self, Found { controller, mut standing, mut connection }: Found) {
        self.set_route(Ok(Route { controller, term: standing.term, own_address: connection.own_address }));
        let mut has_consented = false;
        loop {
            self.standing.send_replace(standing.clone());
            if standing.interval.is_some() && !has_consented {
                has_consented = frame::send(&mut connection.writer, &Consent {}).await.is_ok();
            }
            match timeout(3 * interval(&standing), connection.reader.next()).await {
                Ok(Ok(Some(Response::Standing(next)))) if next.is_sure => standing = next,
                _ => return,
            }
        }
    }

    fn set_route(&self, route: Result<Route, String>) {
        if *self.route.borrow() == route {
            return;
        }
        match &route {
            Ok(route) => {
                tracing::info!(controller = route.controller, term = route.term, "following the leader");
                if let Err(error) = self.dir.set_address(Some(route.own_address)) {
                    tracing::error!(%error, "cannot record this host's address");
                }
            }
            Err(fault) => tracing::warn!(error = fault, "no controller leads"),
        }
        self.route.send_modify(|current| *current = route);
    }

    /// One exchange with the leader.
    pub async fn ask(&self, greeting: &Greeting) -> io::Result<(Connection, Response)> {
        let Route { controller, .. } = self.route.borrow().clone().map_err(io::Error::other)?;
        let dialler = self.dialler().clone();
        let answer = timeout(GREETING_PATIENCE, dialler.greet(&controller, greeting)).await;
        answer?.map_err(|error| io::Error::new(error.kind(), format!("{controller}: {error}")))
    }

    /// Serves one connection to this host's socket.
    pub async fn relay(
        &self,
        client: UnixStream,
        (uid, gid): (Uid, Gid),
        user_entry: Option<UserEntry>,
    ) -> io::Result<()> {
        let (address, mut routes) = (self.dir.address(), self.route.subscribe());
        let _ = timeout(SEARCH_PATIENCE, routes.wait_for(Result::is_ok)).await;
        let greeting = Greeting::Relay { uid, gid, clock: now(), user_entry };
        let connected = tokio::select! {
            answer = self.ask(&greeting) => answer,
            _ = routes.changed() => Err(io::Error::other("the leader is changing")),
        };
        let Connection { reader, mut writer, .. } = match connected {
            // An agent has put the address in its first message already.
            Ok(_) if self.dir.address() != address => {
                return refuse(client, "this host's address is changing").await;
            }
            Ok((connection, _)) => connection,
            Err(error) => return refuse(client, &error.to_string()).await,
        };
        let ((mut from_client, mut to_client), mut from_leader) = (client.into_split(), reader.into_stream());
        let upward = async {
            // The controller may have refused a request before all of it was sent.
            if tokio::io::copy(&mut from_client, &mut writer).await.is_ok() && writer.shutdown().await.is_ok()
            {
                sleep(GREETING_PATIENCE).await;
            } else {
                sleep(REFUSAL_PATIENCE).await;
            }
        };
        tokio::select! {
            copied = tokio::io::copy(&mut from_leader, &mut to_client) => copied.map(drop),
            () = upward => Ok(()),
            _ = routes.changed() => Ok(()),
        }
    }
}

fn interval(standing: &Standing) -> Duration {
    standing.interval.unwrap_or_default().clamp(STANDING_INTERVAL, LONGEST_INTERVAL)
}

/// Before the next search. It doubles from a tenth of the interval up to all of it, and `luck` takes up to
/// half off, so that hosts which lost their leader together do not dial together.
fn pause(interval: Duration, failures: u32, luck: u8) -> Duration {
    let longest = (interval / 10).saturating_mul(2u32.saturating_pow(failures)).min(interval);
    longest - longest * u32::from(luck) / 512
}

/// Tells a command that its request went nowhere, so that it may safely be sent again.
async fn refuse(client: UnixStream, cause: &str) -> io::Result<()> {
    let (reader, mut writer) = client.into_split();
    match timeout(GREETING_PATIENCE, Receiver::new(reader).next()).await?? {
        None | Some(Request::Register(_)) => Ok(()),
        Some(_) => Ok(frame::send(&mut writer, &Reply::Refused(Refusal::NoLeader(cause.to_owned()))).await?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_are_spaced_by_the_interval_that_the_leader_last_offered() {
        let pauses = |offer, luck| {
            let interval = interval(&Standing { interval: offer, ..Standing::default() });
            [0, 1, 4, u32::MAX].map(|failures| pause(interval, failures, luck).as_millis())
        };
        assert_eq!(pauses(None, 0), [50, 100, 500, 500]);
        assert_eq!(pauses(Some(Duration::from_secs(10)), 128), [750, 1500, 7500, 7500]);
        assert_eq!(pauses(Some(Duration::MAX), 0), [6000, 12_000, 60_000, 60_000]);
    }

    #[test]
    fn a_standing_is_understood_with_or_without_an_interval() {
        #[derive(Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        struct Released {
            term: i64,
            is_sure: bool,
            controllers: Vec<String>,
            renew: bool,
        }
        let new = Standing { interval: Some(LONGEST_INTERVAL), ..Standing::default() };
        assert_eq!(frame::from_bytes::<Released>(&frame::to_bytes(&new)).unwrap(), Released::default());
        assert_eq!(
            frame::from_bytes::<Standing>(&frame::to_bytes(&Released::default())).unwrap().interval,
            None
        );
    }
}
