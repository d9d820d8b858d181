//! Notice that the cloud will take a machine back: its jobs checkpoint while another boots.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::signal::SIGTERM;
use drover_model::{Hardware, LaunchKey, Node, NodeName, Note, Phase, Power, RunId, SignalTarget, Zone};
use drover_scheduler::{Readiness, wanted_anew};

use crate::Engine;

pub(crate) const RECLAIMED: &str = "the cloud reclaimed its instance";

/// For each node that is being reclaimed.
#[derive(Default)]
pub struct Replacements(BTreeMap<NodeName, Replacement>);

#[derive(Clone)]
struct Replacement {
    /// It is kept until these have gone back to the queue.
    runs: Vec<RunId>,
    like: Hardware,
    /// Set if they have other nodes, which they will want to use again.
    zone: Option<Zone>,
    key: Option<LaunchKey>,
}

impl Replacements {
    pub fn holds(&self, key: &LaunchKey) -> bool {
        self.0.values().any(|replacement| replacement.key.as_ref() == Some(key))
    }
}

impl Replacement {
    /// Memory is compared loosely, since one figure may be planned and the other measured.
    fn accepts(&self, hardware: &Hardware, zone: Option<&Zone>) -> bool {
        hardware.cpus() >= self.like.cpus()
            && hardware.gpus() >= self.like.gpus()
            && hardware.memory.times(10) >= self.like.memory.times(9)
            && self.zone.as_ref().is_none_or(|wanted| Some(wanted) == zone)
    }
}

impl Engine {
    pub(crate) fn reclaim(&mut self, name: &NodeName) {
        let Some(node) = self.node(name) else { return };
        let Power::Up(instance) = &node.power else { return };
        let note = Note { reason: "the cloud is reclaiming this instance".into(), by: None, at: self.now };
        self.edit_instance(name, |instance| instance.is_reclaimed = true);
        self.edit_node(name, |node| {
            node.drain.get_or_insert(note);
            node.retiring = true;
        });
        let mut replacement =
            Replacement { runs: Vec::new(), like: node.hardware.clone(), zone: None, key: None };
        for id in self.jobs_on(name) {
            let job = self.state.jobs[&id].clone();
            match &job.phase {
                Phase::Configuring(_) => self.unplace(id),
                Phase::Running(run)
                    if job.request.survive_node_loss && run.head().is_some_and(|head| head.node != *name) => {
                }
                Phase::Running(run) => {
                    let will_return = self.may_requeue(&job) && self.state.spent_budget(&job).is_none();
                    replacement.runs.extend(will_return.then(|| job.run_id()));
                    if run.shares.len() > 1 || job.component.is_some() {
                        replacement.zone.clone_from(&instance.zone);
                    }
                    if run.reclaimed.is_none() {
                        match job.request.warning {
                            Some(warning) => self.warn(&job, warning),
                            None => _ = self.signal_steps(job.run_id(), SIGTERM, SignalTarget::Everything),
                        }
                        self.edit_run(id, |run| run.reclaimed = Some(name.clone()));
                    }
                }
                _ => {}
            }
        }
        self.replacements.0.entry(name.clone()).or_insert(replacement);
    }

    /// Keeps a machine ready or booting for each that is being reclaimed, and says whether anything changed.
    pub(crate) fn keep_replacements(&mut self) -> bool {
        let jobs = &self.state.jobs;
        let is_live =
            |run: &RunId| jobs.get(&run.job).is_some_and(|job| job.run_id() == *run && !job.has_ended());
        let is_over =
            |_: &NodeName, it: &mut Replacement| self.state.winding_down || !it.runs.iter().any(is_live);
        let over = Vec::from_iter(self.replacements.0.extract_if(.., is_over));
        over.iter().flat_map(|(_, it)| &it.key).for_each(|key| self.refresh_node(&key.node));
        if !self.fleet_changed {
            return !over.is_empty();
        }
        let is_unserved = |it: &Replacement| {
            !matches!(
                it.key.as_ref().and_then(|key| self.power_of(key)),
                Some(Power::Booting(_) | Power::Up(_))
            )
        };
        let unserved = self.replacements.0.iter().filter(|(_, it)| is_unserved(it));
        let unserved = Vec::from_iter(unserved.map(|(name, it)| (name.clone(), it.clone())));
        let mut free = if unserved.is_empty() { Vec::new() } else { self.free_for_replacing() };
        let mut has_changed = !over.is_empty();
        for (name, wanted) in unserved {
            if let Some(key) =
                self.node(&name).and_then(|lost| self.take_replacement(&lost, &wanted, &mut free))
            {
                self.booted_spare.insert(key.node.clone());
                self.replacements.0.insert(name, Replacement { key: Some(key), ..wanted });
                has_changed = true;
            }
        }
        has_changed
    }

    /// What the first job in line needs for itself is left out, since it would only be replaced again.
    fn free_for_replacing(&self) -> Vec<Arc<Node>> {
        let kept_off = BTreeSet::from_iter(wanted_anew(&self.state.cluster, &self.state.queue));
        let hosts = self.state.cluster.hosts().enumerate().filter(|(index, host)| {
            let is_held = host.node.power.instance().is_some_and(|it| self.replacements.holds(&it.key));
            host.tenants().is_empty()
                && host.readiness <= Readiness::Off
                && !is_held
                && !kept_off.contains(index)
                && !(host.node.power == Power::Off && self.booted_spare.contains(&host.node.name))
        });
        hosts.map(|(_, host)| host.node.clone()).collect()
    }

    /// An idle machine of the same pool, or else a new one.
    fn take_replacement(
        &mut self,
        lost: &Node,
        wanted: &Replacement,
        free: &mut Vec<Arc<Node>>,
    ) -> Option<LaunchKey> {
        let will_do = |node: &Arc<Node>| {
            let instance = node.power.instance().filter(|_| node.pool == lost.pool);
            instance.is_some_and(|instance| wanted.accepts(&node.hardware, instance.zone.as_ref()))
        };
        let place = free.iter().position(will_do).or_else(|| {
            let place = free.iter().position(|node| node.pool == lost.pool && node.power == Power::Off)?;
            self.power_up_first(&free[place].name, |shape, zone| wanted.accepts(&shape.hardware, zone))
                .then_some(place)
        })?;
        Some(self.state.node(&free.remove(place).name)?.power.instance()?.key.clone())
    }
}
