//! What clients ask the controller, and what it answers.

use std::collections::{BTreeMap, BTreeSet};

use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Accepted, ClusterConfig, ClusterView, CostReport, ExemptionChange, Exit, FleetView, Forecast,
    HistoryQuery, HistoryRecord, IndexSet, InstanceQuery, InstanceRecord, Invocation, Job, JobAction,
    JobFailure, JobFilter, JobId, JobRef, JobState, JobView, NodeAction, NodeName, NodeView, Period,
    QueueQuery, Refusal, Registration, RequestKey, Step, StepId, StepRequest, StepRules, Submission,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::remote::{HostView, Invitation, Token};
use crate::{Answer, Question};

/// The most stray instances that `Reply::Fleet` lists.
pub const MAX_STRAYS: usize = 1000;
/// The most users, accounts or partitions that `Reply::Cost` names.
pub const MAX_COST_LINES: usize = 1000;

/// Each request gets one `Reply`, or a run of list replies closed by `Done`, or `Refused`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Answered by `Done`.
    Ping,
    /// Answered by `Accepted`. Without a script, the job is an allocation that lives while its
    /// client stays connected, on this connection or on one that sent `Attach`.
    Submit {
        submission: Box<Submission>,
        batch: Option<Batch>,
    },
    /// Answered by `Crontab`.
    Crontab(drover_model::Uid),
    /// Answered by `Done` or `BadEntry`. No text removes the user's table.
    SetCrontab {
        user: drover_model::Uid,
        key: RequestKey,
        text: Option<String>,
        entries: Vec<(Submission, Batch)>,
    },
    /// Answered by `Done`.
    SetTrigger {
        key: RequestKey,
        request: Box<drover_model::TriggerRequest>,
    },
    /// Answered by lists of `Triggers`.
    Triggers(drover_model::TriggerFilter),
    /// Answered by `Done`.
    ClearTriggers(drover_model::TriggerFilter),
    /// Answered by `Statistics`.
    Statistics,
    /// Answered by `Done`.
    ResetStatistics,
    /// Answered by `Forecast`; nothing is submitted.
    TestOnly(Box<Submission>),
    /// The same with a script, which the site's filters may look at.
    TestBatch(Box<Submission>, Batch),
    /// Answered by `Done`: this connection now keeps the allocation alive.
    Attach(JobId),
    /// Answered by `Job` once the job is running or has ended. A heterogeneous job's components
    /// start together.
    AwaitStart(JobId),
    /// Answered by `Finished` once the job, or every task of the array, has ended.
    AwaitEnd(JobId),
    /// Answered by `Done`: the allocation's client has finished with it.
    Complete {
        job: JobId,
        exit: Exit,
    },
    /// Answered by `Steps` once it is launched: all the parts of a heterogeneous step, or none.
    /// If `wait`, busy resources delay the answer.
    StartStep {
        parts: Vec<StepPart>,
        wait: bool,
    },
    /// Answered by `Step` once no process of it is left.
    AwaitStep(StepId),
    /// Answered by `Answers`, one for each node where the step still runs.
    AskNodes {
        step: StepId,
        question: Question,
    },
    /// Answered by `Failures`. Without `filter.jobs`, ended jobs are passed over in silence.
    Act {
        filter: JobFilter,
        action: JobAction,
    },
    /// Answered by `Done`; it applies to all the nodes or to none.
    ActOnNodes {
        nodes: Vec<NodeName>,
        action: NodeAction,
    },
    /// Answered by `Done`.
    Exempt(ExemptionChange),
    /// Answered by lists of `Accounts`: the tree's records, with those of these users only if any is named.
    Accounts(BTreeSet<drover_model::UserName>),
    /// Answered by lists of `Accounts`: each record that a file with this declaration and these tracked
    /// resources would change, as it would be, and within `Item::Deleted` as it is.
    PlanAccounts(Arc<drover_model::accounting::Declaration>, Vec<drover_model::Tres>),
    /// Answered by `Done`; it applies to all these jobs, which have ended, or to none.
    Amend(Vec<JobId>, Vec<drover_model::Amendment>),
    /// Answered by `AccountsChanged`.
    ChangeAccounts(Box<drover_model::accounting::Order>),
    /// Answered by `Done`.
    ChangeSite(drover_model::SiteChange),
    /// Answered by `Reserved`.
    Reserve(drover_model::ReservationOrder),
    /// Answered by lists of `Reservations`, oldest first.
    Reservations,
    /// Answered by lists of `Jobs`, by id. `UnknownJob` if exactly one id is named and none has it.
    Queue(QueueQuery),
    /// Answered by lists of `History`, by array or job id, then index, then attempt.
    History(HistoryQuery),
    /// Answered by lists of `Gauges`.
    Gauges(drover_model::GaugeQuery),
    /// Answered by lists of `Nodes`, in the cluster's order.
    Nodes,
    /// The same, but where their states are private it gives their hardware and partitions, and is not refused.
    NodeOutlines,
    /// Answered by lists of `Annals`, in no order.
    Annals(drover_model::AnnalQuery),
    /// Answered by lists of `Usage`. An empty one says that the work goes on.
    Usage(drover_model::UsageQuery),
    /// Answered by lists of `Purged`, likewise.
    Archive(drover_model::ArchiveOrder),
    /// Answered by lists of `Shares`: each account, then its users, then the accounts beneath it.
    Shares,
    /// Answered by `Cluster`.
    Cluster,
    /// Answered by `Ports`: those that a command may listen on for its tasks. Empty allows any.
    SrunPorts,
    /// Answered by `Script`.
    Script(JobRef),
    /// Answered by `Environment`: the variables that a batch job was submitted with.
    Environment(JobRef),
    /// Answered by `Done`. `file` is what `Reconfigure` will read, with these values for its variables.
    Apply {
        config: Box<ClusterConfig>,
        file: String,
        #[serde(default)]
        variables: BTreeMap<String, String>,
    },
    /// Answered by `Done`.
    Reconfigure,
    /// Answered by `Done`. The jobs and local nodes then end, and the controller after them.
    Shutdown,
    Hosts(HostOrder),
    /// Makes this an agent's connection: from here on it carries `ToAgent` and `FromAgent`.
    Register(Box<Registration>),
    /// Answered by `Fleet`.
    Fleet,
    /// Answered by `JobCounts`: of the jobs and array tasks that have not ended.
    JobCounts,
    /// Answered by lists of `Instances`: the ended ones and then the live, each in the order of their launches.
    Instances(InstanceQuery),
    /// Answered by `Cost`.
    Cost(Period),
    /// Answered by `Console`: the last that is kept for the node or instance of this name.
    Console(String),
    /// Answered by `Console`: what the cloud has now for the node's instance.
    LiveConsole(NodeName),
    /// Answered by `Bearer` if it is `Verify`, else by `Secret`.
    Tokens(drover_model::TokenOrder),
    /// Answered by `Api`, once the settings are not these.
    AwaitApi(Option<Box<drover_model::ApiSettings>>),
    /// Answered by `Done`, unless the store cannot be written.
    Readiness,
    /// Answered by `Metrics`.
    Metrics,
    /// Answered by `Trend`.
    Trend(drover_model::Span),
    /// Answered by lists of `Jobs`, and then by `Found` in place of `Done`.
    Search(Box<drover_model::JobSearch>),
}

/// What administrators do about the hosts that join.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostOrder {
    /// Answered by `Hosts`.
    List,
    /// Answered by `Token`.
    Invite { invitation: Invitation, valid_for: Duration },
    /// Answered by `Done`.
    Revoke(NodeName),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub script: ByteBuf,
    pub invocation: Invocation,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepPart {
    pub job: JobId,
    pub key: RequestKey,
    pub request: StepRequest,
    pub invocation: Invocation,
}

impl Request {
    /// Whether sending it twice does no more than sending it once.
    pub fn can_repeat(&self) -> bool {
        match self {
            Self::Act { action, .. } => {
                !matches!(action, JobAction::Signal { .. } | JobAction::Requeue { .. } | JobAction::Update(_))
            }
            Self::Archive(_) | Self::ClearTriggers(_) | Self::ChangeSite(_) | Self::Reserve(_) => false,
            Self::ActOnNodes { .. } | Self::AskNodes { .. } | Self::Shutdown | Self::Register(_) => false,
            _ => true,
        }
    }

    /// Whether its answer may rightly take as long as a job does.
    pub fn is_open_ended(&self) -> bool {
        matches!(self, Self::AwaitStart(_) | Self::AwaitEnd(_) | Self::AwaitStep(_) | Self::AwaitApi(_))
            || matches!(self, Self::StartStep { wait: true, .. })
    }

    /// Whether the HTTP server asks it for its own needs, so that it is no user's request.
    pub fn is_upkeep(&self) -> bool {
        matches!(
            self,
            Self::Tokens(drover_model::TokenOrder::Verify(_)) | Self::AwaitApi(_) | Self::Readiness
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Refused(Refusal),
    /// Lines from the site's `job_submit.lua`, ahead of the answer itself.
    Remarks(String),
    Accepted(Accepted),
    Crontab(Option<String>),
    Triggers(Vec<Arc<drover_model::Trigger>>),
    Statistics(Box<drover_model::Statistics>),
    /// This entry, counted from 0, was refused, and so the whole table was.
    BadEntry {
        entry: usize,
        refusal: Refusal,
    },
    /// The id that the job would get, and its start if any is in sight.
    Forecast {
        job: JobId,
        forecast: Option<Forecast>,
    },
    /// In place of `Jobs`, for a query that says that they will do.
    Outlines(Vec<drover_model::Outline>),
    Job(Arc<Job>),
    /// The highest exit among the tasks; a job that did not complete counts as at least 1.
    Finished(Exit),
    Step(Arc<Step>),
    Steps(Vec<Arc<Step>>, StepRules),
    Answers(Vec<(NodeName, Answer)>),
    Failures(Vec<JobFailure>),
    Accounts(Vec<drover_model::Item>),
    AccountsChanged(drover_model::accounting::Report),
    Jobs(Vec<JobView>),
    History(Vec<HistoryRecord>),
    Annals(Vec<drover_model::Annal>),
    Usage(Vec<drover_model::UsageLine>),
    Purged(Vec<drover_model::Purged>),
    Nodes(Vec<NodeView>),
    Gauges(Vec<drover_model::Gauge>),
    Shares(Vec<drover_model::ShareView>),
    Reserved(drover_model::ReservationName),
    Reservations(Vec<drover_model::Reservation>),
    Cluster(Box<ClusterView>),
    Ports(IndexSet),
    Script(ByteBuf),
    Hosts(Vec<HostView>),
    Token(Token),
    Environment(Vec<ByteBuf>),
    Fleet(Box<FleetView>),
    JobCounts(Vec<(JobState, u64)>),
    Instances(Vec<InstanceRecord>),
    Cost(Box<CostReport>),
    Console(Option<(Box<InstanceRecord>, String)>),
    Secret(String),
    Bearer(drover_model::Bearer),
    Api(Box<drover_model::ApiSettings>),
    /// In the text format of OpenMetrics.
    Metrics(String),
    Trend(Vec<drover_model::Sample>),
    Found(drover_model::Findings),
}

impl Reply {
    /// Whether more replies to the same request follow.
    pub fn is_partial(&self) -> bool {
        matches!(self, Self::Jobs(_) | Self::History(_) | Self::Nodes(_) | Self::Instances(_))
            || matches!(self, Self::Annals(_) | Self::Gauges(_) | Self::Usage(_) | Self::Purged(_))
            || matches!(self, Self::Accounts(_) | Self::Shares(_) | Self::Triggers(_) | Self::Remarks(_))
            || matches!(self, Self::Reservations(_) | Self::Outlines(_))
    }
}
