//! The keys that say how jobs are scheduled and paid for.

use drover_model::limits::{MAX_ARRAY_SIZE, MAX_CPUS_PER_NODE, MAX_HOSTS};
use drover_slurm::conf::history::{PRIVATE, RECORDS};
use drover_slurm::conf::hooks::{CHECKED_STATES, SUBMIT_FILTERS};
use drover_slurm::conf::{LIMIT_NAMES, MAX_FIRST_JOB_ID, PARTITION_STATES};
use serde_json::{Value, json};

use super::kinds::{Key, boolean, duration, list, money, named, number, record, size, text, word};
use crate::yaml::{ENFORCEMENT, UNITS};

pub fn node_traits() -> [Key; 2] {
    [
        ("features", list(text()), "What --constraint may ask for."),
        ("weight", number(0, u32::MAX - 1), "Lighter nodes are used first. Default: 1."),
    ]
}

pub fn node() -> Value {
    let hardware = [
        ("memory", size(), "The most to offer to jobs. Default: what is measured."),
        (
            "gres",
            list(text()),
            "What --gres may ask for, such as gpu:a100:4. Default: the GPUs that it finds.",
        ),
    ];
    record([node_traits(), hardware].concat())
}

pub fn price() -> Value {
    let mut price = record(vec![
        ("on-demand", money(), "For an on-demand machine."),
        ("spot", money(), "For a spot machine."),
    ]);
    // A single value is the price on demand.
    price["type"] = json!(["object", "number", "string"]);
    price["pattern"] = ".".into();
    price
}

pub fn budget() -> Value {
    record(vec![
        ("monthly", money(), "For the whole cluster."),
        ("users", named(money()), "For the jobs of each user."),
        ("accounts", named(money()), "For the jobs of each account."),
    ])
}

/// With the defaults and limits that both the cluster and a partition may set.
fn with_job_sizes(mut keys: Vec<Key>) -> Value {
    keys.extend([
        ("default_memory_per_cpu", size(), "What a job gets for each CPU if it names no memory."),
        (
            "default_memory_per_node",
            text(),
            "What a job gets on each node if it names no memory: a size, or `all`.",
        ),
        ("max_memory_per_cpu", size(), "The most that a job may have for each CPU."),
        ("max_memory_per_node", size(), "The most that a job may have on each node."),
        (
            "default_cpus_per_gpu",
            number(1, MAX_CPUS_PER_NODE),
            "What a job gets for each GPU if it names no CPUs.",
        ),
        ("default_memory_per_gpu", size(), "What a job gets for each GPU if it names no memory."),
    ]);
    record(keys)
}

pub fn partition() -> Value {
    let keys = vec![
        ("pools", list(text()), "The pools that its jobs run on."),
        ("nodes", list(text()), "Host lists of the static nodes that its jobs run on."),
        (
            "default",
            boolean(),
            "It takes the jobs that name no partition. Default: true if it is the only one.",
        ),
        (
            "state",
            word(PARTITION_STATES),
            "`down` starts no job, `drain` accepts none, `inactive` does neither. Default: up.",
        ),
        ("max_time", text(), "The longest time limit, such as 2d. Default: unlimited."),
        ("default_time", text(), "The time limit of a job that names none. Default: `max_time`."),
        ("min_nodes", number(0, MAX_HOSTS as u32), "The fewest nodes in one job."),
        ("max_nodes", number(1, MAX_HOSTS as u32), "The most nodes in one job."),
        (
            "max_cpus_per_node",
            number(1, MAX_CPUS_PER_NODE),
            "The most CPUs of one node that its jobs may hold together.",
        ),
        ("qos", text(), "A QOS whose limits govern its jobs, ahead of their own."),
        ("allow_groups", list(text()), "The Unix groups that may use and see it. Default: all."),
        (
            "allow_accounts",
            list(text()),
            "The accounts that may use it, with those beneath them. Default: all.",
        ),
        ("deny_accounts", list(text()), "The accounts that may not use it, with those beneath them."),
        ("allow_qos", list(text()), "The QOS that may use it. Default: all."),
        ("deny_qos", list(text()), "The QOS that may not use it."),
        ("deny_root", boolean(), "Root may run no job in it. Default: the cluster's setting."),
        ("submit_hosts", list(text()), "Host lists of the hosts that it takes jobs from. Default: all."),
        ("exclusive", boolean(), "Every job gets whole nodes. Default: false."),
        ("exclusive_user", boolean(), "A node runs one user's jobs at a time. Default: false."),
        ("priority_tier", number(0, 65_533), "Jobs in a higher tier are considered first. Default: 1."),
        ("job_factor", number(0, 65_533), "What its jobs gain in priority, beside others'. Default: 1."),
        ("billing_weights", named(text()), "What a job is charged for each resource. Default: `cpu: 1`."),
        ("hidden", boolean(), "sinfo and squeue leave it out unless asked. Default: false."),
        ("root_only", boolean(), "Only root may submit to it. Default: false."),
        ("needs_reservation", boolean(), "It takes only jobs that name a reservation. Default: false."),
    ];
    with_job_sizes([keys, super::placement::partition()].concat())
}

pub fn settings() -> Value {
    let count = || number(1, u32::MAX);
    let keys = vec![
        (
            "track_memory",
            boolean(),
            "The jobs on a node may together ask for no more than it has. Default: true.",
        ),
        (
            "allocation_unit",
            word(UNITS),
            "The smallest piece that a job is given: `cpu`, `core`, `socket` or `node`. Default: core.",
        ),
        ("backfill", boolean(), "Start a later job where that delays no earlier one. Default: true."),
        (
            "backfill_depth",
            number(1, 1_000_000),
            "How many waiting jobs get a planned start that backfill may not delay. Default: 100.",
        ),
        ("promises", super::priority::backfill_rules(), "Which of those jobs get one."),
        ("priority", super::priority::priority(), "What orders the queue."),
        (
            "enforce_partition_limits",
            word(ENFORCEMENT),
            "Refuse a job unless `any` or `all` of its partitions admit it. With `no`, it waits. Default: no.",
        ),
        (
            "enforce",
            list(word(drover_slurm::conf::policy::RULES)),
            "The rules of the account tree that jobs are held to. Default: none.",
        ),
        ("deny_root", boolean(), "Root may run no job. Default: false."),
        ("track_wckeys", boolean(), "A job that names no WCKey gets its owner's default. Default: false."),
        (
            "limits_stop_queue",
            boolean(),
            "A job that waits for an association's limit holds up its partition. Default: false.",
        ),
        (
            "tracked_resources",
            list(text()),
            "More resources to list, such as `gres/gpu:a100` or `license/matlab`.",
        ),
        ("kill_wait", duration(), "Between SIGTERM and SIGKILL. Default: 30s."),
        (
            "unkillable_timeout",
            duration(),
            "How long a process may outlive SIGKILL before its node is drained. Default: 60s.",
        ),
        ("usage_interval", duration(), "The longest pause between samples of a step's usage. Default: 30s."),
        (
            "oom_kills_step",
            boolean(),
            "End a whole step when one of its processes is killed for memory. Default: false.",
        ),
        (
            "shards_span_gpus",
            boolean(),
            "A job's shards on a node may come from several GPUs. Default: false.",
        ),
        ("cpus_near_gpus", boolean(), "`--gres-flags=enforce-binding` is the default. Default: false."),
        ("one_task_per_core", boolean(), "`--ntasks-per-core` is 1 by default. Default: false."),
        (
            "pack_tasks",
            boolean(),
            "A step fills each node before the next, unless it has `-m`. Default: false.",
        ),
        ("allow_core_spec", boolean(), "Jobs may use `--core-spec` and `--thread-spec`. Default: true."),
        (
            "separate_labels",
            boolean(),
            "Every job with an `--mcs-label` is `--exclusive=mcs`. Default: false.",
        ),
        (
            "over_time_limit",
            duration(),
            "How far past its time limit a job may run, or `unlimited`. Default: 0.",
        ),
        (
            "min_job_age",
            duration(),
            "How long an ended job stays in `squeue`, or `never` to keep it. Default: 5m.",
        ),
        (
            "node_timeout",
            duration(),
            "How long a node may be silent before its jobs are taken from it, or `never`. Default: 30s.",
        ),
        (
            "return_to_service",
            boolean(),
            "A node set down for its silence comes back by itself. Default: true.",
        ),
        ("first_job_id", number(1, MAX_FIRST_JOB_ID), "The id of the first job. Default: 1."),
        ("max_job_count", count(), "Jobs and array tasks that have not ended. Default: 2000000."),
        (
            "max_array_size",
            number(0, MAX_ARRAY_SIZE),
            "One more than the highest array index. Default: 100001.",
        ),
        ("max_step_count", count(), "Steps in one job. Default: 40000."),
        (
            "reservation_overrun",
            duration(),
            "How long a job may outlast its reservation, or `unlimited`. Default: 0.",
        ),
        (
            "users_delete_reservations",
            boolean(),
            "Whoever may run in a reservation may delete it. Default: false.",
        ),
        (
            "reconfigure_keeps_partitions",
            word(crate::yaml::reservations::KEPT),
            "What `scontrol reconfigure` keeps of the partitions in force. Default: nothing.",
        ),
        ("max_node_count", number(0, u32::MAX), "`scontrol create` may add nodes until there are this many."),
        ("reboot_program", text(), "What a static node runs for `scontrol reboot` and --reboot."),
        (
            "reboot_from_controller",
            boolean(),
            "The controller runs it, and gives it the nodes. Default: false.",
        ),
        ("reboot_timeout", duration(), "How long a node may take to reboot. Default: 1m."),
        ("cron", boolean(), "Users may keep recurring jobs with `scrontab`. Default: false."),
        ("cron_explicit_cancel", boolean(), "`scancel` needs `--cron` for a recurring job. Default: false."),
        ("private", list(word(PRIVATE)), "What ordinary users may not see of others. Default: nothing."),
        (
            "purge_events_after",
            text(),
            "How long nodes' events are kept, such as 90days or 12months. Default: never.",
        ),
        (
            "purge_jobs_after",
            text(),
            "How long ended jobs are kept, such as 90days or 12months. Default: never.",
        ),
        (
            "purge_reservations_after",
            text(),
            "How long reservations are kept, such as 90days or 12months. Default: never.",
        ),
        (
            "purge_steps_after",
            text(),
            "How long ended jobs' steps are kept, such as 90days or 12months. Default: never.",
        ),
        (
            "purge_transactions_after",
            text(),
            "How long changes to the accounts are kept, such as 90days or 12months. Default: never.",
        ),
        (
            "purge_usage_after",
            text(),
            "How long hourly sums of usage are kept, such as 90days or 12months. Default: never.",
        ),
        (
            "archive",
            list(word(RECORDS)),
            "What is written to an archive before it is purged. Default: nothing.",
        ),
        ("archive_folder", text(), "Where archives are written. Default: `archive` in the cluster's folder."),
        (
            "api_listen",
            text(),
            "ADDRESS:PORT to serve the REST API and the dashboard on, beside a loopback port.",
        ),
        (
            "api_certificate",
            text(),
            "A PEM file with the certificate for `api_listen`, which needs one off loopback.",
        ),
        ("api_private_key", text(), "A PEM file with that certificate's key."),
        (
            "api_requests_per_second",
            number(1, 1_000_000),
            "The most HTTP requests of each user. Default: 500.",
        ),
        ("token_key", text(), "A file with the secret for HS256 tokens, in place of the cluster's own."),
        ("token_jwks", text(), "A file of keys whose RS256 tokens are accepted."),
        ("token_user_claim", text(), "The claim that names the user, where a token has no `sun`."),
        ("user_tokens", boolean(), "Whether users may run `scontrol token`. Default: true."),
        ("max_token_lifespan", duration(), "The longest that a user's token or dashboard session may last."),
        ("triggers", boolean(), "Triggers may be set with `strigger`. Default: true."),
        ("user_triggers", boolean(), "Any user may set them, and not only administrators. Default: false."),
        ("requeue", boolean(), "Batch jobs may be requeued unless they say otherwise. Default: true."),
        (
            "kill_invalid_dependents",
            boolean(),
            "Cancel a job whose dependency can never be met. Default: false.",
        ),
        ("forbid_shrinking", boolean(), "`scontrol` may not take nodes from a running job. Default: false."),
        ("forbid_heterogeneous_steps", boolean(), "A step may have only one component. Default: false."),
        (
            "cancel_all_components",
            boolean(),
            "Cancelling any component of a heterogeneous job cancels them all. Default: false.",
        ),
        (
            "pam_limits",
            boolean(),
            "A job has the resource limits of the PAM service `slurm`. Default: false.",
        ),
        ("append_output", boolean(), "Append to output files that exist. Default: false."),
        (
            "kill_on_bad_exit",
            boolean(),
            "A task that fails ends its step, unless `srun` is given `-K0`. Default: false.",
        ),
        (
            "straggler_wait",
            duration(),
            "How long a step's tasks may outlive the first to exit, unless `srun` is given `--wait`. Zero is for ever. Default: 0s.",
        ),
        (
            "srun_ports",
            text(),
            "The ports that `srun`, `sattach` and `sbcast` listen on for other hosts, such as `60001-63000`. Default: any.",
        ),
        ("ports", text(), "The range that --resv-ports takes from, as in 12000-12999."),
        (
            "requests_per_second",
            count(),
            "How fast each user but the administrators may send requests. Default: no limit.",
        ),
        (
            "request_burst",
            count(),
            "How many requests a user may send at once under that limit. Default: 30.",
        ),
        ("requeue_exit", list(number(0, 255)), "Exit codes that requeue a batch job."),
        ("requeue_exit_hold", list(number(0, 255)), "Exit codes that requeue and hold a batch job."),
        (
            "default_mpi",
            word(drover_slurm::mpi::TYPES),
            "The MPI type of a step that names none. Default: none.",
        ),
        (
            "propagated_limits",
            list(word(LIMIT_NAMES)),
            "The submitter's limits that a job inherits. Default: all.",
        ),
        ("licenses", named(number(0, u32::MAX)), "A count for each licence's name."),
        ("prolog", list(text()), "Paths or patterns of scripts that a node runs before each job."),
        ("epilog", list(text()), "Paths or patterns of scripts that a node runs after each job."),
        ("task_prolog", list(text()), "Scripts that run before each task, as the job's user."),
        ("task_epilog", list(text()), "Scripts that run after each task, as the job's user."),
        ("controller_prolog", list(text()), "Programs that the controller runs before each job."),
        ("controller_epilog", list(text()), "Programs that the controller runs after each job."),
        ("srun_prolog", text(), "The default of srun --prolog."),
        ("srun_epilog", text(), "The default of srun --epilog."),
        ("reservation_prolog", text(), "A program that is told of each reservation that begins."),
        ("reservation_epilog", text(), "A program that is told of each reservation that ends."),
        ("unkillable_program", text(), "What a node runs for a step that outlives SIGKILL."),
        ("health_check_program", text(), "What each node runs to check its health."),
        ("health_check_interval", duration(), "The time between health checks. Default: none is run."),
        ("health_check_states", list(word(CHECKED_STATES)), "Which nodes are checked. Default: all."),
        ("stagger_health_checks", boolean(), "Nodes take turns through the interval."),
        ("mail_program", text(), "What the controller runs to send mail. Default: /bin/mail."),
        ("mail_domain", text(), "Follows the owner's name, for a job with no --mail-user."),
        ("completion_file", text(), "A file that gets a line for each ended job."),
        ("completion_script", text(), "A program that is told of each ended job."),
        ("submit_script", text(), "A job_submit.lua, which may change or refuse each submission and update."),
        ("submit_filters", list(word(SUBMIT_FILTERS)), "What each submission passes through, in order."),
        ("script_timeout", duration(), "A prolog or epilog that runs longer is killed. Default: 1h."),
        ("serial_scripts", boolean(), "A node runs one prolog or epilog at a time."),
        ("prolog_at_allocation", boolean(), "The prolog runs on all a job's nodes when it starts."),
        ("grant_before_prolog", boolean(), "salloc and srun do not wait for the prolog. Steps still do."),
        ("batch_awaits_all_prologs", boolean(), "The batch script waits for the prolog on all its nodes."),
        (
            "prolog_failure_forces_requeue",
            boolean(),
            "A failed prolog requeues a batch job despite --no-requeue.",
        ),
        (
            "prolog_failure_holds_job",
            boolean(),
            "A job that a failed prolog requeues is held. Default: true.",
        ),
    ];
    with_job_sizes([keys, super::placement::settings()].concat())
}
