//! Accounts and users, with their coordinators and WCKeys.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use drover_model::UserName;
use drover_model::accounting::{Account, Tree, User};
use drover_slurm::conf::value::word_for;
use drover_slurm::sacctmgr::{Switch, coordinators};

use super::Brief;
use crate::Version;
use crate::shape::{Fields, Record};
use crate::slurmdb::accounts::book::Book;
use crate::slurmdb::accounts::limits::LEVELS;

/// A user in an account's list, or an account in a user's.
pub struct Coordinator {
    pub name: String,
    pub is_direct: bool,
}

impl Record for Coordinator {
    const NAME: &'static str = "coord";

    fn fields(f: &mut Fields<Self>) {
        f.put("name", "The user or the account", |it| &it.name);
        f.put("direct", "Not from an account above, nor from UsersAreCoords", |it| it.is_direct);
    }
}

/// Each with whether the account itself names them.
pub fn coordinators_of<'a>(tree: &'a Tree, account: &Account) -> BTreeMap<&'a UserName, bool> {
    let lineage = tree.own_association(&account.name).into_iter().flat_map(|own| tree.lineage(own));
    let all =
        lineage.filter_map(|it| tree.accounts.get(&it.key.account)).flat_map(|it| coordinators(tree, it));
    all.map(|user| (user, account.coordinators.contains(user))).collect()
}

pub struct AccountRecord {
    pub book: Rc<Book>,
    pub account: Arc<Account>,
    pub associations: Vec<Brief>,
}

impl Record for AccountRecord {
    const NAME: &'static str = "account";

    fn fields(f: &mut Fields<Self>) {
        f.put("associations", "Its own and its users', if they are asked for", |it| &it.associations[..]);
        f.maybe(
            "coordinators",
            "Those who manage it, if they are asked for",
            |Self { book, account, .. }| {
                let all = book
                    .listing
                    .has(Switch::WithCoordinators)
                    .then(|| coordinators_of(&book.tree, account))?;
                let listed =
                    |(name, is_direct): (&UserName, _)| Coordinator { name: name.to_string(), is_direct };
                Some(Vec::from_iter(all.into_iter().map(listed)))
            },
        );
        f.put("description", "Any text", |it| &it.account.description);
        f.put("name", "Its name", |it| it.account.name.as_str());
        f.put("organization", "Any text", |it| &it.account.organization);
        let flags = ["DELETED", "WithAssociations", "WithCoordinators", "NoUsersAreCoords", "UsersAreCoords"];
        let flags = if f.version() == Version::V40 { &flags[..1] } else { &flags[..] };
        f.flags("flags", "What else is so of it", flags, |Self { book, account, .. }| {
            let is_deleted = book.deleted.accounts.contains_key(&account.name);
            let all = [is_deleted.then_some("DELETED"), account.users_coordinate.then_some("UsersAreCoords")];
            all.into_iter().flatten().filter(|flag| flags.contains(flag))
        });
    }
}

pub struct UserRecord {
    pub book: Rc<Book>,
    pub user: Arc<User>,
    pub associations: Vec<Brief>,
    pub coordinated: Vec<Coordinator>,
}

impl UserRecord {
    fn is_deleted(&self) -> bool {
        self.book.deleted.users.contains_key(&self.user.name)
    }

    fn with_defaults(&self) -> Option<&User> {
        (!self.book.extras.without_defaults && !self.is_deleted()).then_some(&self.user)
    }

    fn wckeys(&self) -> Vec<WckeyRecord> {
        let wanted = self.user.wckeys.iter().filter(|_| self.book.extras.with_wckeys);
        wanted.map(|(name, id)| WckeyRecord::new(&self.book, (&self.user.name, name, *id))).collect()
    }
}

impl Record for UserRecord {
    const NAME: &'static str = "user";

    fn fields(f: &mut Fields<Self>) {
        f.flags("administrator_level", "Their rights", &LEVELS.map(|(word, _)| word), |it| {
            word_for(&LEVELS, &Some(it.user.level))
        });
        f.put("associations", "Theirs, if they are asked for", |it| &it.associations[..]);
        f.put("coordinators", "The accounts that they manage, if asked for", |it| &it.coordinated[..]);
        f.maybe("default/account", "For a job that names none", |it| {
            Some(it.with_defaults()?.default_account.as_ref()?.as_str())
        });
        f.maybe("default/wckey", "For a job that names none", |it| {
            it.with_defaults()?.default_wckey.as_ref()
        });
        f.flags("flags", "Whether they were deleted", &["NONE", "DELETED"], |it| {
            [if it.is_deleted() { "DELETED" } else { "NONE" }]
        });
        f.put("name", "Their login", |it| it.user.name.as_str());
        f.maybe("old_name", "Only for a request that renames them", |_| None::<&str>);
        f.put("wckeys", "Theirs, if they are asked for", Self::wckeys);
    }
}

pub struct WckeyRecord {
    book: Rc<Book>,
    key: (UserName, String),
    id: u32,
}

impl WckeyRecord {
    pub fn new(book: &Rc<Book>, (user, name, id): (&UserName, &String, u32)) -> Self {
        Self { book: book.clone(), key: (user.clone(), name.clone()), id }
    }
}

impl Record for WckeyRecord {
    const NAME: &'static str = "wckey";

    fn fields(f: &mut Fields<Self>) {
        f.put("accounting", "Its usage, if that is asked for", |Self { book, key, id }| {
            book.usage.lines(*id, book.usage.wckeys.get(key), &book.tres)
        });
        f.put("cluster", "This cluster", |it| it.book.cluster_name());
        f.put("id", "Its number", |it| it.id);
        f.put("name", "The key", |it| &it.key.1);
        f.put("user", "Whose it is", |it| it.key.0.as_str());
        f.flags("flags", "Whether its user was deleted", &["DELETED"], |it| {
            it.book.deleted.users.contains_key(&it.key.0).then_some("DELETED")
        });
    }
}
