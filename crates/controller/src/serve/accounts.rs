//! Requests about the tree of accounts, and the rights that it gives a caller.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use drover_engine::Command;
use drover_model::accounting::{Actor, AdminLevel, Declaration, Order};
use drover_model::limits::{MAX_AMENDED_JOBS, MAX_FILTER_ITEMS, check_size};
use drover_model::{
    Amendment, HistoryQuery, HistoryRecord, Item, JobAction, JobChange, JobFilter, JobId, JobRef, Refusal,
    Tres, UserName,
};
use drover_wire::{Reply, Request};

use super::{Session, Writer};
use crate::hub::blocking;
use crate::origin::Origin;
use crate::reads::Length;

/// The level at which a user is taken for an administrator in this request. What could run a program or
/// open a file as another user, or let a host join, has none: it is for root alone.
fn level_for(request: &Request) -> Option<AdminLevel> {
    match request {
        Request::Act { action: JobAction::Update(changes), .. }
            if changes.iter().any(JobChange::reaches_as_owner) =>
        {
            None
        }
        Request::Act { action: JobAction::Update(changes), .. }
            if changes
                .iter()
                .any(|change| matches!(change, JobChange::AdminComment(_) | JobChange::Reboot(true))) =>
        {
            Some(AdminLevel::Administrator)
        }
        Request::Submit { submission, .. }
            if submission
                .components
                .iter()
                .chain([&submission.request])
                .any(|it| it.reboot || it.admin_comment.is_some()) =>
        {
            Some(AdminLevel::Administrator)
        }
        Request::ChangeSite(_) => Some(AdminLevel::Administrator),
        Request::Reserve(_) => Some(AdminLevel::Operator),
        Request::Act { .. } | Request::Submit { .. } | Request::TestOnly(_) | Request::TestBatch(..) => {
            Some(AdminLevel::Operator)
        }
        Request::Amend(_, amendments)
            if amendments.iter().any(|it| matches!(it, Amendment::AdminComment(_))) =>
        {
            Some(AdminLevel::Administrator)
        }
        Request::Amend(..) | Request::Statistics | Request::Cluster | Request::Crontab(_) => {
            Some(AdminLevel::Operator)
        }
        Request::PlanAccounts(..) | Request::ResetStatistics | Request::LiveConsole(_) => {
            Some(AdminLevel::Administrator)
        }
        Request::Queue(_) | Request::History(_) | Request::Search(_) | Request::Script(_) => {
            Some(AdminLevel::Operator)
        }
        Request::ActOnNodes { .. } | Request::Exempt(_) | Request::Reconfigure | Request::Console(_) => {
            Some(AdminLevel::Administrator)
        }
        _ => None,
    }
}

impl Session {
    /// Whether the caller is root or the cluster's owner, and so has rights that no admin level gives.
    pub(super) fn is_root(&self) -> bool {
        self.caller.is_admin && self.hub.caller(self.caller.uid).is_admin
    }

    /// A compute node's word gives nobody a right from the tree.
    pub(super) async fn actor(&self) -> Actor {
        if self.is_root() {
            return Actor { name: None, level: AdminLevel::Administrator };
        }
        if matches!(self.origin, Origin::Node(_)) || self.hub.snapshot().accounts().users.len() < 2 {
            return Actor { name: None, level: AdminLevel::None };
        }
        let name = UserName::from(match &self.user_entry {
            Some(vouched) => vouched.name.clone(),
            None => self.hub.users.owner(self.caller.uid, self.gid).await.user,
        });
        Actor { level: self.hub.snapshot().accounts().level(&name), name: Some(name) }
    }

    pub(super) async fn heed_admin_level(&mut self, request: &Request) {
        if let Some(needed) = level_for(request).filter(|_| !self.caller.is_admin) {
            self.caller.is_admin = self.actor().await.level >= needed;
        }
    }

    pub(super) async fn list_accounts(
        &self,
        sight: drover_model::Sight,
        users: BTreeSet<UserName>,
        writer: &mut Writer,
    ) -> Result<Reply, Refusal> {
        check_size("list in a filter", users.len(), MAX_FILTER_ITEMS)?;
        self.hub
            .list(Length::Medium, writer, move |snapshot, lister| {
                Ok(lister.push_all(crate::privacy::accounts(&sight, snapshot.account_records(&users))))
            })
            .await
    }

    pub(super) async fn plan_accounts(
        &self,
        declaration: Arc<Declaration>,
        tracked: Vec<Tres>,
        writer: &mut Writer,
    ) -> Result<Reply, Refusal> {
        if declaration.entries.is_empty() && self.hub.snapshot().config().accounting.entries.is_empty() {
            return Ok(Reply::Done);
        }
        // The answer would show records that `PrivateData` may hide.
        self.caller.require_admin()?;
        self.hub
            .list(Length::Medium, writer, move |snapshot, lister| {
                let draft = snapshot.draft_declared(&declaration, tracked)?;
                let before = draft.touched.iter().filter_map(|key| snapshot.accounts().item(key));
                let after = draft.touched.iter().filter_map(|key| draft.tree.item(key));
                Ok(lister.push_all(before.map(|item| Item::Deleted(Box::new(item))).chain(after)))
            })
            .await
    }

    pub(super) async fn amend(&self, ids: Vec<JobId>, amendments: Vec<Amendment>) -> Result<Reply, Refusal> {
        check_size("list of jobs", ids.len(), MAX_AMENDED_JOBS)?;
        let filter =
            JobFilter { jobs: ids.iter().copied().map(JobRef::Id).collect(), ..JobFilter::default() };
        let (query, ids) = (HistoryQuery { filter, ..HistoryQuery::default() }, BTreeSet::from_iter(ids));
        if ids.is_empty() {
            return Err(Refusal::UnknownJob);
        }
        let read = self.hub.scan(move |reader| {
            let mut jobs = Vec::new();
            // An array's id finds all its tasks.
            let keep = |record: HistoryRecord| {
                jobs.extend(ids.contains(&record.job.id).then_some(record.job));
                ControlFlow::Continue(())
            };
            reader.history(&query, keep).map(|()| jobs)
        });
        self.command(Command::Amend(read.await?, amendments)).await
    }

    pub(super) async fn change_accounts(&self, order: Box<Order>) -> Result<Reply, Refusal> {
        let (actor, snapshot) = (self.actor().await, self.hub.snapshot());
        if !order.is_trial {
            return self.command(Command::ChangeAccounts(actor, order)).await;
        }
        let report =
            blocking(move || snapshot.draft_accounts(actor, &order.change).map(|it| it.report())).await?;
        Ok(Reply::AccountsChanged(report))
    }
}
