//! Jobs that wait only for resources, in order of priority and grouped by demand.

use std::cmp::Reverse;
use std::ops::Bound;
use std::sync::Arc;

use drover_model::{Job, JobId, Partition};
use imbl::{OrdMap, OrdSet};

use crate::Demand;

/// A job's place in line in one partition: lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    tier: Reverse<u32>,
    priority: Reverse<u32>,
    nice: i32,
    family: JobId,
    task: u32,
    pub job: JobId,
    /// The partition's position in the job's own list.
    choice: u32,
}

impl Rank {
    pub fn new(job: &Job, partition: &Partition, choice: usize) -> Self {
        Self {
            tier: Reverse(partition.priority_tier),
            priority: Reverse(job.priority()),
            nice: job.request.nice,
            family: job.family(),
            task: job.array_index().unwrap_or(u32::MAX),
            job: job.id,
            choice: choice as u32,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    all: OrdMap<Rank, Arc<Demand>>,
    groups: OrdMap<Arc<Demand>, OrdSet<Rank>>,
    /// The first of each group.
    heads: OrdMap<Rank, Arc<Demand>>,
}

impl Queue {
    pub fn insert(&mut self, rank: Rank, demand: Demand) {
        self.remove(rank);
        let demand =
            self.groups.get_key_value(&demand).map_or_else(|| Arc::new(demand), |(key, _)| key.clone());
        let group = self.groups.entry(demand.clone()).or_default();
        let head = group.get_min().copied();
        group.insert(rank);
        if head.is_none_or(|head| rank < head) {
            head.and_then(|head| self.heads.remove(&head));
            self.heads.insert(rank, demand.clone());
        }
        self.all.insert(rank, demand);
    }

    /// Whether it was in the queue.
    pub fn remove(&mut self, rank: Rank) -> bool {
        let Some(demand) = self.all.remove(&rank) else { return false };
        let head = self.groups.get_mut(&demand).and_then(|group| {
            group.remove(&rank);
            group.get_min().copied()
        });
        self.heads.remove(&rank);
        match head {
            Some(head) => drop(self.heads.insert(head, demand)),
            None => drop(self.groups.remove(&demand)),
        }
        true
    }

    pub fn demand(&self, rank: Rank) -> Option<&Arc<Demand>> {
        self.all.get(&rank)
    }

    pub(crate) fn heads(&self, from: Bound<Rank>) -> impl Iterator<Item = (&Rank, &Arc<Demand>)> {
        self.heads.range((from, Bound::Unbounded))
    }

    /// The first of a group from some rank on.
    pub(crate) fn first_of(&self, demand: &Arc<Demand>, from: Bound<Rank>) -> Option<Rank> {
        self.groups.get(demand)?.range((from, Bound::Unbounded)).next().copied()
    }
}
