//! The keys of the lines that describe nodes and partitions.

use super::why::*;
use super::{Key, inert, refused, set, works};
use crate::conf::nodes::{NodeDraft, NodeSetDraft, count};
use crate::conf::partitions::{PartitionDraft, STATES, time_limit};
use crate::conf::policy;
use crate::conf::power_saving::{idle_limit, timeout};
use crate::conf::priority::{MAX_JOB_FACTOR, tres_weights};
use crate::conf::value::{
    default_cpus, default_megabytes, gres, label, labels, limit, megabytes, number, number_within, one_of,
    yes_or_no,
};

#[rustfmt::skip]
pub static NODE: &[Key<NodeDraft>] = &[
    works("NodeHostname", "the host name of each node, where it differs",
        |d, v| set(&mut d.host_names, Ok(Some(v.into())))),
    inert("NodeAddr", NETWORK),
    inert("BcastAddr", NETWORK),
    inert("Port", NETWORK),
    works("CPUs", "the CPU count; measured if the line gives no count or layout",
        |d, v| set(&mut d.cpus, count(v))),
    works("Procs", "another name for CPUs", |d, v| set(&mut d.cpus, count(v))),
    works("Boards", "multiplies SocketsPerBoard", |d, v| set(&mut d.boards, count(v))),
    works("Sockets", "sockets in all", |d, v| d.sockets(v, false)),
    works("SocketsPerBoard", "sockets on each board", |d, v| d.sockets(v, true)),
    works("CoresPerSocket", "cores in each socket", |d, v| set(&mut d.cores_per_socket, count(v))),
    works("ThreadsPerCore", "CPUs in each core", |d, v| set(&mut d.threads_per_core, count(v))),
    works("RealMemory", "the most megabytes to offer; measured if left out", NodeDraft::memory),
    works("TmpDisk", "megabytes of scratch space; measured if left out",
        |d, v| set(&mut d.hardware.tmp_disk, megabytes(v).map(Some))),
    works("Gres", "generic resources, as NAME[:TYPE]:COUNT; shards are dealt evenly among the GPUs", |d, v| set(&mut d.hardware.gres, gres(v))),
    works("Features", "what --constraint may ask for", |d, v| set(&mut d.features, labels(v))),
    works("Feature", "another name for Features", |d, v| set(&mut d.features, labels(v))),
    works("Weight", "lighter nodes are used first",
        |d, v| set(&mut d.weight, limit(v).map(|weight| Some(weight.unwrap_or(u32::MAX - 1))))),
    works("CoreSpecCount", "cores that jobs do not get", |d, v| set(&mut d.system.cores, number(v))),
    works("MemSpecLimit", "megabytes that jobs do not get", |d, v| set(&mut d.system.memory, megabytes(v))),
    works("State", STATE, NodeDraft::state),
    works("Reason", REASON, NodeDraft::reason),
    refused("CpuBind", BINDING),
    refused("CpuSpecList", "it is not built yet; use CoreSpecCount"),
    refused("RestrictedCoresPerGPU", BINDING).or("0"),
];

const STATE: &str = "UNKNOWN, DOWN, DRAIN, FUTURE, or on a NodeName line CLOUD; FAIL and FAILING drain";
const REASON: &str = "why the nodes are out of service";

pub static DOWN_NODES: &[Key<NodeDraft>] =
    &[works("State", STATE, NodeDraft::state), works("Reason", REASON, NodeDraft::reason)];

#[rustfmt::skip]
pub static NODE_SET: &[Key<NodeSetDraft>] = &[
    works("Nodes", "the nodes of the set", |d, v| set(&mut d.nodes, Ok(v.into()))),
    works("Feature", "adds every node with this feature",
        |d, v| set(&mut d.feature, label(v).map(|feature| Some(feature.into())))),
];

#[rustfmt::skip]
pub static PARTITION: &[Key<PartitionDraft>] = &[
    works("Nodes", "a host list, which may hold node sets or ALL", |d, v| set(&mut d.nodes, Ok(v.into()))),
    works("Default", "it takes jobs that name no partition",
        |d, v| set(&mut d.partition.is_default, yes_or_no(v))),
    works("State", "UP, DOWN, DRAIN or INACTIVE", |d, v| set(&mut d.partition.state, one_of(v, STATES))),
    works("MaxTime", "the longest time limit", |d, v| set(&mut d.partition.max_time, time_limit(v))),
    works("DefaultTime", "the time limit of a job that names none", PartitionDraft::default_time),
    works("MinNodes", "the fewest nodes in a job", |d, v| set(&mut d.partition.min_nodes, number(v))),
    works("MaxNodes", "the most nodes in a job", |d, v| set(&mut d.partition.max_nodes, limit(v))),
    works("MaxCPUsPerNode", "the most CPUs of one node that its jobs may hold together",
        |d, v| set(&mut d.partition.max_cpus_per_node, limit(v))),
    works("QOS", "a QOS whose limits govern its jobs", |d, v| set(&mut d.partition.qos, policy::partition_qos(v))),
    works("AllocNodes", "the hosts that it takes jobs from",
        |d, v| set(&mut d.partition.access.submit_hosts, policy::submit_hosts(v))),
    works("DisableRootJobs", IN_PLACE, |d, v| set(&mut d.partition.access.bars_root, yes_or_no(v).map(Some))),
    works("AllowGroups", "the Unix groups that may use and see it",
        |d, v| set(&mut d.partition.access.groups, policy::groups(v))),
    works("AllowAccounts", "the accounts that may use it, with those beneath them",
        |d, v| set(&mut d.partition.access.accounts.allowed, policy::allowed(v))),
    works("DenyAccounts", "the accounts that may not, unless AllowAccounts is set",
        |d, v| set(&mut d.partition.access.accounts.denied, policy::denied(v))),
    works("AllowQos", "the QOS that may use it", |d, v| set(&mut d.partition.access.qos.allowed, policy::allowed(v))),
    works("DenyQos", "the QOS that may not, unless AllowQos is set",
        |d, v| set(&mut d.partition.access.qos.denied, policy::denied(v))),
    works("DefCpuPerGPU", IN_PLACE, |d, v| set(&mut d.partition.gpu_defaults.cpus, default_cpus(v))),
    works("DefMemPerGPU", IN_PLACE, |d, v| set(&mut d.partition.gpu_defaults.memory, default_megabytes(v))),
    works("DefMemPerCPU", IN_PLACE, |d, v| d.default_memory.per_cpu(v)),
    works("DefMemPerNode", IN_PLACE, |d, v| d.default_memory.per_node(v)),
    works("MaxMemPerCPU", IN_PLACE, |d, v| d.max_memory.per_cpu(v)),
    works("MaxMemPerNode", IN_PLACE, |d, v| d.max_memory.per_node(v)),
    works("OverSubscribe", "NO or EXCLUSIVE; YES and FORCE are refused", PartitionDraft::oversubscribe),
    works("Shared", "an older name for OverSubscribe", PartitionDraft::oversubscribe),
    works("ExclusiveUser", "a node runs one user's jobs at a time",
        |d, v| set(&mut d.partition.exclusive_user, yes_or_no(v))),
    works("PriorityTier", "jobs in a higher tier are considered first",
        |d, v| set(&mut d.partition.priority_tier, number_within(v, 0, 65_533))),
    works("Priority", "an older key that sets both PriorityTier and PriorityJobFactor",
        |d, v| number_within(v, 0, 65_533).map(|it| (d.partition.priority_tier, d.partition.job_factor) = (it, it))),
    works("PriorityJobFactor", "what its jobs gain in priority, beside those of other partitions",
        |d, v| set(&mut d.partition.job_factor, number_within(v, 0, MAX_JOB_FACTOR))),
    works("TRESBillingWeights", "what a job is charged for each resource; without it, 1 for each CPU",
        |d, v| set(&mut d.partition.billing_weights, tres_weights(v, false))),
    works("Hidden", "sinfo and squeue leave it out unless asked",
        |d, v| set(&mut d.partition.hidden, yes_or_no(v))),
    works("RootOnly", "only root may submit to it", |d, v| set(&mut d.partition.root_only, yes_or_no(v))),
    works("ReqResv", "it takes only jobs that name a reservation",
        |d, v| set(&mut d.partition.needs_reservation, yes_or_no(v))),
    works("PowerDownOnIdle", "a node that has run one of its jobs powers down when it is next idle",
        |d, v| set(&mut d.partition.power.down_on_idle, yes_or_no(v))),
    works("ResumeTimeout", LONGEST, |d, v| set(&mut d.partition.power.resume_timeout, timeout(v).map(Some))),
    works("SuspendTime", LONGEST, |d, v| set(&mut d.partition.power.suspend_time, idle_limit(v).map(Some))),
    works("SuspendTimeout", LONGEST, |d, v| set(&mut d.partition.power.suspend_timeout, timeout(v).map(Some))),
    works("GraceTime", "seconds that its jobs run on once they are told of their preemption",
        |d, v| set(&mut d.partition.preemption.grace_time, crate::conf::settings::seconds(v))),
    refused("Alternate", LATER),
    refused("CpuBind", BINDING),
    works("ExclusiveTopo", "each job has its blocks to itself", |d, v| set(&mut d.partition.exclusive_block, yes_or_no(v))),
    refused("LLN", PLACEMENT).or("no"),
    refused("MaxCPUsPerSocket", LATER).or("UNLIMITED"),
    refused("OverTimeLimit", "it is not built yet for one partition; set it for the cluster"),
    works("PreemptMode", "what becomes of its jobs when they are preempted",
        |d, v| set(&mut d.partition.preemption.mode, crate::conf::preemption::partition_mode(v))),
    refused("SelectTypeParameters", "it is not built yet for one partition; set it for the cluster"),
];

const LONGEST: &str = "in place of the cluster's setting; a node takes the longest among its partitions";
const IN_PLACE: &str = "in place of the cluster's setting";
