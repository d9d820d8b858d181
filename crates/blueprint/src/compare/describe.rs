//! Each part of a cluster as named values in a blueprint's words, which is what a plan compares.
//!
//! Every struct is taken apart in full, so that a new field cannot be left out of plans.

mod api;
pub mod cloud;
mod hooks;
mod placement;
mod priority;
pub mod reservations;
mod settings;

use drover_model::{
    DeclaredHardware, Digest, Hardware, IdleLimit, LocalMachine, MemoryRequest, MiB, Partition,
    PartitionPower, Pool, StaticNode, TimeLimit, Topology, Withheld,
};
use drover_slurm::conf::{GPU_FLAGS, NEVER, PARTITION_STATES};
use drover_slurm::display;

pub use self::settings::settings;
pub use crate::yaml::scalar::show_duration as duration;

pub type Values = Vec<(&'static str, String)>;

pub const NONE: &str = "none";

/// The start of its SHA-256 shows that a script has been edited.
fn fingerprint(Digest([a, b, c, d, ..]): Digest) -> String {
    format!("{:08x}", u32::from_be_bytes([a, b, c, d]))
}

fn idle_limit(limit: IdleLimit) -> String {
    duration(if let IdleLimit::After(span) = limit { span } else { NEVER })
}

pub fn machine(LocalMachine { advertised, actual, boot_time }: &LocalMachine) -> Values {
    let Hardware { topology, memory, tmp_disk, gres, gpu_sockets: _, gpu_setup: _ } = advertised;
    vec![
        ("cpus", cpus(*topology)),
        ("memory", memory.to_string()),
        ("gres", or_none(display::gres(gres))),
        ("tmp_disk", optional(&Some(*tmp_disk).filter(|size| *size > MiB::ZERO), |size| size.to_string())),
        (
            "measured_memory",
            optional(&Some(actual.memory).filter(|size| size != memory), |size| size.to_string()),
        ),
        ("boot_time", optional(&Some(*boot_time).filter(|time| !time.is_zero()), duration)),
    ]
}

pub fn pool(pool: &Pool) -> Values {
    let Pool { name: _, machines, min, max, idle_timeout, boot_timeout, features, weight, search, build } =
        pool;
    let mut values = vec![
        ("machines", list(machines)),
        ("min", min.to_string()),
        ("max", max.to_string()),
        ("idle_timeout", duration(*idle_timeout)),
        ("boot_timeout", duration(*boot_timeout)),
        ("features", list(features)),
        ("weight", weight.to_string()),
    ];
    values.extend(cloud::search(search));
    values.extend(cloud::build(build));
    values
}

pub fn node(
    StaticNode { name: _, host_name, hardware, system, features, weight, withheld, on_demand }: &StaticNode,
) -> Values {
    let DeclaredHardware { topology, memory, tmp_disk, gres, gpu_sockets, gpu_setup, only_declared_gpus } =
        hardware;
    let runtimes = gpu_setup.runtimes.as_ref().map(|all| list(all.iter().map(|it| word(GPU_FLAGS, it))));
    let measured = || "as measured".to_owned();
    let state = match withheld {
        Some(Withheld::Down(reason)) => format!("down ({reason})"),
        Some(Withheld::Drain(reason)) => format!("drain ({reason})"),
        Some(Withheld::Future) => "future".into(),
        None => "in service".into(),
    };
    vec![
        ("host_name", optional(host_name, |name| name)),
        ("cpus", topology.map_or_else(measured, cpus)),
        ("memory", memory.map_or_else(measured, |size| size.to_string())),
        ("tmp_disk", tmp_disk.map_or_else(measured, |size| size.to_string())),
        ("gres", or_none(display::gres(gres))),
        ("gpu_files", list(&gpu_setup.ids)),
        ("gpu_sockets", list(gpu_sockets.iter().map(u32::to_string))),
        ("gpu_flags", runtimes.unwrap_or_else(|| "by make".into())),
        ("only_declared_gpus", only_declared_gpus.to_string()),
        ("system_cores", optional(&Some(system.cores).filter(|cores| *cores > 0), |cores| cores.to_string())),
        (
            "system_memory",
            optional(&Some(system.memory).filter(|size| *size > MiB::ZERO), |size| size.to_string()),
        ),
        ("features", list(features)),
        ("weight", weight.to_string()),
        ("state", state),
        ("cloud", if *on_demand { "true" } else { NONE }.into()),
    ]
}

pub fn partition(partition: &Partition) -> Values {
    let Partition {
        name: _,
        nodes,
        pools,
        admits,
        is_default,
        state,
        max_time,
        default_time,
        min_nodes,
        max_nodes,
        max_cpus_per_node,
        qos,
        access: drover_model::Access { groups, accounts, qos: qos_gate, submit_hosts, bars_root },
        default_memory,
        max_memory,
        gpu_defaults,
        exclusive,
        exclusive_user,
        exclusive_block,
        preemption,
        priority_tier,
        job_factor,
        billing_weights,
        hidden,
        root_only,
        needs_reservation,
        power: PartitionPower { resume_timeout, suspend_timeout, suspend_time, down_on_idle },
    } = partition;
    vec![
        ("nodes", or_none(display::node_list(nodes))),
        ("pools", list(pools)),
        ("dynamic nodes", if admits.all { "all".into() } else { list(&admits.features) }),
        ("default", is_default.to_string()),
        ("state", word(PARTITION_STATES, state)),
        ("max_time", time_limit(*max_time)),
        ("default_time", optional(default_time, time_limit)),
        ("min_nodes", min_nodes.to_string()),
        ("max_nodes", optional(max_nodes, |count| count.to_string())),
        ("max_cpus_per_node", optional(max_cpus_per_node, |count| count.to_string())),
        ("qos", list(qos)),
        ("allow_groups", list(groups)),
        ("allow_accounts", list(&accounts.allowed)),
        ("deny_accounts", list(&accounts.denied)),
        ("allow_qos", list(&qos_gate.allowed)),
        ("deny_qos", list(&qos_gate.denied)),
        ("deny_root", optional(bars_root, |flag| flag.to_string())),
        ("submit_hosts", or_none(display::node_list(submit_hosts))),
        ("default_memory", optional(default_memory, memory)),
        ("max_memory", optional(max_memory, memory)),
        ("default_cpus_per_gpu", optional(&gpu_defaults.cpus, |count| count.to_string())),
        ("default_memory_per_gpu", optional(&gpu_defaults.memory, |size| size.to_string())),
        ("exclusive", exclusive.to_string()),
        ("exclusive_user", exclusive_user.to_string()),
        ("exclusive_block", exclusive_block.to_string()),
        (
            "preempt_mode",
            optional(&preemption.mode, |mode| word(drover_slurm::conf::preemption::MODES, &mode)),
        ),
        ("grace_time", optional(&Some(preemption.grace_time).filter(|time| !time.is_zero()), duration)),
        ("priority_tier", priority_tier.to_string()),
        ("job_factor", job_factor.to_string()),
        ("billing_weights", or_none(billing_weights.text.clone())),
        ("hidden", hidden.to_string()),
        ("root_only", root_only.to_string()),
        ("needs_reservation", needs_reservation.to_string()),
        ("ResumeTimeout", optional(resume_timeout, duration)),
        ("SuspendTimeout", optional(suspend_timeout, duration)),
        ("SuspendTime", optional(suspend_time, idle_limit)),
        ("PowerDownOnIdle", down_on_idle.to_string()),
    ]
}

fn cpus(topology: Topology) -> String {
    let Topology { sockets, cores_per_socket, threads_per_core } = topology;
    match topology.cpus() {
        cpus if topology == Topology::flat(cpus) => cpus.to_string(),
        cpus => format!("{cpus} (S:C:T {sockets}:{cores_per_socket}:{threads_per_core})"),
    }
}

fn memory(request: MemoryRequest) -> String {
    match request {
        MemoryRequest::PerNode(MiB::ZERO) => "all of each node".into(),
        MemoryRequest::PerNode(amount) => format!("{amount} per node"),
        MemoryRequest::PerCpu(amount) => format!("{amount} per CPU"),
        MemoryRequest::PerGpu(amount) => format!("{amount} per GPU"),
    }
}

fn time_limit(limit: TimeLimit) -> String {
    limit.duration().map_or_else(|| "unlimited".into(), duration)
}

pub fn word<T: PartialEq>(words: &[(&str, T)], value: &T) -> String {
    list(words.iter().filter(|(_, known)| known == value).map(|(word, _)| word.to_ascii_lowercase()))
}

pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    or_none(display::comma_list(items))
}

fn optional<T: Clone>(value: &Option<T>, describe: impl FnOnce(T) -> String) -> String {
    value.clone().map_or_else(|| NONE.into(), describe)
}

fn or_none(text: String) -> String {
    if text.is_empty() { NONE.into() } else { text }
}
