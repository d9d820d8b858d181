//! A blueprint's `backend`. OpenTofu judges the settings; only their shape is checked here.

use drover_slurm::conf::Findings;
use serde_json::{Map, Value as Json};

use super::ids::is_word;
use super::tree::Field;
use crate::Backend;
use crate::syntax::Value;

/// Each with the settings that it cannot take from the environment. Only Terraform has `oci`.
pub const KINDS: &[(&str, &[&str])] = &[
    ("s3", &["bucket", "key"]),
    ("gcs", &["bucket"]),
    ("oci", &["bucket", "namespace"]),
    ("azurerm", &["storage_account_name", "container_name", "key"]),
    ("consul", &["path"]),
    ("cos", &["bucket"]),
    ("http", &[]),
    ("kubernetes", &["secret_suffix"]),
    ("local", &[]),
    ("oss", &["bucket"]),
    ("pg", &[]),
    ("remote", &[]),
];

pub fn read(field: Field, findings: &mut Findings) -> Option<Backend> {
    if field.is_empty() {
        findings.problem(field.place, "`backend` needs one, as in `s3: { bucket: NAME, key: lab.tfstate }`");
    }
    field.record(findings, |record| {
        let mut given =
            Vec::from_iter(KINDS.iter().filter_map(|(kind, needs)| Some((record.field(kind)?, *needs))));
        given.sort_by_key(|(field, _)| field.place.span.start);
        let ((first, needs), others) = given.split_first()?;
        for (other, _) in others {
            let message = format!("a cluster has one back end; keep `{}` or `{}`", first.key, other.key);
            record.findings.problem(other.place, message);
        }
        let settings = settings(*first, record.findings)?;
        for key in needs.iter().filter(|key| !settings.contains_key(**key)) {
            record.findings.problem(first.place, format!("`{}` needs `{key}`", first.key));
        }
        Some(Backend { kind: first.key.to_owned(), settings })
    })?
}

fn settings(field: Field, findings: &mut Findings) -> Option<Map<String, Json>> {
    let mut settings = Map::new();
    for entry in field.entries(findings)? {
        if !is_word(entry.key, "_-.:/") || entry.key.starts_with('/') {
            findings.problem(entry.place, "a setting's name is letters, digits and `_-.:/`");
        }
        settings.insert(entry.key.to_owned(), setting(entry, findings).unwrap_or_default());
    }
    Some(settings)
}

fn setting(field: Field, findings: &mut Findings) -> Option<Json> {
    match &field.node.value {
        Value::Map(_) => settings(field, findings).map(Json::Object),
        Value::List(items) => {
            Some(items.iter().filter_map(|node| setting(Field { node, ..field }, findings)).collect())
        }
        _ => field.read(|text| Ok(text.into()), findings),
    }
}
