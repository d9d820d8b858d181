//! Picks the nodes of a large partition that a promise is likely to be made on: those that are the first to have
//! room. Planning on these alone can make a start later, and never unsafe.

use std::cell::Cell;
use std::collections::{BTreeSet, BinaryHeap};

use drover_model::{TimeLimit, Timestamp};

use crate::place::{any_nodes_will_do, eligible};
use crate::plan::Plan;
use crate::racks::Gauge;
use crate::space::Space;
use crate::{Cluster, Demand, HostIndex, Readiness};

/// A partition of no more nodes than this is planned whole.
const SMALL_PARTITION: usize = 64;
/// Beyond twice the nodes that the job could use.
const SPARES: usize = 8;

pub(crate) struct Shortlist {
    pub hosts: BTreeSet<HostIndex>,
    /// Before this, too few of them have room.
    pub not_before: Timestamp,
}

/// With `only`, no other host is looked at. `None` if a shortlist would not serve.
pub(crate) fn shortlist(
    cluster: &Cluster,
    demand: &Demand,
    only: Option<&BTreeSet<HostIndex>>,
    plan: &Plan,
) -> Option<Shortlist> {
    let (settings, resources) = (&cluster.config.settings, &demand.resources);
    let constraint = resources.constraint.as_deref();
    let length = 2 * demand.max_nodes as usize + SPARES;
    if (only.is_none() && cluster.members(&demand.partition).len() <= SMALL_PARTITION.max(length))
        || !any_nodes_will_do(cluster, demand, constraint)
        || !demand.companions.is_empty()
        || demand.needs_reservation()
    {
        return None;
    }
    let (need, time) = (demand.fullest_space(settings), demand.planned_limit(settings));
    // At best. It is exact for a job that needs the host to itself.
    let soonest = |gauge: &Gauge| match gauge.free.holds(need) {
        true => Timestamp::default(),
        false if need.is_private => gauge.last_end,
        false => gauge.first_end,
    };
    let (mut best, to_beat) = (BinaryHeap::with_capacity(length.min(SMALL_PARTITION) + 1), Cell::new(None));
    let may_beat = |at: Timestamp, is_off: bool| to_beat.get().is_none_or(|worst| (at, is_off) < worst);
    let test = |gauge: &Gauge| gauge.whole.holds(need) && may_beat(soonest(gauge), gauge.is_off);
    for (order, index) in cluster.search(&demand.partition, only, test).enumerate() {
        let (gauge, endings) = (cluster.racks().gauge(index), cluster.racks().endings(index));
        let at = match gauge.free.holds(need) || endings.is_empty() {
            true => Some(Timestamp::default()),
            false => endings.iter().find(|(_, space)| space.holds(need)).map(|(at, _)| *at),
        };
        let Some(at) = at.filter(|&at| may_beat(at, gauge.is_off)) else { continue };
        let host = cluster.host(index);
        let at = cluster.clear_of_reservations(
            host,
            demand,
            clear_of_bookings(cluster, plan, index, need, time, at),
        );
        if host.readiness == Readiness::Unavailable || !eligible(demand, constraint, host) {
            continue;
        }
        best.push((at, gauge.is_off, order, index));
        if best.len() > length {
            best.pop();
            to_beat.set(best.peek().map(|&(at, is_off, ..)| (at, is_off)));
        }
    }
    let best = best.into_sorted_vec();
    let (not_before, ..) = *best.get(demand.min_nodes.checked_sub(1)? as usize)?;
    Some(Shortlist { hosts: best.into_iter().map(|(.., index)| index).collect(), not_before })
}

/// The first moment from `at` on at which the host has this much room for this long, beside the plan's promises.
fn clear_of_bookings(
    cluster: &Cluster,
    plan: &Plan,
    index: HostIndex,
    need: Space,
    time: TimeLimit,
    mut at: Timestamp,
) -> Timestamp {
    let (bookings, endings, gauge) =
        (plan.bookings_on(index), cluster.racks().endings(index), cluster.racks().gauge(index));
    let current = |moment| bookings.iter().filter(move |it| it.from <= moment && moment < it.until);
    let lacks_room = |moment: &Timestamp| {
        let freed = endings.iter().rev().find(|(end, _)| end <= moment).map(|(_, space)| *space);
        let room = freed.unwrap_or(if endings.is_empty() { gauge.whole } else { gauge.free });
        !current(*moment).fold(room, |room, booking| room.less(Space::taken_by(&booking.load))).holds(need)
    };
    loop {
        let until = time.duration().map_or(Timestamp::MAX, |time| plan.time_of(at) + time);
        let meeting = bookings.iter().filter(|booking| booking.from < until && at < booking.until);
        let Some(clash) = meeting.map(|booking| booking.from.max(at)).filter(lacks_room).max() else {
            return at;
        };
        // Nothing changes until one of the jobs that are there then has gone.
        let ends = current(clash).map(|booking| booking.until).chain(endings.iter().map(|(end, _)| *end));
        at = ends.filter(|&end| end > clash).min().unwrap_or(Timestamp::MAX);
    }
}
