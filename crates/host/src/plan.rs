//! What a set-up would change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use drover_blueprint::{Change, Difference};
use sha2::{Digest, Sha256};

use crate::set_up::{self, database};
use crate::{Daemon, Document, LivePlan, kept};

/// It fails if the set-up would be refused outright.
pub fn plan(document: &Document, daemon: &dyn Daemon) -> Result<LivePlan> {
    let old = kept::document()?;
    set_up::check(old.as_ref(), document, daemon)?;
    let head = document.head().filter(|_| set_up::is_running());
    let cluster = head.map(|head| daemon.plan(&head.cluster())).transpose()?;
    Ok(LivePlan { cluster, machine: changes(old.as_ref(), document) })
}

type Values = Vec<(String, String)>;

/// Each subject has the same keys in every document.
fn subjects(document: &Document) -> BTreeMap<String, Values> {
    let pair = |key: &str, value: String| (key.to_owned(), value);
    let users = document.users.iter().map(|user| {
        let keys = Vec::from_iter(user.ssh_keys.iter().map(|key| digest(key))).join(", ");
        let values = vec![
            pair("uid", user.uid.to_string()),
            pair("ssh_keys", format!("[{keys}]")),
            pair("admin", user.admin.to_string()),
        ];
        (format!("user {}", user.name), values)
    });
    let role = if document.head().is_some() { "head" } else { "login" };
    let startup =
        document.startup.iter().map(|text| (format!("{role} startup"), vec![pair("script", digest(text))]));
    let exports = document.head().into_iter().flat_map(|head| {
        let to = if head.export_to.is_empty() { "private ranges".into() } else { head.export_to.join(", ") };
        head.exports.iter().map(move |path| (format!("export {path}"), vec![pair("to", to.clone())]))
    });
    let url = document.head().and_then(|head| head.database.as_deref());
    let database = url.map(|url| {
        ("database".to_owned(), vec![pair("at", database::place(url).to_owned()), pair("url", digest(url))])
    });
    users.chain(startup).chain(exports).chain(database).collect()
}

/// Enough to tell two texts apart.
pub(crate) fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..4])
}

fn changes(old: Option<&Document>, new: &Document) -> Vec<Change> {
    let (mut old, mut new) = (old.map(subjects).unwrap_or_default(), subjects(new));
    let names = BTreeSet::from_iter(old.keys().chain(new.keys()).cloned());
    let change = |subject: String| {
        let difference = match (old.remove(&subject), new.remove(&subject)) {
            (old, new) if old == new => return None,
            (None, new) => Difference::Added(new?),
            (old, None) => Difference::Removed(old?),
            (Some(old), Some(new)) => {
                let differing = old.into_iter().zip(new).filter(|(old, new)| old != new);
                Difference::Changed(differing.map(|((key, old), (_, new))| (key, old, new)).collect())
            }
        };
        Some(Change { subject, difference })
    };
    names.into_iter().filter_map(change).collect()
}

#[cfg(test)]
mod tests {
    use drover_model::Vendor;

    use super::*;
    use crate::{Role, User};

    #[test]
    fn only_what_differs_is_listed() {
        let document = |users: &[(&str, bool)], token: &str| Document {
            vendor: Vendor::Aws,
            users: Vec::from_iter(users.iter().map(|(name, admin)| User {
                name: name.to_string(),
                uid: 2001,
                ssh_keys: Vec::new(),
                admin: *admin,
            })),
            storage: Vec::new(),
            startup: Some("true".into()),
            role: Role::Login { name: "login-1".into(), token: token.into() },
        };
        let old = document(&[("ann", false), ("bob", false), ("cy", true)], "one");
        let found = changes(Some(&old), &document(&[("bob", true), ("cy", true), ("di", false)], "two"));
        let [ann, bob, di] = &found[..] else { panic!("{found:?}") };
        assert!(ann.subject == "user ann" && matches!(ann.difference, Difference::Removed(_)));
        assert_eq!(
            bob.difference,
            Difference::Changed(vec![("admin".into(), "false".into(), "true".into())])
        );
        assert!(di.subject == "user di" && matches!(di.difference, Difference::Added(_)));
        assert_eq!(changes(None, &old).len(), 4);
    }
}
