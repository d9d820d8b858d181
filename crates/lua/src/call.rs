//! What a script is given, what it may ask, and what comes of it.

use std::sync::Arc;

use drover_model::{
    ArrayRequest, Dependencies, Job, JobChange, JobRequest, Owner, Partition, PartitionName, Refusal,
    Reservation, Uid,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub subject: Subject,
    pub caller: Uid,
    pub owner: Owner,
    pub default_account: Option<String>,
    /// Those that the caller may use. Their nodes are left out, since few scripts look at them.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Submit(Box<Proposal>),
    Modify(JobRecord, Vec<JobChange>),
}

/// A submission, or one component of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub request: JobRequest,
    pub array: Option<ArrayRequest>,
    pub dependencies: Dependencies,
    pub hold: bool,
    pub immediate: bool,
    /// Its place in a heterogeneous job.
    pub offset: Option<u32>,
    pub script: Option<ByteBuf>,
    /// The script's.
    pub arguments: Vec<ByteBuf>,
    pub environment: Vec<ByteBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub job: Arc<Job>,
    pub priority: u32,
}

/// Its nodes are left out, for their host list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReservationRecord {
    pub reservation: Reservation,
    pub node_list: String,
    pub nodes: usize,
}

impl From<Reservation> for ReservationRecord {
    fn from(mut reservation: Reservation) -> Self {
        let node_list = drover_slurm::display::reserved_nodes(&reservation);
        Self { node_list, nodes: std::mem::take(&mut reservation.nodes).len(), reservation }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionSize {
    pub node_list: String,
    pub nodes: u32,
    pub cpus: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// Lines for the user.
    pub remarks: String,
    /// `None` accepts the subject as it is.
    pub outcome: Result<Option<Amended>, Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Amended {
    Proposal(Box<Proposal>),
    Changes(Vec<JobChange>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Error,
    Info,
    Debug,
}

/// What is fetched only for a script that looks at it.
pub trait Cluster {
    fn jobs(&self) -> Vec<JobRecord>;
    fn reservations(&self) -> Vec<ReservationRecord>;
    fn partition_size(&self, name: &PartitionName) -> PartitionSize;
    /// The owner's, in this account.
    fn default_qos(&self, account: Option<&str>) -> Option<String>;
    fn qos_priority(&self, name: &str) -> u32;
    fn log(&self, level: Level, text: String);
}
