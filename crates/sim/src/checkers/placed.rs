//! The runs that hold resources, by the store's account.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{Changes, Job, Phase, Run, RunId, Share};

use crate::store::Store;

#[derive(Default)]
pub struct Placed(BTreeMap<RunId, Arc<Job>>);

/// A job whose nodes boot may lose its place and get another, all in one commit and one attempt.
fn has_moved(old: &Job, job: &Job, run: &Run) -> bool {
    let Phase::Configuring(before) = &old.phase else { return false };
    let was_held =
        |share: &Share| before.shares.iter().any(|it| it.node == share.node && it.cpus == share.cpus);
    !run.shares.iter().all(was_held)
        || (matches!(job.phase, Phase::Configuring(_)) && run.started != before.started)
}

impl Placed {
    /// Gives the jobs that this commit has placed.
    pub fn follow<'a>(&mut self, changes: &'a Changes) -> Vec<&'a Arc<Job>> {
        let mut newcomers = Vec::new();
        for (id, job) in &changes.jobs {
            match job.run().filter(|_| !job.has_ended()) {
                Some(run) => {
                    if self.0.insert(*id, job.clone()).is_none_or(|old| has_moved(&old, job, run)) {
                        newcomers.push(job);
                    }
                }
                None => _ = self.0.remove(id),
            }
        }
        newcomers
    }

    pub fn jobs<'a>(&self, store: &'a Store) -> impl Iterator<Item = &'a Arc<Job>> {
        self.0.keys().map(|id| &store.jobs[id])
    }
}
