//! Raw Slurm keys, as every tool lets its users write them, turned into a blueprint's.
//!
//! The reader of `slurm.conf` judges each key alone, so a key means here what it means there.

mod placement;
mod priority;
mod rows;

use std::io;
use std::time::Duration;

use drover_model::{ClusterConfig, Partition, Settings};
pub use drover_slurm::conf::Pair;
use drover_slurm::conf::{self, NEVER, Parsed, Row, Status};

use self::rows::{partition_rows, setting_rows};
use crate::draft::{self, Pool};
use crate::tree::Node;
use crate::value::{Map, Value};
use crate::{Report, Source};

/// The entries of a mapping of Slurm's keys, or of a list of such mappings.
pub fn pairs(node: Option<&Node>) -> Vec<Pair> {
    let mappings = node.into_iter().flat_map(Node::items);
    let entries = mappings.flat_map(Node::entries).filter(|entry| entry.entries().is_empty());
    let pair = |it: &Node| Pair { key: it.key.clone(), value: it.texts().join(","), place: it.place.clone() };
    entries.filter(|entry| !entry.items().is_empty()).map(pair).collect()
}

/// What the cluster's keys say of its pools.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    pub idle: Option<Duration>,
    pub boot: Option<Duration>,
}

impl Timeouts {
    pub fn apply(self, pool: &mut Pool) {
        pool.idle_timeout = self.idle.or(pool.idle_timeout);
        pool.boot_timeout = self.boot.or(pool.boot_timeout);
    }

    fn of(kept: &[Pair]) -> Self {
        let seconds = |key| {
            let value = &kept.iter().rfind(|pair| pair.is(key))?.value;
            Some(conf::value::number(value).map_or(NEVER, |count| Duration::from_secs(count.into())))
        };
        Self { idle: seconds("SuspendTime"), boot: seconds("ResumeTimeout") }
    }
}

/// Applies the cluster's keys over what `settings` holds.
pub fn cluster(pairs: &[Pair], settings: &mut Map, report: &mut Report) -> Timeouts {
    let rows = setting_rows(&Settings::default());
    let kept = sift(pairs, "Cluster", &Vec::from_iter(rows.iter().cloned().chain(priority::rows())), report);
    let config = read("Cluster", &kept).config;
    placement::report_lone_mode(&kept, &config.settings, report);
    overlay(setting_rows(&config.settings), rows, &kept, settings);
    if !config.settings.hooks.submit_script.patterns.is_empty() {
        settings.set("submit_script", crate::value::placeholder("the path of job_submit.lua, or of a copy"));
    }
    priority::overlay(&config.settings, &kept, settings);
    Timeouts::of(&kept)
}

/// The settings in which Slurm's defaults differ from a blueprint's.
pub fn slurms_defaults() -> Map {
    let (slurms, ours) = (read("Cluster", &[]).config.settings, Settings::default());
    let differences = |rows: fn(&Settings) -> Vec<Mapping>| {
        let mut map = Map::default();
        for ((key, _, value), (_, _, default)) in rows(&slurms).into_iter().zip(rows(&ours)) {
            map.maybe(key, value.filter(|value| Some(value) != default.as_ref()));
        }
        map
    };
    let mut map = differences(setting_rows);
    priority::SECTIONS.into_iter().for_each(|(key, rows)| map.maybe(key, Some(differences(rows))));
    map
}

/// Applies the keys of a `PartitionName` line, but for `Nodes`.
pub fn partition(pairs: &[Pair], draft: &mut draft::Partition, report: &mut Report) -> Timeouts {
    let rows = partition_rows(&Partition::new("p".into()));
    let kept = sift(pairs, "PartitionName", &rows, report);
    if let Some(partition) = read("PartitionName", &kept).config.partitions.first() {
        overlay(partition_rows(partition), rows, &kept, &mut draft.policy);
        draft.policy.remove("default");
        if kept.iter().any(|pair| pair.is("Default")) {
            draft.is_default = partition.is_default;
        }
    }
    Timeouts::of(&kept)
}

/// Applies the keys of a `NodeName` line.
pub fn node(pairs: &[Pair], features: &mut Vec<String>, weight: &mut Option<u32>, report: &mut Report) {
    let rows = [("features", "Features Feature", None), ("weight", "Weight", None)];
    let kept = sift(pairs, "NodeName", &rows, report);
    let ClusterConfig { nodes, .. } = read("NodeName", &kept).config;
    for node in nodes {
        features.extend(node.features);
        *weight = kept.iter().any(|pair| pair.is("Weight")).then_some(node.weight).or(*weight);
    }
}

/// A blueprint's key, the Slurm keys and options that decide it, and its value.
type Mapping = (&'static str, &'static str, Option<Value>);

fn names(slurm_keys: &str, pair: &Pair) -> bool {
    let is_option = |key: &str, option: &str| {
        let starts = |item: &str| item.get(..option.len()).is_some_and(|it| it.eq_ignore_ascii_case(option));
        pair.is(key) && conf::value::list(&pair.value).any(starts)
    };
    slurm_keys.split(' ').any(|key| key.split_once('=').map_or(pair.is(key), |(key, it)| is_option(key, it)))
}

fn overlay(rows: Vec<Mapping>, defaults: Vec<Mapping>, kept: &[Pair], map: &mut Map) {
    for ((key, slurm_keys, value), (_, _, default)) in rows.into_iter().zip(defaults) {
        if kept.iter().any(|pair| names(slurm_keys, pair)) {
            match value.filter(|value| Some(value) != default.as_ref()) {
                Some(value) => map.set(key, value),
                None => map.remove(key),
            }
        }
    }
}

fn read(section: &str, pairs: &[Pair]) -> Parsed {
    let mut text = String::from("ClusterName=c\nNodeName=n");
    text += if section == "PartitionName" { "\nPartitionName=p" } else { "" };
    for Pair { key, value, .. } in pairs {
        let value = value.replace('\\', "\\\\").replace('#', "\\#").replace(['"', '\n', '\r'], "'");
        text += &format!("{}{key}=\"{value}\"", if section == "Cluster" { '\n' } else { ' ' });
    }
    conf::parse(&Source::new("", &text), &|_| Err(io::ErrorKind::NotFound.into()))
}

/// Keeps the pairs, and the options within them, that a blueprint can say. Reports the others.
fn sift(pairs: &[Pair], section: &str, mappings: &[Mapping], report: &mut Report) -> Vec<Pair> {
    static ROWS: std::sync::LazyLock<Vec<Row>> = std::sync::LazyLock::new(conf::keys);
    let mut kept = Vec::new();
    for pair in pairs {
        let rows = Vec::from_iter(ROWS.iter().filter(|row| row.section == section && pair.is(row.key)));
        let Some(first) = rows.first() else {
            report.dropped(&pair.place, format!("{}: Drover knows no such key", pair.key));
            continue;
        };
        let with =
            |value: &str| Pair { key: first.key.into(), value: value.into(), place: pair.place.clone() };
        let mut keeps = |row: Option<&Row>, name: &str, value: &str| {
            let why = objection(section, row, with(value), mappings);
            why.inspect(|why| report.dropped(&pair.place, format!("{name}: {why}"))).is_none()
        };
        if first.option.is_none() {
            kept.extend(keeps(Some(first), first.key, &pair.value).then(|| with(&pair.value)));
            continue;
        }
        let options = conf::value::list(&pair.value).filter(|item| {
            let word = item.split_once('=').map_or(*item, |(word, _)| word);
            let row = rows.iter().find(|row| row.option.is_some_and(|it| it.eq_ignore_ascii_case(word)));
            keeps(row.copied(), &format!("{}={word}", first.key), item)
        });
        let options = Vec::from_iter(options);
        kept.extend((!options.is_empty()).then(|| with(&options.join(","))));
    }
    kept
}

fn objection(section: &str, row: Option<&Row>, pair: Pair, mappings: &[Mapping]) -> Option<String> {
    let Some(row) = row else { return Some("Drover knows no such option".into()) };
    let is_mapped = mappings.iter().any(|(_, slurm_keys, _)| names(slurm_keys, &pair));
    match row.status {
        Status::NoEffect | Status::Refused => Some(row.text.into()),
        // It is sound only beside `select/linear`.
        Status::Works if row.option == Some("CR_Memory") => None,
        // A script is sound only beside `JobCompLoc`.
        Status::Works if row.key == "JobCompType" => {
            conf::hooks::CompletionDraft::default().kind(&pair.value).err()
        }
        // These are sound only beside the site's programs.
        Status::Works if row.key == "SuspendTime" => conf::power_saving::idle_limit(&pair.value).err(),
        Status::Works if row.key == "ResumeTimeout" => conf::power_saving::timeout(&pair.value).err(),
        // Each is sound only beside the other.
        Status::Works if section == "Cluster" && matches!(row.key, "PreemptMode" | "PreemptType") => {
            placement::preemption_fault(&pair)
        }
        Status::Works if is_mapped => read(section, &[pair]).findings.problems.pop().map(|it| it.message),
        Status::Works if section == "NodeName" => {
            Some("a blueprint's nodes report their own hardware, names and state".into())
        }
        Status::Works if row.key.ends_with("log") => {
            Some("copy the script beside the blueprint, and name it under `settings`".into())
        }
        Status::Works => Some("a blueprint has no key for it, though Drover reads it in a slurm.conf".into()),
    }
}

fn some(value: impl Into<Value>) -> Option<Value> {
    Some(value.into())
}

fn word<T: PartialEq>(words: &[(&str, T)], value: &T) -> Option<String> {
    conf::value::word_for(words, value).map(str::to_ascii_lowercase)
}
