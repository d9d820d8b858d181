//! What accounting says of a job or a step, where that is more than a field of its record.

use drover_model::{
    Canceller, DEFAULT_ACCOUNT, DEFAULT_QOS, Distribution, Exit, Job, JobState, Outcome, Step, StepNumber,
    Timestamp, Uid, Wait,
};

use crate::display;
use crate::job_env::{self, Place, Stream};

/// The association of the user `root` with the account `root`.
pub const ROOT_ASSOCIATION: u32 = 2;
/// The id of `DEFAULT_QOS`.
pub const DEFAULT_QOS_ID: u32 = 1;

/// The reasons that a record can show.
pub const REASONS: [&str; 6] =
    ["None", "JobHeldUser", "JobHeldAdmin", "Dependency", "DependencyNeverSatisfied", "BeginTime"];
/// The flags that Slurm has for a job's record.
pub const FLAGS: [&str; 5] = ["SchedNotSet", "SchedSubmit", "SchedMain", "SchedBackfill", "StartReceived"];

/// When the job became free to start, or will if only its begin time stands in the way.
pub fn eligible(job: &Job) -> Option<Timestamp> {
    let started = job.run().map(|run| run.started);
    let begin = job.request.begin.filter(|_| job.hold.is_none() && job.dependencies.is_empty());
    job.eligible.or(started).or(begin)
}

pub fn account(job: &Job) -> String {
    job.request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT).to_lowercase()
}

/// Zero if the job has no association.
pub fn association(job: &Job) -> u32 {
    match job.standing.association {
        // Records from before there were accounts hold none.
        0 if job.owner.uid == Uid::ROOT && account(job) == DEFAULT_ACCOUNT => ROOT_ASSOCIATION,
        id => id,
    }
}

/// What keeps the job from being eligible, or did when it ended.
pub fn reason(job: &Job, now: Timestamp) -> String {
    let now = job.ending().map_or(now, |ending| ending.at);
    let wait = match (job.hold, job.request.begin) {
        _ if job.run().is_some() => None,
        (Some(hold), _) => Some(Wait::Held(hold)),
        _ if job.dependencies.can_never_be_met() => Some(Wait::DependencyNeverSatisfied),
        _ if !job.dependencies.is_empty() => Some(Wait::Dependency),
        (None, begin) => begin.filter(|begin| *begin > now).map(Wait::BeginTime),
    };
    wait.map_or_else(|| "None".into(), |wait| display::wait_reason(job, &wait).into())
}

pub fn flags(job: &Job) -> Vec<&'static str> {
    let scheduler = job.run().map(|run| match job.batch {
        _ if run.backfilled => "SchedBackfill",
        None if run.started.seconds() == job.submitted.seconds() => "SchedSubmit",
        _ => "SchedMain",
    });
    scheduler.into_iter().chain(["StartReceived"]).collect()
}

pub fn qos(job: &Job) -> &str {
    job.request.qos.as_deref().unwrap_or(DEFAULT_QOS)
}

/// Empty if the job named none.
pub fn requested_qos(job: &Job) -> String {
    match job.request.qos_choices.as_slice() {
        [] => job.request.qos.as_deref().filter(|_| !job.standing.has_default_qos).unwrap_or_default().into(),
        choices => display::comma_list(choices),
    }
}

/// The one that it ran in, or else those that it asks for.
pub fn partition(job: &Job) -> String {
    job.run().map_or_else(|| display::comma_list(&job.request.partitions), |run| run.partition.to_string())
}

pub fn node_list(job: &Job) -> String {
    job.run().map_or_else(|| "None assigned".into(), |run| display::node_list(run.node_names()))
}

pub fn failed_node(job: &Job) -> Option<&str> {
    match &job.ending()?.outcome {
        Outcome::NodeFailed { node, .. } => Some(node.as_str()),
        _ => None,
    }
}

/// One of a batch job's files, as a pattern or with its symbols filled in.
pub fn file(job: &Job, stream: Stream, is_expanded: bool) -> Option<String> {
    if job.batch.is_none() || stream == Stream::Error && job.request.files.error.is_none() {
        return None;
    }
    if !is_expanded {
        return Some(job_env::in_folder(&job.request.work_dir, job_env::file_pattern(job, stream)));
    }
    let host = job.run().and_then(|run| run.head()).map(|share| share.node.as_str());
    let place = host.map(|host| Place { step: StepNumber::Batch, host, node_index: 0, rank: 0 });
    Some(job_env::file_name(job, stream, place))
}

/// A state, and the user whose cancelling led to it.
pub type Fate = (JobState, Option<Uid>);

fn worded((state, canceller): Fate) -> String {
    canceller.map_or_else(|| display::state_name(state).into(), |uid| format!("CANCELLED by {uid}"))
}

pub fn job_fate(job: &Job) -> Fate {
    match job.ending().map(|ending| &ending.outcome) {
        Some(Outcome::Cancelled(Canceller::User(uid))) => (JobState::Cancelled, Some(*uid)),
        _ => (job.accounted_state(), None),
    }
}

pub fn job_state(job: &Job) -> String {
    worded(job_fate(job))
}

pub fn step_state(job: &Job, step: &Step) -> String {
    worded(step_fate(job, step))
}

/// A job that was stopped does not show the signal that stopped it; its steps do.
pub fn job_exit(job: &Job) -> Exit {
    job.ending().map_or(Exit::SUCCESS, |ending| match (&ending.outcome, ending.exit) {
        (Outcome::Cancelled(_) | Outcome::Timeout | Outcome::Preempted { .. }, _)
        | (Outcome::Requeued, Exit::Signal(_)) => Exit::SUCCESS,
        (Outcome::NodeFailed { .. } | Outcome::Deadline, _) => Exit::Code(1),
        (Outcome::LaunchFailed(_), _) => Exit::LAUNCH_FAILURE,
        (Outcome::OutOfMemory(_), _) => display::OUT_OF_MEMORY_EXIT,
        (Outcome::Completed | Outcome::Failed | Outcome::Requeued | Outcome::Resized, exit) => exit,
    })
}

/// A step that was stopped with its job shows only how its processes took it.
pub fn step_fate(job: &Job, step: &Step) -> Fate {
    let Some(ended) = &step.ended else {
        let state = Some(job.state()).filter(|state| *state == JobState::Suspended);
        return (state.unwrap_or(JobState::Running), None);
    };
    let with_job =
        job.ending().is_some_and(|ending| ending.outcome == ended.outcome && ending.at <= ended.at);
    let state = match (&ended.outcome, step.exit) {
        (Outcome::OutOfMemory(_), _) => JobState::OutOfMemory,
        (Outcome::Cancelled(Canceller::User(uid)), _) if !with_job => {
            return (JobState::Cancelled, Some(*uid));
        }
        (Outcome::Timeout, _) if !with_job => JobState::Timeout,
        (Outcome::NodeFailed { .. } | Outcome::LaunchFailed(_), _) | (_, Exit::Signal(_)) => {
            JobState::Cancelled
        }
        (Outcome::Failed, _) | (_, Exit::Code(1..)) => JobState::Failed,
        (_, Exit::Code(0)) => JobState::Completed,
    };
    (state, None)
}

/// `None` if the step went down with a node, and so never reported.
pub fn step_exit(step: &Step) -> Option<Exit> {
    match step.ended.as_ref().map(|ended| &ended.outcome) {
        None => Some(Exit::SUCCESS),
        Some(Outcome::NodeFailed { .. }) => None,
        Some(Outcome::LaunchFailed(_)) => Some(Exit::LAUNCH_FAILURE),
        Some(Outcome::OutOfMemory(_)) => Some(display::OUT_OF_MEMORY_EXIT),
        Some(_) => Some(step.exit),
    }
}

pub fn layout(job: &Job, step: &Step) -> &'static str {
    let Some(launcher) = &step.launcher else { return "Unknown" };
    match launcher.request.resources.distribution {
        Some(Distribution::Plane(_)) => "Plane",
        Some(Distribution::Cyclic) => "Cyclic",
        None if job.batch.is_some() && step.tasks() as usize <= step.shares.len() => "Cyclic",
        Some(Distribution::Arbitrary) => "Arbitrary",
        Some(Distribution::Block | Distribution::Packed) | None => "Block",
    }
}

#[cfg(test)]
mod tests {
    use drover_model::StepEnding;

    use super::*;
    use crate::fixtures::{ago, ended, running, step};

    #[test]
    fn a_job_and_its_script_show_the_same_ending_differently() {
        let cancelled = Outcome::Cancelled(Canceller::User(Uid(1)));
        let lost = Outcome::NodeFailed { node: "n1".into(), cause: "silent".into() };
        for (outcome, exit, expected) in [
            (Outcome::Completed, Exit::SUCCESS, "COMPLETED 0:0, COMPLETED 0:0"),
            (Outcome::Failed, Exit::Code(3), "FAILED 3:0, FAILED 3:0"),
            (Outcome::Failed, Exit::Signal(11), "FAILED 0:11, CANCELLED 0:11"),
            (Outcome::LaunchFailed("no folder".into()), Exit::Code(1), "FAILED 0:53, CANCELLED 0:53"),
            (cancelled.clone(), Exit::Signal(15), "CANCELLED by 1 0:0, CANCELLED 0:15"),
            (cancelled, Exit::Code(7), "CANCELLED by 1 0:0, FAILED 7:0"),
            (Outcome::Timeout, Exit::Signal(15), "TIMEOUT 0:0, CANCELLED 0:15"),
            (Outcome::Requeued, Exit::Signal(15), "REQUEUED 0:0, CANCELLED 0:15"),
            (lost, Exit::SUCCESS, "NODE_FAIL 1:0, CANCELLED "),
        ] {
            let job = ended(running(7, &["n1"]), outcome.clone(), exit);
            let ended = Some(StepEnding { outcome, at: ago(29) });
            let script = Step { exit, ended, ..step(&job, StepNumber::Batch) };
            let of_job = format!("{} {}", job_state(&job), display::exit_code(job_exit(&job)));
            let exit = step_exit(&script).map(display::exit_code).unwrap_or_default();
            assert_eq!(format!("{of_job}, {} {exit}", step_state(&job, &script)), expected);
        }
    }

    #[test]
    fn a_step_that_was_stopped_alone_says_why() {
        let job = running(7, &["n1"]);
        for (outcome, expected) in
            [(Outcome::Timeout, "TIMEOUT"), (Outcome::Cancelled(Canceller::User(Uid(0))), "CANCELLED by 0")]
        {
            let ended = Some(StepEnding { outcome, at: ago(29) });
            let step = Step { exit: Exit::Signal(9), ended, ..step(&job, StepNumber::Numbered(0)) };
            assert_eq!(step_state(&job, &step), expected);
        }
    }
}
