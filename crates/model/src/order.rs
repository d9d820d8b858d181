//! What users and administrators can tell the controller to do to jobs and nodes.

use serde::{Deserialize, Serialize};

use crate::{
    AfterReboot, Constraint, Dependencies, Gres, Hold, JobId, JobRef, License, MemoryRequest, MiB, NodeCount,
    NodeName, PartitionName, Refusal, SetAside, Sharing, StepNumber, TimeLimit, Timestamp,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobAction {
    Cancel,
    CancelStep(StepNumber),
    /// Sets the time limit of one step, or of every numbered step.
    LimitSteps(Option<StepNumber>, TimeLimit),
    Signal {
        signal: i32,
        to: SignalTarget,
    },
    /// An administrator's hold can be released by the owner only if `as_user`.
    Hold {
        as_user: bool,
    },
    Release,
    Suspend,
    Resume,
    Requeue {
        hold: Option<Hold>,
    },
    /// All of these changes, or none.
    Update(Vec<JobChange>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SignalTarget {
    /// Every step but the batch script.
    Steps,
    BatchShell,
    /// Every step, and the batch script with its children.
    Everything,
    Step(StepNumber),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobChange {
    Name(String),
    Comment(Option<String>),
    Extra(Option<String>),
    /// The most leaf switches, and how long to wait for so few. `None` leaves either as it is.
    Switches(Option<u32>, Option<std::time::Duration>),
    AdminComment(Option<String>),
    Account(Option<String>),
    Qos(Option<String>),
    Wckey(Option<String>),
    Partitions(Vec<PartitionName>),
    Reservations(Vec<crate::ReservationName>),
    Reboot(bool),
    TimeLimit(TimeLimit),
    /// Minutes to add to the limit, or to take from it.
    TimeLimitBy(i64),
    /// The limit that makes a running job end then.
    EndTime(Timestamp),
    TimeMin(Option<TimeLimit>),
    Begin(Timestamp),
    Deadline(Option<Timestamp>),
    Dependencies(Dependencies),
    Nice(i32),
    SiteFactor(i32),
    /// The job loses the priority that it has gained with age.
    ResetAccrueTime,
    /// Zero holds the job.
    Priority(u32),
    Requeue(bool),
    MailEvents(std::collections::BTreeSet<crate::MailEvent>),
    /// `None` is the owner's.
    MailAddress(Option<String>),
    ArrayThrottle(Option<u32>),
    WorkDir(String),
    Input(Option<String>),
    Output(Option<String>),
    Error(Option<String>),
    /// This and `RequiredNodes` shrink a running job.
    Nodes(NodeCount),
    Tasks(u32),
    TasksPerNode(u32),
    CpusPerTask(u32),
    MinCpusPerNode(u32),
    /// The fewest CPUs in all, which are asked of its nodes evenly.
    Cpus(u32),
    Memory(MemoryRequest),
    TmpDisk(MiB),
    Sharing(Option<Sharing>),
    Contiguous(bool),
    RequiredNodes(Vec<NodeName>),
    ExcludedNodes(Vec<NodeName>),
    Constraint(Option<Constraint>),
    Preference(Option<Constraint>),
    GresPerNode(Vec<Gres>),
    /// The fewest sockets, cores in a socket and threads in a core that a node must have.
    SocketsPerNode(u32),
    CoresPerSocket(u32),
    ThreadsPerCore(u32),
    SetAside(Option<SetAside>),
    /// Moves the job ahead of its owner's other waiting jobs.
    Top,
    Licenses(Vec<License>),
}

/// A job that an action could not be applied to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobFailure {
    pub job: JobRef,
    pub refusal: Refusal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeAction {
    Drain(String),
    /// Ends its jobs, requeueing those that allow it.
    Down(String),
    Undrain,
    /// Clears both drain and down.
    Resume,
    /// Changes the reason of a node that is drained or down.
    Reason(String),
    /// These hold until the cluster file is next applied.
    Features(Vec<String>),
    Weight(u32),
    /// Those that constraints match, with the available ones if they change too.
    ActiveFeatures {
        active: Vec<String>,
        available: Option<Vec<String>>,
    },
    Gres(Vec<Gres>),
    /// Hides it, and keeps jobs off it, until it is resumed.
    Future,
    Comment(String),
    Extra(String),
    /// Resumes a drained or down node after this many seconds, unless its state is changed first.
    ResumeAfter(Option<u32>),
    PowerUp,
    PowerDown(Urgency),
    /// One value for all the nodes, or one for each in turn.
    Label(NodeLabel, Vec<String>),
    /// Nodes that cannot be rebooted now are passed over.
    Reboot {
        asap: bool,
        then: Option<AfterReboot>,
        reason: Option<String>,
    },
    CancelReboot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeLabel {
    Address,
    HostName,
    InstanceId,
    InstanceType,
}

/// From the least urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Urgency {
    /// Takes jobs until it falls idle.
    WhenIdle,
    /// Takes no new job, and powers down once its jobs have ended.
    AfterJobs,
    /// Ends its jobs, requeueing those that allow it.
    Now,
}

/// The answer to an accepted submission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    pub job: JobId,
    /// A held job is accepted even if it does not fit, since it can be changed before its release.
    pub misfit: Option<Box<crate::Misfit>>,
}

impl JobChange {
    /// Whether it says where the job reads, writes or sends mail, which it does with its owner's rights.
    pub fn reaches_as_owner(&self) -> bool {
        // The name stands for `%x` in the patterns of its files.
        if let Self::Name(name) = self {
            return name.contains('/') || name == "..";
        }
        matches!(
            self,
            Self::WorkDir(_) | Self::Input(_) | Self::Output(_) | Self::Error(_) | Self::MailAddress(_)
        )
    }
}
