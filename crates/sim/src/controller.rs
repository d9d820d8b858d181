//! The shell round the engine, as `controller/src/core.rs` and `commit.rs` have it: inputs are taken in
//! batches, batches join the next commit, and nothing is delivered before its commit.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use drover_engine::{AgentOrder, Answer, Caller, CloudOrder, Command, Effect, Engine, Event, Snapshot};
use drover_model::{Changes, Job, JobState, NodeName, ProgramCall, Refusal, Registration, Step, Timestamp};

use crate::calls::Try;
use crate::checkers::Fact;
use crate::cloud::Executor;
use crate::network::{LinkId, ToAgent};
use crate::trace::note;
use crate::users::ROOT;
use crate::world::World;

const SLOW_COMMIT: Duration = Duration::from_secs(1);

/// Each controller that starts takes the next fencing number, and goes by it.
pub type Term = u64;

pub enum Input {
    Command(Try, Caller, Command),
    Event(Event),
    Register(LinkId, Box<Registration>),
    /// It counts only if it comes from the node's current connection.
    FromAgent(LinkId, NodeName, Event),
}

enum Delivery {
    Reply(Try, Result<Answer, Refusal>),
    Welcome(LinkId),
    Agent(LinkId, AgentOrder),
    Cloud(CloudOrder),
    Program(ProgramCall),
}

#[derive(Default)]
struct Batch {
    changes: Changes,
    deliveries: Vec<Delivery>,
    snapshot: Option<Snapshot>,
}

enum Commit {
    InFlight(Batch),
    Durable(Batch),
}

pub struct Controller {
    engine: Engine,
    /// How many milliseconds its host's clock is ahead.
    skew: i64,
    inbox: VecDeque<Input>,
    turn_at: Option<Timestamp>,
    agents: BTreeMap<NodeName, LinkId>,
    /// What the engine has done since the commit in hand began.
    waiting: Batch,
    commit: Option<Commit>,
    commit_began: Timestamp,
    /// The engine has stalled along with a slow commit.
    awaits_commit: bool,
    /// The last state that was committed.
    pub published: Snapshot,
    pub frozen_until: Timestamp,
    pub executor: Executor,
}

impl World<'_> {
    /// The controller that holds the lease, if it lives.
    pub fn leader(&self) -> Option<Term> {
        Some(self.store.fence).filter(|term| self.controllers.contains_key(term))
    }

    pub fn controller(&mut self, term: Term) -> &mut Controller {
        self.controllers.get_mut(&term).expect("only a living controller acts")
    }

    fn clock(&self, term: Term) -> Timestamp {
        Timestamp(self.now.0 + self.controllers[&term].skew)
    }

    pub fn start_controller(&mut self) {
        self.store.fence += 1;
        let (term, skew) = (self.store.fence, self.draw_skew());
        note!(self, "controller {term} starts");
        let now = Timestamp(self.now.0 + skew);
        let settings = self.store.setup.as_ref().map(|setup| setup.config.settings.clone());
        let mut saved = self.store.load(now - Engine::memory_span(&settings.unwrap_or_default()));
        self.tamper.saved(&mut saved);
        let setup = saved.setup.clone().unwrap_or_else(|| self.site.whole.clone());
        let mut engine = Engine::resume(saved, now);
        // A third of the sites are scheduled as a large one is.
        if self.seed.is_multiple_of(3) {
            engine = engine.with_largest_pass(0);
        }
        let published = engine.snapshot();
        let mut configure = Command::Configure(setup);
        self.tamper.command(&mut configure);
        engine.command(ROOT, configure, now).expect("the stored setup is accepted");
        let controller = Controller {
            engine,
            skew,
            inbox: VecDeque::new(),
            turn_at: None,
            agents: BTreeMap::new(),
            waiting: Batch::default(),
            commit: None,
            commit_began: self.now,
            awaits_commit: false,
            published,
            frozen_until: self.now,
            executor: Executor::default(),
        };
        self.controllers.insert(term, controller);
        for node in self.store.nodes.keys().cloned().collect::<Vec<_>>() {
            self.witness(Fact::OutOfTouch(&node));
        }
        self.turn(term);
        self.attach_allocations(term);
        self.follow_leader();
        for action in std::mem::take(&mut self.awaiting_leader) {
            let pause = self.dice.millis(1..500);
            self.after(pause, action);
        }
    }

    /// The process ends. What it had begun may or may not take effect.
    pub fn end_controller(&mut self, term: Term) {
        if !self.controllers.contains_key(&term) {
            return;
        }
        note!(self, "controller {term} ends");
        match self.controller(term).commit.take() {
            Some(Commit::InFlight(batch)) if self.store.fence == term && self.dice.percent(50) => {
                self.count("commits that outlived their controller");
                self.make_durable(&batch.changes);
            }
            Some(Commit::Durable(mut batch)) => {
                batch.deliveries.truncate(self.dice.index(batch.deliveries.len() + 1));
                self.deliver(term, batch);
            }
            _ => {}
        }
        self.controllers.remove(&term);
        self.break_links(term);
        self.break_calls(term);
    }

    /// Ends a controller, and if it led, starts another after `outage`.
    pub fn restart_controller(&mut self, term: Term, outage: Duration) {
        if self.leader() == Some(term) {
            self.after(outage, move |world| world.succeed(term));
        }
        self.end_controller(term);
    }

    /// Starts a controller once the store can be written, unless another has taken over from `term`.
    pub fn succeed(&mut self, term: Term) {
        if self.store.down_until > self.now {
            self.at(self.store.down_until, move |world| world.succeed(term));
        } else if self.store.fence == term {
            self.start_controller();
        }
    }

    /// Has a controller take a step at `time`, if it lives and once it runs. A fault may come first.
    pub fn step_at(&mut self, term: Term, time: Timestamp, step: impl FnOnce(&mut World<'_>) + 'static) {
        self.at(time, move |world| {
            world.maybe_strike_controller(term);
            match world.controllers.get(&term).map(|controller| controller.frozen_until) {
                Some(thaw) if thaw > world.now => {
                    let time = thaw + world.dice.millis(0..5);
                    world.step_at(term, time, step);
                }
                Some(_) => step(world),
                None => {}
            }
        });
    }

    pub fn input(&mut self, term: Term, input: Input) {
        let Some(controller) = self.controllers.get_mut(&term) else { return };
        controller.inbox.push_back(input);
        let soon = self.now + self.dice.millis(0..3);
        self.plan_turn(term, soon);
    }

    fn plan_turn(&mut self, term: Term, time: Timestamp) {
        let controller = self.controller(term);
        if controller.turn_at.is_none_or(|planned| time < planned) {
            controller.turn_at = Some(time);
            self.step_at(term, time, move |world| {
                if world.controller(term).turn_at.take_if(|planned| *planned == time).is_some() {
                    world.turn(term);
                }
            });
        }
    }

    fn turn(&mut self, term: Term) {
        let (now, controller) = (self.now, self.controller(term));
        if controller.commit.is_some() && now.since(controller.commit_began) > SLOW_COMMIT {
            controller.awaits_commit = true;
            return;
        }
        // The engine's thread may run before the sockets' has passed on all that has arrived.
        let waiting = self.controller(term).inbox.len();
        let count = if self.dice.percent(20) { self.dice.index(waiting + 1) } else { waiting };
        for input in self.controller(term).inbox.drain(..count).collect::<Vec<_>>() {
            self.take(term, input);
        }
        self.settle(term);
        let soon = self.now + Duration::from_millis(1);
        let controller = self.controller(term);
        controller.waiting.snapshot = Some(controller.engine.snapshot());
        let timer = controller.engine.next_timer().map(|at| Timestamp(at.0.saturating_sub(controller.skew)));
        let next = if controller.inbox.is_empty() { timer } else { Some(soon) };
        next.into_iter().for_each(|time| self.plan_turn(term, time));
        self.begin_commit(term);
    }

    fn take(&mut self, term: Term, input: Input) {
        let now = self.clock(term);
        match input {
            Input::Command(attempt, caller, mut command) => {
                self.tamper.command(&mut command);
                let controller = self.controller(term);
                let answer = controller.engine.command(caller, command, now);
                controller.waiting.deliveries.push(Delivery::Reply(attempt, answer));
            }
            Input::Event(mut event) => {
                self.tamper.event(&mut event);
                self.controller(term).engine.event(event, now);
            }
            Input::Register(link, registration) => self.register(term, link, *registration),
            Input::FromAgent(link, node, event) if self.controller(term).agents.get(&node) == Some(&link) => {
                if matches!(event, Event::Disconnected { .. }) {
                    note!(self, "controller {term} loses {node}");
                    self.controller(term).agents.remove(&node);
                    self.witness(Fact::OutOfTouch(&node));
                }
                self.take(term, Input::Event(event));
            }
            Input::FromAgent(..) => {}
        }
    }

    fn register(&mut self, term: Term, link: LinkId, mut registration: Registration) {
        // Effects from before this connection must not be sent down it.
        self.settle(term);
        self.tamper.registration(&mut registration);
        let (node, now) = (registration.node.clone(), self.clock(term));
        let controller = self.controller(term);
        let verdict = controller.engine.register(registration, now);
        let delivery = verdict.clone().map_err(AgentOrder::Dismiss);
        let delivery =
            delivery.map_or_else(|order| Delivery::Agent(link, order), |()| Delivery::Welcome(link));
        controller.waiting.deliveries.push(delivery);
        note!(self, "controller {term} registers {node}: {verdict:?}");
        if verdict.is_ok() {
            if let Some(replaced) = self.controller(term).agents.insert(node.clone(), link) {
                self.hang_up_on_agent(replaced, Duration::ZERO);
            }
            self.witness(Fact::OutOfTouch(&node));
            if self.leader() == Some(term) {
                self.witness(Fact::InTouch(&node));
            }
        }
    }

    fn settle(&mut self, term: Term) {
        let (now, tamper) = (self.clock(term), self.tamper);
        let Controller { engine, agents, waiting, .. } = self.controller(term);
        let mut output = engine.settle(now);
        tamper.output(&mut output);
        waiting.changes.absorb(output.changes);
        waiting.deliveries.extend(output.effects.into_iter().filter_map(|effect| match effect {
            Effect::Agent(node, order) => Some(Delivery::Agent(*agents.get(&node)?, order)),
            Effect::Cloud(order) => Some(Delivery::Cloud(order)),
            Effect::Program(call) => Some(Delivery::Program(call)),
        }));
    }

    fn begin_commit(&mut self, term: Term) {
        let controller = self.controller(term);
        if controller.commit.is_some() || controller.waiting.snapshot.is_none() {
            return;
        }
        let batch = std::mem::take(&mut controller.waiting);
        // With nothing to write, nothing checks the fence.
        if batch.changes.is_empty() {
            return self.deliver(term, batch);
        }
        controller.commit = Some(Commit::InFlight(batch));
        self.controller(term).commit_began = self.now;
        let done = self.now + self.commit_time();
        self.step_at(term, done, move |world| world.finish_commit(term));
    }

    fn finish_commit(&mut self, term: Term) {
        if self.store.fence != term {
            self.count("commits that were fenced");
            return self.end_controller(term);
        }
        if self.store.down_until > self.now {
            self.count("commits that failed");
            return self.restart_controller(term, Duration::from_secs(1));
        }
        let Some(Commit::InFlight(batch)) = self.controller(term).commit.take() else { return };
        self.make_durable(&batch.changes);
        self.controller(term).commit = Some(Commit::Durable(batch));
        self.step_at(term, self.now, move |world| {
            if let Some(Commit::Durable(batch)) = world.controller(term).commit.take() {
                world.deliver(term, batch);
            }
            world.begin_commit(term);
            if std::mem::take(&mut world.controller(term).awaits_commit) {
                world.plan_turn(term, world.now);
            }
        });
    }

    fn make_durable(&mut self, changes: &Changes) {
        for job in changes.jobs.values().filter(|job| job.has_ended()) {
            self.count(match job.state() {
                JobState::Completed => "attempts completed",
                JobState::Cancelled => "attempts cancelled",
                JobState::Timeout => "attempts timed out",
                JobState::NodeFail => "attempts lost with a node",
                JobState::Requeued => "attempts requeued",
                JobState::Preempted => "attempts preempted",
                _ => "attempts failed",
            });
            if job.reservation().is_some() {
                self.count("attempts in reservations");
            }
        }
        self.store.commit(changes);
        self.witness(Fact::Committed(changes));
        self.wake_watchers(changes);
    }

    fn deliver(&mut self, term: Term, batch: Batch) {
        batch.snapshot.into_iter().for_each(|snapshot| self.controller(term).published = snapshot);
        for delivery in batch.deliveries {
            match delivery {
                Delivery::Reply(attempt, answer) => self.reply(attempt, answer),
                Delivery::Welcome(link) => self.send_to_agent(link, ToAgent::Welcome),
                // When the agent registers again, the launch is repeated if its step is still wanted.
                Delivery::Agent(link, AgentOrder::Launch { job, step }) if !self.has_payload(&job, &step) => {
                    self.hang_up_on_agent(link, Duration::ZERO)
                }
                Delivery::Agent(link, order) => self.send_to_agent(link, ToAgent::Order(order)),
                Delivery::Cloud(order) => self.order_cloud(term, order),
                Delivery::Program(call) => self.call_program(term, call),
            }
        }
    }

    fn has_payload(&self, job: &Job, step: &Step) -> bool {
        let is_stored = |digest| self.store.blobs.contains_key(&digest);
        match &step.launcher {
            Some(launcher) => is_stored(launcher.invocation),
            None if step.duty.is_some() => true,
            None => job.batch.is_some_and(|batch| is_stored(batch.script) && is_stored(batch.invocation)),
        }
    }
}
