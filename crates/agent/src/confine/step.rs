//! The cgroups of one step: made before its tasks start, and removed when it ends.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsRawFd;

use drover_model::{IndexSet, MiB, StepId};
use nix::errno::Errno;
use nix::libc;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::unistd::{self, ForkResult, Pid};

use super::job::{self, JobGroup, Left};
use super::{Cgroups, Group, Lease, Version, device_program};
use crate::describe;
use crate::gpu::DeviceNode;

/// What a step may use on this node. `None` is no limit.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    /// For all of the job's steps together.
    pub job_memory: Option<MiB>,
    pub step_memory: Option<MiB>,
    /// By the kernel's numbers.
    pub cpus: Option<IndexSet>,
    pub denied_devices: BTreeSet<DeviceNode>,
    /// When one process is killed for memory, all are.
    pub dies_together: bool,
}

pub struct StepGroups {
    job: JobGroup,
    /// It has a cpuset and a devices controller only if it needs them.
    own: Cgroups,
    /// For each task, where its memory is counted. A lone task is in the step's own cgroup.
    tasks: Vec<Group>,
    /// In version 1, it rings when the kernel is about to kill for memory.
    alarm: Option<EventFd>,
    /// The last process that was forked began its life in its cgroup.
    born_inside: Cell<bool>,
    /// Its memory cgroup is within the job's, and has no setting or child of its own, so it can serve another step.
    is_plain: bool,
}

impl StepGroups {
    pub fn make(node: &Lease, step: StepId, tasks: usize, bounds: &Bounds) -> io::Result<Self> {
        let mut own = node.cgroups().step(step);
        own.cpuset.take_if(|_| bounds.cpus.is_none());
        own.devices.take_if(|_| bounds.denied_devices.is_empty());
        let tasks = match tasks {
            ..=1 => vec![own.memory.clone()],
            _ => (0..tasks).map(|index| own.memory.child(&format!("task{index}"))).collect(),
        };
        let is_plain = own.version == Version::One
            && own.memory != node.cgroups().job(step)
            && (tasks.len() == 1 && bounds.step_memory.is_none() && !bounds.dies_together);
        let job = JobGroup::take(node, step, bounds.job_memory, Some(&own.memory).filter(|_| is_plain))?;
        let mut groups = Self { job, own, tasks, alarm: None, born_inside: Cell::new(false), is_plain };
        groups.make_folders()?;
        groups.limit_memory(bounds)?;
        groups.fence(bounds)?;
        Ok(groups)
    }

    /// The name of a file or key in each version.
    fn pick<T>(&self, one: T, two: T) -> T {
        if self.own.version == Version::One { one } else { two }
    }

    /// Those that are the step's alone.
    fn folders(&self) -> impl Iterator<Item = &Group> {
        self.own.folders().filter(|group| **group != self.job.group)
    }

    /// No process of the step is left, and none was killed for memory.
    pub fn note_clean_end(&mut self) {
        if self.own.memory == self.job.group {
            self.job.left = Left::Job;
        } else if self.is_plain {
            self.job.left = Left::Inner(self.own.memory.clone());
        }
    }

    fn make_folders(&self) -> io::Result<()> {
        self.folders().try_for_each(Group::make)?;
        let has_children = self.tasks.len() > 1;
        if self.own.version == Version::Two {
            Cgroups { memory: self.job.group.clone(), ..self.own.clone() }.hand_down_controllers()?;
            if has_children {
                self.own.memory.set("cgroup.subtree_control", "+memory")?;
            }
        }
        self.tasks.iter().filter(|_| has_children).try_for_each(Group::make)
    }

    fn limit_memory(&mut self, bounds: &Bounds) -> io::Result<()> {
        job::limit_memory(&self.own.memory, self.own.version, bounds.step_memory)?;
        match self.own.version {
            _ if !bounds.dies_together => {}
            Version::Two => self.own.memory.set_if_present("memory.oom.group", 1)?,
            Version::One => {
                let alarm = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
                let control = self.own.memory.child("memory.oom_control").open()?;
                let request = format!("{} {}", alarm.as_raw_fd(), control.as_raw_fd());
                // Without it, the kill is noticed at the next sample.
                self.alarm = self.own.memory.set("cgroup.event_control", request).ok().map(|()| alarm);
            }
        }
        Ok(())
    }

    fn fence(&self, bounds: &Bounds) -> io::Result<()> {
        if let (Some(group), Some(cpus)) = (&self.own.cpuset, &bounds.cpus) {
            if self.own.version == Version::One {
                group.set("cpuset.mems", group.parent().get("cpuset.mems")?)?;
            }
            group.set("cpuset.cpus", cpus)?;
        }
        let Some(group) = &self.own.devices else { return Ok(()) };
        match self.own.version {
            Version::One => bounds.denied_devices.iter().try_for_each(|DeviceNode { major, minor }| {
                group.set("devices.deny", format_args!("c {major}:{minor} rwm"))
            }),
            Version::Two => device_program::deny(&group.open()?, &bounds.denied_devices).map_err(|error| {
                io::Error::other(format!("cannot attach a device program to {group}: {}", describe(&error)))
            }),
        }
    }

    /// Forks a task. The child must then call `enter`.
    ///
    /// Moving a whole process takes a lock that stops every fork on the machine, and waits some
    /// milliseconds for it. So in version 2 a task is born in its cgroup, and in version 1 it moves
    /// itself as a thread.
    ///
    /// # Safety
    /// This process must have one thread.
    pub unsafe fn fork(&self, task: usize) -> io::Result<ForkResult> {
        const INTO_CGROUP: u64 = 1 << 33;
        if self.own.version == Version::Two {
            let folder = self.tasks[task].open()?;
            // The kernel's `struct clone_args`: flags first, the exit signal fifth, the cgroup last.
            let arguments =
                [INTO_CGROUP, 0, 0, 0, libc::SIGCHLD as u64, 0, 0, 0, 0, 0, folder.as_raw_fd() as u64];
            self.born_inside.set(true);
            // SAFETY: with no stack given it acts as `fork`, and no other thread can be holding a lock.
            let pid =
                unsafe { libc::syscall(libc::SYS_clone3, &raw const arguments, size_of_val(&arguments)) };
            match Errno::result(pid) {
                Ok(0) => return Ok(ForkResult::Child),
                Ok(pid) => return Ok(ForkResult::Parent { child: Pid::from_raw(pid as i32) }),
                // Linux before 5.7 lacks it, and some containers forbid it.
                Err(_) => self.born_inside.set(false),
            }
        }
        // SAFETY: the caller's promise.
        Ok(unsafe { unistd::fork() }?)
    }

    pub fn enter(&self, task: usize) -> io::Result<()> {
        if self.born_inside.get() {
            return Ok(());
        }
        let fences = self.own.folders().filter(|group| **group != self.own.memory);
        fences
            .chain([&self.tasks[task]])
            .try_for_each(|group| group.set(self.pick("tasks", "cgroup.procs"), 0))
    }

    pub fn kill(&self) {
        if self.own.version == Version::Two {
            self.own.memory.kill();
        }
    }

    pub fn alarm(&self) -> Option<&EventFd> {
        self.alarm.as_ref()
    }

    /// The bytes of a task that the kernel cannot take back without killing it.
    pub fn memory_held(&self, task: usize) -> u64 {
        let is_shared = self.own.memory == self.job.group;
        let one = if is_shared { ["rss", "shmem"] } else { ["total_rss", "total_shmem"] };
        self.tasks[task].sum("memory.stat", &self.pick(one, ["anon", "shmem"]))
    }

    /// The most that was ever charged, cached files included. Version 2 has it from Linux 5.19.
    fn peak(&self, group: &Group) -> Option<u64> {
        group.number(self.pick("memory.max_usage_in_bytes", "memory.peak"))
    }

    pub fn task_peak(&self, task: usize) -> Option<u64> {
        self.peak(&self.tasks[task])
    }

    pub fn step_peak(&self) -> Option<u64> {
        self.peak(&self.own.memory)
    }

    pub fn job_peak(&self) -> Option<u64> {
        self.peak(&self.job.group)
    }

    /// How many of a task's processes the kernel has killed for memory.
    pub fn oom_kills(&self, task: usize) -> u64 {
        self.tasks[task].sum(self.pick("memory.oom_control", "memory.events"), &["oom_kill"])
    }
}

impl Drop for StepGroups {
    fn drop(&mut self) {
        let is_left = |group: &&Group| matches!(&self.job.left, Left::Inner(inner) if inner == *group);
        self.folders().filter(|group| !is_left(group)).for_each(Group::remove_patiently);
    }
}
