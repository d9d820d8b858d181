//! The keys of `PartitionName` and `NodeName` lines as `scontrol` takes them, and the settings for such changes.

use drover_model::{KeptPartitions, Partition, Settings, StaticNode, TimeLimit};

use super::nodes::Nodes;
use super::partitions::PartitionDraft;
use super::value::those_on;
use super::{Pair, Reading, Source, Statement, keys};

/// A value, and what should be said of the keys that had no effect on it.
pub struct Noted<T> {
    pub value: T,
    pub notes: Vec<String>,
}

/// For `scontrol show config`.
pub(super) fn effective(key: &str, settings: &Settings) -> Option<String> {
    Some(match (key, settings.reservations.overrun) {
        ("MaxNodeCount", _) => settings.live.max_nodes?.to_string(),
        ("ReconfigFlags", _) => {
            let flags = [
                (settings.live.keep == KeptPartitions::Everything, "KeepPartInfo"),
                (settings.live.keep == KeptPartitions::States, "KeepPartState"),
                (settings.power_saving.keep_exemptions, "KeepPowerSaveSettings"),
            ];
            those_on(flags)
        }
        ("ResvOverRun", TimeLimit::Minutes(minutes)) => format!("{minutes} min"),
        ("ResvOverRun", TimeLimit::Unlimited) => "UNLIMITED".into(),
        _ => return None,
    })
}

fn line(head: (&str, &str), rest: &[(&str, &str)]) -> Statement {
    let place = Source::new("scontrol", "").place(0..0);
    let pair = |(key, value): &(&str, &str)| Pair {
        key: (*key).into(),
        value: (*value).into(),
        place: place.clone(),
    };
    Statement { head: pair(&head), rest: rest.iter().map(pair).collect() }
}

fn finish<T>(value: T, Reading { findings, ignored, .. }: Reading) -> Result<Noted<T>, String> {
    if let Some(problem) = findings.problems.into_iter().next() {
        return Err(problem.message);
    }
    let notes = findings.notes.iter().map(|note| note.trim_start_matches("scontrol:1: ").to_owned());
    Ok(Noted {
        value,
        notes: notes.chain(ignored.iter().map(|key| format!("{key} has no effect"))).collect(),
    })
}

/// The partition's key that `word` spells out, or else the shortest of those that it starts.
pub fn partition_key(word: &str) -> Option<&'static str> {
    let starts = |name: &&str| name.get(..word.len()).is_some_and(|head| head.eq_ignore_ascii_case(word));
    keys::PARTITION
        .iter()
        .map(|key| key.name)
        .filter(starts)
        .min_by_key(|name| name.len())
        .filter(|_| word.len() > 1)
}

/// The partition with these keys set. `Nodes` is not among them. The error has the position of the key at fault.
pub fn revise_partition(
    old: &Partition,
    pairs: &[(&str, &str)],
) -> Result<Noted<Partition>, (Option<usize>, String)> {
    let (head, mut reading) = (("PartitionName", old.name.as_str()), Reading::new());
    let mut draft = PartitionDraft::of(old.clone());
    for (position, pair) in pairs.iter().enumerate() {
        reading.apply(keys::PARTITION, &mut draft, &line(head, &[*pair]));
        if let Some(problem) = reading.findings.problems.pop() {
            return Err((Some(position), problem.message));
        }
    }
    let mut new = draft.finish(&line(head, pairs), &Nodes::default(), &mut reading);
    let sets = |prefix: &str| pairs.iter().any(|(key, _)| key.starts_with(prefix) && !key.ends_with("GPU"));
    (new.nodes, new.admits) = (old.nodes.clone(), old.admits.clone());
    new.default_memory = if sets("DefMemPer") { new.default_memory } else { old.default_memory };
    new.max_memory = if sets("MaxMemPer") { new.max_memory } else { old.max_memory };
    finish(new, reading).map_err(|problem| (None, problem))
}

/// The nodes of one `NodeName` line.
pub fn new_nodes(names: &str, pairs: &[(&str, &str)]) -> Result<Noted<Vec<StaticNode>>, String> {
    let mut reading = Reading::new();
    let nodes = Nodes::read([line(("NodeName", names), pairs)].iter(), &mut reading);
    finish(nodes.into_list(), reading)
}
