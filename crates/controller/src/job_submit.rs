//! Puts submissions and updates through the site's filters, before the engine sees them.

mod pool;
mod process;
mod worker;

use std::mem::{discriminant, take};
use std::sync::{Arc, Mutex};

use drover_engine::{Caller, Snapshot};
use drover_lua::{Amended, Call, JobRecord, Proposal, Subject};
use drover_model::limits::{MAX_COMPONENTS, MAX_LUA_REMARK_BYTES, check_size};
use drover_model::{
    Job, JobAction, JobChange, JobFailure, JobFilter, JobRef, Owner, Partition, PartitionName, Refusal,
    Submission, SubmitFilter, TimeLimit,
};
use drover_slurm::messages::codes;
use drover_wire::{Batch, lock};
pub use pool::{Workers, try_script};
pub use worker::serve_job_submit;

use crate::hub::Hub;

/// One request's way through the filters.
pub struct Screening<'a> {
    pub hub: &'a Arc<Hub>,
    pub caller: Caller,
    /// The caller's name in the tree of accounts, if they may act as a coordinator.
    pub name: Option<drover_model::UserName>,
    /// The partitions that the caller's groups keep them out of.
    pub barred: Vec<PartitionName>,
    /// Gathers the script's lines for the user.
    pub remarks: &'a Mutex<String>,
}

/// What is to be done to some jobs.
#[derive(Clone, PartialEq, Eq)]
pub struct Order {
    pub action: JobAction,
    /// What the script adds that the caller could not ask for.
    pub site_changes: Vec<JobChange>,
}

/// An action as Slurm's filters see it: a hold and a release are changes of priority.
pub fn as_changes(action: &JobAction) -> Option<Vec<JobChange>> {
    match action {
        JobAction::Update(changes) if changes[..] != [JobChange::Top] => Some(changes.clone()),
        JobAction::Hold { .. } => Some(vec![JobChange::Priority(0)]),
        JobAction::Release => Some(vec![JobChange::Priority(u32::MAX)]),
        _ => None,
    }
}

fn refuse(error: &str) -> Result<(), Refusal> {
    Err(Refusal::Filtered { code: codes::named(error), cause: None })
}

fn record(snapshot: &Snapshot, job: &Arc<Job>) -> JobRecord {
    JobRecord { job: job.clone(), priority: snapshot.priority(job) }
}

impl Screening<'_> {
    /// After a refusal, what is left of the submission is of no use.
    pub async fn submission(
        &self,
        submission: &mut Submission,
        mut batch: Option<&mut Batch>,
        owner: &Owner,
    ) -> Result<(), Refusal> {
        let Submission { request, components, array, dependencies, hold, immediate, .. } = submission;
        check_size("list of components", components.len() + 1, MAX_COMPONENTS)?;
        let (is_heterogeneous, was_held) = (!components.is_empty(), take(hold));
        for (request, offset) in std::iter::once(request).chain(components).zip(0..) {
            self.caller.check_privileges(request)?;
            let mut job = Proposal {
                request: take(request),
                hold: was_held,
                immediate: *immediate,
                offset: is_heterogeneous.then_some(offset),
                ..Proposal::default()
            };
            let mut batch = batch.take();
            if offset == 0 {
                (job.array, job.dependencies) = (take(array), take(dependencies));
            }
            if let Some(Batch { script, invocation }) = &mut batch {
                (job.script, job.environment) = (Some(take(script)), take(&mut invocation.environment));
                job.arguments = invocation.arguments.clone();
            }
            self.proposal(&mut job, owner).await?;
            if offset == 0 {
                (*array, *dependencies, *immediate) = (job.array, job.dependencies, job.immediate);
            }
            if let Some(Batch { script, invocation }) = batch {
                (*script, invocation.environment) = (job.script.unwrap_or_default(), job.environment);
            }
            (*request, *hold) = (job.request, *hold || job.hold);
            request.is_screened = true;
        }
        Ok(())
    }

    async fn proposal(&self, job: &mut Proposal, owner: &Owner) -> Result<(), Refusal> {
        for filter in self.filters() {
            match (filter, job.request.time_limit) {
                (SubmitFilter::RequireTimeLimit, None) => refuse("ESLURM_MISSING_TIME_LIMIT")?,
                (SubmitFilter::RequireTimeLimit, Some(TimeLimit::Unlimited)) => {
                    refuse("ESLURM_INVALID_TIME_LIMIT")?
                }
                (SubmitFilter::AllPartitions, _) if job.request.partitions.is_empty() => {
                    let open = self.partitions().into_iter().filter(|it| it.state.accepts_jobs());
                    job.request.partitions = open.map(|partition| partition.name).collect();
                }
                (SubmitFilter::Lua, _) => {
                    let prefix = job.offset.map(|offset| format!("{offset}: ")).unwrap_or_default();
                    let subject = Subject::Submit(Box::new(job.clone()));
                    if let Some(Amended::Proposal(amended)) = self.ask(subject, owner, &prefix).await? {
                        *job = *amended;
                    }
                }
                (SubmitFilter::RequireTimeLimit | SubmitFilter::AllPartitions, _) => {}
            }
        }
        Ok(())
    }

    /// Names each job, so that none that comes meanwhile escapes the filters.
    pub async fn action(
        &self,
        filter: &JobFilter,
        action: &JobAction,
    ) -> (Vec<(Order, Vec<JobRef>)>, Vec<JobFailure>) {
        let snapshot = self.hub.snapshot();
        let (mut orders, mut failures) = (Vec::<(Order, Vec<JobRef>)>::new(), Vec::new());
        for named in snapshot.addressees(filter) {
            let mut records = snapshot.records(&named);
            if records.iter().any(|job| !job.has_ended()) {
                records.retain(|job| !job.has_ended());
            }
            let mut verdicts = Vec::new();
            for job in records {
                let name = drover_engine::name_of(named.select(job).as_ref().unwrap_or(job));
                verdicts.push((name, self.order(record(&snapshot, job), action).await));
            }
            match verdicts.first().map_or(Err(Refusal::UnknownJob), |(_, first)| first.clone()) {
                first if verdicts.iter().all(|(_, verdict)| *verdict == first) => {
                    verdicts = vec![(named, first)]
                }
                _ => {}
            }
            for (job, verdict) in verdicts {
                match (verdict, orders.last_mut()) {
                    (Err(refusal), _) => failures.push(JobFailure { job, refusal }),
                    (Ok(order), Some((last, jobs))) if order == *last => jobs.push(job),
                    (Ok(order), _) => orders.push((order, vec![job])),
                }
            }
        }
        (orders, failures)
    }

    async fn order(&self, record: JobRecord, action: &JobAction) -> Result<Order, Refusal> {
        let coordinates = || self.hub.snapshot().coordinates(self.name.as_ref(), &record.job, action);
        if !self.caller.may_touch(&record.job) && !coordinates() {
            return Err(Refusal::NotOwner);
        }
        let asked = as_changes(action).unwrap_or_default();
        let mut changes = asked.clone();
        for filter in self.filters() {
            match filter {
                SubmitFilter::RequireTimeLimit
                    if changes.contains(&JobChange::TimeLimit(TimeLimit::Unlimited)) =>
                {
                    refuse("ESLURM_INVALID_TIME_LIMIT")?
                }
                SubmitFilter::Lua => {
                    let subject = Subject::Modify(record.clone(), changes.clone());
                    if let Some(Amended::Changes(amended)) = self.ask(subject, &record.job.owner, "").await? {
                        changes = amended;
                    }
                }
                SubmitFilter::RequireTimeLimit | SubmitFilter::AllPartitions => {}
            }
        }
        let is_sites = |change: &JobChange| {
            matches!(change, JobChange::AdminComment(_) | JobChange::SiteFactor(_))
                && asked.iter().all(|own| discriminant(own) != discriminant(change))
        };
        if matches!(action, JobAction::Update(_)) || !asked.iter().all(|own| changes.contains(own)) {
            let (site_changes, own) = changes.into_iter().partition(is_sites);
            return Ok(Order { action: JobAction::Update(own), site_changes });
        }
        changes.retain(|change| !asked.contains(change));
        Ok(Order { action: action.clone(), site_changes: changes })
    }

    fn filters(&self) -> Vec<SubmitFilter> {
        self.hub.snapshot().config().settings.hooks.submit_filters.clone()
    }

    /// Those that the caller may use, less their nodes.
    fn partitions(&self) -> Vec<Partition> {
        let snapshot = self.hub.snapshot();
        let is_open =
            |it: &&Partition| (self.caller.is_admin || !it.root_only) && !self.barred.contains(&it.name);
        let open = snapshot.config().partitions.iter().filter(is_open);
        open.map(|partition| Partition { nodes: Vec::new(), ..partition.clone() }).collect()
    }

    async fn ask(&self, subject: Subject, owner: &Owner, prefix: &str) -> Result<Option<Amended>, Refusal> {
        let (caller, default_account) = (self.caller.uid, self.hub.snapshot().default_account(owner));
        let call =
            Call { subject, caller, owner: owner.clone(), default_account, partitions: self.partitions() };
        let verdict = pool::call(self.hub, call).await.map_err(|cause| {
            tracing::error!(uid = caller.0, error = cause, "a request is refused, since its filter failed");
            Refusal::Filtered { code: codes::ERROR, cause: Some(cause) }
        })?;
        let mut remarks = lock(self.remarks);
        if remarks.len() < MAX_LUA_REMARK_BYTES {
            remarks.extend(verdict.remarks.lines().flat_map(|line| [prefix, line, "\n"]));
        }
        verdict.outcome
    }
}
