//! Users, their memberships of accounts, and their workload keys.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::associations::subject;
use super::{Draft, Verdict, check_count, check_name, object_to};
use crate::accounting::{
    AdminLevel, Association, AssociationKey, Effect, Objection, ROOT_USER, Selection, Subject, User,
    UserSettings,
};
use crate::limits::{MAX_ASSOCIATIONS, MAX_WCKEYS};
use crate::{AccountName, Item, ItemKey, PartitionName, UserName};

impl Draft {
    pub(super) fn add_users(
        &mut self,
        names: &[UserName],
        accounts: &[AccountName],
        partitions: &[PartitionName],
        wckeys: &[String],
        settings: &UserSettings,
    ) -> Verdict {
        let unnamed_default = settings.default_account.iter().filter(|name| !accounts.contains(name));
        let mut accounts: Vec<_> = accounts.iter().chain(unnamed_default).collect();
        let each = accounts.len().saturating_mul(partitions.len().max(1)).max(wckeys.len());
        check_count("associations", names.len().saturating_mul(each), MAX_ASSOCIATIONS)?;
        self.require(settings.level.unwrap_or_default())?;
        accounts.iter().try_for_each(|account| self.require_charge_of(account))?;
        self.check_settings(&settings.association)?;
        for missing in accounts.extract_if(.., |name| !self.tree.accounts.contains_key(*name)) {
            self.effects.push(Effect::NoSuchAccount(missing.clone()));
        }
        let default_account = settings.default_account.as_ref().filter(|name| accounts.contains(name));
        let mut partitions: Vec<_> = partitions.iter().cloned().map(Some).collect();
        partitions.resize(partitions.len().max(1), None);
        let known = self.tree.users.clone();
        for name in names {
            match (self.tree.users.contains_key(name), accounts.is_empty()) {
                (false, true) if self.effects.is_empty() => return Err(Objection::UnknownUser(name.clone())),
                (false, false) => self.add_user(name)?,
                _ => {}
            }
        }
        // Ids go account by account.
        for &account in &accounts {
            for (name, partition) in names.iter().flat_map(|name| partitions.iter().map(move |it| (name, it)))
            {
                let (user, partition) = (Some(name.clone()), partition.clone());
                let key = AssociationKey { account: account.clone(), user, partition };
                if !self.tree.associations.contains_key(&key) {
                    self.add_association(key, account, &settings.association)?;
                }
            }
        }
        for name in names {
            let is_new = !known.contains_key(name);
            if settings.level.is_some_and(|level| !is_new && level != self.tree.level(name)) {
                self.require(AdminLevel::Administrator)?;
            }
            // What holds in all of a user's accounts is not for the coordinator of one to change.
            let sets_own =
                default_account.is_some() || settings.default_wckey.is_some() || !wckeys.is_empty();
            if sets_own && !is_new {
                self.require(AdminLevel::Operator)?;
            }
            self.grant_wckeys(name, wckeys, settings.default_wckey.as_ref())?;
            let has_changed = self.edit_user(name, |user| {
                let first = accounts.first().copied().cloned();
                user.default_account = default_account.cloned().or(user.default_account.take()).or(first);
                user.level = settings.level.unwrap_or(user.level);
            });
            self.effects
                .extend((has_changed && !is_new).then(|| Effect::Modified(Subject::User(name.clone()))));
        }
        Ok(())
    }

    pub(super) fn add_user(&mut self, name: &UserName) -> Verdict {
        check_name(name.as_str())?;
        check_count("users", self.tree.users.len() + 1, MAX_ASSOCIATIONS)?;
        self.put(Item::User(Arc::new(User::new(name.clone()))));
        self.effects.push(Effect::Added(Subject::User(name.clone())));
        Ok(())
    }

    /// Says whether that changed them.
    pub(super) fn edit_user(&mut self, name: &UserName, edit: impl FnOnce(&mut User)) -> bool {
        let Some(mut user) = self.tree.users.get(name).cloned() else { return false };
        edit(Arc::make_mut(&mut user));
        self.put(Item::User(user))
    }

    /// A user's first key is their default, unless one is named.
    pub(super) fn grant_wckeys(
        &mut self,
        name: &UserName,
        wckeys: &[String],
        default: Option<&String>,
    ) -> Verdict {
        let Some(mut user) = self.tree.users.get(name).map(|it| User::clone(it)) else { return Ok(()) };
        for wckey in wckeys.iter().chain(default) {
            check_name(wckey)?;
            if !user.wckeys.contains_key(wckey) {
                user.wckeys.insert(wckey.clone(), self.next_id(|it| &mut it.wckey)?);
                check_count("workload keys of a user", user.wckeys.len(), MAX_WCKEYS)?;
                self.effects.push(Effect::Added(Subject::Wckey(name.clone(), wckey.clone())));
            }
        }
        user.default_wckey = default.cloned().or(user.default_wckey).or(wckeys.first().cloned());
        self.put(Item::User(Arc::new(user)));
        Ok(())
    }

    /// In the order of the tree's keys.
    fn chosen_memberships(&self, which: &Selection) -> Vec<Arc<Association>> {
        let user = |it: &Association| self.tree.users.get(it.key.user.as_ref()?);
        let chosen = self.tree.associations.values().filter(|it| {
            which.admits_association(&self.tree, it) && user(it).is_some_and(|user| which.admits_user(user))
        });
        chosen.cloned().collect()
    }

    fn chosen_users(&self, which: &Selection) -> Vec<Arc<User>> {
        let mut users: Vec<_> =
            self.tree.users.values().filter(|it| which.admits_user(it)).cloned().collect();
        if which.tests_associations() || !which.accounts.is_empty() {
            let members: BTreeSet<_> =
                self.chosen_memberships(which).iter().filter_map(|it| it.key.user.clone()).collect();
            users.retain(|user| members.contains(&user.name));
        }
        users
    }

    pub(super) fn modify_users(
        &mut self,
        which: &Selection,
        settings: &UserSettings,
        name: Option<&UserName>,
    ) -> Verdict {
        self.check_settings(&settings.association)?;
        let (users, memberships) = (self.chosen_users(which), self.chosen_memberships(which));
        if settings.touches_record() {
            self.modify_user_records(&users, settings)?;
        }
        if !settings.association.is_empty() {
            memberships.iter().try_for_each(|old| self.modify_association(old, &settings.association))?;
            self.follow_down(&memberships, &settings.association)?;
        }
        match (name, &users[..]) {
            (None, _) | (_, []) => Ok(()),
            (Some(name), [user]) => self.rename(&user.name, name),
            _ => Err(Objection::RenamesMany),
        }
    }

    pub(super) fn modify_user_records(&mut self, users: &[Arc<User>], settings: &UserSettings) -> Verdict {
        // Anyone may choose their own defaults.
        let is_own = users.iter().all(|user| Some(&user.name) == self.actor.name.as_ref());
        self.require(match settings.level {
            Some(_) => AdminLevel::Administrator,
            None if is_own => AdminLevel::None,
            None => AdminLevel::Operator,
        })?;
        if let Some(account) = &settings.default_account {
            let strangers =
                users.iter().map(|it| it.name.clone()).filter(|it| !self.tree.is_member(it, account));
            object_to(strangers, |names| Objection::NotMembers(account.clone(), names))?;
        }
        if let Some(wckey) = &settings.default_wckey {
            let lacking = users.iter().filter(|it| !it.wckeys.contains_key(wckey)).map(|it| it.name.clone());
            object_to(lacking, |names| Objection::WckeyNotHeld(wckey.clone(), names))?;
        }
        for user in users {
            self.describe_user(&user.name, settings);
            self.effects.push(Effect::Modified(Subject::User(user.name.clone())));
        }
        Ok(())
    }

    pub(super) fn describe_user(&mut self, name: &UserName, settings: &UserSettings) -> bool {
        self.edit_user(name, |user| {
            user.level = settings.level.unwrap_or(user.level);
            user.default_account = settings.default_account.clone().or(user.default_account.take());
            user.default_wckey = settings.default_wckey.clone().or(user.default_wckey.take());
        })
    }

    pub(super) fn rename(&mut self, from: &UserName, to: &UserName) -> Verdict {
        let Some(user) = self.tree.users.get(from).cloned() else { return Ok(()) };
        // The new name gets the old one's level.
        self.require(user.level.max(AdminLevel::Operator))?;
        check_name(to.as_str())?;
        if from.as_str() == ROOT_USER {
            return Err(Objection::Permanent(Subject::User(from.clone())));
        }
        if self.tree.users.contains_key(to) {
            return Err(Objection::NameTaken(to.clone()));
        }
        self.remove(ItemKey::User(from.clone()));
        self.put(Item::User(Arc::new(User { name: to.clone(), ..User::clone(&user) })));
        for old in self.tree.associations.clone().values().filter(|it| it.key.user.as_ref() == Some(from)) {
            let key = AssociationKey { user: Some(to.clone()), ..old.key.clone() };
            self.remove(ItemKey::Association(old.key.clone()));
            self.put(Item::Association(Arc::new(Association { key, ..Association::clone(old) })));
        }
        self.replace_coordinators(&[from.clone()].into(), Some(to));
        self.effects.push(Effect::Renamed { from: from.clone(), to: to.clone() });
        Ok(())
    }

    pub(super) fn delete_users(&mut self, which: &Selection) -> Verdict {
        let names: BTreeSet<_> = self.chosen_users(which).iter().map(|it| it.name.clone()).collect();
        if names.contains(&ROOT_USER.into()) {
            return Err(Objection::Permanent(Subject::User(ROOT_USER.into())));
        }
        let is_theirs =
            |it: &&Arc<Association>| it.key.user.as_ref().is_some_and(|name| names.contains(name));
        let doomed: Vec<_> = self.tree.associations.values().filter(is_theirs).cloned().collect();
        doomed.iter().try_for_each(|it| self.require_charge_over(it))?;
        let members: BTreeSet<_> = doomed.iter().filter_map(|it| it.key.user.as_ref()).collect();
        for name in &names {
            self.require(if members.contains(name) { AdminLevel::None } else { AdminLevel::Operator })?;
            self.check_outranks(name)?;
        }
        self.delete_associations(&doomed)?;
        self.forget_users(&names);
        Ok(())
    }

    /// Deleting a user takes their level and their accounts from them.
    fn check_outranks(&self, name: &UserName) -> Verdict {
        self.require(self.tree.level(name))?;
        let accounts = self.tree.accounts.values().take_while(|_| !self.is_operator());
        accounts
            .filter(|it| it.coordinators.contains(name))
            .try_for_each(|it| self.require_charge_of(&it.name))
    }

    pub(super) fn delete_memberships(&mut self, which: &Selection) -> Verdict {
        let doomed = self.chosen_memberships(which);
        doomed.iter().try_for_each(|it| self.require_charge_over(it))?;
        self.effects.extend(doomed.iter().map(|it| Effect::Deleted(subject(it))));
        let mut bereft = self.delete_associations(&doomed)?;
        bereft.retain(|name| self.check_outranks(name).is_ok());
        self.forget_users(&bereft);
        Ok(())
    }

    pub(super) fn forget_users(&mut self, names: &BTreeSet<UserName>) {
        for name in names {
            self.remove(ItemKey::User(name.clone()));
            self.effects.push(Effect::Deleted(Subject::User(name.clone())));
        }
        self.replace_coordinators(names, None);
    }

    pub(super) fn delete_wckeys(&mut self, which: &Selection) -> Verdict {
        self.require(AdminLevel::Operator)?;
        for user in self.chosen_users(which) {
            let gone = user.wckeys.keys().filter(|wckey| which.admits_wckey(wckey));
            self.effects
                .extend(gone.map(|it| Effect::Deleted(Subject::Wckey(user.name.clone(), it.clone()))));
            self.edit_user(&user.name, |user| {
                user.wckeys.retain(|wckey, _| !which.admits_wckey(wckey));
                user.default_wckey.take_if(|wckey| which.admits_wckey(wckey));
            });
        }
        Ok(())
    }
}
