//! Preemption and topology, as a plan compares them.

use drover_model::{Fabric, FabricKind, Preemption, Switch, hostlist};
use drover_slurm::conf::preemption::MODES;
use drover_slurm::display;

use super::{NONE, Values, duration, list, optional, word};
use crate::yaml::PREEMPT_BY;

pub fn preemption(it: &Preemption) -> Values {
    let Preemption {
        by,
        mode,
        within,
        needs_priority,
        exempt_time,
        min_exempt_priority,
        reclaim_licenses,
        send_user_signal,
        youngest_first,
        suspend_grace_time,
    } = it;
    vec![
        ("preempt_by", optional(by, |by| word(PREEMPT_BY, &by))),
        ("preempt_mode", word(MODES, mode)),
        ("preempt_within_qos", within.to_string()),
        ("preempt_needs_priority", needs_priority.to_string()),
        ("preempt_exempt_time", duration(*exempt_time)),
        ("preempt_exempt_priority", optional(min_exempt_priority, |least| least.to_string())),
        ("preempt_for_licenses", reclaim_licenses.to_string()),
        ("preempt_sends_signal", send_user_signal.to_string()),
        ("preempt_youngest_first", youngest_first.to_string()),
        ("suspend_grace_time", duration(*suspend_grace_time)),
    ]
}

pub fn fabric(
    Fabric { kind, switches, block_sizes, dragonfly, optional, max_switch_wait }: &Fabric,
) -> Values {
    let switch = |Switch { name, nodes, children, link_speed }: &Switch| {
        let speed = link_speed.map(|speed| format!(" at {speed}")).unwrap_or_default();
        format!("{name} ({}{}{speed})", display::node_list(nodes), hostlist::compress(children))
    };
    let of = |wanted| if *kind == Some(wanted) { list(switches.iter().map(switch)) } else { NONE.into() };
    vec![
        ("switches", of(FabricKind::Tree)),
        ("blocks", of(FabricKind::Blocks)),
        ("block_sizes", list(block_sizes.iter().map(u32::to_string))),
        ("dragonfly", dragonfly.to_string()),
        ("topology_optional", optional.to_string()),
        ("max_switch_wait", duration(*max_switch_wait)),
    ]
}
