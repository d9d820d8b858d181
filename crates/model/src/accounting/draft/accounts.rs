//! Accounts and their coordinators.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::associations::subject;
use super::{Draft, Verdict, check_count, check_name, check_text};
use crate::accounting::{
    Account, AccountSettings, AdminLevel, Association, AssociationKey, Effect, Objection, Selection, Subject,
};
use crate::limits::{MAX_ACCOUNT_DEPTH, MAX_ASSOCIATIONS, MAX_COORDINATORS};
use crate::{AccountName, DEFAULT_ACCOUNT, Item, ItemKey, UserName};

impl Draft {
    pub(super) fn check_account_settings(&self, settings: &AccountSettings) -> Verdict {
        settings.description.iter().chain(&settings.organization).try_for_each(|text| check_text(text))?;
        if let Some(parent) = settings.parent.as_ref().filter(|name| !self.tree.accounts.contains_key(*name))
        {
            return Err(Objection::UnknownParent(parent.clone()));
        }
        self.check_settings(&settings.association)
    }

    pub(super) fn add_accounts(&mut self, names: &[AccountName], settings: &AccountSettings) -> Verdict {
        self.require_charge_of(&settings.parent.clone().unwrap_or_else(|| DEFAULT_ACCOUNT.into()))?;
        self.check_account_settings(settings)?;
        for name in names {
            match self.tree.accounts.contains_key(name) {
                true => self.effects.push(Effect::AccountExists(name.clone())),
                false => self.add_account(name, settings)?,
            }
        }
        Ok(())
    }

    pub(super) fn add_account(&mut self, name: &AccountName, settings: &AccountSettings) -> Verdict {
        check_name(name.as_str())?;
        let parent = settings.parent.clone().unwrap_or_else(|| DEFAULT_ACCOUNT.into());
        self.check_depth(&parent, 1)?;
        let organization = if parent.as_str() == DEFAULT_ACCOUNT { name } else { &parent };
        let new = Account { organization: organization.to_string(), ..Account::new(name.clone()) };
        self.put(Item::Account(Arc::new(new)));
        self.describe_account(name, settings);
        self.effects.push(Effect::Added(Subject::Account(name.clone())));
        self.add_association(AssociationKey::of_account(name.clone()), &parent, &settings.association)
    }

    fn check_depth(&self, account: &AccountName, more: usize) -> Verdict {
        let depth = self.tree.lineage(&self.own_association(account)?).take(MAX_ACCOUNT_DEPTH + 1).count();
        check_count("levels of accounts", depth + more, MAX_ACCOUNT_DEPTH)
    }

    /// Says whether that changed it.
    pub(super) fn edit_account(&mut self, name: &AccountName, edit: impl FnOnce(&mut Account)) -> bool {
        let Some(mut account) = self.tree.accounts.get(name).cloned() else { return false };
        edit(Arc::make_mut(&mut account));
        self.put(Item::Account(account))
    }

    pub(super) fn describe_account(&mut self, name: &AccountName, settings: &AccountSettings) -> bool {
        self.edit_account(name, |account| {
            settings.description.iter().for_each(|text| account.description.clone_from(text));
            settings.organization.iter().for_each(|text| account.organization.clone_from(text));
            account.users_coordinate = settings.users_coordinate.unwrap_or(account.users_coordinate);
        })
    }

    fn chosen_accounts(&self, which: &Selection) -> Vec<Arc<Association>> {
        let accounts = self.tree.accounts.values().filter(|it| which.admits_account(it));
        let own = accounts.filter_map(|it| self.tree.own_association(&it.name));
        own.filter(|it| which.admits_association(&self.tree, it)).cloned().collect()
    }

    pub(super) fn modify_accounts(&mut self, which: &Selection, settings: &AccountSettings) -> Verdict {
        self.check_account_settings(settings)?;
        let chosen = self.chosen_accounts(which);
        if settings.touches_record() {
            self.require(AdminLevel::Operator)?;
            for name in chosen.iter().map(|it| &it.key.account) {
                self.describe_account(name, settings);
                self.effects.push(Effect::Modified(Subject::Account(name.clone())));
            }
        }
        let is_changed = |old: &&Arc<Association>| {
            !settings.association.is_empty() || (settings.parent.is_some() && settings.parent != old.parent)
        };
        for old in chosen.iter().filter(is_changed) {
            self.modify_association(old, &settings.association)?;
            settings.parent.iter().try_for_each(|parent| self.move_account(&old.key.account, parent))?;
        }
        settings.parent.iter().try_for_each(|_| self.check_depths())?;
        self.follow_down(&chosen, &settings.association)
    }

    /// `check_depths` must follow.
    pub(super) fn move_account(&mut self, name: &AccountName, parent: &AccountName) -> Verdict {
        let mut own = self.own_association(name)?;
        if own.parent.as_ref() == Some(parent) {
            return Ok(());
        }
        self.require_charge_of(parent)?;
        self.check_depth(parent, 1)?;
        if self.tree.lineage(&self.own_association(parent)?).any(|it| it.key.account == *name) {
            return Err(Objection::ParentLoop(name.clone()));
        }
        Arc::make_mut(&mut own).parent = Some(parent.clone());
        self.put(Item::Association(own));
        Ok(())
    }

    pub(super) fn check_depths(&self) -> Verdict {
        self.tree.accounts.keys().try_for_each(|name| self.check_depth(name, 0))
    }

    pub(super) fn delete_accounts(&mut self, which: &Selection) -> Verdict {
        self.require(AdminLevel::Operator)?;
        let tops = self.chosen_accounts(which).into_iter().map(|it| it.key.account.clone());
        let names = self.tree.accounts_beneath(tops);
        if names.contains(&DEFAULT_ACCOUNT.into()) {
            return Err(Objection::Permanent(Subject::Account(DEFAULT_ACCOUNT.into())));
        }
        let doomed: Vec<_> = names.iter().flat_map(|name| self.tree.associations_of(name)).cloned().collect();
        self.delete_associations(&doomed)?;
        self.effects.extend(doomed.iter().map(|it| Effect::Deleted(subject(it))));
        names.into_iter().for_each(|name| self.delete_account(name));
        Ok(())
    }

    pub(super) fn delete_account(&mut self, name: AccountName) {
        self.remove(ItemKey::Account(name.clone()));
        self.effects.push(Effect::Deleted(Subject::Account(name)));
    }

    pub(super) fn require_known(&self, users: &[UserName], accounts: &[AccountName]) -> Verdict {
        accounts.iter().try_for_each(|name| self.own_association(name).map(drop))?;
        match users.iter().find(|name| !self.tree.users.contains_key(*name)) {
            Some(name) => Err(Objection::UnknownUser(name.clone())),
            None => Ok(()),
        }
    }

    pub(super) fn add_coordinators(&mut self, users: &[UserName], accounts: &[AccountName]) -> Verdict {
        check_count("coordinators", users.len().saturating_mul(accounts.len()), MAX_ASSOCIATIONS)?;
        accounts.iter().try_for_each(|account| self.require_charge_of(account))?;
        self.require_known(users, accounts)?;
        for account in accounts {
            let mut count = 0;
            self.edit_account(account, |it| {
                it.coordinators.extend(users.iter().cloned());
                count = it.coordinators.len();
            });
            check_count("coordinators of an account", count, MAX_COORDINATORS)?;
            let added = users.iter().map(|user| Subject::Coordinator(user.clone(), account.clone()));
            self.effects.extend(added.map(Effect::Added));
        }
        Ok(())
    }

    pub(super) fn delete_coordinators(&mut self, users: &[UserName], accounts: &[AccountName]) -> Verdict {
        self.require_known(users, accounts)?;
        let (users, accounts) = (BTreeSet::from_iter(users), BTreeSet::from_iter(accounts));
        let is_chosen = |user: &UserName| users.is_empty() || users.contains(user);
        let mut losing = Vec::new();
        for account in
            self.tree.accounts.values().filter(|it| accounts.is_empty() || accounts.contains(&it.name))
        {
            for user in account.coordinators.iter().filter(|user| is_chosen(user)) {
                self.require_charge_of(&account.name)?;
                self.effects.push(Effect::Deleted(Subject::Coordinator(user.clone(), account.name.clone())));
                losing.push(account.name.clone());
            }
        }
        losing.dedup();
        for account in losing {
            self.edit_account(&account, |it| it.coordinators.retain(|user| !is_chosen(user)));
        }
        Ok(())
    }

    /// Takes these users off every account that they coordinate, and puts their heir there.
    pub(super) fn replace_coordinators(&mut self, gone: &BTreeSet<UserName>, heir: Option<&UserName>) {
        for account in self.tree.accounts.clone().values().filter(|it| !it.coordinators.is_disjoint(gone)) {
            self.edit_account(&account.name, |it| {
                it.coordinators.retain(|user| !gone.contains(user));
                it.coordinators.extend(heir.cloned());
            });
        }
    }
}
