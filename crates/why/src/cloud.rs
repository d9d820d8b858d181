//! The cloud's part in a job's wait or a node's state.

use std::collections::BTreeSet;

use drover_model::{
    BootPhase, CloudCall, FleetView, Instance, InstanceRecord, JobView, NodeView, Period, Phase, PoolName,
    Power, Timestamp, Wait,
};
use drover_slurm::display::{self, Clock};

use crate::words;

/// The most refusals that are spelt out, which are the latest.
const MAX_SETBACKS: usize = 10;

/// What has gone wrong with launches in the pools that a job waits for.
pub fn of_job(view: &JobView, nodes: &[NodeView], fleet: &FleetView, clock: &Clock) -> Vec<String> {
    let job = &view.job;
    let is_awaited = |node: &&NodeView| match (&job.phase, &view.wait) {
        (Phase::Configuring(_), _) => node.jobs.contains(&job.id) && !node.responding,
        (_, Some(Wait::Resources | Wait::Priority(_) | Wait::NodesUnavailable(_) | Wait::Launch(_))) => {
            node.partitions.iter().any(|name| job.request.partitions.contains(name))
        }
        _ => false,
    };
    let pools = nodes.iter().filter(is_awaited).filter_map(|view| view.node.pool.as_ref()).collect();
    let mut lines = Vec::new();
    if let Some(Wait::Launch(setbacks)) = &view.wait {
        lines.extend(latest(setbacks.iter().map(|setback| words::setback(setback, clock)).collect()));
    }
    // A job that waits its turn has no use for refusals that bar nothing now.
    let with_past = !job.is_pending();
    lines.extend(of_pools(&pools, fleet, clock, lines.is_empty(), with_past));
    let is_launching = view.booting.iter().any(|(phase, _)| *phase == BootPhase::Launching);
    if is_launching || job.is_pending() && !pools.is_empty() {
        lines.extend(trouble(fleet, CloudCall::Launch, clock));
    }
    lines
}

fn latest(mut lines: Vec<String>) -> Vec<String> {
    if let Some(earlier @ 1..) = lines.len().checked_sub(MAX_SETBACKS) {
        lines.splice(
            ..earlier,
            [format!("`drover status` lists {}.", display::counted(earlier, "earlier refusal"))],
        );
    }
    lines
}

fn of_pools(
    names: &BTreeSet<&PoolName>,
    fleet: &FleetView,
    clock: &Clock,
    with_setbacks: bool,
    with_past: bool,
) -> Vec<String> {
    let (pools, holds) = (fleet.pools.iter().filter(|it| names.contains(&it.name)), |retry_at| {
        with_past || retry_at > clock.now
    });
    let setbacks =
        pools.clone().flat_map(|pool| &pool.setbacks).filter(|it| with_setbacks && holds(it.retry_at));
    let mut lines = latest(setbacks.map(|setback| words::setback(setback, clock)).collect());
    for pool in pools {
        let failure = pool.boot_failure.iter().filter(|failure| holds(failure.retry_at));
        lines.extend(failure.map(|failure| words::boot_failure(&pool.name, failure, clock)));
    }
    lines
}

fn trouble(fleet: &FleetView, call: CloudCall, clock: &Clock) -> Option<String> {
    fleet.troubles.iter().find(|trouble| trouble.call == call).map(|trouble| words::trouble(trouble, clock))
}

/// A node's instance, whatever keeps it from starting or ending, and what became of the one before.
pub fn of_node(
    view: &NodeView,
    last: Option<&InstanceRecord>,
    fleet: &FleetView,
    clock: &Clock,
) -> Vec<String> {
    let (node, mut lines) = (&view.node, Vec::new());
    if let Some(instance) = node.power.instance() {
        let verb = if instance.id.is_some() { "has" } else { "has asked for" };
        lines.push(format!("It {verb} {}, {}.", words::instance(instance), price(instance, clock.now)));
        lines.extend(boot_times(instance, matches!(node.power, Power::Booting(_)).then_some(clock.now)));
        lines.extend(
            instance.is_reclaimed.then(|| "The cloud has given notice that it is taking it back.".into()),
        );
        lines.extend(instance.failure.iter().map(|cause| format!("It failed: {}", words::quoted(cause))));
    }
    match &node.power {
        Power::Off => lines.extend(of_pools(&node.pool.iter().collect(), fleet, clock, true, false)),
        Power::Booting(instance) if instance.id.is_none() => {
            lines.extend(trouble(fleet, CloudCall::Launch, clock))
        }
        Power::Stopping(_) => lines.extend(
            [CloudCall::Terminate, CloudCall::List]
                .into_iter()
                .filter_map(|call| trouble(fleet, call, clock)),
        ),
        Power::Static | Power::Booting(_) | Power::Up(_) => {}
    }
    lines.extend(last.and_then(|record| ending(&record.instance, record.ended?, clock).into()));
    lines
}

fn price(instance: &Instance, until: Timestamp) -> String {
    match (instance.price, instance.bill(Period::up_to(until))) {
        (Some(price), Some(bill)) => format!("at {} an hour: {bill} so far", display::price(price)),
        _ => "whose price is unknown".into(),
    }
}

/// `booting_until` is when its last phase was cut short, or now if it goes on. Otherwise that phase is left out.
fn boot_times(instance: &Instance, booting_until: Option<Timestamp>) -> Option<String> {
    let (last, since) = instance.phase();
    let mut times = instance.boot_times(booting_until.unwrap_or(since));
    times.retain(|(phase, _)| *phase != last || booting_until.is_some());
    let times =
        Vec::from_iter(times.into_iter().map(|(phase, time)| format!("{} {phase}", words::span(time))));
    (!times.is_empty()).then(|| format!("Boot: {}.", times.join(", ")))
}

fn ending(instance: &Instance, ended: Timestamp, clock: &Clock) -> String {
    let bill =
        instance.bill(Period::up_to(ended)).map(|bill| format!(", and cost {bill}")).unwrap_or_default();
    let mut lines = vec![format!(
        "Before, it had {}, which ended at {}{bill}.",
        words::instance(instance),
        clock.timestamp(ended)
    )];
    lines.push(match (&instance.failure, instance.phase().0) {
        _ if instance.is_reclaimed => "The cloud took it back.".into(),
        (Some(cause), BootPhase::Ready) => format!("It failed: {}", words::quoted(cause)),
        (Some(cause), _) => format!("It failed to boot: {}", words::quoted(cause)),
        (None, _) => "It was no longer wanted.".into(),
    });
    lines.extend(boot_times(instance, Some(ended)));
    lines.join("\n  ")
}
