//! Turns posted records into one change, of only what differs from the records that the caller can see.
//! So a record that is sent back as it came changes nothing, and needs no rights.

mod associations;
mod users;

use std::collections::BTreeSet;
use std::rc::Rc;

use drover_model::ClusterView;
use drover_model::accounting::{Change, Limit, Merge, Qos, QosSetting, Tree};

use super::posted::{ConfigBody, Posted, PostedQos};
use super::{additions, book, order};
use crate::{Call, Fault};

struct Plan {
    cluster: Rc<ClusterView>,
    /// As the steps so far leave it, as far as later ones need to know.
    tree: Tree,
    steps: Vec<Merge>,
    warnings: Vec<String>,
}

fn clusters_of(posted: &Posted) -> impl Iterator<Item = &String> {
    let wckeys = posted.wckeys.iter().chain(posted.users.iter().flat_map(|user| &user.wckeys));
    let of_associations = posted.associations.iter().map(|it| &it.key.cluster);
    let named = posted.clusters.iter().map(|it| &it.name);
    of_associations.chain(wckeys.map(|it| &it.cluster)).chain(named).filter(|name| !name.is_empty())
}

pub fn post(call: &mut Call, posted: Posted) -> Result<(), Fault> {
    order::check_clusters(call, clusters_of(&posted))?;
    apply(call, posted)
}

/// The records of one cluster, whatever its name, become this one's.
pub fn post_config(call: &mut Call, ConfigBody(posted): ConfigBody) -> Result<(), Fault> {
    let names = BTreeSet::from_iter(clusters_of(&posted));
    if let Err(fault) = order::check_clusters(call, names.iter().copied()) {
        if names.len() > 1 {
            return Err(fault);
        }
        call.warn("The records are of another cluster, and were taken for this one's");
    }
    if let Some(why) = additions::untracked(call, &posted.tres)? {
        call.warn_at("#/tres/".into(), why);
    }
    apply(call, posted)
}

fn apply(call: &mut Call, posted: Posted) -> Result<(), Fault> {
    let Posted { mut accounts, mut associations, qos, mut users, mut wckeys, .. } = posted.required()?;
    accounts.retain(|it| !it.flags.is_deleted);
    associations.retain(|it| !it.flags.is_deleted);
    users.retain(|it| !it.flags.is_deleted);
    wckeys.retain(|it| !it.flags.is_deleted);
    let (cluster, tree) = (call.cluster()?, book::records(call, BTreeSet::new())?.live);
    let mut plan = Plan { cluster, tree, steps: Vec::new(), warnings: Vec::new() };
    qos.into_iter().try_for_each(|qos| plan.qos(qos))?;
    let names = users.iter().map(|user| plan.introduce(user)).collect::<Result<Vec<_>, _>>()?;
    plan.branches(&accounts, associations)?;
    plan.users(names.into_iter().zip(&users), &wckeys);
    accounts.iter().for_each(|account| plan.coordinators(account));
    plan.note_unheeded(&accounts, &users);
    if !plan.steps.is_empty() {
        order::make(call, Change::Merge(plan.steps))?;
    }
    plan.warnings.into_iter().for_each(|warning| call.warn(warning));
    Ok(())
}

impl Plan {
    fn qos(&mut self, PostedQos { name, id, mut settings }: PostedQos) -> Result<(), Fault> {
        let name = name.or_else(|| Some(self.tree.qos.values().find(|qos| qos.id == id)?.name.clone()));
        let name = name.ok_or_else(|| Fault::invalid("a QOS needs a name, or the id of one that exists"))?;
        let stored = self.tree.qos.get(&name);
        let mut qos = stored.map_or_else(|| Qos::new(0, name.clone()), |qos| Qos::clone(qos));
        settings.retain_mut(|setting| {
            match setting {
                QosSetting::PreemptMode { within, .. } => *within = qos.preempts_within,
                QosSetting::Limit(Limit::Tres(kind, given)) => {
                    let limited = qos.tres_limit(*kind).into_iter().flat_map(|it| it.0.keys());
                    self.warnings.extend(limited.filter(|tres| !given.contains_key(tres)).map(|tres| {
                        format!(
                            "QOS {name} keeps a limit on {tres} that is not listed; a count of -1 clears it"
                        )
                    }));
                }
                _ => {}
            }
            let before = qos.clone();
            qos.set(setting);
            qos != before
        });
        if stored.is_none() || !settings.is_empty() {
            self.tree.qos.insert(name.clone(), qos.into());
            self.steps.push(Merge::Qos(name, settings));
        }
        Ok(())
    }
}
