//! `add`.

use std::collections::BTreeSet;

use drover_model::accounting::{AccountSettings, Change, UserSettings};

use super::{Edit, coordinators, is_keyword, problem};
use crate::Failure;
use crate::sacctmgr::conditions::Conditions;
use crate::sacctmgr::settings;
use crate::sacctmgr::words::{self, Assignment, IsLogin};

/// A word with no key is a list of names.
fn assignments(words: &[String]) -> impl Iterator<Item = Assignment<'_>> {
    words.iter().filter(|word| !is_keyword(word)).map(|word| {
        Assignment::parse(word).unwrap_or(Assignment { whole: word, key: "Names", sign: None, value: word })
    })
}

/// Each once, in the order given.
fn required<T: Clone + Ord>(mut names: Vec<T>, kind: &str) -> Result<Vec<T>, Failure> {
    let mut seen = BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    if names.is_empty() { Err(problem(&format!("Need name of {kind} to add."))) } else { Ok(names) }
}

impl Edit {
    pub(in crate::sacctmgr) fn add_accounts(words: &[String]) -> Result<Self, Failure> {
        let (mut names, mut settings, mut conditions) =
            (Vec::new(), AccountSettings::default(), Conditions::default());
        for word in assignments(words) {
            if word.is("Names", 1) || word.is("Accounts", 1) || word.is("Acct", 4) {
                names.extend(words::names(word.value));
            } else if word.is("Clusters", 1) {
                conditions.clusters.extend(words::names(word.value));
            } else {
                settings::set_on_account(&mut settings, &word)?;
            }
        }
        Ok(Self::of(Change::AddAccounts(required(names, "account")?, settings), conditions))
    }

    pub(in crate::sacctmgr) fn add_users(words: &[String], is_login: IsLogin) -> Result<Self, Failure> {
        let (mut names, mut accounts, mut partitions, mut wckeys) = (vec![], vec![], vec![], vec![]);
        let (mut settings, mut conditions) = (UserSettings::default(), Conditions::default());
        for word in assignments(words) {
            if word.is("Names", 1) || word.is("Users", 1) {
                names.extend(words::user_names(word.value, is_login));
            } else if word.is("Accounts", 2) || word.is("Acct", 4) {
                accounts.extend(words::names(word.value));
            } else if word.is("Partitions", 2) {
                partitions.extend(words::entries(word.value).map(Into::into));
            } else if word.is("WCKeys", 1) {
                wckeys.extend(words::names(word.value));
            } else if word.is("Clusters", 1) {
                conditions.clusters.extend(words::names(word.value));
            } else {
                settings::set_on_user(&mut settings, &word)?;
            }
        }
        let names = required(names, "user")?;
        let has_default = settings.default_account.is_some() || settings.default_wckey.is_some();
        if accounts.is_empty() && wckeys.is_empty() && !has_default {
            return Err(problem("Need name of account or wckey to add."));
        }
        let strangers = names.iter().filter(|name| !is_login(name.as_str()));
        let cautions = strangers.map(|name| format!("There is no uid for user '{name}'")).collect();
        Ok(Self {
            change: Change::AddUsers { names, accounts, partitions, wckeys, settings },
            cautions,
            conditions,
        })
    }

    pub(in crate::sacctmgr) fn add_qos(words: &[String]) -> Result<Self, Failure> {
        let (mut names, mut settings) = (Vec::new(), Vec::new());
        for word in assignments(words) {
            match word.is("Names", 1) {
                true => names.extend(words::names(word.value)),
                false => settings.push(settings::of_qos(&word)?),
            }
        }
        Ok(Self::of(Change::AddQos(required(names, "qos")?, settings), Conditions::default()))
    }

    pub(in crate::sacctmgr) fn add_coordinators(
        words: &[String],
        is_login: IsLogin,
    ) -> Result<Self, Failure> {
        match coordinators(words, is_login)? {
            (users, _) if users.is_empty() => Err(problem("You need to specify a user list here.")),
            (_, accounts) if accounts.is_empty() => Err(problem("You need to specify an account list here.")),
            (users, accounts) => {
                Ok(Self::of(Change::AddCoordinators(users, accounts), Conditions::default()))
            }
        }
    }
}
