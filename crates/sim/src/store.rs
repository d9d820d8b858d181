//! Keeps what is committed, and gives back what the real store's queries would.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::accounting::Qos;
use drover_model::limits::REMEMBERED_STEPS;
use drover_model::{
    Annal, AnnalKey, ArrayResults, Attempt, Changes, DEFAULT_QOS, Digest, FleetRecord, Item, ItemKey, Job,
    JobId, Node, NodeName, Recalled, Reservation, RunId, Saved, Setup, Step, StepId, StepNumber, Timestamp,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::controller::Term;

#[derive(Default)]
pub struct Store {
    /// Only this controller's commits are taken.
    pub fence: Term,
    /// Every commit fails until then.
    pub down_until: Timestamp,
    pub setup: Option<Setup>,
    pub fleet: FleetRecord,
    pub jobs: BTreeMap<RunId, Arc<Job>>,
    pub steps: BTreeMap<StepId, Arc<Step>>,
    arrays: BTreeMap<JobId, Arc<ArrayResults>>,
    pub nodes: BTreeMap<NodeName, Arc<Node>>,
    pub blobs: BTreeMap<Digest, Arc<[u8]>>,
    pub items: BTreeMap<ItemKey, Item>,
    annals: BTreeMap<AnnalKey, Annal>,
}

/// What a record is after it has been written and read back.
fn reread<T: Serialize + DeserializeOwned>(record: &T) -> T {
    let bytes = rmp_serde::to_vec_named(record).expect("a record can be written");
    rmp_serde::from_slice(&bytes).expect("a record that was written can be read")
}

fn put<K: Ord + Clone, V: Clone>(table: &mut BTreeMap<K, V>, rows: &BTreeMap<K, Option<V>>) {
    for (key, row) in rows {
        match row {
            Some(row) => table.insert(key.clone(), row.clone()),
            None => table.remove(key),
        };
    }
}

impl Store {
    pub fn commit(&mut self, changes: &Changes) {
        self.setup = changes.setup.clone().or(self.setup.take());
        changes.fleet.iter().for_each(|fleet| self.fleet = fleet.clone());
        self.jobs.extend(changes.jobs.clone());
        self.steps.extend(changes.steps.clone());
        self.arrays.extend(changes.arrays.clone());
        put(&mut self.nodes, &changes.nodes);
        put(&mut self.blobs, &changes.blobs);
        put(&mut self.items, &changes.items);
        put(&mut self.annals, &changes.annals);
        self.annals.retain(|_, annal| annal.period().until == Timestamp::MAX);
    }

    /// The last attempt of a job.
    pub fn job(&self, job: JobId) -> Option<&Arc<Job>> {
        let attempts = RunId { job, attempt: Attempt(0) }..=RunId { job, attempt: Attempt(u32::MAX) };
        self.jobs.range(attempts).next_back().map(|(_, job)| job)
    }

    pub fn last_job(&self) -> JobId {
        self.jobs.last_key_value().map_or(JobId(0), |(run, _)| run.job)
    }

    /// The last attempt of every job.
    pub fn latest(&self) -> impl Iterator<Item = &Arc<Job>> {
        let mut rows = self.jobs.values().peekable();
        std::iter::from_fn(move || {
            let mut job = rows.next()?;
            while let Some(later) = rows.next_if(|later| later.id == job.id) {
                job = later;
            }
            Some(job)
        })
    }

    pub fn qos_of(&self, job: &Job) -> Option<&Qos> {
        match self.items.get(&ItemKey::Qos(job.request.qos.as_deref().unwrap_or(DEFAULT_QOS).into()))? {
            Item::Qos(qos) => Some(qos),
            _ => None,
        }
    }

    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.items.values().filter_map(|item| match item {
            Item::Reservation(reservation) => Some(&**reservation),
            _ => None,
        })
    }

    pub fn recall(&self, id: JobId) -> Option<Recalled> {
        let array = self.arrays.get(&id).map(|results| Recalled::Array(reread(results)));
        array.or_else(|| self.job(id).map(|job| Recalled::Job(reread(job))))
    }

    pub fn load(&self, ended_since: Timestamp) -> Saved {
        let is_old =
            |job: &Job| job.has_ended() && job.ending().is_some_and(|ending| ending.at < ended_since);
        let jobs: Vec<_> = self.latest().filter(|job| !is_old(job)).map(reread).collect();
        let is_wanted = |step: &&Arc<Step>| {
            let job = &self.jobs[&step.id.run];
            let is_among_last = matches!(
                (step.id.number, job.run()),
                (StepNumber::Numbered(number), Some(run)) if number + REMEMBERED_STEPS >= run.next_step
            );
            !job.has_ended() && (is_among_last || step.ended.as_ref().is_none_or(|end| end.at >= ended_since))
        };
        let arrays = self.arrays.iter().filter(|(id, _)| jobs.iter().any(|job| job.family() == **id));
        Saved {
            setup: reread(&self.setup),
            fleet: reread(&self.fleet),
            steps: self.steps.values().filter(is_wanted).map(reread).collect(),
            arrays: arrays.map(|(id, results)| (*id, reread(results))).collect(),
            nodes: self.nodes.values().map(reread).collect(),
            blobs: self.blobs.keys().copied().collect(),
            items: self.items.values().map(reread).collect(),
            annals: self.annals.values().map(reread).collect(),
            last_job: self.last_job(),
            jobs,
        }
    }
}
