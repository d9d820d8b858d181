//! Programs that the controller runs when something happens to a node, a job or itself.

use std::collections::BTreeSet;

use imbl::OrdSet;
use serde::{Deserialize, Serialize};

use crate::{JobId, NodeName, Owner, RequestKey, Timestamp, Uid};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TriggerRules {
    /// Users other than the administrators may set them.
    pub open_to_users: bool,
    /// Nobody may. Those that are set still fire.
    pub closed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TriggerEvent {
    Up,
    Down,
    /// A node is told to take no more jobs.
    Draining,
    /// It also has none left.
    Drained,
    Resumed,
    /// A node has been idle for as long as the offset.
    Idle,
    /// The cluster file is put into force, or a node is taken out of service or returns to it.
    Reconfigured,
    TimeLimit,
    Finished,
    /// The last leader has started again.
    Restarted,
    /// These two are noticed together, by the controller that takes over.
    LeaderLost,
    TookOver,
    /// The store can be written again.
    StoreMended,
}

impl TriggerEvent {
    /// What it means that a controller has begun to lead.
    pub fn of_start(took_over: bool) -> &'static [Self] {
        if took_over { &[Self::LeaderLost, Self::TookOver] } else { &[Self::Restarted] }
    }

    pub fn needs_job(self) -> bool {
        matches!(self, Self::TimeLimit | Self::Finished)
    }

    pub fn is_the_controllers(self) -> bool {
        matches!(self, Self::Restarted | Self::LeaderLost | Self::TookOver | Self::StoreMended)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TriggerSubject {
    /// Every node, and the controller.
    Cluster,
    Nodes(OrdSet<NodeName>),
    /// The job and its nodes.
    Job(JobId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TriggerRequest {
    pub subject: TriggerSubject,
    /// Any of these.
    pub events: BTreeSet<TriggerEvent>,
    /// Seconds from the event to the program. Only a time limit can be anticipated.
    pub offset: i16,
    /// It stays after it has fired.
    pub permanent: bool,
    /// An absolute path, and arguments with blanks between them.
    pub program: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trigger {
    pub id: u32,
    pub key: RequestKey,
    /// Whom its program runs as.
    pub owner: Owner,
    pub request: TriggerRequest,
    /// It has gone off, and its program is not yet due.
    pub gathering: Option<Firing>,
    /// The time limit that it last went off for.
    pub last_limit: Option<Timestamp>,
    /// When it last went off for idle nodes.
    pub last_idle: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Firing {
    pub due: Timestamp,
    /// The first, if several share one run of the program.
    pub event: TriggerEvent,
    pub nodes: OrdSet<NodeName>,
}

/// Triggers that match all that is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TriggerFilter {
    pub id: Option<u32>,
    pub job: Option<JobId>,
    pub user: Option<Uid>,
}

impl TriggerFilter {
    pub fn admits(&self, trigger: &Trigger) -> bool {
        self.id.is_none_or(|id| id == trigger.id)
            && self.job.is_none_or(|job| trigger.request.subject == TriggerSubject::Job(job))
            && self.user.is_none_or(|user| user == trigger.owner.uid)
    }
}
