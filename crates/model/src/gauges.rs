//! The account tree's records, each beside what is in use of its limits.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::accounting::{CountLimits, JobLimits, Qos, User};
use crate::{AccountName, Holder, QosName, Real, ShareView, Sight, TresCounts, UserName};

/// An empty set picks every record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GaugeQuery {
    pub kinds: BTreeSet<GaugeKind>,
    pub users: BTreeSet<UserName>,
    pub accounts: BTreeSet<AccountName>,
    pub qos: BTreeSet<QosName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GaugeKind {
    Users,
    Associations,
    Qos,
}

impl GaugeQuery {
    pub fn wants(&self, kind: GaugeKind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gauge {
    User(Arc<User>),
    Association(Box<AssociationGauge>),
    Qos(Arc<Qos>, Box<Reading>),
    /// An account or a user that has jobs under the last QOS before it.
    Member(Holder, Box<Reading>),
}

impl Gauge {
    pub fn is_seen_by(&self, sight: &Sight) -> bool {
        match self {
            Self::User(user) => sight.sees_user(&user.name),
            Self::Association(gauge) => {
                let key = &gauge.share.association.key;
                sight.sees_association(key) && sight.sees_usage(Some(&key.account), key.user.as_ref())
            }
            Self::Member(Holder::QosUser(_, user), _) => sight.sees_usage(None, Some(user)),
            Self::Member(Holder::QosAccount(_, account), _) => sight.sees_usage(Some(account), None),
            Self::Qos(..) | Self::Member(..) => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AssociationGauge {
    pub share: ShareView,
    /// Its own and its siblings' together.
    pub level_shares: u64,
    pub parent_id: Option<u32>,
    /// From beneath the root down to its own.
    pub accounts: Vec<AccountName>,
    pub is_default: bool,
    /// This and the limits are with what it inherits.
    pub priority: u32,
    pub each: CountLimits,
    pub per_job: JobLimits,
    pub reading: Reading,
}

/// What a set of jobs has in use, and has used. Jobs are counted only while limits are enforced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub running: u64,
    pub accruing: u64,
    pub submitted: u64,
    pub held: TresCounts,
    pub run_minutes: TresCounts,
    pub used_minutes: TresCounts,
    pub wall_minutes: Real,
    /// Billing times seconds.
    pub raw: Real,
}
