//! Turns a count of CPUs and devices into particular ones.

use drover_model::{GPU, Gres, GresGrant, Hardware, IndexSet, Share};

use crate::place::Seat;
use crate::{Cluster, Demand, Host, HostIndex, Shape};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub host: HostIndex,
    /// The machine to launch, if the node is off.
    pub launch: Option<Shape>,
    pub share: Share,
}

pub(crate) fn grant(cluster: &Cluster, demand: &Demand, seat: &Seat) -> Grant {
    let (host, hardware) = (cluster.host(seat.host), seat.hardware(cluster));
    let need = demand.need(&cluster.config.settings, hardware, host.load(), seat.tasks);
    let mut free: IndexSet = [0..=hardware.cpus().saturating_sub(1)].into_iter().collect();
    host.tenants().iter().for_each(|tenant| free.remove_all(&tenant.share.cpus));
    let share = Share {
        node: host.node.name.clone(),
        tasks: seat.tasks,
        cpus: free.iter().take(need.cpus as usize).collect(),
        memory: need.memory,
        gres: need.gres.into_iter().map(|gres| grant_gres(host, hardware, gres)).collect(),
    };
    Grant { host: seat.host, launch: seat.shape.map(|shape| host.shapes[shape].clone()), share }
}

fn grant_gres(host: &Host, hardware: &Hardware, gres: Gres) -> GresGrant {
    let mut free = IndexSet::default();
    let mut first = 0;
    for offer in hardware.gres.iter().filter(|offer| offer.name == GPU && gres.name == GPU) {
        let count = u32::try_from(offer.count).unwrap_or(u32::MAX);
        if offer.kind == gres.kind && count > 0 {
            free.insert_range(first..=first.saturating_add(count - 1));
        }
        first = first.saturating_add(count);
    }
    let held = host.tenants().iter().flat_map(|tenant| &tenant.share.gres);
    held.filter(|grant| grant.gres.name == gres.name).for_each(|grant| free.remove_all(&grant.devices));
    GresGrant { devices: free.iter().take(gres.count as usize).collect(), gres }
}
