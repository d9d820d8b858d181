//! Every key of `slurm.conf`, and what Drover does with it.

mod cluster;
mod gres;
mod options;
mod records;
mod topology;

use std::collections::BTreeSet;

pub(super) use cluster::CLUSTER;
pub(super) use gres::GRES;
pub(super) use records::{DOWN_NODES, NODE, NODE_SET, PARTITION};
pub(super) use topology::TOPOLOGY;

use super::problem::{Findings, did_you_mean};
use super::syntax::Pair;
use super::value;
pub use crate::compatibility::Status;

/// One row of the table that `keys` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// `Cluster`, or the key that begins the line, such as `NodeName`.
    pub section: &'static str,
    pub key: &'static str,
    /// One of the words that the key's value may list.
    pub option: Option<&'static str>,
    /// A refused key is accepted while it has its default or is turned off.
    pub status: Status,
    /// What it does, why ignoring it is harmless, or why it is refused.
    pub text: &'static str,
}

/// Every key and option that the reader knows. A key that takes options has a row for each.
pub fn keys() -> Vec<Row> {
    let mut rows = Vec::new();
    add_rows(&mut rows, "Cluster", None, CLUSTER);
    add_rows(&mut rows, "NodeName", None, NODE);
    add_rows(&mut rows, "DownNodes", None, DOWN_NODES);
    add_rows(&mut rows, "NodeSet", None, NODE_SET);
    add_rows(&mut rows, "PartitionName", None, PARTITION);
    add_rows(&mut rows, "gres.conf", None, GRES);
    add_rows(&mut rows, "topology.conf", None, TOPOLOGY);
    rows
}

fn add_rows<T>(rows: &mut Vec<Row>, section: &'static str, parent: Option<&'static str>, table: &[Key<T>]) {
    for entry in table {
        let (status, text) = match entry.treatment {
            Treatment::Works(_, text) => (Status::Works, text),
            Treatment::NoEffect(text) => (Status::NoEffect, text),
            Treatment::Refused(text) => (Status::Refused, text),
            Treatment::Options(options) => {
                add_rows(rows, section, Some(entry.name), options);
                continue;
            }
        };
        let (key, option) = (parent.unwrap_or(entry.name), parent.and(Some(entry.name)));
        rows.push(Row { section, key, option, status, text });
    }
}

/// A key that is read into a `T`, the draft of a cluster, node or partition.
pub(super) struct Key<T: 'static> {
    pub name: &'static str,
    treatment: Treatment<T>,
    /// Slurm's default as `scontrol show config` prints it; `None` if that leaves the key out.
    pub default: Option<&'static str>,
}

type Setter<T> = fn(&mut T, &str) -> Result<(), String>;

enum Treatment<T: 'static> {
    Works(Setter<T>, &'static str),
    NoEffect(&'static str),
    Refused(&'static str),
    /// The value is a comma list of these.
    Options(&'static [Key<T>]),
}

pub(super) const NULL: &str = "(null)";

const fn works<T>(name: &'static str, help: &'static str, set: Setter<T>) -> Key<T> {
    Key { name, treatment: Treatment::Works(set, help), default: Some(NULL) }
}

const fn inert<T>(name: &'static str, why: &'static str) -> Key<T> {
    Key { name, treatment: Treatment::NoEffect(why), default: Some(NULL) }
}

const fn refused<T>(name: &'static str, why: &'static str) -> Key<T> {
    Key { name, treatment: Treatment::Refused(why), default: Some(NULL) }
}

const fn listing<T>(name: &'static str, options: &'static [Key<T>]) -> Key<T> {
    Key { name, treatment: Treatment::Options(options), default: Some(NULL) }
}

/// Stores a value that was read well, so that a setter fits on its row.
fn set<V>(field: &mut V, value: Result<V, String>) -> Result<(), String> {
    *field = value?;
    Ok(())
}

impl<T> Key<T> {
    const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    const fn unlisted(self) -> Self {
        Self { default: None, ..self }
    }

    /// Whether `text` leaves the key as it would be if the file did not name it.
    fn is_default(&self, text: &str) -> bool {
        let default = self.default.unwrap_or(NULL);
        let default = default.split_once(' ').map_or(default, |(number, _unit)| number);
        let text = text.to_ascii_lowercase();
        match default {
            NULL | "" | "none" | "NONE" => matches!(&*text, "" | "none" | NULL) || text.ends_with("/none"),
            "0" | "no" | "OFF" => matches!(&*text, "0" | "no" | "off" | "false"),
            "UNLIMITED" | "INFINITE" => value::is_unlimited(&text) || text == "none",
            _ => text.is_empty() || text.eq_ignore_ascii_case(default),
        }
    }

    /// Applies a pair to the draft. Returns the part of its value that has no effect, if any.
    pub fn apply(
        &self,
        draft: &mut T,
        pair: &Pair,
        ignored: &mut BTreeSet<String>,
        findings: &mut Findings,
    ) -> Option<String> {
        let (name, text) = (self.name, pair.value.as_str());
        match self.treatment {
            Treatment::Works(set, _) => {
                findings.check(&pair.place, set(draft, text).map_err(|why| format!("{name}={text}: {why}")));
                None
            }
            Treatment::NoEffect(_) => {
                ignored.insert(name.to_owned());
                Some(text.to_owned())
            }
            Treatment::Refused(_) if self.is_default(text) => None,
            Treatment::Refused(why) => {
                findings.problem(&pair.place, format!("{name} is refused: {why}"));
                None
            }
            Treatment::Options(_) if text.eq_ignore_ascii_case("none") => None,
            Treatment::Options(options) => {
                let without_effect: Vec<&str> = value::list(text)
                    .filter(|item| {
                        !findings.is_full()
                            && findings.check(&pair.place, self.apply_option(options, draft, item, ignored))
                                == Some(false)
                    })
                    .collect();
                (!without_effect.is_empty()).then(|| without_effect.join(","))
            }
        }
    }

    /// Returns whether the option has an effect.
    fn apply_option(
        &self,
        options: &[Self],
        draft: &mut T,
        item: &str,
        ignored: &mut BTreeSet<String>,
    ) -> Result<bool, String> {
        let key = self.name;
        let (word, argument) = item.split_once('=').unwrap_or((item, ""));
        let option = find(options, word)
            .ok_or_else(|| format!("{key} has no option `{word}`{}", did_you_mean(word, names(options))))?;
        match option.treatment {
            Treatment::Works(set, _) => {
                set(draft, argument).map(|()| true).map_err(|why| format!("{key}={item}: {why}"))
            }
            Treatment::Refused(why) if argument.is_empty() || !option.is_default(argument) => {
                Err(format!("{key}={} is refused: {why}", option.name))
            }
            _ => {
                ignored.insert(format!("{key}={}", option.name));
                Ok(false)
            }
        }
    }
}

pub(super) fn find<'a, T>(table: &'a [Key<T>], name: &str) -> Option<&'a Key<T>> {
    table.iter().find(|key| key.name.eq_ignore_ascii_case(name))
}

pub(super) fn names<T>(table: &[Key<T>]) -> impl Iterator<Item = &str> {
    table.iter().map(|key| key.name)
}

/// Applies the rest of a line that begins with `section`, such as `NodeName`.
pub(super) fn apply_all<T>(
    section: &str,
    table: &[Key<T>],
    draft: &mut T,
    pairs: &[Pair],
    ignored: &mut BTreeSet<String>,
    findings: &mut Findings,
) {
    let mut seen = BTreeSet::new();
    for pair in pairs {
        match find(table, &pair.key) {
            _ if findings.is_full() => return,
            Some(key) => {
                if !seen.insert(key.name) {
                    findings.note(&pair.place, format!("{} is set again; the last value counts", key.name));
                }
                key.apply(draft, pair, ignored, findings);
            }
            None => {
                let advice = match find(CLUSTER, &pair.key) {
                    Some(_) => "; it is a setting of the cluster, and goes on a line of its own".to_owned(),
                    None => did_you_mean(&pair.key, names(table)),
                };
                findings.problem(&pair.place, format!("a {section} line has no key `{}`{advice}", pair.key));
            }
        }
    }
}

/// The reasons that many keys share.
pub(super) mod why {
    pub const STORE: &str = "history is always kept, in the controller's own store";
    pub const AUTH: &str = "the kernel tells the controller who a user is";
    pub const NETWORK: &str = "Drover has its own connections, and agents dial the controller";
    pub const FILES: &str = "Drover keeps its files in the cluster's folder";
    pub const LOGGING: &str = "Drover writes its own logs";
    pub const EVENTS: &str = "the scheduler runs whenever something changes";
    pub const TUNING: &str = "it tunes a part of Slurm that Drover does not have";
    pub const AGENT: &str = "the agent tracks and confines tasks in its own way";
    pub const MEASURED: &str = "each node reports its own hardware";
    pub const DEPENDENT: &str = "it only tunes a feature that is refused";
    pub const OBSOLETE: &str = "Slurm 24.11 no longer uses it";

    pub const PLUGINS: &str = "Drover loads no Slurm plugins";
    pub const FAILOVER: &str =
        "a standby is any further controller that is started on the same PostgreSQL database";
    pub const BINDING: &str = "site-wide CPU binding is not built yet";
    pub const SPEEDS: &str = "CPUs and GPUs keep the speeds that their node gives them";
    pub const PLACEMENT: &str = "this placement policy is not built yet";
    pub const PROFILING: &str = "energy, network and file system profiling is not built yet";
    pub const LATER: &str = "it is not built yet";
}
