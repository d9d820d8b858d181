//! The part of the engine's state that readers see. A clone shares its structure, so it is cheap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{
    ArrayResults, ClusterConfig, Consumer, Consumption, FleetRecord, Job, JobFilter, JobId, JobRef, JobState,
    Node, NodeName, PowerPolicies, RunId, Setup, Step, StepId, StepNumber, Timestamp, Uid,
};
use drover_scheduler::{Cluster, Queue};
use imbl::{OrdMap, OrdSet};

/// Stands for the index of a record that holds many tasks.
pub(crate) const MANY: u32 = u32::MAX;

#[derive(Clone)]
pub struct Snapshot {
    pub(crate) setup: Arc<Setup>,
    pub(crate) fleet: Arc<FleetRecord>,
    pub(crate) weather: Arc<crate::fleet::Weather>,
    pub(crate) power_policies: Arc<PowerPolicies>,
    pub(crate) cluster: Cluster,
    /// Accounting records that were deleted after jobs had used them.
    pub(crate) deleted_accounts: drover_model::accounting::Tree,
    pub(crate) queue: Queue,
    pub(crate) consumption: OrdMap<Consumer, Arc<Consumption>>,
    /// What running jobs have used since then is not yet in `consumption`.
    pub(crate) charged_until: Timestamp,
    pub(crate) last_job: JobId,
    pub(crate) jobs: OrdMap<JobId, Arc<Job>>,
    /// The jobs that have not ended.
    pub(crate) unfinished: OrdSet<(Uid, JobId)>,
    /// The rest.
    pub(crate) ended: OrdSet<(Uid, JobId)>,
    /// Those that have not ended, with each task of an array as one.
    pub(crate) unfinished_tasks: u64,
    /// The same, by state.
    pub(crate) task_counts: BTreeMap<JobState, u64>,
    /// Each array's records, by array id and task index.
    pub(crate) array_records: OrdSet<(JobId, u32, JobId)>,
    pub(crate) arrays: OrdMap<JobId, ArrayProgress>,
    pub(crate) crontabs: OrdMap<Uid, Arc<drover_model::Crontab>>,
    pub(crate) triggers: OrdMap<u32, Arc<drover_model::Trigger>>,
    /// Those that have not ended.
    pub(crate) steps: OrdMap<StepId, Arc<Step>>,
    pub(crate) links: OrdMap<NodeName, Link>,
    pub(crate) notices: OrdMap<drover_model::Lane, OrdMap<u64, Arc<drover_model::Notice>>>,
    pub(crate) winding_down: bool,
}

#[derive(Clone, Default)]
pub(crate) struct ArrayProgress {
    pub results: Arc<ArrayResults>,
    pub waiting: u32,
    pub running: u32,
    /// Those among `running` whose nodes are not yet ready.
    pub booting: u32,
}

/// What is known of a node only while this controller runs.
#[derive(Clone, Default)]
pub(crate) struct Link {
    pub contact: Contact,
    /// Steps that the node is ending because no job wants them any more.
    pub stale: BTreeSet<StepId>,
    pub idle_since: Option<Timestamp>,
    /// How many launches it has failed in a row, and when the last was.
    pub failed_launches: Option<(u32, Timestamp)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Contact {
    /// It has not yet called this controller.
    #[default]
    Awaited,
    Since(Timestamp),
    Lost,
}

impl Snapshot {
    pub(crate) fn new(fleet: FleetRecord, last_job: JobId) -> Self {
        Self {
            setup: Arc::default(),
            fleet: Arc::new(fleet),
            weather: Arc::default(),
            power_policies: Arc::default(),
            cluster: Cluster::default(),
            deleted_accounts: drover_model::accounting::Tree::empty(),
            queue: Queue::new(Arc::default()),
            consumption: OrdMap::new(),
            charged_until: Timestamp::default(),
            last_job,
            jobs: OrdMap::new(),
            unfinished: OrdSet::new(),
            ended: OrdSet::new(),
            unfinished_tasks: 0,
            task_counts: BTreeMap::new(),
            array_records: OrdSet::new(),
            arrays: OrdMap::new(),
            crontabs: OrdMap::new(),
            triggers: OrdMap::new(),
            steps: OrdMap::new(),
            links: OrdMap::new(),
            notices: OrdMap::new(),
            winding_down: false,
        }
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn config(&self) -> &Arc<ClusterConfig> {
        &self.setup.config
    }

    pub fn accounts(&self) -> &drover_model::accounting::Tree {
        &self.cluster.accounts
    }

    pub fn job(&self, id: JobId) -> Option<&Arc<Job>> {
        self.jobs.get(&id)
    }

    /// All that are in memory.
    pub fn jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.jobs.values()
    }

    /// Whether a job or an array of this id is in memory.
    pub fn knows(&self, id: JobId) -> bool {
        self.jobs.contains_key(&id) || self.arrays.contains_key(&id)
    }

    pub fn live_step(&self, id: StepId) -> Option<&Arc<Step>> {
        self.steps.get(&id)
    }

    pub fn node(&self, name: &NodeName) -> Option<&Arc<Node>> {
        Some(&self.cluster.host(self.cluster.find(name)?).node)
    }

    /// The jobs that hold part of a node.
    pub fn tenants(&self, name: &NodeName) -> impl Iterator<Item = &Arc<Job>> {
        let tenants =
            self.cluster.find(name).into_iter().flat_map(|index| self.cluster.host(index).tenants());
        tenants.filter_map(|tenant| self.jobs.get(&tenant.job))
    }

    pub fn has_live_step(&self, id: StepId) -> bool {
        self.steps.contains_key(&id)
    }

    /// The calls of the site's programs that are not known to have started.
    pub fn owed_calls(&self) -> &[drover_model::ProgramCall] {
        &self.fleet.calls
    }

    pub fn next_job(&self) -> JobId {
        JobId(self.last_job.0.saturating_add(1).max(self.config().settings.first_job_id))
    }

    pub(crate) fn connected_since(&self, node: &NodeName) -> Option<Timestamp> {
        match self.links.get(node)?.contact {
            Contact::Since(since) => Some(since),
            Contact::Awaited | Contact::Lost => None,
        }
    }

    pub(crate) fn steps_of(&self, run: RunId) -> impl Iterator<Item = &Arc<Step>> {
        let (first, last) = (StepNumber::Batch, StepNumber::Errand(u32::MAX));
        self.steps.range(StepId { run, number: first }..=StepId { run, number: last }).map(|(_, step)| step)
    }

    pub(crate) fn array_records(&self, array: JobId, from: u32, to: u32) -> impl Iterator<Item = &Arc<Job>> {
        let records = self.array_records.range((array, from, JobId(0))..=(array, to, JobId(u32::MAX)));
        records.filter_map(|(_, _, id)| self.jobs.get(id))
    }

    /// The records that hold any part of what `job` names.
    pub fn records(&self, job: &JobRef) -> Vec<&Arc<Job>> {
        match job {
            JobRef::Id(id) if self.arrays.contains_key(id) => self.array_records(*id, 0, MANY).collect(),
            JobRef::Id(id) | JobRef::Component(id, _) => {
                let group = self.jobs.get(id).into_iter().flat_map(|first| self.group(first));
                group.filter(|record| job.select(record).is_some()).collect()
            }
            JobRef::Tasks(id, indexes) => {
                let ranges = indexes.ranges().filter(|range| *range.start() < MANY);
                let single = ranges
                    .flat_map(|range| self.array_records(*id, *range.start(), (*range.end()).min(MANY - 1)));
                single
                    .chain(self.array_records(*id, MANY, MANY).filter(|many| job.select(many).is_some()))
                    .collect()
            }
        }
    }

    /// The jobs that match a filter which names no ids, found through the narrowest index.
    pub(crate) fn matching<'a>(
        &'a self,
        filter: &'a JobFilter,
        with_ended: bool,
    ) -> Box<dyn Iterator<Item = &'a Arc<Job>> + 'a> {
        let is_live = |state: &JobState| {
            use JobState::*;
            matches!(
                state,
                Pending
                    | Configuring
                    | Running
                    | Suspended
                    | Stopped
                    | Completing
                    | SpecialExit
                    | ReservationHold
            )
        };
        let admitted = |job: &&Arc<Job>| filter.admits_state(job.state()) && filter.admits(job);
        let with_ended =
            with_ended && !filter.states.as_ref().is_some_and(|states| states.iter().all(is_live));
        let indexes = [Some(&self.unfinished), with_ended.then_some(&self.ended)].into_iter().flatten();
        // Looking a job up costs as much as passing over several.
        if filter.users.is_empty() && indexes.clone().map(OrdSet::len).sum::<usize>() > self.jobs.len() / 8 {
            return Box::new(
                self.jobs.values().filter(move |job| with_ended || !job.has_ended()).filter(admitted),
            );
        }
        let users = BTreeSet::from_iter(filter.users.iter().map(|&uid| (uid, uid)));
        let users = if users.is_empty() { [(Uid(0), Uid(u32::MAX))].into() } else { users };
        let mut ids =
            Vec::from_iter(indexes.flat_map(|index| users.iter().flat_map(|&users| ids_of(index, users))));
        ids.sort_unstable();
        Box::new(ids.into_iter().filter_map(|id| self.jobs.get(&id)).filter(admitted))
    }

    pub(crate) fn unfinished_of(&self, uid: Uid) -> impl Iterator<Item = &Arc<Job>> {
        ids_of(&self.unfinished, (uid, uid)).filter_map(|id| self.jobs.get(&id))
    }
}

fn ids_of(index: &OrdSet<(Uid, JobId)>, (first, last): (Uid, Uid)) -> impl Iterator<Item = JobId> {
    index.range((first, JobId(0))..=(last, JobId(u32::MAX))).map(|(_, id)| *id)
}
