//! Why a job is not running.

use serde::{Deserialize, Serialize};

use crate::{
    BudgetView, Hold, JobId, MachineName, MiB, NodeName, PartitionName, Setback, TimeLimit, Timestamp,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    Held(Hold),
    Dependency,
    DependencyNeverSatisfied,
    BeginTime(Timestamp),
    ArrayThrottle(u32),
    /// It is first in line in its partition, for nodes that are busy.
    Resources,
    /// This job is ahead of it.
    Priority(JobId),
    Licenses(String),
    /// These jobs are giving way to it, and the grace of the last ends then.
    Preempting {
        victims: Vec<JobId>,
        due: Timestamp,
    },
    /// It would preempt this job, which has yet to run for the time that it is promised.
    Exempt {
        job: JobId,
        until: Timestamp,
    },
    /// Its filter is met by too few of its partition's nodes.
    Extra {
        met_by: u32,
        of: u32,
    },
    /// It holds out for nodes under at most so many leaf switches.
    Switches(u32),
    Reservation(crate::ReservationWait),
    /// It would fit if these nodes were not down, drained or silent.
    NodesUnavailable(Vec<NodeName>),
    PartitionDown,
    PartitionInactive,
    /// The cluster file no longer has its partition.
    PartitionRemoved,
    PartitionLimit(PartitionLimit),
    Policy(Box<crate::Barrier>),
    /// The partition changed, or its machines turned out smaller, after the job was accepted.
    Misfit(Box<Misfit>),
    /// It would start if the cloud had not refused these launches, oldest first.
    Launch(Vec<Setback>),
    /// It may have no cloud node, since this budget is spent.
    Budget(BudgetView),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionLimit {
    Time(TimeLimit),
    MinNodes(u32),
    MaxNodes(u32),
}

/// Why a request would not fit a partition even if all its nodes were free.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Misfit {
    pub partition: PartitionName,
    pub shortfall: Shortfall,
    /// Other partitions where it would fit.
    pub fits_in: Vec<PartitionName>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shortfall {
    Memory {
        asked: MiB,
        largest: MiB,
        on: Offer,
    },
    Cpus {
        asked: u32,
        largest: u32,
        on: Offer,
    },
    TmpDisk {
        asked: MiB,
        largest: MiB,
        on: Offer,
    },
    Gres {
        name: String,
        asked: u64,
        largest: u64,
    },
    /// The nodes that the job may use hold too few GPUs between them.
    Gpus {
        asked: u32,
        room: u32,
    },
    /// Each component of a heterogeneous job fits, but not all at once.
    Components,
    /// It would fit the partition, but not the part of it that its reservation has.
    Reservation(crate::ReservationName),
    /// No node has the features, sockets, cores or threads asked for.
    NoSuchNode,
    /// A node that the job names is not in the partition, or cannot hold its part.
    RequiredNode(NodeName),
    Nodes {
        asked: u32,
        suitable: u32,
    },
    /// The nodes that the job may use hold too few tasks between them.
    Tasks {
        asked: u32,
        room: u32,
    },
}

/// Where the largest amount of something is to be had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Offer {
    Node(NodeName),
    /// A cloud machine type, and whether one has booted and been measured.
    Machine {
        name: MachineName,
        measured: bool,
    },
}
