//! What a machine has.

use serde::{Deserialize, Serialize};

use crate::MiB;

/// The name of the generic resource that GPUs are counted under.
pub const GPU: &str = "gpu";
/// Equal parts of a node's GPUs. A GPU is held whole or in shards, never both.
pub const SHARD: &str = "shard";

/// CPUs are numbered socket by socket and core by core, with a core's threads side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub sockets: u32,
    pub cores_per_socket: u32,
    pub threads_per_core: u32,
}

impl Topology {
    /// One socket of single-threaded cores.
    pub fn flat(cpus: u32) -> Self {
        Self { sockets: 1, cores_per_socket: cpus, threads_per_core: 1 }
    }

    pub fn cores(self) -> u32 {
        self.sockets.saturating_mul(self.cores_per_socket)
    }

    pub fn cpus(self) -> u32 {
        self.cores().saturating_mul(self.threads_per_core)
    }
}

/// A count of a generic resource, such as two GPUs of kind `a100`: on offer, or asked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Gres {
    pub name: String,
    /// In a request, `None` takes any kind.
    pub kind: Option<String>,
    pub count: u64,
}

impl Gres {
    /// Whether this offer can serve `request`, whatever the counts.
    pub fn serves(&self, request: &Self) -> bool {
        self.name == request.name && (request.kind.is_none() || request.kind == self.kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    pub topology: Topology,
    pub memory: MiB,
    pub tmp_disk: MiB,
    /// Devices of one name are numbered from 0, through these entries in order.
    pub gres: Vec<Gres>,
    /// The socket nearest to each GPU. Empty if that is not known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpu_sockets: Vec<u32>,
}

impl Hardware {
    pub fn gpus(&self) -> u64 {
        self.gres.iter().filter(|gres| gres.name == GPU).map(|gres| gres.count).fold(0, u64::saturating_add)
    }

    pub fn cpus(&self) -> u32 {
        self.topology.cpus()
    }
}

/// What a cluster file says of a machine. Whatever it leaves out is measured.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredHardware {
    pub topology: Option<Topology>,
    pub memory: Option<MiB>,
    pub tmp_disk: Option<MiB>,
    pub gres: Vec<Gres>,
}

impl DeclaredHardware {
    /// The machine as declared, with `measured` CPUs and memory filling the gaps: what an emulated node offers.
    pub fn over(&self, measured: &Hardware) -> Hardware {
        Hardware {
            topology: self.topology.unwrap_or(measured.topology),
            memory: self.memory.unwrap_or(measured.memory),
            tmp_disk: self.tmp_disk.unwrap_or_default(),
            gres: self.gres.clone(),
            gpu_sockets: Vec::new(),
        }
    }

    /// What a real node offers: a declared figure can lower a measured one, never raise it.
    /// Declared GPUs stand even if they are missing, since the node is then drained until they appear.
    pub fn capping(&self, measured: &Hardware) -> Hardware {
        let mut declared = self.over(measured);
        if declared.gpus() == 0 {
            declared.gres.splice(..0, measured.gres.iter().filter(|gres| gres.name == GPU).cloned());
        }
        let same_sockets = declared.topology.sockets == measured.topology.sockets;
        let sockets =
            measured.gpu_sockets.iter().copied().take(declared.gpus() as usize).filter(|_| same_sockets);
        Hardware {
            topology: if declared.cpus() <= measured.cpus() { declared.topology } else { measured.topology },
            memory: declared.memory.min(measured.memory),
            tmp_disk: self.tmp_disk.map_or(measured.tmp_disk, |size| size.min(measured.tmp_disk)),
            gpu_sockets: sockets.collect(),
            gres: declared.gres,
        }
    }
}
