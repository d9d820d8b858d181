//! `PrivateData`: what each caller may be told.

mod accounts;

use std::sync::Arc;

use drover_engine::{Caller, Snapshot};
use drover_model::{
    AnnalKind, ClusterConfig, FleetView, Gid, Job, JobFilter, JobId, JobRef, JobView, Node, NodeView, Payer,
    Power, Private, QueueQuery, Refusal, ReservationWait, Sight, UsageQuery, UsageSubject, UserEntry, Wait,
};
use drover_wire::Request;

pub use self::accounts::accounts;
use crate::hub::Hub;

/// Stands for the name of a reservation.
const UNNAMED: &str = "(private)";

impl Hub {
    /// A compute node's root sees everything, since it could pass for each user in turn.
    pub async fn sight(&self, caller: Caller, gid: Gid, vouched: Option<&UserEntry>) -> Sight {
        let snapshot = self.snapshot();
        let private = &snapshot.config().settings.private;
        if private.is_empty() || self.caller(caller.uid).is_admin {
            return Sight::default();
        }
        let name = match vouched {
            Some(entry) => entry.name.clone(),
            None => self.users.owner(caller.uid, gid).await.user,
        };
        Sight::of(caller.uid, name.into(), private, snapshot.accounts())
    }
}

/// A request that starts or ends work tells of nobody else, and must not wait for a look-up.
pub fn may_tell_of_others(request: &Request) -> bool {
    !matches!(
        request,
        Request::Ping | Request::Submit { .. } | Request::StartStep { .. } | Request::Complete { .. }
    ) && !request.is_upkeep()
}

/// Refuses what is shown whole or not at all, and narrows a search to what the caller may see.
pub async fn screen(hub: &Arc<Hub>, sight: &Sight, request: &mut Request) -> Result<(), Refusal> {
    match request {
        Request::AwaitStart(job) | Request::AwaitEnd(job) => require_job(hub, sight, *job).await,
        Request::AwaitStep(step) => require_job(hub, sight, step.run.job).await,
        Request::Queue(query) => narrow(sight, &mut query.filter),
        Request::History(query) => narrow(sight, &mut query.filter),
        Request::Search(search) => narrow(sight, &mut search.filter),
        Request::Metrics => [Private::Jobs, Private::Nodes, Private::Partitions, Private::Usage]
            .into_iter()
            .try_for_each(|kind| sight.require(kind)),
        Request::Nodes => sight.require(Private::Nodes),
        Request::Instances(_) => sight.require(Private::Nodes).and(sight.require(Private::Events)),
        Request::Annals(query) => match query.kind {
            AnnalKind::Capacity | AnnalKind::Outage => {
                sight.require(Private::Events).and(sight.require(Private::Nodes))
            }
            AnnalKind::Reservation => sight.require(Private::Reservations),
            AnnalKind::Transaction => Ok(()),
            AnnalKind::Usage => sight.require(Private::Usage).and(sight.require(Private::Users)),
        },
        Request::Usage(UsageQuery { subject: UsageSubject::Reservations, .. }) => {
            sight.require(Private::Reservations)
        }
        // These show nothing private, or weigh each record that they find. A new request must take a side.
        Request::Ping
        | Request::Submit { .. }
        | Request::Crontab(..)
        | Request::SetCrontab { .. }
        | Request::SetTrigger { .. }
        | Request::Triggers(..)
        | Request::ClearTriggers(..)
        | Request::Statistics
        | Request::ResetStatistics
        | Request::TestOnly(..)
        | Request::TestBatch(..)
        | Request::Attach(..)
        | Request::Complete { .. }
        | Request::StartStep { .. }
        | Request::AskNodes { .. }
        | Request::Act { .. }
        | Request::ActOnNodes { .. }
        | Request::Exempt(..)
        | Request::Accounts(..)
        | Request::PlanAccounts(..)
        | Request::Amend(..)
        | Request::ChangeAccounts(..)
        | Request::ChangeSite(..)
        | Request::Reserve(..)
        | Request::Reservations
        | Request::Gauges(..)
        | Request::NodeOutlines
        | Request::Usage(..)
        | Request::Archive(..)
        | Request::Shares
        | Request::Cluster
        | Request::SrunPorts
        | Request::Script(..)
        | Request::Environment(..)
        | Request::Apply { .. }
        | Request::Reconfigure
        | Request::Shutdown
        | Request::Hosts(..)
        | Request::Register(..)
        | Request::Fleet
        | Request::JobCounts
        | Request::Cost(..)
        | Request::LiveConsole(..)
        | Request::Tokens(..)
        | Request::AwaitApi(..)
        | Request::Readiness
        | Request::Trend(..)
        | Request::Console(..) => Ok(()),
    }
}

/// Only for speed: each job that is found is still weighed.
fn narrow(sight: &Sight, filter: &mut JobFilter) -> Result<(), Refusal> {
    if filter.users.is_empty() {
        filter.users.extend(sight.sole_owner());
    }
    Ok(())
}

/// A job that is hidden is as one that never was.
async fn require_job(hub: &Arc<Hub>, sight: &Sight, id: JobId) -> Result<(), Refusal> {
    if !sight.hides(Private::Jobs) {
        return Ok(());
    }
    let job = match hub.snapshot().records(&JobRef::Id(id)).first() {
        Some(job) => Some(Arc::clone(job)),
        None => hub.read(move |reader| reader.any_record(id)).await?,
    };
    job.filter(|job| sight.sees_job(job)).map(drop).ok_or(Refusal::UnknownJob)
}

pub fn queue<'a>(
    snapshot: &'a Snapshot,
    (caller, sight): (Caller, &'a Sight),
    query: &'a QueueQuery,
) -> Result<impl Iterator<Item = Arc<Job>> + 'a, Refusal> {
    if let [only] = &query.filter.jobs[..]
        && sight.hides(Private::Jobs)
        && !snapshot.records(&JobRef::Id(only.id())).iter().any(|job| sight.sees_job(job))
    {
        return Err(Refusal::UnknownJob);
    }
    Ok(snapshot.queued(caller, query)?.filter(|job| sight.sees_job(job)))
}

/// The view of a job that the caller may see, less what it tells of things that they may not.
pub fn job(snapshot: &Snapshot, sight: &Sight, mut view: JobView) -> JobView {
    if sight.hides(Private::Reservations) {
        view.wait.iter_mut().for_each(hide_reservations);
    }
    if sight.hides(Private::Jobs) {
        let is_hidden = |id: JobId| snapshot.job(id).is_none_or(|job| !sight.sees_job(job));
        view.ranking.iter_mut().for_each(|ranking| ranking.ahead.retain(|id| !is_hidden(*id)));
        view.wait.iter_mut().for_each(|wait| hide_jobs(wait, is_hidden));
    }
    view
}

fn hide_jobs(wait: &mut Wait, is_hidden: impl Fn(JobId) -> bool) {
    let named = match wait {
        Wait::Priority(job) | Wait::Exempt { job, .. } => std::slice::from_mut(job),
        Wait::Preempting { victims, .. } => &mut victims[..],
        Wait::Policy(barrier) => {
            if let drover_model::Barrier::Limit(breach) = &mut **barrier {
                breach.more_jobs += breach.jobs.extract_if(.., |id| is_hidden(*id)).count() as u64;
            }
            return;
        }
        _ => return,
    };
    named.iter_mut().filter(|id| is_hidden(**id)).for_each(|id| *id = JobId::HIDDEN);
}

/// A job is still told when and where one is in its way.
fn hide_reservations(wait: &mut Wait) {
    match wait {
        Wait::Reservation(ReservationWait::KeptOut(all)) => {
            all.iter_mut().for_each(|it| it.name = UNNAMED.into())
        }
        Wait::Reservation(ReservationWait::KeepsLicenses(_, names)) => *names = vec![UNNAMED.into()],
        _ => {}
    }
}

/// An action on whatever a filter finds must not name the hidden jobs that it found.
pub fn failures(sight: &Sight, snapshot: &Snapshot, failures: &mut Vec<drover_model::JobFailure>) {
    if sight.hides(Private::Jobs) {
        failures.retain(|failure| snapshot.records(&failure.job).iter().all(|job| sight.sees_job(job)));
    }
}

pub fn node(sight: &Sight, snapshot: &Snapshot, view: &mut NodeView) {
    if sight.hides(Private::Partitions) {
        view.partitions.clear();
    }
    if sight.hides(Private::Reservations) {
        view.reservation.iter_mut().for_each(|reservation| reservation.name = UNNAMED.into());
    }
    if sight.hides(Private::Jobs) {
        let is_hidden = |id: &&mut JobId| snapshot.job(**id).is_none_or(|job| !sight.sees_job(job));
        view.jobs.iter_mut().filter(is_hidden).for_each(|id| *id = JobId::HIDDEN);
    }
    if sight.hides(Private::Nodes) {
        *view = outline(view);
    }
}

pub fn sees_payer(sight: &Sight, payer: &Payer) -> bool {
    match payer {
        Payer::Cluster => true,
        Payer::User(name) => sight.sees_usage(None, Some(&name.as_str().into())),
        Payer::Account(name) => sight.sees_usage(Some(&name.as_str().into()), None),
    }
}

pub fn fleet(sight: &Sight, fleet: &mut FleetView) {
    fleet.budgets.retain(|budget| sees_payer(sight, &budget.payer));
    if sight.hides(Private::Nodes) {
        fleet.strays.clear();
        fleet.pools.iter_mut().for_each(|pool| pool.boot_failure = None);
    }
}

pub fn config(sight: &Sight, mut shown: Arc<ClusterConfig>) -> Arc<ClusterConfig> {
    if *sight == Sight::default() {
        return shown;
    }
    let config = Arc::make_mut(&mut shown);
    config.budgets.users.retain(|name, _| sees_payer(sight, &Payer::User(name.clone())));
    config.budgets.accounts.retain(|name, _| sees_payer(sight, &Payer::Account(name.clone())));
    if sight.hides(Private::Accounts) || sight.hides(Private::Users) {
        config.accounting = Arc::default();
    }
    if sight.hides(Private::Partitions) {
        config.partitions.clear();
    }
    if sight.hides(Private::Reservations) {
        config.reservations.clear();
    }
    if sight.hides(Private::Nodes) {
        config.nodes.iter_mut().for_each(|node| node.withheld = None);
    }
    shown
}

/// What a partition's totals are made of, with nothing of how the node stands.
fn outline(view: &NodeView) -> NodeView {
    let Node { name, hardware, system, .. } = Node::clone(&view.node);
    let node = Node {
        name,
        pool: None,
        power: Power::Static,
        on_demand: false,
        cycle: Default::default(),
        hardware,
        system,
        features: Vec::new(),
        weight: 0,
        drain: None,
        down: None,
        resume_at: None,
        remarks: Default::default(),
        marks: Default::default(),
        retiring: false,
        boot: None,
    };
    NodeView {
        node: Arc::new(node),
        responding: false,
        reservation: None,
        partitions: view.partitions.clone(),
        jobs: Vec::new(),
        used_cpus: 0,
        used_memory: Default::default(),
        used_gres: Vec::new(),
        completing: false,
        powering_down: false,
        idle_since: None,
        load: None,
    }
}
