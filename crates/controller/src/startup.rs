//! The controller's life: lock, win the lease, resume, serve, and end.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use drover_cloud::AgentStarter;
use drover_engine::{CloudOrder, Command, Snapshot};
use drover_model::{Refusal, TriggerEvent};
use drover_store::{Lease, Store};
use drover_wire::ClusterDir;

use tokio::sync::mpsc::UnboundedReceiver;

use crate::cloud::Clouds;
use crate::daemon::{self, Daemon, Duty, OnReady, Sign};
use crate::hosts::Hosts;
use crate::hub::{Hub, blocking};
use crate::lead::{self, Lead};
use crate::site::{self, Site, SiteOptions};
use crate::{ClusterFile, cloud, core, joined, local_nodes, network, programs, serve, setup, standby};

/// How long local agents get to register at the start, and to exit at the end.
pub const AGENT_PATIENCE: Duration = Duration::from_secs(5);

pub struct Options {
    pub dir: ClusterDir,
    /// The program to run as `drover agent`.
    pub binary: PathBuf,
    pub file: Option<ClusterFile>,
    pub emulate: bool,
    pub site: SiteOptions,
    /// Start no job: only end what an earlier controller left running, then return.
    pub wind_down: bool,
    /// This takes the place of a leader that was deposed, so it waits for a database that is out of reach.
    pub was_deposed: bool,
    /// Called once commands are answered.
    pub on_ready: OnReady,
    /// Called on SIGUSR2, after a log has been rotated.
    pub reopen_log: Box<dyn Fn()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The cluster was shut down (by request or SIGINT), or SIGTERM left its jobs for the next controller.
    Stopped,
    /// Another controller has taken over. A new process can stand by.
    Deposed,
}

/// What a leader starts from, beside its store.
struct Start {
    file: Option<ClusterFile>,
    emulate: bool,
    wind_down: bool,
}

/// Serves as whatever the folder holds: a controller, or a host that has joined. Once this returns, the
/// process must exit or be replaced.
pub fn run(mut options: Options) -> Result<Ending> {
    let dir = options.dir.clone();
    // Held until the process ends, since its threads write until then.
    std::mem::forget(daemon::claim(&dir)?);
    let _ = std::fs::remove_file(dir.standby_file());
    daemon::raise_file_limit()?;
    crate::allocator::tune();

    let start = Start { file: options.file.take(), emulate: options.emulate, wind_down: options.wind_down };
    let given = options.site.clone();
    let runtime = daemon::runtime()?;
    let result = runtime.block_on(async {
        let mut daemon = Daemon::new(options)?;
        let Some(membership) = site::read(&dir.membership_file())? else {
            let account = start.file.as_ref().and_then(|file| file.config.account());
            return control(&mut daemon, Site::load(&dir, given)?.serving(&dir, account)?, start).await;
        };
        ensure!(
            start.file.is_none() && !start.emulate && given == SiteOptions::default(),
            "this host has joined a cluster, and takes its settings from the controller"
        );
        joined::serve(&mut daemon, membership, None).await.map(|()| Ending::Stopped)
    });
    runtime.shutdown_background();
    result
}

async fn control(daemon: &mut Daemon, site: Site, mut start: Start) -> Result<Ending> {
    if !site.database.is_shared() {
        return lead(daemon, site, Lead::alone(), start).await;
    }
    ensure!(
        !daemon.dir.database_file().exists(),
        "this cluster's state is in its folder; move it with `drover backup FILE` and `drover restore --database URL FILE`"
    );
    // A standby should not find out at a takeover that its port is taken.
    if !daemon.was_deposed {
        site.bind()?;
    }
    let Some(fence) = standby::await_lease(daemon, &site).await? else {
        // Commands wait out a restart for as long as the socket is there.
        if daemon.wind_down {
            daemon.close();
        }
        return Ok(Ending::Stopped);
    };
    if daemon.is_ready() {
        tracing::info!("taking over");
        // The file that this started with may be older than one that the leader was given.
        (start.file, start.emulate) = (None, false);
    }
    let mut lease = Lease::new(site.database.clone());
    let ending = lead(daemon, site.clone(), Lead::keep(site.database, fence)?, start).await;
    // Left alone, it runs out.
    if !matches!(ending, Ok(Ending::Deposed)) {
        let _ = blocking(move || lease.release(fence)).await;
    }
    match ending {
        // The database may have failed again during the takeover.
        Err(error) if (daemon.is_ready() || daemon.was_deposed) && !daemon.wind_down => {
            tracing::error!(error = format!("{error:#}"), "cannot lead");
            tokio::time::sleep(lead::LEASE).await;
            Ok(Ending::Deposed)
        }
        ending => ending,
    }
}

/// Opens the store, puts the cluster file into force, and starts the engine's and the cloud's threads.
fn start_threads(
    dir: ClusterDir,
    binary: PathBuf,
    site: Site,
    lead: Arc<Lead>,
    start: Start,
) -> Result<(Arc<Hub>, UnboundedReceiver<CloudOrder>)> {
    let cannot_open = || format!("cannot open {}", site.database);
    let open =
        || Store::open(site.database.clone()).map(|store| store.fenced(lead.fence)).with_context(cannot_open);
    let mut store = open()?;
    let mut engine = core::resume(&store).with_context(cannot_open)?;
    let took_over = site.database.is_shared() && standby::record_leader(&mut store, &site)?;
    for &event in TriggerEvent::of_start(took_over) {
        engine.event(drover_engine::Event::Controller(event), drover_wire::now());
    }
    let hosts = site
        .network
        .as_ref()
        .map(|network| Hosts::open(open()?, (&site.id, &network.advertise)))
        .transpose()?;
    dir.set_address(site.network.as_ref().map(|network| network.own_address()).transpose()?)?;
    site.save(&dir)?;
    let (inputs, queue) = mpsc::channel();
    let clouds = Clouds::start(&binary, &dir)?;
    let hub = Arc::new(Hub::new(
        (dir.clone(), binary),
        site.database,
        lead,
        hosts,
        clouds,
        engine.snapshot(),
        inputs,
    ));

    // Before the engine's first pass, so that no job starts under the old file.
    let configure = if start.file.is_some() { Command::ApplyFile } else { Command::Configure };
    let setup = setup::with_joined(&hub, setup::choose(hub.snapshot().setup(), start.file, start.emulate));
    let setup = hub.clouds.runtime.block_on(cloud::catalogue::stock(&hub, setup)).map_err(explain)?;
    for command in
        [Some(configure(setup)), start.wind_down.then_some(Command::WindDown)].into_iter().flatten()
    {
        engine.command(hub.caller(hub.user), command, drover_wire::now()).map_err(explain)?;
    }

    let (orders, cloud_queue) = tokio::sync::mpsc::unbounded_channel();
    let engine_hub = hub.clone();
    std::thread::Builder::new().name("engine".into()).spawn(move || {
        // Serving on with no engine would hang every client; a crash is recovered from.
        let run = std::panic::AssertUnwindSafe(|| core::run(&engine_hub, store, engine, &queue, &orders));
        let _ = std::panic::catch_unwind(run);
        std::process::abort();
    })?;
    Ok((hub, cloud_queue))
}

pub fn explain(refusal: Refusal) -> anyhow::Error {
    match refusal {
        Refusal::BadConfig(problem) | Refusal::StoreFailed(problem) => anyhow!(problem),
        Refusal::Accounts(objection) => anyhow!(drover_slurm::sacctmgr::objections::explanation(&objection)),
        Refusal::Reservation(_) => anyhow!(drover_slurm::messages::advice(&refusal).unwrap_or_default()),
        other => anyhow!("{other:?}"),
    }
}

async fn lead(daemon: &mut Daemon, site: Site, lead: Arc<Lead>, start: Start) -> Result<Ending> {
    let listener = site.bind()?;
    let (dir, binary, hub_lead) = (daemon.dir.clone(), daemon.binary.clone(), lead.clone());
    let serve = async {
        let (hub, orders) = blocking(move || start_threads(dir, binary, site, hub_lead, start)).await?;
        hub.command(hub.caller(hub.user), Command::Sync).await.map_err(explain)?;
        // Only now does the snapshot have the file that is in force.
        hub.clouds.runtime.spawn(cloud::execute(hub.clone(), orders));
        hub.clouds.runtime.spawn(cloud::catalogue::keep_fresh(hub.clone()));
        if let (Some(hosts), Some(listener)) = (&hub.hosts, listener) {
            network::start(hub.clone(), hosts.clone(), listener)?;
            tokio::spawn(lead::watch_for_successor(hub.clone(), hosts.clone()));
        }
        serve_until_stopped(daemon, hub).await
    };
    tokio::select! {
        result = serve => result.map(|()| Ending::Stopped),
        () = lead.lost() => {
            tracing::warn!("another controller has taken over");
            Ok(Ending::Deposed)
        }
    }
}

async fn serve_until_stopped(daemon: &mut Daemon, hub: Arc<Hub>) -> Result<()> {
    let (dir, admin) = (&hub.dir, hub.caller(hub.user));
    tokio::spawn(crate::groups::keep_fresh(hub.clone()));
    tokio::spawn(serve::accept(hub.clone(), daemon.listen()?));
    tokio::spawn(local_nodes::keep_running(hub.clone(), AgentStarter::new(&daemon.binary, dir.path())));
    wait_for(&hub, AGENT_PATIENCE, |now| local_nodes::list(now).iter().all(|(_, connected)| *connected))
        .await;
    tracing::info!(cluster = hub.snapshot().config().name, dir = %dir.path().display(), version = env!("CARGO_PKG_VERSION"), "serving cluster");
    daemon.ready(Duty::Controller)?;
    tokio::spawn(crate::trend::keep(hub.clone()));
    tokio::spawn(crate::allocator::keep_trimmed());
    tokio::spawn(crate::reads::close_idle_readers(hub.clone()));
    tokio::spawn(programs::serve(hub.clone()));
    tokio::spawn(crate::notices::serve(hub.clone()));
    tokio::spawn(crate::health_checks::serve(hub.clone()));
    tokio::spawn(crate::archives::keep_purging(hub.clone()));

    while !daemon.wind_down {
        tokio::select! {
            () = hub.shutdown.notified() => daemon.wind_down = true,
            sign = daemon.next_sign() => match sign {
                Sign::WindDown => {
                    daemon.wind_down = true;
                    hub.command(admin, Command::WindDown).await.map_err(explain)?;
                }
                Sign::Stop => {
                    tracing::info!("stopping; jobs go on running");
                    crate::trend::save_at_the_end(&hub).await;
                    return Ok(());
                }
                Sign::Reconfigure => {
                    if let Err(refusal) = setup::reconfigure(&hub, admin).await {
                        tracing::error!(error = explain(refusal).to_string(), "the cluster file was not applied");
                    }
                }
            },
        }
    }
    crate::trend::save_at_the_end(&hub).await;
    crate::shutdown::close(&hub).await?;
    daemon.close();
    Ok(())
}

pub async fn wait_for(hub: &Hub, patience: Duration, condition: impl Fn(&Snapshot) -> bool) -> bool {
    let mut snapshots = hub.snapshots.subscribe();
    tokio::time::timeout(patience, snapshots.wait_for(|snapshot| condition(snapshot))).await.is_ok()
}
