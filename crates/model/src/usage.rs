//! What was consumed, and how closely that is watched.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Job, Settings, Step};

/// What a step's tasks consumed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub user_cpu: Duration,
    pub system_cpu: Duration,
    /// `None` until some task has been measured.
    pub tasks: Option<Box<TaskUsage>>,
}

impl Usage {
    pub fn merge(self, other: &Self) -> Self {
        Self {
            user_cpu: self.user_cpu.saturating_add(other.user_cpu),
            system_cpu: self.system_cpu.saturating_add(other.system_cpu),
            tasks: match (self.tasks, &other.tasks) {
                (Some(ours), Some(theirs)) => Some(Box::new(ours.merge(theirs))),
                (ours, theirs) => ours.or_else(|| theirs.clone()),
            },
        }
    }
}

/// A task counts with all the processes that came of it. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskUsage {
    pub count: u32,
    pub cpu_millis: Spread,
    /// Each task's peak.
    pub memory: Spread,
    /// Each task's peak.
    pub virtual_memory: Spread,
    pub major_faults: Spread,
    pub read: Spread,
    pub written: Spread,
}

impl TaskUsage {
    fn merge(&self, other: &Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            cpu_millis: self.cpu_millis.merge(other.cpu_millis),
            memory: self.memory.merge(other.memory),
            virtual_memory: self.virtual_memory.merge(other.virtual_memory),
            major_faults: self.major_faults.merge(other.major_faults),
            read: self.read.merge(other.read),
            written: self.written.merge(other.written),
        }
    }
}

/// One figure over several tasks. Every step of the history has six, so it is stored without names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 5]", into = "[u64; 5]")]
pub struct Spread {
    pub total: u64,
    pub least: Extreme,
    pub most: Extreme,
}

/// Of the tasks that share an extreme, it names the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extreme {
    pub amount: u64,
    pub rank: u32,
}

impl Spread {
    pub fn of_task(rank: u32, amount: u64) -> Self {
        Self { total: amount, least: Extreme { amount, rank }, most: Extreme { amount, rank } }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            total: self.total.saturating_add(other.total),
            least: self.least.min(other.least),
            most: std::cmp::max_by_key(self.most, other.most, |it| (it.amount, std::cmp::Reverse(it.rank))),
        }
    }
}

impl From<[u64; 5]> for Spread {
    fn from([total, least, least_rank, most, most_rank]: [u64; 5]) -> Self {
        let extreme = |amount, rank| Extreme { amount, rank: rank as u32 };
        Self { total, least: extreme(least, least_rank), most: extreme(most, most_rank) }
    }
}

impl From<Spread> for [u64; 5] {
    fn from(Spread { total, least, most }: Spread) -> Self {
        [total, least.amount, least.rank.into(), most.amount, most.rank.into()]
    }
}

/// What a step leaves open is as its job says, and what a job does is as the site says.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Oversight {
    /// The most seconds between samples of usage. Zero takes none.
    pub usage_interval: Option<u32>,
    /// When one process is killed for memory, the whole step is.
    pub oom_kills_step: Option<bool>,
}

impl Step {
    fn chosen<T>(&self, job: &Job, choice: fn(Oversight) -> Option<T>) -> Option<T> {
        let own = self.launcher.as_ref().and_then(|launcher| choice(launcher.request.oversight));
        own.or(choice(job.request.oversight))
    }

    pub fn usage_interval(&self, job: &Job, site: &Settings) -> Duration {
        let seconds = self.chosen(job, |it| it.usage_interval);
        seconds.map_or(site.usage_interval, |seconds| Duration::from_secs(seconds.into()))
    }

    pub fn oom_kills_step(&self, job: &Job, site: &Settings) -> bool {
        self.chosen(job, |it| it.oom_kills_step).unwrap_or(site.oom_kills_step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extremes_name_the_first_task_that_reached_them_in_any_order_of_reports() {
        let tasks =
            [(3, 9), (1, 9), (2, 4), (0, 5), (4, 4)].map(|(rank, amount)| Spread::of_task(rank, amount));
        for merged in [tasks.into_iter().reduce(Spread::merge), tasks.into_iter().rev().reduce(Spread::merge)]
        {
            assert_eq!(merged, Some(Spread::from([31, 4, 2, 9, 1])));
        }
    }
}
