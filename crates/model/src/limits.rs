//! Bounds on input, each set well above real use. `docs/limits.md` states them for users.

use crate::Refusal;

/// A batch script, in bytes.
pub const MAX_SCRIPT_BYTES: usize = 4 << 20;
/// A job's environment and arguments together, in bytes.
pub const MAX_ENVIRONMENT_BYTES: usize = 4 << 20;
/// A name, comment, path or other text in a request, in bytes.
pub const MAX_TEXT_BYTES: usize = 4096;
/// A JSON Web Token, in bytes.
pub const MAX_TOKEN_BYTES: usize = 32 << 10;
/// The recorded command line of a submission, in bytes.
pub const MAX_SUBMIT_LINE_BYTES: usize = 1 << 20;
/// The highest `MaxArraySize` that a site may set.
pub const MAX_ARRAY_SIZE: u32 = 4_000_001;
/// Indexes that the stepped ranges of one list, such as `0-99:2`, may hold in all.
pub const MAX_STEPPED_INDEXES: u32 = 250_000;
/// Names that one host list may expand to, and nodes in a cluster.
pub const MAX_HOSTS: usize = 65_536;
/// One host name, in bytes.
pub const MAX_HOST_NAME_BYTES: usize = 255;
/// Partitions, for `scontrol create`.
pub const MAX_PARTITIONS: usize = 4096;
/// Reservations in a cluster.
pub const MAX_RESERVATIONS: usize = 1024;
/// Jobs that one job may depend on.
pub const MAX_DEPENDENCIES: usize = 65_536;
/// Tasks in one job or step.
pub const MAX_TASKS: u32 = 1 << 20;
/// The last steps of a running job whose requests are known if they come again, however much later.
pub const REMEMBERED_STEPS: u32 = 32;
/// Qualities of service that one job may name.
pub const MAX_QOS_CHOICES: usize = 32;
/// Associations, and also users, of a cluster.
pub const MAX_ASSOCIATIONS: usize = 250_000;
/// Levels of accounts, the root among them.
pub const MAX_ACCOUNT_DEPTH: usize = 64;
/// The name of an account, a user, a QOS or a WCKey, in bytes.
pub const MAX_ACCOUNTING_NAME_BYTES: usize = 255;
/// Qualities of service of a cluster.
pub const MAX_QOS: usize = 4096;
/// Coordinators of one account.
pub const MAX_COORDINATORS: usize = 1024;
/// WCKeys of one user.
pub const MAX_WCKEYS: usize = 1024;
/// Values that one change sets on a record, and resources in one limit.
pub const MAX_SETTINGS: usize = 256;
/// Records that the answer to a change of accounts lists. The rest are counted.
pub const MAX_REPORTED_EFFECTS: usize = 10_000;
/// Ended jobs whose records one request changes.
pub const MAX_AMENDED_JOBS: usize = 10_000;
/// Components of a heterogeneous job.
pub const MAX_COMPONENTS: usize = 128;
/// What one node's tasks bring to an MPI barrier, in bytes.
pub const MAX_MPI_NODE_BYTES: usize = 8 << 20;
/// What all of a step's tasks share through PMI or PMIx, in bytes.
pub const MAX_MPI_WORLD_BYTES: usize = 256 << 20;
/// PMIx barriers of one step that have begun and not ended.
pub const MAX_MPI_OPEN_BARRIERS: usize = 4096;
/// Names that one step's tasks may publish.
pub const MAX_MPI_NAMES: usize = 4096;
/// A `--multi-prog` file, in bytes.
pub const MAX_MULTI_PROG_BYTES: usize = 1 << 20;
/// A crontab, in bytes.
pub const MAX_CRONTAB_BYTES: usize = 256 << 10;
/// Entries in a crontab.
pub const MAX_CRON_ENTRIES: usize = 1000;
/// Triggers in a cluster.
pub const MAX_TRIGGERS: usize = 10_000;
/// Triggers of one user who is no administrator.
pub const MAX_TRIGGERS_OF_USER: usize = 1000;
/// Jobs in a workload that is replayed.
pub const MAX_REPLAYED_JOBS: usize = 20_000_000;
/// From its first submission to the end of its last job.
pub const MAX_REPLAYED_YEARS: u64 = 20;
/// `sattach` commands that one step serves at once.
pub const MAX_ATTACHED: usize = 16;
/// The recent output that a node keeps of a step, to show to `sattach`, in bytes.
pub const MAX_REPLAY_BYTES: usize = 128 << 10;
/// CPUs on one node.
pub const MAX_CPUS_PER_NODE: u32 = 65_535;
/// GPUs on one node.
pub const MAX_GPUS_PER_NODE: u32 = 1024;
/// A list of CPUs, NUMA nodes or GPUs to bind tasks to, with its repeats written out, in bytes.
pub const MAX_BINDING_BYTES: usize = 64 << 10;
/// Nesting in a `--constraint` expression.
pub const MAX_CONSTRAINT_DEPTH: usize = 8;
/// Nesting in an `--extra` filter.
pub const MAX_EXTRA_DEPTH: usize = 16;
/// Switches or blocks in a cluster.
pub const MAX_SWITCHES: usize = 16_384;
/// Levels in a tree of switches.
pub const MAX_SWITCH_LEVELS: usize = 16;
/// One message on any connection, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A blueprint, or a `slurm.conf` with all that it includes, in bytes.
pub const MAX_CLUSTER_FILE_BYTES: usize = 8 << 20;
/// The host list that one call of a power program gets, in bytes. Linux takes no argument over 128 KiB.
pub const MAX_PROGRAM_ARGUMENT_BYTES: usize = 100_000;
/// The site's prologs and epilogs together, in bytes.
pub const MAX_SITE_SCRIPT_BYTES: usize = 2 << 20;
/// The site's prologs and epilogs, in number.
pub const MAX_SITE_SCRIPTS: usize = 256;
/// What `job_submit.lua` may take for one call.
pub const MAX_LUA_TIME: std::time::Duration = std::time::Duration::from_secs(10);
/// What one of its interpreters may allocate, in bytes.
pub const MAX_LUA_MEMORY_BYTES: usize = 256 << 20;
/// Its calls that may be under way at once.
pub const MAX_LUA_PROCESSES: usize = 16;
/// What one call may tell its user, in bytes, and the log, in lines. The rest is dropped.
pub const MAX_LUA_REMARK_BYTES: usize = 64 << 10;
pub const MAX_LUA_LOG_LINES: usize = 1000;
/// Letters, or completion records, that wait for their program or file.
pub const MAX_NOTICES: usize = 250_000;
/// One pool's start-up script, in bytes.
pub const MAX_STARTUP_SCRIPT_BYTES: usize = 256 << 10;
/// The start-up scripts of all pools together, in bytes.
pub const MAX_STARTUP_SCRIPTS_BYTES: usize = 2 << 20;
/// How many of a machine's tags are kept for Drover's own. It sets five at most, so one more would break no
/// cluster file.
pub const RESERVED_TAGS: usize = 6;
/// One pool's `labels`: the tags that each cloud allows on a machine, less those.
pub const MAX_AWS_LABELS: usize = 50 - RESERVED_TAGS;
pub const MAX_GCP_LABELS: usize = 64 - RESERVED_TAGS;
pub const MAX_OCI_LABELS: usize = 10 - RESERVED_TAGS;
/// Entries in a job's or a reservation's list of partitions, resources, licences or node counts.
pub const MAX_LIST_ITEMS: usize = 1024;
/// File systems that a blueprint mounts.
pub const MAX_MOUNTS: usize = 64;
/// Ids, names or other values in one list of a filter.
pub const MAX_FILTER_ITEMS: usize = 262_144;

pub fn check_size(what: &str, size: usize, limit: usize) -> Result<(), Refusal> {
    if size > limit { Err(Refusal::TooLarge { what: what.to_owned(), limit: limit as u64 }) } else { Ok(()) }
}
