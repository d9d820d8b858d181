//! All the accounting records together, and what each association inherits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Account, AdminLevel, Association, AssociationKey, Qos, QosGrant, ROOT_USER, User};
use crate::{AccountName, DEFAULT_ACCOUNT, DEFAULT_QOS, Item, ItemKey, PartitionName, QosName, UserName};

/// A clone shares its structure, so it is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    pub accounts: OrdMap<AccountName, Arc<Account>>,
    pub users: OrdMap<UserName, Arc<User>>,
    pub associations: OrdMap<AssociationKey, Arc<Association>>,
    pub qos: OrdMap<QosName, Arc<Qos>>,
    pub serials: Serials,
}

/// The last id that each kind of record was given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serials {
    pub association: u32,
    pub qos: u32,
    pub wckey: u32,
}

impl Default for Tree {
    /// That of a new cluster: the root account, its user, and the normal quality of service.
    fn default() -> Self {
        let mut tree = Self::empty();
        let (account, user) = (AccountName::from(DEFAULT_ACCOUNT), UserName::from(ROOT_USER));
        let top = AssociationKey::of_account(account.clone());
        let own = AssociationKey { user: Some(user.clone()), ..top.clone() };
        let items = [
            Item::Serials(Serials { association: 2, qos: 1, wckey: 0 }),
            Item::Account(Arc::new(Account {
                description: "default root account".into(),
                ..Account::new(account.clone())
            })),
            Item::User(Arc::new(User {
                level: AdminLevel::Administrator,
                default_account: Some(account.clone()),
                ..User::new(user)
            })),
            Item::Association(Arc::new(Association {
                qos: QosGrant::Exactly([DEFAULT_QOS.into()].into()),
                ..Association::new(1, top, None)
            })),
            Item::Association(Arc::new(Association::new(2, own, Some(account)))),
            Item::Qos(Arc::new(Qos {
                description: "Normal QOS default".into(),
                ..Qos::new(1, DEFAULT_QOS.into())
            })),
        ];
        items.iter().for_each(|item| tree.put(item));
        tree
    }
}

impl Tree {
    /// Without even the records that every cluster has.
    pub fn empty() -> Self {
        let (accounts, users, associations, qos, serials) = Default::default();
        Self { accounts, users, associations, qos, serials }
    }

    pub fn item(&self, key: &ItemKey) -> Option<Item> {
        match key {
            ItemKey::Account(name) => self.accounts.get(name).cloned().map(Item::Account),
            ItemKey::User(name) => self.users.get(name).cloned().map(Item::User),
            ItemKey::Association(key) => self.associations.get(key).cloned().map(Item::Association),
            ItemKey::Qos(name) => self.qos.get(name).cloned().map(Item::Qos),
            ItemKey::Serials => Some(Item::Serials(self.serials)),
            _ => None,
        }
    }

    /// Its records, less those of users who are not among `users`, if that names any.
    pub fn items<'a>(&'a self, users: &'a BTreeSet<UserName>) -> impl Iterator<Item = Item> + 'a {
        let is_wanted = |name: &UserName| users.is_empty() || users.contains(name);
        let associations =
            self.associations.values().filter(move |it| it.key.user.as_ref().is_none_or(is_wanted));
        let accounts = self.accounts.values().cloned().map(Item::Account);
        accounts
            .chain(self.users.values().filter(move |it| is_wanted(&it.name)).cloned().map(Item::User))
            .chain(associations.cloned().map(Item::Association))
            .chain(self.qos.values().cloned().map(Item::Qos))
    }

    /// Passes over an item of another subject.
    pub fn put(&mut self, item: &Item) {
        match item {
            Item::Account(it) => drop(self.accounts.insert(it.name.clone(), it.clone())),
            Item::User(it) => drop(self.users.insert(it.name.clone(), it.clone())),
            Item::Association(it) => drop(self.associations.insert(it.key.clone(), it.clone())),
            Item::Qos(it) => drop(self.qos.insert(it.name.clone(), it.clone())),
            Item::Serials(serials) => self.serials = *serials,
            _ => {}
        }
    }

    pub fn remove(&mut self, key: &ItemKey) {
        match key {
            ItemKey::Account(name) => drop(self.accounts.remove(name)),
            ItemKey::User(name) => drop(self.users.remove(name)),
            ItemKey::Association(key) => drop(self.associations.remove(key)),
            ItemKey::Qos(name) => drop(self.qos.remove(name)),
            _ => {}
        }
    }

    /// The one that a job is charged to: the user's for that partition, else for any.
    pub fn association_for(
        &self,
        user: &UserName,
        account: &AccountName,
        partition: &PartitionName,
    ) -> Option<&Arc<Association>> {
        [Some(partition.clone()), None].into_iter().find_map(|partition| {
            let key = AssociationKey { account: account.clone(), user: Some(user.clone()), partition };
            self.associations.get(&key)
        })
    }

    /// The association, then each above it up to the root.
    pub fn lineage<'a>(&'a self, from: &'a Arc<Association>) -> impl Iterator<Item = &'a Arc<Association>> {
        let parent =
            |it: &&Arc<Association>| self.associations.get(&AssociationKey::of_account(it.parent.clone()?));
        std::iter::successors(Some(from), parent)
    }

    /// The nearest value in its lineage.
    pub fn inherited<T>(
        &self,
        from: &Arc<Association>,
        value: impl Fn(&Association) -> Option<T>,
    ) -> Option<T> {
        self.lineage(from).find_map(|it| value(it))
    }

    pub fn granted_qos(&self, association: &Arc<Association>) -> BTreeSet<QosName> {
        let lineage: Vec<_> = self.lineage(association).collect();
        lineage.into_iter().rev().fold(BTreeSet::new(), |above, it| match &it.qos {
            QosGrant::Inherited { added, removed } => &(&above | added) - removed,
            QosGrant::Exactly(names) => names.clone(),
        })
    }

    /// Whether the user coordinates the account, or one above it.
    pub fn coordinates(&self, user: &UserName, account: &AccountName) -> bool {
        let above = self.own_association(account).into_iter().flat_map(|own| self.lineage(own));
        above.filter_map(|it| self.accounts.get(&it.key.account)).any(|it| {
            it.coordinators.contains(user) || (it.users_coordinate && self.is_member(user, &it.name))
        })
    }

    pub fn level(&self, user: &UserName) -> AdminLevel {
        self.users.get(user).map_or(AdminLevel::None, |it| it.level)
    }

    pub fn own_association(&self, account: &AccountName) -> Option<&Arc<Association>> {
        self.associations.get(&AssociationKey::of_account(account.clone()))
    }

    /// The account's own, then its users'.
    pub fn associations_of(
        &self,
        account: &AccountName,
    ) -> impl Iterator<Item = &Arc<Association>> + use<'_> {
        let account = account.clone();
        let from_own = self.associations.range(AssociationKey::of_account(account.clone())..);
        from_own.map(|(_, it)| it).take_while(move |it| it.key.account == account)
    }

    pub fn is_member(&self, user: &UserName, account: &AccountName) -> bool {
        let first = AssociationKey { account: account.clone(), user: Some(user.clone()), partition: None };
        let next = self.associations.range(first.clone()..).next();
        next.is_some_and(|(key, _)| key.account == first.account && key.user == first.user)
    }

    /// The accounts directly beneath each account that has any, by name.
    pub fn children(&self) -> BTreeMap<&AccountName, Vec<&AccountName>> {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for name in self.accounts.keys() {
            if let Some(parent) = self.own_association(name).and_then(|own| own.parent.as_ref()) {
                children.entry(parent).or_default().push(name);
            }
        }
        children
    }

    /// These accounts, each followed by all beneath it, and none twice.
    pub fn accounts_beneath(&self, tops: impl IntoIterator<Item = AccountName>) -> Vec<AccountName> {
        let mut waiting = Vec::from_iter(tops);
        let children = if waiting.is_empty() { BTreeMap::new() } else { self.children() };
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        waiting.reverse();
        while let Some(name) = waiting.pop() {
            if seen.insert(name.clone()) {
                waiting.extend(children.get(&name).into_iter().flatten().rev().map(|&child| child.clone()));
                found.push(name);
            }
        }
        found
    }

    pub fn qos_by_id(&self) -> Vec<&Arc<Qos>> {
        let mut all = Vec::from_iter(self.qos.values());
        all.sort_by_key(|qos| qos.id);
        all
    }

    /// Whether it is one of the two associations that every cluster has.
    pub fn is_permanent(key: &AssociationKey) -> bool {
        let is_root = key.user.as_ref().is_none_or(|user| user.as_str() == ROOT_USER);
        key.account.as_str() == DEFAULT_ACCOUNT && is_root && key.partition.is_none()
    }
}
