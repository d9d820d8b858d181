//! One attempt of a job: what it was given, and how it ended.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Cost, Duties, Gres, Hold, IndexSet, JobState, MemoryRequest, MiB, NodeName, PartitionName, TimeLimit,
    Timestamp, Uid, is_default,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub partition: PartitionName,
    /// In the cluster's order.
    pub shares: Vec<Share>,
    /// Where the batch script runs, if not on the first node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_node: Option<NodeName>,
    /// When its nodes were ready, or while they boot, when they were allocated.
    pub started: Timestamp,
    pub time_limit: TimeLimit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Box<crate::InReservation>>,
    /// When it must give back what it has borrowed of a reservation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yields_at: Option<Timestamp>,
    /// It begins only once its nodes have rebooted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reboots: bool,
    /// The request for memory, with the partition's default filled in.
    pub memory: MemoryRequest,
    /// It holds its nodes whole, by request or by the partition's rule.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive: bool,
    /// It started ahead of a job of higher priority.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backfilled: bool,
    /// Its warning signal has been sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warned: bool,
    /// It has been told that the cloud is about to take this node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reclaimed: Option<NodeName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preempted: Option<Box<crate::Preempted>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub routes: Option<Box<crate::Routes>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_step: u32,
    /// The highest exit among its numbered steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub derived_exit: Exit,
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_errand: u32,
    /// While this is set its processes are stopped, and its CPUs are free for other jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspended_since: Option<Timestamp>,
    /// Its owner has sent it SIGSTOP. It keeps its CPUs, and its time runs on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: bool,
    /// The length of its earlier suspensions, which do not count against its limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended_for: Duration,
    /// Those that it asked for, and any more that its steps have needed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ports: IndexSet,
    /// One of its steps ran out of memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub out_of_memory: Option<OutOfMemory>,
    /// It was ended because the minutes of this limit ran out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exhausted: Option<Box<crate::Breach>>,
    /// Why its script could not be executed, where the exit code is only the number of the error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unrunnable: Option<String>,
    /// How its script exited, if that was after the job had been told to end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_exit: Option<Exit>,
    /// Each time that it gave up nodes, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resizes: Vec<Resize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub duties: Duties,
    /// What it is charged for each second, if that is not its CPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub billing: Option<crate::Real>,
    /// When it last resumed or gave something up. It has been charged for the time before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_changed: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resize {
    pub at: Timestamp,
    pub released: Vec<Share>,
}

impl Run {
    pub fn node_names(&self) -> Vec<&NodeName> {
        self.shares.iter().map(|share| &share.node).collect()
    }

    pub fn cpus(&self) -> u32 {
        self.shares.iter().map(|share| share.cpus.len()).sum()
    }

    /// Its billing, as limits and reports count it.
    pub fn billed(&self) -> u64 {
        self.billing.map_or(self.cpus().into(), |billing| billing.0 as u64)
    }

    pub fn tasks(&self) -> u32 {
        self.shares.iter().map(|share| share.tasks).sum()
    }

    pub fn total_memory(&self) -> MiB {
        self.shares.iter().map(|share| share.memory).sum()
    }

    /// The node that runs the batch script, or would.
    pub fn head(&self) -> Option<&Share> {
        self.shares.iter().find(|share| self.batch_node.as_ref().is_none_or(|node| share.node == *node))
    }

    /// Gives up the nodes that `keep` refuses.
    pub fn shrink(&mut self, at: Timestamp, mut keep: impl FnMut(&NodeName) -> bool) {
        let released: Vec<_> = self.shares.extract_if(.., |share| !keep(&share.node)).collect();
        if !released.is_empty() {
            self.resizes.push(Resize { at, released });
        }
    }

    /// When the time limit runs out, or the grace that preemption gave it, unless the job is suspended.
    pub fn expires(&self) -> Option<Timestamp> {
        self.limit_expires().into_iter().chain(self.preempted.as_ref().and_then(|it| it.ends())).min()
    }

    pub fn limit_expires(&self) -> Option<Timestamp> {
        self.time_limit.duration().map(|limit| self.started + limit + self.suspended_for)
    }
}

/// A run's part of one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub node: NodeName,
    pub tasks: u32,
    pub cpus: IndexSet,
    /// How many of those are threads that the job holds, and asked not to use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_cpus: u32,
    pub memory: MiB,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gres: Vec<GresGrant>,
    /// Its part of its instance's hourly price, once it runs. `None` on a static node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Cost>,
}

impl Share {
    pub fn usable_cpus(&self) -> u32 {
        self.cpus.len().saturating_sub(self.idle_cpus)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GresGrant {
    /// The kind is the node's own, even if the request named none.
    pub gres: Gres,
    /// Which of the node's GPUs, or for shards, the one GPU that they are parts of. Empty for
    /// resources that are only counted.
    pub devices: IndexSet,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub at: Timestamp,
    pub exit: Exit,
    /// The job goes back to the queue once its processes are gone.
    pub requeue: Option<Requeue>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requeue {
    pub hold: Option<Hold>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Completed,
    Failed,
    /// Its processes could not be started, for this reason.
    LaunchFailed(String),
    Cancelled(Canceller),
    Timeout,
    Deadline,
    OutOfMemory(OutOfMemory),
    NodeFailed {
        node: NodeName,
        cause: String,
    },
    Requeued,
    Preempted {
        by: crate::JobId,
    },
    /// Only in accounting: the part of a run that came before it gave up nodes.
    Resized,
}

/// A process was killed for using more memory than it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutOfMemory {
    pub limit: MiB,
    pub peak: MiB,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Canceller {
    User(Uid),
    /// A dependency could never be met.
    Dependency,
    /// The `srun` that held the allocation went away.
    ClientLeft,
}

impl Outcome {
    pub fn state(&self) -> JobState {
        match self {
            Self::Completed => JobState::Completed,
            Self::Failed | Self::LaunchFailed(_) => JobState::Failed,
            Self::Cancelled(_) => JobState::Cancelled,
            Self::Timeout => JobState::Timeout,
            Self::Deadline => JobState::Deadline,
            Self::OutOfMemory(_) => JobState::OutOfMemory,
            Self::NodeFailed { .. } => JobState::NodeFail,
            Self::Preempted { .. } => JobState::Preempted,
            Self::Requeued => JobState::Requeued,
            Self::Resized => JobState::Resizing,
        }
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(u8),
}

impl Default for Exit {
    fn default() -> Self {
        Self::SUCCESS
    }
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
    /// Slurm records a script that could not be started as ended by this signal, and tools know it so.
    pub const LAUNCH_FAILURE: Self = Self::Signal(53);

    /// As `wait` would give it.
    pub fn wait_status(self) -> u32 {
        match self {
            Self::Code(code) => u32::from(code) << 8,
            Self::Signal(signal) => signal.into(),
        }
    }

    /// The number that a shell would report.
    pub fn shell_code(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
        }
    }

    pub fn worse(self, other: Self) -> Self {
        if other.shell_code() > self.shell_code() { other } else { self }
    }
}
