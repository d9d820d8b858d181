//! The options that a command was given, on its command line and in its input variables.

use std::ffi::OsString;

use crate::getopt::{self, Flag, Operands};
use crate::structured::{Structured, Syntax};
use crate::{Failure, VERSION};

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The options in the order that they take effect: of two that set one thing, the later holds.
pub struct Settings<A>(pub Vec<(A, Option<String>)>);

impl<A: Copy + PartialEq> Settings<A> {
    pub fn last_of(&self, actions: &[A]) -> Option<(A, &str)> {
        let (action, value) = self.0.iter().rfind(|(action, _)| actions.contains(action))?;
        Some((*action, value.as_deref().unwrap_or_default()))
    }

    pub fn has(&self, action: A) -> bool {
        self.last_of(&[action]).is_some()
    }

    pub fn value(&self, action: A) -> Option<&str> {
        self.0.iter().rev().find_map(|(given, value)| value.as_deref().filter(|_| *given == action))
    }

    pub fn list(&self, action: A) -> impl Iterator<Item = &str> {
        list(self.value(action).unwrap_or_default())
    }

    /// What `--json` or `--yaml` asks for, given their actions in that order.
    pub fn structured(&self, actions: [A; 2]) -> Option<Structured> {
        let (action, parser) = self.last_of(&actions)?;
        Some(Structured::new(if action == actions[0] { Syntax::Json } else { Syntax::Yaml }, Some(parser)))
    }

    /// The text that `--help`, `--usage` or `--version` asks for, given their actions in that order.
    pub fn about(&self, command: &str, table: &[Flag<A>], actions: [A; 3]) -> Option<String> {
        Some(match self.last_of(&actions)?.0 {
            action if action == actions[0] => format!("Usage: {command} [OPTIONS]\n{}", getopt::help(table)),
            action if action == actions[1] => usage(command),
            _ => format!("slurm {VERSION}\n"),
        })
    }

    /// The same for `--helpformat`, `--helpFormat` and `--helpstate`.
    pub fn choices<V>(
        &self,
        actions: [A; 3],
        fields: &[super::Field<V>],
        states: impl Iterator<Item = &'static str>,
    ) -> Option<String> {
        let letters = fields.iter().filter_map(|field| Some(format!("%{:5}", field.letter?)));
        let names =
            fields.iter().filter(|field| !field.name.is_empty()).map(|field| format!("{:19} ", field.name));
        let (entries, in_a_line): (Vec<_>, _) = match self.last_of(&actions)?.0 {
            action if action == actions[0] => (letters.collect(), 8),
            action if action == actions[1] => (names.collect(), 4),
            _ => (states.map(str::to_ascii_lowercase).collect(), 1),
        };
        Some(entries.chunks(in_a_line).map(|line| line.concat() + "\n").collect())
    }
}

/// The entries between commas.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').filter(|entry| !entry.is_empty())
}

/// The options that were given, each with its value.
pub struct Given<A> {
    pub from_variables: Vec<(A, Option<String>)>,
    pub from_line: Settings<A>,
    pub operands: Vec<String>,
}

/// `inputs` pairs each input variable with the long option that it stands for.
pub fn read_options<A: Copy>(
    command: &str,
    table: &[Flag<A>],
    inputs: &[(&str, &str)],
    arguments: &[OsString],
    variables: Variables,
) -> Result<Given<A>, Failure> {
    let line =
        getopt::scan(table, arguments, Operands::Anywhere).map_err(|error| error.failure(command, 1))?;
    let action = |flag: &Flag<A>| flag.action().ok().flatten().copied();
    let from_variables = inputs.iter().filter_map(|(variable, long)| {
        Some((action(table.iter().find(|flag| flag.long == *long)?)?, Some(variables(variable)?)))
    });
    Ok(Given {
        from_variables: from_variables.collect(),
        from_line: Settings(
            line.options.into_iter().filter_map(|(flag, value)| Some((action(flag)?, value))).collect(),
        ),
        operands: line.operands.iter().map(|operand| operand.to_string_lossy().into_owned()).collect(),
    })
}

pub fn usage(command: &str) -> String {
    format!("Usage: {command} [OPTIONS]\nRun `{command} --help` for a list of the options.\n")
}
