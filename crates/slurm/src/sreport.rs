//! `sreport`: how the cluster's time was spent, and by whom.

mod amounts;
mod catalogue;
mod charges;
mod conditions;
mod fields;
mod report;
mod session;
mod sizes;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use drover_model::{Gid, Uid};

pub use self::catalogue::REPORTS;
pub use self::report::Report;
pub use self::session::{Action, OPTIONS, Plan, Session, VARIABLES};
use crate::Failure;
use crate::display::Clock;
use crate::table::stands_for;

/// What `sreport` needs to know of the process that it runs in.
pub struct Surroundings<'a> {
    pub clock: Clock,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// A user by name or number.
    pub uid: &'a dyn Fn(&str) -> Option<Uid>,
    /// A group by name or number.
    pub gid: &'a dyn Fn(&str) -> Option<Gid>,
    /// The full name of the user with this login.
    pub proper_name: &'a dyn Fn(&str) -> Option<String>,
}

fn error(message: impl Display) -> Failure {
    Failure::error(1, "sreport", message)
}

fn fatal(message: impl Display) -> Failure {
    Failure::new(1, format_args!("sreport: fatal: {message}"))
}
