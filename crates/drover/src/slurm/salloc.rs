//! `salloc`: it gets an allocation, runs a command on this machine, and gives the allocation back.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_agent::{describe, find_program};
use drover_model::{Exit, Invocation, Job, JobId, Outcome, hostlist};
use drover_slurm::job_env::Environment;
use drover_slurm::submit::{Command, Line, Options};
use drover_slurm::{Failure, display};
use drover_wire::{Client, Request};
use nix::libc;
use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};

use super::srun::events::{self, Event, Events};
use super::srun::terminal::Foreground;
use super::srun::{allocation, inform};
use super::{call_failure, print, submission, warn};

/// After a longer wait than this, the user has probably looked away.
const BELL_DELAY: Duration = Duration::from_secs(10);

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    match run(arguments).map_err(submission::with_chosen_exit_code)? {
        0 => Ok(()),
        code => Err(Failure::silent(code)),
    }
}

fn run(arguments: &[OsString]) -> Result<u8, Failure> {
    let caller = submission::caller(Command::Salloc)?;
    let line = Line::scan(Command::Salloc, arguments, &caller)?;
    if let Some(text) = line.answer() {
        return print(text).map(|()| 0);
    }
    let options = line.options(None, &caller)?;
    warn(&options.warnings);
    let invocation = options.invocation(&caller)?;
    let mut client = Client::from_environment();
    submission::named_cluster(&mut client, &options)?;
    let cluster = client.cluster().map_err(|cause| call_failure(&options.refusal_prefix(), &cause))?;
    let work_dir = &*options.request.work_dir;
    if *work_dir != caller.work_dir {
        std::env::set_current_dir(work_dir)
            .map_err(|cause| error(format_args!("chdir({work_dir}): {}", describe(&cause))))?;
    }

    let asked_at = Instant::now();
    let (events, jobs) = allocation::obtain(client, &options)?;
    let id = jobs[0].id;
    inform(&options, format_args!("Granted job allocation {id}"));
    for run in jobs.iter().filter_map(|job| job.run()) {
        inform(&options, format_args!("Nodes {} are ready for job", hostlist::compress(&run.node_names())));
    }
    if options.session.bell.unwrap_or(asked_at.elapsed() > BELL_DELAY) && io::stdout().is_terminal() {
        print("\x07")?;
    }
    if options.request.unattended {
        return Ok(0);
    }

    events.call(Request::AwaitEnd(id));
    let mut session = Session { id, options: &options, terminal: Foreground::note(), is_revoked: false };
    let exit = match start(&options, &invocation, &cluster.config.name, &jobs) {
        Ok(child) => session.attend(&events, child),
        Err(failure) => {
            warn(&failure.stderr);
            Some(Exit::Code(1))
        }
    };
    Ok(session.close(exit))
}

fn start(
    options: &Options,
    invocation: &Invocation,
    cluster: &str,
    jobs: &[Arc<Job>],
) -> Result<Child, Failure> {
    let mut environment = Environment::default();
    environment.extend(invocation.environment.iter().map(|entry| entry.as_slice()));
    environment.remove("SLURM_PRIO_PROCESS");
    environment.describe_allocation(cluster, jobs);
    let name = options.operands.first().cloned().unwrap_or_else(default_shell);
    let program = find_program(name.as_bytes(), &environment, Path::new(&*options.request.work_dir));
    let mut command = events::command(program);
    command.args(options.operands.iter().skip(1)).env_clear();
    command
        .envs(environment.pairs().map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value))));
    command.spawn().map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
            error(format_args!("_fork_command: Unable to find command \"{}\"", name.display()))
        }
        _ => error(format_args!("_fork_command: Unable to exec command \"{}\"", name.display()))
            .hint(describe(&cause)),
    })
}

fn default_shell() -> OsString {
    let own = || Some(User::from_uid(Uid::current()).ok()??.shell.into_os_string());
    let chosen = std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
    chosen.or_else(own).unwrap_or_else(|| "/bin/sh".into())
}

struct Session<'a> {
    id: JobId,
    options: &'a Options,
    terminal: Option<Foreground>,
    is_revoked: bool,
}

impl Session<'_> {
    /// Returns the command's exit, unless a hang-up came first.
    fn attend(&mut self, events: &Events, mut child: Child) -> Option<Exit> {
        loop {
            if let Some(status) = child.try_wait().ok()? {
                let code = status.code().map(|code| Exit::Code(code as u8));
                return code.or(status.signal().map(|signal| Exit::Signal(signal as u8)));
            }
            let signal = match events.next(None)? {
                Event::Signal(Signal::SIGHUP) => {
                    send(&child, libc::SIGHUP);
                    return None;
                }
                Event::Signal(Signal::SIGTERM) => {
                    self.give_back(Exit::Signal(libc::SIGTERM as u8));
                    Some(libc::SIGTERM)
                }
                Event::Answer(_) => self.revoked(),
                // The command gets the terminal's signals by itself.
                _ => None,
            };
            signal.into_iter().for_each(|signal| send(&child, signal));
        }
    }

    /// Returns the signal that the command is to get.
    fn revoked(&mut self) -> Option<i32> {
        let (id, session) = (self.id, self.options.session);
        self.is_revoked = true;
        let job = allocation::look_up(&mut Client::from_environment().impatient(), id).ok();
        match job.as_deref().and_then(Job::ending).map(|ending| &ending.outcome) {
            Some(Outcome::Timeout) => inform(
                self.options,
                format_args!("Job {id} has exceeded its time limit and its allocation has been revoked."),
            ),
            outcome => {
                if let Some(Outcome::NodeFailed { node, .. }) = outcome {
                    warn(&error(format_args!("Node failure on {node}")).stderr);
                }
                inform(self.options, format_args!("Job allocation {id} has been revoked."));
            }
        }
        let usual = if self.terminal.is_some() { libc::SIGHUP } else { libc::SIGTERM };
        session.kill_command.then(|| session.kill_signal.unwrap_or(usual))
    }

    /// Should this fail, the controller ends the job once this process has gone.
    fn give_back(&self, exit: Exit) {
        let _ = Client::from_environment().call(&Request::Complete { job: self.id, exit });
    }

    /// Gives the allocation back, and returns the code that `salloc` exits with.
    fn close(mut self, exit: Option<Exit>) -> u8 {
        self.terminal = None;
        if !self.is_revoked {
            inform(self.options, format_args!("Relinquishing job allocation {}", self.id));
            self.give_back(exit.unwrap_or_default());
        }
        match exit {
            Some(Exit::Code(code)) => code,
            Some(Exit::Signal(signal)) => {
                if self.options.verbose {
                    let how = display::signal_description(signal);
                    inform(self.options, format_args!("Command was terminated by signal {signal}: {how}"));
                }
                let is_users_wish =
                    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGKILL].contains(&signal.into());
                u8::from(!is_users_wish)
            }
            None => 1,
        }
    }
}

fn send(child: &Child, signal: i32) {
    // SAFETY: it takes no pointer. The child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as i32, signal) };
}

fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, "salloc", message)
}
