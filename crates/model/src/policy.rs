//! Which of the account tree's rules are in force, who may use a partition, and whom a job counts against.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    AccountName, DEFAULT_ACCOUNT, DEFAULT_QOS, GPU, Job, JobRequest, NodeName, Owner, QosName, Tres, Uid,
    UserName, is_default,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    /// With all that they imply: use `enforce`.
    pub rules: BTreeSet<Rule>,
    /// A job that names no WCKey gets its owner's default.
    pub tracks_wckeys: bool,
    /// A job that waits for an association's limit holds up the jobs behind it in its partition.
    pub limits_stop_queue: bool,
    /// Root may run no job, except in a partition that says otherwise.
    pub bars_root: bool,
    /// Shown besides those that always are.
    pub more_tres: Vec<Tres>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rule {
    Associations,
    Limits,
    /// `sacct` lists neither jobs nor steps.
    NoJobs,
    NoSteps,
    Qos,
    /// A job starts only if it can end within the limits on minutes, and none is ended for them.
    Safe,
    Wckeys,
}

impl Policy {
    /// With Slurm's numbers, in which the site's own begin at 1001.
    pub fn numbered_tres(&self) -> Vec<(Tres, u32)> {
        let mut site_ids = 1001..;
        let numbered = self.tracked_tres().into_iter().zip(1..).map(|(tres, position)| {
            let is_of_site = matches!(tres, Tres::Gres { .. } | Tres::License(_));
            (tres, is_of_site.then(|| site_ids.next()).flatten().unwrap_or(position))
        });
        numbered.collect()
    }

    pub fn enforce(&mut self, rule: Rule) {
        self.rules.insert(rule);
        self.rules.extend(match rule {
            Rule::Associations | Rule::NoSteps => &[][..],
            Rule::Limits | Rule::Qos | Rule::Wckeys => &[Rule::Associations],
            Rule::Safe => &[Rule::Associations, Rule::Limits],
            Rule::NoJobs => &[Rule::NoSteps],
        });
    }

    pub fn enforces(&self, rule: Rule) -> bool {
        self.rules.contains(&rule)
    }

    pub fn fills_in_wckeys(&self) -> bool {
        self.tracks_wckeys || self.enforces(Rule::Wckeys)
    }

    /// In the order that they are listed in.
    pub fn tracked_tres(&self) -> Vec<Tres> {
        usual_tres().into_iter().chain(self.added_tres()).collect()
    }

    /// Those that are not tracked on every cluster.
    pub fn added_tres(&self) -> Vec<Tres> {
        let added = BTreeSet::from_iter(self.more_tres.iter().filter(|tres| !usual_tres().contains(tres)));
        added.into_iter().cloned().collect()
    }
}

fn usual_tres() -> [Tres; 9] {
    use Tres::*;
    [Cpu, Memory, Energy, Node, Billing, Disk, VirtualMemory, Pages, Gres { name: GPU.into(), kind: None }]
}

/// Who may use a partition. An empty list sets no condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// Unix groups, of which the job's owner must be in one.
    pub groups: Vec<String>,
    /// Each stands for the accounts beneath it too.
    pub accounts: Gate<AccountName>,
    pub qos: Gate<QosName>,
    pub submit_hosts: Vec<NodeName>,
    /// `None` follows the cluster's setting.
    pub bars_root: Option<bool>,
}

/// `denied` counts only while `allowed` is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate<T> {
    pub allowed: Vec<T>,
    pub denied: Vec<T>,
}

impl<T> Default for Gate<T> {
    fn default() -> Self {
        Self { allowed: Vec::new(), denied: Vec::new() }
    }
}

impl<T> Gate<T> {
    /// `is_named` says whether an entry of a list stands for the one who asks.
    pub fn admits(&self, is_named: impl FnMut(&T) -> bool) -> bool {
        match self.allowed.as_slice() {
            [] => !self.denied.iter().any(is_named),
            allowed => allowed.iter().any(is_named),
        }
    }
}

/// The names of a user's Unix groups.
pub type Membership = BTreeSet<String>;

impl Access {
    pub fn admits_member_of(&self, groups: Option<&Membership>) -> bool {
        self.groups.is_empty() || groups.is_some_and(|own| self.groups.iter().any(|name| own.contains(name)))
    }
}

/// What the controller settled about a job's place in the account tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    /// The ids outlive the records that they name. Zero if there was none.
    #[serde(skip_serializing_if = "is_default")]
    pub association: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub qos: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub wckey: u32,
    /// The request's QOS was filled in, not asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub has_default_qos: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub favours: Favours,
    /// The site asked for no accounting of it when it was submitted.
    #[serde(skip_serializing_if = "is_default")]
    pub is_unlisted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_unlisted_steps: bool,
}

/// What an administrator set on a job, and its owner's limits therefore do not govern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Favours {
    pub qos: bool,
    pub time_limit: bool,
    pub cpus: bool,
    pub memory: bool,
    pub nodes: bool,
}

/// Whom a job counts against.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claimant {
    pub uid: Uid,
    pub user: UserName,
    pub account: AccountName,
    pub qos: QosName,
    pub favours: Favours,
}

impl Claimant {
    pub fn new(owner: &Owner, request: &JobRequest) -> Self {
        Self {
            uid: owner.uid,
            user: owner.user.as_str().into(),
            account: request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT).to_lowercase().into(),
            qos: request.qos.as_deref().unwrap_or(DEFAULT_QOS).to_lowercase().into(),
            favours: Favours::default(),
        }
    }
}

impl Job {
    pub fn claimant(&self) -> Claimant {
        Claimant { favours: self.standing.favours, ..Claimant::new(&self.owner, &self.request) }
    }
}
