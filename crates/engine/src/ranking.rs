//! Keeps the queue's priorities up to date, and says how jobs and associations stand.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::accounting::{AssociationKey, Tree};
use drover_model::{
    Claimant, Consumer, Item, ItemKey, Job, JobChange, JobFilter, Place, PriorityFlag, QueueQuery, Ranking,
    Real, Refusal, SharePeaks, ShareView, Timestamp, TresCounts,
};
use drover_scheduler::{Priorities, Queue, fair_shares};

use crate::{Caller, Engine, Snapshot};

/// How many of the jobs ahead of one are named.
const NAMED_AHEAD: usize = 5;
/// The most past factors kept for an association. Beyond it, the oldest are raised to the one before.
const MAX_PEAKS: usize = 32;

/// What the priorities in force were worked out from.
#[derive(Default)]
pub struct Basis {
    pub is_stale: bool,
    tree: Tree,
    pub peaks: BTreeMap<AssociationKey, SharePeaks>,
}

impl Snapshot {
    /// Its priority now, in its first partition. Zero while it is held.
    pub fn priority(&self, job: &Job) -> u32 {
        let partition = job.run().map(|run| &run.partition).or(job.request.partitions.first());
        let partition = partition.filter(|_| job.hold.is_none() && self.is_reckoned(job));
        partition.map_or_else(|| job.priority(), |name| self.queue.priorities().of(job, name))
    }

    /// Only an administrator may raise a priority.
    pub(crate) fn check_priority_change(
        &self,
        caller: Caller,
        job: &Job,
        change: &JobChange,
    ) -> Result<(), Refusal> {
        let settings = &self.config().settings.priority;
        match *change {
            _ if caller.is_admin => Ok(()),
            JobChange::Priority(priority) if priority > self.priority(job) => Err(Refusal::AccessDenied),
            // It would shield the job from a fall in its owner's fair share.
            JobChange::Priority(1..) if settings.is_weighted() => Err(Refusal::PriorityNotPersistent),
            JobChange::SiteFactor(_) => Err(Refusal::AccessDenied),
            JobChange::Top if !settings.users_may_reorder => Err(Refusal::AccessDenied),
            JobChange::Top if job.request.priority.is_some() => Err(Refusal::AccessDenied),
            _ => Ok(()),
        }
    }

    /// Whether its priority still changes.
    fn is_reckoned(&self, job: &Job) -> bool {
        job.is_pending()
            || job.ending().is_none() && self.config().settings.priority.has(PriorityFlag::CalculateRunning)
    }

    /// `None` if its record says it all.
    pub(crate) fn ranking(&self, job: &Job, query: &QueueQuery) -> Option<Box<Ranking>> {
        let (priorities, settings) = (self.queue.priorities(), &self.config().settings.priority);
        let accrues_since = job.accrues_since(settings);
        if priorities.are_plain()
            && !query.with_factors
            && job.seniority.is_none()
            && accrues_since == job.eligible
        {
            return None;
        }
        let partitions =
            job.run().map_or(&job.request.partitions[..], |run| std::slice::from_ref(&run.partition));
        let places =
            partitions.iter().filter(|_| job.hold.is_none() && self.is_reckoned(job)).map(|name| Place {
                partition: name.clone(),
                priority: priorities.of(job, name),
                factors: query.with_factors.then(|| priorities.factors(job, name)).flatten().map(Box::new),
            });
        let best = self.ranks(job).filter(|(rank, _)| query.with_ahead && self.queue.demand(*rank).is_some());
        let ahead = best.min_by_key(|(rank, _)| *rank).map(|(rank, partition)| {
            let own = std::collections::BTreeSet::from_iter(self.cluster.members(&partition.name));
            let overlaps = |name: &&_| self.cluster.members(name).iter().any(|host| own.contains(host));
            let rivals = Vec::from_iter(self.config().partitions.iter().map(|it| &it.name).filter(overlaps));
            self.queue.ahead_of(rank, NAMED_AHEAD, |name| rivals.contains(&name))
        });
        Some(Box::new(Ranking { places: places.collect(), accrues_since, ahead: ahead.unwrap_or_default() }))
    }

    fn fair_shares(&self) -> Vec<ShareView> {
        let usage = |key: &AssociationKey| {
            self.consumption.get(&Consumer::Association(key.clone())).cloned().unwrap_or_default()
        };
        fair_shares(&self.cluster.accounts, usage, &self.config().settings.priority)
    }

    /// Every association. A user's fair share is the one that the queue goes by, which may be a period old.
    pub fn shares(&self) -> Vec<ShareView> {
        let mut run_seconds = BTreeMap::<&AssociationKey, TresCounts>::new();
        for job in self.placed_jobs().filter(|job| job.ending().is_none()) {
            let Some((own, run)) = self.charged_association(job).zip(job.run()) else { continue };
            // What has been charged is in the usage, so the two add up.
            let left = run.expires().map(|expires| expires.since(self.charged_until.max(run.started)));
            let seconds = left.unwrap_or_default().as_secs_f64() * self.usage_factor(job);
            let held = job.allocated_tres().unwrap_or_default();
            for above in self.cluster.accounts.lineage(own) {
                let sum = run_seconds.entry(&above.key).or_default();
                held.0
                    .iter()
                    .for_each(|(tres, &count)| sum.add(tres.clone(), (count as f64 * seconds) as u64));
            }
        }
        let mut rows = self.fair_shares();
        for row in &mut rows {
            let key = &row.association.key;
            row.fair_share = self.queue.priorities().fair_share(key).map(Real::from).or(row.fair_share);
            row.run_minutes = run_seconds.remove(key).unwrap_or_default();
            row.run_minutes.0.values_mut().for_each(|seconds| *seconds /= 60);
        }
        rows
    }
}

impl Engine {
    /// Records the priority of a job that enters or leaves the queue, for the history.
    pub(crate) fn stamp_priority(&self, old: Option<&Job>, job: &mut Job) {
        let priorities = self.state.queue.priorities();
        if old.is_some_and(|old| old.is_pending() == job.is_pending()) {
            return;
        }
        let partition = job.run().map(|run| &run.partition).or(job.request.partitions.first());
        let priority = partition.filter(|_| !priorities.are_plain()).map(|name| priorities.of(job, name));
        if priority.is_some() || job.seniority.is_some() {
            job.seniority.get_or_insert_default().priority = priority;
        }
    }

    /// Empties the queue, which then goes by the settings in force.
    pub(crate) fn empty_queue(&mut self) {
        self.state.queue = Queue::new(self.state.queue.priorities().clone());
        self.agenda.start_afresh();
        self.ranking.is_stale = true;
        self.rerank();
    }

    /// Takes the stored accounts as those that the stored usage is of.
    pub(crate) fn resume_ranking(&mut self) {
        self.ranking.tree = self.state.cluster.accounts.clone();
        self.empty_queue();
    }

    /// Takes in any change to the accounts since it was last called.
    pub(crate) fn follow_tree(&mut self) {
        let (old, new) = (&self.ranking.tree, &self.state.cluster.accounts);
        if !old.associations.ptr_eq(&new.associations) || !old.qos.ptr_eq(&new.qos) {
            let old = std::mem::replace(&mut self.ranking.tree, new.clone());
            self.move_usage(&old);
            self.ranking.is_stale = true;
        }
    }

    /// Works priorities out afresh, if a period has passed or the accounts have changed.
    pub(crate) fn rerank(&mut self) {
        self.follow_tree();
        if !self.ranking.is_stale {
            return;
        }
        self.ranking.is_stale = false;
        let is_weighted = self.settings().priority.is_weighted();
        let shares = if is_weighted { self.state.fair_shares() } else { Vec::new() };
        self.keep_peaks(&shares);
        let priorities = Priorities::new(&self.state.cluster, &shares, &self.ranking.peaks, self.now);
        if is_weighted || priorities.settings() != self.state.queue.priorities().settings() {
            self.state.queue.rerank(Arc::new(priorities));
            self.agenda.reconsider_all();
        }
        if is_weighted {
            self.watch_usage();
        }
        self.review_accrual();
    }

    /// Remembers the factors that waiting jobs have had, where their priorities may not fall.
    fn keep_peaks(&mut self, shares: &[ShareView]) {
        let mut stale = std::mem::take(&mut self.ranking.peaks);
        let is_wanted = self.settings().priority.has(PriorityFlag::IncreaseOnly);
        for row in shares.iter().filter(|row| is_wanted && row.association.key.user.is_some()) {
            let (key, factor) = (&row.association.key, row.fair_share.unwrap_or_default());
            let known = stale.remove(key).unwrap_or_default();
            // The last is the factor in force, which holds for ever until another follows it.
            let higher = known.iter().filter(|(_, peak)| *peak > factor);
            let mut peaks = Vec::from_iter(higher.map(|&(until, peak)| (until.min(self.now), peak)));
            peaks.push((Timestamp::MAX, factor));
            if peaks.len() > MAX_PEAKS {
                peaks[0].0 = peaks.remove(1).0;
            }
            if peaks != known {
                self.output.changes.put_item(Item::SharePeaks(key.clone(), peaks.clone()));
            }
            self.ranking.peaks.insert(key.clone(), peaks);
        }
        self.output.changes.items.extend(stale.into_keys().map(|key| (ItemKey::SharePeaks(key), None)));
    }

    /// Gives a job the best priority among its owner's like jobs, whose nice values pay for that.
    /// Only an administrator takes a nice value below zero.
    pub(crate) fn put_on_top(&mut self, caller: Caller, job: &Job) {
        let Some(partition) = job.request.partitions.first() else { return };
        let filter = JobFilter { users: vec![job.owner.uid], ..JobFilter::default() };
        let who = Claimant::new(&job.owner, &job.request);
        let is_rival = |other: &&Arc<Job>| {
            other.is_pending()
                && other.family() != job.family()
                && (other.hold, other.request.priority) == (None, None)
                && other.request.partitions == job.request.partitions
                && Claimant::new(&other.owner, &other.request) == who
        };
        let rivals = Vec::from_iter(self.state.matching(&filter, false).filter(is_rival).cloned());
        let score = |job: &Job| self.state.queue.priorities().unbounded(job, partition);
        let gap = rivals.iter().map(|other| score(other).saturating_sub(score(job))).max();
        let Some(gap) = gap.and_then(|gap| u32::try_from(gap).ok()) else { return };
        let own = job.request.nice;
        let nice = own.saturating_sub_unsigned(gap).max(if caller.is_admin { -i32::MAX } else { own.min(0) });
        let gained = own.abs_diff(nice);
        let step = gained.div_ceil(rivals.len() as u32).max((gap - gained.min(gap)).saturating_add(1));
        self.edit_job(job.id, |job| Arc::make_mut(&mut job.request).nice = nice);
        for other in rivals {
            let nice = other.request.nice.saturating_add_unsigned(step);
            self.edit_job(other.id, |other| Arc::make_mut(&mut other.request).nice = nice);
        }
    }
}
