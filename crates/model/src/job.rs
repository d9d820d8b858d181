//! A job, and the phases that it passes through.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Attempt, Dependencies, Digest, Ending, Exit, Gid, IndexSet, JobId, JobRequest, MemoryRequest, Outcome,
    RequestKey, Run, RunId, TimeLimit, Timestamp, Uid, is_default,
};

/// One job, one task of an array, or all the tasks of an array that are still waiting together.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: Attempt,
    pub key: RequestKey,
    pub owner: Arc<Owner>,
    pub request: Arc<JobRequest>,
    pub estimate: Estimate,
    #[serde(default, skip_serializing_if = "is_default")]
    pub standing: crate::Standing,
    /// `None` for an allocation that `srun` holds.
    pub batch: Option<BatchPayload>,
    pub array: Option<Box<ArrayPart>>,
    pub component: Option<Component>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependencies: Dependencies,
    pub hold: Option<Hold>,
    /// When this attempt entered the queue.
    pub submitted: Timestamp,
    /// When nothing but resources last stood in its way.
    pub eligible: Option<Timestamp>,
    pub seniority: Option<Box<crate::Seniority>>,
    /// The room that is kept for it while the jobs that it has preempted end.
    pub lien: Option<Box<crate::Lien>>,
    /// Why the previous attempt ended.
    pub previous: Option<Box<Ending>>,
    pub phase: Phase,
}

/// A job's place in a heterogeneous job. The components have consecutive ids, and the first leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Component {
    pub leader: JobId,
    pub offset: u32,
    pub count: u32,
}

impl Component {
    pub fn ids(self) -> impl Iterator<Item = JobId> {
        (0..self.count).map(move |offset| JobId(self.leader.0 + offset))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub uid: Uid,
    pub gid: Gid,
    pub user: String,
    pub group: String,
    /// Their `UserEntry`, which is stored by content. Only a cluster of several hosts keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<Digest>,
}

/// What a trusted host's user database says of a user, for nodes whose own says less.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserEntry {
    pub name: String,
    pub full_name: String,
    pub home: String,
    pub shell: String,
    /// Each with its name, or its number if it has none.
    pub groups: Vec<(Gid, String)>,
}

/// What the request comes to in its first partition, with the site's defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Estimate {
    pub nodes: u32,
    pub tasks: u32,
    pub cpus: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: u64,
    /// If its partition does not bill by CPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub billing: Option<u32>,
    pub memory: MemoryRequest,
    pub time_limit: TimeLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchPayload {
    pub script: Digest,
    pub invocation: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hold {
    User,
    Admin,
    /// Requeued and held, by request or by its exit code. The owner may release it.
    Requeued,
    /// Requeued and held, in the state that Slurm calls SPECIAL_EXIT.
    SpecialExit,
    /// Requeued and held because a prolog failed. The owner may release it.
    PrologFailed,
    /// Its reservation ended while it waited. The owner may release it.
    ReservationGone,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Pending,
    /// It has its nodes, and some are still booting.
    Configuring(Box<Run>),
    Running(Box<Run>),
    /// Its fate is decided, and its processes are being ended.
    Completing(Box<Run>, Box<Ending>),
    /// There is no run if it never started.
    Ended(Option<Box<Run>>, Box<Ending>),
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayPart {
    /// The array's id. The last task to leave the waiting record has it as its own id.
    pub id: JobId,
    pub tasks: ArrayTasks,
    pub extent: ArrayExtent,
    pub throttle: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArrayTasks {
    One(u32),
    /// Tasks that share one record: they are waiting, or were ended while they waited.
    Many(IndexSet),
}

/// The indexes that an array was submitted with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayExtent {
    pub count: u32,
    pub min: u32,
    pub max: u32,
    /// The distance between indexes if it is constant, else 1.
    pub step: u32,
}

impl ArrayPart {
    /// The index, if this record is a single task.
    pub fn index(&self) -> Option<u32> {
        match self.tasks {
            ArrayTasks::One(index) => Some(index),
            ArrayTasks::Many(_) => None,
        }
    }

    pub fn indexes(&self) -> IndexSet {
        match &self.tasks {
            ArrayTasks::One(index) => [*index].into_iter().collect(),
            ArrayTasks::Many(indexes) => indexes.clone(),
        }
    }
}

/// How an array's ended tasks fared. It outlives their records, for dependencies and `--wait`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayResults {
    pub succeeded: IndexSet,
    pub failed: IndexSet,
    /// The highest exit among them.
    pub worst: Exit,
    /// Kept only for an array that wants mail, from when its first task starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<crate::ArraySummary>,
}

impl Job {
    pub fn run_id(&self) -> RunId {
        RunId { job: self.id, attempt: self.attempt }
    }

    /// All that the store keeps for it by content.
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.batch.iter().flat_map(|batch| [batch.script, batch.invocation]).chain(self.owner.entry)
    }

    pub fn run(&self) -> Option<&Run> {
        match &self.phase {
            Phase::Pending => None,
            Phase::Configuring(run) | Phase::Running(run) | Phase::Completing(run, _) => Some(run),
            Phase::Ended(run, _) => run.as_deref(),
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.phase {
            Phase::Completing(_, ending) | Phase::Ended(_, ending) => Some(ending),
            Phase::Pending | Phase::Configuring(_) | Phase::Running(_) => None,
        }
    }

    /// Equal for two jobs that share their owner and their terms, while both are in memory.
    pub fn kinship(&self) -> (usize, usize) {
        (Arc::as_ptr(&self.owner).addr(), Arc::as_ptr(&self.request.terms).addr())
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.phase, Phase::Pending)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(..))
    }

    /// Its exit for whoever waits on it: a job that did not complete never counts as a success.
    pub fn verdict(&self) -> Option<Exit> {
        let Phase::Ended(_, ending) = &self.phase else { return None };
        Some(if ending.outcome == Outcome::Completed {
            ending.exit
        } else {
            ending.exit.worse(Exit::Code(1))
        })
    }

    /// The array's id for a task, the leader's for a component, else the job's own.
    pub fn family(&self) -> JobId {
        self.array
            .as_ref()
            .map(|array| array.id)
            .or(self.component.map(|part| part.leader))
            .unwrap_or(self.id)
    }

    pub fn task_count(&self) -> u32 {
        match self.array.as_ref().map(|array| &array.tasks) {
            Some(ArrayTasks::Many(indexes)) => indexes.len(),
            Some(ArrayTasks::One(_)) | None => 1,
        }
    }

    pub fn array_index(&self) -> Option<u32> {
        self.array.as_ref()?.index()
    }

    pub fn time_limit(&self) -> TimeLimit {
        self.run().map_or(self.estimate.time_limit, |run| run.time_limit)
    }

    /// Zero while held, else at least 1. If priorities have weights, a waiting job's is that of its submission.
    pub fn priority(&self) -> u32 {
        match (self.hold, self.request.priority) {
            (Some(_), _) => 0,
            (None, Some(priority)) => priority.max(1),
            (None, None) => self.seniority.as_ref().and_then(|it| it.priority).unwrap_or_else(|| {
                (i64::from(self.request.site_factor) - i64::from(self.request.nice)).max(1) as u32
            }),
        }
    }

    pub fn state(&self) -> JobState {
        match &self.phase {
            Phase::Pending if self.hold == Some(Hold::SpecialExit) => JobState::SpecialExit,
            Phase::Pending if self.hold == Some(Hold::ReservationGone) => JobState::ReservationHold,
            Phase::Pending => JobState::Pending,
            Phase::Configuring(_) => JobState::Configuring,
            Phase::Running(run) if run.suspended_since.is_some() => JobState::Suspended,
            Phase::Running(run) if run.stopped => JobState::Stopped,
            Phase::Running(_) => JobState::Running,
            Phase::Completing(..) => JobState::Completing,
            Phase::Ended(_, ending) => ending.outcome.state(),
        }
    }

    /// The state as accounting has it, where booting counts as running and completing as ended.
    pub fn accounted_state(&self) -> JobState {
        match (self.ending(), self.run()) {
            (Some(ending), _) => ending.outcome.state(),
            (None, Some(run)) if run.suspended_since.is_some() => JobState::Suspended,
            (None, Some(_)) => JobState::Running,
            (None, None) => JobState::Pending,
        }
    }
}

/// A job's phase and outcome as one word, for filters and display.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum JobState {
    Pending,
    Configuring,
    Running,
    Suspended,
    Stopped,
    Completing,
    Completed,
    Cancelled,
    Failed,
    Timeout,
    NodeFail,
    Preempted,
    Deadline,
    OutOfMemory,
    /// An earlier attempt in the history.
    Requeued,
    /// An earlier size in the history.
    Resizing,
    SpecialExit,
    /// A filter that admits `Pending` admits this too.
    ReservationHold,
}
