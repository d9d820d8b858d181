//! The host's CPUs, and which of them the scheduler's numbers stand for.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use drover_model::{IndexSet, Topology};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::read_list;

/// The CPUs that the agent may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostCpus {
    pub topology: Topology,
    /// The kernel's number for each, socket by socket and core by core.
    ids: Vec<u32>,
    /// The kernel's number for each NUMA node, and for its CPUs.
    #[serde(default)]
    pub domains: Vec<(u32, IndexSet)>,
}

impl Default for HostCpus {
    fn default() -> Self {
        Self { topology: Topology::flat(0), ids: Vec::new(), domains: Vec::new() }
    }
}

impl HostCpus {
    pub fn measure() -> Self {
        let Ok(allowed) = sched_getaffinity(Pid::from_raw(0)) else {
            let count = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32);
            return Self::arrange((0..count).map(|id| (0, id, id)));
        };
        let ids = (0..CpuSet::count()).filter(|&id| allowed.is_set(id).unwrap_or(false));
        let cpus = Self::arrange(ids.map(|id| {
            let first_number = |name| {
                let text = fs::read_to_string(format!("/sys/devices/system/cpu/cpu{id}/topology/{name}"));
                text.ok()?.trim().split([',', '-']).next()?.parse().ok()
            };
            let core = first_number("thread_siblings_list").unwrap_or(id as u32);
            (first_number("physical_package_id").unwrap_or(0), core, id as u32)
        }));
        let nodes = Path::new("/sys/devices/system/node");
        let domain = |number| (number, read_list(&nodes.join(format!("node{number}/cpulist"))));
        Self { domains: read_list(&nodes.join("online")).iter().map(domain).collect(), ..cpus }
    }

    /// From each CPU's socket, core and number. A machine whose parts differ is flat, so that no CPU
    /// is lost.
    pub fn arrange(cpus: impl Iterator<Item = (u32, u32, u32)>) -> Self {
        let mut sockets = BTreeMap::<u32, BTreeMap<u32, Vec<u32>>>::new();
        for (socket, core, id) in cpus {
            sockets.entry(socket).or_default().entry(core).or_default().push(id);
        }
        let cores = || sockets.values().flat_map(BTreeMap::values);
        let ids: Vec<u32> = cores().flatten().copied().collect();
        let core_counts: BTreeSet<_> = sockets.values().map(|cores| cores.len() as u32).collect();
        let thread_counts: BTreeSet<_> = cores().map(|threads| threads.len() as u32).collect();
        let topology = match (&Vec::from_iter(core_counts)[..], &Vec::from_iter(thread_counts)[..]) {
            (&[cores_per_socket], &[threads_per_core]) => {
                Topology { sockets: sockets.len() as u32, cores_per_socket, threads_per_core }
            }
            _ => Topology::flat(ids.len() as u32),
        };
        Self { topology, ids, domains: Vec::new() }
    }

    /// A made-up machine, whose kernel numbers CPUs as the scheduler does.
    pub fn pretend(topology: Topology) -> Self {
        Self { topology, ids: (0..topology.cpus()).collect(), domains: Vec::new() }
    }

    pub fn highest(&self) -> u32 {
        self.ids.iter().copied().max().unwrap_or(0)
    }

    /// The kernel's numbers for `cpus`, which are numbered by `offered`: the node as the scheduler
    /// sees it, which a cluster file may have made smaller or flatter than the host.
    pub fn of(&self, offered: Topology, cpus: &IndexSet) -> IndexSet {
        cpus.iter().map_while(|cpu| self.id(offered, cpu)).collect()
    }

    /// The one socket that has those of the kernel's `cpus` that the agent may use.
    pub fn socket_of(&self, cpus: &IndexSet) -> Option<u32> {
        let sockets = self.ids.chunks((self.topology.cpus() / self.topology.sockets.max(1)).max(1) as usize);
        let mut near = sockets.zip(0..).filter(|(ids, _)| ids.iter().any(|&id| cpus.contains(id)));
        near.next().filter(|_| near.next().is_none()).map(|(_, socket)| socket)
    }

    pub fn id(&self, offered: Topology, cpu: u32) -> Option<u32> {
        let host = self.topology;
        let mut position = cpu;
        // Where each offered core can be a real one it is, so that fewer threads still use every core.
        if offered.cores() <= host.cores() && offered.threads_per_core <= host.threads_per_core {
            let mut core = cpu.checked_div(offered.threads_per_core)?;
            if offered.sockets <= host.sockets && offered.cores_per_socket <= host.cores_per_socket {
                let socket = core.checked_div(offered.cores_per_socket)?;
                core = socket * host.cores_per_socket + core % offered.cores_per_socket;
            }
            position = core * host.threads_per_core + cpu % offered.threads_per_core;
        }
        self.ids.get(position as usize).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_machines_keep_their_shape_and_uneven_ones_keep_their_cpus() {
        let shape = |cpus: &[(u32, u32)]| {
            let numbered = cpus.iter().zip(0..).map(|(&(socket, core), id)| (socket, core, id));
            let found = HostCpus::arrange(numbered).topology;
            (found.sockets, found.cores_per_socket, found.threads_per_core)
        };
        assert_eq!(shape(&[(0, 0), (0, 1), (0, 0), (0, 1)]), (1, 2, 2));
        assert_eq!(shape(&[(0, 0), (1, 0)]), (2, 1, 1));
        assert_eq!(shape(&[(0, 0), (0, 0), (0, 1)]), (1, 3, 1));
    }

    #[test]
    fn cpu_1_and_cpu_2_offered_numbers_stand_for_the_right_host_cpus() {
        // Two sockets of four cores, whose second threads the kernel numbers 8 to 15.
        let host = HostCpus::arrange((0..16).map(|id| (id % 8 / 4, id % 8, id)));
        for ((sockets, cores_per_socket, threads_per_core), cpus, expected) in [
            ((2, 4, 2), 0..=3, "0-1,8-9"),
            ((2, 4, 2), 8..=9, "4,12"),
            ((1, 16, 1), 0..=15, "0-15"),
            ((16, 1, 1), 0..=1, "0,8"),
            ((2, 4, 1), 0..=7, "0-7"),
            ((1, 8, 1), 3..=4, "3-4"),
            ((2, 2, 2), 0..=7, "0-1,4-5,8-9,12-13"),
            ((1, 32, 1), 15..=31, "15"),
        ] {
            let offered = Topology { sockets, cores_per_socket, threads_per_core };
            assert_eq!(host.of(offered, &[cpus].into_iter().collect()).to_string(), expected, "{offered:?}");
        }
    }
}
