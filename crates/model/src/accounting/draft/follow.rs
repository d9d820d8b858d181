//! Makes the tree follow a cluster file. The file owns the records that it names: each is as the file has
//! it and no more, and goes when the file drops it. Every other record stays as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Draft, Verdict, check_count};
use crate::accounting::{Association, AssociationKey, Declaration, Declared, Qos, Selection, Tree, User};
use crate::limits::{MAX_ASSOCIATIONS, MAX_QOS};
use crate::{Item, ItemKey, UserName};

/// The records that it owns. A user who is only named as a member keeps their own level and defaults.
fn owned(declaration: &Declaration) -> BTreeSet<ItemKey> {
    let keys = declaration.entries.iter().flat_map(|entry| match &entry.record {
        Declared::Qos(name, _) => vec![ItemKey::Qos(name.clone())],
        Declared::Account(name, _) => {
            vec![
                ItemKey::Account(name.clone()),
                ItemKey::Association(AssociationKey::of_account(name.clone())),
            ]
        }
        Declared::Member { user, account, partition, .. } => {
            let (account, user, partition) = (account.clone(), Some(user.clone()), partition.clone());
            vec![ItemKey::Association(AssociationKey { account, user, partition })]
        }
        Declared::User(name, ..) => vec![ItemKey::User(name.clone())],
        Declared::Coordinator(..) => Vec::new(),
    });
    keys.collect()
}

impl Draft {
    pub(super) fn follow(&mut self, old: &Declaration, new: &Declaration) -> Verdict {
        let before = self.tree.clone();
        let mut model = Self { tree: Tree::default(), ..self.unchanged() };
        model.declare(new, false)?;
        let (model, kept) = (model.tree, owned(new));
        self.take_over(&model, &kept)?;
        self.give_up(&(&owned(old) - &kept))?;
        self.settle_users(&before, &model, new)?;
        check_count("associations", self.tree.associations.len(), MAX_ASSOCIATIONS)?;
        check_count("qualities of service", self.tree.qos.len(), MAX_QOS)?;
        self.check_depths()?;
        self.check_preemption()?;
        self.note_differences(&before);
        Ok(())
    }

    /// Each record that is there already keeps its id, and so its usage and its jobs.
    fn take_over(&mut self, model: &Tree, keys: &BTreeSet<ItemKey>) -> Verdict {
        for qos in model.qos_by_id().into_iter().filter(|it| keys.contains(&ItemKey::Qos(it.name.clone()))) {
            self.ensure_qos(&qos.name)?;
            let id = self.tree.qos.get(&qos.name).map_or(qos.id, |it| it.id);
            self.put(Item::Qos(Arc::new(Qos { id, ..Qos::clone(qos) })));
        }
        let mut associations = Vec::from_iter(model.associations.values());
        associations.retain(|it| keys.contains(&ItemKey::Association(it.key.clone())));
        associations.sort_by_key(|it| it.id);
        for association in associations {
            let key = &association.key;
            match (&key.user, model.accounts.get(&key.account)) {
                (Some(user), _) if !self.tree.users.contains_key(user) => self.add_user(user)?,
                (None, Some(account)) => {
                    if !self.tree.accounts.contains_key(&account.name) {
                        self.add_account(&account.name, &Default::default())?;
                    }
                    self.put(Item::Account(account.clone()));
                }
                _ => {}
            }
            if !self.tree.associations.contains_key(key) {
                self.add_association(key.clone(), &key.account, &[])?;
            }
            let id = self.tree.associations.get(key).map_or(association.id, |it| it.id);
            self.put(Item::Association(Arc::new(Association { id, ..Association::clone(association) })));
        }
        Ok(())
    }

    /// What every cluster has becomes as it was at first.
    fn give_up(&mut self, dropped: &BTreeSet<ItemKey>) -> Verdict {
        let (fresh, mut accounts, mut qos) = (Tree::default(), Vec::new(), BTreeSet::new());
        for key in dropped {
            match (key, fresh.item(key)) {
                (_, Some(item)) => _ = self.put(item),
                (ItemKey::Account(name), _) => {
                    accounts.extend(self.tree.accounts.get(name).map(|_| name.clone()))
                }
                (ItemKey::Association(key), _) if key.user.is_some() => self.drop_association(key),
                (ItemKey::Qos(name), _) => _ = qos.insert(name.clone()),
                (ItemKey::User(name), _) => {
                    self.edit_user(name, |user| {
                        *user =
                            User { default_account: user.default_account.take(), ..User::new(name.clone()) };
                    });
                }
                _ => {}
            }
        }
        let tree = self.tree.clone();
        for account in tree.accounts_beneath(accounts) {
            tree.associations_of(&account).for_each(|it| self.drop_association(&it.key));
            self.delete_account(account);
        }
        if qos.is_empty() { Ok(()) } else { self.delete_qos(&Selection { qos, ..Selection::default() }) }
    }

    /// Gives each user a default account that they are in, and forgets those who have just lost their last.
    fn settle_users(&mut self, before: &Tree, model: &Tree, declaration: &Declaration) -> Verdict {
        let (tree, mut first_accounts, mut bereft) =
            (self.tree.clone(), BTreeMap::new(), BTreeSet::<UserName>::new());
        for key in tree.associations.keys() {
            key.user.iter().for_each(|user| _ = first_accounts.entry(user).or_insert(&key.account));
        }
        for user in tree.users.values() {
            if user.default_account.as_ref().is_some_and(|it| tree.is_member(&user.name, it)) {
                continue;
            }
            let declared = model.users.get(&user.name).and_then(|it| it.default_account.as_ref());
            match declared.or(first_accounts.get(&user.name).copied()) {
                Some(account) => {
                    _ = self.edit_user(&user.name, |it| it.default_account = Some(account.clone()))
                }
                None if before.users.get(&user.name).is_some_and(|it| it.default_account.is_some()) => {
                    bereft.insert(user.name.clone());
                }
                None => {}
            }
        }
        self.forget_users(&bereft);
        for entry in &declaration.entries {
            let Declared::User(name, settings, _) = &entry.record else { continue };
            let Some(wanted) = model.users.get(name) else { continue };
            self.describe_user(name, settings);
            self.edit_user(name, |user| {
                user.wckeys.retain(|wckey, _| wanted.wckeys.contains_key(wckey));
                (user.level, user.default_wckey) = (wanted.level, wanted.default_wckey.clone());
            });
            self.grant_wckeys(name, &Vec::from_iter(wanted.wckeys.keys().cloned()), None)?;
        }
        Ok(())
    }
}
