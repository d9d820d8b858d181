//! What an administrator, or a cluster file, asks of a reservation.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Extent, ReservationFlag};
use crate::{License, ListEdit, NodeName, ReservationName, Timestamp};

/// How long a reservation of no set length lasts.
pub const ENDLESS_RESERVATION: Duration = Duration::from_secs(365 * 24 * 3600);
pub const USUAL_PURGE_TIME: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReservationOrder {
    /// With no name, one is made up.
    Create(Option<ReservationName>, Box<ReservationChange>),
    Update(ReservationName, Box<ReservationChange>),
    /// Moves it on to its next occurrence.
    Skip(ReservationName),
    Delete(ReservationName),
}

/// Either all of the items replace a list, or each is added or removed. With none, the list is emptied.
pub type ListChange<T> = Vec<(ListEdit, T)>;

/// Whatever is `None` or empty stays as it is.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReservationChange {
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub duration: Option<(ListEdit, Duration)>,
    /// Removing a name from a list that admits nobody by name denies it.
    pub users: Option<ListChange<String>>,
    pub groups: Option<ListChange<String>>,
    pub accounts: Option<ListChange<String>>,
    pub nodes: Option<ListChange<NodeName>>,
    pub extent: Extent,
    pub clears_features: bool,
    pub licenses: Option<Vec<License>>,
    pub set: BTreeSet<ReservationFlag>,
    pub cleared: BTreeSet<ReservationFlag>,
    pub purge_after: Option<Duration>,
    /// Zero is none.
    pub max_start_delay: Option<Duration>,
    pub comment: Option<String>,
}

/// One that a cluster file has. Its start is by the controller's clock, so `change` has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredReservation {
    pub start: WallTime,
    pub change: ReservationChange,
}

/// A date and a time of day in no zone, as the seconds that it would be in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WallTime(i64);

impl WallTime {
    pub fn new(time: jiff::civil::DateTime) -> Option<Self> {
        Some(Self(Offset::UTC.to_timestamp(time).ok()?.as_second()))
    }

    pub fn civil(self) -> Option<jiff::civil::DateTime> {
        Some(Offset::UTC.to_datetime(jiff::Timestamp::from_second(self.0).ok()?))
    }

    pub fn within(self, zone: &TimeZone) -> Option<Timestamp> {
        Some(Timestamp(zone.to_timestamp(self.civil()?).ok()?.as_millisecond()))
    }
}
