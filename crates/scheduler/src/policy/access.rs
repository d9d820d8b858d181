//! Whether a job's association and QOS are its owner's to use, and whether its partition admits them.

use std::sync::Arc;

use drover_model::accounting::{AssociationKey, Qos, QosFlag};
use drover_model::{AccountName, Barrier, Claimant, PartitionName, Real, Rule, ShareView, Uid};

use crate::Cluster;

fn usage_threshold(qos: &Qos) -> Option<Real> {
    qos.usage_threshold.filter(|_| qos.flags.contains(&QosFlag::EnforceUsageThreshold))
}

impl Cluster {
    pub fn check_standing(&self, who: &Claimant, partition: &PartitionName) -> Result<(), Barrier> {
        if !self.enforces(Rule::Associations) {
            return Ok(());
        }
        let tree = &self.accounts;
        let association = tree.association_for(&who.user, &who.account, partition).ok_or_else(|| {
            let (user, account) = (who.user.clone(), Some(who.account.clone()));
            Barrier::NoAssociation { user, account, partition: partition.clone() }
        })?;
        let qos = tree.qos.get(&who.qos);
        if self.enforces(Rule::Qos) {
            let granted = tree.granted_qos(association);
            if qos.is_none() || !(granted.contains(&who.qos) || who.favours.qos) {
                let granted = granted.into_iter().collect();
                return Err(Barrier::QosNotGranted { qos: who.qos.clone(), granted });
            }
        }
        if qos.is_some_and(|qos| qos.flags.contains(&QosFlag::Relative))
            && let Some(owner) = self.config.partitions.iter().find(|it| it.qos.as_ref() == Some(&who.qos))
        {
            return Err(Barrier::QosOfPartition { qos: who.qos.clone(), partition: owner.name.clone() });
        }
        Ok(())
    }

    pub fn check_access(&self, who: &Claimant, partition: &PartitionName) -> Result<(), Barrier> {
        let Some(access) = self.config.partition(partition).map(|it| &it.access) else { return Ok(()) };
        let partition = partition.clone();
        if who.uid != Uid::ROOT && !access.admits_member_of(self.memberships.get(&who.uid).map(|it| &**it)) {
            return Err(Barrier::GroupBarred { partition, uid: who.uid, allowed: access.groups.clone() });
        }
        if !access.accounts.admits(|named| self.accounts_over(&who.account).any(|own| own == named)) {
            let (account, gate) = (who.account.clone(), access.accounts.clone());
            return Err(Barrier::AccountBarred { partition, account, gate });
        }
        if !access.qos.admits(|named| *named == who.qos) {
            return Err(Barrier::QosBarred { partition, qos: who.qos.clone(), gate: access.qos.clone() });
        }
        self.missed_threshold(who, &partition).map_or(Ok(()), Err)
    }

    fn missed_threshold(&self, who: &Claimant, partition: &PartitionName) -> Option<Barrier> {
        let threshold = usage_threshold(self.accounts.qos.get(&who.qos)?)?;
        let own = self.accounts.association_for(&who.user, &who.account, partition)?;
        let factor = *self.counts.fair_shares.get(&own.key)?;
        (factor < threshold).then(|| Barrier::UsageThreshold { qos: who.qos.clone(), threshold, factor })
    }

    /// Whether `note_shares` is worth its cost.
    pub fn has_usage_threshold(&self) -> bool {
        self.enforces(Rule::Associations)
            && self.accounts.qos.values().any(|qos| usage_threshold(qos).is_some())
    }

    /// As in Slurm, a threshold goes by the classic factor, even where priorities go by Fair Tree's ranks.
    pub fn note_shares(&mut self, rows: &[ShareView]) {
        let factors = rows.iter().map(|row| {
            let (usage, shares) = (row.effective_usage.0, row.normal_shares.0);
            let factor = if shares > 0.0 { (-usage / shares).exp2() } else { 0.0 };
            (row.association.key.clone(), factor.into())
        });
        self.counts.fair_shares = Arc::new(factors.collect());
    }

    /// The account, whether or not the tree has it, then each above it.
    pub fn accounts_over<'a>(&'a self, account: &'a AccountName) -> impl Iterator<Item = &'a AccountName> {
        let own = self.accounts.associations.get(&AssociationKey::of_account(account.clone()));
        let above = own.into_iter().flat_map(|own| self.accounts.lineage(own).skip(1));
        std::iter::once(account).chain(above.map(|it| &it.key.account))
    }
}
