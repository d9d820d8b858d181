//! Requests about the tree of accounts, and the rights that it gives a caller.

use std::collections::BTreeSet;

use drover_engine::Command;
use drover_model::accounting::{Actor, AdminLevel, Order};
use drover_model::limits::{MAX_FILTER_ITEMS, check_size};
use drover_model::{JobAction, JobChange, Refusal, UserName};
use drover_wire::{Reply, Request};

use super::{Session, Writer};
use crate::hub::blocking;
use crate::origin::Origin;
use crate::queries::{Lister, stream};

/// The level at which a user is taken for an administrator in this request. What could run a program as
/// another user, or let a host join, has none: it is for root alone.
fn level_for(request: &Request) -> Option<AdminLevel> {
    match request {
        Request::Act { action: JobAction::Update(changes), .. }
            if changes.iter().any(|change| matches!(change, JobChange::AdminComment(_))) =>
        {
            Some(AdminLevel::Administrator)
        }
        Request::Act { .. } | Request::Submit { .. } | Request::TestOnly(_) | Request::TestBatch(..) => {
            Some(AdminLevel::Operator)
        }
        Request::Queue(_) | Request::History(_) | Request::Script(_) => Some(AdminLevel::Operator),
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
    async fn actor(&self) -> Actor {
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
        let (snapshot, (lister, frames)) = (self.hub.snapshot(), Lister::new(Reply::Accounts));
        let produce = blocking(move || {
            lister.push_all(crate::privacy::accounts(&sight, snapshot.account_records(&users)));
            Ok(())
        });
        stream(produce, frames, writer).await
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
