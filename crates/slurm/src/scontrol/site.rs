//! `scontrol create` and `delete`, and `scontrol update PartitionName=`.

use std::collections::BTreeSet;

use drover_model::{
    Admission, ClusterConfig, ListChange, ListEdit, NodeName, Partition, PartitionName, Refusal,
    ReservationOrder, SiteChange, Withheld, hostlist,
};

use super::keyword::{Keyword, find};
use super::update::Assignment;
use super::{Command, Surroundings, error, failure, refused, reservation};
use crate::Failure;
use crate::conf::live::{self, Noted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteEntity {
    Node,
    Partition,
    Reservation,
}

/// What `create` and `delete` act on.
#[rustfmt::skip]
pub static SITE_ENTITIES: &[Keyword<SiteEntity>] = &[
    Keyword::works("NodeName", SiteEntity::Node, "dynamic nodes, with the keys of a NodeName line and State=FUTURE or CLOUD").or(&["Nodes"]),
    Keyword::works("PartitionName", SiteEntity::Partition, "a partition, with the keys of a PartitionName line"),
    Keyword::works("ReservationName", SiteEntity::Reservation, "a reservation").or(&["Reservations"]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteCommand {
    asked: Asked,
    /// What Slurm puts ahead of a refusal.
    pub error_prefix: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Asked {
    Partition(PartitionEdit),
    CreateNodes { names: String, pairs: Vec<(String, String)> },
    DeleteNodes(String),
    DeletePartition(PartitionName),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct PartitionEdit {
    name: PartitionName,
    is_new: bool,
    nodes: Vec<ListChange<NodeName>>,
    /// Each key in full, with its value and the word that gave it.
    keys: Vec<(&'static str, String, String)>,
}

fn entity_of(assignment: &Assignment) -> Option<SiteEntity> {
    // `Res` alone is a reservation, which `ResumeTimeout` is not.
    let row = find(SITE_ENTITIES, assignment.key).filter(|_| assignment.key.len() >= 3)?;
    row.action("")
        .ok()
        .filter(|_| !assignment.key.eq_ignore_ascii_case("Nodes") || assignment.value.is_none())
}

pub(super) fn create(words: &[String], surroundings: &Surroundings) -> Result<Command, Failure> {
    let assignments: Vec<_> = words.iter().map(|word| Assignment::new(word)).collect();
    let named: Vec<_> = assignments.iter().filter_map(entity_of).collect();
    let entities = [SiteEntity::Reservation, SiteEntity::Partition, SiteEntity::Node];
    match entities.into_iter().find(|entity| named.contains(entity)) {
        None => Err(error(format_args!("Invalid creation entity: {}", words[0]))),
        Some(SiteEntity::Reservation) => reservation::create(&assignments, surroundings),
        Some(SiteEntity::Partition) => partition(&assignments, true),
        Some(SiteEntity::Node) => {
            let (mut names, mut pairs) = (String::new(), Vec::new());
            for assignment in assignments.iter().filter(|it| it.value.is_some() || entity_of(it).is_none()) {
                let value = assignment.plain_value()?.to_owned();
                match entity_of(assignment) {
                    Some(_) => names = value,
                    None => pairs.push((assignment.key.to_owned(), value)),
                }
            }
            let error_prefix = "Error creating node(s): ".into();
            Ok(Command::Site(SiteCommand { asked: Asked::CreateNodes { names, pairs }, error_prefix }))
        }
    }
}

pub(super) fn delete(words: &[String]) -> Result<Command, Failure> {
    let (first, word) = (Assignment::new(&words[0]), &words[0]);
    let name = match (first.value, &words[1..]) {
        (Some(name), []) => name,
        (None, [name]) => name,
        _ => {
            return Err(error(
                "Only one option follows delete.  Specify which node, partition or reservation",
            ));
        }
    };
    let entity = find(SITE_ENTITIES, first.key).and_then(|row| row.action("").ok());
    let (asked, what) =
        match entity.ok_or_else(|| failure(format_args!("Invalid deletion entity: {word}")))? {
            SiteEntity::Node => (Asked::DeleteNodes(name.into()), "node"),
            SiteEntity::Partition => (Asked::DeletePartition(name.into()), "partition"),
            SiteEntity::Reservation => {
                return Ok(Command::Reserve(
                    ReservationOrder::Delete(name.into()),
                    format!("delete_reservation {word}: "),
                ));
            }
        };
    Ok(Command::Site(SiteCommand { asked, error_prefix: format!("delete_{what} {word}: ") }))
}

/// `a,b`, `+a,-b`, or after `+=` or `-=` a list that is all added or all removed.
pub(super) fn node_change(sign: Option<char>, list: &str) -> Result<ListChange<NodeName>, String> {
    let names = hostlist::expand(list).map_err(|cause| cause.to_string())?;
    let change: ListChange<NodeName> = names.iter().map(|name| reservation::signed(sign, name)).collect();
    let replacing = change.iter().filter(|(how, _)| *how == ListEdit::Replace).count();
    match replacing == 0 || replacing == change.len() {
        true if change.is_empty() && sign.is_some() => Err("name the nodes to add or remove".into()),
        true => Ok(change),
        false => Err("put + or - before every name, or before none".into()),
    }
}

pub(super) fn partition(assignments: &[Assignment], is_new: bool) -> Result<Command, Failure> {
    let prefix = if is_new { "Error creating the partition: " } else { "slurm_update error: " };
    let mut edit = PartitionEdit { name: "".into(), is_new, nodes: Vec::new(), keys: Vec::new() };
    let unsupported = |word| {
        error(format_args!(
            "Update of this parameter is not supported: {word}\n\nscontrol: error: Request aborted"
        ))
    };
    for assignment @ Assignment { word, key, sign, value } in assignments {
        if entity_of(assignment) == Some(SiteEntity::Partition) {
            edit.name = value.map_or(edit.name, PartitionName::from);
            continue;
        }
        let settings = match key.eq_ignore_ascii_case("JobDefaults") {
            true => ["DefCpuPerGPU=0", "DefMemPerGPU=0"]
                .into_iter()
                .chain(assignment.plain_value()?.split(','))
                .collect(),
            false => vec![*word],
        };
        for setting in settings.into_iter().filter(|it| !it.is_empty()).map(Assignment::new) {
            match live::partition_key(setting.key).ok_or_else(|| unsupported(word))? {
                "Nodes" => {
                    edit.nodes.push(node_change(*sign, value.unwrap_or_default()).map_err(|cause| {
                        failure(format_args!("{prefix}Invalid node name specified")).hint(cause)
                    })?)
                }
                key => edit.keys.push((key, setting.plain_value()?.into(), (*word).into())),
            }
        }
    }
    if edit.name.as_str().is_empty() {
        Err(error("PartitionName must be given."))
    } else if is_new && edit.name.as_str().eq_ignore_ascii_case("DEFAULT") {
        Err(error("PartitionName cannot be \"DEFAULT\"."))
    } else if !is_new && edit.nodes.is_empty() && edit.keys.is_empty() {
        Err(error("No changes specified"))
    } else {
        Ok(Command::Site(SiteCommand { asked: Asked::Partition(edit), error_prefix: prefix.into() }))
    }
}

fn invalid_input(key: &str, word: &str) -> Failure {
    let acceptable = match key {
        "MaxTime" | "DefaultTime" => return error(format_args!("Invalid input {word}")),
        "State" => "UP, DOWN, DRAIN and INACTIVE",
        "Default" | "Hidden" | "RootOnly" | "ReqResv" | "ExclusiveUser" | "DisableRootJobs" => "YES and NO",
        _ => return error(format_args!("Invalid input: {word}")),
    };
    error(format_args!("Invalid input: {word}\nscontrol: error: Acceptable {key} values are {acceptable}"))
}

/// A pool is in a partition whole or not at all, since any of its nodes may be started in place of another.
fn change_nodes(
    partition: &mut Partition,
    change: &ListChange<NodeName>,
    config: &ClusterConfig,
) -> Result<(), String> {
    let all = config.node_names();
    let pools = partition.pools.iter().filter_map(|name| config.pool(name));
    let mut members: BTreeSet<_> =
        partition.nodes.iter().cloned().chain(pools.flat_map(|it| it.node_names())).collect();
    if change.iter().all(|(how, _)| *how == ListEdit::Replace) {
        (members, partition.admits) = (BTreeSet::new(), Admission::default());
    }
    for (how, name) in change {
        let is_all = name.as_str().eq_ignore_ascii_case("ALL");
        let named = match config.node_sets.get(name.as_str()) {
            _ if is_all => all.iter().cloned().collect(),
            Some(set) => set.clone(),
            None => vec![
                all.get(name).ok_or(format!("there is no node {name}; `sinfo -N` lists the nodes"))?.clone(),
            ],
        };
        match how {
            ListEdit::Remove => named.iter().for_each(|name| _ = members.remove(name)),
            _ => members.extend(named),
        }
        partition.admits.all = if is_all { *how != ListEdit::Remove } else { partition.admits.all };
    }
    partition.nodes =
        config.nodes.iter().map(|node| node.name.clone()).filter(|it| members.contains(it)).collect();
    let before = std::mem::take(&mut partition.pools);
    for pool in &config.pools {
        match pool.node_names().filter(|name| members.contains(name)).count() {
            0 if pool.max > 0 || !before.contains(&pool.name) => {}
            count if count == pool.max as usize => partition.pools.push(pool.name.clone()),
            _ => return Err(format!("a partition has all the nodes of pool {}, or none", pool.name)),
        }
    }
    Ok(())
}

impl SiteCommand {
    /// What the command comes to in this cluster.
    pub fn change(&self, config: &ClusterConfig) -> Result<Noted<SiteChange>, Failure> {
        let prefix = &self.error_prefix;
        let bad_nodes =
            |cause: String| failure(format_args!("{prefix}Invalid node name specified")).hint(cause);
        let plain = |value| Ok(Noted { value, notes: Vec::new() });
        match &self.asked {
            Asked::DeletePartition(name) => plain(SiteChange::DeletePartition(name.clone())),
            Asked::DeleteNodes(list) if list.eq_ignore_ascii_case("ALL") => {
                plain(SiteChange::DeleteNodes(config.nodes.iter().map(|node| node.name.clone()).collect()))
            }
            Asked::DeleteNodes(list) => {
                let names = hostlist::expand(list).map_err(|cause| bad_nodes(cause.to_string()))?;
                names.first().ok_or_else(|| bad_nodes("name the nodes to delete".into()))?;
                plain(SiteChange::DeleteNodes(
                    config.with_node_sets(&Vec::from_iter(names.into_iter().map(NodeName::from))),
                ))
            }
            Asked::CreateNodes { names, pairs } => {
                let pairs = Vec::from_iter(pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())));
                let Noted { value: nodes, notes } = live::new_nodes(names, &pairs)
                    .map_err(|cause| failure(format_args!("{prefix}Unspecified error")).hint(cause))?;
                if nodes.first().is_none_or(|node| !node.on_demand && node.withheld != Some(Withheld::Future))
                {
                    return Err(error(format_args!(
                        "Only State=FUTURE and State=CLOUD allowed for nodes created by scontrol\n\
                         {prefix}Invalid node state specified"
                    )));
                }
                Ok(Noted { value: SiteChange::CreateNodes(nodes), notes })
            }
            Asked::Partition(PartitionEdit { name, is_new, nodes, keys }) => {
                let before = match config.partition(name) {
                    _ if *is_new => Partition { min_nodes: 1, ..Partition::new(name.clone()) },
                    found => found
                        .cloned()
                        .ok_or_else(|| refused(prefix, &Refusal::UnknownPartition(name.clone())))?,
                };
                let pairs = Vec::from_iter(keys.iter().map(|(key, value, _)| (*key, value.as_str())));
                let Noted { value: mut after, notes } =
                    live::revise_partition(&before, &pairs).map_err(|(position, cause)| match position {
                        Some(position) => invalid_input(keys[position].0, &keys[position].2).hint(cause),
                        None => failure(format_args!("{prefix}Invalid argument")).hint(cause),
                    })?;
                nodes
                    .iter()
                    .try_for_each(|change| change_nodes(&mut after, change, config))
                    .map_err(bad_nodes)?;
                let value = match is_new {
                    true => SiteChange::CreatePartition(Box::new(after)),
                    false => SiteChange::UpdatePartition { before: Box::new(before), after: Box::new(after) },
                };
                Ok(Noted { value, notes })
            }
        }
    }
}
