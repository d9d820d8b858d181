//! What a leader, a standby and a joined host have in common: a folder, its socket, and signals.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use drover_model::{Gid, Uid};
use drover_wire::ClusterDir;
use drover_wire::door::{Door, Visitor};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::geteuid;
use std::sync::Arc;
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Mutex, mpsc::UnboundedReceiver};

/// How long a controller that has just been killed may take to let go of its lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// Well over the number that reads can hold.
const MAX_BLOCKING_THREADS: usize = 160;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    /// Leave the jobs running.
    Stop,
    WindDown,
    Reconfigure,
}

/// What a host is to its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// It leads, or stands by.
    Controller,
    Login,
    Node,
}

pub type OnReady = Box<dyn FnOnce(Duty, Door) -> Result<()>>;

/// They wait while a standby becomes the leader.
type Visitors = Arc<Mutex<UnboundedReceiver<Visitor>>>;

/// The folder's socket, and the door within the process.
pub struct Entrance {
    listener: UnixListener,
    visitors: Visitors,
}

pub struct Daemon {
    pub dir: ClusterDir,
    /// The program to run as `drover agent`.
    pub binary: PathBuf,
    pub wind_down: bool,
    pub was_deposed: bool,
    on_ready: Option<(OnReady, Door)>,
    visitors: Visitors,
    reopen_log: Box<dyn Fn()>,
    signals: [Signal; 4],
}

pub fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().max_blocking_threads(MAX_BLOCKING_THREADS).build()
}

/// One on a thread of its own, which lasts as long as the process.
pub fn side_runtime(name: &str) -> std::io::Result<Handle> {
    let runtime = runtime()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name(name.into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

pub fn raise_file_limit() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}

impl Daemon {
    pub fn new(options: crate::Options) -> Result<Self> {
        let crate::Options { dir, binary, wind_down, was_deposed, on_ready, reopen_log, .. } = options;
        let signals = [
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::hangup())?,
            signal(SignalKind::user_defined2())?,
        ];
        let (door, visitors) = Door::new();
        let (on_ready, visitors) = (Some((on_ready, door)), Arc::new(visitors.into()));
        Ok(Self { dir, binary, wind_down, was_deposed, on_ready, visitors, reopen_log, signals })
    }

    /// Safe to cancel.
    pub async fn next_sign(&mut self) -> Sign {
        let [terminate, interrupt, hangup, rotate] = &mut self.signals;
        loop {
            tokio::select! {
                _ = terminate.recv() => return Sign::Stop,
                _ = interrupt.recv() => return Sign::WindDown,
                _ = hangup.recv() => return Sign::Reconfigure,
                _ = rotate.recv() => (self.reopen_log)(),
            }
        }
    }

    /// Takes over the folder's socket, and records this process as the one that serves it.
    pub fn listen(&self) -> Result<Entrance> {
        let (socket, pid_file) = (self.dir.socket(), self.dir.pid_file());
        // Bound under another name first, so that a client never finds the socket missing or closed to it.
        let bind = || {
            let staging = self.dir.state().join("controller.sock");
            let _ = fs::remove_file(&staging);
            let listener = drover_wire::listen(&staging)?;
            fs::set_permissions(
                &staging,
                Permissions::from_mode(if geteuid().is_root() { 0o666 } else { 0o600 }),
            )?;
            fs::rename(&staging, &socket)?;
            listener.set_nonblocking(true)?;
            UnixListener::from_std(listener)
        };
        let listener = bind().with_context(|| format!("cannot listen on {}", socket.display()))?;
        fs::write(&pid_file, format!("{}\n", std::process::id()))
            .with_context(|| format!("cannot write {}", pid_file.display()))?;
        Ok(Entrance { listener, visitors: self.visitors.clone() })
    }

    /// Whether `ready` has been called.
    pub fn is_ready(&self) -> bool {
        self.on_ready.is_none()
    }

    /// Says, the first time, that commands are answered.
    pub fn ready(&mut self, duty: Duty) -> Result<()> {
        self.on_ready.take().map_or(Ok(()), |(on_ready, door)| on_ready(duty, door))
    }

    /// With no socket, commands fail at once rather than wait for a restart.
    pub fn close(&self) {
        for leftover in [self.dir.socket(), self.dir.pid_file()] {
            let _ = fs::remove_file(leftover);
        }
    }
}

impl Entrance {
    /// The next client, and who the kernel or the door says that it is.
    pub async fn accept(&self) -> (UnixStream, Uid, Gid) {
        loop {
            let client = tokio::select! {
                accepted = self.listener.accept() => accepted.and_then(|(stream, _)| {
                    let peer = stream.peer_cred()?;
                    Ok((stream, Uid(peer.uid()), Gid(peer.gid())))
                }),
                Some((stream, uid, gid)) = async { self.visitors.lock().await.recv().await } => {
                    UnixStream::from_std(stream).map(|stream| (stream, uid, gid))
                }
            };
            match client {
                Ok(client) => return client,
                Err(error) => tracing::warn!(%error, "cannot accept a connection"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// Makes the state's folder, or checks the one that is there, and locks it.
pub fn claim(dir: &ClusterDir) -> Result<File> {
    let state = dir.state();
    let is_new = !state.exists();
    fs::create_dir_all(&state).with_context(|| format!("cannot make {}", state.display()))?;
    // Whoever can write the state chooses what the controller runs, and as whom.
    let owner = fs::metadata(&state)?.uid();
    if owner != geteuid().as_raw() {
        bail!("the cluster in {} belongs to user {owner}; run this as that user", dir.path().display());
    }
    for path in [state.clone(), dir.database_file(), dir.membership_file()].iter().filter(|_| !is_new) {
        if fs::metadata(path).is_ok_and(|file| file.mode() & 0o022 != 0 || file.uid() != owner) {
            bail!(
                "other users can write {0}, which holds the cluster's keys; if none has, run `chown {owner} {0}; chmod go-rwx {0}`",
                path.display()
            );
        }
    }
    // Programs are run from these, and in a folder such as /tmp anyone could have made them first.
    for path in [dir.bin(), dir.nodes()] {
        if let Some(found) = fs::symlink_metadata(&path).ok().filter(|it| ![0, owner].contains(&it.uid())) {
            bail!("{} belongs to user {}; remove it, or use another folder", path.display(), found.uid());
        }
    }
    fs::set_permissions(&state, Permissions::from_mode(0o700))
        .with_context(|| format!("cannot protect {}", state.display()))?;
    take_lock(dir)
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
