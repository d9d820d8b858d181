//! Takes failing nodes out of service, and moves the jobs that their faults would fail.

use std::time::Duration;

use drover_model::{
    Boot, FaultyPart, GPU, Hardware, Job, JobId, MiB, Node, NodeName, Note, Phase, Power, Refusal, SHARD,
    Step, Uid,
};

use crate::timers::Timer;
use crate::{Engine, Snapshot};

/// A node is drained when it fails so many launches in a row.
const MAX_FAILED_LAUNCHES: u32 = 3;
/// A step tells of its good start only when it ends, so failures further apart than this are not a row.
const FAILURE_MEMORY: Duration = Duration::from_secs(600);
/// How long a node takes no job after a failed launch, so that the job tries another.
const PAUSE: Duration = Duration::from_secs(2);

/// The first of the agent's complaints that touches what the node offers.
fn standing_fault(boot: &Boot, offered: &Hardware, is_real: bool) -> Option<String> {
    let matters = |part: &FaultyPart| match part {
        FaultyPart::Gpus(ids) => is_real && ids.iter().any(|id| offered.gpu_setup.ids.contains(id)),
        FaultyPart::GpuDriver => is_real && offered.gpus() > 0,
        FaultyPart::Spool | FaultyPart::SpoolSpace => true,
    };
    boot.faults.iter().find(|fault| matters(&fault.part)).map(|fault| fault.cause.clone())
}

/// The scheduler's numbers of the job's GPUs on a node.
fn gpus_of(job: &Job, node: &NodeName) -> Vec<usize> {
    let shares = job.run().into_iter().flat_map(|run| &run.shares).filter(|share| share.node == *node);
    let grants =
        shares.flat_map(|share| &share.gres).filter(|grant| [GPU, SHARD].contains(&&*grant.gres.name));
    grants.flat_map(|grant| grant.devices.iter()).map(|number| number as usize).collect()
}

impl Snapshot {
    /// Whether such a node's hardware is what its agent measures, rather than emulated.
    pub(crate) fn is_real(&self, power: &Power) -> bool {
        *power != Power::Static || !self.setup.emulate
    }

    /// Why a node that reports `boot` cannot give jobs what it offers.
    pub(crate) fn hardware_fault(&self, node: &Node, boot: &Boot, offered: &Hardware) -> Option<String> {
        let power = &node.power;
        let expected = match node.pool.as_ref().zip(power.instance()) {
            Some((pool, instance)) => self.setup.advertised(pool, &instance.machine),
            None => Some(offered),
        };
        let (found, expected) = expected.map_or((0, 0), |it| (it.gpus_found_in(&boot.measured), it.gpus()));
        let is_real = self.is_real(power);
        let shortage =
            (is_real && found < expected).then(|| format!("found {found} GPUs, expected {expected}"));
        shortage.or_else(|| standing_fault(boot, offered, is_real))
    }

    /// Whether its agent is connected, and has found the hardware that the node offers.
    pub fn is_validly_registered(&self, name: &NodeName) -> bool {
        let node = self.node(name).filter(|_| self.connected_since(name).is_some());
        let fault = |node: &Node| self.hardware_fault(node, node.boot.as_ref()?, &node.hardware);
        node.is_some_and(|node| fault(node).is_none())
    }
}

impl Engine {
    /// No command can put a node in service while its agent reports a fault.
    pub(crate) fn check_sound(&self, node: &Node) -> Result<(), Refusal> {
        let boot = node.boot.as_ref().filter(|_| self.state.connected_since(&node.name).is_some());
        match boot.and_then(|boot| self.state.hardware_fault(node, boot, &node.hardware)) {
            Some(fault) => Err(Refusal::NodeFaulty { node: node.name.clone(), fault }),
            None => Ok(()),
        }
    }

    /// A cloud node is replaced when its other jobs have ended. A static one waits for an administrator.
    pub(crate) fn quarantine(&mut self, name: &NodeName, reason: String) {
        let note = Note { reason, by: Some(Uid::ROOT), at: self.now };
        self.edit_node(name, |node| match node.power {
            Power::Static => node.drain = node.drain.take().filter(|note| note.by.is_some()).or(Some(note)),
            _ => node.retiring = true,
        });
    }

    pub(crate) fn launch_failed(&mut self, name: &NodeName, cause: &str) {
        let (now, mut count) = (self.now, 0);
        // A fault that the agent has found already explains it, and its drain ends with it.
        if self.node(name).is_some_and(|node| node.drain.is_some()) {
            return;
        }
        self.edit_link(name, |link| {
            let earlier = link.failed_launches.filter(|&(_, last)| now < last + FAILURE_MEMORY);
            count = earlier.map_or(0, |(count, _)| count) + 1;
            link.failed_launches = (count < MAX_FAILED_LAUNCHES).then_some((count, now));
        });
        self.timers.set(Timer::Pause(name.clone()), Some(now + PAUSE));
        match count {
            MAX_FAILED_LAUNCHES => {
                self.quarantine(name, format!("{count} launches failed in a row: {cause}"))
            }
            _ => self.refresh_node(name),
        }
    }

    pub(crate) fn launch_succeeded(&mut self, name: &NodeName, step: &Step) {
        let last_failure = self.state.links.get(name).and_then(|link| link.failed_launches);
        if last_failure.is_some_and(|(_, at)| at <= step.started) {
            self.edit_link(name, |link| link.failed_launches = None);
        }
    }

    /// Requeues the running jobs that a node's faults reach. `before` is the node as it was until its agent
    /// reported `boot`, and `offered` is what it has now.
    pub(crate) fn rescue_jobs(&mut self, before: &Node, boot: &Boot, offered: &Hardware, is_real: bool) {
        let (name, had) = (&before.name, &before.hardware);
        let (old_ids, new_ids) = (&had.gpu_setup.ids, &offered.gpu_setup.ids);
        for fault in &boot.faults {
            let victims = self.running_on(name, |job| match &fault.part {
                FaultyPart::Gpus(ids) => gpus_of(job, name)
                    .into_iter()
                    .any(|at| old_ids.get(at).is_some_and(|id| ids.contains(id))),
                FaultyPart::Spool => true,
                // What is running needs neither.
                FaultyPart::GpuDriver | FaultyPart::SpoolSpace => false,
            });
            victims.into_iter().for_each(|job| self.evict(job, name, &fault.cause));
        }
        if !is_real || before.boot.as_ref().is_none_or(|last| last.id != boot.id) {
            return;
        }
        let can_tell = boot.faults.iter().all(|fault| fault.part != FaultyPart::GpuDriver);
        let is_gone = |id: &&String| !id.is_empty() && !boot.measured.gpu_setup.ids.contains(id);
        let (cause, victims) = if offered.cpus() < had.cpus() {
            (
                format!("its CPUs fell from {} to {}", had.cpus(), offered.cpus()),
                self.running_on(name, |_| true),
            )
        } else if offered.memory < had.memory - MiB(had.memory.0 / Hardware::MEMORY_DRIFT) {
            (
                format!("its memory fell from {} to {}", had.memory, offered.memory),
                self.running_on(name, |_| true),
            )
        } else if let Some(id) = old_ids.iter().find(is_gone).filter(|_| can_tell) {
            // The GPUs that are left may have new numbers, which the jobs that hold them would not follow.
            let has_changed =
                |at: usize| old_ids.get(at).is_some_and(|id| is_gone(&id) || Some(id) != new_ids.get(at));
            (
                format!("GPU {id} disappeared"),
                self.running_on(name, |job| gpus_of(job, name).into_iter().any(has_changed)),
            )
        } else {
            return;
        };
        if !victims.is_empty() {
            self.quarantine(name, cause.clone());
        }
        victims.into_iter().for_each(|job| self.evict(job, name, &cause));
    }

    fn running_on(&self, name: &NodeName, test: impl Fn(&Job) -> bool) -> Vec<JobId> {
        let running = self.state.tenants(name).filter(|job| matches!(job.phase, Phase::Running(_)));
        running.filter(|job| test(job)).map(|job| job.id).collect()
    }
}
