//! `scontrol`: its commands as values, and its records as text.

pub mod assoc_mgr;
mod command;
mod failures;
mod inquiry;
mod job_list;
mod keyword;
mod options;
mod reservation;
mod resize;
pub mod show;
mod site;
mod token;
mod update;
mod update_exemptions;
mod update_job;
mod update_node;
mod update_step;
mod vocabulary;

pub use command::{Command, words};
pub use failures::{JobVerb, job_failures, refused};
pub use inquiry::{Inquiry, Process, Resident};
pub use job_list::JobList;
pub use keyword::Keyword;
pub use options::{Mode, OPTIONS, Parsed, Setting, Style, VARIABLES, Verbosity, help, parse};
pub use reservation::{RESERVATION_FLAGS, RESERVATION_KEYS, ReservationKey, reservation_flag};
pub use resize::{Resize, resize};
pub use site::{SITE_ENTITIES, SiteCommand, SiteEntity};
pub use update::{Surroundings, UPDATE_TARGETS, UpdateTarget};
pub use update_job::{JOB_KEYS, JobKey, JobUpdate, Updated, relative_target};
pub use update_node::{NODE_KEYS, NODE_STATES, NodeKey, NodeUpdate, NodeVerb};
pub use update_step::{STEP_KEYS, StepKey, StepUpdate};
pub use vocabulary::{COMMANDS, ENTITIES, Entity, Subject, Verb, WRITABLES, Writable};

/// Most of `scontrol`'s errors are a bare line.
fn failure(line: impl std::fmt::Display) -> crate::Failure {
    crate::Failure::new(1, line)
}

fn error(message: impl std::fmt::Display) -> crate::Failure {
    crate::Failure::error(1, "scontrol", message)
}
