//! Agents coming and going. Registration makes the two sides agree again, whatever was lost.

use std::collections::BTreeSet;
use std::time::Duration;

use drover_model::{Instance, NodeName, Note, Outcome, Power, PowerWish, Registration, Stage, Timestamp};

use crate::power_saving::has_powered_up;
use crate::reboots::{complete_reboot, has_rebooted};
use crate::snapshot::Contact;
use crate::steps::has_released;
use crate::timers::Timer;
use crate::{AgentOrder, CloudOrder, Effect, Engine};

/// The fewest new connections that a controller is counted on to take.
const CALLS_IN_A_SECOND: u64 = 100;

impl Engine {
    /// Takes an agent in, or says why it is not wanted. Its connection must be in use before the
    /// effects that follow are carried out.
    pub fn register(&mut self, registration: Registration, now: Timestamp) -> Result<(), String> {
        self.take_input(now);
        let Registration { node: name, instance, boot, steps } = registration;
        let node = self.node(&name).ok_or_else(|| format!("the cluster has no node {name}"))?;
        let (power, hardware) = match (&node.power, instance) {
            (Power::Static, None) => (Power::Static, self.static_hardware(&name, Some(&boot.measured))),
            (Power::Booting(ours) | Power::Up(ours), Some((key, id))) if ours.key == key => {
                let hardware = self.state.instance_hardware(&node, &boot.measured);
                (Power::Up(Instance { id: Some(id), ..ours.clone() }), hardware)
            }
            _ => return Err(format!("this machine is not, or is no longer, node {name}")),
        };
        let (fault, is_real) =
            (self.state.hardware_fault(&node, &boot, &hardware), self.state.is_real(&power));
        if let (Some(fault), Power::Booting(_)) = (&fault, &node.power) {
            self.boot_failed(&name, fault);
            return Err(fault.clone());
        }
        if node.boot.as_ref().is_some_and(|last| last.id != boot.id) && !self.steps_on(&name).is_empty() {
            self.evict_jobs(&name, "it rebooted");
            self.abandon_steps(&name, "it rebooted");
        }
        self.rescue_jobs(&node, &boot, &hardware, is_real);
        if fault.is_some() {
            self.release_waiting_jobs(&name);
        }
        let is_back = has_powered_up(&node, &boot) || has_rebooted(&node, &boot);
        let returns = match node.cycle.stage {
            Stage::On => self.settings().return_to_service || node.boot.is_none(),
            _ => self.settings().return_to_service && is_back,
        };
        let is_idle = self.jobs_on(&name).is_empty();
        let ours: BTreeSet<_> = self.steps_on(&name).into_iter().collect();
        let theirs: BTreeSet<_> = steps.into_iter().collect();
        self.timers.set(Timer::Silence(name.clone()), None);
        self.edit_link(&name, |link| {
            link.contact = Contact::Since(now);
            link.stale = &theirs - &ours;
            link.idle_since =
                is_idle.then(|| link.idle_since.filter(|_| node.boot.is_some() && !is_back).unwrap_or(now));
        });
        self.edit_node(&name, |node| {
            node.power = power;
            node.marks.is_future &= node.boot.is_some();
            node.boot = Some(boot);
            if is_back {
                complete_reboot(node);
                node.cycle.stage = Stage::On;
                node.cycle.wish.take_if(|wish| *wish == PowerWish::Up);
            }
            if node.power == Power::Static {
                let stands = |note: &Note| note.by.is_some() || Some(&note.reason) == fault.as_ref();
                node.drain = node.drain.take().filter(stands).or(fault.map(|reason| Note {
                    reason,
                    by: None,
                    at: now,
                }));
            } else {
                node.retiring |= fault.is_some();
            }
            node.down.take_if(|note| note.by.is_none() && returns);
        });
        self.resize(&name, hardware);
        // Even if nothing has changed: the commit is what keeps a deposed controller from giving orders.
        self.output.changes.nodes.insert(name.clone(), self.node(&name));
        if matches!(node.power, Power::Booting(_)) {
            self.boot_succeeded(&name);
        }

        for &step in theirs.difference(&ours) {
            let cause = Outcome::NodeFailed { node: name.clone(), cause: "it was out of touch".into() };
            self.order(&name, AgentOrder::Stop { step, cause, grace: Duration::ZERO });
        }
        for id in ours {
            let (job, step) = (self.state.jobs[&id.run.job].clone(), self.state.steps[&id].clone());
            match step.stopping.clone() {
                _ if step.withheld.contains(&name) => {}
                Some(cause) => {
                    let grace =
                        if has_released(&job, &name) { Duration::ZERO } else { self.settings().kill_wait };
                    self.order(&name, AgentOrder::Stop { step: id, cause, grace })
                }
                None if theirs.contains(&id) => {}
                None => self.order(&name, AgentOrder::Launch { job, step }),
            }
        }
        for id in self.jobs_on(&name) {
            self.repeat_suspension(&self.state.jobs[&id].clone());
            self.to_review.insert(id);
        }
        self.order_reboot(&name);
        Ok(())
    }

    pub(crate) fn await_agent(&mut self, name: &NodeName, silent_for: Duration) {
        // While a cluster is being built, only the setup has the new timeout. The longer of the two holds.
        let timeout = self.settings().node_timeout.max(self.state.config().settings.node_timeout);
        // After a restart, all the nodes call at once, and some must wait their turn.
        let is_awaited = self.state.links.get(name).is_none_or(|link| link.contact == Contact::Awaited);
        let callers = if is_awaited { self.state.cluster.hosts().len() as u64 } else { 0 };
        let patience = timeout.saturating_sub(silent_for) + Duration::from_secs(callers / CALLS_IN_A_SECOND);
        self.timers.be_patient(Timer::Silence(name.clone()), self.now, patience);
    }

    pub(crate) fn disconnected(&mut self, name: &NodeName, silent_for: Duration) {
        if self.state.connected_since(name).is_none() {
            return;
        }
        self.edit_link(name, |link| link.contact = Contact::Lost);
        if self.node(name).is_some_and(|node| node.cycle.stage == Stage::On) {
            self.await_agent(name, silent_for);
        }
        self.refresh_node(name);
        if self.node(name).is_some_and(|node| node.pool.is_some()) {
            self.output.effects.push(Effect::Cloud(CloudOrder::Survey));
        }
    }

    /// The node has been silent for as long as the site allows.
    pub(crate) fn give_up_on(&mut self, name: &NodeName) {
        let note = Note { reason: "Not responding".into(), by: None, at: self.now };
        self.edit_node(name, |node| {
            if node.power == Power::Static && !node.marks.is_future {
                node.down.get_or_insert(note);
            }
        });
        self.fail_node(name, "it stopped responding");
    }
}
