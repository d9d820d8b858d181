//! Partitions.

use std::time::Duration;

use drover_model::{ClusterView, IdleLimit, MemoryRequest, NodeView, Partition, Private, Timestamp, Uid};
use drover_slurm::conf::NEVER;
use drover_slurm::display::{self, Tres, comma_list};

use super::allocation::SELECT_TYPES;
use super::query::{ListQuery, Show};
use super::wording::UNSET;
use crate::form::{Form, Inputs, excerpt};
use crate::shape::{Fields, Number, Record, minutes};
use crate::{Call, Fault, Version};

#[derive(Default)]
pub struct Partitions {
    partitions: Vec<PartitionInfo>,
    at: Option<Timestamp>,
}

pub(super) struct PartitionInfo {
    pub partition: Partition,
    nodes: String,
    total: Tres,
}

impl PartitionInfo {
    pub fn new(partition: &Partition, cluster: &ClusterView, nodes: &[NodeView]) -> Self {
        let (nodes, total) = display::partition_nodes(partition, nodes, &cluster.config.settings);
        Self { partition: partition.clone(), nodes, total }
    }
}

/// Those that `is_wanted`. Root and the controller's user always see the hidden ones.
pub fn list(
    call: &mut Call,
    with_hidden: bool,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Partitions, Fault> {
    let cluster = call.cluster()?;
    cluster.sight.require(Private::Partitions)?;
    let nodes = call.client.node_outlines()?;
    let sees_all = with_hidden || [Uid::ROOT, cluster.controller_user].contains(&call.caller.uid);
    let wanted = cluster
        .config
        .partitions
        .iter()
        .filter(|it| is_wanted(it.name.as_str()) && (sees_all || !cluster.hides(it)));
    let partitions = Vec::from_iter(wanted.map(|partition| PartitionInfo::new(partition, &cluster, &nodes)));
    if partitions.is_empty() {
        call.warn("No partitions to dump");
    }
    Ok(Partitions { partitions, at: Some(call.now) })
}

pub(super) fn get_all(call: &mut Call, asked: ListQuery, (): ()) -> Result<Partitions, Fault> {
    asked.since.require_change(call)?;
    list(call, asked.shows(Show::Hidden), |_| true)
}

#[derive(Default)]
pub(super) struct PartitionQuery {
    name: String,
    list: ListQuery,
}

impl Form for PartitionQuery {
    const NAME: &'static str = "partition_query";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("partition_name", "The partition", |it, name| it.name = name);
        f.flatten(|it| &mut it.list);
    }
}

pub(super) fn get_one(call: &mut Call, asked: PartitionQuery, (): ()) -> Result<Partitions, Fault> {
    asked.list.since.require_change(call)?;
    let mut found =
        list(call, asked.list.shows(Show::Hidden), |name| name.eq_ignore_ascii_case(&asked.name))?;
    keep_best(&mut found.partitions, |it| it.partition.name.as_str() == asked.name);
    if found.partitions.is_empty() {
        return Err(Fault::invalid(format_args!("Unable to find partition {}", excerpt(&asked.name))));
    }
    Ok(found)
}

/// Of those whose names match in any case, the one that matches exactly, or else the first.
pub(super) fn keep_best<T>(found: &mut Vec<T>, is_exact: impl Fn(&T) -> bool) {
    found.sort_by_key(|it| !is_exact(it));
    found.truncate(1);
}

impl Record for Partitions {
    const NAME: &'static str = "openapi_partition_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("partitions", "The partitions", |it| &it.partitions[..]);
        f.time("last_update", "When this was read", |it| it.at);
    }
}

/// The three forms of one setting. In the first, Slurm marks an amount for each CPU by setting the highest bit.
fn memory(
    f: &mut Fields<PartitionInfo>,
    [marked, per_cpu, per_node]: [&'static str; 3],
    get: fn(&Partition) -> Option<MemoryRequest>,
) {
    let amount = |it: &PartitionInfo| match get(&it.partition) {
        Some(MemoryRequest::PerCpu(amount)) => (true, amount.0),
        Some(MemoryRequest::PerNode(amount)) => (false, amount.0),
        Some(MemoryRequest::PerGpu(_)) | None => (false, 0),
    };
    f.put(marked, "MiB for each node or, less 2^63, for each CPU", |it| {
        let (is_per_cpu, amount) = amount(it);
        (amount | u64::from(is_per_cpu) << 63).cast_signed()
    });
    let only_if = |it, wanted| {
        Number::or_unset(Some(amount(it)).filter(|(kind, _)| *kind == wanted).map(|(_, amount)| amount))
    };
    f.put(per_cpu, "MiB for each CPU", |it| only_if(it, true));
    f.put(per_node, "MiB for each node, or 0", |it| only_if(it, false));
}

fn seconds(span: Option<Duration>) -> Number<u64> {
    match span {
        Some(NEVER) => Number::Infinite,
        span => Number::or_unset(span.map(|span| span.as_secs())),
    }
}

impl Record for PartitionInfo {
    const NAME: &'static str = "partition_info";

    fn fields(f: &mut Fields<Self>) {
        f.put("name", "Its name", |it| it.partition.name.as_str());
        f.flags(
            "partition/state",
            "Whether it takes and starts jobs",
            &["INACTIVE", "UNKNOWN", "UP", "DOWN", "DRAIN"],
            |it| [display::partition_state(it.partition.state)],
        );
        f.text("nodes/allowed_allocation", "The hosts that may submit to it", |it| {
            display::node_list(&it.partition.access.submit_hosts)
        });
        f.text("nodes/configured", "Its nodes", |it| &it.nodes);
        f.put("nodes/total", "How many nodes", |it| it.total.nodes);
        f.put("cpus/total", "How many CPUs", |it| it.total.cpus);
        f.text("tres/configured", "All that its nodes have", |it| &it.total);
        f.text("tres/billing_weights", "What each resource is charged at", |it| {
            &it.partition.billing_weights.text
        });
        f.text("accounts/allowed", "The only accounts that may use it", |it| {
            comma_list(&it.partition.access.accounts.allowed)
        });
        f.text("accounts/deny", "Accounts that may not", |it| {
            comma_list(&it.partition.access.accounts.denied)
        });
        f.text("groups/allowed", "The only groups that may use it", |it| {
            comma_list(&it.partition.access.groups)
        });
        f.text("qos/allowed", "The only QOS that may use it", |it| {
            comma_list(&it.partition.access.qos.allowed)
        });
        f.text("qos/deny", "QOS that may not", |it| comma_list(&it.partition.access.qos.denied));
        f.maybe("qos/assigned", "The QOS whose limits it has", |it| {
            Some(it.partition.qos.as_ref()?.as_str())
        });
        let paths = [
            "defaults/memory_per_cpu",
            "defaults/partition_memory_per_cpu",
            "defaults/partition_memory_per_node",
        ];
        memory(f, paths, |partition| partition.default_memory);
        f.put("defaults/time", "Minutes, for a job that names no limit", |it| {
            it.partition.default_time.map_or(UNSET, minutes)
        });
        f.text("defaults/job", "CPUs and memory for each GPU", |it| {
            display::gpu_defaults(it.partition.gpu_defaults)
        });
        let paths = [
            "maximums/memory_per_cpu",
            "maximums/partition_memory_per_cpu",
            "maximums/partition_memory_per_node",
        ];
        memory(f, paths, |partition| partition.max_memory);
        f.put("maximums/cpus_per_node", "The most that its jobs may use of a node", |it| {
            Number::or_infinite(it.partition.max_cpus_per_node)
        });
        f.put("maximums/nodes", "The most nodes for a job", |it| Number::or_infinite(it.partition.max_nodes));
        f.put("maximums/time", "The most minutes for a job", |it| minutes(it.partition.max_time));
        for path in ["maximums/shares", "maximums/oversubscribe/jobs"] {
            f.put(path, "0 if jobs get whole nodes, else 1", |it| u8::from(!it.partition.exclusive));
        }
        f.put("minimums/nodes", "The fewest nodes for a job", |it| it.partition.min_nodes);
        f.put("priority/job_factor", "Its part in jobs' priorities", |it| it.partition.job_factor);
        f.put("priority/tier", "Higher tiers are served first", |it| it.partition.priority_tier);
        f.put("grace_time", "The seconds that a preempted job gets", |it| {
            it.partition.preemption.grace_time.as_secs()
        });
        f.put("timeouts/resume", "The seconds that a node may take to start", |it| {
            seconds(it.partition.power.resume_timeout)
        });
        f.put("timeouts/suspend", "The seconds that it may take to stop", |it| {
            seconds(it.partition.power.suspend_timeout)
        });
        f.put("suspend_time", "The seconds that it idles first", |it| {
            seconds(
                it.partition
                    .power
                    .suspend_time
                    .map(|limit| if let IdleLimit::After(span) = limit { span } else { NEVER }),
            )
        });
        for path in ["alternate", "cluster", "node_sets"] {
            f.no_text(path);
        }
        f.unused("cpus/task_binding", 0);
        f.unused("maximums/cpus_per_socket", Number::<u32>::Infinite);
        f.unused("maximums/over_time_limit", UNSET);
        f.flags("maximums/oversubscribe/flags", "Not used", &["force"], |_| []);
        if f.version() >= Version::V41 {
            f.flags("select_type", "Not used", &SELECT_TYPES, |_| []);
        }
    }
}
