//! The table of `sacct`'s options.

use crate::getopt::Support::{Refused, Works};
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::getopt::{Flag, Support};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Accounts,
    AllClusters,
    Allocations,
    AllUsers,
    Array,
    Associations,
    BatchScript,
    Brief,
    Clusters,
    Constraints,
    Cpus,
    Delimiter,
    Duplicates,
    EndTime,
    Environment,
    ExpandPatterns,
    Flags,
    Format,
    Groups,
    Help,
    HelpFormat,
    HelpReasons,
    HelpStates,
    Jobs,
    Json,
    LocalUid,
    Long,
    Names,
    NoConvert,
    NodeCount,
    NodeList,
    NoHeader,
    Parsable,
    Parsable2,
    Partitions,
    Qos,
    Reasons,
    /// Which clusters of a federation to list. Outside one, every choice is this cluster.
    Scope,
    StartTime,
    States,
    TimeLimitMax,
    TimeLimitMin,
    Truncate,
    Units,
    Usage,
    Users,
    Verbose,
    Version,
    WcKeys,
    WholeJob,
    Yaml,
}

const fn switch(long: &'static str, short: Option<char>, action: Action, help: &'static str) -> Flag<Action> {
    Flag::new(long, short, Nothing, Works(action, help))
}

const fn valued(
    long: &'static str,
    short: Option<char>,
    value: &'static str,
    action: Action,
    help: &'static str,
) -> Flag<Action> {
    Flag::new(long, short, Value(value), Works(action, help))
}

const NO_COMPLETION_LOG: Support<Action> =
    Refused("the history has every job that a completion log has; leave this option out");

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    valued("accounts", Some('A'), "LIST", Action::Accounts, "jobs in these accounts"),
    switch("allclusters", Some('L'), Action::AllClusters, "jobs of every cluster, of which there is one"),
    switch("allocations", Some('X'), Action::Allocations, "leave out steps"),
    switch("allusers", Some('a'), Action::AllUsers, "every user's jobs"),
    switch("array", None, Action::Array, "a line for each waiting task of an array"),
    valued("associations", Some('x'), "IDS", Action::Associations, "jobs under these associations"),
    switch("batch-script", Some('B'), Action::BatchScript, "print the scripts of the jobs in --jobs"),
    switch("brief", Some('b'), Action::Brief, "show JobID, State and ExitCode"),
    valued("clusters", Some('M'), "LIST", Action::Clusters, "jobs of these clusters, or of all"),
    Flag::new("completion", Some('c'), Nothing, NO_COMPLETION_LOG),
    valued("constraints", Some('C'), "LIST", Action::Constraints, "jobs that asked for all of these features"),
    valued("delimiter", None, "TEXT", Action::Delimiter, "what -p and -P print in place of |"),
    switch("duplicates", Some('D'), Action::Duplicates, "show each run of a requeued job"),
    valued("endtime", Some('E'), "TIME", Action::EndTime, "the end of the window; by default, now"),
    switch("env-vars", None, Action::Environment, "print the variables that the jobs in --jobs were submitted with"),
    switch("expand-patterns", None, Action::ExpandPatterns, "fill in the % patterns of StdIn, StdOut and StdErr"),
    switch("federation", None, Action::Scope, "jobs of the whole federation, which is this cluster alone"),
    valued("fields", None, "FIELDS", Action::Format, "the same as --format"),
    Flag::new("file", Some('f'), Value("FILE"), NO_COMPLETION_LOG),
    valued("flags", Some('F'), "LIST", Action::Flags, "jobs with any of these flags, such as SchedBackfill"),
    valued("format", Some('o'), "FIELDS", Action::Format, "the fields to show, each as NAME or NAME%WIDTH"),
    valued("gid", Some('g'), "LIST", Action::Groups, "jobs of these groups, by name or number"),
    valued("group", None, "LIST", Action::Groups, "the same as --gid"),
    switch("help", Some('h'), Action::Help, "print this help"),
    switch("help-fields", None, Action::HelpFormat, "the same as --helpformat"),
    switch("helpformat", Some('e'), Action::HelpFormat, "list the fields"),
    switch("helpreason", None, Action::HelpReasons, "list the reasons that --reason takes"),
    switch("helpstate", None, Action::HelpStates, "list the states"),
    valued("jobs", Some('j'), "LIST", Action::Jobs, "these jobs, tasks or steps, as in 7,8_2,9.batch"),
    Flag::new("json", None, OptionalValue("PARSER"), Works(Action::Json, "print JSON, as the REST API gives it")),
    switch("local", None, Action::Scope, "only jobs of this cluster"),
    switch("long", Some('l'), Action::Long, "show many more fields"),
    valued("name", None, "LIST", Action::Names, "jobs with these names"),
    valued("ncpus", Some('I'), "MIN[-MAX]", Action::Cpus, "jobs that ran on this many CPUs"),
    valued("nnodes", Some('i'), "MIN[-MAX]", Action::NodeCount, "jobs that ran on this many nodes"),
    switch("noconvert", None, Action::NoConvert, "leave sizes in the unit that they are recorded in"),
    valued("nodelist", Some('N'), "NODES", Action::NodeList, "jobs that ran on any of these nodes"),
    switch("noheader", Some('n'), Action::NoHeader, "leave out the header"),
    switch("parsable", Some('p'), Action::Parsable, "print | after each field"),
    switch("parsable2", Some('P'), Action::Parsable2, "print | between fields"),
    valued("partition", Some('r'), "LIST", Action::Partitions, "jobs in these partitions"),
    valued("qos", Some('q'), "LIST", Action::Qos, "jobs with these qualities of service"),
    valued("reason", Some('R'), "LIST", Action::Reasons, "jobs held back for these reasons"),
    valued("starttime", Some('S'), "TIME", Action::StartTime, "the start of the window"),
    valued("state", Some('s'), "LIST", Action::States, "jobs that were in these states within the window"),
    valued("timelimit-max", Some('K'), "TIME", Action::TimeLimitMax, "with -k, the top of a range of limits"),
    valued("timelimit-min", Some('k'), "TIME", Action::TimeLimitMin, "jobs with this time limit"),
    switch("truncate", Some('T'), Action::Truncate, "bring start and end times within the window"),
    valued("uid", Some('u'), "LIST", Action::Users, "jobs of these users, by name or number"),
    valued("units", None, "K|M|G|T|P", Action::Units, "show sizes in this unit"),
    switch("usage", None, Action::Usage, "print a short usage message"),
    switch("use-local-uid", None, Action::LocalUid, "show the UID that the user's name has on this host"),
    valued("user", None, "LIST", Action::Users, "the same as --uid"),
    switch("verbose", Some('v'), Action::Verbose, "say which window is in use"),
    switch("version", Some('V'), Action::Version, "print the version"),
    valued("wckeys", Some('W'), "LIST", Action::WcKeys, "jobs with these workload keys"),
    Flag::new("whole-hetjob", None, OptionalValue("yes|no"), Works(Action::WholeJob, "whether any component in --jobs names them all; by default, only the first does")),
    Flag::new("yaml", None, OptionalValue("PARSER"), Works(Action::Yaml, "print the same as YAML")),
];

/// The input variables that stand for options.
pub const VARIABLES: [(&str, &str); 3] =
    [("SACCT_FEDERATION", "federation"), ("SACCT_FORMAT", "format"), ("SACCT_LOCAL", "local")];
