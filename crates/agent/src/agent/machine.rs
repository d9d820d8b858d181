//! What the agent knows of its machine, which it checks as parts come, go and fail.

use std::io::ErrorKind;
use std::time::Duration;

use drover_model::{Fault, FaultyPart, Hardware, MiB};
use nix::libc;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{Event, after};
use crate::gpu::{HostGpus, Survey};
use crate::hardware::{self, HostCpus};
use crate::spool::Spool;

const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// A spool that is put right is soon back in use.
const SPOOL_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const CHECK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Machine {
    pub cpus: HostCpus,
    memory: MiB,
    survey: Survey,
    spool_fault: Option<Fault>,
    pub state: Checking,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Checking {
    /// The machine is made up.
    #[default]
    Never,
    At(Instant),
    UnderWay {
        give_up_at: Instant,
    },
    Hung,
}

pub struct Checkup {
    cpus: HostCpus,
    memory: MiB,
    survey: Option<Survey>,
    spool_fault: Option<Fault>,
}

impl Checkup {
    fn take(spool: &Spool, asks_gpus: bool) -> Self {
        let (cpus, memory) = (HostCpus::measure(), hardware::own_memory());
        Self { cpus, memory, survey: asks_gpus.then(Survey::take), spool_fault: spool_fault(spool) }
    }
}

fn spool_fault(spool: &Spool) -> Option<Fault> {
    let error = spool.probe().err()?;
    let part = match (error.kind(), error.raw_os_error()) {
        (ErrorKind::StorageFull | ErrorKind::QuotaExceeded, _) => FaultyPart::SpoolSpace,
        // These say nothing of the disk.
        (_, Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) => return None,
        _ => FaultyPart::Spool,
    };
    Some(Fault { part, cause: format!("cannot write to the spool: {}", crate::describe(&error)) })
}

impl Machine {
    pub fn measure(spool: &Spool) -> Self {
        let mut machine = Self::default();
        machine.adopt(Checkup::take(spool, true));
        machine
    }

    pub fn gpus(&self) -> &HostGpus {
        &self.survey.gpus
    }

    pub fn hardware(&self) -> Hardware {
        Hardware { memory: self.memory, ..hardware::describe(&self.cpus, self.gpus()) }
    }

    pub fn faults(&self) -> Vec<Fault> {
        let cause = format!("the GPUs' driver has not answered in {} s", CHECK_PATIENCE.as_secs());
        let hang = (self.state == Checking::Hung).then_some(Fault { part: FaultyPart::GpuDriver, cause });
        self.spool_fault.iter().chain(&self.survey.faults).cloned().chain(hang).collect()
    }

    pub fn due(&self) -> Option<Instant> {
        match self.state {
            Checking::At(due) | Checking::UnderWay { give_up_at: due } => Some(due),
            Checking::Never | Checking::Hung => None,
        }
    }

    /// A driver can take seconds to answer, or hang, so a thread asks it. Asking wakes the GPUs, so those
    /// of a node that is idle and sound are left alone. Returns whether the check has begun.
    pub fn check(&mut self, spool: &Spool, is_busy: bool, events: &mpsc::Sender<Event>) -> bool {
        let (spool, events, asks_gpus) = (spool.clone(), events.clone(), is_busy || self.survey.is_stale());
        let check = move || _ = events.blocking_send(Event::Checked(Checkup::take(&spool, asks_gpus)));
        let has_begun = std::thread::Builder::new().spawn(check).is_ok();
        self.state = match has_begun {
            true => Checking::UnderWay { give_up_at: after(CHECK_PATIENCE) },
            false => Checking::At(after(CHECK_INTERVAL)),
        };
        has_begun
    }

    /// Returns whether the controller has anything to learn.
    pub fn adopt(&mut self, Checkup { cpus, memory, survey, spool_fault }: Checkup) -> bool {
        let (known_faults, mut has_changed) = (self.faults(), false);
        if cpus.topology.cpus() != self.cpus.topology.cpus() {
            (self.cpus, has_changed) = (cpus, true);
        }
        // None at all is a failure to read it.
        if memory > MiB::ZERO && memory.0.abs_diff(self.memory.0) > self.memory.0 / Hardware::MEMORY_DRIFT {
            (self.memory, has_changed) = (memory, true);
        }
        if let Some(survey) = survey.map(|survey| survey.following(&self.survey)) {
            if let Some(problem) = survey.problem.as_ref().filter(|_| survey.problem != self.survey.problem) {
                warn!(error = problem, "NVIDIA's driver is here, but NVML cannot list all its GPUs");
            }
            if survey.gpus != self.survey.gpus {
                info!(gpus = survey.gpus.ids().len(), "GPUs found");
                has_changed = true;
            }
            self.survey = survey;
        }
        self.state =
            Checking::At(after(if spool_fault.is_some() { SPOOL_CHECK_INTERVAL } else { CHECK_INTERVAL }));
        self.spool_fault = spool_fault;
        let faults = self.faults();
        faults
            .iter()
            .filter(|fault| !known_faults.contains(fault))
            .for_each(|fault| warn!(part = ?fault.part, cause = fault.cause, "hardware fault"));
        has_changed || faults != known_faults
    }
}
