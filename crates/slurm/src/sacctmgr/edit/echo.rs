//! What `sacctmgr` says of a change that it has made, or is about to make.

use drover_model::accounting::{
    AccountSettings, AssociationKey, AssociationSetting, Change, Effect, QosSetting, Report, Subject,
    UserSettings,
};
use drover_model::{AccountName, QosName};

use super::{Edit, Setback};
use crate::Failure;
use crate::sacctmgr::Entity;
use crate::sacctmgr::objections::{self, association_line};
use crate::sacctmgr::spelling::{self, Spelt};
use crate::sacctmgr::words::indented;

/// A column's header, and its label up to the `=`. Slurm's are not all of one width.
type Labels = &'static [(&'static str, &'static str)];

const ASSOCIATION_LABELS: Labels = &[
    ("Share", "Fairshare     "),
    ("GrpJobs", "GrpJobs       "),
    ("GrpJobsAccrue", "GrpJobsAccrue            "),
    ("GrpSubmit", "GrpSubmitJobs "),
    ("GrpTRES", "GrpTRES       "),
    ("GrpTRESMins", "GrpTRESMins   "),
    ("GrpTRESRunMins", "GrpTRESRunMins"),
    ("GrpWall", "GrpWall       "),
    ("MaxJobs", "MaxJobs       "),
    ("MaxJobsAccrue", "MaxJobsPrioAcc"),
    ("MaxSubmit", "MaxSubmitJobs "),
    ("MaxTRES", "MaxTRES       "),
    ("MaxTRESPerNode", "MaxTRESPerNode"),
    ("MaxTRESMins", "MaxTRESMins   "),
    ("MaxWall", "MaxWall       "),
    ("MinPrioThres", "MinPrioThresh "),
    ("ParentName", "Parent        "),
    ("Priority", "Priority      "),
    ("QOS", "QOS           "),
    ("Def QOS", "DefQOS        "),
    ("Comment", "Comment       "),
];

const QOS_LABELS: Labels = &[
    ("Descr", "Description    "),
    ("Flags", "Flags                    "),
    ("GraceTime", "GraceTime                "),
    ("GrpJobs", "GrpJobs                  "),
    ("GrpJobsAccrue", "GrpJobsAccrue            "),
    ("GrpSubmit", "GrpSubmitJobs            "),
    ("GrpTRES", "GrpTRES                  "),
    ("GrpTRESMins", "GrpTRESMins              "),
    ("GrpTRESRunMins", "GrpTRESRunMins           "),
    ("GrpWall", "GrpWall                  "),
    ("MaxJobsAccruePA", "MaxJobsAccruePerAccount  "),
    ("MaxJobsAccrue", "MaxJobsAccruePerUser     "),
    ("MaxJobsPA", "MaxJobsPerAccount        "),
    ("MaxJobs", "MaxJobsPerUser "),
    ("MaxSubmitPA", "MaxSubmitJobsPerAccount  "),
    ("MaxSubmit", "MaxSubmitJobsPerUser     "),
    ("MaxTRESPA", "MaxTRESPerAccount        "),
    ("MaxTRES", "MaxTRESPerJob            "),
    ("MaxTRESPerNode", "MaxTRESPerNode           "),
    ("MaxTRESPU", "MaxTRESPerUser           "),
    ("MinPrioThres", "MinPrioThresh            "),
    ("MinTRES", "MinTRESPerJob            "),
    ("MaxTRESMins", "MaxTRESMins              "),
    ("MaxTRESRunMinsPA", "MaxTRESRUNMinsPerAccount "),
    ("MaxTRESRunMinsPU", "MaxTRESRUNMinsPerUser    "),
    ("MaxWall", "MaxWall                  "),
    ("Preempt", "Preempt                  "),
    ("PreemptMode", "PreemptMode              "),
    ("PreemptExemptTime", "PreemptExemptTime        "),
    ("Priority", "Priority                 "),
    ("UsageFactor", "UsageFactor              "),
    ("UsageThres", "UsageThreshold           "),
    ("LimitFactor", "LimitFactor              "),
];

fn labelled(labels: Labels, values: &[Spelt]) -> String {
    let lines = labels.iter().flat_map(|(header, label)| {
        values.iter().filter(move |(its, _)| its == header).map(move |(_, value)| format!("{label}= {value}"))
    });
    indented(lines)
}

fn association_values(settings: &[AssociationSetting], parent: Option<&AccountName>) -> String {
    let parent = parent.map(|name| ("ParentName", name.to_string()));
    labelled(ASSOCIATION_LABELS, &Vec::from_iter(settings.iter().map(spelling::of_association).chain(parent)))
}

/// Nothing if there are no lines.
fn section(title: &str, lines: &str) -> String {
    if lines.is_empty() { String::new() } else { format!(" {title}\n{lines}") }
}

/// The lines of a report, by the kind of record.
#[derive(Default)]
struct Lines {
    accounts: String,
    users: String,
    associations: String,
    qos: String,
    wckeys: String,
    coordinators: String,
}

struct Echo<'a> {
    report: &'a Report,
    cluster: &'a str,
    added: Lines,
    modified: Lines,
    deleted: Lines,
}

impl<'a> Echo<'a> {
    fn new(report: &'a Report, cluster: &'a str) -> Self {
        let (added, modified, deleted) = Default::default();
        let mut echo = Self { report, cluster, added, modified, deleted };
        for effect in &report.effects {
            let (lines, subject) = match effect {
                Effect::Added(subject) => (&mut echo.added, subject),
                Effect::Modified(subject) => (&mut echo.modified, subject),
                Effect::Deleted(subject) => (&mut echo.deleted, subject),
                Effect::Inherits(key) => {
                    echo.modified.associations += &indented([association_line(cluster, key, 20)]);
                    continue;
                }
                Effect::Renamed { from, .. } => {
                    echo.modified.users = indented([from]);
                    continue;
                }
                Effect::UsageSet(_) | Effect::AccountExists(_) | Effect::NoSuchAccount(_) => continue,
            };
            let (is_added, is_deleted) =
                (matches!(effect, Effect::Added(_)), matches!(effect, Effect::Deleted(_)));
            let (list, line) = match subject {
                Subject::Account(name) => (&mut lines.accounts, name.to_string()),
                Subject::User(name) => (&mut lines.users, name.to_string()),
                Subject::Qos(name) => (&mut lines.qos, name.to_string()),
                Subject::Association(AssociationKey { account, user: None, .. }, parent) if !is_added => {
                    let parent = parent.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
                    (&mut lines.associations, format!("C = {cluster:<10} A = {account}{parent}"))
                }
                Subject::Association(key, _) => (
                    &mut lines.associations,
                    association_line(cluster, key, if is_deleted { 10 } else { 20 }),
                ),
                Subject::Wckey(user, wckey) => {
                    let (user, width) = (user.as_str(), if is_added { 10 } else { 20 });
                    (&mut lines.wckeys, format!("C = {cluster:<10} W = {wckey:<width$} U = {user:<9}"))
                }
                Subject::Coordinator(user, account) => (
                    &mut lines.coordinators,
                    format!("U = {:<9} A = {:<10}", user.as_str(), account.as_str()),
                ),
            };
            *list += &indented([line]);
        }
        echo
    }

    fn passed_over(&self) -> String {
        let cluster = self.cluster;
        let lines = self.report.effects.iter().filter_map(|effect| match effect {
            Effect::AccountExists(name) => {
                Some(format!("Already existing account {name} on cluster {cluster}\n"))
            }
            Effect::NoSuchAccount(name) => {
                Some(format!("No account {name} on cluster {cluster}, skipping.\n"))
            }
            _ => None,
        });
        lines.collect()
    }

    fn new_associations(&self) -> String {
        match self.passed_over() {
            notes if notes.is_empty() => section("Associations =", &self.added.associations),
            notes => notes + &self.added.associations,
        }
    }

    fn new_accounts(&self, settings: &AccountSettings) -> String {
        let values = association_values(&settings.association, settings.parent.as_ref());
        format!(
            " Adding Account(s)\n{} Settings\n  Description     = {}\n  Organization    = {}\n{}{}",
            self.added.accounts,
            settings.description.as_deref().unwrap_or("Account Name"),
            settings.organization.as_deref().unwrap_or("Parent/Account Name"),
            self.new_associations(),
            section("Settings", &values),
        )
    }

    fn new_users(&self, settings: &UserSettings) -> String {
        let own = [
            settings.default_account.as_ref().map(|name| format!("Default Account = {name}")),
            settings.default_wckey.as_ref().map(|wckey| format!("Default WCKey   = {wckey}")),
            settings.level.map(|level| format!("Admin Level     = {}", spelling::admin_level(level))),
        ];
        let users = match self.added.users.as_str() {
            "" => String::new(),
            names => format!(" Adding User(s)\n{names} Settings\n{}", indented(own.into_iter().flatten())),
        };
        let values = section("Non Default Settings", &association_values(&settings.association, None));
        users + &self.new_associations() + &section("Wckey(s)", &self.added.wckeys) + &values
    }

    fn new_qos(&self, names: &[QosName], settings: &[QosSetting]) -> String {
        let mut values = Vec::from_iter(settings.iter().map(spelling::of_qos));
        if !values.iter().any(|(header, _)| *header == "Descr") {
            values.push(("Descr", if let [name] = names { name.to_string() } else { "QOS Name".into() }));
        }
        section("Adding QOS(s)", &self.added.qos) + &section("Settings", &labelled(QOS_LABELS, &values))
    }

    /// For a file, which can do all three to every kind of record.
    fn everything(&self) -> String {
        let verbs = [("Adding", &self.added), ("Modifying", &self.modified), ("Deleting", &self.deleted)];
        let sections = verbs.into_iter().flat_map(|(verb, lines)| {
            let kinds = [
                ("QOS(s)", &lines.qos),
                ("Account(s)", &lines.accounts),
                ("User(s)", &lines.users),
                ("Association(s)", &lines.associations),
                ("Wckey(s)", &lines.wckeys),
                ("Coordinator(s)", &lines.coordinators),
            ];
            kinds.map(|(kind, lines)| section(&format!("{verb} {kind}"), lines))
        });
        sections.collect()
    }
}

/// The line of each record that a change deleted.
pub fn deleted_lines(report: &Report, cluster: &str) -> [(Entity, Vec<String>); 5] {
    let Lines { accounts, users, associations, qos, wckeys, .. } = Echo::new(report, cluster).deleted;
    let kinds = [
        (Entity::Account, accounts),
        (Entity::User, users),
        (Entity::Association, associations),
        (Entity::Qos, qos),
        (Entity::Wckey, wckeys),
    ];
    kinds.map(|(entity, text)| (entity, text.lines().map(|line| line.trim_start().into()).collect()))
}

impl Edit {
    /// For a report of some change.
    pub fn describe(&self, report: &Report, cluster: &str) -> String {
        let echo = Echo::new(report, cluster);
        let Echo { modified, deleted, .. } = &echo;
        let text = match &self.change {
            Change::AddAccounts(_, settings) => echo.new_accounts(settings),
            Change::AddUsers { settings, .. } => {
                echo.new_users(settings) + &section("Modified users...", &modified.users)
            }
            Change::AddQos(names, settings) => echo.new_qos(names, settings),
            Change::AddCoordinators(users, accounts) => {
                section("Adding Coordinator User(s)", &indented(users))
                    + &section("To Account(s) and all sub-accounts", &indented(accounts))
            }
            Change::ModifyAccounts(..) => {
                section("Modified accounts...", &modified.accounts)
                    + &section("Modified account associations...", &modified.associations)
            }
            Change::ModifyUsers(..) => {
                section("Modified users...", &modified.users)
                    + &section("Modified user associations...", &modified.associations)
            }
            Change::ModifyQos(..) => section("Modified qos...", &modified.qos),
            Change::ModifyCluster(settings) => {
                section("Setting\n  Default Limits:", &association_values(settings, None))
                    + &section("Modified cluster defaults for associations...", &modified.associations)
            }
            Change::DeleteAccounts(_) if self.conditions.tests_associations => {
                section("Deleting account associations...", &deleted.associations)
            }
            Change::DeleteAccounts(_) => section("Deleting accounts...", &deleted.accounts),
            Change::DeleteUsers(_) => section("Deleting users...", &deleted.users),
            Change::DeleteAssociations(_) => {
                section("Deleting user associations...", &deleted.associations)
                    + &section("Deleting users (No Associations)...", &deleted.users)
            }
            Change::DeleteWckeys(_) => section("Deleting user WCKeys...", &deleted.wckeys),
            Change::DeleteQos(_) => section("Deleting QOS(s)...", &deleted.qos),
            Change::DeleteCoordinators(..) => {
                self.preamble(cluster)
                    + &section("Removed Coordinators (sub accounts not listed)...", &deleted.coordinators)
            }
            Change::ResetUsage(_) | Change::SetQosUsage(..) => self.preamble(cluster),
            Change::Declare { .. } | Change::Follow { .. } | Change::Merge(_) | Change::DeleteBranches(_) => {
                self.preamble(cluster) + &echo.everything()
            }
        };
        match report.unlisted {
            0 => text,
            more => format!("{text}  and {more} more\n"),
        }
    }

    /// What is said whatever comes of it.
    fn preamble(&self, cluster: &str) -> String {
        match &self.change {
            Change::DeleteCoordinators(users, accounts) if users.is_empty() => {
                section("Removing all users from Accounts", &indented(accounts))
            }
            Change::DeleteCoordinators(users, accounts) => {
                let from = match &accounts[..] {
                    [] => " From all accounts\n".into(),
                    _ => section("From Account(s)", &indented(accounts)),
                };
                section("Removing Coordinators with user name", &indented(users)) + &from
            }
            Change::ResetUsage(_) | Change::SetQosUsage(..) if self.conditions.clusters.is_empty() => {
                format!("No cluster specified, resetting on local cluster {cluster}\n")
            }
            Change::Declare { .. } => format!("For cluster {cluster}\n"),
            _ => String::new(),
        }
    }

    /// For a report of no change. Only a file that is already loaded is no failure.
    pub fn no_change(&self, report: &Report, cluster: &str) -> Setback {
        let notes = Echo::new(report, cluster).passed_over();
        let last = match &self.change {
            Change::AddAccounts(..) => format!(" {notes}"),
            Change::AddUsers { .. } => format!(
                "{}Nothing added.\nMake sure the accounts requested here have been added to the system/cluster. \
                 (sacctmgr add account...)\n",
                if notes.is_empty() { "Request didn't affect anything\n" } else { &notes }
            ),
            Change::AddQos(..) | Change::AddCoordinators(..) => " Nothing new added.\n".into(),
            Change::Declare { .. } | Change::Follow { .. } | Change::Merge(_) => {
                let stdout = self.preamble(cluster) + " Nothing new added.\n";
                return Setback { stdout, failure: Failure::silent(0) };
            }
            Change::ModifyAccounts(..) | Change::ModifyUsers(..) => {
                let cause = "Data has not changed since time specified";
                return objections::failed_request("Request didn't affect anything", cause).into();
            }
            Change::ModifyQos(..)
            | Change::ModifyCluster(_)
            | Change::ResetUsage(_)
            | Change::SetQosUsage(..) => " Nothing modified\n".into(),
            Change::DeleteCoordinators(..) => " Nothing removed\n".into(),
            Change::DeleteAccounts(_)
            | Change::DeleteUsers(_)
            | Change::DeleteAssociations(_)
            | Change::DeleteBranches(_)
            | Change::DeleteWckeys(_)
            | Change::DeleteQos(_) => " Nothing deleted\n".into(),
        };
        Setback::on_stdout(self.preamble(cluster) + &last)
    }

    /// What is asked before the change is made.
    pub fn question(&self) -> &'static str {
        match self.change {
            Change::ResetUsage(_) | Change::SetQosUsage(..) => "Would you like to reset usage?",
            _ => "Would you like to commit changes?",
        }
    }
}
