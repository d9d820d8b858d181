//! Reboots of static nodes: requested, issued once the node is idle, and then done or timed out.

use drover_model::{AfterReboot, Boot, Job, JobId, Node, NodeName, Note, Phase, Reboot, Run, Stage, Uid};

use crate::timers::Timer;
use crate::{AgentOrder, Engine};

pub(crate) fn has_rebooted(node: &Node, boot: &Boot) -> bool {
    matches!(node.cycle.stage, Stage::Rebooting(_))
        && node.boot.as_ref().is_none_or(|last| last.id != boot.id)
}

/// Ends the reboot of a node that has come back.
pub(crate) fn complete_reboot(node: &mut Node) {
    let (Stage::Rebooting(issued), Some(reboot)) = (node.cycle.stage, node.cycle.reboot.take()) else {
        return;
    };
    node.down.take_if(|note| note.at <= issued);
    match reboot.then {
        Some(AfterReboot::Resume) => (node.drain, node.down, node.resume_at) = (None, None, None),
        Some(AfterReboot::Down) => node.down = Some(ended(reboot.note, "reboot complete")),
        None => {}
    }
}

fn ended(note: Note, how: &str) -> Note {
    Note { reason: format!("{} : reboot issued : {how}", note.reason), ..note }
}

impl Engine {
    /// Passes over a node that cannot be rebooted, so that a request may name every node.
    pub(crate) fn request_reboot(
        &mut self,
        name: &NodeName,
        by: Uid,
        (asap, then, reason): (bool, Option<AfterReboot>, Option<&String>),
    ) {
        let Some(node) = self.node(name).filter(|node| node.can_reboot()) else { return };
        let standing = node.down.as_ref().or(node.drain.as_ref()).map(|note| &note.reason);
        let usual = if asap { "Reboot ASAP" } else { "reboot requested" };
        let reason = reason.or(standing).map_or(usual, String::as_str).to_owned();
        let reboot = Reboot { note: Note { reason, by: Some(by), at: self.now }, asap, then };
        self.edit_node(name, |node| node.cycle.reboot = Some(reboot));
    }

    /// A node that is off needs none, and one that cannot be rebooted is passed over.
    pub(crate) fn reboot_for(&mut self, job: &Job, run: &Run) {
        if run.reboots && self.settings().power_saving.reboot_program.is_some() {
            let reason = format!("reboot for job {}", job.id);
            for share in &run.shares {
                self.request_reboot(&share.node, job.owner.uid, (false, None, Some(&reason)));
            }
        }
    }

    /// Such a job has the node to itself.
    pub(crate) fn job_awaiting_reboot(&self, name: &NodeName) -> Option<JobId> {
        let job = self.state.tenants(name).next()?;
        matches!(&job.phase, Phase::Configuring(run) if run.reboots).then_some(job.id)
    }

    /// Returns whether it could: only a node that is in touch can be told to reboot itself.
    pub(crate) fn issue_reboot(&mut self, node: &Node) -> bool {
        let (name, now, settings) = (&node.name, self.now, &self.settings().power_saving);
        if settings.reboot_program.is_none() {
            self.edit_node(name, |node| node.cycle.reboot = None);
            return true;
        }
        if settings.reboot_from_controller {
            self.calls.reboot(name);
        } else if self.state.connected_since(name).is_none() {
            return false;
        }
        self.timers.set(Timer::Silence(name.clone()), None);
        self.edit_node(name, |node| (node.cycle.stage, node.cycle.trouble) = (Stage::Rebooting(now), None));
        self.order_reboot(name);
        true
    }

    /// Tells a node that is to reboot itself. It obeys once, however often it is told.
    pub(crate) fn order_reboot(&mut self, name: &NodeName) {
        let settings = &self.settings().power_saving;
        if let Some(Stage::Rebooting(issued)) = self.node(name).map(|node| node.cycle.stage)
            && let Some(program) =
                settings.reboot_program.clone().filter(|_| !settings.reboot_from_controller)
        {
            // An emulated node's machine is the controller's.
            let program = (!self.state.setup.emulate).then_some(program);
            self.order(name, AgentOrder::Reboot { issued, program });
        }
    }

    pub(crate) fn reboot_timed_out(&mut self, name: &NodeName) {
        let now = self.now;
        self.edit_node(name, |node| {
            node.cycle.stage = Stage::On;
            let Some(reboot) = node.cycle.reboot.take() else { return };
            node.drain = node.drain.take().or(reboot.asap.then(|| reboot.note.clone()));
            node.down = Some(Note { at: now, ..ended(reboot.note, "reboot timed out") });
        });
        self.release_waiting_jobs(name);
    }
}
