//! Amounts.

use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// A fraction or factor that can be compared and stored.
pub type Real = ordered_float::OrderedFloat<f64>;

/// Memory or disk in mebibytes. Arithmetic saturates, so no request can overflow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MiB(pub u64);

impl MiB {
    pub const ZERO: Self = Self(0);

    pub fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }

    pub fn bytes(self) -> u64 {
        self.0.saturating_mul(1 << 20)
    }
}

impl Add for MiB {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for MiB {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for MiB {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl std::fmt::Display for MiB {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            amount if amount > 0 && amount % 1024 == 0 => write!(f, "{} GiB", amount / 1024),
            amount => write!(f, "{amount} MiB"),
        }
    }
}
