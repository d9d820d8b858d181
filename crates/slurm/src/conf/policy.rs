//! The values of the keys that say what is enforced, and who may use a partition.

use drover_model::{NodeName, Policy, QosName, Rule, Tres, hostlist};

use super::value::{list, within_text_limit};
use crate::display::comma_list;

pub const RULES: &[(&str, Rule)] = &[
    ("associations", Rule::Associations),
    ("limits", Rule::Limits),
    ("nojobs", Rule::NoJobs),
    ("nosteps", Rule::NoSteps),
    ("qos", Rule::Qos),
    ("safe", Rule::Safe),
    ("wckeys", Rule::Wckeys),
];

/// Measured only by Slurm's profiling plugins, or held by burst buffers. No job has any here.
const NEVER_HELD: [&str; 3] = ["bb/", "ic/", "fs/lustre"];

pub(super) fn enforce(policy: &mut Policy, rules: &[Rule]) -> Result<(), String> {
    rules.iter().for_each(|rule| policy.enforce(*rule));
    Ok(())
}

pub fn rule_names(policy: &Policy) -> Vec<&'static str> {
    RULES.iter().filter(|(_, rule)| policy.enforces(*rule)).map(|(word, _)| *word).collect()
}

pub fn tres(text: &str) -> Result<Tres, String> {
    text.parse().map_err(|error: drover_model::UnknownTres| error.to_string())
}

pub(super) fn tracked_tres(text: &str) -> Result<Vec<Tres>, String> {
    let is_held = |name: &&str| !NEVER_HELD.iter().any(|it| name.to_ascii_lowercase().starts_with(it));
    list(within_text_limit(text)?).filter(is_held).map(tres).collect()
}

fn is_all(text: &str) -> bool {
    text.eq_ignore_ascii_case("ALL")
}

/// Empty for `ALL`.
pub fn groups(text: &str) -> Result<Vec<String>, String> {
    Ok(list(within_text_limit(text)?).filter(|_| !is_all(text)).map(String::from).collect())
}

/// Accounts or qualities of service. Empty for `ALL`.
pub fn allowed<T: From<String>>(text: &str) -> Result<Vec<T>, String> {
    if is_all(text) { Ok(Vec::new()) } else { denied(text) }
}

pub fn denied<T: From<String>>(text: &str) -> Result<Vec<T>, String> {
    Ok(list(within_text_limit(text)?).map(|name| name.to_lowercase().into()).collect())
}

/// Empty for `ALL`.
pub fn submit_hosts(text: &str) -> Result<Vec<NodeName>, String> {
    if is_all(text) || text.is_empty() {
        return Ok(Vec::new());
    }
    let names = hostlist::expand(text).map_err(|error| error.to_string())?;
    Ok(names.into_iter().map(NodeName::from).collect())
}

pub fn partition_qos(text: &str) -> Result<Option<QosName>, String> {
    match denied(text)?.as_slice() {
        _ if text == "N/A" => Ok(None),
        [] => Ok(None),
        [only] => Ok(Some(QosName::clone(only))),
        _ => Err("expected the name of one QOS".into()),
    }
}

/// For `scontrol show config`.
pub(super) fn effective(key: &str, policy: &Policy) -> Option<String> {
    match key {
        "AccountingStorageEnforce" if !policy.rules.is_empty() => Some(comma_list(rule_names(policy))),
        "AccountingStorageTRES" => Some(comma_list(policy.tracked_tres().iter().map(Tres::to_string))),
        "DisableRootJobs" => Some(if policy.bars_root { "yes" } else { "no" }.into()),
        "TrackWCKey" => Some(if policy.fills_in_wckeys() { "yes" } else { "no" }.into()),
        _ => None,
    }
}
