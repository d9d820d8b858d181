//! A blueprint's `partitions`.

use std::collections::{BTreeSet, HashSet};

use drover_model::limits::MAX_HOSTS;
use drover_model::{NodeName, Partition, Pool, StaticNode};
use drover_slurm::conf::value::one_of;
use drover_slurm::conf::{Findings, PARTITION_STATES};

use super::scalar::{boolean, number, time_limit};
use super::tree::{Field, Record};
use super::{named, nodes, references, settings};

/// The partition of the static nodes, where the file names none.
const MAIN: &str = "main";

/// For a file that has no `partitions`.
pub fn implied(pools: &[Pool], nodes: Option<&[StaticNode]>) -> Vec<Partition> {
    let own = |pool: &Pool| Partition {
        pools: vec![pool.name.clone()],
        ..Partition::new(pool.name.as_str().into())
    };
    let mut partitions: Vec<_> = pools.iter().map(own).collect();
    if let Some(nodes) = nodes {
        let main =
            partitions.iter().position(|partition| partition.name.as_str() == MAIN).unwrap_or_else(|| {
                partitions.push(Partition::new(MAIN.into()));
                partitions.len() - 1
            });
        partitions[main].nodes = nodes.iter().map(|node| node.name.clone()).collect();
    }
    partitions.iter_mut().take(1).for_each(|first| first.is_default = true);
    partitions
}

pub fn read(
    field: Field,
    pools: Option<&[Pool]>,
    nodes: &[StaticNode],
    findings: &mut Findings,
) -> Vec<Partition> {
    let pool_names = pools.map(|pools| pools.iter().map(|pool| pool.name.as_str()).collect());
    let node_names = nodes.iter().map(|node| &node.name).collect();
    let entries = named(field, findings).unwrap_or_default();
    let mut default = None;
    let mut partitions = Vec::new();
    for entry in &entries {
        partitions.extend(entry.record(findings, |record| {
            let partition =
                partition(entry.key, entries.len() == 1, pool_names.as_ref(), &node_names, record);
            if partition.is_default
                && let Some(other) = default.replace(entry.key)
            {
                record.problem("default", format!("`{other}` is already the default partition; keep one"));
            }
            partition
        }));
    }
    if default.is_none() {
        findings.note(field.place, "no partition has `default: true`, so every job must name one");
    }
    let used: HashSet<_> = partitions.iter().flat_map(|partition| &partition.pools).collect();
    for pool in pools.into_iter().flatten().filter(|pool| !used.contains(&pool.name)) {
        findings.note(field.place, format!("pool `{}` is in no partition, so no job can use it", pool.name));
    }
    partitions
}

fn partition(
    name: &str,
    is_default: bool,
    pools: Option<&BTreeSet<&str>>,
    nodes: &HashSet<&NodeName>,
    record: &mut Record,
) -> Partition {
    let mut partition = Partition { is_default, ..Partition::new(name.into()) };
    let members = nodes::members(record, nodes);
    let has_no_pools = pools.is_some_and(BTreeSet::is_empty);
    if has_no_pools && record.field("pools").is_some() {
        record.problem("pools", "the file has no `pools`");
    } else if has_no_pools && members.is_none() {
        record.required("nodes", "\"n[1-4]\"");
    } else if members.is_none() || record.field("pools").is_some() {
        partition.pools = references(record, "pools", "pool", pools);
    }
    partition.nodes = members.unwrap_or_default();
    record.set("default", &mut partition.is_default, boolean);
    record.set("state", &mut partition.state, |text| one_of(text, PARTITION_STATES));
    record.set("max_time", &mut partition.max_time, time_limit);
    partition.default_time = record.get("default_time", time_limit);
    record.set("min_nodes", &mut partition.min_nodes, number(0, MAX_HOSTS as u32));
    partition.max_nodes = record.get("max_nodes", number(1, MAX_HOSTS as u32));
    super::policy::partition(record, &mut partition);
    (partition.default_memory, partition.max_memory) = settings::memory_policy(record);
    partition.gpu_defaults = settings::gpu_defaults(record);
    record.set("exclusive", &mut partition.exclusive, boolean);
    record.set("exclusive_user", &mut partition.exclusive_user, boolean);
    record.set("exclusive_block", &mut partition.exclusive_block, boolean);
    partition.preemption = super::preemption::partition(record);
    record.set("priority_tier", &mut partition.priority_tier, number(0, 65_533));
    record.set("job_factor", &mut partition.job_factor, number(0, 65_533));
    partition.billing_weights = super::priority::resource_weights(record, "billing_weights", false);
    record.set("hidden", &mut partition.hidden, boolean);
    record.set("root_only", &mut partition.root_only, boolean);
    record.set("needs_reservation", &mut partition.needs_reservation, boolean);
    if partition.default_time.is_some_and(|default| default > partition.max_time) {
        record.problem("default_time", "`default_time` is over `max_time`");
    }
    if partition.max_nodes.is_some_and(|most| most < partition.min_nodes) {
        record.problem("min_nodes", "`min_nodes` is over `max_nodes`");
    }
    partition
}
