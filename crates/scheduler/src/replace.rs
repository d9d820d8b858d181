//! Makes way for a job that needs other machines than its pool's nodes now are, or needs them in one zone.

use std::borrow::Cow;

use drover_model::Partition;

use crate::load::Load;
use crate::place::{Outlook, Seat, place};
use crate::reservations::Vacant;
use crate::zones::Heed;
use crate::{Cluster, Demand, Host, HostIndex, Queue, Readiness};

/// The nodes that are in service, empty, and each any machine of its pool. If `PATIENT`, also those that will
/// be once a pause or a shortage has passed.
struct Replaced<const PATIENT: bool> {
    only_idle: bool,
}

impl<const PATIENT: bool> Outlook for Replaced<PATIENT> {
    const AT_BEST: bool = true;
    const HEED: Heed = if PATIENT { Heed::Lasting } else { Heed::All };

    fn load<'a>(&self, _: HostIndex, host: &'a Host) -> Cow<'a, Load> {
        let node = &host.node;
        let in_service = match node.pool {
            Some(_) => node.drain.iter().chain(&node.down).all(|note| PATIENT && note.by.is_none()),
            None => host.readiness != Readiness::Unavailable,
        };
        if in_service && (host.tenants().is_empty() || !self.only_idle) {
            Cow::default()
        } else {
            Cow::Owned(Load::full())
        }
    }
}

/// Where a demand that fits no nodes as they are will fit, with no help from anyone. Keeping those nodes for
/// it keeps its place in line.
pub(crate) fn in_time(cluster: &Cluster, demand: &Demand) -> Option<Vec<Seat>> {
    cluster.config.partition(&demand.partition).filter(|partition| !partition.pools.is_empty())?;
    [true, false].into_iter().find_map(|only_idle| place(cluster, demand, &Replaced::<true> { only_idle }))
}

fn has_choice(cluster: &Cluster, partition: &Partition) -> bool {
    let has_zones = cluster.config.account().is_some();
    let mut pools = partition.pools.iter().filter_map(|name| cluster.config.pool(name));
    pools.any(|pool| pool.machines.len() > 1 || has_zones)
}

/// Where a demand that fits no nodes as they are would fit, once some had been replaced.
fn after_replacement(cluster: &Cluster, demand: &Demand) -> Option<Vec<Seat>> {
    cluster.config.partition(&demand.partition).filter(|partition| has_choice(cluster, partition))?;
    // No working machine is given up while launches are failing.
    let mut nodes = cluster.members(&demand.partition).iter().map(|&index| &cluster.host(index).node);
    if nodes.any(|node| node.pool.is_some() && node.down.as_ref().is_some_and(|note| note.by.is_none())) {
        return None;
    }
    [true, false].into_iter().find_map(|only_idle| place(cluster, demand, &Replaced::<false> { only_idle }))
}

/// The nodes that the first job in line in some partition needs to launch for itself. Those that
/// have a machine must lose it, and those that are off must stay so.
pub fn wanted_anew(cluster: &Cluster, queue: &Queue) -> Vec<HostIndex> {
    let first_in_line = |partition: &Partition| {
        let heads = queue.heads_of(&partition.name).map(|(_, demand)| demand);
        heads
            .filter(|demand| cluster.lacking_license(demand).is_none() && cluster.permit(demand).is_ok())
            .find_map(|demand| place(cluster, demand, &Vacant).or_else(|| after_replacement(cluster, demand)))
    };
    let partitions = cluster.config.partitions.iter().filter(|partition| has_choice(cluster, partition));
    let seats = partitions.filter_map(first_in_line).flatten();
    seats.filter(|seat| seat.shape.is_some()).map(|seat| seat.host).collect()
}
