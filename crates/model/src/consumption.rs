//! What associations and qualities of service have used, less its decay.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::accounting::{Association, AssociationKey};
use crate::{QosName, Real, Timestamp, Tres, TresCounts};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Consumer {
    /// With all beneath it.
    Association(AssociationKey),
    Qos(QosName),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consumption {
    /// Billing times seconds, which fair share goes by.
    pub raw: Real,
    pub tres_seconds: BTreeMap<Tres, Real>,
    pub wall_seconds: Real,
}

impl Consumption {
    /// Takes away if `times` is negative, but never below nothing.
    pub fn add(&mut self, other: &Self, times: f64) {
        let add = |sum: &mut Real, more: &Real| sum.0 = (sum.0 + more.0 * times).max(0.0);
        add(&mut self.raw, &other.raw);
        add(&mut self.wall_seconds, &other.wall_seconds);
        for (tres, seconds) in &other.tres_seconds {
            add(self.tres_seconds.entry(tres.clone()).or_default(), seconds);
        }
    }

    /// Whether less than a thousandth of a second is left of everything.
    pub fn is_negligible(&self) -> bool {
        [self.raw, self.wall_seconds].iter().chain(self.tres_seconds.values()).all(|amount| amount.0 < 1e-3)
    }
}

/// An association's fair-share factors that were higher than any since, each with when it last held.
/// Oldest, and so highest, first.
pub type SharePeaks = Vec<(Timestamp, Real)>;

/// An association's share of the cluster, beside what it has used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShareView {
    pub association: Arc<Association>,
    /// Among its siblings under Fair Tree, and else of the whole cluster.
    pub normal_shares: Real,
    /// Its part of all usage.
    pub normal_usage: Real,
    pub effective_usage: Real,
    /// Under Fair Tree, only a user's has one.
    pub fair_share: Option<Real>,
    /// Its shares over its usage, which Fair Tree ranks siblings by.
    pub level: Option<Real>,
    pub used: Arc<Consumption>,
    /// What the running jobs beneath it hold, times the minutes that they have left.
    pub run_minutes: TresCounts,
}
