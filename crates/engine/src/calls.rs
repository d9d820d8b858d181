//! Calls of the site's power programs: which nodes go together, how fast, and that none is lost.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use drover_model::hostlist::natural_order;
use drover_model::limits::MAX_PROGRAM_ARGUMENT_BYTES;
use drover_model::{Node, NodeName, Program, ProgramCall, Stage, Timestamp};

use crate::timers::Timer;
use crate::{Effect, Engine};

const MINUTE: Duration = Duration::from_secs(60);

/// The nodes that wait for a call. Reviews of the nodes fill this again after a restart.
#[derive(Default)]
pub struct Calls {
    to_resume: Line,
    to_suspend: Line,
    failed: Vec<NodeName>,
    to_reboot: Vec<NodeName>,
    last: Option<Timestamp>,
    /// Something has happened that may let a waiting node go.
    pub are_due: bool,
}

#[derive(Default)]
struct Line {
    nodes: BTreeSet<NodeName>,
    /// When each node of the last minute went.
    gone: VecDeque<Timestamp>,
}

impl Line {
    /// Takes as many of `ready` as the rate allows. Also returns when the next of the rest may go.
    fn admit(
        &mut self,
        mut ready: Vec<NodeName>,
        rate: u32,
        now: Timestamp,
    ) -> (Vec<NodeName>, Option<Timestamp>) {
        self.gone.drain(..self.gone.partition_point(|&at| at + MINUTE <= now));
        let room = if rate == 0 { usize::MAX } else { (rate as usize).saturating_sub(self.gone.len()) };
        let some_wait = ready.len() > room;
        ready.truncate(room);
        for name in &ready {
            self.nodes.remove(name);
            self.gone.push_back(now);
        }
        (ready, self.gone.front().filter(|_| some_wait).map(|&first| first + MINUTE))
    }
}

impl Calls {
    pub fn withdraw(&mut self, name: &NodeName) {
        self.to_resume.nodes.remove(name);
        self.to_suspend.nodes.remove(name);
        // Another node's change may free one that a count had kept up.
        self.are_due |= !self.to_suspend.nodes.is_empty();
    }

    pub fn resume(&mut self, name: &NodeName) {
        self.are_due |= self.to_resume.nodes.insert(name.clone());
    }

    pub fn suspend(&mut self, name: &NodeName) {
        self.are_due |= self.to_suspend.nodes.insert(name.clone());
    }

    pub fn report_failure(&mut self, name: &NodeName) {
        self.failed.push(name.clone());
        self.are_due = true;
    }

    pub fn reboot(&mut self, name: &NodeName) {
        self.to_reboot.push(name.clone());
        self.are_due = true;
    }
}

impl Engine {
    /// Repeats the calls that the last controller may not have made. Its successor knows those that it did.
    pub(crate) fn resume_calls(&mut self) {
        self.output.effects.extend(self.state.fleet.calls.iter().cloned().map(Effect::Program));
    }

    pub(crate) fn program_started(&mut self, serial: u64) {
        if let Some(at) = self.state.fleet.calls.iter().position(|call| call.serial == serial) {
            let (call, now) = (Arc::make_mut(&mut self.state.fleet).calls.remove(at), self.now);
            self.save_fleet();
            // A node's time counts from now, however long the call has had to wait.
            for name in &call.nodes {
                self.edit_node(name, |node| match (call.program, &mut node.cycle.stage) {
                    (Program::Resume, Stage::PoweringUp(since))
                    | (Program::Suspend, Stage::PoweringDown(since)) => *since = now,
                    _ => {}
                });
            }
        }
    }

    pub(crate) fn program_failed(&mut self, nodes: &[NodeName], cause: &str) {
        nodes
            .iter()
            .for_each(|name| self.edit_node(name, |node| node.cycle.trouble = Some(cause.to_owned())));
    }

    /// Makes the calls that are due, and says whether there may have been any. It comes after the
    /// scheduler, so that waiting jobs get their chance at a node first, and a job's nodes go in one call.
    pub(crate) fn call_programs(&mut self) -> bool {
        if !std::mem::take(&mut self.calls.are_due) {
            return false;
        }
        let (failed, to_reboot) =
            (std::mem::take(&mut self.calls.failed), std::mem::take(&mut self.calls.to_reboot));
        self.call(Program::ResumeFail, failed);
        self.call(Program::Reboot, to_reboot);

        let (config, is_closing) = (self.state.config().clone(), self.state.winding_down);
        let settings = &config.settings.power_saving;
        let rested = self.calls.last.map(|last| last + settings.min_interval);
        if let Some(at) = rested.filter(|&at| at > self.now && !is_closing) {
            self.timers.set(Timer::Calls, Some(at));
            return true;
        }
        let wanted = if is_closing { Vec::new() } else { self.in_order_of_jobs() };
        let (resumed, resume_at) = self.calls.to_resume.admit(wanted, settings.resume_rate, self.now);
        let (spare, rate) = (self.spare_nodes(), if is_closing { 0 } else { settings.suspend_rate });
        let (suspended, suspend_at) = self.calls.to_suspend.admit(spare, rate, self.now);
        self.timers.set(Timer::Calls, resume_at.into_iter().chain(suspend_at).min());
        if !resumed.is_empty() || !suspended.is_empty() {
            self.calls.last = Some(self.now);
        }
        resumed.iter().for_each(|name| self.begin_powering_up(name));
        suspended.iter().for_each(|name| self.begin_powering_down(name));
        self.call(Program::Resume, resumed);
        self.call(Program::Suspend, suspended);
        true
    }

    /// The nodes to resume, so ordered that a limit on the rate completes one job before it begins the next.
    fn in_order_of_jobs(&self) -> Vec<NodeName> {
        let mut nodes: Vec<_> = self.calls.to_resume.nodes.iter().cloned().collect();
        nodes
            .sort_by_cached_key(|name| (self.jobs_on(name).into_iter().min(), self.state.cluster.find(name)));
        nodes
    }

    /// The nodes to suspend that no job has since taken, less those that a count keeps up.
    fn spare_nodes(&self) -> Vec<NodeName> {
        let waiting = self.calls.to_suspend.nodes.iter().filter(|name| self.is_idle(name));
        let mut nodes: Vec<&Arc<Node>> = waiting.filter_map(|name| self.state.node(name)).collect();
        // The first nodes of a set are the ones to stay.
        nodes.sort_by_key(|node| std::cmp::Reverse(self.state.cluster.find(&node.name)));
        let is_forced =
            |node: &Node| self.state.winding_down || node.retiring || node.cycle.is_to_power_down();
        let counts = |node: &Node| {
            matches!(node.cycle.stage, Stage::On | Stage::PoweringUp(_))
                && !node.is_withheld()
                && !is_forced(node)
        };
        let sets = self.settings().power_saving.exemptions.nodes.iter().filter(|_| !nodes.is_empty());
        let mut surpluses: Vec<(BTreeSet<&NodeName>, usize)> = sets
            .filter_map(|set| {
                let kept = set.count? as usize;
                let up: BTreeSet<_> = set
                    .nodes
                    .iter()
                    .filter(|name| self.state.node(name).is_some_and(|node| counts(node)))
                    .collect();
                let surplus = up.len().saturating_sub(kept);
                Some((up, surplus))
            })
            .collect();
        nodes.retain(|node| {
            let own: Vec<_> = surpluses.iter_mut().filter(|(up, _)| up.contains(&node.name)).collect();
            let may_go = own.iter().all(|(_, surplus)| *surplus > 0);
            own.into_iter().for_each(|(_, surplus)| *surplus -= usize::from(may_go));
            may_go
        });
        nodes.into_iter().rev().map(|node| node.name.clone()).collect()
    }

    fn call(&mut self, program: Program, mut nodes: Vec<NodeName>) {
        if nodes.is_empty() || self.settings().power_saving.path(program).is_none() {
            return;
        }
        nodes.sort_by(|a, b| natural_order(a.as_str(), b.as_str()));
        if nodes.len() > 1 && program.argument(&nodes).len() > MAX_PROGRAM_ARGUMENT_BYTES {
            let rest = nodes.split_off(nodes.len() / 2);
            return [nodes, rest].into_iter().for_each(|half| self.call(program, half));
        }
        let fleet = Arc::make_mut(&mut self.state.fleet);
        fleet.last_call += 1;
        let call = ProgramCall { serial: fleet.last_call, at: self.now, program, nodes };
        fleet.calls.push(call.clone());
        self.save_fleet();
        self.output.effects.push(Effect::Program(call));
    }
}
