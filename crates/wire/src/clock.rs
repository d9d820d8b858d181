//! The wall clock, for everything outside the pure core.

use std::time::SystemTime;

use drover_model::Timestamp;

pub fn now() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
