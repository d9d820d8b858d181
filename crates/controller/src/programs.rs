//! Runs the site's power programs. Each call has a task of its own, so one that hangs delays no other.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_engine::{Event, Snapshot};
use drover_model::{Program, ProgramCall};
use drover_slurm::job_env::Environment;
use drover_slurm::resume_file;
use drover_wire::lock;
use tokio::process::Child;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::core::Input;
use crate::hub::{Hub, blocking};
use crate::runner::{self, Call, await_end};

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

/// Start it once commands are answered, since the programs use them.
pub async fn serve(hub: Arc<Hub>) {
    let sweeper = hub.clone();
    blocking(move || sweep(&sweeper)).await;
    loop {
        hub.programs.arrived.notified().await;
        for call in std::mem::take(&mut *lock(&hub.programs.waiting)) {
            let hub = hub.clone();
            hub.programs.running.send_modify(|count| *count += 1);
            tokio::spawn(async move {
                make(&hub, call).await;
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

async fn make(hub: &Arc<Hub>, call: ProgramCall) {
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
    let started = blocking(move || start(&own_hub, &own_call)).await;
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

/// `None` if the call was made before, by this controller or one that had its folder.
fn start(hub: &Hub, call: &ProgramCall) -> io::Result<Option<Child>> {
    let (snapshot, [mark, jobs_file]) = (hub.snapshot(), files(hub, call));
    if mark.exists() || !snapshot.owed_calls().contains(call) {
        return Ok(None);
    }
    let path = snapshot.config().settings.power_saving.path(call.program);
    let program = path.ok_or_else(|| io::Error::other("the cluster file no longer names it"))?.into();
    let mut variables = Environment::default();
    if call.program == Program::Resume {
        fs::create_dir_all(folder(hub))?;
        fs::write(&jobs_file, describe_jobs(&snapshot, call))?;
        variables.set_bytes(resume_file::VARIABLE, jobs_file.as_os_str().as_bytes());
    }
    let arguments = vec![call.program.argument(&call.nodes).into()];
    runner::start(hub, Call { program, arguments, variables, user: None, mark: Some(mark) })
}

fn describe_jobs(snapshot: &Snapshot, call: &ProgramCall) -> String {
    let tenants = call.nodes.iter().flat_map(|name| snapshot.tenants(name));
    let jobs: BTreeMap<_, _> = tenants.map(|job| (job.id, &**job)).collect();
    resume_file::contents(&call.nodes, jobs.into_values())
}
