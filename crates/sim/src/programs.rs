//! The site's programs that switch static nodes, and the controller's calls of them, as in
//! `controller/src/programs.rs`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_engine::Event;
use drover_model::{Node, NodeName, Program, ProgramCall, Stage, Timestamp};

use crate::agent::MachineId;
use crate::controller::{Input, Term};
use crate::faults::Mishap;
use crate::trace::note;
use crate::world::World;

#[derive(Default)]
pub struct Programs {
    /// The calls that the controller's host has a record of.
    made: BTreeSet<u64>,
    /// The programs take turns, so that they act on a machine in the order of their calls.
    busy_until: Timestamp,
}

impl Programs {
    /// A call that was made, and is not known to have been, is then made again.
    pub fn move_to_another_host(&mut self) {
        self.made.clear();
    }
}

impl World<'_> {
    pub fn call_program(&mut self, term: Term, call: ProgramCall) {
        self.step_at(term, self.now + Duration::from_millis(1), move |world| {
            // It asks whether it still leads.
            if world.leader() != Some(term) {
                return;
            }
            world.input(term, Input::Event(Event::ProgramStarted(call.serial)));
            if world.programs.made.insert(call.serial) {
                world.run_program(term, call);
            }
        });
    }

    fn run_program(&mut self, term: Term, ProgramCall { program, nodes, .. }: ProgramCall) {
        self.count("runs of power programs");
        note!(self, "{program:?} program runs for {nodes:?}");
        let machines: Vec<_> =
            (0..self.machines.len()).filter(|&id| nodes.contains(&self.machines[id].host.node)).collect();
        machines.iter().for_each(|&id| self.harm(id));
        // Nothing would show that a machine had been left on, so only these two ever fail.
        if matches!(program, Program::Resume | Program::Reboot) && self.befalls(Mishap::FailedProgram) {
            return self.input(term, Input::Event(Event::ProgramFailed { nodes, cause: "it failed".into() }));
        }
        self.programs.busy_until = self.programs.busy_until.max(self.now + self.dice.seconds(0..5));
        self.at(self.programs.busy_until, move |world| {
            for id in machines {
                match (program, world.machines[id].is_on) {
                    (Program::Resume, false) => world.boot(id),
                    (Program::Reboot, true) => world.reboot(id),
                    (Program::Suspend | Program::ResumeFail, true) => world.switch_off(id),
                    _ => {}
                }
            }
        });
    }

    fn boot(&mut self, id: MachineId) {
        let time = if self.befalls(Mishap::SlowBoot) {
            self.dice.seconds(30..400)
        } else {
            self.dice.seconds(3..30)
        };
        self.switch_on(id, time);
    }

    pub fn reboot(&mut self, id: MachineId) {
        self.harm(id);
        self.switch_off(id);
        self.boot(id);
    }

    pub fn machines_on_demand(&self) -> impl Iterator<Item = &NodeName> {
        let on = self.machines.iter().filter(|machine| machine.is_on).map(|machine| &machine.host.node);
        on.filter(|node| self.site.is_on_demand(node))
    }

    /// A node that left the cluster file while it was off comes back as one that is expected to be on.
    pub fn switch_on_by_hand(&mut self) {
        for id in 0..self.machines.len() {
            let machine = &self.machines[id];
            let node = self.store.nodes.get(&machine.host.node);
            let is_expected =
                |node: &Arc<Node>| node.pool.is_none() && !node.on_demand && node.cycle.stage == Stage::On;
            if !machine.is_on && node.is_some_and(is_expected) {
                self.boot(id);
            }
        }
    }
}
