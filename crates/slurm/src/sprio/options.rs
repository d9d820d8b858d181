//! The command line and input variables of `sprio`.

use std::ffi::OsString;

use drover_model::{JobFilter, JobRef, Uid};

use super::{COMMAND, FIELDS, Sprio, error};
use crate::getopt::Flag;
use crate::getopt::Support::Works;
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::listing::{Asked, Field, Frame, Settings, Variables, read_options, sort_keys, usage};
use crate::{Failure, values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Clusters,
    Help,
    HelpLetters,
    Jobs,
    Letters,
    Long,
    NoHeader,
    Normalized,
    Partitions,
    /// Which clusters of a federation to list. Outside one, every choice is this cluster.
    Scope,
    Sibling,
    Sort,
    Usage,
    Users,
    Verbose,
    Version,
    Weights,
}

use Action::*;

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("cluster", None, Value("NAME"), Works(Clusters, "the same as --clusters")),
    Flag::new("clusters", Some('M'), Value("NAME"), Works(Clusters, "this cluster's name, or all")),
    Flag::new("federation", None, Nothing, Works(Scope, "jobs of the whole federation, which is this cluster alone")),
    Flag::new("format", Some('o'), Value("FORMAT"), Works(Letters, "columns as %[[.]width]letter")),
    Flag::new("help", None, Nothing, Works(Help, "print this help")),
    Flag::new("helpformat", None, Nothing, Works(HelpLetters, "list the letters of --format")),
    Flag::new("job", None, OptionalValue("LIST"), Works(Jobs, "the same as --jobs")),
    Flag::new("jobs", Some('j'), OptionalValue("LIST"), Works(Jobs, "only these jobs")),
    Flag::new("local", None, Nothing, Works(Scope, "only jobs of this cluster")),
    Flag::new("long", Some('l'), Nothing, Works(Long, "every factor, with the user, account, QOS and nice value")),
    Flag::new("noheader", Some('h'), Nothing, Works(NoHeader, "print no header")),
    Flag::new("norm", Some('n'), Nothing, Works(Normalized, "the factors before they are weighted")),
    Flag::new("partition", Some('p'), Value("LIST"), Works(Partitions, "only priorities in these partitions")),
    Flag::new("sibling", None, Nothing, Works(Sibling, "add the column for a federation's cluster")),
    Flag::new("sort", Some('S'), Value("LIST"), Works(Sort, "sort by these --format letters; - reverses one")),
    Flag::new("usage", None, Nothing, Works(Usage, "print a short usage message")),
    Flag::new("user", Some('u'), Value("LIST"), Works(Users, "only jobs of these users")),
    Flag::new("users", None, Value("LIST"), Works(Users, "the same as --user")),
    Flag::new("verbose", Some('v'), Nothing, Works(Verbose, "first print the options in force")),
    Flag::new("version", Some('V'), Nothing, Works(Version, "print the Slurm version that Drover follows")),
    Flag::new("weights", Some('w'), Nothing, Works(Weights, "the weight of each factor, and no jobs")),
];

/// Each input variable, and the option that it stands for.
pub static VARIABLES: &[(&str, &str)] = &[
    ("SLURM_CLUSTERS", "clusters"),
    ("SPRIO_FEDERATION", "federation"),
    ("SPRIO_FORMAT", "format"),
    ("SPRIO_LOCAL", "local"),
    ("SPRIO_SIBLING", "sibling"),
];

impl Sprio {
    pub fn parse(
        arguments: &[OsString],
        variables: Variables,
        find_user: &dyn Fn(&str) -> Option<Uid>,
    ) -> Result<Asked<Self>, Failure> {
        let given = read_options(COMMAND, OPTIONS, VARIABLES, arguments, variables)?;
        let mut settings = given.from_line;
        let letters = || settings.choices([HelpLetters; 3], FIELDS, std::iter::empty());
        if let Some(text) = settings.about(COMMAND, OPTIONS, [Help, Usage, Version]).or_else(letters) {
            return Ok(Asked::Text(text));
        }
        let is_long = settings.has(Long);
        if is_long && settings.has(Letters) {
            return Err(Frame::long_with_format(COMMAND));
        }
        // The value of -j is optional, so one that stands apart arrives as an operand.
        let mut operands = given.operands.into_iter();
        if settings.has(Jobs) {
            settings.0.extend(operands.next().map(|ids| (Jobs, Some(ids))));
        }
        if let Some(operand) = operands.next() {
            return Err(error(format_args!("Unrecognized option: {operand}\n{}", usage(COMMAND).trim_end())));
        }
        let applies = |(action, _): &(Action, _)| !(is_long && *action == Letters);
        settings.0.splice(..0, given.from_variables.into_iter().filter(applies));
        Self::from_settings(&settings, find_user).map(|sprio| Asked::Listing(Box::new(sprio)))
    }

    fn from_settings(
        settings: &Settings<Action>,
        find_user: &dyn Fn(&str) -> Option<Uid>,
    ) -> Result<Self, Failure> {
        let mut frame = Frame {
            no_header: settings.has(NoHeader),
            long: settings.has(Long),
            clusters: settings.value(Clusters).map(Into::into),
            ..Frame::default()
        };
        let mut filter = JobFilter {
            jobs: values::split_jobs(settings.value(Jobs).unwrap_or_default())
                .map(job)
                .collect::<Result<_, _>>()?,
            partitions: settings.list(Partitions).map(Into::into).collect(),
            ..JobFilter::default()
        };
        for name in settings.list(Users) {
            match find_user(name) {
                Some(uid) => filter.users.push(uid),
                None => frame.complain(COMMAND, format_args!("Invalid user: {name}\n")),
            }
        }
        let sort = sort_keys(settings.value(Sort).unwrap_or_default()).map(|(letter, sign)| {
            let key = Field::with_letter(FIELDS, letter).map(|_| (letter, sign == '-'));
            key.ok_or_else(|| error(format_args!("Invalid sort specification: {letter}")))
        });
        Ok(Self {
            preamble: if settings.has(Verbose) { preamble(settings) } else { String::new() },
            matches_nothing: settings.has(Users) && filter.users.is_empty(),
            filter,
            format: settings.value(Letters).map(|letters| known_columns(letters, &mut frame)),
            sort: sort.collect::<Result<_, _>>()?,
            normalized: settings.has(Normalized),
            only_weights: settings.has(Weights),
            with_user: settings.has(Users),
            with_cluster: settings.has(Sibling),
            frame,
        })
    }
}

fn job(text: &str) -> Result<JobRef, Failure> {
    let job = values::step_ref(text).map(|(job, _)| job).filter(|job| job.id().0 > 0);
    job.ok_or_else(|| error(format_args!("Invalid job id: {text}")))
}

/// Unlike `squeue`, it leaves out a column that it does not know, with the text that follows it.
fn known_columns(format: &str, frame: &mut Frame) -> String {
    let mut pieces = format.split('%');
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        let sized = piece.strip_prefix('.').unwrap_or(piece);
        let letter = sized.chars().find(|letter| !letter.is_ascii_digit());
        if letter.is_some_and(|letter| Field::with_letter(FIELDS, letter).is_some()) {
            kept.extend(["%", piece]);
        } else {
            frame.complain(
                COMMAND,
                format_args!("Invalid job format specification: {}", String::from_iter(letter)),
            );
        }
    }
    kept
}

fn preamble(settings: &Settings<Action>) -> String {
    const RULE: &str = "-----------------------------";
    let text = |action| settings.value(action).unwrap_or("(null)").to_owned();
    let lines = [
        ("format", text(Letters)),
        ("job_flag", u8::from(settings.has(Jobs)).to_string()),
        ("jobs", text(Jobs)),
        ("partition", text(Partitions)),
        ("users", text(Users)),
        ("verbose", settings.0.iter().filter(|(action, _)| *action == Verbose).count().to_string()),
    ];
    format!("{RULE}\n{}{RULE}\n\n\n", lines.map(|(name, value)| format!("{name:10} = {value}\n")).concat())
}
