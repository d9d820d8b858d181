//! The keys that order the queue, and that say whom backfill may not delay.

use drover_slurm::conf::priority::{FLAGS, RESETS};
use serde_json::Value;

use super::kinds::{boolean, duration, list, named, number, record, text, word};

#[rustfmt::skip]
pub fn priority() -> Value {
    let weight = || number(0, u32::MAX);
    record(vec![
        ("age", weight(), "What a job gains by waiting for `max_age`. Default: 0."),
        ("association", weight(), "The weight of its association's priority. Default: 0."),
        ("fair_share", weight(), "The weight of its user's fair share. Default: 0."),
        ("job_size", weight(), "The weight of its part of the cluster's nodes and CPUs. Default: 0."),
        ("partition", weight(), "The weight of its partition's `job_factor`. Default: 0."),
        ("qos", weight(), "The weight of its QOS's priority. Default: 0."),
        ("tres", named(text()), "The weight of its part of each resource, such as `cpu`, `mem` or `gres/gpu`."),
        ("flags", list(word(FLAGS)), "Slurm's `PriorityFlags`."),
        ("favor_small", boolean(), "The smaller job gains more from `job_size`. Default: false."),
        ("max_age", duration(), "The wait that earns the whole weight of `age`. Default: 7d."),
        ("half_life", duration(), "How soon half of past usage is forgotten. Zero keeps it all. Default: 7d."),
        ("period", duration(), "How often running jobs are charged and priorities worked out. Default: 5m."),
        ("usage_reset", word(RESETS), "When all usage is forgotten. Default: none."),
        ("dampening", number(1, u16::MAX.into()), "Softens what overuse costs under `no_fair_tree`. Default: 1."),
        ("first_in_first_out", boolean(), "Jobs go in order of id, and usage never fades. Default: false."),
        ("users_may_reorder", boolean(), "Users may run `scontrol top` on their jobs. Default: true."),
    ])
}

#[rustfmt::skip]
pub fn backfill_rules() -> Value {
    let count = || number(1, u32::MAX);
    record(vec![
        ("window", duration(), "No start is promised further ahead. Default: no limit."),
        ("per_user", count(), "The most starts promised to one user. Default: no limit."),
        ("per_association", count(), "The most promised to one user in one account. Default: no limit."),
        ("per_partition", count(), "The most promised in one partition. Default: no limit."),
        ("per_user_in_partition", count(), "The most promised to one user in one partition. Default: no limit."),
        ("per_array", number(0, 1000), "The most promised to one array's waiting tasks. Default: 20."),
        ("min_age", duration(), "A job is promised nothing until it has waited this long. Default: 0s."),
        ("min_priority", number(0, u32::MAX), "A job of lower priority is promised nothing. Default: 0."),
        ("soft_time_min", boolean(), "Plan for a job's --time-min, and let it run to its --time. Default: false."),
    ])
}
