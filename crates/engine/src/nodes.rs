//! A node's standing: whether it takes jobs, what administrators do to it, and what its loss does to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::limits::{MAX_HOST_NAME_BYTES, MAX_TEXT_BYTES, check_size};
use drover_model::{
    Canceller, JobId, Node, NodeAction, NodeLabel, NodeName, Note, Outcome, Phase, Power, PowerWish, Refusal,
    Requeue, Stage, Urgency,
};
use drover_scheduler::Readiness;

use crate::live::inactive_features;
use crate::power_saving::switch_off;
use crate::snapshot::{Contact, Link};
use crate::timers::Timer;
use crate::{Caller, Engine};

/// A node that was to power down or reboot still does, when it happens to fall idle.
fn undrain(node: &mut Node) {
    (node.drain, node.resume_at) = (None, None);
    node.cycle.reboot.iter_mut().for_each(|reboot| reboot.asap = false);
    if let Some(PowerWish::Down(urgency)) = &mut node.cycle.wish {
        *urgency = Urgency::WhenIdle;
    }
}

impl Engine {
    pub(crate) fn node(&self, name: &NodeName) -> Option<Arc<Node>> {
        self.state.node(name).cloned()
    }

    pub(crate) fn jobs_on(&self, name: &NodeName) -> Vec<JobId> {
        let hosts = self.state.cluster.find(name).map(|index| self.state.cluster.host(index));
        hosts.iter().flat_map(|host| host.tenants()).map(|tenant| tenant.job).collect()
    }

    pub(crate) fn is_idle(&self, name: &NodeName) -> bool {
        self.jobs_on(name).is_empty() && self.steps_on(name).is_empty()
    }

    /// The one way that a node record changes.
    pub(crate) fn edit_node(&mut self, name: &NodeName, edit: impl FnOnce(&mut Node)) {
        let Some(index) = self.state.cluster.find(name) else { return };
        let mut node = Node::clone(&self.state.cluster.host(index).node);
        edit(&mut node);
        if node != *self.state.cluster.host(index).node {
            let node = Arc::new(node);
            self.output.changes.nodes.insert(name.clone(), Some(node.clone()));
            let old = self.state.cluster.host(index).node.clone();
            self.state.cluster.edit_host(index, |host| host.set_node(node.clone()));
            self.announce_change(&old, &node);
        }
        self.refresh_node(name);
    }

    pub(crate) fn edit_link(&mut self, name: &NodeName, edit: impl FnOnce(&mut Link)) {
        edit(self.state.links.entry(name.clone()).or_default());
    }

    /// Tells the scheduler how the node now stands, and has the node reviewed.
    pub(crate) fn refresh_node(&mut self, name: &NodeName) {
        let Some(index) = self.state.cluster.find(name) else { return };
        let node = &self.state.cluster.host(index).node;
        let link = self.state.links.get(name).cloned().unwrap_or_default();
        let is_expected = node.boot.is_some() && self.timers.is_set(&Timer::Silence(name.clone()));
        let (stage, is_empty) = (node.cycle.stage, self.state.cluster.host(index).tenants().is_empty());
        let readiness = match (&node.power, link.contact) {
            _ if node.is_withheld() || node.retiring => Readiness::Unavailable,
            _ if is_empty && node.cycle.is_to_power_down() => Readiness::Returning,
            _ if stage == Stage::Off && !self.settings().power_saving.is_on() => Readiness::Unavailable,
            _ if stage == Stage::Off && is_empty => Readiness::Off,
            _ if matches!(stage, Stage::Off | Stage::PoweringUp(_)) => Readiness::Booting,
            _ if stage != Stage::On || self.timers.is_set(&Timer::Pause(name.clone())) => {
                Readiness::Returning
            }
            _ if !link.stale.is_empty() => Readiness::Returning,
            (Power::Static | Power::Up(_), Contact::Since(_)) => Readiness::Up,
            // After a restart it is about to reconnect, which beats booting another.
            (Power::Booting(_), _) | (Power::Up(_), Contact::Awaited) => Readiness::Booting,
            (Power::Off, _) => Readiness::Off,
            (Power::Static | Power::Up(_), _) if is_expected => Readiness::Returning,
            _ => Readiness::Unavailable,
        };
        self.chronicle.suspect(name);
        self.timers.set(Timer::Resume(name.clone()), node.resume_at);
        if self.state.cluster.host(index).readiness != readiness {
            self.state.cluster.edit_host(index, |host| host.readiness = readiness);
        }
        self.agenda.note_room_on(name);
        self.review_reservations_on(name, crate::reservations::replaces_nodes);
        self.fleet_changed = true;
        self.timers.set(Timer::Node(name.clone()), Some(self.now));
    }

    pub(crate) fn release_tenant(&mut self, name: &NodeName, job: JobId) {
        let Some(index) = self.state.cluster.find(name) else { return };
        if !self.state.cluster.edit_host(index, |host| host.release(job)) {
            return;
        }
        let host = self.state.cluster.host(index);
        self.agenda.note_room_on(name);
        if host.tenants().is_empty() {
            if host.node.drain.is_some() {
                self.chronicle.suspect(name);
            }
            let (now, is_switched) = (self.now, host.node.cycle != Default::default());
            self.edit_link(name, |link| link.idle_since = Some(now));
            self.timers.set(Timer::Node(name.clone()), Some(now));
            self.announce_emptied(name);
            if is_switched {
                self.refresh_node(name);
            }
        }
    }

    /// Takes a node's jobs from it: they are requeued if they allow it, or placed again if they had not begun.
    pub(crate) fn evict_jobs(&mut self, name: &NodeName, cause: &str) {
        self.jobs_on(name).into_iter().for_each(|id| self.evict(id, name, cause));
    }

    /// Puts the jobs that were waiting to begin on a node back in the queue, at no cost.
    pub(crate) fn release_waiting_jobs(&mut self, name: &NodeName) {
        self.jobs_on(name).into_iter().for_each(|id| self.unplace(id));
    }

    pub(crate) fn evict(&mut self, id: JobId, name: &NodeName, cause: &str) {
        let outcome = Outcome::NodeFailed { node: name.clone(), cause: cause.to_owned() };
        let (job, now) = (self.state.jobs[&id].clone(), self.now);
        // Sites' tools count on Slurm's rule that a node which fails to power up costs its job an attempt.
        let was_waking = self.node(name).is_some_and(|node| node.cycle.stage != Stage::On);
        match &job.phase {
            // It was put back with another component.
            Phase::Pending => {}
            Phase::Configuring(_) if !was_waking => self.unplace(id),
            Phase::Running(run)
                if job.request.survive_node_loss && run.head().is_some_and(|head| head.node != *name) =>
            {
                self.edit_run(id, |run| run.shrink(now, |node| node != name));
                let shrunk = self.state.jobs[&id].clone();
                self.vacate_released_nodes(&shrunk, outcome);
            }
            _ => self.end_job(id, outcome.clone(), self.may_requeue(&job).then(Requeue::default)),
        }
    }

    /// Gives up on a node and whatever runs on it.
    pub(crate) fn fail_node(&mut self, name: &NodeName, cause: &str) {
        self.evict_jobs(name, cause);
        match self.node(name).as_ref().map(|node| &node.power) {
            // Its steps count as live until the cloud confirms that the instance has ended.
            Some(Power::Booting(_) | Power::Up(_)) => {
                self.edit_instance(name, |instance| instance.failure = Some(cause.to_owned()));
                self.power_down(name)
            }
            // It kills its stale steps if it returns, before it is used again.
            Some(Power::Static) if self.state.connected_since(name).is_none() => {
                self.abandon_steps(name, cause)
            }
            _ => {}
        }
    }

    pub(crate) fn act_on_nodes(
        &mut self,
        caller: Caller,
        names: &[NodeName],
        action: &NodeAction,
    ) -> Result<(), Refusal> {
        caller.require_admin()?;
        let names = &self.state.config().with_node_sets(names)[..];
        if let NodeAction::Drain(reason)
        | NodeAction::Down(reason)
        | NodeAction::Reason(reason)
        | NodeAction::Reboot { reason: Some(reason), .. } = action
        {
            check_size("reason", reason.len(), MAX_TEXT_BYTES)?;
        }
        if let NodeAction::Comment(text) | NodeAction::Extra(text) = action {
            check_size("remark", text.len(), MAX_TEXT_BYTES)?;
        }
        match action {
            NodeAction::Label(_, values) if values.len() != 1 && values.len() != names.len() => {
                return Err(Refusal::Malformed("there must be one value, or one for each node".into()));
            }
            NodeAction::Label(_, values) => {
                values.iter().try_for_each(|value| check_size("label", value.len(), MAX_HOST_NAME_BYTES))?
            }
            NodeAction::Reboot { .. } if self.settings().power_saving.reboot_program.is_none() => {
                return Err(Refusal::NoRebootProgram);
            }
            NodeAction::Extra(json) if self.settings().extra_constraints => {
                drover_model::ExtraData::parse(json).map_err(Refusal::BadExtra)?;
            }
            NodeAction::PowerUp => self.check_power_cap(names)?,
            NodeAction::Gres(gres) => return self.set_gres(names, gres),
            _ => {}
        }
        for name in names {
            let node = self.node(name).ok_or_else(|| Refusal::UnknownNode(name.clone()))?;
            let applies = match action {
                NodeAction::Drain(_)
                | NodeAction::Down(_)
                | NodeAction::Features(_)
                | NodeAction::Gres(_)
                | NodeAction::Weight(_)
                | NodeAction::Comment(_)
                | NodeAction::Extra(_)
                | NodeAction::Label(..)
                | NodeAction::Reboot { .. }
                | NodeAction::ResumeAfter(None) => true,
                NodeAction::ActiveFeatures { active, available } => {
                    inactive_features(&node, active, available.as_deref())?;
                    true
                }
                NodeAction::Future => node.pool.is_none() && self.is_idle(name),
                NodeAction::Resume | NodeAction::Undrain => {
                    self.check_sound(&node)?;
                    *action == NodeAction::Undrain
                        || node.can_resume()
                        || node.pool.iter().any(|pool| self.has_setback(pool))
                }
                NodeAction::CancelReboot => node.cycle.reboot.is_some() && node.cycle.stage == Stage::On,
                NodeAction::Reason(_) | NodeAction::ResumeAfter(_) => {
                    node.drain.is_some() || node.down.is_some()
                }
                NodeAction::PowerUp if node.pool.is_some() && self.state.is_spent() => {
                    return Err(Refusal::Declined("the cluster's budget for this month is spent".into()));
                }
                NodeAction::PowerUp | NodeAction::PowerDown(_) => {
                    if node.pool.is_none() && !self.settings().power_saving.is_on() {
                        return Err(Refusal::NoPowerSaving(name.clone()));
                    }
                    true
                }
            };
            if !applies {
                return Err(Refusal::BadNodeState);
            }
        }
        if matches!(action, NodeAction::Resume | NodeAction::PowerUp) {
            let pools = BTreeSet::from_iter(names.iter().filter_map(|name| self.node(name)?.pool.clone()));
            pools.iter().for_each(|pool| self.forgive(pool));
        }
        let now = self.now;
        let note = |reason: &String| Some(Note { reason: reason.clone(), by: Some(caller.uid), at: now });
        for (place, name) in names.iter().enumerate() {
            let is_pooled = self.node(name).is_some_and(|node| node.pool.is_some());
            match action {
                NodeAction::Drain(reason) => {
                    self.edit_node(name, |node| (node.drain, node.resume_at) = (note(reason), None))
                }
                NodeAction::Down(reason) => {
                    self.edit_node(name, |node| (node.down, node.resume_at) = (note(reason), None));
                    self.fail_node(name, &format!("an administrator set it down: {reason}"));
                }
                NodeAction::Undrain => self.edit_node(name, undrain),
                NodeAction::Resume => self.resume_node(name),
                NodeAction::ResumeAfter(seconds) => self.edit_node(name, |node| {
                    node.resume_at = seconds.map(|seconds| now + Duration::from_secs(seconds.into()))
                }),
                NodeAction::Comment(text) => {
                    self.edit_node(name, |node| node.remarks.comment.clone_from(text))
                }
                NodeAction::Extra(text) => self.edit_node(name, |node| node.remarks.extra.clone_from(text)),
                NodeAction::Reason(reason) => self.edit_node(name, |node| {
                    node.drain = node.drain.take().and(note(reason));
                    node.down = node.down.take().and(note(reason));
                }),
                NodeAction::Features(features) => self.set_features(name, features, Some(features)),
                NodeAction::ActiveFeatures { active, available } => {
                    self.set_features(name, active, available.as_deref())
                }
                NodeAction::Weight(weight) => {
                    self.edit_node(name, |node| (node.weight, node.marks.weight) = (*weight, Some(*weight)))
                }
                NodeAction::Gres(_) => {}
                NodeAction::Future => self.edit_node(name, |node| node.marks.is_future = true),
                NodeAction::Label(label, values) => self.edit_node(name, |node| {
                    let remarks = &mut node.remarks;
                    *match label {
                        NodeLabel::Address => &mut remarks.address,
                        NodeLabel::HostName => &mut remarks.host_name,
                        NodeLabel::InstanceId => &mut remarks.instance_id,
                        NodeLabel::InstanceType => &mut remarks.instance_type,
                    } = values[place % values.len()].clone()
                }),
                NodeAction::Reboot { asap, then, reason } => {
                    self.request_reboot(name, caller.uid, (*asap, *then, reason.as_ref()))
                }
                NodeAction::CancelReboot => self.edit_node(name, |node| node.cycle.reboot = None),
                NodeAction::PowerUp if !is_pooled => self.wish_up(name),
                NodeAction::PowerUp => {
                    self.edit_node(name, |node| node.cycle.wish = None);
                    self.power_up_any(name);
                }
                NodeAction::PowerDown(urgency) if !is_pooled => {
                    self.wish_down(name, *urgency);
                    if *urgency == Urgency::Now {
                        self.fail_node(name, "an administrator powered it down");
                    }
                }
                NodeAction::PowerDown(Urgency::WhenIdle) => self.edit_node(name, |node| {
                    if matches!(node.power, Power::Booting(_) | Power::Up(_)) {
                        node.cycle.wish = Some(PowerWish::Down(Urgency::WhenIdle));
                    }
                }),
                NodeAction::PowerDown(Urgency::AfterJobs) => {
                    self.edit_node(name, |node| node.retiring |= node.power.instance().is_some())
                }
                NodeAction::PowerDown(Urgency::Now) => {
                    self.fail_node(name, "an administrator powered it down")
                }
            }
        }
        if matches!(action, NodeAction::Weight(_)) {
            // Puts each partition's nodes in order of weight again.
            self.state.cluster.retain_hosts(|_| true);
        }
        Ok(())
    }

    pub(crate) fn resume_node(&mut self, name: &NodeName) {
        let was_away = self.node(name).is_some_and(|node| match node.cycle.stage {
            Stage::On => node.marks.is_future,
            stage => matches!(stage, Stage::Rebooting(_)),
        });
        self.edit_node(name, |node| {
            undrain(node);
            (node.down, node.marks.is_future) = (None, false);
            match node.cycle.stage {
                Stage::PoweringDown(_) => switch_off(node),
                Stage::Rebooting(_) => (node.cycle.stage, node.cycle.reboot) = (Stage::On, None),
                Stage::On | Stage::Off | Stage::PoweringUp(_) => {}
            }
        });
        self.announce(drover_model::TriggerEvent::Resumed, Some(name));
        if was_away {
            self.expect_agent(name);
        }
    }

    pub(crate) fn wind_down(&mut self, caller: Caller) -> Result<(), Refusal> {
        caller.require_admin()?;
        self.state.winding_down = true;
        let unfinished = self.state.unfinished.iter().filter_map(|(_, id)| self.state.jobs.get(id));
        for job in unfinished.cloned().collect::<Vec<_>>() {
            match job.phase {
                Phase::Pending if job.batch.is_some() => {}
                Phase::Configuring(_) if job.batch.is_some() => self.unplace(job.id),
                _ => self.end_job(job.id, Outcome::Cancelled(Canceller::User(caller.uid)), None),
            }
        }
        let names: Vec<_> = self.state.cluster.hosts().map(|host| host.node.name.clone()).collect();
        names.iter().for_each(|name| self.refresh_node(name));
        Ok(())
    }
}
