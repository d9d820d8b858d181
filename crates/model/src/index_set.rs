//! Sets of small numbers, kept as ranges: array indexes, CPUs, devices and ranks.

use std::fmt;
use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndexSet(RangeInclusiveSet<u32>);

impl IndexSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many numbers the set holds, at most `u32::MAX`.
    pub fn len(&self) -> u32 {
        let sizes = self.ranges().map(|range| (range.end() - range.start()).saturating_add(1));
        sizes.fold(0, u32::saturating_add)
    }

    pub fn first(&self) -> Option<u32> {
        self.0.first().map(|range| *range.start())
    }

    pub fn last(&self) -> Option<u32> {
        self.0.last().map(|range| *range.end())
    }

    pub fn contains(&self, index: u32) -> bool {
        self.0.contains(&index)
    }

    pub fn insert(&mut self, index: u32) {
        self.0.insert(index..=index);
    }

    /// Adds a range; a backward one adds nothing.
    pub fn insert_range(&mut self, range: RangeInclusive<u32>) {
        if !range.is_empty() {
            self.0.insert(range);
        }
    }

    pub fn remove(&mut self, index: u32) {
        self.0.remove(index..=index);
    }

    pub fn insert_all(&mut self, other: &Self) {
        self.0.extend(other.ranges());
    }

    pub fn remove_all(&mut self, other: &Self) {
        other.ranges().for_each(|range| self.0.remove(range));
    }

    /// The `count` smallest numbers, or all if there are fewer.
    pub fn lowest(&self, mut count: u32) -> Self {
        let part = |range: RangeInclusive<u32>| {
            let last = range.start().saturating_add(count.checked_sub(1)?).min(*range.end());
            count -= last - range.start() + 1;
            Some(*range.start()..=last)
        };
        self.ranges().map_while(part).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0).collect())
    }

    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u32>> + '_ {
        self.0.iter().cloned()
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.ranges().flatten()
    }
}

impl FromIterator<u32> for IndexSet {
    fn from_iter<I: IntoIterator<Item = u32>>(indexes: I) -> Self {
        indexes.into_iter().map(|index| index..=index).collect()
    }
}

impl FromIterator<RangeInclusive<u32>> for IndexSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u32>>>(ranges: I) -> Self {
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.insert_range(range));
        set
    }
}

/// Such as `1,4-6,9`.
impl fmt::Display for IndexSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, range) in self.ranges().enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { "," }, range.start())?;
            if range.start() != range.end() {
                write!(f, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

impl Serialize for IndexSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|range| (range.start(), range.end())))
    }
}

impl<'de> Deserialize<'de> for IndexSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = Vec::<(u32, u32)>::deserialize(deserializer)?;
        Ok(pairs.into_iter().map(|(first, last)| first..=last).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_merge_and_removal_splits() {
        let mut set: IndexSet = [9, 1, 4, 5, 6].into_iter().collect();
        assert_eq!((set.to_string(), set.len()), ("1,4-6,9".into(), 5));
        set.remove(5);
        assert_eq!(set.to_string(), "1,4,6,9");
    }

    #[test]
    fn the_extremes_do_not_overflow() {
        let mut set: IndexSet = [0..=u32::MAX].into_iter().collect();
        assert_eq!(set.len(), u32::MAX);
        set.remove(0);
        set.remove(u32::MAX);
        assert_eq!((set.first(), set.last()), (Some(1), Some(u32::MAX - 1)));
    }
}
