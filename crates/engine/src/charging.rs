//! Charges running jobs to their associations and qualities of service, and lets that usage fade.
//!
//! Every running job is charged once a period, up to `Snapshot::charged_until`. One that ends or changes
//! size in between is charged for the rest in the commit that says so. So a restart neither loses a
//! charge nor makes one twice.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::LN_2;
use std::sync::Arc;

use drover_model::accounting::{Association, AssociationKey, QosFlag, Tree};
use drover_model::{
    Claimant, Consumer, Consumption, Item, ItemKey, Job, License, Phase, Real, Run, Timestamp, TresCounts,
    UsageReset,
};

use crate::timers::Timer;
use crate::{Engine, Snapshot};

/// The run, while its clock is going.
fn metered(job: &Job) -> Option<&Run> {
    match &job.phase {
        Phase::Running(run) if run.suspended_since.is_none() => Some(run),
        _ => None,
    }
}

/// In the whole seconds that `sacct` counts. Negative if `until` is the earlier.
fn seconds(from: Timestamp, until: Timestamp) -> f64 {
    until.seconds().saturating_sub(from.seconds()) as f64
}

fn unchanged_since(run: &Run) -> Timestamp {
    run.rate_changed.unwrap_or(run.started)
}

impl Snapshot {
    /// The user's association, or if there is none, the account's own.
    pub(crate) fn charged_association(&self, job: &Job) -> Option<&Arc<Association>> {
        let tree = &self.cluster.accounts;
        let Claimant { user, account, .. } = job.claimant();
        let partition = job.run().map(|run| &run.partition).or(job.request.partitions.first())?;
        tree.association_for(&user, &account, partition)
            .or_else(|| tree.associations.get(&AssociationKey::of_account(account)))
    }

    /// All that a job is charged to.
    fn consumers(&self, job: &Job) -> impl Iterator<Item = Consumer> {
        let tree = &self.cluster.accounts;
        let lineage = self.charged_association(job).into_iter().flat_map(|own| tree.lineage(own));
        let partition = job.run().map(|run| &run.partition).or(job.request.partitions.first());
        let who = job.claimant();
        let qos = partition.into_iter().flat_map(|it| self.cluster.governing_qos(&who, it));
        let qos = Vec::from_iter(qos.map(|it| it.name.clone())).into_iter();
        lineage.map(|it| Consumer::Association(it.key.clone())).chain(qos.map(Consumer::Qos))
    }

    pub(crate) fn usage_factor(&self, job: &Job) -> f64 {
        self.cluster.accounts.qos.get(&job.claimant().qos).map_or(1.0, |qos| qos.usage_factor.0)
    }

    /// What one second of the run is charged.
    fn rate(&self, job: &Job, run: &Run) -> Consumption {
        let factor = self.usage_factor(job);
        let held = job.allocated_tres().unwrap_or_default().0.into_iter();
        Consumption {
            raw: run.billing.unwrap_or(run.cpus().into()) * factor,
            tres_seconds: held.map(|(tres, count)| (tres, Real::from(count as f64 * factor))).collect(),
            wall_seconds: factor.into(),
        }
    }

    /// Those that hold part of a node.
    pub(crate) fn placed_jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        let tenants = self.cluster.hosts().flat_map(|host| host.tenants());
        BTreeSet::from_iter(tenants.map(|tenant| tenant.job)).into_iter().filter_map(|id| self.jobs.get(&id))
    }

    /// Whether its usage fades and is reset.
    fn forgets(&self, consumer: &Consumer) -> bool {
        let keeps =
            |name| self.cluster.accounts.qos.get(name).is_some_and(|it| it.flags.contains(&QosFlag::NoDecay));
        !self.config().settings.priority.first_in_first_out
            && !matches!(consumer, Consumer::Qos(name) if keeps(name))
    }

    /// The first multiple of the period after `time`.
    fn end_of_period(&self, time: Timestamp) -> Timestamp {
        let period = self.config().settings.priority.period.as_secs().max(1) as i64;
        Timestamp::from_seconds((time.seconds().div_euclid(period) + 1).saturating_mul(period))
    }
}

impl Engine {
    /// Settles what is owed for a job whose record is about to become `job`, and sets its billing.
    pub(crate) fn meter(&mut self, old: Option<&Job>, job: &mut Job) {
        let (before, is_new) = (old.and_then(metered), old.is_none_or(|old| old.run().is_none()));
        let holds_less = old.is_some_and(|old| {
            let resizes = |job: &Job| job.run().map(|run| run.resizes.len());
            resizes(old) != resizes(job) || old.request.resources.licenses != job.request.resources.licenses
        });
        if !is_new && !holds_less && before.is_some() == metered(job).is_some() {
            return;
        }
        if let Some((old, run)) = old.zip(before) {
            let requeued = job.previous.as_deref().filter(|_| job.attempt != old.attempt);
            self.charge(
                old,
                run,
                job.ending().or(requeued).map_or(self.now, |ending| ending.at.min(self.now)),
            );
        }
        let licenses = &job.request.resources.licenses;
        if let Phase::Configuring(run) | Phase::Running(run) = &mut job.phase {
            if is_new || holds_less {
                run.billing = self.billing(run, licenses).map(Real::from);
            }
            run.rate_changed = (self.now != run.started).then_some(self.now);
            self.watch_usage();
        }
    }

    fn billing(&self, run: &Run, licenses: &[License]) -> Option<f64> {
        let weights = &self.state.config().partition(&run.partition)?.billing_weights;
        let held = (!weights.each.is_empty()).then(|| TresCounts::held(&run.shares, licenses))?;
        weights.billing(&held, &self.settings().priority)
    }

    /// A job whose end is heard of late gets back what it was charged for the time after it.
    fn charge(&mut self, job: &Job, run: &Run, until: Timestamp) {
        if self.state.end_of_period(self.state.charged_until) <= self.now {
            self.close_period();
        }
        let since = unchanged_since(run);
        let seconds = seconds(since.max(self.state.charged_until), until.max(since));
        if seconds != 0.0 {
            let rate = self.state.rate(job, run);
            for consumer in Vec::from_iter(self.state.consumers(job)) {
                self.edit_consumption(consumer, |used| used.add(&rate, seconds));
            }
            self.watch_usage();
        }
    }

    fn edit_consumption(&mut self, consumer: Consumer, edit: impl FnOnce(&mut Consumption)) {
        let mut used =
            self.state.consumption.get(&consumer).map(|it| Consumption::clone(it)).unwrap_or_default();
        edit(&mut used);
        if !used.is_negligible() {
            let used = Arc::new(used);
            self.output.changes.put_item(Item::Consumption(consumer.clone(), used.clone()));
            self.state.consumption.insert(consumer, used);
        } else if self.state.consumption.remove(&consumer).is_some() {
            self.output.changes.items.insert(ItemKey::Consumption(consumer), None);
        }
    }

    pub(crate) fn watch_usage(&mut self) {
        self.timers.hasten(Timer::Usage, self.state.end_of_period(self.now));
    }

    pub(crate) fn resume_usage(&mut self) {
        self.reset_usage_if_told();
        if !self.state.consumption.is_empty() || self.state.placed_jobs().next().is_some() {
            self.timers.hasten(Timer::Usage, self.state.end_of_period(self.state.charged_until));
        }
    }

    /// Lets usage fade up to now, charges the running jobs, and has priorities worked out again.
    pub(crate) fn close_period(&mut self) {
        let state = self.state.clone();
        let (settings, last) = (&state.config().settings.priority, state.charged_until);
        let now = self.now.max(last);
        let reset = settings.reset.latest(now).filter(|&reset| reset > last);
        let pace = if settings.half_life.is_zero() { 0.0 } else { LN_2 / settings.half_life.as_secs_f64() };
        let mut sums = BTreeMap::<Consumer, Consumption>::new();
        for (consumer, used) in state.consumption.iter().filter(|(consumer, _)| state.forgets(consumer)) {
            if reset.is_some() || pace > 0.0 {
                let kept = if reset.is_some() { 0.0 } else { (-pace * seconds(last, now)).exp() };
                sums.entry(consumer.clone()).or_default().add(used, kept);
            }
        }
        for (job, run) in state.placed_jobs().filter_map(|job| Some((job, metered(job)?))) {
            let (rate, since) = (state.rate(job, run), unchanged_since(run).max(last));
            let remembered = seconds(since.max(reset.unwrap_or(since)), now).max(0.0);
            // Each second of it has faded since it was used.
            let faded = if pace > 0.0 { -(-pace * remembered).exp_m1() / pace } else { remembered };
            for consumer in state.consumers(job) {
                let seconds = if state.forgets(&consumer) { faded } else { seconds(since, now).max(0.0) };
                let known =
                    || state.consumption.get(&consumer).map(|it| Consumption::clone(it)).unwrap_or_default();
                sums.entry(consumer.clone()).or_insert_with(known).add(&rate, seconds);
            }
        }
        sums.into_iter().for_each(|(consumer, sum)| self.edit_consumption(consumer, |used| *used = sum));
        self.state.charged_until = now;
        self.output.changes.put_item(Item::ChargedUntil(now));
        self.ranking.is_stale = true;
        if !self.state.consumption.is_empty() || state.placed_jobs().next().is_some() {
            self.watch_usage();
        }
    }

    /// Does what `UsageReset::Now` asks.
    pub(crate) fn reset_usage_if_told(&mut self) {
        if self.settings().priority.reset == UsageReset::Now {
            self.close_period();
            let known = self.state.consumption.keys().filter(|consumer| self.state.forgets(consumer));
            for consumer in Vec::from_iter(known.cloned()) {
                self.edit_consumption(consumer, |used| *used = Consumption::default());
            }
        }
    }

    /// Sets usage by hand. An association's becomes nothing, with all beneath it, and those above it lose
    /// as much. A QOS's raw usage becomes `raw`, and zero clears the rest of it too.
    pub(crate) fn set_usage(&mut self, consumer: &Consumer, raw: f64) {
        if self.state.charged_until < self.now {
            self.close_period();
        }
        self.ranking.is_stale = true;
        let Consumer::Association(key) = consumer else {
            return self.edit_consumption(consumer.clone(), |used| match raw > 0.0 {
                true => used.raw = raw.into(),
                false => *used = Consumption::default(),
            });
        };
        let tree = self.state.cluster.accounts.clone();
        let Some(own) = tree.associations.get(key) else { return };
        let lost = self.state.consumption.get(consumer).cloned().unwrap_or_default();
        for above in tree.lineage(own) {
            self.edit_consumption(Consumer::Association(above.key.clone()), |used| used.add(&lost, -1.0));
        }
        let others = tree.associations.values().filter(|_| key.user.is_none());
        for beneath in others.filter(|it| tree.lineage(it).any(|above| above.key == *key)) {
            self.edit_consumption(Consumer::Association(beneath.key.clone()), |used| {
                *used = Consumption::default()
            });
        }
    }

    /// An account that has moved takes its usage along. What has been deleted has none, though the
    /// accounts that were above it keep theirs.
    pub(crate) fn move_usage(&mut self, old: &Tree) {
        let (new, before) = (self.state.cluster.accounts.clone(), self.state.consumption.clone());
        let has_moved =
            |it: &Association| new.associations.get(&it.key).is_some_and(|now| now.parent != it.parent);
        if old.associations.values().any(|it| has_moved(it)) {
            for (key, own) in own_usage(old, &before) {
                let (Some(was), Some(is)) = (old.associations.get(&key), new.associations.get(&key)) else {
                    continue;
                };
                let lineages =
                    old.lineage(was).map(|it| (it, -1.0)).chain(new.lineage(is).map(|it| (it, 1.0)));
                for (above, times) in lineages.filter(|_| old.lineage(was).any(|it| has_moved(it))) {
                    self.edit_consumption(Consumer::Association(above.key.clone()), |used| {
                        used.add(&own, times)
                    });
                }
            }
        }
        let is_gone = |consumer: &&Consumer| match consumer {
            Consumer::Association(key) => !new.associations.contains_key(key),
            Consumer::Qos(name) => !new.qos.contains_key(name),
        };
        for consumer in before.keys().filter(is_gone) {
            self.edit_consumption(consumer.clone(), |used| *used = Consumption::default());
        }
    }
}

/// What each association has used that none of its children has.
fn own_usage(
    tree: &Tree,
    consumption: &imbl::OrdMap<Consumer, Arc<Consumption>>,
) -> BTreeMap<AssociationKey, Consumption> {
    let used = |it: &Association| consumption.get(&Consumer::Association(it.key.clone()));
    let known = || tree.associations.values().filter_map(|it| Some((it, used(it)?)));
    let mut own = BTreeMap::from_iter(known().map(|(it, used)| (it.key.clone(), Consumption::clone(used))));
    for (parent, used) in known().filter_map(|(it, used)| Some((it.parent.clone()?, used))) {
        own.entry(AssociationKey::of_account(parent)).or_default().add(used, -1.0);
    }
    own
}
