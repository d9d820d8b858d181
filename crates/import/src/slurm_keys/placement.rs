//! The cluster's keys for preemption, topology and `--extra`.

use drover_blueprint::PREEMPT_BY;
use drover_model::Settings;
use drover_slurm::conf::Pair;
use drover_slurm::conf::preemption::MODES;

use super::{Mapping, read, some, word};
use crate::value::Value;

/// What is wrong with a `PreemptMode` or a `PreemptType`, given a sound value of the other.
pub fn preemption_fault(pair: &Pair) -> Option<String> {
    let is_off = ["off", "none", "preempt/none", ""].contains(&&*pair.value.to_ascii_lowercase());
    let (key, value) =
        if pair.is("PreemptMode") { ("PreemptType", "preempt/qos") } else { ("PreemptMode", "CANCEL") };
    let other = Pair { key: key.into(), value: value.into(), place: pair.place.clone() };
    let pairs = Vec::from_iter([Some(pair.clone()), (!is_off).then_some(other)].into_iter().flatten());
    read("Cluster", &pairs).findings.problems.pop().map(|problem| problem.message)
}

pub fn report_lone_mode(kept: &[Pair], settings: &Settings, report: &mut crate::Report) {
    let is_lone = settings.preemption.by.is_none() && settings.preemption.mode != Default::default();
    if let Some(pair) = kept.iter().rfind(|pair| is_lone && pair.is("PreemptMode")) {
        report.dropped(&pair.place, "PreemptMode: no PreemptType uses it");
    }
}

#[rustfmt::skip]
pub fn rows(settings: &Settings) -> Vec<Mapping> {
    let (it, fabric) = (&settings.preemption, &settings.fabric);
    let by = it.by.and_then(|by| word(PREEMPT_BY, &by));
    vec![
        ("preempt_by", "PreemptType", by.clone().map(Value::from)),
        ("preempt_mode", "PreemptMode PreemptType", by.and(word(MODES, &it.mode)).map(Value::from)),
        ("preempt_within_qos", "PreemptMode", some(it.within)),
        ("preempt_needs_priority", "PreemptMode", some(it.needs_priority)),
        ("preempt_exempt_time", "PreemptExemptTime", some(it.exempt_time)),
        ("preempt_exempt_priority", "PreemptParameters=min_exempt_priority", it.min_exempt_priority.map(Value::from)),
        ("preempt_for_licenses", "PreemptParameters=reclaim_licenses", some(it.reclaim_licenses)),
        ("preempt_sends_signal", "PreemptParameters=send_user_signal", some(it.send_user_signal)),
        ("preempt_youngest_first", "PreemptParameters=youngest_first", some(it.youngest_first)),
        ("suspend_grace_time", "PreemptParameters=suspend_grace_time", some(it.suspend_grace_time)),
        ("dragonfly", "TopologyParam=Dragonfly", some(fabric.dragonfly)),
        ("topology_optional", "TopologyParam=TopoOptional", some(fabric.optional)),
        ("max_switch_wait", "SchedulerParameters=max_switch_wait", some(fabric.max_switch_wait)),
        ("extra_constraints", "SchedulerParameters=extra_constraints", some(settings.extra_constraints)),
    ]
}
