//! Keeps a job's nodes under as few switches, or in as few blocks, as will hold it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use drover_model::{Domain, Fabric, FabricKind, NodeName, Routes, hostlist};

use crate::choose::{Room, choose};
use crate::place::{Outlook, Seat};
use crate::{Cluster, Demand, HostIndex};

/// The fabric in terms of hosts.
#[derive(Debug, Default)]
pub(crate) struct Wiring {
    domains: Vec<Domain>,
    block_sizes: Vec<u32>,
    /// Hosts that are on no switch are missing. They count as one leaf, `APART`, with no way to the others.
    leaf_of: BTreeMap<HostIndex, u32>,
    hosts_of: BTreeMap<u32, Vec<HostIndex>>,
}

const APART: u32 = u32::MAX - 1;

impl Wiring {
    pub fn new(fabric: &Fabric, hosts: &BTreeMap<NodeName, HostIndex>) -> Self {
        let Some(mut domains) = fabric.kind.and_then(|_| fabric.domains().ok()) else {
            return Self::default();
        };
        let mut wiring = Self { block_sizes: fabric.sizes(), ..Self::default() };
        for (switch, leaf) in fabric.switches.iter().zip(0..) {
            for &host in switch.nodes.iter().filter_map(|name| hosts.get(name)) {
                wiring.hosts_of.entry(*wiring.leaf_of.entry(host).or_insert(leaf)).or_default().push(host);
            }
        }
        domains.push(Domain { name: String::new(), level: 0, leaves: [APART].into_iter().collect() });
        Self { domains, ..wiring }
    }

    fn leaf(&self, host: HostIndex) -> u32 {
        self.leaf_of.get(&host).copied().unwrap_or(APART)
    }
}

impl Cluster {
    /// The hosts of this one's block, if it is in one.
    pub(crate) fn block_of(&self, host: HostIndex) -> &[HostIndex] {
        let has_blocks = self.config.settings.fabric.kind == Some(FabricKind::Blocks);
        let leaf = self.wiring().leaf_of.get(&host).filter(|_| has_blocks);
        leaf.map_or(&[], |leaf| &self.wiring().hosts_of[leaf])
    }

    /// Where these nodes are in the fabric, if there is one.
    pub fn routes<'a>(&self, nodes: impl Iterator<Item = &'a NodeName>) -> Option<Routes> {
        let (wiring, fabric) = (self.wiring(), &self.config.settings.fabric);
        let (kind, switches) = (fabric.kind?, wiring.domains.get(..fabric.switches.len())?);
        let route = |leaf: u32| {
            let mut levels = vec![Vec::new(); switches.iter().map(|it| it.level + 1).max().unwrap_or(0)];
            let above = switches.iter().filter(|switch| switch.leaves.contains(leaf));
            above.for_each(|switch| levels[switch.level].push(switch.name.as_str()));
            String::from_iter(levels.iter().rev().map(|names| hostlist::compress(names) + "."))
        };
        let mut known = BTreeMap::new();
        let above = nodes.filter_map(|node| {
            let leaf = *wiring.leaf_of.get(&self.find(node)?)?;
            Some((node.clone(), known.entry(leaf).or_insert_with(|| route(leaf)).clone()))
        });
        Some(Routes { kind, above: above.collect() })
    }
}

/// Whether the fabric bears on which nodes the demand gets. Single nodes are taken in order, which fills one
/// switch before the next.
pub(crate) fn is_heeded(cluster: &Cluster, demand: &Demand) -> bool {
    let fabric = &cluster.config.settings.fabric;
    let limits_switches = || demand.resources.nearness.as_ref().is_some_and(|it| it.switches.is_some());
    demand.max_nodes > 1
        && !cluster.wiring().domains.is_empty()
        && (!fabric.optional || fabric.kind == Some(FabricKind::Blocks) || limits_switches())
}

/// Tells whether a host's block is open to a demand: neither wants the block alone, or it is empty.
pub(crate) fn open_blocks<'a>(
    cluster: &'a Cluster,
    demand: &'a Demand,
    outlook: &'a impl Outlook,
) -> impl FnMut(HostIndex) -> bool + 'a {
    let (wiring, mut known) = (cluster.wiring(), BTreeMap::new());
    let has_blocks = cluster.config.settings.fabric.kind == Some(FabricKind::Blocks);
    move |host| {
        let leaf = has_blocks.then(|| wiring.leaf_of.get(&host)).flatten();
        leaf.is_none_or(|leaf| {
            *known.entry(*leaf).or_insert_with(|| {
                let mut loads =
                    wiring.hosts_of[leaf].iter().map(|&index| outlook.load(index, cluster.host(index)));
                loads.all(|load| !(load.exclusive_block || demand.exclusive_block && load.has_jobs()))
            })
        })
    }
}

/// As `choose`, but heeding the fabric.
pub(crate) fn choose_near(cluster: &Cluster, demand: &Demand, seats: Vec<Seat>) -> Option<Vec<Seat>> {
    if !is_heeded(cluster, demand) {
        return choose(demand, seats);
    }
    let anyhow = choose(demand, seats.clone())?;
    // Nearness is not worth booting a node or taking a heavier one, unless the job cannot start without.
    let order = |seat: &Seat| (seat.readiness, seat.weight);
    let worst = anyhow.iter().filter(|seat| !seat.required).map(order).max();
    let good =
        Vec::from_iter(seats.iter().filter(|seat| seat.required || Some(order(seat)) <= worst).copied());
    let mut counts = vec![anyhow.len() as u32, demand.min_nodes];
    counts.dedup();
    let offers = [Some(&good), Some(&seats).filter(|seats| seats.len() > good.len())];
    counts.into_iter().find_map(|count| {
        offers.into_iter().flatten().find_map(|seats| Search::new(cluster, demand, seats).run(count))
    })
}

/// The seats under one leaf.
#[derive(Default)]
struct Leaf {
    seats: Vec<Seat>,
    room: Room,
    is_required: bool,
}

struct Search<'a> {
    fabric: &'a Fabric,
    wiring: &'a Wiring,
    demand: &'a Demand,
    leaves: BTreeMap<u32, Leaf>,
}

impl<'a> Search<'a> {
    fn new(cluster: &'a Cluster, demand: &'a Demand, seats: &[Seat]) -> Self {
        let (wiring, mut leaves) = (cluster.wiring(), BTreeMap::<u32, Leaf>::new());
        for seat in seats {
            let leaf = leaves.entry(wiring.leaf(seat.host)).or_default();
            leaf.seats.push(*seat);
            (leaf.room, leaf.is_required) = (leaf.room + Room::of(seat), leaf.is_required || seat.required);
        }
        Self { fabric: &cluster.config.settings.fabric, wiring, demand, leaves }
    }

    /// `count` is how many nodes the job would have if the fabric did not matter.
    fn run(&self, count: u32) -> Option<Vec<Seat>> {
        let demand = self.demand;
        // A job that names only its tasks may find room on fewer nodes.
        let least = if crate::choose::wants_most_nodes(demand) { count } else { demand.min_nodes } as usize;
        if self.fabric.kind == Some(FabricKind::Tree) {
            let most = demand.most_switches.map_or(usize::MAX, |most| most as usize);
            return self.lowest_first(usize::MAX).find_map(|leaves| match self.fewest(&leaves, least) {
                Some((used, _)) if used > 1 && self.fabric.dragonfly && demand.most_switches.is_none() => {
                    self.spread(&leaves, least)
                }
                found => found.filter(|(used, _)| *used <= most).map(|(_, seats)| seats),
            });
        }
        let (sizes, all) =
            (&self.wiring.block_sizes, || self.leaves.range(..APART).map(|(_, leaf)| leaf).collect());
        let level = sizes.iter().position(|&size| size >= count);
        match demand.resources.nearness.as_ref().and_then(|it| it.segment) {
            Some(size @ 1..) => {
                let count = count.next_multiple_of(size) as usize;
                self.lowest_first(usize::MAX)
                    .chain([all()])
                    .find_map(|it| self.segments(&it, count, size as usize))
            }
            _ => {
                let most = count.div_ceil(sizes[0]) as usize;
                let domains = self.lowest_first(level.unwrap_or(usize::MAX)).chain(level.is_none().then(all));
                let mut found = domains.filter_map(|leaves| self.fewest(&leaves, least));
                found.find(|(used, _)| *used <= most).map(|(_, seats)| seats)
            }
        }
    }

    /// The leaves of each domain up to a level that has the required nodes: lowest first, then fullest.
    fn lowest_first(&self, top: usize) -> impl Iterator<Item = Vec<&Leaf>> {
        let required = self.leaves.values().filter(|leaf| leaf.is_required).count();
        let domains = self.wiring.domains.iter().filter(|domain| domain.level <= top).filter_map(|domain| {
            let leaves =
                domain.leaves.ranges().flat_map(|range| self.leaves.range(range)).map(|(_, leaf)| leaf);
            let leaves = Vec::from_iter(leaves);
            let seats: usize = leaves.iter().map(|leaf| leaf.seats.len()).sum();
            (seats > 0 && leaves.iter().filter(|leaf| leaf.is_required).count() == required)
                .then_some(((domain.level, seats), leaves))
        });
        let mut domains = Vec::from_iter(domains);
        domains.sort_by_key(|(order, _)| *order);
        domains.into_iter().map(|(_, leaves)| leaves)
    }

    /// Orders leaves so that few hold `least` nodes: those required, then the largest, until a smaller will do.
    /// Seats count in whole `unit`s.
    fn best_fit<'l>(&self, leaves: &[&'l Leaf], least: usize, unit: usize) -> Option<(usize, Vec<&'l Leaf>)> {
        let (wanted, size) = (Room::wanted(self.demand), |leaf: &Leaf| leaf.seats.len() / unit * unit);
        let mut leaves = leaves.to_vec();
        leaves.sort_by_key(|leaf| Reverse((leaf.is_required, size(leaf))));
        let (mut nodes, mut room) = (0, Room::default());
        for next in 0..leaves.len() {
            let completes = |leaf: &&Leaf| nodes + size(leaf) >= least && (room + leaf.room).holds(wanted);
            let more_are_required = leaves.get(next + 1).is_some_and(|leaf| leaf.is_required);
            if !more_are_required && completes(&leaves[next]) {
                let others = if leaves[next].is_required { next..next + 1 } else { next..leaves.len() };
                let smallest =
                    others.filter(|&at| completes(&leaves[at])).min_by_key(|&at| size(leaves[at]))?;
                leaves[next..=smallest].rotate_right(1);
                return Some((next + 1, leaves));
            }
            (nodes, room) = (nodes + size(leaves[next]), room + leaves[next].room);
        }
        None
    }

    /// The job's seats on the fewest of these leaves, with how many of them it has nodes on.
    fn fewest(&self, leaves: &[&Leaf], least: usize) -> Option<(usize, Vec<Seat>)> {
        let (mut used, leaves) = self.best_fit(leaves, least, 1)?;
        // Sums can promise more than a limit on nodes allows.
        loop {
            if let Some(seats) =
                choose(self.demand, leaves[..used].iter().flat_map(|it| it.seats.clone()).collect())
            {
                let on = std::collections::BTreeSet::from_iter(
                    seats.iter().map(|seat| self.wiring.leaf(seat.host)),
                );
                return Some((on.len(), seats));
            }
            (used < leaves.len()).then_some(())?;
            used = (used + used.div_ceil(2)).min(leaves.len());
        }
    }

    /// A node from each leaf in turn.
    fn spread(&self, leaves: &[&Leaf], least: usize) -> Option<Vec<Seat>> {
        let mut turns = Vec::from_iter(leaves.iter().flat_map(|leaf| leaf.seats.iter().copied().enumerate()));
        turns.sort_by_key(|(turn, seat)| (!seat.required, *turn));
        let seats = Vec::from_iter(turns.into_iter().map(|(_, seat)| seat));
        let (wanted, mut room) = (Room::wanted(self.demand), Room::default());
        let enough = seats.iter().enumerate().position(|(at, seat)| {
            room = room + Room::of(seat);
            at + 1 >= least && room.holds(wanted) && seats.get(at + 1).is_none_or(|next| !next.required)
        })?;
        choose(self.demand, seats[..=enough].to_vec()).or_else(|| choose(self.demand, seats))
    }

    /// `count` nodes in whole segments, of which a block may hold several.
    fn segments(&self, leaves: &[&Leaf], count: usize, size: usize) -> Option<Vec<Seat>> {
        let (_, leaves) = self.best_fit(leaves, count, size)?;
        let mut segments = Vec::new();
        for leaf in &leaves {
            let mut seats = leaf.seats.clone();
            seats.sort_by_key(|seat| (!seat.required, seat.readiness, Reverse(seat.capacity.tasks)));
            segments.extend(seats.chunks_exact(size).map(<[Seat]>::to_vec));
        }
        segments.sort_by_key(|segment| !segment[0].required);
        let taken = segments.get(..count / size)?.concat();
        let required = |seats: &[Seat]| seats.iter().filter(|seat| seat.required).count();
        (required(&taken) == leaves.iter().map(|leaf| required(&leaf.seats)).sum::<usize>()).then_some(())?;
        choose(self.demand, taken)
    }
}
