//! `drover down`.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use drover_controller::Options;
use drover_model::Refusal;
use drover_wire::{Client, ClientError, ClusterDir, Request};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;

pub fn run(dir: ClusterDir) -> Result<()> {
    let lock = match File::open(dir.lock_file()) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("there is no cluster in {}", dir.path().display())
        }
        opened => opened.with_context(|| {
            format!("only its owner can shut down the cluster in {}", dir.path().display())
        })?,
    };
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        let relays = dir.membership_file().exists() || dir.standby_file().exists();
        match (!relays).then(|| Client::new(dir.clone()).call(&Request::Shutdown)) {
            // The leader declines a request that was relayed, as by a standby that had only just started.
            None | Some(Err(ClientError::Refused(Refusal::Declined(_)))) => signal(&dir, Signal::SIGINT)?,
            Some(Err(ClientError::Unreachable { .. })) if is_soon_free(&lock) => {}
            Some(answer) => _ = answer.map_err(super::call_error)?,
        }
        lock.lock()?;
    }
    drop(lock);
    // A controller that has shut its cluster down removes the socket. After a crash, jobs may still run.
    if !dir.socket().exists() {
        return Ok(());
    }
    let (on_ready, reopen_log) = (Box::new(|_, _| Ok(())), Box::new(|| ()));
    let binary = std::env::current_exe()?;
    drover_controller::run(Options {
        dir,
        binary,
        file: None,
        emulate: false,
        site: Default::default(),
        wind_down: true,
        was_deposed: false,
        on_ready,
        reopen_log,
    })
    .map(drop)
}

/// A controller that has just been killed keeps its lock and its socket until its last thread has gone.
fn is_soon_free(lock: &File) -> bool {
    let is_free = |_| lock.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).is_ok();
    (0..300).any(is_free)
}

/// Stops the folder's controller, if it has one, and leaves the jobs running. Says whether it had.
pub fn stop(dir: &ClusterDir) -> Result<bool> {
    let Some(lock) = File::open(dir.lock_file()).ok().filter(|lock| lock.try_lock().is_err()) else {
        return Ok(false);
    };
    // This waits for one that is starting or taking over. Any answer will do.
    let _ = Client::new(dir.clone()).call(&Request::Ping);
    signal(dir, Signal::SIGTERM)?;
    lock.lock()?;
    Ok(true)
}

/// Asks the socket which process serves it, since a pid file may be stale.
fn signal(dir: &ClusterDir, signal: Signal) -> Result<()> {
    let socket = drover_wire::connect(&dir.socket()).context("the daemon is still starting; try again")?;
    let pid = getsockopt(&socket, PeerCredentials)?.pid();
    ensure!(pid > 0, "the daemon runs in another container; stop it there");
    Ok(kill(Pid::from_raw(pid), signal)?)
}
