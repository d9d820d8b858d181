//! Of the nodes that could take part of a job, chooses those that will.

use std::cmp::Reverse;
use std::ops::{Add, Sub};

use drover_model::FeatureRule;

use crate::place::Seat;
use crate::{Cluster, Demand};

/// Tasks and GPUs, summed over nodes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Room(u64, u64);

impl Room {
    pub fn wanted(demand: &Demand) -> Self {
        Self(demand.resources.tasks.unwrap_or(0).into(), demand.gpus.into())
    }

    pub fn of(seat: &Seat) -> Self {
        Self(seat.capacity.tasks.into(), seat.capacity.gpus.into())
    }

    fn of_all(seats: &[Seat]) -> Self {
        seats.iter().map(Self::of).fold(Self::default(), Add::add)
    }

    pub fn holds(self, other: Self) -> bool {
        self.0 >= other.0 && self.1 >= other.1
    }
}

impl Add for Room {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Room {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

pub(crate) fn wants_most_nodes(demand: &Demand) -> bool {
    demand.resources.spread || (demand.resources.nodes.is_some() && !demand.resources.use_min_nodes)
}

/// Makes required as many nodes as each rule calls for, with no node counted for two rules.
pub(crate) fn require(cluster: &Cluster, seats: &mut [Seat], counts: &[(FeatureRule, u32)]) -> Option<()> {
    let meets = |seat: &Seat, rule: &FeatureRule| rule.admits(&cluster.host(seat.host).node.features);
    let mut order: Vec<usize> = (0..seats.len()).collect();
    // A node that meets several rules is kept for last.
    order.sort_by_cached_key(|&position| {
        let seat = &seats[position];
        (Reverse(seat.required), counts.iter().filter(|(rule, _)| meets(seat, rule)).count(), seat.readiness)
    });
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_cached_key(|(rule, _)| seats.iter().filter(|seat| meets(seat, rule)).count());
    for (rule, count) in counts {
        let taken: Vec<usize> =
            order.extract_if(.., |position| meets(&seats[*position], rule)).take(*count as usize).collect();
        (taken.len() == *count as usize)
            .then(|| taken.into_iter().for_each(|position| seats[position].required = true))?;
    }
    Some(())
}

pub(crate) fn choose(demand: &Demand, mut seats: Vec<Seat>) -> Option<Vec<Seat>> {
    let resources = &demand.resources;
    let wanted = Room::wanted(demand);
    if !Room::of_all(&seats).holds(wanted) {
        return None;
    }
    let required = seats.iter().filter(|seat| seat.required).count();
    let sizes = resources.nodes.as_ref().map_or(&[][..], |nodes| &nodes.sizes);
    let mut counts: Vec<usize> = (demand.min_nodes.max(required as u32)
        ..=demand.max_nodes.min(seats.len() as u32))
        .filter(|count| sizes.is_empty() || sizes.contains(count))
        .map(|count| count as usize)
        .collect();
    if wants_most_nodes(demand) {
        counts.reverse();
    }
    if resources.contiguous {
        return choose_neighbours(seats, &counts, required, wanted);
    }
    let split = if wants_most_nodes(demand) { *counts.first()? as u64 } else { 1 };
    seats.sort_by_key(|seat| {
        let Room(tasks, gpus) = Room::of(seat);
        let useful = (gpus.min(wanted.1.div_ceil(split)), tasks.min(wanted.0.div_ceil(split)));
        (Reverse(seat.required), seat.readiness, seat.weight, Reverse(useful), seat.host)
    });
    let in_order = |seats: &[Seat]| {
        let mut sum = Room::default();
        let enough = seats.iter().position(|seat| {
            sum = sum + Room::of(seat);
            sum.holds(wanted)
        })?;
        counts.iter().find(|&&count| count > enough).map(|&count| seats[..count].to_vec())
    };
    // Nodes that are up and light come first. If the job cannot have enough of those, the roomiest.
    let roomiest: [fn(Room) -> (u64, u64); 2] = [|room| (room.1, room.0), |room| (room.0, room.1)];
    let mut chosen = in_order(&seats).or_else(|| {
        roomiest.into_iter().find_map(|measure| {
            seats.sort_by_key(|seat| Reverse((seat.required, measure(Room::of(seat)))));
            in_order(&seats)
        })
    })?;
    if !wants_most_nodes(demand) && sizes.is_empty() {
        drop_needless(&mut chosen, demand.min_nodes as usize, wanted);
    }
    Some(chosen)
}

/// A machine that must boot anyway may make the scraps of busy nodes unnecessary.
fn drop_needless(chosen: &mut Vec<Seat>, min_nodes: usize, wanted: Room) {
    let (mut spare_room, mut spare_nodes) = (Room::of_all(chosen) - wanted, chosen.len() - min_nodes);
    chosen.retain(|seat| {
        let needless = !seat.required && spare_nodes > 0 && spare_room.holds(Room::of(seat));
        if needless {
            spare_room = spare_room - Room::of(seat);
            spare_nodes -= 1;
        }
        !needless
    });
}

fn choose_neighbours(
    mut seats: Vec<Seat>,
    counts: &[usize],
    required: usize,
    wanted: Room,
) -> Option<Vec<Seat>> {
    seats.sort_by_key(|seat| seat.host);
    let mut totals = vec![(Room::default(), 0)];
    for seat in &seats {
        let (room, required) = totals[totals.len() - 1];
        totals.push((room + Room::of(seat), required + usize::from(seat.required)));
    }
    counts.iter().find_map(|&count| {
        let first = (0..=seats.len() - count).find(|&first| {
            let (before, after) = (totals[first], totals[first + count]);
            seats[first + count - 1].host - seats[first].host == count - 1
                && (after.0 - before.0).holds(wanted)
                && after.1 - before.1 == required
        })?;
        Some(seats[first..first + count].to_vec())
    })
}
