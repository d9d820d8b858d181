//! How these records say that something is not there.

use crate::shape::{Fields, Number, Record};

pub(super) const UNSET: Number<u32> = Number::Unset;
pub(super) const ZERO: Number<u32> = Number::Set(0);

/// Those of `all` that `has`, in the order of `all`.
pub(super) fn among(all: &[&'static str], has: impl Fn(&str) -> bool) -> Vec<&'static str> {
    all.iter().copied().filter(|word| has(word)).collect()
}

/// An object that Slurm keeps for old clients, with nothing in it.
pub(super) struct Hollow;

impl Record for Hollow {
    const NAME: &'static str = "removed_object";

    fn fields(_: &mut Fields<Self>) {}
}
