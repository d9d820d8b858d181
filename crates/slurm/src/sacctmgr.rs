//! `sacctmgr`, read-only: the one cluster, account, user and QOS of a fresh install, the TRES, and
//! the cloud's instances.

mod fields;
pub mod history;
mod instances;
mod listing;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fmt::{Display, Write};

pub use self::instances::Instances;
pub use self::listing::Listing;
use crate::getopt::Support::{NoEffect, Refused, Works};
use crate::getopt::Takes::{Nothing, OptionalValue};
use crate::getopt::{self, Flag, Operands, Support};
use crate::sacct::table::{Layout, Style, abbreviates};
use crate::{Failure, VERSION};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Associations,
    Help,
    NoHeader,
    Parsable,
    Parsable2,
    Usage,
    Version,
}

const NOT_STRUCTURED: Support<Action> = Refused("structured output is not built yet; use --parsable2");

pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("associations", Some('s'), Nothing, Works(Action::Associations, "the same as WithAssoc")),
    Flag::new("help", Some('h'), Nothing, Works(Action::Help, "print this help")),
    Flag::new("immediate", Some('i'), Nothing, NoEffect("no command asks before it goes ahead")),
    Flag::new("json", None, OptionalValue("PARSER"), NOT_STRUCTURED),
    Flag::new("noheader", Some('n'), Nothing, Works(Action::NoHeader, "leave out the header")),
    Flag::new("parsable", Some('p'), Nothing, Works(Action::Parsable, "print | after each field")),
    Flag::new("parsable2", Some('P'), Nothing, Works(Action::Parsable2, "print | between fields")),
    Flag::new("quiet", Some('Q'), Nothing, NoEffect("there are no messages but errors")),
    Flag::new("readonly", Some('r'), Nothing, NoEffect("no command changes anything")),
    Flag::new("usage", None, Nothing, Works(Action::Usage, "print a short usage message")),
    Flag::new("verbose", Some('v'), Nothing, NoEffect("there is no more to report")),
    Flag::new("version", Some('V'), Nothing, Works(Action::Version, "print the version")),
    Flag::new("yaml", None, OptionalValue("PARSER"), NOT_STRUCTURED),
];

/// A command or an entity, which may be cut down to its `shortest` first letters.
#[derive(Debug)]
pub struct Word<A> {
    pub name: &'static str,
    shortest: usize,
    pub support: Support<A>,
}

const fn word<A>(name: &'static str, shortest: usize, support: Support<A>) -> Word<A> {
    Word { name, shortest, support }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Help,
    Ping,
    Show,
    Version,
}

const NO_ACCOUNTS: &str = "accounts, users and qualities of service cannot be changed yet";
const NO_DAEMON: &str = "there is no accounting daemon; the controller keeps the history";
const NO_PROMPT: &str = "there is no interactive mode; give one command on the command line";

pub static COMMANDS: &[Word<Command>] = &[
    word("add", 3, Refused(NO_ACCOUNTS)),
    word("archive", 3, Refused("the history cannot be archived yet")),
    word("clear", 3, Refused(NO_DAEMON)),
    word("create", 3, Refused(NO_ACCOUNTS)),
    word("delete", 3, Refused(NO_ACCOUNTS)),
    word("dump", 3, Refused(NO_ACCOUNTS)),
    word("exit", 4, Refused(NO_PROMPT)),
    word("help", 2, Works(Command::Help, "print this help")),
    word("list", 3, Works(Command::Show, "the same as show")),
    word("load", 2, Refused(NO_ACCOUNTS)),
    word("modify", 1, Refused(NO_ACCOUNTS)),
    word("ping", 4, Works(Command::Ping, "say whether the controller, which keeps the history, answers")),
    word("quiet", 4, Refused(NO_PROMPT)),
    word("quit", 4, Refused(NO_PROMPT)),
    word("reconfigure", 4, Refused(NO_DAEMON)),
    word("remove", 3, Refused(NO_ACCOUNTS)),
    word("rollup", 2, Refused(NO_DAEMON)),
    word("show", 3, Works(Command::Show, "list an entity: show ENTITY [where KEY=LIST]... [format=FIELDS]")),
    word("shutdown", 4, Refused(NO_DAEMON)),
    word("update", 1, Refused(NO_ACCOUNTS)),
    word("verbose", 4, Refused(NO_PROMPT)),
    word("version", 4, Works(Command::Version, "print the version")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Account,
    Association,
    Cluster,
    Qos,
    Tres,
    User,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Accounting(Entity),
    Instances,
}

pub static ENTITIES: &[Word<Subject>] = &[
    word("accounts", 2, Works(Subject::Accounting(Entity::Account), "the one account, root")),
    word("acct", 4, Works(Subject::Accounting(Entity::Account), "the same as accounts")),
    word(
        "associations",
        2,
        Works(Subject::Accounting(Entity::Association), "those of the account root and the user root"),
    ),
    word("clusters", 2, Works(Subject::Accounting(Entity::Cluster), "this cluster")),
    word("configuration", 2, Refused(NO_DAEMON)),
    word("coordinators", 3, Refused("there are no coordinators yet")),
    word("events", 1, Refused("no history of nodes is kept yet")),
    word("federation", 1, Refused("there are no federations")),
    word(
        "instances",
        1,
        Works(
            Subject::Instances,
            "the cloud's machines since yesterday, by Start, End, Nodes, InstanceId and more",
        ),
    ),
    word("jobs", 1, Refused("sacct lists jobs")),
    word("problems", 1, Refused("accounts are not built yet")),
    word("qos", 1, Works(Subject::Accounting(Entity::Qos), "the one quality of service, normal")),
    word("reservations", 5, Refused("reservations are not built yet")),
    word("resource", 4, Refused("licences are set in the cluster's file")),
    word("runawayjobs", 2, Refused("the queue and the history are one store, so they cannot differ")),
    word("stats", 1, Refused(NO_DAEMON)),
    word("transactions", 1, Refused(NO_ACCOUNTS)),
    word("tres", 3, Works(Subject::Accounting(Entity::Tres), "the resources that are tracked")),
    word("txn", 2, Refused(NO_ACCOUNTS)),
    word("users", 1, Works(Subject::Accounting(Entity::User), "the one user with an association, root")),
    word("wckeys", 1, Refused("workload keys are recorded with each job, and not managed")),
];

const USAGE: &str = "Usage: sacctmgr [OPTION]... COMMAND\n";
const NO_ENTITY: &str = r#"No valid entity in list command
Input line must include "Account", "Association", "Cluster", "Configuration",
"Event", "Federation", "Problem", "QOS", "Resource", "Reservation",
"RunAwayJobs", "Stats", "Transaction", "TRES", "User", or "WCKey""#;

/// What a command line comes to.
#[derive(Debug)]
pub enum Plan {
    /// Text that needs no controller, such as the help.
    Print(String),
    Ping,
    Show(Listing),
    Instances(Box<Instances>),
}

pub fn parse(arguments: &[OsString]) -> Result<Plan, Failure> {
    let line =
        getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(|error| error.failure("sacctmgr", 1))?;
    let version = || Ok(Plan::Print(format!("slurm {VERSION}\n")));
    let (mut style, mut with_associations) = (Style::default(), false);
    for action in line.options.iter().filter_map(|(flag, _)| flag.action().ok().flatten()) {
        match action {
            Action::Associations => with_associations = true,
            Action::Help => return Ok(Plan::Print(help())),
            Action::NoHeader => style.header = false,
            Action::Parsable => style.layout = Layout::Terminated,
            Action::Parsable2 => style.layout = Layout::Separated,
            Action::Usage => return Ok(Plan::Print(USAGE.into())),
            Action::Version => return version(),
        }
    }
    let words: Vec<_> = line.operands.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let (command, words) = words.split_first().ok_or_else(|| error(NO_PROMPT))?;
    match find(COMMANDS, command, "")?
        .ok_or_else(|| Failure::new(1, format_args!("invalid keyword: {command}")))?
    {
        Command::Show => {
            let no_entity = || Failure::new(1, NO_ENTITY);
            let (entity, words) = words.split_first().ok_or_else(no_entity)?;
            match find(ENTITIES, entity, "show ")?.ok_or_else(no_entity)? {
                Subject::Accounting(entity) => {
                    Listing::parse(entity, words, style, with_associations).map(Plan::Show)
                }
                Subject::Instances => Instances::parse(words, style).map(Box::new).map(Plan::Instances),
            }
        }
        _ if !words.is_empty() => {
            Err(Failure::new(1, format_args!("too many arguments for keyword:{command}")))
        }
        Command::Help => Ok(Plan::Print(help())),
        Command::Ping => Ok(Plan::Ping),
        Command::Version => version(),
    }
}

/// What `ping` prints once the controller on `host` has answered.
pub fn pong(host: &str) -> String {
    format!("slurmdbd(primary) at {host} is UP\n")
}

/// Whether `given` is at least the `shortest` first letters of `name`.
fn stands_for(given: &str, name: &str, shortest: usize) -> bool {
    given.len() >= shortest && abbreviates(given, name)
}

/// The last word of `table` that `given` stands for. A refusal names it after `context`.
fn find<A: Copy>(table: &[Word<A>], given: &str, context: &str) -> Result<Option<A>, Failure> {
    match table.iter().rfind(|word| stands_for(given, word.name, word.shortest)) {
        None => Ok(None),
        Some(Word { support: Works(action, _), .. }) => Ok(Some(*action)),
        Some(Word { name, support: Refused(why) | NoEffect(why), .. }) => {
            Err(error(format_args!("{context}{name} is not supported by Drover: {why}")))
        }
    }
}

fn error(message: impl Display) -> Failure {
    Failure::error(1, "sacctmgr", message)
}

fn help() -> String {
    fn lines<A>(table: &[Word<A>]) -> String {
        let mut text = String::new();
        for word in table {
            if let Works(_, help) = word.support {
                let _ = writeln!(text, "  {:<14} {help}", word.name);
            }
        }
        text
    }
    let (options, commands, entities) = (getopt::help(OPTIONS), lines(COMMANDS), lines(ENTITIES));
    format!(
        "{USAGE}Shows what jobs are accounted under. It changes nothing.\n\n\
         Options:\n{options}\nCommands:\n{commands}\nEntities:\n{entities}"
    )
}
