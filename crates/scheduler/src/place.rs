//! Chooses a job's nodes, and how many tasks each gets.

use std::cmp::Reverse;

use drover_model::{Constraint, Hardware};

use crate::load::Load;
use crate::{Cluster, Demand, Host, HostIndex, Readiness};

/// What the nodes are taken to look like: as they are, as they will be, or at their best.
pub(crate) trait Outlook {
    /// Whether nodes that are out of service count, and cloud nodes as any machine of their pool.
    const AT_BEST: bool = false;

    fn load(&self, index: HostIndex, host: &Host) -> Load;
}

/// The cluster as it is now.
pub(crate) struct Present;
/// The nodes that are in service, once their jobs have ended.
pub(crate) struct Emptied;
/// Every node, empty and in service.
pub(crate) struct Ideal;

impl Outlook for Present {
    fn load(&self, _: HostIndex, host: &Host) -> Load {
        if host.readiness == Readiness::Returning { Load::full() } else { host.load().clone() }
    }
}

impl Outlook for Emptied {
    fn load(&self, _: HostIndex, _: &Host) -> Load {
        Load::default()
    }
}

impl Outlook for Ideal {
    const AT_BEST: bool = true;

    fn load(&self, _: HostIndex, _: &Host) -> Load {
        Load::default()
    }
}

/// A node that could take some of a job's tasks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    pub host: HostIndex,
    /// Which of the host's shapes to launch, if it has no machine.
    pub shape: Option<usize>,
    pub capacity: u32,
    pub tasks: u32,
    pub required: bool,
    readiness: Readiness,
    weight: u32,
}

impl Seat {
    pub fn hardware<'a>(&self, cluster: &'a Cluster) -> &'a Hardware {
        let host = cluster.host(self.host);
        self.shape.map_or(&host.node.hardware, |shape| &host.shapes[shape].hardware)
    }
}

/// The job's nodes in the cluster's order, or `None` if it does not fit.
pub(crate) fn place(cluster: &Cluster, demand: &Demand, outlook: &impl Outlook) -> Option<Vec<Seat>> {
    let resources = &demand.resources;
    let with = |constraint| choose(demand, seats(cluster, demand, constraint, outlook));
    let preferred = resources.preference.as_deref().and_then(|preference| with(Some(preference)));
    let mut chosen = preferred.or_else(|| with(resources.constraint.as_deref()))?;
    deal_tasks(demand, &mut chosen);
    chosen.sort_by_key(|seat| seat.host);
    Some(chosen)
}

/// Whether the job may use this node at all.
pub(crate) fn eligible(demand: &Demand, constraint: Option<&Constraint>, host: &Host) -> bool {
    let (resources, node) = (&demand.resources, &host.node);
    resources.excluded_nodes.binary_search(&node.name).is_err()
        && constraint.is_none_or(|constraint| constraint.rule.admits(&node.features))
        && (!picks_from_list(demand) || resources.required_nodes.binary_search(&node.name).is_ok())
}

/// A list of more nodes than the job can use is a menu, not a requirement.
fn picks_from_list(demand: &Demand) -> bool {
    demand.resources.required_nodes.len() > demand.max_nodes as usize
}

pub(crate) fn required_count(demand: &Demand) -> usize {
    if picks_from_list(demand) { 0 } else { demand.resources.required_nodes.len() }
}

fn wants_most_nodes(demand: &Demand) -> bool {
    demand.resources.spread || (demand.resources.nodes.is_some() && !demand.resources.use_min_nodes)
}

/// The nodes with room. The search ends early once it has found all that the job could want.
pub(crate) fn seats<O: Outlook>(
    cluster: &Cluster,
    demand: &Demand,
    constraint: Option<&Constraint>,
    outlook: &O,
) -> Vec<Seat> {
    let resources = &demand.resources;
    let wanted = if wants_most_nodes(demand) { demand.max_nodes } else { demand.min_nodes };
    let even_share = resources.tasks.map_or(1, |tasks| tasks.div_ceil(wanted));
    let (has_required, mut ample) = (required_count(demand) > 0, 0);
    let mut seats = Vec::new();
    for &index in cluster.members(&demand.partition) {
        let host = cluster.host(index);
        if (!O::AT_BEST && host.readiness == Readiness::Unavailable) || !eligible(demand, constraint, host) {
            continue;
        }
        let load = outlook.load(index, host);
        let options = host
            .options(O::AT_BEST)
            .map(|(hardware, shape)| (demand.capacity(&cluster.config.settings, hardware, &load), shape));
        // The first machine that holds an even share, else the one that holds most.
        let best = options.min_by_key(|&(capacity, _)| Reverse(capacity.min(even_share)));
        let Some((capacity @ 1.., shape)) = best else { continue };
        let readiness = if O::AT_BEST { Readiness::Up } else { host.readiness };
        let required = has_required && resources.required_nodes.binary_search(&host.node.name).is_ok();
        seats.push(Seat {
            host: index,
            shape,
            capacity,
            tasks: 0,
            required,
            readiness,
            weight: host.node.weight,
        });
        ample += u32::from(readiness == Readiness::Up && capacity >= even_share);
        if ample == wanted && !has_required && !resources.contiguous {
            break;
        }
    }
    seats
}

fn room(seats: &[Seat]) -> u64 {
    seats.iter().map(|seat| u64::from(seat.capacity)).sum()
}

fn choose(demand: &Demand, mut seats: Vec<Seat>) -> Option<Vec<Seat>> {
    let resources = &demand.resources;
    let tasks = u64::from(resources.tasks.unwrap_or(0));
    let required = required_count(demand);
    if seats.iter().filter(|seat| seat.required).count() < required || room(&seats) < tasks {
        return None;
    }
    let sizes = resources.nodes.as_ref().map_or(&[][..], |nodes| &nodes.sizes);
    let mut counts: Vec<usize> = (demand.min_nodes..=demand.max_nodes.min(seats.len() as u32))
        .filter(|count| sizes.is_empty() || sizes.contains(count))
        .map(|count| count as usize)
        .collect();
    if wants_most_nodes(demand) {
        counts.reverse();
    }
    if resources.contiguous {
        return choose_neighbours(seats, &counts, required, tasks);
    }
    let first_choice = *counts.first()?;
    let even_share = if wants_most_nodes(demand) { tasks.div_ceil(first_choice as u64) } else { tasks };
    seats.sort_by_key(|seat| {
        let useful = u64::from(seat.capacity).min(even_share);
        (Reverse(seat.required), seat.readiness, seat.weight, Reverse(useful), seat.host)
    });
    // Nodes that are up and light come first; the roomiest are a second try.
    let in_order = |seats: &[Seat]| {
        let mut sum = 0;
        let enough = seats.iter().position(|seat| {
            sum += u64::from(seat.capacity);
            sum >= tasks
        })?;
        counts.iter().find(|&&count| count > enough).map(|&count| seats[..count].to_vec())
    };
    let mut chosen = in_order(&seats).or_else(|| {
        seats.sort_by_key(|seat| (Reverse(seat.required), Reverse(seat.capacity)));
        in_order(&seats)
    })?;
    if !wants_most_nodes(demand) && sizes.is_empty() {
        drop_needless(&mut chosen, demand.min_nodes as usize, tasks);
    }
    Some(chosen)
}

/// A machine that must boot anyway may make the scraps of busy nodes unnecessary.
fn drop_needless(chosen: &mut Vec<Seat>, min_nodes: usize, tasks: u64) {
    let (mut spare_room, mut spare_nodes) = (room(chosen) - tasks, chosen.len() - min_nodes);
    chosen.retain(|seat| {
        let needless = !seat.required && spare_nodes > 0 && u64::from(seat.capacity) <= spare_room;
        if needless {
            spare_room -= u64::from(seat.capacity);
            spare_nodes -= 1;
        }
        !needless
    });
}

fn choose_neighbours(
    mut seats: Vec<Seat>,
    counts: &[usize],
    required: usize,
    tasks: u64,
) -> Option<Vec<Seat>> {
    seats.sort_by_key(|seat| seat.host);
    let mut totals = vec![(0, 0)];
    for seat in &seats {
        let (room, required) = totals[totals.len() - 1];
        totals.push((room + u64::from(seat.capacity), required + usize::from(seat.required)));
    }
    counts.iter().find_map(|&count| {
        let first = (0..=seats.len() - count).find(|&first| {
            let (before, after) = (totals[first], totals[first + count]);
            seats[first + count - 1].host - seats[first].host == count - 1
                && after.0 - before.0 >= tasks
                && after.1 - before.1 == required
        })?;
        Some(seats[first..first + count].to_vec())
    })
}

fn deal_tasks(demand: &Demand, seats: &mut [Seat]) {
    let resources = &demand.resources;
    let capacities: Vec<u32> = seats.iter().map(|seat| seat.capacity).collect();
    let evenly =
        demand.exclusive || resources.spread || resources.overcommit || resources.tasks_per_node.is_some();
    let counts = match resources.tasks {
        None => capacities,
        Some(tasks) if evenly => deal_evenly(tasks, &capacities),
        Some(tasks) => deal_in_order(tasks, &capacities),
    };
    seats.iter_mut().zip(counts).for_each(|(seat, tasks)| seat.tasks = tasks);
}

/// One task for each node, then each node filled in turn.
fn deal_in_order(tasks: u32, capacities: &[u32]) -> Vec<u32> {
    let mut left = tasks.saturating_sub(capacities.len() as u32);
    let fill = |capacity: &u32| {
        let more = (capacity - 1).min(left);
        left -= more;
        1 + more
    };
    capacities.iter().map(fill).collect()
}

/// Round robin, passing over the nodes that are full.
pub(crate) fn deal_evenly(mut tasks: u32, capacities: &[u32]) -> Vec<u32> {
    let mut counts = vec![0; capacities.len()];
    loop {
        let open: Vec<usize> = (0..counts.len()).filter(|&node| counts[node] < capacities[node]).collect();
        if tasks == 0 || open.is_empty() {
            return counts;
        }
        let round = (tasks / open.len() as u32).max(1);
        for node in open {
            let more = round.min(capacities[node] - counts[node]).min(tasks);
            counts[node] += more;
            tasks -= more;
        }
    }
}
