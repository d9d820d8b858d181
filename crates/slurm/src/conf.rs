//! `slurm.conf`: reading one into a `ClusterConfig`, and showing a cluster's settings in its words.

pub mod api;
mod gres;
pub mod history;
pub mod hooks;
mod keys;
pub mod live;
mod nodes;
mod partitions;
pub mod policy;
pub mod power_saving;
pub mod preemption;
pub mod priority;
mod problem;
mod settings;
mod show;
mod syntax;
#[cfg(test)]
mod tests;
pub mod topology;
pub mod value;

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::limits::MAX_MESSAGE_BYTES;
use drover_model::{ClusterConfig, hostlist};
pub use gres::GPU_FLAGS;
pub use keys::{Row, Status, keys};
pub use partitions::STATES as PARTITION_STATES;
pub use problem::{Findings, MAX_PROBLEMS, Parsed, Place, Problem, Source, did_you_mean};
pub use settings::{LIMIT_NAMES, MAX_FIRST_JOB_ID, NEVER};
pub use show::show;
pub use syntax::{Pair, ReadFile, Statement, statements};

/// Reads a whole file. Lines may come in any order, except that a `DEFAULT` line holds from there on.
pub fn parse(source: &Arc<Source>, read: ReadFile) -> Parsed {
    let mut reading = Reading::new();
    let statements = syntax::statements(source, read, &mut reading.findings);
    let all_were_read = reading.findings.problems.is_empty();
    let lines = |key| statements.iter().filter(move |statement| statement.head.is(key));
    let is_setting = |statement: &&syntax::Statement| !RECORDS.iter().any(|key| statement.head.is(key));

    let cluster = settings::read(statements.iter().filter(is_setting), &mut reading);
    let mut nodes = nodes::Nodes::read(lines("NodeName"), &mut reading);
    lines("DownNodes").for_each(|line| nodes.set_down(line, &mut reading));
    lines("NodeSet").for_each(|line| nodes.add_set(line, &mut reading));
    let partitions = partitions::read(lines("PartitionName"), &nodes, &mut reading);
    let mut config = ClusterConfig { partitions, ..cluster };
    let place = |key: &str| {
        let mut pairs = statements.iter().flat_map(|line| line.rest.iter().chain([&line.head]));
        pairs.rfind(|pair| pair.is(key)).map_or_else(|| source.place(0..0), |pair| pair.place.clone())
    };
    power_saving::resolve_exemptions(&mut config, &nodes, &place, &mut reading);
    config.node_sets = nodes.sets(&source.place(0..0), &mut reading);
    config.nodes = nodes.into_list();
    power_saving::check_programs(&config, &place, &mut reading);
    gres::read(source, read, &mut config.nodes, &mut reading);
    preemption::check(&config, &place, &mut reading.findings);
    topology::read(source, read, &place("TopologyPlugin"), &mut config, &mut reading);

    let Reading { mut findings, ignored, .. } = reading;
    for (key, example) in [("ClusterName", "lab"), ("NodeName", "n[1-4]")] {
        // That setting is how a file says that nodes will join by themselves.
        let is_dynamic = key == "NodeName" && lines("MaxNodeCount").next().is_some();
        if all_were_read && !is_dynamic && lines(key).next().is_none() {
            findings.problem(
                &source.place(0..0),
                format!("{key} is missing; add a line such as `{key}={example}`"),
            );
        }
    }
    if !config.partitions.iter().any(|partition| partition.is_default) {
        findings.notes.push("no partition has Default=YES, so every job must name one".into());
    }
    if !ignored.is_empty() {
        findings.notes.push(format!("these settings have no effect: {}", Vec::from_iter(ignored).join(", ")));
    }
    Parsed { config, findings }
}

/// The keys that begin a line which is not a setting of the cluster.
const RECORDS: [&str; 4] = ["NodeName", "DownNodes", "NodeSet", "PartitionName"];

/// What every stage of the reading adds to.
struct Reading {
    findings: Findings,
    /// The keys and options met that have no effect.
    ignored: BTreeSet<String>,
    /// Bytes that host lists may still expand to: a short file can describe a vast cluster, and
    /// the whole has to fit in one message to the controller.
    room: usize,
}

impl Reading {
    fn new() -> Self {
        Self { findings: Findings::default(), ignored: BTreeSet::new(), room: MAX_MESSAGE_BYTES }
    }

    fn apply<T>(&mut self, table: &[keys::Key<T>], draft: &mut T, line: &syntax::Statement) {
        keys::apply_all(&line.head.key, table, draft, &line.rest, &mut self.ignored, &mut self.findings);
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        let left = self.room.checked_sub(bytes);
        self.room = left.unwrap_or(0);
        left.map(drop).ok_or_else(|| {
            format!("the nodes and partitions take over {} MiB once expanded", MAX_MESSAGE_BYTES >> 20)
        })
    }

    fn expand(&mut self, list: &str) -> Result<Vec<String>, String> {
        self.spend(list.len())?;
        let names = hostlist::expand(list).map_err(|error| error.to_string())?;
        self.spend(names.iter().map(|name| name.len() + 1).sum())?;
        Ok(names)
    }
}
