//! `drover up`.

use std::fs::{self, File};
use std::io::Read;
use std::net::SocketAddr;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};
use drover_controller::{ClusterFile, Duty, Ending, Options, SiteOptions};
use drover_wire::{ClusterDir, files};
use nix::libc;
use nix::sys::stat::{Mode, umask};

use super::variables::Set;
use crate::slurm::COMMANDS;

/// What a detached controller writes to the command that started it, in place of an error.
const READY: &str = "ready";

/// Also how a detached controller gets the URL, which keeps its password off the command line.
pub const DATABASE_VARIABLE: &str = "DROVER_DATABASE";

#[derive(clap::Args, Default)]
pub struct Arguments {
    /// Run in the background, and return once commands are answered
    #[arg(long)]
    detach: bool,
    /// Run each static node as a process on this machine, with its declared CPUs, memory and GPUs
    #[arg(long)]
    emulate: bool,
    /// Keep the state in PostgreSQL. A second controller with the same URL stands by
    #[arg(long, value_name = "URL", env = DATABASE_VARIABLE, hide_env_values = true)]
    database: Option<String>,
    /// Let other hosts join at this address
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// What other hosts dial [default: the --listen address, or for 0.0.0.0 this host's name]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    #[command(flatten)]
    log: super::log::LogArguments,
    #[command(flatten)]
    set: Set,
    /// This process takes the place of a leader that another has taken over from
    #[arg(long, hide = true)]
    deposed: bool,
    /// This process is the detached controller
    #[arg(long, hide = true)]
    daemon: bool,
    /// A blueprint, or a slurm.conf (named *.conf). Without one, the cluster resumes as it was, and
    /// a new cluster has this machine as its one node
    file: Option<PathBuf>,
}

impl Arguments {
    /// For a cluster whose nodes, if a file names any, are emulated.
    pub fn throwaway(file: Option<PathBuf>) -> Self {
        Self { emulate: file.is_some(), file, ..Self::default() }
    }

    /// For a folder that has all that it needs.
    pub fn resume(detach: bool) -> Self {
        Self { detach, ..Self::default() }
    }
}

/// Every user must be able to reach the socket and the commands; secrets get modes of their own.
pub fn set_umask() {
    umask(Mode::from_bits_truncate(0o022));
}

pub fn run(dir: ClusterDir, arguments: Arguments) -> Result<()> {
    set_umask();
    // SAFETY: there is no other thread yet.
    unsafe { arguments.log.export() };
    if arguments.detach {
        return detach(&dir, &arguments, false).map(drop);
    }
    let is_daemon = arguments.daemon;
    let result = serve(dir, arguments);
    if let (Err(error), true) = (&result, is_daemon) {
        super::print(format!("{error:#}"))?;
    }
    result
}

fn read(file: &Path, set: &Set) -> Result<ClusterFile> {
    let variables = set.variables();
    let config = drover_host::read_cluster_file(file)
        .unwrap_or_else(|| super::load_without_foundation(file, &variables))?;
    let path = std::path::absolute(file)?
        .into_os_string()
        .into_string()
        .ok()
        .context("the file's path is not valid UTF-8")?;
    Ok(ClusterFile { path, config, variables })
}

fn serve(dir: ClusterDir, arguments: Arguments) -> Result<()> {
    let Arguments { emulate, database, listen, advertise, deposed, daemon: is_daemon, set, file, .. } =
        arguments;
    super::log::start()?;
    let file = file.as_deref().map(|file| read(file, &set)).transpose()?;
    // SAFETY: there is no other thread yet. No child should learn the database's password.
    unsafe { std::env::remove_var(DATABASE_VARIABLE) };
    if is_daemon && !deposed {
        nix::unistd::setsid()?;
    }
    std::env::set_current_dir("/")?;
    let (binary, log_dir, ready_dir) = (std::env::current_exe()?, dir.clone(), dir.clone());
    let links = binary.clone();
    let mut successor = Command::new(&binary);
    successor.args(["up", "--deposed", "--dir"]).arg(dir.path()).args(is_daemon.then_some("--daemon"));
    let ending = drover_controller::run(Options {
        dir,
        binary,
        file,
        emulate,
        site: SiteOptions { database, listen, advertise },
        wind_down: false,
        was_deposed: deposed,
        on_ready: Box::new(move |duty, door| {
            if duty != Duty::Node {
                let (dir, binary) = (ready_dir.clone(), links.clone());
                drover_web::start(drover_web::Host {
                    dir,
                    door,
                    binary,
                    is_controller: duty == Duty::Controller,
                })?;
            }
            link_commands(&ready_dir, &links)
                .with_context(|| format!("cannot fill {}", ready_dir.bin().display()))?;
            if is_daemon {
                super::print(READY)?;
                nix::unistd::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
            }
            // A detached daemon is not the process that systemd waits for.
            if !is_daemon && let Err(error) = super::service::notify_ready() {
                tracing::warn!(%error, "cannot tell systemd that this is ready");
            }
            Ok(())
        }),
        reopen_log: Box::new(move || {
            if is_daemon
                && let Err(error) = open_log(&log_dir).and_then(|log| Ok(nix::unistd::dup2_stderr(log)?))
            {
                tracing::error!(error = format!("{error:#}"), "cannot reopen the log");
            }
        }),
    })?;
    match ending {
        Ending::Stopped => Ok(()),
        Ending::Deposed => Err(successor.exec()).context("cannot start again as a standby"),
    }
}

/// Makes each command's name lead to this binary, with no moment at which one is missing.
pub fn link_commands(dir: &ClusterDir, binary: &Path) -> std::io::Result<()> {
    let bin = dir.bin();
    fs::create_dir_all(&bin)?;
    fs::set_permissions(&bin, fs::Permissions::from_mode(0o755))?;
    for link in COMMANDS.iter().map(|command| command.name).chain(["drover"]).map(|name| bin.join(name)) {
        if !fs::canonicalize(&link).is_ok_and(|target| target == binary) {
            files::link(binary, &link)?;
        }
    }
    Ok(())
}

pub fn open_log(dir: &ClusterDir) -> Result<File> {
    let path = dir.log_file();
    File::options()
        .create(true)
        .append(true)
        .mode(0o640)
        .open(&path)
        .with_context(|| format!("cannot open {}", path.display()))
}

/// Starts a controller in the background and waits until it answers. A `tethered` one shuts its
/// cluster down if this process dies.
pub fn detach(dir: &ClusterDir, arguments: &Arguments, tethered: bool) -> Result<Child> {
    let file = arguments.file.as_deref().map(|file| read(file, &arguments.set)).transpose()?;
    fs::create_dir_all(dir.path()).with_context(|| format!("cannot make {}", dir.path().display()))?;
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["up", "--daemon", "--dir"])
        .arg(dir.path())
        .args(arguments.emulate.then_some("--emulate"))
        .args(arguments.listen.map(|address| format!("--listen={address}")))
        .args(arguments.advertise.as_ref().map(|address| format!("--advertise={address}")))
        .args(arguments.set.arguments())
        .args(file.map(|file| file.path))
        .env_remove(DATABASE_VARIABLE)
        .envs(arguments.database.as_ref().map(|url| (DATABASE_VARIABLE, url)));
    // SAFETY: both calls are plain system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            // A pipe left open by the caller's caller would keep that waiting for the controller.
            libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC);
            Ok(nix::sys::prctl::set_pdeathsig(tethered.then_some(nix::sys::signal::SIGINT))?)
        });
    }
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(open_log(dir)?).spawn()?;
    let mut verdict = String::new();
    child.stdout.take().context("the controller has no pipe")?.read_to_string(&mut verdict)?;
    match verdict.as_str() {
        READY => Ok(child),
        "" => bail!("the controller ended with {}; see {}", child.wait()?, dir.log_file().display()),
        error => bail!("{error}"),
    }
}
