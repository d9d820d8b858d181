//! A task's prologs and epilogs: the site's, and those that `srun` was given. They run in the task, with
//! its user's rights and variables.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use drover_model::StepNumber;
use drover_model::limits::MAX_ENVIRONMENT_BYTES;
use drover_slurm::job_env::Environment;
use drover_wire::Launch;
use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::time::TimeSpec;
use nix::unistd::{self, ForkResult, Pid};

use super::task::complain;
use super::{describe, forking, program};
use crate::protocol::{InstalledScript, Site};

const USER_EPILOG_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum Hook<'a> {
    Site(&'a InstalledScript),
    User(&'a str),
}

/// Each list is in the order of running.
#[derive(Default)]
pub struct Hooks<'a> {
    prologs: Vec<Hook<'a>>,
    epilogs: Vec<Hook<'a>>,
    site_patience: Duration,
}

impl<'a> Hooks<'a> {
    pub fn of(launch: &'a Launch, site: &'a Site) -> Self {
        if let StepNumber::Errand(_) = launch.step.id.number {
            return Self::default();
        }
        let (scripts, setup) = (&site.scripts, launch.invocation.tasks.as_ref());
        let prolog = setup.and_then(|setup| setup.prolog.as_deref()).map(Hook::User);
        let epilog = setup.and_then(|setup| setup.epilog.as_deref()).map(Hook::User);
        Self {
            prologs: scripts.task_prolog.iter().map(Hook::Site).chain(prolog).collect(),
            epilogs: epilog.into_iter().chain(scripts.task_epilog.iter().map(Hook::Site)).collect(),
            site_patience: scripts.timeout,
        }
    }

    pub fn has_epilog(&self) -> bool {
        !self.epilogs.is_empty()
    }

    /// Returns in the process that is to become the user's program.
    pub fn surround(&self, environment: &mut Environment, work_dir: &Path) -> Result<(), String> {
        if self.has_epilog() {
            SigSet::all().thread_block().map_err(|error| error.desc())?;
            // SAFETY: a task has one thread until it becomes the user's program.
            let forked = unsafe { unistd::fork() }
                .map_err(|error| format!("cannot start a task: {}", error.desc()))?;
            if let ForkResult::Parent { child } = forked {
                environment.set("SLURM_TASK_PID", child);
                let run = |epilog: &Hook| epilog.run_as_epilog(self.site_patience, environment, work_dir);
                follow(child, || self.epilogs.iter().for_each(run));
            }
            SigSet::empty().thread_set_mask().map_err(|error| error.desc())?;
            environment.set("SLURM_TASK_PID", std::process::id());
        }
        for prolog in &self.prologs {
            if let Err((code, reason)) = prolog.run_as_prolog(environment, work_dir) {
                complain(reason);
                // SAFETY: it skips destructors, which belong to the supervisor.
                unsafe { libc::_exit(code) }
            }
        }
        Ok(())
    }
}

/// It has these variables alone, and no input. It runs even from a disk where nothing may be executed.
pub fn command(script: &Path, environment: &Environment) -> Command {
    let front = program::interpreter_of_file_if_noexec(script);
    let mut words = front.iter().map(|word| OsStr::from_bytes(word)).chain([script.as_os_str()]);
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    within(command, environment)
}

fn within(mut command: Command, environment: &Environment) -> Command {
    let variables =
        environment.pairs().map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value)));
    command.env_clear().envs(variables).stdin(Stdio::null());
    command
}

/// `None` if the child has not ended in time. SIGCHLD must have been blocked since before it began.
pub fn wait_within(child: &mut Child, patience: Duration) -> Option<ExitStatus> {
    let began = Instant::now();
    loop {
        if let Some(status) = child.try_wait().ok()? {
            return Some(status);
        }
        let (exits, left) =
            (SigSet::from(Signal::SIGCHLD), TimeSpec::from(patience.checked_sub(began.elapsed())?));
        // SAFETY: the set and the time live through the call, and no details are asked for.
        unsafe { libc::sigtimedwait(exits.as_ref(), std::ptr::null_mut(), left.as_ref()) };
    }
}

impl Hook<'_> {
    /// Also returns what to say if it cannot be run.
    fn command(self, kind: &str, environment: &Environment, work_dir: &Path) -> (Command, String) {
        let (mut command, whose, name) = match self {
            Self::Site(script) => {
                (command(&script.copy, environment), "slurm", PathBuf::from(&script.original))
            }
            Self::User(name) => {
                let path = program::find(name.as_bytes(), environment, work_dir);
                (within(Command::new(&path), environment), "user", path)
            }
        };
        command.env("SLURM_SCRIPT_CONTEXT", format!("{kind}_task"));
        (command, format!("Could not run {whose} task_{kind} [{}]", name.display()))
    }

    /// An error has the task's exit code.
    fn run_as_prolog(self, environment: &mut Environment, work_dir: &Path) -> Result<(), (i32, String)> {
        let (mut command, cannot_run) = self.command("prolog", environment, work_dir);
        let name = if let Self::Site(_) = self { "TaskProlog" } else { "--task-prolog" };
        let failure = |error: io::Error| (1, format!("{cannot_run}: {}", describe(&error)));
        let mut child = command.stdout(Stdio::piped()).spawn().map_err(failure)?;
        let printed = read_until_exit(&mut child).map_err(failure)?;
        if printed.len() > MAX_ENVIRONMENT_BYTES {
            let _ = child.kill();
            return Err((1, format!("{name} printed more than {MAX_ENVIRONMENT_BYTES} bytes")));
        }
        let status = child.wait().map_err(failure)?;
        let _ = io::stdout().write_all(&obey(&printed, environment));
        let _ = io::stdout().flush();
        if status.success() {
            return Ok(());
        }
        let code = status.code().filter(|_| matches!(self, Self::Site(_))).unwrap_or(1);
        Err((code, format!("{name} failed status={}", status.code().unwrap_or(-1))))
    }

    fn run_as_epilog(self, site_patience: Duration, environment: &Environment, work_dir: &Path) {
        let (mut command, cannot_run) = self.command("epilog", environment, work_dir);
        // SAFETY: it is a plain system call, which is safe between `fork` and `exec`.
        unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
        let mut child = match command.stdout(Stdio::null()).process_group(0).spawn() {
            Ok(child) => child,
            Err(error) => return complain(format_args!("{cannot_run}: {}", describe(&error))),
        };
        let patience = if let Self::Site(_) = self { site_patience } else { USER_EPILOG_PATIENCE };
        if let Some(code @ 1..) = wait_within(&mut child, patience).and_then(|status| status.code()) {
            complain(format_args!("TaskEpilog failed status={code}"));
        }
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
    }
}

/// What a prolog prints, to just past the limit. A process that it leaves behind may keep the pipe open.
fn read_until_exit(child: &mut Child) -> io::Result<Vec<u8>> {
    const EXIT_CHECK_MS: u8 = 50;
    let (mut printed, mut chunk) = (Vec::new(), [0; 8192]);
    let Some(mut pipe) = child.stdout.take() else { return Ok(printed) };
    while printed.len() <= MAX_ENVIRONMENT_BYTES {
        let has_exited = child.try_wait()?.is_some();
        let patience = if has_exited { 0 } else { EXIT_CHECK_MS };
        match poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], patience) {
            Ok(0) if has_exited => break,
            Ok(0) | Err(Errno::EINTR) => continue,
            ready => ready?,
        };
        match pipe.read(&mut chunk)? {
            0 => break,
            count => printed.extend(&chunk[..count]),
        }
    }
    Ok(printed)
}

/// Acts on a prolog's `export` and `unset` lines, and returns what its `print` lines say.
fn obey(printed: &[u8], environment: &mut Environment) -> Vec<u8> {
    let mut said = Vec::new();
    for line in printed.split(|&byte| byte == b'\n') {
        let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
        let Some(end) = line.iter().position(u8::is_ascii_whitespace) else { continue };
        let rest = line[end..].trim_ascii_start();
        let name = |bytes: &[u8]| String::from_utf8_lossy(bytes.trim_ascii()).into_owned();
        match (&line[..end], rest.iter().position(|&byte| byte == b'=')) {
            (b"export", Some(at @ 1..)) => environment.set_bytes(&name(&rest[..at]), &rest[at + 1..]),
            (b"unset", _) => environment.remove(&name(rest)),
            (b"print", _) => said.extend([rest, b"\n"].concat()),
            _ => {}
        }
    }
    said
}

/// Stands in for the task, deaf to its signals: waits for it, runs the epilogs, and ends as it did.
fn follow(task: Pid, run_epilogs: impl FnOnce()) -> ! {
    let mut status = 0;
    // SAFETY: nothing that owns one of these descriptors is used or dropped again, and `status` is live.
    unsafe {
        // Among them are the ends of pipes that other tasks wait to see closed.
        let _ = forking::close_all_but_streams();
        libc::waitpid(task.as_raw(), &mut status, 0);
    }
    run_epilogs();
    // SAFETY: these take plain numbers and live sets, and the process ends here.
    unsafe {
        if libc::WIFSIGNALED(status) {
            let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            let mut only: libc::sigset_t = *SigSet::empty().as_ref();
            libc::sigaddset(&mut only, libc::WTERMSIG(status));
            libc::raise(libc::WTERMSIG(status));
            libc::sigprocmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
        }
        libc::_exit(libc::WEXITSTATUS(status))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prolog_exports_unsets_and_prints() {
        let mut environment = Environment::default();
        environment.set("OLD", 1);
        let said =
            obey(b"export A=x y=z\r\n  unset\tOLD\nnoise\n\nexport =1\nprint hello  there", &mut environment);
        assert_eq!(Vec::from_iter(environment.entries()), [b"A=x y=z"]);
        assert_eq!(said, b"hello  there\n");
    }
}
