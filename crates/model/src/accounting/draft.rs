//! Works a change out on a copy of the tree, so that a refusal leaves nothing half done.

mod accounts;
mod associations;
mod declare;
mod follow;
mod merge;
mod qos;
mod rights;
mod users;

use std::collections::BTreeSet;

use super::{Actor, Change, Effect, Objection, Report, Serials, Tree};
use crate::limits::{MAX_ACCOUNTING_NAME_BYTES, MAX_REPORTED_EFFECTS, MAX_TEXT_BYTES};
use crate::{Item, ItemKey, Tres};

type Verdict<T = ()> = Result<T, Objection>;

/// The tree as a change leaves it.
#[derive(Debug)]
pub struct Draft {
    pub tree: Tree,
    pub effects: Vec<Effect>,
    /// The records that were written or removed.
    pub touched: BTreeSet<ItemKey>,
    actor: Actor,
    /// The resources that a limit may name.
    tracked: Vec<Tres>,
}

impl Tree {
    pub fn draft(&self, actor: Actor, tracked: Vec<Tres>, change: &Change) -> Result<Draft, Objection> {
        let mut draft =
            Draft { tree: self.clone(), effects: Vec::new(), touched: BTreeSet::new(), actor, tracked };
        match change {
            Change::AddAccounts(names, settings) => draft.add_accounts(names, settings),
            Change::AddUsers { names, accounts, partitions, wckeys, settings } => {
                draft.add_users(names, accounts, partitions, wckeys, settings)
            }
            Change::AddQos(names, settings) => draft.add_qos(names, settings),
            Change::AddCoordinators(users, accounts) => draft.add_coordinators(users, accounts),
            Change::ModifyAccounts(which, settings) => draft.modify_accounts(which, settings),
            Change::ModifyUsers(which, settings, name) => draft.modify_users(which, settings, name.as_ref()),
            Change::ModifyQos(which, settings) => draft.modify_qos(which, settings),
            Change::ModifyCluster(settings) => draft.modify_cluster(settings),
            Change::DeleteAccounts(which) => draft.delete_accounts(which),
            Change::DeleteUsers(which) => draft.delete_users(which),
            Change::DeleteAssociations(which) => draft.delete_memberships(which),
            Change::DeleteWckeys(which) => draft.delete_wckeys(which),
            Change::DeleteQos(which) => draft.delete_qos(which),
            Change::DeleteCoordinators(users, accounts) => draft.delete_coordinators(users, accounts),
            Change::ResetUsage(which) => draft.reset_usage(which),
            Change::SetQosUsage(which, usage) => draft.set_qos_usage(which, *usage),
            Change::Declare { declaration, is_clean } => draft.declare(declaration, *is_clean),
            Change::Follow { old, new } => draft.follow(old, new),
            Change::Merge(steps) => draft.merge(steps),
            Change::DeleteBranches(ids) => draft.delete_branches(ids),
        }?;
        Ok(draft)
    }
}

impl Draft {
    pub fn report(&self) -> Report {
        Report {
            effects: listed(self.effects.iter().cloned()),
            unlisted: self.effects.len().saturating_sub(MAX_REPORTED_EFFECTS) as u64,
            is_change: self.effects.iter().any(Effect::is_change),
        }
    }

    /// One with the same rights that has done nothing yet.
    fn unchanged(&self) -> Self {
        let (tree, actor, tracked) = (self.tree.clone(), self.actor.clone(), self.tracked.clone());
        Self { tree, effects: Vec::new(), touched: BTreeSet::new(), actor, tracked }
    }

    /// Says whether that changed it.
    fn put(&mut self, item: Item) -> bool {
        let key = item.key();
        let is_new = self.tree.item(&key).as_ref() != Some(&item);
        if is_new {
            self.tree.put(&item);
            self.touched.insert(key);
        }
        is_new
    }

    fn remove(&mut self, key: ItemKey) {
        self.tree.remove(&key);
        self.touched.insert(key);
    }

    fn next_id(&mut self, serial: fn(&mut Serials) -> &mut u32) -> Verdict<u32> {
        let last = serial(&mut self.tree.serials);
        *last = last.checked_add(1).ok_or_else(|| too_many("ids", u32::MAX as usize))?;
        self.touched.insert(ItemKey::Serials);
        Ok(*last)
    }
}

fn listed<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().take(MAX_REPORTED_EFFECTS).collect()
}

/// Objects if there are any.
fn object_to<T>(items: impl IntoIterator<Item = T>, objection: impl FnOnce(Vec<T>) -> Objection) -> Verdict {
    let items = listed(items);
    if items.is_empty() { Ok(()) } else { Err(objection(items)) }
}

fn too_many(what: &str, limit: usize) -> Objection {
    Objection::TooMany { what: what.into(), limit: limit as u64 }
}

fn check_count(what: &str, count: usize, limit: usize) -> Verdict {
    if count > limit { Err(too_many(what, limit)) } else { Ok(()) }
}

/// A name must fit in a list with commas, and on one line.
fn check_name(name: &str) -> Verdict {
    check_count("bytes in a name", name.len(), MAX_ACCOUNTING_NAME_BYTES)?;
    let is_bad = name.is_empty() || name.contains(|it: char| it == ',' || it.is_control());
    if is_bad { Err(Objection::BadName(name.into())) } else { Ok(()) }
}

fn check_text(text: &str) -> Verdict {
    check_count("bytes in a description or a comment", text.len(), MAX_TEXT_BYTES)?;
    if text.contains(char::is_control) { Err(Objection::BadText(text.into())) } else { Ok(()) }
}
