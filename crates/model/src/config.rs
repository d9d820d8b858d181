//! A cluster as its file describes it. A blueprint and a `slurm.conf` both become this.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Account, Budgets, Cloud, DeclaredHardware, Hardware, IndexSet, License, LimitedResource, MachineName,
    Market, MemoryRequest, MiB, Money, Mount, Mpi, NodeName, PartitionName, PartitionPower, Pool, PoolName,
    PowerSaving, SiteScripts, SystemShare, TimeLimit, is_default,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterConfig {
    pub name: String,
    pub settings: Settings,
    pub nodes: Vec<StaticNode>,
    /// Those of `nodes` that have joined or been created, and that the file does not have.
    pub dynamic_nodes: BTreeSet<NodeName>,
    /// Names that stand for lists of nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub node_sets: BTreeMap<String, Vec<NodeName>>,
    pub cloud: Option<Cloud>,
    pub pools: Vec<Pool>,
    /// Parents before what is mounted within them.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Vec<Mount>,
    /// For an hour, where the cloud's price list has none.
    #[serde(skip_serializing_if = "is_default")]
    pub prices: BTreeMap<MachineName, BTreeMap<Market, Money>>,
    #[serde(skip_serializing_if = "is_default")]
    pub budgets: Budgets,
    pub partitions: Vec<Partition>,
    /// The part of the tree of accounts that the file owns.
    #[serde(skip_serializing_if = "is_default")]
    pub accounting: Arc<crate::accounting::Declaration>,
    #[serde(skip_serializing_if = "is_default")]
    pub reservations: BTreeMap<crate::ReservationName, crate::DeclaredReservation>,
    /// `slurm.conf` settings that were accepted and have no effect, for `scontrol show config`.
    pub inert: BTreeMap<String, String>,
}

impl ClusterConfig {
    /// Without its dynamic nodes.
    pub fn as_written(&self) -> Self {
        let mut config = self.clone();
        config.remove_nodes(&self.dynamic_nodes);
        config
    }

    /// What any user may see of it.
    pub fn without_script_texts(self: &Arc<Self>) -> Arc<Self> {
        let mut shown = self.clone();
        if !self.accounting.entries.is_empty() {
            Arc::make_mut(&mut shown).accounting = Arc::default();
        }
        if self.settings.scripts.files().next().is_some() {
            let lists = Arc::make_mut(&mut shown).settings.scripts.lists_mut();
            lists
                .into_iter()
                .flat_map(|list| &mut list.files)
                .for_each(|script| script.text = Arc::default());
        }
        if !self.settings.hooks.submit_script.files.is_empty() {
            let files = &mut Arc::make_mut(&mut shown).settings.hooks.submit_script.files;
            files.iter_mut().for_each(|script| script.text = Arc::default());
        }
        if self.pools.iter().any(|pool| pool.build.startup.is_some()) {
            let pools = Arc::make_mut(&mut shown).pools.iter_mut();
            pools.flat_map(|pool| &mut pool.build.startup).for_each(|text| *text = Arc::default());
        }
        shown
    }

    pub fn partition(&self, name: &PartitionName) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == *name)
    }

    pub fn pool(&self, name: &PoolName) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == *name)
    }

    /// `None` unless the cloud is a real one.
    pub fn account(&self) -> Option<&Account> {
        match self.cloud.as_ref()? {
            Cloud::Remote(account) => Some(account),
            Cloud::Local { .. } => None,
        }
    }

    /// What the local cloud advertises for a machine type.
    pub fn advertised(&self, machine: &MachineName) -> Option<&Hardware> {
        let Cloud::Local { machines } = self.cloud.as_ref()? else { return None };
        machines.get(machine).map(|machine| &machine.advertised)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// What a job gets if it names no memory. `None` gives its CPUs' share of each node.
    pub default_memory: Option<MemoryRequest>,
    pub max_memory: Option<MemoryRequest>,
    pub gpu_defaults: GpuDefaults,
    /// Whether jobs on a node may together ask for no more memory than it has.
    pub track_memory: bool,
    pub allocation_unit: AllocationUnit,
    pub backfill: bool,
    /// How many waiting jobs get a planned start that backfill may not delay.
    pub backfill_depth: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub backfill_rules: crate::BackfillRules,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: crate::PrioritySettings,
    /// Refuse a job that breaks a partition's limits, rather than let it wait.
    pub enforce_partition_limits: Option<Quantifier>,
    #[serde(skip_serializing_if = "is_default")]
    pub policy: crate::Policy,
    /// Between SIGTERM and SIGKILL.
    pub kill_wait: Duration,
    /// How long after SIGKILL a step may linger before its node is drained.
    pub unkillable_timeout: Duration,
    /// The longest pause between samples of a step's usage. Zero takes none.
    pub usage_interval: Duration,
    /// When one process is killed for memory, its whole step is.
    pub oom_kills_step: bool,
    /// A job's shards on a node may be parts of several GPUs.
    pub shards_span_gpus: bool,
    /// Unless a job says otherwise, only CPUs on the sockets of its GPUs will do.
    pub cpus_near_gpus: bool,
    /// Unless a job says otherwise, each of its tasks gets a core of its own.
    pub one_task_per_core: bool,
    /// Unless a step says otherwise, it fills each node before the next.
    pub pack_tasks: bool,
    /// A job may choose how many cores of its nodes are left to the system.
    pub allow_core_spec: bool,
    /// Every job that has a label shares nodes only with jobs of that label.
    pub separate_labels: bool,
    /// A job's extra text is a filter on nodes' data.
    pub extra_constraints: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub preemption: crate::Preemption,
    #[serde(skip_serializing_if = "is_default")]
    pub fabric: crate::Fabric,
    /// How far past its limit a job may run.
    pub over_time_limit: TimeLimit,
    #[serde(skip_serializing_if = "is_default")]
    pub reservations: crate::ReservationRules,
    #[serde(skip_serializing_if = "is_default")]
    pub live: crate::LiveRules,
    /// How long an ended job stays in `squeue`.
    pub min_job_age: Duration,
    /// How long a node may be silent before its jobs are taken from it.
    pub node_timeout: Duration,
    /// Whether a node that was set down for its silence comes back by itself.
    pub return_to_service: bool,
    pub first_job_id: u32,
    /// Jobs and array tasks that have not ended.
    pub max_job_count: u32,
    /// One more than the highest array index.
    pub max_array_size: u32,
    pub max_step_count: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub cron: crate::CronRules,
    #[serde(skip_serializing_if = "is_default")]
    pub triggers: crate::TriggerRules,
    pub rate_limit: RateLimit,
    #[serde(skip_serializing_if = "is_default")]
    pub api: crate::ApiSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub private: BTreeSet<crate::Private>,
    #[serde(skip_serializing_if = "is_default")]
    pub retention: crate::Retention,
    pub requeue: bool,
    pub requeue_exit: IndexSet,
    pub requeue_exit_hold: IndexSet,
    pub kill_invalid_dependents: bool,
    pub append_output: bool,
    /// For steps that name none.
    pub default_mpi: Mpi,
    pub step_rules: StepRules,
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: crate::Hooks,
    pub propagated_limits: Vec<LimitedResource>,
    /// Each node's PAM bounds a job's resource limits.
    pub pam_limits: bool,
    pub licenses: Vec<License>,
    /// The network ports that jobs and steps may reserve.
    pub ports: IndexSet,
    /// Those that `srun` may listen on for other hosts. Empty allows any.
    pub srun_ports: IndexSet,
    /// Generic resources that jobs may name, besides GPUs and those that some node has.
    pub gres_types: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub power_saving: PowerSaving,
    #[serde(skip_serializing_if = "is_default")]
    pub scripts: SiteScripts,
}

/// How fast each user but the administrators may send requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RateLimit {
    pub is_on: bool,
    /// How many may come at once, after a pause.
    pub burst: u32,
    pub requests: u32,
    pub period: Duration,
}

impl Default for RateLimit {
    fn default() -> Self {
        Self { is_on: false, burst: 30, requests: 2, period: Duration::from_secs(1) }
    }
}

/// What `srun` does unless it is told otherwise.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRules {
    pub kill_on_bad_exit: bool,
    /// How long the other tasks may outlive the first. Zero is for ever.
    pub straggler_wait: Duration,
    /// Programs that it runs before and after its step.
    pub prolog: Option<String>,
    pub epilog: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_memory: None,
            max_memory: None,
            gpu_defaults: GpuDefaults::default(),
            track_memory: true,
            allocation_unit: AllocationUnit::Core,
            backfill: true,
            backfill_depth: 100,
            backfill_rules: Default::default(),
            priority: Default::default(),
            enforce_partition_limits: None,
            policy: crate::Policy::default(),
            kill_wait: Duration::from_secs(30),
            unkillable_timeout: Duration::from_secs(60),
            usage_interval: Duration::from_secs(30),
            oom_kills_step: false,
            shards_span_gpus: false,
            cpus_near_gpus: false,
            one_task_per_core: false,
            pack_tasks: false,
            allow_core_spec: true,
            separate_labels: false,
            extra_constraints: false,
            preemption: crate::Preemption::default(),
            fabric: crate::Fabric::default(),
            over_time_limit: TimeLimit::Minutes(0),
            reservations: Default::default(),
            live: Default::default(),
            min_job_age: Duration::from_secs(300),
            node_timeout: Duration::from_secs(30),
            return_to_service: true,
            first_job_id: 1,
            max_job_count: 2_000_000,
            max_array_size: 100_001,
            max_step_count: 40_000,
            cron: Default::default(),
            triggers: Default::default(),
            rate_limit: RateLimit::default(),
            api: Default::default(),
            private: BTreeSet::new(),
            retention: Default::default(),
            requeue: true,
            requeue_exit: IndexSet::default(),
            requeue_exit_hold: IndexSet::default(),
            kill_invalid_dependents: false,
            append_output: false,
            default_mpi: Mpi::None,
            step_rules: StepRules::default(),
            hooks: Default::default(),
            propagated_limits: LimitedResource::ALL.to_vec(),
            pam_limits: false,
            licenses: Vec::new(),
            ports: IndexSet::default(),
            srun_ports: IndexSet::default(),
            gres_types: Vec::new(),
            power_saving: PowerSaving::default(),
            scripts: SiteScripts::default(),
        }
    }
}

/// What a job gets for each of its GPUs, if it names no CPUs or no memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuDefaults {
    pub cpus: Option<u32>,
    pub memory: Option<MiB>,
}

/// The smallest piece of a node that a job is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AllocationUnit {
    Cpu,
    Core,
    Socket,
    Node,
}

/// How many of a job's partitions must admit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quantifier {
    Any,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StaticNode {
    pub name: NodeName,
    /// `NodeHostname`, if it differs from the name.
    pub host_name: Option<String>,
    pub hardware: DeclaredHardware,
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: SystemShare,
    pub features: Vec<String>,
    pub weight: u32,
    /// The node starts out of service.
    pub withheld: Option<Withheld>,
    /// It starts out off, and has a machine only while the site's programs keep one up for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_demand: bool,
}

impl StaticNode {
    /// One that has whatever its agent finds.
    pub fn measured(name: NodeName) -> Self {
        Self {
            name,
            host_name: None,
            hardware: DeclaredHardware::default(),
            system: SystemShare::default(),
            features: Vec::new(),
            weight: 1,
            withheld: None,
            on_demand: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Withheld {
    Drain(String),
    Down(String),
    /// It does not exist yet.
    Future,
}

/// Which dynamic nodes enter a partition, if their tokens name none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Admission {
    pub all: bool,
    /// Any of these will do.
    pub features: BTreeSet<String>,
}

impl Admission {
    pub fn takes(&self, features: &[String]) -> bool {
        self.all || features.iter().any(|feature| self.features.contains(feature))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub name: PartitionName,
    pub nodes: Vec<NodeName>,
    pub pools: Vec<PoolName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub admits: Admission,
    pub is_default: bool,
    pub state: PartitionState,
    pub max_time: TimeLimit,
    pub default_time: Option<TimeLimit>,
    pub min_nodes: u32,
    pub max_nodes: Option<u32>,
    /// For all its jobs on a node together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_cpus_per_node: Option<u32>,
    /// Its limits govern the partition's jobs, ahead of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub qos: Option<crate::QosName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: crate::Access,
    /// In place of the cluster's settings.
    pub default_memory: Option<MemoryRequest>,
    pub max_memory: Option<MemoryRequest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_defaults: GpuDefaults,
    /// Every job gets whole nodes.
    pub exclusive: bool,
    /// Nodes are shared among one user's jobs only.
    pub exclusive_user: bool,
    /// Every job has its blocks to itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive_block: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preemption: crate::PartitionPreemption,
    /// Jobs in a higher tier are considered first.
    pub priority_tier: u32,
    /// What its jobs gain in priority, beside those of other partitions.
    #[serde(default = "one")]
    pub job_factor: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub billing_weights: crate::TresWeights,
    pub hidden: bool,
    pub root_only: bool,
    /// It takes only jobs that name a reservation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_reservation: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub power: PartitionPower,
}

fn one() -> u32 {
    1
}

impl Partition {
    /// A partition with no nodes and no limits.
    pub fn new(name: PartitionName) -> Self {
        Self {
            name,
            nodes: Vec::new(),
            pools: Vec::new(),
            admits: Admission::default(),
            is_default: false,
            state: PartitionState::Up,
            max_time: TimeLimit::Unlimited,
            default_time: None,
            min_nodes: 0,
            max_nodes: None,
            max_cpus_per_node: None,
            qos: None,
            access: crate::Access::default(),
            default_memory: None,
            max_memory: None,
            gpu_defaults: GpuDefaults::default(),
            exclusive: false,
            exclusive_user: false,
            exclusive_block: false,
            preemption: crate::PartitionPreemption::default(),
            priority_tier: 1,
            job_factor: 1,
            billing_weights: Default::default(),
            hidden: false,
            root_only: false,
            needs_reservation: false,
            power: PartitionPower::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionState {
    Up,
    /// Accepts jobs, starts none.
    Down,
    /// Starts jobs, accepts none.
    Drain,
    Inactive,
}

impl PartitionState {
    pub fn accepts_jobs(self) -> bool {
        matches!(self, Self::Up | Self::Down)
    }

    pub fn starts_jobs(self) -> bool {
        matches!(self, Self::Up | Self::Drain)
    }
}
