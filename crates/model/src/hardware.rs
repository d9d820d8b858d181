//! What a machine has.

use serde::{Deserialize, Serialize};

use crate::limits::MAX_GPUS_PER_NODE;
use crate::{MiB, is_default};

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
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_setup: GpuSetup,
}

/// What a node needs in order to hand out the GPUs that the scheduler only counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuSetup {
    /// Each GPU's device file, or its UUID if it has no file of its own. A GPU that is missing may
    /// have an empty one.
    pub ids: Vec<String>,
    /// Who is told of a job's GPUs, if not just the runtime of their make.
    pub runtimes: Option<Vec<GpuRuntime>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GpuRuntime {
    Cuda,
    Rocm,
    LevelZero,
    OpenCl,
}

impl Hardware {
    /// A sound machine's memory may change by one part in this many, as drivers take and return some.
    pub const MEMORY_DRIFT: u64 = 50;

    pub fn gpus(&self) -> u64 {
        self.gres.iter().filter(|gres| gres.name == GPU).map(|gres| gres.count).fold(0, u64::saturating_add)
    }

    pub fn cpus(&self) -> u32 {
        self.topology.cpus()
    }

    /// How many of these GPUs a machine has.
    pub fn gpus_found_in(&self, measured: &Self) -> u64 {
        match &self.gpu_setup.ids[..] {
            [] => measured.gpus(),
            ids => ids.iter().filter(|id| measured.gpu_setup.ids.contains(id)).count() as u64,
        }
    }

    fn gpu_kinds(&self) -> impl Iterator<Item = &str> {
        let entries = self.gres.iter().filter(|gres| gres.name == GPU);
        let kinds =
            entries.flat_map(|gres| (0..gres.count).map(|_| gres.kind.as_deref().unwrap_or_default()));
        kinds.take(MAX_GPUS_PER_NODE as usize)
    }

    /// The measured GPU that each of these stands for. A kind stands for the GPUs whose names
    /// contain it, and failing that for whichever are left.
    fn match_gpus(&self, measured: &Self) -> Vec<Option<usize>> {
        if !self.gpu_setup.ids.is_empty() {
            let find = |id| measured.gpu_setup.ids.iter().position(|found| found == id);
            return self.gpu_setup.ids.iter().map(find).collect();
        }
        let mut kinds: Vec<_> = self.gpu_kinds().map(str::to_lowercase).enumerate().collect();
        let mut left: Vec<_> = measured.gpu_kinds().enumerate().collect();
        let mut matches = vec![None; kinds.len()];
        // `a10` is within `a100`, which is within `a100_1g.5gb`: long kinds and whole words go first.
        kinds.sort_by_key(|(_, kind)| std::cmp::Reverse(kind.len()));
        fn words(name: &str) -> String {
            format!("_{}_", name.replace('-', "_"))
        }
        let tests: [fn(&str, &str) -> bool; 3] =
            [|name, kind| words(name).contains(&words(kind)), |name, kind| name.contains(kind), |_, _| true];
        for test in tests {
            for (at, kind) in &kinds {
                matches[*at] = matches[*at].or_else(|| {
                    left.iter().position(|(_, name)| test(name, kind)).map(|found| left.remove(found).0)
                });
            }
        }
        matches
    }
}

/// What a cluster file says of a machine. Whatever it leaves out is measured.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredHardware {
    pub topology: Option<Topology>,
    pub memory: Option<MiB>,
    pub tmp_disk: Option<MiB>,
    pub gres: Vec<Gres>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpu_sockets: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_setup: GpuSetup,
    /// Without this, a node that declares no GPUs offers those that it finds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_declared_gpus: bool,
}

impl DeclaredHardware {
    /// The machine as declared, with `measured` CPUs and memory filling the gaps: what an emulated node offers.
    pub fn over(&self, measured: &Hardware) -> Hardware {
        Hardware {
            topology: self.topology.unwrap_or(measured.topology),
            memory: self.memory.unwrap_or(measured.memory),
            tmp_disk: self.tmp_disk.unwrap_or_default(),
            gres: self.gres.clone(),
            gpu_sockets: self.gpu_sockets.clone(),
            gpu_setup: self.gpu_setup.clone(),
        }
    }

    /// What a real node offers: a declared figure can lower a measured one, never raise it.
    /// Declared GPUs stand even if they are missing, since the node is then drained until they appear.
    pub fn capping(&self, measured: &Hardware) -> Hardware {
        let mut declared = self.over(measured);
        if declared.gpus() == 0 && !self.only_declared_gpus {
            declared.gres.splice(..0, measured.gres.iter().filter(|gres| gres.name == GPU).cloned());
        }
        let topology = if declared.cpus() <= measured.cpus() { declared.topology } else { measured.topology };
        let matches = declared.match_gpus(measured);
        if declared.gpu_sockets.is_empty() || topology != declared.topology {
            let socket = |at: &Option<usize>| measured.gpu_sockets.get((*at)?).copied();
            let sockets: Option<_> = matches.iter().map(socket).collect();
            declared.gpu_sockets =
                sockets.filter(|_| topology.sockets == measured.topology.sockets).unwrap_or_default();
        }
        if declared.gpu_setup.ids.is_empty() && !measured.gpu_setup.ids.is_empty() {
            let id = |at: &Option<usize>| measured.gpu_setup.ids.get((*at)?).cloned();
            declared.gpu_setup.ids = matches.iter().map(|at| id(at).unwrap_or_default()).collect();
        }
        Hardware {
            topology,
            memory: declared.memory.min(measured.memory),
            tmp_disk: self.tmp_disk.map_or(measured.tmp_disk, |size| size.min(measured.tmp_disk)),
            ..declared
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus(kinds: &[&str]) -> Vec<Gres> {
        let kind = |kind: &str| (!kind.is_empty()).then(|| kind.to_owned());
        kinds.iter().map(|name| Gres { name: GPU.into(), kind: kind(name), count: 1 }).collect()
    }

    #[test]
    fn declared_gpus_stand_for_the_ones_that_their_kinds_or_files_name() {
        let measured = Hardware {
            topology: Topology { sockets: 3, cores_per_socket: 1, threads_per_core: 1 },
            memory: MiB(1),
            tmp_disk: MiB(0),
            gres: gpus(&["nvidia_a100-sxm4-40gb", "nvidia_a10", "nvidia_a100_1g.5gb"]),
            gpu_sockets: vec![0, 1, 2],
            gpu_setup: GpuSetup { ids: ["a", "b", "c"].map(Into::into).into(), runtimes: None },
        };
        for (kinds, files, ids, sockets, found) in [
            (&[][..], &[][..], "a,b,c", &[0, 1, 2][..], 3),
            (&["a10", "A100"], &[], "b,a", &[1, 0], 2),
            (&["x", "a100", "a100_1g.5gb", "y"], &[], "b,a,c,", &[], 3),
            (&["1g"], &[], "c", &[2], 1),
            (&["", ""], &[], "a,b", &[0, 1], 2),
            (&["", ""], &["c", "a"], "c,a", &[2, 0], 2),
            (&["", ""], &["c", "z"], "c,z", &[], 1),
        ] {
            let gpu_setup = GpuSetup { ids: files.iter().map(|&file| file.into()).collect(), runtimes: None };
            let offered =
                DeclaredHardware { gres: gpus(kinds), gpu_setup, ..Default::default() }.capping(&measured);
            assert_eq!(
                (&*offered.gpu_setup.ids.join(","), &offered.gpu_sockets[..]),
                (ids, sockets),
                "{kinds:?}"
            );
            assert_eq!(offered.gpus_found_in(&measured), found, "{kinds:?}");
        }
        let blind = DeclaredHardware { only_declared_gpus: true, ..Default::default() };
        assert_eq!(blind.capping(&measured).gpus(), 0);
    }
}
