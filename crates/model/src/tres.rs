//! Trackable resources: whatever is counted for limits, usage and priority.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Estimate, GPU, Gres, Job, License, MemoryRequest, Node, Resources, Share};

/// Written, stored and sent as its name, such as `cpu` or `gres/gpu:a100`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Tres {
    Cpu,
    /// In MiB.
    Memory,
    Energy,
    Node,
    Billing,
    Disk,
    VirtualMemory,
    Pages,
    /// With no kind, it counts those of every kind.
    Gres {
        name: Arc<str>,
        kind: Option<Arc<str>>,
    },
    License(Arc<str>),
}

const PLAIN: [(&str, Tres); 8] = [
    ("cpu", Tres::Cpu),
    ("mem", Tres::Memory),
    ("energy", Tres::Energy),
    ("node", Tres::Node),
    ("billing", Tres::Billing),
    ("fs/disk", Tres::Disk),
    ("vmem", Tres::VirtualMemory),
    ("pages", Tres::Pages),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is no trackable resource; use one such as cpu, mem, node, billing, gres/gpu or license/NAME")]
pub struct UnknownTres(pub String);

impl fmt::Display for Tres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gres { name, kind: None } => write!(f, "gres/{name}"),
            Self::Gres { name, kind: Some(kind) } => write!(f, "gres/{name}:{kind}"),
            Self::License(name) => write!(f, "license/{name}"),
            plain => PLAIN.iter().filter(|(_, it)| it == plain).try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}

impl FromStr for Tres {
    type Err = UnknownTres;

    fn from_str(text: &str) -> Result<Self, UnknownTres> {
        match text.split_once('/').filter(|(_, name)| !name.is_empty()) {
            Some((family, rest)) if family.eq_ignore_ascii_case("gres") => Ok(match rest.split_once(':') {
                Some((name, kind)) => Self::Gres { name: name.into(), kind: Some(kind.into()) },
                None => Self::Gres { name: rest.into(), kind: None },
            }),
            Some((family, name)) if family.eq_ignore_ascii_case("license") => Ok(Self::License(name.into())),
            _ => PLAIN
                .into_iter()
                .find_map(|(name, tres)| name.eq_ignore_ascii_case(text).then_some(tres))
                .ok_or_else(|| UnknownTres(text.into())),
        }
    }
}

impl From<Tres> for String {
    fn from(tres: Tres) -> Self {
        tres.to_string()
    }
}

impl TryFrom<String> for Tres {
    type Error = UnknownTres;

    fn try_from(text: String) -> Result<Self, UnknownTres> {
        text.parse()
    }
}

/// As a limit, a resource that is absent is unlimited. Arithmetic saturates.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TresCounts(pub BTreeMap<Tres, u64>);

impl TresCounts {
    pub fn of(&self, tres: &Tres) -> u64 {
        self.0.get(tres).copied().unwrap_or(0)
    }

    pub fn add(&mut self, tres: Tres, count: u64) {
        if count > 0 {
            let sum = self.0.entry(tres).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    /// Counts it both with its kind and without.
    pub fn add_gres(&mut self, gres: &Gres) {
        let name: Arc<str> = gres.name.as_str().into();
        if let Some(kind) = &gres.kind {
            self.add(Tres::Gres { name: name.clone(), kind: Some(kind.as_str().into()) }, gres.count);
        }
        self.add(Tres::Gres { name, kind: None }, gres.count);
    }

    /// All that these nodes and licences have to offer, billing aside.
    pub fn offered<'a>(nodes: impl IntoIterator<Item = &'a Node>, licenses: &[License]) -> Self {
        let mut counts = Self::held([], licenses);
        for node in nodes {
            counts.add(Tres::Cpu, node.effective_cpus().into());
            counts.add(Tres::Memory, node.hardware.memory.0);
            counts.add(Tres::Node, 1);
            node.hardware.gres.iter().for_each(|gres| counts.add_gres(gres));
        }
        counts
    }

    /// What these parts of nodes and these licences come to, billing aside.
    pub fn held<'a>(shares: impl IntoIterator<Item = &'a Share>, licenses: &[License]) -> Self {
        let mut counts = Self::default();
        for share in shares {
            counts.add(Tres::Cpu, share.cpus.len().into());
            counts.add(Tres::Memory, share.memory.0);
            counts.add(Tres::Node, 1);
            share.gres.iter().for_each(|grant| counts.add_gres(&grant.gres));
        }
        licenses.iter().for_each(|it| counts.add(Tres::License(it.name.as_str().into()), it.count.into()));
        counts
    }
}

impl Estimate {
    /// What it comes to, billing aside. All of a node's memory counts as none, until the nodes are chosen.
    pub fn counts(&self, resources: &Resources) -> TresCounts {
        let (cpus, nodes) = (u64::from(self.cpus), u64::from(self.nodes));
        let memory = match self.memory {
            MemoryRequest::PerNode(amount) => amount.times(nodes),
            MemoryRequest::PerCpu(amount) => amount.times(cpus),
            MemoryRequest::PerGpu(amount) => amount.times(self.gpus),
        };
        let mut counts = TresCounts::held([], &resources.licenses);
        counts.add(Tres::Cpu, cpus);
        counts.add(Tres::Memory, memory.0);
        counts.add(Tres::Node, nodes);
        let on_nodes = resources.gres_per_node.iter().map(|gres| (gres, nodes));
        let for_tasks = resources.gres_per_task.iter().map(|gres| (gres, self.tasks.into()));
        for (gres, times) in on_nodes.chain(for_tasks).chain(resources.gpus.as_deref().map(|gpus| (gpus, 1)))
        {
            counts.add_gres(&Gres { count: gres.count.saturating_mul(times), ..gres.clone() });
        }
        counts.0.extend((self.gpus > 0).then(|| (Tres::Gres { name: GPU.into(), kind: None }, self.gpus)));
        counts
    }
}

impl Job {
    /// What its run holds or held.
    pub fn allocated_tres(&self) -> Option<TresCounts> {
        let run = self.run()?;
        let mut counts = TresCounts::held(&run.shares, &self.request.resources.licenses);
        counts.add(Tres::Billing, run.billed());
        Some(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back() {
        for name in ["cpu", "mem", "fs/disk", "gres/gpu", "gres/gpu:a100", "license/matlab@db"] {
            assert_eq!(name.parse::<Tres>().unwrap().to_string(), name);
        }
        assert_eq!("CPU".parse(), Ok(Tres::Cpu));
        assert!("gres/".parse::<Tres>().is_err());
    }
}
