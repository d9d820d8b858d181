//! The keys that order the queue, and that say whom backfill may not delay.

use drover_model::{BackfillRules, PrioritySettings, TresWeights};
use drover_slurm::conf::priority::{FLAGS, RESETS, tres_weights};
use drover_slurm::conf::value::one_of;

use super::scalar::{boolean, duration, number, timeout};
use super::tree::Record;

pub fn read(record: &mut Record) -> PrioritySettings {
    let mut settings = PrioritySettings::default();
    record.set("first_in_first_out", &mut settings.first_in_first_out, boolean);
    let weights = &mut settings.weights;
    for (key, weight) in [
        ("age", &mut weights.age),
        ("association", &mut weights.association),
        ("fair_share", &mut weights.fair_share),
        ("job_size", &mut weights.job_size),
        ("partition", &mut weights.partition),
        ("qos", &mut weights.qos),
    ] {
        record.set(key, weight, number(0, u32::MAX));
    }
    weights.tres = resource_weights(record, "tres", true);
    settings.flags.extend(record.list("flags", |text| one_of(text, FLAGS)).into_iter().flatten());
    record.set("favor_small", &mut settings.favor_small, boolean);
    record.set("max_age", &mut settings.max_age, timeout);
    record.set("half_life", &mut settings.half_life, duration);
    record.set("period", &mut settings.period, |text| match duration(text)? {
        span if span.as_secs() == 0 => Err("expected at least 1s".to_owned()),
        span => Ok(span),
    });
    record.set("usage_reset", &mut settings.reset, |text| one_of(text, RESETS));
    record.set("dampening", &mut settings.dampening, number(1, u16::MAX.into()));
    record.set("users_may_reorder", &mut settings.users_may_reorder, boolean);
    settings
}

/// A mapping such as `{cpu: 1, mem: 0.25G}`.
pub fn resource_weights(record: &mut Record, key: &'static str, may_be_negative: bool) -> TresWeights {
    let (mut all, mut items) = (TresWeights::default(), Vec::new());
    for field in record.field(key).and_then(|field| field.entries(record.findings)).unwrap_or_default() {
        let read = |weight: &str| tres_weights(&format!("{}={weight}", field.key), may_be_negative);
        if let Some(one) = field.read(read, record.findings) {
            all.each.extend(one.each);
            items.push(one.text);
        }
    }
    TresWeights { text: items.join(","), ..all }
}

pub fn backfill_rules(record: &mut Record) -> BackfillRules {
    let count = || number(1, u32::MAX);
    let mut rules = BackfillRules {
        window: record.get("window", timeout),
        per_user: record.get("per_user", count()),
        per_association: record.get("per_association", count()),
        per_partition: record.get("per_partition", count()),
        per_user_in_partition: record.get("per_user_in_partition", count()),
        ..BackfillRules::default()
    };
    record.set("per_array", &mut rules.per_array, number(0, 1000));
    record.set("min_age", &mut rules.min_age, duration);
    record.set("min_priority", &mut rules.min_priority, number(0, u32::MAX));
    record.set("soft_time_min", &mut rules.soft_time_min, boolean);
    rules
}
