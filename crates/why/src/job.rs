//! What a job is doing, and why.

use std::collections::BTreeSet;

use drover_model::{
    Canceller, Ending, Exit, FleetView, Hold, Job, JobView, NodeName, NodeView, Outcome, Period, Phase, Wait,
};
use drover_slurm::display::{self, Clock};
use drover_slurm::job_env::{Stream, file_name};
use drover_slurm::messages::{
    barrier_advice, barrier_remedy, breach_advice, misfit_advice, partition_limit_advice,
};

use crate::words;

/// The most nodes whose states are spelt out for one job.
const MAX_NODES: usize = 5;

pub fn explain(view: &JobView, nodes: &[NodeView], fleet: Option<&FleetView>, clock: &Clock) -> String {
    let job = &view.job;
    let cloud = fleet.into_iter().flat_map(|fleet| super::cloud::of_job(view, nodes, fleet, clock));
    let id = display::job_id(job);
    let mut lines = match (&job.phase, &view.wait) {
        (Phase::Pending, wait) => {
            let (reason, remedy) = explain_wait(job, wait.as_ref().unwrap_or(&Wait::Resources), clock);
            let mut lines = vec![format!("Job {id} is waiting: {reason}.")];
            if let Some(Wait::NodesUnavailable(names)) = wait {
                lines.extend(node_states(names.iter(), nodes, clock));
            }
            lines.extend(cloud);
            // Preemption does not wait for time limits.
            let by_limits = !matches!(wait, Some(Wait::Preempting { .. } | Wait::Exempt { .. }));
            lines.extend(view.forecast.iter().filter(|_| by_limits).map(|forecast| {
                let (start, nodes) = (clock.timestamp(forecast.start), display::node_list(&forecast.nodes));
                if nodes.is_empty() {
                    return format!(
                        "It could start at {start}, which is too far ahead for nodes to be kept for it."
                    );
                }
                format!("It should start by {start} on {nodes}, going by the time limits of the jobs ahead.")
            }));
            lines.push(remedy);
            lines
        }
        (Phase::Configuring(run), _) if run.duties.awaits_controller_prolog() => vec![format!(
            "Job {id} has had its nodes since {}, and starts when the controller's prolog (PrologSlurmctld) has ended.",
            clock.timestamp(run.started)
        )],
        (Phase::Configuring(run), _) => {
            let late = nodes.iter().filter(|view| !view.responding || view.node.cycle.reboot.is_some());
            let late = BTreeSet::from_iter(late.map(|view| &view.node.name));
            let mut lines = vec![format!("Job {id} has its nodes, and starts when they have booted.")];
            lines.extend(node_states(
                run.node_names().into_iter().filter(|name| late.contains(name)),
                nodes,
                clock,
            ));
            if view.booting.iter().map(|(_, names)| names.len()).sum::<usize>() > MAX_NODES {
                let phase = |(phase, names): &(_, Vec<_>)| format!("{} {phase}", display::node_list(names));
                lines.push(format!("In all: {}.", Vec::from_iter(view.booting.iter().map(phase)).join("; ")));
            }
            lines.extend(cloud);
            lines
        }
        (Phase::Running(run), _) if let Some(preempted) = &run.preempted => {
            super::preemption::victim(job, run, preempted, clock)
        }
        (Phase::Running(run), _) if let Some(since) = run.suspended_since => vec![
            format!("Job {id} has been suspended since {}.", clock.timestamp(since)),
            format!("An administrator can let it go on with `scontrol resume {}`.", job.id),
        ],
        (Phase::Running(run), _) => {
            let (nodes, since) = (display::node_list(run.node_names()), clock.timestamp(run.started));
            let limit =
                run.expires().map(|at| format!("Its time limit runs out at {}.", clock.timestamp(at)));
            [format!("Job {id} has been running on {nodes} since {since}.")]
                .into_iter()
                .chain(limit)
                .chain(super::reservation::cutoff(run, clock))
                .collect()
        }
        (Phase::Completing(_, ending), _) => {
            let held = nodes.iter().filter(|view| view.jobs.contains(&job.id)).map(|view| &view.node.name);
            let next = if ending.requeue.is_some() { ", and then it goes back to the queue" } else { "" };
            let held = display::node_list(held);
            vec![
                format!("Job {id} {}.", explain_ending(job, ending, clock)),
                match view.steps.iter().find_map(|step| step.duty) {
                    Some(_) => format!("It waits for the site's prolog or epilog to end on {held}{next}."),
                    None => format!("Its processes on {held} are being ended{next}."),
                },
            ]
        }
        (Phase::Ended(_, ending), _) => [format!("Job {id} {}.", explain_ending(job, ending, clock))]
            .into_iter()
            .chain(remedy(job, ending))
            .collect(),
    };
    let ended_by_it = job.ending().is_some_and(|ending| matches!(ending.outcome, Outcome::OutOfMemory(_)));
    if let Some(memory) = job.run().and_then(|run| run.out_of_memory).filter(|_| !ended_by_it) {
        lines.push(format!(
            "One of its steps ran out of memory: it was given {} and reached {}.",
            memory.limit, memory.peak
        ));
    }
    if let Some(failure) = job.run().and_then(|run| run.duties.failure.as_ref()) {
        lines.push(format!("A node was drained because {failure}."));
    }
    if let Some(duties) = job.run().map(|run| &run.duties) {
        lines.extend(duties.controller_failure().map(|failure| format!("It could not start: {failure}.")));
        if job.ending().is_some() && (duties.awaits_controller_prolog() || duties.awaits_controller_epilog())
        {
            let key = if duties.awaits_controller_prolog() { "PrologSlurmctld" } else { "EpilogSlurmctld" };
            lines.push(format!("It stays in the queue until the controller has run {key}."));
        }
    }
    match job.cost(Period::up_to(job.ending().map_or(clock.now, |ending| ending.at))) {
        Some(cost) if job.ending().is_some() => lines.push(format!("Its cost was {}.", display::cost(cost))),
        Some(cost) => lines.push(format!("Its cost so far is {}.", display::cost(cost))),
        None => {}
    }
    if let Some(previous) = &job.previous {
        lines.push(format!(
            "This is attempt {}. The one before {}.",
            u64::from(job.attempt.0) + 1,
            explain_ending(job, previous, clock)
        ));
    }
    super::paragraph(&lines)
}

fn node_states<'a>(
    names: impl Iterator<Item = &'a NodeName>,
    nodes: &[NodeView],
    clock: &Clock,
) -> Vec<String> {
    let views = names.filter_map(|name| nodes.iter().find(|view| view.node.name == *name));
    views.take(MAX_NODES).map(|view| super::node::state(view, clock)).collect()
}

/// The reason, and what would change it.
fn explain_wait(job: &Job, wait: &Wait, clock: &Clock) -> (String, String) {
    let id = job.id;
    let partitions = display::comma_list(&job.request.partitions);
    let update = |change: &str| format!("`scontrol update JobId={id} {change}`");
    let elsewhere = format!("{} moves it to another partition.", update("Partition=NAME"));
    let smaller = "Asking for less time or fewer resources may let it fill a gap sooner.".to_owned();
    match wait {
        Wait::Held(hold) => {
            let (reason, who) = match hold {
                Hold::User => ("it is held", "Its owner"),
                Hold::Admin => ("an administrator has held it", "An administrator"),
                Hold::Requeued | Hold::SpecialExit => ("it was requeued and held", "Its owner"),
                Hold::PrologFailed => ("a node's prolog failed, so it was requeued and held", "Its owner"),
                Hold::ReservationGone => {
                    ("its reservation ended while it waited, so it was held", "Its owner")
                }
            };
            (reason.into(), format!("{who} can let it run with `scontrol release {id}`."))
        }
        Wait::Dependency => (
            format!("it depends on {}", display::dependencies(&job.dependencies)),
            format!("{} lets it run without waiting.", update("Dependency=")),
        ),
        Wait::DependencyNeverSatisfied => (
            format!(
                "a job that it depends on has ended the wrong way: {}",
                display::dependencies(&job.dependencies)
            ),
            format!(
                "It will never start by itself: {} lets it run, and `scancel {id}` removes it.",
                update("Dependency=")
            ),
        ),
        Wait::BeginTime(at) => (
            format!("it may not begin before {}", clock.timestamp(*at)),
            format!("{} lets it run now.", update("StartTime=now")),
        ),
        Wait::ArrayThrottle(most) => (
            format!("its array already has {most} running, which is its limit"),
            format!("`scontrol update JobId={} ArrayTaskThrottle=N` changes the limit.", job.family()),
        ),
        Wait::Resources => {
            (format!("it is first in line in {partitions}, and the nodes that it needs are busy"), smaller)
        }
        Wait::Priority(drover_model::JobId::HIDDEN) => {
            (format!("it is in line in {partitions}, where another user's job is first"), smaller)
        }
        Wait::Priority(first) => {
            (format!("it is in line in {partitions}, where job {first} is first"), smaller)
        }
        Wait::Preempting { victims, due } => super::preemption::preempting(victims, *due, clock),
        Wait::Exempt { job, until } => super::preemption::exempt(*job, *until, clock),
        Wait::Extra { met_by, of } => (
            format!(
                "its --extra filter, {}, is met by {met_by} of the {of} nodes in {partitions}, which is not enough",
                display::plain(job.request.resources.extra.as_deref().unwrap_or_default())
            ),
            format!(
                "It can start once enough nodes' Extra meets it. {} changes the filter.",
                update("Extra=FILTER")
            ),
        ),
        Wait::Switches(most) => (
            format!(
                "it holds out until {} for nodes under at most {most} of the leaf switches",
                clock.timestamp_or(job.holds_out_until(), "later")
            ),
            format!("{} lets it take any nodes now.", update("Switches=0")),
        ),
        Wait::Licenses(name) => (
            format!("too few {name} licences are free"),
            format!("`squeue -t R -L {name}` shows the jobs that hold them."),
        ),
        Wait::NodesUnavailable(names) => (
            format!("it needs {}, which cannot take jobs now", display::node_list(names)),
            "It starts when they are back in service; `drover why NODE` says more.".into(),
        ),
        Wait::PartitionDown | Wait::PartitionInactive => {
            (format!("partition {partitions} is not starting jobs"), elsewhere)
        }
        Wait::Launch(_) => (
            "the cloud has refused the machines that it needs".into(),
            format!("It keeps its place in line. {elsewhere}"),
        ),
        Wait::Budget(budget) => (
            format!(
                "the budget of {} is spent ({} this month), so it may have no cloud node",
                words::payer(&budget.payer),
                words::budget_use(budget)
            ),
            format!(
                "The budget renews at {}. An administrator can raise it with `drover apply`.",
                clock.timestamp(budget.renews)
            ),
        ),
        Wait::Policy(barrier) => (barrier_advice(barrier), barrier_remedy(barrier, update)),
        Wait::Reservation(wait) => super::reservation::explain(job, wait, clock),
        Wait::PartitionRemoved => (format!("partition {partitions} has been removed"), elsewhere),
        Wait::PartitionLimit(limit) => (
            partition_limit_advice(*limit),
            format!("{} can change its TimeLimit, NumNodes or Partition.", update("...")),
        ),
        Wait::Misfit(misfit) => (
            format!("it no longer fits: {}", misfit_advice(misfit)),
            format!(
                "{} can lower what it asks for (such as MinMemoryNode) or change its Partition.",
                update("...")
            ),
        ),
    }
}

fn explain_ending(job: &Job, ending: &Ending, clock: &Clock) -> String {
    let at = clock.timestamp(ending.at);
    match (&ending.outcome, ending.exit) {
        (Outcome::Completed, _) => format!("completed at {at}"),
        (Outcome::Failed, _) if let Some(reason) = job.run().and_then(|run| run.unrunnable.as_ref()) => {
            format!("could not be started at {at}: {reason}")
        }
        (Outcome::Failed, Exit::Code(code)) => format!("failed at {at} with exit code {code}"),
        (Outcome::Failed, Exit::Signal(signal)) => {
            format!("was killed at {at} by signal {signal} ({})", display::signal_description(signal))
        }
        (Outcome::LaunchFailed(reason), _) => format!("could not be started at {at}: {reason}"),
        (Outcome::Cancelled(Canceller::User(uid)), _) if *uid == job.owner.uid => {
            format!("was cancelled by its owner at {at}")
        }
        (Outcome::Cancelled(Canceller::User(uid)), _) => {
            format!("was cancelled by an administrator (uid {uid}) at {at}")
        }
        (Outcome::Cancelled(Canceller::Dependency), _) => {
            format!(
                "was cancelled at {at}, since its dependency could never be met: {}",
                display::dependencies(&job.dependencies)
            )
        }
        (Outcome::Cancelled(Canceller::ClientLeft), _) => {
            format!("was cancelled at {at}, when the command that was waiting for it gave up or died")
        }
        (Outcome::OutOfMemory(memory), _) => {
            format!("ran out of memory at {at}: it was given {} and reached {}", memory.limit, memory.peak)
        }
        (Outcome::Timeout, _) if let Some(breach) = job.run().and_then(|run| run.exhausted.as_ref()) => {
            format!("was ended at {at} by a limit: {}", breach_advice(breach))
        }
        (Outcome::Timeout, _) if let Some(name) = super::reservation::that_ended(job, ending) => {
            format!("was ended at {at}, when its reservation {name} ran out")
        }
        (Outcome::Timeout, _) => {
            format!("ran out of time at {at}, after {}", display::time_limit(job.time_limit()))
        }
        (Outcome::Deadline, _) => {
            format!("was ended at {at}, when it could no longer finish by its deadline")
        }
        (Outcome::NodeFailed { node, cause }, _) => {
            format!("lost node {node} at {at}: {}", display::plain(cause))
        }
        (Outcome::Resized, _) => format!("gave up nodes at {at}"),
        (Outcome::Preempted { by }, _) => format!("was preempted at {at}, to make room for job {by}"),
        (Outcome::Requeued, _) => format!("was requeued at {at}"),
    }
}

fn remedy(job: &Job, ending: &Ending) -> Option<String> {
    match ending.outcome {
        Outcome::Failed if job.run().is_some_and(|run| run.unrunnable.is_some()) => {
            Some("The interpreter on that line must be on the node, where the job's owner can run it.".into())
        }
        Outcome::Failed if job.batch.is_some() => {
            Some(format!("Its errors went to {}.", file_name(job, Stream::Error, None)))
        }
        Outcome::OutOfMemory(_) => Some("Submit it again with a larger --mem.".into()),
        Outcome::Timeout if job.run().is_some_and(|run| run.exhausted.is_some()) => None,
        Outcome::Preempted { .. } => Some(
            "Submit it again. Where PreemptMode is REQUEUE, a batch job with --requeue runs again by itself."
                .into(),
        ),
        Outcome::Timeout if super::reservation::that_ended(job, ending).is_some() => None,
        Outcome::Timeout => Some("Submit it again with a longer --time.".into()),
        Outcome::NodeFailed { .. } => {
            Some("A batch job submitted with --requeue would have run again.".into())
        }
        _ => None,
    }
}
