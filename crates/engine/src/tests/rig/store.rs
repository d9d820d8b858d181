//! Keeps what the engine commits, and gives back what the real store would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::*;

#[derive(Default)]
pub struct Store {
    setup: Option<Setup>,
    fleet: FleetRecord,
    pub jobs: BTreeMap<RunId, Arc<Job>>,
    pub steps: BTreeMap<StepId, Arc<Step>>,
    arrays: BTreeMap<JobId, Arc<ArrayResults>>,
    pub nodes: BTreeMap<NodeName, Arc<Node>>,
    pub blobs: BTreeSet<Digest>,
    pub items: BTreeMap<ItemKey, Option<Item>>,
    pub annals: BTreeMap<AnnalKey, Option<Annal>>,
    pub instances: BTreeMap<u64, InstanceRecord>,
    pub consoles: BTreeMap<u64, Arc<str>>,
}

impl Store {
    pub fn commit(&mut self, changes: Changes) {
        self.setup = changes.setup.or(self.setup.take());
        changes.fleet.into_iter().for_each(|fleet| self.fleet = fleet);
        self.instances.extend(changes.instances);
        self.consoles.extend(changes.consoles);
        self.items.extend(changes.items);
        self.annals.extend(changes.annals);
        self.jobs.extend(changes.jobs);
        self.steps.extend(changes.steps);
        self.arrays.extend(changes.arrays);
        for (name, node) in changes.nodes {
            match node {
                Some(node) => self.nodes.insert(name, node),
                None => self.nodes.remove(&name),
            };
        }
        for (digest, bytes) in changes.blobs {
            match bytes {
                Some(_) => self.blobs.insert(digest),
                None => self.blobs.remove(&digest),
            };
        }
    }

    pub fn settings(&self) -> Settings {
        self.setup.as_ref().map(|setup| setup.config.settings.clone()).unwrap_or_default()
    }

    /// The last attempt of every job.
    pub fn latest(&self) -> impl Iterator<Item = &Arc<Job>> {
        let next = |job: &Job| RunId { job: job.id, attempt: Attempt(job.attempt.0 + 1) };
        self.jobs.values().filter(move |job| !self.jobs.contains_key(&next(job)))
    }

    pub fn load(&self, now: Timestamp) -> Saved {
        let since = now - crate::Engine::memory_span(&self.settings());
        let is_old = |job: &Job| job.has_ended() && job.ending().is_some_and(|ending| ending.at < since);
        let jobs: Vec<_> = self.latest().filter(|job| !is_old(job)).cloned().collect();
        let is_live = |step: &&Arc<Step>| !self.jobs[&step.id.run].has_ended();
        let mut arrays = self.arrays.clone();
        arrays.retain(|id, _| jobs.iter().any(|job| job.family() == *id));
        let annals = self.annals.values().flatten().cloned();
        Saved {
            setup: self.setup.clone(),
            fleet: self.fleet.clone(),
            steps: self.steps.values().filter(is_live).cloned().collect(),
            arrays,
            nodes: self.nodes.values().cloned().collect(),
            blobs: self.blobs.iter().copied().collect(),
            items: self.items.values().flatten().cloned().collect(),
            annals: annals.filter(|annal| annal.period().until == Timestamp::MAX).collect(),
            last_job: self.jobs.keys().last().map_or(JobId(0), |run| run.job),
            jobs,
        }
    }
}
