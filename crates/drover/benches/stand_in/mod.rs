//! A node that costs the controller what a real one does, and this host next to nothing. It follows the
//! leader, registers, beats, and dials again when a connection breaks. Its jobs run nothing.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use drover_model::{
    Boot, Exit, GPU, Gid, Gres, Hardware, MiB, NodeLoad, NodeName, Registration, StepId, StepReport,
    StepResult, Topology, Uid,
};
use drover_wire::gateway::GREETING_PATIENCE;
use drover_wire::remote::{Consent, Greeting, Response, STANDING_INTERVAL};
use drover_wire::tls::{Connection, Dialler};
use drover_wire::{FromAgent, Request, ToAgent, frame, now};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// The pauses before dialling again are the agent's.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// One thread does every node's half of the handshakes. With thousands at once, it would time them all out.
static HANDSHAKES: Semaphore = Semaphore::const_new(512);

#[derive(Clone, Copy)]
pub enum News {
    Connected,
    Disconnected,
    Launched(StepId),
    /// The step has ended, and its report is about to be sent.
    Reporting(StepId),
    Acknowledged(StepId),
}

#[derive(Clone)]
pub struct StandIn {
    pub name: NodeName,
    /// With the node's certificate.
    pub dialler: Dialler,
    pub controller: String,
    pub hardware: Hardware,
    /// Whether it also holds the connection on which a host hears who leads.
    pub watches: bool,
}

/// Each step that a node knows, with its report once it has ended.
type Steps = BTreeMap<StepId, Option<StepReport>>;

pub fn hardware(topology: Topology, memory: MiB, gpus: u64) -> Hardware {
    Hardware {
        topology,
        memory,
        tmp_disk: MiB(1024),
        gres: Vec::from_iter((gpus > 0).then(|| Gres { name: GPU.into(), kind: None, count: gpus })),
        gpu_sockets: Vec::new(),
        gpu_setup: Default::default(),
    }
}

impl StandIn {
    /// Boots, and runs until it is dismissed. A step lasts until it is stopped, or comes down `ends`.
    pub async fn live(self, mut ends: UnboundedReceiver<StepId>, tell: impl Fn(News)) {
        tokio::select! {
            () = self.follow_leader(), if self.watches => {}
            () = self.act_as_agent(&mut ends, &tell) => {}
        }
    }

    async fn dial(&self, greeting: impl Fn() -> Greeting) -> Option<(Connection, Response)> {
        let _turn = HANDSHAKES.acquire().await;
        timeout(GREETING_PATIENCE, self.dialler.greet(&self.controller, &greeting())).await.ok()?.ok()
    }

    async fn follow_leader(&self) {
        let (mut interval, mut pause) = (STANDING_INTERVAL, STANDING_INTERVAL / 10);
        loop {
            if let Some((mut leader, first)) = self.dial(|| Greeting::Watch).await {
                let (mut heard, mut has_consented) = (Some(first), false);
                while let Some(Response::Standing(standing)) = heard {
                    interval = standing.interval.unwrap_or(STANDING_INTERVAL);
                    if standing.interval.is_some() && !has_consented {
                        has_consented = frame::send(&mut leader.writer, &Consent {}).await.is_ok();
                    }
                    heard = timeout(3 * interval, leader.reader.next()).await.ok().and_then(|it| it.ok()?);
                }
                pause = interval / 10;
            }
            sleep(pause.mul_f64(1.0 - fastrand::f64() / 2.0)).await;
            pause = (pause * 2).min(interval);
        }
    }

    async fn reach_leader(&self) -> Connection {
        let relay = || Greeting::Relay { uid: Uid::ROOT, gid: Gid(0), clock: now(), user_entry: None };
        let mut pause = FIRST_PAUSE;
        loop {
            if let Some((connection, Response::Ready)) = self.dial(relay).await {
                return connection;
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
            sleep(pause).await;
        }
    }

    async fn act_as_agent(&self, ends: &mut UnboundedReceiver<StepId>, tell: &impl Fn(News)) {
        let (boot, mut steps) = (self.boot(), Steps::new());
        loop {
            let mut connection = self.reach_leader().await;
            let known = steps.keys().copied().collect();
            let own =
                Registration { node: self.name.clone(), instance: None, boot: boot.clone(), steps: known };
            _ = frame::send(&mut connection.writer, &Request::Register(Box::new(own))).await;
            match connection.reader.next().await {
                Ok(Some(ToAgent::Welcome { heartbeat, .. })) => {
                    tell(News::Connected);
                    let ending = obey(connection, heartbeat, &mut steps, ends, tell).await;
                    tell(News::Disconnected);
                    if ending.is_ok() {
                        return;
                    }
                }
                Ok(Some(ToAgent::Dismiss { reason })) => {
                    return eprintln!("{} is dismissed: {reason}", self.name);
                }
                _ => {}
            }
            sleep(FIRST_PAUSE).await;
        }
    }

    fn boot(&self) -> Boot {
        Boot {
            id: format!("{}-{}", self.name, now().0),
            measured: self.hardware.clone(),
            host_name: self.name.to_string(),
            address: "127.0.0.1".into(),
            architecture: "x86_64".into(),
            operating_system: "Linux".into(),
            agent_version: env!("CARGO_PKG_VERSION").into(),
            booted: now(),
            agent_started: now(),
            clock_lag: 0,
            faults: Vec::new(),
        }
    }
}

/// Returns `Ok` once the node is dismissed.
async fn obey(
    Connection { mut reader, mut writer, .. }: Connection,
    heartbeat: Duration,
    steps: &mut Steps,
    ends: &mut UnboundedReceiver<StepId>,
    tell: &impl Fn(News),
) -> io::Result<()> {
    for report in steps.values().flatten() {
        frame::send(&mut writer, &FromAgent::Report(report.clone())).await?;
    }
    let mut beat_at = Instant::now();
    loop {
        let (step, result) = tokio::select! {
            () = sleep_until(beat_at) => {
                beat_at = Instant::now() + heartbeat;
                let load = NodeLoad { hundredths: 0, free_memory: MiB(1) };
                frame::send(&mut writer, &FromAgent::Heartbeat(load)).await?;
                continue;
            }
            Some(step) = ends.recv() => (step, StepResult::Exited(Exit::SUCCESS)),
            order = reader.next() => match order?.ok_or(io::ErrorKind::UnexpectedEof)? {
                ToAgent::Dismiss { .. } => return Ok(()),
                ToAgent::Stop { step, .. } => (step, StepResult::Exited(Exit::Signal(15))),
                ToAgent::Launch(launch) if !steps.contains_key(&launch.step.id) => {
                    steps.insert(launch.step.id, None);
                    tell(News::Launched(launch.step.id));
                    continue;
                }
                ToAgent::Acknowledge(step) if steps.remove(&step).is_some() => {
                    tell(News::Acknowledged(step));
                    continue;
                }
                _ => continue,
            },
        };
        let report = StepReport { step, result, usage: Default::default(), at: now() };
        let report = steps.entry(step).or_default().get_or_insert(report).clone();
        tell(News::Reporting(step));
        frame::send(&mut writer, &FromAgent::Report(report)).await?;
    }
}
