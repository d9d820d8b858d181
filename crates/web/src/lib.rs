//! The HTTP server: Slurm's REST API, metrics and the dashboard.
//!
//! It runs on threads of its own within a daemon, and asks the controller as a command would, for the user that
//! a token names. So it holds no state and no policy, and works alike on a leader, a standby and a login host.

mod connections;
mod dashboard;
mod exchange;
mod identity;
mod listeners;
mod reply;
mod rest;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use anyhow::Context;
pub use dashboard::read_output;
use drover_model::{ApiSettings, Gid, Uid};
use drover_wire::door::Door;
use drover_wire::rate::Buckets;
use drover_wire::{Client, ClusterDir};
pub use listeners::url;
use tokio::sync::Semaphore;

/// Each request in hand has one.
const MAX_THREADS: usize = 128;

/// The daemon that the server is a part of.
pub struct Host {
    pub dir: ClusterDir,
    pub door: Door,
    /// Drover's own.
    pub binary: PathBuf,
    /// Only a controller serves the address that the cluster file names.
    pub is_controller: bool,
}

struct Server {
    host: Host,
    requests_per_second: AtomicU32,
    buckets: Mutex<Buckets<Uid>>,
    shares: Mutex<HashMap<Uid, exchange::Share>>,
    large_bodies: Arc<Semaphore>,
}

impl Server {
    fn client(&self, user: (Uid, Gid)) -> Client {
        Client::through(self.host.dir.clone(), self.host.door.clone(), user)
    }

    fn own_client(&self) -> Client {
        self.client((Uid(nix::unistd::geteuid().as_raw()), Gid(nix::unistd::getegid().as_raw())))
    }
}

/// Returns once it listens on loopback. It serves until the process ends.
pub fn start(host: Host) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_THREADS)
        .thread_name("web")
        .build()?;
    let loopback = {
        let _within = runtime.enter();
        listeners::bind_loopback(&host.dir).context("cannot listen on a loopback port")?
    };
    let server = Arc::new(Server {
        host,
        requests_per_second: ApiSettings::default().requests_per_second.into(),
        buckets: Mutex::default(),
        shares: Mutex::default(),
        large_bodies: Arc::new(Semaphore::new(exchange::MAX_LARGE_BODIES)),
    });
    runtime.spawn(listeners::follow_settings(server.clone(), loopback.local_addr()?));
    std::thread::Builder::new()
        .name("web".into())
        .spawn(move || runtime.block_on(connections::serve(server, loopback, None)))?;
    Ok(())
}
