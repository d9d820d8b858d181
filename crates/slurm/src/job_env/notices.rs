//! The lines that a node writes among a job's own errors.

use std::fmt::Display;

use drover_model::{NodeName, OutOfMemory, Outcome, StepId, StepNumber};

use crate::display::Clock;

/// Tools search a job's output for these lines under the name of Slurm's daemon.
pub fn error_line(message: impl Display) -> String {
    format!("slurmstepd: error: {message}\n")
}

/// What a step that is ended early is told. Steps that merely outlast their job count as cancelled.
pub fn stop_line(step: StepId, node: &NodeName, cause: &Outcome, clock: &Clock) -> String {
    let subject = match step.number {
        StepNumber::Batch => format!("JOB {}", step.run.job),
        number => format!("STEP {}.{}", step.run.job, crate::display::step_number(number)),
    };
    let reason = match cause {
        Outcome::Timeout | Outcome::Deadline => " DUE TO TIME LIMIT",
        Outcome::Requeued => " DUE TO JOB REQUEUE",
        Outcome::Preempted { .. } => " DUE TO PREEMPTION",
        Outcome::NodeFailed { .. } => " DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS",
        Outcome::Cancelled(_)
        | Outcome::Completed
        | Outcome::Failed
        | Outcome::Resized
        | Outcome::OutOfMemory(_)
        | Outcome::LaunchFailed(_) => "",
    };
    let time = clock.standard(clock.now);
    error_line(format_args!("*** {subject} ON {node} CANCELLED AT {time}{reason} ***"))
}

/// What a step is told at its end, if some of its processes were killed for memory.
pub fn out_of_memory_lines(step: StepId, node: &NodeName, kills: u64, memory: OutOfMemory) -> String {
    let (job, number) = (step.run.job, crate::display::step_number(step.number));
    let events = if kills == 1 { "event" } else { "events" };
    let OutOfMemory { limit, peak } = memory;
    error_line(format_args!(
        "Detected {kills} oom_kill {events} in StepId={job}.{number}. Some of the step tasks have been OOM Killed."
    )) + &crate::Failure::hint_line(format_args!(
        "out of memory on {node}: the limit was {limit}, and the peak {peak}; ask for more with --mem"
    ))
}

#[cfg(test)]
mod tests {
    use drover_model::{Attempt, Canceller, JobId, RunId};

    use super::*;

    #[test]
    fn each_cause_is_worded_as_in_slurm() {
        let clock = crate::fixtures::clock();
        let run = RunId { job: JobId(7), attempt: Attempt(0) };
        for (number, cause, subject, reason) in [
            (StepNumber::Batch, Outcome::Cancelled(Canceller::ClientLeft), "JOB 7", ""),
            (StepNumber::Batch, Outcome::Timeout, "JOB 7", " DUE TO TIME LIMIT"),
            (StepNumber::Numbered(0), Outcome::Requeued, "STEP 7.0", " DUE TO JOB REQUEUE"),
        ] {
            assert_eq!(
                stop_line(StepId { run, number }, &"n1".into(), &cause, &clock),
                format!(
                    "slurmstepd: error: *** {subject} ON n1 CANCELLED AT 2025-06-11T12:00:00{reason} ***\n"
                )
            );
        }
    }
}
