//! Who changed the accounts, and when.

use drover_model::{Transaction, Uid, allows};

use super::{Field, Surroundings, edits, error, numbers, stands_for, uids};
use crate::Failure;
use crate::table::{Cell, entries};

pub const FIELDS: &[Field] = &[
    ("Action", 20, &[("Action", 4)]),
    ("ActionRaw", 10, &[("ActionRaw", 7)]),
    ("Actor", 10, &[("Actor", 4)]),
    ("Info", 20, &[("Info", 2)]),
    ("Time", 19, &[("TimeStamp", 1)]),
    ("Where", 20, &[("Where", 2)]),
];

#[derive(Default)]
pub struct Filter {
    accounts: Vec<String>,
    actions: Vec<&'static str>,
    actors: Vec<Uid>,
    ids: Vec<u64>,
    users: Vec<String>,
    with_associations: bool,
}

impl Filter {
    /// Says whether the key is one of its own. It is empty for a word with no `=`.
    pub fn take(&mut self, key: &str, value: &str, surroundings: &Surroundings) -> Result<bool, Failure> {
        let is = |name, shortest| stands_for(key, name, shortest);
        match () {
            _ if key.is_empty() && stands_for(value, "WithAssoc", 5) => self.with_associations = true,
            _ if key.is_empty() || is("Ids", 1) || is("Txn", 1) => {
                self.ids.extend(numbers::<u64>("ID", value)?)
            }
            _ if is("Accounts", 3) => self.accounts.extend(entries(value).map(str::to_lowercase)),
            _ if is("Action", 4) => {
                self.actions.extend(entries(value).map(action).collect::<Result<Vec<_>, _>>()?)
            }
            _ if is("Actor", 4) => self.actors.extend(uids(value, surroundings)?),
            _ if is("Users", 1) => self.users.extend(entries(value).map(String::from)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn format(&self) -> &'static str {
        match self.with_associations {
            true => "Time,Action,Actor,Where,Info,User,Account,Cluster",
            false => "Time,Action,Actor,Where,Info",
        }
    }

    pub fn admits(&self, transaction: &Transaction) -> bool {
        let (account, user) = transaction.edit.concerns();
        allows(&self.accounts, |name| account.is_some_and(|it| it.as_str() == name))
            && allows(&self.users, |name| user.is_some_and(|it| it.as_str().eq_ignore_ascii_case(name)))
            && allows(&self.actions, |name| *name == edits::action(&transaction.edit).0)
            && allows(&self.actors, |uid| *uid == transaction.actor)
            && allows(&self.ids, |id| *id == transaction.id)
    }
}

fn action(given: &str) -> Result<&'static str, Failure> {
    edits::action_names().find(|name| name.eq_ignore_ascii_case(given)).ok_or_else(|| {
        error(format_args!("You gave a bad action '{given}'."))
            .hint(format_args!("the actions are {}", Vec::from_iter(edits::action_names()).join(", ")))
    })
}

pub fn cell(transaction: &Transaction, header: &str, surroundings: &Surroundings) -> Option<Cell> {
    let edit = &transaction.edit;
    Some(match header {
        "Account" => Cell::text(edit.concerns().0?),
        "Action" => Cell::text(edits::action(edit).0),
        "ActionRaw" => Cell::whole(edits::action(edit).1),
        "Actor" => Cell::Text((surroundings.user_name)(transaction.actor)),
        "ID" => Cell::whole(transaction.id),
        "Info" => Cell::Text(edits::info(edit)),
        "User" => Cell::text(edit.concerns().1?),
        "Where" => Cell::Text(edits::target(edit)),
        _ => return None,
    })
}
