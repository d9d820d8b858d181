//! `sattach`'s command line, and its picture of a step.

use std::ffi::OsString;
use std::fmt::Write;

use drover_model::{JobRef, Step, StepNumber, hostlist};

use crate::getopt::Support::Works;
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{self, Flag, Operands};
use crate::{Failure, values, version};

const USAGE: &str = "Usage: sattach [options] <jobid.stepid>\n";

#[derive(Debug, Default)]
pub struct Sattach {
    /// The one task that each stream is shared with, if not all.
    pub input_rank: Option<u32>,
    pub output_rank: Option<u32>,
    pub error_rank: Option<u32>,
    pub label: bool,
    pub layout: bool,
    pub terminal: bool,
    pub quiet: bool,
    pub verbose: bool,
    answer: Option<String>,
}

pub enum Parsed {
    Run(Sattach, JobRef, StepNumber),
    Print(String),
}

/// `None` means that the value is invalid.
pub type Action = fn(&mut Sattach, &str) -> Option<()>;

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("error-filter", None, Value("RANK"), Works(|o, v| set(&mut o.error_rank, Some(values::number(v)?)), "print the errors of this task alone")),
    Flag::new("help", Some('h'), Nothing, Works(|o, _| set(&mut o.answer, Some(help())), "print this help")),
    Flag::new("input-filter", None, Value("RANK"), Works(|o, v| set(&mut o.input_rank, Some(values::number(v)?)), "send input to this task alone")),
    Flag::new("label", Some('l'), Nothing, Works(|o, _| set(&mut o.label, true), "start each line of output with its task's rank")),
    Flag::new("layout", None, Nothing, Works(|o, _| set(&mut o.layout, true), "print which tasks are on which nodes, and do not attach")),
    Flag::new("output-filter", None, Value("RANK"), Works(|o, v| set(&mut o.output_rank, Some(values::number(v)?)), "print the output of this task alone")),
    Flag::new("pty", None, Nothing, Works(|o, _| set(&mut o.terminal, true), "share the terminal of a step that srun --pty started")),
    Flag::new("quiet", Some('Q'), Nothing, Works(|o, _| set(&mut o.quiet, true), "print no message but errors")),
    Flag::new("usage", Some('u'), Nothing, Works(|o, _| set(&mut o.answer, Some(USAGE.into())), "print a one-line summary")),
    Flag::new("verbose", Some('v'), Nothing, Works(|o, _| set(&mut o.verbose, true), "say when tasks finish")),
    Flag::new("version", Some('V'), Nothing, Works(|o, _| set(&mut o.answer, Some(version())), "print the version of Slurm that Drover follows")),
];

fn set<T>(place: &mut T, value: T) -> Option<()> {
    *place = value;
    Some(())
}

fn help() -> String {
    format!("{USAGE}Share the input and output of a running step.\n\n{}", getopt::help(OPTIONS))
}

pub fn parse(arguments: &[OsString]) -> Result<Parsed, Failure> {
    let line = getopt::scan(OPTIONS, arguments, Operands::EndOptions)
        .map_err(|error| error.failure("sattach", 1))?;
    let mut sattach = Sattach::default();
    for (flag, value) in line.options {
        let value = value.unwrap_or_default();
        if let Works(action, _) = flag.support {
            action(&mut sattach, &value)
                .ok_or_else(|| error(format_args!("Invalid numeric value \"{value}\" for {}.", flag.long)))?;
        }
    }
    if let Some(text) = sattach.answer.take() {
        return Ok(Parsed::Print(text));
    }
    if sattach.quiet && sattach.verbose {
        return Err(error("don't specify both --verbose (-v) and --quiet (-Q)"));
    }
    if sattach.terminal && sattach.input_rank.or(sattach.output_rank).or(sattach.error_rank).is_some() {
        return Err(error("don't specify both --pty and I/O filtering"));
    }
    let with_usage = |failure: Failure| Failure { stderr: failure.stderr + USAGE, ..failure };
    match &line.operands[..] {
        [operand] => match operand.to_str().and_then(values::step_ref) {
            Some((job, Some(step))) => Ok(Parsed::Run(sattach, job, step)),
            _ => Err(with_usage(error("Failed to parse stepid from command line options"))),
        },
        _ => Err(with_usage(error("too many parameters")).hint("name one step, as in 7.0")),
    }
}

pub fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, "sattach", message)
}

pub fn layout(step: &Step) -> String {
    let (tasks, count, nodes) = (step.tasks(), step.shares.len(), hostlist::compress(&step.node_names()));
    let mut text = format!("Job step layout:\n\t{tasks} tasks, {count} nodes ({nodes})\n\n");
    for (index, share) in step.shares.iter().enumerate() {
        let ranks: String = share.ranks.iter().map(|rank| format!("{rank} ")).collect();
        let _ = writeln!(text, "\tNode {index} ({}), {} task(s): {ranks}", share.node, share.ranks.len());
    }
    text
}
