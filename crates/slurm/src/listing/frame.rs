//! The options that both commands take alike, and the lines that they put above a table.

use std::time::Duration;

use crate::display::Clock;
use crate::{Failure, messages, values};

/// Takes the output, piece by piece.
pub type Sink<'a> = &'a mut dyn FnMut(&str) -> Result<(), Failure>;

/// What a command line asks for.
#[derive(Debug)]
pub enum Asked<T> {
    /// Help or the version.
    Text(String),
    Listing(Box<T>),
}

#[derive(Debug, Default)]
pub struct Frame {
    pub no_header: bool,
    pub long: bool,
    pub verbose: bool,
    pub iterate: Option<Duration>,
    /// The value of `--clusters`.
    pub clusters: Option<String>,
    /// It takes the place of the table.
    pub structured: Option<crate::structured::Structured>,
    /// Whole lines for stderr, about faults that do not stop the command.
    pub complaints: String,
}

impl Frame {
    pub(crate) fn complain(&mut self, command: &str, message: impl std::fmt::Display) {
        self.complaints += &format!("{command}: error: {message}\n");
    }

    /// Takes the value of `--iterate`; false if it is not a number of seconds above zero.
    pub(crate) fn set_iterate(&mut self, seconds: &str) -> bool {
        let seconds = values::number::<u32>(seconds).filter(|seconds| *seconds > 0);
        self.iterate = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        self.iterate.is_some()
    }

    /// Complaints about the other clusters that `--clusters` names. It must name this one.
    pub fn check_clusters(&self, command: &str, this: &str) -> Result<String, Failure> {
        let Some(names) = self.clusters.as_deref() else { return Ok(String::new()) };
        messages::check_cluster(command, names, this)?;
        Ok(messages::other_clusters(command, names, this))
    }

    /// The date and the cluster's name, where the options call for them.
    pub(crate) fn heading(&self, clock: &Clock, cluster: &str) -> String {
        let mut lines = String::new();
        if !self.no_header && (self.long || self.verbose || self.iterate.is_some()) {
            lines += &clock.strftime(clock.now, "%a %b %d %H:%M:%S %Y\n");
        }
        if !self.no_header && self.clusters.is_some() {
            lines += &format!("CLUSTER: {cluster}\n");
        }
        lines
    }

    pub(crate) fn long_with_format(command: &str) -> Failure {
        let message =
            "Options -o(--format) and -l(--long) are mutually exclusive. Please remove one and retry.";
        Failure::new(1, format_args!("{command}: fatal: {message}"))
    }
}
