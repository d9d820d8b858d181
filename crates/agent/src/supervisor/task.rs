//! Starts one task. All that might hang or needs the user's rights happens after the fork, where it
//! can delay nothing else and a signal can end it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use drover_model::{Run, StepShare};
use drover_slurm::job_env::{self, Environment, Place, Stream};
use drover_wire::task_io::{Channel, SUPERVISOR_VARIABLE};
use drover_wire::{ClusterDir, DIR_VARIABLE, Launch};
use nix::libc;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, AccessFlags, Pid};

use super::forking::{close, detach, part};
use super::hooks::Hooks;
use super::mpi::Lifeline;
use super::notes::{Note, Notes};
use super::warden::Warden;
use super::{account, describe, files, pam, program};
use crate::binding::Placement;
use crate::processes::{self, Leader};
use crate::protocol::Site;
use crate::record::Record;
use crate::spool::Spool;

const DEFAULT_UMASK: u32 = 0o022;
/// What `--preserve-env` keeps.
const COUNTS: [&str; 4] = ["SLURM_NNODES", "SLURM_NPROCS", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE"];
const FALLBACK_FOLDER: &str = "/tmp";

/// What a node's tasks of one step have in common.
pub struct Plan<'a> {
    pub launch: &'a Launch,
    pub site: &'a Site,
    pub run: &'a Run,
    pub node_index: u32,
    pub share: &'a StepShare,
    pub record: &'a Record,
    pub notes: &'a Notes,
    pub warden: &'a Warden,
    /// The owner's, if they are known.
    pub groups: Option<&'a [u32]>,
    /// Sockets whose peers must see them close when the supervisor dies.
    pub private: &'a [RawFd],
    /// Tasks may share a file, so the first truncates it and then opens this gate, by closing it.
    pub gate: Option<(io::PipeReader, io::PipeWriter)>,
    /// Its end lets the tasks start, if `srun` has something to do first.
    pub hold: Option<io::PipeReader>,
}

pub struct Task<'a> {
    pub plan: &'a Plan<'a>,
    pub index: usize,
    pub rank: u32,
    pub mpi: Option<Lifeline>,
}

impl Task<'_> {
    /// `streams` are its input, output and error, unless files take their place.
    pub fn start(&self, streams: [BorrowedFd; 3]) -> io::Result<Pid> {
        // The agent learns of a supervisor's death only once this is written, and so finds the task.
        // On a full disk the mark in its environment has to do.
        let note_start = || _ = Leader::this_process().and_then(|leader| self.plan.record.note_start(leader));
        // A child must fault in each page of code that it runs. But many tasks do better side by side.
        let is_early = self.plan.gate.is_none() && !self.plan.launch.invocation.login_environment;
        let early = is_early.then(|| self.describe_in(Environment::default()));
        // SAFETY: a supervisor has one thread.
        let side = unsafe { self.plan.warden.fork(self.index) }?;
        Ok(part(side, self.plan.private, note_start, || match self.prepare(streams, early) {
            Ok((command, environment)) => self.execute(command, &environment),
            Err(reason) => {
                self.plan.notes.send(&Note::failed(self.index, &reason), None);
                complain(reason);
                1
            }
        }))
    }

    fn prepare(
        &self,
        streams: [BorrowedFd; 3],
        early: Option<Environment>,
    ) -> Result<(Vec<Vec<u8>>, Environment), String> {
        let Plan { launch, groups, notes, .. } = self.plan;
        let entered =
            self.plan.warden.enter(self.index).map_err(|error| format!("cannot confine the task: {error}"));
        entered.inspect_err(|reason| notes.send(&Note::Unconfined(reason.clone()), None))?;
        detach(streams).map_err(|error| format!("cannot set up the task: {}", describe(&error)))?;
        let setup = launch.invocation.tasks.as_ref();
        if self.rank == 0 && setup.is_some_and(|setup| setup.terminal.is_some()) {
            // SAFETY: the request takes a number, not a pointer.
            unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY, 0) };
        }
        self.plan.hold.iter().for_each(|mut hold| _ = hold.read(&mut [0]));
        if launch.pam_limits {
            pam::adopt_limits(&launch.job.owner.user)?;
        }
        account::become_owner(&launch.job.owner, *groups, notes)?;
        umask(Mode::from_bits_truncate(launch.invocation.umask.unwrap_or(DEFAULT_UMASK)));
        self.open_files()?;
        let mut environment = self.environment(early)?;
        self.mpi.iter().try_for_each(|mpi| mpi.join(&mut environment))?;
        let work_dir = self.enter_work_dir();
        settle_tmpdir(&mut environment);
        Hooks::of(launch, self.plan.site).surround(&mut environment, work_dir)?;

        let mut command: Vec<_> = launch.invocation.arguments.iter().map(|word| word.to_vec()).collect();
        if let Some(setup) = setup {
            program::choose(&mut command, &mut environment, setup, self)?;
        }
        match (&launch.script, command.first_mut()) {
            (Some(script), _) => {
                let path = Spool::new(&self.plan.site.spool).script(launch.step.id.run);
                let mut front = program::interpreter_if_noexec(&path, script);
                front.push(path.into_os_string().into_vec());
                command.splice(..0, front);
            }
            (None, Some(name)) => {
                *name = program::find(name, &environment, work_dir).into_os_string().into_vec()
            }
            (None, None) => return Err("there is no program to run".to_owned()),
        }
        Ok((command, environment))
    }

    /// As in Slurm, a program that cannot be run exits with the number of the error.
    fn execute(&self, command: Vec<Vec<u8>>, environment: &Environment) -> i32 {
        let name = String::from_utf8_lossy(&command[0]).into_owned();
        let Err(error) = program::execute(command, environment, &self.plan.launch.invocation.limits);
        complain(format_args!("execve(): {name}: {}", describe(&error)));
        if let (Some(script), Some(code)) = (&self.plan.launch.script, error.raw_os_error()) {
            let advice = match code {
                libc::ENOENT => Some("the interpreter on the script's first line is not on this node"),
                libc::EACCES => {
                    Some("the job's owner must be able to reach that folder and run the interpreter")
                }
                _ => None,
            };
            let _ = io::stderr()
                .write_all(advice.map(drover_slurm::Failure::hint_line).unwrap_or_default().as_bytes());
            self.plan.notes.send(&Note::unrunnable(script, code as u8, &describe(&error)), None);
        }
        error.raw_os_error().unwrap_or(libc::EINVAL)
    }

    /// Standard error comes first, so that it can say what went wrong with the others.
    fn open_files(&self) -> Result<(), String> {
        let Plan { launch, share, gate, .. } = self.plan;
        if let Some((reader, writer)) = gate.as_ref().filter(|_| self.index > 0) {
            close(writer.as_raw_fd());
            let _ = (&*reader).read(&mut [0]);
        }
        let path = |stream, rank| {
            let (step, node_index) = (launch.step.id.number, self.plan.node_index);
            files::path(launch, stream, Place { step, host: share.node.as_str(), node_index, rank })
        };
        let setup = launch.invocation.tasks.as_ref();
        let chosen = setup.map_or(&launch.job.request.files, |setup| &setup.files).append;
        let truncates = |stream, own: &String| {
            let first = path(stream, share.ranks.first().unwrap_or(0));
            !chosen.unwrap_or(launch.append_output) && (self.index == 0 || first.as_ref() != Some(own))
        };
        let failure = |what: &str, path: &str, error: io::Error| {
            format!("Could not open {what} file {path}: {}", describe(&error))
        };

        let mut opened: Option<(String, File)> = None;
        for (stream, channel, what) in
            [(Stream::Error, Channel::Error, "stderr"), (Stream::Output, Channel::Output, "stdout")]
        {
            let Some(path) = path(stream, self.rank) else { continue };
            let file = match opened.take() {
                Some((earlier, file)) if earlier == path => Ok(file),
                _ => files::create_output(Path::new(&path), truncates(stream, &path)),
            };
            let file = file.and_then(|file| self.attach(channel, file));
            opened = Some((path.clone(), file.map_err(|error| failure(what, &path, error))?));
        }
        if let Some((_, writer)) = gate.as_ref().filter(|_| self.index == 0) {
            close(writer.as_raw_fd());
        }
        let Some(path) = path(Stream::Input, self.rank) else { return Ok(()) };
        let input = File::open(&path).and_then(|file| Ok(unistd::dup2_stdin(file)?));
        input.map_err(|error| failure("stdin", &path, error))
    }

    /// The supervisor gets the files that it adds labels to, and the one that it writes notices to.
    fn attach(&self, channel: Channel, file: File) -> io::Result<File> {
        let labelled = self.plan.launch.invocation.tasks.as_ref().is_some_and(|setup| setup.label);
        if labelled || (self.index == 0 && channel == Channel::Error) {
            self.plan.notes.send(&Note::File { task: self.index, channel }, Some(&file));
        }
        match channel {
            _ if labelled => {}
            Channel::Output => unistd::dup2_stdout(&file)?,
            Channel::Error => unistd::dup2_stderr(&file)?,
        }
        Ok(file)
    }

    /// `early` is what `describe_in` gave before the fork.
    fn environment(&self, early: Option<Environment>) -> Result<Environment, String> {
        let &Plan { launch, site, share, .. } = self.plan;
        let mut environment = match early {
            Some(environment) => environment,
            None if launch.invocation.login_environment => self.describe_in(
                account::login_environment()
                    .map_err(|error| format!("cannot get the login environment: {}", describe(&error)))?,
            ),
            None => self.describe_in(Environment::default()),
        };
        environment.set("SLURM_TASK_PID", Pid::this());
        environment.set(SUPERVISOR_VARIABLE, Pid::parent());
        Placement { launch, site, share, index: self.index, rank: self.rank }.apply(&mut environment)?;
        Ok(environment)
    }

    /// Adds the variables that do not depend on the task's process.
    fn describe_in(&self, mut environment: Environment) -> Environment {
        let &Plan { launch, site, run, node_index, share, .. } = self.plan;
        environment.extend(launch.invocation.environment.iter().map(|entry| entry.as_slice()));
        let preserves = launch.invocation.tasks.as_ref().is_some_and(|setup| setup.preserves_counts);
        let preserved: Vec<_> = COUNTS
            .iter()
            .filter(|_| preserves)
            .map(|name| (name, environment.get(name).map(Vec::from)))
            .collect();
        environment.describe(&job_env::Task {
            cluster: &launch.cluster,
            job: &launch.job,
            components: &launch.components,
            run,
            step: &launch.step,
            node_index,
            share,
            rank: self.rank,
            local_index: self.index as u32,
        });
        preserved.into_iter().for_each(|(name, value)| {
            environment.set_or_remove(name, value.as_deref().map(String::from_utf8_lossy))
        });
        let dir = ClusterDir::new(&site.cluster_dir);
        environment.set_bytes(DIR_VARIABLE, dir.path().as_os_str().as_bytes());
        environment.add_to_path(dir.bin().as_os_str().as_bytes());
        environment.set(processes::MARK_VARIABLE, processes::mark(&site.boot_id, launch.step.id));
        environment.set("SLURM_OOM_KILL_STEP", u8::from(launch.oom_kills_step));
        environment
    }

    fn enter_work_dir(&self) -> &Path {
        let launch = self.plan.launch;
        let wanted =
            launch.invocation.tasks.as_ref().map_or(&*launch.job.request.work_dir, |it| &it.work_dir);
        let Err(error) = std::env::set_current_dir(wanted) else { return Path::new(wanted) };
        let cause = describe(&error);
        complain(format_args!("couldn't chdir to `{wanted}': {cause}: going to {FALLBACK_FOLDER} instead"));
        Path::new(if std::env::set_current_dir(FALLBACK_FOLDER).is_ok() { FALLBACK_FOLDER } else { "/" })
    }
}

/// The submitter's `TMPDIR` may not exist on this node.
fn settle_tmpdir(environment: &mut Environment) {
    if let Some(folder) = environment.get("TMPDIR").map(|folder| PathBuf::from(OsStr::from_bytes(folder))) {
        let usable = match unistd::mkdir(&folder, Mode::S_IRWXU) {
            Err(nix::Error::EEXIST) => unistd::access(&folder, AccessFlags::W_OK | AccessFlags::X_OK),
            made => made,
        };
        let Err(error) = usable else { return };
        complain(format_args!("Unable to create TMPDIR [{}]: {}", folder.display(), describe(&error.into())));
        complain(format_args!("Setting TMPDIR to {FALLBACK_FOLDER}"));
    }
    environment.set("TMPDIR", FALLBACK_FOLDER);
}

pub fn complain(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(job_env::error_line(message).as_bytes());
}
