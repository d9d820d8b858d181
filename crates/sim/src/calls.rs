//! Commands on their way to a controller and back. As in `wire/src/client.rs`, one whose connection
//! breaks is sent again if that is safe.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_engine::{Answer, Caller, Command, Recollection};
use drover_model::{JobAction, JobChange, Prerequisite, Refusal, StepId, Timestamp};

use crate::agent::MachineId;
use crate::checkers::Fact;
use crate::controller::{Input, Term};
use crate::faults::Mishap;
use crate::trace::note;
use crate::world::World;

/// A client's wait to connect, for an answer, and then to send again.
const PATIENCE: Duration = Duration::from_secs(10 + 60 + 60);

pub type CallId = usize;
/// `None` if the client gave up.
pub type Outcome = Option<Result<Answer, Refusal>>;
type Sequel = Box<dyn FnOnce(&mut World<'_>, Outcome)>;

/// One sending of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Try {
    call: CallId,
    number: u32,
}

#[derive(Clone, Copy)]
pub struct Client {
    pub caller: Caller,
    /// The script that it is a part of, and ends with.
    pub script: Option<(MachineId, StepId)>,
    /// It waits for as long as the controller is away.
    pub never_gives_up: bool,
}

impl From<Caller> for Client {
    fn from(caller: Caller) -> Self {
        Self { caller, script: None, never_gives_up: false }
    }
}

struct Call {
    client: Client,
    command: Command,
    give_up_at: Timestamp,
    tries: u32,
}

#[derive(Default)]
pub struct Calls {
    all: Vec<Call>,
    /// Those whose client still waits.
    open: BTreeMap<CallId, Sequel>,
    /// The controller that each is connected to.
    connected: BTreeMap<CallId, Term>,
}

impl Calls {
    pub fn open(&self) -> Vec<CallId> {
        self.open.keys().copied().collect()
    }
}

fn can_repeat(command: &Command) -> bool {
    match command {
        Command::Act { action, .. } => {
            !matches!(action, JobAction::Signal { .. } | JobAction::Requeue { .. } | JobAction::Update(_))
        }
        Command::ActOnNodes { .. } | Command::WindDown => false,
        _ => true,
    }
}

impl World<'_> {
    pub fn ask(&mut self, caller: Caller, command: Command) {
        self.call(caller.into(), command, |_, _| {});
    }

    pub fn call(
        &mut self,
        client: Client,
        command: Command,
        then: impl FnOnce(&mut World<'_>, Outcome) + 'static,
    ) {
        let id = self.calls.all.len();
        self.witness(Fact::Asked(id, &command));
        let give_up_at = if client.never_gives_up { Timestamp::MAX } else { self.now + PATIENCE };
        self.calls.all.push(Call { client, command, give_up_at, tries: 0 });
        self.calls.open.insert(id, Box::new(then));
        self.send_call(id);
    }

    fn finish_call(&mut self, id: CallId, outcome: Outcome) {
        self.calls.open.remove(&id).into_iter().for_each(|then| then(self, outcome.clone()));
    }

    fn send_call(&mut self, id: CallId) {
        let Call { client, give_up_at, .. } = self.calls.all[id];
        if give_up_at < self.now
            || client.script.is_some_and(|(machine, step)| !self.is_running(machine, step))
        {
            return self.finish_call(id, None);
        }
        let healed = client.script.map(|(machine, _)| self.machines[machine].cut_until);
        if let Some(healed) = healed.filter(|&healed| healed > self.now) {
            return self.at(healed, move |world| world.send_call(id));
        }
        let Some(term) = self.find_controller(0) else {
            return self.awaiting_leader.push(Box::new(move |world| world.send_call(id)));
        };
        self.calls.all[id].tries += 1;
        let attempt = Try { call: id, number: self.calls.all[id].tries };
        if attempt.number > 1 {
            self.count("calls sent again");
            note!(self, "call {id} is sent again");
        }
        self.calls.connected.insert(id, term);
        // The request may arrive all the same, and even after the one that repeats it.
        let breaks = self.befalls(Mishap::BrokenCall);
        if breaks {
            let delay = self.dice.millis(0..8);
            self.after(delay, move |world| world.break_call(attempt));
        }
        if !breaks || self.dice.percent(70) {
            let latency = self.latency();
            self.after(latency, move |world| world.receive_call(term, attempt));
        }
    }

    fn receive_call(&mut self, term: Term, attempt: Try) {
        if !self.controllers.contains_key(&term) {
            return;
        }
        let call = &self.calls.all[attempt.call];
        let mut command = call.command.clone();
        match &mut command {
            Command::Submit { submission, recalled, .. } => {
                self.recollect(term, submission.dependencies.conditions.iter().map(|it| it.on), recalled)
            }
            Command::Act { action: JobAction::Update(changes), recalled, .. } => {
                for change in changes {
                    if let JobChange::Dependencies(dependencies) = change {
                        self.recollect(term, dependencies.conditions.iter().map(|it| it.on), recalled);
                    }
                }
            }
            _ => {}
        }
        self.input(term, Input::Command(attempt, call.client.caller, command));
    }

    fn recollect(&self, term: Term, needs: impl Iterator<Item = Prerequisite>, recalled: &mut Recollection) {
        let snapshot = &self.controllers[&term].published;
        for need in needs {
            let Prerequisite::Job { target, .. } = need else { continue };
            let id = target.id();
            let ended = if snapshot.knows(id) { snapshot.recall(id) } else { self.store.recall(id) };
            recalled.extend(ended.map(|ended| (id, ended)));
        }
    }

    /// Closes the try's connection, and says whether it was open.
    fn disconnect(&mut self, attempt: Try) -> bool {
        self.calls.all[attempt.call].tries == attempt.number
            && self.calls.connected.remove(&attempt.call).is_some()
    }

    pub fn reply(&mut self, attempt: Try, answer: Result<Answer, Refusal>) {
        let command = self.calls.all[attempt.call].command.clone();
        self.witness(Fact::Answered(attempt.call, &command, &answer));
        let latency = self.latency();
        self.after(latency, move |world| {
            if world.disconnect(attempt) {
                world.finish_call(attempt.call, Some(answer));
            }
        });
    }

    fn break_call(&mut self, attempt: Try) {
        if !self.disconnect(attempt) {
            return;
        }
        if can_repeat(&self.calls.all[attempt.call].command) {
            let longest = self.dice.pick(&[250, 250, 10_000]);
            let pause = self.dice.millis(5..longest);
            self.after(pause, move |world| world.send_call(attempt.call));
        } else {
            self.finish_call(attempt.call, None);
        }
    }

    pub fn break_calls(&mut self, term: Term) {
        let calls = self.calls.connected.iter().filter(|(_, to)| **to == term);
        for call in calls.map(|(call, _)| *call).collect::<Vec<_>>() {
            self.break_call(Try { call, number: self.calls.all[call].tries });
        }
    }
}
