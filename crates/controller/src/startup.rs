//! The controller's life: lock, resume, serve, and end.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use drover_cloud::{AgentStarter, LocalCloud};
use drover_engine::{Command, Snapshot};
use drover_model::{NodeAction, Refusal, Uid, Urgency};
use drover_store::Store;
use drover_wire::ClusterDir;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::UnixListener;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};

use crate::hub::Hub;
use crate::{ClusterFile, cloud, core, local_nodes, rest, serve, setup};

/// How long a controller that has just been killed may take to let go of its lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// How long local agents get to register at the start, and to exit at the end.
const AGENT_PATIENCE: Duration = Duration::from_secs(5);

pub struct Options {
    pub dir: ClusterDir,
    /// The program to run as `drover agent`.
    pub binary: PathBuf,
    pub file: Option<ClusterFile>,
    pub emulate: bool,
    /// Start no job: only end what an earlier controller left running, then return.
    pub wind_down: bool,
    /// Called once commands are answered.
    pub on_ready: Box<dyn FnOnce() -> Result<()>>,
    /// Called on SIGUSR2, after a log has been rotated.
    pub reopen_log: Box<dyn Fn()>,
}

/// Returns when the cluster is shut down (by request or SIGINT), or on SIGTERM, which leaves the
/// jobs running for the next controller. The process must then exit.
pub fn run(options: Options) -> Result<()> {
    let dir = options.dir.clone();
    claim_state(&dir)?;
    // Held until the process ends, since its threads write until then.
    std::mem::forget(take_lock(&dir)?);
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    let runtime = runtime()?;
    let result = runtime.block_on(serve_until_stopped(options));
    runtime.shutdown_background();
    result
}

fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().max_blocking_threads(64).build()
}

/// Makes the state's folder, or checks the one that is there, and closes it to other users.
fn claim_state(dir: &ClusterDir) -> Result<()> {
    let state = dir.state();
    fs::create_dir_all(&state).with_context(|| format!("cannot make {}", state.display()))?;
    // Whoever can write the state chooses what the controller runs, and as whom.
    let owner = fs::metadata(&state)?.uid();
    if owner != nix::unistd::geteuid().as_raw() {
        bail!("the cluster in {} belongs to user {owner}; run this as that user", dir.path().display());
    }
    fs::set_permissions(&state, Permissions::from_mode(0o700))
        .with_context(|| format!("cannot protect {}", state.display()))
}

fn take_lock(dir: &ClusterDir) -> Result<File> {
    let path = dir.lock_file();
    let lock = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .with_context(|| format!("cannot open {}", path.display()))?;
    let give_up = Instant::now() + LOCK_PATIENCE;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) if Instant::now() < give_up => {
                std::thread::sleep(Duration::from_millis(10))
            }
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "a controller is already running in {}; `drover apply FILE` changes it",
                    dir.path().display()
                )
            }
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
        }
    }
}

/// Opens the store, puts the cluster file into force, and starts the engine's and the cloud's threads.
fn start_threads(options: &mut Options) -> Result<Arc<Hub>> {
    let (dir, database) = (options.dir.clone(), options.dir.state().join("drover.db"));
    let cannot_open = || format!("cannot open {}", database.display());
    let store = Store::open(&database).with_context(cannot_open)?;
    let mut engine = core::resume(&store).with_context(cannot_open)?;
    let (inputs, queue) = mpsc::channel();
    let hub = Arc::new(Hub::new(dir.clone(), database, engine.snapshot(), inputs));

    // Before the engine's first pass, so that no job starts under the old file.
    let setup = setup::choose(hub.snapshot().setup(), options.file.take(), options.emulate);
    for command in [Some(Command::Configure(setup)), options.wind_down.then_some(Command::WindDown)]
        .into_iter()
        .flatten()
    {
        engine.command(hub.caller(hub.user), command, drover_wire::now()).map_err(explain)?;
    }

    let (orders, cloud_queue) = tokio::sync::mpsc::unbounded_channel();
    let provider =
        Box::new(LocalCloud::new(AgentStarter::new(&options.binary, dir.path()), &dir.instances()));
    let (cloud_runtime, executor) = (runtime()?, cloud::execute(hub.clone(), provider, cloud_queue));
    std::thread::Builder::new().name("cloud".into()).spawn(move || cloud_runtime.block_on(executor))?;
    let engine_hub = hub.clone();
    std::thread::Builder::new().name("engine".into()).spawn(move || {
        // Serving on with no engine would hang every client; a crash is recovered from.
        let run = std::panic::AssertUnwindSafe(|| core::run(&engine_hub, store, engine, &queue, &orders));
        let _ = std::panic::catch_unwind(run);
        std::process::abort();
    })?;
    Ok(hub)
}

fn explain(refusal: Refusal) -> anyhow::Error {
    match refusal {
        Refusal::BadConfig(problem) | Refusal::StoreFailed(problem) => anyhow!(problem),
        other => anyhow!("{other:?}"),
    }
}

async fn serve_until_stopped(mut options: Options) -> Result<()> {
    let [mut terminate, mut interrupt, mut hangup, mut rotate] = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::hangup())?,
        signal(SignalKind::user_defined2())?,
    ];
    let hub = start_threads(&mut options)?;
    let admin = hub.caller(hub.user);
    hub.command(admin, Command::Sync).await.map_err(explain)?;

    let dir = &hub.dir;
    tokio::spawn(rest::refuse_all(rest::bind(dir).await.context("cannot listen on a loopback port")?));
    tokio::spawn(serve::accept(
        hub.clone(),
        listen(&hub).with_context(|| format!("cannot listen on {}", dir.socket().display()))?,
    ));
    fs::write(dir.pid_file(), format!("{}\n", std::process::id()))
        .with_context(|| format!("cannot write {}", dir.pid_file().display()))?;
    tokio::spawn(local_nodes::keep_running(hub.clone(), AgentStarter::new(&options.binary, dir.path())));
    wait_for(&hub, AGENT_PATIENCE, |now| local_nodes::list(now).iter().all(|(_, connected)| *connected))
        .await;
    tracing::info!("serving cluster {} in {}", hub.snapshot().config().name, dir.path().display());
    (options.on_ready)()?;

    while !options.wind_down {
        tokio::select! {
            () = hub.shutdown.notified() => options.wind_down = true,
            _ = interrupt.recv() => {
                hub.command(admin, Command::WindDown).await.map_err(explain)?;
                options.wind_down = true;
            }
            _ = terminate.recv() => {
                tracing::info!("stopping; jobs go on running");
                return Ok(());
            }
            _ = hangup.recv() => {
                if let Err(refusal) = setup::reconfigure(&hub, admin).await {
                    tracing::error!("the cluster file was not applied: {}", explain(refusal));
                }
            }
            _ = rotate.recv() => (options.reopen_log)(),
        }
    }
    close(&hub).await;
    Ok(())
}

/// Binds under another name first, so that a client never finds the socket missing or closed to it.
fn listen(hub: &Hub) -> std::io::Result<UnixListener> {
    let staging = hub.dir.state().join("controller.sock");
    let _ = fs::remove_file(&staging);
    let listener = drover_wire::listen(&staging)?;
    fs::set_permissions(&staging, Permissions::from_mode(if hub.user == Uid::ROOT { 0o666 } else { 0o600 }))?;
    fs::rename(&staging, hub.dir.socket())?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

async fn wait_for(hub: &Hub, patience: Duration, condition: impl Fn(&Snapshot) -> bool) -> bool {
    let mut snapshots = hub.snapshots.subscribe();
    tokio::time::timeout(patience, snapshots.wait_for(|snapshot| condition(snapshot))).await.is_ok()
}

/// Has the cloud end every instance, since one that has gone silent would outlive the cluster.
async fn end_instances(hub: &Hub) {
    let snapshot = hub.snapshot();
    let running = snapshot.contacts().filter(|(node, _)| node.power.instance().is_some());
    let nodes = running.map(|(node, _)| node.name.clone()).collect();
    let command = Command::ActOnNodes { nodes, action: NodeAction::PowerDown(Urgency::Now) };
    if let Err(refusal) = hub.command(hub.caller(hub.user), command).await {
        tracing::error!("cannot end the instances: {}", explain(refusal));
    }
    wait_for(hub, AGENT_PATIENCE, |now| now.contacts().all(|(node, _)| node.power.instance().is_none()))
        .await;
}

/// Ends what is left of a cluster that is winding down.
async fn close(hub: &Hub) {
    tracing::info!("shutting down");
    let agents: Vec<_> =
        local_nodes::list(&hub.snapshot()).iter().map(|(node, _)| local_nodes::agent(hub, node)).collect();
    // A static node's jobs outlive its agent, so only the agent can end them.
    agents.iter().for_each(|agent| agent.wake());
    let patience = hub.snapshot().config().settings.kill_wait + 2 * AGENT_PATIENCE;
    if !wait_for(hub, patience, Snapshot::is_at_rest).await {
        tracing::warn!("some jobs or instances had not ended after {patience:?}");
        end_instances(hub).await;
    }
    hub.closing.send_replace(true);
    let give_up = Instant::now() + AGENT_PATIENCE;
    while agents.iter().any(|agent| agent.is_running()) && Instant::now() < give_up {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    agents.iter().for_each(|agent| agent.kill());
    for leftover in [hub.dir.socket(), hub.dir.pid_file()] {
        let _ = fs::remove_file(leftover);
    }
}
