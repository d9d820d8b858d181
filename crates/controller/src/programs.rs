//! Runs the site's power programs. Each call has a task of its own, so one that hangs delays no other.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_engine::{Event, Snapshot};
use drover_model::{Program, ProgramCall};
use drover_slurm::resume_file;
use drover_wire::DIR_VARIABLE;
use nix::fcntl::{OFlag, open};
use nix::sys::signal::{Signal, killpg};
use nix::sys::stat::Mode;
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::core::Input;
use crate::hub::{Hub, blocking, lock};

const SYSTEM_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/// How long programs may delay a shutdown. They run on after it.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Programs {
    waiting: Mutex<Vec<ProgramCall>>,
    arrived: Notify,
    running: watch::Sender<usize>,
}

impl Programs {
    pub fn enqueue(&self, call: ProgramCall) {
        lock(&self.waiting).push(call);
        self.arrived.notify_one();
    }

    pub async fn let_finish(&self) {
        let _ = timeout(SHUTDOWN_PATIENCE, self.running.subscribe().wait_for(|count| *count == 0)).await;
    }
}

/// Start it once commands are answered, since the programs use them. `binary` is Drover's own.
pub async fn serve(hub: Arc<Hub>, binary: PathBuf) {
    let sweeper = hub.clone();
    blocking(move || sweep(&sweeper)).await;
    loop {
        hub.programs.arrived.notified().await;
        for call in std::mem::take(&mut *lock(&hub.programs.waiting)) {
            let (hub, binary) = (hub.clone(), binary.clone());
            hub.programs.running.send_modify(|count| *count += 1);
            tokio::spawn(async move {
                make(&hub, call, binary).await;
                hub.programs.running.send_modify(|count| *count -= 1);
            });
        }
    }
}

fn folder(hub: &Hub) -> PathBuf {
    hub.dir.state().join("calls")
}

/// The file that exists once the call has been made, and the one that tells the program of its jobs.
fn files(hub: &Hub, call: &ProgramCall) -> [PathBuf; 2] {
    ["made", "json"].map(|ending| folder(hub).join(format!("{}-{}.{ending}", call.at.0, call.serial)))
}

/// Removes the files of the calls that outlived an earlier controller, once no program should need them.
fn sweep(hub: &Hub) {
    let snapshot = hub.snapshot();
    let (owed, limit) = (snapshot.owed_calls(), snapshot.config().program_time_limit());
    let needed: Vec<_> = owed.iter().flat_map(|call| files(hub, call)).collect();
    for entry in fs::read_dir(folder(hub)).into_iter().flatten().flatten() {
        let age =
            entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|at| at.elapsed().ok());
        if age.is_some_and(|age| age > limit) && !needed.contains(&entry.path()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

async fn make(hub: &Arc<Hub>, call: ProgramCall, binary: PathBuf) {
    let name = match call.program {
        Program::Resume => "ResumeProgram",
        Program::Suspend => "SuspendProgram",
        Program::ResumeFail => "ResumeFailProgram",
        Program::Reboot => "RebootProgram",
    };
    let (own_hub, own_call, hosts) = (hub.clone(), call.clone(), call.program.argument(&call.nodes));
    // After a freeze the call may be long outdated, and another controller's to make.
    hub.lead.confirm().await;
    // Even starting a program can hang, on a file server that does not answer.
    let started = blocking(move || start(&own_hub, &own_call, &binary)).await;
    hub.send(Input::Event(Event::ProgramStarted(call.serial)));
    let outcome = match started {
        Ok(None) => return tracing::info!(nodes = hosts, "{name} has already been run"),
        Ok(Some(child)) => {
            tracing::info!(nodes = hosts, "running {name}");
            let limit = hub.snapshot().config().program_time_limit();
            await_end(child, limit).await
        }
        Err(error) => Err(format!("could not be run: {error}")),
    };
    if let Err(fault) = outcome {
        tracing::error!(nodes = hosts, error = fault, "{name} failed");
        hub.send(Input::Event(Event::ProgramFailed {
            nodes: call.nodes.clone(),
            cause: format!("{name} {fault}"),
        }));
    }
    let _ = hub.snapshots.subscribe().wait_for(|now| !now.owed_calls().contains(&call)).await;
    files(hub, &call).iter().for_each(|file| _ = fs::remove_file(file));
}

async fn await_end(mut child: Child, limit: Duration) -> Result<(), String> {
    match timeout(limit, child.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("failed with {status}")),
        Ok(Err(error)) => Err(format!("was lost: {error}")),
        Err(_) => {
            child
                .id()
                .into_iter()
                .for_each(|leader| _ = killpg(Pid::from_raw(leader as i32), Signal::SIGKILL));
            Err(format!("was killed after {} s", limit.as_secs()))
        }
    }
}

/// `None` if the call was made before, by this controller or one that had its folder.
fn start(hub: &Hub, call: &ProgramCall, binary: &Path) -> io::Result<Option<Child>> {
    let (snapshot, [mark, jobs_file]) = (hub.snapshot(), files(hub, call));
    if mark.exists() || !snapshot.owed_calls().contains(call) {
        return Ok(None);
    }
    let path = snapshot.config().settings.power_saving.path(call.program);
    let mut command =
        Command::new(path.ok_or_else(|| io::Error::other("the cluster file no longer names it"))?);
    let own = [hub.dir.bin()].into_iter().chain(binary.parent().map(Path::to_owned));
    let search_path =
        std::env::join_paths(own.chain(SYSTEM_PATH.map(PathBuf::from))).map_err(io::Error::other)?;
    command.arg(call.program.argument(&call.nodes)).current_dir("/").process_group(0);
    command.env_clear().env("PATH", search_path).env(DIR_VARIABLE, hub.dir.path());
    command.envs(std::env::home_dir().map(|home| ("HOME", home)));
    command.envs(snapshot.setup().file.as_ref().map(|file| ("SLURM_CONF", file)));
    fs::create_dir_all(folder(hub))?;
    if call.program == Program::Resume {
        fs::write(&jobs_file, describe_jobs(&snapshot, call))?;
        command.env(resume_file::VARIABLE, jobs_file);
    }
    let log =
        File::options().create(true).append(true).mode(0o600).open(hub.dir.path().join("programs.log"))?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);

    // The child makes the mark, so no death of the controller can come between that and the program.
    let mark = CString::new(mark.as_os_str().as_bytes())?;
    let flags = OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
    // SAFETY: it makes only the calls `open` and `close`, which are safe after a fork, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(open(mark.as_c_str(), flags, Mode::S_IRUSR).map(drop)?)) };
    match command.spawn() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
        spawned => spawned.map(Some),
    }
}

fn describe_jobs(snapshot: &Snapshot, call: &ProgramCall) -> String {
    let tenants = call.nodes.iter().flat_map(|name| snapshot.tenants(name));
    let jobs: BTreeMap<_, _> = tenants.map(|job| (job.id, &**job)).collect();
    resume_file::contents(&call.nodes, jobs.into_values())
}
