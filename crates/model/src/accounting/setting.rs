//! What can be set on each kind of record. `None` clears a value.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{AdminLevel, Association, PreemptMode, Qos, QosFlag, QosGrant, Shares};
use crate::{AccountName, QosName, Real, Tres, TresCounts};

/// A limit that is one number. An association has none of those for each account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CountLimit {
    GroupRunning,
    GroupAccruing,
    GroupSubmitted,
    GroupWall,
    UserRunning,
    UserAccruing,
    UserSubmitted,
    AccountRunning,
    AccountAccruing,
    AccountSubmitted,
    JobWall,
    MinPriority,
}

/// A limit with a number for each resource. An association has only those of groups, jobs and nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TresLimit {
    Group,
    GroupMinutes,
    GroupRunMinutes,
    Job,
    JobMinutes,
    Node,
    User,
    UserRunMinutes,
    Account,
    AccountRunMinutes,
    Minimum,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Count(CountLimit, Option<u32>),
    /// Resources that it does not name keep their limits.
    Tres(TresLimit, BTreeMap<Tres, Option<u64>>),
}

impl CountLimit {
    pub fn is_inherited(self) -> bool {
        !matches!(self, Self::GroupRunning | Self::GroupAccruing | Self::GroupSubmitted | Self::GroupWall)
    }
}

impl TresLimit {
    pub fn is_inherited(self) -> bool {
        !matches!(self, Self::Group | Self::GroupMinutes | Self::GroupRunMinutes)
    }
}

/// Where a record keeps each of its limits.
macro_rules! limits {
    ($record:ty { $($count:ident: $($at:ident).+,)* } { $($tres:ident: $($of:ident).+,)* }) => {
        #[allow(unreachable_patterns, reason = "a quality of service has every limit")]
        impl $record {
            pub fn count_limit(&self, limit: CountLimit) -> Option<u32> {
                match limit {
                    $(CountLimit::$count => self.$($at).+,)*
                    _ => None,
                }
            }

            pub fn tres_limit(&self, limit: TresLimit) -> Option<&TresCounts> {
                match limit {
                    $(TresLimit::$tres => Some(&self.$($of).+),)*
                    _ => None,
                }
            }

            fn set_limit(&mut self, limit: &Limit) {
                match limit {
                    $(Limit::Count(CountLimit::$count, value) => self.$($at).+ = *value,)*
                    $(Limit::Tres(TresLimit::$tres, values) => set_each(&mut self.$($of).+, values),)*
                    _ => {}
                }
            }
        }
    };
}

limits!(Association {
    GroupRunning: group.at_once.running_jobs,
    GroupAccruing: group.at_once.accruing_jobs,
    GroupSubmitted: group.at_once.submitted_jobs,
    GroupWall: group.wall_minutes,
    UserRunning: each.running_jobs,
    UserAccruing: each.accruing_jobs,
    UserSubmitted: each.submitted_jobs,
    JobWall: per_job.wall_minutes,
    MinPriority: per_job.min_priority_to_reserve,
} {
    Group: group.at_once.tres,
    GroupMinutes: group.tres_minutes,
    GroupRunMinutes: group.at_once.tres_run_minutes,
    Job: per_job.tres,
    JobMinutes: per_job.tres_minutes,
    Node: per_job.tres_per_node,
});

limits!(Qos {
    GroupRunning: group.at_once.running_jobs,
    GroupAccruing: group.at_once.accruing_jobs,
    GroupSubmitted: group.at_once.submitted_jobs,
    GroupWall: group.wall_minutes,
    UserRunning: per_user.running_jobs,
    UserAccruing: per_user.accruing_jobs,
    UserSubmitted: per_user.submitted_jobs,
    AccountRunning: per_account.running_jobs,
    AccountAccruing: per_account.accruing_jobs,
    AccountSubmitted: per_account.submitted_jobs,
    JobWall: per_job.wall_minutes,
    MinPriority: per_job.min_priority_to_reserve,
} {
    Group: group.at_once.tres,
    GroupMinutes: group.tres_minutes,
    GroupRunMinutes: group.at_once.tres_run_minutes,
    Job: per_job.tres,
    JobMinutes: per_job.tres_minutes,
    Node: per_job.tres_per_node,
    User: per_user.tres,
    UserRunMinutes: per_user.tres_run_minutes,
    Account: per_account.tres,
    AccountRunMinutes: per_account.tres_run_minutes,
    Minimum: min_tres,
});

fn set_each(counts: &mut TresCounts, values: &BTreeMap<Tres, Option<u64>>) {
    for (tres, value) in values {
        match value {
            Some(value) => counts.0.insert(tres.clone(), *value),
            None => counts.0.remove(tres),
        };
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListEdit<T: Ord> {
    Exactly(BTreeSet<T>),
    Adjust { added: BTreeSet<T>, removed: BTreeSet<T> },
}

impl<T: Ord + Clone> ListEdit<T> {
    fn of(&self, old: &BTreeSet<T>) -> BTreeSet<T> {
        match self {
            Self::Exactly(items) => items.clone(),
            Self::Adjust { added, removed } => &(old | added) - removed,
        }
    }

    pub fn named(&self) -> impl Iterator<Item = &T> {
        let (first, second) = match self {
            Self::Exactly(items) => (items, None),
            Self::Adjust { added, removed } => (added, Some(removed)),
        };
        first.iter().chain(second.into_iter().flatten())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AssociationSetting {
    Limit(Limit),
    Shares(Shares),
    Priority(Option<u32>),
    /// With exactly none, it has its parent's.
    Qos(ListEdit<QosName>),
    DefaultQos(Option<QosName>),
    Comment(Option<String>),
}

impl Association {
    pub fn set(&mut self, setting: &AssociationSetting) {
        match setting {
            AssociationSetting::Limit(limit) => self.set_limit(limit),
            AssociationSetting::Shares(shares) => self.shares = *shares,
            AssociationSetting::Priority(priority) => self.priority = *priority,
            AssociationSetting::Qos(edit) => self.qos = self.qos.edited(edit),
            AssociationSetting::DefaultQos(name) => self.default_qos = name.clone(),
            AssociationSetting::Comment(comment) => self.comment = comment.clone(),
        }
    }
}

impl QosGrant {
    fn edited(&self, edit: &ListEdit<QosName>) -> Self {
        let names = match (self, edit) {
            (Self::Inherited { added, removed }, ListEdit::Adjust { added: more, removed: fewer }) => {
                return Self::Inherited { added: edit.of(added), removed: &(removed - more) | fewer };
            }
            (Self::Inherited { .. }, ListEdit::Exactly(names)) => names.clone(),
            (Self::Exactly(names), _) => edit.of(names),
        };
        if names.is_empty() { Self::default() } else { Self::Exactly(names) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QosSetting {
    Limit(Limit),
    Description(String),
    Priority(u32),
    Flags(ListEdit<QosFlag>),
    Preempts(ListEdit<QosName>),
    PreemptMode { mode: Option<PreemptMode>, within: bool },
    GraceTime(Duration),
    PreemptExemptTime(Option<Duration>),
    UsageFactor(Real),
    LimitFactor(Option<Real>),
    UsageThreshold(Option<Real>),
}

impl Qos {
    pub fn set(&mut self, setting: &QosSetting) {
        match setting {
            QosSetting::Limit(limit) => self.set_limit(limit),
            QosSetting::Description(text) => self.description = text.clone(),
            QosSetting::Priority(priority) => self.priority = *priority,
            QosSetting::Flags(edit) => self.flags = edit.of(&self.flags),
            QosSetting::Preempts(edit) => self.preempts = edit.of(&self.preempts),
            QosSetting::PreemptMode { mode, within } => {
                (self.preempt_mode, self.preempts_within) = (*mode, *within)
            }
            QosSetting::GraceTime(time) => self.grace_time = *time,
            QosSetting::PreemptExemptTime(time) => self.preempt_exempt_time = *time,
            QosSetting::UsageFactor(factor) => self.usage_factor = *factor,
            QosSetting::LimitFactor(factor) => self.limit_factor = *factor,
            QosSetting::UsageThreshold(threshold) => self.usage_threshold = *threshold,
        }
    }
}

/// What is `None` here stays as it is.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AccountSettings {
    pub description: Option<String>,
    pub organization: Option<String>,
    pub users_coordinate: Option<bool>,
    pub parent: Option<AccountName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub association: Vec<AssociationSetting>,
}

impl AccountSettings {
    /// Whether it sets anything of the account itself, and not only of its association.
    pub fn touches_record(&self) -> bool {
        self.description.is_some() || self.organization.is_some() || self.users_coordinate.is_some()
    }
}

/// What is `None` here stays as it is.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserSettings {
    pub level: Option<AdminLevel>,
    pub default_account: Option<AccountName>,
    pub default_wckey: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub association: Vec<AssociationSetting>,
}

impl UserSettings {
    /// Whether it sets anything of the user, and not only of their associations.
    pub fn touches_record(&self) -> bool {
        self.level.is_some() || self.default_account.is_some() || self.default_wckey.is_some()
    }
}
