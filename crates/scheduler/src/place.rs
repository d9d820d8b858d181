//! Finds a job's nodes, and what it gets of each.

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Constraint, Distribution, Hardware, NodeMix};

use crate::choose::{Room, require, wants_most_nodes};
use crate::fit::{Fit, Portion};
use crate::load::Load;
use crate::racks::Gauge;
use crate::reservations::{Door, Fenced, When};
use crate::topology::{choose_near, is_heeded, open_blocks};
use crate::zones::{Heed, Reach, within_one_zone};
use crate::{Cluster, Demand, Host, HostIndex, Readiness, deal};

/// What the nodes are taken to look like: as they are, as they will be, or at their best.
pub(crate) trait Outlook {
    /// Whether nodes that are out of service count, and cloud nodes as any machine of their pool.
    const AT_BEST: bool = false;
    const HEED: Heed = Heed::All;

    /// The time in which reservations keep the job out.
    fn when(&self) -> When {
        When::Now(drover_model::TimeLimit::Unlimited)
    }

    fn scope(&self) -> Scope<'_> {
        Scope::default()
    }

    fn load<'a>(&self, index: HostIndex, host: &'a Host) -> Cow<'a, Load>;
}

/// The hosts that an outlook need not be asked about.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scope<'a> {
    /// No host has more room than it has now.
    pub is_present: bool,
    /// No other host counts.
    pub only: Option<&'a BTreeSet<HostIndex>>,
}

impl Scope<'_> {
    pub const PRESENT: Self = Self { is_present: true, only: None };
}

/// The cluster as it is now.
pub(crate) struct Present;
/// The nodes that are in service, once their jobs have ended.
pub(crate) struct Emptied;
/// Every node, empty and in service.
pub(crate) struct Ideal;
/// Another outlook, if the cloud had all that was asked of it.
pub(crate) struct Restocked<O>(pub O);

impl<O: Outlook> Outlook for Restocked<O> {
    const AT_BEST: bool = O::AT_BEST;
    const HEED: Heed = Heed::None;

    fn when(&self) -> When {
        self.0.when()
    }

    fn scope(&self) -> Scope<'_> {
        self.0.scope()
    }

    fn load<'a>(&self, index: HostIndex, host: &'a Host) -> Cow<'a, Load> {
        self.0.load(index, host)
    }
}

impl Outlook for Present {
    fn scope(&self) -> Scope<'_> {
        Scope::PRESENT
    }

    fn load<'a>(&self, _: HostIndex, host: &'a Host) -> Cow<'a, Load> {
        if host.readiness == Readiness::Returning {
            Cow::Owned(Load::full())
        } else {
            Cow::Borrowed(host.load())
        }
    }
}

impl Outlook for Emptied {
    fn when(&self) -> When {
        When::Whenever
    }

    fn load<'a>(&self, _: HostIndex, _: &'a Host) -> Cow<'a, Load> {
        Cow::default()
    }
}

impl Outlook for Ideal {
    const AT_BEST: bool = true;
    const HEED: Heed = Heed::None;

    fn when(&self) -> When {
        When::Whenever
    }

    fn load<'a>(&self, _: HostIndex, _: &'a Host) -> Cow<'a, Load> {
        Cow::default()
    }
}

/// Another outlook, with the earlier components of a heterogeneous job in it.
struct Beside<'a, O> {
    outlook: &'a O,
    taken: BTreeMap<HostIndex, Load>,
    /// The job has several components, and only its leader can be given less time than it asks for.
    is_joint: bool,
}

impl<O: Outlook> Outlook for Beside<'_, O> {
    const AT_BEST: bool = O::AT_BEST;

    fn when(&self) -> When {
        if self.is_joint { self.outlook.when().in_full() } else { self.outlook.when() }
    }

    fn scope(&self) -> Scope<'_> {
        self.outlook.scope()
    }

    fn load<'a>(&self, index: HostIndex, host: &'a Host) -> Cow<'a, Load> {
        let mut load = self.outlook.load(index, host);
        self.taken.get(&index).into_iter().for_each(|taken| load.to_mut().add(taken));
        load
    }
}

impl<O: Outlook> Beside<'_, O> {
    fn seat(&mut self, cluster: &Cluster, demand: &Demand, seat: &Seat) -> Load {
        let (host, settings) = (cluster.host(seat.host), &cluster.config.settings);
        let fenced = Fenced::new(cluster, demand, &*self, seat.door);
        let (hardware, load) = (seat.hardware(cluster), &fenced.load(seat.host, host));
        let need = Fit { demand, settings, hardware, system: host.node.system, load }.need(seat.portion);
        let taken = self.taken.entry(seat.host).or_default();
        taken.add(&need);
        // The next component might want the node to be another machine.
        taken.exclusive |= seat.shape.is_some();
        need
    }
}

/// A node that could take some of a job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    pub host: HostIndex,
    /// Which of the host's shapes to launch, if it has no machine.
    pub shape: Option<usize>,
    /// Which of the demand's parts it is for.
    pub part: usize,
    pub door: Door,
    pub capacity: Portion,
    pub portion: Portion,
    pub required: bool,
    pub readiness: Readiness,
    pub weight: u32,
}

impl Seat {
    pub fn hardware<'a>(&self, cluster: &'a Cluster) -> &'a Hardware {
        let host = cluster.host(self.host);
        self.shape.map_or(&host.node.hardware, |shape| &host.shapes[shape].hardware)
    }
}

/// The job's nodes, part by part and in the cluster's order, or `None` if it does not fit.
pub(crate) fn place<O: Outlook>(cluster: &Cluster, demand: &Demand, outlook: &O) -> Option<Vec<Seat>> {
    within_one_zone(cluster, demand, O::HEED, |reach| place_parts(cluster, demand, outlook, reach))
}

/// Whether `place` would find any. It stops looking as soon as it knows.
pub(crate) fn fits<O: Outlook>(cluster: &Cluster, demand: &Demand, outlook: &O) -> bool {
    let hastily = |reach: Reach| place_parts(cluster, demand, outlook, Reach { is_hasty: true, ..reach });
    let is_simple = demand.companions.is_empty() && demand.max_nodes > 1;
    (is_simple && within_one_zone(cluster, demand, O::HEED, hastily).is_some())
        || place(cluster, demand, outlook).is_some()
}

fn place_parts<O: Outlook>(
    cluster: &Cluster,
    demand: &Demand,
    outlook: &O,
    reach: Reach,
) -> Option<Vec<Seat>> {
    if demand.companions.is_empty() {
        return place_part(cluster, demand, outlook, reach);
    }
    place_in_turn(cluster, demand, outlook, reach).or_else(|| {
        // Components share only a node that has a machine, and an earlier one may have filled it. Admission and
        // replacement take the nodes in order, on or off, so the job must be able to start as they supposed.
        let mut members = demand.parts().flat_map(|part| cluster.members(&part.partition));
        (!O::AT_BEST && members.any(|&index| cluster.host(index).readiness != Readiness::Up)).then_some(())?;
        place_in_turn(cluster, demand, outlook, Reach { is_lavish: true, ..reach })
    })
}

fn place_in_turn(
    cluster: &Cluster,
    demand: &Demand,
    outlook: &impl Outlook,
    reach: Reach,
) -> Option<Vec<Seat>> {
    let (mut beside, mut all) = (Beside { outlook, taken: BTreeMap::new(), is_joint: true }, Vec::new());
    for (part, demand) in demand.parts().enumerate() {
        for seat in place_part(cluster, demand, &beside, reach)? {
            beside.seat(cluster, demand, &seat);
            all.push(Seat { part, ..seat });
        }
    }
    Some(all)
}

/// What each seat takes of its node.
pub(crate) fn needs(cluster: &Cluster, demand: &Demand, seats: &[Seat], outlook: &impl Outlook) -> Vec<Load> {
    let (mut beside, parts): (_, Vec<&Demand>) = (
        Beside { outlook, taken: BTreeMap::new(), is_joint: !demand.companions.is_empty() },
        demand.parts().collect(),
    );
    seats.iter().map(|seat| beside.seat(cluster, parts[seat.part], seat)).collect()
}

fn place_part(cluster: &Cluster, demand: &Demand, outlook: &impl Outlook, reach: Reach) -> Option<Vec<Seat>> {
    Fenced::doors(cluster, demand, outlook).find_map(|door| {
        let mut seats = choose_seats(cluster, demand, &Fenced::new(cluster, demand, outlook, door), reach)?;
        seats.iter_mut().for_each(|seat| seat.door = door);
        Some(seats)
    })
}

fn choose_seats(
    cluster: &Cluster,
    demand: &Demand,
    outlook: &impl Outlook,
    reach: Reach,
) -> Option<Vec<Seat>> {
    let resources = &demand.resources;
    let finish = |seats: Vec<Seat>| {
        (seats.iter().filter(|seat| seat.required).count() >= required_count(demand)).then_some(())?;
        choose_near(cluster, demand, seats)
    };
    let with = |constraint: Option<&Constraint>| {
        let mut seats = seats(cluster, demand, constraint, outlook, reach);
        match constraint.and_then(|constraint| constraint.mix.as_ref()) {
            Some(NodeMix::AllAlike(rules)) => rules.iter().find_map(|rule| {
                finish(
                    seats
                        .iter()
                        .filter(|seat| rule.admits(&cluster.host(seat.host).node.features))
                        .copied()
                        .collect(),
                )
            }),
            Some(NodeMix::Counts(counts)) => {
                require(cluster, &mut seats, counts).and_then(|()| finish(seats))
            }
            None => finish(seats),
        }
    };
    let preferred = resources.preference.as_deref().and_then(|preference| with(Some(preference)));
    let mut chosen = preferred.or_else(|| with(resources.constraint.as_deref()))?;
    deal_portions(demand, &mut chosen);
    chosen.sort_by_key(|seat| seat.host);
    let keeps_binding = |seat: &Seat| {
        let (host, settings) = (cluster.host(seat.host), &cluster.config.settings);
        let (hardware, load) = (seat.hardware(cluster), &outlook.load(seat.host, host));
        let fit = Fit { demand, settings, hardware, system: host.node.system, load };
        !fit.binds_cpus() || fit.holds(seat.portion)
    };
    // A node that is dealt fewer GPUs than it could take may have too few CPUs near them.
    (demand.gpus == 0 || chosen.iter().all(keeps_binding)).then_some(chosen)
}

/// Whether the job may use this node at all.
pub(crate) fn eligible(demand: &Demand, constraint: Option<&Constraint>, host: &Host) -> bool {
    let (resources, node) = (&demand.resources, &host.node);
    resources.excluded_nodes.binary_search(&node.name).is_err()
        && !(demand.static_only && node.pool.is_some())
        && demand.extra.as_ref().is_none_or(|rule| rule.admits(&host.extra))
        && demand.confinement.as_ref().is_none_or(|nodes| nodes.admits(host))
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

/// Whether it is all the same to the job which nodes it gets, among those that it may use.
pub(crate) fn any_nodes_will_do(cluster: &Cluster, demand: &Demand, constraint: Option<&Constraint>) -> bool {
    required_count(demand) == 0
        && !demand.resources.contiguous
        && !is_heeded(cluster, demand)
        && constraint.is_none_or(|constraint| constraint.mix.is_none())
}

/// The nodes with room. The search ends early once it has found all that the job could want.
pub(crate) fn seats<O: Outlook>(
    cluster: &Cluster,
    demand: &Demand,
    constraint: Option<&Constraint>,
    outlook: &O,
    reach: Reach,
) -> Vec<Seat> {
    let (resources, settings) = (&demand.resources, &cluster.config.settings);
    let wanted = if wants_most_nodes(demand) { demand.max_nodes } else { demand.min_nodes };
    let even = Portion {
        tasks: resources.tasks.map_or(1, |tasks| tasks.div_ceil(wanted)),
        gpus: demand.gpus.div_ceil(wanted),
    };
    let has_required = required_count(demand) > 0;
    let any_will_do = any_nodes_will_do(cluster, demand, constraint);
    let (mut seats, mut room, mut ample, ample_off) = (Vec::new(), Room::default(), 0, Cell::new(0));
    let (mut is_open, scope) = (open_blocks(cluster, demand, outlook), outlook.scope());
    // Explanations count the nodes that could take a part of the job.
    let need = if O::AT_BEST { demand.least_space(settings) } else { demand.useful_space(settings) };
    let space = |gauge: &Gauge| if scope.is_present { gauge.free } else { gauge.whole };
    let may_serve = |gauge: &Gauge| {
        // With enough that are off, only nodes that have a machine can do better.
        space(gauge).holds(need) && !(gauge.is_off && any_will_do && ample_off.get() >= wanted)
    };
    for index in cluster.search(&demand.partition, scope.only, may_serve) {
        let host = cluster.host(index);
        if (!O::AT_BEST && host.readiness == Readiness::Unavailable)
            || !eligible(demand, constraint, host)
            || !is_open(index)
        {
            continue;
        }
        let load = &outlook.load(index, host);
        let options = host.options(O::AT_BEST).filter(|(_, shape)| match shape {
            Some(shape) => reach.source(&host.shapes[*shape]).is_some(),
            None => reach.keeps(host),
        });
        let options = options.filter_map(|(hardware, shape)| {
            Some((Fit { demand, settings, hardware, system: host.node.system, load }.capacity()?, shape))
        });
        // The first machine that holds an even share, else the one that holds most.
        let best = options.min_by_key(|(capacity, _)| {
            Reverse((capacity.gpus.min(even.gpus), capacity.tasks.min(even.tasks)))
        });
        let Some((mut capacity, shape)) = best else { continue };
        if resources.distribution == Some(Distribution::Arbitrary) {
            let (listed, name) = (&resources.task_nodes, &host.node.name);
            match (listed.partition_point(|node| node <= name) - listed.partition_point(|node| node < name))
                as u32
            {
                tasks @ 1.. if tasks <= capacity.tasks => capacity.tasks = tasks,
                _ => continue,
            }
        }
        let readiness = if O::AT_BEST || reach.is_lavish { Readiness::Up } else { host.readiness };
        let required = has_required && resources.required_nodes.binary_search(&host.node.name).is_ok();
        let weight = host.node.weight;
        seats.push(Seat {
            host: index,
            shape,
            part: 0,
            door: Door::default(),
            capacity,
            portion: capacity,
            required,
            readiness,
            weight,
        });
        let is_ample = capacity.tasks >= even.tasks && capacity.gpus >= even.gpus;
        ample += u32::from(is_ample && readiness == Readiness::Up);
        ample_off.set(ample_off.get() + u32::from(is_ample && readiness == Readiness::Off));
        room = room + Room::of(&seats[seats.len() - 1]);
        let is_enough = seats.len() >= demand.min_nodes as usize && room.holds(Room::wanted(demand));
        if any_will_do && (ample == wanted || reach.is_hasty && is_enough) {
            break;
        }
    }
    seats
}

fn deal_portions(demand: &Demand, seats: &mut [Seat]) {
    let (resources, unit) = (&demand.resources, demand.task_unit());
    let evenly =
        demand.exclusive || resources.spread || resources.overcommit || resources.tasks_per_node.is_some();
    if let Some(tasks) = resources.tasks {
        let capacities: Vec<u32> = seats.iter().map(|seat| seat.capacity.tasks / unit).collect();
        let counts = if evenly { deal::evenly } else { deal::in_order }(tasks / unit, &capacities);
        seats.iter_mut().zip(counts).for_each(|(seat, units)| seat.portion.tasks = units * unit);
    }
    if demand.gpus > 0 {
        let capacities: Vec<u32> = seats.iter().map(|seat| seat.capacity.gpus).collect();
        let counts = deal::evenly(demand.gpus.max(seats.len() as u32), &capacities);
        seats.iter_mut().zip(counts).for_each(|(seat, gpus)| seat.portion.gpus = gpus);
    }
}
