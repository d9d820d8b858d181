//! A task's side of its MPI service. This runs in the task, as its owner, before the user's program.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use drover_slurm::job_env::Environment;
use drover_wire::{DIR_VARIABLE, frame};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::SigSet;
use nix::unistd::{self, ForkResult};
use serde_bytes::ByteBuf;

use crate::processes::MARK_VARIABLE;
use crate::supervisor::describe;

/// Open MPI keeps its shared memory in these folders, and leaves it behind when it is killed.
const SHARED_MEMORY_VARIABLES: [&str; 4] = [
    "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_btl_sm_backing_directory",
    "OMPI_MCA_osc_sm_backing_directory",
    "OMPI_MCA_osc_rdma_backing_directory",
];
/// The starts of the variables that the PMIx server takes from the first task.
const SERVER_VARIABLES: [&str; 4] = ["PMIX_MCA_", "HWLOC_", DIR_VARIABLE, MARK_VARIABLE];

/// `NAME=value` entries, or why the task cannot start.
type Greeting = Result<Vec<ByteBuf>, String>;

/// It is far smaller than a new socket holds. A task that has gone needs none.
pub fn greet(mut socket: &UnixStream, greeting: Greeting) {
    let _ = frame::write(&mut socket, &greeting);
}

pub struct Lifeline {
    socket: UnixStream,
    /// With PMIx, the folder for the step's files.
    pub(super) folder: Option<PathBuf>,
    /// For the first task, the PMIx server's end of its connection to the supervisor.
    pub(super) server: Option<UnixStream>,
}

impl Lifeline {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self { socket, folder: None, server: None }
    }

    /// Waits until the service is ready, and adds the variables that lead to it.
    pub fn join(&self, environment: &mut Environment) -> Result<(), String> {
        if let (Some(socket), Some(folder)) = (&self.server, &self.folder) {
            start_server(socket, folder, environment)
                .map_err(|error| format!("cannot start the PMIx server: {}", describe(&error)))?;
            // Or the supervisor would miss the death of a server that this task is waiting for.
            crate::supervisor::forking::close(socket.as_raw_fd());
        }
        let greeting: Greeting = frame::read(&mut &self.socket).map_err(|_| "the MPI service has gone")?;
        environment.extend(greeting?.iter().map(|entry| entry.as_slice()));
        environment.set("SLURM_MPI_TYPE", if self.folder.is_some() { "pmix" } else { "pmi2" });
        let Some(folder) = &self.folder else {
            environment.set("PMI_FD", self.socket.as_raw_fd());
            let kept = fcntl(&self.socket, FcntlArg::F_SETFD(FdFlag::empty()));
            return kept.map(drop).map_err(|error| format!("cannot pass on PMI_FD: {}", error.desc()));
        };
        for name in SHARED_MEMORY_VARIABLES {
            // One that an enclosing step set names a folder that other nodes lack.
            if environment.get(name).is_none_or(|chosen| crate::spool::is_scratch(OsStr::from_bytes(chosen)))
            {
                environment.set_bytes(name, folder.as_os_str().as_bytes());
            }
        }
        Ok(())
    }
}

/// Started from a task, the server has the owner's rights and the step's limits. It is then left
/// to the supervisor, since the user's program must not find a child that it did not start.
fn start_server(socket: &UnixStream, folder: &Path, environment: &Environment) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder)?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0("drover").arg(crate::pmix::COMMAND).arg(folder).current_dir("/").env_clear();
    command.stdin(OwnedFd::from(socket.try_clone()?)).stdout(Stdio::null());
    command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH" || name == "PATH"));
    for entry in environment.entries() {
        if SERVER_VARIABLES.iter().any(|start| entry.starts_with(start.as_bytes()))
            && let Some(at) = entry.iter().position(|&byte| byte == b'=')
        {
            command.env(OsStr::from_bytes(&entry[..at]), OsStr::from_bytes(&entry[at + 1..]));
        }
    }
    // SAFETY: these are plain system calls, in the child of a process that has one thread.
    unsafe {
        command.pre_exec(|| {
            // Signals to the step are meant for the tasks, which may need the server to finish.
            SigSet::all().thread_set_mask()?;
            if let ForkResult::Parent { .. } = unistd::fork()? {
                nix::libc::_exit(0);
            }
            Ok(unistd::setsid().map(drop)?)
        });
    }
    command.spawn()?.wait().map(drop)
}
