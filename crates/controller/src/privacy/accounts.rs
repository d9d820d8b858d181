//! The accounting records that a caller may see.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::accounting::{Account, Association};
use drover_model::{AccountName, DEFAULT_ACCOUNT, Item, Private, Sight};

/// Above each association that is seen, the hidden ones come as outlines, with only what it may inherit.
pub fn accounts(sight: &Sight, records: Vec<Item>) -> Vec<Item> {
    if !sight.hides(Private::Accounts) && !sight.hides(Private::Users) {
        return records;
    }
    let needed = above_those_seen(sight, &records);
    records.into_iter().filter_map(|record| screened(sight, &needed, record)).collect()
}

fn above_those_seen(sight: &Sight, records: &[Item]) -> BTreeSet<AccountName> {
    let associations = records.iter().filter_map(|record| {
        let record = if let Item::Deleted(deleted) = record { &**deleted } else { record };
        if let Item::Association(association) = record { Some(association) } else { None }
    });
    let parents = associations.clone().filter(|it| it.key.user.is_none());
    let parents = BTreeMap::from_iter(parents.map(|it| (&it.key.account, it.parent.as_ref())));
    let mut needed = BTreeSet::from([AccountName::from(DEFAULT_ACCOUNT)]);
    for seen in associations.filter(|it| sight.sees_association(&it.key)) {
        let mut next = Some(&seen.key.account);
        while let Some(name) = next.filter(|name| needed.insert(AccountName::clone(name))) {
            next = parents.get(name).copied().flatten();
        }
    }
    needed
}

fn screened(sight: &Sight, needed: &BTreeSet<AccountName>, record: Item) -> Option<Item> {
    match record {
        Item::Deleted(record) => screened(sight, needed, *record).map(Box::new).map(Item::Deleted),
        Item::Account(mut account) if sight.sees_account(&account.name) => {
            Arc::make_mut(&mut account).coordinators.retain(|name| sight.sees_user(name));
            Some(Item::Account(account))
        }
        Item::Account(account) if needed.contains(&account.name) => {
            let (description, organization, coordinators, users_coordinate) = Default::default();
            let name = account.name.clone();
            Some(Item::Account(Arc::new(Account {
                name,
                description,
                organization,
                coordinators,
                users_coordinate,
            })))
        }
        Item::Association(ref it) if sight.sees_association(&it.key) => Some(record),
        Item::Association(it) if it.key.user.is_none() && needed.contains(&it.key.account) => {
            let Association { id, key, parent, priority, each, per_job, qos, default_qos, .. } =
                Arc::unwrap_or_clone(it);
            let outline = Association {
                priority,
                each,
                per_job,
                qos,
                default_qos,
                ..Association::new(id, key, parent)
            };
            Some(Item::Association(Arc::new(outline)))
        }
        Item::User(ref user) if sight.sees_user(&user.name) => Some(record),
        Item::Qos(_) => Some(record),
        _ => None,
    }
}
