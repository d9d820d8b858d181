//! What each association and QOS has in use.
//!
//! Jobs are entered under claims, which are only names. The tallies follow from those and the tree, so a
//! change to the tree is worked in without a look at any waiting job. All sums are of whole numbers: what
//! was added comes out exactly, and in any order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::accounting::{AssociationKey, QosFlag, Tree};
use drover_model::{
    Claimant, Consumer, Consumption, Holder, Job, JobId, NodeName, PartitionName, Phase, Real, Rule,
    TimeLimit, Timestamp, Tres, TresCounts,
};
use imbl::OrdMap;

use super::rules::{can_drift, shapes_demands_anew};
use crate::Cluster;

/// What a job with no time limit is taken to have left.
const ENDLESS: Duration = Duration::from_secs(365 * 24 * 3600);
/// Usage factors are counted in so many parts.
const FACTOR_PARTS: f64 = 1e4;
const MILLIS_PER_MINUTE: f64 = 60_000.0;

pub(super) fn length(limit: TimeLimit) -> Duration {
    limit.duration().unwrap_or(ENDLESS)
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    pub who: Claimant,
    /// The one that it runs in, or all that it waits in.
    pub partitions: Vec<PartitionName>,
}

impl Claim {
    pub fn of(job: &Job) -> Self {
        let partitions =
            job.run().map_or_else(|| job.request.partitions.clone(), |run| vec![run.partition.clone()]);
        Self { who: job.claimant(), partitions }
    }
}

/// A run, as limits see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Held {
    pub tres: TresCounts,
    pub nodes: Vec<NodeName>,
    pub left: Left,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Left {
    /// It has held the same since `since`.
    Until { since: Timestamp, end: Timestamp },
    /// Its clock stands still.
    Fixed(Duration),
}

/// What one record adds to the counts.
#[derive(PartialEq, Eq)]
struct Entry {
    claim: Claim,
    jobs: Jobs,
    run: Option<Arc<Held>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Jobs {
    submitted: u64,
    accruing: u64,
}

impl Jobs {
    fn of(job: &Job) -> Self {
        let is_due = job.is_pending() && job.eligible.is_some() && job.hold.is_none();
        let submitted = job.task_count().into();
        Self { submitted, accruing: if is_due && !job.is_barred_from_accruing() { submitted } else { 0 } }
    }

    fn change(&mut self, by: Self, sign: i64) {
        self.submitted = self.submitted.wrapping_add_signed(sign * by.submitted as i64);
        self.accruing = self.accruing.wrapping_add_signed(sign * by.accruing as i64);
    }
}

impl Entry {
    /// As in Slurm, a job stops counting once its fate is decided, while its processes may still be ending.
    fn of(job: &Job) -> Option<Self> {
        let run = match &job.phase {
            Phase::Pending => None,
            Phase::Configuring(run) | Phase::Running(run) => Some(run),
            Phase::Completing(_, ending) if ending.requeue.is_some() => None,
            Phase::Completing(..) | Phase::Ended(..) => return None,
        };
        let run = run.map(|run| {
            let end = run.expires().unwrap_or(run.started + run.suspended_for + ENDLESS);
            let left = match (&job.phase, run.suspended_since) {
                (Phase::Running(_), None) => {
                    Left::Until { since: run.rate_changed.unwrap_or(run.started), end }
                }
                (_, Some(since)) => Left::Fixed(end.since(since)),
                _ => Left::Fixed(length(run.time_limit)),
            };
            let nodes = run.shares.iter().map(|share| share.node.clone()).collect();
            Arc::new(Held { tres: job.allocated_tres().unwrap_or_default(), nodes, left })
        });
        // What is kept for it counts already, so that no limit can bar it once its victims have gone.
        let run = run.or_else(|| {
            let lien = job.lien.as_ref()?;
            let mut tres = TresCounts::held(&lien.shares, &job.request.resources.licenses);
            tres.add(Tres::Billing, job.estimate.billing.map_or(tres.of(&Tres::Cpu), u64::from));
            let nodes = lien.shares.iter().map(|share| share.node.clone()).collect();
            Some(Arc::new(Held { tres, nodes, left: Left::Fixed(length(lien.time_limit)) }))
        });
        Some(Self { claim: Claim::of(job), jobs: Jobs::of(job), run })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Claimed {
    jobs: Jobs,
    runs: OrdMap<JobId, Arc<Held>>,
}

/// Of one resource. The sums wrap, which only matters far beyond any real amount.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Amount {
    count: u64,
    /// Weighted by usage factors, the milliseconds that are left at a moment `t` are `left - pace * t`.
    left: i128,
    pace: i128,
    /// What was left when the runs were last charged.
    owed: i128,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    jobs: Jobs,
    running: u64,
    amounts: BTreeMap<Tres, Amount>,
    /// Of which each run holds one.
    wall: Amount,
    /// With the number of runs on each.
    pub(super) nodes: OrdMap<NodeName, u32>,
    /// The runs whose clocks go, by when their time is up, with their usage factors.
    ends: OrdMap<(Timestamp, JobId), (Arc<Held>, i128)>,
}

impl Tally {
    pub fn submitted(&self) -> u64 {
        self.jobs.submitted
    }

    pub fn accruing(&self) -> u64 {
        self.jobs.accruing
    }

    pub fn running(&self) -> u64 {
        self.running
    }

    /// A node that several jobs share counts once.
    pub fn held(&self, tres: &Tres) -> u64 {
        match tres {
            Tres::Node => self.nodes.len() as u64,
            _ => self.amounts.get(tres).map_or(0, |amount| amount.count),
        }
    }

    /// Rounded up.
    pub fn run_minutes(&self, tres: &Tres, now: Timestamp) -> u64 {
        self.minutes_left(Some(tres), now).ceil() as u64
    }

    pub fn resources(&self) -> impl Iterator<Item = &Tres> {
        self.amounts.keys()
    }

    /// Of a resource, or else of wall time.
    fn amount(&self, tres: Option<&Tres>) -> Amount {
        tres.map_or(self.wall, |tres| self.amounts.get(tres).copied().unwrap_or_default())
    }

    fn weighted_millis_left(&self, tres: Option<&Tres>, now: Timestamp) -> i128 {
        let amount = self.amount(tres);
        let mut left = amount.left.wrapping_sub(amount.pace.wrapping_mul(now.0.into()));
        // A run that is past its time has nothing left, not less.
        for ((end, _), (held, factor)) in self.ends.range(..(now, JobId(0))) {
            let weight = factor.wrapping_mul(tres.map_or(1, |tres| held.tres.of(tres)).into());
            left = left.wrapping_add(weight.wrapping_mul(i128::from(now.0) - i128::from(end.0)));
        }
        left
    }

    /// Until the runs' time limits.
    pub fn minutes_left(&self, tres: Option<&Tres>, now: Timestamp) -> f64 {
        self.weighted_millis_left(tres, now) as f64 / (FACTOR_PARTS * MILLIS_PER_MINUTE)
    }

    /// What the runs have used since they were last charged.
    pub fn minutes_uncharged(&self, tres: Option<&Tres>, now: Timestamp) -> f64 {
        let used = self.amount(tres).owed.wrapping_sub(self.weighted_millis_left(tres, now));
        used.max(0) as f64 / (FACTOR_PARTS * MILLIS_PER_MINUTE)
    }

    fn change_run(
        &mut self,
        job: JobId,
        held: &Arc<Held>,
        factor: i128,
        charged_until: Timestamp,
        sign: i64,
    ) {
        self.running = self.running.wrapping_add_signed(sign);
        let (left, pace, owed) = match held.left {
            Left::Until { since, end } => (i128::from(end.0), 1, end.since(since.max(charged_until))),
            Left::Fixed(span) => (span.as_millis() as i128, 0, span),
        };
        let change = |amount: &mut Amount, count: u64| {
            let weight = factor.wrapping_mul(i128::from(count) * i128::from(sign));
            amount.count = amount.count.wrapping_add(count.wrapping_mul(sign as u64));
            amount.left = amount.left.wrapping_add(weight.wrapping_mul(left));
            amount.pace = amount.pace.wrapping_add(weight.wrapping_mul(pace));
            amount.owed = amount.owed.wrapping_add(weight.wrapping_mul(owed.as_millis() as i128));
        };
        change(&mut self.wall, 1);
        for (tres, &count) in &held.tres.0 {
            change(self.amounts.entry(tres.clone()).or_default(), count);
        }
        self.amounts.retain(|_, amount| *amount != Amount::default());
        for node in &held.nodes {
            match self.nodes.get(node).map_or(0, |runs| *runs).saturating_add_signed(sign as i32) {
                0 => self.nodes.remove(node),
                runs => self.nodes.insert(node.clone(), runs),
            };
        }
        match held.left {
            Left::Until { end, .. } if sign > 0 => drop(self.ends.insert((end, job), (held.clone(), factor))),
            Left::Until { end, .. } => drop(self.ends.remove(&(end, job))),
            Left::Fixed(_) => {}
        }
    }
}

/// Empty unless limits are enforced. A clone shares its structure, so it is cheap.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// The moment that limits are weighed at.
    pub(super) now: Timestamp,
    pub(super) consumption: OrdMap<Consumer, Arc<Consumption>>,
    /// How far running jobs are in `consumption`.
    charged_until: Timestamp,
    /// Known only while some QOS has a usage threshold.
    pub(super) fair_shares: Arc<BTreeMap<AssociationKey, Real>>,
    /// The one that the tallies follow.
    tree: Tree,
    can_drift: bool,
    claims: OrdMap<Claim, Claimed>,
    tallies: OrdMap<Holder, Arc<Tally>>,
    /// Of each partition, and of the cluster. Known only while some QOS is relative.
    capacities: Arc<BTreeMap<Option<PartitionName>, TresCounts>>,
}

impl Counts {
    /// With no jobs.
    pub(crate) fn emptied(&self) -> Self {
        Self { claims: OrdMap::new(), tallies: OrdMap::new(), ..self.clone() }
    }

    pub(super) fn tally(&self, holder: &Holder) -> Option<&Tally> {
        self.tallies.get(holder).map(Arc::as_ref)
    }

    /// Those that have any job.
    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.tallies.keys()
    }

    /// Whether some limit can be reached, or left behind, while no job starts or ends.
    pub fn can_drift(&self) -> bool {
        self.can_drift && !self.claims.is_empty()
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = (&Claim, &OrdMap<JobId, Arc<Held>>)> {
        self.claims.iter().map(|(claim, it)| (claim, &it.runs)).filter(|(_, runs)| !runs.is_empty())
    }

    pub(super) fn capacity(&self, partition: Option<&PartitionName>, tres: &Tres) -> u64 {
        self.capacities.get(&partition.cloned()).map_or(0, |counts| counts.of(tres))
    }
}

impl Cluster {
    /// Replaces what a job's earlier record counted for. Says whether that frees some of a limit on running.
    pub fn count_job(&mut self, old: Option<&Job>, new: Option<&Job>) -> bool {
        let Some(id) = new.or(old).map(|job| job.id).filter(|_| self.enforces(Rule::Limits)) else {
            return false;
        };
        let (old, new) = (old.and_then(Entry::of), new.and_then(Entry::of));
        if old == new {
            return false;
        }
        old.iter().for_each(|entry| self.enter(id, entry, -1));
        new.iter().for_each(|entry| self.enter(id, entry, 1));
        old.is_some_and(|entry| entry.run.is_some())
    }

    /// Counts these jobs and no others. Waiting ones are summed by claim first, since there can be a million.
    pub fn count_all<'a>(&mut self, jobs: impl Iterator<Item = &'a Job>) {
        self.counts = self.counts.emptied();
        let (mut kinds, is_needed) =
            (foldhash::HashMap::<_, (&Job, Jobs)>::default(), self.enforces(Rule::Limits));
        for job in jobs.take_while(|_| is_needed) {
            if job.is_pending() && job.lien.is_none() {
                let (_, sum) =
                    kinds.entry((job.kinship(), job.standing.favours)).or_insert((job, Jobs::default()));
                sum.change(Jobs::of(job), 1);
            } else {
                self.count_job(None, Some(job));
            }
        }
        let mut claims = BTreeMap::<Claim, Jobs>::new();
        kinds.into_values().for_each(|(job, sum)| claims.entry(Claim::of(job)).or_default().change(sum, 1));
        claims
            .into_iter()
            .for_each(|(claim, jobs)| self.enter(JobId(0), &Entry { claim, jobs, run: None }, 1));
    }

    /// Counts a run that is only supposed.
    pub(super) fn suppose(&mut self, claim: Claim, held: Held) {
        let run = Some(Arc::new(held));
        self.enter(JobId(0), &Entry { claim, jobs: Jobs::default(), run }, 1);
    }

    fn enter(&mut self, id: JobId, entry: &Entry, sign: i64) {
        let (counts, claim) = (&mut self.counts, &entry.claim);
        let claimed = counts.claims.entry(claim.clone()).or_default();
        claimed.jobs.change(entry.jobs, sign);
        match &entry.run {
            Some(run) if sign > 0 => claimed.runs.insert(id, run.clone()),
            _ => claimed.runs.remove(&id),
        };
        if claimed.jobs.submitted == 0 {
            counts.claims.remove(claim);
        }
        self.spread(claim, entry.jobs, entry.run.iter().map(|run| (&id, run)), sign);
    }

    /// Changes the tally of each holder of a claim.
    fn spread<'a>(
        &mut self,
        claim: &Claim,
        jobs: Jobs,
        runs: impl Iterator<Item = (&'a JobId, &'a Arc<Held>)>,
        sign: i64,
    ) {
        let factor = self.counts.tree.qos.get(&claim.who.qos).map_or(1.0, |qos| qos.usage_factor.0);
        let (factor, runs) = ((factor * FACTOR_PARTS).round() as i128, Vec::from_iter(runs));
        let charged_until = self.counts.charged_until;
        for holder in self.holders(claim) {
            let tally = Arc::make_mut(self.counts.tallies.entry(holder.clone()).or_default());
            tally.jobs.change(jobs, sign);
            runs.iter().for_each(|(job, held)| tally.change_run(**job, held, factor, charged_until, sign));
            if (tally.jobs.submitted, tally.running) == (0, 0) {
                self.counts.tallies.remove(&holder);
            }
        }
    }

    pub(super) fn holders(&self, Claim { who, partitions }: &Claim) -> Vec<Holder> {
        let tree = &self.counts.tree;
        let own = partitions.iter().filter_map(|it| tree.association_for(&who.user, &who.account, it));
        let mut holders = Vec::from_iter(
            own.flat_map(|own| tree.lineage(own)).map(|it| Holder::Association(it.key.clone())),
        );
        let general = partitions.iter().filter_map(|name| self.config.partition(name)?.qos.as_ref());
        for qos in general.chain([&who.qos]).filter(|name| tree.qos.contains_key(*name)) {
            holders.push(Holder::Qos(qos.clone()));
            holders.push(Holder::QosUser(qos.clone(), who.user.clone()));
            holders.push(Holder::QosAccount(qos.clone(), who.account.clone()));
        }
        holders.sort();
        holders.dedup();
        holders
    }

    /// Brings the tallies in line with the tree, if that has changed. Then says whether waiting jobs'
    /// demands must be worked out again.
    pub fn follow_tree(&mut self) -> Option<bool> {
        let (old, new) = (&self.counts.tree, &self.accounts);
        if old.associations.ptr_eq(&new.associations) && old.qos.ptr_eq(&new.qos) {
            return None;
        }
        let reshapes = shapes_demands_anew(old, new);
        (self.counts.tree, self.counts.can_drift) = (new.clone(), can_drift(new));
        self.tally_anew();
        self.measure_capacities();
        Some(reshapes)
    }

    /// Takes in the time and the usage so far. Says whether running jobs have been charged since last time.
    pub fn follow_usage(
        &mut self,
        now: Timestamp,
        consumption: &OrdMap<Consumer, Arc<Consumption>>,
        charged_until: Timestamp,
    ) -> bool {
        let counts = &mut self.counts;
        counts.now = now;
        if !counts.consumption.ptr_eq(consumption) {
            counts.consumption = consumption.clone();
        }
        let were_charged = std::mem::replace(&mut counts.charged_until, charged_until) != charged_until;
        if were_charged {
            self.tally_anew();
        }
        were_charged
    }

    fn tally_anew(&mut self) {
        self.counts.tallies.clear();
        for (claim, claimed) in &self.counts.claims.clone() {
            self.spread(claim, claimed.jobs, claimed.runs.iter(), 1);
        }
    }

    /// Sums what the nodes have, if some QOS is relative to that.
    pub fn measure_capacities(&mut self) {
        let is_relative = QosFlag::Relative;
        if !self.accounts.qos.values().any(|qos| qos.flags.contains(&is_relative)) {
            return;
        }
        let licenses = &self.config.settings.licenses;
        let partitions = self.config.partitions.iter().filter(|it| it.qos.is_some()).map(|it| {
            let nodes = self.members(&it.name).iter().map(|&index| &*self.host(index).node);
            let mut counts = TresCounts::offered(nodes, licenses);
            self.add_billing(&mut counts, &it.name);
            (Some(it.name.clone()), counts)
        });
        let mut whole = TresCounts::offered(self.hosts().map(|host| &*host.node), licenses);
        whole.add(Tres::Billing, whole.of(&Tres::Cpu));
        self.counts.capacities = Arc::new(partitions.chain([(None, whole)]).collect());
    }
}
