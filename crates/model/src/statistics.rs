//! What the controller has been doing. None of it is stored, so a restart begins it afresh.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Timestamp, Uid};

/// Each task of an array counts, and each run of a job that is requeued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobTally {
    pub submitted: u64,
    pub started: u64,
    /// Among those started.
    pub backfilled: u64,
    /// Among those, the components of heterogeneous jobs.
    pub backfilled_components: u64,
    /// They ran until they exited, or until their time or memory was up.
    pub completed: u64,
    pub cancelled: u64,
    /// Through a fault of the cluster's.
    pub failed: u64,
}

impl JobTally {
    pub fn add(&mut self, more: Self) {
        self.submitted += more.submitted;
        self.started += more.started;
        self.backfilled += more.backfilled;
        self.backfilled_components += more.backfilled_components;
        self.completed += more.completed;
        self.cancelled += more.cancelled;
        self.failed += more.failed;
    }
}

/// What the scheduler did between two commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    /// Jobs that it tried to place. One stands for all that ask for the same.
    pub tried: u64,
    /// Waiting jobs that it promised a start, so as to backfill round them.
    pub planned: u64,
    /// Places in line afterwards.
    pub queued: u64,
}

/// A quantity that is measured again and again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    pub count: u64,
    pub sum: u64,
    pub last: u64,
    pub max: u64,
}

impl Series {
    pub fn add(&mut self, value: u64) {
        *self = Self {
            count: self.count + 1,
            sum: self.sum.saturating_add(value),
            last: value,
            max: self.max.max(value),
        };
    }

    pub fn add_micros(&mut self, span: Duration) {
        self.add(span.as_micros().try_into().unwrap_or(u64::MAX));
    }

    pub fn mean(&self) -> u64 {
        self.sum / self.count.max(1)
    }
}

/// The engine's turns in which the scheduler ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cycles {
    pub last_at: Option<Timestamp>,
    pub micros: Series,
    /// As in `Effort`.
    pub tried: Series,
    pub planned: Series,
    pub queued: Series,
}

impl Cycles {
    pub fn add(&mut self, effort: Effort, took: Duration, now: Timestamp) {
        self.last_at = Some(now);
        self.micros.add_micros(took);
        self.tried.add(effort.tried);
        self.planned.add(effort.planned);
        self.queued.add(effort.queued);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RequestKind {
    Ping,
    Register,
    Configure,
    Cluster,
    Queue,
    Nodes,
    Shares,
    Factors,
    History,
    Accounts,
    ChangeAccounts,
    Script,
    Statistics,
    SetTrigger,
    Triggers,
    ClearTriggers,
    Crontab,
    SetCrontab,
    UpdateJob,
    UpdateNode,
    Allocate,
    SubmitBatch,
    TestOnly,
    /// For a job or step to start or end.
    Wait,
    StartStep,
    Suspend,
    Complete,
    Requeue,
    Signal,
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub since: Timestamp,
    pub jobs: JobTally,
    pub cycles: Cycles,
    /// Those among `cycles` that planned.
    pub backfill_cycles: Cycles,
    /// Microseconds from each request to its answer. One that waits for a job counts none.
    pub requests: BTreeMap<RequestKind, Series>,
    pub requests_of_users: BTreeMap<Uid, Series>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Statistics {
    pub at: Timestamp,
    /// As `sdiag` has them: jobs and cycles are counted afresh at midnight by UTC, and all of it on request.
    pub recent: Counters,
    /// Since the controller started, so they never fall.
    pub total: Counters,
    /// Commands that wait for the engine or for their commit.
    pub commands_in_hand: u64,
    pub pending: u64,
    pub running: u64,
    /// For a thousand readings of the clock.
    pub clock_micros: u64,
}
