//! Slurm's commands. Each is a thin module: `drover_slurm` reads and writes the text.

mod prompt;
mod sacct;
mod sacctmgr;
mod salloc;
mod sattach;
mod sbatch;
mod sbcast;
mod scancel;
mod scontrol;
mod scrontab;
mod sdiag;
mod sinfo;
mod sprio;
mod squeue;
mod sreport;
mod srun;
mod sshare;
mod sstat;
mod strigger;
mod structured;
mod submission;

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use drover_slurm::{Failure, messages};
use drover_wire::ClientError;
pub use drover_wire::users;

pub struct Command {
    pub name: &'static str,
    main: fn(&[OsString]) -> Result<(), Failure>,
}

pub const COMMANDS: &[Command] = &[
    Command { name: "sacct", main: sacct::main },
    Command { name: "sacctmgr", main: sacctmgr::main },
    Command { name: "salloc", main: salloc::main },
    Command { name: "sattach", main: sattach::main },
    Command { name: "sbatch", main: sbatch::main },
    Command { name: "sbcast", main: sbcast::main },
    Command { name: "scancel", main: scancel::main },
    Command { name: "scontrol", main: scontrol::main },
    Command { name: "scrontab", main: scrontab::main },
    Command { name: "sdiag", main: sdiag::main },
    Command { name: "sinfo", main: sinfo::main },
    Command { name: "sprio", main: sprio::main },
    Command { name: "squeue", main: squeue::main },
    Command { name: "sreport", main: sreport::main },
    Command { name: "srun", main: srun::main },
    Command { name: "sshare", main: sshare::main },
    Command { name: "sstat", main: sstat::main },
    Command { name: "strigger", main: strigger::main },
];

pub fn find(name: &OsStr) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.name == name)
}

impl Command {
    pub fn run(&self, arguments: &[OsString]) -> ExitCode {
        match (self.main)(arguments) {
            Ok(()) => ExitCode::SUCCESS,
            Err(failure) => {
                warn(&failure.stderr);
                ExitCode::from(failure.code)
            }
        }
    }
}

/// Writes to stdout. Unlike `print!` it does not panic when the reader has gone, as `head` does.
pub fn print(text: impl AsRef<[u8]>) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()).map_err(output_failure)
}

fn output_failure(error: std::io::Error) -> Failure {
    match error.kind() {
        ErrorKind::BrokenPipe => Failure::silent(141),
        _ => Failure::error(1, "drover", format_args!("cannot write the output: {error}")),
    }
}

/// Writes whole lines to stderr, where a failure has nowhere to be reported.
pub fn warn(lines: &str) {
    let _ = std::io::stderr().write_all(&srun::terminal::with_line_ends(lines.as_bytes()));
}

/// A failed call as Slurm words it, after `prefix`, with Drover's advice. Tools match these words
/// to tell an outage from a job that is gone.
pub fn call_failure(prefix: &str, error: &ClientError) -> Failure {
    let (message, advice) = match error {
        ClientError::Refused(refusal) => return messages::failure(prefix, refusal),
        ClientError::Unreachable { .. } => (
            "Unable to contact slurm controller (connect failure)",
            format!("{error}; start it with `drover up`, or set DROVER_DIR"),
        ),
        ClientError::TimedOut => ("Socket timed out on send/recv operation", error.to_string()),
        ClientError::Protocol(_) => ("Unexpected message received", error.to_string()),
    };
    Failure::new(1, format_args!("{prefix}{message}")).hint(advice)
}
