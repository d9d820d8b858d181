//! `scancel`'s command line and input variables.

use std::ffi::OsString;

use drover_model::{JobState, NodeName, Uid, hostlist};

use super::{Scancel, Target};
use crate::getopt::Support::{NoEffect, Refused, Works};
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{self, Flag, Operands};
use crate::{Failure, display, values, version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Account,
    Batch,
    Cluster,
    Cron,
    Direct,
    Full,
    Help,
    Interactive,
    Me,
    Name,
    Nodes,
    Partition,
    Qos,
    Quiet,
    Reservation,
    Sibling,
    Signal,
    State,
    Usage,
    User,
    Verbose,
    Version,
    Wckey,
}

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Setting>] = &[
    Flag::new("account", Some('A'), Value("NAME"), Works(Setting::Account, "only jobs in this account")),
    Flag::new("batch", Some('b'), Nothing, Works(Setting::Batch, "signal the batch shell alone")),
    Flag::new("cluster", None, Value("NAME"), Works(Setting::Cluster, "the same as --clusters")),
    Flag::new("clusters", Some('M'), Value("NAME"), Works(Setting::Cluster, "fail unless this is the cluster's name")),
    Flag::new("cron", Some('c'), Nothing, Works(Setting::Cron, "confirm that scrontab's jobs are meant, where the site asks for that")),
    Flag::new("ctld", None, Nothing, Works(Setting::Direct, "pass over jobs that are gone, even with filters or a signal")),
    Flag::new("full", Some('f'), Nothing, Works(Setting::Full, "signal the batch shell and its children as well as the steps")),
    Flag::new("help", None, Nothing, Works(Setting::Help, "print this help")),
    Flag::new("hurry", Some('H'), Nothing, NoEffect("there are no burst buffers to stage out")),
    Flag::new("interactive", Some('i'), Nothing, Works(Setting::Interactive, "ask about each job")),
    Flag::new("jobname", None, Value("NAME"), Works(Setting::Name, "the same as --name")),
    Flag::new("me", None, Nothing, Works(Setting::Me, "only your own jobs")),
    Flag::new("name", Some('n'), Value("NAME"), Works(Setting::Name, "only jobs of this name")),
    Flag::new("nodelist", Some('w'), Value("HOSTS"), Works(Setting::Nodes, "only jobs on any of these nodes; a value with a / is a file of them")),
    Flag::new("partition", Some('p'), Value("NAME"), Works(Setting::Partition, "only jobs in this partition")),
    Flag::new("qos", Some('q'), Value("NAME"), Works(Setting::Qos, "only jobs with this quality of service")),
    Flag::new("quiet", Some('Q'), Nothing, Works(Setting::Quiet, "say nothing about jobs that have already ended")),
    Flag::new("reservation", Some('R'), Value("NAME"), Works(Setting::Reservation, "only jobs in it, or that ask for it")),
    Flag::new("sibling", None, Value("CLUSTER"), Works(Setting::Sibling, "remove a federated job's copy there; fails, as no job is federated")),
    Flag::new("signal", Some('s'), Value("SIGNAL"), Works(Setting::Signal, "send this signal to the steps, instead of ending the job")),
    Flag::new("state", Some('t'), Value("STATE"), Works(Setting::State, "only PENDING, RUNNING or SUSPENDED jobs")),
    Flag::new("usage", None, Nothing, Works(Setting::Usage, "print a one-line summary")),
    Flag::new("user", Some('u'), Value("USER"), Works(Setting::User, "only this user's jobs")),
    Flag::new("verbose", Some('v'), Nothing, Works(Setting::Verbose, "name each job, and each that has already ended")),
    Flag::new("version", Some('V'), Nothing, Works(Setting::Version, "print the version of Slurm that Drover follows")),
    Flag::new("wckey", None, Value("KEY"), Works(Setting::Wckey, "only jobs with this workload key")),
];

/// Each input variable, and the option that it stands for.
pub static VARIABLES: &[(&str, &str)] = &[
    ("SCANCEL_ACCOUNT", "account"),
    ("SCANCEL_BATCH", "batch"),
    ("SCANCEL_CRON", "cron"),
    ("SCANCEL_CTLD", "ctld"),
    ("SCANCEL_FULL", "full"),
    ("SCANCEL_HURRY", "hurry"),
    ("SCANCEL_INTERACTIVE", "interactive"),
    ("SCANCEL_NAME", "name"),
    ("SCANCEL_PARTITION", "partition"),
    ("SCANCEL_QOS", "qos"),
    ("SCANCEL_STATE", "state"),
    ("SCANCEL_USER", "user"),
    ("SCANCEL_VERBOSE", "verbose"),
    ("SCANCEL_WCKEY", "wckey"),
    ("SLURM_CLUSTERS", "clusters"),
];

const USAGE: &str = "Usage: scancel [OPTION...] [JOB[_INDEX][.STEP]...]\n";

/// What the command line draws on beyond its own words.
pub struct Surroundings<'a> {
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub uid: &'a dyn Fn(&str) -> Option<Uid>,
    pub own_uid: Uid,
    pub read_file: &'a dyn Fn(&str) -> std::io::Result<String>,
}

#[derive(Debug)]
pub enum Parsed {
    /// With lines for stderr about variables that made no sense.
    Run(Box<Scancel>, String),
    Print(String),
}

pub fn parse(arguments: &[OsString], surroundings: &Surroundings) -> Result<Parsed, Failure> {
    let line =
        getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(|error| error.failure("scancel", 1))?;
    let mut complaints = String::new();
    let mut options = from_variables(surroundings, &mut complaints);
    options.extend(line.options);

    let mut scancel = Scancel::default();
    for (flag, value) in options {
        match flag.support {
            Works(Setting::Help, _) => {
                let purpose = "End jobs and steps, or signal them. A job must match every filter given.";
                return Ok(Parsed::Print(format!("{USAGE}{purpose}\n\n{}", getopt::help(OPTIONS))));
            }
            Works(Setting::Usage, _) => return Ok(Parsed::Print(USAGE.into())),
            Works(Setting::Version, _) => return Ok(Parsed::Print(version())),
            Works(setting, _) => scancel.set(setting, value.unwrap_or_default(), surroundings)?,
            NoEffect(_) | Refused(_) => {}
        }
    }
    for operand in &line.operands {
        let operand = operand.to_string_lossy();
        let invalid = || error(format_args!("Invalid job id {operand}"));
        let known = scancel.targets.len();
        for entry in values::split_jobs(&operand).filter(|entry| !entry.is_empty()) {
            let (job, step) = values::step_ref(entry).ok_or_else(invalid)?;
            scancel.targets.push(Target { job, step });
        }
        if scancel.targets.len() == known {
            return Err(invalid());
        }
    }
    if scancel.targets.is_empty() && scancel.filters.is_empty() {
        return Err(error("No job identification provided"));
    }
    Ok(Parsed::Run(Box::new(scancel), complaints))
}

fn from_variables(
    surroundings: &Surroundings,
    complaints: &mut String,
) -> Vec<(&'static Flag<Setting>, Option<String>)> {
    let option = |(name, long): &(&str, &str)| {
        let value = (surroundings.variable)(name)?;
        let flag = OPTIONS.iter().find(|flag| flag.long == *long)?;
        match (flag.takes, value.to_ascii_lowercase().as_str()) {
            (Nothing, "false" | "f") => None,
            (Nothing, "true" | "t") => Some((flag, None)),
            (Nothing, _) if matches!(*long, "ctld" | "hurry") => Some((flag, None)),
            (Nothing, _) => {
                *complaints += &error(format_args!("Unrecognized {name} value: {value}")).stderr;
                None
            }
            _ => Some((flag, Some(value))),
        }
    };
    VARIABLES.iter().filter_map(option).collect()
}

fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, "scancel", message)
}

impl Scancel {
    fn set(&mut self, setting: Setting, value: String, surroundings: &Surroundings) -> Result<(), Failure> {
        let mut named = |name, value: &str| {
            self.filters.insert(name, value.to_owned());
            vec![value.to_owned()]
        };
        match setting {
            Setting::Account => self.filter.accounts = named("account", &value.to_lowercase()),
            Setting::Name => self.filter.names = named("job_name", &value),
            Setting::Qos => self.filter.qos = named("qos", &value.to_lowercase()),
            Setting::Wckey => self.filter.wckeys = named("wckey", &value),
            Setting::Partition => {
                named("partition", &value);
                self.filter.partitions = vec![value.into()];
            }
            Setting::Nodes => {
                named("nodelist", &value);
                self.filter.nodes = nodes(&value, surroundings)?;
            }
            Setting::State => {
                let (name, states) = states(&value)?;
                named("state", name);
                self.filter.states = Some(states);
            }
            Setting::User => {
                named("user_name", &value);
                let uid = (surroundings.uid)(&value);
                self.filter.users =
                    vec![uid.ok_or_else(|| error(format_args!("Invalid user name: {value}")))?];
            }
            Setting::Me => {
                named("user_name", &surroundings.own_uid.to_string());
                self.filter.users = vec![surroundings.own_uid];
            }
            Setting::Signal => {
                let signal = values::signal(&value).filter(|signal| *signal > 0);
                self.signal =
                    Some(signal.ok_or_else(|| Failure::new(1, format_args!("Unknown job signal: {value}")))?);
            }
            Setting::Cluster => (self.cluster, self.direct) = (Some(value), true),
            Setting::Reservation => {
                named("reservation", &value);
                self.filter.reservations = vec![value.into()];
            }
            Setting::Sibling => self.sibling = true,
            Setting::Direct => self.direct = true,
            Setting::Cron => self.filter.means_recurring = true,
            Setting::Batch => self.batch = true,
            Setting::Full => self.full = true,
            Setting::Interactive => self.interactive = true,
            Setting::Quiet => (self.quiet, self.verbose) = (true, false),
            // After --quiet, it only undoes that.
            Setting::Verbose => (self.verbose, self.quiet) = (!self.quiet, false),
            Setting::Help | Setting::Usage | Setting::Version => {}
        }
        Ok(())
    }
}

/// An empty list is an error, since as a filter it would admit every job.
fn nodes(value: &str, surroundings: &Surroundings) -> Result<Vec<NodeName>, Failure> {
    let list = if value.contains('/') {
        (surroundings.read_file)(value)
            .map_err(|cause| error(format_args!("error opening file {value}, {cause}")))?
    } else {
        value.to_owned()
    };
    let invalid = || error(format_args!("Invalid node list: {value}"));
    let names = hostlist::expand(&list).map_err(|cause| invalid().hint(cause))?;
    if names.is_empty() { Err(invalid()) } else { Ok(names.into_iter().map(NodeName::from).collect()) }
}

/// A state's long name, and the states that `scancel` counts as it.
pub fn states(value: &str) -> Result<(&'static str, Vec<JobState>), Failure> {
    let named = |(long, short, _): &&(&str, &str, _)| {
        value.eq_ignore_ascii_case(long) || value.eq_ignore_ascii_case(short)
    };
    match display::JOB_STATES.iter().find(named) {
        Some((name, _, Some(JobState::Pending))) => {
            Ok((name, vec![JobState::Pending, JobState::SpecialExit]))
        }
        Some((name, _, Some(JobState::Running))) => {
            Ok((name, vec![JobState::Running, JobState::Stopped, JobState::Configuring]))
        }
        Some((name, _, state)) => Ok((name, state.iter().copied().collect())),
        None => Err(Failure::new(
            1,
            format_args!(
                "Invalid job state specified: {value}\nValid job states are PENDING, RUNNING, and SUSPENDED"
            ),
        )),
    }
}
