//! Makes the tree hold what a file declares. Only what differs has an effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::associations::subject;
use super::{Draft, Verdict};
use crate::accounting::{
    AdminLevel, Association, AssociationKey, AssociationSetting, Declaration, Declared, Effect, Entry,
    Objection, Subject, Tree,
};
use crate::{Item, ItemKey};

/// Puts the entry's line, if that is known, on an objection to it.
fn at<T>(entry: &Entry, verdict: Verdict<T>) -> Verdict<T> {
    verdict.map_err(|it| if entry.line == 0 { it } else { Objection::AtLine(entry.line, Box::new(it)) })
}

impl Draft {
    pub(super) fn declare(&mut self, declaration: &Declaration, is_clean: bool) -> Verdict {
        self.require(AdminLevel::Administrator)?;
        let (old, entries) = (self.tree.clone(), &declaration.entries);
        if is_clean {
            self.clear_associations();
        }
        // Any entry may name a QOS that a later one declares, or a user or an account to coordinate.
        for entry in entries {
            if let Declared::Qos(name, _) = &entry.record {
                at(entry, self.ensure_qos(name))?;
            }
        }
        let (last, first): (Vec<_>, Vec<_>) =
            entries.iter().partition(|it| matches!(it.record, Declared::Coordinator(..)));
        first.into_iter().chain(last).try_for_each(|entry| at(entry, self.declare_one(&entry.record)))?;
        if is_clean {
            self.delete_undeclared(entries)?;
        }
        for entry in entries {
            if let Declared::Member { user, settings, .. } | Declared::User(user, settings, _) = &entry.record
                && let Some(default) =
                    settings.default_account.as_ref().filter(|it| !self.tree.is_member(user, it))
            {
                return at(entry, Err(Objection::NotMembers(default.clone(), vec![user.clone()])));
            }
        }
        self.check_declared_defaults(entries)?;
        self.check_depths()?;
        self.check_preemption()?;
        self.note_differences(&old);
        Ok(())
    }

    fn check_declared_defaults(&self, entries: &[Entry]) -> Verdict {
        entries.iter().try_for_each(|entry| {
            let (key, settings) = match &entry.record {
                Declared::Account(name, it) => (AssociationKey::of_account(name.clone()), &it.association),
                Declared::Member { user, account, partition, settings, .. } => {
                    let (account, user, partition) = (account.clone(), Some(user.clone()), partition.clone());
                    (AssociationKey { account, user, partition }, &settings.association)
                }
                _ => return Ok(()),
            };
            at(entry, self.check_default_qos(&key, settings))
        })
    }

    fn declare_one(&mut self, record: &Declared) -> Verdict {
        match record {
            Declared::Qos(name, settings) => self.set_qos(name, settings).map(drop),
            Declared::Account(name, settings) => {
                self.check_account_settings(settings)?;
                if !self.tree.accounts.contains_key(name) {
                    return self.add_account(name, settings);
                }
                self.describe_account(name, settings);
                self.set_association(&AssociationKey::of_account(name.clone()), &settings.association);
                settings.parent.iter().try_for_each(|parent| self.move_account(name, parent))
            }
            Declared::Member { user, account, partition, settings, wckeys } => {
                self.own_association(account)?;
                self.check_settings(&settings.association)?;
                if !self.tree.users.contains_key(user) {
                    self.add_user(user)?;
                }
                self.describe_user(user, settings);
                self.edit_user(user, |user| _ = user.default_account.get_or_insert_with(|| account.clone()));
                self.grant_wckeys(user, wckeys, settings.default_wckey.as_ref())?;
                let (user, partition) = (Some(user.clone()), partition.clone());
                let key = AssociationKey { account: account.clone(), user, partition };
                match self.tree.associations.contains_key(&key) {
                    true => self.set_association(&key, &settings.association),
                    false => self.add_association(key, account, &settings.association)?,
                }
                Ok(())
            }
            Declared::User(name, _, _) if !self.tree.users.contains_key(name) => {
                Err(Objection::UnknownUser(name.clone()))
            }
            Declared::User(name, settings, wckeys) => {
                self.describe_user(name, settings);
                self.grant_wckeys(name, wckeys, settings.default_wckey.as_ref())
            }
            Declared::Coordinator(user, account) => {
                match self.tree.accounts.get(account).is_some_and(|it| it.coordinators.contains(user)) {
                    true => Ok(()),
                    false => self.add_coordinators(std::slice::from_ref(user), std::slice::from_ref(account)),
                }
            }
        }
    }

    fn set_association(&mut self, key: &AssociationKey, settings: &[AssociationSetting]) {
        let Some(mut association) = self.tree.associations.get(key).cloned() else { return };
        settings.iter().for_each(|setting| Arc::make_mut(&mut association).set(setting));
        self.put(Item::Association(association));
    }

    /// Each keeps its id, and so its usage and its jobs.
    fn clear_associations(&mut self) {
        let fresh = Tree::default();
        for old in self.tree.associations.clone().values() {
            let blank = || Arc::new(Association::new(old.id, old.key.clone(), old.parent.clone()));
            self.put(Item::Association(fresh.associations.get(&old.key).cloned().unwrap_or_else(blank)));
        }
    }

    fn delete_undeclared(&mut self, entries: &[Entry]) -> Verdict {
        let (mut declared, mut first_accounts) = (BTreeSet::new(), BTreeMap::new());
        for entry in entries {
            let key = match &entry.record {
                Declared::Account(name, _) => AssociationKey::of_account(name.clone()),
                Declared::Member { user, account, partition, .. } => {
                    first_accounts.entry(user).or_insert(account);
                    AssociationKey {
                        account: account.clone(),
                        user: Some(user.clone()),
                        partition: partition.clone(),
                    }
                }
                Declared::Qos(..) | Declared::User(..) | Declared::Coordinator(..) => continue,
            };
            // What the file only names as a parent stays too.
            let lineage = self.tree.associations.get(&key).into_iter().flat_map(|it| self.tree.lineage(it));
            declared.extend(lineage.map(|it| it.key.clone()));
        }
        let is_kept = |key: &AssociationKey| declared.contains(key) || Tree::is_permanent(key);
        let doomed: Vec<_> =
            self.tree.associations.values().filter(|it| !is_kept(&it.key)).cloned().collect();
        for association in &doomed {
            self.drop_association(&association.key);
            if association.key.user.is_none() {
                self.delete_account(association.key.account.clone());
            }
        }
        let fresh = Tree::default();
        for user in self.tree.users.clone().values() {
            if user.default_account.as_ref().is_some_and(|it| !self.tree.is_member(&user.name, it)) {
                let of_new_cluster = || fresh.users.get(&user.name)?.default_account.clone();
                let default = first_accounts.get(&user.name).map(|it| (*it).clone()).or_else(of_new_cluster);
                self.edit_user(&user.name, |user| user.default_account = default);
            }
        }
        Ok(())
    }

    /// With no check of who is left without a default account.
    pub(super) fn drop_association(&mut self, key: &AssociationKey) {
        self.effects.extend(self.tree.associations.get(key).map(|it| Effect::Deleted(subject(it))));
        self.remove(ItemKey::Association(key.clone()));
    }

    /// Adds an effect for each record that was there before and now differs.
    pub(super) fn note_differences(&mut self, old: &Tree) {
        self.touched.retain(|key| old.item(key) != self.tree.item(key));
        for key in &self.touched {
            let subject = match (old.item(key), self.tree.item(key)) {
                (Some(Item::Account(it)), Some(_)) => Subject::Account(it.name.clone()),
                (Some(Item::User(it)), Some(_)) => Subject::User(it.name.clone()),
                (Some(Item::Qos(it)), Some(_)) => Subject::Qos(it.name.clone()),
                (Some(Item::Association(it)), Some(_)) => subject(&it),
                _ => continue,
            };
            self.effects.push(Effect::Modified(subject));
        }
    }
}
