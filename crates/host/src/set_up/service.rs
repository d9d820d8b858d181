//! The machine's daemon: a head's controller, or a login machine's relay. It runs under the package's own
//! units, or with no systemd in the background.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use drover_wire::{ClusterDir, files};

use super::Daemon;
use super::steps::{run, say, script};
use crate::layout::{BINARIES, DROVER, PORT};
use crate::plan::digest;
use crate::{Document, kept, scripts};

const CONTROLLER_UNIT: &str = include_str!("../../../../packaging/systemd/drover-controller.service");
const HOST_UNIT: &str = include_str!("../../../../packaging/systemd/drover-host.service");
const JOBS_UNIT: &str = include_str!("../../../../packaging/systemd/drover-jobs.service");
const LOG_ROTATION: &str = include_str!("../../../../packaging/logrotate");
const START_UNIT: &str = include_str!("../scripts/start_unit.sh");
const START_IN_BACKGROUND: &str =
    "set -a\n[ ! -f /etc/default/drover ] || . /etc/default/drover\nexec \"$@\"";
/// Has what the daemon was last started as. Until it exists after a boot, the units do not start.
const STARTED_AS: &str = "/run/drover/daemon";
/// Gives the unit a new URL, once. The folder remembers it from then on, and `drover restore` may change it.
const NEW_DATABASE: &str = "/run/drover/database";

pub fn is_running() -> bool {
    File::open(ClusterDir::system().lock_file()).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").exists()
}

fn own_binary() -> String {
    format!("{BINARIES}/drover-{}", std::env::consts::ARCH)
}

pub struct Service<'a> {
    document: &'a Document,
    daemon: &'a dyn Daemon,
}

impl<'a> Service<'a> {
    pub fn new(document: &'a Document, daemon: &'a dyn Daemon) -> Self {
        Self { document, daemon }
    }

    fn name(&self) -> &'static str {
        if self.document.head().is_some() { "drover-controller" } else { "drover-host" }
    }

    /// Of `drover up`.
    fn arguments(&self) -> Vec<String> {
        let Some(head) = self.document.head() else { return Vec::new() };
        let listen = SocketAddr::new(head.address, PORT);
        vec![format!("--listen={listen}"), kept::cluster_file().display().to_string()]
    }

    /// Whatever takes a restart to change.
    fn identity(&self, database: Option<&str>) -> Result<String> {
        let binary = fs::metadata(own_binary()).context("the machine has no binary of its own")?;
        let version = (binary.ino(), binary.mtime(), binary.mtime_nsec());
        Ok(format!("{version:?} {:?} {:?}", self.arguments(), database.map(digest)))
    }

    pub fn is_current(&self) -> bool {
        let wanted = self.identity(self.document.head().and_then(|head| head.database.as_deref()));
        is_running() && wanted.is_ok_and(|it| fs::read_to_string(STARTED_AS).is_ok_and(|found| found == it))
    }

    fn stop(&self) -> Result<()> {
        if has_systemd() {
            // It fails if there is no such unit yet.
            let _ = script("stopping the daemon", "systemctl stop \"$1\"", &[self.name()]);
        }
        self.daemon.stop()
    }

    /// Jobs run on if it was running. With no `database`, the state is wherever it was.
    pub fn start(&self, database: Option<&str>) -> Result<()> {
        let what = if self.document.head().is_some() { "the controller" } else { "the host's daemon" };
        say(&format!("{}starting {what}", if is_running() { "re" } else { "" }));
        link(Path::new(&own_binary()), Path::new(DROVER))?;
        kept::replace(Path::new("/etc/logrotate.d/drover"), 0o644, LOG_ROTATION.as_bytes())?;
        kept::replace(Path::new(STARTED_AS), 0o600, b"")?;
        self.stop()?;
        let what = format!("starting {what}");
        if has_systemd() {
            for (name, text) in self.units() {
                kept::replace(
                    Path::new(&format!("/etc/systemd/system/{name}.service")),
                    0o644,
                    text.as_bytes(),
                )?;
            }
            let setting = database.map(|url| format!("DROVER_DATABASE=\"{}\"\n", escape(url)));
            kept::replace(Path::new(NEW_DATABASE), 0o600, setting.unwrap_or_default().as_bytes())?;
            let started = script(&what, START_UNIT, &[self.name()]);
            fs::remove_file(NEW_DATABASE)?;
            started?;
        } else {
            let mut up = scripts::shell(START_IN_BACKGROUND, &[DROVER, "up", "--detach"]);
            up.env_clear();
            up.args(self.arguments()).envs(database.map(|url| ("DROVER_DATABASE", url)));
            run(&what, up, None)?;
        }
        let identity = self.identity(self.daemon.database()?.as_deref())?;
        kept::replace(Path::new(STARTED_AS), 0o600, identity.as_bytes()).map(drop)
    }

    fn units(&self) -> [(&'static str, String); 2] {
        let own = if self.document.head().is_some() { CONTROLLER_UNIT } else { HOST_UNIT };
        let fill = |unit: &str| {
            unit.replace("/usr/bin/drover", DROVER)
                .replace("$DROVER_CONTROLLER_OPTIONS", &self.arguments().join(" "))
                .replace("\n\n[Service]", &format!("\nConditionPathExists={STARTED_AS}\n\n[Service]"))
                .replace("\nExecStart=", &format!("\nEnvironmentFile=-{NEW_DATABASE}\nExecStart="))
        };
        [(self.name(), fill(own)), ("drover-jobs", fill(JOBS_UNIT))]
    }

    /// Spends the token only if the machine is new, revoked or out of date.
    pub fn join(&self, token: &str) -> Result<()> {
        let mut joined = Ok(());
        if !self.daemon.is_trusted() {
            say("joining the cluster");
            self.stop()?;
            joined = run("joining the cluster", drover(&["join", "--no-start", "-"]), Some(token));
        }
        // The controller may only have been away.
        if ClusterDir::system().membership_file().exists() && !self.is_current() {
            self.start(None)?;
        }
        joined
    }

    /// Puts Slurm's commands where every shell finds them, and tries one.
    pub fn offer_commands(&self) -> Result<()> {
        ensure!(is_running(), "the daemon has ended; see its log");
        let bin = ClusterDir::system().bin();
        for command in fs::read_dir(&bin).with_context(|| format!("cannot read {}", bin.display()))? {
            link(Path::new(&own_binary()), &Path::new(DROVER).with_file_name(command?.file_name()))?;
        }
        run("sinfo", drover(&["sinfo"]), None)
    }
}

/// It takes nothing from whoever has logged in.
fn drover(arguments: &[&str]) -> Command {
    let mut command = Command::new(own_binary());
    command.args(arguments).env_clear();
    command
}

fn link(target: &Path, path: &Path) -> Result<()> {
    if fs::read_link(path).is_ok_and(|found| found == target) {
        return Ok(());
    }
    files::link(target, path).with_context(|| format!("cannot make {}", path.display()))
}

/// For double quotes in systemd's environment files.
fn escape(text: &str) -> String {
    text.chars()
        .flat_map(|letter| "\"\\`$".contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}
