//! Which waiting jobs are promised a start that backfill may not delay.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// `None` is no limit.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BackfillRules {
    /// No start is promised further ahead than this.
    pub window: Option<Duration>,
    /// A job is planned for its `time_min`, and may still run to its limit.
    pub soft_time_min: bool,
    /// The most promises to one user, association, partition, or user in a partition.
    pub per_user: Option<u32>,
    pub per_association: Option<u32>,
    pub per_partition: Option<u32>,
    pub per_user_in_partition: Option<u32>,
    /// The most to the waiting tasks of one array.
    pub per_array: u32,
    /// A job is promised nothing until it has waited this long, or while its priority is lower than this.
    pub min_age: Duration,
    pub min_priority: u32,
}

impl Default for BackfillRules {
    fn default() -> Self {
        Self {
            window: None,
            soft_time_min: false,
            per_user: None,
            per_association: None,
            per_partition: None,
            per_user_in_partition: None,
            per_array: 20,
            min_age: Duration::ZERO,
            min_priority: 0,
        }
    }
}
