//! How a Slurm command ends when it fails.

use std::fmt::Display;
use std::io;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Whole lines for stderr, each with its line end.
    pub stderr: String,
    pub code: u8,
}

impl Failure {
    pub fn new(code: u8, line: impl Display) -> Self {
        Self { stderr: format!("{line}\n"), code }
    }

    /// Slurm's usual form: `COMMAND: error: MESSAGE`.
    pub fn error(code: u8, command: &str, message: impl Display) -> Self {
        Self::new(code, format_args!("{command}: error: {message}"))
    }

    /// For a command that has already said why, or that passes on a job's exit code.
    pub fn silent(code: u8) -> Self {
        Self { stderr: String::new(), code }
    }

    /// Adds advice beyond Slurm's own message.
    pub fn hint(mut self, advice: impl Display) -> Self {
        self.stderr += &Self::hint_line(advice);
        self
    }

    pub fn hint_line(advice: impl Display) -> String {
        format!("drover: hint: {advice}\n")
    }
}

/// The C library's words for an error, as Slurm prints them.
pub fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}
