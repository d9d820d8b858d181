//! `scontrol show partition`, `show licenses` and `ping`.

use std::time::Duration;

use drover_model::{Access, Gate, IdleLimit, License, MemoryRequest, NodeView, Partition};

use super::{Record, Style};
use crate::conf::NEVER;
use crate::display::{self, or_null};

fn yes_or_no(flag: bool) -> &'static str {
    if flag { "YES" } else { "NO" }
}

fn or_all(list: String) -> String {
    if list.is_empty() { "ALL".into() } else { list }
}

fn gate(what: &str, gate: &Gate<impl AsRef<str>>) -> String {
    if gate.allowed.is_empty() && !gate.denied.is_empty() {
        format!("Deny{what}={}", display::comma_list(&gate.denied))
    } else {
        format!("Allow{what}={}", or_all(display::comma_list(&gate.allowed)))
    }
}

/// `PerCPU=500`, to follow `DefMem` or `MaxMem`.
fn memory_setting(setting: Option<MemoryRequest>) -> String {
    match setting {
        Some(MemoryRequest::PerCpu(amount)) => format!("PerCPU={}", amount.0),
        Some(MemoryRequest::PerNode(amount)) => format!("PerNode={}", amount.0),
        Some(MemoryRequest::PerGpu(amount)) => format!("PerGPU={}", amount.0),
        None => "PerNode=UNLIMITED".into(),
    }
}

/// `nodes` are all the cluster's.
pub fn partition(
    partition: &Partition,
    nodes: &[NodeView],
    site: &drover_model::Settings,
    style: Style,
) -> String {
    let preemption = &site.preemption;
    let (names, total) = display::partition_nodes(partition, nodes, site);
    let state = display::partition_state(partition.state);
    let mut record = Record::new(style, format!("PartitionName={}", partition.name));
    let Access { groups, accounts, qos, submit_hosts, bars_root } = &partition.access;
    let groups = or_all(display::comma_list(groups));
    record.line(format!("AllowGroups={groups} {} {}", gate("Accounts", accounts), gate("Qos", qos)));
    record.line(format!(
        "AllocNodes={} Default={} QoS={}",
        or_all(display::node_list(submit_hosts)),
        yes_or_no(partition.is_default),
        partition.qos.as_ref().map_or("N/A", |qos| qos.as_str()),
    ));
    record.line(format!(
        "DefaultTime={} DisableRootJobs={} ExclusiveUser={} ExclusiveTopo={} GraceTime={} Hidden={}",
        partition.default_time.map_or_else(|| "NONE".into(), display::padded_time_limit),
        yes_or_no(*bars_root == Some(true)),
        yes_or_no(partition.exclusive_user),
        yes_or_no(partition.exclusive_block),
        partition.preemption.grace_time.as_secs(),
        yes_or_no(partition.hidden),
    ));
    record.line(format!(
        "MaxNodes={} MaxTime={} MinNodes={} LLN=NO MaxCPUsPerNode={} MaxCPUsPerSocket=UNLIMITED",
        partition.max_nodes.map_or_else(|| "UNLIMITED".into(), |count| count.to_string()),
        display::padded_time_limit(partition.max_time),
        partition.min_nodes,
        partition.max_cpus_per_node.map_or_else(|| "UNLIMITED".into(), |count| count.to_string()),
    ));
    record.line(format!("Nodes={}", or_null(&names)));
    record.line(format!(
        "PriorityJobFactor={} PriorityTier={} RootOnly={} ReqResv={} OverSubscribe={}",
        partition.job_factor,
        partition.priority_tier,
        yes_or_no(partition.root_only),
        yes_or_no(partition.needs_reservation),
        if partition.exclusive { "EXCLUSIVE" } else { "NO" },
    ));
    record.line(format!(
        "OverTimeLimit=NONE PreemptMode={}",
        crate::conf::preemption::show_partition_mode(partition, preemption)
    ));
    record.line(format!(
        "State={state} TotalCPUs={} TotalNodes={} SelectTypeParameters=NONE",
        total.cpus, total.nodes
    ));
    record.line(format!("JobDefaults={}", or_null(&display::gpu_defaults(partition.gpu_defaults))));
    record.line(format!(
        "DefMem{} MaxMem{}",
        memory_setting(partition.default_memory),
        memory_setting(partition.max_memory)
    ));
    record.line(format!("TRES={}", or_null(&total.to_string())));
    record.line_if_set("TRESBillingWeights", &partition.billing_weights.text);
    let power = partition.power;
    if power != Default::default() {
        let seconds = |span: Option<Duration>| match span {
            Some(NEVER) => "INFINITE".into(),
            Some(span) => span.as_secs().to_string(),
            None => "GLOBAL".into(),
        };
        let idle =
            power.suspend_time.map(|limit| if let IdleLimit::After(span) = limit { span } else { NEVER });
        record.line(format!(
            "ResumeTimeout={} SuspendTimeout={} SuspendTime={} PowerDownOnIdle={}",
            seconds(power.resume_timeout),
            seconds(power.suspend_timeout),
            seconds(idle),
            yes_or_no(power.down_on_idle),
        ));
    }
    record.finish()
}

pub fn license(license: &License, in_use: &[License], reserved: &[License], style: Style) -> String {
    let (name, total) = (&license.name, license.count);
    let used = in_use.iter().find(|held| held.name == *name).map_or(0, |held| held.count);
    let reserved: u64 =
        reserved.iter().filter(|kept| kept.name == *name).map(|kept| u64::from(kept.count)).sum();
    let (gap, free) = (if style.one_liner { " " } else { "\n    " }, total.saturating_sub(used));
    format!("LicenseName={name}{gap}Total={total} Used={used} Free={free} Reserved={reserved} Remote=no\n")
}

/// Whether the controller on `host` answers.
pub fn ping(host: &str, answers: bool) -> String {
    if answers {
        return format!("Slurmctld(primary) at {host} is UP\n");
    }
    let stars = "*".repeat(41);
    format!(
        "Slurmctld(primary) at {host} is DOWN\n{stars}\n** RESTORE SLURMCTLD DAEMON TO SERVICE **\n{stars}\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    #[test]
    fn a_partition_is_laid_out_as_slurm_does() {
        let nodes = [fixtures::node("n1"), fixtures::gpu_node("g1")];
        assert_eq!(
            partition(
                &fixtures::cluster().config.partitions[1],
                &nodes,
                &Default::default(),
                Style { one_liner: true, ..Style::default() }
            ),
            "PartitionName=gpu AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL AllocNodes=ALL Default=NO QoS=N/A \
             DefaultTime=NONE DisableRootJobs=NO ExclusiveUser=NO ExclusiveTopo=NO GraceTime=0 Hidden=NO \
             MaxNodes=UNLIMITED MaxTime=04:00:00 MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED \
             MaxCPUsPerSocket=UNLIMITED Nodes=g1 PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO \
             OverSubscribe=NO OverTimeLimit=NONE PreemptMode=OFF State=UP TotalCPUs=8 TotalNodes=1 \
             SelectTypeParameters=NONE JobDefaults=(null) DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED \
             TRES=cpu=8,mem=16000M,node=1,billing=8,gres/gpu=2\n"
        );
    }

    #[test]
    fn a_license_counts_what_jobs_hold() {
        let matlab = |count| License { name: "matlab".into(), count };
        assert_eq!(
            license(&matlab(3), &[matlab(1)], &[matlab(2)], Style::default()),
            "LicenseName=matlab\n    Total=3 Used=1 Free=2 Reserved=2 Remote=no\n"
        );
    }
}
