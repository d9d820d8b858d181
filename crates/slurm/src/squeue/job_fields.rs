//! Every field of a job. One for a feature that Drover lacks has Slurm's value for when it is unused.

use drover_model::{Constraint, DEFAULT_ACCOUNT, Exit, SetAside, TimeLimit};

use super::job_row::{JobRow, limit, span};
use crate::display::{self, TresField};
use crate::job_env::Stream;
use crate::listing::{Cell, Field};
use crate::sacct::record::association;

pub type Value = for<'a> fn(JobRow<'a>) -> Cell<'a>;

const fn both(name: &'static str, letter: char, header: &'static str, value: Value) -> Field<Value> {
    Field { name, letter: Some(letter), header, value }
}

const fn named(name: &'static str, header: &'static str, value: Value) -> Field<Value> {
    Field { name, letter: None, header, value }
}

/// Those that show what an `Outline` leaves out.
pub const NOT_IN_OUTLINE: &[&str] =
    &["AllocSID", "Command", "Comment", "StdErr", "StdIn", "StdOut", "WorkDir"];

const NULL: Value = |_| Cell::text("(null)");
const NOT_APPLICABLE: Value = |_| Cell::text("N/A");
const NOT_FEDERATED: Value = |_| Cell::text("NA");
const ZERO: Value = |_| Cell::Number(0);
const GRES: Value = |row| tres(row, TresField::PerNode);

fn tres(row: JobRow<'_>, field: TresField) -> Cell<'_> {
    Cell::text_or(field.of(row.resources()), "N/A")
}

fn set_aside(row: JobRow<'_>) -> Cell<'_> {
    match row.resources().set_aside {
        Some(SetAside::Cores(count)) => Cell::number(count),
        Some(SetAside::Threads(count)) => Cell::ranked(count, format!("{count} Threads")),
        None => Cell::text("N/A"),
    }
}

fn optional(text: &Option<String>) -> Cell<'_> {
    Cell::text(text.as_deref().unwrap_or("(null)"))
}

fn features(constraint: Option<&Constraint>) -> Cell<'_> {
    Cell::text(constraint.map_or("(null)", |constraint| &constraint.text))
}

fn exit<'a>(exit: Option<Exit>) -> Cell<'a> {
    Cell::text(display::exit_code(exit.unwrap_or_default()))
}

fn priority_fraction(row: JobRow<'_>) -> Cell<'_> {
    Cell::text(format!("{:.14}", f64::from(row.priority()) / f64::from(u32::MAX)))
}

#[rustfmt::skip]
pub static JOB_FIELDS: &[Field<Value>] = &[
    both("Account", 'a', "ACCOUNT", |row| Cell::text(row.request().account.as_deref().unwrap_or(DEFAULT_ACCOUNT))),
    named("AccrueTime", "ACCRUE_TIME", |row| row.instant(row.accrues_since())),
    named("admin_comment", "ADMIN_COMMENT", |row| optional(&row.request().admin_comment)),
    named("AllocNodes", "ALLOC_NODES", |row| Cell::text(&row.request().submit_host)),
    named("AllocSID", "ALLOC_SID", |row| Cell::number(row.request().submit_session)),
    both("ArrayJobID", 'F', "ARRAY_JOB_ID", |row| Cell::number(row.job.array.as_ref().map_or(row.job.id, |array| array.id).0)),
    both("ArrayTaskID", 'K', "ARRAY_TASK_ID", |row| row.task_id()),
    named("AssocID", "ASSOC_ID", |row| Cell::number(association(row.job))),
    named("BatchFlag", "BATCH_FLAG", |row| Cell::number(row.job.batch.is_some())),
    both("BatchHost", 'B', "EXEC_HOST", |row| Cell::text(row.batch_host())),
    named("BoardsPerNode", "BOARDS_PER_NODE", ZERO),
    named("BurstBuffer", "BURST_BUFFER", NULL),
    named("BurstBufferState", "BURST_BUFFER_STATE", NULL),
    named("Cluster", "CLUSTER", |row| Cell::text(row.context.cluster_name())),
    named("ClusterFeature", "CLUSTER_FEATURES", NULL),
    both("Command", 'o', "COMMAND", |row| Cell::text(row.request().command.as_deref().unwrap_or("(null)"))),
    both("Comment", 'k', "COMMENT", |row| optional(&row.request().comment)),
    named("Container", "CONTAINER", NULL),
    named("ContainerID", "CONTAINERID", NULL),
    both("Contiguous", 'O', "CONTIGUOUS", |row| Cell::number(row.resources().contiguous)),
    both("Cores", 'I', "CORES_PER_SOCKET", |row| Cell::number_or(row.resources().cores_per_socket, "*")),
    both("CoreSpec", 'X', "CORE_SPEC", set_aside),
    named("cpus-per-task", "CPUS_PER_TASK", |row| Cell::number(row.resources().cpus_per_task.unwrap_or(1))),
    named("cpus-per-tres", "CPUS_PER_TRES", |row| tres(row, TresField::CpusPerTres)),
    named("Deadline", "DEADLINE", |row| row.instant(row.request().deadline)),
    named("DelayBoot", "DELAY_BOOT", |_| Cell::text("0:00")),
    both("Dependency", 'E', "DEPENDENCY", |row| Cell::text(display::dependencies(&row.job.dependencies))),
    named("DerivedEC", "DERIVED_EC", |row| exit(row.job.run().map(|run| run.derived_exit))),
    named("EligibleTime", "ELIGIBLE_TIME", |row| row.instant(row.eligible())),
    both("EndTime", 'e', "END_TIME", |row| row.end()),
    both("ExcNodes", 'x', "EXC_NODES", |row| Cell::Hosts(display::node_list(&row.resources().excluded_nodes))),
    named("exit_code", "EXIT_CODE", |row| exit(Some(display::job_exit(row.job)))),
    both("Feature", 'f', "FEATURES", |row| features(row.resources().constraint.as_deref())),
    named("Gres", "TRES_PER_NODE", GRES),
    both("GroupID", 'G', "GROUP", |row| Cell::number(row.job.owner.gid.0)),
    both("GroupName", 'g', "GROUP", |row| Cell::text(&row.job.owner.group)),
    named("HetJobID", "HET_JOB_ID", |row| Cell::number_or(row.job.component.map(|part| part.leader.0), "N/A")),
    named("HetJobIDSet", "HET_JOB_ID_SET", |row| Cell::text_or(row.job.component.map(display::component_ids).unwrap_or_default(), "N/A")),
    named("HetJobOffset", "HET_JOB_OFFSET", |row| Cell::number_or(row.job.component.map(|part| part.offset), "N/A")),
    both("JobArrayID", 'i', "JOBID", |row| row.id()),
    both("JobID", 'A', "JOBID", |row| Cell::number(row.job.id.0)),
    named("LastSchedEval", "LAST_SCHED_EVAL", |row| row.instant(row.left_queue().or(Some(row.job.submitted)))),
    both("Licenses", 'W', "LICENSES", |row| Cell::text_or(display::licenses(&row.resources().licenses), "(null)")),
    named("MaxCPUs", "MAX_CPUS", |row| Cell::number(row.cpus())),
    named("MaxNodes", "MAX_NODES", |row| Cell::number(row.max_nodes())),
    named("MCSLabel", "MCSLABEL", |row| Cell::text(row.resources().label.as_deref().unwrap_or("(null)"))),
    named("mem-per-tres", "MEM_PER_TRES", |row| tres(row, TresField::MemPerTres)),
    both("MinCpus", 'c', "MIN_CPUS", |row| Cell::number(display::min_cpus_per_node(row.job))),
    both("MinMemory", 'm', "MIN_MEMORY", |row| row.memory()),
    named("MinTime", "TIME_MIN", |row| limit(row.request().time_min.unwrap_or(TimeLimit::Minutes(0)))),
    both("MinTmpDisk", 'd', "MIN_TMP_DISK", |row| row.size(row.resources().tmp_disk.unwrap_or_default())),
    both("Name", 'j', "NAME", |row| Cell::text(&row.request().name)),
    named("Network", "NETWORK", NULL),
    both("Nice", 'y', "NICE", |row| Cell::number(row.request().nice)),
    both("NodeList", 'N', "NODELIST", |row| row.nodes()),
    named("NTPerBoard", "NTASKS_PER_BOARD", ZERO),
    named("NTPerCore", "NTASKS_PER_CORE", |row| Cell::number_or(row.resources().tasks_per_core, "N/A")),
    named("NTPerNode", "NTASKS_PER_NODE", |row| Cell::number(row.resources().tasks_per_node.unwrap_or(0))),
    named("NTPerSocket", "NTASKS_PER_SOCKET", |row| Cell::number_or(row.resources().tasks_per_socket, "N/A")),
    both("NumCPUs", 'C', "CPUS", |row| Cell::number(row.cpus())),
    both("NumNodes", 'D', "NODES", |row| Cell::number(row.node_count())),
    named("NumTasks", "TASKS", |row| Cell::number(row.job.run().map_or(row.job.estimate.tasks, |run| run.tasks()))),
    named("Origin", "ORIGIN", NOT_FEDERATED),
    named("OriginRaw", "ORIGIN_RAW", NOT_FEDERATED),
    both("OverSubscribe", 'h', "OVER_SUBSCRIBE", |row| Cell::text(display::sharing(row.job))),
    both("Partition", 'P', "PARTITION", |row| row.partitions()),
    named("PendingTime", "PENDING_TIME", |row| Cell::number(row.pending_time().as_secs())),
    named("PreemptTime", "PREEMPT_TIME", |row| row.instant(display::preempt_time(row.job))),
    named("Prefer", "PREFER", |row| features(row.resources().preference.as_deref())),
    both("Priority", 'p', "PRIORITY", priority_fraction),
    both("PriorityLong", 'Q', "PRIORITY", |row| Cell::number(row.priority())),
    named("Profile", "PROFILE", |_| Cell::text("NotSet")),
    both("QOS", 'q', "QOS", |row| Cell::text(display::qos(row.job))),
    both("Reason", 'r', "REASON", |row| Cell::text(row.reason())),
    both("ReasonList", 'R', "NODELIST(REASON)", |row| row.nodes_or_reason()),
    named("Reboot", "REBOOT", |row| Cell::number(u32::from(row.request().reboot))),
    both("ReqNodes", 'n', "REQ_NODES", |row| Cell::Hosts(display::node_list(&row.resources().required_nodes))),
    named("ReqSwitch", "REQ_SWITCH", |row| Cell::number(display::switches(row.job).unwrap_or_default().0)),
    named("Requeue", "REQUEUE", |row| Cell::number(row.may_requeue())),
    both("Reservation", 'v', "RESERVATION", |row| Cell::text_or(display::job_reservations(row.job), "(null)")),
    named("ResizeTime", "RESIZE_TIME", |row| row.instant(display::resized(row.job))),
    named("RestartCnt", "RESTART_COUNT", |row| Cell::number(row.job.attempt.0)),
    both("SchedNodes", 'Y', "SCHEDNODES", |row| row.planned_nodes()),
    both("SCT", 'z', "S:C:T", |row| Cell::text(row.sockets_cores_threads())),
    named("SiblingsActive", "ACTIVE_SIBLINGS", NOT_FEDERATED),
    named("SiblingsActiveRaw", "ACTIVE_SIBLINGS_RAW", NOT_FEDERATED),
    named("SiblingsViable", "VIABLE_SIBLINGS", NOT_FEDERATED),
    // The header is misspelt in Slurm too.
    named("SiblingsViableRaw", "VIALBLE_SIBLINGS_RAW", NOT_FEDERATED),
    both("Sockets", 'H', "SOCKETS_PER_NODE", |row| Cell::number_or(row.resources().sockets_per_node, "*")),
    named("SPerBoard", "SOCKETS_PER_BOARD", ZERO),
    both("StartTime", 'S', "START_TIME", |row| row.instant(row.start())),
    both("State", 'T', "STATE", |row| Cell::text(display::state_name(row.job.state()))),
    both("StateCompact", 't', "ST", |row| Cell::text(display::short_state_name(row.job.state()))),
    named("StdErr", "STDERR", |row| row.file(Stream::Error)),
    named("StdIn", "STDIN", |row| row.file(Stream::Input)),
    named("StdOut", "STDOUT", |row| row.file(Stream::Output)),
    both("SubmitTime", 'V', "SUBMIT_TIME", |row| row.instant(Some(row.job.submitted))),
    named("system_comment", "SYSTEM_COMMENT", |row| Cell::text_or(display::system_comment(row.job).unwrap_or_default(), "(null)")),
    both("Threads", 'J', "THREADS_PER_CORE", |row| Cell::number_or(row.resources().threads_per_core, "*")),
    both("TimeLeft", 'L', "TIME_LEFT", |row| row.time_left()),
    both("TimeLimit", 'l', "TIME_LIMIT", |row| limit(row.job.time_limit())),
    both("TimeUsed", 'M', "TIME", |row| span(row.context.clock.elapsed(row.job))),
    named("tres-alloc", "TRES_ALLOC", |row| Cell::text(row.tres().to_string())),
    named("tres-bind", "TRES_BIND", |row| tres(row, TresField::Bind)),
    named("tres-freq", "TRES_FREQ", NOT_APPLICABLE),
    named("tres-per-job", "TRES_PER_JOB", |row| tres(row, TresField::PerJob)),
    both("tres-per-node", 'b', "TRES_PER_NODE", GRES),
    named("tres-per-socket", "TRES_PER_SOCKET", |row| tres(row, TresField::PerSocket)),
    named("tres-per-task", "TRES_PER_TASK", |row| tres(row, TresField::PerTask)),
    both("UserID", 'U', "UID", |row| Cell::number(row.job.owner.uid.0)),
    both("UserName", 'u', "USER", |row| Cell::text(&row.job.owner.user)),
    named("Wait4Switch", "WAIT4SWITCH", |row| span(display::switches(row.job).unwrap_or_default().1)),
    both("WCKey", 'w', "WCKEY", |row| optional(&row.request().wckey)),
    both("WorkDir", 'Z', "WORK_DIR", |row| Cell::text(&*row.request().work_dir)),
];
