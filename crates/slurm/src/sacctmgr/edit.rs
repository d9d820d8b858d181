//! `add`, `modify` and `delete`: the change that their words ask for.

mod add;
pub(super) mod echo;

use drover_model::accounting::{AccountSettings, Change, UserSettings};
use drover_model::{AccountName, UserName};

use super::conditions::Conditions;
use super::words::{self, Assignment, IsLogin};
use super::{Entity, error, no_entity, settings, stands_for};
use crate::{Failure, ONE_CLUSTER};

/// What can be added, modified or deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Account,
    Cluster,
    Coordinator,
    Job,
    Qos,
    User,
}

#[derive(Debug)]
pub struct Edit {
    pub change: Change,
    /// What to ask the user before going on.
    pub cautions: Vec<String>,
    conditions: Conditions,
}

/// A failure, part of which Slurm prints on standard output.
#[derive(Debug, PartialEq, Eq)]
pub struct Setback {
    pub stdout: String,
    pub failure: Failure,
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self { stdout: String::new(), failure }
    }
}

impl Setback {
    pub(super) fn on_stdout(stdout: String) -> Self {
        Self { stdout, failure: Failure::silent(1) }
    }
}

fn is_keyword(word: &str) -> bool {
    stands_for(word, "Where", 5) || stands_for(word, "Set", 3)
}

fn problem(text: &str) -> Failure {
    Failure::new(1, format_args!(" {text}"))
}

impl Edit {
    pub fn of(change: Change, conditions: Conditions) -> Self {
        Self { change, cautions: Vec::new(), conditions }
    }

    pub(super) fn modify(target: Target, words: &[String], is_login: IsLogin) -> Result<Self, Failure> {
        let entity = match target {
            Target::Account => Entity::Account,
            Target::Qos => Entity::Qos,
            Target::User => Entity::User,
            Target::Cluster => Entity::Cluster,
            Target::Coordinator | Target::Job => return Err(no_entity("modify")),
        };
        let (mut conditions, mut values, mut is_setting) = (Conditions::default(), Vec::new(), false);
        for word in words {
            match is_keyword(word) {
                true => is_setting = stands_for(word, "Set", 3),
                false if !is_setting => conditions.add(entity, word, is_login)?,
                false => values.push(Assignment::parse(word).ok_or_else(|| settings::unknown_option(word))?),
            }
        }
        let change = match &values[..] {
            [] => return Err(problem("You didn't give me anything to set")),
            [usage] if usage.is("RawUsage", 7) => set_usage(entity, &conditions, usage)?,
            _ if values.iter().any(|word| word.is("RawUsage", 7)) => {
                return Err(error("RawUsage is set by a command of its own, with no other value"));
            }
            _ => set_values(entity, &conditions, &values, is_login)?,
        };
        let is_sweeping = !conditions.is_given && entity != Entity::Cluster;
        let cautions =
            Vec::from_iter(is_sweeping.then(|| "You didn't set any conditions with 'WHERE'.".into()));
        Ok(Self { change, cautions, conditions })
    }

    pub(super) fn delete(target: Target, words: &[String], is_login: IsLogin) -> Result<Self, Failure> {
        let entity = match target {
            Target::Account => Entity::Account,
            Target::Qos => Entity::Qos,
            Target::User => Entity::User,
            Target::Cluster => {
                return Err(error(format_args!("delete cluster is not supported by Drover: {ONE_CLUSTER}")));
            }
            Target::Job => return Err(no_entity("delete")),
            Target::Coordinator => {
                let (users, accounts) = coordinators(words, is_login)?;
                if users.is_empty() && accounts.is_empty() {
                    return Err(problem("You need to specify a user list or account list here."));
                }
                return Ok(Self::of(Change::DeleteCoordinators(users, accounts), Conditions::default()));
            }
        };
        let mut conditions = Conditions::default();
        words
            .iter()
            .filter(|word| !is_keyword(word))
            .try_for_each(|word| conditions.add(entity, word, is_login))?;
        if !conditions.is_given {
            return Err(problem("No conditions given to remove, not executing."));
        }
        let which = conditions.selection.clone();
        let change = match entity {
            Entity::Account if which.users.iter().any(Option::is_some) => Change::DeleteAssociations(which),
            Entity::Account => Change::DeleteAccounts(which),
            Entity::Qos => Change::DeleteQos(which),
            _ if !which.wckeys.is_empty() => Change::DeleteWckeys(which),
            _ if conditions.tests_associations => Change::DeleteAssociations(which),
            _ => Change::DeleteUsers(which),
        };
        Ok(Self::of(change, conditions))
    }

    /// For a user who says no to a caution.
    pub fn abandoned(&self) -> Setback {
        match self.change {
            Change::AddUsers { .. } => Failure::silent(1).into(),
            _ => Setback { stdout: "Aborted\n".into(), failure: Failure::silent(0) },
        }
    }

    /// Refuses a change that is meant for another cluster.
    pub fn check_cluster(&self, own: &str) -> Result<(), Setback> {
        let mut others = self.conditions.clusters.iter().filter(|name| !name.eq_ignore_ascii_case(own));
        let failure = match (&self.change, others.next()) {
            (Change::AddAccounts(..) | Change::AddUsers { .. }, Some(other)) => problem(&format!(
                "error: Cluster '{other}' has not been added yet, please contact your admin before adding \
                 accounts to it"
            )),
            _ if self.conditions.admit_cluster(own) => return Ok(()),
            (Change::Declare { .. }, Some(other)) => {
                return Err(problem(&format!("Cluster {other} doesn't exist."))
                    .hint(format_args!("to load the file into this cluster, add cluster={own}"))
                    .into());
            }
            _ => return Err(self.no_change(&Default::default(), own)),
        };
        Err(failure.hint(format_args!("{ONE_CLUSTER}; this one is {own}")).into())
    }
}

/// What `add cluster` comes to, when the cluster's name is `own`.
pub fn add_cluster(names: &[String], own: &str) -> Setback {
    match names.iter().find(|name| !name.eq_ignore_ascii_case(own)) {
        None => Setback::on_stdout(format!(" This cluster {own} already exists.  Not adding.\n")),
        Some(name) => {
            error(format_args!("add cluster {name} is not supported by Drover: {ONE_CLUSTER}")).into()
        }
    }
}

pub(super) fn cluster_names(words: &[String]) -> Result<Vec<String>, Failure> {
    let lists =
        words.iter().filter(|word| !is_keyword(word)).filter_map(|word| match Assignment::parse(word) {
            Some(word) => (word.is("Names", 1) || word.is("Clusters", 3)).then_some(word.value),
            None => Some(word.as_str()),
        });
    let names = Vec::from_iter(lists.flat_map(words::names));
    if names.is_empty() { Err(problem("Need name of cluster to add.")) } else { Ok(names) }
}

fn set_usage(entity: Entity, conditions: &Conditions, word: &Assignment) -> Result<Change, Failure> {
    let (mut which, usage) = (conditions.selection.clone(), settings::factor("RawUsage", word.value)?);
    match (entity, usage) {
        (Entity::Qos, Some(usage)) => Ok(Change::SetQosUsage(which, usage)),
        (Entity::Cluster, _) => Err(settings::unknown_option(word.whole)),
        _ if usage != Some(0.0.into()) => Err(error("Raw usage can only be set to 0 (zero)")),
        _ if which.accounts.is_empty() => Err(error("An account must be specified")),
        (Entity::User, _) if which.users.is_empty() => Err(error("A user must be specified")),
        _ => {
            which.users.extend(which.users.is_empty().then_some(None));
            Ok(Change::ResetUsage(which))
        }
    }
}

fn set_values(
    entity: Entity,
    conditions: &Conditions,
    values: &[Assignment],
    is_login: IsLogin,
) -> Result<Change, Failure> {
    let which = conditions.selection.clone();
    Ok(match entity {
        Entity::Account => {
            let mut settings = AccountSettings::default();
            values.iter().try_for_each(|word| settings::set_on_account(&mut settings, word))?;
            Change::ModifyAccounts(which, settings)
        }
        Entity::User => {
            let (mut settings, mut name) = (UserSettings::default(), None);
            for word in values {
                match word.is("NewName", 3) {
                    true => name = Some(words::user_name(word.value, is_login)),
                    false => settings::set_on_user(&mut settings, word)?,
                }
            }
            Change::ModifyUsers(which, settings, name)
        }
        Entity::Qos => {
            Change::ModifyQos(which, values.iter().map(settings::of_qos).collect::<Result<_, _>>()?)
        }
        _ => Change::ModifyCluster(
            values.iter().map(settings::require_of_association).collect::<Result<_, _>>()?,
        ),
    })
}

fn coordinators(words: &[String], is_login: IsLogin) -> Result<(Vec<UserName>, Vec<AccountName>), Failure> {
    let (mut users, mut accounts) = (Vec::new(), Vec::new());
    for word in words.iter().filter(|word| !is_keyword(word)) {
        let assignment = Assignment::parse(word);
        if words::entries(assignment.map_or(word.as_str(), |it| it.value)).next().is_none() {
            return Err(problem(&format!("No name was given in: {word}")));
        }
        match assignment {
            None => users.extend(words::user_names(word, is_login)),
            Some(it) if it.is("Names", 1) || it.is("Users", 1) => {
                users.extend(words::user_names(it.value, is_login))
            }
            Some(it) if it.is("Accounts", 2) || it.is("Acct", 4) => accounts.extend(words::names(it.value)),
            Some(_) => return Err(problem(&format!("Unknown condition: {word}"))),
        }
    }
    Ok((users, accounts))
}
