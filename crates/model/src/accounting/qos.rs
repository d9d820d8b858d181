//! Qualities of service.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CountLimits, GroupLimits, JobLimits};
use crate::{QosName, Real, TresCounts, is_default};

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Qos {
    /// Never reused.
    pub id: u32,
    pub name: QosName,
    pub description: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flags: BTreeSet<QosFlag>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: GroupLimits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub per_user: CountLimits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub per_account: CountLimits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub per_job: JobLimits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_tres: TresCounts,
    /// Those whose jobs its own may displace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preempts: BTreeSet<QosName>,
    /// Its jobs may displace its own of lower priority.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preempts_within: bool,
    /// What becomes of its jobs when they are displaced. `None` follows the cluster's setting.
    pub preempt_mode: Option<PreemptMode>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace_time: Duration,
    /// How long its jobs run before they may be displaced. `None` follows the cluster's setting.
    pub preempt_exempt_time: Option<Duration>,
    /// Scales what its jobs are charged.
    pub usage_factor: Real,
    /// Scales the association's limits on resources.
    pub limit_factor: Option<Real>,
    /// Its jobs wait while their association's share of all usage is above this.
    pub usage_threshold: Option<Real>,
}

impl Qos {
    /// One that sets nothing.
    pub fn new(id: u32, name: QosName) -> Self {
        let (flags, group, per_user, per_account, per_job, min_tres, preempts) = Default::default();
        Self {
            id,
            description: name.to_string(),
            name,
            priority: 0,
            flags,
            group,
            per_user,
            per_account,
            per_job,
            min_tres,
            preempts,
            preempts_within: false,
            preempt_mode: None,
            grace_time: Duration::ZERO,
            preempt_exempt_time: None,
            usage_factor: 1.0.into(),
            limit_factor: None,
            usage_threshold: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum QosFlag {
    DenyOnLimit,
    EnforceUsageThreshold,
    NoDecay,
    NoReserve,
    OverPartQos,
    PartitionMaxNodes,
    PartitionMinNodes,
    PartitionTimeLimit,
    Relative,
    RequiresReservation,
    UsageFactorSafe,
}

/// What becomes of a job that another displaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PreemptMode {
    /// None may displace it.
    #[default]
    Off,
    Cancel,
    Requeue,
    Suspend,
}
