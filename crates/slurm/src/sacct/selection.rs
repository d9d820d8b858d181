//! Which records and steps `sacct` lists. The controller narrows the history; the rest is done here.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use drover_model::{
    Gid, HistoryQuery, HistoryRecord, Job, JobFilter, JobId, JobRef, NodeName, Step, StepNumber, TimeLimit,
    Timestamp, allows,
};

use super::window::Window;
use super::{record, resizes};

/// What an entry of `--jobs` names within its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Everything,
    Step(StepNumber),
    /// A kind of step that Slurm has and Drover never makes.
    AbsentStep,
}

/// A record must meet each criterion that is given.
#[derive(Debug, Default)]
pub struct Criteria {
    pub filter: JobFilter,
    /// The entries of `filter.jobs` by id, so that thousands of them cost no more for each record.
    named: BTreeMap<JobId, Vec<(JobRef, Part)>>,
    pub clusters: Vec<String>,
    pub groups: Vec<Gid>,
    pub associations: Vec<u32>,
    /// Each must be in the text of the job's constraint.
    pub constraints: Vec<String>,
    pub flags: Vec<&'static str>,
    pub reasons: Vec<&'static str>,
    pub nodes: Option<RangeInclusive<u64>>,
    pub cpus: Option<RangeInclusive<u64>>,
    pub time_limits: Option<RangeInclusive<TimeLimit>>,
    /// Whether naming a component names them all. If this is not set, naming the leader does.
    pub whole_jobs: Option<bool>,
    /// Whether a job counts from its submission, as one that is named does, and not from when it is eligible.
    pub from_submission: bool,
    pub every_attempt: bool,
    pub with_steps: bool,
}

/// A record that is listed, with only the steps that are.
#[derive(Debug)]
pub struct Selected {
    pub record: HistoryRecord,
    /// Whether the job has a line of its own.
    pub with_job: bool,
}

impl Criteria {
    pub fn name_job(&mut self, job: JobRef, part: Part) {
        self.filter.jobs.push(job.clone());
        let entries = self.named.entry(job.id()).or_default();
        match (entries.last_mut(), &job) {
            // Tools name each task of an array by itself.
            (Some((JobRef::Tasks(_, known), last)), JobRef::Tasks(_, more)) if *last == part => {
                known.insert_all(more)
            }
            _ => entries.push((job, part)),
        }
    }

    /// Under `--whole-hetjob`, names the leader of each component found. True if that adds any.
    pub fn name_leaders(&mut self, found: &[HistoryRecord]) -> bool {
        let known = self.filter.jobs.len();
        if self.whole_jobs == Some(true) && known > 0 {
            let leaders: BTreeSet<_> =
                found.iter().filter_map(|record| Some(record.job.component?.leader)).collect();
            leaders.into_iter().for_each(|leader| self.name_job(JobRef::Id(leader), Part::Everything));
        }
        self.filter.jobs.len() > known
    }

    /// What the entries of `--jobs` name within `job`.
    fn parts(&self, job: &Arc<Job>) -> Vec<Part> {
        let entries = [job.id, job.family()].into_iter().filter_map(|id| self.named.get(&id)).flatten();
        let names_job = |named: &JobRef| match named {
            JobRef::Id(id) if job.component.is_some() && self.whole_jobs == Some(false) => *id == job.id,
            _ => named.select(job).is_some(),
        };
        entries.filter(|(named, _)| names_job(named)).map(|(_, part)| *part).collect()
    }

    /// Asks for every attempt, as the one listed is the last that matches, not the last of all.
    pub fn query(&self, window: Window) -> HistoryQuery {
        HistoryQuery {
            filter: JobFilter { former_nodes: true, ..self.filter.clone() },
            since: Some(window.start),
            until: Some(window.latest()),
            all_attempts: true,
            with_steps: self.with_steps,
        }
    }

    pub fn wants_cluster(&self, cluster: &str) -> bool {
        self.clusters.is_empty() || self.clusters.iter().any(|name| name.eq_ignore_ascii_case(cluster))
    }

    /// False if `select` is sure to drop the record, which then need not be kept for it.
    pub fn may_list(&self, job: &Job, window: Window, now: Timestamp) -> bool {
        job.run().is_some_and(|run| !run.resizes.is_empty())
            || self.in_window(job, window) && self.admits(job, now)
    }

    /// The answer to `query`, cut down and put in the order of submission.
    pub fn select(&self, mut records: Vec<HistoryRecord>, window: Window, now: Timestamp) -> Vec<Selected> {
        records.retain(|it| !it.job.standing.is_unlisted);
        records.iter_mut().filter(|it| it.job.standing.has_unlisted_steps).for_each(|it| it.steps.clear());
        let mut records: Vec<_> = records.into_iter().flat_map(resizes::split).collect();
        records.retain(|record| self.in_window(&record.job, window) && self.admits(&record.job, now));
        records.retain(|record| self.named.is_empty() || !self.parts(&record.job).is_empty());
        if !self.every_attempt {
            let runs: BTreeSet<_> = records.iter().map(|record| record.job.run_id()).collect();
            records.retain(|record| {
                let run = record.job.run_id();
                runs.range(run..).nth(1).is_none_or(|next| next.job != run.job)
            });
        }
        records.sort_by_key(|HistoryRecord { job, .. }| {
            (job.submitted.seconds(), job.family(), job.array_index().unwrap_or(u32::MAX), job.attempt)
        });
        let nodes = BTreeSet::from_iter(&self.filter.nodes);
        records.into_iter().map(|record| self.with_wanted_steps(record, window, &nodes)).collect()
    }

    fn in_window(&self, job: &Job, window: Window) -> bool {
        match &self.filter.states {
            Some(states) => states.iter().any(|state| window.saw(job, *state)),
            None if self.named.is_empty() && !self.from_submission => {
                window.overlaps(job, record::eligible(job))
            }
            None => window.overlaps(job, Some(job.submitted)),
        }
    }

    fn admits(&self, job: &Job, now: Timestamp) -> bool {
        let within = |range: &Option<RangeInclusive<u64>>, count: Option<u64>| {
            range.as_ref().is_none_or(|range| count.is_some_and(|count| range.contains(&count)))
        };
        let constraint = job.request.resources.constraint.as_ref().map_or("", |constraint| &constraint.text);
        self.filter.admits(job)
            && allows(&self.groups, |gid| *gid == job.owner.gid)
            && allows(&self.associations, |id| *id == record::association(job))
            && allows(&self.flags, |flag| record::flags(job).contains(flag))
            && allows(&self.reasons, |reason| *reason == record::reason(job, now))
            && self.constraints.iter().all(|feature| constraint.contains(feature.as_str()))
            && within(&self.nodes, job.run().map(|run| run.shares.len() as u64))
            && within(&self.cpus, job.run().map(|run| run.cpus().into()))
            && self.time_limits.as_ref().is_none_or(|range| range.contains(&job.time_limit()))
    }

    fn with_wanted_steps(
        &self,
        mut record: HistoryRecord,
        window: Window,
        nodes: &BTreeSet<&NodeName>,
    ) -> Selected {
        let parts = self.parts(&record.job);
        let everything = self.named.is_empty() || parts.contains(&Part::Everything);
        let on_wanted_node =
            |step: &Step| nodes.is_empty() || step.shares.iter().any(|share| nodes.contains(&share.node));
        record.steps.retain(|step| {
            self.with_steps
                && (everything || parts.contains(&Part::Step(step.id.number)))
                && window.has_step(step)
                && on_wanted_node(step)
        });
        record.steps.sort_by_key(|step| step.id.number);
        Selected { record, with_job: everything || !self.with_steps }
    }
}
