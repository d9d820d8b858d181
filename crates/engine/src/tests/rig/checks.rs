//! What must hold at every moment, judged from the store and the machines, not by the engine.

use std::collections::BTreeMap;

use drover_model::*;

use super::Rig;
use super::world::is_instance;

impl Rig {
    pub(super) fn check_launch(&mut self, key: &LaunchKey, job: &Job, step: &Step) {
        let id = step.id;
        assert!(self.started.insert((id, key.node.clone())), "{id:?} started twice on {}", key.node);
        assert!(self.store.steps.contains_key(&id), "{id:?} was launched before its commit");
        let needed = step.launcher.as_ref().map(|launcher| launcher.invocation);
        let needed = needed.or(job.batch.map(|batch| batch.script));
        let is_stored = needed.is_some_and(|needed| self.store.blobs.contains(&needed));
        assert!(is_stored || step.duty.is_some(), "{id:?} has lost its payload");
        for other in self.machines[key].running().filter(|other| other.run == id.run) {
            let duty = self.store.steps[&other].duty.or(step.duty);
            assert_eq!(duty, None, "{id:?} was launched beside {other:?} on {}", key.node);
        }
        for (other, machine) in self.machines.iter().filter(|(other, _)| is_instance(other) || *other == key)
        {
            let earlier = machine.running().find(|old| old.run.job == job.id && old.run != id.run);
            assert_eq!(earlier, None, "{id:?} was launched while {} ran an earlier attempt", other.node);
        }
    }

    pub(super) fn check_commit(&self) {
        let settings = self.store.settings();
        let mut shares: BTreeMap<&NodeName, Vec<&Share>> = BTreeMap::new();
        let mut cpus: BTreeMap<&NodeName, Vec<&IndexSet>> = BTreeMap::new();
        let mut licenses: BTreeMap<&str, u32> = BTreeMap::new();
        for job in self.store.latest().filter(|job| !job.has_ended()) {
            for digest in job.batch.iter().flat_map(|batch| [batch.script, batch.invocation]) {
                assert!(self.store.blobs.contains(&digest), "job {} has lost its payload", job.id);
            }
            let Some(run) = job.run() else { continue };
            for license in &job.request.resources.licenses {
                *licenses.entry(&license.name).or_default() += license.count;
            }
            for share in run.shares.iter().filter(|share| self.holds(job, &share.node)) {
                assert!(share.tasks > 0 && !share.cpus.is_empty(), "job {} has an empty share", job.id);
                shares.entry(&share.node).or_default().push(share);
                if !run.has_yielded() && run.suspended_since.is_none() {
                    cpus.entry(&share.node).or_default().push(&share.cpus);
                }
            }
        }
        for owned in &settings.licenses {
            assert!(
                licenses.get(owned.name.as_str()).is_none_or(|&used| used <= owned.count),
                "{licenses:?}"
            );
        }
        for (name, shares) in shares {
            let hardware = &self.store.nodes[name].hardware;
            let gpus = hardware.gres.iter().filter(|gres| gres.name == GPU).map(|gres| gres.count).sum();
            let grants = shares.iter().flat_map(|share| &share.gres);
            assert!(are_apart(cpus.remove(name).into_iter().flatten(), hardware.cpus().into()), "{shares:?}");
            let (shards, whole): (Vec<_>, Vec<_>) = grants.partition(|grant| grant.gres.name == SHARD);
            let sharded: IndexSet = shards.iter().flat_map(|grant| grant.devices.iter()).collect();
            assert!(
                are_apart(whole.iter().map(|grant| &grant.devices).chain([&sharded]), gpus),
                "{shares:?}"
            );
            let memory: MiB = shares.iter().map(|share| share.memory).sum();
            assert!(memory <= hardware.memory || !settings.track_memory, "{shares:?}");
        }
    }

    /// A completing job keeps only the nodes where it still has processes.
    fn holds(&self, job: &Job, node: &NodeName) -> bool {
        let steps = self.store.steps.values().filter(|step| step.id.run == job.run_id());
        job.ending().is_none()
            || steps.flat_map(|step| &step.shares).any(|share| share.node == *node && !share.done)
    }
}

/// Whether no number is in two sets, and all are below `count`.
fn are_apart<'a>(sets: impl Iterator<Item = &'a IndexSet>, count: u64) -> bool {
    let mut seen = std::collections::BTreeSet::new();
    sets.flat_map(IndexSet::iter).all(|index| u64::from(index) < count && seen.insert(index))
}
