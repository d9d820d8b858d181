//! The difference between a running cluster and a file.

mod accounts;
mod describe;
mod effects;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;

use describe::{NONE, Values, cloud};
use drover_model::{
    Build, Cloud, ClusterConfig, JobView, LocalMachine, MachineName, NodeView, Partition, hostlist,
};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// What the changes mean for jobs that are running or waiting, a sentence each.
    pub effects: Vec<String>,
    /// Why the controller would not apply them now.
    pub obstacle: Option<String>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Such as `pool cpu` or `node n[1-4]`.
    pub subject: String,
    pub difference: Difference,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Difference {
    /// With each key and value worth a mention.
    Added(Vec<(String, String)>),
    Removed(Vec<(String, String)>),
    /// Each key, with its old and its new value.
    Changed(Vec<(String, String, String)>),
}

/// What applying `new` would do to a cluster that runs `old` with these nodes and jobs.
pub fn compare(old: &ClusterConfig, new: &ClusterConfig, nodes: &[NodeView], jobs: &[JobView]) -> Plan {
    let mut changes = Vec::new();
    let mut add = |subject: String, difference| changes.push(Change { subject, difference });
    let both = [old, new];

    if let Some(difference) = changed(cluster(old, new), cluster(new, old)) {
        add("cluster".into(), difference);
    }
    if let Some(difference) = changed(describe::settings(&old.settings), describe::settings(&new.settings)) {
        add("settings".into(), difference);
    }
    let inert = both.map(|config| config.inert.clone());
    if let Some(difference) = changed_entries(inert) {
        add("settings with no effect".into(), difference);
    }

    let accounts = both.map(|config| Vec::from_iter(config.account().map(cloud::account)));
    for (name, difference) in differences(accounts, &cloud::usual_account()) {
        add(format!("cloud {name}"), difference);
    }
    let mounts = both.map(|config| config.storage.iter().map(cloud::mount).collect());
    for (path, difference) in differences(mounts, &[]) {
        add(format!("storage {path}"), difference);
    }
    if let Some(difference) = changed_entries(both.map(|config| cloud::prices(&config.prices))) {
        add("prices".into(), difference);
    }
    if let Some(difference) = changed_entries(both.map(|config| cloud::budgets(&config.budgets))) {
        add("budget".into(), difference);
    }
    let machine_types = both.map(|config| {
        machines(config)
            .into_iter()
            .flatten()
            .map(|(name, it)| (name.as_str(), describe::machine(it)))
            .collect()
    });
    for (name, difference) in differences(machine_types, &[]) {
        add(format!("machine type {name}"), difference);
    }
    let pools =
        both.map(|config| config.pools.iter().map(|it| (it.name.as_str(), describe::pool(it))).collect());
    for (name, difference) in differences(pools, &cloud::usual_pool()) {
        add(format!("pool {name}"), difference);
    }
    let statics =
        both.map(|config| config.nodes.iter().map(|it| (it.name.as_str(), describe::node(it))).collect());
    for (names, difference) in grouped(differences(statics, &[])) {
        add(format!("node {}", hostlist::compress(&names)), difference);
    }
    let partitions = both.map(|config| {
        config.partitions.iter().map(|it| (it.name.as_str(), describe::partition(it))).collect()
    });
    for (name, difference) in differences(partitions, &describe::partition(&Partition::new("".into()))) {
        add(format!("partition {name}"), difference);
    }

    let sets = |config: &ClusterConfig| {
        config.node_sets.iter().map(|(name, nodes)| (name.clone(), hostlist::compress(nodes))).collect()
    };
    if let Some(difference) = changed_entries(both.map(sets)) {
        add("node sets".into(), difference);
    }
    let reservations = both.map(|config| {
        config
            .reservations
            .iter()
            .map(|(name, it)| (name.as_str(), describe::reservations::declared(it)))
            .collect()
    });
    for (name, difference) in differences(reservations, &[]) {
        add(format!("reservation {name}"), difference);
    }

    let obstacle = effects::obstacle(old, new, nodes);
    let has_effects = !changes.is_empty() && obstacle.is_none();
    let effects = if has_effects { effects::effects(old, new, nodes, jobs) } else { Vec::new() };
    Plan { changes, effects, obstacle }
}

fn machines(config: &ClusterConfig) -> Option<&BTreeMap<MachineName, LocalMachine>> {
    if let Some(Cloud::Local { machines }) = &config.cloud { Some(machines) } else { None }
}

/// The name, and the order of the parts that `other` has too: order decides listings and ties.
fn cluster(config: &ClusterConfig, other: &ClusterConfig) -> Values {
    // `compare` has the others. A new field needs a place there.
    let ClusterConfig {
        name,
        settings: _,
        nodes: _,
        dynamic_nodes: _,
        cloud: _,
        pools: _,
        storage: _,
        prices: _,
        budgets: _,
        partitions: _,
        // It is held against the live tree, by `Plan::add_accounts`.
        accounting: _,
        node_sets: _,
        reservations: _,
        inert: _,
    } = config;
    let shared = |names: fn(&ClusterConfig) -> Vec<&str>| {
        let others: HashSet<_> = names(other).into_iter().collect();
        hostlist::compress(
            &names(config).into_iter().filter(|name| others.contains(name)).collect::<Vec<_>>(),
        )
    };
    vec![
        ("name", name.clone()),
        ("order of pools", shared(|config| config.pools.iter().map(|it| it.name.as_str()).collect())),
        ("order of nodes", shared(|config| config.nodes.iter().map(|it| it.name.as_str()).collect())),
        (
            "order of partitions",
            shared(|config| config.partitions.iter().map(|it| it.name.as_str()).collect()),
        ),
    ]
}

fn changed(old: Vec<(&str, String)>, new: Vec<(&str, String)>) -> Option<Difference> {
    let changes: Vec<_> = std::iter::zip(old, new)
        .filter(|(old, new)| old != new)
        .map(|((key, old), (_, new))| (key.to_owned(), old, new))
        .collect();
    (!changes.is_empty()).then_some(Difference::Changed(changes))
}

/// The same, where the file chooses the keys.
fn changed_entries(both: [BTreeMap<String, String>; 2]) -> Option<Difference> {
    let keys: BTreeSet<_> = both.iter().flat_map(BTreeMap::keys).collect();
    let [old, new] = both.each_ref().map(|entries| {
        let value = |key| entries.get(key).map_or(NONE, String::as_str).to_owned();
        keys.iter().map(|key| (key.as_str(), value(*key))).collect()
    });
    changed(old, new)
}

/// Matches the old and the new parts of one kind by name. A part that comes or goes is shown
/// without the values that are unset or `usual`.
fn differences<'a>(
    [old, new]: [Vec<(&'a str, Values)>; 2],
    usual: &[(&str, String)],
) -> Vec<(&'a str, Difference)> {
    let notable = |values: Values| {
        let notable = values.into_iter().filter(|entry| entry.1 != NONE && !usual.contains(entry));
        notable.map(|(key, value)| (key.to_owned(), value)).collect()
    };
    let old_order: Vec<_> = old.iter().map(|(name, _)| *name).collect();
    let mut old: HashMap<_, _> = old.into_iter().collect();
    let mut differences = Vec::new();
    for (name, values) in new {
        let difference = match old.remove(name) {
            Some(before) => changed(before, values),
            None => Some(Difference::Added(notable(values))),
        };
        differences.extend(difference.map(|difference| (name, difference)));
    }
    let removed = old_order.into_iter().filter_map(|name| old.remove_entry(name));
    differences.extend(removed.map(|(name, values)| (name, Difference::Removed(notable(values)))));
    differences
}

/// Joins the names that differ in the same way, in the order of the first of each.
fn grouped(differences: Vec<(&str, Difference)>) -> Vec<(Vec<&str>, Difference)> {
    let mut groups: Vec<(Vec<&str>, Difference)> = Vec::new();
    let mut places = HashMap::new();
    for (name, difference) in differences {
        let place = *places.entry(difference).or_insert_with_key(|difference| {
            groups.push((Vec::new(), difference.clone()));
            groups.len() - 1
        });
        groups[place].0.push(name);
    }
    groups
}

impl Change {
    /// Whether nodes that were launched before it may have to go, once their jobs have ended.
    pub fn replaces_nodes(&self) -> bool {
        let Difference::Changed(values) = &self.difference else {
            return self.subject.starts_with("storage ");
        };
        let built = cloud::build(&Build::default());
        let outdates = |(key, old, new): &(String, String, String)| match key.as_str() {
            "machines" | "markets" | "zones" => {
                new != "all" && !old.split(',').all(|was| new.split(',').any(|is| is == was))
            }
            key => built.iter().any(|(name, _)| *name == key),
        };
        self.subject.starts_with("storage ")
            || self.subject.starts_with("pool ") && values.iter().any(outdates)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, difference } = self;
        match difference {
            Difference::Added(values) | Difference::Removed(values) => {
                let verb = if matches!(difference, Difference::Added(_)) { "+ add" } else { "- remove" };
                writeln!(f, "{verb} {subject}")?;
                values.iter().try_for_each(|(key, value)| writeln!(f, "    {key}: {value}"))
            }
            Difference::Changed(values) => {
                writeln!(f, "~ change {subject}")?;
                values.iter().try_for_each(|(key, old, new)| writeln!(f, "    {key}: {old} -> {new}"))
            }
        }
    }
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return writeln!(f, "No changes: the cluster matches the file.");
        }
        self.changes.iter().try_for_each(|change| change.fmt(f))?;
        writeln!(f)?;
        if let Some(obstacle) = &self.obstacle {
            return writeln!(f, "{obstacle}");
        }
        self.effects.iter().try_for_each(|effect| writeln!(f, "{effect}"))?;
        writeln!(f, "No job is stopped; the controller, the queue and the history stay.")
    }
}
