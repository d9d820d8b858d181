//! What goes into the engine, and what comes out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::accounting::{Actor, Order, Report};
use drover_model::{
    Accepted, Batch, BatchId, BootPhase, Changes, CloudCall, CloudError, ExemptionChange, Exit, Group,
    Handle, Inventory, Job, JobAction, JobFailure, JobFilter, JobId, LaunchKey, NodeAction, NodeName,
    Outcome, Owner, ProgramCall, Reach, Recalled, Refusal, RequestKey, Setup, Sighting, Step, StepId,
    StepReport, StepRequest, Submission, Timestamp, Uid,
};

use crate::Blob;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub uid: Uid,
    pub is_admin: bool,
}

impl Caller {
    pub fn may_touch(self, job: &Job) -> bool {
        self.is_admin || self.uid == job.owner.uid
    }

    pub fn require_admin(self) -> Result<(), Refusal> {
        if self.is_admin { Ok(()) } else { Err(Refusal::NotOwner) }
    }
}

/// Jobs that a dependency names and that have left memory, as the store has them.
pub type Recollection = BTreeMap<JobId, Recalled>;

#[derive(Clone, Debug)]
pub enum Command {
    Submit {
        submission: Box<Submission>,
        owner: Owner,
        /// What `Owner::entry` names.
        user_entry: Option<Box<Blob>>,
        batch: Option<BatchBlobs>,
        recalled: Recollection,
    },
    Complete {
        job: JobId,
        exit: Exit,
    },
    SetCrontab(crate::CronOrder),
    SetTrigger {
        key: RequestKey,
        owner: Owner,
        request: Box<drover_model::TriggerRequest>,
    },
    ClearTriggers(drover_model::TriggerFilter),
    /// All the parts of a heterogeneous step, or none.
    StartStep(Vec<StepOrder>),
    Act {
        filter: Box<JobFilter>,
        action: JobAction,
        recalled: Recollection,
    },
    /// `Act`, by a caller who has this name in the tree, and so may coordinate some of the jobs.
    Coordinate {
        user: drover_model::UserName,
        filter: Box<JobFilter>,
        action: JobAction,
        recalled: Recollection,
    },
    /// The jobs are as the store has them.
    Amend(Vec<Arc<Job>>, Vec<drover_model::Amendment>),
    ActOnNodes {
        nodes: Vec<NodeName>,
        action: NodeAction,
    },
    Configure(Setup),
    /// The same for a cluster file that has just been read, which undoes what `scontrol` has set on nodes.
    ApplyFile(Setup),
    ChangeSite(drover_model::SiteChange),
    /// With who the caller is by name.
    Reserve(Owner, drover_model::ReservationOrder),
    SetMembership(Uid, drover_model::Membership),
    ChangeAccounts(Actor, Box<Order>),
    Exempt(ExemptionChange),
    /// These notices have been dealt with. Only the controller itself sends it.
    Acknowledge(Vec<crate::Receipt>),
    /// Changes nothing. Like any answer, its own shows that all before it is durable.
    Sync,
    /// Ends every running job and instance, and starts no more. Waiting jobs stay in the queue.
    WindDown,
}

#[derive(Clone, Debug)]
pub struct StepOrder {
    pub job: JobId,
    pub key: RequestKey,
    pub request: StepRequest,
    pub invocation: Blob,
}

#[derive(Clone, Debug)]
pub struct BatchBlobs {
    pub script: Blob,
    pub invocation: Blob,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Accepted(Accepted),
    /// This entry of a crontab, counted from 0, was refused, and so the whole table was.
    BadEntry {
        entry: usize,
        refusal: Refusal,
    },
    Accounts(Report),
    Steps(Vec<Arc<Step>>),
    Failures(Vec<JobFailure>),
    Reserved(drover_model::ReservationName),
}

#[derive(Clone, Debug)]
pub enum Event {
    Report {
        node: NodeName,
        report: StepReport,
    },
    Reclaim(NodeName),
    Disconnected {
        node: NodeName,
        silent_for: Duration,
    },
    /// There may be fewer instances than were asked for, with or without an error.
    Launched {
        batch: BatchId,
        instances: Vec<Sighting>,
        error: Option<CloudError>,
    },
    Inventory(Inventory),
    /// A call that has no event of its own, or that failed to give one.
    CallEnded(CloudCall, Option<CloudError>),
    GroupRemoved(Group),
    Console(LaunchKey, String),
    /// A machine that has joined says what it is about to do.
    BootProgress(LaunchKey, BootPhase),
    /// It says why it cannot go on, with the end of the failed step's output, which only administrators see.
    BootFailed {
        key: LaunchKey,
        cause: String,
        output: String,
    },
    /// The call of this serial has been made, or cannot be.
    ProgramStarted(u64),
    ProgramFailed {
        nodes: Vec<NodeName>,
        cause: String,
    },
    /// Something has happened to the controller itself.
    Controller(drover_model::TriggerEvent),
    ClientAttached(JobId),
    ClientLeft(JobId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub changes: Changes,
    /// In order.
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Dropped if the node is not connected: registration repeats whatever still matters.
    Agent(NodeName, AgentOrder),
    Cloud(CloudOrder),
    /// Repeated after a restart, until `Event::ProgramStarted` is durable.
    Program(ProgramCall),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AgentOrder {
    Launch { job: Arc<Job>, step: Arc<Step> },
    Signal { step: StepId, signal: i32, reach: Reach },
    Stop { step: StepId, cause: Outcome, grace: Duration },
    Acknowledge(StepId),
    Dismiss(String),
    Reboot { issued: Timestamp, program: Option<String> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CloudOrder {
    Launch(Batch),
    /// Repeated after each inventory that does not show the instance ending.
    Terminate {
        handle: Handle,
        /// First.
        read_console: bool,
    },
    RemoveGroup(Group),
    /// Take an inventory now.
    Survey,
}
