//! `sshare`: each association's shares, beside what it has used.

mod fields;
mod options;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use drover_model::{ClusterConfig, ShareView};
pub use fields::FIELDS;
use fields::{Field, Row};
pub use options::{Action, Caller, OPTIONS};

use crate::Failure;
use crate::listing::{Frame, Sink};
use crate::table::{Column, Style};

const COMMAND: &str = "sshare";

/// A listing that a command line asked for.
#[derive(Debug)]
pub struct Sshare {
    pub frame: Frame,
    /// Here and in `accounts`, `None` is all.
    users: Option<Vec<String>>,
    accounts: Option<Vec<String>>,
    only_users: bool,
    with_partition: bool,
    /// Empty for the default, which depends on the cluster's settings.
    columns: Vec<(&'static Field, Column)>,
    style: Style,
}

fn is_among(name: &str, wanted: &Option<Vec<String>>) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)))
}

impl Sshare {
    /// What `--verbose` says on stderr.
    pub fn remarks(&self) -> String {
        let list = |what: &str, names: &Option<Vec<String>>| {
            let names = names.as_ref().map_or("all".into(), |names| names.join("\n\t: "));
            format!("{what} requested:\n\t: {names}\n")
        };
        if self.frame.verbose {
            list("Users", &self.users) + &list("Accounts", &self.accounts)
        } else {
            String::new()
        }
    }

    /// `shares` are in the order of the tree.
    pub fn write(&self, shares: &[ShareView], config: &ClusterConfig, sink: Sink) -> Result<(), Failure> {
        let uses_fair_tree = config.settings.priority.uses_fair_tree();
        let columns = match self.columns.is_empty() {
            true => fields::defaults(self.frame.long, self.with_partition, uses_fair_tree),
            false => self.columns.clone(),
        };
        let mut out = String::new();
        if self.frame.clusters.is_some() {
            out += &format!("CLUSTER: {}\n", config.name);
        }
        self.style.write_header(columns.iter().map(|(_, column)| *column), &mut out);
        let tracked = Vec::from_iter(config.settings.policy.tracked_tres());
        // A line is set in beneath its parent only if that is listed too.
        let mut depths = BTreeMap::new();
        for share in shares.iter().filter(|share| self.admits(share)) {
            let (key, parent) = (&share.association.key, share.association.parent.as_ref());
            let depth = parent.and_then(|parent| depths.get(parent)).map_or(0, |depth| depth + 1);
            if key.user.is_none() {
                depths.insert(&key.account, depth);
            }
            let row = Row { share, depth, cluster: &config.name, tracked: &tracked, uses_fair_tree };
            self.style.write_row(
                columns.iter().map(|(field, column)| (*column, field.cell(&row, column, &self.style))),
                &mut out,
            );
        }
        sink(&out)
    }

    pub fn admits(&self, share: &ShareView) -> bool {
        let key = &share.association.key;
        is_among(key.account.as_str(), &self.accounts)
            && key.user.as_ref().map_or(!self.only_users, |user| is_among(user.as_str(), &self.users))
    }
}
