//! Which lines a listing has, and in what order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::DEFAULT_ACCOUNT;
use drover_model::accounting::{Account, Association, AssociationKey, Qos, User};

use super::{Sheet, Switch};
use crate::sacctmgr::Entity;
use crate::sacctmgr::words::IsLogin;

/// The records that one line is about.
#[derive(Clone, Default)]
pub struct Row<'a> {
    pub account: Option<&'a Account>,
    pub user: Option<&'a User>,
    pub association: Option<&'a Arc<Association>>,
    /// How many of the associations directly above it are listed too.
    pub depth: usize,
    pub qos: Option<&'a Qos>,
    /// The number of a resource.
    pub tres: Option<u32>,
    pub wckey: Option<(&'a drover_model::UserName, &'a String, u32)>,
    /// Values by their columns' headers, which come before any record's.
    pub values: Vec<(&'static str, String)>,
}

fn admits<T: Ord>(wanted: &BTreeSet<T>, value: &T) -> bool {
    wanted.is_empty() || wanted.contains(value)
}

impl<'a> Sheet<'a> {
    pub fn rows(&self, is_login: IsLogin) -> Vec<Row<'a>> {
        let (tree, conditions) = (self.tree, &self.listing.conditions);
        let (which, is_here) = (&conditions.selection, conditions.admit_cluster(&self.cluster.config.name));
        // The records above the caller's own come as outlines, for what is inherited from them.
        let sight = &self.cluster.sight;
        let is_wanted = |it: &&Arc<Association>| {
            is_here && sight.sees_association(&it.key) && which.admits_association(tree, it)
        };
        match self.listing.entity {
            Entity::Account => {
                let accounts = tree
                    .accounts
                    .values()
                    .filter(|it| sight.sees_account(&it.name) && which.admits_account(it));
                let rows = accounts.flat_map(|account| {
                    let row = Row { account: Some(account), ..Row::default() };
                    self.with_associations(row, tree.associations_of(&account.name).filter(is_wanted))
                });
                rows.collect()
            }
            Entity::User => {
                let mut own = BTreeMap::<_, Vec<_>>::new();
                tree.associations
                    .values()
                    .filter(is_wanted)
                    .for_each(|it| own.entry(it.key.user.as_ref()).or_default().push(it));
                let holds_wckey = |user: &User| {
                    which.wckeys.is_empty() || user.wckeys.keys().any(|it| which.admits_wckey(it))
                };
                let users = tree.users.values().filter(|it| which.admits_user(it) && holds_wckey(it));
                let rows = users.flat_map(|user| {
                    let associations = own.remove(&Some(&user.name)).unwrap_or_default();
                    self.with_associations(
                        Row { user: Some(user), ..Row::default() },
                        associations.into_iter(),
                    )
                });
                rows.collect()
            }
            Entity::Tres => self.tres(),
            _ if !is_here => Vec::new(),
            Entity::Association => self.associations(),
            Entity::Cluster => vec![self.cluster_row()],
            Entity::Problem => self.problems(is_login),
            Entity::Qos => {
                let chosen = tree.qos_by_id().into_iter().filter(|it| which.admits_qos(it));
                chosen.map(|qos| Row { qos: Some(qos), ..Row::default() }).collect()
            }
            Entity::Wckey => self.wckeys(),
        }
    }

    /// A line for each association if they are asked for, or else the record alone.
    fn with_associations(
        &self,
        row: Row<'a>,
        all: impl Iterator<Item = &'a Arc<Association>>,
    ) -> Vec<Row<'a>> {
        let wanted = all.take_while(|_| self.listing.has(Switch::WithAssociations));
        let rows = Vec::from_iter(wanted.map(|it| Row { association: Some(it), ..row.clone() }));
        if rows.is_empty() { vec![row] } else { rows }
    }

    /// Each account, then its users, then the accounts beneath it.
    fn associations(&self) -> Vec<Row<'a>> {
        let (tree, mut depths, mut rows) = (self.tree, BTreeMap::new(), Vec::new());
        for account in tree.accounts_beneath([DEFAULT_ACCOUNT.into()]) {
            let all =
                tree.associations_of(&account).filter(|it| self.cluster.sight.sees_association(&it.key));
            for association in all.filter(|it| self.listing.conditions.selection.admits_association(tree, it))
            {
                let depth = association
                    .parent
                    .as_ref()
                    .and_then(|name| depths.get(name))
                    .map_or(0, |above| above + 1);
                if association.key.user.is_none() {
                    depths.insert(account.clone(), depth);
                }
                rows.push(Row { association: Some(association), depth, ..Row::default() });
            }
        }
        rows
    }

    fn cluster_row(&self) -> Row<'a> {
        use crate::display::{self, Tres};
        let total = self.nodes.iter().map(Tres::offered).fold(Tres::default(), |sum, node| Tres {
            cpus: sum.cpus + node.cpus,
            memory: sum.memory + node.memory,
            nodes: sum.nodes + 1,
            billing: sum.billing + node.billing,
            gpus: sum.gpus.saturating_add(node.gpus),
        });
        let values = vec![
            ("ControlHost", self.cluster.controller_host.clone()),
            // Commands reach the controller by a Unix socket, not a port.
            ("ControlPort", "0".into()),
            ("RPC", crate::sacctmgr::conditions::PROTOCOL.to_string()),
            ("ID", "0".into()),
            ("Flags", String::new()),
            ("FedState", "NA".into()),
            ("FedStateRaw", "0".into()),
            ("NodeCount", self.nodes.len().to_string()),
            ("TRES", total.alphabetical(display::memory)),
        ];
        Row { association: self.tree.own_association(&DEFAULT_ACCOUNT.into()), values, ..Row::default() }
    }

    fn tres(&self) -> Vec<Row<'a>> {
        let (conditions, mut rows) = (&self.listing.conditions, Vec::new());
        for (tres, id) in self.cluster.config.settings.policy.numbered_tres() {
            let text = tres.to_string();
            let (kind, name) = text.split_once('/').unwrap_or((&text, ""));
            if admits(&conditions.tres_types, &kind.into())
                && admits(&conditions.tres_names, &name.to_lowercase())
                && admits(&conditions.selection.ids, &id)
            {
                let values = vec![("Type", kind.into()), ("Name", name.into()), ("ID", id.to_string())];
                rows.push(Row { tres: Some(id), values, ..Row::default() });
            }
        }
        rows
    }

    fn wckeys(&self) -> Vec<Row<'a>> {
        let which = &self.listing.conditions.selection;
        let users = self.tree.users.values().filter(|it| which.admits_user(it));
        let all = users.flat_map(|user| user.wckeys.iter().map(|(wckey, id)| (wckey, &user.name, id)));
        let chosen = BTreeSet::from_iter(
            all.filter(|(wckey, _, id)| which.admits_wckey(wckey) && admits(&which.ids, id)),
        );
        let row = |(wckey, user, id): (&'a String, &'a drover_model::UserName, &u32)| {
            let values = vec![
                ("WCKey", wckey.clone()),
                ("Name", wckey.clone()),
                ("Cluster", self.cluster.config.name.clone()),
                ("User", user.to_string()),
                ("ID", id.to_string()),
            ];
            Row { wckey: Some((user, wckey, *id)), values, ..Row::default() }
        };
        chosen.into_iter().map(row).collect()
    }

    fn problems(&self, is_login: IsLogin) -> Vec<Row<'a>> {
        let (tree, which) = (self.tree, &self.listing.conditions.selection);
        let parents = BTreeSet::from_iter(tree.associations.values().filter_map(|it| it.parent.as_ref()));
        let members = BTreeSet::from_iter(tree.associations.keys().filter_map(|key| key.user.as_ref()));
        let empty =
            tree.accounts.values().filter(|it| which.admits_account(it) && !parents.contains(&it.name));
        let sight = &self.cluster.sight;
        let empty = empty.filter(|it| {
            sight.sees_account(&it.name)
                && sight.sees_association(&AssociationKey::of_account(it.name.clone()))
        });
        let of_accounts = empty.map(|account| {
            let (name, cluster) = (account.name.to_string(), self.cluster.config.name.clone());
            vec![("Cluster", cluster), ("Account", name), ("Problem", "Account has no users".into())]
        });
        let of_users = tree.users.values().filter(|it| which.admits_user(it)).filter_map(|user| {
            let problem = match (is_login(user.name.as_str()), members.contains(&user.name)) {
                (false, _) => "User does not have a uid",
                (true, false) => "User has no Associations",
                (true, true) => return None,
            };
            Some(vec![("User", user.name.to_string()), ("Problem", problem.into())])
        });
        of_accounts.chain(of_users).map(|values| Row { values, ..Row::default() }).collect()
    }
}
