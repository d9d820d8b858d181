//! A step: the batch script, or one `srun`, within a run.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Digest, Duty, Exit, GresGrant, IndexSet, MiB, NodeName, OutOfMemory, Outcome, RequestKey, Resources,
    StepId, TimeLimit, Timestamp, Usage, is_default,
};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRequest {
    pub name: String,
    /// What is left out is taken from the job.
    pub resources: Resources,
    /// Take only the CPUs asked for, rather than all that the job has on each node.
    pub exact: bool,
    /// Share CPUs and memory with the job's other steps.
    pub overlap: bool,
    /// Its first node is this far into the job's.
    pub relative: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub purpose: Purpose,
    #[serde(skip_serializing_if = "is_default")]
    pub oversight: crate::Oversight,
    pub time_limit: Option<TimeLimit>,
    pub submit_line: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    #[default]
    Tasks,
    /// The daemons of an MPI's own launcher: they may use all that the job has, and take none of it.
    ExternalLauncher,
    /// The same, for Drover's own work. The step is numbered `StepNumber::Errand`.
    Errand,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub id: StepId,
    /// `None` for the batch step, and for a duty.
    pub launcher: Option<Box<StepLauncher>>,
    /// Present if it runs the site's scripts. It is then numbered `StepNumber::Errand`.
    pub duty: Option<Duty>,
    pub shares: Vec<StepShare>,
    /// The nodes that have not been told of it, since it waits for a prolog.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withheld: BTreeSet<NodeName>,
    pub started: Timestamp,
    /// The length of its job's suspensions that ended while it ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended_for: Duration,
    /// Why it is being ended, once it has been told to.
    pub stopping: Option<Outcome>,
    /// The highest exit among the tasks that have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit: Exit,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    pub out_of_memory: Option<OutOfMemory>,
    pub ended: Option<StepEnding>,
}

/// What `srun` asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepLauncher {
    pub key: RequestKey,
    pub request: StepRequest,
    pub invocation: Digest,
    /// Present if it is one part of a heterogeneous step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ensemble: Option<Ensemble>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ports: IndexSet,
}

/// The whole of a heterogeneous step. Ranks run on across its parts, in each part's shares too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ensemble {
    /// The nodes of every part in turn, with their ranks. Parts may have a node in common.
    pub nodes: Vec<(NodeName, IndexSet)>,
    /// Where this part's shares start among them.
    pub first_node: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepShare {
    pub node: NodeName,
    pub ranks: IndexSet,
    pub cpus: IndexSet,
    pub memory: MiB,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gres: Vec<GresGrant>,
    /// No process of the step is left on this node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub done: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepEnding {
    pub outcome: Outcome,
    pub at: Timestamp,
}

impl Step {
    pub fn name(&self) -> &str {
        self.launcher.as_ref().map_or("batch", |launcher| &launcher.request.name)
    }

    pub fn tasks(&self) -> u32 {
        self.shares.iter().map(|share| share.ranks.len()).sum()
    }

    pub fn ensemble(&self) -> Option<&Ensemble> {
        self.launcher.as_ref()?.ensemble.as_ref()
    }

    /// The tasks of every part, if the step is heterogeneous.
    pub fn all_tasks(&self) -> u32 {
        self.ensemble()
            .map_or_else(|| self.tasks(), |all| all.nodes.iter().map(|(_, ranks)| ranks.len()).sum())
    }

    pub fn node_names(&self) -> Vec<&NodeName> {
        self.shares.iter().map(|share| &share.node).collect()
    }
}

/// An agent's word that no process of a step is left on its node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepReport {
    pub step: StepId,
    pub result: StepResult,
    pub usage: Usage,
    /// By the node's clock.
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepResult {
    /// The highest exit among the node's tasks.
    Exited(Exit),
    /// The same, when some process of the step was killed for its memory.
    OutOfMemory(Exit, OutOfMemory),
    /// These processes outlived SIGKILL. The step is written off, and the node takes no more jobs.
    Unkillable(String),
    /// Nothing ran, for this reason, which is the job's own fault (such as a closed output folder).
    LaunchFailed(String),
    /// The batch script could not be executed, and exits with the number of the error.
    Unrunnable(u8, String),
    /// The node lost track of the step (such as by the death of its supervisor).
    Lost(String),
    /// Nothing ran, for this reason, which is the node's fault (such as a spool that cannot be written).
    NotStarted(String),
}

/// Which of a step's processes a signal goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    /// The tasks, or the batch shell, but not their children.
    Leaders,
    Descendants,
}
