//! The groups that a job's owner has on this node, and what the node's user database lacks of them.

use std::ffi::CString;
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{Owner, UserEntry};
use drover_wire::Launch;
use nix::unistd::{Gid, Group, Uid, User, getgrouplist};
use serde::{Deserialize, Serialize};

use super::child;
use crate::protocol::Site;

/// A change to a user's groups on the node reaches new jobs after this long at most.
const MEMORY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub groups: Vec<u32>,
    /// Lines that the job's `/etc/passwd` and `/etc/group` need.
    pub passwd: Vec<String>,
    pub group: Vec<String>,
}

/// That of the last owner, since looking it up would cost more than a short job does.
#[derive(Default)]
pub struct Memberships(Option<(Arc<Owner>, Membership, Instant)>);

impl Memberships {
    pub fn remember(&mut self, owner: &Arc<Owner>, groups: Vec<u32>) {
        self.0 = Some((owner.clone(), Membership { groups, ..Membership::default() }, Instant::now()));
    }

    /// `None` if the node's database is all that there is to ask, which is left to the tasks.
    pub fn of(&mut self, launch: &Launch, site: &Site, private: &[RawFd]) -> io::Result<Option<Membership>> {
        let owner = &launch.job.owner;
        // A prolog may just have changed it.
        let may_recall = site.scripts.prolog.is_empty();
        self.0.take_if(|(known, _, since)| !may_recall || known != owner || since.elapsed() >= MEMORY);
        if let (None, Some(entry)) = (&self.0, &launch.user_entry) {
            let found = child::ask("the user database", private, || compare(owner, entry, &System))?;
            self.0 = Some((owner.clone(), found, Instant::now()));
        }
        Ok(self.0.as_ref().map(|(_, membership, _)| membership.clone()))
    }
}

trait Database {
    fn uid_of(&self, name: &str) -> Option<u32>;
    /// With `gid` among them.
    fn groups_of(&self, name: &str, gid: u32) -> Vec<u32>;
    /// Its name and its members.
    fn group(&self, gid: u32) -> Option<(String, Vec<String>)>;
}

struct System;

impl Database for System {
    fn uid_of(&self, name: &str) -> Option<u32> {
        User::from_name(name).ok()?.map(|user| Uid::as_raw(user.uid))
    }

    fn groups_of(&self, name: &str, gid: u32) -> Vec<u32> {
        let listed = CString::new(name).ok().and_then(|name| getgrouplist(&name, gid.into()).ok());
        listed.map_or(vec![gid], |groups| groups.into_iter().map(Gid::as_raw).collect())
    }

    fn group(&self, gid: u32) -> Option<(String, Vec<String>)> {
        Group::from_gid(gid.into()).ok()?.map(|group| (group.name, group.mem))
    }
}

/// Keeps a value to its own field of its own line.
fn field(text: &str) -> String {
    text.replace([':', '\n', '\0'], "_")
}

/// The node has the last word on all that it knows: whom a name stands for, which group a number does,
/// and whether a user of its own is in a group of its own.
fn compare(owner: &Owner, entry: &UserEntry, node: &impl Database) -> Membership {
    let (uid, own_group, name) = (owner.uid.0, owner.gid.0, field(&entry.name));
    let namesake = node.uid_of(&entry.name);
    let is_known = namesake == Some(uid);
    let groups =
        if is_known || namesake.is_none() { node.groups_of(&entry.name, own_group) } else { vec![own_group] };
    let mut found = Membership { groups, ..Membership::default() };
    if !is_known {
        let [full_name, home, shell] = [&entry.full_name, &entry.home, &entry.shell].map(|it| field(it));
        found.passwd.push(format!("{name}:x:{uid}:{own_group}:{full_name}:{home}:{shell}"));
    }
    for (gid, group) in entry.groups.iter().map(|(gid, group)| (gid.0, group)) {
        let is_member = found.groups.contains(&gid);
        if is_member && gid != own_group {
            continue;
        }
        let mut members = match node.group(gid) {
            None => Vec::new(),
            Some((known, members)) if known == *group && !is_known && !is_member => members,
            Some(_) => continue,
        };
        if !is_member {
            members.push(name.replace(',', "_"));
            found.groups.push(gid);
        }
        found.group.push(format!("{}:x:{gid}:{}", field(group), members.join(",")));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It has the groups `staff` (50), of which `alice` is no member, `docker` (60) and `local` (70), of
    /// which she is. It may have a user of that name.
    struct Node(Option<u32>);

    impl Database for Node {
        fn uid_of(&self, _: &str) -> Option<u32> {
            self.0
        }

        fn groups_of(&self, _: &str, gid: u32) -> Vec<u32> {
            vec![gid, 70]
        }

        fn group(&self, gid: u32) -> Option<(String, Vec<String>)> {
            let (_, name) =
                [(50, "staff"), (60, "docker"), (70, "local")].into_iter().find(|it| it.0 == gid)?;
            Some((name.into(), vec!["bob".into()]))
        }
    }

    #[test]
    fn an_entry_fills_in_what_a_node_lacks_and_overrules_nothing() {
        let groups = [(100, "alice"), (50, "staff"), (60, "physics"), (80, "new")];
        let entry = UserEntry {
            name: "alice".into(),
            full_name: "A\nroot::0".into(),
            home: "/h".into(),
            shell: "/sh".into(),
            groups: groups.map(|(gid, name)| (drover_model::Gid(gid), name.into())).into(),
        };
        let (uid, gid) = (drover_model::Uid(1000), drover_model::Gid(100));
        let owner = Owner { uid, gid, user: "alice".into(), group: "alice".into(), entry: None };

        let unknown = compare(&owner, &entry, &Node(None));
        assert_eq!(unknown.groups, [100, 70, 50, 80]);
        assert_eq!(unknown.passwd, ["alice:x:1000:100:A_root__0:/h:/sh"]);
        assert_eq!(unknown.group, ["alice:x:100:", "staff:x:50:bob,alice", "new:x:80:alice"]);
        let known = compare(&owner, &entry, &Node(Some(1000)));
        assert_eq!((known.groups, known.passwd), (vec![100, 70, 80], Vec::new()));
        assert_eq!(compare(&owner, &entry, &Node(Some(1001))).groups, [100, 50, 80]);
    }
}
