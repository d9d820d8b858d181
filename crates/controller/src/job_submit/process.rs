//! The controller's end of a process that runs `job_submit.lua`.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use drover_engine::Snapshot;
use drover_lua::{Call, Level, PartitionSize, Verdict};
use drover_model::{Owner, PartitionName, Script};
use drover_wire::frame::{self, FrameError, Receiver};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::Child;

use super::worker::{FromWorker, ToWorker};
use crate::hub::Hub;
use crate::runner;

/// So many of the largest jobs still fit in a message.
const JOBS_IN_A_MESSAGE: usize = 16;

pub struct Process {
    pub script: Arc<Script>,
    pub born: Instant,
    child: Child,
    reader: Receiver<OwnedReadHalf>,
    writer: OwnedWriteHalf,
    is_busy: bool,
}

/// An idle one ends by itself, and what its script left running is spared.
impl Drop for Process {
    fn drop(&mut self) {
        if self.is_busy {
            runner::kill(&self.child);
        }
    }
}

impl Process {
    pub async fn start(hub: &Hub, script: Arc<Script>) -> Result<Self, String> {
        let mut process = Self::spawn(hub, script.clone())
            .map_err(|error| format!("job_submit.lua cannot be started: {error}"))?;
        let load = ToWorker::Load { script, cluster: hub.snapshot().config().name.clone() };
        match process.exchange(hub, load, None).await? {
            FromWorker::Loaded(outcome) => outcome.map(|()| process),
            _ => Err("job_submit.lua's process answered out of turn".into()),
        }
    }

    fn spawn(hub: &Hub, script: Arc<Script>) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // This link leads to the running program even if its file has been replaced.
        let (program, arguments) = ("/proc/self/exe".into(), vec!["job-submit".into()]);
        let mut command = runner::command(hub, runner::Call { program, arguments, ..Default::default() })?;
        command.envs(["LUA_PATH", "TZ"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let child = command.arg0("drover").stdin(OwnedFd::from(theirs)).spawn()?;
        let (reader, writer) = UnixStream::from_std(ours)?.into_split();
        Ok(Self {
            script,
            born: Instant::now(),
            child,
            reader: Receiver::new(reader),
            writer,
            is_busy: false,
        })
    }

    pub fn lives(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub async fn call(&mut self, hub: &Hub, call: Call) -> Result<Verdict, String> {
        let owner = call.owner.clone();
        match self.exchange(hub, ToWorker::Call(Box::new(call)), Some(&owner)).await? {
            FromWorker::Verdict(verdict) => Ok(verdict),
            _ => Err("job_submit.lua's process answered out of turn".into()),
        }
    }

    async fn exchange(
        &mut self,
        hub: &Hub,
        order: ToWorker,
        owner: Option<&Owner>,
    ) -> Result<FromWorker, String> {
        self.is_busy = true;
        match self.converse(&hub.snapshot(), order, owner).await {
            Ok(Some(last)) => {
                self.is_busy = false;
                Ok(last)
            }
            Ok(None) | Err(FrameError::Io(_)) => Err("job_submit.lua ended without an answer".into()),
            Err(error) => Err(format!("job_submit.lua could not be asked: {error}")),
        }
    }

    /// Answers the script's questions until it has done.
    async fn converse(
        &mut self,
        snapshot: &Snapshot,
        order: ToWorker,
        owner: Option<&Owner>,
    ) -> Result<Option<FromWorker>, FrameError> {
        frame::send(&mut self.writer, &order).await?;
        while let Some(message) = self.reader.next().await? {
            let answer = match message {
                FromWorker::Loaded(_) | FromWorker::Verdict(_) => return Ok(Some(message)),
                FromWorker::Log(level, text) => {
                    log(level, &text);
                    continue;
                }
                FromWorker::Jobs => self.send_jobs(snapshot).await.map(|()| ToWorker::Jobs(Vec::new()))?,
                FromWorker::Reservations => ToWorker::Reservations(
                    snapshot.reservations(drover_wire::now()).into_iter().map(Into::into).collect(),
                ),
                FromWorker::PartitionSize(name) => ToWorker::PartitionSize(size(snapshot, &name)),
                FromWorker::DefaultQos(account) => {
                    ToWorker::DefaultQos(owner.and_then(|owner| snapshot.default_qos(owner, account)))
                }
                FromWorker::QosPriority(name) => {
                    ToWorker::QosPriority(snapshot.qos_priority(&name).unwrap_or(0))
                }
            };
            frame::send(&mut self.writer, &answer).await?;
        }
        Ok(None)
    }

    async fn send_jobs(&mut self, snapshot: &Snapshot) -> Result<(), FrameError> {
        for some in Vec::from_iter(snapshot.jobs()).chunks(JOBS_IN_A_MESSAGE) {
            let records = ToWorker::Jobs(some.iter().map(|job| super::record(snapshot, job)).collect());
            frame::send(&mut self.writer, &records).await?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

fn log(level: Level, text: &str) {
    match level {
        Level::Error => tracing::error!(text, "job_submit.lua"),
        Level::Info => tracing::info!(text, "job_submit.lua"),
        Level::Debug => tracing::debug!(text, "job_submit.lua"),
    }
}

fn size(snapshot: &Snapshot, name: &PartitionName) -> PartitionSize {
    let nodes = Vec::from_iter(snapshot.partition_nodes(name));
    PartitionSize {
        node_list: drover_slurm::display::node_list(nodes.iter().map(|node| &node.name)),
        nodes: nodes.len() as u32,
        cpus: nodes.iter().map(|node| node.effective_cpus()).fold(0, u32::saturating_add),
    }
}
