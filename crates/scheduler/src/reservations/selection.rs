//! Chooses the nodes, cores and devices of a reservation.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use drover_model::ReservationFlag::{IgnoreJobs, Maintenance, Replace};
use drover_model::{
    AfterReboot, Extent, Gres, GresGrant, IndexSet, NodeMix, NodeName, Reservation, ReservationFault,
    ReservedNode, Timestamp, Topology,
};

use crate::load::join_grant;
use crate::{Cluster, Host, HostIndex, Readiness, deal, gres};

/// The node less the cores that it keeps for the system: the last of each socket, from the last socket back.
pub(super) fn usable_cores(host: &Host) -> ReservedNode {
    let node = &host.node;
    let topology @ Topology { sockets, cores_per_socket, threads_per_core } = node.hardware.topology;
    let mut cores: IndexSet = topology.cores().checked_sub(1).map(|last| 0..=last).into_iter().collect();
    for kept in 0..node.system.cores.min(topology.cores()) {
        cores.remove((sockets - kept % sockets) * cores_per_socket - 1 - kept / sockets);
    }
    ReservedNode { node: node.name.clone(), cores, threads_per_core, gres: Vec::new() }
}

impl Host {
    /// All of it, as a reservation of whole nodes has it.
    pub fn reserved_whole(&self) -> ReservedNode {
        usable_cores(self)
    }

    /// Whether a reservation that counts its nodes would rather have another.
    pub fn is_unfit_for(&self, reservation: &Reservation, now: Timestamp) -> bool {
        let node = &self.node;
        let will_resume = node.cycle.reboot.as_ref().is_some_and(|it| it.then == Some(AfterReboot::Resume));
        let is_out = node.retiring || (node.is_withheld() && !will_resume && !reservation.has(Maintenance));
        is_out || (reservation.has(Replace) && reservation.is_active(now) && !self.tenants().is_empty())
    }
}

/// What a node has free for the whole of the reservation's time.
struct Offer<'a> {
    index: HostIndex,
    host: &'a Host,
    free: ReservedNode,
    /// What the reservation has of it already.
    kept: Option<&'a ReservedNode>,
    /// The first thing that takes some of it.
    obstacle: Option<ReservationFault>,
    /// A job or a reservation that is no obstacle has some of it.
    is_shared: bool,
}

struct Search<'a> {
    cluster: &'a Cluster,
    wanted: &'a Reservation,
    kept: BTreeMap<&'a NodeName, &'a ReservedNode>,
    /// Jobs on the nodes that it has were let in, or were there when it was made.
    trusts_kept: bool,
    rivals: BTreeSet<&'a str>,
}

impl<'a> Search<'a> {
    fn offer(&self, index: HostIndex) -> Offer<'a> {
        let (host, calendar, wanted) = (self.cluster.host(index), &self.cluster.calendar, self.wanted);
        let (mut free, kept) = (usable_cores(host), self.kept.get(&host.node.name).copied());
        let (mut taken, mut obstacle, mut is_shared) = (Vec::new(), None, false);
        for (entry, held) in calendar.holdings(&host.node.name) {
            let other = &entry.reservation;
            if !self.rivals.contains(other.name.as_str()) {
                continue;
            }
            if wanted.may_overlap() || other.may_overlap() {
                is_shared = true;
                continue;
            }
            obstacle.get_or_insert(ReservationFault::Overlaps(other.name.clone()));
            match other.extent.is_partial() {
                true => free.cores.remove_all(&held.cores),
                false => free.cores = IndexSet::default(),
            }
            taken.extend(held.gres.iter().cloned());
        }
        let start = wanted.period_at(calendar.now).since;
        let staying = host.tenants().iter().filter(|tenant| {
            !calendar.is_seated(tenant.job, &wanted.name)
                && tenant.expires.is_none_or(|end| end.max(calendar.now) >= start)
        });
        for tenant in staying {
            if wanted.has(IgnoreJobs) || (self.trusts_kept && kept.is_some()) {
                is_shared = true;
                continue;
            }
            obstacle.get_or_insert(ReservationFault::JobInTheWay(tenant.job));
            tenant.share.cpus.iter().for_each(|cpu| free.cores.remove(cpu / free.threads_per_core.max(1)));
            taken.extend(tenant.share.gres.iter().cloned());
        }
        free.gres = gres::subtract(gres::stock(&host.node.hardware), &taken);
        Offer { index, host, free, kept, obstacle, is_shared }
    }

    fn is_of_use(&self, offer: &Offer) -> bool {
        let extent = &self.wanted.extent;
        if !extent.is_partial() {
            return offer.obstacle.is_none();
        }
        offer.free.cores.len() >= extent.cores_per_node.unwrap_or(1)
            && extent.gres_per_node.iter().all(|wanted| stock_of(offer, wanted) >= wanted.count)
    }

    /// The nodes that it might have, best first.
    fn candidates(&self) -> Result<Vec<Offer<'a>>, ReservationFault> {
        let (cluster, wanted, now) = (self.cluster, self.wanted, self.cluster.calendar.now);
        let members = wanted.extent.partition.iter().flat_map(|name| cluster.members(name)).copied();
        let (mut seen, kept) = (BTreeSet::new(), self.kept.keys().filter_map(|name| cluster.find(name)));
        let mut indexes: Vec<_> = members.chain(kept).filter(|index| seen.insert(*index)).collect();
        if let Some(features) = &wanted.extent.features {
            indexes.retain(|&index| features.rule.admits(&cluster.host(index).node.features));
            indexes.first().ok_or(ReservationFault::NoSuchFeatures)?;
        }
        let mut offers: Vec<_> = indexes.into_iter().map(|index| self.offer(index)).collect();
        offers.retain(|it| self.is_of_use(it) && (it.kept.is_some() || !it.host.is_unfit_for(wanted, now)));
        offers.sort_by_cached_key(|offer| {
            let tenants = offer.host.tenants();
            let has_own_job =
                tenants.iter().any(|tenant| cluster.calendar.is_seated(tenant.job, &wanted.name));
            let is_off = offer.host.readiness != Readiness::Up;
            (
                offer.host.is_unfit_for(wanted, now),
                offer.kept.is_none(),
                !has_own_job,
                offer.is_shared,
                is_off,
            )
        });
        Ok(offers)
    }
}

fn stock_of(offer: &Offer, wanted: &Gres) -> u64 {
    let serving = offer.free.gres.iter().filter(|grant| grant.gres.serves(wanted));
    serving.map(|grant| grant.gres.count).fold(0, u64::saturating_add)
}

/// The first of the offers that together have what is asked for in all.
fn enough<'a, 'o>(extent: &Extent, offers: &[&'o Offer<'a>], first: usize) -> Option<Vec<&'o Offer<'a>>> {
    let (mut cores, mut gres) = (extent.cores.unwrap_or(0), extent.gres.clone());
    let mut chosen = Vec::new();
    for (place, &offer) in offers.iter().enumerate() {
        let has_lacking = gres.iter().any(|wanted| wanted.count > 0 && stock_of(offer, wanted) > 0);
        let is_needed = match extent.node_count {
            Some(count) => chosen.len() < count as usize,
            None if gres.iter().any(|wanted| wanted.count > 0) => has_lacking,
            None => cores > 0 || chosen.is_empty(),
        };
        if place < first || is_needed {
            cores = cores.saturating_sub(extent.cores_per_node.unwrap_or(offer.free.cores.len()));
            gres.iter_mut().for_each(|it| it.count = it.count.saturating_sub(stock_of(offer, it)));
            chosen.push(offer);
        }
    }
    let has_nodes = chosen.len() >= extent.node_count.unwrap_or(1) as usize;
    (has_nodes && cores == 0 && gres.iter().all(|wanted| wanted.count == 0)).then_some(chosen)
}

fn counted<'a, 'o>(extent: &Extent, offers: &'o [Offer<'a>]) -> Option<Vec<&'o Offer<'a>>> {
    let among = |mut offers: Vec<&'o Offer<'a>>, first: usize| {
        enough(extent, &offers, first).or_else(|| {
            let stocks = |offer: &Offer| Vec::from_iter(extent.gres.iter().map(|it| stock_of(offer, it)));
            offers[first..].sort_by_cached_key(|offer| Reverse((stocks(offer), offer.free.cores.len())));
            enough(extent, &offers, first)
        })
    };
    match extent.features.as_ref().and_then(|features| features.mix.as_ref()) {
        None => among(offers.iter().collect(), 0),
        Some(NodeMix::AllAlike(rules)) => rules.iter().find_map(|rule| {
            among(offers.iter().filter(|offer| rule.admits(&offer.host.node.features)).collect(), 0)
        }),
        Some(NodeMix::Counts(counts)) => {
            let (mut first, mut rest) = (Vec::new(), Vec::from_iter(offers));
            for (rule, count) in counts {
                let (before, count) = (first.len(), *count as usize);
                first.extend(rest.extract_if(.., |offer| rule.admits(&offer.host.node.features)).take(count));
                (first.len() - before == count).then_some(())?;
            }
            let required = first.len();
            among([first, rest].concat(), required)
        }
    }
}

/// What the reservation takes of each of its nodes.
fn carve(extent: &Extent, chosen: &[&Offer], is_even: bool) -> Option<Vec<ReservedNode>> {
    let room: Vec<u32> = chosen.iter().map(|offer| offer.free.cores.len()).collect();
    let counts = match (extent.cores_per_node, extent.cores) {
        (Some(each), _) => vec![each; room.len()],
        (None, Some(all)) if is_even => deal::evenly(all.max(room.len() as u32), &room),
        (None, Some(all)) => deal::in_order(all, &room),
        (None, None) if extent.gres_per_node.is_empty() => room,
        (None, None) => vec![1; room.len()],
    };
    let mut wanted = vec![extent.gres_per_node.clone(); chosen.len()];
    for total in &extent.gres {
        let mut missing = total.count;
        for (offer, wanted) in chosen.iter().zip(&mut wanted) {
            let count = stock_of(offer, total).min(missing);
            missing -= count;
            match wanted.iter_mut().find(|each| each.serves(total)) {
                Some(each) => each.count = each.count.max(count),
                None => wanted.push(Gres { count, ..total.clone() }),
            }
        }
    }
    let parts = chosen.iter().zip(counts).zip(wanted).map(|((offer, count), wanted)| {
        let mut cores =
            offer.kept.map_or_else(IndexSet::default, |kept| kept.cores.intersection(&offer.free.cores));
        cores = cores.lowest(count);
        let mut others = offer.free.cores.clone();
        others.remove_all(&cores);
        cores.insert_all(&others.lowest(count - cores.len()));
        let had = |device| offer.kept.iter().flat_map(|it| &it.gres).any(|it| it.devices.contains(device));
        let mut gres: Vec<GresGrant> = Vec::new();
        let picked = gres::pick(&offer.free.gres, &wanted, true, |device| u64::from(!had(device)))?;
        picked.iter().for_each(|grant| join_grant(&mut gres, grant, u64::saturating_add));
        Some(ReservedNode { cores, gres, ..offer.free.clone() })
    });
    parts.collect()
}

/// What `wanted` is to hold: some or all of each node in `named`, or else as much of its partition as it counts.
/// It keeps what it can of what `old` had.
pub fn select_for_reservation(
    cluster: &Cluster,
    wanted: &Reservation,
    named: Option<&[HostIndex]>,
    old: Option<&Reservation>,
) -> Result<Vec<ReservedNode>, ReservationFault> {
    let (calendar, extent) = (&cluster.calendar, &wanted.extent);
    let rivals = calendar.all().filter(|other| {
        other.name != wanted.name && wanted.coincides_with(other, calendar.now, calendar.zone())
    });
    let search = Search {
        cluster,
        wanted,
        kept: old.iter().flat_map(|old| &old.nodes).map(|held| (&held.node, held)).collect(),
        trusts_kept: old.is_some_and(|old| old.period.since <= wanted.period.since),
        rivals: rivals.map(|other| other.name.as_str()).collect(),
    };
    let too_few = || ReservationFault::TooFewFree(extent.partition.clone().filter(|_| named.is_none()));
    let offers: Vec<Offer> = match named {
        Some(named) => named.iter().map(|&index| search.offer(index)).collect(),
        None => search.candidates()?,
    };
    let mut chosen = match named {
        None => counted(extent, &offers).ok_or_else(too_few)?,
        Some([]) => Vec::new(),
        Some(_) => {
            let cause = |offer: &Offer| offer.obstacle.clone();
            if let Some(useless) = offers.iter().find(|offer| !search.is_of_use(offer)) {
                return Err(cause(useless).unwrap_or_else(too_few));
            }
            let extent = Extent { node_count: None, ..extent.clone() };
            enough(&extent, &Vec::from_iter(&offers), offers.len())
                .ok_or_else(|| offers.iter().find_map(cause).unwrap_or_else(too_few))?
        }
    };
    chosen.sort_by_key(|offer| offer.index);
    match extent.is_partial() {
        true => carve(extent, &chosen, named.is_some() || extent.node_count.is_some()).ok_or_else(too_few),
        false => Ok(chosen.iter().map(|offer| usable_cores(offer.host)).collect()),
    }
}
