//! The keys of `settings` and of a partition that set preemption.

use drover_model::accounting::PreemptMode;
use drover_model::{PartitionPreemption, PreemptBy, Preemption};
use drover_slurm::conf::preemption::MODES;
use drover_slurm::conf::value::one_of;

use super::scalar::{boolean, duration, number};
use super::tree::Record;

pub const PREEMPT_BY: &[(&str, PreemptBy)] = &[("partition", PreemptBy::Partition), ("qos", PreemptBy::Qos)];

pub fn settings(record: &mut Record) -> Preemption {
    let by = record.get("preempt_by", |text| one_of(text, PREEMPT_BY));
    let mode = record.get("preempt_mode", |text| one_of(text, MODES));
    if mode.is_some_and(|mode| mode != PreemptMode::Off) && record.field("preempt_by").is_none() {
        record.problem("preempt_mode", "`preempt_mode` needs `preempt_by`: partition or qos");
    }
    let mode = mode.or(by.map(|_| PreemptMode::Requeue)).unwrap_or_default();
    let mut it = Preemption { by, mode, ..Preemption::default() };
    record.set("preempt_within_qos", &mut it.within, boolean);
    record.set("preempt_needs_priority", &mut it.needs_priority, boolean);
    record.set("preempt_exempt_time", &mut it.exempt_time, duration);
    it.min_exempt_priority = record.get("preempt_exempt_priority", number(0, u32::MAX));
    record.set("preempt_for_licenses", &mut it.reclaim_licenses, boolean);
    record.set("preempt_sends_signal", &mut it.send_user_signal, boolean);
    record.set("preempt_youngest_first", &mut it.youngest_first, boolean);
    record.set("suspend_grace_time", &mut it.suspend_grace_time, duration);
    it
}

pub fn partition(record: &mut Record) -> PartitionPreemption {
    PartitionPreemption {
        mode: record.get("preempt_mode", |text| one_of(text, MODES)),
        grace_time: record.get("grace_time", duration).unwrap_or_default(),
    }
}
