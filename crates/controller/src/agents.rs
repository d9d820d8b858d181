//! An agent's connection. Heartbeats end here, and never reach the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use drover_engine::Event;
use drover_model::{Invocation, Job, NodeName, Purpose, Registration, SiteScripts, Step, Uid};
use drover_wire::frame::{self, FrameError};
use drover_wire::{FromAgent, Launch, ToAgent, lock};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, mpsc};

use crate::addresses;
use crate::core::Input;
use crate::hub::Hub;
use crate::serve::{Channel, Reader, Writer};

/// Messages that may wait for one agent. One that falls further behind is hung up on.
const MAX_BACKLOG: usize = 65_536;
/// The connection is given up after half of the node timeout; the engine waits out the rest.
const HEARTBEATS_PER_TIMEOUT: u32 = 6;
const MISSED_HEARTBEATS: u32 = 3;
const NOTICEABLE_SKEW_MS: u64 = 5000;

pub enum Outgoing {
    Welcome,
    Plain(ToAgent),
    /// Put together only as it is written, so that a backlog holds no copies of scripts.
    Launch {
        job: Arc<Job>,
        step: Arc<Step>,
        script: Option<Arc<[u8]>>,
        invocation: Arc<[u8]>,
        user_entry: Option<Arc<[u8]>>,
    },
}

/// The way to one connection, which closes when every clone has been dropped.
#[derive(Clone)]
pub struct AgentLink {
    pub connection: u64,
    /// Boxed, since an idle channel keeps room for 32.
    outbox: mpsc::Sender<Box<Outgoing>>,
    hang_up: Arc<Notify>,
}

impl AgentLink {
    pub fn open() -> (Self, mpsc::Receiver<Box<Outgoing>>) {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        let (outbox, outgoing) = mpsc::channel(MAX_BACKLOG);
        let connection = CONNECTIONS.fetch_add(1, Ordering::Relaxed);
        (Self { connection, outbox, hang_up: Arc::default() }, outgoing)
    }

    pub fn send(&self, message: Outgoing) {
        if self.outbox.try_send(Box::new(message)).is_err() {
            self.hang_up();
        }
    }

    pub fn hang_up(&self) {
        self.hang_up.notify_one();
    }
}

/// `lag` is how many milliseconds the node's clock is behind this one.
pub async fn serve(
    hub: &Hub,
    mut registration: Box<Registration>,
    lag: i64,
    Channel { reader, writer }: Channel,
) {
    // Less than this is only the time that the greeting took.
    let lag = if lag.unsigned_abs() < NOTICEABLE_SKEW_MS { 0 } else { lag };
    if lag != 0 {
        tracing::warn!(
            node = registration.node.as_str(),
            seconds = -(lag / 1000),
            "a node's clock is off, which is allowed for"
        );
    }
    for time in [&mut registration.boot.booted, &mut registration.boot.agent_started] {
        time.0 = time.0.saturating_add(lag);
    }
    registration.boot.clock_lag = lag;
    let (link, outgoing) = AgentLink::open();
    let (node, connection, hang_up) = (registration.node.clone(), link.connection, link.hang_up.clone());
    hub.send(Input::Register { registration, link });
    let mut farewell = Farewell { hub, node: &node, connection, silent_for: Duration::ZERO };
    let ending = tokio::select! {
        ending = listen(hub, &node, connection, lag, reader) => ending.map(|silence| farewell.silent_for = silence),
        ending = speak(hub, &node, outgoing, writer) => ending,
        () = hang_up.notified() => Ok(()),
    };
    let silent_for = farewell.silent_for;
    match ending {
        Ok(()) if !silent_for.is_zero() => {
            tracing::warn!(node = node.as_str(), seconds = silent_for.as_secs_f64(), "a node has gone silent")
        }
        Ok(()) | Err(FrameError::Io(_)) => {}
        Err(error) => {
            tracing::warn!(node = node.as_str(), error = error.to_string(), "dropping an agent's connection")
        }
    }
}

/// The engine hears of the end even when the connection's task is dropped, as it is when its host is revoked.
struct Farewell<'a> {
    hub: &'a Hub,
    node: &'a NodeName,
    connection: u64,
    silent_for: Duration,
}

impl Drop for Farewell<'_> {
    fn drop(&mut self) {
        let Self { hub, node, connection, silent_for } = *self;
        lock(&hub.loads).remove(node);
        let event = Event::Disconnected { node: node.clone(), silent_for };
        hub.send(Input::FromAgent { node: node.clone(), connection, event });
    }
}

pub fn heartbeat(hub: &Hub) -> Duration {
    let timeout = hub.snapshots.borrow().config().settings.node_timeout;
    (timeout / HEARTBEATS_PER_TIMEOUT).clamp(Duration::from_millis(100), Duration::from_secs(10))
}

/// Returns how long the agent had been silent when the connection ended. Silence is counted in
/// intervals that this task has lived through, so a stall of the controller adds at most one.
async fn listen(
    hub: &Hub,
    node: &NodeName,
    connection: u64,
    lag: i64,
    mut reader: Reader,
) -> Result<Duration, FrameError> {
    let mut missed = 0;
    loop {
        let interval = heartbeat(hub);
        let Ok(message) = tokio::time::timeout(interval, reader.next()).await else {
            missed += 1;
            if missed == MISSED_HEARTBEATS {
                return Ok(interval * missed);
            }
            continue;
        };
        missed = 0;
        let event = match message? {
            None => return Ok(Duration::ZERO),
            Some(FromAgent::Heartbeat(load)) => {
                lock(&hub.loads).insert(node.clone(), load);
                continue;
            }
            Some(FromAgent::Report(mut report)) => {
                report.at.0 = report.at.0.saturating_add(lag);
                Event::Report { node: node.clone(), report }
            }
            Some(FromAgent::Answer { ticket, answer }) => {
                hub.questions.answer(node, ticket, answer);
                continue;
            }
            Some(FromAgent::Reclaim) => Event::Reclaim(node.clone()),
        };
        hub.send(Input::FromAgent { node: node.clone(), connection, event });
    }
}

/// The scripts that one connection has last been sent.
#[derive(Default)]
struct Briefing(Option<Box<SiteScripts>>);

impl Briefing {
    /// The site's scripts, unless the agent has them.
    fn news(&mut self, hub: &Hub) -> Option<Box<SiteScripts>> {
        let config = hub.snapshots.borrow().config().clone();
        let scripts = &config.settings.scripts;
        (self.0.as_deref() != Some(scripts)).then(|| self.0.insert(Box::new(scripts.clone())).clone())
    }
}

async fn speak(
    hub: &Hub,
    node: &NodeName,
    mut outgoing: mpsc::Receiver<Box<Outgoing>>,
    mut writer: Writer,
) -> Result<(), FrameError> {
    let mut closing = hub.closing.subscribe();
    let (mut promised, mut briefing) = (None, Briefing::default());
    loop {
        let first = tokio::select! {
            message = outgoing.recv() => match message {
                Some(message) => *message,
                None => return Ok(()),
            },
            () = tokio::time::sleep(promised.unwrap_or_default()), if promised.is_some() => {
                if promised == Some(heartbeat(hub)) {
                    continue;
                }
                Outgoing::Welcome
            }
            _ = closing.wait_for(|closing| *closing) => {
                Outgoing::Plain(ToAgent::Dismiss { reason: "the cluster is shutting down".into() })
            }
        };
        let mut bytes = Vec::new();
        let mut next = Some(first);
        let mut dismissed = false;
        while let Some(message) = next {
            let is_welcome = matches!(message, Outgoing::Welcome);
            let message = match message {
                Outgoing::Welcome => ToAgent::Welcome {
                    heartbeat: *promised.insert(heartbeat(hub)),
                    scripts: briefing.news(hub),
                },
                Outgoing::Plain(message) => message,
                Outgoing::Launch { job, step, script, invocation, user_entry } => {
                    if let scripts @ Some(_) = briefing.news(hub) {
                        let heartbeat = *promised.insert(heartbeat(hub));
                        frame::encode(&mut bytes, &ToAgent::Welcome { heartbeat, scripts })?;
                    }
                    launch(hub, node, job, step, script, &invocation, user_entry.as_deref())?
                }
            };
            dismissed |= matches!(message, ToAgent::Dismiss { .. });
            frame::encode(&mut bytes, &message)?;
            if let Some(check) = is_welcome.then(|| crate::health_checks::first(hub, node)).flatten() {
                frame::encode(&mut bytes, &check)?;
            }
            next = if bytes.len() < 1 << 16 { outgoing.try_recv().ok().map(|it| *it) } else { None };
        }
        writer.write_all(&bytes).await?;
        writer.flush().await?;
        if dismissed {
            // The agent hangs up once it has read that.
            return std::future::pending().await;
        }
    }
}

fn launch(
    hub: &Hub,
    node: &NodeName,
    job: Arc<Job>,
    step: Arc<Step>,
    script: Option<Arc<[u8]>>,
    invocation: &[u8],
    user_entry: Option<&[u8]>,
) -> Result<ToAgent, FrameError> {
    let snapshot = hub.snapshot();
    let config = snapshot.config();
    let node =
        snapshot.node(node).ok_or_else(|| FrameError::Malformed("the node has been removed".into()))?;
    let mut invocation: Invocation = frame::from_bytes(invocation)?;
    if !invocation.limits_chosen {
        invocation.limits.retain(|limit| config.settings.propagated_limits.contains(&limit.resource));
    }
    // An MPI's own launcher serves its ranks itself.
    if step.launcher.as_ref().is_some_and(|launcher| launcher.request.purpose == Purpose::Tasks)
        && let Some(setup) = &mut invocation.tasks
    {
        setup.mpi.get_or_insert(config.settings.default_mpi);
        // `srun` learns of the site's prolog only once it has its step.
        setup.held |= config.settings.step_rules.prolog.is_some();
    }
    Ok(ToAgent::Launch(Box::new(Launch {
        cluster: config.name.clone(),
        components: snapshot.group(&job).filter(|_| job.component.is_some()).cloned().collect(),
        hardware: node.hardware.clone(),
        // The local cloud's machines are made up too.
        emulated: if node.pool.is_some() { config.account().is_none() } else { snapshot.setup().emulate },
        limit_memory: config.settings.track_memory,
        unkillable_timeout: config.settings.unkillable_timeout,
        usage_interval: step.usage_interval(&job, &config.settings),
        oom_kills_step: step.oom_kills_step(&job, &config.settings),
        pam_limits: config.settings.pam_limits,
        // Only root can give a job names of its own.
        addresses: if hub.user == Uid::ROOT { addresses::of_job(&snapshot, &job) } else { Vec::new() },
        user_entry: user_entry.map(frame::from_bytes).transpose()?,
        job,
        step,
        script: script.map(|script| script.to_vec().into()),
        invocation,
        append_output: config.settings.append_output,
    })))
}
