//! Writes down each change to the accounts, a record at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::accounting::{Account, Tree, User};
use drover_model::{Annal, Edit, Item, Revision, Transaction, Uid};
use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use crate::Engine;

impl Engine {
    /// Records how the accounts now differ from `before`.
    pub(crate) fn record_transactions(&mut self, actor: Uid, before: &Tree) {
        let first = self.chronicle.last_transaction;
        for edit in edits(before, &self.state.cluster.accounts) {
            self.chronicle.last_transaction += 1;
            let transaction = Transaction { id: self.chronicle.last_transaction, at: self.now, actor, edit };
            self.output.changes.put_annal(Annal::Transaction(transaction));
        }
        if self.chronicle.last_transaction != first {
            self.output.changes.put_item(Item::LastTransaction(self.chronicle.last_transaction));
        }
    }
}

fn edits(before: &Tree, after: &Tree) -> Vec<Edit> {
    let mut edits = Vec::from_iter(revisions(&before.qos, &after.qos).map(Edit::Qos));
    for revision in revisions(&before.accounts, &after.accounts) {
        let account = revision.record().name.clone();
        let (rest, members) = split(revision, |it: &mut Account| std::mem::take(&mut it.coordinators));
        let edit = |(user, is_added)| Edit::Coordinator { user, account: account.clone(), is_added };
        edits.extend(rest.map(Edit::Account).into_iter().chain(members.into_iter().map(edit)));
    }
    for revision in revisions(&before.users, &after.users) {
        let user = revision.record().name.clone();
        let (rest, members) =
            split(revision, |it: &mut User| std::mem::take(&mut it.wckeys).into_keys().collect());
        let edit = |(wckey, is_added)| Edit::Wckey { user: user.clone(), wckey, is_added };
        edits.extend(rest.map(Edit::User).into_iter().chain(members.into_iter().map(edit)));
    }
    let mut associations = Vec::from_iter(revisions(&before.associations, &after.associations));
    associations.sort_by_key(|revision| revision.record().id);
    edits.extend(associations.into_iter().map(Edit::Association));
    edits
}

fn revisions<'a, K: Ord, V: PartialEq + Clone>(
    before: &'a OrdMap<K, V>,
    after: &'a OrdMap<K, V>,
) -> impl Iterator<Item = Revision<V>> {
    before.diff(after).map(|difference| match difference {
        DiffItem::Add(_, new) => Revision::Added(new.clone()),
        DiffItem::Update { old, new } => Revision::Modified { before: old.1.clone(), after: new.1.clone() },
        DiffItem::Remove(_, old) => Revision::Removed(old.clone()),
    })
}

/// Each with whether it was added, and not removed.
type Members<M> = Vec<(M, bool)>;

/// Parts a record's set of members from the rest of it, which may then be unchanged.
fn split<T: Clone + PartialEq, M: Ord + Clone>(
    revision: Revision<Arc<T>>,
    take_members: fn(&mut T) -> BTreeSet<M>,
) -> (Option<Revision<Arc<T>>>, Members<M>) {
    let (mut old, mut new) = (BTreeSet::new(), BTreeSet::new());
    let strip = |mut record: Arc<T>, into: &mut BTreeSet<M>| {
        *into = take_members(Arc::make_mut(&mut record));
        record
    };
    let rest = match revision {
        Revision::Added(record) => Some(Revision::Added(strip(record, &mut new))),
        Revision::Removed(record) => Some(Revision::Removed(strip(record, &mut old))),
        Revision::Modified { before, after } => {
            let (before, after) = (strip(before, &mut old), strip(after, &mut new));
            (before != after).then_some(Revision::Modified { before, after })
        }
    };
    (rest, old.symmetric_difference(&new).map(|member| (member.clone(), new.contains(member))).collect())
}
