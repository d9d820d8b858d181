//! `sacctmgr`: its options, its commands, and the entities that they are about.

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
mod service;
mod settings;
mod spelling;
#[cfg(test)]
mod tests;
mod words;

use std::ffi::OsString;
use std::fmt::{Display, Write};

pub use self::amend::Amend;
pub use self::conditions::{Conditions, PROTOCOL};
pub use self::dump::{Dump, PREFACE};
use self::edit::Target;
pub use self::edit::echo::deleted_lines;
pub use self::edit::{Edit, Setback, add_cluster};
use self::history::Chapter;
pub use self::instances::{InstanceConditions, InstanceLine, Instances};
pub use self::listing::{Listing, Records, Sheet, Switch, coordinators};
pub use self::load::Load;
pub use self::service::{Stats, configuration};
pub use self::settings::PARENT_SHARES;
pub use self::words::{IsLogin, user_name};
use crate::getopt::Support::{NoEffect, Refused, Works};
use crate::getopt::Takes::{Nothing, OptionalValue};
use crate::getopt::{self, Flag, Operands, Support};
use crate::structured::{Structured, Syntax};
use crate::table::{Layout, Style, stands_for};
use crate::{Failure, version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Associations,
    Help,
    Immediate,
    NoHeader,
    Parsable,
    Parsable2,
    Quiet,
    ReadOnly,
    Structured(Syntax),
    Version,
}

pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("associations", Some('s'), Nothing, Works(Action::Associations, "the same as WithAssoc")),
    Flag::new("help", Some('h'), Nothing, Works(Action::Help, "print this help")),
    Flag::new("immediate", Some('i'), Nothing, Works(Action::Immediate, "make changes without asking first")),
    Flag::new(
        "json",
        None,
        OptionalValue("PARSER"),
        Works(Action::Structured(Syntax::Json), "show records as JSON"),
    ),
    Flag::new("noheader", Some('n'), Nothing, Works(Action::NoHeader, "leave out the header")),
    Flag::new("parsable", Some('p'), Nothing, Works(Action::Parsable, "print | after each field")),
    Flag::new("parsable2", Some('P'), Nothing, Works(Action::Parsable2, "print | between fields")),
    Flag::new("quiet", Some('Q'), Nothing, Works(Action::Quiet, "do not repeat what dump writes")),
    Flag::new("readonly", Some('r'), Nothing, Works(Action::ReadOnly, "refuse every change")),
    Flag::new("usage", None, Nothing, Works(Action::Help, "the same as --help")),
    Flag::new("verbose", Some('v'), Nothing, NoEffect("there is no more to report")),
    Flag::new("version", Some('V'), Nothing, Works(Action::Version, "print the version")),
    Flag::new(
        "yaml",
        None,
        OptionalValue("PARSER"),
        Works(Action::Structured(Syntax::Yaml), "show records as YAML"),
    ),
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
    Add,
    Archive,
    Clear,
    Delete,
    Dump,
    Help,
    Load,
    Modify,
    Ping,
    Quiet,
    Quit,
    Rollup,
    Show,
    Verbose,
    Version,
}

const NO_DAEMON: &str = "there is no accounting daemon; the controller keeps the history";

pub static COMMANDS: &[Word<Command>] = &[
    word(
        "add",
        3,
        Works(Command::Add, "add accounts, users, QOS or coordinators: add ENTITY NAMES [KEY=VALUE]..."),
    ),
    word(
        "archive",
        3,
        Works(Command::Archive, "purge the history, or read an archive: archive dump|load [KEY=VALUE]..."),
    ),
    word("clear", 3, Works(Command::Clear, "clear stats: count afresh, for sdiag too")),
    word("create", 3, Works(Command::Add, "the same as add")),
    word("delete", 3, Works(Command::Delete, "delete records: delete ENTITY [where] KEY=LIST...")),
    word("dump", 3, Works(Command::Dump, "write the associations to a file: dump CLUSTER [file=FILE]")),
    word("exit", 4, Works(Command::Quit, "stop reading commands from standard input")),
    word("help", 2, Works(Command::Help, "print this help")),
    word("list", 3, Works(Command::Show, "the same as show")),
    word("load", 2, Works(Command::Load, "read such a file: load FILE [clean] [cluster=NAME]")),
    word(
        "modify",
        1,
        Works(Command::Modify, "change records: modify ENTITY [where] KEY=LIST... set KEY=VALUE..."),
    ),
    word("ping", 4, Works(Command::Ping, "say whether the controller, which keeps the history, answers")),
    word("quiet", 4, Works(Command::Quiet, "the same as --quiet, for the commands that follow")),
    word("quit", 4, Works(Command::Quit, "the same as exit")),
    word("reconfigure", 4, NoEffect("there is no accounting daemon, and so no file of its own to read")),
    word("remove", 3, Works(Command::Delete, "the same as delete")),
    word("rollup", 2, Works(Command::Rollup, "store the usage of each past hour, which speeds sreport up")),
    word("show", 3, Works(Command::Show, "list an entity: show ENTITY [where KEY=LIST]... [format=FIELDS]")),
    word("shutdown", 4, Refused(NO_DAEMON)),
    word("update", 1, Works(Command::Modify, "the same as modify")),
    word("verbose", 4, Works(Command::Verbose, "undo quiet")),
    word("version", 4, Works(Command::Version, "print the version")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Account,
    Association,
    Cluster,
    Problem,
    Qos,
    Tres,
    User,
    Wckey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Accounting(Entity),
    History(Chapter),
    Configuration,
    Instances,
    RunawayJobs,
    Stats,
}

const NO_FEDERATIONS: &str = "there are no federations";
const NO_RESOURCES: &str = "licences are set in the cluster's file";

/// What `add`, `modify` and `delete` take.
pub static TARGETS: &[Word<Target>] = &[
    word("accounts", 1, Works(Target::Account, "with all that lies beneath them")),
    word("acct", 4, Works(Target::Account, "the same as accounts")),
    word("clusters", 2, Works(Target::Cluster, "modify sets what every association inherits")),
    word("coordinators", 2, Works(Target::Coordinator, "who manage an account, by Account and Names")),
    word("federation", 1, Refused(NO_FEDERATIONS)),
    word(
        "jobs",
        1,
        Works(Target::Job, "modify sets the comments, WCKey or derived exit code of one that has ended"),
    ),
    word("qos", 1, Works(Target::Qos, "qualities of service")),
    word("resource", 1, Refused(NO_RESOURCES)),
    word("users", 1, Works(Target::User, "with their associations and WCKeys")),
];

pub static ENTITIES: &[Word<Subject>] = &[
    word("accounts", 2, Works(Subject::Accounting(Entity::Account), "the accounts")),
    word("acct", 4, Works(Subject::Accounting(Entity::Account), "the same as accounts")),
    word(
        "associations",
        2,
        Works(Subject::Accounting(Entity::Association), "each account, and each user in it"),
    ),
    word("clusters", 2, Works(Subject::Accounting(Entity::Cluster), "this cluster")),
    word("configuration", 2, Works(Subject::Configuration, "the settings that bear on accounting")),
    word("coordinators", 3, Refused("`show account withcoord` and `show user withcoord` list them")),
    word(
        "events",
        1,
        Works(Subject::History(Chapter::Events), "when nodes were out of service, and the cluster's sizes"),
    ),
    word("federation", 1, Refused(NO_FEDERATIONS)),
    word(
        "instances",
        1,
        Works(
            Subject::Instances,
            "the cloud's machines since yesterday, by Start, End, Nodes, InstanceId and more",
        ),
    ),
    word("jobs", 1, Refused("sacct lists jobs")),
    word(
        "problems",
        1,
        Works(Subject::Accounting(Entity::Problem), "empty accounts, and users with no account or no uid"),
    ),
    word("qos", 1, Works(Subject::Accounting(Entity::Qos), "the qualities of service")),
    word(
        "reservations",
        5,
        Works(Subject::History(Chapter::Reservations), "the reservations since yesterday"),
    ),
    word("resource", 4, Refused(NO_RESOURCES)),
    word(
        "runawayjobs",
        2,
        Works(Subject::RunawayJobs, "none, since the queue and the history are one store"),
    ),
    word(
        "stats",
        1,
        Works(Subject::Stats, "how many requests were about accounting, and how long they took"),
    ),
    word(
        "transactions",
        1,
        Works(Subject::History(Chapter::Transactions), "who changed the accounts, and how"),
    ),
    word("tres", 3, Works(Subject::Accounting(Entity::Tres), "the resources that are tracked")),
    word("txn", 2, Works(Subject::History(Chapter::Transactions), "the same as transactions")),
    word("users", 1, Works(Subject::Accounting(Entity::User), "the users")),
    word("wckeys", 1, Works(Subject::Accounting(Entity::Wckey), "each user's workload keys")),
];

const USAGE: &str = "Usage: sacctmgr [OPTION]... [COMMAND]\n";
const NO_ENTITY: &str = r#"No valid entity in list command
Input line must include "Account", "Association", "Cluster", "Configuration",
"Event", "Federation", "Problem", "QOS", "Resource", "Reservation",
"RunAwayJobs", "Stats", "Transaction", "TRES", "User", or "WCKey""#;

/// What the options say, for every command that follows.
#[derive(Clone, Debug, Default)]
pub struct Mode {
    style: Style,
    with_associations: bool,
    is_read_only: bool,
    pub is_immediate: bool,
    pub is_quiet: bool,
    /// As in Slurm, what has no such form is shown as text all the same.
    pub structured: Option<Structured>,
}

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

/// The options, and the words of the command. With none, commands are read from standard input.
pub fn parse(arguments: &[OsString]) -> Result<(Mode, Vec<String>), Failure> {
    let line =
        getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(|error| error.failure("sacctmgr", 1))?;
    let mut mode = Mode::default();
    for (action, value) in line.options.iter().filter_map(|(flag, value)| Some((flag.action().ok()??, value)))
    {
        match action {
            Action::Associations => mode.with_associations = true,
            Action::Help => return Ok((mode, vec!["help".into()])),
            Action::Immediate => mode.is_immediate = true,
            Action::NoHeader => mode.style.header = false,
            Action::Parsable => mode.style.layout = Layout::Terminated,
            Action::Parsable2 => mode.style.layout = Layout::Separated,
            Action::Quiet => mode.is_quiet = true,
            Action::ReadOnly => mode.is_read_only = true,
            Action::Structured(syntax) => mode.structured = Some(Structured::new(*syntax, value.as_deref())),
            Action::Version => return Ok((mode, vec!["version".into()])),
        }
    }
    Ok((mode, line.operands.iter().map(|word| word.to_string_lossy().into_owned()).collect()))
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
        Command::Help => Ok(Plan::Print(help())),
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

/// The last word of `table` that `given` stands for.
fn lookup<'a, A>(table: &'a [Word<A>], given: &str) -> Option<&'a Word<A>> {
    table.iter().rfind(|word| stands_for(given, word.name, word.shortest))
}

/// A refusal names the word after `context`.
fn find<A: Copy>(table: &[Word<A>], given: &str, context: &str) -> Result<Option<A>, Failure> {
    match lookup(table, given) {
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
        "{USAGE}Shows and changes accounts, users, their limits and the qualities of service.\n\
         With no command, it reads commands from standard input.\n\n\
         Options:\n{options}\nCommands:\n{commands}\nEntities to show:\n{entities}\n\
         Entities to add, modify or delete:\n{}",
        lines(TARGETS)
    )
}
