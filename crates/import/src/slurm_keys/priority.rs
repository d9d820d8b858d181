//! The keys of priority and backfill, which a blueprint keeps in mappings of their own.

use drover_model::{Settings, TresWeights};
use drover_slurm::conf::priority::{FLAGS, RESETS};

use super::{Mapping, Pair, some, word};
use crate::value::{Map, Value};

pub type Rows = fn(&Settings) -> Vec<Mapping>;
pub const SECTIONS: [(&str, Rows); 2] = [("priority", priority), ("promises", promises)];

pub fn rows() -> impl Iterator<Item = Mapping> {
    SECTIONS.into_iter().flat_map(|(_, rows)| rows(&Settings::default()))
}

pub fn overlay(read: &Settings, kept: &[Pair], settings: &mut Map) {
    for (key, rows) in SECTIONS {
        let mut section =
            if let Some(Value::Map(known)) = settings.get(key) { known.clone() } else { Map::default() };
        super::overlay(rows(read), rows(&Settings::default()), kept, &mut section);
        settings.remove(key);
        settings.maybe(key, Some(section));
    }
}

pub fn weights(weights: &TresWeights) -> Option<Value> {
    let mut map = Map::default();
    for (tres, weight) in weights.text.split(',').filter_map(|item| item.split_once('=')) {
        map.set(tres.trim(), weight.trim());
    }
    some(map)
}

#[rustfmt::skip]
fn priority(Settings { priority: it, .. }: &Settings) -> Vec<Mapping> {
    vec![
        ("first_in_first_out", "PriorityType", some(it.first_in_first_out)),
        ("age", "PriorityWeightAge", some(it.weights.age)),
        ("association", "PriorityWeightAssoc", some(it.weights.association)),
        ("fair_share", "PriorityWeightFairShare", some(it.weights.fair_share)),
        ("job_size", "PriorityWeightJobSize", some(it.weights.job_size)),
        ("partition", "PriorityWeightPartition", some(it.weights.partition)),
        ("qos", "PriorityWeightQOS", some(it.weights.qos)),
        ("tres", "PriorityWeightTRES", weights(&it.weights.tres)),
        ("flags", "PriorityFlags", some(Vec::from_iter(it.flags.iter().filter_map(|flag| word(FLAGS, flag))))),
        ("favor_small", "PriorityFavorSmall", some(it.favor_small)),
        ("max_age", "PriorityMaxAge", some(it.max_age)),
        ("half_life", "PriorityDecayHalfLife", some(it.half_life)),
        ("period", "PriorityCalcPeriod", some(it.period)),
        ("usage_reset", "PriorityUsageResetPeriod", word(RESETS, &it.reset).map(Value::from)),
        ("dampening", "FairShareDampeningFactor", some(it.dampening)),
        ("users_may_reorder", "SchedulerParameters=enable_user_top", some(it.users_may_reorder)),
    ]
}

#[rustfmt::skip]
fn promises(Settings { backfill_rules: it, .. }: &Settings) -> Vec<Mapping> {
    vec![
        ("window", "SchedulerParameters=bf_window=", it.window.map(Value::from)),
        ("per_user", "SchedulerParameters=bf_max_job_user=", it.per_user.map(Value::from)),
        ("per_association", "SchedulerParameters=bf_max_job_assoc", it.per_association.map(Value::from)),
        ("per_partition", "SchedulerParameters=bf_max_job_part SchedulerParameters=bf_job_part_count_reserve", it.per_partition.map(Value::from)),
        ("per_user_in_partition", "SchedulerParameters=bf_max_job_user_part", it.per_user_in_partition.map(Value::from)),
        ("per_array", "SchedulerParameters=bf_max_job_array_resv", some(it.per_array)),
        ("min_age", "SchedulerParameters=bf_min_age_reserve", some(it.min_age)),
        ("min_priority", "SchedulerParameters=bf_min_prio_reserve", some(it.min_priority)),
        ("soft_time_min", "SchedulerParameters=time_min_as_soft_limit", some(it.soft_time_min)),
    ]
}
