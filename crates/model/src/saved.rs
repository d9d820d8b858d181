//! What the engine hands to the store, and gets back from it after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Annal, AnnalKey, ArrayResults, Batch, BatchId, Catalogue, ClusterConfig, Digest, Group, Hardware,
    InstanceRecord, Item, ItemKey, Job, JobId, LearnedMachine, Listing, MachineName, Money, Node, NodeName,
    PoolName, ProgramCall, RunId, Spend, Step, StepId, Supply, is_default,
};

/// The cluster file in force, and how the cluster was started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub config: Arc<ClusterConfig>,
    pub file: Option<String>,
    /// What `--set` gave the file's variables. No client is shown them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub variables: BTreeMap<String, String>,
    /// Static nodes are processes on the controller's machine, with their declared hardware.
    pub emulate: bool,
    /// Of a real cloud.
    #[serde(default, skip_serializing_if = "is_default")]
    pub catalogue: Arc<Catalogue>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub live: crate::LiveChanges,
}

impl Setup {
    pub fn listing(&self, pool: &PoolName, machine: &MachineName) -> Option<&Listing> {
        self.catalogue.get(pool)?.get(machine)
    }

    /// What the cloud advertises for a machine type, as a pool builds it.
    pub fn advertised(&self, pool: &PoolName, machine: &MachineName) -> Option<&Hardware> {
        self.config.advertised(machine).or_else(|| Some(&self.listing(pool, machine)?.hardware))
    }

    /// For an hour: from the cloud's price list, else from the cluster file.
    pub fn price(&self, Supply { pool, machine, zone, market }: &Supply) -> Option<Money> {
        let mut zones = self.listing(pool, machine).into_iter().flat_map(|listing| &listing.zones);
        let listed = zones.find(|it| Some(&it.zone) == zone.as_ref()).and_then(|it| it.prices.get(market));
        listed.or_else(|| self.config.prices.get(machine)?.get(market)).copied()
    }
}

/// What the controller remembers of its cloud.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FleetRecord {
    pub launches: u64,
    /// On a real cloud by `POOL/TYPE`, since a pool's image and options change what a machine has.
    pub learned: BTreeMap<MachineName, LearnedMachine>,
    #[serde(default)]
    pub last_call: u64,
    /// The calls of the site's programs that are not known to have started, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ProgramCall>,
    #[serde(default)]
    pub last_batch: BatchId,
    /// The calls for instances whose outcome is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub batches: BTreeMap<BatchId, Batch>,
    /// The placement groups that may exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: BTreeSet<Group>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spend: Spend,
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
    pub items: BTreeMap<ItemKey, Option<Item>>,
    pub annals: BTreeMap<AnnalKey, Option<Annal>>,
    /// Those that have ended, by the serial of their launch.
    pub instances: BTreeMap<u64, InstanceRecord>,
    /// What instances that failed had written to their consoles, by the same.
    pub consoles: BTreeMap<u64, Arc<str>>,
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
        self.items.extend(later.items);
        self.annals.extend(later.annals);
        self.instances.extend(later.instances);
        later.consoles.into_iter().for_each(|(serial, text)| self.add_console(serial, text));
    }

    pub fn put_item(&mut self, item: Item) {
        self.items.insert(item.key(), Some(item));
    }

    pub fn put_annal(&mut self, annal: Annal) {
        self.annals.insert(annal.key(), Some(annal));
    }

    pub fn add_console(&mut self, serial: u64, text: Arc<str>) {
        let joined = self.consoles.get(&serial).map(|earlier| format!("{earlier}\n{text}").into());
        self.consoles.insert(serial, joined.unwrap_or(text));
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
    /// In no order.
    pub items: Vec<Item>,
    /// The cluster's present size, and the outages that have not ended.
    pub annals: Vec<Annal>,
    pub last_job: JobId,
}

/// What the store knows of a job that has left memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recalled {
    Job(Arc<Job>),
    Array(Arc<ArrayResults>),
}
