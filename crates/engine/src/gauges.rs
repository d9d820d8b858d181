//! Says how much of each limit is in use.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::accounting::{Association, CountLimits, JobLimits, Shares};
use drover_model::{
    AccountName, AssociationGauge, Gauge, GaugeKind, GaugeQuery, Holder, QosName, ShareView, Timestamp,
    TresCounts,
};
use drover_scheduler::Cluster;

use crate::Snapshot;

fn picks<T: Ord>(wanted: &BTreeSet<T>, name: &T) -> bool {
    wanted.is_empty() || wanted.contains(name)
}

impl Snapshot {
    /// Users, then associations in the order of the tree, then qualities of service.
    pub fn gauges(&self, query: &GaugeQuery, now: Timestamp) -> Vec<Gauge> {
        let (cluster, tree) = (&self.cluster_at(now), &self.cluster.accounts);
        let mut gauges = Vec::new();
        if query.wants(GaugeKind::Users) {
            let users = tree.users.values().filter(|it| picks(&query.users, &it.name));
            gauges.extend(users.cloned().map(Gauge::User));
        }
        if query.wants(GaugeKind::Associations) {
            let mut level_shares = BTreeMap::<Option<&AccountName>, u64>::new();
            for association in tree.associations.values() {
                if let Shares::Count(count) = association.shares {
                    *level_shares.entry(association.parent.as_ref()).or_default() += u64::from(count);
                }
            }
            let rows = self.shares().into_iter().filter(|row| {
                let key = &row.association.key;
                picks(&query.accounts, &key.account)
                    && key.user.as_ref().is_none_or(|it| picks(&query.users, it))
            });
            gauges.extend(rows.map(|row| {
                let level = level_shares.get(&row.association.parent.as_ref()).copied().unwrap_or(0);
                Gauge::Association(Box::new(association_gauge(cluster, row, level)))
            }));
        }
        if query.wants(GaugeKind::Qos) {
            let mut members = BTreeMap::<&QosName, Vec<&Holder>>::new();
            for holder in cluster.counts.holders() {
                if let Holder::QosUser(qos, _) | Holder::QosAccount(qos, _) = holder {
                    members.entry(qos).or_default().push(holder);
                }
            }
            let mut all = Vec::from_iter(tree.qos.values().filter(|it| picks(&query.qos, &it.name)));
            all.sort_by_key(|qos| qos.id);
            for qos in all {
                let reading = |holder: &Holder| Box::new(cluster.reading(holder));
                gauges.push(Gauge::Qos(qos.clone(), reading(&Holder::Qos(qos.name.clone()))));
                let members = members.remove(&qos.name).unwrap_or_default();
                gauges
                    .extend(members.into_iter().map(|holder| Gauge::Member(holder.clone(), reading(holder))));
            }
        }
        gauges
    }
}

fn association_gauge(cluster: &Cluster, share: ShareView, level_shares: u64) -> AssociationGauge {
    let (tree, own) = (&cluster.accounts, &share.association.clone());
    let number = |of: fn(&Association) -> Option<u32>| tree.inherited(own, of);
    let counts = |of: fn(&Association) -> &TresCounts| {
        let mut nearest = TresCounts::default();
        for (tres, count) in tree.lineage(own).flat_map(|it| &of(it).0) {
            nearest.0.entry(tres.clone()).or_insert(*count);
        }
        nearest
    };
    let accounts = tree.lineage(own).filter(|it| it.key.user.is_none() && it.parent.is_some());
    let mut accounts = Vec::from_iter(accounts.map(|it| it.key.account.clone()));
    accounts.reverse();
    let user = own.key.user.as_ref().and_then(|name| tree.users.get(name));
    AssociationGauge {
        level_shares,
        parent_id: tree.lineage(own).nth(1).map(|it| it.id),
        accounts,
        is_default: user.is_some_and(|it| it.default_account.as_ref() == Some(&own.key.account)),
        priority: number(|it| it.priority).unwrap_or(0),
        each: CountLimits {
            running_jobs: number(|it| it.each.running_jobs),
            submitted_jobs: number(|it| it.each.submitted_jobs),
            accruing_jobs: number(|it| it.each.accruing_jobs),
            tres: counts(|it| &it.each.tres),
            tres_run_minutes: counts(|it| &it.each.tres_run_minutes),
        },
        per_job: JobLimits {
            tres: counts(|it| &it.per_job.tres),
            tres_per_node: counts(|it| &it.per_job.tres_per_node),
            tres_minutes: counts(|it| &it.per_job.tres_minutes),
            wall_minutes: number(|it| it.per_job.wall_minutes),
            min_priority_to_reserve: number(|it| it.per_job.min_priority_to_reserve),
        },
        reading: cluster.reading(&Holder::Association(own.key.clone())),
        share,
    }
}
