//! The first job of each group of the queue. They are kept by partition, so that a walk can leave one out at no cost.

use std::iter::Peekable;
use std::ops::Bound;
use std::sync::Arc;

use drover_model::PartitionName;
use imbl::OrdMap;
use imbl::shared_ptr::DefaultSharedPtr;

use crate::space::Footprint;
use crate::{Demand, Rank};

/// What a group asks for.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub demand: Arc<Demand>,
    pub footprint: Footprint,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PartitionHeads {
    pub ranked: OrdMap<Rank, Head>,
    /// With the number of groups that have each.
    pub footprints: OrdMap<Footprint, u32>,
}

impl PartitionHeads {
    /// A group has another first job. `None` is before it has any, or after.
    pub fn shift(&mut self, head: &Head, from: Option<Rank>, to: Option<Rank>) {
        match from {
            Some(from) => drop(self.ranked.remove(&from)),
            None => *self.footprints.entry(head.footprint).or_default() += 1,
        }
        match to {
            Some(to) => drop(self.ranked.insert(to, head.clone())),
            None if self.footprints[&head.footprint] == 1 => drop(self.footprints.remove(&head.footprint)),
            None => self.footprints[&head.footprint] -= 1,
        }
    }
}

type Ranked<'a> = Peekable<imbl::ordmap::RangedIter<'a, Rank, Head, DefaultSharedPtr>>;

/// The heads of several partitions, in order.
pub(crate) struct Heads<'a> {
    lines: Vec<(&'a PartitionName, Ranked<'a>)>,
    /// The line that is being read, and the first of any other.
    current: usize,
    rival: Option<Rank>,
}

impl<'a> Heads<'a> {
    pub fn new(
        lines: impl Iterator<Item = (&'a PartitionName, &'a PartitionHeads)>,
        from: Bound<Rank>,
    ) -> Self {
        let lines =
            lines.map(|(name, heads)| (name, heads.ranked.range((from, Bound::Unbounded)).peekable()));
        Self { lines: lines.collect(), current: 0, rival: None }
    }

    /// Turns to the partition of the next head.
    pub fn next_partition(&mut self) -> Option<&'a PartitionName> {
        self.lines.retain_mut(|(_, heads)| heads.peek().is_some());
        let (mut first, mut second) = (None, None);
        for (position, (_, heads)) in self.lines.iter_mut().enumerate() {
            let rank = heads.peek().map(|(rank, _)| *rank);
            if first.is_none() || rank < first {
                (first, second, self.current) = (rank, first, position);
            } else if second.is_none() || rank < second {
                second = rank;
            }
        }
        self.rival = second.copied();
        first.map(|_| self.lines[self.current].0)
    }

    /// That partition's heads, up to the next of any other.
    pub fn run(&mut self) -> impl Iterator<Item = (&'a Rank, &'a Head)> {
        let (rival, (_, heads)) = (self.rival, &mut self.lines[self.current]);
        std::iter::from_fn(move || heads.next_if(|(rank, _)| rival.is_none_or(|rival| **rank < rival)))
    }

    /// Leaves out the rest of the partition that was last read.
    pub fn close(&mut self) {
        drop(self.lines.swap_remove(self.current));
    }
}

impl<'a> Iterator for Heads<'a> {
    type Item = (&'a Rank, &'a Head);

    fn next(&mut self) -> Option<Self::Item> {
        self.next_partition()?;
        self.run().next()
    }
}
