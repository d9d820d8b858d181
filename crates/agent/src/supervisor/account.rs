//! Becoming a job's owner. Look-ups can hang, so they are made in the task.

use std::ffi::CString;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use drover_model::Owner;
use drover_model::limits::MAX_ENVIRONMENT_BYTES;
use drover_slurm::job_env::Environment;
use nix::poll::PollFlags;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{self, Gid, Pid, Uid, User};

use super::notes::{Note, Notes};
use super::{Watch, describe};

const LOGIN_PATIENCE: Duration = Duration::from_secs(120);
const LOGIN_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Sets the variables apart from whatever a profile prints. Every common shell reads the command.
const FENCE: &[u8] = b"\0=\0";
const PRINT_VARIABLES: &str = r"printf '\0=\0' && /usr/bin/env -0 && printf '=\0'";

/// Gives the owner a file or pipe that root made for them.
pub fn hand_over(file: impl AsFd, owner: &Owner) -> io::Result<()> {
    match Uid::effective().is_root() && owner.uid.0 != 0 {
        true => std::os::unix::fs::fchown(file, Some(owner.uid.0), Some(owner.gid.0)),
        false => Ok(()),
    }
}

pub fn check_power_over(owner: &Owner) -> Result<(), String> {
    let (uid, own) = (owner.uid.0, Uid::effective());
    match own.is_root() || own.as_raw() == uid {
        true => Ok(()),
        false => Err(format!("this node's agent runs as uid {own}, so it cannot run jobs of uid {uid}")),
    }
}

pub fn become_owner(owner: &Owner, known_groups: Option<&[u32]>, notes: &Notes) -> Result<(), String> {
    let (uid, gid, own) = (Uid::from_raw(owner.uid.0), Gid::from_raw(owner.gid.0), Uid::effective());
    if own == uid && !own.is_root() {
        return Ok(());
    }
    let switch = || -> io::Result<()> {
        let groups = match known_groups {
            Some(groups) => groups.iter().copied().map(Gid::from_raw).collect(),
            None => {
                let groups = unistd::getgrouplist(&CString::new(owner.user.as_str())?, gid)?;
                notes.send(&Note::Groups(groups.iter().map(|group| group.as_raw()).collect()), None);
                groups
            }
        };
        match unistd::setgroups(&groups) {
            // A user namespace may forbid it, and root stays who it was.
            Err(nix::Error::EPERM) if uid.is_root() => {}
            other => other?,
        }
        unistd::setgid(gid)?;
        Ok(unistd::setuid(uid)?)
    };
    switch().map_err(|error| format!("cannot become user {}: {}", owner.user, describe(&error)))
}

/// The variables that this process's user gets by logging in.
pub fn login_environment() -> io::Result<Environment> {
    let user =
        User::from_uid(Uid::current())?.ok_or_else(|| io::Error::other("the node knows no such user"))?;
    let can_log_in = user.shell.file_name().is_some_and(|name| name != "nologin" && name != "false");
    let shell = if can_log_in { &user.shell } else { Path::new("/bin/sh") };
    let mut login = Command::new(shell)
        .arg0(format!("-{}", shell.file_name().unwrap_or_default().display()))
        .args(["-c", PRINT_VARIABLES])
        .env_clear()
        .envs([("HOME", user.dir.as_path()), ("SHELL", shell), ("PATH", Path::new(LOGIN_PATH))])
        .envs([("USER", &user.name), ("LOGNAME", &user.name)])
        .current_dir(if unistd::access(&user.dir, unistd::AccessFlags::X_OK).is_ok() {
            &user.dir
        } else {
            Path::new("/")
        })
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    let variables = login.stdout.take().map_or(Ok(Environment::default()), read_variables);
    // Whatever the profile left in the background goes too.
    let _ = killpg(Pid::from_raw(login.id() as i32), Signal::SIGKILL);
    login.wait()?;
    variables
}

/// Stops at the closing fence, since a process in the background may hold the pipe open.
fn read_variables(mut pipe: ChildStdout) -> io::Result<Environment> {
    let deadline = Instant::now() + LOGIN_PATIENCE;
    let (mut printed, mut chunk) = (Vec::new(), [0; 16 << 10]);
    while printed.len() <= MAX_ENVIRONMENT_BYTES {
        if let Some(variables) = parse_variables(&printed) {
            return Ok(variables);
        }
        let mut watch = Watch::default();
        watch.add(pipe.as_fd(), PollFlags::POLLIN);
        if !watch.wait(Some(deadline))?.has(&pipe) {
            return Err(io::Error::other(format!("logging in took over {} s", LOGIN_PATIENCE.as_secs())));
        }
        match pipe.read(&mut chunk)? {
            0 => return Err(io::Error::other("the login shell exited early")),
            count => printed.extend(&chunk[..count]),
        }
    }
    Err(io::Error::other("the login shell printed too much"))
}

fn parse_variables(printed: &[u8]) -> Option<Environment> {
    let fence = |bytes: &[u8]| bytes.windows(FENCE.len()).position(|window| window == FENCE);
    let rest = &printed[fence(printed)? + FENCE.len()..];
    let mut variables = Environment::default();
    variables.extend(rest[..fence(rest)?].split(|&byte| byte == 0));
    ["PWD", "OLDPWD", "SHLVL", "_"].into_iter().for_each(|name| variables.remove(name));
    Some(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_may_print_anything_round_the_variables() {
        let printed = b"Welcome=1\n\0=\0A=x\ny\0SHLVL=1\0B=\0=\0bye=1";
        let entries: Vec<_> = parse_variables(printed).unwrap().entries().collect();
        assert_eq!(entries, [&b"A=x\ny"[..], b"B="]);
        assert_eq!(parse_variables(&printed[..20]), None);
    }
}
