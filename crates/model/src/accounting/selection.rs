//! Which records a listing or a change is about.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Account, AdminLevel, Association, PreemptMode, Qos, Tree, User};
use crate::{AccountName, PartitionName, QosName, UserName};

/// A record must have one of the values of each set that is not empty and that applies to its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub accounts: BTreeSet<AccountName>,
    /// An association may also lie beneath one of `accounts`.
    pub with_sub_accounts: bool,
    /// `None` stands for an account's own association.
    pub users: BTreeSet<Option<UserName>>,
    pub partitions: BTreeSet<Option<PartitionName>>,
    pub parents: BTreeSet<AccountName>,
    pub ids: BTreeSet<u32>,
    /// For an association, those of which it may use one.
    pub qos: BTreeSet<QosName>,
    pub default_qos: BTreeSet<QosName>,
    /// Only the associations of users with their default accounts.
    pub only_defaults: bool,
    pub descriptions: BTreeSet<String>,
    pub organizations: BTreeSet<String>,
    pub users_coordinate: Option<bool>,
    pub levels: BTreeSet<AdminLevel>,
    pub default_accounts: BTreeSet<AccountName>,
    pub default_wckeys: BTreeSet<String>,
    pub wckeys: BTreeSet<String>,
    pub preempt_modes: BTreeSet<Option<PreemptMode>>,
}

fn admits<T: Ord>(wanted: &BTreeSet<T>, value: &T) -> bool {
    wanted.is_empty() || wanted.contains(value)
}

fn admits_some<T: Ord>(wanted: &BTreeSet<T>, value: Option<&T>) -> bool {
    wanted.is_empty() || value.is_some_and(|value| wanted.contains(value))
}

impl Selection {
    pub fn admits_account(&self, account: &Account) -> bool {
        (self.with_sub_accounts || admits(&self.accounts, &account.name))
            && admits(&self.descriptions, &account.description)
            && admits(&self.organizations, &account.organization)
            && self.users_coordinate.is_none_or(|wanted| wanted == account.users_coordinate)
    }

    pub fn admits_user(&self, user: &User) -> bool {
        admits(&self.users, &Some(user.name.clone()))
            && admits(&self.levels, &user.level)
            && admits_some(&self.default_accounts, user.default_account.as_ref())
            && admits_some(&self.default_wckeys, user.default_wckey.as_ref())
    }

    pub fn admits_wckey(&self, wckey: &String) -> bool {
        admits(&self.wckeys, wckey)
    }

    pub fn admits_qos(&self, qos: &Qos) -> bool {
        admits(&self.qos, &qos.name)
            && admits(&self.ids, &qos.id)
            && admits(&self.descriptions, &qos.description.to_lowercase())
            && admits(&self.preempt_modes, &qos.preempt_mode)
    }

    pub fn admits_association(&self, tree: &Tree, association: &Arc<Association>) -> bool {
        let key = &association.key;
        let is_beneath = || tree.lineage(association).any(|it| self.accounts.contains(&it.key.account));
        let is_default = || {
            let user = key.user.as_ref().and_then(|name| tree.users.get(name));
            user.is_some_and(|user| user.default_account.as_ref() == Some(&key.account))
        };
        admits(&self.users, &key.user)
            && (admits(&self.accounts, &key.account) || (self.with_sub_accounts && is_beneath()))
            && admits(&self.partitions, &key.partition)
            && admits(&self.ids, &association.id)
            && admits_some(&self.parents, association.parent.as_ref().filter(|_| key.user.is_none()))
            && admits_some(&self.default_qos, association.default_qos.as_ref())
            && (self.qos.is_empty() || !self.qos.is_disjoint(&tree.granted_qos(association)))
            && (!self.only_defaults || is_default())
    }

    /// Whether it tells one association of an account or a user from another, their names aside.
    pub fn tests_associations(&self) -> bool {
        !(self.partitions.is_empty()
            && self.parents.is_empty()
            && self.ids.is_empty()
            && self.qos.is_empty()
            && self.default_qos.is_empty())
    }
}
