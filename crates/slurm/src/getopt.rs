//! Reads a command line as `getopt_long` does, against a table that also feeds help and the docs.

use std::ffi::OsString;
use std::fmt::Write;

use lexopt::Arg;

use crate::Failure;

/// One row of a command's option table. `A` is whatever the command does for it.
#[derive(Debug)]
pub struct Flag<A> {
    pub long: &'static str,
    pub short: Option<char>,
    pub takes: Takes,
    pub support: Support<A>,
}

/// Whether an option has a value, and that value's name in the help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Value(&'static str),
    /// Only when attached, as in `--flag=value` or `-fvalue`.
    OptionalValue(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Support<A> {
    /// The action, and a line of help.
    Works(A, &'static str),
    /// Accepted, with the reason why ignoring it is harmless.
    NoEffect(&'static str),
    /// Refused, with the reason or what to use instead.
    Refused(&'static str),
}

impl<A> Flag<A> {
    pub const fn new(long: &'static str, short: Option<char>, takes: Takes, support: Support<A>) -> Self {
        Self { long, short, takes, support }
    }

    /// Such as `-t, --time=TIME`.
    pub fn usage(&self) -> String {
        let short = self.short.map(|letter| format!("-{letter}, ")).unwrap_or_default();
        match self.takes {
            Takes::Nothing => format!("{short}--{}", self.long),
            Takes::Value(name) => format!("{short}--{}={name}", self.long),
            Takes::OptionalValue(name) => format!("{short}--{}[={name}]", self.long),
        }
    }

    /// What to do for this option: nothing if it has no effect.
    pub fn action(&self) -> Result<Option<&A>, OptionError> {
        match &self.support {
            Support::Works(action, _) => Ok(Some(action)),
            Support::NoEffect(_) => Ok(None),
            Support::Refused(why) => Err(OptionError::Refused { long: self.long, why }),
        }
    }
}

/// Where options may stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    /// The first operand ends the options, as for `sbatch` and `srun`.
    EndOptions,
    Anywhere,
}

#[derive(Debug)]
pub struct CommandLine<'t, A> {
    /// In the order given. Refused options are errors, so none is here.
    pub options: Vec<(&'t Flag<A>, Option<String>)>,
    pub operands: Vec<OsString>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OptionError {
    #[error("unrecognized option '--{0}'")]
    UnknownLong(String),
    #[error("invalid option -- '{0}'")]
    UnknownShort(char),
    #[error("option '--{given}' is ambiguous; possibilities:{possibilities}")]
    Ambiguous { given: String, possibilities: String },
    #[error("option '--{0}' requires an argument")]
    LongNeedsValue(&'static str),
    #[error("option requires an argument -- '{0}'")]
    ShortNeedsValue(char),
    #[error("option '--{0}' doesn't allow an argument")]
    UnwantedValue(&'static str),
    #[error("error: the value of --{0} is not valid UTF-8")]
    NotUtf8(&'static str),
    #[error("error: --{long} is not supported by Drover: {why}")]
    Refused { long: &'static str, why: &'static str },
}

impl OptionError {
    /// As `command` reports it, exiting with `code`.
    pub fn failure(&self, command: &str, code: u8) -> Failure {
        match self {
            Self::NotUtf8(_) | Self::Refused { .. } => Failure::new(code, format_args!("{command}: {self}")),
            _ => Failure::new(
                code,
                format_args!("{command}: {self}\nTry \"{command} --help\" for more information"),
            ),
        }
    }
}

pub fn scan<'t, A>(
    table: impl IntoIterator<Item = &'t Flag<A>> + Clone,
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
    operands: Operands,
) -> Result<CommandLine<'t, A>, OptionError> {
    let mut parser = lexopt::Parser::from_args(arguments);
    parser.set_short_equals(false);
    let mut line = CommandLine { options: Vec::new(), operands: Vec::new() };
    // The parser fails only on a value that was left unread, and each is read below.
    while let Ok(Some(argument)) = parser.next() {
        let (flag, letter) = match argument {
            Arg::Short(letter) => {
                let flag = table.clone().into_iter().find(|flag| flag.short == Some(letter));
                (flag.ok_or(OptionError::UnknownShort(letter))?, Some(letter))
            }
            Arg::Long(name) => {
                let name = name.to_owned();
                (find_long(table.clone(), &name, &mut parser)?, None)
            }
            Arg::Value(operand) => {
                line.operands.push(operand);
                if operands == Operands::EndOptions {
                    line.operands.extend(parser.raw_args().into_iter().flatten());
                }
                continue;
            }
        };
        let value = match flag.takes {
            Takes::Nothing if letter.is_none() && parser.optional_value().is_some() => {
                return Err(OptionError::UnwantedValue(flag.long));
            }
            Takes::Nothing => None,
            Takes::OptionalValue(_) => parser.optional_value(),
            Takes::Value(_) => Some(parser.value().map_err(|_| {
                letter.map_or(OptionError::LongNeedsValue(flag.long), OptionError::ShortNeedsValue)
            })?),
        };
        // A template leaves `--reservation=` where it has nothing to ask for.
        if flag.action().is_err() && value.as_ref().is_some_and(|value| value.is_empty()) {
            continue;
        }
        flag.action()?;
        let value = value.map(|value| match flag.long {
            // These are only ever shown.
            "job-name" | "comment" => Ok(value.to_string_lossy().into_owned()),
            _ => value.into_string().map_err(|_| OptionError::NotUtf8(flag.long)),
        });
        let value = value.transpose()?;
        line.options.push((flag, value));
    }
    Ok(line)
}

/// The option of that name, or the only one whose name starts so.
fn find_long<'t, A>(
    table: impl IntoIterator<Item = &'t Flag<A>>,
    name: &str,
    parser: &mut lexopt::Parser,
) -> Result<&'t Flag<A>, OptionError> {
    let candidates: Vec<_> = table.into_iter().filter(|flag| flag.long.starts_with(name)).collect();
    let mut given = || match parser.optional_value() {
        Some(value) => format!("{name}={}", value.to_string_lossy()),
        None => name.to_owned(),
    };
    match (candidates.iter().find(|flag| flag.long == name), candidates.as_slice()) {
        (Some(flag), _) | (None, [flag]) => Ok(flag),
        (None, []) => Err(OptionError::UnknownLong(given())),
        (None, several) => Err(OptionError::Ambiguous {
            given: given(),
            possibilities: several.iter().map(|flag| format!(" '--{}'", flag.long)).collect(),
        }),
    }
}

/// A line for each option that works.
pub fn help<'t, A: 't>(table: impl IntoIterator<Item = &'t Flag<A>>) -> String {
    let mut text = String::new();
    for flag in table {
        if let Support::Works(_, help) = flag.support {
            let indent = if flag.short.is_some() { "" } else { "    " };
            let _ = writeln!(text, "  {:<34} {help}", format!("{indent}{}", flag.usage()));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: [Flag<()>; 5] = [
        Flag::new("hold", Some('H'), Takes::Nothing, Support::Works((), "")),
        Flag::new("job-name", Some('J'), Takes::Value("NAME"), Support::Works((), "")),
        Flag::new("no-kill", Some('k'), Takes::OptionalValue("off"), Support::Works((), "")),
        Flag::new("no-requeue", None, Takes::Nothing, Support::NoEffect("")),
        Flag::new("bb", None, Takes::Value("SPEC"), Support::Refused("there are no burst buffers")),
    ];

    fn read(line: &str, operands: Operands) -> String {
        match scan(&TABLE, line.split(' '), operands) {
            Ok(line) => {
                let options = line.options.iter().map(|(flag, value)| format!("{}:{value:?} ", flag.long));
                format!("{}{:?}", options.collect::<String>(), line.operands)
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn lines_are_read_as_getopt_long_reads_them() {
        for (line, expected) in [
            ("-HJ=a -koff", r#"hold:None job-name:Some("=a") no-kill:Some("off") []"#),
            ("--job -x -k off -H", r#"job-name:Some("-x") no-kill:None ["off", "-H"]"#),
            ("--no-r -- -H", r#"no-requeue:None ["-H"]"#),
            ("--no", "option '--no' is ambiguous; possibilities: '--no-kill' '--no-requeue'"),
            ("--bogus=1", "unrecognized option '--bogus=1'"),
            ("--hold=1", "option '--hold' doesn't allow an argument"),
            ("-J", "option requires an argument -- 'J'"),
            ("--bb=x", "error: --bb is not supported by Drover: there are no burst buffers"),
        ] {
            assert_eq!(read(line, Operands::EndOptions), expected);
        }
        assert_eq!(read("7 -H 8", Operands::Anywhere), r#"hold:None ["7", "8"]"#);
    }
}
