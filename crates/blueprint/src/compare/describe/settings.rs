//! The cluster's settings, as a plan compares them.

use drover_model::{Exemptions, PowerSaving, Script, ScriptList, Settings, SiteScripts};
use drover_slurm::conf::power_saving::{show_exempt_nodes, show_exempt_states};
use drover_slurm::conf::{LIMIT_NAMES, history};
use drover_slurm::display;

use super::{
    Values, api, duration, fingerprint, hooks, idle_limit, list, memory, optional, or_none, placement,
    priority, reservations, time_limit, word,
};
use crate::yaml::{ENFORCEMENT, UNITS};

pub fn settings(settings: &Settings) -> Values {
    let Settings {
        default_memory,
        max_memory,
        gpu_defaults,
        track_memory,
        allocation_unit,
        backfill,
        backfill_depth,
        backfill_rules,
        priority,
        enforce_partition_limits,
        policy:
            policy @ drover_model::Policy { rules: _, tracks_wckeys, limits_stop_queue, bars_root, more_tres },
        kill_wait,
        unkillable_timeout,
        usage_interval,
        oom_kills_step,
        shards_span_gpus,
        cpus_near_gpus,
        one_task_per_core,
        pack_tasks,
        allow_core_spec,
        separate_labels,
        extra_constraints,
        preemption,
        fabric,
        over_time_limit,
        reservations,
        live,
        min_job_age,
        node_timeout,
        return_to_service,
        first_job_id,
        max_job_count,
        max_array_size,
        max_step_count,
        cron,
        triggers,
        rate_limit,
        api,
        private: _,
        retention,
        requeue,
        requeue_exit,
        requeue_exit_hold,
        kill_invalid_dependents,
        forbid_shrinking,
        forbid_heterogeneous_steps,
        cancel_all_components,
        append_output,
        pam_limits,
        default_mpi,
        step_rules,
        hooks,
        propagated_limits,
        licenses,
        ports,
        srun_ports,
        gres_types,
        power_saving,
        scripts,
    } = settings;
    let mut values = vec![
        ("default_memory", optional(default_memory, memory)),
        ("max_memory", optional(max_memory, memory)),
        ("default_cpus_per_gpu", optional(&gpu_defaults.cpus, |count| count.to_string())),
        ("default_memory_per_gpu", optional(&gpu_defaults.memory, |size| size.to_string())),
        ("track_memory", track_memory.to_string()),
        ("allocation_unit", word(UNITS, allocation_unit)),
        ("backfill", backfill.to_string()),
        ("backfill_depth", backfill_depth.to_string()),
        ("enforce_partition_limits", word(ENFORCEMENT, enforce_partition_limits)),
        ("enforce", list(drover_slurm::conf::policy::rule_names(policy))),
        ("track_wckeys", tracks_wckeys.to_string()),
        ("limits_stop_queue", limits_stop_queue.to_string()),
        ("deny_root", bars_root.to_string()),
        ("tracked_resources", list(more_tres.iter().map(ToString::to_string))),
        ("kill_wait", duration(*kill_wait)),
        ("unkillable_timeout", duration(*unkillable_timeout)),
        ("usage_interval", duration(*usage_interval)),
        ("oom_kills_step", oom_kills_step.to_string()),
        ("shards_span_gpus", shards_span_gpus.to_string()),
        ("cpus_near_gpus", cpus_near_gpus.to_string()),
        ("one_task_per_core", one_task_per_core.to_string()),
        ("pack_tasks", pack_tasks.to_string()),
        ("allow_core_spec", allow_core_spec.to_string()),
        ("separate_labels", separate_labels.to_string()),
        ("extra_constraints", extra_constraints.to_string()),
        ("over_time_limit", time_limit(*over_time_limit)),
        ("min_job_age", duration(*min_job_age)),
        ("node_timeout", duration(*node_timeout)),
        ("return_to_service", return_to_service.to_string()),
        ("first_job_id", first_job_id.to_string()),
        ("max_job_count", max_job_count.to_string()),
        ("max_array_size", max_array_size.to_string()),
        ("max_step_count", max_step_count.to_string()),
        ("cron", cron.is_on.to_string()),
        ("cron_explicit_cancel", cron.needs_confirmation.to_string()),
        ("triggers", (!triggers.closed).to_string()),
        ("user_triggers", triggers.open_to_users.to_string()),
        (
            "requests_per_second",
            optional(&rate_limit.is_on.then_some(rate_limit), |limit| {
                (f64::from(limit.requests) / limit.period.as_secs_f64()).to_string()
            }),
        ),
        ("request_burst", rate_limit.burst.to_string()),
        ("requeue", requeue.to_string()),
        ("requeue_exit", or_none(requeue_exit.to_string())),
        ("requeue_exit_hold", or_none(requeue_exit_hold.to_string())),
        ("kill_invalid_dependents", kill_invalid_dependents.to_string()),
        ("forbid_shrinking", forbid_shrinking.to_string()),
        ("forbid_heterogeneous_steps", forbid_heterogeneous_steps.to_string()),
        ("cancel_all_components", cancel_all_components.to_string()),
        ("pam_limits", pam_limits.to_string()),
        ("append_output", append_output.to_string()),
        ("kill_on_bad_exit", step_rules.kill_on_bad_exit.to_string()),
        ("straggler_wait", duration(step_rules.straggler_wait)),
        ("srun_prolog", optional(&step_rules.prolog, |path| path)),
        ("srun_epilog", optional(&step_rules.epilog, |path| path)),
        ("default_mpi", word(drover_slurm::mpi::TYPES, default_mpi)),
        ("propagated_limits", list(propagated_limits.iter().map(|limit| word(LIMIT_NAMES, limit)))),
        ("licenses", or_none(display::licenses(licenses))),
        ("ports", or_none(ports.to_string())),
        ("srun_ports", or_none(srun_ports.to_string())),
        ("gres_types", list(gres_types)),
    ];
    values.extend(priority::priority(priority));
    values.extend(priority::backfill_rules(backfill_rules));
    values.extend(hooks::values(hooks));
    values.extend(api::values(api));
    values.push(("private", list(history::private_words(settings))));
    values.extend(history::PURGE_KEYS.map(|(records, key, ..)| {
        (key, retention.purge_after.get(&records).map_or("never".into(), |age| history::show_age(*age)))
    }));
    values.push(("archive", list(history::archived_words(settings))));
    values.push(("archive_folder", optional(&retention.folder, |folder| folder.clone())));
    values.extend(placement::preemption(preemption));
    values.extend(placement::fabric(fabric));
    values.extend(reservations::settings(reservations, live));
    values.extend(power(power_saving));
    values.extend(site_scripts(scripts));
    values
}

/// Those that only a `slurm.conf` has go by its names.
fn power(settings: &PowerSaving) -> Values {
    let PowerSaving {
        resume_program,
        suspend_program,
        resume_fail_program,
        reboot_program,
        reboot_from_controller,
        resume_timeout,
        suspend_timeout,
        suspend_time,
        resume_rate,
        suspend_rate,
        min_interval,
        max_powered_nodes,
        idle_on_suspend,
        exemptions: Exemptions { nodes, partitions, states },
        keep_exemptions,
    } = settings;
    let unless_kept = |text: String| if *keep_exemptions { "kept as it is".into() } else { or_none(text) };
    vec![
        ("ResumeProgram", optional(resume_program, |path| path)),
        ("SuspendProgram", optional(suspend_program, |path| path)),
        ("ResumeFailProgram", optional(resume_fail_program, |path| path)),
        ("reboot_program", optional(reboot_program, |path| path)),
        ("reboot_from_controller", reboot_from_controller.to_string()),
        ("ResumeTimeout or reboot_timeout", duration(*resume_timeout)),
        ("SuspendTimeout", duration(*suspend_timeout)),
        ("SuspendTime", idle_limit(*suspend_time)),
        ("ResumeRate", resume_rate.to_string()),
        ("SuspendRate", suspend_rate.to_string()),
        ("power_save_min_interval", duration(*min_interval)),
        ("max_powered_nodes", optional(max_powered_nodes, |count| count.to_string())),
        ("idle_on_node_suspend", idle_on_suspend.to_string()),
        ("SuspendExcNodes", unless_kept(show_exempt_nodes(nodes))),
        ("SuspendExcParts", unless_kept(display::comma_list(partitions))),
        ("SuspendExcStates", unless_kept(show_exempt_states(states))),
    ]
}

fn site_scripts(scripts: &SiteScripts) -> Values {
    let SiteScripts {
        prolog,
        epilog,
        task_prolog,
        task_epilog,
        timeout,
        at_allocation,
        grants_early,
        defers_batch,
        serial,
        forces_requeue,
        holds_on_failure,
        unkillable_program,
    } = scripts;
    let file = |Script { path, digest, text: _ }: &Script| format!("{path} ({})", fingerprint(*digest));
    let files = |ScriptList { patterns: _, files }: &ScriptList| list(files.iter().map(file));
    vec![
        ("prolog", files(prolog)),
        ("epilog", files(epilog)),
        ("task_prolog", files(task_prolog)),
        ("task_epilog", files(task_epilog)),
        ("script_timeout", duration(*timeout)),
        ("serial_scripts", serial.to_string()),
        ("prolog_at_allocation", at_allocation.to_string()),
        ("grant_before_prolog", grants_early.to_string()),
        ("batch_awaits_all_prologs", defers_batch.to_string()),
        ("prolog_failure_forces_requeue", forces_requeue.to_string()),
        ("prolog_failure_holds_job", holds_on_failure.to_string()),
        ("unkillable_program", optional(unkillable_program, |path| path)),
    ]
}
