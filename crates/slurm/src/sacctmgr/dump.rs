//! `sacctmgr dump`: the associations as a file that `load` reads, Slurm's or Drover's.

use std::collections::BTreeMap;

use drover_model::accounting::{AdminLevel, Association, QosGrant, Shares, Tree};
use drover_model::{AccountName, DEFAULT_ACCOUNT, UserName};

use super::limits::{self, Slot};
use super::settings::{PARENT_SHARES, unknown_option};
use super::words::Assignment;
use super::{fields, spelling};
use crate::Failure;
use crate::display::{comma_list, or_blank};

pub const PREFACE: &str = "\
# The accounts and users of one cluster, for `sacctmgr load`. Each line is
#   TITLE - 'name':Key=value:Key=value
# The Cluster line comes first, and sets what every association inherits.
# A Parent line names the account that the Account and User lines after it lie
# beneath. That is root, or an account from an earlier line.
";

/// In the order that Slurm writes them.
const LIMITS: [&str; 15] = [
    "GrpTRESMins",
    "GrpTRESRunMins",
    "GrpTRES",
    "GrpJobs",
    "GrpJobsAccrue",
    "GrpSubmitJobs",
    "GrpWall",
    "MaxTRESMinsPerJob",
    "MaxTRESPerJob",
    "MaxTRESPerNode",
    "MaxJobs",
    "MaxJobsAccrue",
    "MaxSubmitJobs",
    "MaxWallDurationPerJob",
    "MinPrioThresh",
];

#[derive(Debug)]
pub struct Dump {
    cluster: String,
    pub file: Option<String>,
}

impl Dump {
    pub(super) fn parse(words: &[String]) -> Result<Self, Failure> {
        let (mut cluster, mut file) = (None, None);
        for word in words {
            match Assignment::parse(word) {
                None if cluster.is_none() => cluster = Some(word.clone()),
                Some(it) if it.is("Cluster", 1) => cluster = Some(it.value.into()),
                Some(it) if it.is("File", 1) => file = Some(it.value.into()),
                _ => return Err(unknown_option(word)),
            }
        }
        Ok(Self { cluster: cluster.ok_or_else(|| Failure::new(1, " We need a cluster to dump."))?, file })
    }

    /// The lines that follow the preface.
    pub fn lines(&self, cluster: &str, tree: &Tree) -> Result<Vec<String>, Failure> {
        if !self.cluster.eq_ignore_ascii_case(cluster) {
            return Err(Failure::new(1, format_args!(" Cluster {} doesn't exist.", self.cluster)));
        }
        let root = tree.own_association(&DEFAULT_ACCOUNT.into());
        let mut lines = Vec::from_iter(root.map(|root| line("Cluster", cluster, Vec::new(), root)));
        let (children, mut coordinated) = (tree.children(), Coordinated::new());
        for account in tree.accounts.values() {
            account
                .coordinators
                .iter()
                .for_each(|user| coordinated.entry(user).or_default().push(&account.name));
        }
        for name in tree.accounts_beneath([DEFAULT_ACCOUNT.into()]) {
            let users = tree.associations_of(&name).filter_map(|it| user_line(tree, &coordinated, it));
            let accounts = children.get(&name).into_iter().flatten().filter_map(|child| {
                let account = tree.accounts.get(*child)?;
                let texts = vec![
                    ("Description", account.description.clone()),
                    ("Organization", account.organization.clone()),
                    ("Flags", if account.users_coordinate { "UsersAreCoords" } else { "" }.into()),
                ];
                Some(line("Account", child.as_str(), texts, tree.own_association(child)?))
            });
            let beneath = Vec::from_iter(users.chain(accounts));
            lines.extend((!beneath.is_empty()).then(|| format!("Parent - {}", quoted(name.as_str()))));
            lines.extend(beneath);
        }
        Ok(lines)
    }
}

/// Where text has quotes of both kinds, the kind round it is doubled.
fn quoted(text: &str) -> String {
    match text.contains('\'') && !text.contains('"') {
        true => format!("\"{text}\""),
        false => format!("'{}'", text.replace('\'', "''")),
    }
}

/// The accounts that name each user as a coordinator.
type Coordinated<'a> = BTreeMap<&'a UserName, Vec<&'a AccountName>>;

fn user_line(tree: &Tree, coordinated: &Coordinated, association: &Association) -> Option<String> {
    let user = tree.users.get(association.key.user.as_ref()?)?;
    let texts = vec![
        ("Partition", or_blank(association.key.partition.as_ref())),
        ("DefaultAccount", or_blank(user.default_account.as_ref())),
        ("DefaultWCKey", or_blank(user.default_wckey.as_ref())),
        ("AdminLevel", or_blank((user.level != AdminLevel::None).then(|| spelling::admin_level(user.level)))),
        ("Coordinator", comma_list(coordinated.get(&user.name).into_iter().flatten())),
        ("WCKeys", comma_list(user.wckeys.keys())),
    ];
    Some(line("User", user.name.as_str(), texts, association))
}

/// A value that is empty is left out.
fn line(title: &str, name: &str, mut texts: Vec<(&str, String)>, association: &Association) -> String {
    texts.push(("Comment", or_blank(association.comment.as_ref())));
    texts.push(("DefaultQOS", or_blank(association.default_qos.as_ref())));
    let shares = match association.shares {
        Shares::Count(count) => count,
        Shares::Parent => PARENT_SHARES,
    };
    let limit = |key: &'static str| match limits::slot(fields::column(key)?.header)? {
        &Slot::Count(kind) => Some((key, or_blank(association.count_limit(kind)))),
        Slot::Tres(kind) | Slot::One(kind, _) => {
            let counts = association.tres_limit(*kind)?.0.iter().map(|(tres, count)| (tres, Some(*count)));
            Some((key, limits::tres_text(counts)))
        }
    };
    let qos = match &association.qos {
        QosGrant::Exactly(names) => comma_list(names),
        QosGrant::Inherited { added, removed } => comma_list(spelling::signed(added, removed)),
    };
    let quote = |(key, text): (_, String)| (key, if text.is_empty() { text } else { quoted(&text) });
    let values = texts
        .into_iter()
        .map(quote)
        .chain([("Fairshare", shares.to_string())])
        .chain(LIMITS.into_iter().filter_map(limit))
        .chain([("Priority", or_blank(association.priority)), quote(("QOS", qos))]);
    let values = values.filter(|(_, value)| !value.is_empty()).map(|(key, value)| format!(":{key}={value}"));
    format!("{title} - {}{}", quoted(name), String::from_iter(values))
}
