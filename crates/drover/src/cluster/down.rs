//! `drover down`.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;

use anyhow::{Context, Result, bail};
use drover_controller::Options;
use drover_wire::{Client, ClusterDir, Request};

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
        Client::new(dir.clone()).call(&Request::Shutdown).map_err(super::call_error)?;
        lock.lock()?;
    }
    drop(lock);
    // A controller that has shut its cluster down removes the socket. After a crash, jobs may still run.
    if !dir.socket().exists() {
        return Ok(());
    }
    let (on_ready, reopen_log) = (Box::new(|| Ok(())), Box::new(|| ()));
    let binary = std::env::current_exe()?;
    drover_controller::run(Options {
        dir,
        binary,
        file: None,
        emulate: false,
        wind_down: true,
        on_ready,
        reopen_log,
    })
}
