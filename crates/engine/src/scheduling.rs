//! Keeps the scheduler's queue, runs the scheduler when something has changed, and acts on its plan.

use std::sync::Arc;

use drover_model::{Exit, Job, Partition, Phase, Power, Run, TimeLimit};
use drover_scheduler::{Demand, Pass, Rank, Start};

use crate::throttle::Throttled;
use crate::{Engine, Snapshot};

/// What the next pass must look at.
#[derive(Default)]
pub struct Agenda {
    everything: bool,
    first_arrival: Option<Rank>,
    pub throttled: Throttled,
}

impl Agenda {
    /// Something was freed, or a job that others were waiting behind has gone.
    pub fn reconsider_all(&mut self) {
        self.everything = true;
    }
}

impl Snapshot {
    /// The job's place in line in each of its partitions that exists.
    pub(crate) fn ranks<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (Rank, &'a Partition)> {
        job.request.partitions.iter().enumerate().filter_map(|(choice, name)| {
            let partition = self.config().partition(name)?;
            Some((Rank::new(job, partition, choice), partition))
        })
    }
}

impl Engine {
    pub(crate) fn enqueue(&mut self, job: &Job) {
        if !job.is_pending() || job.eligible.is_none() || job.hold.is_some() || !job.dependencies.is_empty() {
            return;
        }
        if self.holds_back(job) {
            return;
        }
        let demands = self.state.ranks(job).filter_map(|(rank, partition)| {
            let demand = Demand::new(self.state.config(), partition, &job.request, job.owner.uid);
            (partition.state.starts_jobs() && demand.broken_limit(partition).is_none())
                .then_some((rank, demand))
        });
        for (rank, demand) in demands.collect::<Vec<_>>() {
            self.state.queue.insert(rank, demand);
            self.agenda.first_arrival = Some(self.agenda.first_arrival.map_or(rank, |first| first.min(rank)));
        }
    }

    pub(crate) fn dequeue(&mut self, job: &Job) {
        if !job.is_pending() {
            return;
        }
        self.agenda.throttled.remove(job);
        for rank in self.state.ranks(job).map(|(rank, _)| rank).collect::<Vec<_>>() {
            if self.state.queue.remove(rank) {
                self.agenda.reconsider_all();
            }
        }
    }

    /// Runs a pass if one is due, and says whether one was.
    pub(crate) fn schedule(&mut self) -> bool {
        let (everything, first) =
            (std::mem::take(&mut self.agenda.everything), self.agenda.first_arrival.take());
        if self.state.winding_down || (!everything && first.is_none()) {
            return false;
        }
        let mut pass = Pass::new(&self.state.cluster, self.now, first.filter(|_| !everything));
        let mut plan_is_stale = false;
        while let Some(start) = pass.next(&self.state.cluster, &self.state.queue) {
            let job = self.state.jobs[&start.job].clone();
            self.start(job.clone(), start);
            // Places in line that were ahead of this one may have gone with it.
            plan_is_stale |= job.request.partitions.len() > 1
                || !job.request.resources.licenses.is_empty()
                || self.state.throttle_reached(&job).is_some();
        }
        // The pass has seen the changes that it made itself.
        (self.agenda.everything, self.agenda.first_arrival) = (plan_is_stale, None);
        self.retire_outgrown_nodes();
        true
    }

    fn start(&mut self, job: Arc<Job>, start: Start) {
        let mut job = self.next_task(&job);
        let by_deadline = job.request.deadline.map(|deadline| {
            TimeLimit::Minutes(
                u32::try_from(deadline.since(self.now).as_secs() / 60).unwrap_or(u32::MAX).max(1),
            )
        });
        let mut shares = Vec::new();
        for grant in start.grants {
            if let Some(shape) = grant.launch {
                self.power_up(grant.host, shape);
            }
            shares.push(grant.share);
        }
        job.phase = Phase::Configuring(Box::new(Run {
            partition: start.demand.partition.clone(),
            shares,
            started: self.now,
            time_limit: start.time_limit.min(by_deadline.unwrap_or(TimeLimit::Unlimited)),
            memory: start.memory,
            exclusive: start.demand.exclusive,
            backfilled: start.backfilled,
            warned: false,
            reclaimed: None,
            next_step: 0,
            derived_exit: Exit::SUCCESS,
        }));
        if job.run().is_some_and(|run| self.nodes_are_ready(run)) {
            self.begin_running(job);
        } else {
            self.put_job(job);
        }
    }

    pub(crate) fn nodes_are_ready(&self, run: &Run) -> bool {
        run.shares.iter().all(|share| {
            let is_on =
                |index| matches!(self.state.cluster.host(index).node.power, Power::Static | Power::Up(_));
            self.state.connected_since(&share.node).is_some()
                && self.state.cluster.find(&share.node).is_some_and(is_on)
        })
    }
}
