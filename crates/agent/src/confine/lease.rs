//! A node's cgroup lives while its agent or any of its supervisors does.
//!
//! The last to leave removes it, and after a crash of them all, the next agent to start beside it does.

use std::io;

use super::hold::Hold;
use super::job::{Shelf, Spare};
use super::{Cgroups, NODE_PREFIX, Version};

pub struct Lease {
    cgroups: Cgroups,
    hold: Hold,
    pub(super) shelf: Shelf,
}

impl Lease {
    pub fn take(cgroups: &Cgroups) -> io::Result<Self> {
        let lease =
            Self { cgroups: cgroups.clone(), hold: Hold::take(&cgroups.memory)?, shelf: Shelf::default() };
        cgroups.furnish().map(|()| lease)
    }

    pub fn cgroups(&self) -> &Cgroups {
        &self.cgroups
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shelf.take().into_iter().for_each(Spare::discard);
        if self.hold.is_last() {
            self.cgroups.folders().for_each(|group| _ = group.remove_tree());
        }
    }
}

/// Removes the empty cgroups of nodes that have no process left to do it.
pub fn remove_abandoned(home: &Cgroups) {
    let nodes = home.memory.children().into_iter().filter(|group| group.name().starts_with(NODE_PREFIX));
    for hold in nodes.filter_map(|group| Hold::of_abandoned(&group)) {
        home.child(hold.group.name()).folders().for_each(|group| _ = group.remove_tree());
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
