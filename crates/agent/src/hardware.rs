//! Measures the machine, as far as this process may use it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use drover_model::{Hardware, MiB, Topology};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::statvfs::statvfs;
use nix::unistd::Pid;

pub fn measure_hardware() -> Hardware {
    let read = |path: &Path| fs::read_to_string(path).ok();
    let tmp_bytes = statvfs("/tmp").map_or(0, |disk| disk.blocks().saturating_mul(disk.fragment_size()));
    Hardware {
        topology: measure_topology(),
        memory: memory(read),
        tmp_disk: MiB(tmp_bytes >> 20),
        gres: Vec::new(),
    }
}

fn measure_topology() -> Topology {
    let Ok(allowed) = sched_getaffinity(Pid::from_raw(0)) else {
        return Topology::flat(std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32));
    };
    let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap_or(false));
    topology(cpus.map(|cpu| {
        let read = |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}"));
        let core = read("thread_siblings_list").unwrap_or_else(|_| cpu.to_string());
        (read("physical_package_id").unwrap_or_default(), core)
    }))
}

/// From each CPU's socket and core. A machine whose parts differ is flat, so that no CPU is lost.
fn topology<K: Ord>(cpus: impl Iterator<Item = (K, K)>) -> Topology {
    let mut sockets = BTreeMap::<K, BTreeMap<K, u32>>::new();
    for (socket, core) in cpus {
        *sockets.entry(socket).or_default().entry(core).or_default() += 1;
    }
    let threads = || sockets.values().flat_map(BTreeMap::values).copied();
    let core_counts: BTreeSet<_> = sockets.values().map(|cores| cores.len() as u32).collect();
    match (Vec::from_iter(core_counts).as_slice(), Vec::from_iter(BTreeSet::from_iter(threads())).as_slice())
    {
        (&[cores_per_socket], &[threads_per_core]) => {
            Topology { sockets: sockets.len() as u32, cores_per_socket, threads_per_core }
        }
        _ => Topology::flat(threads().sum()),
    }
}

/// The machine's memory, or the lowest limit on this process's cgroup and those above it.
fn memory(read: impl Fn(&Path) -> Option<String>) -> MiB {
    let meminfo = read("/proc/meminfo".as_ref()).unwrap_or_default();
    let total = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:")?.split_whitespace().next());
    let mut bytes = total.and_then(|kib| kib.parse::<u64>().ok()).unwrap_or(0).saturating_mul(1024);
    for line in read("/proc/self/cgroup".as_ref()).unwrap_or_default().lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        let limits =
            groups.filter_map(|group| read(&Path::new(root).join(group).join(file))?.trim().parse().ok());
        bytes = limits.fold(bytes, u64::min);
    }
    MiB(bytes >> 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_machines_keep_their_shape_and_uneven_ones_keep_their_cpus() {
        let shape = |cpus: &[(u8, u8)]| {
            let found = topology(cpus.iter().copied());
            (found.sockets, found.cores_per_socket, found.threads_per_core)
        };
        assert_eq!(shape(&[(0, 0), (0, 1), (0, 0), (0, 1)]), (1, 2, 2));
        assert_eq!(shape(&[(0, 0), (1, 0)]), (2, 1, 1));
        assert_eq!(shape(&[(0, 0), (0, 0), (0, 1)]), (1, 3, 1));
    }

    #[test]
    fn memory_is_capped_by_any_enclosing_cgroup() {
        for (groups, expected) in [("0::/", 8000), ("0::/a/b", 2048), ("4:memory:/c\n0::/", 1024)] {
            let read = |path: &Path| match path.to_str()? {
                "/proc/meminfo" => Some("MemTotal:  8192000 kB\nMemFree: 1 kB\n".to_owned()),
                "/proc/self/cgroup" => Some(groups.to_owned()),
                "/sys/fs/cgroup/a/b/memory.max" => Some("max\n".to_owned()),
                "/sys/fs/cgroup/a/memory.max" => Some("2147483648\n".to_owned()),
                "/sys/fs/cgroup/memory/c/memory.limit_in_bytes" => Some("1073741824\n".to_owned()),
                _ => None,
            };
            assert_eq!(memory(read), MiB(expected), "{groups}");
        }
    }
}
