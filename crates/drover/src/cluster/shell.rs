//! `drover shell`.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use drover_wire::ClusterDir;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;

#[derive(clap::Args)]
pub struct Arguments {
    /// A blueprint, or a slurm.conf, whose nodes are emulated. Without one, this machine is the one node
    file: Option<PathBuf>,
    /// What to run [default: $SHELL]
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    if let Some(file) = arguments.file.as_ref().filter(|file| arguments.command.is_empty() && !file.exists())
    {
        bail!("there is no file {0}; a command goes after `--`, as in `drover shell -- {0}`", file.display());
    }
    let folder =
        tempfile::Builder::new().prefix("drover-").tempdir().context("cannot make a temporary folder")?;
    std::fs::set_permissions(folder.path(), Permissions::from_mode(0o755))?;
    let dir = ClusterDir::new(folder.path());
    let mut controller = super::up::detach(&dir, &super::up::Arguments::throwaway(arguments.file), true)?;
    let code = run_command(&dir, arguments.command);
    super::down::run(dir)?;
    controller.wait()?;
    code
}

/// Runs the command to its end, whatever signals come, so that the cluster is always cleared away.
fn run_command(dir: &ClusterDir, mut words: Vec<OsString>) -> Result<ExitCode> {
    if words.is_empty() {
        crate::slurm::warn(
            "drover: the cluster is up, and ends with this shell. Try sinfo, sbatch and srun.\n",
        );
        words.push(std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into()));
    }
    let watched = SigSet::from_iter([
        Signal::SIGCHLD,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGTERM,
        Signal::SIGHUP,
    ]);
    watched.thread_block()?;
    let signals = SignalFd::with_flags(&watched, nix::sys::signalfd::SfdFlags::SFD_CLOEXEC)?;
    let mut command = Command::new(&words[0]);
    // Inside a job of another cluster, its variables would send srun looking for that job here.
    let foreign = std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| name.as_encoded_bytes().starts_with(b"SLURM"));
    foreign
        .filter(|_| std::env::var_os("SLURM_JOB_ID").is_some())
        .for_each(|name| _ = command.env_remove(name));
    command.args(&words[1..]).envs(super::env::variables(dir)?);
    // SAFETY: changing the signal mask is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(watched.thread_unblock()?)) };
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            crate::slurm::warn(&format!("drover: error: cannot run {}: {error}\n", words[0].display()));
            return Ok(ExitCode::from(127));
        }
    };
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(ExitCode::from(
                status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
            ));
        }
        // A signal from the terminal has reached the command already.
        if let Some(info) = signals.read_signal()?.filter(|info| info.ssi_code == nix::libc::SI_USER) {
            kill(Pid::from_raw(child.id() as i32), Signal::try_from(info.ssi_signo as i32)?)?;
        }
    }
}
