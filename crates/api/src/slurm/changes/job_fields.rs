//! The plain fields of a job's description, with the option of `sbatch` and the key of `scontrol` for each.

use super::given::Kind::{self, *};
use crate::Version;

pub struct Field {
    pub path: &'static str,
    pub kind: Kind,
    pub about: &'static str,
    /// Absent if there is none, or if it takes more than this field's text.
    pub option: Option<&'static str>,
    pub key: Option<&'static str>,
    /// In an update, an empty value takes the stored one away.
    pub clears: bool,
    pub versions: (Version, Version),
}

const fn field(path: &'static str, kind: Kind, about: &'static str) -> Field {
    Field {
        path,
        kind,
        about,
        option: None,
        key: None,
        clears: false,
        versions: (Version::V40, Version::V42),
    }
}

impl Field {
    const fn option(self, option: &'static str) -> Self {
        Self { option: Some(option), ..self }
    }

    const fn key(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }

    const fn clears(self) -> Self {
        Self { clears: true, ..self }
    }

    const fn between(self, first: Version, last: Version) -> Self {
        Self { versions: (first, last), ..self }
    }
}

use Version::{V40, V41, V42};

/// An infinite priority leaves it to the scheduler.
pub const COMPUTED: &str = "computed";

#[rustfmt::skip]
pub static FIELDS: &[Field] = &[
    field("account", Text, "The account to charge").option("account").key("Account"),
    field("account_gather_frequency", Text, "How often usage is sampled, as in task=10").option("acctg-freq"),
    field("admin_comment", Text, "An administrator's comment").key("AdminComment").clears(),
    field("array", Text, "The indexes, as in 1-99%5. In an update, the most tasks that may run at once").option("array").key("ArrayTaskThrottle"),
    field("batch_features", Text, "Features of the node that runs the script").option("batch"),
    field("begin_time", WrappedDate, "The earliest start, in seconds since 1970").option("begin").key("StartTime"),
    field("clusters", Text, "The cluster, which must be this one").option("clusters"),
    field("comment", Text, "Any text").option("comment").key("Comment").clears(),
    field("constraints", Text, "Features that its nodes must have").option("constraint").key("Features").clears(),
    field("contiguous", Switch, "Whether its nodes must be neighbours").option("contiguous").key("Contiguous"),
    field("core_specification", Count, "Cores of each node to leave to the system").option("core-spec").key("CoreSpec"),
    field("cores_per_socket", Count, "The fewest cores in a socket").option("cores-per-socket").key("ReqCores").between(V40, V40),
    field("cpus_per_task", Count, "CPUs for each task").option("cpus-per-task").key("CPUsPerTask"),
    field("cpus_per_tres", Text, "CPUs for each GPU, as in gres/gpu:4"),
    field("current_working_directory", Text, "The folder to run in, as an absolute path").option("chdir").key("WorkDir"),
    field("deadline", Date, "When it must have ended, in seconds since 1970").option("deadline").key("Deadline"),
    field("dependency", Text, "What it waits for, as in afterok:7").option("dependency").key("Dependency").clears(),
    field("distribution", Text, "How tasks are dealt to nodes, as in cyclic"),
    field("distribution_plane_size", Count, "Tasks in each block of a plane").between(V40, V40),
    field("distribution_plane_size", WrappedCount, "Tasks in each block of a plane").between(V41, V42),
    field("end_time", Date, "In an update, when a running job's time runs out").key("EndTime"),
    field("excluded_nodes", Names, "Nodes that it must not have").option("exclude").key("ExcNodeList").clears(),
    field("extra", Text, "Any text, or a filter on the nodes' own").option("extra").key("Extra").clears(),
    field("group_id", Text, "The group to run with, which only root may choose"),
    field("hold", Switch, "Whether it waits to be released").option("hold"),
    field("immediate", Switch, "Refuse it unless it can start at once"),
    field("job_id", Count, "Only in a record that is sent back: a new job's id cannot be chosen"),
    field("kill_on_node_fail", Switch, "Whether the loss of any node ends it"),
    field("kill_warning_delay", WrappedCount, "Seconds from the warning signal to the time limit"),
    field("kill_warning_signal", Text, "A signal to send ahead of the time limit"),
    field("licenses", Text, "Licences, as in matlab:2").option("licenses").key("Licenses").clears(),
    field("mail_user", Text, "Where mail goes").option("mail-user").key("MailUser").clears(),
    field("maximum_nodes", Count, "The most nodes"),
    field("mcs_label", Text, "A label, by which jobs share nodes").option("mcs-label"),
    field("memory_binding", Text, "The list of a MAP or MASK binding"),
    field("memory_per_cpu", Memory, "MiB for each CPU").option("mem-per-cpu").key("MinMemoryCPU"),
    field("memory_per_node", Memory, "MiB on each node; 0 is all of it").option("mem").key("MinMemoryNode"),
    field("memory_per_tres", Text, "MiB for each GPU, as in gres/gpu:1024"),
    field("minimum_boards_per_node", Count, "At most 1, since a node counts as one board"),
    field("minimum_cpus", Count, "The fewest CPUs in all, asked of its nodes evenly").key("NumCPUs"),
    field("minimum_cpus_per_node", Count, "The fewest CPUs on each node").option("mincpus").key("MinCPUsNode"),
    field("minimum_nodes", Count, "The fewest nodes"),
    field("minimum_sockets_per_board", Count, "The same as sockets_per_node").option("sockets-per-node").key("ReqSockets"),
    field("name", Text, "Its name").option("job-name").key("JobName"),
    field("nice", Signed, "How far to lower its priority").option("nice").key("Nice"),
    field("nodes", Range, "How many nodes, as in 2 or 2-4"),
    field("ntasks_per_tres", Count, "Tasks for each GPU").option("ntasks-per-gpu"),
    field("oom_kill_step", Signed, "1 ends a whole step when a process of it is killed for memory").between(V42, V42),
    field("overcommit", Switch, "Whether a node's tasks share one task's CPUs").option("overcommit"),
    field("oversubscribe", Switch, "Whether it may share CPUs with other jobs").between(V40, V41),
    field("partition", Text, "A partition, or several with commas between").option("partition").key("Partition"),
    field("prefer", Text, "Features to try first").option("prefer").key("Prefer").clears(),
    field("priority", Amount(COMPUTED), "A fixed priority, as an administrator; 0 holds it, and infinity releases it").option("priority").key("Priority"),
    field("qos", Text, "Its quality of service").option("qos").key("QOS"),
    field("reboot", Switch, "Whether its nodes reboot first").option("reboot").key("Reboot"),
    field("requeue", Switch, "Whether it may run again"),
    field("required_nodes", Names, "Nodes that it must have").option("nodelist").key("ReqNodeList").clears(),
    field("required_switches", WrappedCount, "The most leaf switches").option("switches").key("Switches"),
    field("reservation", Text, "The reservations that it may run in").option("reservation").key("ReservationName").clears(),
    field("reserve_ports", Count, "Network ports to reserve").option("resv-ports"),
    field("resv_mpi_ports", Count, "The same as reserve_ports").option("resv-ports").between(V41, V41),
    field("script", Text, "The batch script, whose #SBATCH lines are not read"),
    field("segment_size", WrappedCount, "Nodes in each group that lies in one block").option("segment").between(V41, V42),
    field("site_factor", Signed, "What an administrator adds to its priority").key("SiteFactor"),
    field("sockets_per_node", Count, "The fewest sockets in a node").option("sockets-per-node").key("ReqSockets"),
    field("standard_error", Text, "The file for standard error, as a pattern").option("error").key("StdErr"),
    field("standard_input", Text, "The file for standard input").option("input").key("StdIn"),
    field("standard_output", Text, "The file for standard output").option("output").key("StdOut"),
    field("tasks", Count, "How many tasks").option("ntasks").key("NumTasks"),
    field("tasks_per_board", Count, "The same as tasks_per_node").option("ntasks-per-node").key("TasksPerNode"),
    field("tasks_per_core", Count, "The most tasks on a core").option("ntasks-per-core"),
    field("tasks_per_node", Count, "Tasks on each node").option("ntasks-per-node").key("TasksPerNode"),
    field("tasks_per_socket", Count, "The most tasks on a socket").option("ntasks-per-socket"),
    field("temporary_disk_per_node", Count, "The least temporary disk of a node, in MiB").option("tmp").key("MinTmpDiskNode"),
    field("thread_specification", Count, "Threads of each node to leave to the system").option("thread-spec").key("ThreadSpec"),
    field("threads_per_core", Count, "Threads to use of each core").option("threads-per-core").key("ReqThreads"),
    field("time_limit", Amount("UNLIMITED"), "Minutes that it may run").option("time").key("TimeLimit"),
    field("time_minimum", WrappedCount, "The lowest time limit that it accepts").option("time-min").key("TimeMin"),
    field("tres_bind", Text, "How tasks are bound to GPUs, as in gres/gpu:closest").option("tres-bind"),
    field("tres_per_job", Text, "GPUs in all, as in gres/gpu:a100:4"),
    field("tres_per_node", Text, "Generic resources on each node, as in gres/gpu:2").option("gres").key("Gres").clears(),
    field("tres_per_socket", Text, "GPUs for each socket"),
    field("tres_per_task", Text, "What each task gets, as in cpu=4,gres/gpu=1").option("tres-per-task"),
    field("user_id", Text, "The user to run as, whom only root may choose"),
    field("wait_for_switch", Count, "Seconds to wait for so few switches").key("wait-for-switch"),
    field("wckey", Text, "Its workload key").option("wckey").key("WCKey"),
];
