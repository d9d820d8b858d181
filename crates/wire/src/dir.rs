//! The folder that holds a cluster, and the sockets in it.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use drover_model::NodeName;

/// The variable that leads commands to their cluster, in jobs too.
pub const DIR_VARIABLE: &str = "DROVER_DIR";
/// Daemons pass these on to the agents and supervisors that they start.
pub const LOG_LEVEL_VARIABLE: &str = "DROVER_LOG_LEVEL";
pub const LOG_FORMAT_VARIABLE: &str = "DROVER_LOG_FORMAT";
/// Names the systemd unit that agents move to, so that jobs outlive the daemon's own.
pub const JOBS_UNIT_VARIABLE: &str = "DROVER_JOBS_UNIT";
const SYSTEM_DIR: &str = "/var/lib/drover";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterDir(PathBuf);

impl ClusterDir {
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        Self(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    pub fn system() -> Self {
        Self::new(SYSTEM_DIR)
    }

    /// `$DROVER_DIR`, else the user's own cluster if there is one, else the system's.
    pub fn from_environment() -> Self {
        if let Some(path) = std::env::var_os(DIR_VARIABLE).filter(|path| !path.is_empty()) {
            return Self::new(path);
        }
        let system = Self::system();
        let Some(home) = std::env::home_dir().filter(|_| !nix::unistd::geteuid().is_root()) else {
            return system;
        };
        let own = Self::new(home.join(".local/state/drover"));
        if !own.socket().exists() && system.socket().exists() { system } else { own }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where clients and local agents reach the controller. It stays after a crash.
    pub fn socket(&self) -> PathBuf {
        self.0.join("controller.sock")
    }

    pub fn pid_file(&self) -> PathBuf {
        self.0.join("controller.pid")
    }

    pub fn log_file(&self) -> PathBuf {
        self.0.join("controller.log")
    }

    /// Links to the binary under Slurm's command names.
    pub fn bin(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// The database and the controller's lock, which no other user can read.
    pub fn state(&self) -> PathBuf {
        self.0.join("state")
    }

    /// Locked for as long as a controller runs.
    pub fn lock_file(&self) -> PathBuf {
        self.state().join("controller.lock")
    }

    /// The state, unless that is in PostgreSQL.
    pub fn database_file(&self) -> PathBuf {
        self.state().join("drover.db")
    }

    /// The key and certificate of a host that has joined another's cluster.
    pub fn membership_file(&self) -> PathBuf {
        self.state().join("membership")
    }

    /// Exists while this folder's controller stands by.
    pub fn standby_file(&self) -> PathBuf {
        self.state().join("standby")
    }

    /// Where the cluster's other hosts reach this one: loopback, if there are none.
    pub fn address(&self) -> IpAddr {
        let recorded = std::fs::read_to_string(self.0.join("address")).ok();
        recorded.and_then(|text| text.trim().parse().ok()).unwrap_or(Ipv4Addr::LOCALHOST.into())
    }

    pub fn set_address(&self, address: Option<IpAddr>) -> io::Result<()> {
        let (address, staging) = (address.unwrap_or(Ipv4Addr::LOCALHOST.into()), self.0.join("address.new"));
        if address == self.address() {
            return Ok(());
        }
        std::fs::write(&staging, format!("{address}\n"))?;
        std::fs::rename(staging, self.0.join("address"))
    }

    /// Holds a spool folder for each static node whose agent is on this machine.
    pub fn nodes(&self) -> PathBuf {
        self.0.join("nodes")
    }

    pub fn node(&self, name: &NodeName) -> PathBuf {
        self.nodes().join(name.as_str())
    }

    /// Holds a spool folder for each instance of the local cloud.
    pub fn instances(&self) -> PathBuf {
        self.0.join("instances")
    }
}

pub fn connect(socket: &Path) -> io::Result<UnixStream> {
    with_short_path(socket, |path| UnixStream::connect(path))
}

pub fn listen(socket: &Path) -> io::Result<UnixListener> {
    with_short_path(socket, |path| UnixListener::bind(path))
}

/// A socket's address holds 107 bytes, so a longer path goes through its folder's descriptor.
fn with_short_path<T>(socket: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (socket.parent(), socket.file_name()) {
        (Some(parent), Some(name)) if socket.as_os_str().len() > 107 => {
            let folder = File::options().read(true).custom_flags(nix::libc::O_PATH).open(parent)?;
            open(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        _ => open(socket),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_works_at_any_depth() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("d".repeat(200));
        std::fs::create_dir(&folder).unwrap();
        let listener = listen(&folder.join("s")).unwrap();
        connect(&folder.join("s")).unwrap();
        assert!(listener.accept().is_ok());
    }
}
