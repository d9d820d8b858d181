//! Who may use the cluster, and how much: the tree of accounts and users, and the qualities of service.

mod change;
mod draft;
mod qos;
mod selection;
mod setting;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::change::*;
pub use self::draft::Draft;
pub use self::qos::*;
pub use self::selection::*;
pub use self::setting::*;
pub use self::tree::*;
use crate::{AccountName, PartitionName, QosName, TresCounts, UserName, is_default};

pub const ROOT_USER: &str = "root";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub name: AccountName,
    pub description: String,
    pub organization: String,
    /// They also coordinate every account beneath it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub coordinators: BTreeSet<UserName>,
    /// So does each of its users.
    #[serde(default, skip_serializing_if = "is_default")]
    pub users_coordinate: bool,
}

impl Account {
    pub fn new(name: AccountName) -> Self {
        let (description, organization) = (name.to_string(), name.to_string());
        Self { name, description, organization, coordinators: BTreeSet::new(), users_coordinate: false }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: UserName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: AdminLevel,
    pub default_account: Option<AccountName>,
    /// Each with its id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wckeys: BTreeMap<String, u32>,
    pub default_wckey: Option<String>,
}

impl User {
    pub fn new(name: UserName) -> Self {
        Self {
            name,
            level: AdminLevel::None,
            default_account: None,
            wckeys: BTreeMap::new(),
            default_wckey: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AdminLevel {
    #[default]
    None,
    Operator,
    Administrator,
}

/// An account's own association has no user. Only a user's may be tied to a partition.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AssociationKey {
    pub account: AccountName,
    pub user: Option<UserName>,
    pub partition: Option<PartitionName>,
}

impl AssociationKey {
    pub fn of_account(account: AccountName) -> Self {
        Self { account, user: None, partition: None }
    }
}

/// A node of the tree. What is `None` here is inherited, group limits aside.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Association {
    /// Never reused.
    pub id: u32,
    pub key: AssociationKey,
    /// For a user's association, its account. `None` at the root.
    pub parent: Option<AccountName>,
    pub shares: Shares,
    pub priority: Option<u32>,
    /// Over it and all beneath it together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: GroupLimits,
    /// For each user's association beneath it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub each: CountLimits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub per_job: JobLimits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub qos: QosGrant,
    pub default_qos: Option<QosName>,
    pub comment: Option<String>,
}

impl Association {
    /// One that sets nothing.
    pub fn new(id: u32, key: AssociationKey, parent: Option<AccountName>) -> Self {
        let (group, each, per_job, qos) = Default::default();
        let shares = Shares::Count(1);
        Self {
            id,
            key,
            parent,
            shares,
            priority: None,
            group,
            each,
            per_job,
            qos,
            default_qos: None,
            comment: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shares {
    Count(u32),
    /// It stands as its parent does.
    Parent,
}

/// The qualities of service that an association may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QosGrant {
    /// Its parent's, with these changes.
    Inherited {
        added: BTreeSet<QosName>,
        removed: BTreeSet<QosName>,
    },
    Exactly(BTreeSet<QosName>),
}

impl Default for QosGrant {
    fn default() -> Self {
        Self::Inherited { added: BTreeSet::new(), removed: BTreeSet::new() }
    }
}

/// On a set of jobs at any one time.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CountLimits {
    pub running_jobs: Option<u32>,
    /// Running or waiting.
    pub submitted_jobs: Option<u32>,
    /// Waiting jobs that gain priority with age.
    pub accruing_jobs: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub tres: TresCounts,
    /// What running jobs hold, times the minutes that they have left.
    #[serde(skip_serializing_if = "is_default")]
    pub tres_run_minutes: TresCounts,
}

/// On all the jobs of an association or a quality of service, those that have ended too.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupLimits {
    #[serde(skip_serializing_if = "is_default")]
    pub at_once: CountLimits,
    #[serde(skip_serializing_if = "is_default")]
    pub tres_minutes: TresCounts,
    pub wall_minutes: Option<u32>,
}

/// On one job.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobLimits {
    #[serde(skip_serializing_if = "is_default")]
    pub tres: TresCounts,
    #[serde(skip_serializing_if = "is_default")]
    pub tres_per_node: TresCounts,
    #[serde(skip_serializing_if = "is_default")]
    pub tres_minutes: TresCounts,
    pub wall_minutes: Option<u32>,
    /// A job of lower priority is promised no start.
    pub min_priority_to_reserve: Option<u32>,
}
