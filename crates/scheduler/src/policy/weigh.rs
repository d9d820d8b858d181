//! Weighs what a job asks for against its limits, and against what others have used of them.

use drover_model::accounting::QosFlag;
use drover_model::{Breach, Claimant, Job, JobId, Limit, Measure, Rule, Scope, Timestamp, Tres};

use super::asked::Asked;
use super::tally::{Claim, Held, Left, Tally, length};
use crate::{Cluster, Demand, Grant};

fn breach(limit: &Limit, used: u64, asked: u64) -> Breach {
    Breach { limit: limit.clone(), used, asked, jobs: Vec::new(), more_jobs: 0 }
}

fn beyond(limit: &Limit, used: u64, asked: u64) -> Option<Breach> {
    (asked > 0 && used.saturating_add(asked) > limit.value).then(|| breach(limit, used, asked))
}

impl Cluster {
    /// What a job's minutes are scaled by before it starts.
    fn planned_factor(&self, who: &Claimant) -> f64 {
        let qos = self.accounts.qos.get(&who.qos);
        let counts = qos.filter(|it| it.usage_factor.0 < 1.0 || it.flags.contains(&QosFlag::UsageFactorSafe));
        counts.map_or(1.0, |qos| qos.usage_factor.0)
    }

    /// With `alone`, the job is weighed as if no other had ever run, and had to end within every limit.
    pub(super) fn weigh(&self, limit: &Limit, who: &Claimant, asked: &Asked, alone: bool) -> Option<Breach> {
        let tally = self.counts.tally(&limit.holder).filter(|_| !alone && limit.scope != Scope::Job);
        let minutes = length(asked.time_limit).as_secs() / 60;
        let tres_minutes =
            |tres| (asked.tres.of(tres) as f64 * minutes as f64 * self.planned_factor(who)).ceil() as u64;
        let promised = |tres| tally.map_or(0, |it| it.run_minutes(tres, self.counts.now));
        let of_budget = |tres: Option<&Tres>, more: u64| {
            if alone || limit.scope == Scope::Job {
                return beyond(limit, 0, more);
            }
            match self.minutes_consumed(&limit.holder, tres) {
                used if used as u64 >= limit.value => Some(breach(limit, used as u64, more)),
                // As in Slurm, running jobs have no claim on what is left of a limit on wall time.
                used if self.enforces(Rule::Safe) => {
                    let left = tally
                        .filter(|_| tres.is_some())
                        .map_or(0.0, |it| it.minutes_left(tres, self.counts.now));
                    beyond(limit, (used + left).round() as u64, more)
                }
                _ => None,
            }
        };
        let is_settled = alone || asked.nodes.is_some();
        match &limit.measure {
            Measure::SubmittedJobs => None,
            Measure::RunningJobs => beyond(limit, tally.map_or(0, Tally::running), (!alone).into()),
            Measure::Wall => of_budget(None, minutes),
            Measure::TresMinutes(tres) if asked.tres.of(tres) == 0 => None,
            Measure::TresMinutes(tres) => of_budget(Some(tres), tres_minutes(tres)),
            Measure::TresRunMinutes(tres) => beyond(limit, promised(tres), tres_minutes(tres)),
            Measure::Tres(Tres::Node) if let Some(tally) = tally => {
                let (used, wanted) = (tally.held(&Tres::Node), asked.tres.of(&Tres::Node));
                let more = match &asked.nodes {
                    Some(nodes) => {
                        nodes.iter().filter(|node| !tally.nodes.contains_key(*node)).count() as u64
                    }
                    None if asked.exclusive => wanted,
                    None => wanted.saturating_sub(used),
                };
                (used.saturating_add(more) > limit.value).then(|| breach(limit, used, more))
            }
            Measure::Tres(tres) => beyond(limit, tally.map_or(0, |it| it.held(tres)), asked.tres.of(tres)),
            Measure::TresPerNode(_) | Measure::LeastTres(_) if !is_settled => None,
            Measure::TresPerNode(tres) => {
                beyond(limit, 0, asked.tres.of(tres).div_ceil(asked.tres.of(&Tres::Node).max(1)))
            }
            // All of a node's memory is an amount only once the node is chosen.
            Measure::LeastTres(Tres::Memory) if alone && asked.tres.of(&Tres::Memory) == 0 => None,
            Measure::LeastTres(tres) => {
                (asked.tres.of(tres) < limit.value).then(|| breach(limit, 0, asked.tres.of(tres)))
            }
        }
    }

    /// The first limit that the parts of a demand would break, each counted on top of those before it.
    pub(super) fn weigh_parts(&self, demand: &Demand, parts: impl Iterator<Item = Asked>) -> Option<Breach> {
        let mut supposed: Option<Self> = None;
        for (part, asked) in demand.parts().zip(parts) {
            let cluster = supposed.as_ref().unwrap_or(self);
            let limits = cluster.limits_on(&part.claimant, &part.partition);
            if let Some(breach) =
                limits.iter().find_map(|it| cluster.weigh(it, &part.claimant, &asked, false))
            {
                return Some(breach);
            }
            if !demand.companions.is_empty() {
                let claim = Claim { who: part.claimant.clone(), partitions: vec![part.partition.clone()] };
                let (nodes, left) = (asked.nodes.unwrap_or_default(), Left::Fixed(length(asked.time_limit)));
                supposed
                    .get_or_insert_with(|| self.clone())
                    .suppose(claim, Held { tres: asked.tres, nodes, left });
            }
        }
        None
    }

    /// The first limit that a start with these grants would break.
    pub(crate) fn weigh_grants(&self, demand: &Demand, grants: &[Grant]) -> Option<Breach> {
        self.enforces(Rule::Limits).then_some(())?;
        let parts = demand.parts().zip(grants.chunk_by(|a, b| a.part == b.part));
        self.weigh_parts(demand, parts.map(|(part, grants)| Asked::granted(self, part, grants)))
    }

    /// The limit that a job breaks by itself, if its QOS has such jobs refused.
    pub fn denying_limit(&self, demand: &Demand, nodes: u32) -> Option<Breach> {
        let mut governing = self.governing_qos(&demand.claimant, &demand.partition);
        governing.find(|qos| qos.flags.contains(&QosFlag::DenyOnLimit))?;
        self.limit_broken_alone(demand, nodes)
    }

    pub fn limit_broken_alone(&self, demand: &Demand, nodes: u32) -> Option<Breach> {
        let (who, partition) = (&demand.claimant, &demand.partition);
        let asked = Asked::at_least(self, demand, nodes);
        let shortest = Asked { time_limit: demand.shortest_time(), ..Asked::at_least(self, demand, nodes) };
        self.limits_on(who, partition).iter().find_map(|limit| {
            self.weigh(limit, who, if limit.measure == Measure::Wall { &asked } else { &shortest }, true)
        })
    }

    /// The limit on submitted jobs that leaves no room for this one's tasks.
    pub fn submission_limit(&self, job: &Job) -> Option<Breach> {
        let Claim { who, partitions } = Claim::of(job);
        let limits = partitions.iter().flat_map(|partition| self.limits_on(&who, partition));
        limits.filter(|limit| limit.measure == Measure::SubmittedJobs).find_map(|limit| {
            beyond(
                &limit,
                self.counts.tally(&limit.holder).map_or(0, Tally::submitted),
                job.task_count().into(),
            )
        })
    }

    /// The running jobs that must end, since minutes that they draw on have run out.
    pub fn exhausted_runs<'a>(&self, job: impl Fn(JobId) -> Option<&'a Job>) -> Vec<(JobId, Breach)> {
        let mut ended = Vec::new();
        for (claim, runs) in self.counts.runs().filter(|_| !self.enforces(Rule::Safe)) {
            let limits = claim.partitions.iter().flat_map(|partition| self.limits_on(&claim.who, partition));
            let factor = self.accounts.qos.get(&claim.who.qos).map_or(1.0, |qos| qos.usage_factor.0);
            for limit in limits {
                let tres = match (&limit.measure, limit.scope) {
                    (Measure::TresMinutes(tres), _) => Some(tres),
                    (Measure::Wall, Scope::Group) => None,
                    _ => continue,
                };
                let shared =
                    (limit.scope == Scope::Group).then(|| self.minutes_consumed(&limit.holder, tres) as u64);
                if shared.is_some_and(|used| used < limit.value) {
                    continue;
                }
                for (&id, held) in runs {
                    let count = tres.map_or(1, |tres| held.tres.of(tres));
                    let own = || job(id).map_or(0.0, |job| minutes_run(job, self.counts.now));
                    let used = shared.unwrap_or_else(|| (count as f64 * own() * factor) as u64);
                    // A job may use the very last of its own minutes.
                    if count > 0 && (shared.is_some() || used > limit.value) {
                        ended.push((id, breach(&limit, used, 0)));
                    }
                }
            }
        }
        ended
    }
}

fn minutes_run(job: &Job, now: Timestamp) -> f64 {
    let drover_model::Phase::Running(run) = &job.phase else { return 0.0 };
    let elapsed = run.suspended_since.unwrap_or(now).since(run.started);
    elapsed.saturating_sub(run.suspended_for).as_secs_f64() / 60.0
}
