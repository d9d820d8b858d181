//! A pool's `labels`, by each cloud's rules for tags.

use std::collections::{BTreeMap, HashSet};

use drover_model::Vendor;
use drover_model::limits::{MAX_AWS_LABELS, MAX_GCP_LABELS, MAX_OCI_LABELS, RESERVED_TAGS};
use drover_slurm::conf::Findings;

use super::tree::Field;

pub fn read(vendor: &Vendor, field: Field, findings: &mut Findings) -> BTreeMap<String, String> {
    let entries = field.entries(findings).unwrap_or_default();
    let most = match vendor {
        Vendor::Aws => MAX_AWS_LABELS,
        Vendor::Gcp { .. } => MAX_GCP_LABELS,
        Vendor::Oci { .. } => MAX_OCI_LABELS,
    };
    if entries.len() > most {
        let allowed = most + RESERVED_TAGS;
        let why = format!("{vendor} allows {allowed} on a machine, and Drover keeps {RESERVED_TAGS}");
        findings.problem(field.place, format!("a pool may have {most} labels: {why}"));
    }
    let mut folded = HashSet::new();
    let mut labels = BTreeMap::new();
    for entry in entries {
        findings.check(entry.place, key(vendor, entry.key));
        if !folded.insert(entry.key.to_ascii_lowercase()) && matches!(vendor, Vendor::Oci { .. }) {
            findings.problem(entry.place, "this differs from another label only in case, which OCI ignores");
        }
        labels.extend(entry.read(|text| value(vendor, text), findings).map(|it| (entry.key.to_owned(), it)));
    }
    labels
}

fn is_google_text(text: &str) -> bool {
    text.len() <= 63 && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
}

fn is_text(text: &str, most: usize) -> bool {
    text.chars().count() <= most
        && !text.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER)
}

fn key(vendor: &Vendor, text: &str) -> Result<(), String> {
    let lower = text.to_ascii_lowercase();
    if lower.starts_with("drover-") {
        return Err("labels that start with `drover-` are Drover's own; choose another name".into());
    }
    let (is_sound, rule) = match vendor {
        Vendor::Aws => (
            is_text(text, 128) && !lower.starts_with("aws:"),
            "1 to 128 characters that do not start with `aws:`",
        ),
        Vendor::Gcp { .. } => (
            is_google_text(text) && text.starts_with(|c: char| c.is_ascii_lowercase()),
            "1 to 63 lower-case letters, digits, `_` and `-`, a letter first",
        ),
        Vendor::Oci { .. } => (
            text.len() <= 100 && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'.'),
            "1 to 100 ASCII characters, with no `.` or space",
        ),
    };
    if is_sound && !text.is_empty() { Ok(()) } else { Err(format!("on {vendor}, a label's name is {rule}")) }
}

fn value(vendor: &Vendor, text: &str) -> Result<String, String> {
    let (is_sound, rule) = match vendor {
        Vendor::Gcp { .. } => (is_google_text(text), "up to 63 lower-case letters, digits, `_` and `-`"),
        Vendor::Aws | Vendor::Oci { .. } => {
            (is_text(text, 256), "one line of up to 256 characters, in UTF-8")
        }
    };
    if is_sound { Ok(text.to_owned()) } else { Err(format!("on {vendor}, a label's value is {rule}")) }
}
