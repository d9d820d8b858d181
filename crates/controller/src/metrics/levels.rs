//! The gauges of `/metrics`, which are read from a snapshot at each scrape.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use drover_engine::Snapshot;
use drover_model::{JobState, NodeView, Payer, Timestamp};
use drover_slurm::display::{Condition, NodeState, Occupancy, state_name};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{Labels, PREFIX, add, labels};
use crate::hub::Hub;

fn put(registry: &mut Registry, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
    let family = add(registry, name, help, Family::<Labels, Gauge<f64, AtomicU64>>::default());
    values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
}

fn put_one(registry: &mut Registry, name: &str, help: &str, value: f64) {
    add(registry, name, help, Gauge::<f64, AtomicU64>::default()).set(value);
}

pub fn read(hub: &Hub) -> Registry {
    let (mut registry, snapshot, now) = (Registry::with_prefix(PREFIX), hub.snapshot(), drover_wire::now());
    let r = &mut registry;
    let about = labels([("cluster", &snapshot.config().name), ("version", env!("CARGO_PKG_VERSION"))]);
    put(r, "build_info", "The cluster's name and the controller's version", [(about, 1.0)]);
    put_one(r, "start_time_seconds", "When this controller began to lead", hub.started.seconds() as f64);
    put_one(
        r,
        "commands_in_hand",
        "Commands that wait for the engine or the store",
        hub.commands_in_hand() as f64,
    );
    put_one(
        r,
        "store_writable",
        "1 unless changes are being refused",
        u8::from(hub.store_fault.borrow().is_none()).into(),
    );
    queue(r, &snapshot, now);
    nodes(r, &snapshot.nodes());
    spend(r, &snapshot, now);
    registry
}

fn queue(r: &mut Registry, snapshot: &Snapshot, now: Timestamp) {
    let (mut counts, mut oldest) = (BTreeMap::new(), BTreeMap::new());
    for partition in &snapshot.config().partitions {
        counts.extend([JobState::Pending, JobState::Running].map(|state| ((&partition.name, state), 0)));
        oldest.insert(&partition.name, now);
    }
    for job in snapshot.jobs().filter(|job| !job.has_ended()) {
        let Some(partition) = job.run().map(|run| &run.partition).or(job.request.partitions.first()) else {
            continue;
        };
        *counts.entry((partition, job.state())).or_default() += u64::from(job.task_count());
        if let Some(eligible) = job.eligible.filter(|_| job.is_pending() && job.hold.is_none()) {
            oldest.entry(partition).and_modify(|since| *since = eligible.min(*since));
        }
    }
    let counts = counts.into_iter().map(|((partition, state), count)| {
        (
            labels([("partition", partition.as_str()), ("state", &state_name(state).to_lowercase())]),
            count as f64,
        )
    });
    put(r, "jobs", "Jobs and array tasks that have not ended, each in its first partition", counts);
    let waits = oldest
        .into_iter()
        .map(|(name, since)| (labels([("partition", name.as_str())]), now.since(since).as_secs_f64()));
    put(r, "longest_wait_seconds", "Of the jobs that wait and are free to run", waits);
}

fn nodes(r: &mut Registry, all: &[NodeView]) {
    let mut pools = BTreeMap::<&str, Vec<&NodeView>>::new();
    all.iter().for_each(|view| {
        pools.entry(view.node.pool.as_ref().map_or("", |it| it.as_str())).or_default().push(view)
    });
    let counts = pools.iter().flat_map(|(pool, nodes)| {
        let conditions = Vec::from_iter(nodes.iter().map(|view| NodeState::of(view).condition()));
        Condition::ALL.map(|condition| {
            let count = conditions.iter().filter(|it| **it == condition).count();
            (labels([("pool", pool), ("state", condition.name())]), count as f64)
        })
    });
    put(r, "nodes", "Nodes by pool and state; static nodes have no pool", counts);
    let fills =
        Vec::from_iter(pools.iter().map(|(pool, nodes)| (*pool, Occupancy::of(nodes.iter().copied()))));
    for (index, (name, unit)) in [("cpus", 1), ("gpus", 1), ("memory_bytes", 1 << 20)].into_iter().enumerate()
    {
        let values = fills.iter().flat_map(|(pool, it)| {
            let fill = [it.cpus, it.gpus, it.memory][index];
            [("allocated", fill.used), ("idle", fill.up.saturating_sub(fill.used))].map(|(state, count)| {
                (labels([("pool", pool), ("state", state)]), count as f64 * f64::from(unit))
            })
        });
        put(r, name, "On the nodes that are up", values);
    }
}

fn spend(r: &mut Registry, snapshot: &Snapshot, now: Timestamp) {
    let fleet = snapshot.fleet(now);
    put_one(r, "spend_month_dollars", "On instances, so far this month by UTC", fleet.spent.known.dollars());
    put_one(
        r,
        "spend_hourly_dollars",
        "For an hour of the instances that exist",
        fleet.hourly.known.dollars(),
    );
    let payer = |payer: &Payer| match payer {
        Payer::Cluster => labels([("payer", "cluster"), ("name", "")]),
        Payer::User(name) => labels([("payer", "user"), ("name", name)]),
        Payer::Account(name) => labels([("payer", "account"), ("name", name)]),
    };
    put(
        r,
        "budget_dollars",
        "Each monthly budget",
        fleet.budgets.iter().map(|it| (payer(&it.payer), it.limit.dollars())),
    );
    put(
        r,
        "budget_spent_dollars",
        "What has been spent of it",
        fleet.budgets.iter().map(|it| (payer(&it.payer), it.spent.dollars())),
    );
    put_one(
        r,
        "stray_instances",
        "Instances that back no node, and are being ended",
        fleet.strays.len() as f64,
    );
    put_one(r, "cloud_troubles", "Kinds of call to the cloud that are failing", fleet.troubles.len() as f64);
}
