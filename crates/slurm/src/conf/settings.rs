//! The settings of the cluster as a whole.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::{
    AllocationUnit, ClusterConfig, ExemptState, LimitedResource, MemoryRequest, MiB, PowerSaving, Quantifier,
    ScriptList, Settings,
};

use super::keys::{self, CLUSTER};
use super::problem::{Findings, Place, did_you_mean};
use super::syntax::{Pair, Statement};
use super::{RECORDS, Reading, value};

/// Stands for a time that Slurm writes as 0: over a century, yet safe to add to any clock.
pub const NEVER: Duration = Duration::from_secs(u32::MAX as u64);
/// Slurm's default `MaxJobId`.
pub const MAX_FIRST_JOB_ID: u32 = 67_043_328;

pub const LIMIT_NAMES: &[(&str, LimitedResource)] = &[
    ("AS", LimitedResource::AddressSpace),
    ("CORE", LimitedResource::Core),
    ("CPU", LimitedResource::Cpu),
    ("DATA", LimitedResource::Data),
    ("FSIZE", LimitedResource::FileSize),
    ("MEMLOCK", LimitedResource::LockedMemory),
    ("NOFILE", LimitedResource::OpenFiles),
    ("NPROC", LimitedResource::Processes),
    ("RSS", LimitedResource::ResidentSet),
    ("STACK", LimitedResource::Stack),
];

pub struct Draft {
    name: String,
    pub settings: Settings,
    pub default_memory: MemoryDraft,
    pub max_memory: MemoryDraft,
    pub completions: super::hooks::CompletionDraft,
    whole_nodes: bool,
    /// The `CR_` option: its unit, which is `Node` for `CR_Memory`, and whether memory is counted.
    consumed: Option<(AllocationUnit, bool)>,
    backfill_is_off: bool,
}

/// A pair of keys such as `DefMemPerCPU` and `DefMemPerNode`.
#[derive(Clone, Default)]
pub struct MemoryDraft {
    per_cpu: Option<MiB>,
    per_node: Option<MiB>,
}

impl MemoryDraft {
    pub fn per_cpu(&mut self, text: &str) -> Result<(), String> {
        value::memory_limit(text).map(|amount| self.per_cpu = Some(amount))
    }

    pub fn per_node(&mut self, text: &str) -> Result<(), String> {
        value::memory_limit(text).map(|amount| self.per_node = Some(amount))
    }

    /// `PerNode(0)` is all of a node's memory. `prefix` is `Def` or `Max`.
    pub fn finish(&self, prefix: &str, place: &Place, findings: &mut Findings) -> Option<MemoryRequest> {
        match (self.per_node, self.per_cpu) {
            (Some(amount), per_cpu) => {
                if per_cpu.is_some() {
                    findings.note(
                        place,
                        format!("{prefix}MemPerCPU is ignored, since {prefix}MemPerNode is set"),
                    );
                }
                Some(MemoryRequest::PerNode(amount))
            }
            (None, Some(MiB::ZERO)) => Some(MemoryRequest::PerNode(MiB::ZERO)),
            (None, per_cpu) => per_cpu.map(MemoryRequest::PerCpu),
        }
    }

    pub fn finish_maximum(&self, place: &Place, findings: &mut Findings) -> Option<MemoryRequest> {
        self.finish("Max", place, findings).filter(|most| *most != MemoryRequest::PerNode(MiB::ZERO))
    }
}

impl Draft {
    fn with_slurms_defaults() -> Self {
        Self {
            name: String::new(),
            settings: Settings {
                default_memory: Some(MemoryRequest::PerNode(MiB::ZERO)),
                node_timeout: Duration::from_secs(300),
                return_to_service: false,
                max_array_size: 1001,
                allow_core_spec: false,
                priority: drover_model::PrioritySettings { users_may_reorder: false, ..Default::default() },
                ..Settings::default()
            },
            default_memory: MemoryDraft::default(),
            max_memory: MemoryDraft::default(),
            completions: Default::default(),
            whole_nodes: false,
            consumed: None,
            backfill_is_off: false,
        }
    }

    pub fn name(&mut self, text: &str) -> Result<(), String> {
        value::name(text).map(|name| self.name = name.to_ascii_lowercase())
    }

    pub fn power(&mut self) -> &mut PowerSaving {
        &mut self.settings.power_saving
    }

    pub fn exempt(&mut self, state: ExemptState) -> Result<(), String> {
        let states = &mut self.power().exemptions.states;
        states.extend((!states.contains(&state)).then_some(state));
        Ok(())
    }

    pub fn enforce_limits(&mut self, text: &str) -> Result<(), String> {
        let (any, all) = (Some(Quantifier::Any), Some(Quantifier::All));
        self.settings.enforce_partition_limits = match value::yes_or_no(text) {
            Ok(yes) => any.filter(|_| yes),
            Err(_) => value::one_of(text, &[("ALL", all), ("ANY", any), ("NO", None)])?,
        };
        Ok(())
    }

    pub fn limits_except(&mut self, text: &str) -> Result<(), String> {
        let excepted = limits(text)?;
        self.settings.propagated_limits =
            LimitedResource::ALL.into_iter().filter(|limit| !excepted.contains(limit)).collect();
        Ok(())
    }

    pub fn backfill_interval(&mut self, text: &str) -> Result<(), String> {
        value::limit(text).map(|interval| self.backfill_is_off = interval.is_none())
    }

    /// `select/cons_res` is the older name of `select/cons_tres`.
    pub fn select_type(&mut self, text: &str) -> Result<(), String> {
        let types = [("select/cons_tres", false), ("select/cons_res", false), ("select/linear", true)];
        value::one_of(text, &types).map(|whole_nodes| self.whole_nodes = whole_nodes)
    }

    pub fn consume(&mut self, unit: AllocationUnit, memory: bool) -> Result<(), String> {
        match self.consumed.replace((unit, memory)) {
            Some(_) => Err("name only one of CR_CPU, CR_Core, CR_Socket and their Memory forms".into()),
            None => Ok(()),
        }
    }

    /// Settles what depends on more than one key.
    fn finish(mut self, pairs: &BTreeMap<&str, &Pair>, findings: &mut Findings) -> (String, Settings) {
        let place = |keys: &[&str]| keys.iter().find_map(|key| pairs.get(key)).map(|pair| &pair.place);
        let settings = &mut self.settings;
        settings.backfill &= !self.backfill_is_off;
        if let Some(place) = place(&["JobCompLoc", "JobCompType"]) {
            settings.hooks.completions = findings.check(place, self.completions.finish()).flatten();
        }
        if let Some(place) = place(&["DefMemPerCPU", "DefMemPerNode"]) {
            settings.default_memory = self.default_memory.finish("Def", place, findings);
        }
        if let Some(place) = place(&["MaxMemPerCPU", "MaxMemPerNode"]) {
            settings.max_memory = self.max_memory.finish_maximum(place, findings);
        }
        if let (Some(_), Some(place)) =
            (place(&["PropagateResourceLimits"]), place(&["PropagateResourceLimitsExcept"]))
        {
            findings.problem(place, "set PropagateResourceLimits or PropagateResourceLimitsExcept, not both");
        }
        (settings.allocation_unit, settings.track_memory) = match self.consumed {
            consumed if self.whole_nodes => {
                (AllocationUnit::Node, consumed.is_some_and(|(_, memory)| memory))
            }
            consumed => consumed.unwrap_or((AllocationUnit::Core, true)),
        };
        if let Some(place) = place(&["SelectTypeParameters"])
            && settings.allocation_unit == AllocationUnit::Node
            && !self.whole_nodes
        {
            findings.problem(place, "SelectTypeParameters=CR_Memory needs select/linear; use CR_Core_Memory");
        }
        if let Some((place, problem)) =
            place(&["SlurmrestdParameters"]).zip(super::api::listen_problem(&settings.api, ""))
        {
            findings.problem(place, format!("SlurmrestdParameters: {problem}"));
        }
        (self.name, self.settings)
    }
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = value::number(text).map_err(|_| "expected a whole number of seconds, with no unit")?;
    Ok(Duration::from_secs(seconds.into()))
}

pub fn seconds_or_never(text: &str) -> Result<Duration, String> {
    seconds(text).map(|span| if span.is_zero() { NEVER } else { span })
}

/// The file is read later, by whoever loads the cluster file.
pub fn add_script(list: &mut ScriptList, text: &str) -> Result<(), String> {
    if !matches!(text, "" | keys::NULL) && !text.eq_ignore_ascii_case("none") {
        list.patterns.push(text.to_owned());
    }
    Ok(())
}

/// `ALL`, `NONE`, or a list such as `MEMLOCK,STACK`.
pub fn limits(text: &str) -> Result<Vec<LimitedResource>, String> {
    let named = match text.to_ascii_uppercase().as_str() {
        "ALL" => LimitedResource::ALL.to_vec(),
        "NONE" => Vec::new(),
        list => value::list(list)
            .map(|name| value::one_of(name.strip_prefix("RLIMIT_").unwrap_or(name), LIMIT_NAMES))
            .collect::<Result<_, _>>()?,
    };
    Ok(LimitedResource::ALL.into_iter().filter(|limit| named.contains(limit)).collect())
}

/// A cluster with its name and settings, and nothing else.
pub fn read<'a>(lines: impl Iterator<Item = &'a Statement>, reading: &mut Reading) -> ClusterConfig {
    let Reading { findings, ignored, .. } = reading;
    let (mut pairs, mut draft) = (BTreeMap::new(), Draft::with_slurms_defaults());
    for Statement { head, rest } in lines {
        if findings.is_full() {
            break;
        }
        let Some(key) = keys::find(CLUSTER, &head.key) else {
            findings.problem(&head.place, unknown_setting(&head.key));
            continue;
        };
        if let Some(second) = rest.first().filter(|_| key.name != "FrontendName") {
            findings.problem(&second.place, format!("{} must be on a line of its own", second.key));
        }
        if matches!(key.name, "Prolog" | "Epilog" | "TaskProlog" | "TaskEpilog") {
            findings.scripts.entry(head.value.clone()).or_insert_with(|| head.place.clone());
        }
        if key.name == "JobSubmitPlugins" {
            findings.scripts.insert(super::hooks::SUBMIT_SCRIPT.into(), head.place.clone());
        }
        // Each of these lines adds to those before it.
        if matches!(key.name, "Prolog" | "Epilog" | "PrologSlurmctld" | "EpilogSlurmctld") {
            key.apply(&mut draft, head, ignored, findings);
            continue;
        }
        match pairs.insert(key.name, head) {
            Some(earlier) if earlier.value == head.value => {}
            Some(_) if key.name == "SlurmctldHost" => {
                findings.problem(
                    &head.place,
                    format!("a second SlurmctldHost is refused: {}", keys::why::FAILOVER),
                );
            }
            Some(_) => {
                findings.note(&head.place, format!("{} is set again; the last value counts", key.name))
            }
            None => {}
        }
    }
    let mut inert = BTreeMap::new();
    for key in CLUSTER {
        if let Some(pair) = pairs.get(key.name)
            && let Some(text) = key.apply(&mut draft, pair, ignored, findings)
            // Every user can read what is kept, and these are passwords.
            && !key.name.ends_with("Pass")
        {
            inert.insert(key.name.to_owned(), text);
        }
    }
    let (name, settings) = draft.finish(&pairs, findings);
    ClusterConfig { name, settings, inert, ..ClusterConfig::default() }
}

fn unknown_setting(key: &str) -> String {
    let advice = if keys::find(keys::NODE, key).is_some() || keys::find(keys::PARTITION, key).is_some() {
        "; it belongs on a NodeName or PartitionName line, which `\\` at its end continues".to_owned()
    } else {
        did_you_mean(key, keys::names(CLUSTER).chain(RECORDS))
    };
    format!("there is no setting `{key}`{advice}")
}
