//! What the controller and an agent say to each other after `Request::Register`.
//!
//! Any message may be repeated after a reconnection, and takes effect once.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Hardware, Invocation, Job, NodeLoad, Outcome, Reach, SiteScripts, Step, StepId, StepReport, Timestamp,
    Usage, UserEntry,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToAgent {
    /// The first message, and again if what it says changes. The agent then sends every report
    /// that has not been acknowledged, and a `Heartbeat` at this interval.
    Welcome {
        heartbeat: Duration,
        /// They hold for every later launch. `None` leaves them as they were.
        #[serde(default)]
        scripts: Option<Box<SiteScripts>>,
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
    /// Answered by `FromAgent::Answer` with the same ticket.
    Ask {
        ticket: u64,
        step: StepId,
        question: Question,
    },
    /// Run the site's health check, unless one is under way.
    CheckHealth {
        program: String,
        /// Only if this agent has run none.
        only_if_first: bool,
    },
    /// Run the program, unless this order has been obeyed. With none, only act as if the machine had rebooted.
    Reboot {
        issued: Timestamp,
        program: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromAgent {
    Heartbeat(NodeLoad),
    Report(StepReport),
    /// The cloud is about to take this instance back.
    Reclaim,
    Answer {
        ticket: u64,
        answer: Answer,
    },
}

/// What a step's owner can ask of its nodes, through the controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    Usage,
    Processes,
    /// Write this line among the step's errors. Only the step's first node is asked.
    Notify(String),
    /// Dial this address as a node dials `srun`, and share the tasks' streams with it.
    Attach {
        address: String,
        secret: ByteBuf,
        #[serde(default)]
        certificate: Option<ByteBuf>,
        /// The one task that gets its input, if not all do.
        input_rank: Option<u32>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    /// The step is not running on this node.
    NotHere,
    Usage(Usage),
    /// Each process id, with its rank if it is a task.
    Processes(Vec<(u32, Option<u32>)>),
    Notified,
    Attached,
    Failed(String),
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
    /// Every component of a heterogeneous job, this one too. Empty for any other job.
    pub components: Vec<Arc<Job>>,
    /// The node as the scheduler sees it, whose numbering of CPUs and GPUs the shares use.
    pub hardware: Hardware,
    /// The hardware is made up, so tasks are not pinned and GPUs are not confined.
    pub emulated: bool,
    /// The site counts memory, so a step that uses more than it was given is killed.
    pub limit_memory: bool,
    /// How long after SIGKILL processes may linger before they are reported as unkillable.
    pub unkillable_timeout: Duration,
    /// The longest pause between samples of usage. Zero takes none.
    #[serde(default)]
    pub usage_interval: Duration,
    /// When one process is killed for memory, the whole step is.
    #[serde(default)]
    pub oom_kills_step: bool,
    #[serde(default)]
    pub pam_limits: bool,
    /// The names of the job's nodes, which the step must be able to resolve.
    #[serde(default)]
    pub addresses: Vec<NamedAddress>,
    #[serde(default)]
    pub user_entry: Option<UserEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedAddress {
    pub name: String,
    pub address: IpAddr,
}
