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

/// Where the units get their variables.
pub const SETTINGS_FILE: &str = "/etc/default/drover";

/// The value that the text of that file gives a variable.
pub fn setting<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value =
        text.lines().rev().find_map(|line| line.trim().strip_prefix(name)?.trim_start().strip_prefix('='))?;
    Some(value.trim().trim_matches(['"', '\''])).filter(|value| !value.is_empty())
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_line_that_sets_a_variable_counts() {
        assert_eq!(super::setting("A=1\r\n A=\"x=2\"\r\n#A=3\nAB=4\n", "A"), Some("x=2"));
        assert_eq!(super::setting("A=1\nA=\n", "A"), None);
    }
}
