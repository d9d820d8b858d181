//! The engine's thread: inputs in, batches out to the commit thread.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use drover_engine::{Answer, Caller, CloudOrder, Command, Effect, Engine, Event};
use drover_model::{Changes, NodeName, Refusal, Registration};
use drover_store::Store;
use drover_wire::{ToAgent, now};
use tokio::sync::{mpsc::UnboundedSender, oneshot};

use crate::agents::AgentLink;
use crate::commit::{Batch, Committer, Delivery, Pace};
use crate::hub::Hub;

/// Batches that the engine may be ahead of the disk.
const MAX_BATCHES: usize = 256;
/// Inputs that one batch takes in before the scheduler gets its turn.
const MAX_INPUTS: usize = 512;
/// Also bounds how long a change of the wall clock goes unnoticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

pub enum Input {
    Command {
        caller: Caller,
        command: Command,
        reply: oneshot::Sender<Result<Answer, Refusal>>,
    },
    Event(Event),
    Register {
        registration: Box<Registration>,
        link: AgentLink,
    },
    /// An event that counts only if it comes from the node's current connection.
    FromAgent {
        node: NodeName,
        connection: u64,
        event: Event,
    },
    /// A message that changes no state. It follows all that the engine has already sent.
    Relay {
        node: NodeName,
        message: Box<ToAgent>,
    },
    CommitFailed,
}

pub fn resume(store: &Store) -> drover_store::Result<Engine> {
    let settings = store.setup()?.map(|setup| setup.config.settings.clone()).unwrap_or_default();
    let saved = store.load(now() - Engine::memory_span(&settings))?;
    Ok(Engine::resume(saved, now()).in_zone(jiff::tz::TimeZone::system()))
}

/// Runs for the life of the process. When a commit fails, all that was not durable is thrown
/// away, as in a crash, and the engine resumes from the store once that can be written again.
pub fn run(
    hub: &Hub,
    mut store: Store,
    mut engine: Engine,
    inputs: &mpsc::Receiver<Input>,
    cloud: &UnboundedSender<CloudOrder>,
) {
    loop {
        let ((batches, queue), pace) = (mpsc::sync_channel(MAX_BATCHES), Pace::default());
        std::thread::scope(|scope| {
            scope.spawn(|| Committer::new(hub, &mut store, cloud).run(queue, &pace));
            Core {
                meter: &hub.meter,
                engine,
                agents: HashMap::new(),
                changes: Changes::default(),
                deliveries: Vec::new(),
            }
            .run(inputs, batches, &pace);
        });
        engine = loop {
            // Dropping an input refuses its command, or hangs up on its agent.
            let retry = Instant::now() + PROBE_INTERVAL;
            while retry
                .checked_duration_since(Instant::now())
                .is_some_and(|left| inputs.recv_timeout(left).is_ok())
            {}
            if let Ok(engine) = store.probe().and_then(|()| resume(&store)) {
                break engine;
            }
        };
        tracing::info!("the state can be written again");
        engine.event(Event::Controller(drover_model::TriggerEvent::StoreMended), now());
        hub.store_fault.send_replace(None);
    }
}

struct Core<'a> {
    meter: &'a crate::statistics::Meter,
    engine: Engine,
    agents: HashMap<NodeName, AgentLink>,
    changes: Changes,
    deliveries: Vec<Delivery>,
}

impl Core<'_> {
    /// Returns when a commit has failed.
    fn run(mut self, inputs: &mpsc::Receiver<Input>, batches: mpsc::SyncSender<Batch>, pace: &Pace) {
        loop {
            self.settle();
            let (changes, deliveries) =
                (std::mem::take(&mut self.changes), std::mem::take(&mut self.deliveries));
            if batches.send(Batch { changes, deliveries, snapshot: self.engine.snapshot() }).is_err() {
                return;
            }
            let sleep =
                self.engine.next_timer().map_or(LONGEST_SLEEP, |at| at.since(now()).min(LONGEST_SLEEP));
            let first = inputs.recv_timeout(sleep);
            pace.await_slow_commit();
            let Ok(first) = first else { continue };
            for input in std::iter::once(first).chain(inputs.try_iter().take(MAX_INPUTS)) {
                if matches!(input, Input::CommitFailed) {
                    return;
                }
                self.take(input);
            }
        }
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Command { caller, command, reply } => {
                let answer = self.engine.command(caller, command, now());
                self.deliveries.push(Delivery::Reply(reply, answer));
            }
            Input::Event(event) => self.engine.event(event, now()),
            Input::Register { registration, link } => {
                // Effects from before this connection must not be sent down it.
                self.settle();
                let node = registration.node.clone();
                match self.engine.register(*registration, now()) {
                    Ok(()) => {
                        self.deliveries.push(Delivery::Welcome(link.clone()));
                        self.agents.insert(node, link).inspect(AgentLink::hang_up);
                    }
                    Err(reason) => self
                        .deliveries
                        .push(Delivery::Agent(link, drover_engine::AgentOrder::Dismiss(reason))),
                }
            }
            Input::FromAgent { node, connection, event } => {
                if self.agents.get(&node).is_some_and(|link| link.connection == connection) {
                    if matches!(event, Event::Disconnected { .. }) {
                        self.agents.remove(&node);
                    }
                    self.engine.event(event, now());
                }
            }
            Input::Relay { node, message } => {
                self.deliveries
                    .extend(self.agents.get(&node).map(|link| Delivery::Relay(link.clone(), message)));
            }
            Input::CommitFailed => {}
        }
    }

    fn settle(&mut self) {
        let (at, began) = (now(), Instant::now());
        let output = self.engine.settle(at);
        self.meter.settled(self.engine.take_activity(), began.elapsed(), at);
        self.changes.absorb(output.changes);
        self.deliveries.extend(output.effects.into_iter().filter_map(|effect| match effect {
            Effect::Agent(node, order) => Some(Delivery::Agent(self.agents.get(&node)?.clone(), order)),
            Effect::Cloud(order) => Some(Delivery::Cloud(order)),
            Effect::Program(call) => Some(Delivery::Program(call)),
        }));
    }
}
