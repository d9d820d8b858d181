//! The options of one entry of a crontab: those of `sbatch`, less the ones that cannot recur.

use super::script::split_words;
use super::{Caller, Command, Line, Options, Script};
use crate::Failure;

#[rustfmt::skip]
const BARRED: &[&str] = &[
    "array", "begin", "cluster-constraint", "clusters", "deadline", "export-file", "get-user-env", "gid", "help",
    "hold", "ignore-pbs", "kill-on-invalid-dep", "no-requeue", "parsable", "propagate", "requeue", "test-only",
    "uid", "usage", "version", "wait", "wrap",
];

fn scan(directives: &[&str], caller: &Caller) -> Result<Line, Failure> {
    let invalid = |what: &dyn std::fmt::Display| {
        Command::Sbatch.error(format_args!("Invalid option found in #SCRON line: {what}"))
    };
    let mut words = Vec::new();
    for line in directives {
        split_words(line.as_bytes(), &mut words)
            .map_err(|_| invalid(&line.trim()).hint("a quote is not closed"))?;
    }
    if words.iter().any(|word| word == ":") {
        return Err(invalid(&":").hint("a recurring job cannot be heterogeneous"));
    }
    let line = Line::scan(Command::Sbatch, &words, caller)?;
    if let Some(option) = BARRED.iter().find(|option| line.flags.has(option)) {
        return Err(invalid(&format_args!("--{option}")).hint("a recurring job cannot have that option"));
    }
    match line.flags.operands.first() {
        Some(word) => Err(invalid(&word.display())),
        None => Ok(line),
    }
}

/// `sbatch`'s lines under `scrontab`'s name.
fn renamed(lines: &str) -> String {
    let own = lines.lines().filter(|line| !line.starts_with("Try \"sbatch"));
    own.map(|line| {
        line.strip_prefix("sbatch:").map_or(format!("{line}\n"), |rest| format!("scrontab:{rest}\n"))
    })
    .collect()
}

fn as_scrontabs(failure: Failure) -> Failure {
    Failure { stderr: renamed(&failure.stderr), code: 1 }
}

impl Options {
    /// Checks what follows one `#SCRON`.
    pub fn check_cron_line(directive: &str, caller: &Caller) -> Result<(), Failure> {
        scan(&[directive], caller).map(drop).map_err(as_scrontabs)
    }

    /// The job is called `name`, unless an option says otherwise.
    pub fn of_cron_entry(directives: &[&str], name: &str, caller: &Caller) -> Result<Self, Failure> {
        let script = Script { text: Vec::new(), path: None, name: name.into() };
        let options = scan(directives, caller).and_then(|line| line.options(Some(&script), caller));
        let mut options = options.map_err(as_scrontabs)?;
        if options.hold {
            return Err(Failure::error(1, "scrontab", "a recurring job cannot be held by --priority=0"));
        }
        options.login_environment = true;
        options.warnings = renamed(&options.warnings);
        options.request.submit_line = "scrontab".into();
        Ok(options)
    }
}
