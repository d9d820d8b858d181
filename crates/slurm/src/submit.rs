//! The one option table of `sbatch`, `srun` and `salloc`, and the requests made from it.
//!
//! A command scans its arguments into a [`Line`], adds directives and input variables to get
//! [`Options`], and builds its requests from those.

mod binding;
mod caller;
mod components;
mod cron;
mod environment;
mod estimate;
mod foreign;
mod given;
mod gres;
mod hosts;
mod line;
mod options;
mod request;
mod script;
mod settle;
mod table;
#[cfg(test)]
mod tests;

pub use caller::Caller;
pub use estimate::estimate;
pub use line::Line;
pub use options::Options;
pub use script::Script;
pub use table::{Action, OPTIONS, Row, Session, Tasks, rows};

use std::fmt::Display;

use crate::Failure;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Command {
    #[default]
    Sbatch,
    Srun,
    Salloc,
}

impl Command {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sbatch => "sbatch",
            Self::Srun => "srun",
            Self::Salloc => "salloc",
        }
    }

    /// What stands before the reason when a job is refused.
    pub fn refusal_context(self) -> &'static str {
        match self {
            Self::Sbatch => "Batch job submission failed",
            Self::Srun => "Unable to allocate resources",
            Self::Salloc => "Job submit/allocate failed",
        }
    }

    fn error(self, message: impl Display) -> Failure {
        Failure::error(1, self.name(), message)
    }

    fn fatal(self, message: impl Display) -> Failure {
        Failure::new(1, format_args!("{}: fatal: {message}", self.name()))
    }

    /// An error in the use of an option, which has an exit code of its own.
    fn misuse(self, message: impl Display) -> Failure {
        Failure::error(MISUSE, self.name(), message)
    }

    fn unsupported(self, what: impl Display, why: impl Display) -> Failure {
        self.misuse(format_args!("{what} is not supported by Drover: {why}"))
    }

    fn within_limit(self, what: &str, size: usize, limit: usize) -> Result<(), Failure> {
        if size <= limit {
            return Ok(());
        }
        Err(self.error(format_args!("{what} is larger than the limit of {limit} bytes")))
    }
}

const MISUSE: u8 = 255;
