//! The settings of power saving, which `scontrol update` can also give.

use std::time::Duration;

use drover_model::limits::MAX_HOSTS;
use drover_model::{ClusterConfig, ExemptNodes, ExemptState, IdleLimit, NodeName, PartitionName, hostlist};

use super::nodes::Nodes;
use super::problem::Place;
use super::{Reading, value};
use crate::display;

pub const EXEMPT_STATES: &[(&str, ExemptState)] = &[
    ("cloud", ExemptState::OnDemand),
    ("down", ExemptState::Down),
    ("drain", ExemptState::Drained),
    ("dynamic_norm", ExemptState::Dynamic),
    ("fail", ExemptState::Drained),
    ("maintenance", ExemptState::InMaintenance),
    ("not_responding", ExemptState::Silent),
    ("reserved", ExemptState::Reserved),
];

pub fn program(text: &str) -> Result<Option<String>, String> {
    match value::within_text_limit(text)? {
        "" => Ok(None),
        path if path.starts_with('/') && !path.contains('\0') => Ok(Some(path.to_owned())),
        _ => Err("expected the whole path of a program, starting with `/`".into()),
    }
}

pub fn idle_limit(text: &str) -> Result<IdleLimit, String> {
    let is_negative = text.parse::<i64>().is_ok_and(i64::is_negative);
    if is_negative || value::is_unlimited(text) || text.eq_ignore_ascii_case("NONE") {
        return Ok(IdleLimit::Never);
    }
    let seconds = value::number(text).map_err(|_| "expected a whole number of seconds, or INFINITE")?;
    Ok(IdleLimit::After(Duration::from_secs(seconds.into())))
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    if value::is_unlimited(text) { Ok(super::NEVER) } else { super::settings::seconds(text) }
}

/// Such as `a[1-9]:4,b1`, where a count applies to the one range before it.
pub fn exempt_nodes(text: &str) -> Result<Vec<ExemptNodes>, String> {
    let mut in_brackets = false;
    let items = text.split(|c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && c == ','
    });
    let (mut sets, mut total) = (Vec::<ExemptNodes>::new(), 0);
    for item in items.filter(|item| !item.is_empty()) {
        let (list, count) = item.split_once(':').map_or((item, None), |(list, count)| (list, Some(count)));
        let count =
            count.map(|count| count.parse().map_err(|_| format!("`{count}` is not a count of nodes")));
        let (names, count) = (hostlist::expand(list).map_err(|error| error.to_string())?, count.transpose()?);
        total += names.len().max(1);
        if total > MAX_HOSTS {
            return Err(format!("the list names more than {MAX_HOSTS} hosts"));
        }
        let nodes = names.into_iter().map(NodeName::from);
        match sets.last_mut() {
            Some(last) if (last.count, count) == (None, None) => last.nodes.extend(nodes),
            _ => sets.push(ExemptNodes { nodes: nodes.collect(), count }),
        }
    }
    Ok(sets)
}

pub fn exempt_partitions(text: &str) -> Result<Vec<PartitionName>, String> {
    Ok(value::list(value::within_text_limit(text)?).map(PartitionName::from).collect())
}

pub fn show_exempt_nodes(sets: &[ExemptNodes]) -> String {
    let shown = |set: &ExemptNodes| {
        hostlist::compress(&set.nodes) + &set.count.map(|count| format!(":{count}")).unwrap_or_default()
    };
    display::comma_list(sets.iter().map(shown))
}

pub fn show_exempt_states(states: &[ExemptState]) -> String {
    display::comma_list(states.iter().filter_map(|state| value::word_for(EXEMPT_STATES, state)))
}

/// Expands the node sets among the exempt nodes. `place` is where a setting is, if the file has it.
pub(super) fn resolve_exemptions(
    config: &mut ClusterConfig,
    nodes: &Nodes,
    place: &dyn Fn(&str) -> Place,
    reading: &mut Reading,
) {
    let exemptions = &mut config.settings.power_saving.exemptions;
    let (mut unknown, nodes_place) = (Vec::new(), place("SuspendExcNodes"));
    for set in &mut exemptions.nodes {
        for name in std::mem::take(&mut set.nodes) {
            if nodes.defines(name.as_str()) {
                let members = nodes.named(name.as_str(), reading);
                set.nodes.extend(reading.findings.check(&nodes_place, members).unwrap_or_default());
            } else {
                // A host may yet join under this name.
                unknown.push(name.clone());
                set.nodes.push(name);
            }
        }
    }
    if !unknown.is_empty() {
        let note =
            format!("SuspendExcNodes names {}, which no NodeName line defines", hostlist::compress(&unknown));
        reading.findings.note(&nodes_place, note);
    }
    let is_unknown = |name: &&PartitionName| config.partitions.iter().all(|known| known.name != **name);
    if let Some(name) = exemptions.partitions.iter().find(is_unknown) {
        reading
            .findings
            .note(&place("SuspendExcParts"), format!("SuspendExcParts names {name}, which is no partition"));
    }
}

/// Says what cannot work for want of the two programs.
pub(super) fn check_programs(config: &ClusterConfig, place: &dyn Fn(&str) -> Place, reading: &mut Reading) {
    let settings = &config.settings.power_saving;
    if settings.is_on() {
        return;
    }
    let own = config.partitions.iter().filter_map(|partition| partition.power.suspend_time);
    if own.chain([settings.suspend_time]).any(|limit| limit != IdleLimit::Never) {
        reading
            .findings
            .problem(&place("SuspendTime"), "SuspendTime needs both ResumeProgram and SuspendProgram");
    } else if settings.resume_program.is_some()
        || settings.suspend_program.is_some()
        || config.nodes.iter().any(|node| node.on_demand)
        || config.partitions.iter().any(|partition| partition.power.down_on_idle)
    {
        let note = "no node is powered up or down unless both ResumeProgram and SuspendProgram are set";
        reading.findings.notes.push(note.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_applies_to_the_range_before_it() {
        for (text, shown) in [("a[1-3,7]:2,b1,b2,c[1-2]:0", "a[1-3,7]:2,b[1-2],c[1-2]:0"), ("", "")] {
            assert_eq!(show_exempt_nodes(&exempt_nodes(text).unwrap()), shown);
        }
        for text in ["a:x", "a:", "a:1:2", "a[1-", "a[1-40000],b[1-40000]"] {
            assert!(exempt_nodes(text).is_err(), "{text}");
        }
    }
}
