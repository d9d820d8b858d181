//! What a job waits for.

use serde::{Deserialize, Serialize};

use crate::{JobId, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependencies {
    /// One condition is enough (`?`), rather than all (`,`).
    pub any: bool,
    /// Those not yet met. A condition leaves the list when it is met.
    pub conditions: Vec<Condition>,
}

impl Dependencies {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    pub fn can_never_be_met(&self) -> bool {
        let mut failures = self.conditions.iter().map(|condition| condition.failed);
        if self.any {
            !self.is_empty() && failures.all(|failed| failed)
        } else {
            failures.any(|failed| failed)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub on: Prerequisite,
    /// It can no longer be met.
    pub failed: bool,
    /// When a delayed `after` will be met, once its target has started.
    pub due: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Prerequisite {
    Job {
        event: JobEvent,
        target: Target,
    },
    /// No earlier job of the same name and user is left.
    Singleton,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobEvent {
    /// `after`: it started, or was cancelled, this long ago.
    Started { delay_minutes: u32 },
    /// `afterany`
    Ended,
    /// `afterok`
    Succeeded,
    /// `afternotok`
    Failed,
    /// `aftercorr`: its task of the same index succeeded.
    TaskSucceeded,
    /// `afterburstbuffer`: with no burst buffer, the same as `Ended`.
    StagedOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Target {
    /// The controller turns this into `Array` if the id is an array's.
    Job(JobId),
    /// Every task of an array.
    Array(JobId),
    Task(JobId, u32),
}

impl Target {
    pub fn id(self) -> JobId {
        match self {
            Self::Job(id) | Self::Array(id) | Self::Task(id, _) => id,
        }
    }
}
