//! How long the history is kept, and what is written to an archive before it goes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Period, Timestamp};

/// A part of the history, in the order in which the parts are purged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Records {
    Events,
    Reservations,
    Transactions,
    Steps,
    Jobs,
    Usage,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retention {
    /// What is not here is kept for ever.
    pub purge_after: BTreeMap<Records, Age>,
    pub archived: BTreeSet<Records>,
    /// `None` is one in the cluster's folder.
    pub folder: Option<String>,
}

impl Retention {
    /// What ended before its part's time here is due to go.
    pub fn cutoffs(&self, now: Timestamp) -> BTreeMap<Records, Timestamp> {
        let mut cutoffs =
            BTreeMap::from_iter(self.purge_after.iter().map(|(part, age)| (*part, age.cutoff(now))));
        // Steps go with their job, so they need a turn of their own if only they are archived.
        if self.archived.contains(&Records::Steps)
            && !self.archived.contains(&Records::Jobs)
            && let Some(&jobs) = cutoffs.get(&Records::Jobs)
        {
            let steps = cutoffs.entry(Records::Steps).or_insert(jobs);
            *steps = jobs.max(*steps);
        }
        cutoffs
    }

    /// With what an administrator has asked for this once.
    pub fn overlaid(mut self, asked: Self) -> Self {
        self.purge_after.extend(asked.purge_after);
        self.archived.extend(asked.archived);
        Self { folder: asked.folder.or(self.folder), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Age {
    Hours(u16),
    Days(u16),
    Months(u16),
}

impl Age {
    /// So long before the start of the present hour, day or month, by UTC.
    pub fn cutoff(self, now: Timestamp) -> Timestamp {
        const HOUR: i64 = 3_600_000;
        let back = |count: u16, unit: i64| Timestamp((now.0.div_euclid(unit) - i64::from(count)) * unit);
        match self {
            Self::Hours(hours) => back(hours, HOUR),
            Self::Days(days) => back(days, 24 * HOUR),
            Self::Months(months) => (0..months).fold(Period::month_of(now).since, |start, _| {
                Period::month_of(start - Duration::from_millis(1)).since
            }),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArchiveOrder {
    /// Purges now, by the cluster's settings and these over them.
    Dump(Retention),
    /// The absolute path of an archive on the controller's host.
    Load(String),
    /// Sums the usage of each whole hour up to then, so that reports need not read its jobs.
    Sum(Timestamp),
}

/// Records that have left the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purged {
    pub records: Records,
    pub count: u64,
    /// Where they were written first.
    pub file: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_counts_back_from_the_start_of_its_unit() {
        let at = |text: &str| Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_millisecond());
        let now = at("2024-03-31T05:45:10Z");
        assert_eq!(Age::Hours(12).cutoff(now), at("2024-03-30T17:00:00Z"));
        assert_eq!(Age::Days(31).cutoff(now), at("2024-02-29T00:00:00Z"));
        assert_eq!(Age::Months(3).cutoff(now), at("2023-12-01T00:00:00Z"));
        assert!(Age::Months(u16::MAX).cutoff(now) < Timestamp(0));
    }
}
