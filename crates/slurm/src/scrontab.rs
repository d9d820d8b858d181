//! `scrontab`'s command line, and its words.

mod schedule;
mod table;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;

use drover_model::{Recurrence, Refusal};

pub use self::table::{Entry, Table, read};
use crate::getopt::Support::{NoEffect, Works};
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{self, Flag, Operands};
use crate::{Failure, messages, version};

const USAGE: &str = "Usage: scrontab [-u USER] [FILE | -e | -l | -r]\n";

/// What the editor starts from.
pub const EXAMPLE: &str = "\
# Each entry is a job that is queued again whenever it ends:
#
#   MINUTE HOUR DAY-OF-MONTH MONTH DAY-OF-WEEK COMMAND
#
# Times are by the controller's clock. Lines that start with #SCRON give
# sbatch's options to the entry after them. Without the leading \"# \",
# these run a script at five each morning, for up to ten minutes:
#
# #SCRON --time=10
# 0 5 * * * $HOME/report.sh
";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    Edit,
    List,
    Remove,
    /// `None` is standard input.
    Install(Option<PathBuf>),
    Print(String),
}

#[derive(Debug, Default)]
pub struct Scrontab {
    pub user: Option<String>,
    /// `None` edits at a terminal, and otherwise installs standard input.
    pub task: Option<Task>,
}

pub type Action = fn(String) -> Scrontab;

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("edit", Some('e'), Nothing, Works(|_| task(Task::Edit), "edit the table with $VISUAL or $EDITOR; the default at a terminal")),
    Flag::new("help", Some('h'), Nothing, Works(|_| task(Task::Print(help())), "print this help")),
    Flag::new("list", Some('l'), Nothing, Works(|_| task(Task::List), "print the table")),
    Flag::new("remove", Some('r'), Nothing, Works(|_| task(Task::Remove), "remove the table, and cancel its waiting jobs")),
    Flag::new("user", Some('u'), Value("USER"), Works(|user| Scrontab { user: Some(user), task: None }, "another user's table; for administrators")),
    Flag::new("verbose", Some('v'), Nothing, NoEffect("there is nothing more to say")),
    Flag::new("version", Some('V'), Nothing, Works(|_| task(Task::Print(version())), "print the version of Slurm that Drover follows")),
];

fn task(task: Task) -> Scrontab {
    Scrontab { user: None, task: Some(task) }
}

fn help() -> String {
    format!(
        "{USAGE}Keep a table of jobs that recur. A FILE of - is standard input.\n\n{}",
        getopt::help(OPTIONS)
    )
}

pub fn parse(arguments: &[OsString]) -> Result<Scrontab, Failure> {
    let line =
        getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(|error| error.failure("scrontab", 1))?;
    let options = line.options.into_iter().filter_map(|(flag, value)| match flag.support {
        Works(action, _) => Some(action(value.unwrap_or_default())),
        _ => None,
    });
    let files = line.operands.into_iter().map(|file| task(Task::Install((file != "-").then(|| file.into()))));
    options.chain(files).try_fold(Scrontab::default(), |all, next| match (all.task, next.task) {
        (Some(first), Some(second)) if first != second => Err(Failure::new(1, USAGE.trim_end())),
        (first, second) => Ok(Scrontab { user: next.user.or(all.user), task: first.or(second) }),
    })
}

pub fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, "scrontab", message)
}

pub fn fatal(message: impl std::fmt::Display) -> Failure {
    Failure::new(1, format_args!("scrontab: fatal: {message}"))
}

/// What goes to stdout when the controller refuses an entry.
pub fn entry_refused(entry: &Recurrence, refusal: &Refusal) -> String {
    let (first, last, words) = (entry.lines.start(), entry.lines.end(), messages::words(refusal));
    let detail = messages::preamble(refusal).map(|line| format!("The error message was: {line}\n"));
    format!(
        "There was an issue with the job submission on lines {first}-{last}\nThe error code return was: {words}\n{}",
        detail.unwrap_or_default()
    )
}
