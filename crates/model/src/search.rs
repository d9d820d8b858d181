//! One page of the jobs that match a search, which the controller finds so that the rest never leave it.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::{Job, JobFilter, JobState, Timestamp};

/// How far into the order a page may end.
pub const MAX_SEARCH_DEPTH: u32 = 10_000;
pub const MAX_SEARCH_WORDS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSearch {
    /// Its `jobs` is not heeded.
    pub filter: JobFilter,
    /// In lower case. Each must be in the job's name, user, account, partition or a node, or be its id.
    pub words: Vec<String>,
    /// Search the history since then, in place of the jobs in memory.
    pub since: Option<Timestamp>,
    pub order: JobOrder,
    pub is_reversed: bool,
    pub offset: u32,
    pub limit: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobOrder {
    /// Those that run, then those that wait, then those that have ended.
    #[default]
    State,
    Newest,
    Name,
    User,
    Longest,
    Widest,
}

impl JobSearch {
    /// Whatever its state.
    pub fn matches(&self, job: &Job) -> bool {
        self.filter.admits(job) && self.words.iter().all(|word| mentions(job, word))
    }

    /// Among equals, the newest comes first.
    pub fn compare(&self, one: &Job, other: &Job, now: Timestamp) -> Ordering {
        let stage = |job: &Job| (job.has_ended(), job.is_pending());
        let ran = |job: &Job| job.run().map(|run| job.ending().map_or(now, |end| end.at).since(run.started));
        let cpus = |job: &Job| job.run().map_or(job.estimate.cpus, |run| run.cpus());
        let order = match self.order {
            JobOrder::State => stage(one).cmp(&stage(other)),
            JobOrder::Newest => Ordering::Equal,
            JobOrder::Name => one.request.name.cmp(&other.request.name),
            JobOrder::User => one.owner.user.cmp(&other.owner.user),
            JobOrder::Longest => ran(other).cmp(&ran(one)),
            JobOrder::Widest => cpus(other).cmp(&cpus(one)),
        };
        let order = order.then_with(|| {
            (other.family(), one.array_index(), one.id).cmp(&(one.family(), other.array_index(), other.id))
        });
        if self.is_reversed { order.reverse() } else { order }
    }
}

fn mentions(job: &Job, word: &str) -> bool {
    let is_in = |text: &str| match text.is_ascii() {
        true => {
            text.as_bytes().windows(word.len().max(1)).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
        }
        false => text.to_lowercase().contains(word),
    };
    let is_named = match word.split_once(['_', '+']) {
        Some((id, _)) if id.parse() != Ok(job.family().0) => false,
        Some((_, "*")) => true,
        Some((_, part)) => part.parse().is_ok_and(|part| {
            job.array.as_ref().is_some_and(|array| array.indexes().contains(part))
                || job.component.is_some_and(|own| own.offset == part)
        }),
        None => word.parse().is_ok_and(|id: u32| [job.id.0, job.family().0].contains(&id)),
    };
    let request = &job.request;
    is_named
        || [&request.name, &job.owner.user].into_iter().any(|text| is_in(text))
        || request.account.as_deref().is_some_and(is_in)
        || match job.run() {
            Some(run) => {
                is_in(run.partition.as_str()) || run.shares.iter().any(|share| is_in(share.node.as_str()))
            }
            None => request.partitions.iter().any(|name| is_in(name.as_str())),
        }
}

/// What a search found, on its page and beyond.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// The records that match. An array's waiting tasks are one.
    pub records: u64,
    /// The tasks that match but for their state.
    pub tasks: Vec<(JobState, u64)>,
}
