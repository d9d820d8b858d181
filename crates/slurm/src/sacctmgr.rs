//! `sacctmgr`: from the words of one command to what it asks for.

mod amend;
mod conditions;
mod dump;
mod edit;
mod fields;
pub mod history;
mod instances;
mod limits;
mod listing;
mod load;
pub mod objections;
mod options;
mod service;
mod settings;
mod spelling;
#[cfg(test)]
mod tests;
mod vocabulary;
mod words;

use std::fmt::Display;

pub use self::amend::Amend;
pub use self::conditions::{Conditions, PROTOCOL};
pub use self::dump::{Dump, PREFACE};
use self::edit::Target;
pub use self::edit::echo::deleted_lines;
pub use self::edit::{Edit, Setback, add_cluster};
pub use self::instances::{InstanceConditions, InstanceLine, Instances};
pub use self::listing::{Listing, Records, Sheet, Switch, coordinators};
pub use self::load::Load;
pub use self::options::{Action, Mode, OPTIONS, parse};
pub use self::service::{Stats, configuration};
pub use self::settings::PARENT_SHARES;
pub use self::vocabulary::{COMMANDS, Command, ENTITIES, Entity, Subject, TARGETS, Word};
use self::vocabulary::{find, lookup};
pub use self::words::{IsLogin, user_name};
use crate::getopt::Support::NoEffect;
use crate::table::stands_for;
use crate::{Failure, version};

const NO_ENTITY: &str = r#"No valid entity in list command
Input line must include "Account", "Association", "Cluster", "Configuration",
"Event", "Federation", "Problem", "QOS", "Resource", "Reservation",
"RunAwayJobs", "Stats", "Transaction", "TRES", "User", or "WCKey""#;

/// What a command comes to.
#[derive(Debug)]
pub enum Plan {
    /// Text that needs no controller, such as the help.
    Print(String),
    Ping,
    Show(Box<Listing>),
    Instances(Box<Instances>),
    History(history::Asked),
    Archive(drover_model::ArchiveOrder),
    /// With its start and end, if they are given.
    Rollup(Vec<String>),
    RunawayJobs,
    Configuration,
    Stats(Stats),
    ClearStats,
    Edit(Box<Edit>),
    Amend(Amend),
    AddCluster(Vec<String>),
    Dump(Dump),
    Load(Load),
    BeQuiet(bool),
    Quit,
}

pub fn plan(words: &[String], mode: &Mode, is_login: IsLogin) -> Result<Plan, Failure> {
    let Some((given, words)) = words.split_first() else { return Ok(Plan::Print(String::new())) };
    if lookup(COMMANDS, given).is_some_and(|word| matches!(word.support, NoEffect(_))) {
        return Ok(Plan::Print(String::new()));
    }
    let command = find(COMMANDS, given, "")?;
    match command.ok_or_else(|| Failure::new(1, format_args!("invalid keyword: {given}")))? {
        Command::Add
        | Command::Archive
        | Command::Clear
        | Command::Delete
        | Command::Load
        | Command::Modify
        | Command::Rollup
            if mode.is_read_only =>
        {
            Err(Failure::new(1, "Can't run this command in readonly mode."))
        }
        Command::Add => match target("add", words)? {
            (Target::Cluster, words) => return edit::cluster_names(words).map(Plan::AddCluster),
            (Target::Account, words) => Edit::add_accounts(words),
            (Target::Coordinator, words) => Edit::add_coordinators(words, is_login),
            (Target::Job, _) => Err(no_entity("add")),
            (Target::Qos, words) => Edit::add_qos(words),
            (Target::User, words) => Edit::add_users(words, is_login),
        }
        .map(Plan::from),
        Command::Modify => match target("modify", words)? {
            (Target::Job, words) => Amend::parse(words).map(Plan::Amend),
            (target, words) => Edit::modify(target, words, is_login).map(Plan::from),
        },
        Command::Clear => match words {
            [word] if stands_for(word, "stats", 1) => Ok(Plan::ClearStats),
            _ => Err(Failure::new(1, "No valid entity in clear command\nInput line must include \"Stats\"")),
        },
        Command::Delete => {
            target("delete", words).and_then(|(it, words)| Edit::delete(it, words, is_login)).map(Plan::from)
        }
        Command::Archive => history::archive::parse(words).map(Plan::Archive),
        Command::Rollup => Ok(Plan::Rollup(words.into())),
        Command::Dump => Dump::parse(words).map(Plan::Dump),
        Command::Load => Load::parse(words).map(Plan::Load),
        Command::Show => show(words, mode, is_login),
        _ if !words.is_empty() => {
            Err(Failure::new(1, format_args!("too many arguments for keyword:{given}")))
        }
        Command::Help => Ok(Plan::Print(options::help())),
        Command::Ping => Ok(Plan::Ping),
        Command::Quiet => Ok(Plan::BeQuiet(true)),
        Command::Quit => Ok(Plan::Quit),
        Command::Verbose => Ok(Plan::BeQuiet(false)),
        Command::Version => Ok(Plan::Print(version())),
    }
}

impl From<Edit> for Plan {
    fn from(edit: Edit) -> Self {
        Self::Edit(Box::new(edit))
    }
}

fn show(words: &[String], mode: &Mode, is_login: IsLogin) -> Result<Plan, Failure> {
    let no_entity = || Failure::new(1, NO_ENTITY);
    let (entity, words) = words.split_first().ok_or_else(no_entity)?;
    match find(ENTITIES, entity, "show ")?.ok_or_else(no_entity)? {
        Subject::Accounting(entity) => {
            Listing::parse(entity, words, mode, is_login).map(Box::new).map(Plan::Show)
        }
        Subject::Instances => Instances::parse(words, mode.style.clone()).map(Box::new).map(Plan::Instances),
        Subject::History(chapter) => {
            Ok(Plan::History(history::Asked { chapter, words: words.into(), style: mode.style.clone() }))
        }
        Subject::Configuration => Ok(Plan::Configuration),
        Subject::Stats => Stats::parse(words).map(Plan::Stats),
        Subject::RunawayJobs => Ok(Plan::RunawayJobs),
    }
}

/// What the first word names, and the words after it.
fn target<'a>(command: &str, words: &'a [String]) -> Result<(Target, &'a [String]), Failure> {
    let (entity, words) = words.split_first().ok_or_else(|| no_entity(command))?;
    Ok((find(TARGETS, entity, &format!("{command} "))?.ok_or_else(|| no_entity(command))?, words))
}

fn no_entity(command: &str) -> Failure {
    let list = match command {
        "modify" => r#""Federation", "Job", "QOS", "Resource" or "User""#,
        _ => r#""Coordinator", "Federation", "QOS", "Resource", or "User""#,
    };
    let advice = format!(r#"Input line must include "Account", "Cluster", {list}"#);
    Failure::new(1, format_args!("No valid entity in {command} command\n{advice}"))
}

/// What `ping` prints once the controller on `host` has answered.
pub fn pong(host: &str) -> String {
    format!("slurmdbd(primary) at {host} is UP\n")
}

fn error(message: impl Display) -> Failure {
    Failure::error(1, "sacctmgr", message)
}
