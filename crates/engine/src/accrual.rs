//! Limits on how many waiting jobs gain priority with age. A record of an array's tasks counts as one.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::accounting::{AssociationKey, Tree};
use drover_model::{
    AccountName, DEFAULT_ACCOUNT, Job, JobId, PartitionName, PriorityFlag, QosName, Timestamp, UserName,
};

use crate::Engine;
use crate::charging::qos_name;

/// Jobs that are under the same limits.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    user: UserName,
    account: AccountName,
    partition: PartitionName,
    qos: QosName,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Association(AssociationKey),
    Qos(QosName),
    UserInQos(QosName, UserName),
    AccountInQos(QosName, AccountName),
}

#[derive(Default)]
pub struct Accruals {
    /// Whether any job's age counts, and some limit is set. Until then `classes` is not kept.
    are_limited: bool,
    classes: BTreeMap<Class, u32>,
    /// Sums of those.
    scopes: BTreeMap<Scope, u32>,
    barred: BTreeMap<Class, BTreeSet<(Timestamp, JobId)>>,
}

fn is_ready(job: &Job) -> bool {
    job.is_pending() && job.eligible.is_some() && job.hold.is_none()
}

impl Class {
    fn of(job: &Job) -> Option<Self> {
        Some(Self {
            user: job.owner.user.as_str().into(),
            account: job.request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT).into(),
            partition: job.request.partitions.first()?.clone(),
            qos: qos_name(job),
        })
    }

    /// A limit of the QOS stands in place of the like one on the user's association.
    fn limits(&self, tree: &Tree) -> BTreeMap<Scope, u32> {
        let (name, qos) = (&self.qos, tree.qos.get(&self.qos));
        let in_all = qos.and_then(|qos| qos.group.at_once.accruing_jobs);
        let for_user = qos.and_then(|qos| qos.per_user.accruing_jobs);
        let for_account = qos.and_then(|qos| qos.per_account.accruing_jobs);
        let mut limits = vec![
            (Scope::Qos(name.clone()), in_all),
            (Scope::UserInQos(name.clone(), self.user.clone()), for_user),
            (Scope::AccountInQos(name.clone(), self.account.clone()), for_account),
        ];
        if let Some(own) = tree.association_for(&self.user, &self.account, &self.partition) {
            let each = tree.inherited(own, |it| it.each.accruing_jobs).filter(|_| for_user.is_none());
            limits.extend(tree.lineage(own).map(|it| {
                let group = it.group.at_once.accruing_jobs.filter(|_| in_all.is_none());
                let most = group.into_iter().chain(each.filter(|_| it.key == own.key)).min();
                (Scope::Association(it.key.clone()), most)
            }));
        }
        limits.into_iter().map(|(scope, most)| (scope, most.unwrap_or(u32::MAX))).collect()
    }
}

impl Accruals {
    fn has_room(&self, class: &Class, tree: &Tree) -> bool {
        !self.are_limited
            || class.limits(tree).iter().all(|(scope, most)| self.scopes.get(scope).unwrap_or(&0) < most)
    }

    fn sum(&mut self, class: &Class, tree: &Tree, change: impl Fn(u32) -> u32) {
        for scope in class.limits(tree).into_keys() {
            let sum = self.scopes.entry(scope).or_default();
            *sum = change(*sum);
        }
    }

    /// Takes note of a record that has come, or with `change` of -1, gone.
    pub fn count(&mut self, job: &Job, tree: &Tree, change: i32) {
        let is_barred = job.is_barred_from_accruing();
        if !is_ready(job) || !(is_barred || self.are_limited) {
            return;
        }
        let Some((class, eligible)) = Class::of(job).zip(job.eligible) else { return };
        if is_barred {
            let jobs = self.barred.entry(class).or_default();
            _ = if change > 0 { jobs.insert((eligible, job.id)) } else { jobs.remove(&(eligible, job.id)) };
        } else {
            self.sum(&class, tree, |sum| sum.saturating_add_signed(change));
            let count = self.classes.entry(class).or_default();
            *count = count.saturating_add_signed(change);
        }
    }
}

impl Engine {
    /// Decides whether a job that has become ready, or has changed its account or QOS, may age.
    pub(crate) fn limit_accrual(&self, old: Option<&Job>, job: &mut Job) {
        let Some(old) = old.filter(|_| self.accruals.are_limited && is_ready(job)) else { return };
        let Some(class) = Class::of(job) else { return };
        let counted_as = Class::of(old).filter(|_| is_ready(old));
        let is_same = |was: &Class| (&was.account, &was.qos) == (&class.account, &class.qos);
        // Older jobs that are barred go first.
        let must_wait = || {
            !self.accruals.has_room(&class, &self.state.cluster.accounts)
                || self.accruals.barred.get(&class).is_some_and(|jobs| !jobs.is_empty())
        };
        if !counted_as.as_ref().is_some_and(is_same) && must_wait() {
            job.seniority.get_or_insert_default().is_barred = true;
        } else if let Some(seniority) = job.seniority.as_mut().filter(|_| counted_as.is_none()) {
            seniority.is_barred = false;
        }
    }

    /// Follows a change in the limits, and lets the oldest barred jobs age where there is room.
    pub(crate) fn review_accrual(&mut self) {
        let (tree, settings) = (self.state.cluster.accounts.clone(), &self.settings().priority);
        let of_associations = tree.associations.values().flat_map(|it| [&it.group.at_once, &it.each]);
        let of_qos = tree.qos.values().flat_map(|it| [&it.group.at_once, &it.per_user, &it.per_account]);
        let are_limited = settings.is_weighted()
            && settings.weights.age > 0
            && !settings.has(PriorityFlag::AccrueAlways)
            && of_associations.chain(of_qos).any(|limits| limits.accruing_jobs.is_some());
        if are_limited != self.accruals.are_limited {
            self.accruals = Accruals { are_limited, ..Accruals::default() };
            self.state.jobs.values().for_each(|job| self.accruals.count(job, &tree, 1));
        }
        self.accruals.scopes.clear();
        self.accruals.classes.retain(|_, count| *count > 0);
        self.accruals.barred.retain(|_, jobs| !jobs.is_empty());
        for (class, count) in self.accruals.classes.clone() {
            self.accruals.sum(&class, &tree, |sum| sum + count);
        }
        let firsts =
            self.accruals.barred.iter().filter_map(|(class, jobs)| Some((*jobs.first()?, class.clone())));
        let (mut next, now) = (BTreeMap::from_iter(firsts), self.now);
        while let Some(((_, id), class)) = next.pop_first() {
            if self.accruals.has_room(&class, &tree) {
                self.edit_job(id, |job| {
                    let seniority = job.seniority.get_or_insert_default();
                    (seniority.is_barred, seniority.since) = (false, Some(now));
                });
                next.extend(self.accruals.barred[&class].first().map(|first| (*first, class.clone())));
            }
        }
    }
}
