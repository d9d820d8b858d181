//! Commands on standard input, as `scontrol`, `sacctmgr` and `sreport` take them.

use std::io::{BufRead, IsTerminal, Read};

use drover_model::limits::MAX_SUBMIT_LINE_BYTES;
use drover_slurm::{Failure, scontrol};

use super::{print, warn};

pub struct Prompt {
    command: &'static str,
    /// What `!!` repeats.
    words: Vec<String>,
    code: u8,
}

impl Prompt {
    pub fn new(command: &'static str) -> Self {
        Self { command, words: Vec::new(), code: 0 }
    }

    /// The words of the next command, if `read` gives a line.
    pub fn ask(
        &mut self,
        read: impl FnOnce() -> Result<Option<String>, Failure>,
    ) -> Result<Option<Vec<String>>, Failure> {
        print(format!("{}: ", self.command))?;
        let Some(line) = read()? else { return print("\n").map(|()| None) };
        // Slurm's line editor echoes what it reads, even from a pipe.
        if !std::io::stdin().is_terminal() {
            print(format!("{line}\n"))?;
        }
        if line.trim() != "!!" {
            self.words = scontrol::words(&line);
        }
        Ok(Some(self.words.clone()))
    }

    pub fn report(&mut self, result: Result<(), Failure>) {
        if let Err(failure) = result {
            warn(&failure.stderr);
            self.code = self.code.max(failure.code);
        }
    }

    /// Fails if any command did.
    pub fn finish(self) -> Result<(), Failure> {
        if self.code == 0 { Ok(()) } else { Err(Failure::silent(self.code)) }
    }
}

/// The next line of standard input, if there is one.
pub fn read_line(command: &str) -> Result<Option<String>, Failure> {
    let error = |cause: &dyn std::fmt::Display| {
        Failure::error(1, command, format_args!("cannot read a command: {cause}"))
    };
    let mut line = String::new();
    match std::io::stdin().lock().take(MAX_SUBMIT_LINE_BYTES as u64).read_line(&mut line) {
        Ok(0) => Ok(None),
        Ok(MAX_SUBMIT_LINE_BYTES) => {
            Err(error(&format_args!("it is longer than {MAX_SUBMIT_LINE_BYTES} bytes")))
        }
        Ok(_) => Ok(Some(line.trim_end_matches('\n').into())),
        Err(cause) => Err(error(&cause)),
    }
}
