//! Runs a node's prolog or epilog. It takes the place of a task, with the agent's own rights.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::time::Duration;

use drover_model::{Duty, StepId};
use drover_slurm::job_env::Environment;
use drover_wire::{ClusterDir, DIR_VARIABLE, Launch};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;
use tracing::warn;

use super::notes::{Note, Notes};
use super::{describe, forking, hooks};
use crate::gpu::granted;
use crate::processes::{self, Leader};
use crate::protocol::{InstalledScript, SYSTEM_PATH, Site};
use crate::record::Record;
use crate::spool::Spool;

pub struct Runner<'a> {
    pub duty: Duty,
    pub launch: &'a Launch,
    pub site: &'a Site,
}

impl Runner<'_> {
    /// The process exits with 0 if every script did. Otherwise it has sent a note.
    pub fn start(&self, record: &Record, notes: &Notes, null: &File, private: &[RawFd]) -> io::Result<Pid> {
        let note_start = || _ = Leader::this_process().and_then(|leader| record.note_start(leader));
        forking::fork(private, note_start, || {
            let Err(reason) = self.run_all(null) else { return 0 };
            let (spool, StepId { run, .. }) = (Spool::new(&self.site.spool), self.launch.step.id);
            let kept = spool.failed_script_output();
            let _ = fs::rename(spool.script_output(self.launch.step.id), &kept);
            warn!(
                "node {}, job {}: {reason}; what it printed is in {}",
                self.site.node,
                run.job,
                kept.display()
            );
            notes.send(&Note::failed(0, &reason), None);
            1
        })
    }

    fn run_all(&self, null: &File) -> Result<(), String> {
        let (scripts, spool) = (&self.site.scripts, Spool::new(&self.site.spool));
        let open = |path| File::options().append(true).create(true).mode(0o600).open(path);
        let prepare = || -> io::Result<_> {
            forking::detach([null.as_fd(), null.as_fd(), io::stderr().as_fd()])?;
            umask(Mode::from_bits_truncate(0o022));
            let turn = scripts.serial.then(|| open(spool.script_turn())).transpose()?;
            turn.iter().try_for_each(File::lock)?;
            Ok((open(spool.script_output(self.launch.step.id))?, turn))
        };
        let (output, _turn) =
            prepare().map_err(|error| format!("cannot use the spool: {}", describe(&error)))?;
        let (environment, began) = (self.environment(), std::time::Instant::now());
        let list = if self.duty == Duty::Prolog { &scripts.prolog } else { &scripts.epilog };
        list.iter().try_for_each(|script| {
            let left = scripts.timeout.saturating_sub(began.elapsed());
            self.run(script, &environment, &output, left).map_err(|how| format!("{} {how}", script.original))
        })
    }

    fn run(
        &self,
        script: &InstalledScript,
        environment: &Environment,
        output: &File,
        patience: Duration,
    ) -> Result<(), String> {
        let mut command = hooks::command(&script.copy, environment);
        // SAFETY: these are plain system calls, which are safe between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                SigSet::empty().thread_set_mask()?;
                Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
            });
        }
        let mut spawn = || {
            SigSet::from(Signal::SIGCHLD).thread_block()?;
            let (out, errors) = (Stdio::from(output.try_clone()?), output.try_clone()?);
            command.stdout(out).stderr(errors).process_group(0).spawn()
        };
        let mut child = spawn().map_err(|error| format!("could not be run: {}", describe(&error)))?;
        let status = hooks::wait_within(&mut child, patience)
            .ok_or_else(|| format!("was still running after {} s", self.site.scripts.timeout.as_secs()));
        if status.is_err() {
            processes::signal_descendants(Signal::SIGKILL as i32);
        }
        // A daemon that it started has left the group, and lives on.
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        match status.map(|status| (status.code(), status.signal()))? {
            (Some(0), _) => Ok(()),
            (Some(code), _) => Err(format!("exited with code {code}")),
            (None, signal) => Err(format!("was killed by signal {}", signal.unwrap_or_default())),
        }
    }

    fn environment(&self) -> Environment {
        let (Self { duty, launch, site }, mut environment) = (self, Environment::default());
        let dir = ClusterDir::new(&site.cluster_dir);
        environment.set("PATH", SYSTEM_PATH);
        environment.add_to_path(dir.bin().as_os_str().as_bytes());
        environment.set_bytes(DIR_VARIABLE, dir.path().as_os_str().as_bytes());
        environment.set(processes::MARK_VARIABLE, processes::mark(&site.boot_id, launch.step.id));
        let Some(run) = launch.job.run() else { return environment };
        environment.describe_duty(*duty, &launch.cluster, &launch.job, run, &site.node);
        let mut shares = run.shares.iter().chain(run.resizes.iter().flat_map(|resize| &resize.released));
        let gpus = shares.find(|share| share.node == site.node).map(|share| granted(&share.gres));
        if let Some(gpus) = gpus.filter(|gpus| !gpus.is_empty()) {
            environment.set("SLURM_JOB_GPUS", drover_slurm::job_env::numbers(&gpus));
            site.gpus.show(&gpus, None, launch.hardware.gpu_setup.runtimes.as_deref(), &mut environment);
        }
        // Otherwise a job's name or paths could fail the script, and so drain the node.
        environment.drop_unpassable();
        environment
    }
}
