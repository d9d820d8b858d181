//! The state of a job or a step.

use drover_model::JobState;
use drover_slurm::display;

use crate::states::JOB_STATES;

const BASE_STATES: usize = 12;

/// Slurm records a run that was requeued or resized with the flag alone, which reads as pending too.
pub fn state_words(state: JobState) -> impl Iterator<Item = &'static str> {
    let name = display::state_name(state);
    JOB_STATES[BASE_STATES..].contains(&name).then_some("PENDING").into_iter().chain([name])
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
