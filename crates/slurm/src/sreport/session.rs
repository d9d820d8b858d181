//! `sreport`'s options and commands. Some commands set what later reports look like.

use std::ffi::OsString;
use std::fmt::Write;

use drover_model::Tres;

use super::amounts::Unit;
use super::catalogue::{self, REPORTS};
use super::{Report, Surroundings, conditions, fatal, fields, stands_for};
use crate::getopt::Support::{NoEffect, Works};
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{self, Flag, Operands};
use crate::table::{Layout, Style, entries};
use crate::{Failure, display, version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    AllClusters,
    Clusters,
    Help,
    NoHeader,
    Parsable,
    Parsable2,
    Sort,
    Time,
    Tres,
    Version,
}

const ONE_CLUSTER: &str = "there are no federations";

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("all_clusters", Some('a'), Nothing, Works(Action::AllClusters, "report on every cluster, of which there is one")),
    Flag::new("cluster", Some('M'), Value("LIST"), Works(Action::Clusters, "report on these clusters")),
    Flag::new("federation", None, Nothing, NoEffect(ONE_CLUSTER)),
    Flag::new("help", Some('h'), Nothing, Works(Action::Help, "print this help")),
    Flag::new("local", None, Nothing, NoEffect(ONE_CLUSTER)),
    Flag::new("noheader", Some('n'), Nothing, Works(Action::NoHeader, "leave out the title and the header")),
    Flag::new("parsable", Some('p'), Nothing, Works(Action::Parsable, "print | after each field")),
    Flag::new("parsable2", Some('P'), Nothing, Works(Action::Parsable2, "print | between fields")),
    Flag::new("quiet", Some('Q'), Nothing, NoEffect("there are no messages but errors")),
    Flag::new("sort", Some('s'), Value("Name|Time"), Works(Action::Sort, "the order of users; by default, who used most is first")),
    Flag::new("time", Some('t'), Value("UNIT"), Works(Action::Time, "Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer")),
    Flag::new("tres", Some('T'), Value("LIST"), Works(Action::Tres, "the resources to report on, or ALL; by default, CPUs")),
    Flag::new("usage", None, Nothing, Works(Action::Help, "the same as --help")),
    Flag::new("verbose", Some('v'), Nothing, NoEffect("there is no more to report")),
    Flag::new("version", Some('V'), Nothing, Works(Action::Version, "print the version")),
];

/// The input variables that stand for options.
pub const VARIABLES: &[(&str, &str)] = &[
    ("SREPORT_CLUSTER", "cluster"),
    ("SREPORT_FEDERATION", "federation"),
    ("SREPORT_LOCAL", "local"),
    ("SREPORT_TRES", "tres"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resources {
    All,
    Named(Vec<Tres>),
}

#[derive(Clone, Debug, Default)]
pub struct Session {
    pub(super) style: Style,
    pub(super) unit: Unit,
    pub(super) resources: Option<Resources>,
    pub(super) clusters: Vec<String>,
    pub(super) all_clusters: bool,
    pub(super) sorts_by_name: bool,
}

/// What a command comes to.
#[derive(Debug)]
pub enum Plan {
    /// Text that needs no controller. A command that only sets something has none.
    Print(String),
    Report(Box<Report>),
    Quit,
}

impl Session {
    /// With the words of its command. If there are none, commands are read from standard input.
    pub fn parse(
        arguments: &[OsString],
        surroundings: &Surroundings,
    ) -> Result<(Self, Vec<String>), Failure> {
        let line = getopt::scan(OPTIONS, arguments, Operands::Anywhere)
            .map_err(|error| error.failure("sreport", 1))?;
        let mut session = Self::default();
        let [mut clusters, mut resources] = ["SREPORT_CLUSTER", "SREPORT_TRES"].map(surroundings.variable);
        for (flag, value) in line.options {
            let (Ok(Some(action)), text) = (flag.action(), value.as_deref().unwrap_or_default()) else {
                continue;
            };
            match action {
                Action::AllClusters => session.all_clusters = true,
                Action::Clusters => clusters = value,
                Action::Help => return Ok((session, vec!["help".into()])),
                Action::NoHeader => session.style.header = false,
                Action::Parsable => session.style.layout = Layout::Terminated,
                Action::Parsable2 => session.style.layout = Layout::Separated,
                Action::Sort => session.sorts_by_name = sorts_by_name(text)?,
                Action::Time => session.unit = Unit::parse(text)?,
                Action::Tres => resources = value,
                Action::Version => return Ok((session, vec!["version".into()])),
            }
        }
        session.clusters.extend(entries(&clusters.unwrap_or_default()).map(String::from));
        session.resources = resources.as_deref().map(parse_resources).transpose()?;
        Ok((session, line.operands.iter().map(|word| word.to_string_lossy().into_owned()).collect()))
    }

    pub fn command(&mut self, words: &[String], surroundings: &Surroundings) -> Result<Plan, Failure> {
        let Some((command, rest)) = words.split_first() else { return Ok(Plan::Print(String::new())) };
        let is = |name, shortest| stands_for(command, name, shortest);
        let count = |how| Failure::new(1, format_args!("too {how} arguments for keyword:{command}"));
        let families = [("cluster", 2), ("job", 1), ("reservation", 2), ("user", 1)];
        let family = families.into_iter().find(|(name, shortest)| is(*name, *shortest)).map(|(name, _)| name);
        if let Some(family) = family.or(is("resv", 4).then_some("reservation")) {
            let (name, words) = rest.split_first().ok_or_else(|| count("few"))?;
            let report = Report::parse(catalogue::find(family, name)?, self.clone(), words, surroundings)?;
            return Ok(Plan::Report(Box::new(report)));
        }
        let (mut after, mut plan, mut rest) = (self.clone(), Plan::Print(String::new()), rest.iter());
        match () {
            _ if is("exit", 1) || is("quit", 4) => plan = Plan::Quit,
            _ if is("help", 2) => plan = Plan::Print(help()),
            _ if is("nonparsable", 4) => after.style.layout = Layout::Fixed,
            _ if is("parsable", 8) => after.style.layout = Layout::Terminated,
            _ if is("parsable2", 9) => after.style.layout = Layout::Separated,
            _ if is("quiet", 4) || is("verbose", 4) || is("local", 3) || is("federation", 3) => {}
            _ if is("sort", 1) => {
                after.sorts_by_name = sorts_by_name(rest.next().ok_or_else(|| count("few"))?)?
            }
            _ if is("time", 1) => after.unit = Unit::parse(rest.next().ok_or_else(|| count("few"))?)?,
            _ if is("version", 4) => plan = Plan::Print(version()),
            _ => return Err(Failure::new(1, format_args!("invalid keyword: {command}"))),
        }
        if rest.next().is_some() {
            return Err(count("many"));
        }
        *self = after;
        Ok(plan)
    }
}

fn sorts_by_name(given: &str) -> Result<bool, Failure> {
    match () {
        _ if stands_for(given, "Name", 1) => Ok(true),
        _ if stands_for(given, "Time", 1) => Ok(false),
        _ => Err(Failure::new(1, format_args!("unknown timesort format {given}")).hint("use Name or Time")),
    }
}

fn parse_resources(list: &str) -> Result<Resources, Failure> {
    let none = || fatal("No valid TRES given");
    if entries(list).any(|name| name.eq_ignore_ascii_case("all")) {
        return Ok(Resources::All);
    }
    let mut named = Vec::new();
    for name in entries(list) {
        let tres = name.parse().map_err(|cause| none().hint(cause))?;
        named.extend((!named.contains(&tres)).then_some(tres));
    }
    if named.is_empty() { Err(none()) } else { Ok(Resources::Named(named)) }
}

fn help() -> String {
    let mut text = format!(
        "Usage: sreport [OPTION]... [TYPE REPORT [KEY=VALUE]...]\n\
         Reports how the cluster's time was used. With no report, it reads commands: reports, and also\n\
         `time UNIT`, `parsable`, `parsable2`, `nonparsable`, `help`, `version` and `quit`.\n\n\
         Options:\n{}\n\
         Every report takes Start, End, Clusters, All_Clusters and Format. Times are rounded to the nearest\n\
         hour, and by default span yesterday. A field may have a width, as in Format=Account%30.\n\nReports:\n",
        getopt::help(OPTIONS)
    );
    for report in REPORTS {
        let own = report.keys.iter().filter(|key| **key != conditions::Key::Clusters);
        let keys = display::comma_list(own.map(|key| key.name()));
        let _ = writeln!(text, "  {} {}\n      {}", report.family, report.name, report.help);
        if !keys.is_empty() {
            let _ = writeln!(text, "      Keys: {keys}");
        }
        let _ = writeln!(text, "      Fields: {}", display::comma_list(fields::names(report.kind)));
    }
    text
}
