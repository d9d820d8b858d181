//! `--task-prolog` and `--task-epilog`. They run in the task, with its user's rights and variables.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use drover_model::TaskSetup;
use drover_model::limits::MAX_ENVIRONMENT_BYTES;
use drover_slurm::job_env::Environment;
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::time::TimeSpec;
use nix::unistd::{self, ForkResult, Pid};

use super::task::complain;
use super::{describe, program};

const EPILOG_PATIENCE: Duration = Duration::from_secs(5);

/// Returns in the process that is to become the user's program.
pub fn surround(setup: &TaskSetup, environment: &mut Environment, work_dir: &Path) -> Result<(), String> {
    if let Some(epilog) = &setup.epilog {
        SigSet::all().thread_block().map_err(|error| error.desc())?;
        // SAFETY: a task has one thread until it becomes the user's program.
        let forked =
            unsafe { unistd::fork() }.map_err(|error| format!("cannot start a task: {}", error.desc()))?;
        if let ForkResult::Parent { child } = forked {
            environment.set("SLURM_TASK_PID", child);
            follow(child, hook(epilog, "epilog", environment, work_dir));
        }
        SigSet::empty().thread_set_mask().map_err(|error| error.desc())?;
        environment.set("SLURM_TASK_PID", std::process::id());
    }
    let Some(prolog) = &setup.prolog else { return Ok(()) };
    if let Err(reason) = run_prolog(hook(prolog, "prolog", environment, work_dir), environment) {
        complain(reason);
        // SAFETY: it skips destructors, which belong to the supervisor.
        unsafe { libc::_exit(1) }
    }
    Ok(())
}

fn hook(name: &str, kind: &str, environment: &Environment, work_dir: &Path) -> Command {
    let mut command = Command::new(program::find(name.as_bytes(), environment, work_dir));
    let variables =
        environment.pairs().map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value)));
    command
        .env_clear()
        .envs(variables)
        .env("SLURM_SCRIPT_CONTEXT", format!("{kind}_task"))
        .stdin(Stdio::null());
    command
}

fn run_prolog(mut command: Command, environment: &mut Environment) -> Result<(), String> {
    let name = command.get_program().display().to_string();
    let failure = |error: io::Error| format!("Could not run user task_prolog [{name}]: {}", describe(&error));
    let mut child = command.stdout(Stdio::piped()).spawn().map_err(failure)?;
    let mut printed = Vec::new();
    if let Some(pipe) = child.stdout.take() {
        pipe.take(MAX_ENVIRONMENT_BYTES as u64 + 1).read_to_end(&mut printed).map_err(failure)?;
    }
    if printed.len() > MAX_ENVIRONMENT_BYTES {
        let _ = child.kill();
        return Err(format!("--task-prolog printed more than {MAX_ENVIRONMENT_BYTES} bytes"));
    }
    let status = child.wait().map_err(failure)?;
    let _ = io::stdout().write_all(&obey(&printed, environment));
    let _ = io::stdout().flush();
    match status.success() {
        true => Ok(()),
        false => Err(format!("--task-prolog failed status={}", status.code().unwrap_or(-1))),
    }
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

/// Stands in for the task, deaf to its signals: waits for it, runs the epilog, and ends as it did.
fn follow(task: Pid, mut epilog: Command) -> ! {
    let mut status = 0;
    // SAFETY: nothing that owns one of these descriptors is used or dropped again, and `status` is live.
    unsafe {
        // Among them are the ends of pipes that other tasks wait to see closed.
        let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        let open: Vec<i32> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        open.into_iter().filter(|&open| open > libc::STDERR_FILENO).for_each(|open| _ = libc::close(open));
        libc::waitpid(task.as_raw(), &mut status, 0);
        epilog.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?));
    }
    match epilog.stdout(Stdio::null()).process_group(0).spawn() {
        Ok(mut child) => {
            let deadline = std::time::Instant::now() + EPILOG_PATIENCE;
            while let (Ok(None), Some(left)) =
                (child.try_wait(), deadline.checked_duration_since(std::time::Instant::now()))
            {
                let (exits, left) = (SigSet::from(Signal::SIGCHLD), TimeSpec::from(left));
                // SAFETY: the set and the time live through the call, and no details are asked for.
                unsafe { libc::sigtimedwait(exits.as_ref(), std::ptr::null_mut(), left.as_ref()) };
            }
            if let Ok(Some(code @ 1..)) = child.try_wait().map(|status| status?.code()) {
                complain(format_args!("TaskEpilog failed status={code}"));
            }
            let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        }
        Err(error) => {
            let name = epilog.get_program().display();
            complain(format_args!("Could not run user task_epilog [{name}]: {}", describe(&error)));
        }
    }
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
