//! The names of job states, both ways.

use drover_model::JobState;

/// Every state that Slurm knows, in its own order: long name, short name, and Drover's if it has it.
pub const JOB_STATES: [(&str, &str, Option<JobState>); 24] = [
    ("PENDING", "PD", Some(JobState::Pending)),
    ("RUNNING", "R", Some(JobState::Running)),
    ("SUSPENDED", "S", Some(JobState::Suspended)),
    ("COMPLETED", "CD", Some(JobState::Completed)),
    ("CANCELLED", "CA", Some(JobState::Cancelled)),
    ("FAILED", "F", Some(JobState::Failed)),
    ("TIMEOUT", "TO", Some(JobState::Timeout)),
    ("NODE_FAIL", "NF", Some(JobState::NodeFail)),
    ("PREEMPTED", "PR", Some(JobState::Preempted)),
    ("BOOT_FAIL", "BF", None),
    ("DEADLINE", "DL", Some(JobState::Deadline)),
    ("OUT_OF_MEMORY", "OOM", Some(JobState::OutOfMemory)),
    ("COMPLETING", "CG", Some(JobState::Completing)),
    ("CONFIGURING", "CF", Some(JobState::Configuring)),
    ("RESIZING", "RS", Some(JobState::Resizing)),
    ("RESV_DEL_HOLD", "RD", Some(JobState::ReservationHold)),
    ("REQUEUED", "RQ", Some(JobState::Requeued)),
    ("REQUEUE_FED", "RF", None),
    ("REQUEUE_HOLD", "RH", None),
    ("REVOKED", "RV", None),
    ("SIGNALING", "SI", None),
    ("SPECIAL_EXIT", "SE", Some(JobState::SpecialExit)),
    ("STAGE_OUT", "SO", None),
    ("STOPPED", "ST", Some(JobState::Stopped)),
];

fn names(state: JobState) -> (&'static str, &'static str) {
    let row = JOB_STATES.iter().find(|(.., known)| *known == Some(state));
    row.map_or(("UNKNOWN", "?"), |(long, short, _)| (long, short))
}

/// `PENDING`
pub fn state_name(state: JobState) -> &'static str {
    names(state).0
}

/// `PD`
pub fn short_state_name(state: JobState) -> &'static str {
    names(state).1
}

/// A name that is not one of Slurm's job states.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Invalid job state specified: {0}")]
pub struct UnknownState(pub String);

/// A long or short name in any case. `None` is a state that Slurm has and no job here is ever in.
pub fn parse_state(name: &str) -> Result<Option<JobState>, UnknownState> {
    let row = JOB_STATES
        .iter()
        .find(|(long, short, _)| name.eq_ignore_ascii_case(long) || name.eq_ignore_ascii_case(short));
    row.map(|(.., state)| *state).ok_or_else(|| UnknownState(name.into()))
}

/// Names between commas. The result may be empty, which matches no job.
pub fn parse_states(list: &str) -> Result<Vec<JobState>, UnknownState> {
    list.split(',').filter(|name| !name.is_empty()).filter_map(|name| parse_state(name).transpose()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_are_read_in_either_form_and_any_case() {
        assert_eq!(parse_states("pd,Running,,bf"), Ok(vec![JobState::Pending, JobState::Running]));
        assert_eq!(parse_states("revoked"), Ok(vec![]));
        assert_eq!(parse_states("r,pend"), Err(UnknownState("pend".into())));
        assert_eq!(names(JobState::NodeFail), ("NODE_FAIL", "NF"));
    }
}
