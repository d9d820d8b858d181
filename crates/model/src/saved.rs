//! What the engine hands to the store, and gets back from it after a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    ArrayResults, ClusterConfig, Digest, Job, JobId, LearnedMachine, MachineName, Node, NodeName,
    ProgramCall, RunId, Step, StepId,
};

/// The cluster file in force, and how the cluster was started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub config: Arc<ClusterConfig>,
    pub file: Option<String>,
    /// Static nodes are processes on the controller's machine, with their declared hardware.
    pub emulate: bool,
}

/// What the controller remembers of its cloud.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FleetRecord {
    pub launches: u64,
    pub learned: BTreeMap<MachineName, LearnedMachine>,
    #[serde(default)]
    pub last_call: u64,
    /// The calls of the site's programs that are not known to have started, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ProgramCall>,
}

/// One commit. Each record replaces the stored one, and `None` deletes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub setup: Option<Setup>,
    pub fleet: Option<FleetRecord>,
    pub jobs: BTreeMap<RunId, Arc<Job>>,
    pub steps: BTreeMap<StepId, Arc<Step>>,
    pub arrays: BTreeMap<JobId, Arc<ArrayResults>>,
    pub nodes: BTreeMap<NodeName, Option<Arc<Node>>>,
    pub blobs: BTreeMap<Digest, Option<Arc<[u8]>>>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Makes this the effect of both commits in turn.
    pub fn absorb(&mut self, later: Self) {
        self.setup = later.setup.or(self.setup.take());
        self.fleet = later.fleet.or(self.fleet.take());
        self.jobs.extend(later.jobs);
        self.steps.extend(later.steps);
        self.arrays.extend(later.arrays);
        self.nodes.extend(later.nodes);
        self.blobs.extend(later.blobs);
    }
}

/// Everything that a controller needs in memory in order to resume.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Saved {
    /// `None` in a new store.
    pub setup: Option<Setup>,
    pub fleet: FleetRecord,
    /// The last attempt of each job that has not ended, or has ended lately.
    pub jobs: Vec<Arc<Job>>,
    /// Those that have not ended. Of jobs that have not ended, also the last `REMEMBERED_STEPS`, and any
    /// that have ended lately.
    pub steps: Vec<Arc<Step>>,
    /// For the arrays among `jobs`.
    pub arrays: BTreeMap<JobId, Arc<ArrayResults>>,
    pub nodes: Vec<Arc<Node>>,
    pub blobs: Vec<Digest>,
    pub last_job: JobId,
}

/// What the store knows of a job that has left memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recalled {
    Job(Arc<Job>),
    Array(Arc<ArrayResults>),
}
