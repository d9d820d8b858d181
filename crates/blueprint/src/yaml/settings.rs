//! The `settings` of a blueprint.

use drover_model::limits::{MAX_ARRAY_SIZE, MAX_CPUS_PER_NODE};
use drover_model::{
    AllocationUnit, GpuDefaults, License, MemoryRequest, MiB, Quantifier, Settings, SiteScripts,
};
use drover_slurm::conf::value::{label, one_of, port_range};
use drover_slurm::conf::{LIMIT_NAMES, MAX_FIRST_JOB_ID};

use super::scalar::{boolean, duration, duration_or_never, minutes, number, size, timeout};
use super::tree::Record;

pub const UNITS: &[(&str, AllocationUnit)] = &[
    ("cpu", AllocationUnit::Cpu),
    ("core", AllocationUnit::Core),
    ("socket", AllocationUnit::Socket),
    ("node", AllocationUnit::Node),
];

pub const ENFORCEMENT: &[(&str, Option<Quantifier>)] =
    &[("no", None), ("any", Some(Quantifier::Any)), ("all", Some(Quantifier::All))];

pub fn read(record: &mut Record) -> Settings {
    let mut settings = Settings::default();
    (settings.default_memory, settings.max_memory) = memory_policy(record);
    settings.gpu_defaults = gpu_defaults(record);
    record.set("track_memory", &mut settings.track_memory, boolean);
    record.set("allocation_unit", &mut settings.allocation_unit, |text| one_of(text, UNITS));
    record.set("backfill", &mut settings.backfill, boolean);
    record.set("backfill_depth", &mut settings.backfill_depth, number(1, 1_000_000));
    settings.backfill_rules = record.nested("promises", super::priority::backfill_rules).unwrap_or_default();
    settings.priority = record.nested("priority", super::priority::read).unwrap_or_default();
    record.set("enforce_partition_limits", &mut settings.enforce_partition_limits, |text| {
        one_of(text, ENFORCEMENT)
    });
    settings.policy = super::policy::settings(record);
    record.set("kill_wait", &mut settings.kill_wait, duration);
    record.set("unkillable_timeout", &mut settings.unkillable_timeout, duration);
    record.set("usage_interval", &mut settings.usage_interval, duration);
    record.set("oom_kills_step", &mut settings.oom_kills_step, boolean);
    record.set("shards_span_gpus", &mut settings.shards_span_gpus, boolean);
    record.set("cpus_near_gpus", &mut settings.cpus_near_gpus, boolean);
    record.set("one_task_per_core", &mut settings.one_task_per_core, boolean);
    record.set("pack_tasks", &mut settings.pack_tasks, boolean);
    record.set("allow_core_spec", &mut settings.allow_core_spec, boolean);
    record.set("separate_labels", &mut settings.separate_labels, boolean);
    record.set("extra_constraints", &mut settings.extra_constraints, boolean);
    settings.preemption = super::preemption::settings(record);
    settings.fabric = super::topology::read(record);
    record.set("ports", &mut settings.ports, port_range);
    record.set("srun_ports", &mut settings.srun_ports, port_range);
    record.set("over_time_limit", &mut settings.over_time_limit, minutes);
    record.set("min_job_age", &mut settings.min_job_age, duration_or_never);
    record.set("node_timeout", &mut settings.node_timeout, timeout);
    record.set("return_to_service", &mut settings.return_to_service, boolean);
    record.set("first_job_id", &mut settings.first_job_id, number(1, MAX_FIRST_JOB_ID));
    record.set("max_job_count", &mut settings.max_job_count, number(1, u32::MAX));
    record.set("max_array_size", &mut settings.max_array_size, number(0, MAX_ARRAY_SIZE));
    if let Some(requests) = record.get("requests_per_second", number(1, u32::MAX)) {
        (settings.rate_limit.is_on, settings.rate_limit.requests) = (true, requests);
    } else if record.field("request_burst").is_some() && !record.has_blank("requests_per_second") {
        record.problem("request_burst", "`request_burst` needs `requests_per_second`");
    }
    record.set("request_burst", &mut settings.rate_limit.burst, number(1, u32::MAX));
    record.set("max_step_count", &mut settings.max_step_count, number(1, u32::MAX));
    record.set("cron", &mut settings.cron.is_on, boolean);
    record.set("cron_explicit_cancel", &mut settings.cron.needs_confirmation, boolean);
    super::history::read(record, &mut settings);
    super::api::read(record, &mut settings.api);
    record.set("triggers", &mut settings.triggers.closed, |text| boolean(text).map(|is_on| !is_on));
    record.set("user_triggers", &mut settings.triggers.open_to_users, boolean);
    record.set("requeue", &mut settings.requeue, boolean);
    settings.requeue_exit = record.list("requeue_exit", number(0, 255)).into_iter().flatten().collect();
    settings.requeue_exit_hold =
        record.list("requeue_exit_hold", number(0, 255)).into_iter().flatten().collect();
    record.set("kill_invalid_dependents", &mut settings.kill_invalid_dependents, boolean);
    record.set("forbid_shrinking", &mut settings.forbid_shrinking, boolean);
    record.set("forbid_heterogeneous_steps", &mut settings.forbid_heterogeneous_steps, boolean);
    record.set("cancel_all_components", &mut settings.cancel_all_components, boolean);
    record.set("pam_limits", &mut settings.pam_limits, boolean);
    record.set("append_output", &mut settings.append_output, boolean);
    record.set("kill_on_bad_exit", &mut settings.step_rules.kill_on_bad_exit, boolean);
    record.set("straggler_wait", &mut settings.step_rules.straggler_wait, duration);
    record.set("default_mpi", &mut settings.default_mpi, |text| one_of(text, drover_slurm::mpi::TYPES));
    if let Some(named) = record.list("propagated_limits", |text| one_of(text, LIMIT_NAMES)) {
        settings.propagated_limits.retain(|limit| named.contains(limit));
    }
    for field in record.field("licenses").and_then(|field| field.entries(record.findings)).unwrap_or_default()
    {
        if field.key.contains(':') {
            record.findings.problem(field.place, "a licence is written `NAME: COUNT`, with a space");
        } else if let Some(name) = record.findings.check(field.place, label(field.key))
            && let Some(count) = field.read(number(0, u32::MAX), record.findings)
        {
            settings.licenses.push(License { name: name.to_owned(), count });
        }
    }
    settings.scripts = site_scripts(record);
    super::hooks::read(record, &mut settings);
    super::reservations::settings(record, &mut settings);
    settings
}

fn site_scripts(record: &mut Record) -> SiteScripts {
    let mut scripts = SiteScripts::default();
    for (key, list) in ["prolog", "epilog", "task_prolog", "task_epilog"].into_iter().zip(scripts.lists_mut())
    {
        let Some(field) = record.field(key) else { continue };
        list.patterns = field.read_list(|text| Ok(text.to_owned()), record.findings);
        record.findings.scripts.extend(list.patterns.iter().map(|it| (it.clone(), field.place.clone())));
    }
    record.set("script_timeout", &mut scripts.timeout, timeout);
    record.set("serial_scripts", &mut scripts.serial, boolean);
    record.set("prolog_at_allocation", &mut scripts.at_allocation, boolean);
    record.set("grant_before_prolog", &mut scripts.grants_early, boolean);
    record.set("batch_awaits_all_prologs", &mut scripts.defers_batch, boolean);
    record.set("prolog_failure_forces_requeue", &mut scripts.forces_requeue, boolean);
    record.set("prolog_failure_holds_job", &mut scripts.holds_on_failure, boolean);
    scripts
}

pub fn gpu_defaults(record: &mut Record) -> GpuDefaults {
    let cpus = record.get("default_cpus_per_gpu", number(1, MAX_CPUS_PER_NODE));
    GpuDefaults { cpus, memory: record.get("default_memory_per_gpu", size) }
}

/// The default and the most memory for a job, as the cluster and each partition may set them.
pub fn memory_policy(record: &mut Record) -> (Option<MemoryRequest>, Option<MemoryRequest>) {
    let all_or_size = |text: &str| if text.eq_ignore_ascii_case("all") { Ok(MiB::ZERO) } else { size(text) };
    let default = memory(record, "default_memory_per_cpu", "default_memory_per_node", all_or_size);
    let most = memory(record, "max_memory_per_cpu", "max_memory_per_node", size);
    match (default, most) {
        (Some(MemoryRequest::PerCpu(default)), Some(MemoryRequest::PerCpu(most))) if default > most => {
            record.problem(
                "default_memory_per_cpu",
                format!("the default is over `max_memory_per_cpu`, {most}"),
            );
        }
        (Some(MemoryRequest::PerNode(default)), Some(MemoryRequest::PerNode(most))) if default > most => {
            record.problem(
                "default_memory_per_node",
                format!("the default is over `max_memory_per_node`, {most}"),
            );
        }
        _ => {}
    }
    (default, most)
}

fn memory(
    record: &mut Record,
    cpu_key: &'static str,
    node_key: &'static str,
    node_size: fn(&str) -> Result<MiB, String>,
) -> Option<MemoryRequest> {
    let per_cpu = record.get(cpu_key, size).map(MemoryRequest::PerCpu);
    let per_node = record.get(node_key, node_size).map(MemoryRequest::PerNode);
    if per_cpu.is_some() && per_node.is_some() {
        record.problem(node_key, format!("set `{cpu_key}` or `{node_key}`, not both"));
    }
    per_cpu.or(per_node)
}
