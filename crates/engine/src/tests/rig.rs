//! Plays the controller, store, agents and cloud round an engine, and checks every commit and launch.

mod checks;
mod cloud;
mod commands;
mod scontrol;
mod site;
mod store;
mod world;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

pub use cloud::CloudFault;
pub use commands::*;
pub use drover_model::*;
pub use site::*;

use crate::{Answer, Caller, Command, Effect, Engine, Event};

/// More turns than any test needs at one instant, unless the engine and the world are in a loop.
const MAX_TURNS: usize = 500;

pub struct Rig {
    pub engine: Engine,
    pub now: Timestamp,
    pub store: store::Store,
    pub machines: BTreeMap<LaunchKey, world::Machine>,
    catalogue: BTreeMap<MachineName, LocalMachine>,
    /// Events on their way to the engine.
    pub inbox: VecDeque<Event>,
    /// Inputs pile up with no `settle` between them, until time passes.
    pub batching: bool,
    /// Steps that are told to stop go on until they exit.
    pub slow_to_die: bool,
    /// The nodes that heard an order to stop a step with no grace.
    pub kills: Vec<String>,
    pub cloud_fault: CloudFault,
    pub launches: BTreeMap<LaunchKey, MachineName>,
    pub refused_launches: Vec<Timestamp>,
    pub cloud: cloud::Cloud,
    pub signals: Vec<(StepNumber, i32)>,
    /// What the site's programs were run for, such as `Resume c[1-2]`.
    pub calls: Vec<String>,
    started: BTreeSet<(StepId, NodeName)>,
    requests: u128,
}

impl Rig {
    /// The same on a real cloud, which has the file's machine types in zones `a` and `b`.
    pub fn remote(config: ClusterConfig) -> Self {
        let mut rig = Self::new(ClusterConfig { name: config.name.clone(), ..ClusterConfig::default() });
        rig.cloud.is_remote = true;
        rig.configure(config).unwrap();
        rig
    }

    /// A running cluster whose static nodes have registered.
    pub fn new(config: ClusterConfig) -> Self {
        let now = Timestamp::from_seconds(1_800_000_000);
        let mut rig = Self {
            engine: Engine::resume(Saved::default(), now),
            now,
            store: store::Store::default(),
            machines: BTreeMap::new(),
            catalogue: BTreeMap::new(),
            inbox: VecDeque::new(),
            batching: false,
            slow_to_die: false,
            kills: Vec::new(),
            cloud_fault: CloudFault::None,
            launches: BTreeMap::new(),
            refused_launches: Vec::new(),
            cloud: Default::default(),
            signals: Vec::new(),
            calls: Vec::new(),
            started: BTreeSet::new(),
            requests: 0,
        };
        rig.configure(config).unwrap();
        rig
    }

    pub fn configure(&mut self, config: ClusterConfig) -> Result<(), Refusal> {
        let machines = match &config.cloud {
            Some(Cloud::Local { machines }) => machines.clone(),
            _ => BTreeMap::new(),
        };
        let setup = self.cloud.setup(config);
        self.engine.command(ROOT, Command::Configure(setup.clone()), self.now)?;
        self.catalogue.extend(machines);
        self.plug_in(&setup.config);
        self.flush();
        Ok(())
    }

    pub fn command(&mut self, caller: Caller, command: Command) -> Result<Answer, Refusal> {
        let answer = self.engine.command(caller, command, self.now);
        self.settle();
        answer
    }

    pub fn event(&mut self, event: Event) {
        self.inbox.push_back(event);
        self.settle();
    }

    pub fn settle(&mut self) {
        if !self.batching {
            self.flush();
        }
    }

    /// Runs until nothing more happens at this instant.
    pub fn flush(&mut self) {
        for _ in 0..MAX_TURNS {
            self.inbox.drain(..).for_each(|event| self.engine.event(event, self.now));
            for effect in self.commit() {
                match effect {
                    Effect::Agent(node, order) => self.agent_obeys(&node, order),
                    Effect::Cloud(order) => self.cloud_obeys(order),
                    Effect::Program(call) => {
                        self.calls.push(format!("{:?} {}", call.program, call.program.argument(&call.nodes)));
                        self.inbox.push_back(Event::ProgramStarted(call.serial));
                    }
                }
            }
            if self.inbox.is_empty() {
                let is_due = |at| at <= self.now;
                let caller = self.machines.iter().find(|(_, machine)| machine.calls_at.is_some_and(is_due));
                let Some(key) = caller.map(|(key, _)| key.clone()) else { return };
                self.call_controller(&key);
            }
        }
        let last_calls = Vec::from_iter(self.cloud.calls.iter().rev().take(3));
        panic!(
            "the cluster never comes to rest: {} on {}, after {last_calls:?}",
            self.states(),
            self.powers()
        );
    }

    fn commit(&mut self) -> Vec<Effect> {
        let output = self.engine.settle(self.now);
        if !output.changes.is_empty() {
            self.store.commit(output.changes);
            self.check_commit();
        }
        output.effects
    }

    /// Lets time pass, waking the engine whenever it asks.
    pub fn sleep(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        self.flush();
        while self.now < end {
            let calls = self.machines.values().filter_map(|machine| machine.calls_at);
            let next = calls.chain(self.engine.next_timer()).fold(end, Timestamp::min);
            assert!(next > self.now, "a timer that was due did not fire");
            self.now = next;
            self.flush();
        }
    }

    /// The controller dies between a commit and its effects, and another starts so much later.
    pub fn crash(&mut self, seconds: u64) {
        self.commit();
        self.inbox.clear();
        self.now = self.now + Duration::from_secs(seconds);
        self.engine = Engine::resume(self.store.load(self.now), self.now);
        for machine in self.machines.values_mut().filter(|machine| machine.connected) {
            (machine.connected, machine.calls_at) = (false, Some(self.now));
        }
        let allocations = self.store.latest().filter(|job| job.batch.is_none());
        self.inbox.extend(allocations.map(|job| Event::ClientAttached(job.id)));
    }

    /// The agents that were connected come back one at a time.
    pub fn restart(&mut self) {
        self.crash(0);
        self.flush();
    }
}
