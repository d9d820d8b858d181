//! All the accounting records together, and what each association inherits.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Account, AdminLevel, Association, AssociationKey, Qos, QosGrant, User};
use crate::{AccountName, DEFAULT_ACCOUNT, DEFAULT_QOS, Item, ItemKey, PartitionName, QosName, UserName};

/// A clone shares its structure, so it is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    pub accounts: OrdMap<AccountName, Arc<Account>>,
    pub users: OrdMap<UserName, Arc<User>>,
    pub associations: OrdMap<AssociationKey, Arc<Association>>,
    pub qos: OrdMap<QosName, Arc<Qos>>,
}

impl Default for Tree {
    /// That of a new cluster: the root account, its user, and the normal quality of service.
    fn default() -> Self {
        let (accounts, users, associations, qos) = Default::default();
        let mut tree = Self { accounts, users, associations, qos };
        let (account, user) = (AccountName::from(DEFAULT_ACCOUNT), UserName::from("root"));
        let top = AssociationKey::of_account(account.clone());
        let own = AssociationKey { user: Some(user.clone()), ..top.clone() };
        let items = [
            Item::Account(Arc::new(Account {
                name: account.clone(),
                description: "default root account".into(),
                organization: account.to_string(),
                coordinators: BTreeSet::new(),
            })),
            Item::User(Arc::new(User {
                name: user,
                level: AdminLevel::Administrator,
                default_account: Some(account.clone()),
                wckeys: BTreeSet::new(),
                default_wckey: None,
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
    /// Passes over an item of another subject.
    pub fn put(&mut self, item: &Item) {
        match item {
            Item::Account(it) => drop(self.accounts.insert(it.name.clone(), it.clone())),
            Item::User(it) => drop(self.users.insert(it.name.clone(), it.clone())),
            Item::Association(it) => drop(self.associations.insert(it.key.clone(), it.clone())),
            Item::Qos(it) => drop(self.qos.insert(it.name.clone(), it.clone())),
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
        let own = self.associations.get(&AssociationKey::of_account(account.clone()));
        let mut above = own.into_iter().flat_map(|own| self.lineage(own));
        above.any(|it| self.accounts.get(&it.key.account).is_some_and(|it| it.coordinators.contains(user)))
    }
}
