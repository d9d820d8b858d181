//! The command line of `sshare`.

use std::ffi::OsString;

use drover_model::Uid;

use super::{COMMAND, Sshare, fields};
use crate::Failure;
use crate::getopt::Flag;
use crate::getopt::Support::Works;
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::listing::{Asked, Frame, read_options};
use crate::table::{self, Layout, Style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Accounts,
    All,
    Clusters,
    Format,
    Help,
    HelpFormat,
    Json,
    Long,
    NoHeader,
    OnlyUsers,
    Parsable(Layout),
    Partition,
    Usage,
    Users,
    Verbose,
    Version,
    Yaml,
}

use Action::*;

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("accounts", Some('A'), Value("LIST"), Works(Accounts, "only these accounts")),
    Flag::new("all", Some('a'), Nothing, Works(All, "every user, and not only you")),
    Flag::new("cluster", None, Value("LIST"), Works(Clusters, "the same as --clusters")),
    Flag::new("clusters", Some('M'), Value("LIST"), Works(Clusters, "this cluster's name, or all")),
    Flag::new("format", Some('o'), Value("LIST"), Works(Format, "columns as name[%width]")),
    Flag::new("help", None, Nothing, Works(Help, "print this help")),
    Flag::new("helpformat", Some('e'), Nothing, Works(HelpFormat, "list the fields of --format")),
    Flag::new("json", None, OptionalValue("PARSER"), Works(Json, "print JSON; --json=list names the versions")),
    Flag::new("long", Some('l'), Nothing, Works(Long, "add the part of all usage, LevelFS and minutes of resources")),
    Flag::new("hide-header", Some('h'), Nothing, Works(NoHeader, "the same as --noheader")),
    Flag::new("noheader", Some('n'), Nothing, Works(NoHeader, "print no header")),
    Flag::new("parsable", Some('p'), Nothing, Works(Parsable(Layout::Terminated), "end each field with |")),
    Flag::new("parsable2", Some('P'), Nothing, Works(Parsable(Layout::Separated), "put | between fields")),
    Flag::new("partition", Some('m'), Nothing, Works(Partition, "add the partition that an association is tied to")),
    Flag::new("usage", None, Nothing, Works(Usage, "print a short usage message")),
    Flag::new("users", Some('u'), Value("LIST"), Works(Users, "these users, in place of you")),
    Flag::new("Users", Some('U'), Nothing, Works(OnlyUsers, "leave out the lines of accounts")),
    Flag::new("verbose", Some('v'), Nothing, Works(Verbose, "say which users and accounts were asked for")),
    Flag::new("version", Some('V'), Nothing, Works(Version, "print the Slurm version that Drover follows")),
    Flag::new("yaml", None, OptionalValue("PARSER"), Works(Yaml, "the same in YAML")),
];

/// Who runs the command.
pub struct Caller<'a> {
    pub name: &'a str,
    pub user_name: &'a dyn Fn(Uid) -> Option<String>,
}

impl Caller<'_> {
    fn user(&self, entry: &str) -> Result<String, Failure> {
        let Ok(uid) = entry.parse() else { return Ok(entry.into()) };
        (self.user_name)(Uid(uid)).ok_or_else(|| Failure::new(1, format_args!("Invalid user id: {entry}")))
    }
}

impl Sshare {
    pub fn parse(arguments: &[OsString], caller: &Caller) -> Result<Asked<Self>, Failure> {
        let settings = read_options(COMMAND, OPTIONS, &[], arguments, &|_| None)?.from_line;
        if let Some(text) = settings.about(COMMAND, OPTIONS, [Help, Usage, Version]) {
            return Ok(Asked::Text(text));
        }
        if settings.has(HelpFormat) {
            return Ok(Asked::Text(fields::listing()));
        }
        let mut sshare = Self {
            frame: Frame {
                long: settings.has(Long),
                verbose: settings.has(Verbose),
                clusters: settings.value(Clusters).map(Into::into),
                structured: settings.structured([Json, Yaml]),
                ..Frame::default()
            },
            users: Some(Vec::new()),
            accounts: None,
            only_users: settings.has(OnlyUsers),
            with_partition: settings.has(Partition),
            columns: Vec::new(),
            style: Style { header: !settings.has(NoHeader), ..Style::default() },
        };
        for (action, value) in &settings.0 {
            let value = value.as_deref().unwrap_or_default();
            match *action {
                Accounts => {
                    sshare.accounts.get_or_insert_default().extend(table::entries(value).map(Into::into))
                }
                All => sshare.users = None,
                Users if value == "-1" => sshare.users = None,
                Users => {
                    for entry in table::entries(value) {
                        sshare.users.get_or_insert_default().push(caller.user(entry)?);
                    }
                }
                Format if value.is_empty() => sshare.columns.push(fields::parse(value)?),
                Format => {
                    for entry in table::entries(value) {
                        sshare.columns.push(fields::parse(entry)?);
                    }
                }
                Parsable(layout) => sshare.style.layout = layout,
                _ => {}
            }
        }
        if let Some(users) = sshare.users.as_mut().filter(|users| users.is_empty()) {
            users.push(caller.name.into());
        }
        Ok(Asked::Listing(Box::new(sshare)))
    }
}
