//! The site's rules on which waiting jobs are promised a start.

use std::collections::BTreeMap;

use drover_model::accounting::QosFlag;
use drover_model::{AccountName, ArrayTasks, Job, PartitionName, Rule, Timestamp, Uid};

use crate::{Cluster, Demand, Rank};

/// What those rules ask of a job, beyond its demand.
#[derive(Clone, Debug)]
pub(crate) struct Petition {
    eligible: Timestamp,
    /// How many tasks of its record could run at once.
    pub tasks: u32,
}

impl Petition {
    pub fn of(job: &Job) -> Self {
        let tasks = job.array.as_ref().map_or(1, |array| match &array.tasks {
            ArrayTasks::Many(indexes) => indexes.len().min(array.throttle.unwrap_or(u32::MAX)),
            ArrayTasks::One(_) => 1,
        });
        let eligible = job.eligible.unwrap_or(job.submitted);
        Self { eligible, tasks }
    }

    /// Whether it is old enough and important enough. The QOS's threshold overrides the association's,
    /// and that the cluster's.
    pub fn deserves_promise(&self, cluster: &Cluster, rank: Rank, demand: &Demand, now: Timestamp) -> bool {
        let (rules, tree) = (&cluster.config.settings.backfill_rules, &cluster.accounts);
        let (who, partition) = (&demand.claimant, &demand.partition);
        let by_policy = || {
            cluster.governing_qos(who, partition).find_map(|qos| qos.per_job.min_priority_to_reserve).or_else(
                || {
                    let own = tree.association_for(&who.user, &who.account, partition)?;
                    tree.inherited(own, |it| it.per_job.min_priority_to_reserve)
                },
            )
        };
        let least = cluster.enforces(Rule::Limits).then(by_policy).flatten();
        now.since(self.eligible) >= rules.min_age
            && rank.priority() >= least.unwrap_or(rules.min_priority)
            && tree.qos.get(&who.qos).is_none_or(|qos| !qos.flags.contains(&QosFlag::NoReserve))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    User(Uid),
    Association(Uid, AccountName),
    Partition(PartitionName),
    UserInPartition(Uid, PartitionName),
}

/// The promises that a plan has made so far, where there is a limit on them.
#[derive(Default)]
pub(crate) struct Quotas(BTreeMap<Holder, u32>);

impl Quotas {
    pub fn have_room(&self, cluster: &Cluster, demand: &Demand) -> bool {
        limits(cluster, demand).all(|(holder, most)| self.0.get(&holder).is_none_or(|&made| made < most))
    }

    pub fn count(&mut self, cluster: &Cluster, demand: &Demand) {
        limits(cluster, demand).for_each(|(holder, _)| *self.0.entry(holder).or_default() += 1);
    }
}

fn limits(cluster: &Cluster, demand: &Demand) -> impl Iterator<Item = (Holder, u32)> + use<> {
    let (rules, user, partition) = (&cluster.config.settings.backfill_rules, demand.user, &demand.partition);
    let limits = [
        rules.per_user.map(|most| (Holder::User(user), most)),
        rules.per_association.map(|most| (Holder::Association(user, demand.claimant.account.clone()), most)),
        rules.per_partition.map(|most| (Holder::Partition(partition.clone()), most)),
        rules.per_user_in_partition.map(|most| (Holder::UserInPartition(user, partition.clone()), most)),
    ];
    limits.into_iter().flatten()
}
