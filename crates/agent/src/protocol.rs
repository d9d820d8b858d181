//! What an agent and its supervisors say to each other. A supervisor may be older than its agent.

use std::path::PathBuf;
use std::time::Duration;

use drover_model::{NodeName, Outcome, Reach, StepId, StepReport};
use drover_wire::{Answer, Launch, Question};
use serde::{Deserialize, Serialize};

use crate::confine::Cgroups;
use crate::gpu::HostGpus;
use crate::hardware::HostCpus;

/// Where the programs that a site runs on a node look for others.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A supervisor that has neither a step nor an agent exits, so an agent retires one by hanging up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToSupervisor {
    /// Answered by `Holding`.
    Ask,
    /// Answered by `Report`, or by `Holding(None)` if the step was claimed before.
    Launch(Box<Launch>, Box<Site>),
    Signal {
        step: StepId,
        signal: i32,
        reach: Reach,
    },
    Stop {
        step: StepId,
        cause: Outcome,
        grace: Duration,
    },
    /// Answered by `Answer`.
    Question {
        ticket: u64,
        step: StepId,
        question: Question,
    },
    /// Kill everything and exit, with no report.
    Abort,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromSupervisor {
    Holding(Option<StepId>),
    /// The supervisor is now free.
    Report(StepReport),
    Answer {
        ticket: u64,
        answer: Answer,
    },
}

/// What a supervisor needs to know of its node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub node: NodeName,
    pub cluster_dir: PathBuf,
    pub spool: PathBuf,
    pub boot_id: String,
    /// The agent stands for the whole machine, so its end is the step's.
    pub ends_with_agent: bool,
    #[serde(default)]
    pub cpus: HostCpus,
    /// Numbered as the launch's shares number them. There are none on an emulated node.
    #[serde(default)]
    pub gpus: HostGpus,
    /// The node's cgroup, if it has one.
    #[serde(default)]
    pub cgroups: Option<Cgroups>,
    #[serde(default)]
    pub scripts: Installed,
}

/// The site's scripts, in the order of running.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Installed {
    pub prolog: Vec<InstalledScript>,
    pub epilog: Vec<InstalledScript>,
    pub task_prolog: Vec<InstalledScript>,
    pub task_epilog: Vec<InstalledScript>,
    pub timeout: Duration,
    pub serial: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstalledScript {
    pub copy: PathBuf,
    /// Its path beside the cluster file, which is how administrators know it.
    pub original: String,
}

impl Site {
    /// Whether the step can open only its own GPUs, which their libraries then number from 0.
    pub fn confines_devices(&self, launch: &Launch) -> bool {
        !launch.emulated && self.cgroups.as_ref().is_some_and(Cgroups::confines_devices)
    }
}
