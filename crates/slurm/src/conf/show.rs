//! `scontrol show config`.

use std::fmt::Write;
use std::time::Duration;

use drover_model::{
    AllocationUnit, ClusterConfig, ClusterView, IdleLimit, LimitedResource, MemoryRequest, MiB, Program,
    Quantifier, RateLimit, Settings, SiteScripts, TimeLimit,
};

use super::keys::{CLUSTER, NULL};
use super::power_saving::{show_exempt_nodes, show_exempt_states};
use super::settings::{LIMIT_NAMES, NEVER};
use super::value::those_on;
use crate::display::{self, Clock, or_null};

/// Every setting with the value in force; one that has no effect is shown as the file gave it.
/// `user` is the name of the user that the controller runs as.
pub fn show(view: &ClusterView, clock: &Clock, user: &str) -> String {
    let mut text = format!("Configuration data as of {}\n", clock.timestamp(clock.now));
    let mut line = |name: &str, value: &str| {
        let _ = writeln!(text, "{name:<23} = {value}");
    };
    let config = &*view.config;
    for key in CLUSTER {
        let given = config.inert.get(key.name).map(String::as_str);
        match (key.name, key.default) {
            ("Prolog" | "Epilog" | "PrologSlurmctld" | "EpilogSlurmctld", _) => {
                let (scripts, hooks) = (&config.settings.scripts, &config.settings.hooks);
                let patterns = match key.name {
                    "Prolog" => &scripts.prolog.patterns,
                    "Epilog" => &scripts.epilog.patterns,
                    "PrologSlurmctld" => &hooks.controller_prolog,
                    _ => &hooks.controller_epilog,
                };
                for (index, pattern) in patterns.iter().enumerate() {
                    line(&format!("{}[{index}]", key.name), pattern);
                }
            }
            ("DefMemPerCPU" | "MaxMemPerCPU", _) | (_, None) => {}
            ("DefMemPerNode", _) => memory("Def", config.settings.default_memory, &mut line),
            ("MaxMemPerNode", _) => memory("Max", config.settings.max_memory, &mut line),
            ("SlurmctldHost", _) => line("SlurmctldHost[0]", &view.controller_host),
            ("SlurmUser" | "SlurmdUser", _) => line(key.name, &format!("{user}({})", view.controller_user)),
            (name, Some(default)) => match (effective(name, config), given) {
                (Some(value), _) => {
                    let parts =
                        [value.as_str(), given.unwrap_or("")].into_iter().filter(|part| !part.is_empty());
                    line(name, or_null(&display::comma_list(parts)));
                }
                (None, Some(given)) => line(name, &with_unit(or_null(given), default)),
                (None, None) => line(name, default),
            },
        }
        // Facts that are not settings, each after the key that it follows in Slurm's list.
        match key.name {
            "BcastParameters" => line("BOOT_TIME", &clock.timestamp(view.controller_started)),
            "GroupUpdateTime" => line("HASH_VAL", "Match"),
            "JobContainerType" => {
                line("JobDefaults", or_null(&display::gpu_defaults(config.settings.gpu_defaults)))
            }
            "MpiParams" => line("NEXT_JOB_ID", &view.next_job.to_string()),
            "SlurmctldPidFile" => {
                line("SLURM_CONF", view.config_file.as_deref().unwrap_or(NULL));
                line("SLURM_VERSION", crate::VERSION);
            }
            _ => {}
        }
    }
    super::api::show_server(&config.settings.api).iter().for_each(|text| line("SlurmrestdParameters", text));
    super::history::show_retention(&config.settings, &mut line);
    text + &format!("\nSlurmctld(primary) at {} is UP\n", view.controller_host)
}

fn memory(prefix: &str, amount: Option<MemoryRequest>, line: &mut impl FnMut(&str, &str)) {
    match amount {
        Some(MemoryRequest::PerCpu(amount)) => line(&format!("{prefix}MemPerCPU"), &amount.0.to_string()),
        Some(MemoryRequest::PerNode(MiB(amount @ 1..))) => {
            line(&format!("{prefix}MemPerNode"), &amount.to_string())
        }
        _ => line(&format!("{prefix}MemPerNode"), "UNLIMITED"),
    }
}

/// A number gets the unit that the key's default is shown with.
fn with_unit(given: &str, default: &str) -> String {
    match (given.parse::<u64>(), default.split_once(' ')) {
        (Ok(_), Some((number, unit))) if number.parse::<u64>().is_ok() => format!("{given} {unit}"),
        _ => given.to_owned(),
    }
}

/// The value of a key that has an effect; empty if it is not set.
fn effective(key: &str, config: &ClusterConfig) -> Option<String> {
    let (settings, scripts) = (&config.settings, &config.settings.scripts);
    let seconds =
        |span: Duration| format!("{} sec", if span == NEVER { 0 } else { span.as_millis().div_ceil(1000) });
    let flag = |on: bool| u8::from(on).to_string();
    let choose = |on: bool, yes: &str, no: &str| if on { yes } else { no }.to_owned();
    Some(match key {
        _ if let Some(value) = super::policy::effective(key, &settings.policy) => value,
        _ if let Some(value) = super::live::effective(key, settings) => value,
        "AllowSpecResourcesUsage" => choose(settings.allow_core_spec, "yes", "no"),
        "AuthAltParameters" => super::api::show_tokens(&settings.api).unwrap_or_default(),
        "ClusterName" => config.name.clone(),
        "DependencyParameters" => choose(settings.kill_invalid_dependents, "kill_invalid_depend", ""),
        "EnforcePartLimits" => match settings.enforce_partition_limits {
            Some(quantifier) => choose(quantifier == Quantifier::All, "ALL", "ANY"),
            None => "NO".into(),
        },
        "FirstJobId" => settings.first_job_id.to_string(),
        "GresTypes" => settings.gres_types.join(","),
        _ if let Some(value) = super::hooks::effective(key, settings) => value,
        "JobAcctGatherFrequency" => settings.usage_interval.as_secs().to_string(),
        "JobFileAppend" => flag(settings.append_output),
        "JobRequeue" => flag(settings.requeue),
        "KillOnBadExit" => flag(settings.step_rules.kill_on_bad_exit),
        "KillWait" => seconds(settings.kill_wait),
        "Licenses" => display::licenses(&settings.licenses),
        "MaxArraySize" => settings.max_array_size.to_string(),
        "MaxJobCount" => settings.max_job_count.to_string(),
        "MaxNodeCount" => {
            let pooled: usize = config.pools.iter().map(|pool| pool.max as usize).sum();
            return (!config.inert.contains_key(key)).then(|| (config.nodes.len() + pooled).to_string());
        }
        "MaxStepCount" => settings.max_step_count.to_string(),
        "MCSParameters" => choose(settings.separate_labels, "select", ""),
        "MpiParams" => choose(settings.ports.is_empty(), "", &format!("ports={}", settings.ports)),
        "MinJobAge" => seconds(settings.min_job_age),
        "MpiDefault" => crate::mpi::shown(settings.default_mpi).into(),
        "OverTimeLimit" => match settings.over_time_limit {
            TimeLimit::Minutes(minutes) => format!("{minutes} min"),
            TimeLimit::Unlimited => "UNLIMITED".into(),
        },
        _ if let Some(value) = super::priority::effective(key, &settings.priority) => value,
        "PrivateData" => super::history::show_private(settings),
        "PrologEpilogTimeout" if scripts.timeout == NEVER => "65534".into(),
        "PrologEpilogTimeout" if *scripts != SiteScripts::default() => scripts.timeout.as_secs().to_string(),
        "PrologFlags" => {
            let flags = [
                (scripts.prolog_runs_at_allocation(), "Alloc"),
                (scripts.defers_batch, "DeferBatch"),
                (scripts.grants_early, "NoHold"),
                (scripts.forces_requeue, "ForceRequeueOnFail"),
                (scripts.serial, "Serial"),
            ];
            those_on(flags)
        }
        _ if key.starts_with("Preempt") => return super::preemption::effective(key, &settings.preemption),
        _ if key.starts_with("Topology") => return super::topology::effective(key, &settings.fabric),
        "PropagateResourceLimits" => propagated(&settings.propagated_limits),
        "ScronParameters" => {
            let words =
                [(settings.cron.is_on, "enable"), (settings.cron.needs_confirmation, "explicit_scancel")];
            those_on(words)
        }
        "RequeueExit" => settings.requeue_exit.to_string(),
        "RequeueExitHold" => settings.requeue_exit_hold.to_string(),
        "ReturnToService" => flag(settings.return_to_service),
        "SchedulerParameters" => {
            let switch_wait = format!("max_switch_wait={}", settings.fabric.max_switch_wait.as_secs());
            let depth = format!("bf_max_job_test={}", settings.backfill_depth);
            let backfill = super::priority::scheduler_options(&settings.backfill_rules, &settings.priority);
            let options = [
                (settings.backfill_depth != Settings::default().backfill_depth, depth.as_str()),
                (settings.policy.limits_stop_queue, "assoc_limit_stop"),
                (!backfill.is_empty(), backfill.as_str()),
                (!scripts.holds_on_failure, "nohold_on_prolog_fail"),
                (settings.extra_constraints, "extra_constraints"),
                (settings.forbid_heterogeneous_steps, "disable_hetjob_steps"),
                (settings.forbid_shrinking, "disable_job_shrink"),
                (settings.cancel_all_components, "whole_hetjob"),
                (
                    settings.fabric.max_switch_wait != drover_model::Fabric::default().max_switch_wait,
                    &switch_wait,
                ),
            ];
            those_on(options)
        }
        "SrunPortRange" => format!("{}-{}", settings.srun_ports.first()?, settings.srun_ports.last()?),
        "TaskEpilog" => scripts.task_epilog.patterns.join(","),
        "TaskProlog" => scripts.task_prolog.patterns.join(","),
        "TaskPluginParam" if settings.oom_kills_step => "OOMKillStep".into(),
        "UsePam" => choose(settings.pam_limits, "yes", "no"),
        "WaitTime" => seconds(settings.step_rules.straggler_wait),
        "UnkillableStepTimeout" => seconds(settings.unkillable_timeout),
        "SchedulerType" => choose(settings.backfill, "sched/backfill", "sched/builtin"),
        "SelectType" => {
            choose(settings.allocation_unit == AllocationUnit::Node, "select/linear", "select/cons_tres")
        }
        "SelectTypeParameters" => {
            let unit = match settings.allocation_unit {
                AllocationUnit::Cpu => "CR_CPU",
                AllocationUnit::Core => "CR_CORE",
                AllocationUnit::Socket => "CR_SOCKET",
                AllocationUnit::Node => return Some(choose(settings.track_memory, "CR_MEMORY", "")),
            };
            let unit = choose(settings.track_memory, &format!("{unit}_MEMORY"), unit);
            let options = [
                (true, unit.as_str()),
                (settings.one_task_per_core, "CR_ONE_TASK_PER_CORE"),
                (settings.pack_tasks, "CR_PACK_NODES"),
                (settings.shards_span_gpus, "MULTIPLE_SHARING_GRES_PJ"),
                (settings.cpus_near_gpus, "ENFORCE_BINDING_GRES"),
            ];
            those_on(options)
        }
        "SlurmdTimeout" => seconds(settings.node_timeout),
        _ => return effective_for_power(key, settings),
    })
}

fn effective_for_power(key: &str, settings: &Settings) -> Option<String> {
    let power = &settings.power_saving;
    let seconds =
        |span: Duration| if span == NEVER { "INFINITE".into() } else { format!("{} sec", span.as_secs()) };
    let path = |program| power.path(program).unwrap_or_default().to_owned();
    Some(match key {
        "RebootProgram" => path(Program::Reboot),
        "ResumeFailProgram" => path(Program::ResumeFail),
        "ResumeProgram" => path(Program::Resume),
        "ResumeRate" => format!("{} nodes/min", power.resume_rate),
        "ResumeTimeout" => seconds(power.resume_timeout),
        "SlurmctldParameters" => {
            let interval = power.min_interval.as_secs();
            let (rate, usual) = (&settings.rate_limit, RateLimit::default());
            let options = [
                settings.triggers.open_to_users.then(|| "allow_user_triggers".to_owned()),
                settings.triggers.closed.then(|| "disable_triggers".to_owned()),
                power.idle_on_suspend.then(|| "idle_on_node_suspend".to_owned()),
                power.max_powered_nodes.map(|most| format!("max_powered_nodes={most}")),
                (interval > 0).then(|| format!("power_save_min_interval={interval}")),
                power.reboot_from_controller.then(|| "reboot_from_controller".to_owned()),
                (rate.burst != usual.burst).then(|| format!("rl_bucket_size={}", rate.burst)),
                rate.is_on.then(|| "rl_enable".to_owned()),
                (rate.period != usual.period).then(|| format!("rl_refill_period={}", rate.period.as_secs())),
                (rate.requests != usual.requests).then(|| format!("rl_refill_rate={}", rate.requests)),
                settings.reservations.users_delete.then(|| "user_resv_delete".to_owned()),
            ];
            display::comma_list(options.into_iter().flatten())
        }
        "SuspendExcNodes" => show_exempt_nodes(&power.exemptions.nodes),
        "SuspendExcParts" => display::comma_list(&power.exemptions.partitions),
        "SuspendExcStates" => show_exempt_states(&power.exemptions.states),
        "SuspendProgram" => path(Program::Suspend),
        "SuspendRate" => format!("{} nodes/min", power.suspend_rate),
        "SuspendTime" => match power.suspend_time {
            IdleLimit::After(span) => seconds(span),
            IdleLimit::Never => "INFINITE".into(),
        },
        "SuspendTimeout" => seconds(power.suspend_timeout),
        _ => return None,
    })
}

fn propagated(limits: &[LimitedResource]) -> String {
    let names: Vec<_> =
        LIMIT_NAMES.iter().filter(|(_, limit)| limits.contains(limit)).map(|(name, _)| *name).collect();
    match names.len() {
        0 => "NONE".into(),
        count if count == LIMIT_NAMES.len() => "ALL".into(),
        _ => names.join(","),
    }
}
