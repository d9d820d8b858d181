//! A job's QOS, and Slurm's word for each rule of policy that it waits for.

use std::borrow::Cow;

use drover_model::{Barrier, DEFAULT_QOS, Holder, Job, Limit, Measure, Rule, Scope, Tres};

use super::comma_list;

/// All that a waiting job has named, or else the one that it has.
pub fn qos(job: &Job) -> Cow<'_, str> {
    match job.request.qos_choices.as_slice() {
        choices @ [_, ..] if job.is_pending() => comma_list(choices).into(),
        _ => job.request.qos.as_deref().unwrap_or(DEFAULT_QOS).into(),
    }
}

pub fn barrier_reason(barrier: &Barrier) -> String {
    match barrier {
        Barrier::NoAssociation { .. } | Barrier::Cleared(Rule::Associations) => "InvalidAccount".into(),
        Barrier::QosNotGranted { .. } | Barrier::QosOfPartition { .. } | Barrier::Cleared(Rule::Qos) => {
            "InvalidQOS".into()
        }
        Barrier::WckeyNotGranted { .. } | Barrier::Cleared(_) => "AccountingPolicy".into(),
        Barrier::AccountBarred { .. } | Barrier::HostBarred { .. } | Barrier::RootBarred(_) => {
            "PartitionConfig".into()
        }
        Barrier::QosBarred { partition, qos, gate } => {
            let rule = match gate.allowed.as_slice() {
                [] => format!("denies {} including", comma_list(&gate.denied)),
                allowed => format!("allows {} not", comma_list(allowed)),
            };
            format!("Job's QOS not permitted to use this partition ({partition} {rule} {qos})")
        }
        Barrier::GroupBarred { partition, uid, allowed } => format!(
            "uid {uid} not in group permitted to use this partition ({partition}). groups allowed: {}",
            comma_list(allowed)
        ),
        Barrier::UsageThreshold { .. } => "QOSUsageThreshold".into(),
        Barrier::Limit(breach) => limit_reason(&breach.limit),
    }
}

/// The names follow a pattern, from which the oldest of them depart.
pub fn limit_reason(limit: &Limit) -> String {
    let is_association = matches!(limit.holder, Holder::Association(_));
    let (owner, is_per_user) =
        (if is_association { "Assoc" } else { "QOS" }, matches!(limit.holder, Holder::QosUser(..)));
    let name = match limit.measure.tres() {
        Some(Tres::Cpu) => "Cpu",
        Some(Tres::Memory) if is_association => "Mem",
        Some(Tres::Memory) => "Memory",
        Some(Tres::Energy) => "Energy",
        Some(Tres::Node) => "Node",
        Some(Tres::Billing) => "Billing",
        Some(Tres::Gres { .. }) => "GRES",
        Some(Tres::License(_)) => "License",
        Some(Tres::Disk | Tres::VirtualMemory | Tres::Pages) | None => "Unknown",
    };
    let suffix = |names: &[&str]| if names.contains(&name) { "Limit" } else { "" };
    let (of_cpu, of_cpu_or_node) = (suffix(&["Cpu"]), suffix(&["Cpu", "Node"]));
    let capitals = if name == "Cpu" { "CPU" } else { name };
    match (limit.scope, &limit.measure) {
        (_, Measure::LeastTres(Tres::Cpu)) => "QOSMinCpuNotSatisfied".into(),
        (_, Measure::LeastTres(_)) => format!("QOSMin{name}"),
        (_, Measure::TresPerNode(Tres::Node | Tres::License(_))) => format!("{owner}MaxUnknownPerNode"),
        (_, Measure::TresPerNode(_)) => format!("{owner}Max{name}PerNode"),

        (Scope::Group, Measure::SubmittedJobs) => format!("{owner}GrpSubmitJobsLimit"),
        (Scope::Group, Measure::RunningJobs) => format!("{owner}GrpJobsLimit"),
        (Scope::Group, Measure::Wall) => format!("{owner}GrpWallLimit"),
        (Scope::Group, Measure::Tres(Tres::Memory)) => format!("{owner}GrpMemLimit"),
        (Scope::Group, Measure::Tres(_)) => format!("{owner}Grp{name}{of_cpu_or_node}"),
        (Scope::Group, Measure::TresMinutes(_)) => format!("{owner}Grp{capitals}Minutes{of_cpu}"),
        (Scope::Group, Measure::TresRunMinutes(_)) => format!("{owner}Grp{capitals}RunMinutes{of_cpu}"),

        (_, Measure::Wall) => format!("{owner}MaxWallDurationPerJobLimit"),
        (_, Measure::TresMinutes(_)) => format!("{owner}Max{name}MinutesPerJob{of_cpu}"),
        (Scope::Job, _) => format!("{owner}Max{name}PerJob{of_cpu_or_node}"),

        (_, Measure::SubmittedJobs) if is_association => "AssocMaxSubmitJobLimit".into(),
        (_, Measure::RunningJobs) if is_association => "AssocMaxJobsLimit".into(),
        _ if is_association => "AssociationResourceLimit".into(),
        (_, Measure::SubmittedJobs) if is_per_user => "QOSMaxSubmitJobPerUserLimit".into(),
        (_, Measure::RunningJobs) if is_per_user => "QOSMaxJobsPerUserLimit".into(),
        (_, Measure::Tres(_)) if is_per_user => format!("QOSMax{name}PerUser{of_cpu_or_node}"),
        (_, Measure::TresRunMinutes(_)) if is_per_user => format!("Max{name}RunMinsPerUser"),
        (_, Measure::SubmittedJobs) => "MaxSubmitJobsPerAccount".into(),
        (_, Measure::RunningJobs) => "MaxJobsPerAccount".into(),
        (_, Measure::Tres(_)) => format!("Max{name}PerAccount"),
        (_, Measure::TresRunMinutes(_)) => format!("Max{name}RunMinsPerAccount"),
    }
}
