//! The host's GPUs: finding them, and what a step that is given some of them may reach.

mod amd;
mod nvidia;
mod nvml;
mod survey;
mod visible;

use std::collections::BTreeSet;

use drover_model::{GPU, Gres, GresGrant, Hardware, IndexSet};
use serde::{Deserialize, Serialize};

pub use self::survey::Survey;
use crate::hardware::HostCpus;

/// All the GPUs of a machine. The scheduler's numbers apply after `numbered_as`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostGpus(Vec<Gpu>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Gpu {
    /// As in `GpuSetup::ids`.
    id: String,
    /// The scheduler's number for it, if the node offers it.
    number: Option<u32>,
    vendor: Vendor,
    kind: String,
    /// Its place in the order of its vendor's runtime.
    ordinal: u32,
    /// What the runtime must be given in place of a number, as on a node with MIG instances.
    uuid: Option<String>,
    /// The kernel's numbers for the CPUs that it is attached to.
    near_cpus: IndexSet,
    /// What a process must open to use it. MIG instances share that of their card.
    nodes: Vec<DeviceNode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Vendor {
    Nvidia,
    Amd,
}

/// A character device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceNode {
    pub major: u32,
    pub minor: u32,
}

/// Devices in neither list, such as `/dev/nvidiactl` and `/dev/kfd`, must stay open to every step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceAccess {
    pub allow: BTreeSet<DeviceNode>,
    pub deny: BTreeSet<DeviceNode>,
}

impl HostGpus {
    /// The scheduler numbers GPUs kind by kind, so those of one kind are brought together.
    fn new(mut gpus: Vec<Gpu>) -> Self {
        let kinds: Vec<_> = gpus.iter().map(|gpu| gpu.kind.clone()).collect();
        gpus.sort_by_key(|gpu| kinds.iter().position(|kind| *kind == gpu.kind));
        Self(gpus)
    }

    pub fn gres(&self) -> Vec<Gres> {
        let entry = |gpus: &[Gpu]| Gres {
            name: GPU.into(),
            kind: Some(gpus[0].kind.clone()),
            count: gpus.len() as u64,
        };
        self.0.chunk_by(|one, next| one.kind == next.kind).map(entry).collect()
    }

    /// Empty unless every GPU is attached to one socket.
    pub fn sockets(&self, cpus: &HostCpus) -> Vec<u32> {
        self.0.iter().map(|gpu| cpus.socket_of(&gpu.near_cpus)).collect::<Option<_>>().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ids(&self) -> Vec<String> {
        self.0.iter().map(|gpu| gpu.id.clone()).collect()
    }

    /// With the numbers that they have in `offered`, which a cluster file may have chosen.
    pub fn numbered_as(mut self, offered: &Hardware) -> Self {
        for gpu in &mut self.0 {
            gpu.number =
                offered.gpu_setup.ids.iter().zip(0..).find(|(id, _)| **id == gpu.id).map(|(_, at)| at);
        }
        self
    }

    pub fn access(&self, granted: &IndexSet) -> DeviceAccess {
        let mut access = DeviceAccess::default();
        for gpu in &self.0 {
            let side = if gpu.is_among(granted) { &mut access.allow } else { &mut access.deny };
            side.extend(&gpu.nodes);
        }
        access.deny = &access.deny - &access.allow;
        access
    }
}

impl Gpu {
    fn is_among(&self, numbers: &IndexSet) -> bool {
        self.number.is_some_and(|number| numbers.contains(number))
    }
}

/// The numbers of the GPUs that a share holds, whole or in shards.
pub fn granted(grants: &[GresGrant]) -> IndexSet {
    grants.iter().flat_map(|grant| grant.devices.ranges()).collect()
}

/// A product's name as a kind that an option can name.
fn kind_from(name: &str) -> String {
    let words = name.split([' ', '\n', ':', ',', '(', ')']).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    pub fn gpus(vendor: Vendor, kinds: &[&str]) -> HostGpus {
        let gpu = |(kind, ordinal): (&&str, u32)| Gpu {
            id: format!("/dev/nvidia{ordinal}"),
            number: None,
            vendor,
            kind: kind.to_string(),
            ordinal,
            uuid: None,
            near_cpus: [ordinal / 2].into_iter().collect(),
            nodes: vec![DeviceNode { major: 195, minor: ordinal }],
        };
        all_offered(HostGpus::new(kinds.iter().zip(0..).map(gpu).collect()))
    }

    pub fn all_offered(gpus: HostGpus) -> HostGpus {
        let offered = crate::hardware::describe(&HostCpus::default(), &gpus);
        gpus.numbered_as(&offered)
    }

    /// A folder that stands for `/`.
    pub fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn gpus_are_offered_kind_by_kind_with_their_sockets() {
        let found = gpus(Vendor::Nvidia, &["a", "b", "a"]);
        let offered: Vec<_> = found.gres().into_iter().map(|gres| (gres.kind.unwrap(), gres.count)).collect();
        assert_eq!(offered, [("a".to_owned(), 2), ("b".to_owned(), 1)]);
        assert_eq!(found.sockets(&HostCpus::arrange((0..2).map(|id| (id, id, id)))), [0, 1, 0]);
        assert!(found.sockets(&HostCpus::arrange([(0, 0, 0)].into_iter())).is_empty());
    }

    #[test]
    fn a_gpu_that_is_not_offered_is_kept_from_every_job() {
        let found = gpus(Vendor::Nvidia, &["a"; 3]);
        let mut offered = crate::hardware::describe(&HostCpus::default(), &found);
        offered.gpu_setup.ids = ["/dev/nvidia2", "", "/dev/nvidia0"].map(Into::into).into();
        let access = found.numbered_as(&offered).access(&(0..2).collect());
        let minors =
            [access.allow, access.deny].map(|nodes| Vec::from_iter(nodes.iter().map(|node| node.minor)));
        assert_eq!(minors, [vec![2], vec![0, 1]]);
    }
}
