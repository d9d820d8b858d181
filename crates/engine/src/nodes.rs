//! A node's standing: whether it takes jobs, what administrators do to it, and what its loss does to them.

use std::sync::Arc;
use std::time::Duration;

use drover_model::limits::{MAX_TEXT_BYTES, check_size};
use drover_model::{
    Canceller, JobId, Node, NodeAction, NodeName, Note, Outcome, Phase, Power, Refusal, Requeue, Urgency,
};
use drover_scheduler::Readiness;

use crate::snapshot::{Contact, Link};
use crate::timers::Timer;
use crate::{Caller, Engine};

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
            self.state.cluster.host_mut(index).node = node;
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
        let readiness = match (&node.power, link.contact) {
            _ if node.drain.is_some() || node.down.is_some() || node.retiring => Readiness::Unavailable,
            _ if !link.stale.is_empty() => Readiness::Returning,
            (Power::Static | Power::Up(_), Contact::Since(_)) => Readiness::Up,
            // After a restart it is about to reconnect, which beats booting another.
            (Power::Booting(_), _) | (Power::Up(_), Contact::Awaited) => Readiness::Booting,
            (Power::Off, _) => Readiness::Off,
            (Power::Static | Power::Up(_), _) if is_expected => Readiness::Returning,
            _ => Readiness::Unavailable,
        };
        self.timers.set(Timer::Resume(name.clone()), node.resume_at);
        self.state.cluster.host_mut(index).readiness = readiness;
        self.agenda.reconsider_all();
        self.fleet_changed = true;
        self.timers.set(Timer::Node(name.clone()), Some(self.now));
    }

    pub(crate) fn release_tenant(&mut self, name: &NodeName, job: JobId) {
        let Some(index) = self.state.cluster.find(name) else { return };
        let host = self.state.cluster.host_mut(index);
        if !host.release(job) {
            return;
        }
        self.agenda.reconsider_all();
        if host.tenants().is_empty() {
            let now = self.now;
            self.edit_link(name, |link| link.idle_since = Some(now));
            self.timers.set(Timer::Node(name.clone()), Some(now));
        }
    }

    /// Takes a node's jobs from it: they are requeued if they allow it, or placed again if they had not begun.
    pub(crate) fn evict_jobs(&mut self, name: &NodeName, cause: &str) {
        let outcome = Outcome::NodeFailed { node: name.clone(), cause: cause.to_owned() };
        let now = self.now;
        for id in self.jobs_on(name) {
            let job = self.state.jobs[&id].clone();
            match &job.phase {
                Phase::Configuring(_) => self.unplace(id),
                Phase::Running(run)
                    if job.request.survive_node_loss && run.head().is_some_and(|head| head.node != *name) =>
                {
                    self.edit_run(id, |run| run.shrink(now, |node| node != name));
                    let steps = self.steps_on(name).into_iter().filter(|step| step.run.job == id);
                    steps.for_each(|step| self.stop_step(step, outcome.clone()));
                }
                _ => self.end_job(id, outcome.clone(), self.may_requeue(&job).then(Requeue::default)),
            }
        }
    }

    /// Gives up on a node and whatever runs on it.
    pub(crate) fn fail_node(&mut self, name: &NodeName, cause: &str) {
        self.evict_jobs(name, cause);
        match self.node(name).as_ref().map(|node| &node.power) {
            // Its steps count as live until the cloud confirms that the instance has ended.
            Some(Power::Booting(_) | Power::Up(_)) => self.power_down(name),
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
        if let NodeAction::Drain(reason) | NodeAction::Down(reason) | NodeAction::Reason(reason) = action {
            check_size("reason", reason.len(), MAX_TEXT_BYTES)?;
        }
        if let NodeAction::Comment(text) | NodeAction::Extra(text) = action {
            check_size("remark", text.len(), MAX_TEXT_BYTES)?;
        }
        for name in names {
            let node = self.node(name).ok_or_else(|| Refusal::UnknownNode(name.clone()))?;
            let applies = match action {
                NodeAction::Drain(_)
                | NodeAction::Down(_)
                | NodeAction::Undrain
                | NodeAction::Features(_)
                | NodeAction::Weight(_)
                | NodeAction::Comment(_)
                | NodeAction::Extra(_)
                | NodeAction::ResumeAfter(None) => true,
                NodeAction::Resume | NodeAction::Reason(_) | NodeAction::ResumeAfter(_) => {
                    node.drain.is_some() || node.down.is_some()
                }
                NodeAction::PowerUp | NodeAction::PowerDown(_) => node.pool.is_some(),
            };
            if !applies {
                return Err(Refusal::BadNodeState);
            }
        }
        let now = self.now;
        let note = |reason: &String| Some(Note { reason: reason.clone(), by: Some(caller.uid), at: now });
        for name in names {
            match action {
                NodeAction::Drain(reason) => {
                    self.edit_node(name, |node| (node.drain, node.resume_at) = (note(reason), None))
                }
                NodeAction::Down(reason) => {
                    self.edit_node(name, |node| (node.down, node.resume_at) = (note(reason), None));
                    self.fail_node(name, &format!("an administrator set it down: {reason}"));
                }
                NodeAction::Undrain => {
                    self.edit_node(name, |node| (node.drain, node.resume_at) = (None, None))
                }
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
                NodeAction::Features(features) => {
                    self.edit_node(name, |node| node.features.clone_from(features))
                }
                NodeAction::Weight(weight) => self.edit_node(name, |node| node.weight = *weight),
                NodeAction::PowerUp => self.power_up_any(name),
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
        self.edit_node(name, |node| (node.drain, node.down, node.resume_at) = (None, None, None));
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
