//! Measures the machine, as far as this process may use it.

mod cpus;

use std::fs;
use std::path::Path;

use drover_model::{GpuSetup, Hardware, IndexSet, MiB};
use drover_slurm::values;
use nix::sys::statvfs::statvfs;

pub use self::cpus::HostCpus;
use crate::gpu::HostGpus;

pub fn describe(cpus: &HostCpus, gpus: &HostGpus) -> Hardware {
    let tmp_bytes = statvfs("/tmp").map_or(0, |disk| disk.blocks().saturating_mul(disk.fragment_size()));
    Hardware {
        topology: cpus.topology,
        memory: own_memory(),
        tmp_disk: MiB(tmp_bytes >> 20),
        gres: gpus.gres(),
        gpu_sockets: gpus.sockets(cpus),
        gpu_setup: GpuSetup { ids: gpus.ids(), runtimes: None },
    }
}

pub fn own_memory() -> MiB {
    memory(|path| fs::read_to_string(path).ok())
}

/// A list of the kernel's, such as `0-3,8`. Empty if there is none.
pub fn read_list(path: &Path) -> IndexSet {
    fs::read_to_string(path).ok().and_then(|text| values::indexes(text.trim())).unwrap_or_default()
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

pub fn load() -> drover_model::NodeLoad {
    let sample = nix::sys::sysinfo::sysinfo().ok();
    drover_model::NodeLoad {
        hundredths: sample.map_or(0, |sample| (sample.load_average().1 * 100.0).round() as u32),
        free_memory: MiB(sample.map_or(0, |sample| sample.ram_unused() >> 20)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
