//! Nothing is overbooked, either in the store or among the processes that are really on a machine.

use std::collections::{BTreeMap, BTreeSet};

use drover_engine::Command;
use drover_model::{
    Changes, Hardware, IndexSet, Job, JobAction, JobId, MiB, NodeName, RunId, Share, Sharing, Step, StepId,
    Uid,
};

use super::placed::Placed;
use super::{Checker, Fact, Host, Verdict, ensure};
use crate::store::Store;
use crate::trace::step_name;

/// A run's part of one node.
#[derive(Clone)]
struct Claim {
    run: RunId,
    family: JobId,
    user: Uid,
    sharing: Option<Sharing>,
    share: Share,
}

impl Claim {
    fn new(job: &Job, node: &NodeName) -> Option<Self> {
        let share = job.run()?.shares.iter().find(|share| share.node == *node)?.clone();
        Some(Self {
            run: job.run_id(),
            family: job.family(),
            user: job.owner.uid,
            sharing: job.request.resources.sharing,
            share,
        })
    }
}

#[derive(Default)]
pub struct Booking {
    /// Each running step's job's claim, and the CPUs that the step has to itself.
    running: BTreeMap<Host, BTreeMap<StepId, (Claim, IndexSet)>>,
    placed: Placed,
    /// A suspended job lends its CPUs, and as in Slurm, it may be resumed while others have them.
    lenders: BTreeSet<JobId>,
    /// Those that preemption has suspended keep only their memory and GPUs.
    yielders: BTreeSet<RunId>,
}

fn are_apart<'a>(sets: impl IntoIterator<Item = &'a IndexSet>, count: u64) -> bool {
    let mut seen = BTreeSet::new();
    sets.into_iter().flat_map(IndexSet::iter).all(|index| u64::from(index) < count && seen.insert(index))
}

impl Booking {
    fn check_node(&self, name: &NodeName, hardware: &Hardware, claims: &[Claim]) -> Verdict {
        let jobs = || Vec::from_iter(claims.iter().map(|claim| claim.run.job.0));
        let awake = Vec::from_iter(claims.iter().filter(|claim| !self.yielders.contains(&claim.run)));
        let working = awake.iter().filter(|claim| !self.lenders.contains(&claim.family));
        let cpus = working.map(|claim| &claim.share.cpus);
        ensure!(are_apart(cpus, hardware.cpus().into()), "jobs {:?} overbook the CPUs of {name}", jobs());
        let gpus = claims.iter().flat_map(|claim| &claim.share.gres).map(|grant| &grant.devices);
        ensure!(are_apart(gpus, hardware.gpus()), "jobs {:?} overbook the GPUs of {name}", jobs());
        let memory: MiB = claims.iter().map(|claim| claim.share.memory).sum();
        ensure!(memory <= hardware.memory, "jobs {:?} overbook the memory of {name}", jobs());
        for claim in &awake {
            let is_respected = match claim.sharing {
                Some(Sharing::Exclusive) => awake.len() == 1,
                Some(Sharing::ExclusiveUser) => awake.iter().all(|other| other.user == claim.user),
                _ => true,
            };
            ensure!(is_respected, "job {} has to share {name} among {:?}", claim.run.job, jobs());
        }
        Ok(())
    }

    fn check_start(&mut self, host: &Host, hardware: &Hardware, job: &Job, step: &Step) -> Verdict {
        let name = || step_name(step.id);
        let share = step.shares.iter().find(|share| share.node == host.node);
        let (share, claim) = share
            .zip(Claim::new(job, &host.node))
            .ok_or_else(|| format!("{} has no share of {host}", name()))?;
        ensure!(
            share.cpus.iter().all(|cpu| claim.share.cpus.contains(cpu)),
            "{} is outside its job's CPUs",
            name()
        );
        let is_alone = step.launcher.as_ref().is_some_and(|launcher| !launcher.request.overlap);
        let steps = self.running.entry(host.clone()).or_default();
        steps.insert(step.id, (claim, if is_alone { share.cpus.clone() } else { IndexSet::default() }));
        let siblings = steps.iter().filter(|(id, _)| id.run == step.id.run).map(|(_, (_, cpus))| cpus);
        ensure!(are_apart(siblings, u64::MAX), "{} has another step's CPUs on {host}", name());
        let mut claims: Vec<_> = steps.values().map(|(claim, _)| claim.clone()).collect();
        claims.dedup_by_key(|claim| claim.run);
        self.check_node(&host.node, hardware, &claims)
    }

    fn check_commit(&mut self, changes: &Changes, store: &Store) -> Verdict {
        let newcomers = self.placed.follow(changes);
        let yielders = changes.jobs.values().filter(|job| job.run().is_some_and(|run| run.has_yielded()));
        self.yielders.extend(yielders.map(|job| job.run_id()));
        // A new file may rightly offer less than is in use, and who knows which came first in this commit.
        let Some(setup) = store.setup.as_ref().filter(|_| changes.setup.is_none()) else { return Ok(()) };
        let placed = || self.placed.jobs(store);
        for job in newcomers {
            for name in job.run().into_iter().flat_map(|run| run.node_names()) {
                let claims =
                    placed().filter(|job| holds(job, name, store)).filter_map(|job| Claim::new(job, name));
                let Some(node) = store.nodes.get(name) else { continue };
                self.check_node(name, &node.hardware, &Vec::from_iter(claims))?;
            }
            for wanted in &job.request.resources.licenses {
                let count = |license: &drover_model::License| {
                    if license.name == wanted.name { license.count } else { 0 }
                };
                let used: u32 = placed().flat_map(|job| &job.request.resources.licenses).map(count).sum();
                let owned: u32 = setup.config.settings.licenses.iter().map(count).sum();
                ensure!(used <= owned, "job {} makes it {used} of {owned} licences", job.id);
            }
            let ports = placed().filter_map(|job| job.run()).map(|run| &run.ports);
            ensure!(are_apart(ports, u64::MAX), "job {} has another's ports", job.id);
        }
        Ok(())
    }
}

/// A completing job keeps only the nodes where it still has steps.
fn holds(job: &Job, node: &NodeName, store: &Store) -> bool {
    let steps = store.steps.values().filter(|step| step.id.run == job.run_id());
    job.ending().is_none()
        || steps.flat_map(|step| &step.shares).any(|share| share.node == *node && !share.done)
}

impl Checker for Booking {
    fn name(&self) -> &'static str {
        "booking"
    }

    fn observe(&mut self, fact: &Fact<'_>, store: &Store) -> Verdict {
        match *fact {
            Fact::Committed(changes) => self.check_commit(changes, store)?,
            Fact::Asked(_, Command::Act { filter, action: JobAction::Suspend, .. }) => {
                let named = filter.jobs.iter().filter_map(|named| store.job(named.id()));
                self.lenders.extend(named.map(|job| job.family()));
            }
            // The site's scripts take nothing from the node.
            Fact::Started { step, .. } if step.duty.is_some() => {}
            Fact::Started { host, hardware, job, step } => self.check_start(host, hardware, job, step)?,
            Fact::Ended { host, step, .. } => _ = self.running.get_mut(host).map(|steps| steps.remove(&step)),
            _ => {}
        }
        Ok(())
    }
}
