//! A node's cgroup lives while its agent or any of its supervisors does.
//!
//! Each holds a shared lock on the folder. The last to leave removes it, and after a crash of them
//! all, the next agent to start beside it does.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::{Cgroups, NODE_PREFIX, Version};

const ATTEMPTS: usize = 500;
const PAUSE: Duration = Duration::from_millis(10);

pub struct Lease {
    cgroups: Cgroups,
    lock: File,
}

impl Lease {
    pub fn take(cgroups: &Cgroups) -> io::Result<Self> {
        let folder = &cgroups.memory;
        for _ in 0..ATTEMPTS {
            folder.make()?;
            match folder.open() {
                // Whoever held the lock before may have removed the folder that was opened.
                Ok(lock) if lock.try_lock_shared().is_ok() && is_at(&lock, cgroups) => {
                    let lease = Self { cgroups: cgroups.clone(), lock };
                    return cgroups.furnish().map(|()| lease);
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => std::thread::sleep(PAUSE),
            }
        }
        Err(io::Error::other(format!("another process has locked {folder}")))
    }

    pub fn cgroups(&self) -> &Cgroups {
        &self.cgroups
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
        remove_if_free(&self.cgroups, &self.lock);
    }
}

fn is_at(lock: &File, cgroups: &Cgroups) -> bool {
    matches!((lock.metadata(), cgroups.memory.0.metadata()), (Ok(held), Ok(named)) if held.ino() == named.ino())
}

fn remove_if_free(node: &Cgroups, lock: &File) {
    if lock.try_lock().is_ok() && is_at(lock, node) {
        node.folders().for_each(|group| _ = group.remove_tree());
    }
}

/// Removes the empty cgroups of nodes that have no process left to do it.
pub fn remove_abandoned(home: &Cgroups) {
    for group in home.memory.children().iter().filter(|group| group.name().starts_with(NODE_PREFIX)) {
        group.open().iter().for_each(|lock| remove_if_free(&home.child(group.name()), lock));
    }
}

impl Cgroups {
    /// Readies a node's cgroup for jobs. Doing so again changes nothing.
    fn furnish(&self) -> io::Result<()> {
        self.folders().try_for_each(|group| group.make())?;
        if self.version == Version::Two {
            return self.hand_down_controllers();
        }
        // Old kernels leave children out of their parent's limit unless told. Both settings are inherited.
        if self.memory.number("memory.use_hierarchy") == Some(0) {
            self.memory.set("memory.use_hierarchy", 1)?;
        }
        if self.memory.sum("memory.oom_control", &["oom_kill_disable"]) > 0 {
            self.memory.set("memory.oom_control", 0)?;
        }
        let Some(cpuset) = &self.cpuset else { return Ok(()) };
        // A new cpuset is empty, and can take no process until it is filled.
        for file in ["cpuset.cpus", "cpuset.mems"] {
            if cpuset.get(file)?.trim().is_empty() {
                cpuset.set(file, cpuset.parent().get(file)?)?;
            }
        }
        Ok(())
    }

    pub(super) fn hand_down_controllers(&self) -> io::Result<()> {
        self.memory
            .set("cgroup.subtree_control", if self.cpuset.is_some() { "+memory +cpuset" } else { "+memory" })
    }
}
