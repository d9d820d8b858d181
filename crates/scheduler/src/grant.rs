//! What a job that starts is given.

use drover_model::{MemoryRequest, Share, Zone};

use crate::place::{Outlook, Seat, needs};
use crate::zones::{Heed, common_zone};
use crate::{Cluster, Demand, HostIndex, Shape};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Which of the demand's parts it is for.
    pub part: usize,
    pub host: HostIndex,
    /// The machine to launch, if the node is off.
    pub launch: Option<Shape>,
    /// Where.
    pub zone: Option<Zone>,
    pub share: Share,
    /// The request for memory, with the default for this node filled in.
    pub memory: MemoryRequest,
    pub reservation: Option<drover_model::ReservationName>,
}

pub(crate) fn grants_in(
    cluster: &Cluster,
    demand: &Demand,
    seats: &[Seat],
    outlook: &impl Outlook,
) -> Vec<Grant> {
    let parts: Vec<&Demand> = demand.parts().collect();
    let zone = common_zone(cluster, seats, Heed::All).flatten();
    let grants = seats.iter().zip(needs(cluster, demand, seats, outlook)).map(|(seat, need)| {
        let (host, tasks) = (cluster.host(seat.host), seat.portion.tasks);
        let threads = seat.hardware(cluster).topology.threads_per_core.max(1);
        let idle_threads =
            threads.saturating_sub(parts[seat.part].resources.threads_per_core.unwrap_or(threads));
        Grant {
            part: seat.part,
            host: seat.host,
            launch: seat.shape.map(|shape| host.shapes[shape].clone()),
            zone: zone.cloned(),
            share: Share {
                node: host.node.name.clone(),
                tasks,
                idle_cpus: need.cpu_ids.len() / threads * idle_threads,
                cpus: need.cpu_ids,
                memory: need.memory,
                gres: need.gres,
                price: None,
            },
            memory: parts[seat.part].memory_request(seat.hardware(cluster)),
            reservation: seat.door.reservation(parts[seat.part]).cloned(),
        }
    });
    grants.collect()
}
