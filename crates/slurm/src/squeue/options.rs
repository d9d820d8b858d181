//! The command line and input variables of `squeue`.

use std::ffi::OsString;

use drover_model::{JobFilter, JobRef, JobState, StepNumber, Uid, hostlist};

use super::{COMMAND, Columns, JOB_FIELDS, STEP_FIELDS, Squeue};
use crate::getopt::Flag;
use crate::getopt::Support::Works;
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::listing::{
    Asked, Field, Format, Frame, Layout, Settings, Variables, read_options, sort_keys, usage,
};
use crate::{Failure, display, values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Accounts,
    All,
    Array,
    Clusters,
    ExpandPatterns,
    Help,
    HelpLetters,
    HelpNames,
    HelpStates,
    Hide,
    Iterate,
    Jobs,
    Json,
    Letters,
    Licenses,
    Long,
    Me,
    NamedFields,
    Names,
    NoConvert,
    NoHeader,
    Nodes,
    NotMe,
    OnlyState,
    Partitions,
    Priority,
    Qos,
    Reservation,
    /// Which clusters of a federation to list. Outside one, every choice is this cluster.
    Scope,
    Sort,
    Start,
    States,
    Steps,
    Usage,
    Users,
    Verbose,
    Version,
    Yaml,
}

use Action::*;

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("account", Some('A'), Value("LIST"), Works(Accounts, "only jobs of these accounts")),
    Flag::new("accounts", None, Value("LIST"), Works(Accounts, "the same as --account")),
    Flag::new("all", Some('a'), Nothing, Works(All, "include jobs in hidden partitions")),
    Flag::new("array", Some('r'), Nothing, Works(Array, "a line for each task of an array")),
    Flag::new("clusters", Some('M'), Value("LIST"), Works(Clusters, "this cluster's name, or all")),
    Flag::new("expand-patterns", None, Nothing, Works(ExpandPatterns, "fill in %j and the like in file names")),
    Flag::new("federation", None, Nothing, Works(Scope, "jobs of the whole federation, which is this cluster alone")),
    Flag::new("format", Some('o'), Value("FORMAT"), Works(Letters, "columns as %[[.]width]letter")),
    Flag::new("Format", Some('O'), Value("LIST"), Works(NamedFields, "columns as name[:[.][width][suffix]]")),
    Flag::new("help", None, Nothing, Works(Help, "print this help")),
    Flag::new("helpformat", None, Nothing, Works(HelpLetters, "list the letters of --format")),
    Flag::new("helpFormat", None, Nothing, Works(HelpNames, "list the fields of --Format")),
    Flag::new("helpstate", None, Nothing, Works(HelpStates, "list the states")),
    Flag::new("hide", None, Nothing, Works(Hide, "leave out jobs in hidden partitions (the default)")),
    Flag::new("iterate", Some('i'), Value("SECONDS"), Works(Iterate, "print again at this interval")),
    Flag::new("jobs", Some('j'), OptionalValue("LIST"), Works(Jobs, "only these jobs or array tasks")),
    Flag::new("json", None, OptionalValue("PARSER"), Works(Json, "print JSON; --json=list names the versions")),
    Flag::new("licenses", Some('L'), Value("LIST"), Works(Licenses, "only jobs that ask for these licences")),
    Flag::new("local", None, Nothing, Works(Scope, "only jobs of this cluster")),
    Flag::new("long", Some('l'), Nothing, Works(Long, "add the date, full states and time limits")),
    Flag::new("me", None, Nothing, Works(Me, "only your jobs")),
    Flag::new("name", Some('n'), Value("LIST"), Works(Names, "only jobs of these names")),
    Flag::new("noconvert", None, Nothing, Works(NoConvert, "print memory in mebibytes")),
    Flag::new("nodelist", Some('w'), Value("HOSTS"), Works(Nodes, "only jobs on these nodes")),
    Flag::new("node", None, Value("HOSTS"), Works(Nodes, "the same as --nodelist")),
    Flag::new("nodes", None, Value("HOSTS"), Works(Nodes, "the same as --nodelist")),
    Flag::new("noheader", Some('h'), Nothing, Works(NoHeader, "print no header")),
    Flag::new("notme", None, Nothing, Works(NotMe, "only other users' jobs")),
    Flag::new("only-job-state", None, Nothing, Works(OnlyState, "print only ids and states")),
    Flag::new("partition", Some('p'), Value("LIST"), Works(Partitions, "only jobs in these partitions")),
    Flag::new("partitions", None, Value("LIST"), Works(Partitions, "the same as --partition")),
    Flag::new("priority", Some('P'), Nothing, Works(Priority, "a line for each partition that a job waits in")),
    Flag::new("qos", Some('q'), Value("LIST"), Works(Qos, "only jobs with these qualities of service")),
    Flag::new("reservation", Some('R'), Value("NAME"), Works(Reservation, "only jobs in it, or that ask for it")),
    Flag::new("sibling", None, Nothing, Works(Scope, "the copies of each job in the federation, of which there is one")),
    Flag::new("sort", Some('S'), Value("LIST"), Works(Sort, "sort by these --format letters; - reverses one")),
    Flag::new("start", None, Nothing, Works(Start, "when and where waiting jobs should start")),
    Flag::new("states", Some('t'), Value("LIST"), Works(States, "only jobs in these states, or all")),
    Flag::new("steps", Some('s'), OptionalValue("LIST"), Works(Steps, "list steps, not jobs")),
    Flag::new("usage", None, Nothing, Works(Usage, "print a short usage message")),
    Flag::new("user", Some('u'), Value("LIST"), Works(Users, "only jobs of these users")),
    Flag::new("users", Some('U'), Value("LIST"), Works(Users, "the same as --user")),
    Flag::new("verbose", Some('v'), Nothing, Works(Verbose, "add the date and the number of records")),
    Flag::new("version", Some('V'), Nothing, Works(Version, "print the Slurm version that Drover follows")),
    Flag::new("yaml", None, OptionalValue("PARSER"), Works(Yaml, "the same in YAML")),
];

/// Each input variable, and the option that it stands for.
pub static VARIABLES: &[(&str, &str)] = &[
    ("SLURM_CLUSTERS", "clusters"),
    ("SQUEUE_ACCOUNT", "account"),
    ("SQUEUE_ALL", "all"),
    ("SQUEUE_ARRAY", "array"),
    ("SQUEUE_FEDERATION", "federation"),
    ("SQUEUE_FORMAT2", "Format"),
    ("SQUEUE_FORMAT", "format"),
    ("SQUEUE_LICENSES", "licenses"),
    ("SQUEUE_LOCAL", "local"),
    ("SQUEUE_NAMES", "name"),
    ("SQUEUE_PARTITION", "partition"),
    ("SQUEUE_PRIORITY", "priority"),
    ("SQUEUE_QOS", "qos"),
    ("SQUEUE_SIBLING", "sibling"),
    ("SQUEUE_SORT", "sort"),
    ("SQUEUE_STATES", "states"),
    ("SQUEUE_USERS", "user"),
];

const DEFAULT_FORMAT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG_FORMAT: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START_FORMAT: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
const STATE_FORMAT: &str = "%.18i %.2t";
const STEP_FORMAT: &str = "%.15i %.8j %.9P %.8u %.9M %N";

const ACTIVE_STATES: [JobState; 7] = [
    JobState::Pending,
    JobState::SpecialExit,
    JobState::Configuring,
    JobState::Running,
    JobState::Stopped,
    JobState::Suspended,
    JobState::Completing,
];

/// Who runs the command, and what they have set.
pub struct Caller<'a> {
    pub uid: Uid,
    pub variables: Variables<'a>,
    pub find_user: &'a dyn Fn(&str) -> Option<Uid>,
}

fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, COMMAND, message)
}

impl Squeue {
    pub fn parse(arguments: &[OsString], caller: &Caller) -> Result<Asked<Self>, Failure> {
        let given = read_options(COMMAND, OPTIONS, VARIABLES, arguments, caller.variables)?;
        let mut settings = given.from_line;
        if let Some(text) = settings.about(COMMAND, OPTIONS, [Help, Usage, Version]) {
            return Ok(Asked::Text(text));
        }
        if let Some(text) = settings.choices(
            [HelpLetters, HelpNames, HelpStates],
            super::job_fields::JOB_FIELDS,
            display::JOB_STATES.iter().map(|(name, ..)| *name),
        ) {
            return Ok(Asked::Text(text));
        }
        if settings.has(Letters) && settings.has(NamedFields) {
            return Err(error("-o (--format) is incompatible with -O (--Format)"));
        }
        if settings.has(Letters) && settings.has(Long) {
            return Err(Frame::long_with_format(COMMAND));
        }
        // The values of -j and -s are optional, so one that stands apart arrives as an operand.
        let mut operands = given.operands.into_iter();
        if let Some(action) = [Jobs, Steps].into_iter().find(|action| settings.has(*action)) {
            settings.0.extend(operands.next().map(|ids| (action, Some(ids))));
        }
        if let Some(operand) = operands.next() {
            return Err(error(format_args!("Unrecognized option: {operand}\n{}", usage(COMMAND).trim_end())));
        }
        let has_own_format = settings.last_of(&[Long, Start, Steps, OnlyState]).is_some();
        let applies =
            |(action, _): &(Action, _)| !(has_own_format && matches!(action, Letters | NamedFields));
        settings.0.splice(..0, given.from_variables.into_iter().filter(applies));
        Self::from_settings(&settings, caller).map(|squeue| Asked::Listing(Box::new(squeue)))
    }

    fn from_settings(settings: &Settings<Action>, caller: &Caller) -> Result<Self, Failure> {
        let mut frame = Frame {
            no_header: settings.has(NoHeader),
            long: settings.has(Long),
            verbose: settings.has(Verbose),
            clusters: settings.value(Clusters).map(Into::into),
            structured: settings.structured([Json, Yaml]),
            ..Frame::default()
        };
        if let Some(seconds) = settings.value(Iterate).filter(|seconds| !frame.set_iterate(seconds)) {
            return Err(error(format_args!("--iterate={seconds}\n")));
        }
        let steps = settings.list(Steps).map(step).collect::<Result<Vec<_>, _>>()?;
        let filter = filter(settings, caller, &mut frame)?;
        let hosts = settings.value(Nodes).unwrap_or_default();
        let hosts = hostlist::expand(hosts)
            .map_err(|cause| error(format_args!("'{hosts}' invalid entry for --nodelist")).hint(cause))?;
        let is_empty_list = |action| settings.has(action) && settings.list(action).next().is_none();
        let indexes_length = (caller.variables)("SLURM_BITSTR_LEN");
        Ok(Self {
            matches_nothing: [Accounts, Licenses, Names, Partitions, Qos, Reservation]
                .into_iter()
                .any(is_empty_list)
                || settings.value(Jobs).is_some() && filter.jobs.is_empty()
                || settings.has(Users) && filter.users.is_empty(),
            hide_hidden: filter.jobs.is_empty()
                && steps.is_empty()
                && !matches!(settings.last_of(&[All, Hide]), Some((All, _))),
            columns: columns(settings, &mut frame)?,
            sort: sort(settings)?,
            except_user: settings.has(NotMe).then_some(caller.uid),
            each_task: settings.has(Array),
            each_partition: settings.has(Priority),
            only_state: settings.has(OnlyState),
            expand_patterns: settings.has(ExpandPatterns),
            no_convert: settings.has(NoConvert),
            indexes_length: indexes_length.map(|length| display::indexes_length(Some(&length))),
            frame,
            filter,
            steps,
            hosts,
        })
    }
}

fn filter(settings: &Settings<Action>, caller: &Caller, frame: &mut Frame) -> Result<JobFilter, Failure> {
    let find_user = |name| {
        let uid = (caller.find_user)(name);
        if uid.is_none() {
            frame.complain(COMMAND, format_args!("Invalid user: {name}\n"));
        }
        uid
    };
    Ok(JobFilter {
        jobs: values::split_jobs(settings.value(Jobs).unwrap_or_default())
            .map(job)
            .collect::<Result<_, _>>()?,
        users: match settings.last_of(&[Me, Users]) {
            Some((Me, _)) => vec![caller.uid],
            _ => settings.list(Users).filter_map(find_user).collect(),
        },
        names: settings.list(Names).map(Into::into).collect(),
        names_in_any_case: true,
        partitions: settings.list(Partitions).map(Into::into).collect(),
        states: match settings.value(States) {
            Some(all) if all.eq_ignore_ascii_case("all") => None,
            Some(names) => Some(display::parse_states(names).map_err(unknown_state)?),
            // Those who poll for states want to learn of ends too.
            None if settings.has(OnlyState) && frame.structured.is_some() => None,
            None if settings.has(Start) => Some(vec![JobState::Pending]),
            None => Some(ACTIVE_STATES.into()),
        },
        accounts: settings.list(Accounts).map(str::to_lowercase).collect(),
        qos: settings.list(Qos).map(str::to_lowercase).collect(),
        licenses: settings.list(Licenses).map(Into::into).collect(),
        reservations: settings.list(Reservation).map(Into::into).collect(),
        ..JobFilter::default()
    })
}

/// A step's id names its job, and a component's names the whole heterogeneous job.
fn job(text: &str) -> Result<JobRef, Failure> {
    let id = text.trim();
    let leader = id.split_once('+').filter(|(_, offset)| values::number::<u32>(offset).is_some());
    let found = values::step_ref(leader.map_or(id, |(leader, _)| leader));
    found.map(|(job, _)| job).ok_or_else(|| error(format_args!("Invalid job id: {text}")))
}

fn step(text: &str) -> Result<(JobRef, StepNumber), Failure> {
    match values::step_ref(text.trim()) {
        Some((job, Some(number))) => Ok((job, number)),
        _ if text.contains('.') => Err(error(format_args!("Invalid job_step id: {text}"))),
        _ => Err(error(format_args!("Invalid job_step id: {text}.??"))),
    }
}

fn unknown_state(unknown: display::UnknownState) -> Failure {
    let names = display::comma_list(display::JOB_STATES.iter().map(|(name, ..)| name.to_lowercase()));
    error(format_args!("{unknown}\n{COMMAND}: error: Valid job states include: {names}\n"))
}

fn columns(settings: &Settings<Action>, frame: &mut Frame) -> Result<Columns, Failure> {
    let of_steps = settings.has(Steps);
    let format = match settings.last_of(&[Letters, NamedFields]) {
        Some((NamedFields, names)) => Format::Names(names.into()),
        Some((_, all)) if all.eq_ignore_ascii_case("%all") => Format::Letters(if of_steps {
            Field::letters(STEP_FIELDS).map(|letter| format!("%{letter}|")).collect()
        } else {
            Field::letters(JOB_FIELDS).map(|letter| format!("%{letter}")).collect::<Vec<_>>().join("|")
        }),
        Some((_, letters)) => Format::Letters(letters.into()),
        None => {
            let defaults =
                [(Steps, STEP_FORMAT), (OnlyState, STATE_FORMAT), (Start, START_FORMAT), (Long, LONG_FORMAT)];
            let chosen = defaults.into_iter().find(|(action, _)| settings.has(*action));
            Format::Letters(chosen.map_or(DEFAULT_FORMAT, |(_, letters)| letters).into())
        }
    };
    let columns = if of_steps {
        let mut layout = Layout::new(STEP_FIELDS, &format).map_err(error)?;
        layout.spill(&["Nodes"], &["Nodes", "TimeLimit", "TimeUsed"]);
        Columns::Steps(layout)
    } else {
        let mut layout = Layout::new(JOB_FIELDS, &format).map_err(error)?;
        layout.spill(
            &["NodeList", "ReasonList", "SchedNodes"],
            &[
                "NodeList",
                "ReasonList",
                "SchedNodes",
                "ReqNodes",
                "ExcNodes",
                "TimeLeft",
                "TimeLimit",
                "TimeUsed",
            ],
        );
        Columns::Jobs(layout)
    };
    let (subject, unknown) = match &columns {
        Columns::Jobs(layout) => ("job", &layout.unknown),
        Columns::Steps(layout) => ("job step", &layout.unknown),
    };
    for name in unknown {
        frame.complain(COMMAND, format_args!("Invalid {subject} format specification: {name}"));
    }
    Ok(columns)
}

/// The letters to sort by, last first, and whether each is descending.
fn sort(settings: &Settings<Action>) -> Result<Vec<(char, bool)>, Failure> {
    let defaults = [(Steps, "P,i"), (OnlyState, "t"), (Start, "S")];
    let default =
        defaults.into_iter().find(|(action, _)| settings.has(*action)).map_or("P,t,-p", |(_, keys)| keys);
    // Every job is in the same cluster, so that key orders nothing.
    let keys = settings.value(Sort).unwrap_or(default).replace("cluster", ",");
    let is_known = |letter| {
        if settings.has(Steps) {
            Field::with_letter(STEP_FIELDS, letter).is_some()
        } else {
            Field::with_letter(JOB_FIELDS, letter).is_some()
        }
    };
    sort_keys(&keys)
        .map(|(letter, sign)| {
            let key = is_known(letter).then_some((letter, sign == '-'));
            key.ok_or_else(|| error(format_args!("Invalid sort specification: {letter}")))
        })
        .collect()
}
