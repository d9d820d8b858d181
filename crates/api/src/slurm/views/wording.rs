//! How these records say that something is not there.

use drover_model::{TimeLimit, Timestamp};

use crate::shape::{Fields, Number, Record};

pub(super) trait Wording<'a, T: 'a> {
    /// Text that is not set when it is empty, so that `+complex` makes it null.
    fn text<S: ToString>(&mut self, path: &'static str, about: &str, get: impl FnOnce(&'a T) -> S);

    /// Text for something that Drover does not have.
    fn no_text(&mut self, path: &'static str);

    /// An instant, which is 0 where there is none.
    fn time(&mut self, path: &'static str, about: &str, get: impl FnOnce(&'a T) -> Option<Timestamp>);
}

impl<'a, T> Wording<'a, T> for Fields<'a, '_, T> {
    fn text<S: ToString>(&mut self, path: &'static str, about: &str, get: impl FnOnce(&'a T) -> S) {
        self.maybe(path, about, |it| Some(get(it).to_string()).filter(|text| !text.is_empty()));
    }

    fn no_text(&mut self, path: &'static str) {
        self.maybe(path, "Not used", |_| None::<String>);
    }

    fn time(&mut self, path: &'static str, about: &str, get: impl FnOnce(&'a T) -> Option<Timestamp>) {
        self.put(path, about, |it| Number::Set(get(it).unwrap_or_default()));
    }
}

pub(super) const UNSET: Number<u32> = Number::Unset;
pub(super) const ZERO: Number<u32> = Number::Set(0);

pub(super) fn minutes(limit: TimeLimit) -> Number<u32> {
    match limit {
        TimeLimit::Minutes(minutes) => Number::Set(minutes),
        TimeLimit::Unlimited => Number::Infinite,
    }
}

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
