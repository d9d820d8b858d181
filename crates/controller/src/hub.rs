//! What the controller's threads and tasks share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};

use drover_engine::{Answer, Caller, Command, Snapshot};
use drover_model::{JobId, NodeLoad, NodeName, Refusal, Timestamp, Uid};
use drover_store::Location;
use drover_wire::{ClusterDir, lock};
use tokio::sync::{Notify, Semaphore, oneshot, watch};

use crate::cloud::Clouds;
use crate::core::Input;
use crate::hosts::Hosts;
use crate::lead::Lead;
use crate::programs::Programs;
use crate::questions::Questions;
use crate::quota::Quotas;
use crate::users::Users;

/// Commands that may be waiting for the engine or for their commit.
const MAX_COMMANDS: usize = 1024;

pub struct Hub {
    pub dir: ClusterDir,
    /// Drover's own.
    pub binary: std::path::PathBuf,
    pub database: Location,
    pub lead: Arc<Lead>,
    /// `None` if the controller listens for no other host.
    pub hosts: Option<Arc<Hosts>>,
    pub clouds: Clouds,
    pub quotas: Mutex<Quotas>,
    pub buckets: Mutex<drover_wire::rate::Buckets<crate::quota::Payer>>,
    /// Of the nodes that are connected. It changes too often to be part of the state.
    pub loads: Mutex<HashMap<NodeName, NodeLoad>>,
    /// Held from reading the setup until its successor is durable.
    pub changing_setup: tokio::sync::Mutex<()>,
    /// Held while the history is summed, purged or loaded.
    pub archiving: tokio::sync::Mutex<()>,
    pub user: Uid,
    pub started: Timestamp,
    pub users: Users,
    pub reads: crate::reads::Reads,
    pub questions: Questions,
    pub programs: Programs,
    pub meter: crate::statistics::Meter,
    pub tokens: crate::tokens::Tokens,
    pub trend: Mutex<drover_model::Trend>,
    pub job_submit: crate::job_submit::Workers,
    pub notices: crate::notices::Arrivals,
    /// The last state that was committed.
    pub snapshots: watch::Sender<Arc<Snapshot>>,
    /// Its settings for HTTP, so that whoever waits for those does not wake at each commit.
    pub api: watch::Sender<drover_model::ApiSettings>,
    /// While the store cannot be written: the refusal for the commands that the failed commit held.
    pub store_fault: watch::Sender<Option<Refusal>>,
    /// Set once local agents are to end.
    pub closing: watch::Sender<bool>,
    /// Someone has asked for the cluster to be shut down.
    pub shutdown: Notify,
    inputs: mpsc::Sender<Input>,
    commands: Semaphore,
    watched_jobs: Mutex<HashMap<JobId, watch::Sender<()>>>,
}

impl Hub {
    pub fn new(
        (dir, binary): (ClusterDir, std::path::PathBuf),
        database: Location,
        lead: Arc<Lead>,
        hosts: Option<Arc<Hosts>>,
        clouds: Clouds,
        snapshot: Snapshot,
        inputs: mpsc::Sender<Input>,
    ) -> Self {
        Self {
            dir,
            binary,
            database,
            lead,
            hosts,
            clouds,
            quotas: Mutex::default(),
            changing_setup: Default::default(),
            archiving: Default::default(),
            user: Uid(nix::unistd::geteuid().as_raw()),
            started: drover_wire::now(),
            users: Users::default(),
            questions: Questions::default(),
            programs: Programs::default(),
            meter: crate::statistics::Meter::new(drover_wire::now()),
            tokens: Default::default(),
            trend: Mutex::default(),
            job_submit: Default::default(),
            notices: Default::default(),
            api: watch::Sender::new(snapshot.config().settings.api.clone()),
            snapshots: watch::Sender::new(Arc::new(snapshot)),
            store_fault: watch::Sender::new(None),
            closing: watch::Sender::new(false),
            shutdown: Notify::new(),
            inputs,
            commands: Semaphore::new(MAX_COMMANDS),
            reads: Default::default(),
            loads: Mutex::default(),
            buckets: Mutex::default(),
            watched_jobs: Mutex::default(),
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    pub fn caller(&self, uid: Uid) -> Caller {
        Caller { uid, is_admin: uid == Uid::ROOT || uid == self.user }
    }

    pub fn send(&self, input: Input) {
        // The engine's thread ends only with the process.
        let _ = self.inputs.send(input);
    }

    /// Answers once the command's changes are durable.
    pub async fn command(&self, caller: Caller, command: Command) -> Result<Answer, Refusal> {
        let _turn = self.commands.acquire().await;
        let ((reply, answer), came_late) = (oneshot::channel(), self.store_fault.borrow().is_some());
        self.send(Input::Command { caller, command, reply });
        answer.await.unwrap_or_else(|_| match self.store_fault.borrow().clone() {
            Some(Refusal::InDoubt(cause)) if came_late => Err(Refusal::StoreFailed(cause)),
            fault => Err(fault.unwrap_or_else(|| Refusal::StoreFailed("a write failed".into()))),
        })
    }

    /// Those that wait for the engine or for their commit.
    pub fn commands_in_hand(&self) -> u64 {
        (MAX_COMMANDS - self.commands.available_permits()) as u64
    }

    /// A further connection that writes, for what is kept beside the engine's state. It blocks.
    pub fn open_store(&self) -> drover_store::Result<drover_store::Store> {
        Ok(drover_store::Store::open_unmigrated(self.database.clone())?.fenced(self.lead.fence))
    }

    /// Subscribe, then look at the snapshot, then wait: that way no change is missed.
    pub fn watch_job(&self, job: JobId) -> JobWatch<'_> {
        let changes = lock(&self.watched_jobs).entry(job).or_default().subscribe();
        JobWatch { hub: self, job, changes: Some(changes) }
    }

    pub fn announce(&self, jobs: impl Iterator<Item = JobId>) {
        let watched = lock(&self.watched_jobs);
        jobs.filter_map(|job| watched.get(&job)).for_each(|watchers| watchers.send_replace(()));
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// Tells of each commit that touches a job, its steps, or the tasks of its array.
pub struct JobWatch<'a> {
    hub: &'a Hub,
    job: JobId,
    /// Only `drop` takes it.
    changes: Option<watch::Receiver<()>>,
}

impl JobWatch<'_> {
    pub async fn changed(&mut self) {
        // The sender stays while this receiver does.
        if let Some(changes) = &mut self.changes {
            let _ = changes.changed().await;
        }
    }
}

impl Drop for JobWatch<'_> {
    fn drop(&mut self) {
        let mut watched = lock(&self.hub.watched_jobs);
        // Under the lock, or two threads could each leave the entry to the other.
        self.changes = None;
        if watched.get(&self.job).is_some_and(watch::Sender::is_closed) {
            watched.remove(&self.job);
        }
    }
}
