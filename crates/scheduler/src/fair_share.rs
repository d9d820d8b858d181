//! Weighs what each association has used against its shares: by Fair Tree, or by the classic formulas.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::accounting::{Association, AssociationKey, Shares, Tree};
use drover_model::{AccountName, Consumption, PriorityFlag, PrioritySettings, Real, ShareView};

/// An association's place among those that it competes with. Accounts that stand as their parents do are
/// left out of that tree, so their children compete a level higher.
#[derive(Default)]
struct Link {
    parent: usize,
    children: Vec<usize>,
    children_shares: f64,
    /// Of those that have shares of their own.
    children_usage: f64,
}

/// Every association, each account before its users, and those before its sub-accounts.
pub fn fair_shares(
    tree: &Tree,
    usage: impl Fn(&AssociationKey) -> Arc<Consumption>,
    settings: &PrioritySettings,
) -> Vec<ShareView> {
    let (mut rows, links) = lay_out(tree, usage);
    let Some(root) = rows.first_mut() else { return rows };
    let total = root.used.raw.0;
    root.effective_usage = 1.0.into();
    rows.iter_mut().for_each(|row| row.normal_usage = ratio(row.used.raw.0, total).into());
    if settings.uses_fair_tree() {
        weigh_siblings(&mut rows, &links);
        rank_users(&mut rows, &links);
    } else {
        weigh_classically(&mut rows, &links, settings);
    }
    rows
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// `None` if it stands as its parent does.
fn own_shares(association: &Association) -> Option<f64> {
    match association.shares {
        Shares::Count(count) => Some(count.into()),
        Shares::Parent => None,
    }
}

fn is_user(row: &ShareView) -> bool {
    row.association.key.user.is_some()
}

fn lay_out(tree: &Tree, usage: impl Fn(&AssociationKey) -> Arc<Consumption>) -> (Vec<ShareView>, Vec<Link>) {
    let mut beneath: BTreeMap<Option<&AccountName>, Vec<&Arc<Association>>> = BTreeMap::new();
    tree.associations.values().for_each(|it| beneath.entry(it.parent.as_ref()).or_default().push(it));
    let (mut rows, mut links) = (Vec::new(), Vec::<Link>::new());
    let mut to_visit = Vec::from_iter(beneath.remove(&None).into_iter().flatten().map(|root| (root, 0)));
    while let Some((association, parent)) = to_visit.pop() {
        let (index, shares) = (rows.len(), own_shares(association));
        let competes = shares.is_some() || association.key.user.is_some();
        let used = usage(&association.key);
        links.push(Link { parent, ..Link::default() });
        if index > 0 && competes {
            links[parent].children.push(index);
            links[parent].children_shares += shares.unwrap_or(0.0);
            links[parent].children_usage += shares.map_or(0.0, |_| used.raw.0);
        }
        if association.key.user.is_none() {
            let mut children = beneath.remove(&Some(&association.key.account)).unwrap_or_default();
            children.sort_by_key(|child| child.key.user.is_none());
            to_visit.extend(
                children.into_iter().rev().map(|child| (child, if competes { index } else { parent })),
            );
        }
        rows.push(ShareView {
            association: association.clone(),
            normal_shares: Real::default(),
            normal_usage: Real::default(),
            effective_usage: Real::default(),
            fair_share: None,
            level: None,
            used,
            run_minutes: Default::default(),
        });
    }
    (rows, links)
}

fn weigh_siblings(rows: &mut [ShareView], links: &[Link]) {
    for index in 1..rows.len() {
        let parent = links[index].parent;
        let usage = ratio(rows[index].used.raw.0, rows[parent].used.raw.0);
        let own = own_shares(&rows[index].association).map(|own| ratio(own, links[parent].children_shares));
        rows[index].effective_usage = usage.into();
        rows[index].normal_shares = own.map_or(rows[parent].normal_shares, Real::from);
        rows[index].level = own.map(|shares| if shares > 0.0 { shares / usage } else { 0.0 }.into());
    }
}

/// Walks the tree with the least served sibling first, and gives users their factors in that order.
fn rank_users(rows: &mut [ShareView], links: &[Link]) {
    // A user who stands as its account does comes first in it. Levels that differ only by rounding tie.
    let level = |row: &ShareView| (row.level.map_or(f64::INFINITY, |it| it.0).to_bits() + 0x800) >> 12;
    let users = rows.iter().filter(|row| is_user(row)).count();
    let (mut unranked, mut rank) = (users, users);
    // Each is a user, or accounts that tie, with whether it ties with what came before.
    let mut to_visit = vec![(vec![0], false)];
    while let Some((group, is_tied)) = to_visit.pop() {
        rank = if is_tied { rank } else { unranked };
        if is_user(&rows[group[0]]) {
            rows[group[0]].fair_share = Some((rank as f64 / users as f64).into());
            unranked -= 1;
            continue;
        }
        let mut children = Vec::from_iter(group.iter().flat_map(|&it| links[it].children.iter().copied()));
        children.sort_by_key(|&child| (Reverse(level(&rows[child])), !is_user(&rows[child])));
        let groups = children.chunk_by(|&a, &b| !is_user(&rows[a]) && level(&rows[a]) == level(&rows[b]));
        let mut previous = None;
        let groups = Vec::from_iter(groups.map(|group| {
            let own = level(&rows[group[0]]);
            (group.to_vec(), previous.replace(own).map_or(is_tied, |previous| previous == own))
        }));
        to_visit.extend(groups.into_iter().rev());
    }
}

fn weigh_classically(rows: &mut [ShareView], links: &[Link], settings: &PrioritySettings) {
    rows[0].normal_shares = 1.0.into();
    for index in 1..rows.len() {
        let (parent, own) = (&rows[links[index].parent], rows[index].normal_usage.0);
        let (shares, usage) = match own_shares(&rows[index].association) {
            None => (parent.normal_shares.0, parent.effective_usage.0),
            Some(count) => {
                let part = ratio(count, links[links[index].parent].children_shares);
                let shares = parent.normal_shares.0 * part;
                let usage = if links[index].parent == 0 || shares == 0.0 {
                    own
                } else if settings.has(PriorityFlag::DepthOblivious) {
                    let among_siblings =
                        ratio(rows[index].used.raw.0, links[links[index].parent].children_usage);
                    shares * usage_ratio(parent, among_siblings / part)
                } else {
                    own + (parent.effective_usage.0 - own) * part
                };
                (shares, usage)
            }
        };
        (rows[index].normal_shares, rows[index].effective_usage) = (shares.into(), usage.into());
    }
    for row in rows {
        let (shares, dampening) = (row.normal_shares.0, f64::from(settings.dampening.max(1)));
        let factor = if shares > 0.0 { (-row.effective_usage.0 / shares / dampening).exp2() } else { 0.0 };
        row.fair_share = Some(factor.into());
    }
}

/// The parent's ratio of usage to shares, moved by the child's among its siblings. The further off the
/// parent is, the less a child that is off the other way can make up for it.
fn usage_ratio(parent: &ShareView, local: f64) -> f64 {
    let above = ratio(parent.effective_usage.0, parent.normal_shares.0);
    if above == 0.0 || local == 0.0 {
        return 0.0;
    }
    let is_opposed = above.ln() * local.ln() < 0.0;
    above * local.powf(if is_opposed { 1.0 / (1.0 + (5.0 * above.ln()).powi(2)) } else { 1.0 })
}

#[cfg(test)]
mod tests;
