//! Standard input: commands, and the answers to questions.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsFd;

use drover_model::limits::MAX_SUBMIT_LINE_BYTES;
use drover_slurm::Failure;
use nix::poll::{PollFd, PollFlags, poll};

use crate::slurm::print;

/// How long a question waits for its answer.
const PATIENCE_SECONDS: u16 = 30;

/// It has a buffer of its own, so that it can tell whether an answer is already waiting.
pub struct Input(Option<BufReader<File>>);

impl Input {
    pub fn new() -> Self {
        Self(io::stdin().as_fd().try_clone_to_owned().ok().map(|it| BufReader::new(it.into())))
    }

    /// The next line, if there is one.
    pub fn line(&mut self) -> Result<Option<String>, Failure> {
        let error = |cause: &dyn std::fmt::Display| {
            Failure::error(1, "sacctmgr", format_args!("cannot read standard input: {cause}"))
        };
        let (Some(reader), mut line) = (&mut self.0, String::new()) else { return Ok(None) };
        match reader.take(MAX_SUBMIT_LINE_BYTES as u64).read_line(&mut line) {
            Ok(0) => Ok(None),
            Ok(MAX_SUBMIT_LINE_BYTES) => {
                Err(error(&format_args!("a line is longer than {MAX_SUBMIT_LINE_BYTES} bytes")))
            }
            Ok(_) => Ok(Some(line.trim_end_matches(['\r', '\n']).into())),
            Err(cause) => Err(error(&cause)),
        }
    }

    /// Silence, an empty line and the end of the input are each a no.
    pub fn confirms(&mut self, question: &str) -> Result<bool, Failure> {
        print(format!("{question} (You have {PATIENCE_SECONDS} seconds to decide)\n"))?;
        loop {
            print("(N/y): ")?;
            if !self.is_ready_in_time() {
                return print("timeout\n").map(|()| false);
            }
            let answer = self.line()?.unwrap_or_default();
            if !io::IsTerminal::is_terminal(&io::stdin()) {
                print("\n")?;
            }
            match answer.trim_start().chars().next() {
                Some('y' | 'Y') => return Ok(true),
                Some('n' | 'N') | None => return Ok(false),
                Some(_) => print("Y or N please\n")?,
            }
        }
    }

    fn is_ready_in_time(&self) -> bool {
        self.0.as_ref().filter(|reader| reader.buffer().is_empty()).is_none_or(|reader| {
            poll(&mut [PollFd::new(reader.get_ref().as_fd(), PollFlags::POLLIN)], PATIENCE_SECONDS * 1000)
                != Ok(0)
        })
    }
}
