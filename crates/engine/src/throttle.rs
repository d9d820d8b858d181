//! Keeps an array's waiting records out of the queue while as many of its tasks run as may.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Claimant, Job, JobId, PartitionName, Resources, TimeLimit};

use crate::snapshot::MANY;
use crate::{Engine, Snapshot};

/// Records of one kind stand or fall together, and start in the order of their indexes.
type Kind = (Claimant, Vec<PartitionName>, Resources, [Option<TimeLimit>; 2], Option<u32>, i32);

/// The records that wait only for resources, of arrays that have a throttle.
#[derive(Default)]
pub struct Throttled {
    /// In the queue, by array.
    queued: BTreeSet<(JobId, JobId)>,
    /// Out of it, by array, kind and index.
    parked: BTreeMap<JobId, BTreeMap<Kind, BTreeSet<(u32, JobId)>>>,
}

fn has_throttle(job: &Job) -> bool {
    job.array.as_ref().is_some_and(|array| array.throttle.is_some())
}

fn kind(job: &Job) -> Kind {
    let request = &job.request;
    let limits = [request.time_limit, request.time_min];
    (
        job.claimant(),
        request.partitions.clone(),
        request.resources.clone(),
        limits,
        request.priority,
        request.nice,
    )
}

fn position(job: &Job) -> (u32, JobId) {
    (job.array_index().unwrap_or(MANY), job.id)
}

impl Throttled {
    pub fn remove(&mut self, job: &Job) {
        self.queued.remove(&(job.family(), job.id));
        let Some(kinds) = self.parked.get_mut(&job.family()) else { return };
        let kind = kind(job);
        if kinds.get_mut(&kind).is_some_and(|records| records.remove(&position(job)) && records.is_empty()) {
            kinds.remove(&kind);
        }
        if kinds.is_empty() {
            self.parked.remove(&job.family());
        }
    }
}

impl Snapshot {
    /// The throttle, if the job's array has that many tasks running.
    pub(crate) fn throttle_reached(&self, job: &Job) -> Option<u32> {
        let array = job.array.as_ref()?;
        array
            .throttle
            .filter(|&most| self.arrays.get(&array.id).is_some_and(|progress| progress.running >= most))
    }
}

impl Engine {
    /// Takes note of a record that is bound for the queue, and says whether it must stay out.
    pub(crate) fn holds_back(&mut self, job: &Job) -> bool {
        let (is_reached, throttled) =
            (self.state.throttle_reached(job).is_some(), &mut self.agenda.throttled);
        if is_reached {
            throttled
                .parked
                .entry(job.family())
                .or_default()
                .entry(kind(job))
                .or_default()
                .insert(position(job));
        } else if has_throttle(job) {
            throttled.queued.insert((job.family(), job.id));
        }
        is_reached
    }

    /// Takes the array's records out of the queue if no more of its tasks may start, so that they
    /// keep no nodes from other jobs.
    pub(crate) fn throttle(&mut self, array: JobId) {
        while let Some((_, id)) =
            self.agenda.throttled.queued.range((array, JobId(0))..=(array, JobId(u32::MAX))).next()
        {
            let job = self.state.jobs[id].clone();
            if self.state.throttle_reached(&job).is_none() {
                return;
            }
            self.dequeue(&job);
            self.holds_back(&job);
        }
    }

    /// Lets as many records of each kind back into the queue as the job's array could now start.
    pub(crate) fn unthrottle(&mut self, job: &Job) {
        let Some(array) = &job.array else { return };
        let running = self.state.arrays.get(&array.id).map_or(0, |progress| progress.running);
        let room = array.throttle.unwrap_or(u32::MAX).saturating_sub(running) as usize;
        let kinds = self.agenda.throttled.parked.get(&array.id).into_iter().flat_map(BTreeMap::values);
        let first = kinds.flat_map(|records| records.iter().take(room));
        for job in first.map(|(_, id)| self.state.jobs[id].clone()).collect::<Vec<_>>() {
            self.agenda.throttled.remove(&job);
            self.enqueue(&job);
        }
    }
}
