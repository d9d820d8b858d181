//! The history beyond jobs. The engine writes it and, but for what is still going on, never reads it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::accounting::{Account, Association, Qos, User};
use crate::{
    AccountName, Chargee, NodeName, Period, Timestamp, TresCounts, Uid, UsageSums, UserName, is_default,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Annal {
    Capacity(Capacity),
    Outage(Outage),
    Reservation(ReservationRecord),
    Transaction(Transaction),
    /// One hour's. It outlasts the records that it was made from.
    Usage(Period, Box<UsageSums>),
}

/// A row is found by these bytes, so a released key never gains a field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AnnalKey {
    Capacity(Timestamp),
    Outage(NodeName, Timestamp),
    /// Its id and its start.
    Reservation(u32, Timestamp),
    Transaction(Timestamp, u64),
    Usage(Timestamp),
}

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AnnalKind {
    Capacity = 1,
    Outage = 2,
    Reservation = 3,
    Transaction = 4,
    Usage = 5,
}

impl Annal {
    pub fn key(&self) -> AnnalKey {
        match self {
            Self::Capacity(it) => AnnalKey::Capacity(it.period.since),
            Self::Outage(it) => AnnalKey::Outage(it.node.clone(), it.period.since),
            Self::Reservation(it) => AnnalKey::Reservation(it.id, it.period.since),
            Self::Transaction(it) => AnnalKey::Transaction(it.at, it.id),
            Self::Usage(hour, _) => AnnalKey::Usage(hour.since),
        }
    }

    pub fn kind(&self) -> AnnalKind {
        match self {
            Self::Capacity(_) => AnnalKind::Capacity,
            Self::Outage(_) => AnnalKind::Outage,
            Self::Reservation(_) => AnnalKind::Reservation,
            Self::Transaction(_) => AnnalKind::Transaction,
            Self::Usage(..) => AnnalKind::Usage,
        }
    }

    /// It lasts until `Timestamp::MAX` while its end is not known.
    pub fn period(&self) -> Period {
        match self {
            Self::Capacity(Capacity { period, .. })
            | Self::Outage(Outage { period, .. })
            | Self::Reservation(ReservationRecord { period, .. })
            | Self::Usage(period, _) => *period,
            Self::Transaction(it) => Period { since: it.at, until: it.at },
        }
    }
}

/// What the cluster had, whether in service or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub period: Period,
    /// A host list.
    pub nodes: Arc<str>,
    pub tres: TresCounts,
}

/// A time in which a node could run no job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    pub period: Period,
    pub node: NodeName,
    pub state: OutageState,
    /// Empty if it was only powered down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// `None` if Drover decided it.
    pub by: Option<Uid>,
    pub tres: TresCounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutageState {
    pub is_down: bool,
    pub is_drained: bool,
    pub is_powered_down: bool,
    pub is_rebooting: bool,
    pub is_cloud: bool,
    pub is_future: bool,
}

/// One occurrence of a reservation. One that changes while it is active ends its record and starts another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservationRecord {
    pub id: u32,
    pub name: String,
    pub period: Period,
    pub nodes: Vec<NodeName>,
    /// Its CPUs, generic resources and licences.
    pub tres: TresCounts,
    /// As `scontrol` names them, such as `MAINT`.
    pub flags: Vec<String>,
    /// The ids of those that it admits by name.
    pub associations: Vec<u32>,
    /// Who shares the time that it is idle.
    pub holders: Vec<Chargee>,
    pub counts_as: ReservedTime,
}

/// What a reservation's time is in the cluster's utilization.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReservedTime {
    Allocated,
    /// It is for maintenance.
    PlannedDown,
    /// Other jobs may be running in it, so only jobs count.
    Nothing,
}

/// One change to one record of the accounts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    pub id: u64,
    pub at: Timestamp,
    pub actor: Uid,
    pub edit: Edit,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    Account(Revision<Arc<Account>>),
    User(Revision<Arc<User>>),
    Association(Revision<Arc<Association>>),
    Qos(Revision<Arc<Qos>>),
    Coordinator { user: UserName, account: AccountName, is_added: bool },
    Wckey { user: UserName, wckey: String, is_added: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Revision<T> {
    Added(T),
    Modified { before: T, after: T },
    Removed(T),
}

impl<T> Revision<T> {
    /// As it was last known.
    pub fn record(&self) -> &T {
        let (Self::Added(record) | Self::Modified { after: record, .. } | Self::Removed(record)) = self;
        record
    }
}

impl Edit {
    /// The account and the user that it is about.
    pub fn concerns(&self) -> (Option<&AccountName>, Option<&UserName>) {
        match self {
            Self::Account(it) => (Some(&it.record().name), None),
            Self::User(it) => (None, Some(&it.record().name)),
            Self::Association(it) => (Some(&it.record().key.account), it.record().key.user.as_ref()),
            Self::Qos(_) => (None, None),
            Self::Coordinator { user, account, .. } => (Some(account), Some(user)),
            Self::Wckey { user, .. } => (None, Some(user)),
        }
    }
}

/// Those of one kind that had begun by the period's end, and had not ended before its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AnnalQuery {
    pub kind: AnnalKind,
    pub period: Period,
}
