//! The state and the exit code of a job or a step.

use drover_model::{Exit, JobState};
use drover_slurm::{display, values};

use crate::shape::{Fields, Number, Record};

/// The first `BASE_STATES` exclude each other, and the rest are added to one of them.
#[rustfmt::skip]
pub const STATES: [&str; 27] = [
    "PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED",
    "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "LAUNCH_FAILED", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT",
    "RESIZING", "CONFIGURING", "COMPLETING", "STOPPED", "RECONFIG_FAIL", "POWER_UP_NODE", "REVOKED",
    "REQUEUE_FED", "RESV_DEL_HOLD", "SIGNALING", "STAGE_OUT",
];
const BASE_STATES: usize = 12;

/// Slurm records a run that was requeued or resized with the flag alone, which reads as pending too.
pub fn state_words(state: JobState) -> impl Iterator<Item = &'static str> {
    let name = display::state_name(state);
    STATES[BASE_STATES..].contains(&name).then_some("PENDING").into_iter().chain([name])
}

/// `None` if it never reported.
pub struct ExitCode(pub Option<Exit>);

impl ExitCode {
    fn code(&self) -> Option<u32> {
        if let Some(Exit::Code(code)) = self.0 { Some(code.into()) } else { None }
    }

    fn signal(&self) -> Option<u16> {
        if let Some(Exit::Signal(signal)) = self.0 { Some(signal.into()) } else { None }
    }
}

impl Record for ExitCode {
    const NAME: &'static str = "process_exit_code_verbose";

    fn fields(f: &mut Fields<Self>) {
        let all = ["INVALID", "PENDING", "SUCCESS", "ERROR", "SIGNALED", "CORE_DUMPED"];
        f.flags("status", "How it ended", &all, |it| match it.0 {
            None => ["PENDING"],
            Some(Exit::Code(0)) => ["SUCCESS"],
            Some(Exit::Code(_)) => ["ERROR"],
            Some(Exit::Signal(_)) => ["SIGNALED"],
        });
        f.put("return_code", "The code that it exited with", |it| Number::or_unset(it.code()));
        f.put("signal/id", "The signal that ended it", |it| Number::or_unset(it.signal().map(u32::from)));
        f.maybe("signal/name", "Its name", |it| Some(values::signal_name(it.signal()?.into())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_comes_with_a_base_state() {
        let words = |state| Vec::from_iter(state_words(state));
        assert_eq!(words(JobState::OutOfMemory), ["OUT_OF_MEMORY"]);
        assert_eq!(words(JobState::Requeued), ["PENDING", "REQUEUED"]);
    }
}
