//! Reads `sacct`'s command line and input variables.

use std::ffi::OsString;
use std::ops::RangeInclusive;

use drover_model::{JobRef, JobState, StepNumber, TimeLimit, Timestamp, Uid, hostlist};

use super::fields::{self, BRIEF_FORMAT, DEFAULT_FORMAT, LONG_FORMAT};
use super::flags::{Action, OPTIONS};
use super::selection::{Criteria, Part};
use super::units::Units;
use super::window::{self, Window};
use super::{Plan, Report, Stored, Surroundings, error, fatal, record};
use crate::getopt::{self, Operands};
use crate::structured::{Structured, Syntax};
use crate::table::{Layout, Style, entries};
use crate::{Failure, display, values, version};

const USAGE: &str = "Usage: sacct [options]\n\tUse --help for help\n";
const ABOUT: &str = "Usage: sacct [OPTION]...
Lists jobs and their steps, past and present.

Only root sees other users' jobs, unless --allusers, --user or --jobs is given. The window starts at
midnight; with --jobs, at the epoch; with --state alone, now. With --state, it ends where --starttime is.

";

/// How the values are written.
#[derive(Debug, Default)]
pub struct Presentation {
    pub style: Style,
    pub units: Units,
    pub indexes_length: usize,
    pub truncate: bool,
    pub expand_arrays: bool,
    pub expand_patterns: bool,
    pub local_uid: bool,
}

/// The options so far, before the defaults that depend on several of them are filled in.
#[derive(Default)]
struct Given {
    criteria: Criteria,
    presentation: Presentation,
    bounds: (Option<Timestamp>, Option<Timestamp>),
    time_limits: (Option<TimeLimit>, Option<TimeLimit>),
    formats: Vec<String>,
    state_names: Vec<&'static str>,
    units: Option<Units>,
    structured: Option<Structured>,
    all_users: bool,
    all_clusters: bool,
}

pub fn parse(arguments: &[OsString], surroundings: &Surroundings) -> Result<Plan, Failure> {
    let refused = |error| Failure::new(1, format_args!("sacct: {error}"));
    let line = getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(refused)?;
    let mut given = Given::default();
    let mut actions = Vec::new();
    for (flag, value) in &line.options {
        let Some(action) = flag.action().map_err(refused)? else { continue };
        match action {
            Action::Help => return Ok(Plan::Print(format!("{ABOUT}{}", getopt::help(OPTIONS)))),
            Action::HelpFormat => return Ok(Plan::Print(fields::listing())),
            Action::HelpReasons => {
                return Ok(Plan::Print(crate::table::name_listing(record::REASONS.into_iter())));
            }
            Action::HelpStates => {
                let states = crate::display::JOB_STATES.iter().map(|(name, ..)| *name);
                return Ok(Plan::Print(crate::table::name_listing(states)));
            }
            Action::Usage => return Ok(Plan::Print(USAGE.into())),
            Action::Version => return Ok(Plan::Print(version())),
            _ => given.apply(*action, value.as_deref().unwrap_or_default(), surroundings)?,
        }
        actions.push(*action);
    }
    if !line.operands.is_empty() {
        let operands = line.operands.iter().map(|operand| format!("\nsacct: error:  {}", operand.display()));
        return Err(error(format_args!("Unknown arguments:{}", operands.collect::<String>())));
    }
    given.finish(&actions, surroundings).map(|report| Plan::Report(Box::new(report)))
}

impl Given {
    fn apply(&mut self, action: Action, value: &str, surroundings: &Surroundings) -> Result<(), Failure> {
        let (criteria, presentation) = (&mut self.criteria, &mut self.presentation);
        let filter = &mut criteria.filter;
        match action {
            Action::Accounts => filter.accounts.extend(entries(value).map(str::to_lowercase)),
            Action::AllClusters => self.all_clusters = true,
            Action::AllUsers => self.all_users = true,
            Action::Array => presentation.expand_arrays = true,
            Action::Associations => extend(&mut criteria.associations, value, |id| {
                values::number(id).ok_or_else(|| error(format_args!("Invalid association id: {id}")))
            })?,
            Action::Clusters => {
                self.all_clusters =
                    entries(value).any(|name| name == "-1" || name.eq_ignore_ascii_case("all"));
                criteria.clusters.extend(entries(value).map(String::from));
            }
            Action::Constraints => criteria.constraints.extend(entries(value).map(String::from)),
            Action::Cpus => criteria.cpus = Some(count_range(value, "cpu")?),
            Action::Delimiter => presentation.style.delimiter = value.into(),
            Action::Duplicates => criteria.every_attempt = true,
            Action::EndTime => self.bounds.1 = Some(window::bound(value, &surroundings.clock)?),
            Action::ExpandPatterns => presentation.expand_patterns = true,
            Action::Flags => extend(&mut criteria.flags, value, |flag| {
                one_of(&record::FLAGS, flag)
                    .ok_or_else(|| error(format_args!("str_2_job_flags: Invalid job flag {flag}")))
            })?,
            Action::Format => self.formats.push(value.into()),
            Action::Groups => extend(&mut criteria.groups, value, |name| {
                (surroundings.gid)(name).ok_or_else(|| error(format_args!("Invalid group id: {name}")))
            })?,
            Action::Jobs => {
                for entry in entries(value) {
                    let (job, part) = job_entry(entry.trim())?;
                    criteria.name_job(job, part);
                }
            }
            Action::Json => self.structured = Some(Structured::new(Syntax::Json, Some(value))),
            Action::Yaml => self.structured = Some(Structured::new(Syntax::Yaml, Some(value))),
            Action::LocalUid => presentation.local_uid = true,
            Action::Names => {
                filter.names_in_any_case = true;
                filter.names.extend(entries(value).map(String::from));
            }
            Action::NoConvert => presentation.units = Units::Unconverted,
            Action::NodeCount => criteria.nodes = Some(count_range(value, "node")?),
            Action::NodeList => {
                let names = hostlist::expand(value).map_err(|cause| error("Invalid argument").hint(cause))?;
                filter.nodes = names.into_iter().map(Into::into).collect();
            }
            Action::NoHeader => presentation.style.header = false,
            Action::Parsable => presentation.style.layout = Layout::Terminated,
            Action::Parsable2 => presentation.style.layout = Layout::Separated,
            Action::Partitions => filter.partitions.extend(entries(value).map(Into::into)),
            Action::Qos => filter.qos.extend(entries(value).map(str::to_lowercase)),
            Action::Reasons => extend(&mut criteria.reasons, value, |reason| {
                one_of(&record::REASONS, reason).ok_or_else(|| {
                    fatal(format_args!("unrecognized job reason value '{reason}'"))
                        .hint(format_args!("the history knows these reasons: {}", record::REASONS.join(", ")))
                })
            })?,
            Action::StartTime => self.bounds.0 = Some(window::bound(value, &surroundings.clock)?),
            Action::States => {
                for name in entries(value) {
                    let state = state(name)?;
                    filter.states.get_or_insert_default().extend(state);
                    self.state_names.extend(state.map(display::state_name));
                }
            }
            Action::TimeLimitMax => self.time_limits.1 = Some(time_limit(value)?),
            Action::TimeLimitMin => self.time_limits.0 = Some(time_limit(value)?),
            Action::Truncate => presentation.truncate = true,
            Action::Units => self.units = Some(units(value)?),
            Action::Users if value == "-1" => self.all_users = true,
            Action::Users => {
                self.all_users = false;
                extend(&mut filter.users, value, |name| {
                    (surroundings.uid)(name).ok_or_else(|| error(format_args!("Invalid user id: {name}")))
                })?;
            }
            Action::WcKeys => {
                filter.wckeys.extend(entries(value).flat_map(|key| [key.into(), key.to_lowercase()]))
            }
            Action::WholeJob => criteria.whole_jobs = Some(whole_jobs(value)?),
            // These matter only by being given.
            Action::Allocations
            | Action::BatchScript
            | Action::Brief
            | Action::Environment
            | Action::Help
            | Action::HelpFormat
            | Action::HelpReasons
            | Action::HelpStates
            | Action::Long
            | Action::Scope
            | Action::Usage
            | Action::Verbose
            | Action::Version => {}
        }
        Ok(())
    }

    fn format(&self, has: impl Fn(Action) -> bool, surroundings: &Surroundings) -> Result<String, Failure> {
        if has(Action::Format) && has(Action::Long) {
            return Err(fatal(
                "Options -o(--format) and -l(--long) are mutually exclusive. Please remove one and retry.",
            ));
        }
        let mut formats: Vec<_> = self.formats.iter().map(String::as_str).collect();
        formats.extend(has(Action::Brief).then_some(BRIEF_FORMAT));
        formats.extend(has(Action::Long).then_some(LONG_FORMAT));
        if formats.is_empty() {
            return Ok((surroundings.variable)("SACCT_FORMAT").unwrap_or_else(|| DEFAULT_FORMAT.into()));
        }
        Ok(formats.join(","))
    }

    fn finish(self, actions: &[Action], surroundings: &Surroundings) -> Result<Report, Failure> {
        let has = |action| actions.contains(&action);
        let columns = fields::parse(&self.format(has, surroundings)?)?;
        let Self { mut criteria, mut presentation, time_limits: (shortest, longest), .. } = self;
        let (by_job, by_state) = (!criteria.filter.jobs.is_empty(), criteria.filter.states.is_some());
        let stored = match (has(Action::BatchScript), has(Action::Environment)) {
            (true, true) => {
                return Err(fatal("Options --batch-script and --env-vars are mutually exclusive"));
            }
            (true, _) => Some(Stored::Script),
            (_, environment) => environment.then_some(Stored::Environment),
        };
        if let Some(stored) = stored.filter(|_| !by_job) {
            let what = if stored == Stored::Script { "job scripts" } else { "job environment" };
            return Err(fatal(format_args!(
                "When requesting {what} you must also request specific jobs with the '-j' option."
            )));
        }
        if self.all_users {
            criteria.filter.users.clear();
        } else if criteria.filter.users.is_empty() && !by_job && surroundings.user != Uid::ROOT {
            criteria.filter.users.push(surroundings.user);
        }
        if self.all_clusters {
            criteria.clusters.clear();
        }
        let only_pending = criteria.filter.states.as_deref() == Some(&[JobState::Pending]);
        criteria.with_steps = stored.is_none() && !only_pending && !has(Action::Allocations);
        criteria.time_limits = shortest.map(|shortest| shortest..=longest.unwrap_or(shortest));
        presentation.units = self.units.unwrap_or(presentation.units);
        presentation.indexes_length =
            display::indexes_length((surroundings.variable)("SLURM_BITSTR_LEN").as_deref());

        let clock = &surroundings.clock;
        let window = Window::new(self.bounds, by_job, by_state, clock)?;
        let mut notices = clock.complaint("sacct").unwrap_or_default();
        if has(Action::Verbose) {
            let states = if by_state { self.state_names.join(",") } else { "Eligible".into() };
            let [start, end] = [window.start, window.end].map(|at| match at {
                Timestamp(0) => "Epoch 0".into(),
                _ => clock.strftime(at, "%a %b %d %H:%M:%S %Y"),
            });
            notices += &format!("sacct: Jobs {states} in the time window from {start} to {end}\n");
        }
        Ok(Report { notices, stored, structured: self.structured, criteria, window, columns, presentation })
    }
}

fn extend<T>(
    items: &mut Vec<T>,
    list: &str,
    read: impl Fn(&str) -> Result<T, Failure>,
) -> Result<(), Failure> {
    entries(list).try_for_each(|entry| read(entry).map(|item| items.push(item)))
}

fn one_of(names: &[&'static str], given: &str) -> Option<&'static str> {
    names.iter().copied().find(|name| name.eq_ignore_ascii_case(given))
}

fn whole_jobs(value: &str) -> Result<bool, Failure> {
    match value.to_ascii_lowercase().as_str() {
        "" | "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err(error(format_args!("Invalid --whole-hetjob value \"{value}\". Valid values: [yes|no]."))),
    }
}

/// `JOB[_INDEX|+OFFSET][.STEP]`
pub fn job_entry(entry: &str) -> Result<(JobRef, Part), Failure> {
    let (job, step) = entry.split_once('.').map_or((entry, None), |(job, step)| (job, Some(step)));
    let (id, index) = job.split_once(['_', '+']).map_or((job, None), |(id, index)| (id, Some(index)));
    let id = values::job_id(id).ok_or_else(|| fatal(format_args!("Bad job/step specified: {entry}")))?;
    let named = match index.map(values::number::<u32>) {
        None => JobRef::Id(id),
        Some(Some(offset)) if job.contains('+') => JobRef::Component(id, offset),
        Some(Some(index)) => JobRef::Tasks(id, [index].into_iter().collect()),
        Some(None) => return Err(fatal(format_args!("Bad job array element specified: {id}"))),
    };
    let part = match step {
        None => Part::Everything,
        Some("batch") => Part::Step(StepNumber::Batch),
        Some("extern" | "interactive") => Part::AbsentStep,
        Some(number) => match values::number(number) {
            Some(number) => Part::Step(StepNumber::Numbered(number)),
            None => return Err(fatal(format_args!("Bad step specified: {job}"))),
        },
    };
    Ok((named, part))
}

/// `None` for a state that Slurm accounts for and no job here is ever in.
fn state(name: &str) -> Result<Option<JobState>, Failure> {
    match display::parse_state(name) {
        Ok(Some(
            JobState::Completing | JobState::Configuring | JobState::SpecialExit | JobState::ReservationHold,
        )) => Err(fatal(format_args!("job state {name} is not supported / accounted"))),
        Ok(state) => Ok(state),
        Err(_) => Err(fatal(format_args!("unrecognized job state value '{name}'"))),
    }
}

fn units(letter: &str) -> Result<Units, Failure> {
    letter.get(..1).and_then(Units::named).ok_or_else(|| {
        error(format_args!(
            "Invalid unit type '{letter}'. Possible options are 'KMGTP'\nsacct: fatal: Invalid unit type"
        ))
    })
}

fn time_limit(text: &str) -> Result<TimeLimit, Failure> {
    values::time_limit(text).ok_or_else(|| fatal("Invalid time limit specification"))
}

fn count_range(text: &str, what: &str) -> Result<RangeInclusive<u64>, Failure> {
    let (min, max) = text.split_once('-').unwrap_or((text, text));
    let count = |part| {
        values::scaled_count(part).ok_or_else(|| {
            error(format_args!("Invalid numeric value \"{part}\" for requested {what} range."))
        })
    };
    Ok(count(min)?..=count(max)?)
}
