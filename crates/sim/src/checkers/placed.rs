//! The runs that hold resources, by the store's account.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{Changes, Job, RunId};

use crate::store::Store;

#[derive(Default)]
pub struct Placed(BTreeSet<RunId>);

impl Placed {
    /// Gives the jobs that this commit has placed.
    pub fn follow<'a>(&mut self, changes: &'a Changes) -> Vec<&'a Arc<Job>> {
        let mut newcomers = Vec::new();
        for (id, job) in &changes.jobs {
            match job.run().filter(|_| !job.has_ended()) {
                Some(_) if self.0.insert(*id) => newcomers.push(job),
                Some(_) => {}
                None => _ = self.0.remove(id),
            }
        }
        newcomers
    }

    pub fn jobs<'a>(&self, store: &'a Store) -> impl Iterator<Item = &'a Arc<Job>> {
        self.0.iter().map(|id| &store.jobs[id])
    }
}
