//! Keeps the scheduler's queue, and starts the jobs that the scheduler chooses.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Exit, Job, Partition, Phase, Power, Run, Stage, TimeLimit};
use drover_scheduler::{Demand, Grant, Lanes, Rank, Start};

use crate::qos_choices::{take_qos, under_qos};
use crate::{Engine, Snapshot};

impl Snapshot {
    /// The job's place in line in each of its partitions that exists, under each of its QOS.
    pub(crate) fn ranks<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (Rank, &'a Partition)> {
        self.places(job).map(|(rank, partition, _)| (rank, partition))
    }

    /// Each comes with the job as it stands there.
    fn places<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (Rank, &'a Partition, Cow<'a, Job>)> {
        let names = &job.request.partitions;
        self.under_each_qos(job).enumerate().flat_map(move |(round, job)| {
            names.iter().enumerate().filter_map(move |(choice, name)| {
                let partition = self.config().partition(name)?;
                Some((self.queue.rank(&job, partition, round * names.len() + choice), partition, job.clone()))
            })
        })
    }
}

fn is_ready(job: &Job) -> bool {
    job.is_pending() && job.eligible.is_some() && job.hold.is_none() && job.dependencies.is_empty()
}

/// Whether it waits only for resources, and neither another record nor the time has a say in its place in line.
pub(crate) fn is_plain(job: &Job) -> bool {
    let request = &job.request;
    is_ready(job)
        && (job.array.is_none() && job.component.is_none() && job.lien.is_none())
        && (request.begin.is_none() && request.deadline.is_none())
        && (request.qos_choices.is_empty() && request.resources.nearness.is_none())
}

impl Engine {
    /// The components of the job, leader first, if nothing but resources keeps any of them waiting.
    fn ready_group(&self, job: &Arc<Job>) -> Vec<Arc<Job>> {
        let group: Vec<Arc<Job>> = self.state.live_group(job).cloned().collect();
        if group.iter().all(|job| is_ready(job)) { group } else { Vec::new() }
    }

    /// What a ready group asks of each partition that would start it.
    fn demands_of(&self, group: &[Arc<Job>]) -> Vec<(Rank, Demand)> {
        let Some((job, followers)) = group.split_first() else { return Vec::new() };
        let Some(companions) = self.state.companions(followers) else { return Vec::new() };
        let most_switches = self.most_switches(job);
        let static_only = self.state.spent_budget(job).is_some();
        let demands = self.state.places(job).filter_map(|(rank, partition, job)| {
            let own = self.state.magnetised(&job, Demand::of(&self.state.cluster, partition, &job));
            let demand = Demand { companions: companions.clone(), static_only, most_switches, ..own };
            (partition.state.starts_jobs() && demand.broken_limit(partition).is_none())
                .then_some((rank, demand))
        });
        demands.collect()
    }

    pub(crate) fn demands(&self, job: &Arc<Job>) -> Vec<(Rank, Demand)> {
        self.demands_of(&self.ready_group(job))
    }

    /// The leader stands in the queue for all its components, unless it has a lien.
    pub(crate) fn enqueue(&mut self, job: &Arc<Job>) {
        if self.agenda.awaits_queue {
            return;
        }
        let group = self.ready_group(job);
        let Some(job) = group.first().filter(|job| job.lien.is_none()) else { return };
        if self.holds_back(job) {
            return;
        }
        for (rank, demand) in self.demands_of(&group) {
            let (job, Snapshot { queue, cluster, .. }) =
                (under_qos(job, &demand.claimant.qos), &mut self.state);
            queue.insert(&job, rank, demand, &cluster.config.settings);
            self.agenda.note_arrival(rank);
        }
    }

    /// Builds the queue afresh, after a change in the rules that jobs enter it by.
    pub(crate) fn requeue_all(&mut self) {
        let Snapshot { unfinished, jobs, .. } = &self.state;
        self.queue_afresh(&Vec::from_iter(unfinished.iter().filter_map(|(_, id)| jobs.get(id)).cloned()));
    }

    pub(crate) fn queue_afresh(&mut self, jobs: &[Arc<Job>]) {
        self.empty_queue();
        self.agenda.awaits_queue = false;
        // Only the first of like jobs is weighed. The rest just line up behind it.
        let (mut models, mut followers) = (foldhash::HashMap::default(), Vec::new());
        for job in jobs.iter().filter(|job| job.is_pending()) {
            let likeness = is_plain(job).then(|| (job.kinship(), job.standing.favours, job.estimate));
            match likeness.and_then(|likeness| models.get(&likeness)) {
                Some(lanes) => followers.push((job.as_ref(), Lanes::clone(lanes))),
                None => {
                    self.enqueue(job);
                    models.extend(likeness.map(|likeness| (likeness, self.state.queue.lanes_of(job.id))));
                }
            }
        }
        self.state.queue.line_up(followers);
        self.agenda.forget_arrivals();
    }

    pub(crate) fn dequeue(&mut self, job: &Job) {
        if let Some(leader) =
            job.component.filter(|part| part.offset > 0).and_then(|part| self.state.jobs.get(&part.leader))
        {
            self.dequeue(&leader.clone());
        }
        if !job.is_pending() {
            return;
        }
        self.agenda.throttled.remove(job);
        if self.state.queue.remove(job.id) {
            self.agenda.reconsider_all();
        }
    }

    pub(crate) fn start(&mut self, job: Arc<Job>, start: Start) {
        let group: Vec<Arc<Job>> = self.state.live_group(&job).cloned().collect();
        let grants = start.grants.chunk_by(|a, b| a.part == b.part);
        for ((member, demand), grants) in group.iter().zip(start.demand.parts()).zip(grants) {
            let mut job = self.next_task(member);
            take_qos(&mut job, &demand.claimant.qos);
            job.standing = self.state.with_ids(job.standing, &demand.claimant, Some(&demand.partition));
            let limit = if member.id == start.job { start.time_limit } else { demand.time_limit };
            let run = Run { backfilled: start.backfilled, ..self.allocate(&job, demand, grants, limit) };
            self.reboot_for(&job, &run);
            let is_ready = job.component.is_none() && self.may_begin(&run);
            job.phase = Phase::Configuring(Box::new(run));
            self.activity.started(&job);
            if is_ready {
                self.begin_running(job);
            } else {
                self.put_job(job);
            }
        }
    }

    fn allocate(&mut self, job: &Job, demand: &Demand, grants: &[Grant], limit: TimeLimit) -> Run {
        for grant in grants {
            grant
                .launch
                .iter()
                .for_each(|shape| self.power_up(grant.host, shape.clone(), grant.zone.clone()));
        }
        let by_deadline = job.request.deadline.map(|deadline| {
            TimeLimit::Minutes(
                u32::try_from(deadline.since(self.now).as_secs() / 60).unwrap_or(u32::MAX).max(1),
            )
        });
        let batch_node = demand.resources.batch_constraint.as_ref().and_then(|constraint| {
            let mut nodes = grants.iter().map(|grant| &self.state.cluster.host(grant.host).node);
            nodes.find(|node| constraint.rule.admits(&node.features)).map(|node| node.name.clone())
        });
        Run {
            partition: demand.partition.clone(),
            shares: grants.iter().map(|grant| grant.share.clone()).collect(),
            batch_node,
            started: self.now,
            time_limit: limit.min(by_deadline.unwrap_or(TimeLimit::Unlimited)),
            memory: grants[0].memory,
            reservation: self.state.seal(grants[0].reservation.as_ref()),
            yields_at: None,
            reboots: job.request.reboot,
            exclusive: demand.exclusive,
            backfilled: false,
            warned: false,
            reclaimed: None,
            preempted: None,
            routes: self.state.cluster.routes(grants.iter().map(|grant| &grant.share.node)).map(Box::new),
            next_step: 0,
            next_errand: 0,
            derived_exit: Exit::SUCCESS,
            suspended_since: None,
            stopped: false,
            suspended_for: Duration::ZERO,
            ports: self.state.cluster.free_ports(demand.resources.job_port_count()),
            out_of_memory: None,
            exhausted: None,
            unrunnable: None,
            stopped_exit: None,
            resizes: Vec::new(),
            duties: self.first_duties(),
            billing: None,
            rate_changed: None,
        }
    }

    pub(crate) fn nodes_are_ready(&self, run: &Run) -> bool {
        run.shares.iter().all(|share| {
            let is_on = |index| {
                let node = &self.state.cluster.host(index).node;
                matches!(node.power, Power::Static | Power::Up(_))
                    && node.cycle.stage == Stage::On
                    && !(run.reboots && node.cycle.reboot.is_some())
            };
            self.state.connected_since(&share.node).is_some()
                && self.state.cluster.find(&share.node).is_some_and(is_on)
        })
    }
}
