//! The keys of preemption and topology.

use drover_model::limits::MAX_HOSTS;
use drover_slurm::conf::preemption::MODES;

use super::kinds::{Key, boolean, duration, list, named, number, record, text, word};
use crate::yaml::PREEMPT_BY;

#[rustfmt::skip]
pub fn partition() -> Vec<Key> {
    vec![
        ("preempt_mode", word(MODES), "What becomes of its jobs when they are preempted. Default: the cluster's."),
        ("grace_time", duration(), "How long its jobs run on once they are told of their preemption. Default: 0s."),
        ("exclusive_block", boolean(), "Each job has its blocks to itself. Default: false."),
    ]
}

#[rustfmt::skip]
pub fn settings() -> Vec<Key> {
    let nodes = ("nodes", list(text()), "Host lists of its nodes.");
    let switch = record(vec![
        nodes.clone(),
        ("switches", list(text()), "The switches beneath it, in place of `nodes`."),
        ("link_speed", number(0, u32::MAX), "Shown by scontrol. Placement does not use it."),
    ]);
    vec![
        ("preempt_by", word(PREEMPT_BY), "Jobs displace those of a lower `partition` tier, or those that their `qos` names. Default: none do."),
        ("preempt_mode", word(MODES), "What becomes of a preempted job whose partition or QOS does not say. Default: requeue."),
        ("preempt_within_qos", boolean(), "A job may displace one of its own QOS and a lower priority. Default: false."),
        ("preempt_needs_priority", boolean(), "A job displaces only jobs of a lower priority. Default: false."),
        ("preempt_exempt_time", duration(), "How long a job runs before it may be cancelled or requeued. Default: 0s."),
        ("preempt_exempt_priority", number(0, u32::MAX), "Jobs of at least this priority are not preempted."),
        ("preempt_for_licenses", boolean(), "Jobs are preempted for their licences too. Default: false."),
        ("preempt_sends_signal", boolean(), "A preempted job gets its --signal when it is chosen. Default: false."),
        ("preempt_youngest_first", boolean(), "The jobs that started last are preempted first. Default: false."),
        ("suspend_grace_time", duration(), "Between SIGTSTP and SIGSTOP, for a preempted job that is suspended. Default: 2s."),
        ("extra_constraints", boolean(), "A job's --extra filters nodes by their Extra. Default: false."),
        ("switches", named(switch), "The network's switches, by name. Jobs get nodes under as few as will do."),
        ("blocks", named(record(vec![nodes])), "The network's base blocks, by name and in order, in place of `switches`."),
        ("block_sizes", list(number(1, MAX_HOSTS as u32)), "The nodes in a base block, and in each larger one. Default: every doubling."),
        ("dragonfly", boolean(), "A job that fits under no one leaf switch is spread over many. Default: false."),
        ("topology_optional", boolean(), "Only jobs with --switches are placed by the tree. Default: false."),
        ("max_switch_wait", duration(), "The longest that a job may wait for its --switches. Default: 5m."),
    ]
}
