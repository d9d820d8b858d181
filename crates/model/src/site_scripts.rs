//! The site's own scripts, which nodes run round each job and each task.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{ControllerDuties, Digest, DutyStage, NodeName};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteScripts {
    pub prolog: ScriptList,
    pub epilog: ScriptList,
    pub task_prolog: ScriptList,
    pub task_epilog: ScriptList,
    /// How long a node's prolog or epilog, or a task's epilog, may run.
    pub timeout: Duration,
    /// The prolog runs on every node when the job starts, and not only where a step does.
    pub at_allocation: bool,
    /// `salloc` and `srun` do not wait for such a prolog. Their steps still do.
    pub grants_early: bool,
    /// A batch script waits for the prolog on every node, and not only on its own.
    pub defers_batch: bool,
    /// A node runs one prolog or epilog at a time.
    pub serial: bool,
    /// A batch job whose prolog fails is requeued even if it asked not to be.
    pub forces_requeue: bool,
    /// A job that is requeued for its prolog is held.
    pub holds_on_failure: bool,
    /// A path on each node, for a step whose processes outlive SIGKILL.
    pub unkillable_program: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScriptList {
    /// Paths and globs, as the cluster file has them.
    pub patterns: Vec<String>,
    /// What they matched when the file was loaded, in the order of running.
    pub files: Vec<Script>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    /// Where it was read from.
    pub path: String,
    pub digest: Digest,
    /// Empty in what clients are shown, since a script may hold the site's secrets.
    pub text: Arc<ByteBuf>,
}

impl Default for SiteScripts {
    fn default() -> Self {
        Self {
            prolog: ScriptList::default(),
            epilog: ScriptList::default(),
            task_prolog: ScriptList::default(),
            task_epilog: ScriptList::default(),
            timeout: Duration::from_secs(60 * 60),
            at_allocation: false,
            grants_early: false,
            defers_batch: false,
            serial: false,
            forces_requeue: false,
            holds_on_failure: true,
            unkillable_program: None,
        }
    }
}

impl SiteScripts {
    pub fn files(&self) -> impl Iterator<Item = &Script> {
        [&self.prolog, &self.epilog, &self.task_prolog, &self.task_epilog]
            .into_iter()
            .flat_map(|it| &it.files)
    }

    pub fn lists_mut(&mut self) -> [&mut ScriptList; 4] {
        [&mut self.prolog, &mut self.epilog, &mut self.task_prolog, &mut self.task_epilog]
    }

    /// Some flags make sense only if it does, and so imply it.
    pub fn prolog_runs_at_allocation(&self) -> bool {
        self.at_allocation || self.defers_batch || self.forces_requeue
    }
}

/// What a step runs if it is the site's, and not its job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Duty {
    Prolog,
    Epilog,
}

/// How far a run has come with the site's scripts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Duties {
    /// The nodes where its prolog has yet to begin.
    pub prolog: BTreeSet<NodeName>,
    pub epilog: BTreeSet<NodeName>,
    /// The first script that failed, with where and how.
    pub failure: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<Box<ControllerDuties>>,
    /// The most of its time limit that its owner has been written to about.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub mailed_percent: u8,
}

impl Duties {
    pub fn awaits_controller_prolog(&self) -> bool {
        self.controller.as_ref().is_some_and(|duties| duties.prolog != DutyStage::Over)
    }

    pub fn awaits_controller_epilog(&self) -> bool {
        self.controller.as_ref().is_some_and(|duties| duties.epilog != DutyStage::Over)
    }

    pub fn controller_failure(&self) -> Option<&String> {
        self.controller.as_ref()?.failure.as_ref()
    }

    pub fn any_failure(&self) -> Option<&String> {
        self.failure.as_ref().or(self.controller_failure())
    }
}
