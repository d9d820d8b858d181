//! Static nodes that a site's own programs switch off, on, and over again.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ClusterConfig, NodeName, Note, PartitionName, Timestamp, Urgency, hostlist};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PowerSaving {
    pub resume_program: Option<String>,
    pub suspend_program: Option<String>,
    pub resume_fail_program: Option<String>,
    pub reboot_program: Option<String>,
    /// The reboot program runs beside the controller, and not on the node.
    pub reboot_from_controller: bool,
    /// How long a node may take to power up, or to reboot.
    pub resume_timeout: Duration,
    /// How long a node is taken to need in order to power down.
    pub suspend_timeout: Duration,
    pub suspend_time: IdleLimit,
    /// Nodes in a minute. Zero is no limit.
    pub resume_rate: u32,
    pub suspend_rate: u32,
    /// The shortest pause between calls, in which nodes gather for the next.
    pub min_interval: Duration,
    pub max_powered_nodes: Option<u32>,
    /// Powering a node down puts it back in service.
    pub idle_on_suspend: bool,
    pub exemptions: Exemptions,
    /// The exemptions in force outlast a new cluster file.
    pub keep_exemptions: bool,
}

impl Default for PowerSaving {
    fn default() -> Self {
        Self {
            resume_program: None,
            suspend_program: None,
            resume_fail_program: None,
            reboot_program: None,
            reboot_from_controller: false,
            resume_timeout: Duration::from_secs(60),
            suspend_timeout: Duration::from_secs(30),
            suspend_time: IdleLimit::Never,
            resume_rate: 300,
            suspend_rate: 60,
            min_interval: Duration::ZERO,
            max_powered_nodes: None,
            idle_on_suspend: false,
            exemptions: Exemptions::default(),
            keep_exemptions: false,
        }
    }
}

impl PowerSaving {
    pub fn is_on(&self) -> bool {
        self.resume_program.is_some() && self.suspend_program.is_some()
    }

    pub fn path(&self, program: Program) -> Option<&str> {
        match program {
            Program::Resume => &self.resume_program,
            Program::Suspend => &self.suspend_program,
            Program::ResumeFail => &self.resume_fail_program,
            Program::Reboot => &self.reboot_program,
        }
        .as_deref()
    }
}

/// How long a node may be idle before it is powered down. `Never` sorts above every span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IdleLimit {
    After(Duration),
    Never,
}

/// What a partition sets for its nodes, in place of the cluster's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PartitionPower {
    pub resume_timeout: Option<Duration>,
    pub suspend_timeout: Option<Duration>,
    pub suspend_time: Option<IdleLimit>,
    /// A node that has run one of its jobs powers down as soon as it is idle.
    pub down_on_idle: bool,
}

/// The nodes that idleness does not power down.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exemptions {
    pub nodes: Vec<ExemptNodes>,
    pub partitions: Vec<PartitionName>,
    pub states: Vec<ExemptState>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExemptNodes {
    pub nodes: Vec<NodeName>,
    /// Only so many of them, among those that are up and in service.
    pub count: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ExemptState {
    OnDemand,
    Down,
    Drained,
    Dynamic,
    Silent,
    Reserved,
    InMaintenance,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExemptionChange {
    Nodes(ListEdit, Vec<ExemptNodes>),
    Partitions(ListEdit, Vec<PartitionName>),
    States(ListEdit, Vec<ExemptState>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListEdit {
    Replace,
    Add,
    Remove,
}

/// What the cluster's and its partitions' settings come to for one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PowerPolicy {
    pub resume_timeout: Duration,
    pub suspend_timeout: Duration,
    pub suspend_time: IdleLimit,
    /// By its name or its partition, whatever its state.
    pub is_exempt: bool,
}

/// How the nodes differ from the cluster's settings.
#[derive(Clone, Debug, Default)]
pub struct PowerPolicies(BTreeMap<NodeName, (PartitionPower, bool)>);

impl PowerPolicies {
    pub fn new(config: &ClusterConfig) -> Self {
        let exemptions = &config.settings.power_saving.exemptions;
        let mut nodes: BTreeMap<NodeName, (PartitionPower, bool)> = BTreeMap::new();
        for partition in &config.partitions {
            let (given, exempts) = (partition.power, exemptions.partitions.contains(&partition.name));
            for name in partition.nodes.iter().filter(|_| exempts || given != PartitionPower::default()) {
                let (longest, is_exempt) = nodes.entry(name.clone()).or_default();
                longest.resume_timeout = longest.resume_timeout.max(given.resume_timeout);
                longest.suspend_timeout = longest.suspend_timeout.max(given.suspend_timeout);
                longest.suspend_time = longest.suspend_time.max(given.suspend_time);
                *is_exempt |= exempts;
            }
        }
        for name in exemptions.nodes.iter().filter(|set| set.count.is_none()).flat_map(|set| &set.nodes) {
            nodes.entry(name.clone()).or_default().1 = true;
        }
        Self(nodes)
    }

    pub fn of(&self, node: &NodeName, cluster: &PowerSaving) -> PowerPolicy {
        let (own, is_exempt) = self.0.get(node).copied().unwrap_or_default();
        PowerPolicy {
            resume_timeout: own.resume_timeout.unwrap_or(cluster.resume_timeout),
            suspend_timeout: own.suspend_timeout.unwrap_or(cluster.suspend_timeout),
            suspend_time: own.suspend_time.unwrap_or(cluster.suspend_time),
            is_exempt,
        }
    }
}

impl ClusterConfig {
    /// How long one of the site's power programs may run: the longest of all the timeouts.
    pub fn program_time_limit(&self) -> Duration {
        let cluster = &self.settings.power_saving;
        let own = self.partitions.iter().flat_map(|it| [it.power.resume_timeout, it.power.suspend_timeout]);
        own.flatten().fold(cluster.resume_timeout.max(cluster.suspend_timeout), Duration::max)
    }
}

/// Where a node stands between off and on, and what is to become of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cycle {
    pub stage: Stage,
    pub wish: Option<PowerWish>,
    /// From the request until the node is back.
    pub reboot: Option<Reboot>,
    /// What went wrong with the last program that was run for it.
    pub trouble: Option<String>,
}

/// Each time is when the site's program was called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// A pool's node is always at this stage: its `Power` tells of its machine.
    #[default]
    On,
    PoweringDown(Timestamp),
    Off,
    PoweringUp(Timestamp),
    Rebooting(Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PowerWish {
    Up,
    /// An administrator's.
    Down(Urgency),
    /// A partition's, for a node that has run one of its jobs.
    DownAfterUse,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reboot {
    pub note: Note,
    /// The node takes no new job meanwhile.
    pub asap: bool,
    pub then: Option<AfterReboot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AfterReboot {
    Resume,
    Down,
}

impl Cycle {
    pub fn is_to_power_down(&self) -> bool {
        matches!(self.wish, Some(PowerWish::Down(_) | PowerWish::DownAfterUse))
    }

    /// It takes no new job, so that it can power down or reboot.
    pub fn is_emptying(&self) -> bool {
        matches!(self.wish, Some(PowerWish::Down(Urgency::AfterJobs | Urgency::Now)))
            || self.reboot.as_ref().is_some_and(|reboot| reboot.asap)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Program {
    Resume,
    Suspend,
    ResumeFail,
    Reboot,
}

/// A run of one of the site's programs. It is stored until the program is known to have started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramCall {
    pub serial: u64,
    /// With the serial, this names the call even in a cluster that was restored from a backup.
    pub at: Timestamp,
    pub program: Program,
    /// In the cluster's order.
    pub nodes: Vec<NodeName>,
}

impl Program {
    /// The one argument that it gets for these nodes.
    pub fn argument(self, nodes: &[NodeName]) -> String {
        match self {
            Self::Reboot => nodes.iter().map(NodeName::as_str).collect::<Vec<_>>().join(","),
            _ => hostlist::compress(nodes),
        }
    }
}
