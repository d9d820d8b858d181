//! One walk down the queue, finding the jobs that can start now without delaying any ahead of them.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use drover_model::{Effort, JobId, PartitionName, TimeLimit, Timestamp};

use crate::grant::grants_in;
use crate::place::{Seat, place};
use crate::plan::Plan;
use crate::replace::in_time;
use crate::reservations::{Lasting, Vacant};
use crate::{Cluster, Demand, Grant, Queue, Rank, Readiness};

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
        Effort { tried: self.tried, planned: self.plan.promise_count() as u64, queued: queue.places() as u64 }
    }

    /// The next job to start. Before asking again, the caller gives it its nodes, or at least
    /// takes it out of the queue.
    pub fn next(&mut self, cluster: &Cluster, queue: &Queue) -> Option<Start> {
        for (&rank, demand) in queue.heads(self.cursor) {
            if self.closed.len() == cluster.config.partitions.len() {
                return None;
            }
            if self.closed.contains(&demand.partition)
                || cluster.lacking_license(demand).is_some()
                || cluster.lacks_ports(demand)
            {
                continue;
            }
            let Some(demand) = &self.permit(cluster, demand) else { continue };
            let Some((seats, time_limit)) = self.find_room(cluster, queue, rank, demand) else { continue };
            if cluster.broken_power_cap(seats.iter().map(|seat| seat.host)).is_some() {
                continue;
            }
            let grants = grants_in(cluster, demand, &seats, &Lasting(time_limit));
            if cluster.weigh_grants(demand, &grants).is_some() {
                continue;
            }
            self.cursor = Bound::Included(rank);
            return Some(Start {
                job: rank.job,
                demand: demand.clone(),
                grants,
                time_limit,
                backfilled: !self.plan.is_empty(),
            });
        }
        None
    }

    fn permit(&mut self, cluster: &Cluster, demand: &Arc<Demand>) -> Option<Arc<Demand>> {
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
            let will_fit = || place(cluster, demand, &Vacant).is_some() || in_time(cluster, demand).is_some();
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
        let planned = demand.planned_limit(&cluster.config.settings);
        if planned < demand.time_limit {
            return Some((self.plan.window(self.now, planned).place(cluster, demand)?, demand.time_limit));
        }
        let acceptable = |limit: &TimeLimit| {
            *limit < demand.time_limit && demand.time_min.is_some_and(|least| *limit >= least)
        };
        let mut limits = std::iter::once(demand.time_limit).chain(self.plan.gaps(cluster).filter(acceptable));
        limits.find_map(|limit| Some((self.plan.window(self.now, limit).place(cluster, demand)?, limit)))
    }
}

fn is_full(cluster: &Cluster, partition: &PartitionName) -> bool {
    cluster.members(partition).iter().map(|&index| cluster.host(index)).all(|host| match host.readiness {
        Readiness::Up | Readiness::Booting => host.load().cpus >= host.node.hardware.cpus(),
        Readiness::Off => false,
        Readiness::Returning | Readiness::Unavailable => true,
    })
}
