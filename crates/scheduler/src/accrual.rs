//! The limits on how many waiting jobs gain priority with age.

use std::collections::BTreeMap;

use drover_model::accounting::{CountLimits, Qos};
use drover_model::{Claimant, Holder, PartitionName};

use crate::Cluster;

impl Cluster {
    /// Each set of jobs that such a job is counted in.
    pub fn accrual_holders(&self, who: &Claimant, partition: &PartitionName) -> Vec<Holder> {
        let of_qos = self.governing_qos(who, partition).flat_map(|qos| {
            let name = || qos.name.clone();
            [
                Holder::Qos(name()),
                Holder::QosUser(name(), who.user.clone()),
                Holder::QosAccount(name(), who.account.clone()),
            ]
        });
        let own = self.accounts.association_for(&who.user, &who.account, partition);
        let lineage = own.into_iter().flat_map(|own| self.accounts.lineage(own));
        of_qos.chain(lineage.map(|it| Holder::Association(it.key.clone()))).collect()
    }

    /// Whether one more may age, beside those that `counts` has for each holder.
    pub fn may_accrue(
        &self,
        who: &Claimant,
        partition: &PartitionName,
        counts: &BTreeMap<Holder, u32>,
    ) -> bool {
        let of_qos = |limits: fn(&Qos) -> &CountLimits| {
            self.governing_qos(who, partition)
                .find_map(|qos| Some((qos.name.clone(), limits(qos).accruing_jobs?)))
        };
        let (in_all, for_user) = (of_qos(|qos| &qos.group.at_once), of_qos(|qos| &qos.per_user));
        let mut limits = Vec::new();
        // A limit of a QOS stands in place of the like one on the association.
        if let Some(own) = self.accounts.association_for(&who.user, &who.account, partition) {
            let each =
                self.accounts.inherited(own, |it| it.each.accruing_jobs).filter(|_| for_user.is_none());
            limits.extend(each.map(|most| (Holder::Association(own.key.clone()), most)));
            let above = self.accounts.lineage(own).filter(|_| in_all.is_none());
            limits.extend(above.filter_map(|it| {
                Some((Holder::Association(it.key.clone()), it.group.at_once.accruing_jobs?))
            }));
        }
        limits.extend(in_all.map(|(qos, most)| (Holder::Qos(qos), most)));
        limits.extend(for_user.map(|(qos, most)| (Holder::QosUser(qos, who.user.clone()), most)));
        let for_account = of_qos(|qos| &qos.per_account);
        limits.extend(for_account.map(|(qos, most)| (Holder::QosAccount(qos, who.account.clone()), most)));
        limits.iter().all(|(holder, most)| counts.get(holder).unwrap_or(&0) < most)
    }
}
