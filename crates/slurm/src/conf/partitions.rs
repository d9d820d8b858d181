//! `PartitionName` lines.

use std::collections::HashSet;

use drover_model::{Partition, PartitionState, TimeLimit};

use super::nodes::Nodes;
use super::settings::MemoryDraft;
use super::syntax::Statement;
use super::{Reading, keys, value};
use crate::values;

pub const STATES: &[(&str, PartitionState)] = &[
    ("UP", PartitionState::Up),
    ("DOWN", PartitionState::Down),
    ("DRAIN", PartitionState::Drain),
    ("INACTIVE", PartitionState::Inactive),
];

/// About what a partition takes in a message, without its nodes and its lists of who may use it.
const PARTITION_BYTES: usize = 250;

#[derive(Clone)]
pub struct PartitionDraft {
    pub partition: Partition,
    pub nodes: String,
    pub default_memory: MemoryDraft,
    pub max_memory: MemoryDraft,
}

pub fn time_limit(text: &str) -> Result<TimeLimit, String> {
    // A job's limit of zero is no limit, but a partition's is just what it says.
    if values::duration_seconds(text) == Some(0) {
        return Ok(TimeLimit::Minutes(0));
    }
    values::time_limit(text).ok_or_else(|| "expected minutes, HH:MM:SS, D-HH:MM:SS or UNLIMITED".into())
}

impl PartitionDraft {
    /// One that names no nodes and no memory.
    pub fn of(partition: Partition) -> Self {
        let (default_memory, max_memory) = Default::default();
        Self { partition, nodes: String::new(), default_memory, max_memory }
    }

    pub fn default_time(&mut self, text: &str) -> Result<(), String> {
        self.partition.default_time =
            if text.eq_ignore_ascii_case("NONE") { None } else { Some(time_limit(text)?) };
        Ok(())
    }

    pub fn oversubscribe(&mut self, text: &str) -> Result<(), String> {
        // With a count of 1, each CPU still runs one job.
        self.partition.exclusive = match text.to_ascii_uppercase().as_str() {
            "NO" | "YES:1" | "FORCE:1" => false,
            "EXCLUSIVE" => true,
            other if other.starts_with("YES") || other.starts_with("FORCE") => {
                return Err("sharing a CPU among jobs is not built yet; use NO or EXCLUSIVE".into());
            }
            _ => return Err("expected NO or EXCLUSIVE".into()),
        };
        Ok(())
    }

    pub fn finish(self, line: &Statement, nodes: &Nodes, reading: &mut Reading) -> Partition {
        let Self { mut partition, .. } = self;
        let place = &line.head.place;
        let bytes = PARTITION_BYTES + access_bytes(&partition);
        let members = reading.spend(bytes).and_then(|()| nodes.named(&self.nodes, reading));
        let findings = &mut reading.findings;
        let nodes_place = line.rest.iter().rfind(|pair| pair.is("Nodes")).map_or(place, |pair| &pair.place);
        findings.check(place, value::name(&line.head.value));
        partition.name = line.head.value.as_str().into();
        partition.nodes = findings.check(nodes_place, members).unwrap_or_default();
        partition.admits = nodes.admission(&self.nodes);
        partition.default_memory = self.default_memory.finish("Def", place, findings);
        partition.max_memory = self.max_memory.finish_maximum(place, findings);
        if partition.default_time.take_if(|default| *default > partition.max_time).is_some() {
            findings.note(place, "DefaultTime is ignored, since it is over MaxTime");
        }
        if partition.max_nodes.is_some_and(|most| most < partition.min_nodes) {
            findings.note(place, "MinNodes is over MaxNodes, so no job can start here");
        }
        partition
    }
}

/// A `DEFAULT` line gives each later partition a copy of these lists.
fn access_bytes(Partition { access, .. }: &Partition) -> usize {
    let hosts = access.submit_hosts.iter().map(|name| name.as_str());
    let accounts = access.accounts.allowed.iter().chain(&access.accounts.denied).map(|name| name.as_str());
    let qos = access.qos.allowed.iter().chain(&access.qos.denied).map(|name| name.as_str());
    let groups = access.groups.iter().map(String::as_str);
    hosts.chain(accounts).chain(qos).chain(groups).map(|name| name.len() + 1).sum()
}

pub fn read<'a>(
    lines: impl Iterator<Item = &'a Statement>,
    nodes: &Nodes,
    reading: &mut Reading,
) -> Vec<Partition> {
    let mut defaults = PartitionDraft::of(Partition::new("DEFAULT".into()));
    let mut partitions: Vec<Partition> = Vec::new();
    let mut names = HashSet::new();
    let mut default_index = None;
    for line in lines {
        let (name, place) = (&line.head.value, &line.head.place);
        if reading.findings.is_full() {
            break;
        }
        if name.eq_ignore_ascii_case("DEFAULT") {
            reading.apply(keys::PARTITION, &mut defaults, line);
            continue;
        }
        if !names.insert(name) {
            reading
                .findings
                .problem(place, format!("partition `{name}` is already defined; join the two lines"));
        }
        let mut draft = defaults.clone();
        reading.apply(keys::PARTITION, &mut draft, line);
        let partition = draft.finish(line, nodes, reading);
        if partition.is_default
            && let Some(earlier) = default_index.replace(partitions.len())
        {
            let earlier = &mut partitions[earlier];
            earlier.is_default = false;
            reading
                .findings
                .note(place, format!("`{name}` replaces `{}` as the default partition", earlier.name));
        }
        partitions.push(partition);
    }
    partitions
}
