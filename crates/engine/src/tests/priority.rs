//! What orders the queue, and what jobs are charged.

mod accrual;
mod ordering;
mod promises;
mod reference;
mod usage;

use std::sync::Arc;

use drover_model::accounting::{Association, AssociationKey, Qos, QosGrant, Shares};

use super::rig::*;
use crate::Caller;

/// Changes the tree under the engine, and in its store.
fn put(rig: &mut Rig, item: Item) {
    rig.store.items.insert(item.key(), Some(item.clone()));
    rig.engine.resume_items(vec![item]);
    rig.flush();
}

/// `ACCOUNT`, `ACCOUNT/USER` or `ACCOUNT/USER/PARTITION`.
fn key(path: &str) -> AssociationKey {
    let mut names = path.split('/');
    let account = names.next().unwrap().into();
    AssociationKey { account, user: names.next().map(Into::into), partition: names.next().map(Into::into) }
}

/// Each is a parent account, a `key` and its shares. All may use `silver` and `gold`.
fn plant(rig: &mut Rig, associations: &str) {
    for (line, id) in associations.split(';').zip(3..) {
        let [parent, path, shares] = Vec::from_iter(line.split_whitespace())[..] else { panic!("{line}") };
        let association = Association {
            shares: shares.parse().map_or(Shares::Parent, Shares::Count),
            qos: QosGrant::Exactly(["normal", "silver", "gold"].map(Into::into).into()),
            ..Association::new(id, key(path), Some(parent.into()))
        };
        put(rig, Item::Association(Arc::new(association)));
    }
    for (id, name, priority) in [(2, "silver", 5), (3, "gold", 10)] {
        put(rig, Item::Qos(Arc::new(Qos { priority, ..Qos::new(id, name.into()) })));
    }
}

fn edit_association(rig: &mut Rig, path: &str, edit: impl FnOnce(&mut Association)) {
    let mut association =
        Association::clone(&rig.engine.snapshot().cluster.accounts.associations[&key(path)]);
    edit(&mut association);
    put(rig, Item::Association(Arc::new(association)));
}

fn edit_qos(rig: &mut Rig, name: &str, edit: impl FnOnce(&mut Qos)) {
    let mut qos = Qos::clone(&rig.engine.snapshot().cluster.accounts.qos[&QosName::from(name)]);
    edit(&mut qos);
    put(rig, Item::Qos(Arc::new(qos)));
}

/// Ann in `lab` and Bob in `art`, with equal shares. Priorities are worked out each minute, on the minute.
fn two_accounts(more: &str) -> Rig {
    let mut rig = Rig::new(site(&format!("PriorityCalcPeriod=1\n{more}")));
    plant(&mut rig, "root lab 1; root art 1; lab lab/user1000 1; art art/user1001 1");
    rig
}

/// Submits a job for each of the lists of flags that `;` separates, in the caller's account.
fn submit(rig: &mut Rig, caller: Caller, jobs: &str) {
    for flags in jobs.split(';') {
        let submission = rig.submission(&format!("-A{} {flags}", if caller == ANN { "lab" } else { "art" }));
        rig.submit(caller, submission, Some("true")).expect(flags);
    }
}

fn priority(rig: &Rig, job: &str) -> u32 {
    rig.view(job).priority(None)
}

fn share(rig: &Rig, path: &str) -> ShareView {
    rig.engine.snapshot().shares().into_iter().find(|row| row.association.key == key(path)).expect(path)
}

fn used(rig: &Rig, path: &str) -> f64 {
    share(rig, path).used.raw.0
}
