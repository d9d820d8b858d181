//! Static nodes that the site's programs switch: on, powering down, off, powering up, and on again.

use std::time::Duration;

use drover_model::{
    Boot, ExemptState, IdleLimit, Node, NodeName, Note, PowerPolicy, PowerWish, Refusal, Remarks, Run, Stage,
    Timestamp, Urgency,
};

use crate::timers::Timer;
use crate::{Engine, Snapshot};

impl Snapshot {
    pub fn power_policy(&self, name: &NodeName) -> PowerPolicy {
        self.power_policies.of(name, &self.config().settings.power_saving)
    }

    /// Whether the node's machine would be left running, at the site's cost, by a cluster that shuts down.
    pub(crate) fn ends_with_cluster(&self, node: &Node) -> bool {
        node.on_demand
            && self.config().settings.power_saving.is_on()
            && !matches!(node.cycle.stage, Stage::Off | Stage::PoweringDown(_))
            && !self.power_policy(&node.name).is_exempt
    }

    fn is_in_exempt_state(&self, node: &Node) -> bool {
        self.config().settings.power_saving.exemptions.states.iter().any(|state| match state {
            ExemptState::OnDemand => node.on_demand,
            ExemptState::Down => node.down.is_some(),
            ExemptState::Drained => node.drain.is_some(),
            ExemptState::Dynamic => self.config().dynamic_nodes.contains(&node.name),
            ExemptState::Silent => self.connected_since(&node.name).is_none(),
            ExemptState::Reserved => self.reservation_on(&node.name).is_some(),
            ExemptState::InMaintenance => self.reservation_on(&node.name).is_some_and(|it| it.is_maintenance),
        })
    }
}

/// Only a new agent shows that a machine has come up: the old one may be on its way down.
pub(crate) fn has_powered_up(node: &Node, boot: &Boot) -> bool {
    // By the node's own clock, since each connection measures the lag a little differently.
    let started = |boot: &Boot| boot.agent_started.0.saturating_sub(boot.clock_lag);
    matches!(node.cycle.stage, Stage::Off | Stage::PoweringUp(_))
        && node.boot.as_ref().is_none_or(|last| last.id != boot.id || started(last) != started(boot))
}

impl Engine {
    /// Does whatever is now due for a static node's power, and returns the next such moment.
    pub(crate) fn review_cycle(&mut self, node: &Node) -> Option<Timestamp> {
        let (name, cycle, is_on) = (&node.name, &node.cycle, self.settings().power_saving.is_on());
        self.calls.withdraw(name);
        let rebooter = self.job_awaiting_reboot(name);
        if cycle.reboot.is_none() {
            self.to_review.extend(rebooter);
        }
        if !is_on && *cycle == Default::default() {
            return None;
        }
        let (policy, is_idle) = (self.state.power_policy(name), self.is_idle(name));
        // A node that the cluster file no longer has must not leave its machine behind either.
        let must_go = (self.state.winding_down || node.retiring) && self.state.ends_with_cluster(node);
        match cycle.stage {
            Stage::Rebooting(since) => {
                self.after(since, policy.resume_timeout, |engine| engine.reboot_timed_out(name))
            }
            Stage::On
                if (is_idle || rebooter.is_some())
                    && !must_go
                    && cycle.reboot.is_some()
                    && self.issue_reboot(node) =>
            {
                None
            }
            _ if !is_on => {
                self.stop_switching(node);
                None
            }
            Stage::On if !is_idle => None,
            Stage::On if must_go || cycle.is_to_power_down() => {
                self.calls.suspend(name);
                None
            }
            Stage::On => {
                let IdleLimit::After(limit) = policy.suspend_time else { return None };
                if policy.is_exempt || self.state.is_in_exempt_state(node) {
                    return None;
                }
                let since = self.state.links.get(name).and_then(|link| link.idle_since);
                let due = since.unwrap_or(self.resumed) + limit;
                if due <= self.now {
                    self.calls.suspend(name);
                }
                (due > self.now).then_some(due)
            }
            Stage::PoweringDown(since) => {
                self.after(since, policy.suspend_timeout, |engine| engine.edit_node(name, switch_off))
            }
            Stage::Off => {
                if !is_idle || cycle.wish == Some(PowerWish::Up) {
                    self.calls.resume(name);
                } else if cycle.is_to_power_down() {
                    // Sites use this to clear away a machine that never joined.
                    self.calls.suspend(name);
                }
                None
            }
            Stage::PoweringUp(since) => {
                if is_idle && (must_go || cycle.is_emptying()) {
                    self.calls.suspend(name);
                }
                self.after(since, policy.resume_timeout, |engine| engine.resume_timed_out(name))
            }
        }
    }

    /// Acts if the span has passed, and else returns when it will have. An outage of the controller starts
    /// it again, since the call may have had to wait, and no node could register.
    fn after(&mut self, since: Timestamp, span: Duration, act: impl FnOnce(&mut Self)) -> Option<Timestamp> {
        let due = since.max(self.resumed) + span;
        if due <= self.now {
            act(self);
        }
        (due > self.now).then_some(due)
    }

    /// With no programs, a node is on unless it is one that comes only on demand and has not come.
    fn stop_switching(&mut self, node: &Node) {
        let stage = if node.on_demand && node.cycle.stage != Stage::On { Stage::Off } else { Stage::On };
        if (stage, None) == (node.cycle.stage, node.cycle.wish) {
            return;
        }
        self.edit_node(&node.name, |node| (node.cycle.stage, node.cycle.wish) = (stage, None));
        if stage == Stage::On {
            self.expect_agent(&node.name);
        }
        self.release_waiting_jobs(&node.name);
    }

    /// For a node that now counts as on, though no agent has said so.
    pub(crate) fn expect_agent(&mut self, name: &NodeName) {
        if self.state.connected_since(name).is_none() {
            self.await_agent(name, Duration::ZERO);
            self.refresh_node(name);
        }
    }

    fn resume_timed_out(&mut self, name: &NodeName) {
        let now = self.now;
        self.edit_node(name, |node| {
            let earlier = node.down.as_ref().or(node.drain.as_ref());
            let lead =
                earlier.map(|note| format!("{} : ", note.reason)).filter(|lead| !lead.contains(TIMED_OUT));
            let reason = lead.unwrap_or_default() + TIMED_OUT;
            node.down = Some(Note { reason, by: node.down.as_ref().and_then(|note| note.by), at: now });
            node.cycle.wish = None;
            switch_off(node);
        });
        self.fail_node(name, "it did not power up in time");
        self.calls.report_failure(name);
    }

    pub(crate) fn begin_powering_up(&mut self, name: &NodeName) {
        let now = self.now;
        self.edit_node(name, |node| {
            (node.cycle.stage, node.cycle.trouble) = (Stage::PoweringUp(now), None);
            node.cycle.wish.take_if(|wish| *wish == PowerWish::Up);
        });
    }

    pub(crate) fn begin_powering_down(&mut self, name: &NodeName) {
        let (now, forgives) = (self.now, self.settings().power_saving.idle_on_suspend);
        self.timers.set(Timer::Silence(name.clone()), None);
        self.edit_node(name, |node| {
            // As in Slurm, where a request to power down ends a drain.
            if forgives || matches!(node.cycle.wish, Some(PowerWish::Down(_))) {
                node.drain = None;
            }
            node.down.take_if(|_| forgives);
            node.resume_at.take_if(|_| node.drain.is_none() && node.down.is_none());
            node.cycle = drover_model::Cycle { stage: Stage::PoweringDown(now), ..Default::default() };
        });
    }

    /// Refuses a request that would have more nodes on than the site allows.
    pub(crate) fn check_power_cap(&self, names: &[NodeName]) -> Result<(), Refusal> {
        let hosts = names.iter().filter_map(|name| self.state.cluster.find(name));
        match self.state.cluster.broken_power_cap(hosts) {
            Some(limit) => Err(Refusal::TooManyPoweredNodes { limit }),
            None => Ok(()),
        }
    }

    pub(crate) fn wish_up(&mut self, name: &NodeName) {
        self.edit_node(name, |node| {
            let is_off = matches!(node.cycle.stage, Stage::Off | Stage::PoweringDown(_));
            node.cycle.wish = is_off.then_some(PowerWish::Up);
        });
    }

    pub(crate) fn wish_down(&mut self, name: &NodeName, urgency: Urgency) {
        self.edit_node(name, |node| {
            node.cycle.wish = match (node.cycle.stage, node.cycle.wish) {
                (Stage::PoweringDown(_), _) => None,
                (_, Some(PowerWish::Down(earlier))) => Some(PowerWish::Down(earlier.max(urgency))),
                _ => Some(PowerWish::Down(urgency)),
            }
        });
    }

    /// Marks the nodes of a run that is beginning, if its partition wants them down afterwards.
    pub(crate) fn note_use(&mut self, run: &Run) {
        let wants_down = |name| self.state.config().partition(name).is_some_and(|it| it.power.down_on_idle);
        if self.settings().power_saving.is_on() && wants_down(&run.partition) {
            for share in &run.shares {
                self.edit_node(&share.node, |node| {
                    _ = node.cycle.wish.get_or_insert(PowerWish::DownAfterUse)
                });
            }
        }
    }
}

const TIMED_OUT: &str = "ResumeTimeout reached";

pub(crate) fn switch_off(node: &mut Node) {
    node.cycle.stage = Stage::Off;
    if node.on_demand {
        // The next machine is another.
        let Remarks { comment, extra, .. } = std::mem::take(&mut node.remarks);
        node.remarks = Remarks { comment, extra, ..Remarks::default() };
    }
}
