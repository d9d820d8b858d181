//! What the controller and an agent say to each other after `Request::Register`.
//!
//! Any message may be repeated after a reconnection, and takes effect once.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{Invocation, Job, Outcome, Reach, Step, StepId, StepReport};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToAgent {
    /// The first message, and again if the interval changes. The agent then sends every report
    /// that has not been acknowledged, and a `Heartbeat` at this interval.
    Welcome {
        heartbeat: Duration,
    },
    /// This machine is no longer a node: the agent kills its steps and exits.
    Dismiss {
        reason: String,
    },
    /// Start this node's share of a step, unless the agent already knows the step.
    Launch(Box<Launch>),
    Signal {
        step: StepId,
        signal: i32,
        reach: Reach,
    },
    /// SIGCONT and SIGTERM now, SIGKILL after `grace`. A step that the agent does not know is
    /// reported as lost, so that every `Stop` is answered.
    Stop {
        step: StepId,
        cause: Outcome,
        grace: Duration,
    },
    /// The step's report is durable, and the agent forgets the step.
    Acknowledge(StepId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromAgent {
    Heartbeat,
    Report(StepReport),
    /// The cloud is about to take this instance back.
    Reclaim,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub cluster: String,
    /// Its phase holds the run.
    pub job: Arc<Job>,
    pub step: Arc<Step>,
    /// Present for the batch step.
    pub script: Option<ByteBuf>,
    /// Holds only the limits that the site lets follow a job, unless the user chose them.
    pub invocation: Invocation,
    /// The site's choice, for files whose open mode the user did not set.
    pub append_output: bool,
}
