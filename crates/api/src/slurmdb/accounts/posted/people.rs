//! Accounts, users and WCKeys, as a request gives them.

use drover_model::AccountName;
use drover_model::accounting::{AccountSettings, UserSettings};

use super::association::Key;
use super::values::name;
use crate::form::{Form, Inputs};
use crate::slurmdb::accounts::limits::LEVELS;

#[derive(Default)]
pub struct Flags {
    /// A GET gave it as deleted, and sending it back does not revive it.
    pub is_deleted: bool,
    pub users_coordinate: Option<bool>,
}

impl Form for Flags {
    const NAME: &'static str = "flags_req";

    fn inputs(f: &mut Inputs<Self>) {
        let (deleted, plain) = ((true, None), (false, None));
        let table = [
            ("DELETED", deleted),
            ("UsersAreCoords", (false, Some(true))),
            ("NoUsersAreCoords", (false, Some(false))),
            ("NONE", plain),
            ("NoUpdate", plain),
            ("Exact", plain),
            ("WithAssociations", plain),
            ("WithCoordinators", plain),
        ];
        let about = "A DELETED record is passed over. An account takes UsersAreCoords or NoUsersAreCoords";
        f.flags("flags", about, &table, |it, flags| {
            it.is_deleted = flags.contains(&deleted);
            it.users_coordinate = flags.iter().rev().find_map(|flag| flag.1);
        });
    }
}

#[derive(Default)]
pub struct PostedCoordinator {
    pub name: String,
    pub is_indirect: bool,
}

impl Form for PostedCoordinator {
    const NAME: &'static str = "coord_req";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("name", "The user", |it, name| it.name = name);
        f.take("direct", "If false, the account does not name them", |it, is_direct: bool| {
            it.is_indirect = !is_direct
        });
    }
}

#[derive(Default)]
pub struct PostedAccount {
    pub name: Option<AccountName>,
    pub settings: AccountSettings,
    pub flags: Flags,
    pub coordinators: Option<Vec<PostedCoordinator>>,
    pub associations: Vec<Key>,
}

impl Form for PostedAccount {
    const NAME: &'static str = "account_req";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("associations", "None is added by this", |it, keys| it.associations = keys);
        f.take("coordinators", "All that it is to have. An empty list changes nothing", |it, all| {
            it.coordinators = Some(all)
        });
        f.take("description", "Any text", |it, text| it.settings.description = Some(text));
        f.take("name", "Its name", |it, given| it.name = name(given));
        f.take("organization", "Any text", |it, text| it.settings.organization = Some(text));
        f.flatten(|it| &mut it.flags);
    }
}

#[derive(Default)]
pub struct PostedUser {
    pub name: String,
    pub old_name: String,
    pub settings: UserSettings,
    pub flags: Flags,
    pub wckeys: Vec<PostedWckey>,
    pub associations: Vec<Key>,
    pub coordinated: Vec<PostedCoordinator>,
}

impl Form for PostedUser {
    const NAME: &'static str = "user_req";

    fn inputs(f: &mut Inputs<Self>) {
        f.flags("administrator_level", "Their rights", &LEVELS, |it, levels| {
            it.settings.level = levels.into_iter().flatten().next_back()
        });
        f.take("associations", "None is added by this", |it, keys| it.associations = keys);
        f.take("coordinators", "None is added by this", |it, all| it.coordinated = all);
        f.take("default/account", "One that they are in", |it, account| {
            it.settings.default_account = name(account)
        });
        f.take("default/wckey", "They get it if they lack it", |it, key: String| {
            it.settings.default_wckey = Some(key).filter(|key| !key.is_empty())
        });
        f.flatten(|it| &mut it.flags);
        f.take("name", "Their login", |it, name| it.name = name);
        f.take("old_name", "The user to rename", |it, name| it.old_name = name);
        f.take("wckeys", "Keys to add to theirs", |it, wckeys| it.wckeys = wckeys);
    }
}

#[derive(Default)]
pub struct PostedWckey {
    pub cluster: String,
    pub name: String,
    pub user: String,
    pub flags: Flags,
}

impl Form for PostedWckey {
    const NAME: &'static str = "wckey_req";

    fn inputs(f: &mut Inputs<Self>) {
        ["accounting", "id"].into_iter().for_each(|path| f.read_only(path));
        f.take("cluster", "This cluster", |it, cluster| it.cluster = cluster);
        f.take("name", "The key", |it, name| it.name = name);
        f.take("user", "Whose it is", |it, user| it.user = user);
        f.flatten(|it| &mut it.flags);
    }
}
