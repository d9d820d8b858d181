//! What the agent knows of its machine, which it keeps up to date as GPUs come and go.

use std::time::Duration;

use drover_model::Hardware;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{Event, after};
use crate::gpu::{HostGpus, Survey};
use crate::hardware::{self, HostCpus};

const CHECK_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Machine {
    pub cpus: HostCpus,
    survey: Survey,
    /// `None` while a survey is under way, and for a made-up machine.
    pub check_at: Option<Instant>,
}

impl Machine {
    pub fn measure() -> Self {
        let mut machine = Self { cpus: HostCpus::measure(), ..Self::default() };
        machine.adopt(Survey::take());
        machine
    }

    pub fn gpus(&self) -> &HostGpus {
        &self.survey.gpus
    }

    pub fn hardware(&self) -> Hardware {
        hardware::describe(&self.cpus, self.gpus())
    }

    /// A driver can take seconds to answer, or hang, so a thread asks it.
    pub fn check(&mut self, events: &mpsc::Sender<Event>) {
        let events = events.clone();
        let survey = move || _ = events.blocking_send(Event::Surveyed(Survey::take()));
        let has_begun = self.survey.is_stale() && std::thread::Builder::new().spawn(survey).is_ok();
        self.check_at = (!has_begun).then(|| after(CHECK_INTERVAL));
    }

    /// Returns whether the GPUs have changed.
    pub fn adopt(&mut self, survey: Survey) -> bool {
        if let Some(problem) = survey.problem.as_ref().filter(|_| survey.problem != self.survey.problem) {
            warn!("NVIDIA's driver is here, but NVML cannot list all its GPUs: {problem}");
        }
        let has_changed = survey.gpus != self.survey.gpus;
        if has_changed {
            info!("GPUs found: {}", survey.gpus.gres().iter().map(|gres| gres.count).sum::<u64>());
        }
        self.survey = survey;
        self.check_at = Some(after(CHECK_INTERVAL));
        has_changed
    }
}
