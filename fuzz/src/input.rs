//! How a fuzzer's bytes stand for a command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use drover_model::Uid;
use drover_slurm::getopt::{Flag, Takes};

/// A line for the command and for each argument, with `$NAME=value` for a variable. After a NUL, a file.
pub struct Input<'a> {
    pub command: &'a [u8],
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub file: &'a [u8],
}

impl<'a> Input<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        let (head, file) = split(bytes, 0);
        let mut lines = head.split(|&byte| byte == b'\n');
        let command = lines.next().unwrap_or_default();
        let (variables, arguments): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with(b"$"));
        let text = |bytes: &[u8]| OsString::from_vec(bytes.to_vec());
        let pairs = variables.into_iter().map(|line| split(&line[1..], b'='));
        let environment = pairs.map(|(name, value)| (text(name), text(value))).collect();
        Self { command, arguments: arguments.into_iter().map(text).collect(), environment, file }
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment.iter().find(|(known, _)| known == name)?.1.to_str().map(Into::into)
    }
}

pub fn split(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    bytes
        .iter()
        .position(|&byte| byte == separator)
        .map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + 1..]))
}

pub fn user(name: &str) -> Option<Uid> {
    if name == "alice" { Some(Uid(1000)) } else { name.parse().ok().map(Uid) }
}

/// Inputs from command lines whose words have spaces between them.
pub fn lines(lines: &[&str]) -> Vec<Vec<u8>> {
    let input = |line: &&str| match line.split_once('\0') {
        Some((words, file)) => format!("{}\0{file}", words.replace(' ', "\n")).into(),
        None => line.replace(' ', "\n").into(),
    };
    lines.iter().map(input).collect()
}

/// An input for each option, with `rest` after it.
pub fn each_option<'a, A: 'a>(
    command: &str,
    flags: impl IntoIterator<Item = &'a Flag<A>>,
    rest: &str,
) -> Vec<Vec<u8>> {
    let input = |flag: &Flag<A>| {
        let value = if flag.takes == Takes::Nothing { "" } else { "=2" };
        format!("{command}\n--{}{value}{rest}", flag.long).into()
    };
    flags.into_iter().map(input).collect()
}
