//! The memory cgroup that a job's steps on a node share.
//!
//! Making and removing one costs as much as the rest of a trivial job's start. So in version 1, which
//! can rename a cgroup and reset its peak, a supervisor keeps the last one for its next job, and a step's within it.

use std::cell::Cell;
use std::rc::Rc;
use std::{fs, io};

use drover_model::{MiB, StepId};

use super::hold::Hold;
use super::{Group, Lease, Version};

/// The most that earlier jobs may have left charged to a cgroup that is used again.
const MOST_LEFT_OVER: MiB = MiB(2);

/// An empty cgroup.
pub struct Spare {
    hold: Hold,
    limit: Option<MiB>,
    /// The name of the step's cgroup that it has within it.
    inner: Option<String>,
}

impl Spare {
    pub fn discard(self) {
        self.hold.group.remove_tree();
    }

    /// Says whether it has become `job`, with nothing in it but `inner`.
    fn refit(&mut self, job: &Group, inner: Option<&Group>) -> bool {
        let reset_peak = |group: &Group| group.set("memory.max_usage_in_bytes", 0).is_ok();
        let outer = &self.hold.group;
        let is_inner_ready = match (self.inner.as_ref().map(|name| outer.child(name)), inner) {
            (Some(old), Some(new)) => {
                reset_peak(&old) && fs::rename(old.0, outer.child(new.name()).0).is_ok()
            }
            (Some(old), None) => old.remove(),
            (None, _) => true,
        };
        // The name is taken if another of the job's steps is here.
        is_inner_ready && reset_peak(outer) && self.hold.rename(job.clone()).is_ok()
    }
}

pub type Shelf = Rc<Cell<Option<Spare>>>;

pub struct JobGroup {
    /// `None` only as it is dropped.
    hold: Option<Hold>,
    pub group: Group,
    limit: Option<MiB>,
    shelf: Shelf,
    /// What the step that held it has left fit for another job.
    pub left: Left,
}

/// A cgroup is fit if it has no member, and the kernel's count of kills in it, which cannot be reset, is zero.
pub enum Left {
    Nothing,
    /// The step was in the job's cgroup.
    Job,
    /// The step's own, which this removes if it is not kept.
    Inner(Group),
}

impl JobGroup {
    /// `inner` is the step's own cgroup, if an earlier step's would do for it. The caller makes it if none did.
    pub fn take(node: &Lease, step: StepId, limit: Option<MiB>, inner: Option<&Group>) -> io::Result<Self> {
        let (group, version) = (node.cgroups().job(step), node.cgroups().version);
        let reused = node.shelf.take().and_then(|mut spare| {
            if spare.limit == limit && spare.refit(&group, inner) {
                return Some(spare.hold);
            }
            spare.discard();
            None
        });
        let is_new = reused.is_none();
        let hold = reused.map_or_else(|| Hold::take(&group), |hold| hold.share().map(|()| hold))?;
        let job = Self { hold: Some(hold), group, limit, shelf: node.shelf.clone(), left: Left::Nothing };
        if is_new {
            limit_memory(&job.group, version, limit)?;
        }
        Ok(job)
    }
}

impl Drop for JobGroup {
    fn drop(&mut self) {
        let (group, inner) =
            (&self.group, if let Left::Inner(inner) = &self.left { Some(inner) } else { None });
        let Some(mut hold) = self.hold.take().filter(Hold::is_last) else {
            return inner.into_iter().for_each(Group::remove_patiently);
        };
        let is_fit = match self.left {
            Left::Nothing => false,
            Left::Job => hold.child_count() == Some(0),
            // The job's script may have been here too.
            Left::Inner(_) => {
                hold.child_count() == Some(1)
                    && group.sum("memory.oom_control", &["oom_kill"]) == 0
                    && group.own_members().is_empty()
            }
        };
        let is_clean =
            || group.number("memory.usage_in_bytes").is_some_and(|bytes| bytes <= MOST_LEFT_OVER.bytes());
        let name = || group.parent().child(&format!("spare.{}", std::process::id()));
        if is_fit && is_clean() && hold.rename(name()).is_ok() {
            let inner = inner.map(|inner| inner.name().to_owned());
            self.shelf.set(Some(Spare { hold, limit: self.limit, inner }));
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
