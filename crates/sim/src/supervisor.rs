//! A step's processes on one machine. They go on whatever becomes of the agent.

use std::time::Duration;

use drover_engine::Event;
use drover_model::signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP};
use drover_model::{
    Exit, Job, MiB, OutOfMemory, Step, StepId, StepNumber, StepReport, StepResult, Timestamp, Usage,
};

use crate::agent::{MachineId, Progress};
use crate::checkers::Fact;
use crate::faults::Mishap;
use crate::site::REQUEUE_EXIT;
use crate::world::World;

pub struct Process {
    /// Names the plan for its end. A plan under another serial has been overtaken.
    plan: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Working,
    Paused,
    /// It has had SIGTERM, and gets SIGKILL then.
    Stopping(Timestamp),
    /// It has had SIGKILL, and is yet to be reported.
    Killed,
}

impl World<'_> {
    fn process(&mut self, id: MachineId, step: StepId) -> Option<&mut Process> {
        match self.machines[id].steps.get_mut(&step)? {
            Progress::Running(process) => Some(process),
            Progress::Reported(_) => None,
        }
    }

    pub fn is_running(&mut self, id: MachineId, step: StepId) -> bool {
        self.process(id, step).is_some_and(|process| process.state != State::Killed)
    }

    pub fn start_process(&mut self, id: MachineId, job: &Job, step: &Step) {
        self.count("steps started on a node");
        let machine = &mut self.machines[id];
        machine.steps.insert(step.id, Progress::Running(Process { plan: 0, state: State::Working }));
        let (host, hardware) = (machine.host.clone(), machine.hardware.clone());
        self.witness(Fact::Started { host: &host, hardware: &hardware, job, step });
        let hangs = job.time_limit().duration().is_some_and(|limit| limit.as_secs() <= 300);
        if step.duty.is_some() {
            let fails = self.befalls(Mishap::FailedScript);
            if fails {
                self.harm(id);
            }
            let longest = self.dice.pick(&[50, 10_000]);
            let time = self.dice.millis(0..longest);
            self.plan_end(id, step.id, time, StepResult::Exited(Exit::Code(fails.into())));
        } else if self.befalls(Mishap::NodeFailsStart) {
            self.harm(id);
            self.end_process(id, step.id, StepResult::NotStarted("it cannot fork".into()));
        } else if self.befalls(Mishap::FailedStart) {
            self.plan_end(id, step.id, Duration::ZERO, StepResult::LaunchFailed("no such folder".into()));
        } else if !(hangs && self.dice.percent(30)) {
            self.work(id, step.id);
        }
        if step.id.number == StepNumber::Batch {
            self.run_script(id, job);
        }
    }

    fn work(&mut self, id: MachineId, step: StepId) {
        let longest = self.dice.pick(&[50, 5_000, 30_000, 150_000]);
        let result = match self.dice.number(0..100) {
            0..75 => StepResult::Exited(Exit::SUCCESS),
            75..88 => StepResult::Exited(Exit::Code(1)),
            88..96 => StepResult::Exited(Exit::Code(REQUEUE_EXIT)),
            _ => StepResult::OutOfMemory(Exit::Signal(9), OutOfMemory { limit: MiB(1), peak: MiB(1) }),
        };
        let time = self.dice.millis(0..longest);
        self.plan_end(id, step, time, result);
    }

    fn plan(
        &mut self,
        id: MachineId,
        step: StepId,
        delay: Duration,
        end: impl FnOnce(&mut World<'_>) + 'static,
    ) {
        let plan = self.next_serial();
        self.process(id, step).into_iter().for_each(|process| process.plan = plan);
        self.after(delay, move |world| {
            if world.process(id, step).is_some_and(|process| process.plan == plan) {
                end(world);
            }
        });
    }

    fn plan_end(&mut self, id: MachineId, step: StepId, delay: Duration, result: StepResult) {
        self.plan(id, step, delay, move |world| world.end_process(id, step, result));
    }

    pub fn end_process(&mut self, id: MachineId, step: StepId, result: StepResult) {
        let exit = if let StepResult::Exited(exit) = result { Some(exit) } else { None };
        self.witness_end(id, step, exit);
        self.report(id, step, result);
    }

    fn witness_end(&mut self, id: MachineId, step: StepId, exit: Option<Exit>) {
        let host = self.machines[id].host.clone();
        self.witness(Fact::Ended { host: &host, step, exit });
    }

    pub fn report(&mut self, id: MachineId, step: StepId, result: StepResult) {
        let at = Timestamp(self.now.0 + self.draw_skew());
        let report = StepReport { step, result, usage: Usage::default(), at };
        self.machines[id].steps.insert(step, Progress::Reported(report.clone()));
        self.tell(id, Event::Report { node: self.machines[id].host.node.clone(), report });
    }

    pub fn signal_process(&mut self, id: MachineId, step: StepId, signal: i32) {
        let Some(process) = self.process(id, step) else { return };
        match (signal, process.state) {
            (SIGKILL, _) => self.kill(id, step),
            (SIGSTOP, State::Working) => *process = Process { plan: 0, state: State::Paused },
            (SIGCONT, State::Paused) => {
                process.state = State::Working;
                self.work(id, step);
            }
            (SIGSTOP | SIGTSTP | SIGCONT, _) => {}
            (_, State::Working) if self.dice.percent(50) => {
                let exit = self.dice.pick(&[Exit::SUCCESS, Exit::Signal(signal as u8)]);
                let time = self.dice.seconds(0..3);
                self.plan_end(id, step, time, StepResult::Exited(exit));
            }
            _ => {}
        }
    }

    pub fn stop_process(&mut self, id: MachineId, step: StepId, grace: Duration) {
        let (kill_at, obeys) = (self.now + grace, self.dice.percent(60));
        let Some(process) = self.process(id, step) else { return };
        match process.state {
            _ if grace.is_zero() => self.kill(id, step),
            State::Killed => {}
            State::Stopping(earlier) if earlier <= kill_at => {}
            _ => {
                process.state = State::Stopping(kill_at);
                if obeys {
                    let time = self.dice.up_to(grace / 10);
                    self.plan_end(id, step, time, StepResult::Exited(Exit::Signal(SIGTERM as u8)));
                } else {
                    self.plan(id, step, grace, move |world| world.kill(id, step));
                }
            }
        }
    }

    /// A process does nothing more after SIGKILL, however long it takes to go.
    fn kill(&mut self, id: MachineId, step: StepId) {
        let Some(process) = self.process(id, step).filter(|process| process.state != State::Killed) else {
            return;
        };
        process.state = State::Killed;
        self.witness_end(id, step, None);
        let killed = StepResult::Exited(Exit::Signal(SIGKILL as u8));
        let (time, result) = if self.befalls(Mishap::UnkillableProcess) {
            self.harm(id);
            (self.site.whole.config.settings.unkillable_timeout, StepResult::Unkillable("a task".into()))
        } else if self.befalls(Mishap::HungSupervisor) {
            self.harm(id);
            (self.dice.seconds(60..400), killed)
        } else {
            (self.dice.millis(0..50), killed)
        };
        self.plan_end(id, step, time, result);
    }

    /// Returns the steps that were running, none of which is reported.
    pub fn kill_processes(&mut self, id: MachineId) -> Vec<StepId> {
        let running = self.running_steps(id);
        running.iter().for_each(|&step| self.witness_end(id, step, None));
        running
    }

    pub fn running_steps(&self, id: MachineId) -> Vec<StepId> {
        let steps = self.machines[id].steps.iter();
        steps
            .filter(|(_, progress)| matches!(progress, Progress::Running(_)))
            .map(|(step, _)| *step)
            .collect()
    }
}
