//! Keeps a job's cloud nodes in one zone, and out of the places that have just refused a launch.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::Zone;

use crate::place::Seat;
use crate::{Cluster, Demand, Host, Shape, Source};

/// Which of the cloud's refusals a placement takes for final.
#[derive(Clone, Copy)]
pub(crate) enum Heed {
    All,
    /// Those that will stand until a person acts.
    Lasting,
    None,
}

impl Heed {
    fn most(self, source: &Source) -> u32 {
        match self {
            Self::All => source.most,
            Self::Lasting => source.most_in_time,
            Self::None => u32::MAX,
        }
    }
}

/// Which cloud machines a placement may use.
#[derive(Clone, Copy)]
pub(crate) struct Reach<'a> {
    /// `None` is any.
    pub zone: Option<&'a Zone>,
    /// How many a source must be good for.
    pub launches: u32,
    pub heed: Heed,
    /// A node that is off is as good as one that is up.
    pub is_lavish: bool,
    /// Any nodes that are enough will do, not only the best.
    pub is_hasty: bool,
}

impl Reach<'_> {
    fn covers(self, zone: Option<&Zone>) -> bool {
        self.zone.zip(zone).is_none_or(|(wanted, zone)| wanted == zone)
    }

    /// Whether the machine that the node has is of use.
    pub fn keeps(self, host: &Host) -> bool {
        self.covers(host.zone())
    }

    pub fn source(self, shape: &Shape) -> Option<&Source> {
        shape
            .sources
            .iter()
            .find(|source| self.heed.most(source) >= self.launches && self.covers(source.zone.as_ref()))
    }
}

/// Each shape that the seats would launch, with how many.
fn launches<'a>(cluster: &'a Cluster, seats: &[Seat]) -> Vec<(&'a Shape, u32)> {
    let mut counts = BTreeMap::new();
    for (host, shape) in seats.iter().filter_map(|seat| Some((cluster.host(seat.host), seat.shape?))) {
        counts.entry((&host.node.pool, shape)).or_insert((&host.shapes[shape], 0)).1 += 1;
    }
    counts.into_values().collect()
}

/// The most preferred zone in which the seats can all be. The inner `None` says that zones do not come into it.
pub(crate) fn common_zone<'a>(cluster: &'a Cluster, seats: &[Seat], heed: Heed) -> Option<Option<&'a Zone>> {
    let mut kept =
        seats.iter().filter(|seat| seat.shape.is_none()).filter_map(|seat| cluster.host(seat.host).zone());
    let fixed = kept.next();
    if kept.any(|zone| Some(zone) != fixed) {
        return None;
    }
    let launches = launches(cluster, seats);
    let serves = |zone: &Option<&Zone>| {
        let reach = |count| Reach { zone: *zone, launches: count, heed, is_lavish: false, is_hasty: false };
        launches.iter().all(|(shape, count)| reach(*count).source(shape).is_some())
    };
    match launches.first().filter(|_| fixed.is_none()) {
        Some((first, _)) => first.sources.iter().map(|source| source.zone.as_ref()).find(serves),
        None => Some(fixed).filter(serves),
    }
}

/// What `attempt` finds with no regard to zones, if that lies in one. Otherwise the best of its finds in each.
pub(crate) fn within_one_zone(
    cluster: &Cluster,
    demand: &Demand,
    heed: Heed,
    attempt: impl Fn(Reach) -> Option<Vec<Seat>>,
) -> Option<Vec<Seat>> {
    let anywhere = Reach { zone: None, launches: 1, heed, is_lavish: false, is_hasty: false };
    let seats = attempt(anywhere)?;
    if common_zone(cluster, &seats, heed).is_some() {
        return Some(seats);
    }
    let in_zone = |zone| {
        let mut reach = Reach { zone, ..anywhere };
        loop {
            let seats = attempt(reach)?;
            // A source that is good for some of the machines, but not all, is left out of the next try.
            let too_few = launches(cluster, &seats).into_iter().filter_map(|(shape, count)| {
                reach.source(shape).map(|source| heed.most(source)).filter(|&most| most < count)
            });
            match too_few.min() {
                Some(most) => reach.launches = most + 1,
                None => return common_zone(cluster, &seats, heed).map(|_| seats),
            }
        }
    };
    zones(cluster, demand).into_iter().filter_map(in_zone).min_by_key(|seats| {
        let shapes = seats.iter().filter_map(|seat| seat.shape);
        (shapes.clone().count(), shapes.max())
    })
}

/// Those of the demand's pools, in order of preference.
fn zones<'a>(cluster: &'a Cluster, demand: &Demand) -> Vec<Option<&'a Zone>> {
    let members = demand.parts().flat_map(|part| cluster.members(&part.partition));
    let mut pools: Vec<&Arc<[Shape]>> = members.map(|&index| &cluster.host(index).shapes).collect();
    pools.dedup_by(|a, b| Arc::ptr_eq(a, b));
    let mut zones = Vec::new();
    for source in pools.into_iter().flat_map(|shapes| shapes.iter()).flat_map(|shape| &shape.sources) {
        if !zones.contains(&source.zone.as_ref()) {
            zones.push(source.zone.as_ref());
        }
    }
    zones
}
