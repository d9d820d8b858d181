//! One walk down the queue, finding the jobs that can start now without delaying any ahead of them.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use drover_model::{Effort, JobId, PartitionName, TimeLimit, Timestamp};

use crate::grant::grants_in;
use crate::place::{Seat, fits, place};
use crate::plan::Plan;
use crate::replace::in_time;
use crate::reservations::{Lasting, Vacant};
use crate::window::Promised;
use crate::{Cluster, Demand, Grant, Queue, Rank};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub job: JobId,
    pub demand: Arc<Demand>,
    pub grants: Vec<Grant>,
    /// Below the demand's if the job accepts less in order to start sooner.
    pub time_limit: TimeLimit,
    pub backfilled: bool,
}

pub struct Pass {
    now: Timestamp,
    cursor: Bound<Rank>,
    /// Made only when a job could jump the queue, so a full cluster costs no planning.
    plan: Plan,
    /// Partitions where nothing more can start.
    closed: BTreeSet<PartitionName>,
    tried: u64,
}

impl Pass {
    /// Considers every job, or with `first`, skips those ahead of it: they could not start last
    /// time, and nothing has been freed since.
    pub fn new(cluster: &Cluster, now: Timestamp, first: Option<Rank>) -> Self {
        let first = first.filter(|_| {
            cluster.config.settings.backfill && !cluster.config.settings.policy.limits_stop_queue
        });
        let cursor = first.map_or(Bound::Unbounded, Bound::Included);
        Self { now, cursor, plan: Plan::new(now), closed: BTreeSet::new(), tried: 0 }
    }

    pub fn effort(&self, queue: &Queue) -> Effort {
        Effort {
            tried: self.tried,
            planned: self.plan.starts().count() as u64,
            queued: queue.places() as u64,
        }
    }

    /// The next job to start. Before asking again, the caller gives it its nodes, or at least
    /// takes it out of the queue.
    pub fn next(&mut self, cluster: &Cluster, queue: &Queue) -> Option<Start> {
        let mut heads = queue.heads_in(self.cursor, |partition| !self.closed.contains(partition));
        while let Some((&rank, head)) = heads.next() {
            let start = self.permit(cluster, &head.demand).and_then(|demand| {
                let (seats, time_limit) = self.find_room(cluster, queue, rank, &demand)?;
                start_on(cluster, rank, demand, &seats, time_limit, !self.plan.is_empty())
            });
            if start.is_some() {
                self.cursor = Bound::Included(rank);
                return start;
            }
            if self.closed.contains(&head.demand.partition) {
                heads.close();
            }
        }
        None
    }

    fn permit(&mut self, cluster: &Cluster, demand: &Arc<Demand>) -> Option<Arc<Demand>> {
        has_extras(cluster, demand).then_some(())?;
        let verdict = cluster.permit(demand);
        if verdict.as_ref().is_err_and(|barrier| cluster.stops_queue(barrier)) {
            self.closed.insert(demand.partition.clone());
        }
        verdict.ok()
    }

    fn find_room(
        &mut self,
        cluster: &Cluster,
        queue: &Queue,
        rank: Rank,
        demand: &Demand,
    ) -> Option<(Vec<Seat>, TimeLimit)> {
        self.tried += 1;
        let backfill = cluster.config.settings.backfill;
        let Some(seats) = place(cluster, demand, &Lasting::LEAST) else {
            let will_fit = || fits(cluster, demand, &Vacant) || in_time(cluster, demand).is_some();
            if is_full(cluster, &demand.partition) || (!backfill && !demand.needs_reservation() && will_fit())
            {
                self.closed.insert(demand.partition.clone());
            }
            return None;
        };
        if backfill {
            self.plan.extend(cluster, queue, Some(rank));
        }
        if self.plan.is_empty() && (demand.time_min.is_none() || cluster.calendar.is_empty()) {
            return Some((seats, demand.time_limit));
        }
        Promised::by(&[&self.plan], self.now).room_for(cluster, demand)
    }
}

fn is_full(cluster: &Cluster, partition: &PartitionName) -> bool {
    cluster.search(partition, None, |gauge| gauge.free.cpus > 0 || gauge.is_off).next().is_none()
}

/// Whether its licences and ports are free.
fn has_extras(cluster: &Cluster, demand: &Demand) -> bool {
    cluster.lacking_license(demand).is_none() && !cluster.lacks_ports(demand)
}

/// The demand as it may start now, if only nodes could stand in its way.
pub(crate) fn cleared_to_start(cluster: &Cluster, demand: &Arc<Demand>) -> Option<Arc<Demand>> {
    has_extras(cluster, demand).then(|| cluster.permit(demand).ok())?
}

/// `None` if these seats would break a limit.
pub(crate) fn start_on(
    cluster: &Cluster,
    rank: Rank,
    demand: Arc<Demand>,
    seats: &[Seat],
    time_limit: TimeLimit,
    backfilled: bool,
) -> Option<Start> {
    cluster.broken_power_cap(seats.iter().map(|seat| seat.host)).is_none().then_some(())?;
    let grants = grants_in(cluster, &demand, seats, &Lasting(time_limit));
    cluster.weigh_grants(&demand, &grants).is_none().then_some(())?;
    Some(Start { job: rank.job, demand, grants, time_limit, backfilled })
}
