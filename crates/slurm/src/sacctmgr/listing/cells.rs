//! What each column shows of a record. One that does not apply is blank, which for a limit means none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::accounting::{Account, Association, Qos, QosGrant, Tree, TresLimit, User};
use drover_model::{Real, Tres, TresCounts, UserName};

use super::rows::Row;
use super::{Sheet, Switch};
use crate::display::{self, comma_list};
use crate::sacctmgr::limits::{self, Slot};
use crate::sacctmgr::spelling;
use crate::table::Cell;

fn or_blank(value: Option<impl ToString>) -> Cell {
    value.map_or(Cell::BLANK, Cell::text)
}

fn number(value: Option<impl ToString>) -> Cell {
    value.map_or(Cell::BLANK, Cell::whole)
}

/// Where several of `sources` limit one resource, the first holds.
fn tres_cell<'a>(slot: &Slot, sources: impl Iterator<Item = &'a TresCounts>) -> Cell {
    let mut counts = BTreeMap::<&Tres, u64>::new();
    sources.flat_map(|it| &it.0).for_each(|(tres, count)| _ = counts.entry(tres).or_insert(*count));
    match slot {
        Slot::One(_, tres) => number(counts.get(tres)),
        _ => Cell::Text(limits::tres_text(counts.into_iter().map(|(tres, count)| (tres, Some(count))))),
    }
}

/// Those of the account itself, and not of one above it.
pub fn coordinators<'a>(tree: &'a Tree, account: &'a Account) -> impl Iterator<Item = &'a UserName> {
    let members = tree.associations_of(&account.name).take_while(|_| account.users_coordinate);
    account.coordinators.iter().chain(members.filter_map(|it| it.key.user.as_ref()))
}

fn flags(users_coordinate: bool, is_deleted: bool) -> Cell {
    let set = [(is_deleted, "Deleted"), (users_coordinate, "UsersAreCoords")];
    let names = comma_list(set.into_iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name));
    Cell::Text(if names.is_empty() { "None".into() } else { names })
}

impl Sheet<'_> {
    pub(super) fn cell(&self, row: &Row, header: &str) -> Cell {
        let given = row.values.iter().find(|(its, _)| *its == header).map(|(_, value)| Cell::text(value));
        given
            .or_else(|| self.of_account(row.account?, header))
            .or_else(|| self.of_user(row.user?, header))
            .or_else(|| self.of_association(row.association?, row.depth, header))
            .or_else(|| self.of_qos(row.qos?, header))
            .unwrap_or(Cell::BLANK)
    }

    fn of_account(&self, account: &Account, header: &str) -> Option<Cell> {
        let tree = self.tree;
        Some(match header {
            "Account" | "Name" => Cell::text(&account.name),
            "Descr" => Cell::text(&account.description),
            "Org" => Cell::text(&account.organization),
            "Flags" => flags(account.users_coordinate, self.deleted.accounts.contains_key(&account.name)),
            "Coord Accounts" if self.listing.has(Switch::WithCoordinators) => {
                let lineage = tree.lineage(tree.own_association(&account.name)?);
                let above = lineage.filter_map(|it| tree.accounts.get(&it.key.account));
                Cell::Text(comma_list(BTreeSet::from_iter(above.flat_map(|it| coordinators(tree, it)))))
            }
            _ => return None,
        })
    }

    fn of_user(&self, user: &User, header: &str) -> Option<Cell> {
        Some(match header {
            "User" | "Name" => Cell::text(&user.name),
            "Def Acct" if self.deleted.users.contains_key(&user.name) => Cell::BLANK,
            "Def Acct" => or_blank(user.default_account.as_ref()),
            "Def WCKey" => or_blank(user.default_wckey.as_ref()),
            "Admin" => Cell::text(spelling::admin_level(user.level)),
            "Coord Accounts" if self.listing.has(Switch::WithCoordinators) => {
                let coordinated = self.coordinated.get_or_init(|| {
                    let mut all = BTreeMap::<_, Vec<_>>::new();
                    for account in self.tree.accounts.values() {
                        coordinators(self.tree, account)
                            .for_each(|user| all.entry(user).or_default().push(account.name.clone()));
                    }
                    all
                });
                let all = self.tree.accounts_beneath(coordinated.get(&user.name)?.clone());
                Cell::Text(comma_list(BTreeSet::from_iter(all)))
            }
            _ => return None,
        })
    }

    /// The association, and those above it whose values it is shown with.
    fn sources<'b>(
        &'b self,
        association: &'b Arc<Association>,
        is_inherited: bool,
    ) -> Vec<&'b Arc<Association>> {
        let is_alone = self.listing.has(Switch::WithoutInherited) || self.listing.has(Switch::WithoutParent);
        if is_inherited && !is_alone { self.tree.lineage(association).collect() } else { vec![association] }
    }

    fn of_association(&self, association: &Arc<Association>, depth: usize, header: &str) -> Option<Cell> {
        let (tree, key) = (self.tree, &association.key);
        let sources = |is_inherited| self.sources(association, is_inherited).into_iter();
        let tres = |slot: &Slot, kind: TresLimit| {
            tres_cell(slot, sources(kind.is_inherited()).filter_map(|it| it.tres_limit(kind)))
        };
        Some(match header {
            "Cluster" => Cell::text(&self.cluster.config.name),
            "Account" if self.listing.has(Switch::Tree) => {
                Cell::Text(" ".repeat(depth) + key.account.as_str())
            }
            "Account" => Cell::text(&key.account),
            "User" => or_blank(key.user.as_ref()),
            "Partition" => or_blank(key.partition.as_ref()),
            "ID" => Cell::whole(association.id),
            "ParentID" => Cell::whole(tree.lineage(association).nth(1).map_or(0, |parent| parent.id)),
            "ParentName" if key.user.is_some() || self.listing.has(Switch::WithoutParent) => Cell::BLANK,
            "ParentName" => or_blank(association.parent.as_ref()),
            "Lineage" => Cell::Text(self.lineage(association)),
            "Flags" => {
                let account = tree.accounts.get(&key.account).filter(|_| key.user.is_none());
                flags(
                    account.is_some_and(|it| it.users_coordinate),
                    self.deleted.associations.contains_key(key),
                )
            }
            "Comment" => or_blank(association.comment.as_ref()),
            "Share" => Cell::Whole(spelling::shares(association.shares)),
            "Priority" => number(sources(true).find_map(|it| it.priority)),
            "Def QOS" => or_blank(sources(true).find_map(|it| it.default_qos.as_ref())),
            "QOS" => Cell::Text(comma_list(self.qos_entries(association))),
            "QOS_RAW" => {
                let ids = self.qos_entries(association).into_iter().filter_map(|entry| {
                    let name = entry.trim_start_matches(['+', '-']);
                    Some((
                        tree.qos.get(&drover_model::QosName::from(name))?.id,
                        entry[..entry.len() - name.len()].to_owned(),
                    ))
                });
                Cell::Text(comma_list(
                    BTreeSet::from_iter(ids).iter().map(|(id, sign)| format!("{sign}{id}")),
                ))
            }
            _ => match limits::slot(header)? {
                &Slot::Count(kind) => {
                    let count = sources(kind.is_inherited()).find_map(|it| it.count_limit(kind));
                    number(count.map(|count| limits::count_text(kind, count)))
                }
                slot @ (Slot::Tres(kind) | Slot::One(kind, _)) => tres(slot, *kind),
            },
        })
    }

    /// Such as `/physics/0-ann/gpu/`.
    pub fn lineage(&self, association: &Arc<Association>) -> String {
        let parts = self.tree.lineage(association).filter(|it| it.parent.is_some()).map(|it| {
            match (&it.key.user, &it.key.partition) {
                (None, _) => format!("{}/", it.key.account),
                (Some(user), None) => format!("0-{user}/"),
                (Some(user), Some(partition)) => format!("0-{user}/{partition}/"),
            }
        });
        format!("/{}", parts.fold(String::new(), |below, part| part + &below))
    }

    pub fn qos_entries(&self, association: &Arc<Association>) -> BTreeSet<String> {
        let (mut entries, is_raw) = (BTreeSet::new(), self.listing.has(Switch::WithRawQos));
        for source in self.sources(association, true).into_iter().rev() {
            match &source.qos {
                QosGrant::Exactly(names) => entries = names.iter().map(ToString::to_string).collect(),
                QosGrant::Inherited { added, removed } if is_raw => {
                    entries.extend(spelling::signed(added, removed))
                }
                QosGrant::Inherited { added, removed } => {
                    entries.extend(added.iter().map(ToString::to_string));
                    removed.iter().for_each(|name| _ = entries.remove(name.as_str()));
                }
            }
        }
        entries
    }

    fn of_qos(&self, qos: &Qos, header: &str) -> Option<Cell> {
        let factor = |factor: Option<Real>| number(factor.map(|it| format!("{:.6}", it.0)));
        Some(match header {
            "Name" => Cell::text(&qos.name),
            "ID" => Cell::whole(qos.id),
            "Descr" => Cell::text(&qos.description),
            "Priority" => Cell::whole(qos.priority),
            "Flags" if self.deleted.qos.contains_key(&qos.name) => Cell::text("Deleted"),
            "Flags" => Cell::Text(spelling::qos_flags(&qos.flags)),
            "GraceTime" => Cell::Whole(display::padded_duration(qos.grace_time)),
            "Preempt" => Cell::Text(comma_list(&qos.preempts)),
            "PreemptExemptTime" => number(qos.preempt_exempt_time.map(display::padded_duration)),
            "PreemptMode" => Cell::Text(spelling::preempt_mode(qos.preempt_mode, qos.preempts_within)),
            "UsageFactor" => factor(Some(qos.usage_factor)),
            "LimitFactor" => factor(qos.limit_factor),
            "UsageThres" => factor(qos.usage_threshold),
            _ => match limits::slot(header)? {
                &Slot::Count(kind) => {
                    number(qos.count_limit(kind).map(|count| limits::count_text(kind, count)))
                }
                slot @ (Slot::Tres(kind) | Slot::One(kind, _)) => {
                    tres_cell(slot, qos.tres_limit(*kind).into_iter())
                }
            },
        })
    }
}
