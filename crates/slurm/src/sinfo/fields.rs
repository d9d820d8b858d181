//! Every field of `sinfo`. One for a feature that Drover lacks has Slurm's value for when it is unused.

use drover_model::{PartitionState, TimeLimit};

use super::group::Group;
use crate::VERSION;
use crate::display::{self, NodeState};
use crate::listing::{Cell, Field};

type Getter = for<'a> fn(Group<'a>) -> Cell<'a>;

/// When nodes that differ in a field get lines of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Splits {
    Always,
    IfExact,
    /// The field is a list or a sum, or the same for every node.
    Never,
}

use Splits::{Always, IfExact, Never};

#[derive(Debug)]
pub struct Value {
    splits: Splits,
    pub(super) cell: Getter,
}

impl Value {
    pub(super) fn splits(&self, exact: bool) -> bool {
        self.splits == Always || self.splits == IfExact && exact
    }
}

const fn both(
    name: &'static str,
    letter: char,
    header: &'static str,
    splits: Splits,
    cell: Getter,
) -> Field<Value> {
    Field { name, letter: Some(letter), header, value: Value { splits, cell } }
}

const fn named(name: &'static str, header: &'static str, splits: Splits, cell: Getter) -> Field<Value> {
    Field { name, letter: None, header, value: Value { splits, cell } }
}

fn or_all<'a>(list: String) -> Cell<'a> {
    if list.is_empty() { Cell::text("all") } else { Cell::text(list) }
}

const NOT_KNOWN: Getter = |_| Cell::text("N/A");
const TIER: Getter = |row| Cell::number(row.partition.priority_tier);

fn availability(row: Group<'_>) -> Cell<'_> {
    Cell::text(match row.partition.state {
        PartitionState::Up => "up",
        PartitionState::Down => "down",
        PartitionState::Drain => "drain",
        PartitionState::Inactive => "inactive",
    })
}

fn limit<'a>(limit: TimeLimit) -> Cell<'a> {
    match limit.duration() {
        Some(span) => Cell::ranked(span.as_secs(), display::duration(span)),
        None => Cell::ranked(i64::MAX, "infinite"),
    }
}

/// Such as `2/1/0/3`, which sorts by its first count.
fn counts<'a>(counts: &[u64]) -> Cell<'a> {
    let text = counts.iter().map(u64::to_string).collect::<Vec<_>>().join("/");
    Cell::ranked(counts.first().copied().unwrap_or(0), text)
}

fn version(row: Group<'_>) -> Cell<'_> {
    Cell::text(if row.sample().is_some_and(|view| view.node.boot.is_some()) { VERSION } else { "N/A" })
}

#[rustfmt::skip]
pub static FIELDS: &[Field<Value>] = &[
    named("AllocMem", "ALLOCMEM", Always, |row| Cell::number(row.sample().map_or(0, |view| view.used_memory.0))),
    both("AllocNodes", 'S', "ALLOCNODES", Always, |row| or_all(display::node_list(&row.partition.access.submit_hosts))),
    both("Available", 'a', "AVAIL", Always, availability),
    both("Cluster", 'V', "CLUSTER", Never, NOT_KNOWN),
    named("Comment", "COMMENT", Always, |row| row.listed(|view| view.node.remarks.comment.clone())),
    both("Cores", 'Y', "CORES", IfExact, |row| row.least(|node| node.hardware.topology.cores_per_socket.into())),
    both("CPUs", 'c', "CPUS", IfExact, |row| row.least(|node| node.hardware.cpus().into())),
    both("CPUsLoad", 'O', "CPU_LOAD", IfExact, |row| row.span(|load| load.hundredths.into(), display::load_average)),
    both("CPUsState", 'C', "CPUS(A/I/O/T)", Never, |row| counts(&row.cpu_counts())),
    both("DefaultTime", 'L', "DEFAULTTIME", Always, |row| row.partition.default_time.map_or(Cell::text("n/a"), limit)),
    both("Disk", 'd', "TMP_DISK", IfExact, |row| row.least(|node| node.hardware.tmp_disk.0)),
    named("Extra", "EXTRA", Always, |row| row.listed(|view| view.node.remarks.extra.clone())),
    both("Features", 'f', "AVAIL_FEATURES", Always, |row| row.listed(|view| view.node.available_features().join(","))),
    both("features_act", 'b', "ACTIVE_FEATURES", Always, |row| row.listed(|view| view.node.features.join(","))),
    both("FreeMem", 'e', "FREE_MEM", IfExact, |row| row.span(|load| load.free_memory.0, |size| size.to_string())),
    both("Gres", 'G', "GRES", Always, |row| row.listed(|view| display::gres(&view.node.hardware.gres))),
    named("GresUsed", "GRES_USED", Always, |row| row.listed(display::used_gres)),
    both("Groups", 'g', "GROUPS", Always, |row| or_all(display::comma_list(&row.partition.access.groups))),
    both("MaxCPUsPerNode", 'B', "MAX_CPUS_PER_NODE", Always, |row| row.partition.max_cpus_per_node.map_or(Cell::text("UNLIMITED"), Cell::number)),
    both("Memory", 'm', "MEMORY", IfExact, |row| row.least(|node| node.hardware.memory.0)),
    both("NodeAddr", 'o', "NODE_ADDR", Always, |row| Cell::text(row.address())),
    both("NodeAI", 'A', "NODES(A/I)", Never, |row| counts(&row.node_counts()[..2])),
    both("NodeAIOT", 'F', "NODES(A/I/O/T)", Never, |row| counts(&row.node_counts())),
    both("NodeHost", 'n', "HOSTNAMES", Always, |row| Cell::Hosts(row.host_name().into())),
    both("NodeList", 'N', "NODELIST", Never, |row| row.names()),
    both("Nodes", 'D', "NODES", Never, |row| Cell::number(row.members.len())),
    both("OverSubscribe", 'h', "OVERSUBSCRIBE", Always, |row| Cell::text(if row.partition.exclusive { "EXCLUSIVE" } else { "NO" })),
    both("Partition", 'P', "PARTITION", Always, |row| Cell::text(row.marked_partition())),
    both("PartitionName", 'R', "PARTITION", Always, |row| Cell::text(row.partition.name.as_str())),
    named("Port", "PORT", Never, |_| Cell::Number(0)),
    both("PreemptMode", 'M', "PREEMPT_MODE", Never, |row| row.preempt_mode()),
    named("Priority", "PRIO_TIER", Always, TIER),
    both("PriorityJobFactor", 'I', "PRIO_JOB_FACTOR", Never, |row| Cell::number(row.partition.job_factor)),
    both("PriorityTier", 'p', "PRIO_TIER", Always, TIER),
    both("Reason", 'E', "REASON", Always, |row| row.reason()),
    both("Reservation", 'i', "RESERVATION", Always, |row| Cell::text(row.members.first().and_then(|first| first.view.reservation.as_ref()).map_or("", |it| it.name.as_str()))),
    both("Root", 'r', "ROOT", Always, |row| Cell::text(if row.partition.root_only { "yes" } else { "no" })),
    both("Size", 's', "JOB_SIZE", Always, |row| row.job_size()),
    both("SocketCoreThread", 'z', "S:C:T", IfExact, |row| row.sockets_cores_threads()),
    both("Sockets", 'X', "SOCKETS", IfExact, |row| row.least(|node| node.hardware.topology.sockets.into())),
    both("StateCompact", 't', "STATE", Always, |row| row.state(NodeState::short)),
    named("StateComplete", "STATECOMPLETE", Always, |row| row.state(|state| state.complete().to_lowercase())),
    both("StateLong", 'T', "STATE", Always, |row| row.state(NodeState::long)),
    both("Threads", 'Z', "THREADS", IfExact, |row| row.least(|node| node.hardware.topology.threads_per_core.into())),
    both("Time", 'l', "TIMELIMIT", Always, |row| limit(row.partition.max_time)),
    both("TimeStamp", 'H', "TIMESTAMP", Always, |row| row.reason_time()),
    both("User", 'u', "USER", Always, |row| row.reason_author(|name, _| name.into())),
    both("UserLong", 'U', "USER", Always, |row| row.reason_author(|name, uid| format!("{name}({uid})"))),
    both("Version", 'v', "VERSION", Always, version),
    both("Weight", 'w', "WEIGHT", IfExact, |row| row.least(|node| node.weight.into())),
];
