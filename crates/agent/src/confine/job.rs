//! The memory cgroup that a job's steps on a node share.
//!
//! Making and removing one costs as much as the rest of a trivial job's start. So in version 1, which
//! can rename a cgroup and reset its peak, a supervisor keeps the last one for its next job.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use drover_model::{MiB, StepId};

use super::hold::Hold;
use super::{Group, Lease, Version};

/// The most that earlier jobs may have left charged to a cgroup that is used again.
const MOST_LEFT_OVER: MiB = MiB(2);

/// An empty cgroup, with the limit that it has.
pub struct Spare(Hold, Option<MiB>);

impl Spare {
    pub fn discard(self) {
        self.0.group.remove();
    }
}

pub type Shelf = Rc<Cell<Option<Spare>>>;

pub struct JobGroup {
    /// `None` only as it is dropped.
    hold: Option<Hold>,
    pub group: Group,
    limit: Option<MiB>,
    shelf: Shelf,
    /// It has no member, and the kernel's count of kills in it, which cannot be reset, is zero.
    pub is_reusable: bool,
}

impl JobGroup {
    pub fn take(node: &Lease, step: StepId, limit: Option<MiB>) -> io::Result<Self> {
        let (group, version) = (node.cgroups().job(step), node.cgroups().version);
        let reused = node.shelf.take().and_then(|mut spare| {
            let Spare(hold, its_limit) = &mut spare;
            // The name is taken if another of the job's steps is here.
            let is_ready = *its_limit == limit
                && hold.group.set("memory.max_usage_in_bytes", 0).is_ok()
                && hold.rename(group.clone()).is_ok();
            if is_ready {
                return Some(spare.0);
            }
            spare.discard();
            None
        });
        let is_new = reused.is_none();
        let hold = reused.map_or_else(|| Hold::take(&group), |hold| hold.share().map(|()| hold))?;
        let job = Self { hold: Some(hold), group, limit, shelf: node.shelf.clone(), is_reusable: false };
        if is_new {
            limit_memory(&job.group, version, limit)?;
        }
        Ok(job)
    }
}

impl Drop for JobGroup {
    fn drop(&mut self) {
        let Some(mut hold) = self.hold.take().filter(Hold::is_last) else { return };
        let group = &self.group;
        let is_clean = |hold: &Hold| {
            !hold.has_children()
                && group.number("memory.usage_in_bytes").is_some_and(|bytes| bytes <= MOST_LEFT_OVER.bytes())
        };
        let name = || group.parent().child(&format!("spare.{}", std::process::id()));
        if self.is_reusable && is_clean(&hold) && hold.rename(name()).is_ok() {
            self.shelf.set(Some(Spare(hold, self.limit)));
        } else {
            group.remove_patiently();
        }
    }
}

pub fn limit_memory(group: &Group, version: Version, limit: Option<MiB>) -> io::Result<()> {
    let Some(bytes) = limit.map(MiB::bytes) else { return Ok(()) };
    // Swap is no way round the limit. Version 1 counts the two together.
    let (memory, swap, swap_bytes) = match version {
        Version::One => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes),
        Version::Two => ("memory.max", "memory.swap.max", 0),
    };
    group.set(memory, bytes)?;
    group.set_if_present(swap, swap_bytes)
}
