//! `drover boot`, which a cloud machine's user data runs.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use drover_controller::Options;
use drover_wire::ClusterDir;

use super::service::Service;
use super::up;

const UNIT: &str = include_str!("boot/drover-boot.service");
const JOBS_UNIT: &str = include_str!("../../../../packaging/systemd/drover-jobs.service");

#[derive(clap::Args)]
pub struct Arguments {
    /// Leave the work to a service, or with no systemd to a process in the background
    #[arg(long)]
    detach: bool,
}

pub fn run(dir: ClusterDir, arguments: Arguments) -> Result<()> {
    up::set_umask();
    let binary = std::env::current_exe()?;
    if arguments.detach {
        drover_controller::read_ticket(&dir)?;
        return if Path::new("/run/systemd/system").exists() {
            install(&dir, &binary)
        } else {
            detach(&dir, &binary)
        };
    }
    std::env::set_current_dir("/")?;
    super::log::start()?;
    let (ready_dir, links) = (dir.clone(), binary.clone());
    drover_controller::boot(Options {
        dir,
        binary,
        file: None,
        emulate: false,
        site: Default::default(),
        wind_down: false,
        was_deposed: false,
        on_ready: Box::new(move |_, _| {
            up::link_commands(&ready_dir, &links).context("cannot link Slurm's commands")
        }),
        reopen_log: Box::new(|| ()),
    })
}

/// A second one finds the folder locked, and exits.
fn detach(dir: &ClusterDir, binary: &Path) -> Result<()> {
    let mut command = Command::new(binary);
    command.args(["boot", "--dir"]).arg(dir.path());
    // SAFETY: it is a plain system call. The runner may end its own session as soon as this process has ended.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(up::open_log(dir)?).spawn()?;
    Ok(())
}

/// The service is enabled, since cloud-init runs user data only at the first boot.
fn install(dir: &ClusterDir, binary: &Path) -> Result<()> {
    let (binary, folder) = (plain(binary)?, plain(dir.path())?);
    let files = [
        (
            "/etc/systemd/system/drover-boot.service",
            UNIT.replace("@binary@", binary).replace("@dir@", folder),
        ),
        ("/etc/systemd/system/drover-boot-jobs.service", JOBS_UNIT.replace("/usr/bin/drover", binary)),
        // A login shell, as under `#!/bin/bash -l`, may start with a new PATH.
        ("/etc/profile.d/drover.sh", format!("PATH=$PATH:{}\n", plain(&dir.bin())?)),
    ];
    for (path, text) in files {
        if fs::read_to_string(path).ok().as_ref() != Some(&text) {
            fs::write(path, text).with_context(|| format!("cannot write {path}"))?;
        }
    }
    // The script's own runner may be a unit that this one would wait for.
    Service("drover-boot").control(&["enable", "--now", "--no-block"])
}

/// A path that needs no quoting in a unit or a script.
fn plain(path: &Path) -> Result<&str> {
    let text = path.to_str().unwrap_or("?");
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    ensure!(is_plain, "{} has characters that a systemd unit would misread", path.display());
    Ok(text)
}
