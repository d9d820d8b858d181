//! Options for what a step's tasks run, and what runs round them.

use std::path::Path;

use drover_model::limits::MAX_MULTI_PROG_BYTES;

use super::{Given, Options, Row, read_later, set, works};
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::multi_prog::Programs;
use crate::sbcast::{self, Transfer};
use crate::submit::Caller;
use crate::{Failure, values};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tasks {
    /// Where `--bcast` copies the program. Empty is the working folder.
    pub copy_to: Option<String>,
    pub transfer: Transfer,
    /// The text of the `--multi-prog` file.
    pub programs: Option<Vec<u8>>,
    /// The descriptor of the terminal that task 0 is joined to.
    pub terminal: Option<i32>,
    pub preserves_counts: bool,
    pub prolog: Option<String>,
    pub epilog: Option<String>,
    pub task_prolog: Option<String>,
    pub task_epilog: Option<String>,
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    works("bcast", OptionalValue("PATH"), "Copy the program to each node, and run the copy",
        |o, v| set(&mut o.tasks.copy_to, Some(v.name()?.unwrap_or_default())))
        .srun(&["SLURM_BCAST"]),
    works("bcast-exclude", Value("FOLDERS"), "Leave the libraries in these folders out of --send-libs",
        |o, v| set(&mut o.tasks.transfer.excluded, sbcast::folders(v.text()).ok_or_else(|| v.invalid())?))
        .srun(&["SLURM_BCAST_EXCLUDE"]),
    works("compress", OptionalValue("lz4|none"), "Compress what --bcast sends",
        |o, v| set(&mut o.tasks.transfer.compress, sbcast::compresses(v.text()).ok_or_else(|| v.invalid())?))
        .srun(&["SLURM_COMPRESS"]),
    works("epilog", Value("PROGRAM"), "Run this beside srun after the step",
        |o, v| set(&mut o.tasks.epilog, v.name()?))
        .srun(&["SLURM_EPILOG"]),
    read_later("multi-prog", Nothing, "Take each rank's command from the file that is named as the program")
        .srun(&[]),
    works("preserve-env", Nothing, "Leave the counts of nodes and tasks in the environment as they are",
        |o, _| set(&mut o.tasks.preserves_counts, true))
        .short('E').srun(&[]),
    works("prolog", Value("PROGRAM"), "Run this beside srun before the tasks start",
        |o, v| set(&mut o.tasks.prolog, v.name()?))
        .srun(&["SLURM_PROLOG"]),
    works("pty", OptionalValue("FD"), "Give task 0 a terminal, joined to standard input or to this descriptor",
        |o, v| set(&mut o.tasks.terminal, Some(v.value.map_or(Some(0), values::number).ok_or_else(|| v.invalid())?)))
        .srun(&[]),
    works("send-libs", OptionalValue("yes|no"), "Copy the program's shared libraries too, with --bcast",
        |o, v| set(&mut o.tasks.transfer.libraries, sbcast::yes_or_no(v.text()).ok_or_else(|| v.invalid())?))
        .srun(&["SLURM_SEND_LIBS"]),
    works("task-epilog", Value("PROGRAM"), "Run this on the node after each task",
        |o, v| set(&mut o.tasks.task_epilog, program(v)?))
        .srun(&["SLURM_TASK_EPILOG"]),
    works("task-prolog", Value("PROGRAM"), "Run this on the node before each task, and obey its export, unset and print lines",
        |o, v| set(&mut o.tasks.task_prolog, program(v)?))
        .srun(&["SLURM_TASK_PROLOG"]),
];

fn program(given: &Given) -> Result<Option<String>, Failure> {
    Ok(given.name()?.filter(|name| !name.eq_ignore_ascii_case("none")))
}

impl Options {
    /// Reads the file of `--multi-prog`, which gives the number of tasks if nothing else does.
    pub(in crate::submit) fn settle_programs(&mut self, caller: &Caller) -> Result<(), Failure> {
        let command = self.command;
        let Some(path) = self.operands.first().map(Path::new).filter(|_| self.has("multi-prog")) else {
            return Ok(());
        };
        if self.tasks.copy_to.is_some() {
            return Err(command.error("--bcast and --multi-prog are mutually exclusive"));
        }
        let name = path.display().to_string();
        let text = (caller.read)(path, MAX_MULTI_PROG_BYTES + 1).map_err(|cause| {
            command.error(format_args!("Could not open multi_prog config file {name}")).hint(cause)
        })?;
        command.within_limit(&name, text.len(), MAX_MULTI_PROG_BYTES)?;
        let programs = Programs::parse(&text).map_err(|(line, why)| {
            command.error(format_args!("Line {line} of configuration file {name} invalid")).hint(why)
        })?;
        let asked = &mut self.request.resources;
        if asked.tasks.is_none() && asked.tasks_per_node.is_none() {
            asked.tasks = programs.implied_tasks();
        }
        if let Some(rank) = asked.tasks.and_then(|tasks| programs.first_missing(tasks)) {
            return Err(command
                .error(format_args!("Configuration file {name} invalid, no record for task id {rank}")));
        }
        if let Some(implied) =
            programs.implied_tasks().filter(|&implied| asked.tasks.is_some_and(|tasks| tasks < implied))
        {
            return Err(command.error(format_args!("Invalid task id, {} >= ntasks", implied - 1)));
        }
        set(&mut self.tasks.programs, Some(text))
    }
}
