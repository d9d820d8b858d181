//! Keeps the processes that run `job_submit.lua`, and follows edits of its file.
//!
//! One process takes the calls in turn, so that a script's globals last. A call that is slow keeps that
//! process, and those behind it get another.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_lua::{Call, Verdict};
use drover_model::limits::{MAX_LUA_PROCESSES, MAX_LUA_TIME, MAX_SITE_SCRIPT_BYTES};
use drover_model::{ClusterConfig, Digest, Script, Uid};
use drover_wire::lock;
use sha2::{Digest as _, Sha256};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::process::Process;
use crate::hub::{Hub, blocking};

/// How long a call may keep the next waiting.
const TURN: Duration = Duration::from_millis(500);
/// How long a call waits while every process is busy. It is refused before its client gives up.
const QUEUE_PATIENCE: Duration = Duration::from_secs(30);

pub struct Workers {
    seats: Semaphore,
    turn: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

impl Default for Workers {
    fn default() -> Self {
        Self { seats: Semaphore::new(MAX_LUA_PROCESSES), turn: Default::default(), state: Mutex::default() }
    }
}

/// A file's inode, size and time of change.
type Stamp = (u64, u64, i64, i64);

#[derive(Default)]
struct State {
    /// The copy that came with the cluster file, and the last version that worked.
    scripts: Option<(Script, Arc<Script>)>,
    /// Of the version that was last tried.
    stamp: Option<Stamp>,
    idle: Vec<Process>,
}

async fn in_time<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = |_| format!("job_submit.lua was stopped after {} s", MAX_LUA_TIME.as_secs());
    timeout(MAX_LUA_TIME, work).await.map_err(late)?
}

/// Loads the script of a cluster file that is about to be applied. The next call starts afresh.
pub async fn try_script(hub: &Hub, config: &ClusterConfig) -> Result<(), String> {
    if let Some(script) = config.settings.hooks.submit_script.files.first() {
        in_time(Process::start(hub, Arc::new(script.clone()))).await?;
    }
    let mut state = lock(&hub.job_submit.state);
    state.idle.clear();
    state.scripts.iter_mut().for_each(|(_, working)| *working = Arc::new(Script::clone(working)));
    Ok(())
}

pub async fn call(hub: &Hub, call: Call) -> Result<Verdict, String> {
    let workers = &hub.job_submit;
    let busy = |_| format!("job_submit.lua is busy with {MAX_LUA_PROCESSES} other requests; try again");
    let _seat = timeout(QUEUE_PATIENCE, workers.seats.acquire()).await.map_err(busy)?;
    let turn = workers.turn.lock().await;
    let mut work = pin!(in_time(async {
        let mut process = take_process(hub).await?;
        let verdict = process.call(hub, call).await?;
        lock(&workers.state).idle.push(process);
        Ok(verdict)
    }));
    if let Ok(verdict) = timeout(TURN, &mut work).await {
        return verdict;
    }
    drop(turn);
    work.await
}

async fn take_process(hub: &Hub) -> Result<Process, String> {
    let stored = hub.snapshot().config().settings.hooks.submit_script.files.first().cloned();
    let (stored, state) =
        (stored.ok_or("job_submit.lua has just been removed; try again")?, &hub.job_submit.state);
    let path = stored.path.clone();
    let found = blocking(move || fs::metadata(path).ok().filter(fs::Metadata::is_file)).await;
    let stamp = found.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
    let (working, is_edited) = {
        let mut state = lock(state);
        let is_outdated =
            |(known, _): &mut (Script, _)| (&known.path, known.digest) != (&stored.path, stored.digest);
        if state.scripts.take_if(is_outdated).is_some() {
            state.stamp = None;
        }
        let (_, working) = state.scripts.get_or_insert_with(|| (stored.clone(), Arc::new(stored.clone())));
        (working.clone(), std::mem::replace(&mut state.stamp, stamp) != stamp && stamp.is_some())
    };
    if is_edited {
        match load_edit(hub, &working).await {
            Ok(None) => {}
            Ok(Some(process)) => {
                tracing::info!(file = stored.path, "job_submit.lua was read again");
                lock(state).scripts = Some((stored, process.script.clone()));
                return Ok(process);
            }
            Err(error) => {
                tracing::error!(file = stored.path, error, "the previous job_submit.lua stays in use")
            }
        }
    }
    let oldest = {
        let idle = &mut lock(state).idle;
        idle.retain_mut(|process| Arc::ptr_eq(&process.script, &working) && process.lives());
        idle.sort_by_key(|process| std::cmp::Reverse(process.born));
        idle.pop()
    };
    match oldest {
        Some(process) => Ok(process),
        None => Process::start(hub, working).await,
    }
}

/// `None` if its text is the same.
async fn load_edit(hub: &Hub, working: &Script) -> Result<Option<Process>, String> {
    let path = working.path.clone();
    let (script, owner) = blocking(move || read(path)).await.map_err(|error| error.to_string())?;
    if script.digest == working.digest {
        return Ok(None);
    }
    // The path may come from another host, and lead here to a folder that anyone can write.
    if !hub.caller(owner).is_admin {
        return Err(format!(
            "user {owner} owns the file, so an edit counts only after `scontrol reconfigure`"
        ));
    }
    Process::start(hub, Arc::new(script)).await.map(Some)
}

fn read(path: String) -> io::Result<(Script, Uid)> {
    let file = File::open(&path)?;
    let text = drover_blueprint::read_within(&file, MAX_SITE_SCRIPT_BYTES)?;
    let digest = Digest(Sha256::digest(&text).into());
    Ok((Script { path, digest, text: Arc::new(text.into()) }, Uid(file.metadata()?.uid())))
}
