//! Finds the jobs that must give back what they have borrowed of a reservation.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Bound;

use drover_model::{JobId, Reservation};

use super::fence::overlaps;
use crate::load::Load;
use crate::place::{Outlook, Present, fits, place};
use crate::{Cluster, Host, HostIndex, Queue};

/// The cluster as it is now, less these jobs.
struct Without<'a>(&'a BTreeSet<JobId>);

impl Outlook for Without<'_> {
    fn load<'a>(&self, _: HostIndex, host: &'a Host) -> Cow<'a, Load> {
        let staying = host.holders().filter(|tenant| !self.0.contains(&tenant.job));
        Cow::Owned(Load::of(staying))
    }
}

/// Of the jobs that `can_yield`, those on the nodes where the reservation's waiting jobs would otherwise start.
pub fn borrowers_in_the_way(
    cluster: &Cluster,
    queue: &Queue,
    reservation: &Reservation,
    can_yield: impl Fn(JobId) -> bool,
) -> BTreeSet<JobId> {
    let mut borrowers = BTreeSet::new();
    for held in &reservation.nodes {
        let tenants = cluster.find(&held.node).into_iter().flat_map(|index| cluster.host(index).tenants());
        let within =
            tenants.filter(|tenant| overlaps(&tenant.share, reservation, held)).map(|tenant| tenant.job);
        borrowers.extend(
            within.filter(|&job| !cluster.calendar.is_seated(job, &reservation.name) && can_yield(job)),
        );
    }
    if borrowers.is_empty() {
        return borrowers;
    }
    let demands = queue.heads(Bound::Unbounded).map(|(_, demand)| demand);
    let waiting = demands.filter(|demand| demand.needs_reservation() && demand.claims(&reservation.name));
    let stuck =
        waiting.filter_map(|demand| cluster.permit(demand).ok()).filter(|it| !fits(cluster, it, &Present));
    let seats = stuck.filter_map(|demand| place(cluster, &demand, &Without(&borrowers))).flatten();
    let tenants = seats.flat_map(|seat| cluster.host(seat.host).tenants());
    tenants.map(|tenant| tenant.job).filter(|job| borrowers.contains(job)).collect()
}
