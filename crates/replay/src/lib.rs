//! Runs a recorded workload through the real engine, in simulated time. It opens no file and no socket.

mod enrolment;
mod ledger;
mod report;
mod run;
mod site;
#[cfg(test)]
mod tests;
mod workload;
mod world;

pub use crate::ledger::{Fate, Record};
pub use crate::report::{Bill, Cause, Figures, Grouping, Replay, Waits};
pub use crate::site::{Assumptions, Machine, Site};
pub use crate::workload::{Ask, Entry, ReadError, SACCT_COMMAND, Workload};
