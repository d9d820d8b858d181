//! What is asked for, and the records that an answer is made from.

use std::collections::BTreeSet;
use std::rc::Rc;

use drover_model::accounting::{AssociationKey, Tree};
use drover_model::{ClusterView, Private, QosName, Refusal, UserName};
use drover_slurm::sacctmgr::{self, Entity, Listing, Records, Sheet, Switch};
use drover_wire::users::is_login;

use super::usage::{Usage, UsageWanted};
use crate::slurmdb::tres::TresIds;
use crate::{Call, Fault};

/// A listing of `sacctmgr`'s, with what only the API can ask for.
pub struct Wanted {
    pub(super) listing: Listing,
    pub(super) extras: Extras,
}

#[derive(Default)]
pub(super) struct Extras {
    pub with_wckeys: bool,
    pub without_defaults: bool,
    /// Leave out the accounts' own associations.
    pub only_users: bool,
    pub usage: UsageWanted,
}

impl From<Listing> for Wanted {
    fn from(listing: Listing) -> Self {
        let extras = Extras { with_wckeys: listing.has(Switch::WithAssociations), ..Extras::default() };
        Self { listing, extras }
    }
}

/// Every record of an answer shares one.
pub(super) struct Book {
    pub listing: Listing,
    pub extras: Extras,
    pub cluster: Rc<ClusterView>,
    pub tree: Tree,
    pub deleted: Tree,
    pub tres: TresIds,
    pub usage: Usage,
}

impl Book {
    pub fn fetch(call: &mut Call, wanted: Wanted) -> Result<Rc<Self>, Fault> {
        if wanted.listing.entity == Entity::Account && !call.cluster()?.sight.sees_some_account() {
            return Err(Refusal::Private(Private::Accounts).into());
        }
        let records = records(call, wanted.listing.users())?;
        Self::of(call, wanted, &records)
    }

    pub fn of(call: &mut Call, wanted: Wanted, records: &Records) -> Result<Rc<Self>, Fault> {
        let (Wanted { mut listing, extras }, cluster) = (wanted, call.cluster()?);
        let (tree, which) = (listing.tree(records), &mut listing.conditions.selection);
        for names in [&mut which.qos, &mut which.default_qos] {
            *names = names.iter().map(|name| qos_named(&tree, name)).collect();
        }
        let (tres, usage) = (TresIds::of(&cluster.config), extras.usage.fetch(call, &tree)?);
        Ok(Rc::new(Self { listing, extras, cluster, tree, deleted: records.deleted.clone(), tres, usage }))
    }

    pub fn sheet(&self) -> Sheet<'_> {
        self.listing.sheet(&self.cluster, &self.tree, &self.deleted)
    }

    pub fn cluster_name(&self) -> &str {
        &self.cluster.config.name
    }

    /// Slurm says so of every account's own association too, the root's aside.
    pub fn is_default(&self, key: &AssociationKey) -> bool {
        let Some(name) = &key.user else { return !Tree::is_permanent(key) };
        self.tree.users.get(name).is_some_and(|user| user.default_account.as_ref() == Some(&key.account))
    }
}

/// With those of these users only, if any is named.
pub(super) fn records(call: &mut Call, users: BTreeSet<UserName>) -> Result<Records, Fault> {
    Ok(call.client.accounts(users)?.into_iter().collect())
}

/// A number that is the name of no QOS stands for the one with that id.
pub(super) fn qos_named(tree: &Tree, name: &QosName) -> QosName {
    let id = name.as_str().parse::<u32>().ok().filter(|_| !tree.qos.contains_key(name));
    id.and_then(|id| tree.qos.values().find(|qos| qos.id == id)).map_or(name, |qos| &qos.name).clone()
}

/// As the tree spells it, or else as `sacctmgr` would.
pub(super) fn user_named(tree: &Tree, name: &str) -> UserName {
    let given = UserName::from(name);
    if tree.users.contains_key(&given) { given } else { sacctmgr::user_name(name, &is_login) }
}
