//! `scontrol`'s options and input variables.

use std::ffi::OsString;

use super::{COMMANDS, ENTITIES, JOB_KEYS, NODE_KEYS, NODE_STATES, STEP_KEYS, error, keyword};
use crate::getopt::Support::{Refused, Works};
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::getopt::{self, Flag, Operands};
use crate::structured::{Structured, Syntax};
use crate::{Failure, version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Mode(Mode),
    Cluster,
    Help,
    /// Which clusters of a federation to show. Outside one, every choice is this cluster.
    Scope,
    Structured(Syntax),
    Usage,
    Version,
}

/// A change of style, made by an option or by a command of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    All,
    Hide,
    Details,
    Future,
    OneLiner,
    Quiet,
    Verbose,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    /// Show hidden partitions and their jobs.
    pub all: bool,
    pub details: bool,
    /// Show nodes in the FUTURE state.
    pub future: bool,
    pub one_liner: bool,
    pub verbosity: Verbosity,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verbosity {
    Quiet,
    #[default]
    Normal,
    Verbose,
}

impl Style {
    pub fn set(&mut self, mode: Mode) {
        match mode {
            Mode::All => self.all = true,
            Mode::Hide => (self.all, self.details) = (false, false),
            Mode::Details => self.details = true,
            Mode::Future => self.future = true,
            Mode::OneLiner => self.one_liner = true,
            Mode::Quiet => self.verbosity = Verbosity::Quiet,
            Mode::Verbose => self.verbosity = Verbosity::Verbose,
        }
    }
}

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Setting>] = &[
    Flag::new("all", Some('a'), Nothing, Works(Setting::Mode(Mode::All), "show hidden partitions and their jobs too")),
    Flag::new("cluster", None, Value("NAME"), Works(Setting::Cluster, "the same as --clusters")),
    Flag::new("clusters", Some('M'), Value("NAME"), Works(Setting::Cluster, "fail unless this is the cluster's name")),
    Flag::new("details", Some('d'), Nothing, Works(Setting::Mode(Mode::Details), "show which CPUs and devices are in use")),
    Flag::new("federation", None, Nothing, Works(Setting::Scope, "show the whole federation, which is this cluster alone")),
    Flag::new("future", Some('F'), Nothing, Works(Setting::Mode(Mode::Future), "show nodes in the state FUTURE too")),
    Flag::new("help", Some('h'), Nothing, Works(Setting::Help, "print this help")),
    Flag::new("hide", None, Nothing, Works(Setting::Mode(Mode::Hide), "undo --all and --details")),
    Flag::new("json", None, OptionalValue("PARSER"), Works(Setting::Structured(Syntax::Json), "print JSON, for ping, listjobs, listpids, liststeps and most of show")),
    Flag::new("local", None, Nothing, Works(Setting::Scope, "show only this cluster")),
    Flag::new("oneliner", Some('o'), Nothing, Works(Setting::Mode(Mode::OneLiner), "print each record on one line")),
    Flag::new("quiet", Some('Q'), Nothing, Works(Setting::Mode(Mode::Quiet), "leave out notices, and errors about missing jobs and nodes")),
    Flag::new("sibling", None, Nothing, Works(Setting::Scope, "show the copies of each job in the federation, of which there is one")),
    Flag::new("uid", Some('u'), Value("USER"), Refused("a request is made as the user who runs scontrol, so use sudo -u")),
    Flag::new("usage", None, Nothing, Works(Setting::Usage, "print a one-line summary")),
    Flag::new("verbose", Some('v'), Nothing, Works(Setting::Mode(Mode::Verbose), "say how many records were read, and when")),
    Flag::new("version", Some('V'), Nothing, Works(Setting::Version, "print the version of Slurm that Drover follows")),
    Flag::new("yaml", None, OptionalValue("PARSER"), Works(Setting::Structured(Syntax::Yaml), "the same in YAML")),
];

/// Each input variable, and the option that it stands for.
pub static VARIABLES: &[(&str, &str)] = &[
    ("SCONTROL_ALL", "all"),
    ("SCONTROL_FEDERATION", "federation"),
    ("SCONTROL_FUTURE", "future"),
    ("SCONTROL_LOCAL", "local"),
    ("SCONTROL_SIBLING", "sibling"),
    ("SLURM_CLUSTERS", "clusters"),
];

const USAGE: &str = "Usage: scontrol [OPTION...] [COMMAND]\n";

#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    /// With no words, commands are read from standard input.
    Run {
        style: Style,
        cluster: Option<String>,
        structured: Option<Structured>,
        words: Vec<String>,
    },
    Print(String),
}

pub fn parse(arguments: &[OsString], variable: &dyn Fn(&str) -> Option<String>) -> Result<Parsed, Failure> {
    let failed = |error: getopt::OptionError| error.failure("scontrol", 1);
    let line = getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(failed)?;
    let from_variables = VARIABLES.iter().filter_map(|(name, long)| {
        Some((OPTIONS.iter().find(|flag| flag.long == *long)?, Some(variable(name)?)))
    });
    let (mut style, mut cluster, mut structured) = (Style::default(), None, None);
    for (flag, value) in from_variables.chain(line.options) {
        match flag.action().map_err(failed)? {
            Some(Setting::Mode(mode)) => style.set(*mode),
            Some(Setting::Cluster) => cluster = value,
            Some(Setting::Structured(syntax)) => {
                structured = Some(Structured::new(*syntax, value.as_deref()))
            }
            Some(Setting::Help) => return Ok(Parsed::Print(help())),
            Some(Setting::Usage) => return Ok(Parsed::Print(USAGE.into())),
            Some(Setting::Version) => return Ok(Parsed::Print(version())),
            Some(Setting::Scope) | None => {}
        }
    }
    let words = line.operands.into_iter().map(OsString::into_string).collect::<Result<_, _>>();
    let words = words.map_err(|word| error(format_args!("{} is not valid UTF-8", word.display())))?;
    Ok(Parsed::Run { style, cluster, structured, words })
}

pub fn help() -> String {
    let sections = [
        ("Options", getopt::help(OPTIONS)),
        ("Commands", keyword::help(COMMANDS)),
        ("For show", keyword::help(ENTITIES)),
        ("For update, of jobs", keyword::help(JOB_KEYS)),
        ("For update, of steps", keyword::help(STEP_KEYS)),
        ("For update, of nodes", keyword::help(NODE_KEYS)),
        ("For a node's State", keyword::help(NODE_STATES)),
        ("For create and delete", keyword::help(super::SITE_ENTITIES)),
        ("For create and update, of reservations", keyword::help(super::RESERVATION_KEYS)),
        ("For a reservation's Flags", keyword::help(super::RESERVATION_FLAGS)),
    ];
    let purpose = "Show and change jobs and nodes. With no command, commands are read from standard input.\n\
                   Commands and keys may be in any case, and cut short.\n";
    sections
        .iter()
        .fold(format!("{USAGE}{purpose}"), |text, (title, rows)| format!("{text}\n{title}:\n{rows}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_stand_anywhere_and_override_variables() {
        let arguments = ["show", "-oQ", "hostlist", "-", "-M", "b"].map(OsString::from);
        let variable = |name: &str| matches!(name, "SCONTROL_ALL" | "SLURM_CLUSTERS").then(|| "a".to_owned());
        let style =
            Style { all: true, details: false, future: false, one_liner: true, verbosity: Verbosity::Quiet };
        let words = ["show", "hostlist", "-"].map(String::from).into();
        assert_eq!(
            parse(&arguments, &variable),
            Ok(Parsed::Run { style, cluster: Some("b".into()), structured: None, words })
        );
    }
}
