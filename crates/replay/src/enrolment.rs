//! The tree of accounts that a replay begins with. What the cluster file declares is then put over it.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::accounting::{
    Account, Actor, AdminLevel, Association, AssociationKey, Change, Declared, Qos, QosGrant, Serials, Tree,
    User,
};
use drover_model::{AccountName, ClusterConfig, DEFAULT_ACCOUNT, Item, QosName, Refusal, UserName};
use drover_slurm::messages;

use crate::{Site, Workload};

/// The records that `sacctmgr load` would make in a new cluster.
pub fn load(dump: &Change, config: &ClusterConfig) -> Result<Vec<Item>, String> {
    let actor = Actor { name: None, level: AdminLevel::Administrator };
    match Tree::default().draft(actor, config.settings.policy.tracked_tres(), dump) {
        Ok(draft) => {
            Ok(draft.tree.items(&BTreeSet::new()).chain([Item::Serials(draft.tree.serials)]).collect())
        }
        Err(objection) => {
            let cause = messages::advice(&Refusal::Accounts(Box::new(objection))).unwrap_or_default();
            Err(format!("it cannot take the accounts of --accounts: {cause}"))
        }
    }
}

impl Site {
    pub(crate) fn first_accounts(&self, workload: &Workload) -> Vec<Item> {
        let has_users =
            self.config.accounting.entries.iter().any(|it| matches!(it.record, Declared::Member { .. }));
        self.accounts
            .clone()
            .unwrap_or_else(|| if has_users { Vec::new() } else { enrol(workload, &self.config) })
    }
}

/// Whoever the workload names, with one share and no limits.
fn enrol(workload: &Workload, config: &ClusterConfig) -> Vec<Item> {
    let asks = || workload.entries.iter().flat_map(|entry| entry.components.iter().chain([&entry.ask]));
    let members =
        BTreeSet::from_iter(asks().map(|ask| (&ask.user, ask.account.as_deref().unwrap_or(DEFAULT_ACCOUNT))));
    let named = BTreeSet::from_iter(asks().filter_map(|ask| ask.qos.as_deref()));
    let of_partitions = config.partitions.iter().filter_map(|partition| partition.qos.clone());
    let (mut tree, mut items, root) = (Tree::default(), Vec::new(), AccountName::from(DEFAULT_ACCOUNT));
    let mut add = |tree: &mut Tree, item: Item| {
        tree.put(&item);
        items.push(item);
    };
    for name in named.into_iter().map(QosName::from).chain(of_partitions) {
        if !tree.qos.contains_key(&name) {
            let qos = Qos::new(tree.qos.len() as u32 + 1, name);
            add(&mut tree, Item::Qos(Arc::new(qos)));
        }
    }
    let mut top = Association::clone(&tree.associations[&AssociationKey::of_account(root.clone())]);
    top.qos = QosGrant::Exactly(tree.qos.keys().cloned().collect());
    add(&mut tree, Item::Association(Arc::new(top)));
    for (user, account) in members {
        let (user, account) = (UserName::from(user.as_str()), AccountName::from(account));
        if !tree.accounts.contains_key(&account) {
            let (description, organization, coordinators) = Default::default();
            let record = Account { description, organization, coordinators, ..Account::new(account.clone()) };
            add(&mut tree, Item::Account(Arc::new(record)));
        }
        if !tree.users.contains_key(&user) {
            let (level, wckeys, default_wckey) = Default::default();
            let record = User {
                name: user.clone(),
                level,
                default_account: Some(account.clone()),
                wckeys,
                default_wckey,
            };
            add(&mut tree, Item::User(Arc::new(record)));
        }
        let own = AssociationKey::of_account(account.clone());
        let member = AssociationKey { user: Some(user), ..own.clone() };
        for (key, parent) in [(own, &root), (member, &account)] {
            if !tree.associations.contains_key(&key) {
                let association =
                    Association::new(tree.associations.len() as u32 + 1, key, Some(parent.clone()));
                add(&mut tree, Item::Association(Arc::new(association)));
            }
        }
    }
    // What the cluster file declares comes next, and needs ids of its own.
    let (association, qos) = (tree.associations.len() as u32, tree.qos.len() as u32);
    items.push(Item::Serials(Serials { association, qos, wckey: 0 }));
    items
}
