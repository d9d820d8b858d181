//! The command line and input variables of `sinfo`.

use std::ffi::OsString;

use drover_model::hostlist;

use super::states::StateFilter;
use super::{COMMAND, FIELDS, Sinfo, fields};
use crate::Failure;
use crate::getopt::Flag;
use crate::getopt::Support::{NoEffect, Works};
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::listing::{Asked, Field, Format, Frame, Layout, Settings, Variables, read_options, sort_keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    All,
    ByNode,
    Clusters,
    Dead,
    Exact,
    Future,
    Help,
    HelpLetters,
    HelpNames,
    HelpStates,
    Hide,
    Iterate,
    Json,
    Letters,
    Long,
    NamedFields,
    NoHeader,
    Nodes,
    Partitions,
    Reasons,
    Reservations,
    Responding,
    /// Which clusters of a federation to list. Outside one, every choice is this cluster.
    Scope,
    Sort,
    States,
    Summary,
    Usage,
    Verbose,
    Version,
    Yaml,
}

use Action::*;

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("all", Some('a'), Nothing, Works(All, "include hidden partitions")),
    Flag::new("clusters", Some('M'), Value("LIST"), Works(Clusters, "this cluster's name, or all")),
    Flag::new("dead", Some('d'), Nothing, Works(Dead, "only nodes that do not respond")),
    Flag::new("exact", Some('e'), Nothing, Works(Exact, "group nodes only if their sizes are equal")),
    Flag::new("federation", None, Nothing, Works(Scope, "nodes of the whole federation, which is this cluster alone")),
    Flag::new("format", Some('o'), Value("FORMAT"), Works(Letters, "columns as %[[.]width]letter")),
    Flag::new("Format", Some('O'), Value("LIST"), Works(NamedFields, "columns as name[:[.][width][suffix]]")),
    Flag::new("future", Some('F'), Nothing, Works(Future, "list nodes in the FUTURE state too")),
    Flag::new("help", None, Nothing, Works(Help, "print this help")),
    Flag::new("helpformat", None, Nothing, Works(HelpLetters, "list the letters of --format")),
    Flag::new("helpFormat", None, Nothing, Works(HelpNames, "list the fields of --Format")),
    Flag::new("helpstate", None, Nothing, Works(HelpStates, "list the states")),
    Flag::new("hide", None, Nothing, Works(Hide, "leave out hidden partitions (the default)")),
    Flag::new("iterate", Some('i'), Value("SECONDS"), Works(Iterate, "print again at this interval")),
    Flag::new("json", None, OptionalValue("PARSER"), Works(Json, "print JSON; --json=list names the versions")),
    Flag::new("list-reasons", Some('R'), Nothing, Works(Reasons, "why nodes are down or drained")),
    Flag::new("local", None, Nothing, Works(Scope, "only nodes of this cluster")),
    Flag::new("long", Some('l'), Nothing, Works(Long, "add the date and more columns")),
    Flag::new("noconvert", None, Nothing, NoEffect("every number is printed in full already")),
    Flag::new("Node", Some('N'), Nothing, Works(ByNode, "a line for each node in each partition")),
    Flag::new("nodes", Some('n'), Value("HOSTS"), Works(Nodes, "only these nodes")),
    Flag::new("noheader", Some('h'), Nothing, Works(NoHeader, "print no header")),
    Flag::new("partition", Some('p'), Value("LIST"), Works(Partitions, "only these partitions")),
    Flag::new("reservation", Some('T'), Nothing, Works(Reservations, "list reservations, and no nodes")),
    Flag::new("responding", Some('r'), Nothing, Works(Responding, "only nodes that respond")),
    Flag::new("sort", Some('S'), Value("LIST"), Works(Sort, "sort by these --format letters; - reverses one")),
    Flag::new("states", Some('t'), Value("LIST"), Works(States, "only nodes in any (a,b) or all (a&b) of these states")),
    Flag::new("summarize", Some('s'), Nothing, Works(Summary, "a line for each partition")),
    Flag::new("usage", None, Nothing, Works(Usage, "print a short usage message")),
    Flag::new("verbose", Some('v'), Nothing, Works(Verbose, "add the date and the number of records")),
    Flag::new("version", Some('V'), Nothing, Works(Version, "print the Slurm version that Drover follows")),
    Flag::new("yaml", None, OptionalValue("PARSER"), Works(Yaml, "the same in YAML")),
];

/// Each input variable, and the option that it stands for.
pub static VARIABLES: &[(&str, &str)] = &[
    ("SCONTROL_FUTURE", "future"),
    ("SINFO_ALL", "all"),
    ("SINFO_FEDERATION", "federation"),
    ("SINFO_FORMAT", "format"),
    ("SINFO_LOCAL", "local"),
    ("SINFO_PARTITION", "partition"),
    ("SINFO_SORT", "sort"),
    ("SLURM_CLUSTERS", "clusters"),
];

fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, COMMAND, message)
}

impl Sinfo {
    pub fn parse(arguments: &[OsString], variables: Variables) -> Result<Asked<Self>, Failure> {
        let given = read_options(COMMAND, OPTIONS, VARIABLES, arguments, variables)?;
        let mut settings = given.from_line;
        if let Some(text) = settings.about(COMMAND, OPTIONS, [Help, Usage, Version]) {
            return Ok(Asked::Text(text));
        }
        if let Some(text) =
            settings.choices([HelpLetters, HelpNames, HelpStates], FIELDS, super::states::names())
        {
            return Ok(Asked::Text(text));
        }
        if settings.has(Letters) && settings.has(Long) {
            return Err(Frame::long_with_format(COMMAND));
        }
        if settings.has(All) && settings.has(Partitions) {
            return Err(error("Conflicting options, -a and -p, specified. Please choose one or the other."));
        }
        let mut defaults = given.from_variables;
        defaults.retain(|(action, _)| match action {
            Letters => settings.last_of(&[Summary, ByNode, Reasons]).is_none(),
            Partitions => !settings.has(All),
            _ => true,
        });
        settings.0.splice(..0, defaults);
        let mut sinfo = Self::from_settings(&settings)?;
        for operand in given.operands {
            sinfo.frame.complaints +=
                &Failure::hint_line(format_args!("sinfo takes only options; '{operand}' is ignored"));
        }
        Ok(Asked::Listing(Box::new(sinfo)))
    }

    fn from_settings(settings: &Settings<Action>) -> Result<Self, Failure> {
        let mut frame = Frame {
            no_header: settings.has(NoHeader),
            long: settings.has(Long),
            verbose: settings.has(Verbose),
            clusters: settings.value(Clusters).map(Into::into),
            structured: settings.structured([Json, Yaml]),
            ..Frame::default()
        };
        if let Some(seconds) = settings.value(Iterate).filter(|seconds| !frame.set_iterate(seconds)) {
            return Err(error(format_args!("Error: invalid entry for --iterate={seconds}")));
        }
        let nodes = settings.value(Nodes).map(|hosts| {
            hostlist::expand(hosts)
                .map_err(|cause| error(format_args!("'{hosts}' invalid entry for --nodes")).hint(cause))
        });
        let layout = layout(settings, &mut frame)?;
        let sort = settings.value(Sort).unwrap_or(match settings.has(ByNode) {
            true => "N",
            false if layout.shows_any(&["StateCompact", "StateComplete", "StateLong", "Reason"]) => "#P,-t",
            false => "#P",
        });
        for (letter, _) in sort_keys(sort).filter(|(letter, _)| Field::with_letter(FIELDS, *letter).is_none())
        {
            frame.complaints +=
                &Failure::hint_line(format_args!("'{letter}' is not a field to sort by, and is ignored"));
        }
        Ok(Self {
            layout,
            fits_names: settings.last_of(&[Letters, NamedFields]).is_none(),
            sort: sort_keys(sort).collect(),
            partitions: settings.has(Partitions).then(|| settings.list(Partitions).map(Into::into).collect()),
            nodes: nodes.transpose()?.map(|names| names.into_iter().collect()),
            states: settings.value(States).map(StateFilter::parse).transpose()?,
            show_hidden: matches!(settings.last_of(&[All, Hide]), Some((All, _))),
            only_dead: settings.has(Dead),
            show_future: settings.has(Future),
            only_responding: settings.has(Responding),
            only_out_of_service: settings.has(Reasons) && !settings.has(States),
            each_node: settings.has(ByNode),
            exact: settings.has(Exact),
            reservations: settings.has(Reservations),
            frame,
        })
    }
}

fn built_in_format(settings: &Settings<Action>) -> &'static str {
    match [Summary, ByNode, Reasons, Long].map(|action| settings.has(action)) {
        [true, ..] => "%9P %.5a %.10l %.16F %N",
        [_, true, _, true] => "%9N %.6D %.9P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E",
        [_, true, _, false] => "%9N %.6D %.9P %6t",
        [.., true, true] => "%20E %12U %19H %6t %N",
        [.., true, false] => "%20E %9u %19H %N",
        [.., true] => "%9P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %.11i %N",
        [.., false] => "%9P %.5a %.10l %.6D %.6t %N",
    }
}

/// Slurm puts a space after each field that a capital letter names.
fn every_letter() -> String {
    let field = |letter: char| format!("%{letter}{}", if letter.is_ascii_uppercase() { " " } else { "" });
    Field::letters(FIELDS).map(field).collect::<Vec<_>>().join("|")
}

fn layout(settings: &Settings<Action>, frame: &mut Frame) -> Result<Layout<fields::Value>, Failure> {
    let format = match settings.last_of(&[Letters, NamedFields]) {
        Some((NamedFields, all)) if all.eq_ignore_ascii_case("all") => Format::Letters(every_letter()),
        Some((NamedFields, names)) => Format::Names(names.into()),
        Some((_, all)) if all.eq_ignore_ascii_case("%all") => Format::Letters(every_letter()),
        Some((_, letters)) => Format::Letters(letters.into()),
        None => Format::Letters(built_in_format(settings).into()),
    };
    let mut layout = Layout::new(FIELDS, &format).map_err(error)?;
    layout.spill(&["NodeAddr", "NodeHost", "NodeList"], &[]);
    for name in &layout.unknown {
        match format {
            Format::Letters(_) => frame.complaints += &format!("Invalid node format specification: {name}\n"),
            Format::Names(_) => {
                frame.complain(COMMAND, format_args!("Invalid job format specification: {name}"))
            }
        }
    }
    Ok(layout)
}
