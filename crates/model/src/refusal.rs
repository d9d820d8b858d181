//! Why the controller said no.

use serde::{Deserialize, Serialize};

use crate::{MemoryRequest, Misfit, NodeName, PartitionLimit, PartitionName};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    AccessDenied,
    /// The site keeps this from ordinary users.
    Private(crate::Private),
    /// Why an archive cannot be written or loaded.
    Archive(String),
    /// The caller is neither the job's owner nor an administrator.
    NotOwner,
    UnknownJob,
    UnknownStep,
    UnknownNode(NodeName),
    UnknownPartition(PartitionName),
    UnknownFeature(String),
    /// The same, for a feature that the job only prefers.
    UnknownPreference(String),
    UnknownGres(String),
    /// There is no such licence, or too few of it.
    BadLicense(String),
    /// The cluster has only this many ports to reserve.
    TooManyPorts {
        limit: u32,
    },
    NoDefaultPartition,
    PartitionClosed(PartitionName),
    PartitionLimit(PartitionLimit),
    Policy(Box<crate::Barrier>),
    /// An immediate job would have had to wait for this.
    HeldByLimit(Box<crate::Breach>),
    Accounts(Box<crate::accounting::Objection>),
    Misfit(Box<Misfit>),
    Reservation(crate::ReservationFault),
    Site(crate::SiteFault),
    MemoryOverLimit(MemoryRequest),
    /// An immediate job or a step cannot start now.
    Busy,
    BadArray {
        max_index: u32,
    },
    BadDependency,
    CircularDependency,
    /// The limit cannot be met by the deadline, or cannot be changed so.
    BadTimeLimit,
    BadTimeMin,
    BadNodeCount,
    BadTaskCount,
    BadCpuCount,
    BadNice,
    /// A job's filter or a node's data has this fault.
    BadExtra(String),
    /// A segment must divide the job's nodes, and have at most this many.
    BadSegment {
        most: u32,
    },
    /// Where priorities have weights, only an administrator may fix one.
    PriorityNotPersistent,
    TooManyJobs {
        limit: u32,
    },
    TooManySteps {
        limit: u32,
    },
    /// `what` is past its limit, in bytes or items.
    TooLarge {
        what: String,
        limit: u64,
    },
    JobNotPending,
    /// A running job can give up nodes, and cannot gain any.
    CannotGrow,
    ShrinkingForbidden,
    HeterogeneousStepsForbidden,
    JobNotRunning,
    JobFinished,
    JobSuspended,
    JobNotSuspended,
    /// It applies only to a whole heterogeneous job, or to none.
    WholeJobOnly,
    NotBatch,
    NotArray,
    RequeueDisabled,
    /// One of the site's filters of submissions said no, with this error number of Slurm's.
    Filtered {
        code: i32,
        cause: Option<String>,
    },
    CronIsOff,
    /// A recurring job changes only with its table.
    CronJobIsFixed,
    CronNeedsConfirmation,
    DuplicateTrigger,
    UnknownTrigger,
    /// A step asks for more than its job has.
    StepExceedsJob(StepExcess),
    /// The node is not in a state that the change applies to.
    BadNodeState,
    /// The cluster file lacks the programs that would switch this static node.
    NoPowerSaving(NodeName),
    NoRebootProgram,
    /// Only an administrator's job may reboot its nodes.
    RebootDenied,
    TooManyPoweredNodes {
        limit: u32,
    },
    /// A list of exempt nodes that has counts can only be replaced.
    CountedExemptions,
    /// The cluster file has these faults, and nothing was changed.
    BadConfig(String),
    /// The state could not be written, so the request was not acknowledged.
    StoreFailed(String),
    /// The store failed as it committed the request, which may therefore have taken effect.
    InDoubt(String),
    /// The host's gateway found no controller to pass the request to.
    NoLeader(String),
    NodeFaulty {
        node: NodeName,
        fault: String,
    },
    /// One of Drover's own commands cannot be done, for this reason.
    Declined(String),
    /// Nothing was done, and the client should ask again later.
    RateLimited,
    /// A compute node may not ask this for this user.
    NodeNotTrusted(NodeName),
    /// The message broke the protocol.
    Malformed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepExcess {
    Cpus,
    Memory,
    Nodes,
    /// It names a node that the job does not have, or needs one that it excludes.
    NodeList,
    Gres,
}
