//! Memory, counts, generic resources and trackable resources (TRES).

use std::fmt;

use drover_model::{
    GPU, Gres, GresGrant, Job, License, MemoryRequest, MiB, NodeName, NodeView, Run, Step, hostlist,
};

/// In the largest unit that loses nothing: `1500M`, `1.50G`, `4G`. Zero is `0`.
pub fn memory(amount: MiB) -> String {
    if amount == MiB::ZERO { "0".into() } else { scaled(amount.0, &["M", "G", "T", "P"]) }
}

pub fn load_average(hundredths: u64) -> String {
    format!("{}.{:02}", hundredths / 100, hundredths % 100)
}

/// `amount` of the first unit, moved up through `units` while it divides into wholes or halves.
pub fn scaled(mut amount: u64, units: &[&str]) -> String {
    let mut unit = 0;
    while amount >= 1024 && amount.is_multiple_of(512) && unit + 1 < units.len() {
        unit += 1;
        if !amount.is_multiple_of(1024) {
            return format!("{}.50{}", amount / 1024, units[unit]);
        }
        amount /= 1024;
    }
    format!("{amount}{}", units.get(unit).unwrap_or(&""))
}

/// `2(x3),1` for 2, 2, 2, 1.
pub fn repeated_counts(counts: impl IntoIterator<Item = u32>) -> String {
    let counts: Vec<_> = counts.into_iter().collect();
    let runs = counts.chunk_by(|a, b| a == b).map(|run| match run.len() {
        1 => run[0].to_string(),
        times => format!("{}(x{times})", run[0]),
    });
    comma_list(runs)
}

pub fn comma_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut list = String::new();
    for (position, item) in items.into_iter().enumerate() {
        list.extend([if position == 0 { "" } else { "," }, item.as_ref()]);
    }
    list
}

/// Slurm's word for a text that is not set.
pub fn or_null(text: &str) -> &str {
    if text.is_empty() { "(null)" } else { text }
}

pub fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// `1 node`, `2 nodes`.
pub fn counted<N: fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}

/// `n[1-3],g1`, in the order given.
pub fn node_list<'a>(names: impl IntoIterator<Item = &'a NodeName>) -> String {
    hostlist::compress(&names.into_iter().collect::<Vec<_>>())
}

/// `matlab:2,ansys`; empty if there are none.
pub fn licenses(licenses: &[License]) -> String {
    comma_list(licenses.iter().map(|License { name, count }| match count {
        1 => name.clone(),
        _ => format!("{name}:{count}"),
    }))
}

/// Trackable resources. `Display` gives the order of `squeue` and `scontrol`, and leaves out zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tres {
    pub cpus: u64,
    pub memory: MiB,
    pub nodes: u64,
    pub billing: u64,
    pub gpus: u64,
}

fn count_gpus<'a>(gres: impl IntoIterator<Item = &'a Gres>) -> u64 {
    gres.into_iter().filter(|gres| gres.name == GPU).fold(0, |sum, gres| sum.saturating_add(gres.count))
}

fn granted_gpus<'a>(grants: impl IntoIterator<Item = &'a GresGrant>) -> u64 {
    count_gpus(grants.into_iter().map(|grant| &grant.gres))
}

impl Tres {
    pub fn requested(job: &Job) -> Self {
        let (cpus, nodes) = (u64::from(job.estimate.cpus), u64::from(job.estimate.nodes));
        let gpus = job.estimate.gpus;
        let memory = match job.estimate.memory {
            // All of each node's memory is an amount only once the nodes are chosen.
            MemoryRequest::PerNode(MiB::ZERO) => job.run().map_or(MiB::ZERO, Run::total_memory),
            MemoryRequest::PerNode(amount) => amount.times(nodes),
            MemoryRequest::PerCpu(amount) => amount.times(cpus),
            MemoryRequest::PerGpu(amount) => amount.times(gpus),
        };
        Self { cpus, memory, nodes, billing: job.estimate.billing.map_or(cpus, u64::from), gpus }
    }

    pub fn allocated(run: &Run) -> Self {
        let cpus = run.cpus().into();
        let gpus = granted_gpus(run.shares.iter().flat_map(|share| &share.gres));
        Self { cpus, memory: run.total_memory(), nodes: run.shares.len() as u64, billing: run.billed(), gpus }
    }

    pub fn of_step(step: &Step) -> Self {
        Self {
            cpus: step.shares.iter().map(|share| u64::from(share.cpus.len())).sum(),
            memory: step.shares.iter().map(|share| share.memory).sum(),
            nodes: step.shares.len() as u64,
            billing: 0,
            gpus: granted_gpus(step.shares.iter().flat_map(|share| &share.gres)),
        }
    }

    /// A node's `CfgTRES`.
    pub fn offered(view: &NodeView) -> Self {
        let hardware = &view.node.hardware;
        let cpus = view.node.effective_cpus().into();
        Self { cpus, memory: hardware.memory, nodes: 0, billing: cpus, gpus: count_gpus(&hardware.gres) }
    }

    /// A node's `AllocTRES`.
    pub fn in_use(view: &NodeView) -> Self {
        let gpus = granted_gpus(&view.used_gres);
        Self { cpus: view.used_cpus.into(), memory: view.used_memory, nodes: 0, billing: 0, gpus }
    }

    /// In `sacct`'s order, with memory as `print_memory` writes it.
    pub fn alphabetical(&self, print_memory: impl Fn(MiB) -> String) -> String {
        super::TrackedTres::from(*self).alphabetical(print_memory)
    }

    pub(super) fn entries(&self, print_memory: impl Fn(MiB) -> String) -> Vec<String> {
        let count = |name, count: u64| (count > 0).then(|| format!("{name}={count}"));
        let entries = [
            count("cpu", self.cpus),
            (self.memory > MiB::ZERO).then(|| format!("mem={}", print_memory(self.memory))),
            count("node", self.nodes),
            count("billing", self.billing),
            count("gres/gpu", self.gpus),
        ];
        entries.into_iter().flatten().collect()
    }
}

impl fmt::Display for Tres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&comma_list(self.entries(memory)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::display::{requested_gres, used_gres};
    use crate::fixtures::{gpu_node, gpus, pending, running, with_request};

    #[test]
    fn memory_takes_the_largest_exact_unit() {
        for (amount, expected) in
            [(0, "0"), (512, "512M"), (1500, "1500M"), (1536, "1.50G"), (4096, "4G"), (1 << 20, "1T")]
        {
            assert_eq!(memory(MiB(amount)), expected);
        }
    }

    #[test]
    fn equal_neighbours_are_counted() {
        assert_eq!(repeated_counts([2, 2, 2, 1, 2]), "2(x3),1,2");
        assert_eq!(repeated_counts([]), "");
    }

    #[test]
    fn trackable_resources_have_two_orders() {
        let job = with_request(pending(1), |request| request.resources.gres_per_node = vec![gpus(2)]);
        let job = Job { estimate: drover_model::Estimate { gpus: 2, ..job.estimate }, ..job };
        assert_eq!(Tres::requested(&job).to_string(), "cpu=1,mem=500M,node=1,billing=1,gres/gpu=2");
        assert_eq!(requested_gres(&job.request.resources.gres_per_node), "gres/gpu:a100:2");
        let job = running(1, &["n1", "n2"]);
        assert_eq!(
            Tres::allocated(job.run().unwrap()).alphabetical(memory),
            "billing=2,cpu=2,mem=1000M,node=2"
        );
    }

    #[test]
    fn used_devices_are_listed() {
        let mut view = gpu_node("g1");
        assert_eq!(used_gres(&view), "gpu:a100:0(IDX:N/A)");
        view.used_gres = vec![GresGrant { gres: gpus(1), devices: [0].into_iter().collect() }];
        assert_eq!(used_gres(&view), "gpu:a100:1(IDX:0)");
        assert_eq!(Tres::offered(&view).to_string(), "cpu=8,mem=16000M,billing=8,gres/gpu=2");
    }
}
