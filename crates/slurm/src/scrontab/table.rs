//! A crontab's text, and the jobs that it comes to.

use std::collections::BTreeMap;

use drover_model::limits::{MAX_CRON_ENTRIES, MAX_CRONTAB_BYTES, MAX_SCRIPT_BYTES};
use drover_model::{Invocation, Recurrence, RequestKey, Submission};

use super::{error, schedule};
use crate::Failure;
use crate::submit::{Caller, Options};

#[derive(Debug, Default)]
pub struct Table {
    /// With no byte order mark or carriage returns.
    pub text: String,
    pub entries: Vec<Entry>,
    /// Whole lines for stderr.
    pub warnings: String,
}

#[derive(Debug)]
pub struct Entry {
    pub submission: Submission,
    pub script: String,
    pub invocation: Invocation,
}

/// `caller` is the table's owner at home, with no variables. Each line that is wrong is named.
pub fn read(text: &str, key: RequestKey, caller: &Caller) -> Result<Table, Failure> {
    if text.len() > MAX_CRONTAB_BYTES {
        return Err(error(format_args!("the crontab is larger than the limit of {MAX_CRONTAB_BYTES} bytes")));
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut reader = Reader {
        caller,
        key,
        variables: BTreeMap::new(),
        directives: Vec::new(),
        room: MAX_SCRIPT_BYTES,
        table: Table::default(),
    };
    let faults = text.lines().zip(1..).filter_map(|(line, number)| {
        let fault = reader.take(line.trim(), number).err()?.stderr;
        let said = fault.trim_start_matches("scrontab: ").trim_start_matches("error: ");
        Some(format!("scrontab: error: line {number}: {said}"))
    });
    let stderr: String = faults.take(crate::conf::MAX_PROBLEMS).collect();
    let Reader { directives, mut table, .. } = reader;
    if let Some((number, _)) = directives.first() {
        table.warnings +=
            &Failure::hint_line(format_args!("line {number} has no effect: no entry follows it"));
    }
    if stderr.is_empty() { Ok(Table { text, ..table }) } else { Err(Failure { stderr, code: 1 }) }
}

struct Reader<'a> {
    caller: &'a Caller,
    key: RequestKey,
    variables: BTreeMap<&'a str, &'a str>,
    /// What follows each `#SCRON` since the last entry, with its line's number.
    directives: Vec<(u32, &'a str)>,
    /// How many more bytes the commands may expand to.
    room: usize,
    table: Table,
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=').map(|(name, value)| (name.trim(), value.trim()))?;
    let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
    (!name.is_empty() && name.chars().all(is_in_name)).then_some((name, unquoted.unwrap_or(value)))
}

impl<'a> Reader<'a> {
    fn take(&mut self, line: &'a str, number: u32) -> Result<(), Failure> {
        if line.contains('\0') {
            return Err(error("it holds a NUL character"));
        } else if let Some(directive) = line.strip_prefix("#SCRON") {
            Options::check_cron_line(directive, self.caller)?;
            self.directives.push((number, directive));
        } else if let Some((name, value)) = assignment(line) {
            self.variables.insert(name, value);
        } else if !line.is_empty() && !line.starts_with('#') {
            self.take_entry(line, number)?;
        }
        Ok(())
    }

    fn take_entry(&mut self, line: &str, number: u32) -> Result<(), Failure> {
        let (numbers, directives): (Vec<_>, Vec<_>) = self.directives.drain(..).unzip();
        if self.table.entries.len() == MAX_CRON_ENTRIES {
            return Err(error(format_args!("a crontab may have at most {MAX_CRON_ENTRIES} entries")));
        }
        let (schedule, fields, command) = schedule::split(line).map_err(error)?;
        let command = self.expand(command)?;
        let name = command.split_whitespace().next().unwrap_or("scrontab");
        let options = Options::of_cron_entry(&directives, name, self.caller)?;
        let head: String = directives.iter().map(|directive| format!("#SCRON{directive}\n")).collect();
        let script = format!(
            "#!/bin/sh\n# This job was submitted through scrontab\n{head}\
             # crontab time request was: '{fields}'\n{command}\n"
        );
        let mut submission = options.submission(self.key)?;
        let lines = numbers.first().copied().unwrap_or(number)..=number;
        submission.request.cron = Some(Box::new(Recurrence { schedule, fields, lines }));
        self.table.warnings += &options.warnings;
        self.table.entries.push(Entry { submission, script, invocation: options.invocation(self.caller)? });
        Ok(())
    }

    /// Any other `$` is left to the shell.
    fn expand(&mut self, command: &str) -> Result<String, Failure> {
        let mut pieces = command.split('$');
        let mut expanded = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let (name, rest) =
                piece.split_at(piece.find(|letter| !is_in_name(letter)).unwrap_or(piece.len()));
            match self.variables.get(name) {
                Some(value) => expanded.extend([value, rest]),
                None => expanded.extend(["$", piece]),
            }
            if expanded.len() > self.room {
                break;
            }
        }
        let past = || error(format_args!("the commands expand past the limit of {MAX_SCRIPT_BYTES} bytes"));
        self.room = self.room.checked_sub(expanded.len()).ok_or_else(past)?;
        Ok(expanded)
    }
}
