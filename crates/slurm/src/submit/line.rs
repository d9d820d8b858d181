//! Gathers options from their three sources. A flag beats a variable, which beats a directive.

use std::ffi::OsString;

use drover_model::limits::{MAX_COMPONENTS, MAX_SUBMIT_LINE_BYTES};

use super::given::{Given, Source};
use super::table::IGNORE_PBS_VARIABLE;
use super::{Action, Caller, Command, MISUSE, Options, Row, Script, rows};
use crate::Failure;
use crate::getopt::{self, CommandLine, Operands, Support, Takes};

/// A command line whose flags are all valid.
pub struct Line {
    /// One for each component, and never empty.
    parts: Vec<Part>,
    /// What the flags alone come to: enough to find the script.
    pub flags: Options,
}

type Part = CommandLine<'static, Action>;

/// Where one component's options come from, weakest first.
struct Sources<'a> {
    previous: Option<&'a Options>,
    directives: [Option<&'a Part>; 2],
    flags: &'a Part,
}

impl Line {
    pub fn scan(command: Command, arguments: &[OsString], caller: &Caller) -> Result<Self, Failure> {
        let size = arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() + command.name().len();
        command.within_limit("the command line", size, MAX_SUBMIT_LINE_BYTES)?;
        let mut parts = scan_parts(command, arguments, |operands| {
            let reach = if command == Command::Srun { operands.len() } else { 1 };
            operands.iter().take(reach).position(|word| word == ":")
        })?;
        // A component that names no program runs the next one's.
        for at in (1..parts.len()).rev() {
            if parts[at - 1].operands.is_empty() {
                parts[at - 1].operands = parts[at].operands.clone();
            }
        }
        let mut flags = Options { command, operands: parts[0].operands.clone(), ..Options::default() };
        parts.iter().try_for_each(|part| flags.apply_written(part, caller))?;
        let words = arguments.iter().map(|argument| format!(" {}", argument.to_string_lossy()));
        flags.request.submit_line = command.name().to_owned() + &words.collect::<String>();
        Ok(Self { parts, flags })
    }

    /// The text to print in place of running, as for `--help`.
    pub fn answer(&self) -> Option<&str> {
        self.flags.answer.as_deref()
    }

    /// The options in force, checked against each other. Only `sbatch` has a script.
    pub fn options(self, script: Option<&Script>, caller: &Caller) -> Result<Options, Failure> {
        let mut warnings = String::new();
        let (directives, foreign) = match script {
            Some(script) => self.directives(script, &mut warnings, caller)?,
            None => (Vec::new(), Vec::new()),
        };
        let count = self.parts.len().max(directives.len());
        let mut components: Vec<Options> = Vec::new();
        for at in 0..count {
            let sources = Sources {
                previous: components.last(),
                directives: [directives.get(at), foreign.get(at)],
                // The last flags hold for the components that only the script has.
                flags: &self.parts[at.min(self.parts.len() - 1)],
            };
            let first = self.gather(&sources, None, caller)?;
            let found = match first.groups(at, count, caller)? {
                None => vec![first],
                Some(groups) => groups
                    .iter()
                    .map(|group| self.gather(&sources, Some(group), caller))
                    .collect::<Result<_, _>>()?,
            };
            for mut options in found {
                options.settle(script, caller)?;
                options.join(&mut components)?;
            }
        }
        Ok(Options::lead(components, warnings))
    }

    /// For each component, its `#SBATCH` lines; and the `#PBS` or `#BSUB` lines, which are the first one's.
    fn directives(
        &self,
        script: &Script,
        warnings: &mut String,
        caller: &Caller,
    ) -> Result<(Vec<Part>, Vec<Part>), Failure> {
        let own = scan_directives(&script.directives(warnings)?)?;
        let ignores_foreign = self.flags.ignore_pbs
            || caller.variable(IGNORE_PBS_VARIABLE).is_some_and(turns_on)
            || own.iter().flat_map(|part| &part.options).any(|(flag, _)| flag.long == "ignore-pbs");
        let foreign = if ignores_foreign { Vec::new() } else { script.foreign_directives(warnings)? };
        Ok((own, scan_directives(&foreign)?))
    }

    fn gather(&self, sources: &Sources, group: Option<u32>, caller: &Caller) -> Result<Options, Failure> {
        let (command, operands) = (self.flags.command, sources.flags.operands.clone());
        let mut options = Options { command, operands, het_group: group, ..Options::default() };
        options.request.submit_line.clone_from(&self.flags.request.submit_line);
        for (row, value) in sources.previous.into_iter().flat_map(Options::carried) {
            options.apply(row, value, Source::Written, caller)?;
        }
        for directives in sources.directives.into_iter().flatten() {
            options.apply_written(directives, caller)?;
        }
        options.apply_variables(caller)?;
        options.apply_written(sources.flags, caller)?;
        Ok(options)
    }
}

/// `separator` finds, among a component's operands, the word that ends it.
fn scan_parts(
    command: Command,
    words: &[OsString],
    separator: impl Fn(&[OsString]) -> Option<usize>,
) -> Result<Vec<Part>, Failure> {
    let (mut parts, mut part) = (Vec::new(), scan(command, words)?);
    while let Some(at) = separator(&part.operands) {
        let next = scan(command, &part.operands[at + 1..])?;
        part.operands.truncate(at);
        parts.push(std::mem::replace(&mut part, next));
        if parts.len() == MAX_COMPONENTS {
            return Err(command.error(format_args!("a job may have at most {MAX_COMPONENTS} components")));
        }
    }
    parts.push(part);
    Ok(parts)
}

fn scan_directives(words: &[OsString]) -> Result<Vec<Part>, Failure> {
    let is_separator =
        |word: &OsString| ["hetjob", "packjob"].iter().any(|known| word.eq_ignore_ascii_case(known));
    let parts = scan_parts(Command::Sbatch, words, |operands| {
        operands.first().is_some_and(is_separator).then_some(0)
    })?;
    match parts.last().and_then(|part| part.operands.first()) {
        Some(word) => Err(Command::Sbatch
            .misuse(format_args!("Invalid directive found in batch script: {}", word.to_string_lossy()))),
        None => Ok(parts),
    }
}

fn scan(command: Command, words: &[OsString]) -> Result<Part, Failure> {
    getopt::scan(rows(command).map(|row| &row.flag), words, Operands::EndOptions)
        .map_err(|error| error.failure(command.name(), MISUSE))
}

impl Options {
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
                let Some(value) = caller.group_variable(name, self.het_group) else { continue };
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
