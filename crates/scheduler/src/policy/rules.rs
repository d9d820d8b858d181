//! The limits that govern a job. Of the places that may set one, the first that does decides: the
//! partition's QOS, the job's, then the association and those above it.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::accounting::{Association, CountLimits, GroupLimits, JobLimits, Qos, QosFlag, Tree};
use drover_model::{
    Claimant, Favours, Holder, Limit, Measure, Partition, PartitionName, Rule, Scope, TimeLimit, Tres,
    TresCounts,
};

use crate::Cluster;

/// The limits of a partition that a job's QOS sets aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Waivers {
    time: bool,
    min_nodes: bool,
    max_nodes: bool,
}

impl Waivers {
    pub(crate) fn of(tree: &Tree, who: &Claimant) -> Self {
        let has = |qos: &Arc<Qos>, flag| qos.flags.contains(&flag);
        tree.qos.get(&who.qos).map_or_else(Self::default, |qos| Self {
            time: has(qos, QosFlag::PartitionTimeLimit),
            min_nodes: has(qos, QosFlag::PartitionMinNodes),
            max_nodes: has(qos, QosFlag::PartitionMaxNodes),
        })
    }

    pub(crate) fn max_time(self, partition: &Partition) -> TimeLimit {
        if self.time { TimeLimit::Unlimited } else { partition.max_time }
    }

    pub(crate) fn min_nodes(self, partition: &Partition) -> u32 {
        if self.min_nodes { 0 } else { partition.min_nodes }
    }

    pub(crate) fn max_nodes(self, partition: &Partition) -> Option<u32> {
        partition.max_nodes.filter(|_| !self.max_nodes)
    }
}

type Setting = (Measure, u64);

fn single(measure: Measure, value: Option<u32>) -> Option<Setting> {
    value.map(|value| (measure, value.into()))
}

fn each(measure: fn(Tres) -> Measure, counts: &TresCounts) -> impl Iterator<Item = Setting> {
    counts.0.iter().map(move |(tres, value)| (measure(tres.clone()), *value))
}

fn at_once(limits: &CountLimits) -> impl Iterator<Item = Setting> {
    let jobs = [
        single(Measure::SubmittedJobs, limits.submitted_jobs),
        single(Measure::RunningJobs, limits.running_jobs),
    ];
    let tres =
        each(Measure::Tres, &limits.tres).chain(each(Measure::TresRunMinutes, &limits.tres_run_minutes));
    jobs.into_iter().flatten().chain(tres)
}

fn of_group(limits: &GroupLimits) -> impl Iterator<Item = Setting> {
    each(Measure::TresMinutes, &limits.tres_minutes)
        .chain(at_once(&limits.at_once))
        .chain(single(Measure::Wall, limits.wall_minutes))
}

fn of_job(limits: &JobLimits) -> impl Iterator<Item = Setting> {
    each(Measure::TresMinutes, &limits.tres_minutes)
        .chain(each(Measure::Tres, &limits.tres))
        .chain(each(Measure::TresPerNode, &limits.tres_per_node))
        .chain(single(Measure::Wall, limits.wall_minutes))
}

fn limits(holder: Holder, scope: Scope, all: impl Iterator<Item = Setting>) -> impl Iterator<Item = Limit> {
    all.map(move |(measure, value)| Limit {
        holder: holder.clone(),
        scope,
        measure,
        value,
        inherited_from: None,
    })
}

fn of_qos(qos: &Qos, who: &Claimant) -> impl Iterator<Item = Limit> {
    let (name, whole) = (&qos.name, Holder::Qos(qos.name.clone()));
    let per_job = of_job(&qos.per_job).chain(each(Measure::LeastTres, &qos.min_tres));
    let (account, user) = (
        Holder::QosAccount(name.clone(), who.account.clone()),
        Holder::QosUser(name.clone(), who.user.clone()),
    );
    limits(whole.clone(), Scope::Group, of_group(&qos.group))
        .chain(limits(whole, Scope::Job, per_job))
        .chain(limits(account, Scope::Member, at_once(&qos.per_account)))
        .chain(limits(user, Scope::Member, at_once(&qos.per_user)))
}

/// Whether `earlier` takes the place of `later`.
fn overrides(earlier: &Limit, later: &Limit) -> bool {
    use Holder::*;
    (earlier.scope, &earlier.measure) == (later.scope, &later.measure)
        && match (&earlier.holder, &later.holder) {
            (QosUser(..), QosAccount(..)) | (QosAccount(..), QosUser(..)) => false,
            // An account's limit on its group holds however much is allowed beneath it.
            (Association(_), _) => earlier.scope != Scope::Group,
            _ => true,
        }
}

/// A limit on one job does not govern what an administrator has set on it.
fn is_waived(limit: &Limit, favours: Favours) -> bool {
    limit.scope == Scope::Job
        && match (&limit.measure, limit.measure.tres()) {
            (Measure::Wall | Measure::TresMinutes(_), _) => favours.time_limit,
            (_, Some(Tres::Cpu)) => favours.cpus,
            (_, Some(Tres::Memory)) => favours.memory,
            (_, Some(Tres::Node)) => favours.nodes,
            _ => false,
        }
}

/// Whether the limits depend on the time, on past usage or on the size of the cluster.
pub(super) fn can_drift(tree: &Tree) -> bool {
    let run = |it: &CountLimits| !it.tres_run_minutes.0.is_empty();
    let group =
        |it: &GroupLimits| run(&it.at_once) || !it.tres_minutes.0.is_empty() || it.wall_minutes.is_some();
    let job = |it: &JobLimits| !it.tres_minutes.0.is_empty();
    let qos = |it: &Arc<Qos>| {
        group(&it.group)
            || job(&it.per_job)
            || run(&it.per_user)
            || run(&it.per_account)
            || it.flags.contains(&QosFlag::Relative)
    };
    tree.qos.values().any(qos)
        || tree.associations.values().any(|it| group(&it.group) || job(&it.per_job) || run(&it.each))
}

impl Cluster {
    /// The partition's and the job's, in order of precedence.
    pub fn governing_qos(&self, who: &Claimant, partition: &PartitionName) -> impl Iterator<Item = &Qos> {
        let own = self.accounts.qos.get(&who.qos);
        let name = self.config.partition(partition).and_then(|it| it.qos.as_ref());
        let general = name.filter(|name| **name != who.qos).and_then(|name| self.accounts.qos.get(name));
        let leads = own.is_some_and(|qos| qos.flags.contains(&QosFlag::OverPartQos));
        if leads { [own, general] } else { [general, own] }.into_iter().flatten().map(Arc::as_ref)
    }

    /// Those on counts of jobs and on time come before those on resources.
    pub(crate) fn limits_on(&self, who: &Claimant, partition: &PartitionName) -> Vec<Limit> {
        let mut all: Vec<Limit> = Vec::new();
        if !self.enforces(Rule::Limits) {
            return all;
        }
        let mut add = |limit: Limit| {
            all.extend((!all.iter().any(|earlier| overrides(earlier, &limit))).then_some(limit));
        };
        for qos in self.governing_qos(who, partition) {
            of_qos(qos, who).map(|limit| self.made_absolute(limit, qos, partition)).for_each(&mut add);
        }
        if let Some(own) = self.accounts.association_for(&who.user, &who.account, partition) {
            let factor = self.governing_qos(who, partition).find_map(|qos| qos.limit_factor);
            for mut limit in self.of_association(own) {
                if let (Measure::Tres(_), Some(factor)) = (&limit.measure, factor) {
                    limit.value = (limit.value as f64 * factor.0) as u64;
                }
                add(limit);
            }
        }
        all.retain(|limit| !is_waived(limit, who.favours));
        all.sort_by_key(|it| {
            let is_wall = it.measure == Measure::Wall;
            (it.measure.tres().is_some(), matches!(it.holder, Holder::Association(_)), is_wall)
        });
        all
    }

    /// The user's own, with those that it inherits, and then those of the groups above it.
    fn of_association<'a>(&'a self, own: &'a Arc<Association>) -> impl Iterator<Item = Limit> {
        let group = |it: &'a Arc<Association>| {
            limits(Holder::Association(it.key.clone()), Scope::Group, of_group(&it.group))
        };
        let inherited = self.accounts.lineage(own).flat_map(move |it| {
            let holder = Holder::Association(own.key.clone());
            let source = (it.key != own.key).then(|| it.key.account.clone());
            limits(holder.clone(), Scope::Member, at_once(&it.each))
                .chain(limits(holder, Scope::Job, of_job(&it.per_job)))
                .map(move |limit| Limit { inherited_from: source.clone(), ..limit })
        });
        group(own).chain(inherited).chain(self.accounts.lineage(own).skip(1).flat_map(group))
    }

    /// A relative QOS gives percentages of its partition, or of the cluster.
    fn made_absolute(&self, mut limit: Limit, qos: &Qos, partition: &PartitionName) -> Limit {
        if let Measure::Tres(tres) | Measure::TresPerNode(tres) | Measure::LeastTres(tres) = &limit.measure
            && qos.flags.contains(&QosFlag::Relative)
        {
            let is_its_own =
                self.config.partition(partition).is_some_and(|it| it.qos.as_ref() == Some(&qos.name));
            let whole = self.counts.capacity(is_its_own.then_some(partition), tres);
            limit.value = whole.saturating_mul(limit.value.min(100)) / 100;
        }
        limit
    }

    /// The time limit of a job that names none, where the partition has no default.
    pub(crate) fn time_limit_by_policy(
        &self,
        who: &Claimant,
        partition: &PartitionName,
    ) -> Option<TimeLimit> {
        let limits = self.limits_on(who, partition).into_iter().filter(|it| {
            it.measure == Measure::Wall && (it.scope == Scope::Job || matches!(it.holder, Holder::Qos(_)))
        });
        limits
            .filter_map(|it| it.value.try_into().ok())
            .min()
            .map(|minutes: u32| TimeLimit::Minutes(minutes.max(1)))
    }
}

/// Whether jobs' demands differ between two trees, and not only the limits that they are weighed against.
pub(super) fn shapes_demands_anew(old: &Tree, new: &Tree) -> bool {
    use QosFlag::*;
    let flags = BTreeSet::from([OverPartQos, PartitionTimeLimit, PartitionMinNodes, PartitionMaxNodes]);
    let of_qos = |qos: Option<&Arc<Qos>>| {
        let terms = qos.map(|it| (&it.flags & &flags, it.per_job.wall_minutes, it.group.wall_minutes));
        terms.unwrap_or_default()
    };
    let wall = |tree: &Tree, it: &Arc<Association>| tree.inherited(it, |it| it.per_job.wall_minutes);
    let differs = |change| match change {
        imbl::ordmap::DiffItem::Update { old: (_, before), new: (_, after) } => {
            wall(old, before) != wall(new, after)
        }
        // One for a partition stands in for the user's general one.
        imbl::ordmap::DiffItem::Add(_, it) | imbl::ordmap::DiffItem::Remove(_, it) => {
            it.key.partition.is_some()
        }
    };
    old.qos.keys().chain(new.qos.keys()).any(|name| of_qos(old.qos.get(name)) != of_qos(new.qos.get(name)))
        || old.associations.diff(&new.associations).any(differs)
}
