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

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.raw_variable(name)?.to_str()
    }
}
