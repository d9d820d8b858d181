//! Gathers options from their three sources. A flag beats a variable, which beats a directive.

use std::ffi::OsString;

use drover_model::limits::MAX_SUBMIT_LINE_BYTES;

use super::given::{Given, Source};
use super::table::{IGNORE_PBS_VARIABLE, NO_HET_JOBS};
use super::{Action, Caller, Command, MISUSE, Options, Row, Script, rows};
use crate::Failure;
use crate::getopt::{self, CommandLine, Operands, Support, Takes};

/// A command line whose flags are all valid.
pub struct Line {
    scanned: CommandLine<'static, Action>,
    /// What the flags alone come to: enough to find the script.
    pub flags: Options,
}

impl Line {
    pub fn scan(command: Command, arguments: &[OsString], caller: &Caller) -> Result<Self, Failure> {
        let size = arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() + command.name().len();
        command.within_limit("the command line", size, MAX_SUBMIT_LINE_BYTES)?;
        let scanned = scan(command, arguments)?;
        let separates_parts = match command {
            Command::Sbatch => scanned.operands.first().is_some_and(|word| word == ":"),
            Command::Srun => scanned.operands.iter().any(|word| word == ":"),
        };
        if separates_parts {
            return Err(command.unsupported("a lone \":\"", NO_HET_JOBS));
        }
        let mut flags = Options { command, operands: scanned.operands.clone(), ..Options::default() };
        flags.apply_written(&scanned, caller)?;
        let words = arguments.iter().map(|argument| format!(" {}", argument.to_string_lossy()));
        flags.request.submit_line = command.name().to_owned() + &words.collect::<String>();
        Ok(Self { scanned, flags })
    }

    /// The text to print in place of running, as for `--help`.
    pub fn answer(&self) -> Option<&str> {
        self.flags.answer.as_deref()
    }

    /// The options in force, checked against each other. `srun` has no script.
    pub fn options(self, script: Option<&Script>, caller: &Caller) -> Result<Options, Failure> {
        let Options { command, operands, request, ignore_pbs, .. } = self.flags;
        let mut options = Options { command, operands, ignore_pbs, ..Options::default() };
        options.request.submit_line = request.submit_line;
        if let Some(script) = script {
            let words = script.directives(&mut options.warnings)?;
            options.apply_directives(&words, caller)?;
            if !options.ignore_pbs && !caller.variable(IGNORE_PBS_VARIABLE).is_some_and(turns_on) {
                let words = script.foreign_directives(&mut options.warnings)?;
                options.apply_directives(&words, caller)?;
            }
        }
        options.apply_variables(caller)?;
        options.apply_written(&self.scanned, caller)?;
        options.settle(script, caller)?;
        Ok(options)
    }
}

fn scan(command: Command, words: &[OsString]) -> Result<CommandLine<'static, Action>, Failure> {
    getopt::scan(rows(command).map(|row| &row.flag), words, Operands::EndOptions)
        .map_err(|error| error.failure(command.name(), MISUSE))
}

impl Options {
    fn apply_directives(&mut self, words: &[OsString], caller: &Caller) -> Result<(), Failure> {
        let directives = scan(self.command, words)?;
        match directives.operands.first().map(|word| word.to_string_lossy()).as_deref() {
            Some(word @ ("hetjob" | "packjob")) => {
                Err(self.command.unsupported(format_args!("#SBATCH {word}"), NO_HET_JOBS))
            }
            Some(word) => {
                Err(self.command.misuse(format_args!("Invalid directive found in batch script: {word}")))
            }
            None => self.apply_written(&directives, caller),
        }
    }

    fn apply_written(&mut self, line: &CommandLine<Action>, caller: &Caller) -> Result<(), Failure> {
        for (flag, value) in &line.options {
            if let Some(row) = rows(self.command).find(|row| row.flag.long == flag.long) {
                self.apply(row, value.as_deref(), Source::Written, caller)?;
            }
        }
        Ok(())
    }

    fn apply_variables(&mut self, caller: &Caller) -> Result<(), Failure> {
        for row in rows(self.command) {
            for name in row.variables(self.command).unwrap_or_default() {
                let Some(value) = caller.raw_variable(name) else { continue };
                let value = value
                    .to_str()
                    .ok_or_else(|| self.command.misuse(format_args!("{name} is not valid UTF-8")))?;
                let value = match row.flag.takes {
                    Takes::Nothing if turns_on(value) => None,
                    Takes::OptionalValue(_) if value.is_empty() => None,
                    Takes::Nothing => continue,
                    _ if value.is_empty() => continue,
                    _ => Some(value),
                };
                self.apply(row, value, Source::Variable, caller).map_err(|failure| {
                    failure.hint(format_args!("--{} comes from the variable {name}", row.flag.long))
                })?;
            }
        }
        Ok(())
    }

    fn apply(
        &mut self,
        row: &Row,
        value: Option<&str>,
        source: Source,
        caller: &Caller,
    ) -> Result<(), Failure> {
        let (command, option) = (self.command, row.flag.long);
        let action = match row.flag.support {
            Support::Works(action, _) => Some(action),
            Support::NoEffect(_) => row.check,
            Support::Refused(why) => return Err(command.unsupported(format_args!("--{option}"), why)),
        };
        self.given.insert(option, (source, value.map(Into::into)));
        action.map_or(Ok(()), |action| action(self, &Given { command, option, value, caller }))
    }
}

/// Whether a variable's value sets an option that takes none.
fn turns_on(value: &str) -> bool {
    value.is_empty()
        || value.eq_ignore_ascii_case("yes")
        || value.parse::<i64>().is_ok_and(|number| number != 0)
}
