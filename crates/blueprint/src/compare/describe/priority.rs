//! The settings of priority and backfill.

use drover_model::{BackfillRules, FactorWeights, PrioritySettings};
use drover_slurm::conf::priority::{FLAGS, RESETS};

use super::{Values, duration, list, optional, or_none, word};

pub fn priority(settings: &PrioritySettings) -> Values {
    let PrioritySettings {
        first_in_first_out,
        weights: FactorWeights { age, association, fair_share, job_size, partition, qos, tres },
        flags,
        favor_small,
        max_age,
        half_life,
        period,
        reset,
        dampening,
        users_may_reorder,
    } = settings;
    vec![
        ("priority.first_in_first_out", first_in_first_out.to_string()),
        ("priority.age", age.to_string()),
        ("priority.association", association.to_string()),
        ("priority.fair_share", fair_share.to_string()),
        ("priority.job_size", job_size.to_string()),
        ("priority.partition", partition.to_string()),
        ("priority.qos", qos.to_string()),
        ("priority.tres", or_none(tres.text.clone())),
        ("priority.flags", list(flags.iter().map(|flag| word(FLAGS, flag)))),
        ("priority.favor_small", favor_small.to_string()),
        ("priority.max_age", duration(*max_age)),
        ("priority.half_life", duration(*half_life)),
        ("priority.period", duration(*period)),
        ("priority.usage_reset", word(RESETS, reset)),
        ("priority.dampening", dampening.to_string()),
        ("priority.users_may_reorder", users_may_reorder.to_string()),
    ]
}

pub fn backfill_rules(rules: &BackfillRules) -> Values {
    let BackfillRules {
        window,
        soft_time_min,
        per_user,
        per_association,
        per_partition,
        per_user_in_partition,
        per_array,
        min_age,
        min_priority,
    } = rules;
    let count = |count| optional(count, |count: u32| count.to_string());
    vec![
        ("promises.window", optional(window, duration)),
        ("promises.soft_time_min", soft_time_min.to_string()),
        ("promises.per_user", count(per_user)),
        ("promises.per_association", count(per_association)),
        ("promises.per_partition", count(per_partition)),
        ("promises.per_user_in_partition", count(per_user_in_partition)),
        ("promises.per_array", per_array.to_string()),
        ("promises.min_age", duration(*min_age)),
        ("promises.min_priority", min_priority.to_string()),
    ]
}
