//! Counts what each task uses, with all the processes that come of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use drover_model::{Spread, TaskUsage, Usage};
use nix::libc;
use nix::unistd::{Pid, getsid};

use crate::confine::StepGroups;
use crate::processes::figures::{self, Figures};
use crate::processes::{self, Process};

/// Below this many bytes, what a process shares with others is not worth a walk through its pages.
const WORTH_SPLITTING: u64 = 1 << 20;

#[derive(Default)]
struct Tally {
    rank: u32,
    /// Of the processes that the supervisor has reaped. It holds no sizes.
    reaped: Figures,
    /// The highest that each figure has been seen at.
    highest: Figures,
    was_oom_killed: bool,
}

pub struct Meter {
    tasks: Vec<Tally>,
    /// The task of each session that a task began.
    sessions: BTreeMap<Pid, usize>,
    /// The task of each process in the last sample.
    owners: BTreeMap<Pid, usize>,
    /// The supervisor's own `io` file. A child's transfers are added to it as the child is reaped,
    /// which is the only way for an ordinary user to learn them.
    own_io: Option<File>,
}

/// A living process, and the bytes that it holds.
pub struct Holder {
    pub pid: Pid,
    pub task: usize,
    pub memory: u64,
}

impl Meter {
    pub fn new() -> Self {
        let own_io = File::open("/proc/self/io").ok();
        Self { tasks: Vec::new(), sessions: BTreeMap::new(), owners: BTreeMap::new(), own_io }
    }

    pub fn track(&mut self, leaders: &BTreeMap<Pid, usize>, ranks: &[u32]) {
        self.sessions.clone_from(leaders);
        self.tasks = ranks.iter().map(|&rank| Tally { rank, ..Tally::default() }).collect();
    }

    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    pub fn note_oom_kill(&mut self, task: usize) {
        self.tasks[task].was_oom_killed = true;
    }

    pub fn oom_killed_ranks(&self) -> Vec<u32> {
        self.tasks.iter().filter(|tally| tally.was_oom_killed).map(|tally| tally.rank).collect()
    }

    /// A daemon leaves its parent and its session, and then only its variables tell.
    fn owner(&self, pid: Pid, parent: Option<usize>) -> usize {
        let by_session = || self.sessions.get(&getsid(Some(pid)).ok()?).copied();
        let by_variable = || figures::variable(pid, "SLURM_LOCALID")?.parse().ok();
        if self.tasks.len() == 1 {
            return 0;
        }
        let owner =
            parent.or_else(|| self.owners.get(&pid).copied()).or_else(by_session).or_else(by_variable);
        owner.filter(|&task| task < self.tasks.len()).unwrap_or(0)
    }

    /// As `wait4` for any child: what it returned, and the child's status.
    pub fn wait(&mut self, flags: i32) -> (i32, i32) {
        // SAFETY: both structures are plain numbers.
        let (mut child, mut usage): (libc::siginfo_t, libc::rusage) = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is to a live value, in which a child's exit sets the number read.
        let pid = match unsafe {
            libc::waitid(libc::P_ALL, 0, &mut child, flags | libc::WEXITED | libc::WNOWAIT)
        } {
            // SAFETY: the structure began as zeros, and the call has filled it in for a child, if any.
            0 => unsafe { child.si_pid() },
            _ => -1,
        };
        if pid <= 0 {
            return (pid, 0);
        }
        let task = self.owner(Pid::from_raw(pid), self.sessions.get(&Pid::from_raw(pid)).copied());
        let (before, length) = self.own_transfers();
        let mut status = 0;
        // SAFETY: both pointers are to live values.
        let pid = unsafe { libc::wait4(pid, &mut status, 0, &mut usage) };
        let (after, _) = self.own_transfers();
        let transfers = (after.0.saturating_sub(before.0 + length), after.1.saturating_sub(before.1));
        self.owners.remove(&Pid::from_raw(pid));
        if let Some(tally) = self.tasks.get_mut(task) {
            let used = Figures::of_reaped(&usage, transfers);
            tally.reaped = tally.reaped.plus(Figures { memory: 0, ..used });
            tally.highest = tally.highest.highest(Figures { memory: used.memory, ..tally.reaped });
        }
        (pid, status)
    }

    /// With the length of this very read, which the next one will count.
    fn own_transfers(&self) -> ((u64, u64), u64) {
        let mut bytes = [0; 512];
        let length = self.own_io.as_ref().and_then(|file| file.read_at(&mut bytes, 0).ok()).unwrap_or(0);
        (figures::transfers(&String::from_utf8_lossy(&bytes[..length])), length as u64)
    }

    /// Looks at every living process. With no cgroups to ask, it returns what each of them holds.
    pub fn sample(&mut self, groups: Option<&StepGroups>) -> Vec<Holder> {
        let mut now: Vec<_> = self.tasks.iter().map(|tally| tally.reaped).collect();
        let (mut owners, mut holders) = (BTreeMap::new(), Vec::new());
        for pid in processes::descendants(Pid::this()) {
            let Some(process) = Process::read(pid).filter(|_| !owners.contains_key(&pid)) else { continue };
            let task = self.owner(pid, owners.get(&process.parent).copied());
            let Some(sum) = now.get_mut(task) else { continue };
            owners.insert(pid, task);
            *sum = sum.plus(Figures::of_living(pid, &process));
            if groups.is_none() {
                holders.push(Holder { pid, task, memory: figures::memory_held(pid) });
            }
        }
        self.owners = owners;
        if holders.len() > 1 {
            for holder in holders.iter_mut().filter(|holder| holder.memory >= WORTH_SPLITTING) {
                holder.memory =
                    figures::memory_share(holder.pid).unwrap_or_else(|| figures::memory_held(holder.pid));
            }
        }
        holders.iter().for_each(|holder| now[holder.task].memory += holder.memory);
        for (task, (tally, mut now)) in self.tasks.iter_mut().zip(now).enumerate() {
            now.memory = groups.map_or(now.memory, |groups| groups.memory_held(task));
            tally.highest = tally.highest.highest(now);
        }
        holders
    }

    pub fn usage(&self, groups: Option<&StepGroups>) -> Usage {
        let tasks = self.tasks.iter().enumerate().map(|(task, tally)| {
            let used = tally.highest;
            // The cgroup's peak counts cached files, which the kernel drops before it kills. So it is
            // only a ceiling, unless the task was killed.
            let memory = match groups.and_then(|groups| groups.task_peak(task)) {
                Some(peak) if tally.was_oom_killed => peak,
                Some(peak) => used.memory.min(peak),
                None => used.memory,
            };
            let one = |amount| Spread::of_task(tally.rank, amount);
            let cpu = used.user_cpu.saturating_add(used.system_cpu);
            let tasks = TaskUsage {
                count: 1,
                cpu_millis: one(cpu.as_millis() as u64),
                memory: one(memory),
                virtual_memory: one(used.virtual_memory),
                major_faults: one(used.major_faults),
                read: one(used.read),
                written: one(used.written),
            };
            Usage { user_cpu: used.user_cpu, system_cpu: used.system_cpu, tasks: Some(Box::new(tasks)) }
        });
        tasks.fold(Usage::default(), |sum, task| sum.merge(&task))
    }
}
