//! Questions about the fleet, its instances and what they cost, and the shapes of their answers.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    BudgetView, CloudError, Cost, InstanceId, InstanceRecord, LaunchKey, Listing, MachineName, MachineView,
    Money, NodeName, Period, PoolName, Setback, Sighting, Supply, Timestamp,
};

/// Instances, live or ended, that match every part that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstanceQuery {
    /// Those that had not ended by then.
    pub since: Option<Timestamp>,
    /// Those that had been asked for by then.
    pub until: Option<Timestamp>,
    pub nodes: Vec<NodeName>,
    pub ids: Vec<InstanceId>,
    /// Of those that have ended, only this many: the latest to be launched.
    pub latest: Option<u32>,
}

impl InstanceQuery {
    /// Whether it matches everything but `latest`.
    pub fn admits(&self, InstanceRecord { instance, ended, .. }: &InstanceRecord) -> bool {
        self.since.zip(*ended).is_none_or(|(since, ended)| ended >= since)
            && self.until.is_none_or(|until| instance.requested <= until)
            && (self.nodes.is_empty() || self.nodes.contains(&instance.key.node))
            && (self.ids.is_empty() || instance.id.as_ref().is_some_and(|id| self.ids.contains(id)))
    }
}

/// The instances' bills within a period, and what they went on. What is not for jobs or booting is idle time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CostReport {
    /// It ends no later than the report was made.
    pub period: Period,
    pub instances: u64,
    /// Those among them that have no price.
    pub unpriced: u64,
    /// How long they existed, between them.
    pub time: Duration,
    pub total: Cost,
    pub boot: Cost,
    pub jobs: Cost,
    /// An instance with no price was ready at some time, so idle time may have cost more than is known.
    pub is_idle_partial: bool,
    /// Each of these adds up to `jobs`, and has the dearest first.
    pub users: Vec<CostLine>,
    pub accounts: Vec<CostLine>,
    pub partitions: Vec<CostLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CostLine {
    /// `None` for all the rest of a list that is too long.
    pub name: Option<String>,
    /// Each attempt of a job counts as one.
    pub runs: u64,
    pub cost: Cost,
}

/// How the cloud's part of the cluster stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FleetView {
    pub pools: Vec<PoolView>,
    /// On instances, so far this month.
    pub spent: Cost,
    /// For an hour of the instances that exist.
    pub hourly: Cost,
    pub budgets: Vec<BudgetView>,
    /// Instances that carry the cluster's tag and back no node. They are being ended.
    pub strays: Vec<Sighting>,
    /// The last failure of each kind of call, until one of that kind succeeds.
    pub troubles: Vec<Trouble>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolView {
    pub name: PoolName,
    pub machines: Vec<MachineView>,
    /// Each kind of launch with its hourly price, in the order in which they are tried.
    pub supplies: Vec<(Supply, Option<Money>)>,
    /// Refusals that no success has followed, oldest first. Some may be past their `retry_at`.
    pub setbacks: Vec<Setback>,
    /// Likewise, the last boot that failed.
    pub boot_failure: Option<BootFailure>,
    /// By machine type. The local cloud has none.
    pub listings: BTreeMap<MachineName, Listing>,
}

/// A pool launches nothing for a while after one of its machines fails to boot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootFailure {
    pub key: LaunchKey,
    pub cause: String,
    pub at: Timestamp,
    pub retry_at: Timestamp,
    /// How many pauses in a row.
    pub tries: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    pub call: CloudCall,
    pub error: CloudError,
    /// When such calls began to fail.
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CloudCall {
    /// One that was throttled or whose outcome is unknown, and that will be repeated.
    Launch,
    List,
    Terminate,
    RemoveGroup,
}
