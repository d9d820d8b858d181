//! Holds a step to what it was given, with cgroups or by sampling, and counts what it uses.

mod ledger;
mod meter;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use drover_model::{IndexSet, MemoryRequest, MiB, OutOfMemory, Purpose, StepId, StepShare, Usage};
use drover_wire::Launch;
use nix::libc;
use nix::poll::PollFlags;
use nix::unistd::{self, ForkResult, Pid};

pub use self::ledger::Ledger;
use self::meter::{Holder, Meter};
use super::{Ready, Watch};
use crate::confine::{Bounds, Lease, StepGroups};
use crate::protocol::Site;
use crate::spool::Spool;
use crate::{gpu, processes};

/// Samples come a quarter of the step's age apart, so that short steps are seen as well as long ones,
/// and no closer than this. While samples enforce a limit, they come no further apart either.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// A sample that enforces a limit comes sooner the first time.
const FIRST_GUARD: Duration = Duration::from_millis(100);
/// Each pause is at least this many times the processor time that the last sample took.
const REST_FACTOR: u32 = 50;
/// Version 1's alarm rings before the kill is counted, so the count is read this often for a while.
const ALARM_INTERVAL: Duration = Duration::from_millis(1);
const ALARM_PATIENCE: Duration = Duration::from_millis(500);
/// The kernel charges in batches, so a cgroup that was killed at its limit may show a little less.
const CHARGE_SLACK: MiB = MiB(2);

pub struct Warden {
    bounds: Bounds,
    groups: Option<StepGroups>,
    meter: Meter,
    ledger: Ledger,
    started: Instant,
    /// The longest pause between samples. `None` takes none unasked.
    interval: Option<Duration>,
    sample_at: Option<Instant>,
    alarmed_until: Option<Instant>,
    /// What the job has of the node, whether or not that is enforced.
    granted: MiB,
    /// Processes that were killed for memory, with the limit that the first of them met.
    oom: Option<(u64, OutOfMemory)>,
    /// The last process that sampling killed. Until it has gone, its memory is no reason to kill more.
    victim: Option<Pid>,
}

fn bounds(launch: &Launch, site: &Site, share: &StepShare, granted: MiB) -> Bounds {
    let request = launch.step.launcher.as_ref().map(|launcher| &launcher.request);
    let asked = request.filter(|it| it.purpose == Purpose::Tasks).and_then(|it| it.resources.memory);
    let has_own_limit =
        asked.is_some_and(|it| it != MemoryRequest::PerNode(MiB::ZERO)) && share.memory < granted;
    let limit = |amount: MiB| (launch.limit_memory && amount > MiB::ZERO).then_some(amount);
    let cpus = (!launch.emulated).then(|| site.cpus.of(launch.hardware.topology, &share.cpus));
    let denied = site.confines_devices(launch).then(|| site.gpus.access(&gpu::granted(&share.gres)).deny);
    Bounds {
        job_memory: limit(granted),
        step_memory: limit(share.memory).filter(|_| has_own_limit),
        cpus: cpus.filter(|cpus: &IndexSet| !cpus.is_empty()),
        denied_devices: denied.unwrap_or_default(),
        dies_together: launch.oom_kills_step,
    }
}

fn in_mebibytes(bytes: u64) -> MiB {
    MiB(bytes.div_ceil(1 << 20))
}

impl Warden {
    pub fn new(launch: &Launch, site: &Site) -> Self {
        let mut shares = launch.job.run().into_iter().flat_map(|run| &run.shares);
        let granted = shares.find(|share| share.node == site.node).map_or(MiB::ZERO, |share| share.memory);
        // The site's scripts are held to nothing.
        let own =
            launch.step.shares.iter().find(|share| share.node == site.node && launch.step.duty.is_none());
        let bounds = own.map(|share| bounds(launch, site, share, granted)).unwrap_or_default();
        let asked = Some(launch.usage_interval).filter(|interval| !interval.is_zero());
        let guards = site.cgroups.is_none() && bounds.job_memory.is_some() || bounds.dies_together;
        let interval = if guards { Some(SHORTEST_PAUSE) } else { asked };
        let started = Instant::now();
        Self {
            bounds,
            groups: None,
            meter: Meter::new(),
            ledger: Ledger::new(Spool::new(&site.spool).ledger(launch.step.id)),
            started,
            interval,
            sample_at: interval.map(|_| started + if guards { FIRST_GUARD } else { SHORTEST_PAUSE }),
            alarmed_until: None,
            granted,
            oom: None,
            victim: None,
        }
    }

    /// Makes the step's cgroups, if the node has any.
    pub fn enclose(&mut self, node: Option<&Lease>, step: StepId, tasks: usize) -> io::Result<()> {
        self.groups = node.map(|node| StepGroups::make(node, step, tasks, &self.bounds)).transpose()?;
        Ok(())
    }

    /// Forks the task of that index. The child must call `enter` before it does anything for the user.
    ///
    /// # Safety
    /// This process must have one thread.
    pub unsafe fn fork(&self, task: usize) -> io::Result<ForkResult> {
        // SAFETY: the caller's promise.
        unsafe { self.groups.as_ref().map_or_else(|| Ok(unistd::fork()?), |groups| groups.fork(task)) }
    }

    pub fn enter(&self, task: usize) -> io::Result<()> {
        self.groups.as_ref().map_or(Ok(()), |groups| groups.enter(task))
    }

    /// Takes the first process of each task with its index, and the rank of each index.
    pub fn track(&mut self, leaders: &BTreeMap<Pid, usize>, ranks: &[u32]) {
        self.meter.track(leaders, ranks);
    }

    /// As `wait4` for any child: what it returned, and the child's status.
    pub fn wait(&mut self, flags: i32) -> (i32, i32) {
        self.meter.wait(flags)
    }

    /// Returns when to advance even if nothing is ready.
    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) -> Option<Instant> {
        let alarm = self.groups.as_ref().and_then(StepGroups::alarm);
        alarm.iter().for_each(|&alarm| watch.add(alarm.as_fd(), PollFlags::POLLIN));
        self.alarmed_until.map(|_| Instant::now() + ALARM_INTERVAL).or(self.sample_at)
    }

    pub fn advance(&mut self, ready: &Ready, children_exited: bool) {
        let now = Instant::now();
        let alarm = self.groups.as_ref().and_then(StepGroups::alarm);
        if alarm.is_some_and(|alarm| ready.has(alarm) && alarm.read().is_ok()) {
            self.alarmed_until = Some(now + ALARM_PATIENCE);
        }
        let is_due = self.sample_at.is_some_and(|at| at <= now);
        if self.alarmed_until.is_some() || self.bounds.dies_together && (is_due || children_exited) {
            self.count_kernel_kills();
        }
        self.alarmed_until.take_if(|until| *until <= now || self.oom.is_some());
        if is_due {
            let before = processor_time();
            let holders = self.meter.sample(self.groups.as_ref());
            if self.groups.is_none() {
                self.enforce(&holders);
            }
            let pause = (self.started.elapsed() / 4).max(SHORTEST_PAUSE);
            let rest = processor_time().saturating_sub(before).saturating_mul(REST_FACTOR);
            self.sample_at = self.interval.map(|longest| Instant::now() + pause.min(longest).max(rest));
        }
    }

    /// Does as the kernel would: kills the largest process of a step or job that is over its limit.
    fn enforce(&mut self, holders: &[Holder]) {
        let Some(job_limit) = self.bounds.job_memory else { return };
        let held: u64 = holders.iter().map(|holder| holder.memory).sum();
        let others = self.ledger.exchange(held);
        let job_held = others.iter().fold(held, |sum, &other| sum.saturating_add(other));
        let (limit, peak) = match self.bounds.step_memory {
            Some(limit) if held > limit.bytes() => (limit, held),
            // Of the job's steps, the one that holds most gives way.
            _ if job_held > job_limit.bytes() && others.iter().all(|&other| other <= held) => {
                (job_limit, job_held)
            }
            _ => return,
        };
        let is_dying = |holder: &Holder| Some(holder.pid) == self.victim && holder.memory > 0;
        let Some(largest) = holders.iter().max_by_key(|holder| holder.memory) else { return };
        if !holders.iter().any(is_dying) {
            processes::signal(largest.pid, libc::SIGKILL);
            self.ledger.exchange(held - largest.memory);
            self.meter.note_oom_kill(largest.task);
            self.victim = Some(largest.pid);
            self.oom.get_or_insert((0, OutOfMemory { limit, peak: in_mebibytes(peak) })).0 += 1;
        }
    }

    fn count_kernel_kills(&mut self) {
        let Some(groups) = &self.groups else { return };
        let mut kills = 0;
        for task in 0..self.meter.task_count() {
            let count = groups.oom_kills(task);
            if count > 0 {
                self.meter.note_oom_kill(task);
            }
            kills += count;
        }
        if kills == 0 {
            return;
        }
        let step_peak = groups.step_peak().map(in_mebibytes);
        let (limit, peak) = match self.bounds.step_memory {
            Some(limit) if step_peak.is_none_or(|peak| peak + CHARGE_SLACK >= limit) => (limit, step_peak),
            _ => (self.granted, groups.job_peak().map(in_mebibytes)),
        };
        self.oom = Some((kills, OutOfMemory { limit, peak: peak.unwrap_or(limit) }));
    }

    /// A process was killed for memory, and the user wants no other to go on without it.
    pub fn demands_end(&self) -> bool {
        self.bounds.dies_together && self.oom.is_some()
    }

    pub fn kill_all(&self) {
        self.groups.iter().for_each(StepGroups::kill);
        processes::signal_descendants(libc::SIGKILL);
    }

    /// To be called once no process is left. Returns how many were killed for memory, if any were.
    pub fn close(&mut self) -> Option<(u64, OutOfMemory)> {
        (self.sample_at, self.alarmed_until) = (None, None);
        self.count_kernel_kills();
        self.ledger.close();
        self.groups.iter_mut().filter(|_| self.oom.is_none()).for_each(StepGroups::note_clean_end);
        self.oom
    }

    pub fn out_of_memory(&self) -> Option<OutOfMemory> {
        self.oom.map(|(_, memory)| memory)
    }

    pub fn oom_killed_ranks(&self) -> Vec<u32> {
        self.meter.oom_killed_ranks()
    }

    /// As of the last sample or exit.
    pub fn usage(&self) -> Usage {
        self.meter.usage(self.groups.as_ref())
    }

    pub fn usage_now(&mut self) -> Usage {
        self.meter.sample(self.groups.as_ref());
        self.usage()
    }
}

fn processor_time() -> Duration {
    nix::time::ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}
