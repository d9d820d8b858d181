//! The site's programs that are run where they lie, and the notices that the controller owes them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Job, Letter, ScriptList};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hooks {
    /// In the order of running.
    pub controller_prolog: Vec<String>,
    pub controller_epilog: Vec<String>,
    pub reservation_prolog: Option<String>,
    pub reservation_epilog: Option<String>,
    pub health_check: HealthCheck,
    /// `None` is the system's `mail`.
    pub mail_program: Option<String>,
    /// Follows the owner's name, for a job that gives no address.
    pub mail_domain: Option<String>,
    pub completions: Option<CompletionFeed>,
    /// What each submission and update passes through, in order.
    pub submit_filters: Vec<SubmitFilter>,
    /// The one script of `SubmitFilter::Lua`, as it was when the cluster file was read.
    pub submit_script: ScriptList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SubmitFilter {
    Lua,
    RequireTimeLimit,
    /// A job that names no partition asks for all that it may use.
    AllPartitions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthCheck {
    /// A path on each node.
    pub program: Option<String>,
    /// Zero runs none.
    pub interval: Duration,
    /// Empty takes nodes in any state.
    pub states: BTreeSet<CheckedState>,
    /// The nodes take turns through the interval, and are not all checked at once.
    pub is_staggered: bool,
}

impl HealthCheck {
    pub fn program_in_force(&self) -> Option<&String> {
        self.program.as_ref().filter(|_| !self.interval.is_zero())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CheckedState {
    Allocated,
    Idle,
    Mixed,
    IdleAndUndrained,
}

/// Where a record of each ended attempt goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CompletionFeed {
    File(String),
    Script(String),
}

/// Something that a program or a file of the site's must be told. It is stored until it has been.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub serial: u64,
    pub topic: Topic,
}

/// Each job is as it was at that moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topic {
    Prolog(Arc<Job>),
    Epilog(Arc<Job>),
    Mail(Arc<Job>, Letter),
    Completion(Arc<Job>),
    Trigger(Arc<crate::Trigger>, crate::Firing),
    ReservationBegan(String),
    ReservationEnded(String),
}

/// Notices in one lane never wait for those in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Lane {
    Prolog,
    Epilog,
    Mail,
    Completion,
    Trigger,
    Reservation,
}

impl Lane {
    pub const ALL: [Self; 6] =
        [Self::Prolog, Self::Epilog, Self::Mail, Self::Completion, Self::Trigger, Self::Reservation];
}

impl Notice {
    pub fn lane(&self) -> Lane {
        match self.topic {
            Topic::Prolog(_) => Lane::Prolog,
            Topic::Epilog(_) => Lane::Epilog,
            Topic::Mail(..) => Lane::Mail,
            Topic::Completion(_) => Lane::Completion,
            Topic::Trigger(..) => Lane::Trigger,
            Topic::ReservationBegan(_) | Topic::ReservationEnded(_) => Lane::Reservation,
        }
    }
}

/// How far a run has come with the programs that the controller runs round it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ControllerDuties {
    pub prolog: DutyStage,
    pub epilog: DutyStage,
    /// How the prolog failed.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DutyStage {
    Owed,
    /// The notice of this serial stands for it.
    Begun(u64),
    #[default]
    Over,
}
