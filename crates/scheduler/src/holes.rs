//! The room that is free on some nodes, and for how long, without delaying any promise. It is a few numbers for each
//! node, so a walk down a long queue can tell at a glance that most jobs do not fit.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use drover_model::{PartitionName, TimeLimit};

use crate::racks::Gauge;
use crate::space::{Footprint, Space};
use crate::window::Promised;
use crate::{Cluster, HostIndex};

/// What a node has for a job whose time limit is within a range. A node's holes have ranges that do not overlap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hole {
    up_to: Reverse<TimeLimit>,
    longer_than: Option<TimeLimit>,
    space: Space,
}

pub(crate) struct Holes {
    /// Longest first, each with the number of nodes that have it.
    holes: Vec<(Hole, u32)>,
    /// The nodes that have any.
    pub nodes: usize,
}

impl Holes {
    /// They stay an upper bound for jobs further back, and as jobs start.
    pub fn survey(
        cluster: &Cluster,
        partition: &PartitionName,
        only: Option<&BTreeSet<HostIndex>>,
        promised: Promised,
    ) -> Self {
        let (mut holes, mut nodes) = (BTreeMap::<Hole, u32>::new(), 0);
        for index in cluster.search(partition, only, |gauge: &Gauge| gauge.free.cpus > 0) {
            let (free, gaps) = (cluster.racks().gauge(index).free, promised.gaps_on(index));
            let (is_booked, mut longer_than) = (!gaps.is_empty(), None);
            for limit in gaps.into_iter().chain([TimeLimit::Unlimited]) {
                let space = if is_booked { promised.space_on(cluster, index, limit) } else { free };
                if space.cpus == 0 {
                    break;
                }
                *holes.entry(Hole { up_to: Reverse(limit), longer_than, space }).or_default() += 1;
                longer_than = Some(limit);
            }
            nodes += 1;
        }
        Self { holes: holes.into_iter().collect(), nodes }
    }

    pub fn len(&self) -> usize {
        self.holes.len()
    }

    /// No job of more CPUs than this fits.
    pub fn cpus(&self) -> u32 {
        let first = self.holes.iter().filter(|(hole, _)| hole.longer_than.is_none());
        first.map(|(hole, count)| hole.space.cpus.saturating_mul(*count)).fold(0, u32::saturating_add)
    }

    /// False only if no demand of this footprint fits.
    pub fn may_take(&self, job: &Footprint) -> bool {
        let (mut nodes, mut cpus, mut has_fullest) = (0_u32, 0_u32, false);
        for (Hole { longer_than, space, .. }, count) in
            self.holes.iter().take_while(|(hole, _)| hole.up_to.0 >= job.time)
        {
            if !space.holds(job.each) || *longer_than >= Some(job.time) {
                continue;
            }
            let by_memory = space.memory.checked_div(job.memory_per_cpu).filter(|_| space.memory < u32::MAX);
            nodes = nodes.saturating_add(*count);
            cpus = cpus.saturating_add(space.cpus.min(by_memory.unwrap_or(u32::MAX)).saturating_mul(*count));
            has_fullest |= space.holds(job.fullest);
            if has_fullest && nodes >= job.nodes && cpus >= job.cpus {
                return true;
            }
        }
        false
    }
}
