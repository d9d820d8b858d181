//! The settings that hold for the whole cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    IndexSet, License, LimitedResource, MemoryRequest, MiB, Mpi, PowerSaving, SiteScripts, TimeLimit,
    is_default,
};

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
    /// Users may not make a running job give up nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub forbid_shrinking: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub forbid_heterogeneous_steps: bool,
    /// Cancelling any component of a heterogeneous job cancels them all.
    #[serde(skip_serializing_if = "is_default")]
    pub cancel_all_components: bool,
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
            forbid_shrinking: false,
            forbid_heterogeneous_steps: false,
            cancel_all_components: false,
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
