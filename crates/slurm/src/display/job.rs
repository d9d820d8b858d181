//! Facts about a job that several commands print alike.

use drover_model::{
    Component, Exit, Job, JobState, JobView, NodeName, Outcome, Phase, Run, Share, Sharing, Timestamp, Wait,
};

/// Slurm reports whatever ran out of memory as ended by this signal.
pub const OUT_OF_MEMORY_EXIT: Exit = Exit::Signal(125);

/// The exit that `squeue` and `scontrol` show.
pub fn job_exit(job: &Job) -> Exit {
    job.ending().map_or(Exit::SUCCESS, |ending| match ending.outcome {
        Outcome::OutOfMemory(_) => OUT_OF_MEMORY_EXIT,
        _ => job.run().and_then(|run| run.stopped_exit).unwrap_or(ending.exit),
    })
}

/// Zero while it is held or suspended.
pub fn priority(view: &JobView, partition: Option<&drover_model::PartitionName>) -> u32 {
    if view.job.state() == JobState::Suspended { 0 } else { view.priority(partition) }
}

/// Its nodes; while it completes, only those where it still has processes.
pub fn busy_nodes(view: &JobView) -> Vec<&NodeName> {
    let mut nodes = view.job.run().map(|run| run.node_names()).unwrap_or_default();
    if matches!(view.job.phase, Phase::Completing(..)) && !view.steps.is_empty() {
        let shares = view.steps.iter().flat_map(|step| &step.shares).filter(|share| !share.done);
        let busy: std::collections::HashSet<_> = shares.map(|share| &share.node).collect();
        nodes.retain(|node| busy.contains(node));
    }
    nodes
}

/// How many nodes it has or needs, and the most that it would take where Slurm gives that.
pub fn node_range(view: &JobView) -> (u32, Option<u32>) {
    use Wait::{ArrayThrottle, BeginTime, Dependency, DependencyNeverSatisfied};
    let (job, estimate) = (&view.job, view.job.estimate.nodes);
    match (job.run(), &job.request.resources.nodes, &view.wait) {
        (Some(_), ..) => (busy_nodes(view).len() as u32, None),
        (None, Some(count), None) if count.min == count.max => (count.min, None),
        (None, None, _) if job.previous.is_some() => (estimate, None),
        (None, Some(count), _) => (count.min, Some(count.max)),
        (
            None,
            None,
            None | Some(ArrayThrottle(_) | BeginTime(_) | Dependency | DependencyNeverSatisfied),
        ) => (estimate, None),
        (None, None, Some(_)) => (estimate, Some(estimate)),
    }
}

/// The node whose loss ended this attempt, or the one before.
pub fn failed_node(job: &Job) -> Option<&NodeName> {
    job.ending().into_iter().chain(job.previous.as_deref()).find_map(|ending| match &ending.outcome {
        Outcome::NodeFailed { node, .. } => Some(node),
        _ => None,
    })
}

/// What it has of one node's generic resources, as in `gpu:a100:1(IDX:0)`.
pub fn granted_gres(share: &Share) -> String {
    super::comma_list(share.gres.iter().map(|grant| {
        let gres = super::gres(std::slice::from_ref(&grant.gres));
        if grant.devices.is_empty() { gres } else { format!("{gres}(IDX:{})", grant.devices) }
    }))
}

/// When each thing happened, or is expected to.
pub struct JobTimes {
    pub eligible: Option<Timestamp>,
    pub accrues: Option<Timestamp>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

impl JobTimes {
    pub fn of(view: &JobView, now: Timestamp) -> Self {
        let job = &view.job;
        let ended = job.ending().map(|ending| ending.at);
        let begin = job.request.begin.filter(|begin| *begin > now);
        let expected = view.forecast.as_ref().map(|forecast| forecast.start).or(begin);
        let start = job.run().map(|run| run.started).or(ended).or(expected);
        let expires = job.run().map_or_else(|| Some(start? + job.time_limit().duration()?), Run::expires);
        let accrues = view.accrues_since().or(begin.filter(|_| job.hold.is_none()));
        Self { eligible: job.eligible.or(begin), accrues, start, end: ended.or(expires) }
    }
}

/// How a step's ranks were dealt to its nodes. The batch step has no such thing.
pub fn step_distribution(step: &drover_model::Step) -> Option<&'static str> {
    use drover_model::Distribution::*;
    Some(match step.launcher.as_ref()?.request.resources.distribution {
        Some(Plane(_)) => "Plane",
        Some(Cyclic) => "Cyclic",
        None if step.tasks() as usize <= step.shares.len() => "Cyclic",
        Some(Arbitrary) => "Arbitrary",
        Some(Block | Packed) | None => "Block",
    })
}

/// The ports that a step has reserved, as in `12000-12003`.
pub fn step_ports(step: &drover_model::Step) -> Option<String> {
    let ports = &step.launcher.as_ref()?.ports;
    (!ports.is_empty()).then(|| ports.to_string())
}

/// The value of `OverSubscribe`.
pub fn sharing(job: &Job) -> &'static str {
    let asked = &job.request.resources;
    match asked.sharing {
        _ if asked.set_aside.is_some() || job.run().is_some_and(|run| run.exclusive) => "NO",
        Some(Sharing::Exclusive) => "NO",
        Some(Sharing::ExclusiveUser) => "USER",
        Some(Sharing::ExclusiveLabel) => "MCS",
        Some(Sharing::ExclusiveBlock) => "TOPO",
        Some(Sharing::Oversubscribe) => "YES",
        None => "OK",
    }
}

/// The ids of all the components: `7-9`.
pub fn component_ids(part: Component) -> String {
    format!("{}-{}", part.leader, part.ids().last().unwrap_or(part.leader))
}

/// What Drover knows of a job's failure that its state and reason leave out.
pub fn system_comment(job: &Job) -> Option<String> {
    if let Some(failure) = job.run().and_then(|run| run.duties.any_failure()) {
        return Some(failure.replace('\n', " "));
    }
    match &job.ending()?.outcome {
        Outcome::LaunchFailed(cause) => Some(cause.replace('\n', " ")),
        Outcome::OutOfMemory(memory) => {
            Some(format!("out of memory: the limit was {}, and the peak {}", memory.limit, memory.peak))
        }
        Outcome::NodeFailed { node, cause } => Some(format!("node {node} was lost: {}", super::plain(cause))),
        _ => job.run()?.unrunnable.clone(),
    }
}

/// The fewest CPUs that the job needs on a node.
pub fn min_cpus_per_node(job: &Job) -> u32 {
    let asked = &job.request.resources;
    let tasks = asked.tasks_per_node.filter(|_| !asked.overcommit).unwrap_or(1);
    asked.cpus_per_task.unwrap_or(1).saturating_mul(tasks).max(asked.min_cpus_per_node.unwrap_or(1))
}

/// When it was told that it must end for another job, or once it has ended, when it did.
pub fn preempt_time(job: &Job) -> Option<Timestamp> {
    let preempted = job.run()?.preempted.as_ref().filter(|it| it.ends().is_some())?;
    Some(job.ending().map_or(preempted.at, |ending| ending.at))
}

/// The most leaf switches that it asked for, and how long it waits for them.
pub fn switches(job: &Job) -> Option<(u32, std::time::Duration)> {
    let nearness = job.request.resources.nearness.as_ref()?;
    Some((nearness.switches?, nearness.switch_wait.unwrap_or_default()))
}

/// When it last gave up nodes.
pub fn resized(job: &Job) -> Option<Timestamp> {
    Some(job.run()?.resizes.last()?.at)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::StepNumber;

    use super::*;
    use crate::display::node_list;
    use crate::fixtures::{ended, running, step, view};

    #[test]
    fn a_completing_job_lists_the_nodes_that_it_is_still_on() {
        let mut job = ended(running(7, &["n1", "n2", "n3"]), Outcome::Timeout, Exit::SUCCESS);
        let mut tasks = step(&job, StepNumber::Numbered(0));
        tasks.shares[1].done = true;
        let Phase::Ended(Some(run), ending) = job.phase else { panic!("the job ran") };
        job.phase = Phase::Completing(run, ending);
        let view = JobView { steps: vec![Arc::new(tasks)], ..view(job) };
        assert_eq!(node_list(busy_nodes(&view)), "n[1,3]");
    }
}
