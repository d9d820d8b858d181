//! `sstat`: what running steps have used so far.

mod fields;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::sync::Arc;

use drover_model::{JobId, JobRef, JobView, Step, StepNumber};

pub use self::fields::FIELDS;
use self::fields::{Field, Line};
use crate::getopt::Support::{NoEffect, Works};
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{self, Flag, Operands};
use crate::sacct::units::Units;
use crate::table::{Column, Layout, Style};
use crate::{Failure, display, values, version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    AllSteps,
    Format,
    Help,
    HelpFormat,
    Jobs,
    NoConvert,
    NoHeader,
    Parsable(Layout),
    PidFormat,
    Usage,
    Version,
}

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("allsteps", Some('a'), Nothing, Works(Action::AllSteps, "show every step of a job that is named without one")),
    Flag::new("fields", None, Value("LIST"), Works(Action::Format, "the same as --format")),
    Flag::new("format", Some('o'), Value("LIST"), Works(Action::Format, "show these fields, each with an optional %WIDTH")),
    Flag::new("help", Some('h'), Nothing, Works(Action::Help, "print this help")),
    Flag::new("helpformat", Some('e'), Nothing, Works(Action::HelpFormat, "list the fields")),
    Flag::new("jobs", Some('j'), Value("JOB[.STEP],..."), Works(Action::Jobs, "show these steps; a job alone means its first numbered one")),
    Flag::new("noconvert", None, Nothing, Works(Action::NoConvert, "show sizes in bytes")),
    Flag::new("noheader", Some('n'), Nothing, Works(Action::NoHeader, "print no header")),
    Flag::new("parsable", Some('p'), Nothing, Works(Action::Parsable(Layout::Terminated), "end each field with |")),
    Flag::new("parsable2", Some('P'), Nothing, Works(Action::Parsable(Layout::Separated), "put | between fields")),
    Flag::new("pidformat", Some('i'), Nothing, Works(Action::PidFormat, "list each step's processes, node by node")),
    Flag::new("usage", None, Nothing, Works(Action::Usage, "print a short usage message")),
    Flag::new("verbose", Some('v'), Nothing, NoEffect("sstat has nothing more to say")),
    Flag::new("version", Some('V'), Nothing, Works(Action::Version, "print the version")),
];

const USAGE: &str = "Usage: sstat [options] -j <job(.stepid)>\n\tUse --help for help\n";

/// What a command line comes to.
#[derive(Debug)]
pub enum Plan {
    Print(String),
    Report(Report),
}

#[derive(Debug)]
pub struct Report {
    pub targets: Vec<Target>,
    /// Each line is a node's processes, and holds no usage.
    pub lists_processes: bool,
    all_steps: bool,
    columns: Vec<(&'static Field, Column)>,
    style: Style,
    units: Units,
}

#[derive(Debug)]
pub struct Target {
    pub job: JobRef,
    /// As it was written. Slurm knows steps, such as `extern`, that never run here.
    step: Option<String>,
}

pub fn parse(arguments: &[OsString]) -> Result<Plan, Failure> {
    let line =
        getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(|error| error.failure("sstat", 1))?;
    let mut report = Report {
        targets: Vec::new(),
        lists_processes: false,
        all_steps: false,
        columns: Vec::new(),
        style: Style::default(),
        units: Units::Exact,
    };
    let (mut formats, mut lists) = (Vec::new(), Vec::new());
    for (flag, value) in &line.options {
        let (Works(action, _), value) = (flag.support, value.as_deref().unwrap_or_default()) else {
            continue;
        };
        match action {
            Action::AllSteps => report.all_steps = true,
            Action::Format => formats.push(value),
            Action::Help => {
                let about =
                    "Usage: sstat [OPTION]... -j JOB[.STEP]\nShows what running steps have used so far.";
                return Ok(Plan::Print(format!("{about}\n\n{}", getopt::help(OPTIONS))));
            }
            Action::HelpFormat => return Ok(Plan::Print(fields::listing())),
            Action::Jobs => lists.push(value.into()),
            Action::NoConvert => report.units = Units::Unconverted,
            Action::NoHeader => report.style.header = false,
            Action::Parsable(layout) => report.style.layout = layout,
            Action::PidFormat => {
                report.lists_processes = true;
                formats.push(fields::PID_FORMAT);
            }
            Action::Usage => return Ok(Plan::Print(USAGE.into())),
            Action::Version => return Ok(Plan::Print(version())),
        }
    }
    lists.extend(line.operands.iter().map(|operand| operand.to_string_lossy()));
    report.targets =
        lists.iter().flat_map(|list| values::split_jobs(list)).map(target).collect::<Result<_, _>>()?;
    if report.targets.is_empty() {
        return Err(error("You didn't give me any jobs to stat."));
    }
    report.columns = fields::parse(&formats.join(","))?;
    Ok(Plan::Report(report))
}

fn target(text: &str) -> Result<Target, Failure> {
    let known = match text.split_once('.') {
        Some((job, step @ ("extern" | "interactive"))) => {
            values::job_ref(job).map(|job| (job, Some(step.into())))
        }
        _ => values::step_ref(text).map(|(job, step)| (job, step.map(display::step_number))),
    };
    let (job, step) =
        known.ok_or_else(|| Failure::new(1, format_args!("sstat: fatal: Bad job/step specified: {text}")))?;
    Ok(Target { job, step })
}

pub fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, "sstat", message)
}

impl Report {
    pub fn header(&self) -> String {
        let mut out = String::new();
        self.style.write_header(self.columns.iter().map(|(_, column)| *column), &mut out);
        out
    }

    /// The steps that `target` means among the `jobs` that it names, or why there are none.
    pub fn choose(&self, target: &Target, jobs: &[JobView]) -> Result<Vec<Arc<Step>>, Failure> {
        let id: JobId = target.job.id();
        // The bare id of an array or a heterogeneous job stands for the one job that has that id.
        let is_meant = |view: &&JobView| !matches!(target.job, JobRef::Id(_)) || view.job.id == id;
        let meant: Vec<_> = jobs.iter().filter(is_meant).collect();
        if jobs.is_empty() {
            return Err(error(format_args!("couldn't get steps for job {id}")));
        }
        let mut chosen = Vec::new();
        let mut is_running = false;
        for view in meant {
            let mut steps: Vec<_> = view
                .steps
                .iter()
                .filter(|step| !matches!(step.id.number, StepNumber::Errand(_)))
                .cloned()
                .collect();
            steps.sort_by_key(|step| step.id.number);
            is_running |= !steps.is_empty();
            match &target.step {
                Some(wanted) => steps.retain(|step| display::step_number(step.id.number) == *wanted),
                None if self.all_steps => {}
                None => {
                    steps = Vec::from_iter(steps.into_iter().find(|step| step.id.number != StepNumber::Batch))
                }
            }
            chosen.extend(steps);
        }
        match &target.step {
            _ if !chosen.is_empty() => Ok(chosen),
            _ if !is_running => Err(error(format_args!("No steps running for job {id}"))),
            Some(step) => Err(error(format_args!("StepId={id}.{step} not found running."))),
            None => Ok(chosen),
        }
    }

    /// A line for `step`, whose usage and shares are those that its nodes have just reported.
    pub fn line(&self, step: &Step, processes: &[u32]) -> String {
        let (line, mut out) = (Line { step, processes, units: self.units }, String::new());
        self.style
            .write_row(self.columns.iter().map(|(field, column)| (*column, (field.value)(&line))), &mut out);
        out
    }
}
