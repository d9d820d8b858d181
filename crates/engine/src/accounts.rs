//! Changes the tree of accounts under the jobs that use it.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::accounting::{
    Actor, AdminLevel, AssociationKey, Change, Declaration, Draft, Effect, Objection, Order, Receipt, Report,
    Subject,
};
use drover_model::limits::MAX_REPORTED_EFFECTS;
use drover_model::{
    Consumer, DEFAULT_ACCOUNT, Item, ItemKey, Job, JobAction, JobChange, JobId, Refusal, RequestKey, Tres,
    Uid, UserName,
};

use crate::timers::Timer;
use crate::{Caller, Engine, RESEND_WINDOW, Snapshot};

fn refuse(objection: Objection) -> Refusal {
    Refusal::Accounts(Box::new(objection))
}

impl Snapshot {
    /// The tree's records and the deleted ones that are kept, less those of users who are not among
    /// `users`, if that names any.
    pub fn account_records(&self, users: &BTreeSet<UserName>) -> Vec<Item> {
        let deleted = self.deleted_accounts.items(users).map(|item| Item::Deleted(Box::new(item)));
        self.cluster.accounts.items(users).chain(deleted).collect()
    }

    /// What a change would come to.
    pub fn draft_accounts(&self, actor: Actor, change: &Change) -> Result<Draft, Refusal> {
        let tracked = self.config().settings.policy.tracked_tres();
        let draft = self.cluster.accounts.draft(actor, tracked, change).map_err(refuse)?;
        self.check_unused(&draft).map(|()| draft)
    }

    /// What following this file would come to.
    pub fn draft_declared(&self, new: &Arc<Declaration>, tracked: Vec<Tres>) -> Result<Draft, Refusal> {
        let change = Change::Follow { old: self.config().accounting.clone(), new: new.clone() };
        let actor = Actor { name: None, level: AdminLevel::Administrator };
        let draft = self.cluster.accounts.draft(actor, tracked, &change).map_err(refuse)?;
        self.check_unused(&draft).map(|()| draft)
    }

    /// Whether this user may do this to the job as a coordinator of its account. That is what its owner
    /// may, and suspension, but nothing that would use the owner's files or move the job out of reach.
    pub fn coordinates(&self, user: Option<&UserName>, job: &Job, action: &JobAction) -> bool {
        let Some(user) = user else { return false };
        let is_in_charge = |account: Option<&str>| {
            account.is_some_and(|name| self.cluster.accounts.coordinates(user, &name.to_lowercase().into()))
        };
        let is_allowed = |change: &JobChange| match change {
            JobChange::Account(account) => is_in_charge(account.as_deref()),
            change => !change.reaches_as_owner(),
        };
        is_in_charge(Some(job.request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT)))
            && !self.recurs(job)
            && !matches!(action, JobAction::Update(changes) if !changes.iter().all(is_allowed))
    }

    /// No association may go while a job of its own has not ended.
    fn check_unused(&self, draft: &Draft) -> Result<(), Refusal> {
        let gone = BTreeSet::from_iter(draft.touched.iter().filter_map(|key| match key {
            ItemKey::Association(key) if !draft.tree.associations.contains_key(key) => Some(key),
            _ => None,
        }));
        if gone.is_empty() {
            return Ok(());
        }
        let users =
            BTreeSet::from_iter(gone.iter().filter_map(|key| key.user.as_ref().map(UserName::as_str)));
        let owners = self.one_job_of_each_user().filter(|job| users.contains(job.owner.user.as_str()));
        let ids = owners.flat_map(|job| {
            self.unfinished.range((job.owner.uid, JobId(0))..=(job.owner.uid, JobId(u32::MAX)))
        });
        let jobs = ids.filter_map(|(_, id)| self.jobs.get(id)).filter(|job| {
            // One that is only being cleaned up has been charged in full.
            job.is_pending() || job.ending().is_none_or(|ending| ending.requeue.is_some())
        });
        let active = jobs.filter_map(|job| {
            self.associations_of_job(job).find(|key| gone.contains(key)).map(|key| (job.id, key.clone()))
        });
        match Vec::from_iter(active.take(MAX_REPORTED_EFFECTS)) {
            active if active.is_empty() => Ok(()),
            active => Err(refuse(Objection::JobsActive(active))),
        }
    }

    /// The one that it runs under, or each that it may.
    fn associations_of_job<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a AssociationKey> {
        let who = job.claimant();
        let partitions =
            job.run().map_or(&job.request.partitions[..], |run| std::slice::from_ref(&run.partition));
        partitions.iter().filter_map(move |partition| {
            Some(&self.cluster.accounts.association_for(&who.user, &who.account, partition)?.key)
        })
    }

    /// The records that have usage, or a job in memory.
    fn used_records(&self) -> BTreeSet<ItemKey> {
        let (mut associations, mut used) = (BTreeSet::new(), BTreeSet::new());
        for consumer in self.consumption.keys() {
            match consumer {
                Consumer::Association(key) => _ = associations.insert(key),
                Consumer::Qos(name) => _ = used.insert(ItemKey::Qos(name.clone())),
            }
        }
        let tree = &self.cluster.accounts;
        let (association_ids, qos_ids): (BTreeSet<_>, BTreeSet<_>) =
            self.jobs.values().map(|job| (job.standing.association, job.standing.qos)).unzip();
        let of_jobs = tree.associations.values().filter(|it| association_ids.contains(&it.id));
        associations.extend(of_jobs.flat_map(|own| tree.lineage(own)).map(|it| &it.key));
        used.extend(
            tree.qos.values().filter(|it| qos_ids.contains(&it.id)).map(|it| ItemKey::Qos(it.name.clone())),
        );
        for key in associations {
            used.extend([ItemKey::Association(key.clone()), ItemKey::Account(key.account.clone())]);
            used.extend(key.user.clone().map(ItemKey::User));
        }
        used
    }
}

impl Engine {
    pub(crate) fn change_accounts(
        &mut self,
        caller: Caller,
        actor: Actor,
        order: &Order,
    ) -> Result<Report, Refusal> {
        if let Some(receipt) = self.account_changes.get(&order.key) {
            return (receipt.by == caller.uid).then(|| receipt.report.clone()).ok_or(Refusal::AccessDenied);
        }
        let draft = self.state.draft_accounts(actor, &order.change)?;
        let report = draft.report();
        if report.is_change {
            let usage = if let Change::SetQosUsage(_, usage) = order.change { usage.0 } else { 0.0 };
            self.adopt_accounts(caller.uid, draft, usage);
            let receipt =
                Arc::new(Receipt { key: order.key, by: caller.uid, at: self.now, report: report.clone() });
            self.output.changes.put_item(Item::Receipt(receipt.clone()));
            self.keep_receipt(receipt);
        }
        Ok(report)
    }

    /// `usage` is what the records whose usage the draft sets are given.
    pub(crate) fn adopt_accounts(&mut self, by: Uid, draft: Draft, usage: f64) {
        self.keep_deleted(&draft);
        let old = std::mem::replace(&mut self.state.cluster.accounts, draft.tree);
        for key in draft.touched {
            let item = self.state.cluster.accounts.item(&key);
            self.output.changes.items.insert(key, item);
        }
        for effect in draft.effects {
            match effect {
                Effect::UsageSet(Subject::Association(key, _)) => {
                    self.set_usage(&Consumer::Association(key), usage)
                }
                Effect::UsageSet(Subject::Qos(name)) => self.set_usage(&Consumer::Qos(name), usage),
                Effect::Renamed { from, to } => self.hand_usage_on(&from, &to),
                _ => {}
            }
        }
        self.record_transactions(by, &old);
        self.follow_tree();
        self.follow_policy();
        self.ranking.is_stale = true;
        self.agenda.reconsider_all();
    }

    fn hand_usage_on(&mut self, from: &UserName, to: &UserName) {
        for (consumer, used) in self.state.consumption.clone() {
            if let Consumer::Association(key) = consumer
                && key.user.as_ref() == Some(from)
            {
                let heir = Consumer::Association(AssociationKey { user: Some(to.clone()), ..key });
                self.output.changes.put_item(Item::Consumption(heir.clone(), used.clone()));
                self.state.consumption.insert(heir, used);
            }
        }
    }

    /// Keeps what the draft deletes if jobs have used it, and forgets what it brings back.
    fn keep_deleted(&mut self, draft: &Draft) {
        let deletes = draft.effects.iter().any(|effect| matches!(effect, Effect::Deleted(_)));
        let used = if deletes { self.state.used_records() } else { BTreeSet::new() };
        for key in draft.touched.iter().filter(|key| **key != ItemKey::Serials) {
            let is_back = draft.tree.item(key).is_some();
            if is_back && self.state.deleted_accounts.item(key).is_some() {
                self.state.deleted_accounts.remove(key);
                self.output.changes.items.insert(ItemKey::Deleted(Box::new(key.clone())), None);
            } else if let Some(old) =
                self.state.cluster.accounts.item(key).filter(|_| !is_back && used.contains(key))
            {
                self.state.deleted_accounts.put(&old);
                self.output.changes.put_item(Item::Deleted(Box::new(old)));
            }
        }
    }

    pub(crate) fn keep_receipt(&mut self, receipt: Arc<Receipt>) {
        self.timers.set(Timer::Key(receipt.key), Some(receipt.at + RESEND_WINDOW));
        self.account_changes.insert(receipt.key, receipt);
    }

    pub(crate) fn forget_receipt(&mut self, key: RequestKey) {
        if self.account_changes.remove(&key).is_some() {
            self.output.changes.items.insert(ItemKey::Receipt(key), None);
        }
    }
}
