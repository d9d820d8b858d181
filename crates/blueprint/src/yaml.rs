//! Blueprints. A part that has a problem keeps its name, so that what refers to it raises no more.

mod account;
pub(crate) mod accounting;
#[cfg(test)]
mod accounting_tests;
mod api;
pub(crate) mod backend;
pub(crate) mod build;
#[cfg(test)]
mod cloud_tests;
pub(crate) mod foundation;
#[cfg(test)]
mod foundation_tests;
mod history;
mod hooks;
mod ids;
mod labels;
pub(crate) mod local;
pub(crate) mod machines;
mod money;
mod nodes;
mod partitions;
mod policy;
pub(crate) mod pools;
mod preemption;
mod priority;
pub(crate) mod reservations;
pub(crate) mod scalar;
mod settings;
mod storage;
#[cfg(test)]
pub(crate) mod tests;
mod topology;
mod tree;
pub(crate) mod users;
#[cfg(test)]
mod variable_tests;
mod variables;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use account::SERVICES;
use drover_model::{Cloud, ClusterConfig, MountSource, Pool};
use drover_slurm::conf::value::name;
use drover_slurm::conf::{Findings, Parsed, Source, did_you_mean};
pub use machines::architecture;
pub use preemption::PREEMPT_BY;
pub(crate) use settings::ENFORCEMENT;
pub use settings::UNITS;
use tree::{Field, Record};

use crate::{Foundation, Placeholder, Variables};

/// What a blueprint says besides its cluster.
#[derive(Default)]
pub struct Extras {
    pub foundation: Option<Foundation>,
    pub foundation_keys: Vec<String>,
    pub placeholders: Vec<Placeholder>,
}

pub fn parse(source: &Arc<Source>, variables: &Variables) -> (Parsed, Extras) {
    let mut findings = Findings::default();
    let mut extras = Extras::default();
    let config = tree::parse(source, &mut findings).and_then(|mut root| {
        if root.text().is_some() {
            let message =
                "a blueprint is made of `key: value` lines; a slurm.conf needs a name ending in .conf";
            return findings.check(&root.place, Err(message.into()));
        }
        extras.placeholders = variables::resolve(&mut root, variables, &mut findings);
        Field { key: "blueprint", place: &source.place(0..0), node: &root }
            .record(&mut findings, |record| cluster(record, &mut extras))
    });
    (Parsed { config: config.unwrap_or_default(), findings }, extras)
}

fn cluster(record: &mut Record, extras: &mut Extras) -> ClusterConfig {
    record.field("vars");
    let name = record.required("name", "lab").and_then(|field| field.read(name, record.findings));
    let mut config = ClusterConfig { name: name.unwrap_or_default().to_owned(), ..ClusterConfig::default() };
    let listed = record.field("nodes");
    let pools = if listed.is_none() || ["cloud", "pools"].iter().any(|key| record.field(key).is_some()) {
        elastic(record, &mut config, extras)
    } else {
        let keys = [foundation::KEYS, &["storage", "prices", "budget"]].concat();
        record.refuse(&keys, "is for a cloud's machines, and the file has no `cloud`");
        Some(Vec::new())
    };
    let known_pools = pools.as_deref().unwrap_or_default();
    let nodes = listed.map(|field| nodes::read(field, known_pools, record.findings));
    let partitions = match record.field("partitions") {
        Some(field) => {
            partitions::read(field, pools.as_deref(), nodes.as_deref().unwrap_or_default(), record.findings)
        }
        None => partitions::implied(known_pools, nodes.as_deref()),
    };
    let settings = record.field("settings").and_then(|field| field.record(record.findings, settings::read));
    let settings = settings.unwrap_or_default();
    if let Some(field) = record.field("accounting") {
        config.accounting = accounting::read(field, &partitions, &settings.policy, record.findings).into();
    }
    let reservations =
        record.field("reservations").map(|field| reservations::read(field, &partitions, record.findings));
    ClusterConfig {
        settings,
        nodes: nodes.unwrap_or_default(),
        pools: pools.unwrap_or_default(),
        partitions,
        reservations: reservations.unwrap_or_default(),
        ..config
    }
}

/// Sets the cloud and what goes with it. Returns the pools, unless they could not be read.
fn elastic(record: &mut Record, config: &mut ClusterConfig, extras: &mut Extras) -> Option<Vec<Pool>> {
    config.cloud = record
        .required("cloud", "{ aws: { region: us-east-1 } }")
        .and_then(|field| cloud(field, record.findings));
    foundation(record, config, extras);
    let pools = record
        .required("pools", "{ cpu: { machines: [TYPE], max: 10 } }")
        .and_then(|field| pools::read(field, config.cloud.as_ref(), &config.storage, record.findings));
    if let Some(field) = record.field("prices") {
        // A blank may be the machine type that a price is for.
        let pools = pools.as_deref().filter(|_| !record.has_blank("pools"));
        config.prices = money::prices(field, pools, record.findings);
    }
    if let Some(field) = record.field("budget") {
        config.budgets = field.record(record.findings, money::budgets).unwrap_or_default();
    }
    pools
}

fn cloud(field: Field, findings: &mut Findings) -> Option<Cloud> {
    if field.is_empty() {
        findings.problem(field.place, "`cloud` needs one of `aws`, `gcp`, `oci` and `local`");
    }
    field.record(findings, |record| {
        let mut given =
            Vec::from_iter(["aws", "gcp", "oci", "local"].into_iter().flat_map(|key| record.field(key)));
        given.sort_by_key(|field| field.place.span.start);
        let (first, others) = given.split_first()?;
        for other in others {
            let message = format!("a cluster has one cloud; keep `{}` or `{}`", first.key, other.key);
            record.findings.problem(other.place, message);
        }
        let cloud = first.record(record.findings, |record| {
            let account = match first.key {
                "aws" => account::aws(record),
                "gcp" => account::gcp(record),
                "oci" => account::oci(record),
                _ => return local::machines(record).map(|machines| Cloud::Local { machines }),
            };
            Some(Cloud::Remote(Box::new(account)))
        });
        cloud.flatten().filter(|_| others.is_empty())
    })?
}

/// Reads the storage, and the parts that are always on.
fn foundation(record: &mut Record, config: &mut ClusterConfig, extras: &mut Extras) {
    let given = foundation::KEYS.iter().filter(|key| record.field(key).is_some());
    extras.foundation_keys = given.map(|key| key.to_string()).collect();
    let account = match &config.cloud {
        Some(Cloud::Local { .. }) => {
            record
                .refuse(&["storage"], "needs a real cloud: local nodes share the controller's file systems");
            return foundation::read_local(record);
        }
        Some(Cloud::Remote(account)) => Some(account),
        None => None,
    };
    let vendor = account.map(|account| &account.vendor);
    let (storage, sizes) = record
        .field("storage")
        .map(|field| storage::read(field, vendor, record.findings))
        .unwrap_or_default();
    let made =
        storage.iter().filter(|mount| matches!(mount.source, MountSource::Managed | MountSource::Head));
    extras.foundation_keys.extend(made.map(|mount| format!("storage {} (not mounted)", mount.path)));
    extras.foundation = account.map(|account| foundation::read(account, &storage, sizes, record));
    config.storage = storage;
}

/// The entries of a mapping from names that the author chose; there must be one.
fn named<'a>(field: Field<'a>, findings: &mut Findings) -> Option<Vec<Field<'a>>> {
    if field.is_empty() {
        return findings
            .check(field.place, Err(format!("`{}` is empty; it needs at least one entry", field.key)));
    }
    let entries = field.entries(findings)?;
    for entry in &entries {
        findings.check(entry.place, name(entry.key));
    }
    Some(entries)
}

/// A name that must be among `known`, unless those could not be read.
fn reference<'a>(text: &'a str, noun: &str, known: Option<&BTreeSet<&str>>) -> Result<&'a str, String> {
    match known {
        Some(known) if !known.contains(text) => {
            let mut advice = did_you_mean(text, known.iter().copied());
            if advice.is_empty() {
                advice = format!("; the file defines {}", Vec::from_iter(known.iter().copied()).join(", "));
            }
            Err(format!("there is no {noun} `{text}`{advice}"))
        }
        Some(_) => Ok(text),
        None => name(text),
    }
}

/// A list of at least one such name.
fn references<T: for<'a> From<&'a str>>(
    record: &mut Record,
    key: &'static str,
    noun: &str,
    known: Option<&BTreeSet<&str>>,
) -> Vec<T> {
    let example = known.and_then(BTreeSet::first).unwrap_or(&"NAME");
    let Some(field) = record.required(key, &format!("[{example}]")) else { return Vec::new() };
    if field.is_empty() {
        record.problem(key, format!("`{key}` is empty; name at least one {noun}"));
        return Vec::new();
    }
    field.read_list(|text| reference(text, noun, known).map(T::from), record.findings)
}
