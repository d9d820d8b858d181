//! The process that submits.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use drover_model::{SoftLimit, Timestamp};
use jiff::tz::TimeZone;

pub struct Caller {
    pub environment: Vec<(OsString, OsString)>,
    pub work_dir: String,
    pub host: String,
    pub session: u32,
    pub umask: u32,
    pub nice: i32,
    pub limits: Vec<SoftLimit>,
    pub now: Timestamp,
    /// Called only for an option that takes a date, since finding the zone is slow.
    pub zone: fn() -> TimeZone,
    /// At most so many bytes from the start of a file that an option names.
    pub read: fn(&Path, usize) -> io::Result<Vec<u8>>,
}

impl Caller {
    pub fn raw_variable(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        let name = name.as_ref();
        self.environment.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_os_str())
    }

    /// A variable as one component of a heterogeneous job sees it.
    pub(super) fn group_variable(&self, name: &str, group: Option<u32>) -> Option<&OsStr> {
        let Some(group) = group else { return self.raw_variable(name) };
        let prefix = format!("{name}_HET_GROUP_");
        let is_per_group =
            self.environment.iter().any(|(known, _)| known.as_encoded_bytes().starts_with(prefix.as_bytes()));
        // `salloc` sets these to the sum over all the components.
        if is_per_group || ["SLURM_NTASKS", "SLURM_NPROCS"].contains(&name) {
            self.raw_variable(format!("{prefix}{group}"))
        } else {
            self.raw_variable(name)
        }
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.raw_variable(name)?.to_str()
    }
}
