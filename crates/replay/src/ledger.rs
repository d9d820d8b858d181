//! Takes the store's place: it reads each commit, and keeps what the report needs.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use drover_model::{
    Attempt, Changes, Cost, GPU, InstanceRecord, Job, JobId, JobState, Node, NodeName, PartitionName, Period,
    Phase, Power, Stage, Timestamp,
};

use crate::Bill;

/// What became of one entry of the workload.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub fate: Fate,
    /// Where it ran, or else the first that it asked for.
    pub partition: Option<PartitionName>,
    /// With its owner's default filled in.
    pub account: Option<String>,
    /// Of its first run, once its nodes were ready.
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub requeues: u32,
    /// Over all its runs and components.
    pub used: Work,
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Fate {
    #[default]
    Completed,
    /// The scheduler ended it before its run time was up.
    CutShort(JobState),
    Refused {
        reason: String,
        detail: Option<String>,
    },
    /// It was still in the queue when nothing more could happen.
    Stuck(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub cpu_hours: f64,
    pub gpu_hours: f64,
}

impl Work {
    pub fn add(&mut self, (cpus, gpus): (u32, u64), span: Duration) {
        let hours = span.as_secs_f64() / 3600.0;
        self.cpu_hours += f64::from(cpus) * hours;
        self.gpu_hours += gpus as f64 * hours;
    }
}

/// A time for which a node was on and in service, with so many CPUs and GPUs.
pub struct Service {
    pub period: Period,
    pub size: (u32, u64),
}

struct Live {
    entry: usize,
    is_leader: bool,
    /// The runs before this one have been counted.
    attempt: Attempt,
}

#[derive(Default)]
pub struct Ledger {
    /// One for each entry that has been submitted.
    pub records: Vec<Record>,
    pub service: BTreeMap<NodeName, Vec<Service>>,
    /// Of the partitions where jobs ran.
    pub used: BTreeMap<PartitionName, Work>,
    pub bill: Bill,
    /// When a job was last submitted, or last ended.
    pub last_activity: Timestamp,
    live: HashMap<JobId, Live>,
}

impl Ledger {
    /// The next entry became this job, and one with the next id for each further component.
    pub fn accept(&mut self, job: JobId, components: u32) {
        for offset in 0..=components {
            let live = Live { entry: self.records.len(), is_leader: offset == 0, attempt: Attempt(0) };
            self.live.insert(JobId(job.0 + offset), live);
        }
        self.records.push(Record::default());
    }

    /// Of a job that has not ended for good.
    pub fn entry_of(&self, job: JobId) -> Option<usize> {
        self.live.get(&job).filter(|live| live.is_leader).map(|live| live.entry)
    }

    pub fn commit(&mut self, changes: &Changes, now: Timestamp) {
        changes.jobs.values().for_each(|job| self.count_run(job));
        changes.nodes.values().flatten().for_each(|node| self.count_service(node, now));
        for InstanceRecord { instance, ended, .. } in changes.instances.values() {
            self.bill.add(instance, ended.unwrap_or(now));
        }
    }

    fn count_run(&mut self, job: &Job) {
        let Phase::Ended(run, ending) = &job.phase else { return };
        let Some(live) = self.live.get_mut(&job.id).filter(|live| live.attempt <= job.attempt) else {
            return;
        };
        let record = &mut self.records[live.entry];
        self.last_activity = self.last_activity.max(ending.at);
        if let Some(run) = run {
            let grants = run.shares.iter().flat_map(|share| &share.gres);
            let gpus = grants.filter(|grant| grant.gres.name == GPU).map(|grant| grant.gres.count).sum();
            let span = ending.at.since(run.started).saturating_sub(run.suspended_for);
            for used in [&mut record.used, self.used.entry(run.partition.clone()).or_default()] {
                used.add((run.cpus(), gpus), span);
            }
            record.started.get_or_insert(run.started);
            record.cost =
                record.cost.into_iter().chain(job.cost(Period::up_to(ending.at))).reduce(|a, b| a + b);
        }
        if live.is_leader {
            record.describe(job);
            record.requeues += u32::from(ending.requeue.is_some());
        }
        if ending.requeue.is_some() {
            live.attempt = Attempt(job.attempt.0.saturating_add(1));
        } else if self.live.remove(&job.id).is_some_and(|live| live.is_leader) {
            record.ended = Some(ending.at);
            record.fate = match ending.outcome.state() {
                JobState::Completed => Fate::Completed,
                state => Fate::CutShort(state),
            };
        }
    }

    fn count_service(&mut self, node: &Node, now: Timestamp) {
        let is_on = match node.power {
            Power::Static => node.cycle.stage != Stage::Off && node.drain.is_none() && node.down.is_none(),
            _ => node.power.instance().is_some(),
        };
        let size = is_on.then(|| (node.effective_cpus(), node.hardware.gpus()));
        let spans = self.service.entry(node.name.clone()).or_default();
        let open = spans.last_mut().filter(|last| last.period.until == Timestamp::MAX);
        if open.as_ref().map(|open| open.size) != size {
            open.into_iter().for_each(|open| open.period.until = now);
            spans.extend(
                size.map(|size| Service { period: Period { since: now, until: Timestamp::MAX }, size }),
            );
        }
    }
}

impl Record {
    pub(crate) fn describe(&mut self, job: &Job) {
        self.partition = job.run().map(|run| &run.partition).or(job.request.partitions.first()).cloned();
        self.account.clone_from(&job.request.account);
    }
}
