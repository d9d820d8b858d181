//! The machines, the cloud and the site's power programs. None of them ever fails.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_engine::{AgentOrder, CloudOrder, Effect, Engine, Event};
use drover_model::signal::{SIGCONT, SIGSTOP, SIGTERM, SIGTSTP};
use drover_model::{
    Batch, Boot, Exit, Hardware, InstanceId, InstanceState, Inventory, JobId, LaunchKey, MiB, NodeName,
    Program, ProgramCall, Registration, Sighting, StepId, StepReport, StepResult, Timestamp, Topology,
};

use crate::site::{Site, bare};

/// A batch script. It heeds no warning, so it uses all of any grace time.
struct Script {
    node: NodeName,
    progress: Progress,
}

#[derive(Clone, Copy)]
enum Progress {
    EndsAt(Timestamp),
    Stopped { left: Duration },
}

struct Booting {
    ready: Timestamp,
    hardware: Hardware,
    instance: Option<(LaunchKey, InstanceId)>,
}

pub struct World<'a> {
    site: &'a Site,
    static_hardware: BTreeMap<NodeName, Hardware>,
    scripts: BTreeMap<StepId, Script>,
    endings: BTreeSet<(Timestamp, StepId)>,
    booting: BTreeMap<NodeName, Booting>,
    readiness: BTreeSet<(Timestamp, NodeName)>,
    boots: u64,
    /// One that has ended stays until it has been listed.
    instances: BTreeMap<InstanceId, Sighting>,
    is_survey_due: bool,
    /// What the engine is to hear at once.
    news: Vec<Event>,
}

impl<'a> World<'a> {
    pub fn new(site: &'a Site, now: Timestamp) -> Self {
        let unmeasured = bare(Topology::flat(1), MiB(1));
        let nodes = site.config.nodes.iter();
        let mut world = Self {
            site,
            static_hardware: nodes
                .clone()
                .map(|node| (node.name.clone(), node.hardware.over(&unmeasured)))
                .collect(),
            scripts: BTreeMap::new(),
            endings: BTreeSet::new(),
            booting: BTreeMap::new(),
            readiness: BTreeSet::new(),
            boots: 0,
            instances: BTreeMap::new(),
            is_survey_due: false,
            news: Vec::new(),
        };
        nodes.filter(|node| !node.on_demand).for_each(|node| world.switch_on(&node.name, now));
        world
    }

    /// Whether some job is using up its run time.
    pub fn is_working(&self) -> bool {
        !self.endings.is_empty()
    }

    pub fn next_event(&self, now: Timestamp) -> Option<Timestamp> {
        let at_once = (self.is_survey_due || !self.news.is_empty()).then_some(now);
        [at_once, self.endings.first().map(|it| it.0), self.readiness.first().map(|it| it.0)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Tells the engine all that has happened by now.
    pub fn report(&mut self, engine: &mut Engine, now: Timestamp) {
        while let Some(&(_, step)) = self.endings.first().filter(|(at, _)| *at <= now) {
            self.end(step, Exit::SUCCESS, now);
        }
        self.news.drain(..).for_each(|event| engine.event(event, now));
        if std::mem::take(&mut self.is_survey_due) {
            let instances = self.instances.values().cloned().collect();
            engine.event(Event::Inventory(Inventory { instances, began: now, lag: Duration::ZERO }), now);
            self.instances.retain(|_, it| it.state == InstanceState::Live);
        }
        while let Some((_, node)) = self.readiness.first().filter(|(at, _)| *at <= now).cloned() {
            let Some(Booting { hardware, instance, .. }) = self.stop_booting(&node) else { break };
            self.boots += 1;
            let boot = Boot {
                id: self.boots.to_string(),
                measured: hardware,
                host_name: node.to_string(),
                address: String::new(),
                architecture: String::new(),
                operating_system: String::new(),
                agent_version: String::new(),
                booted: now,
                agent_started: now,
                clock_lag: 0,
                faults: Vec::new(),
            };
            // A machine that is no longer wanted is turned away, and then ended.
            let _ = engine.register(Registration { node, instance, boot, steps: Vec::new() }, now);
        }
    }

    pub fn obey(&mut self, effect: Effect, run_time: impl Fn(JobId) -> Duration, now: Timestamp) {
        match effect {
            Effect::Agent(node, AgentOrder::Launch { job, step }) => {
                let ends = now + run_time(job.id);
                self.endings.insert((ends, step.id));
                self.scripts.insert(step.id, Script { node, progress: Progress::EndsAt(ends) });
            }
            Effect::Agent(_, AgentOrder::Signal { step, signal, .. }) => self.signal(step, signal, now),
            Effect::Agent(_, AgentOrder::Stop { step, .. }) => {
                self.end(step, Exit::Signal(SIGTERM as u8), now)
            }
            Effect::Cloud(CloudOrder::Launch(batch)) => self.launch(&batch, now),
            Effect::Cloud(CloudOrder::Terminate { handle, .. }) => {
                handle.key.iter().for_each(|key| _ = self.stop_booting(&key.node));
                self.instances.entry(handle.id).and_modify(|it| it.state = InstanceState::Ended(None));
                self.is_survey_due = true;
            }
            Effect::Program(call) => self.run_program(call, now),
            // A listing tells nothing new unless an instance has ended, and a replay orders no reboot.
            _ => {}
        }
    }

    fn signal(&mut self, step: StepId, signal: i32, now: Timestamp) {
        let Some(script) = self.scripts.get_mut(&step) else { return };
        match (script.progress, signal) {
            (Progress::EndsAt(at), SIGSTOP | SIGTSTP) => {
                self.endings.remove(&(at, step));
                script.progress = Progress::Stopped { left: at.since(now) };
            }
            (Progress::Stopped { left }, SIGCONT) => {
                self.endings.insert((now + left, step));
                script.progress = Progress::EndsAt(now + left);
            }
            _ => {}
        }
    }

    fn end(&mut self, step: StepId, exit: Exit, now: Timestamp) {
        let Some(Script { node, progress }) = self.scripts.remove(&step) else { return };
        if let Progress::EndsAt(at) = progress {
            self.endings.remove(&(at, step));
        }
        let report =
            StepReport { step, result: StepResult::Exited(exit), usage: Default::default(), at: now };
        self.news.push(Event::Report { node, report });
    }

    fn launch(&mut self, batch: &Batch, now: Timestamp) {
        let Some(machine) = self.site.machine(&batch.supply.machine) else { return };
        let mut instances = Vec::new();
        for key in &batch.keys {
            let id = InstanceId::from(key.serial.to_string());
            let instance = Some((key.clone(), id.clone()));
            self.boot(
                &key.node,
                Booting { ready: now + machine.boot_time, hardware: machine.actual.clone(), instance },
            );
            let (batch, key, state) = (Some(batch.id), Some(key.clone()), InstanceState::Live);
            instances.push(Sighting { id, batch, key, zone: None, addresses: Vec::new(), state });
        }
        self.instances.extend(instances.iter().map(|it| (it.id.clone(), it.clone())));
        self.news.push(Event::Launched { batch: batch.id, instances, error: None });
    }

    fn run_program(&mut self, call: ProgramCall, now: Timestamp) {
        self.news.push(Event::ProgramStarted(call.serial));
        for node in call.nodes {
            match call.program {
                Program::Resume | Program::Reboot => self.switch_on(&node, now + self.site.boot_time),
                Program::Suspend | Program::ResumeFail => {
                    self.stop_booting(&node);
                    self.news.push(Event::Disconnected { node, silent_for: Duration::ZERO });
                }
            }
        }
    }

    fn switch_on(&mut self, node: &NodeName, ready: Timestamp) {
        if let Some(hardware) = self.static_hardware.get(node).cloned() {
            self.boot(node, Booting { ready, hardware, instance: None });
        }
    }

    fn boot(&mut self, node: &NodeName, booting: Booting) {
        self.stop_booting(node);
        self.readiness.insert((booting.ready, node.clone()));
        self.booting.insert(node.clone(), booting);
    }

    fn stop_booting(&mut self, node: &NodeName) -> Option<Booting> {
        self.booting.remove(node).inspect(|booting| _ = self.readiness.remove(&(booting.ready, node.clone())))
    }
}
