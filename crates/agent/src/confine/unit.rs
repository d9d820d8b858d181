//! Moves the agent to a systemd unit that is never restarted, so that its jobs outlive the daemon's unit.
//!
//! `KillMode=process` would not do. Systemd removes a stopped unit's empty cgroups, and before version 254
//! it cannot start a process in a cgroup whose children have limits.

use std::process::{Command, Stdio};
use std::{fs, io};

use drover_wire::JOBS_UNIT_VARIABLE;
use nix::unistd::Pid;

use super::{Group, home};

/// Joins the cgroups of the unit's main process, and returns that, if the environment names a unit.
pub fn enter_jobs_unit() -> io::Result<Option<Pid>> {
    let Some(unit) = std::env::var_os(JOBS_UNIT_VARIABLE).filter(|unit| !unit.is_empty()) else {
        return Ok(None);
    };
    let enter = || {
        let mut show = Command::new("systemctl");
        let shown = show
            .args(["show", "--property=MainPID", "--value", "--"])
            .arg(&unit)
            .stdin(Stdio::null())
            .output()?;
        let anchor = String::from_utf8_lossy(&shown.stdout).trim().parse().ok().filter(|&pid| pid > 0);
        let anchor = Pid::from_raw(anchor.ok_or_else(|| io::Error::other("it is not running"))?);
        // Another agent may move the anchor, once, to make room for limits.
        join(anchor).or_else(|_| join(anchor)).map(|()| Some(anchor))
    };
    enter().map_err(|error| io::Error::other(format!("cannot move to the unit {}: {error}", unit.display())))
}

fn join(anchor: Pid) -> io::Result<()> {
    let read = |path: &str| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let (theirs, ours) = (read(&format!("/proc/{anchor}/cgroup"))?, read("/proc/self/cgroup")?);
    let mounts = read("/proc/self/mountinfo")?;
    for hierarchy in theirs.lines().filter(|line| !ours.lines().any(|own| own == *line)) {
        let controller = hierarchy.split([':', ',']).nth(1).filter(|name| !name.is_empty());
        if let Some(folder) = home::locate(&theirs, &mounts, controller) {
            Group(folder).set("cgroup.procs", std::process::id())?;
        }
    }
    Ok(())
}
