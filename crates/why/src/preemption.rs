//! What preemption has to do with a job.

use drover_model::accounting::PreemptMode;
use drover_model::{Job, JobId, Preempted, Run, Timestamp};
use drover_slurm::display::{self, Clock};

/// The most victims that are named.
const MAX_VICTIMS: usize = 10;

/// For a job that has been chosen to give way, and has not yet ended.
pub fn victim(job: &Job, run: &Run, preempted: &Preempted, clock: &Clock) -> Vec<String> {
    let (id, nodes) = (display::job_id(job), display::node_list(run.node_names()));
    let (by, at) = (preempted.by, clock.timestamp(preempted.at));
    let Some(ends) = preempted.ends() else {
        return vec![
            format!("Job {id} has been suspended since {at}, when job {by} preempted it on {nodes}."),
            "It keeps its memory and devices, and resumes by itself once its CPUs are free.".into(),
        ];
    };
    let fate = match preempted.mode {
        PreemptMode::Requeue if job.batch.is_some() && job.request.requeue != Some(false) => "requeued",
        _ => "ended",
    };
    vec![
        format!("Job {id} is running on {nodes}, but job {by} preempted it at {at}."),
        format!("Its grace time runs out at {}, and it is then {fate}.", clock.timestamp(ends)),
    ]
}

/// The reason for the wait, and what would change it.
pub fn preempting(victims: &[JobId], due: Timestamp, clock: &Clock) -> (String, String) {
    let named = Vec::from_iter(victims.iter().take(MAX_VICTIMS).map(JobId::to_string)).join(", ");
    let reason = match victims.len() {
        0 => "room has been made for it on a node that is out of touch".into(),
        _ if victims.contains(&JobId::HIDDEN) => "other users' work is giving way to it".into(),
        1 => format!("job {named} is giving way to it"),
        2..=MAX_VICTIMS => format!("jobs {named} are giving way to it"),
        count => format!("jobs {named} and {} more are giving way to it", count - MAX_VICTIMS),
    };
    let grace = (due > clock.now).then(|| format!("The grace time runs out at {}. ", clock.timestamp(due)));
    (reason, grace.unwrap_or_default() + "The room is kept for it, and it starts once that is clear.")
}

pub fn exempt(job: JobId, until: Timestamp, clock: &Clock) -> (String, String) {
    let job = if job == JobId::HIDDEN { "another user's job".into() } else { format!("job {job}") };
    (
        format!("the nodes that it needs are busy, and {job} has not yet run for its PreemptExemptTime"),
        format!("It can preempt that job at {}.", clock.timestamp(until)),
    )
}
