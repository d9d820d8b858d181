//! The steps for users and their WCKeys.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::UserName;
use drover_model::accounting::{AssociationKey, Merge, User};

use super::Plan;
use crate::Fault;
use crate::slurmdb::accounts::book::user_named;
use crate::slurmdb::accounts::posted::{PostedAccount, PostedUser, PostedWckey};

impl Plan {
    /// Sees that the user exists under their name, before any association refers to it.
    pub(super) fn introduce(&mut self, posted: &PostedUser) -> Result<UserName, Fault> {
        if posted.name.is_empty() {
            return Err(Fault::invalid("a user needs a name"));
        }
        let (name, old) = (user_named(&self.tree, &posted.name), user_named(&self.tree, &posted.old_name));
        if !posted.old_name.is_empty() && old != name {
            if let Some(user) = self.tree.users.remove(&old) {
                self.tree
                    .users
                    .insert(name.clone(), Arc::new(User { name: name.clone(), ..User::clone(&user) }));
            }
            self.steps.push(Merge::Rename { from: old, to: name.clone() });
        } else if !self.tree.users.contains_key(&name) {
            let level = posted.settings.level.unwrap_or_default();
            self.tree.users.insert(name.clone(), Arc::new(User { level, ..User::new(name.clone()) }));
            self.steps.push(Merge::NewUser(name.clone(), level));
        }
        Ok(name)
    }

    pub(super) fn users<'a>(
        &mut self,
        users: impl Iterator<Item = (UserName, &'a PostedUser)>,
        wckeys: &[PostedWckey],
    ) {
        let (mut granted, mut steps) = (BTreeMap::<UserName, Vec<String>>::new(), Vec::new());
        for (name, posted) in users {
            let (mut settings, user) = (posted.settings.clone(), self.tree.users.get(&name));
            settings.default_wckey = settings.default_wckey.map(|key| self.wckey_named(&name, &key));
            let listed = posted.wckeys.iter().map(|it| self.wckey_named(&name, &it.name));
            granted.entry(name.clone()).or_default().extend(listed.chain(settings.default_wckey.clone()));
            if let Some(user) = user {
                settings.level.take_if(|level| *level == user.level);
                settings.default_wckey.take_if(|key| user.default_wckey.as_ref() == Some(key));
                settings.default_account.take_if(|account| user.default_account.as_ref() == Some(account));
                // Clients add a user with a default, and then the association.
                if settings.default_account.take_if(|_| user.default_account.is_none()).is_some() {
                    self.warnings
                        .push(format!("{name} is in no account yet; their first will be their default"));
                }
            }
            steps.extend(settings.touches_record().then_some(Merge::User(name, settings)));
        }
        for wckey in wckeys {
            let name = user_named(&self.tree, &wckey.user);
            granted.entry(name.clone()).or_default().push(self.wckey_named(&name, &wckey.name));
        }
        for (name, mut keys) in granted {
            keys.retain(|key| !self.holds(&name, key));
            self.steps.extend((!keys.is_empty()).then_some(Merge::Wckeys(name, keys)));
        }
        self.steps.extend(steps);
    }

    fn holds(&self, user: &UserName, wckey: &str) -> bool {
        self.tree.users.get(user).is_some_and(|user| user.wckeys.contains_key(wckey))
    }

    fn wckey_named(&self, user: &UserName, wckey: &str) -> String {
        if self.holds(user, wckey) { wckey.into() } else { wckey.to_lowercase() }
    }

    /// As in Slurm, these lists within a record add nothing. They draw a warning only if they ask for something.
    pub(super) fn note_unheeded(&mut self, accounts: &[PostedAccount], users: &[PostedUser]) {
        let tree = &self.tree;
        let of_accounts = accounts.iter().flat_map(|it| &it.associations);
        let exists = of_accounts.chain(users.iter().flat_map(|it| &it.associations)).all(|it| {
            let user = (!it.user.is_empty()).then(|| user_named(tree, &it.user));
            let partition = (!it.partition.is_empty()).then(|| it.partition.as_str().into());
            let key = it.account.clone().map(|account| AssociationKey { account, user, partition });
            key.is_some_and(|key| tree.associations.contains_key(&key))
        });
        if !exists {
            self.warnings.push("`associations` within a record adds none; post them to /associations".into());
        }
        let coordinates = |user: &PostedUser| {
            let name = user_named(tree, &user.name);
            user.coordinated.iter().all(|it| tree.coordinates(&name, &it.name.to_lowercase().into()))
        };
        if accounts.is_empty() && !users.iter().all(coordinates) {
            self.warnings.push("a user's `coordinators` adds none; post them with the account".into());
        }
    }
}
