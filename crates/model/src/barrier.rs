//! What the site's policy has against a job.

use serde::{Deserialize, Serialize};

use crate::accounting::AssociationKey;
use crate::{AccountName, Gate, JobId, PartitionName, QosName, Real, Tres, Uid, UserName};

/// A cause for refusing a job, or for letting it wait.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Barrier {
    /// There is no account if the job named none and the user has no default.
    NoAssociation {
        user: UserName,
        account: Option<AccountName>,
        partition: PartitionName,
    },
    /// It does not exist, or is not among those that the association may use.
    QosNotGranted {
        qos: QosName,
        granted: Vec<QosName>,
    },
    /// It is a partition's, and its limits are relative to that partition.
    QosOfPartition {
        qos: QosName,
        partition: PartitionName,
    },
    /// An update names no account, QOS or WCKey in place of the job's own, and the site enforces them.
    Cleared(crate::Rule),
    RootBarred(PartitionName),
    WckeyNotGranted {
        wckey: Option<String>,
        granted: Vec<String>,
    },
    AccountBarred {
        partition: PartitionName,
        account: AccountName,
        gate: Gate<AccountName>,
    },
    QosBarred {
        partition: PartitionName,
        qos: QosName,
        gate: Gate<QosName>,
    },
    GroupBarred {
        partition: PartitionName,
        uid: Uid,
        allowed: Vec<String>,
    },
    HostBarred {
        partition: PartitionName,
        host: String,
    },
    /// The association's fair-share factor is below what the QOS calls for.
    UsageThreshold {
        qos: QosName,
        threshold: Real,
        factor: Real,
    },
    Limit(Breach),
}

/// Memory is in MiB, and time in minutes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breach {
    pub limit: Limit,
    /// By other jobs.
    pub used: u64,
    /// What the job would add.
    pub asked: u64,
    /// The first of the running jobs that count against it, where the query asks who is in the way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobId>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub more_jobs: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub holder: Holder,
    pub scope: Scope,
    pub measure: Measure,
    /// With any factor or percentage worked out.
    pub value: u64,
    /// The account that a user's association has it from.
    pub inherited_from: Option<AccountName>,
}

/// A set of jobs that is counted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Holder {
    /// With all beneath it.
    Association(AssociationKey),
    Qos(QosName),
    QosUser(QosName, UserName),
    QosAccount(QosName, AccountName),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scope {
    /// All the jobs of an association or a QOS.
    Group,
    /// Those of one user, or of one account.
    Member,
    Job,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Measure {
    SubmittedJobs,
    RunningJobs,
    Wall,
    /// For a group, what its jobs have used, less its decay.
    TresMinutes(Tres),
    Tres(Tres),
    /// What running jobs hold, times the minutes that they have left.
    TresRunMinutes(Tres),
    TresPerNode(Tres),
    /// The one limit from below.
    LeastTres(Tres),
}

impl Measure {
    pub fn tres(&self) -> Option<&Tres> {
        match self {
            Self::SubmittedJobs | Self::RunningJobs | Self::Wall => None,
            Self::TresMinutes(tres)
            | Self::Tres(tres)
            | Self::TresRunMinutes(tres)
            | Self::TresPerNode(tres)
            | Self::LeastTres(tres) => Some(tres),
        }
    }
}
