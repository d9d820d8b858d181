//! Slurm's dialect: text in, text out. Nothing here opens a socket.

pub mod compatibility;
pub mod completion;
pub mod conf;
pub mod display;
mod failure;
pub mod getopt;
pub mod job_env;
pub mod listing;
pub mod mail;
pub mod messages;
pub mod mpi;
pub mod multi_prog;
pub mod resume_file;
pub mod sacct;
pub mod sacctmgr;
pub mod sattach;
pub mod sbcast;
pub mod scancel;
pub mod scontrol;
pub mod scrontab;
pub mod sdiag;
pub mod sinfo;
pub mod sprio;
pub mod squeue;
pub mod sreport;
pub mod sshare;
pub mod sstat;
pub mod strigger;
pub mod structured;
pub mod submit;
mod table;
pub mod values;

pub use failure::{Failure, describe};

/// The release whose behaviour Drover follows. Tools parse `--version`, so it has Slurm's form.
pub const VERSION: &str = "24.11.0";

/// Slurm's `NO_VAL`, which stands for the index of a job that is not one task of an array.
pub const NO_INDEX: u32 = u32::MAX - 1;

/// Why the commands and the REST API refuse another cluster's records.
pub const ONE_CLUSTER: &str = "a controller keeps the records of its own cluster, and of no other";
/// What they advise when they refuse a container.
pub const NO_CONTAINERS: &str = "start the container from the job itself";

/// What `--version` prints.
pub fn version() -> String {
    format!("slurm {VERSION}\n")
}

#[cfg(test)]
mod fixtures {
    pub use drover_fixtures::*;

    pub fn clock() -> crate::display::Clock {
        crate::display::Clock::utc(NOW)
    }
}
