//! A node's standing: whether it takes jobs, and what its loss does to them.

use std::sync::Arc;

use drover_model::{Canceller, JobId, Node, NodeName, Outcome, Phase, Power, Refusal, Requeue, Stage};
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
