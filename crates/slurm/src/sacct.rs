//! `sacct`: the history of jobs and steps.

mod fields;
mod flags;
mod options;
pub mod record;
mod resizes;
mod row;
mod selection;
#[cfg(test)]
mod tests;
mod times;
pub(crate) mod units;
pub mod usage;
mod window;

use std::fmt::Display;

use drover_model::{ArrayPart, ArrayTasks, Gid, HistoryQuery, HistoryRecord, Job, Uid};

pub use self::fields::{Basis, FIELDS, Field, OWN_FIELDS};
pub use self::flags::{Action, OPTIONS, VARIABLES};
use self::options::Presentation;
pub use self::options::{job_entry, parse};
use self::row::Row;
pub use self::selection::{Criteria, Part, Selected};
pub use self::times::Times;
pub use self::window::Window;
use crate::Failure;
use crate::display::{self, Clock};
use crate::structured::Structured;
use crate::table::Column;

/// Output is handed on in pieces of about this many bytes, as an expanded array can be huge.
const PIECE_BYTES: usize = 64 << 10;

/// What `sacct` needs to know of the process that it runs in.
pub struct Surroundings<'a> {
    pub clock: Clock,
    pub user: Uid,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// A user by name or number.
    pub uid: &'a dyn Fn(&str) -> Option<Uid>,
    /// A group by name or number.
    pub gid: &'a dyn Fn(&str) -> Option<Gid>,
}

/// What a command line comes to.
#[derive(Debug)]
pub enum Plan {
    /// Text that needs no controller, such as the help.
    Print(String),
    Report(Box<Report>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Script,
    Environment,
}

#[derive(Debug)]
pub struct Report {
    /// Whole lines for stderr.
    pub notices: String,
    /// What is wanted of each job, in place of the table.
    pub stored: Option<Stored>,
    pub structured: Option<Structured>,
    criteria: Criteria,
    window: Window,
    columns: Vec<(&'static Field, Column)>,
    presentation: Presentation,
}

impl Report {
    /// Whether the cluster's name is shown or filtered by, and so worth a request.
    pub fn needs_cluster_name(&self) -> bool {
        !self.criteria.clusters.is_empty() || self.columns.iter().any(|(field, _)| field.name == "Cluster")
    }

    pub fn names_qos(&self) -> bool {
        !self.criteria.filter.qos.is_empty()
    }

    /// One that has been deleted may still be asked for, if jobs used it.
    pub fn check_qos(&self, records: &crate::sacctmgr::Records) -> Result<(), Failure> {
        let is_known = |name: &str| {
            [&records.live, &records.deleted]
                .iter()
                .any(|tree| tree.qos.contains_key(&drover_model::QosName::from(name)))
        };
        let Some(name) = self.criteria.filter.qos.iter().find(|name| !is_known(name)) else { return Ok(()) };
        let valid = display::comma_list(records.live.qos_by_id().iter().map(|qos| qos.name.as_str()));
        Err(error(format_args!(
            "You gave a bad qos '{name}'. Valid QOS's are {valid}\nsacct: fatal: problem processing qos list"
        )))
    }

    /// `None` if only other clusters were asked about.
    pub fn query(&self, cluster: &str) -> Option<HistoryQuery> {
        self.criteria.wants_cluster(cluster).then(|| self.criteria.query(self.window))
    }

    /// The window that times are brought within, if that was asked for.
    pub fn truncation(&self) -> Option<Window> {
        self.presentation.truncate.then_some(self.window)
    }

    /// Takes in other components of the jobs `found`, if those are wanted. True if `query` has changed.
    pub fn widen(&mut self, found: &[HistoryRecord]) -> bool {
        self.criteria.name_leaders(found)
    }

    /// Which of the records that answer `query` are listed, in order.
    pub fn select(&self, records: Vec<HistoryRecord>, clock: &Clock) -> Vec<Selected> {
        self.criteria.select(records, self.window, clock.now)
    }

    pub fn write_table(
        &self,
        selected: &[Selected],
        cluster: &str,
        surroundings: &Surroundings,
        mut emit: impl FnMut(&str) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (presentation, window) = (&self.presentation, self.window);
        let mut out = String::new();
        presentation.style.write_header(self.columns.iter().map(|(_, column)| *column), &mut out);
        let mut write = |row: Row| {
            let cells = self.columns.iter().map(|(field, column)| (*column, (field.value)(&row)));
            presentation.style.write_row(cells, &mut out);
            if out.len() < PIECE_BYTES { Ok(()) } else { emit(&std::mem::take(&mut out)) }
        };
        for Selected { record: HistoryRecord { job, steps }, with_job } in selected {
            let row = Row { job, steps, step: None, cluster, window, presentation, surroundings };
            match job.array.as_deref() {
                _ if !with_job => {}
                Some(array @ ArrayPart { tasks: ArrayTasks::Many(indexes), .. })
                    if presentation.expand_arrays =>
                {
                    let mut task = Job::clone(job);
                    for index in indexes.iter() {
                        task.array = Some(Box::new(ArrayPart { tasks: ArrayTasks::One(index), ..*array }));
                        write(Row { job: &task, ..row })?;
                    }
                }
                _ => write(row)?,
            }
            steps.iter().try_for_each(|step| write(Row { step: Some(step), ..row }))?;
        }
        emit(&out)
    }

    /// One job's part of what `--batch-script` or `--env-vars` prints.
    pub fn stored_text(&self, job: &Job, text: Option<&[u8]>) -> Vec<u8> {
        let id = display::job_id_within(job, self.presentation.indexes_length);
        let title = match self.stored {
            Some(Stored::Environment) => format!("Environment used for {id} (must be batch to display)"),
            _ => format!("Batch Script for {id}"),
        };
        let heading = format!("{title}\n{}\n", "-".repeat(80));
        let heading = if self.presentation.style.header { heading.as_bytes() } else { b"" };
        [heading, text.unwrap_or(b"NONE\n")].concat()
    }
}

fn error(message: impl Display) -> Failure {
    Failure::error(1, "sacct", message)
}

fn fatal(message: impl Display) -> Failure {
    Failure::new(1, format_args!("sacct: fatal: {message}"))
}
