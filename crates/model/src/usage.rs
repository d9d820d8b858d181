//! What was consumed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What a step's tasks consumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub user_cpu: Duration,
    pub system_cpu: Duration,
    /// The largest resident size of any one task.
    pub peak_resident_kib: u64,
}

impl Usage {
    pub fn merge(self, other: Self) -> Self {
        Self {
            user_cpu: self.user_cpu.saturating_add(other.user_cpu),
            system_cpu: self.system_cpu.saturating_add(other.system_cpu),
            peak_resident_kib: self.peak_resident_kib.max(other.peak_resident_kib),
        }
    }
}
