//! The commands' parsers as the API uses them, and their failures as faults.

use drover_model::Refusal;
use drover_slurm::Failure;
use drover_slurm::display::Clock;
use drover_slurm::messages::codes;
use drover_slurm::scontrol::{Command, Surroundings};
use drover_wire::ClientError;
use jiff::tz::TimeZone;

use crate::{Call, Fault};

/// The longest description that is made of a command's lines, which may quote a value whole.
const MAX_DESCRIPTION_CHARS: usize = 1000;

/// `scontrol update` with these `KEY=VALUE` words.
pub fn scontrol_update(call: &Call, mut words: Vec<String>) -> Result<Option<Command>, Fault> {
    words.insert(0, "update".into());
    let clock = &Clock::new(call.now, TimeZone::UTC, None);
    Command::parse(&words, &Surroundings { clock, uid: &|_| None, is_group: &|_| false }).map_err(fault)
}

/// What a command would have printed, with the number of any of Slurm's errors that it names.
pub fn fault(failure: Failure) -> Fault {
    let lines = sentences(&failure.stderr);
    let code = lines.iter().find_map(|line| {
        let line = line.split(" for job ").next()?;
        codes::worded(line.rsplit(": ").next()?)
    });
    let description = String::from_iter(lines.join("; ").chars().take(MAX_DESCRIPTION_CHARS));
    match code {
        Some(code) => Fault::new(422, code, description),
        None => Fault::invalid(description),
    }
}

/// A command's lines, less the marks that they start with.
pub fn sentences(stderr: &str) -> Vec<&str> {
    const MARKS: [&str; 6] = ["sbatch: ", "scontrol: ", "drover: hint: ", "error: ", "fatal: ", "warning: "];
    let bare = |line| MARKS.iter().fold(line, |line: &str, mark| line.strip_prefix(mark).unwrap_or(line));
    stderr.lines().map(bare).collect()
}

/// For the operations where Slurm answers a caller who lacks the right with `Invalid user id`.
pub fn wrong_user(error: ClientError) -> Fault {
    match error {
        ClientError::Refused(Refusal::AccessDenied | Refusal::NotOwner) => {
            Fault::worded(403, "Invalid user id", "only an administrator may do this")
        }
        other => other.into(),
    }
}

/// What the site's `job_submit.lua` said of the last request.
pub fn remarks(call: &Call) -> String {
    Vec::from_iter(call.client.remarks()).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commands_failure_keeps_slurms_number_and_the_advice() {
        let read = |line| {
            let fault = fault(Failure::new(1, line).hint("mend it"));
            (fault.status, fault.number, fault.description)
        };
        let refused = "Batch job submission failed: Job dependency problem";
        assert_eq!(read(format!("sbatch: error: {refused}")), (422, 2038, format!("{refused}; mend it")));
        assert_eq!(read("Invalid license specification for job 7".into()).1, 2048);
        assert_eq!(read("sbatch: fatal: no".into()), (422, 9000, "no; mend it".into()));
    }
}
