//! Answers to questions, worked out from a snapshot without troubling the engine.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    ArrayTasks, BudgetView, Exit, IndexSet, Job, JobId, JobRef, JobView, License, Node, NodeView,
    PartitionName, PartitionState, Phase, Power, QueueQuery, Recalled, Refusal, StepNumber, Timestamp, Wait,
};
use drover_scheduler::{Demand, Explainer, forecast};

use crate::components::is_follower;
use crate::scheduling::is_plain;
use crate::{Caller, Snapshot};

impl Snapshot {
    pub fn queue(&self, caller: Caller, query: &QueueQuery, now: Timestamp) -> Result<Vec<JobView>, Refusal> {
        Ok(self.views(self.queued(caller, query)?, query, now))
    }

    /// The jobs that `queue` tells of. Each is found when it is asked for, so a long list is fetched from memory once.
    pub fn queued<'a>(
        &'a self,
        caller: Caller,
        query: &'a QueueQuery,
    ) -> Result<impl Iterator<Item = Arc<Job>> + 'a, Refusal> {
        let filter = &query.filter;
        let jobs: Box<dyn Iterator<Item = Arc<Job>>> = match filter.jobs.as_slice() {
            [] => Box::new(self.matching(filter, true).cloned()),
            [only] if !self.knows(only.id()) => return Err(Refusal::UnknownJob),
            named => Box::new(
                self.named(named).filter(|job| filter.admits_state(job.state()) && filter.admits(job)),
            ),
        };
        let hides = query.hide_hidden && !caller.is_admin;
        Ok(jobs.filter(move |job| !(hides && self.is_tucked_away(job, &query.also_hidden))))
    }

    /// Whether each of its partitions is hidden, or is among `also_hidden`.
    pub fn is_tucked_away(&self, job: &Job, also_hidden: &[PartitionName]) -> bool {
        let is_hidden =
            |name| self.config().partition(name).is_some_and(|it| it.hidden) || also_hidden.contains(name);
        job.request.partitions.iter().all(is_hidden)
    }

    /// These jobs, with as much as `query` asks about each.
    pub fn views(
        &self,
        jobs: impl IntoIterator<Item = Arc<Job>>,
        query: &QueueQuery,
        now: Timestamp,
    ) -> Vec<JobView> {
        self.with_views(jobs, query, now, |views| views.collect())
    }

    /// The same, each worked out only when `take` asks for it.
    pub fn with_views<T>(
        &self,
        jobs: impl IntoIterator<Item = Arc<Job>>,
        query: &QueueQuery,
        now: Timestamp,
        take: impl FnOnce(&mut dyn Iterator<Item = JobView>) -> T,
    ) -> T {
        let later = self.moved_on(now);
        take(&mut jobs.into_iter().map(later.as_ref().unwrap_or(self).viewer(query, now)))
    }

    fn viewer<'a>(
        &'a self,
        query: &'a QueueQuery,
        now: Timestamp,
    ) -> Box<dyn FnMut(Arc<Job>) -> JobView + 'a> {
        let mut forecasts = None::<BTreeMap<_, _>>;
        let mut forecast_of = move |job: &Job| {
            // A forecast plans the front of the queue, which is too much for each poll of a job that is not in it.
            if query.with_forecast && job.is_pending() && job.hold.is_none() && job.dependencies.is_empty() {
                forecasts.get_or_insert_with(|| forecast(&self.cluster, &self.queue, now));
            }
            forecasts.as_mut()?.remove(&job.id)
        };
        let mut explainer = Explainer::new(&self.cluster, &self.queue, self.setbacks_in_force());
        let mut behind = foldhash::HashMap::default();
        let mut wait = move |job: &Job| {
            // Like jobs wait behind the same one.
            let is_alone = is_plain(job) && job.request.partitions.len() == 1;
            let likeness = is_alone.then(|| (job.kinship(), job.standing.favours));
            if let Some(&first) = likeness.and_then(|it| behind.get(&it)).filter(|first| **first != job.id) {
                return Some(Wait::Priority(first));
            }
            // A record that was cut down to some of its tasks waits as the whole does.
            let whole = self.jobs.get(&job.id).filter(|whole| whole.is_pending() && job.is_pending())?;
            let wait = self.with_rivals(self.wait(whole, &mut explainer, now), query);
            if let (Some(likeness), Wait::Priority(first)) = (likeness, &wait) {
                behind.insert(likeness, *first);
            }
            Some(wait)
        };
        Box::new(move |job: Arc<Job>| JobView {
            wait: wait(&job),
            forecast: forecast_of(&job).or_else(|| self.lien_forecast(&job, now)).map(Box::new),
            preemptible_from: self.preemptible_from(&job),
            ranking: self.ranking(&job, query),
            steps: if query.with_steps || matches!(job.phase, Phase::Completing(..)) {
                self.steps_of(job.run_id())
                    // An errand is never listed, but it keeps a completing job on its node.
                    .filter(|step| !query.with_steps || !matches!(step.id.number, StepNumber::Errand(_)))
                    .cloned()
                    .collect()
            } else {
                Vec::new()
            },
            booting: self.booting(&job),
            topologies: (job.run().filter(|_| query.with_topologies).iter())
                .flat_map(|run| &run.shares)
                .map(|share| Some(self.node(&share.node)?.hardware.topology))
                .collect(),
            job,
        })
    }

    /// Each record that any of `named` picks out, once, cut down to the tasks that are named.
    fn named(&self, named: &[JobRef]) -> impl Iterator<Item = Arc<Job>> {
        let mut picks: BTreeMap<JobId, (&Arc<Job>, Option<IndexSet>)> = BTreeMap::new();
        for name in named {
            for job in self.records(name) {
                let holds_many =
                    job.array.as_ref().is_some_and(|array| matches!(array.tasks, ArrayTasks::Many(_)));
                let (_, wanted) = picks.entry(job.id).or_insert((job, holds_many.then(IndexSet::default)));
                match (name, wanted) {
                    (JobRef::Tasks(_, indexes), Some(wanted)) => wanted.insert_all(indexes),
                    (_, wanted) => *wanted = None,
                }
            }
        }
        picks.into_values().filter_map(|(job, wanted)| match wanted {
            Some(indexes) => JobRef::Tasks(job.family(), indexes).select(job),
            None => Some(job.clone()),
        })
    }

    fn wait<'a>(&'a self, job: &Job, explainer: &mut Explainer<'a>, now: Timestamp) -> Wait {
        if let Some(lien) = &job.lien {
            return Wait::Preempting { victims: self.lingering(job, lien).collect(), due: lien.due };
        }
        if let Some(hold) = job.hold {
            return Wait::Held(hold);
        }
        if !job.dependencies.is_empty() {
            return if job.dependencies.can_never_be_met() {
                Wait::DependencyNeverSatisfied
            } else {
                Wait::Dependency
            };
        }
        if let Some(begin) = job.request.begin.filter(|_| job.eligible.is_none()) {
            return Wait::BeginTime(begin);
        }
        if let Some(throttle) = self.throttle_reached(job) {
            return Wait::ArrayThrottle(throttle);
        }
        if let Some(leader) =
            self.jobs.get(&job.family()).filter(|leader| is_follower(job) && leader.is_pending())
        {
            return self.wait(leader, explainer, now);
        }
        let waits =
            self.ranks(job).map(|(rank, partition)| match (self.queue.demand(rank), partition.state) {
                (Some(demand), _) if let Some(budget) = self.budget_in_the_way(job, demand) => {
                    Wait::Budget(budget.clone())
                }
                (Some(demand), _) => match explainer.wait(job.id, &job.request, demand) {
                    Wait::Resources => {
                        drover_scheduler::awaited_exemption(&self.cluster, demand, rank.priority(), now)
                            .unwrap_or(Wait::Resources)
                    }
                    other => other,
                },
                (None, PartitionState::Down) => Wait::PartitionDown,
                (None, PartitionState::Inactive) => Wait::PartitionInactive,
                (None, _) => {
                    let demand = Demand::of(&self.cluster, partition, job);
                    demand.broken_limit(partition).map_or(Wait::Resources, Wait::PartitionLimit)
                }
            });
        // Of several partitions, the most hopeful speaks for the job.
        let gloom = |wait: &Wait| match wait {
            Wait::Resources | Wait::Exempt { .. } | Wait::Switches(_) => 0,
            Wait::Priority(_) | Wait::Licenses(_) => 1,
            Wait::Policy(barrier) if !matches!(**barrier, drover_model::Barrier::Limit(_)) => 3,
            _ => 2,
        };
        waits.min_by_key(gloom).unwrap_or(Wait::PartitionRemoved)
    }

    fn budget_in_the_way(&self, job: &Job, demand: &Demand) -> Option<&BudgetView> {
        let has_pools =
            |part: &Demand| self.config().partition(&part.partition).is_some_and(|it| !it.pools.is_empty());
        demand.parts().any(|part| part.static_only && has_pools(part)).then_some(())?;
        self.spent_budget(job)
            .or_else(|| self.group(self.jobs.get(&job.id)?).find_map(|part| self.spent_budget(part)))
    }

    /// The verdict on a job or a whole array, once it has ended.
    pub fn finished(&self, id: JobId) -> Option<Exit> {
        match self.arrays.get(&id) {
            Some(progress) => {
                (progress.waiting == 0 && progress.running == 0).then_some(progress.results.worst)
            }
            None => self.jobs.get(&id)?.verdict(),
        }
    }

    /// The job or array, if it has ended, in the form that outlives its stay in memory.
    pub fn recall(&self, id: JobId) -> Option<Recalled> {
        self.finished(id)?;
        match self.arrays.get(&id) {
            Some(progress) => Some(Recalled::Array(progress.results.clone())),
            None => self.jobs.get(&id).cloned().map(Recalled::Job),
        }
    }

    /// Each node, with whether its agent is connected.
    pub fn contacts(&self) -> impl Iterator<Item = (&Node, bool)> {
        self.cluster.hosts().map(|host| (&*host.node, self.connected_since(&host.node.name).is_some()))
    }

    pub fn nodes(&self) -> Vec<NodeView> {
        let mut partitions = vec![Vec::new(); self.cluster.hosts().len()];
        for partition in &self.config().partitions {
            self.cluster
                .members(&partition.name)
                .iter()
                .for_each(|&index| partitions[index].push(partition.name.clone()));
        }
        let is_completing =
            |id| self.jobs.get(id).is_some_and(|job| matches!(job.phase, Phase::Completing(..)));
        let stoppages = self.stoppages();
        // A node that cannot be started is shown as down, with the reason.
        let shown = |node: &Arc<Node>| match node.pool.as_ref().and_then(|pool| stoppages.get(pool)) {
            Some(note) if node.power == Power::Off && node.down.is_none() => {
                Arc::new(Node { down: Some(note.clone()), ..Node::clone(node) })
            }
            _ => node.clone(),
        };
        let views = self.cluster.hosts().zip(partitions).map(|(host, partitions)| {
            let (node, shares) = (&host.node, || host.tenants().iter().map(|tenant| &tenant.share));
            NodeView {
                node: shown(node),
                responding: self.connected_since(&node.name).is_some(),
                partitions,
                jobs: host.tenants().iter().map(|tenant| tenant.job).collect(),
                used_cpus: shares().map(|share| share.cpus.len()).sum(),
                used_memory: shares().map(|share| share.memory).sum(),
                used_gres: shares().flat_map(|share| share.gres.clone()).collect(),
                completing: host.tenants().iter().any(|tenant| is_completing(&tenant.job)),
                powering_down: (node.retiring && node.power.instance().is_some())
                    || node.cycle.is_to_power_down(),
                reservation: self.reservation_on(&node.name),
                idle_since: self.links.get(&node.name).and_then(|link| link.idle_since),
                load: None,
            }
        });
        views.collect()
    }

    pub fn licenses_in_use(&self) -> Vec<License> {
        self.cluster.licenses_in_use().collect()
    }

    /// Whether no step and no instance is left, and the site's programs have been told to end theirs.
    pub fn is_at_rest(&self) -> bool {
        let is_left = |node: &Node| self.ends_with_cluster(node);
        self.steps.is_empty()
            && !self.owns_anything()
            && (self.weather.is_surveyed || self.config().account().is_none())
            && self.fleet.calls.is_empty()
            && !self.cluster.hosts().any(|host| is_left(&host.node))
    }
}
