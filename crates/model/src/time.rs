//! Instants and time limits.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const MAX: Self = Self(i64::MAX);

    pub fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    /// The time since `earlier`, or zero if that is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

fn millis(span: Duration) -> i64 {
    i64::try_from(span.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }
}

/// From one instant up to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Period {
    pub fn up_to(until: Timestamp) -> Self {
        Self { since: Timestamp(i64::MIN), until }
    }

    /// The calendar month, by UTC, that holds an instant.
    pub fn month_of(instant: Timestamp) -> Self {
        let bounds = || {
            let utc = jiff::tz::Offset::UTC;
            let first =
                utc.to_datetime(jiff::Timestamp::from_millisecond(instant.0)?).date().first_of_month();
            let start = |day: jiff::civil::Date| {
                utc.to_timestamp(day.into()).map(|at| Timestamp(at.as_millisecond()))
            };
            Ok::<_, jiff::Error>(Self {
                since: start(first)?,
                until: start(first.last_of_month().tomorrow()?)?,
            })
        };
        bounds().unwrap_or(Self::up_to(Timestamp::MAX))
    }

    pub fn contains(self, instant: Timestamp) -> bool {
        self.since <= instant && instant < self.until
    }

    pub fn meets(self, other: Self) -> bool {
        self.since < other.until && other.since < self.until
    }

    pub fn overlap(self, other: Self) -> Duration {
        self.until.min(other.until).since(self.since.max(other.since))
    }
}

/// How long a job may run. `Unlimited` sorts above every finite limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TimeLimit {
    Minutes(u32),
    Unlimited,
}

impl TimeLimit {
    pub fn duration(self) -> Option<Duration> {
        match self {
            Self::Minutes(minutes) => Some(Duration::from_secs(u64::from(minutes) * 60)),
            Self::Unlimited => None,
        }
    }
}
