//! `sacctmgr`'s options, and its help.

use std::ffi::OsString;
use std::fmt::Write;

use super::{COMMANDS, ENTITIES, TARGETS, Word};
use crate::Failure;
use crate::getopt::Support::{NoEffect, Works};
use crate::getopt::Takes::{Nothing, OptionalValue};
use crate::getopt::{self, Flag, Operands};
use crate::structured::{Structured, Syntax};
use crate::table::{Layout, Style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Associations,
    Help,
    Immediate,
    NoHeader,
    Parsable,
    Parsable2,
    Quiet,
    ReadOnly,
    Structured(Syntax),
    Version,
}

pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("associations", Some('s'), Nothing, Works(Action::Associations, "the same as WithAssoc")),
    Flag::new("help", Some('h'), Nothing, Works(Action::Help, "print this help")),
    Flag::new("immediate", Some('i'), Nothing, Works(Action::Immediate, "make changes without asking first")),
    Flag::new(
        "json",
        None,
        OptionalValue("PARSER"),
        Works(Action::Structured(Syntax::Json), "show records as JSON"),
    ),
    Flag::new("noheader", Some('n'), Nothing, Works(Action::NoHeader, "leave out the header")),
    Flag::new("parsable", Some('p'), Nothing, Works(Action::Parsable, "print | after each field")),
    Flag::new("parsable2", Some('P'), Nothing, Works(Action::Parsable2, "print | between fields")),
    Flag::new("quiet", Some('Q'), Nothing, Works(Action::Quiet, "do not repeat what dump writes")),
    Flag::new("readonly", Some('r'), Nothing, Works(Action::ReadOnly, "refuse every change")),
    Flag::new("usage", None, Nothing, Works(Action::Help, "the same as --help")),
    Flag::new("verbose", Some('v'), Nothing, NoEffect("there is no more to report")),
    Flag::new("version", Some('V'), Nothing, Works(Action::Version, "print the version")),
    Flag::new(
        "yaml",
        None,
        OptionalValue("PARSER"),
        Works(Action::Structured(Syntax::Yaml), "show records as YAML"),
    ),
];

const USAGE: &str = "Usage: sacctmgr [OPTION]... [COMMAND]\n";

/// What the options say, for every command that follows.
#[derive(Clone, Debug, Default)]
pub struct Mode {
    pub(super) style: Style,
    pub(super) with_associations: bool,
    pub(super) is_read_only: bool,
    pub is_immediate: bool,
    pub is_quiet: bool,
    /// As in Slurm, what has no such form is shown as text all the same.
    pub structured: Option<Structured>,
}

/// The options, and the words of the command. With none, commands are read from standard input.
pub fn parse(arguments: &[OsString]) -> Result<(Mode, Vec<String>), Failure> {
    let line =
        getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(|error| error.failure("sacctmgr", 1))?;
    let mut mode = Mode::default();
    for (action, value) in line.options.iter().filter_map(|(flag, value)| Some((flag.action().ok()??, value)))
    {
        match action {
            Action::Associations => mode.with_associations = true,
            Action::Help => return Ok((mode, vec!["help".into()])),
            Action::Immediate => mode.is_immediate = true,
            Action::NoHeader => mode.style.header = false,
            Action::Parsable => mode.style.layout = Layout::Terminated,
            Action::Parsable2 => mode.style.layout = Layout::Separated,
            Action::Quiet => mode.is_quiet = true,
            Action::ReadOnly => mode.is_read_only = true,
            Action::Structured(syntax) => mode.structured = Some(Structured::new(*syntax, value.as_deref())),
            Action::Version => return Ok((mode, vec!["version".into()])),
        }
    }
    Ok((mode, line.operands.iter().map(|word| word.to_string_lossy().into_owned()).collect()))
}

pub(super) fn help() -> String {
    fn lines<A>(table: &[Word<A>]) -> String {
        let mut text = String::new();
        for word in table {
            if let Works(_, help) = word.support {
                let _ = writeln!(text, "  {:<14} {help}", word.name);
            }
        }
        text
    }
    let (options, commands, entities) = (getopt::help(OPTIONS), lines(COMMANDS), lines(ENTITIES));
    format!(
        "{USAGE}Shows and changes accounts, users, their limits and the qualities of service.\n\
         With no command, it reads commands from standard input.\n\n\
         Options:\n{options}\nCommands:\n{commands}\nEntities to show:\n{entities}\n\
         Entities to add, modify or delete:\n{}",
        lines(TARGETS)
    )
}
