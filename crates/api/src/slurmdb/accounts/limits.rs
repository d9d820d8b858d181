//! Where each limit lies in Slurm's records, for reading and for writing.

use drover_model::accounting::CountLimit::{self, *};
use drover_model::accounting::{AdminLevel, PreemptMode, QosFlag, TresLimit};

use crate::Version;

/// A path, the limit, and its name in `sacctmgr`.
pub type Place<L> = (&'static str, L, &'static str);

pub const ASSOCIATION_COUNTS: [Place<CountLimit>; 9] = [
    ("max/jobs/per/count", GroupRunning, "GrpJobs"),
    ("max/jobs/per/accruing", GroupAccruing, "GrpJobsAccrue"),
    ("max/jobs/per/submitted", GroupSubmitted, "GrpSubmitJobs"),
    ("max/jobs/per/wall_clock", JobWall, "MaxWall, in minutes"),
    ("max/jobs/active", UserRunning, "MaxJobs"),
    ("max/jobs/accruing", UserAccruing, "MaxJobsAccrue"),
    ("max/jobs/total", UserSubmitted, "MaxSubmitJobs"),
    ("max/per/account/wall_clock", GroupWall, "GrpWall, in minutes"),
    ("min/priority_threshold", MinPriority, "MinPrioThresh"),
];

pub const ASSOCIATION_TRES: [Place<TresLimit>; 6] = [
    ("max/tres/total", TresLimit::Group, "GrpTRES"),
    ("max/tres/group/minutes", TresLimit::GroupMinutes, "GrpTRESMins"),
    ("max/tres/group/active", TresLimit::GroupRunMinutes, "GrpTRESRunMins"),
    ("max/tres/minutes/per/job", TresLimit::JobMinutes, "MaxTRESMins"),
    ("max/tres/per/job", TresLimit::Job, "MaxTRES"),
    ("max/tres/per/node", TresLimit::Node, "MaxTRESPerNode"),
];

/// As the operations that add records name them.
pub const FLAT_COUNTS: [Place<CountLimit>; 9] = [
    ("grpjobs", GroupRunning, "GrpJobs"),
    ("grpjobsaccrue", GroupAccruing, "GrpJobsAccrue"),
    ("grpsubmitjobs", GroupSubmitted, "GrpSubmitJobs"),
    ("grpwall", GroupWall, "GrpWall, in minutes"),
    ("maxjobs", UserRunning, "MaxJobs"),
    ("maxjobsaccrue", UserAccruing, "MaxJobsAccrue"),
    ("maxsubmitjobs", UserSubmitted, "MaxSubmitJobs"),
    ("maxwalldurationperjob", JobWall, "MaxWall, in minutes"),
    ("minpriothresh", MinPriority, "MinPrioThresh"),
];

pub const FLAT_TRES: [Place<TresLimit>; 6] = [
    ("grptres", TresLimit::Group, "GrpTRES"),
    ("grptresmins", TresLimit::GroupMinutes, "GrpTRESMins"),
    ("grptresrunmins", TresLimit::GroupRunMinutes, "GrpTRESRunMins"),
    ("maxtresminsperjob", TresLimit::JobMinutes, "MaxTRESMins"),
    ("maxtresperjob", TresLimit::Job, "MaxTRES"),
    ("maxtrespernode", TresLimit::Node, "MaxTRESPerNode"),
];

pub fn qos_counts(version: Version) -> impl Iterator<Item = Place<CountLimit>> {
    let all = [
        ("limits/max/active_jobs/accruing", GroupAccruing, "GrpJobsAccrue"),
        ("limits/max/active_jobs/count", GroupRunning, "GrpJobs"),
        ("limits/max/jobs/count", GroupSubmitted, "GrpSubmitJobs"),
        ("limits/max/jobs/active_jobs/per/account", AccountRunning, "MaxJobsPerAccount"),
        ("limits/max/jobs/active_jobs/per/user", UserRunning, "MaxJobsPerUser"),
        ("limits/max/jobs/per/account", AccountSubmitted, "MaxSubmitJobsPerAccount"),
        ("limits/max/jobs/per/user", UserSubmitted, "MaxSubmitJobsPerUser"),
        ("limits/max/wall_clock/per/qos", GroupWall, "GrpWall, in minutes"),
        ("limits/max/wall_clock/per/job", JobWall, "MaxWall, in minutes"),
        ("limits/max/accruing/per/account", AccountAccruing, "MaxJobsAccruePerAccount"),
        ("limits/max/accruing/per/user", UserAccruing, "MaxJobsAccruePerUser"),
        ("limits/min/priority_threshold", MinPriority, "MinPrioThresh"),
    ];
    all.into_iter().filter(move |(_, limit, _)| version >= Version::V42 || *limit != GroupSubmitted)
}

pub fn qos_tres(version: Version) -> impl Iterator<Item = Place<TresLimit>> {
    let all = [
        ("limits/max/tres/total", TresLimit::Group, "GrpTRES"),
        ("limits/max/tres/minutes/total", TresLimit::GroupMinutes, "GrpTRESMins"),
        ("limits/max/tres/minutes/per/qos", TresLimit::GroupRunMinutes, "GrpTRESRunMins"),
        ("limits/max/tres/minutes/per/job", TresLimit::JobMinutes, "MaxTRESMins"),
        ("limits/max/tres/minutes/per/account", TresLimit::AccountRunMinutes, "MaxTRESRunMinsPerAccount"),
        ("limits/max/tres/minutes/per/user", TresLimit::UserRunMinutes, "MaxTRESRunMinsPerUser"),
        ("limits/max/tres/per/account", TresLimit::Account, "MaxTRESPerAccount"),
        ("limits/max/tres/per/job", TresLimit::Job, "MaxTRES"),
        ("limits/max/tres/per/node", TresLimit::Node, "MaxTRESPerNode"),
        ("limits/max/tres/per/user", TresLimit::User, "MaxTRESPerUser"),
        ("limits/min/tres/per/job", TresLimit::Minimum, "MinTRES"),
    ];
    all.into_iter().filter(move |(_, limit, _)| version >= Version::V42 || *limit != TresLimit::GroupMinutes)
}

/// In the order that Slurm lists them.
pub const QOS_FLAGS: [(&str, QosFlag); 11] = [
    ("PARTITION_MINIMUM_NODE", QosFlag::PartitionMinNodes),
    ("PARTITION_MAXIMUM_NODE", QosFlag::PartitionMaxNodes),
    ("PARTITION_TIME_LIMIT", QosFlag::PartitionTimeLimit),
    ("ENFORCE_USAGE_THRESHOLD", QosFlag::EnforceUsageThreshold),
    ("NO_RESERVE", QosFlag::NoReserve),
    ("REQUIRED_RESERVATION", QosFlag::RequiresReservation),
    ("DENY_LIMIT", QosFlag::DenyOnLimit),
    ("OVERRIDE_PARTITION_QOS", QosFlag::OverPartQos),
    ("NO_DECAY", QosFlag::NoDecay),
    ("USAGE_FACTOR_SAFE", QosFlag::UsageFactorSafe),
    ("RELATIVE", QosFlag::Relative),
];

/// `GANG` stands for `Off`, which no QOS has.
pub const PREEMPT_MODES: [(&str, Option<PreemptMode>); 5] = [
    ("DISABLED", None),
    ("SUSPEND", Some(PreemptMode::Suspend)),
    ("REQUEUE", Some(PreemptMode::Requeue)),
    ("CANCEL", Some(PreemptMode::Cancel)),
    ("GANG", Some(PreemptMode::Off)),
];

pub const LEVELS: [(&str, Option<AdminLevel>); 4] = [
    ("Not Set", None),
    ("None", Some(AdminLevel::None)),
    ("Operator", Some(AdminLevel::Operator)),
    ("Administrator", Some(AdminLevel::Administrator)),
];
