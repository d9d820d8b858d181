//! Which of Slurm's keys decide each of a blueprint's settings, and each key of a partition.

use drover_blueprint::{KEPT, UNITS};
use drover_model::{GpuDefaults, IndexSet, MemoryRequest, MiB, Partition, Quantifier, Settings};
use drover_slurm::conf::{self, LIMIT_NAMES, PARTITION_STATES};

use super::{Mapping, placement, priority, some, word};
use crate::value::{Map, Value};

fn texts(items: &[impl ToString]) -> Option<Value> {
    some(Vec::from_iter(items.iter().map(ToString::to_string)))
}

fn memory_rows(
    default: Option<MemoryRequest>,
    most: Option<MemoryRequest>,
    gpu: GpuDefaults,
) -> Vec<Mapping> {
    let split = |request| match request {
        Some(MemoryRequest::PerCpu(size)) => (some(size), None),
        Some(MemoryRequest::PerNode(MiB::ZERO)) => (None, some("all")),
        Some(MemoryRequest::PerNode(size)) => (None, some(size)),
        _ => (None, None),
    };
    let (default, most) = (split(default), split(most));
    vec![
        ("default_memory_per_cpu", "DefMemPerCPU DefMemPerNode", default.0),
        ("default_memory_per_node", "DefMemPerCPU DefMemPerNode", default.1),
        ("max_memory_per_cpu", "MaxMemPerCPU MaxMemPerNode", most.0),
        ("max_memory_per_node", "MaxMemPerCPU MaxMemPerNode", most.1),
        ("default_cpus_per_gpu", "DefCpuPerGPU", gpu.cpus.map(Value::from)),
        ("default_memory_per_gpu", "DefMemPerGPU", gpu.memory.map(Value::from)),
    ]
}

pub fn partition_rows(it: &Partition) -> Vec<Mapping> {
    let mut rows = vec![
        ("default", "Default", None),
        ("state", "State", word(PARTITION_STATES, &it.state).map(Value::from)),
        ("max_time", "MaxTime", some(it.max_time)),
        ("default_time", "DefaultTime", it.default_time.map(Value::from)),
        ("min_nodes", "MinNodes", some(it.min_nodes)),
        ("max_nodes", "MaxNodes", it.max_nodes.map(Value::from)),
        ("max_cpus_per_node", "MaxCPUsPerNode", it.max_cpus_per_node.map(Value::from)),
        ("qos", "QOS", it.qos.as_ref().map(|name| name.as_str().into())),
        ("allow_groups", "AllowGroups", texts(&it.access.groups)),
        ("allow_accounts", "AllowAccounts", texts(&it.access.accounts.allowed)),
        (
            "deny_accounts",
            "DenyAccounts",
            texts(&it.access.accounts.denied).filter(|_| it.access.accounts.allowed.is_empty()),
        ),
        ("allow_qos", "AllowQos", texts(&it.access.qos.allowed)),
        ("deny_qos", "DenyQos", texts(&it.access.qos.denied).filter(|_| it.access.qos.allowed.is_empty())),
        ("deny_root", "DisableRootJobs", it.access.bars_root.map(Value::from)),
        ("submit_hosts", "AllocNodes", texts(&it.access.submit_hosts)),
        ("exclusive", "OverSubscribe Shared", some(it.exclusive)),
        ("exclusive_user", "ExclusiveUser", some(it.exclusive_user)),
        ("exclusive_block", "ExclusiveTopo", some(it.exclusive_block)),
        (
            "preempt_mode",
            "PreemptMode",
            it.preemption.mode.and_then(|mode| word(conf::preemption::MODES, &mode)).map(Value::from),
        ),
        ("grace_time", "GraceTime", some(it.preemption.grace_time)),
        ("priority_tier", "PriorityTier Priority", some(it.priority_tier)),
        ("job_factor", "PriorityJobFactor Priority", some(it.job_factor)),
        ("billing_weights", "TRESBillingWeights", priority::weights(&it.billing_weights)),
        ("hidden", "Hidden", some(it.hidden)),
        ("root_only", "RootOnly", some(it.root_only)),
        ("needs_reservation", "ReqResv", some(it.needs_reservation)),
    ];
    rows.extend(memory_rows(it.default_memory, it.max_memory, it.gpu_defaults));
    rows
}

#[rustfmt::skip]
fn hook_rows(it: &Settings) -> Vec<Mapping> {
    let (check, text) = (&it.hooks.health_check, |text: &Option<String>| text.clone().map(Value::from));
    let (file, script) = match it.hooks.completions.clone() {
        Some(drover_model::CompletionFeed::File(path)) => (Some(path), None),
        Some(drover_model::CompletionFeed::Script(path)) => (None, Some(path)),
        None => (None, None),
    };
    vec![
        ("controller_prolog", "PrologSlurmctld", some(it.hooks.controller_prolog.clone())),
        ("controller_epilog", "EpilogSlurmctld", some(it.hooks.controller_epilog.clone())),
        ("srun_prolog", "SrunProlog", text(&it.step_rules.prolog)),
        ("srun_epilog", "SrunEpilog", text(&it.step_rules.epilog)),
        ("reservation_prolog", "ResvProlog", text(&it.hooks.reservation_prolog)),
        ("reservation_epilog", "ResvEpilog", text(&it.hooks.reservation_epilog)),
        ("unkillable_program", "UnkillableStepProgram", text(&it.scripts.unkillable_program)),
        ("health_check_program", "HealthCheckProgram", text(&check.program)),
        ("health_check_interval", "HealthCheckInterval", some(check.interval)),
        ("health_check_states", "HealthCheckNodeState", some(Vec::from_iter(check.states.iter().filter_map(|it| word(conf::hooks::CHECKED_STATES, it))))),
        ("stagger_health_checks", "HealthCheckNodeState", some(check.is_staggered)),
        ("submit_filters", "JobSubmitPlugins", some(Vec::from_iter(conf::hooks::submit_filter_names(&it.hooks).map(String::from)))),
        ("mail_program", "MailProg", text(&it.hooks.mail_program)),
        ("mail_domain", "MailDomain", text(&it.hooks.mail_domain)),
        ("completion_file", "JobCompType JobCompLoc", text(&file)),
        ("completion_script", "JobCompType JobCompLoc", text(&script)),
    ]
}

#[rustfmt::skip]
pub fn setting_rows(it: &Settings) -> Vec<Mapping> {
    const SELECT: &str = "SelectType SelectTypeParameters=CR_C SelectTypeParameters=CR_Socket SelectTypeParameters=CR_Memory";
    let codes = |set: &IndexSet| some(Vec::from_iter(set.iter().map(|code| code.to_string())));
    let ports = |set: &IndexSet| set.iter().next().zip(set.iter().last()).map(|(a, b)| format!("{a}-{b}").into());
    let enforced = it.enforce_partition_limits.map(|it| if it == Quantifier::Any { "any" } else { "all" });
    let limits = Vec::from_iter(it.propagated_limits.iter().filter_map(|limit| word(LIMIT_NAMES, limit)));
    let mut licenses = Map::default();
    it.licenses.iter().for_each(|license| licenses.push(&license.name, license.count, Vec::new()));
    let rate = Some(it.rate_limit).filter(|rate| rate.is_on);
    let per_second = rate.map(|rate| rate.requests.div_ceil(rate.period.as_secs().max(1) as u32));
    let mut rows = memory_rows(it.default_memory, it.max_memory, it.gpu_defaults);
    rows.extend(conf::history::PURGE_KEYS.map(|(records, key, slurm_key, _)| {
        (key, slurm_key, it.retention.purge_after.get(&records).map(|age| conf::history::show_age(*age).into()))
    }));
    rows.extend(placement::rows(it));
    rows.extend([
        ("allocation_unit", SELECT, word(UNITS, &it.allocation_unit).map(Value::from)),
        ("track_memory", SELECT, some(it.track_memory)),
        ("backfill", "SchedulerType SchedulerParameters=bf_interval", some(it.backfill)),
        ("backfill_depth", "SchedulerParameters=bf_max_job_test", some(it.backfill_depth)),
        ("enforce_partition_limits", "EnforcePartLimits", enforced.map(Value::from)),
        ("enforce", "AccountingStorageEnforce", texts(&conf::policy::rule_names(&it.policy))),
        ("deny_root", "DisableRootJobs", some(it.policy.bars_root)),
        ("track_wckeys", "TrackWCKey", some(it.policy.tracks_wckeys)),
        ("limits_stop_queue", "SchedulerParameters=assoc_limit_stop", some(it.policy.limits_stop_queue)),
        ("tracked_resources", "AccountingStorageTRES", texts(&it.policy.more_tres)),
        ("kill_wait", "KillWait", some(it.kill_wait)),
        ("unkillable_timeout", "UnkillableStepTimeout", some(it.unkillable_timeout)),
        ("usage_interval", "JobAcctGatherFrequency", some(it.usage_interval)),
        ("oom_kills_step", "TaskPluginParam=OOMKillStep", some(it.oom_kills_step)),
        ("shards_span_gpus", "SelectTypeParameters=MULTIPLE_SHARING_GRES_PJ", some(it.shards_span_gpus)),
        ("cpus_near_gpus", "SelectTypeParameters=ENFORCE_BINDING_GRES", some(it.cpus_near_gpus)),
        ("one_task_per_core", "SelectTypeParameters=CR_ONE_TASK_PER_CORE", some(it.one_task_per_core)),
        ("pack_tasks", "SelectTypeParameters=CR_Pack_Nodes", some(it.pack_tasks)),
        ("allow_core_spec", "AllowSpecResourcesUsage", some(it.allow_core_spec)),
        ("separate_labels", "MCSParameters=select", some(it.separate_labels)),
        ("over_time_limit", "OverTimeLimit", some(it.over_time_limit)),
        ("reservation_overrun", "ResvOverRun", some(it.reservations.overrun)),
        ("users_delete_reservations", "SlurmctldParameters=user_resv_delete", some(it.reservations.users_delete)),
        ("reconfigure_keeps_partitions", "ReconfigFlags=KeepPart", word(KEPT, &it.live.keep).map(Value::from)),
        ("max_node_count", "MaxNodeCount", it.live.max_nodes.map(Value::from)),
        ("reboot_program", "RebootProgram", it.power_saving.reboot_program.clone().map(Value::from)),
        ("reboot_from_controller", "SlurmctldParameters=reboot_from_controller", some(it.power_saving.reboot_from_controller)),
        ("min_job_age", "MinJobAge", some(it.min_job_age)),
        ("node_timeout", "SlurmdTimeout", some(it.node_timeout)),
        ("return_to_service", "ReturnToService", some(it.return_to_service)),
        ("first_job_id", "FirstJobId", some(it.first_job_id)),
        ("max_job_count", "MaxJobCount", some(it.max_job_count)),
        ("max_array_size", "MaxArraySize", some(it.max_array_size)),
        ("max_step_count", "MaxStepCount", some(it.max_step_count)),
        ("cron", "ScronParameters=enable", some(it.cron.is_on)),
        ("cron_explicit_cancel", "ScronParameters=explicit_scancel", some(it.cron.needs_confirmation)),
        ("triggers", "SlurmctldParameters=disable_triggers", some(!it.triggers.closed)),
        ("user_triggers", "SlurmctldParameters=allow_user_triggers", some(it.triggers.open_to_users)),
        ("requests_per_second", "SlurmctldParameters=rl_", per_second.map(Value::from)),
        ("request_burst", "SlurmctldParameters=rl_", rate.map(|rate| rate.burst.into())),
        ("private", "PrivateData", some(Vec::from_iter(conf::history::private_words(it).map(String::from)))),
        ("archive", "ArchiveEvents ArchiveJobs ArchiveResvs ArchiveSteps ArchiveTXN ArchiveUsage",
            some(Vec::from_iter(conf::history::archived_words(it).map(String::from)))),
        ("archive_folder", "ArchiveDir", it.retention.folder.clone().map(Value::from)),
        ("api_listen", "SlurmrestdParameters", it.api.listen.map(|address| address.to_string().into())),
        ("api_certificate", "SlurmrestdParameters", it.api.certificate.clone().map(Value::from)),
        ("api_private_key", "SlurmrestdParameters", it.api.private_key.clone().map(Value::from)),
        ("api_requests_per_second", "SlurmrestdParameters", some(it.api.requests_per_second)),
        ("token_key", "AuthAltParameters", it.api.token_key.clone().map(Value::from)),
        ("token_jwks", "AuthAltParameters", it.api.jwks.clone().map(Value::from)),
        ("token_user_claim", "AuthAltParameters", it.api.user_claim.clone().map(Value::from)),
        ("user_tokens", "AuthAltParameters", some(it.api.users_make_tokens)),
        ("max_token_lifespan", "AuthAltParameters", it.api.max_token_lifespan.and_then(some)),
        ("requeue", "JobRequeue", some(it.requeue)),
        ("requeue_exit", "RequeueExit", codes(&it.requeue_exit)),
        ("requeue_exit_hold", "RequeueExitHold", codes(&it.requeue_exit_hold)),
        ("kill_invalid_dependents", "DependencyParameters=kill_invalid SchedulerParameters=kill_invalid", some(it.kill_invalid_dependents)),
        ("forbid_shrinking", "SchedulerParameters=disable_job_shrink", some(it.forbid_shrinking)),
        ("forbid_heterogeneous_steps", "SchedulerParameters=disable_hetjob_steps", some(it.forbid_heterogeneous_steps)),
        ("cancel_all_components", "SchedulerParameters=whole_hetjob SchedulerParameters=whole_pack", some(it.cancel_all_components)),
        ("pam_limits", "UsePam", some(it.pam_limits)),
        ("append_output", "JobFileAppend", some(it.append_output)),
        ("kill_on_bad_exit", "KillOnBadExit", some(it.step_rules.kill_on_bad_exit)),
        ("straggler_wait", "WaitTime", some(it.step_rules.straggler_wait)),
        ("ports", "MpiParams=ports", ports(&it.ports)),
        ("srun_ports", "SrunPortRange", ports(&it.srun_ports)),
        ("default_mpi", "MpiDefault", word(drover_slurm::mpi::TYPES, &it.default_mpi).map(Value::from)),
        ("propagated_limits", "PropagateResourceLimits PropagateResourceLimitsExcept", some(limits)),
        ("licenses", "Licenses", some(licenses)),
        ("script_timeout", "PrologEpilogTimeout", some(it.scripts.timeout)),
        ("serial_scripts", "PrologFlags=Serial", some(it.scripts.serial)),
        ("prolog_at_allocation", "PrologFlags=Alloc", some(it.scripts.at_allocation)),
        ("grant_before_prolog", "PrologFlags=NoHold", some(it.scripts.grants_early)),
        ("batch_awaits_all_prologs", "PrologFlags=DeferBatch", some(it.scripts.defers_batch)),
        ("prolog_failure_forces_requeue", "PrologFlags=ForceRequeueOnFail", some(it.scripts.forces_requeue)),
        ("prolog_failure_holds_job", "SchedulerParameters=nohold_on_prolog_fail", some(it.scripts.holds_on_failure)),
    ]);
    rows.extend(hook_rows(it));
    rows
}
