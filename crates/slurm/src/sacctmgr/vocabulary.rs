//! `sacctmgr`'s commands, and the entities that they are about.

use super::edit::Target;
use super::error;
use super::history::Chapter;
use crate::Failure;
use crate::getopt::Support::{self, NoEffect, Refused, Works};
use crate::table::stands_for;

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

/// The last word of `table` that `given` stands for.
pub(super) fn lookup<'a, A>(table: &'a [Word<A>], given: &str) -> Option<&'a Word<A>> {
    table.iter().rfind(|word| stands_for(given, word.name, word.shortest))
}

/// A refusal names the word after `context`.
pub(super) fn find<A: Copy>(table: &[Word<A>], given: &str, context: &str) -> Result<Option<A>, Failure> {
    match lookup(table, given) {
        None => Ok(None),
        Some(Word { support: Works(action, _), .. }) => Ok(Some(*action)),
        Some(Word { name, support: Refused(why) | NoEffect(why), .. }) => {
            Err(error(format_args!("{context}{name} is not supported by Drover: {why}")))
        }
    }
}
