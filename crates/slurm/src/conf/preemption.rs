//! The keys that set preemption.

use std::time::Duration;

use drover_model::accounting::PreemptMode;
use drover_model::{ClusterConfig, Partition, PreemptBy, Preemption};

use super::settings::Draft;
use super::{Findings, Place, value};
use crate::display::{self, comma_list};
use crate::values;

pub const MODES: &[(&str, PreemptMode)] = &[
    ("OFF", PreemptMode::Off),
    ("CANCEL", PreemptMode::Cancel),
    ("REQUEUE", PreemptMode::Requeue),
    ("SUSPEND", PreemptMode::Suspend),
];

const TYPES: &[(&str, Option<PreemptBy>)] = &[
    ("preempt/partition_prio", Some(PreemptBy::Partition)),
    ("preempt/qos", Some(PreemptBy::Qos)),
    ("preempt/none", None),
];

pub(super) fn kind(text: &str) -> Result<Option<PreemptBy>, String> {
    if text.is_empty() || text.eq_ignore_ascii_case("none") { Ok(None) } else { value::one_of(text, TYPES) }
}

/// The mode in a list, if it has one, and whether it has each of `flags`.
fn split<const N: usize>(text: &str, flags: [&str; N]) -> Result<(Option<PreemptMode>, [bool; N]), String> {
    let words = value::list(text).filter(|word| !flags.iter().any(|flag| flag.eq_ignore_ascii_case(word)));
    let mode = |word: &str| match &*word.to_ascii_lowercase() {
        "on" => Ok(PreemptMode::Suspend),
        "cluster" => Ok(PreemptMode::Off),
        _ => value::one_of(word, MODES).map_err(|why| format!("{why}, with any of {}", flags.join(", "))),
    };
    match words.map(mode).collect::<Result<Vec<_>, _>>()?[..] {
        [_, _, ..] => Err("name only one of OFF, CANCEL, REQUEUE and SUSPEND".into()),
        ref modes => {
            let has = |flag: &str| value::list(text).any(|word| word.eq_ignore_ascii_case(flag));
            Ok((modes.first().copied(), flags.map(has)))
        }
    }
}

pub(super) fn cluster_mode(draft: &mut Draft, text: &str) -> Result<(), String> {
    let (mode, [gang, within, priority]) = split(text, ["GANG", "WITHIN", "PRIORITY"])?;
    let preemption = &mut draft.settings.preemption;
    (preemption.mode, preemption.within, preemption.needs_priority) =
        (mode.unwrap_or_default(), within, priority);
    match preemption.mode {
        PreemptMode::Suspend if !gang => Err("SUSPEND needs GANG too; write SUSPEND,GANG".into()),
        PreemptMode::Off if gang => Err(NO_SLICES.into()),
        _ => Ok(()),
    }
}

const NO_SLICES: &str = "Drover does not slice time among jobs; GANG goes only with a mode such as SUSPEND";

pub fn partition_mode(text: &str) -> Result<Option<PreemptMode>, String> {
    match split(text, ["GANG"])? {
        (None, [true]) => Err(NO_SLICES.into()),
        (mode, _) => Ok(mode),
    }
}

pub(super) fn exempt_time(text: &str) -> Result<Duration, String> {
    if value::is_unlimited(text) || text.eq_ignore_ascii_case("none") {
        return Ok(Duration::ZERO);
    }
    let seconds = values::duration_seconds(text).ok_or("expected minutes, MM:SS, HH:MM:SS or D-HH:MM:SS")?;
    Ok(Duration::from_secs(seconds))
}

pub(super) fn check(config: &ClusterConfig, place: &dyn Fn(&str) -> Place, findings: &mut Findings) {
    let Preemption { by, mode, .. } = config.settings.preemption;
    let has_own =
        |partition: &Partition| partition.preemption.mode.is_some_and(|own| own != PreemptMode::Off);
    match (by, mode) {
        (Some(_), PreemptMode::Off) => {
            findings.problem(
                &place("PreemptType"),
                "PreemptType needs a PreemptMode of CANCEL, REQUEUE or SUSPEND,GANG",
            );
        }
        (None, mode) if mode != PreemptMode::Off => findings.problem(
            &place("PreemptMode"),
            "PreemptMode needs PreemptType=preempt/partition_prio or preempt/qos",
        ),
        (None | Some(PreemptBy::Qos), _) if config.partitions.iter().any(has_own) => findings.note(
            &place("PreemptMode"),
            "a partition's PreemptMode counts only with PreemptType=preempt/partition_prio",
        ),
        _ => {}
    }
}

fn mode_name(mode: PreemptMode) -> &'static str {
    value::word_for(MODES, &mode).unwrap_or("OFF")
}

fn show_cluster_mode(it: &Preemption) -> String {
    value::those_on([
        (it.mode == PreemptMode::Suspend, "GANG"),
        (it.within, "WITHIN"),
        (it.needs_priority, "PRIORITY"),
        (true, mode_name(it.mode)),
    ])
}

/// As `sinfo` and `scontrol` show it.
pub fn show_partition_mode(partition: &Partition, cluster: &Preemption) -> String {
    partition.preemption.mode.map_or_else(|| show_cluster_mode(cluster), |mode| mode_name(mode).into())
}

pub(super) fn effective(key: &str, it: &Preemption) -> Option<String> {
    Some(match key {
        "PreemptMode" => show_cluster_mode(it),
        "PreemptType" => TYPES.iter().find(|(_, by)| by.is_some() && *by == it.by)?.0.into(),
        "PreemptExemptTime" => display::padded_duration(it.exempt_time),
        "PreemptParameters" => {
            let grace =
                Some(it.suspend_grace_time).filter(|time| *time != Preemption::default().suspend_grace_time);
            let options = [
                it.min_exempt_priority.map(|least| format!("min_exempt_priority={least}")),
                it.reclaim_licenses.then(|| "reclaim_licenses".into()),
                it.send_user_signal.then(|| "send_user_signal".into()),
                it.youngest_first.then(|| "youngest_first".into()),
                grace.map(|time| format!("suspend_grace_time={}", time.as_secs())),
            ];
            comma_list(options.into_iter().flatten())
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::super::{Source, parse};

    fn problems(more: &str, topology: &str) -> String {
        let text = format!("ClusterName=c\nNodeName=n[1-4]\n{more}\n");
        let parsed = parse(&Source::new("slurm.conf", &text), &|path| {
            Ok(if path.ends_with("topology.conf") { topology } else { "" }.into())
        });
        parsed.findings.problems.iter().map(|it| format!("{}: {}\n", it.place, it.message)).collect()
    }

    #[test]
    fn faults_in_preemption_and_topology_are_named_with_their_lines() {
        const TREE: &str = "TopologyPlugin=topology/tree";
        const BLOCKS: &str = "TopologyPlugin=topology/block";
        for (more, topology, expected) in [
            ("PreemptType=preempt/qos", "", "slurm.conf:3: PreemptType needs a PreemptMode"),
            ("PreemptMode=CANCEL", "", "slurm.conf:3: PreemptMode needs PreemptType"),
            ("PreemptType=preempt/qos\nPreemptMode=SUSPEND", "", "write SUSPEND,GANG"),
            ("PreemptMode=GANG", "", "does not slice time"),
            (TREE, "", "it describes no switch or block"),
            (
                TREE,
                "SwitchName=a Nodes=n1\nSwitchName=b Switches=c",
                "topology.conf:2: there is no switch `c`",
            ),
            (TREE, "SwitchName=a Switches=b\nSwitchName=b Switches=a", "form a loop"),
            (BLOCKS, "BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n[2-3]", "node n2 is in two blocks"),
            (BLOCKS, "BlockName=a Nodes=n[1-2]\nBlockSizes=2,6", "topology.conf:2: each block size"),
        ] {
            let found = problems(more, topology);
            assert!(found.contains(expected), "{more}: {found}");
        }
        assert_eq!(problems(TREE, "\u{feff}switchname=a\tnodes=n[1-4]\r\n"), "");
    }
}
