//! Preemption: which jobs give way to which, and what is recorded when one does.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::accounting::{PreemptMode, Qos};
use crate::{JobId, Partition, PartitionName, Share, TimeLimit, Timestamp};

/// The cluster's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preemption {
    /// `None` turns preemption off.
    pub by: Option<PreemptBy>,
    /// For the jobs of a partition or QOS that names no mode.
    pub mode: PreemptMode,
    /// In every QOS, a job may displace one of lower priority.
    pub within: bool,
    /// No job displaces one whose priority is as high as its own.
    pub needs_priority: bool,
    /// How long a job runs before it may be cancelled or requeued.
    pub exempt_time: Duration,
    /// Jobs of at least this priority are left alone.
    pub min_exempt_priority: Option<u32>,
    /// Jobs are displaced for their licences too.
    pub reclaim_licenses: bool,
    /// A victim gets the warning signal that it asked for.
    pub send_user_signal: bool,
    /// The victims are those that started last, and not those that rank lowest.
    pub youngest_first: bool,
    /// Between SIGTSTP and SIGSTOP.
    pub suspend_grace_time: Duration,
}

impl Default for Preemption {
    fn default() -> Self {
        Self {
            by: None,
            mode: PreemptMode::Off,
            within: false,
            needs_priority: false,
            exempt_time: Duration::ZERO,
            min_exempt_priority: None,
            reclaim_licenses: false,
            send_user_signal: false,
            youngest_first: false,
            suspend_grace_time: Duration::from_secs(2),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PreemptBy {
    /// A job may displace those of partitions in lower tiers.
    Partition,
    /// A job may displace those of the QOS that its own names.
    Qos,
}

/// What becomes of a partition's jobs, where preemption goes by partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PartitionPreemption {
    /// `None` follows the cluster's setting.
    pub mode: Option<PreemptMode>,
    /// Between the warning and the end, for a job that is cancelled or requeued.
    pub grace_time: Duration,
}

/// How the jobs of one partition and QOS give way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub mode: PreemptMode,
    pub grace_time: Duration,
    pub exempt_time: Duration,
}

impl Preemption {
    /// `general` is the partition's QOS, and `own` the job's.
    pub fn terms(&self, partition: &Partition, general: Option<&Qos>, own: Option<&Qos>) -> Terms {
        let (mode, grace_time) = match self.by {
            None => (Some(PreemptMode::Off), Duration::ZERO),
            Some(PreemptBy::Partition) => (partition.preemption.mode, partition.preemption.grace_time),
            Some(PreemptBy::Qos) => own.map(|qos| (qos.preempt_mode, qos.grace_time)).unwrap_or_default(),
        };
        let overrides = own.is_some_and(|qos| qos.flags.contains(&crate::accounting::QosFlag::OverPartQos));
        let order = if overrides { [own, general] } else { [general, own] };
        let exempt_time = order.into_iter().flatten().find_map(|qos| qos.preempt_exempt_time);
        Terms {
            mode: mode.unwrap_or(self.mode),
            grace_time,
            exempt_time: exempt_time.unwrap_or(self.exempt_time),
        }
    }
}

/// A run has been chosen to give way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preempted {
    pub by: JobId,
    pub at: Timestamp,
    pub mode: PreemptMode,
    /// When it is ended, or for `Suspend`, stopped outright. `None` if it has been stopped.
    pub grace_ends: Option<Timestamp>,
}

impl Preempted {
    /// When the run ends, unless it is only suspended.
    pub fn ends(&self) -> Option<Timestamp> {
        self.grace_ends.filter(|_| self.mode != PreemptMode::Suspend)
    }
}

impl crate::Run {
    /// Whether preemption has given its CPUs to another job, and it has not yet had them back.
    pub fn has_yielded(&self) -> bool {
        self.preempted.as_ref().is_some_and(|it| it.mode == PreemptMode::Suspend)
    }
}

/// What is kept for a waiting job while its victims end, so that no other job takes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lien {
    pub partition: PartitionName,
    pub qos: crate::QosName,
    pub shares: Vec<Share>,
    pub exclusive: bool,
    pub time_limit: TimeLimit,
    /// With those that were leaving anyway, and those that are suspended.
    pub victims: Vec<JobId>,
    /// When the last victim's grace ends.
    pub due: Timestamp,
}
