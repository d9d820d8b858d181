//! A job's state, reason and flags, in the words of Slurm's data.

use drover_model::{Barrier, ClusterConfig, Hold, Job, JobState, JobView, Phase, Sharing, Wait};
use drover_slurm::display::{self, Clock};

use crate::Version;

/// What `squeue` prints as a state is often a flag, which here follows the state that it qualifies.
pub(super) fn state_words(job: &Job) -> impl Iterator<Item = &'static str> + use<> {
    use JobState::*;
    let state = job.state();
    let base = match state {
        Completing => match job.ending().filter(|ending| ending.requeue.is_none()) {
            Some(ending) if !matches!(ending.outcome.state(), Requeued | Resizing) => {
                Some(ending.outcome.state())
            }
            _ => Some(Pending),
        },
        SpecialExit | ReservationHold | Requeued => Some(Pending),
        Configuring | Stopped | Resizing => Some(Running),
        _ => None,
    };
    base.into_iter().chain([state]).map(display::state_name)
}

/// The reason's one word and, if `squeue` prints more than that, what it prints.
pub(super) fn reason(view: &JobView, clock: &Clock) -> (String, Option<String>) {
    let text = display::reason(view, clock).into_owned();
    let first = text.split([',', ':']).next().unwrap_or_default();
    let word = match (&view.wait, view.job.hold) {
        _ if !first.contains(' ') => first,
        (_, Some(Hold::ReservationGone)) => "ReservationDeleted",
        (_, Some(_)) => "JobHeldUser",
        (Some(Wait::Policy(barrier)), _) if matches!(**barrier, Barrier::QosBarred { .. }) => "QOSNotAllowed",
        (Some(Wait::Policy(_)), _) => "PartitionConfig",
        _ => "Resources",
    };
    (word.to_owned(), (word != text).then_some(text.clone()))
}

#[rustfmt::skip]
const FLAGS: [&str; 36] = [
    "KILL_INVALID_DEPENDENCY", "NO_KILL_INVALID_DEPENDENCY", "HAS_STATE_DIRECTORY", "TESTING_BACKFILL",
    "GRES_BINDING_ENFORCED", "TEST_NOW_ONLY", "SEND_JOB_ENVIRONMENT", "SPREAD_JOB", "PREFER_MINIMUM_NODE_COUNT",
    "JOB_KILL_HURRY", "SKIP_TRES_STRING_ACCOUNTING", "SIBLING_CLUSTER_UPDATE_ONLY", "HETEROGENEOUS_JOB",
    "EXACT_TASK_COUNT_REQUESTED", "EXACT_CPU_COUNT_REQUESTED", "TESTING_WHOLE_NODE_BACKFILL", "TOP_PRIORITY_JOB",
    "ACCRUE_COUNT_CLEARED", "GRES_BINDING_DISABLED", "JOB_WAS_RUNNING", "JOB_ACCRUE_TIME_RESET", "CRON_JOB",
    "EXACT_MEMORY_REQUESTED", "USING_DEFAULT_ACCOUNT", "USING_DEFAULT_PARTITION", "USING_DEFAULT_QOS",
    "USING_DEFAULT_WCKEY", "DEPENDENT", "MAGNETIC", "PARTITION_ASSIGNED", "BACKFILL_ATTEMPTED",
    "SCHEDULING_ATTEMPTED", "SAVE_BATCH_SCRIPT", "GRES_ONE_TASK_PER_SHARING", "GRES_MULTIPLE_TASKS_PER_SHARING",
    "GRES_ALLOW_TASK_SHARING",
];

/// The later versions lack the last four.
pub(crate) fn all_flags(version: Version) -> &'static [&'static str] {
    if version == Version::V40 { &FLAGS } else { &FLAGS[..FLAGS.len() - 4] }
}

pub(super) fn flags(job: &Job, config: &ClusterConfig) -> impl Iterator<Item = &'static str> + use<> {
    let (request, asked) = (&job.request, &job.request.resources);
    // The record does not say whether the default partition was named or filled in.
    let is_in_default =
        matches!(&request.partitions[..], [only] if config.partition(only).is_some_and(|it| it.is_default));
    let flags = [
        ("KILL_INVALID_DEPENDENCY", request.kill_on_invalid_dependency == Some(true)),
        ("NO_KILL_INVALID_DEPENDENCY", request.kill_on_invalid_dependency == Some(false)),
        ("GRES_BINDING_ENFORCED", asked.cpus_near_gpus == Some(true)),
        ("SPREAD_JOB", asked.spread),
        ("PREFER_MINIMUM_NODE_COUNT", asked.use_min_nodes),
        ("EXACT_TASK_COUNT_REQUESTED", asked.tasks.is_some()),
        ("EXACT_CPU_COUNT_REQUESTED", asked.cpus_per_task.is_some()),
        ("GRES_BINDING_DISABLED", asked.cpus_near_gpus == Some(false)),
        ("JOB_WAS_RUNNING", matches!(job.phase, Phase::Configuring(_) | Phase::Running(_))),
        ("CRON_JOB", request.cron.is_some()),
        (
            "EXACT_MEMORY_REQUESTED",
            asked.memory.is_some_and(|it| !matches!(it, drover_model::MemoryRequest::PerGpu(_))),
        ),
        ("USING_DEFAULT_ACCOUNT", request.account.is_none()),
        ("USING_DEFAULT_PARTITION", is_in_default),
        ("USING_DEFAULT_QOS", job.standing.has_default_qos),
        ("USING_DEFAULT_WCKEY", request.wckey.as_ref().is_none_or(|key| key.starts_with('*'))),
        ("DEPENDENT", job.is_pending() && !job.dependencies.is_empty()),
        ("PARTITION_ASSIGNED", is_in_default),
        ("BACKFILL_ATTEMPTED", job.run().is_some_and(|run| run.backfilled)),
    ];
    flags.into_iter().filter_map(|(word, is_set)| is_set.then_some(word))
}

/// With whom it shares nodes, unless it leaves that to the partition.
pub(super) fn sharing(job: &Job, config: &ClusterConfig) -> Option<Sharing> {
    let asked = &job.request.resources;
    let by_partition = || {
        job.request.partitions.first().and_then(|name| config.partition(name)).is_some_and(|it| it.exclusive)
    };
    let is_alone = asked.set_aside.is_some() || job.run().map_or_else(by_partition, |run| run.exclusive);
    if is_alone { Some(Sharing::Exclusive) } else { asked.sharing }
}
