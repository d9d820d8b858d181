//! A controller that waits for the lease, and meanwhile relays its host's commands to the leader.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use drover_engine::Engine;
use drover_store::{Fence, Lease, Store, Term};
use drover_wire::gateway::Gateway;
use drover_wire::tls::Dialler;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::authority::Authority;
use crate::daemon::{Daemon, Sign};
use crate::hosts::CONTROLLER;
use crate::lead::LEASE;
use crate::site::Site;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Time limits run on from one leader's clock to the next's.
const MAX_SKEW: Duration = Duration::from_secs(60);
/// Holds the lease of a database whose state now lives elsewhere. No controller has this id.
pub const MOVED: &str = "moved";
const LEADER: (&str, &str) = ("leader", "last");

/// Says whether the last leader was another controller.
pub fn record_leader(store: &mut Store, site: &Site) -> Result<bool> {
    let last = store.entry::<String>(LEADER.0, LEADER.1)?;
    store.put_entry(LEADER.0, LEADER.1, Some(&site.id))?;
    Ok(last.is_some_and(|last| last != site.id))
}

enum News {
    Leading(Fence),
    /// What it takes to reach the leader. Said again when that changes.
    Following(Authority, Vec<String>),
}

/// Returns `None` if it is told to stop first.
pub async fn await_lease(daemon: &mut Daemon, site: &Site) -> Result<Option<Fence>> {
    let (sender, mut news) = mpsc::channel(1);
    let mut watcher = Watcher::new(site.clone(), sender.clone());
    let was_deposed = daemon.was_deposed;
    std::thread::Builder::new().name("standby".into()).spawn(move || {
        let outcome =
            watcher.run(was_deposed).with_context(|| format!("cannot use {}", watcher.site.database));
        let _ = sender.blocking_send(outcome.map(News::Leading));
    })?;
    let (mut tasks, mut gateway) = (JoinSet::new(), None::<std::sync::Arc<Gateway>>);
    let outcome = loop {
        tokio::select! {
            Some(news) = news.recv() => match (news?, &gateway) {
                (News::Leading(fence), _) => break Some(fence),
                (News::Following(..), _) if daemon.wind_down => break None,
                (News::Following(_, controllers), Some(gateway)) => {
                    gateway.standing.send_modify(|standing| standing.controllers = controllers);
                }
                (News::Following(authority, controllers), None) => {
                    let dialler = Dialler::new(&authority.root.certificate, Some(&authority.controller))?;
                    let gateway = gateway.insert(Gateway::new(daemon.dir.clone(), dialler, controllers));
                    fs::write(daemon.dir.standby_file(), "")?;
                    tasks.spawn(crate::joined::relay_all(gateway.clone(), daemon.listen()?, true));
                    match site.bind() {
                        Ok(listener) => listener.into_iter().for_each(|listener| {
                            let referrals = crate::network::refer(authority.clone(), gateway.clone(), listener);
                            tasks.spawn(async { _ = referrals.await });
                        }),
                        Err(error) => tracing::error!(error = format!("{error:#}"), "cannot answer other hosts"),
                    }
                    site.save(&daemon.dir)?;
                    tracing::info!("standing by");
                    daemon.ready(crate::Duty::Controller)?;
                }
            },
            sign = daemon.next_sign() => if sign != Sign::Reconfigure {
                daemon.wind_down |= sign == Sign::WindDown;
                break None;
            },
        }
    };
    // This hangs up on the relayed connections, which then find this controller itself, and frees the port.
    tasks.shutdown().await;
    let _ = fs::remove_file(daemon.dir.standby_file());
    Ok(outcome)
}

struct Watcher {
    site: Site,
    lease: Lease,
    news: mpsc::Sender<Result<News>>,
    /// The term that the leader was last found in.
    following: Option<Fence>,
}

impl Watcher {
    fn new(site: Site, news: mpsc::Sender<Result<News>>) -> Self {
        Self { lease: Lease::new(site.database.clone()), site, news, following: None }
    }

    /// A fault is an error until these settings have been seen to work. After that, it is waited out.
    fn run(&mut self, was_deposed: bool) -> Result<Fence> {
        let (mut seen, mut last_fault) = (None, String::new());
        if !was_deposed {
            self.lease.check_format()?;
        }
        loop {
            match self.look(&mut seen) {
                Ok(Some(fence)) => return Ok(fence),
                Ok(None) => last_fault.clear(),
                Err(error) if self.following.is_none() && !was_deposed => return Err(error),
                Err(error) => {
                    // The leader gets a whole lease in which to show itself once the database is back.
                    seen = None;
                    let fault = format!("{error:#}");
                    if fault != std::mem::replace(&mut last_fault, fault.clone()) {
                        tracing::error!(
                            database = self.site.database.to_string(),
                            error = fault,
                            "cannot take over"
                        );
                    }
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn look(&mut self, seen: &mut Option<(Term, Instant)>) -> Result<Option<Fence>> {
        let term = self.lease.term()?;
        ensure!(
            term.holder != MOVED,
            "`drover restore` has moved the state elsewhere; give `drover up` its new --database"
        );
        let was_renewed = seen.take_if(|(earlier, _)| *earlier != term).is_some();
        let (_, since) = seen.get_or_insert_with(|| (term.clone(), Instant::now()));
        // The lock on this folder proves that the last controller with this id is dead.
        if term.holder.is_empty() || term.holder == self.site.id || since.elapsed() >= LEASE {
            let store = self.open()?;
            self.check_clock()?;
            self.following.iter().try_for_each(|_| check_movable(&store))?;
            // Its jobs may be running still, out of this controller's sight.
            if store.entry::<String>(LEADER.0, LEADER.1)?.is_some_and(|last| last != self.site.id)
                && check_movable(&store).is_err()
                && !store.load(drover_wire::now())?.steps.is_empty()
            {
                bail!(
                    "its jobs run on another controller's host; start that one or, if it is gone for good, use `drover backup --database URL FILE` and `drover restore --database URL FILE`"
                );
            }
            return Ok(self.lease.take(&term, &self.site.id)?);
        }
        if was_renewed && self.following != Some(term.fence) {
            self.check_clock()?;
            self.follow()?;
            self.following = Some(term.fence);
        }
        Ok(None)
    }

    fn check_clock(&mut self) -> Result<()> {
        let skew = Duration::from_millis(self.lease.clock()?.0.abs_diff(drover_wire::now().0));
        ensure!(
            skew <= MAX_SKEW,
            "its clock and this host's are {} min apart; bring them within one",
            skew.as_secs_f64().div_euclid(60.0)
        );
        Ok(())
    }

    fn open(&self) -> Result<Store> {
        let store = Store::open_unmigrated(self.site.database.clone())?;
        store.setup()?;
        Ok(store)
    }

    fn follow(&self) -> Result<()> {
        let mut store = self.open()?;
        let (Some(network), Some(authority)) = (&self.site.network, Authority::load(&store)?) else {
            bail!(
                "another controller leads this cluster; for this one to stand by, start both with --listen"
            );
        };
        if self.following.is_none() {
            check_movable(&store)?;
            let settings = store.setup()?.unwrap_or_default().config.settings.clone();
            store.load(drover_wire::now() - Engine::memory_span(&settings))?;
        }
        store.put_entry(CONTROLLER, &self.site.id, Some(&network.advertise))?;
        let controllers = store.entries(CONTROLLER)?.into_values().collect();
        let _ = self.news.blocking_send(Ok(News::Following(authority, controllers)));
        Ok(())
    }
}

/// A second controller would start such nodes again while their jobs still ran.
fn check_movable(store: &Store) -> Result<()> {
    let setup = store.setup()?.unwrap_or_default();
    let has_local_pools = !setup.config.pools.is_empty() && setup.config.account().is_none();
    if setup.emulate || setup.file.is_none() || has_local_pools {
        bail!("its nodes are processes on the leader's host, so no other controller can stand by");
    }
    Ok(())
}
