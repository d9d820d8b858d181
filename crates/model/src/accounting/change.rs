//! A change to the tree, what comes of it, and why it may be refused.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    AccountSettings, AdminLevel, AssociationKey, AssociationSetting, Limit, QosSetting, Selection,
    UserSettings,
};
use crate::{AccountName, JobId, PartitionName, QosName, Real, RequestKey, Timestamp, Tres, Uid, UserName};

/// It is made whole or not at all. Lists keep their order, which ids follow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    AddAccounts(Vec<AccountName>, AccountSettings),
    /// Each user joins each account, once for each partition if any is named.
    AddUsers {
        names: Vec<UserName>,
        accounts: Vec<AccountName>,
        partitions: Vec<PartitionName>,
        wckeys: Vec<String>,
        settings: UserSettings,
    },
    AddQos(Vec<QosName>, Vec<QosSetting>),
    AddCoordinators(Vec<UserName>, Vec<AccountName>),
    ModifyAccounts(Selection, AccountSettings),
    ModifyUsers(Selection, UserSettings, Option<UserName>),
    ModifyQos(Selection, Vec<QosSetting>),
    /// Of the root account's association.
    ModifyCluster(Vec<AssociationSetting>),
    /// With all beneath them.
    DeleteAccounts(Selection),
    DeleteUsers(Selection),
    /// Those of users. A user who is left with none goes too.
    DeleteAssociations(Selection),
    DeleteWckeys(Selection),
    DeleteQos(Selection),
    /// An empty list stands for all.
    DeleteCoordinators(Vec<UserName>, Vec<AccountName>),
    /// Of associations, with all beneath them.
    ResetUsage(Selection),
    SetQosUsage(Selection, Real),
    Declare {
        declaration: Declaration,
        /// Associations keep only what it sets, and those that it does not name go.
        is_clean: bool,
    },
    /// From what one cluster file declares to what the next does.
    Follow {
        old: Arc<Declaration>,
        new: Arc<Declaration>,
    },
    /// In this order.
    Merge(Vec<Merge>),
    /// The associations with these ids. An account's own takes the account, and all beneath it.
    DeleteBranches(BTreeSet<u32>),
}

/// One step of a change to many records. A QOS, an account or a member is added if it is not there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Merge {
    Qos(QosName, Vec<QosSetting>),
    Account(AccountName, AccountSettings),
    Member {
        key: AssociationKey,
        settings: Vec<AssociationSetting>,
        is_default: bool,
    },
    /// One who is in no account yet.
    NewUser(UserName, AdminLevel),
    /// Their level and their defaults.
    User(UserName, UserSettings),
    Rename {
        from: UserName,
        to: UserName,
    },
    Wckeys(UserName, Vec<String>),
    Coordinators {
        account: AccountName,
        added: Vec<UserName>,
        removed: BTreeSet<UserName>,
    },
}

/// Records that must exist, with values that they must have. It says nothing of any other.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    /// A parent comes before what is beneath it.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Of the file that it was read from; 0 if that is not known.
    pub line: u32,
    pub record: Declared,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Declared {
    Qos(QosName, Vec<QosSetting>),
    Account(AccountName, AccountSettings),
    Member {
        user: UserName,
        account: AccountName,
        partition: Option<PartitionName>,
        settings: UserSettings,
        wckeys: Vec<String>,
    },
    /// One whom an earlier entry made a member, with their workload keys.
    User(UserName, UserSettings, Vec<String>),
    Coordinator(UserName, AccountName),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub key: RequestKey,
    pub change: Change,
    /// Only say what would come of it.
    pub is_trial: bool,
}

/// Whose change it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Actor {
    pub name: Option<UserName>,
    pub level: AdminLevel,
}

/// One thing that a change did, or passed over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Added(Subject),
    Modified(Subject),
    Deleted(Subject),
    /// It takes a value that was changed above it.
    Inherits(AssociationKey),
    Renamed {
        from: UserName,
        to: UserName,
    },
    UsageSet(Subject),
    AccountExists(AccountName),
    NoSuchAccount(AccountName),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    Account(AccountName),
    User(UserName),
    /// With its parent before the change.
    Association(AssociationKey, Option<AccountName>),
    Qos(QosName),
    Wckey(UserName, String),
    Coordinator(UserName, AccountName),
}

impl Effect {
    pub fn is_change(&self) -> bool {
        !matches!(self, Self::AccountExists(_) | Self::NoSuchAccount(_))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The first `MAX_REPORTED_EFFECTS`.
    pub effects: Vec<Effect>,
    pub unlisted: u64,
    pub is_change: bool,
}

/// The answer to an order, kept for as long as its client may send it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub key: RequestKey,
    pub by: Uid,
    pub at: Timestamp,
    pub report: Report,
}

/// Why the tree cannot be changed so. A list holds at most `MAX_REPORTED_EFFECTS`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Objection {
    /// It needs this level.
    NeedsLevel(AdminLevel),
    NotCoordinator(AccountName),
    /// A coordinator gave an association more than its parent has.
    AboveParent(AssociationKey, Option<Limit>),
    QosAboveParent(AssociationKey, QosName),
    UnknownAccount(AccountName),
    UnknownParent(AccountName),
    UnknownUser(UserName),
    UnknownQos {
        name: QosName,
        known: Vec<QosName>,
    },
    UnknownTres(Tres),
    BadName(String),
    BadText(String),
    BadFactor,
    TooMany {
        what: String,
        limit: u64,
    },
    /// The account would lie beneath itself.
    ParentLoop(AccountName),
    PreemptionLoop(QosName),
    DefaultQosNotGranted(Vec<(AssociationKey, QosName)>),
    QosIsDefault(Vec<(AssociationKey, QosName)>),
    /// These users have other accounts, none of which has been made their default.
    DefaultAccountDeleted(Vec<(AccountName, UserName)>),
    NotMembers(AccountName, Vec<UserName>),
    WckeyNotHeld(String, Vec<UserName>),
    NameTaken(UserName),
    RenamesMany,
    JobsActive(Vec<(JobId, AssociationKey)>),
    /// Every cluster has it.
    Permanent(Subject),
    AtLine(u32, Box<Objection>),
}
