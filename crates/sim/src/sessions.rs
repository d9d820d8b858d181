//! Clients that stay: `salloc` with its allocation, and `srun` with its step.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_engine::{Answer, Caller, Command, Event, StepOrder};
use drover_model::{Changes, Exit, Job, JobId, Phase, Refusal, StepId, StepNumber};

use crate::agent::MachineId;
use crate::calls::Client;
use crate::controller::{Input, Term};
use crate::faults::Mishap;
use crate::world::{Action, World};

#[derive(Default)]
pub struct Sessions {
    /// Allocations whose client lives, with the controller that it has told so.
    held: BTreeMap<JobId, Option<Term>>,
    /// What to do after the next commit that touches a job or its steps.
    watchers: BTreeMap<JobId, Vec<Action>>,
}

impl World<'_> {
    fn watch(&mut self, job: JobId, action: impl FnOnce(&mut World<'_>) + 'static) {
        self.sessions.watchers.entry(job).or_default().push(Box::new(action));
    }

    pub fn wake_watchers(&mut self, changes: &Changes) {
        for run in changes.jobs.keys().chain(changes.steps.keys().map(|step| &step.run)) {
            for action in self.sessions.watchers.remove(&run.job).unwrap_or_default() {
                self.after(Duration::from_millis(1), action);
            }
        }
    }

    pub fn hold_allocation(&mut self, caller: Caller, job: JobId) {
        self.sessions.held.insert(job, None);
        self.leader().into_iter().for_each(|term| self.attach(job, term));
        if self.befalls(Mishap::DeadClient) {
            let life = self.dice.seconds(0..60);
            self.after(life, move |world| world.leave(job));
        }
        self.use_allocation(caller, job);
    }

    pub fn attach_allocations(&mut self, term: Term) {
        for job in self.sessions.held.keys().copied().collect::<Vec<_>>() {
            let delay = self.latency();
            self.after(delay, move |world| world.attach(job, term));
        }
    }

    fn attach(&mut self, job: JobId, term: Term) {
        if let Some(told) = self.sessions.held.get_mut(&job).filter(|told| **told < Some(term)) {
            *told = Some(term);
            self.input(term, Input::Event(Event::ClientAttached(job)));
        }
    }

    fn leave(&mut self, job: JobId) {
        if let Some(Some(term)) = self.sessions.held.remove(&job) {
            self.input(term, Input::Event(Event::ClientLeft(job)));
        }
    }

    fn use_allocation(&mut self, caller: Caller, id: JobId) {
        let Some(job) = self.store.job(id).filter(|_| self.sessions.held.contains_key(&id)).cloned() else {
            return;
        };
        match job.phase {
            Phase::Pending | Phase::Configuring(_) => {
                self.watch(id, move |world| world.use_allocation(caller, id))
            }
            Phase::Completing(..) | Phase::Ended(..) => self.leave(id),
            Phase::Running(_) => {
                self.plan_steps(caller.into(), &job);
                let time = self.dice.seconds(0..90);
                self.after(time, move |world| {
                    if world.sessions.held.contains_key(&id) {
                        let complete = Command::Complete { job: id, exit: Exit::SUCCESS };
                        world.call(caller.into(), complete, move |world, _| world.leave(id));
                    }
                });
            }
        }
    }

    pub fn run_script(&mut self, machine: MachineId, job: &Job) {
        let script = Some((machine, StepId { run: job.run_id(), number: StepNumber::Batch }));
        let caller = Caller { uid: job.owner.uid, is_admin: false };
        self.plan_steps(Client { script, ..caller.into() }, job);
    }

    fn plan_steps(&mut self, client: Client, job: &Job) {
        if !self.dice.percent(self.habits.step_percent) {
            return;
        }
        for _ in 0..self.dice.number(1..4) {
            let (parts, longest) = (self.draw_step(job), self.dice.pick(&[20, 20_000]));
            let delay = self.dice.millis(0..longest);
            self.after(delay, move |world| world.srun(client, parts));
        }
    }

    /// A step that has to wait for room is asked for again whenever its job changes, for as long as it takes.
    fn srun(&mut self, client: Client, parts: Vec<StepOrder>) {
        self.call(client, Command::StartStep(parts.clone()), move |world, outcome| match outcome {
            Some(Ok(Answer::Steps(steps))) if steps.len() > 1 => world.count("heterogeneous steps"),
            Some(Err(Refusal::Busy)) => world.watch(parts[0].job, move |world| {
                world.srun(Client { never_gives_up: true, ..client }, parts)
            }),
            _ => {}
        });
    }
}
