//! A change to the accounts that was refused: Slurm's words for it, and Drover's own.

use std::fmt::Display;

use drover_model::accounting::{AdminLevel, AssociationKey, Change, Objection, Subject};
use drover_model::{QosName, UserName};

use super::edit::Setback;
use super::words::indented;
use super::{error, spelling};
use crate::Failure;
use crate::display::comma_list;

const DENIED: &str = "Access/permission denied";
const NO_DEFAULT_QOS: &str =
    "This request would make it so some associations would not have access to their default qos.";
/// How many of a long list an explanation names.
const EXAMPLES: usize = 5;

/// With `width` columns for the account.
pub fn association_line(cluster: &str, key: &AssociationKey, width: usize) -> String {
    let user = key.user.as_ref().map(|name| format!(" U = {:<9}", name.as_str())).unwrap_or_default();
    let partition = key.partition.as_ref().map(|name| format!(" P = {name}")).unwrap_or_default();
    format!("C = {cluster:<10} A = {:<width$}{user}{partition}", key.account.as_str())
}

pub(super) fn failed_request(message: impl Display, cause: &str) -> Failure {
    error(format_args!("{message}\n Error with request: {cause}"))
}

pub fn is_denial(objection: &Objection) -> bool {
    use Objection::*;
    matches!(objection, NeedsLevel(_) | NotCoordinator(_) | AboveParent(..) | QosAboveParent(..))
}

pub fn words(objection: &Objection) -> &'static str {
    match objection {
        Objection::AtLine(_, objection) => words(objection),
        Objection::PreemptionLoop(_) => "QOS Preemption loop detected",
        Objection::DefaultQosNotGranted(_) => NO_DEFAULT_QOS,
        Objection::DefaultAccountDeleted(_) => "You can not remove the default account of a user",
        Objection::JobsActive(_) => "Job(s) active, cancel job(s) before remove",
        Objection::ParentLoop(_) => "Can't make an account a child of itself or of one of its children",
        Objection::RenamesMany => "Can only change one at a time",
        _ if is_denial(objection) => DENIED,
        _ => "Invalid change to the accounts",
    }
}

/// In words, such as `user ann in physics`.
pub fn association(key: &AssociationKey) -> String {
    let partition = key.partition.as_ref().map(|name| format!(" for partition {name}")).unwrap_or_default();
    match &key.user {
        Some(user) => format!("user {user} in {}{partition}", key.account),
        None => format!("account {}", key.account),
    }
}

pub fn subject(subject: &Subject) -> String {
    match subject {
        Subject::Account(name) => format!("account {name}"),
        Subject::User(name) => format!("user {name}"),
        Subject::Association(key, _) => association(key),
        Subject::Qos(name) => format!("QOS {name}"),
        Subject::Wckey(user, wckey) => format!("WCKey {wckey} of {user}"),
        Subject::Coordinator(user, account) => format!("coordinator {user} of {account}"),
    }
}

fn some<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    let listed = Vec::from_iter(items.iter().take(EXAMPLES).map(text)).join(", ");
    match items.len().saturating_sub(EXAMPLES) {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// The cause, and what would mend it.
pub fn explanation(objection: &Objection) -> String {
    let defaults =
        |list: &[(AssociationKey, QosName)]| some(list, |(key, qos)| format!("{} ({qos})", association(key)));
    match objection {
        Objection::NeedsLevel(level) => format!("this needs AdminLevel={}", spelling::admin_level(*level)),
        Objection::NotCoordinator(account) => {
            format!("this needs an operator, or a coordinator of {account}")
        }
        Objection::AboveParent(key, limit) => format!(
            "a coordinator cannot give {} a higher {} than its parent has",
            association(key),
            limit.as_ref().map_or("Priority", |limit| spelling::limit(limit).0)
        ),
        Objection::QosAboveParent(key, qos) => {
            format!("a coordinator cannot give {} the QOS {qos}, which its parent lacks", association(key))
        }
        Objection::UnknownAccount(name) | Objection::UnknownParent(name) => {
            format!("there is no account {name}")
        }
        Objection::UnknownUser(name) => format!("there is no user {name}; add them to an account first"),
        Objection::UnknownQos { name, known } => {
            format!("there is no QOS {name}; the cluster has {}", some(known, ToString::to_string))
        }
        Objection::UnknownTres(tres) => {
            format!(
                "the cluster does not track {tres}; add it to AccountingStorageTRES, or to a blueprint's `tracked_resources`"
            )
        }
        Objection::BadName(name) => format!(
            "{name:?} cannot be a name: none is empty or has a comma or a control character, and no QOS starts \
             with + or -"
        ),
        Objection::BadText(text) => format!("{text:?} has a control character"),
        Objection::BadFactor => "a factor or a usage is a number that is not negative".into(),
        Objection::TooMany { what, limit } => format!("there may be at most {limit} {what}"),
        Objection::ParentLoop(name) => format!("account {name} would lie beneath itself"),
        Objection::PreemptionLoop(name) => {
            format!("QOS {name} would preempt itself; WITHIN is the mode for that")
        }
        Objection::DefaultQosNotGranted(list) => {
            format!("these could not use their default QOS: {}", defaults(list))
        }
        Objection::QosIsDefault(list) => format!("it is the default QOS of {}", defaults(list)),
        Objection::DefaultAccountDeleted(list) => format!(
            "these users have other accounts, so first make one their default: {}",
            some(list, |(account, user)| format!("{user} (now {account})"))
        ),
        Objection::NotMembers(account, users) => {
            format!(
                "{account} cannot be the default of those who are not in it: {}",
                some(users, ToString::to_string)
            )
        }
        Objection::WckeyNotHeld(wckey, users) => {
            format!(
                "{wckey} cannot be the default of those who lack it: {}",
                some(users, ToString::to_string)
            )
        }
        Objection::NameTaken(name) => format!("there is already a user {name}"),
        Objection::RenamesMany => "only one user can be given a new name".into(),
        Objection::JobsActive(jobs) => {
            format!(
                "these jobs have not ended: {}",
                some(jobs, |(id, key)| format!("{id} of {}", association(key)))
            )
        }
        Objection::Permanent(it) => format!("every cluster has {}", subject(it)),
        Objection::AtLine(line, objection) => format!("line {line}: {}", explanation(objection)),
    }
}

/// As `sacctmgr` reports it.
pub fn setback(objection: &Objection, change: &Change, cluster: &str) -> Setback {
    let strangers = |what: &str, name: &str, users: &[UserName]| {
        let users = indented(users.iter().map(|user| format!("U = {user} C = {cluster}")));
        Setback::on_stdout(format!(
            " Can't modify because these users aren't associated with new default {what} '{name}'...\n{users}"
        ))
    };
    match objection {
        Objection::NotMembers(account, users) => strangers("account", account.as_str(), users),
        Objection::WckeyNotHeld(wckey, users) => strangers("wckey", wckey, users),
        _ => failure(objection, change, cluster).into(),
    }
}

fn failure(objection: &Objection, change: &Change, cluster: &str) -> Failure {
    let defaults = |list: &[(AssociationKey, QosName)]| {
        indented(list.iter().map(|(key, qos)| {
            format!("DefQOS = {:<10} {}", qos.as_str(), association_line(cluster, key, 20))
        }))
    };
    let (cause, advice) = (words(objection), explanation(objection));
    let text = match (objection, change) {
        (_, Change::Declare { .. }) if is_denial(objection) => {
            " Your user does not have sufficient privileges to load files.".into()
        }
        (Objection::AtLine(line, objection), _) => {
            let mut failure = failure(objection, change, cluster);
            failure.stderr += &format!(" Problem with line({line})\n");
            return failure;
        }
        (_, Change::AddAccounts(..)) if is_denial(objection) => {
            return Failure::new(1, " error: Only admins/operators/coordinators can add accounts")
                .hint(advice);
        }
        (_, Change::AddUsers { .. }) if is_denial(objection) || cause == NO_DEFAULT_QOS => {
            return Failure::new(1, format_args!(" error: Problem adding user associations: {cause}"))
                .hint(advice);
        }
        (_, Change::AddQos(..)) if is_denial(objection) => {
            return Failure::new(1, format_args!(" Problem adding QOS: {cause}")).hint(advice);
        }
        (_, Change::AddCoordinators(..)) if is_denial(objection) => {
            return Failure::new(1, format_args!(" Problem adding coordinator: {cause}")).hint(advice);
        }
        (Objection::NeedsLevel(AdminLevel::Administrator), Change::ModifyUsers(..)) => {
            return failed_request("You must be a super user to modify a users admin level", cause);
        }
        _ if is_denial(objection) => {
            return failed_request("Your user doesn't have privilege to perform this action", cause)
                .hint(advice);
        }
        (Objection::UnknownParent(name), _) => {
            format!(" error: No parent account '{name}' on cluster '{cluster}'")
        }
        (Objection::UnknownAccount(name), _) => format!(" You specified a non-existent account '{name}'."),
        (Objection::UnknownUser(name), _) => format!(" You specified a non-existent user '{name}'."),
        (Objection::UnknownQos { name, known }, _) => {
            return error(format_args!("You gave a bad qos '{name}'. Valid QOS's are {}", comma_list(known)));
        }
        (Objection::UnknownTres(tres), _) => {
            return error(format_args!("slurmdb_format_tres_str: no TRES known by type {tres}")).hint(advice);
        }
        (Objection::PreemptionLoop(_), _) => return failed_request(cause, cause).hint(advice),
        (Objection::DefaultQosNotGranted(list), _) => {
            let message = format!(
                "\n These associations don't have access to their default qos.\n Please give them access before \
                 they the default can be set to this.\n{}",
                defaults(list)
            );
            return failed_request(message, cause);
        }
        (Objection::QosIsDefault(list), _) => format!(
            " Associations listed below have these as their Default QOS.\n{} Please either remove the qos' listed \
             above from list and resubmit,\n or change the default qos to remove the qos.\n Changes Discarded",
            defaults(list)
        ),
        (Objection::DefaultAccountDeleted(list), _) => {
            let lines = list.iter().map(|(account, user)| {
                format!("C = {cluster:<15} A = {:<10} U = {:<9}", account.as_str(), user.as_str())
            });
            let remedy = match change {
                Change::DeleteAccounts(_) => {
                    "Please either remove the accounts listed above from list and resubmit,\n or change these \
                     users' default accounts to remove the account(s)."
                }
                _ => {
                    "You must change the default account of these users or remove the users completely from \
                     the affected clusters to allow these changes."
                }
            };
            format!(" Error with request: {cause}\n{} {remedy}\n Changes Discarded", indented(lines))
        }
        (Objection::JobsActive(jobs), _) => {
            let lines = jobs
                .iter()
                .map(|(id, key)| format!("JobID = {:<10} {}", id.0, association_line(cluster, key, 10)));
            format!(" Error with request: {cause}\n{}", indented(lines).trim_end_matches('\n'))
        }
        (Objection::Permanent(Subject::Account(_)), _) => {
            " You are not allowed to remove the root account.".into()
        }
        _ => return error(advice),
    };
    Failure::new(1, text)
}
