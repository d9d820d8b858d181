//! Users and groups by name and by number, from the system's database.

use std::ffi::CString;

use drover_model::{Gid, Uid, UserEntry};
use nix::unistd::{Group, User, getgrouplist};

pub fn current_uid() -> Uid {
    Uid(nix::unistd::getuid().as_raw())
}

/// The user of that name, or else of that number, who need not be known on this host.
pub fn uid(name: &str) -> Option<Uid> {
    User::from_name(name).ok().flatten().map(|user| user.uid.as_raw()).or_else(|| name.parse().ok()).map(Uid)
}

/// Whether a user has exactly this name. `uid` takes a number too, and a directory service may overlook case.
pub fn is_login(name: &str) -> bool {
    uid(name).is_some_and(|uid| user_name(uid) == name)
}

/// The group of that name, or else of that number.
pub fn gid(name: &str) -> Option<Gid> {
    let group = Group::from_name(name).ok().flatten();
    group.map(|group| group.gid.as_raw()).or_else(|| name.parse().ok()).map(Gid)
}

/// The user of exactly that name, with their own group.
pub fn login(name: &str) -> Option<(Uid, Gid)> {
    User::from_name(name).ok().flatten().map(|user| (Uid(user.uid.as_raw()), Gid(user.gid.as_raw())))
}

pub fn primary_gid(uid: Uid) -> Option<Gid> {
    User::from_uid(uid.0.into()).ok().flatten().map(|user| Gid(user.gid.as_raw()))
}

/// The user's name, or the number if this host knows none.
pub fn user_name(uid: Uid) -> String {
    User::from_uid(uid.0.into()).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

/// The group's name, or the number if this host knows none.
pub fn group_name(gid: Gid) -> String {
    // `nix` gives up on a group file that has a line of over a mebibyte.
    uzers::get_group_by_gid(gid.0)
        .map_or_else(|| gid.to_string(), |it| it.name().to_string_lossy().into_owned())
}

/// With every group of the user, and `gid` among them.
pub fn entry(uid: Uid, gid: Gid) -> Option<UserEntry> {
    let user = User::from_uid(uid.0.into()).ok()??;
    let groups = getgrouplist(&CString::new(user.name.as_str()).ok()?, gid.0.into()).ok()?;
    Some(UserEntry {
        full_name: user.gecos.to_string_lossy().into_owned(),
        home: user.dir.to_string_lossy().into_owned(),
        shell: user.shell.to_string_lossy().into_owned(),
        groups: groups.into_iter().map(|it| Gid(it.as_raw())).map(|gid| (gid, group_name(gid))).collect(),
        name: user.name,
    })
}

/// What the user database has as the full name of the user of that name.
pub fn proper_name(name: &str) -> Option<String> {
    User::from_name(name).ok().flatten().map(|user| user.gecos.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_both_name_a_user() {
        assert_eq!(
            [uid("root"), uid("4000000"), uid("no such user")],
            [Some(Uid(0)), Some(Uid(4_000_000)), None]
        );
        assert_eq!([gid("root"), gid("no such group")], [Some(Gid(0)), None]);
        assert_eq!([user_name(Uid(0)), user_name(Uid(4_000_000))], ["root", "4000000"]);
    }
}
