//! Generic resources: those that a node offers, those in use, and those asked for.

use drover_model::{
    GPU, GpuDefaults, Gres, GresGrant, IndexSet, Job, MemoryRequest, NodeView, Resources, SHARD, Step,
};

use super::{comma_list, scaled};

fn kind_and_name(name: &str, kind: Option<&str>) -> String {
    kind.map_or_else(|| name.into(), |kind| format!("{name}:{kind}"))
}

/// Shards take the kind of the GPUs `among` which they are listed.
fn one_gres(gres: &Gres, count: u64, among: &[Gres]) -> String {
    let shared = among.iter().find(|other| gres.name == SHARD && other.name == GPU);
    let kind = gres.kind.as_deref().or_else(|| shared?.kind.as_deref());
    format!("{}:{}", kind_and_name(&gres.name, kind), scaled(count, &["", "K", "M", "G", "T", "P"]))
}

/// What a node offers: `gpu:a100:2`; empty if nothing.
pub fn gres(offered: &[Gres]) -> String {
    comma_list(offered.iter().map(|gres| one_gres(gres, gres.count, offered)))
}

/// What a job asks of each node: `gres/gpu:a100:2`; empty if nothing.
pub fn requested_gres(requested: &[Gres]) -> String {
    comma_list(requested.iter().map(|gres| format!("gres/{}", one_gres(gres, gres.count, &[]))))
}

/// Such as `DefCpuPerGPU=2,DefMemPerGPU=1000`; empty if there are none.
pub fn gpu_defaults(GpuDefaults { cpus, memory }: GpuDefaults) -> String {
    let cpus = cpus.map(|cpus| format!("DefCpuPerGPU={cpus}"));
    comma_list(cpus.into_iter().chain(memory.map(|memory| format!("DefMemPerGPU={}", memory.0))))
}

fn total<'a>(grants: impl Iterator<Item = &'a GresGrant>) -> u64 {
    grants.fold(0, |sum, grant| sum.saturating_add(grant.gres.count))
}

/// What jobs hold of each thing that a node offers: `gpu:a100:1(IDX:0),shard:a100:3(0/4,3/4)`.
pub fn used_gres(view: &NodeView) -> String {
    let hardware = &view.node.hardware;
    comma_list(hardware.gres.iter().map(|offer| {
        let grants = || {
            view.used_gres
                .iter()
                .filter(|grant| (&grant.gres.name, &grant.gres.kind) == (&offer.name, &offer.kind))
        };
        let used = one_gres(offer, total(grants()), &hardware.gres);
        let mut devices = IndexSet::default();
        grants().for_each(|grant| devices.insert_all(&grant.devices));
        match (offer.name.as_str(), u32::try_from(hardware.gpus())) {
            (GPU, _) if devices.is_empty() => format!("{used}(IDX:N/A)"),
            (GPU, _) => format!("{used}(IDX:{devices})"),
            (SHARD, Ok(gpus @ 1..)) => {
                let of_each = (0..gpus).map(|gpu| {
                    let held = total(grants().filter(|grant| grant.devices.contains(gpu)));
                    format!("{held}/{}", offer.count / u64::from(gpus))
                });
                format!("{used}({})", comma_list(of_each))
            }
            _ => used,
        }
    }))
}

/// The ways in which a request counts resources. Each is empty if the request does not use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TresField {
    CpusPerTres,
    MemPerTres,
    Bind,
    PerJob,
    PerNode,
    PerSocket,
    PerTask,
}

impl TresField {
    /// In the order of `scontrol show job`, with their keys there.
    pub const ALL: [(&str, Self); 7] = [
        ("CpusPerTres", Self::CpusPerTres),
        ("MemPerTres", Self::MemPerTres),
        ("TresBind", Self::Bind),
        ("TresPerJob", Self::PerJob),
        ("TresPerNode", Self::PerNode),
        ("TresPerSocket", Self::PerSocket),
        ("TresPerTask", Self::PerTask),
    ];

    pub fn of(self, asked: &Resources) -> String {
        match self {
            Self::CpusPerTres => comma_list(asked.cpus_per_gpu.map(|cpus| format!("gres/gpu:{cpus}"))),
            Self::MemPerTres => match asked.memory {
                Some(MemoryRequest::PerGpu(amount)) => format!("gres/gpu:{}", amount.0),
                _ => String::new(),
            },
            Self::Bind => asked.tres_bind.clone().unwrap_or_default(),
            Self::PerJob => requested_gres(asked.gpus.as_deref().map_or(&[], std::slice::from_ref)),
            Self::PerNode => requested_gres(&asked.gres_per_node),
            Self::PerSocket => requested_gres(&asked.gres_per_socket),
            Self::PerTask => {
                let gres = asked.gres_per_task.iter().map(|gres| {
                    format!("gres/{}={}", kind_and_name(&gres.name, gres.kind.as_deref()), gres.count)
                });
                let licenses = asked
                    .licenses_per_task
                    .iter()
                    .map(|each| format!("license/{}={}", each.name, each.count));
                comma_list(
                    asked
                        .cpus_per_task
                        .map(|cpus| format!("cpu={cpus}"))
                        .into_iter()
                        .chain(gres)
                        .chain(licenses),
                )
            }
        }
    }
}

/// A step that was given devices without naming any has its job's request for them.
pub fn step_tres(job: &Job, step: &Step, field: TresField) -> String {
    let Some(launcher) = &step.launcher else { return String::new() };
    let asked = &launcher.request.resources;
    let inherits =
        asked.all_gres().next().is_none() && step.shares.iter().any(|share| !share.gres.is_empty());
    match field.of(asked) {
        own if own.is_empty() && inherits => field.of(&job.request.resources),
        own => own,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use drover_model::MiB;

    use super::*;
    use crate::fixtures::{gpus, node};

    #[test]
    fn each_gpu_option_has_its_field() {
        let asked = Resources {
            gpus: Some(Box::new(gpus(2))),
            tres_bind: Some("gres/gpu:per_task:1".into()),
            gres_per_task: vec![Gres { kind: None, ..gpus(1) }],
            cpus_per_task: Some(2),
            cpus_per_gpu: Some(3),
            memory: Some(MemoryRequest::PerGpu(MiB(1024))),
            ..Resources::default()
        };
        assert_eq!(
            TresField::ALL.map(|(_, field)| field.of(&asked)),
            [
                "gres/gpu:3",
                "gres/gpu:1024",
                "gres/gpu:per_task:1",
                "gres/gpu:a100:2",
                "",
                "",
                "cpu=2,gres/gpu=1"
            ]
        );
    }

    #[test]
    fn shards_are_counted_on_each_gpu() {
        let shards = |count| Gres { name: SHARD.into(), kind: None, count };
        let grant = |gres, gpu| GresGrant { gres, devices: [gpu].into_iter().collect() };
        let mut view = node("g1");
        Arc::make_mut(&mut view.node).hardware.gres = vec![gpus(2), shards(8)];
        view.used_gres = vec![grant(shards(1), 0), grant(gpus(1), 1), grant(shards(2), 0)];
        assert_eq!(gres(&view.node.hardware.gres), "gpu:a100:2,shard:a100:8");
        assert_eq!(used_gres(&view), "gpu:a100:1(IDX:1),shard:a100:3(3/4,0/4)");
    }
}
