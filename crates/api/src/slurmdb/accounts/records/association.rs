//! Associations, whole and in brief.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use drover_model::QosName;
use drover_model::accounting::{Association, AssociationSetting, Limit, QosGrant, Shares, Tree};
use drover_slurm::sacctmgr::{PARENT_SHARES, Switch};

use crate::Version;
use crate::shape::{Fields, Number, Record};
use crate::slurmdb::accounts::book::Book;
use crate::slurmdb::accounts::limits::{ASSOCIATION_COUNTS, ASSOCIATION_TRES};
use crate::slurmdb::tres::TresAmount;

/// The association with all that it inherits, as though that were its own.
pub fn in_force(tree: &Tree, own: &Arc<Association>) -> Association {
    let mut whole = Association::clone(own);
    for above in tree.lineage(own).skip(1) {
        for (_, kind, _) in ASSOCIATION_COUNTS.into_iter().filter(|(_, kind, _)| kind.is_inherited()) {
            let count = whole.count_limit(kind).or(above.count_limit(kind));
            whole.set(&AssociationSetting::Limit(Limit::Count(kind, count)));
        }
        for (_, kind, _) in ASSOCIATION_TRES.into_iter().filter(|(_, kind, _)| kind.is_inherited()) {
            // The later of two holds.
            let counts = [above.tres_limit(kind), whole.tres_limit(kind)].into_iter().flatten();
            let counts =
                counts.flat_map(|it| &it.0).map(|(tres, count)| (tres.clone(), Some(*count))).collect();
            whole.set(&AssociationSetting::Limit(Limit::Tres(kind, counts)));
        }
        whole.priority = whole.priority.or(above.priority);
        whole.default_qos = whole.default_qos.or_else(|| above.default_qos.clone());
    }
    Association { qos: QosGrant::Exactly(tree.granted_qos(own)), ..whole }
}

pub struct Brief(pub Rc<Book>, pub Arc<Association>);

impl Record for Brief {
    const NAME: &'static str = "assoc_short";

    fn fields(f: &mut Fields<Self>) {
        f.put("account", "Its account", |it| it.1.key.account.as_str());
        f.put("cluster", "This cluster", |it| it.0.cluster_name());
        f.maybe("partition", "The partition that it is for", |it| {
            Some(it.1.key.partition.as_ref()?.as_str())
        });
        f.maybe("user", "Its user; none for an account's own", |it| Some(it.1.key.user.as_ref()?.as_str()));
        f.put("id", "Its number", |it| it.1.id);
    }
}

pub struct AssociationRecord(pub Brief);

/// It lasts only while the record is written.
struct Shown<'a> {
    book: &'a Book,
    own: &'a Arc<Association>,
    values: Association,
}

impl<'a> Shown<'a> {
    fn of(AssociationRecord(Brief(book, own)): &'a AssociationRecord) -> Self {
        let is_alone = book.listing.has(Switch::WithoutInherited) || book.listing.has(Switch::WithoutParent);
        Self { book, own, values: if is_alone { Association::clone(own) } else { in_force(&book.tree, own) } }
    }

    fn flags(&self, version: Version) -> impl Iterator<Item = &'static str> + use<> {
        let (key, book) = (&self.own.key, self.book);
        let account = book.tree.accounts.get(&key.account).filter(|_| key.user.is_none());
        let users_coordinate = version > Version::V40 && account.is_some_and(|it| it.users_coordinate);
        let is_deleted = book.deleted.associations.contains_key(key);
        is_deleted.then_some("DELETED").into_iter().chain(users_coordinate.then_some("UsersAreCoords"))
    }

    /// By id. Without its parent's, an association that changes them shows the changes, as `+NAME` and `-NAME`.
    fn qos(&self) -> Vec<String> {
        let mut entries = match &self.values.qos {
            _ if self.book.listing.has(Switch::WithRawQos) => {
                Vec::from_iter(self.book.sheet().qos_entries(self.own))
            }
            QosGrant::Exactly(names) => names.iter().map(ToString::to_string).collect(),
            QosGrant::Inherited { added, removed } => added
                .iter()
                .map(|it| format!("+{it}"))
                .chain(removed.iter().map(|it| format!("-{it}")))
                .collect(),
        };
        entries.sort_by_cached_key(|entry| {
            self.book.tree.qos.get(&QosName::from(entry.trim_start_matches(['+', '-']))).map(|qos| qos.id)
        });
        entries
    }
}

impl Record for AssociationRecord {
    const NAME: &'static str = "assoc";

    fn fields(f: &mut Fields<Self>) {
        let (version, cell) = (f.version(), OnceCell::new());
        let shown = |it| cell.get_or_init(|| Shown::of(it));
        f.put("accounting", "Its usage, if that is asked for", |Self(Brief(book, own))| {
            book.usage.lines(own.id, book.usage.associations.get(&own.key), &book.tres)
        });
        f.put("account", "Its account", |it| shown(it).own.key.account.as_str());
        f.put("cluster", "This cluster", |it| shown(it).book.cluster_name());
        f.maybe("comment", "Any text", |it| shown(it).own.comment.as_ref());
        f.maybe("default/qos", "The QOS of a job that names none", |it| {
            Some(shown(it).values.default_qos.as_ref()?.as_str())
        });
        let flags = ["DELETED", "NoUpdate", "Exact", "NoUsersAreCoords", "UsersAreCoords"];
        let flags = if version == Version::V40 { &flags[..1] } else { &flags[..] };
        f.flags("flags", "What else is so of it", flags, |it| shown(it).flags(version));
        for (path, kind, about) in ASSOCIATION_COUNTS {
            f.put(path, about, |it| Number::or_infinite(shown(it).values.count_limit(kind)));
        }
        for (path, kind, about) in ASSOCIATION_TRES {
            f.maybe(path, about, |it| Some(shown(it).book.tres.amounts(shown(it).values.tres_limit(kind)?)));
        }
        f.unused("max/tres/minutes/total", Vec::<TresAmount>::new());
        match version {
            Version::V40 => f.put("id", "What identifies it", |it| &it.0),
            _ => f.put("id", "Its number", |it| shown(it).own.id),
        }
        f.put("is_default", "Whether this is its user's default account", |Self(Brief(book, own))| {
            book.is_default(&own.key)
        });
        f.put("lineage", "Its path from the root", |Self(Brief(book, own))| book.sheet().lineage(own));
        f.maybe("parent_account", "For an account's own, the account above", |Self(Brief(book, own))| {
            let is_shown = own.key.user.is_none() && !book.listing.has(Switch::WithoutParent);
            Some(own.parent.as_ref().filter(|_| is_shown)?.as_str())
        });
        f.maybe("partition", "The partition that it is for", |it| {
            Some(shown(it).own.key.partition.as_ref()?.as_str())
        });
        f.put("priority", "What it adds to its jobs' priority", |it| {
            Number::or_infinite(shown(it).values.priority)
        });
        f.put("qos", "The QOS that it may use", |it| shown(it).qos());
        f.put("shares_raw", "Its shares; 2147483647 stands for `parent`", |it| match shown(it).own.shares {
            Shares::Count(count) => count,
            Shares::Parent => PARENT_SHARES,
        });
        f.maybe("user", "Its user; none for an account's own", |it| {
            Some(shown(it).own.key.user.as_ref()?.as_str())
        });
    }
}
