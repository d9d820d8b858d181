//! The reports, with the keys and fields that each takes.

use super::conditions::Key::{self, *};
use super::stands_for;
use crate::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Utilization,
    AccountByUser,
    AccountByQos,
    UserByAccount,
    UserByWckey,
    WckeyByUser,
    TopUsers,
    SizesByAccount,
    SizesByWckey,
    SizesByBoth,
    Reservations,
}

#[derive(Debug)]
pub struct Definition {
    pub family: &'static str,
    pub name: &'static str,
    pub help: &'static str,
    pub(super) kind: Kind,
    shortest: usize,
    initials: Option<&'static str>,
    pub(super) title: &'static str,
    /// Besides those of every report. A word with no `=` is a value of the first.
    pub(super) keys: &'static [Key],
    /// The default fields, and then those when resources are named.
    pub(super) formats: [&'static str; 2],
}

const OF_ACCOUNTS: &[Key] = &[Users, Accounts, Qos, Tree];
const OF_WCKEYS: &[Key] = &[Wckeys, Users];
const OF_JOBS: &[Key] = &[
    Clusters,
    Accounts,
    AcctAsParent,
    FlatView,
    Gid,
    Grouping,
    Jobs,
    Nodes,
    Partitions,
    PrintJobCount,
    Users,
    Wckeys,
];

pub static REPORTS: &[Definition] = &[
    Definition {
        family: "cluster",
        name: "AccountUtilizationByUser",
        help: "the usage of each account, and of the users and accounts beneath it",
        kind: Kind::AccountByUser,
        shortest: 21,
        initials: None,
        title: "Cluster/Account/User Utilization",
        keys: OF_ACCOUNTS,
        formats: ["Cluster,Account,Login,Proper,Used,Energy", "Cluster,Account,Login,Proper,TresName,Used"],
    },
    Definition {
        family: "cluster",
        name: "AccountUtilizationByQOS",
        help: "the usage of each account, by quality of service",
        kind: Kind::AccountByQos,
        shortest: 21,
        initials: Some("AQ"),
        title: "Cluster/Account/QOS Utilization",
        keys: OF_ACCOUNTS,
        formats: ["Cluster,Account,QOS,Used,Energy", "Cluster,Account,QOS,TresName,Used"],
    },
    Definition {
        family: "cluster",
        name: "UserUtilizationByAccount",
        help: "the usage of each user in each account, largest first",
        kind: Kind::UserByAccount,
        shortest: 18,
        initials: Some("UA"),
        title: "Cluster/User/Account Utilization",
        keys: OF_ACCOUNTS,
        formats: ["Cluster,Login,Proper,Account,Used,Energy", "Cluster,Login,Proper,Account,TresName,Used"],
    },
    Definition {
        family: "cluster",
        name: "UserUtilizationByWckey",
        help: "the usage of each user under each WCKey, largest first",
        kind: Kind::UserByWckey,
        shortest: 18,
        initials: Some("UW"),
        title: "Cluster/User/WCKey Utilization",
        keys: OF_WCKEYS,
        formats: ["Cluster,Login,Proper,WCKey,Used", "Cluster,Login,Proper,WCKey,TresName,Used"],
    },
    Definition {
        family: "cluster",
        name: "Utilization",
        help: "the time that was allocated, down, planned down, idle, and planned for waiting jobs",
        kind: Kind::Utilization,
        shortest: 2,
        initials: None,
        title: "Cluster Utilization",
        keys: &[Clusters],
        formats: [
            "Cluster,Allocated,Down,PlannedDown,Idle,Planned,Reported",
            "Cluster,TresName,Allocated,Down,PlannedDown,Idle,Planned,Reported",
        ],
    },
    Definition {
        family: "cluster",
        name: "WCKeyUtilizationByUser",
        help: "the usage under each WCKey, and of its users",
        kind: Kind::WckeyByUser,
        shortest: 1,
        initials: Some("WU"),
        title: "Cluster/WCKey/User Utilization",
        keys: OF_WCKEYS,
        formats: ["Cluster,WCKey,Login,Proper,Used", "Cluster,WCKey,Login,Proper,TresName,Used"],
    },
    Definition {
        family: "job",
        name: "SizesByAccount",
        help: "the usage or the number of each account's jobs, by their CPUs",
        kind: Kind::SizesByAccount,
        shortest: 1,
        initials: None,
        title: "Job Sizes",
        keys: OF_JOBS,
        formats: ["Cluster,Account"; 2],
    },
    Definition {
        family: "job",
        name: "SizesByAccountAndWckey",
        help: "the same for each pair of an account and a WCKey",
        kind: Kind::SizesByBoth,
        shortest: 15,
        initials: None,
        title: "Job Sizes",
        keys: OF_JOBS,
        formats: ["Cluster,Account%-20"; 2],
    },
    Definition {
        family: "job",
        name: "SizesByWckey",
        help: "the same for each WCKey",
        kind: Kind::SizesByWckey,
        shortest: 8,
        initials: None,
        title: "Job Sizes by Wckey",
        keys: OF_JOBS,
        formats: ["Cluster,Wckey"; 2],
    },
    Definition {
        family: "reservation",
        name: "Utilization",
        help: "how much of each reservation jobs used",
        kind: Kind::Reservations,
        shortest: 1,
        initials: None,
        title: "Reservation Utilization",
        keys: &[Names, Ids, Nodes],
        formats: ["Cluster,Name,Start,End,TresName,Allocated,Idle"; 2],
    },
    Definition {
        family: "user",
        name: "TopUsage",
        help: "the users who used most",
        kind: Kind::TopUsers,
        shortest: 1,
        initials: None,
        title: "Users",
        keys: &[Users, Accounts, Group, TopCount],
        formats: ["Cluster,Login,Proper,Account,Used,Energy", "Cluster,Login,Proper,Account,TresName,Used"],
    },
];

pub fn find(family: &str, given: &str) -> Result<&'static Definition, Failure> {
    let is_named = |it: &Definition| {
        stands_for(given, it.name, it.shortest)
            || it.initials.is_some_and(|initials| initials.eq_ignore_ascii_case(given))
            || it.kind == Kind::TopUsers
                && given.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("top"))
    };
    REPORTS.iter().find(|it| it.family == family && is_named(it)).ok_or_else(|| {
        let valid = match family {
            "cluster" => {
                r#""AccountUtilizationByUser", "AccountUtilizationByQOS", "UserUtilizationByAccount", "UserUtilizationByWckey", "Utilization", and "WCKeyUtilizationByUser""#
            }
            "job" => r#""SizesByAccount, SizesByAccountAndWcKey, and  SizesByWckey""#,
            "reservation" => r#""Utilization""#,
            _ => r#""Top""#,
        };
        Failure::new(1, format_args!("Not valid report {given}\nValid {family} reports are, {valid}"))
    })
}
