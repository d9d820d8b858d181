//! How the cluster's time was spent. Every amount is a count of a resource times seconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    AccountName, Gid, JobFilter, Period, QosName, ReservationRecord, Timestamp, Tres, TresCounts, UserName,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Utilization {
    /// The most that the cluster had at once, as plain counts.
    pub size: TresCounts,
    /// All that the cluster had.
    pub reported: TresCounts,
    pub allocated: TresCounts,
    pub down: TresCounts,
    /// Powered down, or reserved for maintenance.
    pub planned_down: TresCounts,
    /// Free, while eligible jobs waited for as much.
    pub planned: TresCounts,
    /// What eligible jobs waited for beyond that.
    pub overcommitted: TresCounts,
}

impl Utilization {
    pub fn idle(&self, tres: &Tres) -> u64 {
        let spent = [&self.allocated, &self.down, &self.planned_down, &self.planned];
        spent.into_iter().fold(self.reported.of(tres), |left, part| left.saturating_sub(part.of(tres)))
    }
}

/// Whom time is put down to. A reservation's idle time may be an account's, with no user.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Chargee {
    pub account: AccountName,
    pub user: Option<UserName>,
    pub qos: QosName,
    pub wckey: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsageSums {
    pub cluster: Utilization,
    pub charges: BTreeMap<Chargee, TresCounts>,
    /// What jobs held in reservations, by the id and start of each one's record.
    pub reserved: BTreeMap<(u32, Timestamp), TresCounts>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageQuery {
    pub period: Period,
    pub subject: UsageSubject,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UsageSubject {
    Cluster,
    /// With the cluster's line, and the accounts above each chargee.
    Charges,
    /// The whole of each that was active at some time in the period.
    Reservations,
    /// With the accounts above each job's.
    JobSizes(Box<SizeQuery>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SizeQuery {
    pub filter: JobFilter,
    /// Empty admits any.
    pub groups: Vec<Gid>,
    /// What is summed. A job's size is always its CPUs.
    pub tres: Tres,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UsageLine {
    Cluster(Box<Utilization>),
    Account {
        name: AccountName,
        /// `None` at the root. One that the tree does not have hangs from the root.
        parent: Option<AccountName>,
        /// The caller is shown all the usage beneath it.
        is_whole: bool,
    },
    Charge(Chargee, TresCounts),
    /// With what its jobs held.
    Reservation(Box<ReservationRecord>, TresCounts),
    Size(SizeClass, SizeSums),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SizeClass {
    pub account: AccountName,
    pub wckey: Option<String>,
    pub cpus: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SizeSums {
    pub jobs: u64,
    pub used: u64,
}
