//! The options that some of the cluster's settings list, with commas between them.

use std::time::Duration;

use drover_model::AllocationUnit::{Core, Cpu, Node, Socket};
use drover_model::{ExemptState, Private, Rule};

use super::why::*;
use super::{Key, inert, refused, set, works};
use crate::conf::api;
use crate::conf::policy::enforce;
use crate::conf::priority::{MAX_WINDOW, quota};
use crate::conf::settings::{Draft, seconds};
use crate::conf::value::{limit, number, number_within, port_range};

const BACKFILL: &str = "it tunes Slurm's periodic backfill pass; Drover backfills whenever something changes";
const PER_PARTITION: &str = "the most starts promised in one partition";
const FIXED_LIMIT: &str = "Drover's limit is fixed, at Slurm's default";
const SHARED_PAGES: &str = "a page that processes share always counts once";
const WHOLE_JOB: &str = "cancelling any component of a heterogeneous job cancels them all";
const KILL_INVALID: &str = "cancel a job whose dependency can never be met";

#[rustfmt::skip]
pub static ENFORCE: &[Key<Draft>] = &[
    works("associations", "a job needs an association", |d, _| enforce(&mut d.settings.policy, &[Rule::Associations])),
    works("limits", "the limits of associations and QOS hold", |d, _| enforce(&mut d.settings.policy, &[Rule::Limits])),
    works("qos", "a job needs a QOS that its association may use", |d, _| enforce(&mut d.settings.policy, &[Rule::Qos])),
    works("safe", "a job starts only if it can end within the limits on minutes",
        |d, _| enforce(&mut d.settings.policy, &[Rule::Safe])),
    works("wckeys", "a job needs a WCKey that its owner has", |d, _| enforce(&mut d.settings.policy, &[Rule::Wckeys])),
    works("all", "associations, limits, qos, safe and wckeys",
        |d, _| enforce(&mut d.settings.policy, &[Rule::Qos, Rule::Safe, Rule::Wckeys])),
    works("nojobs", "sacct lists no new job, though the store keeps them",
        |d, _| enforce(&mut d.settings.policy, &[Rule::NoJobs])),
    works("nosteps", "sacct lists no steps of new jobs, though the store keeps them",
        |d, _| enforce(&mut d.settings.policy, &[Rule::NoSteps])),
];

/// Two options set it, and the lower counts.
fn per_partition(draft: &mut Draft, text: &str) -> Result<(), String> {
    let most = &mut draft.settings.backfill_rules.per_partition;
    quota(text).map(|count| *most = most.iter().copied().chain(count).min())
}

pub static SCHEDULER: &[Key<Draft>] = &[
    works("bf_max_job_test", "waiting jobs whose start backfill may not delay", |d, v| {
        set(&mut d.settings.backfill_depth, number_within(v, 1, 1_000_000))
    }),
    works("bf_interval", "-1 turns backfill off; any other interval has no effect", Draft::backfill_interval),
    works("bf_window", "minutes ahead that a start may be promised; the default is no limit", |d, v| {
        let window = number_within(v, 1, MAX_WINDOW).map(|minutes| Duration::from_mins(minutes.into()));
        set(&mut d.settings.backfill_rules.window, window.map(Some))
    }),
    works("bf_max_job_array_resv", "the most starts promised to an array's waiting tasks", |d, v| {
        set(&mut d.settings.backfill_rules.per_array, number_within(v, 0, 1000))
    }),
    works("bf_max_job_assoc", "the most starts promised to one user in one account", |d, v| {
        set(&mut d.settings.backfill_rules.per_association, quota(v))
    }),
    works("bf_max_job_part", PER_PARTITION, per_partition),
    works("bf_job_part_count_reserve", PER_PARTITION, per_partition),
    works("bf_max_job_user", "the most starts promised to one user", |d, v| {
        set(&mut d.settings.backfill_rules.per_user, quota(v))
    }),
    works("bf_max_job_user_part", "the most starts promised to one user in one partition", |d, v| {
        set(&mut d.settings.backfill_rules.per_user_in_partition, quota(v))
    }),
    works("bf_min_age_reserve", "seconds that a job waits before it is promised a start", |d, v| {
        set(&mut d.settings.backfill_rules.min_age, seconds(v))
    }),
    works("bf_min_prio_reserve", "a job of lower priority is promised no start", |d, v| {
        set(&mut d.settings.backfill_rules.min_priority, number_within(v, 0, u32::MAX))
    }),
    works("time_min_as_soft_limit", "plan for a job's --time-min, and let it run to its --time", |d, _| {
        set(&mut d.settings.backfill_rules.soft_time_min, Ok(true))
    }),
    works("enable_user_top", "users may run scontrol top on their own jobs", |d, _| {
        set(&mut d.settings.priority.users_may_reorder, Ok(true))
    }),
    works("kill_invalid_depend", KILL_INVALID, |d, _| set(&mut d.settings.kill_invalid_dependents, Ok(true))),
    inert("batch_sched_delay", EVENTS),
    inert("build_queue_timeout", EVENTS),
    inert("default_queue_depth", EVENTS),
    inert("defer", EVENTS),
    inert("defer_batch", EVENTS),
    inert("max_rpc_cnt", EVENTS),
    inert("max_sched_time", EVENTS),
    inert("partition_job_depth", EVENTS),
    inert("sched_interval", EVENTS),
    inert("sched_max_job_start", EVENTS),
    inert("sched_min_interval", EVENTS),
    inert("step_retry_count", EVENTS),
    inert("step_retry_time", EVENTS),
    inert("bf_busy_nodes", BACKFILL),
    inert("bf_continue", BACKFILL),
    inert("bf_max_job_start", BACKFILL),
    inert("bf_max_time", BACKFILL),
    inert("bf_node_space_size", BACKFILL),
    inert("bf_one_resv_per_job", "a job is always promised one start"),
    inert("bf_resolution", BACKFILL),
    inert("bf_running_job_reserve", BACKFILL),
    inert("bf_window_linear", BACKFILL),
    inert("bf_yield_interval", BACKFILL),
    inert("bf_yield_sleep", BACKFILL),
    inert("correspond_after_task_cnt", TUNING),
    inert("enable_job_state_cache", TUNING),
    inert("max_depend_depth", TUNING),
    inert("no_env_cache", TUNING),
    inert("reduce_completing_frag", TUNING),
    inert("requeue_setup_env_fail", TUNING),
    works(
        "assoc_limit_stop",
        "a job that waits for an association's limit holds up its partition",
        |d, _| set(&mut d.settings.policy.limits_stop_queue, Ok(true)),
    ),
    inert("bb_array_stage_cnt", DEPENDENT),
    inert("bf_allow_magnetic_slot", BACKFILL),
    inert(
        "bf_hetjob_immediate",
        "a heterogeneous job stands in line as one, with its first component's priority",
    ),
    inert("bf_hetjob_prio", "a heterogeneous job stands in line as one, with its first component's priority"),
    inert("bf_topopt_enable", TUNING),
    inert("bf_topopt_iterations", TUNING),
    inert("delay_boot", "nodes are never rebooted to change their features"),
    works("disable_hetjob_steps", "a step may have only one component", |d, _| {
        set(&mut d.settings.forbid_heterogeneous_steps, Ok(true))
    }),
    works("disable_job_shrink", "scontrol may not take nodes from a running job", |d, _| {
        set(&mut d.settings.forbid_shrinking, Ok(true))
    }),
    inert("enable_hetjob_steps", "a step may have several components unless disable_hetjob_steps is given"),
    works("max_switch_wait", "the most seconds that a job waits for its --switches", |d, v| {
        set(&mut d.settings.fabric.max_switch_wait, seconds(v))
    }),
    inert("no_backup_scheduling", "a standby that takes over always schedules"),
    works("nohold_on_prolog_fail", "A job whose prolog fails is requeued without a hold", |d, _| {
        set(&mut d.settings.scripts.holds_on_failure, Ok(false))
    }),
    works("whole_hetjob", WHOLE_JOB, |d, _| set(&mut d.settings.cancel_all_components, Ok(true))),
    works("whole_pack", WHOLE_JOB, |d, _| set(&mut d.settings.cancel_all_components, Ok(true))),
    inert("Ignore_NUMA", MEASURED),
    inert("bf_licenses", "backfill always keeps licences for the jobs ahead"),
    inert("spec_cores_first", "it only changes which cores of a node are left to the system"),
    inert("salloc_wait_nodes", "a job starts once all its nodes are up"),
    inert("sbatch_wait_nodes", "a job starts once all its nodes are up"),
    refused("allow_zero_lic", LATER),
    works("extra_constraints", "a job's --extra filters nodes by their Extra", |d, _| {
        set(&mut d.settings.extra_constraints, Ok(true))
    }),
    refused("ignore_constraint_validation", LATER),
    refused("ignore_prefer_validation", LATER),
    refused("max_array_tasks", "it is not built yet; use MaxArraySize"),
    refused("max_script_size", FIXED_LIMIT).or("4194304"),
    refused("max_submit_line_size", FIXED_LIMIT).or("1048576"),
    refused("pack_serial_at_end", PLACEMENT),
];

pub static SELECT: &[Key<Draft>] = &[
    works("CR_CPU", "jobs get single CPUs", |d, _| d.consume(Cpu, false)),
    works("CR_CPU_Memory", "jobs get single CPUs, and memory is counted", |d, _| d.consume(Cpu, true)),
    works("CR_Core", "jobs get whole cores", |d, _| d.consume(Core, false)),
    works("CR_Core_Memory", "jobs get whole cores, and memory is counted", |d, _| d.consume(Core, true)),
    works("CR_Socket", "jobs get whole sockets", |d, _| d.consume(Socket, false)),
    works("CR_Socket_Memory", "jobs get whole sockets, and memory is counted", |d, _| {
        d.consume(Socket, true)
    }),
    works("CR_Memory", "with select/linear, memory is counted", |d, _| d.consume(Node, true)),
    inert("CR_CORE_DEFAULT_DIST_BLOCK", "it only changes which cores of a node a job gets"),
    works("CR_ONE_TASK_PER_CORE", "--ntasks-per-core is 1 by default", |d, _| {
        set(&mut d.settings.one_task_per_core, Ok(true))
    }),
    works("CR_Pack_Nodes", "a step fills each node before the next, unless it has -m", |d, _| {
        set(&mut d.settings.pack_tasks, Ok(true))
    }),
    works("ENFORCE_BINDING_GRES", "--gres-flags=enforce-binding is the default", |d, _| {
        set(&mut d.settings.cpus_near_gpus, Ok(true))
    }),
    works("MULTIPLE_SHARING_GRES_PJ", "a job's shards on a node may come from several GPUs", |d, _| {
        set(&mut d.settings.shards_span_gpus, Ok(true))
    }),
    refused("CR_LLN", PLACEMENT),
    refused("LL_SHARED_GRES", PLACEMENT),
    refused("ONE_TASK_PER_SHARING_GRES", PLACEMENT),
];

pub static MPI: &[Key<Draft>] = &[
    works("ports", "the range that --resv-ports takes from", |d, v| {
        set(&mut d.settings.ports, port_range(v))
    }),
    refused("disable_slurm_hydra_bootstrap", "set HYDRA_BOOTSTRAP in the job's environment instead"),
];

pub static LABELS: &[Key<Draft>] = &[
    works("select", "every job with a label is --exclusive=mcs", |d, _| {
        set(&mut d.settings.separate_labels, Ok(true))
    }),
    inert("ondemand", "a job has a label only if it asks for one"),
    inert("ondemandselect", "it is the default"),
    refused("enforced", LATER),
    refused("noselect", LATER),
    refused("privatedata", "PrivateData hides jobs by their owner and account, and not by label"),
];

pub static DEPENDENCY: &[Key<Draft>] = &[
    works("kill_invalid_depend", KILL_INVALID, |d, _| set(&mut d.settings.kill_invalid_dependents, Ok(true))),
    inert("disable_remote_singleton", DEPENDENT),
    inert("max_depend_depth", TUNING),
];

pub static ACCOUNTING_GATHER: &[Key<Draft>] = &[
    inert("DisableGPUAcct", AGENT),
    inert("NoShared", SHARED_PAGES),
    inert("OverMemoryKill", "memory limits are always enforced where memory is scheduled"),
    inert("UsePss", SHARED_PAGES),
];

pub static LAUNCH: &[Key<Draft>] = &[
    inert("disable_send_gids", AGENT),
    inert("mem_sort", AGENT),
    inert("mpir_use_nodeaddr", AGENT),
    inert("slurmstepd_memlock", AGENT),
    inert("slurmstepd_memlock_all", AGENT),
    inert("batch_step_set_cpu_freq", SPEEDS),
    inert("cray_net_exclusive", DEPENDENT),
    inert("lustre_no_flush", DEPENDENT),
    inert("ulimit_pam_adopt", DEPENDENT),
    inert("use_interactive_step", "salloc starts its shell where it is run; srun --pty gives one on a node"),
    inert("enable_nss_slurm", "jobs always see their own user, groups and nodes"),
    refused("test_exec", LATER),
];

pub static PRIVATE_DATA: &[Key<Draft>] = &[
    works("accounts", "only its coordinators see an account", |d, _| d.hide(Private::Accounts)),
    works("events", "nodes' events and instances are hidden", |d, _| d.hide(Private::Events)),
    works("jobs", "others' jobs are hidden, but from their account's coordinators", |d, _| {
        d.hide(Private::Jobs)
    }),
    works("nodes", "the nodes' states are hidden", |d, _| d.hide(Private::Nodes)),
    works("partitions", "the partitions are hidden", |d, _| d.hide(Private::Partitions)),
    works("reservations", "a user sees only the reservations that they may use", |d, _| {
        d.hide(Private::Reservations)
    }),
    works("usage", "others' usage is hidden, but from their account's coordinators", |d, _| {
        d.hide(Private::Usage)
    }),
    works("users", "other users and their associations are hidden", |d, _| d.hide(Private::Users)),
    inert("cloud", "nodes that are off are always shown"),
];

#[rustfmt::skip]
pub static PROLOG: &[Key<Draft>] = &[
    works("Alloc", "The prolog runs on all of a job's nodes when the job starts",
        |d, _| set(&mut d.settings.scripts.at_allocation, Ok(true))),
    works("DeferBatch", "A batch script waits for the prolog on all its job's nodes",
        |d, _| set(&mut d.settings.scripts.defers_batch, Ok(true))),
    works("ForceRequeueOnFail", "A batch job whose prolog fails is requeued even with `--no-requeue`",
        |d, _| set(&mut d.settings.scripts.forces_requeue, Ok(true))),
    works("NoHold", "With `Alloc`, `salloc` does not wait for the prolog",
        |d, _| set(&mut d.settings.scripts.grants_early, Ok(true))),
    inert("RunInJob", "prologs and epilogs always run outside the job's limits"),
    works("Serial", "A node runs one prolog or epilog at a time",
        |d, _| set(&mut d.settings.scripts.serial, Ok(true))),
    refused("Contain", "adopting SSH sessions into a job is not built yet"),
    refused("X11", "X11 forwarding is not built yet"),
];

const FEWEST: &str = "a job never displaces more jobs than it must";

#[rustfmt::skip]
pub static PREEMPT: &[Key<Draft>] = &[
    works("min_exempt_priority", "jobs of at least this priority are not preempted",
        |d, v| set(&mut d.settings.preemption.min_exempt_priority, number(v).map(Some))),
    works("reclaim_licenses", "jobs are preempted for their licences too",
        |d, _| set(&mut d.settings.preemption.reclaim_licenses, Ok(true))),
    works("send_user_signal", "a victim gets its --signal when it is chosen",
        |d, _| set(&mut d.settings.preemption.send_user_signal, Ok(true))),
    works("suspend_grace_time", "seconds between SIGTSTP and SIGSTOP for a victim that is suspended",
        |d, v| set(&mut d.settings.preemption.suspend_grace_time, seconds(v))),
    works("youngest_first", "the jobs that started last are preempted first",
        |d, _| set(&mut d.settings.preemption.youngest_first, Ok(true))),
    inert("reorder_count", FEWEST),
    inert("strict_order", FEWEST),
];

pub static TOKENS: &[Key<Draft>] = &[
    works("disable_token_creation", "only administrators may use `scontrol token`", |d, _| {
        set(&mut d.settings.api.users_make_tokens, Ok(false))
    }),
    works("jwks", "a file of keys whose RS256 tokens are accepted", |d, v| {
        set(&mut d.settings.api.jwks, api::file(v))
    }),
    works("jwt_key", "a file with the secret for HS256 tokens, in place of the cluster's own", |d, v| {
        set(&mut d.settings.api.token_key, api::file(v))
    }),
    works("max_token_lifespan", "the most seconds that a user's token may last", |d, v| {
        set(&mut d.settings.api.max_token_lifespan, api::lifespan(v))
    }),
    works("userclaimfield", "the claim that names the user, where a token has no `sun`", |d, v| {
        set(&mut d.settings.api.user_claim, crate::conf::hooks::text(v))
    }),
];

pub static API: &[Key<Draft>] = &[
    works("listen", "Drover's own key: ADDRESS:PORT to serve the REST API and the dashboard on", |d, v| {
        set(&mut d.settings.api.listen, api::address(v))
    }),
    works("certificate", "a PEM file with its certificate, which it needs off loopback", |d, v| {
        set(&mut d.settings.api.certificate, api::file(v))
    }),
    works("private_key", "a PEM file with that certificate's key", |d, v| {
        set(&mut d.settings.api.private_key, api::file(v))
    }),
    works("requests_per_second", "the most HTTP requests of each user", |d, v| {
        set(&mut d.settings.api.requests_per_second, api::rate(v))
    }),
];

pub static CRON: &[Key<Draft>] = &[
    works("enable", "users may keep recurring jobs with scrontab", |d, _| {
        set(&mut d.settings.cron.is_on, Ok(true))
    }),
    works("explicit_scancel", "scancel needs --cron for a recurring job", |d, _| {
        set(&mut d.settings.cron.needs_confirmation, Ok(true))
    }),
];

pub static CONTROLLER: &[Key<Draft>] = &[
    inert("conmgr_connect_timeout", NETWORK),
    inert("conmgr_max_connections", NETWORK),
    inert("conmgr_read_timeout", NETWORK),
    inert("conmgr_threads", NETWORK),
    inert("conmgr_use_poll", NETWORK),
    inert("conmgr_wait_write_delay", NETWORK),
    inert("conmgr_write_timeout", NETWORK),
    inert("cloud_dns", NETWORK),
    inert("cloud_reg_addrs", NETWORK),
    inert("validate_nodeaddr_threads", NETWORK),
    inert("enable_configless", "agents never read the file"),
    inert("node_reg_mem_percent", MEASURED),
    inert("max_dbd_msg_action", STORE),
    inert("enable_stepmgr", TUNING),
    inert("no_quick_restart", TUNING),
    works("allow_user_triggers", "any user may set triggers", |d, _| {
        set(&mut d.settings.triggers.open_to_users, Ok(true))
    }),
    works("disable_triggers", "nobody may set a trigger", |d, _| {
        set(&mut d.settings.triggers.closed, Ok(true))
    }),
    works("idle_on_node_suspend", "powering a node down ends its drain or down state", |d, _| {
        set(&mut d.power().idle_on_suspend, Ok(true))
    }),
    works("max_powered_nodes", "the most nodes that may be on; a job that needs more waits", |d, v| {
        set(&mut d.power().max_powered_nodes, limit(v))
    }),
    inert("power_save_interval", "a power program is called as soon as it is due"),
    works(
        "power_save_min_interval",
        "the fewest seconds between rounds of ResumeProgram and SuspendProgram",
        |d, v| set(&mut d.power().min_interval, seconds(v)),
    ),
    works("reboot_from_controller", "the controller runs RebootProgram, and gives it the nodes", |d, _| {
        set(&mut d.power().reboot_from_controller, Ok(true))
    }),
    works("rl_bucket_size", "requests that a user may send at once", |d, v| {
        set(&mut d.settings.rate_limit.burst, number_within(v, 1, u32::MAX))
    }),
    inert("rl_log_freq", "a refusal is logged at the debug level"),
    works("rl_refill_period", "seconds in which a user gets rl_refill_rate more requests", |d, v| {
        let seconds = number_within(v, 1, 86_400);
        set(&mut d.settings.rate_limit.period, seconds.map(|count| Duration::from_secs(count.into())))
    }),
    works("rl_refill_rate", "requests that a user gets in each period", |d, v| {
        set(&mut d.settings.rate_limit.requests, number_within(v, 1, u32::MAX))
    }),
    inert("rl_table_size", "the table grows as it must"),
    works("user_resv_delete", "whoever may run in a reservation may delete it", |d, _| {
        set(&mut d.settings.reservations.users_delete, Ok(true))
    }),
    works("rl_enable", "limit each user's rate of requests; commands wait their turn", |d, _| {
        set(&mut d.settings.rate_limit.is_on, Ok(true))
    }),
];

const EXEMPT: &str = "idleness does not power down a node in this state";
const NO_SUCH_STATE: &str = "no node is ever in this state";

pub static EXEMPT_STATES: &[Key<Draft>] = &[
    works("CLOUD", EXEMPT, |d, _| d.exempt(ExemptState::OnDemand)),
    works("DOWN", EXEMPT, |d, _| d.exempt(ExemptState::Down)),
    works("DRAIN", EXEMPT, |d, _| d.exempt(ExemptState::Drained)),
    works("DYNAMIC_NORM", EXEMPT, |d, _| d.exempt(ExemptState::Dynamic)),
    works("FAIL", "the same as DRAIN", |d, _| d.exempt(ExemptState::Drained)),
    works("MAINTENANCE", EXEMPT, |d, _| d.exempt(ExemptState::InMaintenance)),
    works("NOT_RESPONDING", EXEMPT, |d, _| d.exempt(ExemptState::Silent)),
    works("RESERVED", EXEMPT, |d, _| d.exempt(ExemptState::Reserved)),
    inert("DYNAMIC_FUTURE", NO_SUCH_STATE),
    inert("INVALID_REG", NO_SUCH_STATE),
    inert("PERFCTRS", NO_SUCH_STATE),
    inert("PLANNED", NO_SUCH_STATE),
];

pub static RECONFIGURE: &[Key<Draft>] = &[
    works(
        "KeepPowerSaveSettings",
        "the SuspendExc lists in force outlast a new reading of the file",
        |d, _| set(&mut d.power().keep_exemptions, Ok(true)),
    ),
    works("KeepPartInfo", "the partitions in force outlast a new reading of the file", |d, _| {
        set(&mut d.settings.live.keep, Ok(drover_model::KeptPartitions::Everything))
    }),
    works("KeepPartState", "only their states do", |d, _| {
        let keep = d.settings.live.keep.max(drover_model::KeptPartitions::States);
        set(&mut d.settings.live.keep, Ok(keep))
    }),
];

pub static NODE_DAEMON: &[Key<Draft>] = &[
    inert("conmgr_connect_timeout", NETWORK),
    inert("conmgr_max_connections", NETWORK),
    inert("conmgr_read_timeout", NETWORK),
    inert("conmgr_threads", NETWORK),
    inert("conmgr_use_poll", NETWORK),
    inert("conmgr_wait_write_delay", NETWORK),
    inert("conmgr_write_timeout", NETWORK),
    inert("allow_ecores", MEASURED),
    inert("config_overrides", MEASURED),
    inert("l3cache_as_socket", MEASURED),
    inert("numa_node_as_socket", MEASURED),
    inert("contain_spank", DEPENDENT),
    inert("shutdown_on_reboot", "a node that is rebooting takes no job, whether or not its agent runs"),
];

pub static TASK: &[Key<Draft>] = &[
    refused("Autobind", BINDING),
    refused("Cores", BINDING),
    refused("SlurmdOffSpec", BINDING),
    refused("Sockets", BINDING),
    refused("Threads", BINDING),
    refused("Verbose", BINDING),
    works("OOMKillStep", "end a whole step when one of its processes is killed for memory", |d, _| {
        set(&mut d.settings.oom_kills_step, Ok(true))
    }),
    inert("Sched", OBSOLETE),
];
