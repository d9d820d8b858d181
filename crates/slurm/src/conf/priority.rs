//! The settings of priority and backfill, which a blueprint spells in much the same words.

use std::time::Duration;

use drover_model::{BackfillRules, PriorityFlag, PrioritySettings, Tres, TresWeights, UsageReset};

use super::value;
use crate::{display, values};

/// The longest window for backfill, in minutes.
pub const MAX_WINDOW: u32 = 43_200;
pub const MAX_JOB_FACTOR: u32 = 65_533;
pub const TYPES: &[(&str, bool)] = &[("priority/multifactor", false), ("priority/basic", true)];

pub const RESETS: &[(&str, UsageReset)] = &[
    ("NONE", UsageReset::Never),
    ("NOW", UsageReset::Now),
    ("DAILY", UsageReset::Daily),
    ("WEEKLY", UsageReset::Weekly),
    ("MONTHLY", UsageReset::Monthly),
    ("QUARTERLY", UsageReset::Quarterly),
    ("YEARLY", UsageReset::Yearly),
];

pub const FLAGS: &[(&str, PriorityFlag)] = &[
    ("ACCRUE_ALWAYS", PriorityFlag::AccrueAlways),
    ("SMALL_RELATIVE_TO_TIME", PriorityFlag::SmallRelativeToTime),
    ("CALCULATE_RUNNING", PriorityFlag::CalculateRunning),
    ("DEPTH_OBLIVIOUS", PriorityFlag::DepthOblivious),
    ("NO_FAIR_TREE", PriorityFlag::NoFairTree),
    ("INCR_ONLY", PriorityFlag::IncreaseOnly),
    ("MAX_TRES", PriorityFlag::MaxTres),
    ("NO_NORMAL_ASSOC", PriorityFlag::RawAssociation),
    ("NO_NORMAL_PART", PriorityFlag::RawPartition),
    ("NO_NORMAL_QOS", PriorityFlag::RawQos),
    ("NO_NORMAL_TRES", PriorityFlag::RawTres),
];

const ALL_RAW: [PriorityFlag; 4] =
    [PriorityFlag::RawAssociation, PriorityFlag::RawPartition, PriorityFlag::RawQos, PriorityFlag::RawTres];

pub(super) fn add_flags(settings: &mut PrioritySettings, text: &str) -> Result<(), String> {
    for word in value::list(text) {
        match &*word.to_ascii_uppercase() {
            "NO_NORMAL_ALL" => settings.flags.extend(ALL_RAW),
            // It is the default, and older files name it.
            "FAIR_TREE" => {}
            _ => _ = settings.flags.insert(value::one_of(word, FLAGS)?),
        }
    }
    Ok(())
}

/// Rounded up to minutes.
pub(super) fn span(text: &str) -> Result<Duration, String> {
    let seconds = values::duration_seconds(text).ok_or("expected minutes, HH:MM:SS, D-HH or D-HH:MM:SS")?;
    Ok(Duration::from_secs(seconds.next_multiple_of(60)))
}

pub(super) fn period(text: &str) -> Result<Duration, String> {
    Some(span(text)?).filter(|span| !span.is_zero()).ok_or_else(|| "expected at least a minute".into())
}

/// A count of jobs, where zero is no limit.
pub(super) fn quota(text: &str) -> Result<Option<u32>, String> {
    value::number(text).map(|count| Some(count).filter(|&count| count > 0))
}

/// Such as `CPU=1,Mem=0.25G,GRES/gpu=2`. A suffix says how much of the resource the weight is for.
pub fn tres_weights(text: &str, may_be_negative: bool) -> Result<TresWeights, String> {
    let mut weights = TresWeights::default();
    let items = Vec::from_iter(value::list(value::within_text_limit(text)?));
    for item in &items {
        let (name, weight) = item.split_once('=').ok_or(format!("expected RESOURCE=WEIGHT, not `{item}`"))?;
        let tres = name.trim().parse::<Tres>().map_err(|error| error.to_string())?;
        let weight = weight.trim().to_ascii_uppercase();
        let suffix = ['K', 'M', 'G', 'T', 'P'].into_iter().zip(1..).find(|(it, _)| weight.ends_with(*it));
        let power = suffix.map_or(0, |(_, power)| if tres == Tres::Memory { power - 2 } else { power });
        let number = weight[..weight.len() - usize::from(suffix.is_some())].parse::<f64>().ok();
        let least = if may_be_negative { -f64::from(u32::MAX) } else { 0.0 };
        let number = number.filter(|number| (least..=f64::from(u32::MAX)).contains(number));
        let number =
            number.ok_or(format!("the weight in `{item}` is not a number from {least} to {}", u32::MAX))?;
        weights.each.insert(tres, (number / 1024_f64.powi(power)).into());
    }
    weights.text = items.join(",");
    Ok(weights)
}

/// For `scontrol show config`.
pub(super) fn effective(key: &str, settings: &PrioritySettings) -> Option<String> {
    let weights = &settings.weights;
    Some(match key {
        "FairShareDampeningFactor" => settings.dampening.to_string(),
        "PriorityCalcPeriod" => display::padded_duration(settings.period),
        "PriorityDecayHalfLife" => display::padded_duration(settings.half_life),
        "PriorityFavorSmall" => if settings.favor_small { "yes" } else { "no" }.into(),
        "PriorityFlags" if !settings.flags.is_empty() => {
            let is_all_raw = ALL_RAW.iter().all(|flag| settings.has(*flag));
            let flags = FLAGS.iter().filter(|(_, flag)| match flag {
                PriorityFlag::NoFairTree => !settings.uses_fair_tree(),
                _ => settings.has(*flag) && !(is_all_raw && ALL_RAW.contains(flag)),
            });
            display::comma_list(flags.map(|(word, _)| *word).chain(is_all_raw.then_some("NO_NORMAL_ALL")))
        }
        "PriorityMaxAge" => display::padded_duration(settings.max_age),
        "PriorityType" => value::word_for(TYPES, &settings.first_in_first_out)?.into(),
        "PriorityUsageResetPeriod" => value::word_for(RESETS, &settings.reset)?.into(),
        "PriorityWeightAge" => weights.age.to_string(),
        "PriorityWeightAssoc" => weights.association.to_string(),
        "PriorityWeightFairShare" => weights.fair_share.to_string(),
        "PriorityWeightJobSize" => weights.job_size.to_string(),
        "PriorityWeightPartition" => weights.partition.to_string(),
        "PriorityWeightQOS" => weights.qos.to_string(),
        "PriorityWeightTRES" => weights.tres.text.clone(),
        _ => return None,
    })
}

/// Those of `SchedulerParameters` that are not at their defaults.
pub(super) fn scheduler_options(rules: &BackfillRules, priority: &PrioritySettings) -> String {
    let counts = [
        ("bf_window", rules.window.map(|window| window.as_secs().div_ceil(60))),
        (
            "bf_max_job_array_resv",
            (rules.per_array != BackfillRules::default().per_array).then_some(rules.per_array.into()),
        ),
        ("bf_max_job_assoc", rules.per_association.map(u64::from)),
        ("bf_max_job_part", rules.per_partition.map(u64::from)),
        ("bf_max_job_user", rules.per_user.map(u64::from)),
        ("bf_max_job_user_part", rules.per_user_in_partition.map(u64::from)),
        ("bf_min_age_reserve", Some(rules.min_age.as_secs()).filter(|&seconds| seconds > 0)),
        ("bf_min_prio_reserve", Some(rules.min_priority.into()).filter(|&least| least > 0)),
    ];
    let counts = counts.into_iter().filter_map(|(name, count)| Some(format!("{name}={}", count?)));
    let switches =
        [("enable_user_top", priority.users_may_reorder), ("time_min_as_soft_limit", rules.soft_time_min)];
    display::comma_list(counts.chain(switches.into_iter().filter(|(_, on)| *on).map(|(name, _)| name.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_scales_a_weight() {
        let weights = tres_weights("CPU=1.5, Mem=.25g,GRES/gpu=2,license/x=1K", false).unwrap();
        assert_eq!(weights.text, "CPU=1.5,Mem=.25g,GRES/gpu=2,license/x=1K");
        assert_eq!(
            Vec::from_iter(weights.each.values().map(|it| it.0)),
            [1.5, 0.25 / 1024.0, 2.0, 1.0 / 1024.0]
        );
        assert!(tres_weights("cpu=-1", true).is_ok());
        for text in ["cpu", "cpu=", "cpu=G", "cpu=-1", "cpu=nan", "cpu=inf", "cpu=1é", "cpus=1"] {
            assert!(tres_weights(text, false).is_err(), "{text}");
        }
    }
}
