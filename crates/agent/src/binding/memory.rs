//! Keeps a task's memory on chosen NUMA nodes.

use std::io;

use drover_model::{IndexSet, MemoryRule};
use nix::errno::Errno;
use nix::libc::{self, c_ulong};

use crate::hardware::HostCpus;

/// A kernel without NUMA has one node.
pub fn all_domains(host: &HostCpus) -> IndexSet {
    host.domains.iter().map(|(number, _)| *number).chain(host.domains.is_empty().then_some(0)).collect()
}

/// `None` leaves the task unbound.
pub fn choose(
    rule: &MemoryRule,
    host: &HostCpus,
    cpus: &IndexSet,
    task: usize,
) -> Result<Option<IndexSet>, String> {
    let domains: IndexSet = match rule {
        MemoryRule::Unbound => return Ok(None),
        MemoryRule::Local if host.domains.is_empty() => all_domains(host),
        MemoryRule::Local => {
            let near = host.domains.iter().filter(|(_, own)| !own.intersection(cpus).is_empty());
            near.map(|(number, _)| *number).collect()
        }
        MemoryRule::ByRank => [task as u32].into_iter().collect(),
        MemoryRule::Domains(list) => list.of(task),
    };
    let mut missing = domains.clone();
    missing.remove_all(&all_domains(host));
    match missing.first() {
        Some(number) => {
            Err(format!("NUMA node {number} does not exist; cannot bind local task {task} to it"))
        }
        None if domains.is_empty() => Err(format!("--mem-bind gives local task {task} no NUMA node")),
        None => Ok(Some(domains)),
    }
}

pub fn bind(domains: &IndexSet, prefer: bool) -> io::Result<()> {
    let mut words: Vec<c_ulong> = vec![0; (domains.last().unwrap_or(0) / c_ulong::BITS + 1) as usize];
    domains.iter().for_each(|at| words[(at / c_ulong::BITS) as usize] |= 1 << (at % c_ulong::BITS));
    let mode = if prefer { libc::MPOL_PREFERRED } else { libc::MPOL_BIND };
    let bits = words.len() * c_ulong::BITS as usize;
    // SAFETY: the kernel reads one bit fewer than it is told to, and `words` holds that many.
    Errno::result(unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, words.as_ptr(), bits + 1) })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use drover_slurm::values;

    use super::*;

    #[test]
    fn a_task_gets_only_numa_nodes_that_exist() {
        let mut host = HostCpus::default();
        host.domains = vec![(0, (0..4).collect()), (1, (4..8).collect())];
        for (text, task, expected) in [
            ("none", 0, ""),
            ("local", 0, "1"),
            ("rank", 1, "1"),
            ("rank", 2, "NUMA node 2 does not exist; cannot bind local task 2 to it"),
            ("map_mem:0*2,1", 2, "1"),
            ("mask_mem:3", 5, "0-1"),
            ("mask_mem:0", 5, "--mem-bind gives local task 5 no NUMA node"),
        ] {
            let rule = values::memory_binding(text).unwrap().rule.unwrap();
            let found = choose(&rule, &host, &(5..7).collect(), task);
            assert_eq!(found.map_or_else(|why| why, |it| it.unwrap_or_default().to_string()), expected);
        }
    }
}
