//! The package's systemd units, which run the daemon of the system's folder.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use drover_wire::ClusterDir;

#[derive(Clone, Copy)]
pub struct Service(pub &'static str);

impl Service {
    /// The unit that would run this folder's daemon, if it is installed.
    pub fn of(dir: &ClusterDir) -> Option<Self> {
        let service = Self(if dir.membership_file().exists() { "drover-host" } else { "drover-controller" });
        let may_exist = *dir == ClusterDir::system() && Path::new("/run/systemd/system").exists();
        (may_exist && service.control(&["cat"]).is_ok()).then_some(service)
    }

    pub fn is_active(self) -> bool {
        self.control(&["is-active"]).is_ok()
    }

    pub fn is_enabled(self) -> bool {
        self.control(&["is-enabled"]).is_ok()
    }

    /// Runs `systemctl` on it.
    pub fn control(self, words: &[&str]) -> Result<()> {
        let output =
            Command::new("systemctl").args(words).arg(self.0).output().context("cannot run systemctl")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}

/// Tells systemd, if it started this process, that commands are answered.
pub fn notify_ready() -> std::io::Result<()> {
    let Some(socket) = std::env::var_os("NOTIFY_SOCKET") else { return Ok(()) };
    let address = match socket.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(&socket)?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address).map(drop)
}
