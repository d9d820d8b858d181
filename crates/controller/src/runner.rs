//! The one way that the controller runs a program of the site's or of a user's.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Gid, Uid};
use drover_slurm::job_env::Environment;
use drover_wire::DIR_VARIABLE;
use nix::fcntl::{OFlag, open};
use nix::sys::signal::{Signal, killpg};
use nix::sys::stat::Mode;
use nix::unistd::{self, Pid, User};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::hub::{Hub, blocking};

const SYSTEM_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// No shell reads any of it.
#[derive(Default)]
pub struct Call {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// Beside `PATH`, `HOME`, and those by which commands find the cluster.
    pub variables: Environment,
    /// Whom it runs as, if not as the controller. What it then prints is dropped.
    pub user: Option<(Uid, Gid)>,
    /// A file that is made as it starts. If that exists, the call has been made, and is not made again.
    pub mark: Option<PathBuf>,
}

/// Runs it to its end or its limit. An error says how it failed, in words that can follow its name.
pub async fn run(hub: &Arc<Hub>, call: Call, limit: Duration) -> Result<(), String> {
    // After a freeze the call may be long outdated, and another controller's to make.
    hub.lead.confirm().await;
    let (hub, began) = (hub.clone(), std::time::Instant::now());
    // Even starting a program can hang, on a file server that does not answer.
    match timeout(limit, blocking(move || start(&hub, call))).await {
        Ok(Ok(Some(child))) => await_end(child, limit.saturating_sub(began.elapsed())).await,
        Ok(Ok(None)) => Ok(()),
        Ok(Err(error)) => Err(format!("could not be run: {error}")),
        Err(_) => Err(format!("had not started after {} s", limit.as_secs())),
    }
}

pub async fn await_end(mut child: Child, limit: Duration) -> Result<(), String> {
    match timeout(limit, child.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("failed with {status}")),
        Ok(Err(error)) => Err(format!("was lost: {error}")),
        Err(_) => {
            kill(&child);
            Err(format!("was killed after {:.0} s", limit.as_secs_f64()))
        }
    }
}

/// With all that is left in its process group.
pub fn kill(child: &Child) {
    child.id().into_iter().for_each(|leader| _ = killpg(Pid::from_raw(leader as i32), Signal::SIGKILL));
}

/// It blocks. `None` if the call was made before, by this controller or one that had its folder.
pub fn start(hub: &Hub, call: Call) -> io::Result<Option<Child>> {
    match command(hub, call)?.spawn() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
        spawned => spawned.map(Some),
    }
}

/// It blocks.
pub fn command(hub: &Hub, mut call: Call) -> io::Result<Command> {
    let mut command = Command::new(&call.program);
    let own = [hub.dir.bin()].into_iter().chain(hub.binary.parent().map(Path::to_owned));
    let search_path =
        std::env::join_paths(own.chain(SYSTEM_PATH.map(PathBuf::from))).map_err(io::Error::other)?;
    command.args(&call.arguments).current_dir("/").stdin(Stdio::null());
    command.env_clear().env("PATH", search_path).env(DIR_VARIABLE, hub.dir.path());
    command.envs(hub.snapshot().setup().file.as_ref().map(|file| ("SLURM_CONF", file)));
    // Otherwise a job's name could keep the program from starting.
    call.variables.drop_unpassable();
    command.envs(call.variables.pairs().map(|(name, it)| (OsStr::from_bytes(name), OsStr::from_bytes(it))));
    if let Some(mark) = call.mark {
        mark.parent().map(std::fs::create_dir_all).transpose()?;
        // The child makes the mark, so no death of the controller can come between that and the program.
        let mark = CString::new(mark.as_os_str().as_bytes())?;
        let flags = OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        // SAFETY: it makes only the calls `open` and `close`, which are safe after a fork, and allocates nothing.
        unsafe { command.pre_exec(move || Ok(open(mark.as_c_str(), flags, Mode::S_IRUSR).map(drop)?)) };
    }
    match call.user.filter(|(uid, _)| *uid != hub.user) {
        Some((uid, gid)) => become_user(command.stdout(Stdio::null()).stderr(Stdio::null()), uid, gid)?,
        None => {
            let path = hub.dir.path().join("programs.log");
            let log = File::options().create(true).append(true).mode(0o600).open(path)?;
            command.envs(std::env::home_dir().map(|home| ("HOME", home)));
            command.process_group(0).stdout(log.try_clone()?).stderr(log);
        }
    }
    Ok(command)
}

fn become_user(command: &mut Command, uid: Uid, gid: Gid) -> io::Result<()> {
    let (uid, gid) = (unistd::Uid::from_raw(uid.0), unistd::Gid::from_raw(gid.0));
    let mut groups = vec![gid];
    if let Some(user) = User::from_uid(uid)? {
        groups = unistd::getgrouplist(&CString::new(user.name.as_str())?, gid)?;
        command.env("HOME", user.dir).env("USER", user.name);
    }
    // SAFETY: these are plain system calls, which are safe after a fork, and it allocates nothing.
    unsafe {
        command.pre_exec(move || {
            // It must not keep the controller's terminal. This also gives it a process group of its own.
            unistd::setsid()?;
            unistd::setgroups(&groups)?;
            unistd::setgid(gid)?;
            Ok(unistd::setuid(uid)?)
        });
    }
    Ok(())
}
