//! What is going wrong in a cluster, for `drover status` and the dashboard.

use drover_model::{FleetView, NodeView, Power, Stage};
use drover_slurm::display::{self, Clock};
use drover_wire::MAX_STRAYS;

use crate::words;

/// The most strays or machine types that one sentence names.
const MAX_NAMES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Busy,
    Idle,
    Booting,
    Stopping,
    Off,
    /// It can take no job: it is down, drained or silent.
    Out,
}

impl Standing {
    pub const ALL: [Self; 6] = [Self::Busy, Self::Idle, Self::Booting, Self::Stopping, Self::Off, Self::Out];

    pub fn of(view: &NodeView) -> Self {
        let node = &view.node;
        match (&node.power, &node.cycle.stage) {
            (Power::Booting(_), _) | (_, Stage::PoweringUp(_) | Stage::Rebooting(_)) => Self::Booting,
            (Power::Stopping(_), _) | (_, Stage::PoweringDown(_)) => Self::Stopping,
            (Power::Off, _) | (_, Stage::Off) if !view.jobs.is_empty() => Self::Booting,
            _ if !view.jobs.is_empty() => Self::Busy,
            _ if node.down.is_some() || node.drain.is_some() => Self::Out,
            (Power::Off, _) | (_, Stage::Off) => Self::Off,
            _ if !view.responding => Self::Out,
            _ => Self::Idle,
        }
    }
}

fn some_of(names: &[String]) -> String {
    let more = if names.len() > MAX_NAMES { " and more" } else { "" };
    names[..names.len().min(MAX_NAMES)].join(", ") + more
}

pub fn problems(nodes: &[NodeView], fleet: &FleetView, clock: &Clock) -> Vec<String> {
    let spent = fleet.budgets.iter().filter(|budget| budget.spent >= budget.limit);
    let mut problems = Vec::from_iter(spent.map(|budget| {
        format!("The budget of {} is spent, so its jobs start on no cloud node.", words::payer(&budget.payer))
    }));
    let supplies = fleet.pools.iter().flat_map(|pool| &pool.supplies);
    let unpriced =
        supplies.filter(|(_, price)| price.is_none()).map(|(it, _)| format!("{} {}", it.market, it.machine));
    let unpriced = Vec::from_iter(std::collections::BTreeSet::from_iter(unpriced));
    if !fleet.budgets.is_empty() && !unpriced.is_empty() {
        let names = some_of(&unpriced);
        problems.push(format!("No budget can count {names}, for want of a price. Give one under `prices`."));
    } else if !fleet.budgets.is_empty() && fleet.spent.is_partial {
        problems.push("No budget has counted this month's instances that had no price.".into());
    }
    for pool in &fleet.pools {
        problems
            .extend(pool.boot_failure.iter().map(|failure| words::boot_failure(&pool.name, failure, clock)));
        problems.extend(pool.setbacks.iter().map(|setback| words::setback(setback, clock)));
    }
    problems.extend(fleet.troubles.iter().map(|trouble| words::trouble(trouble, clock)));
    if !fleet.strays.is_empty() {
        let ids = Vec::from_iter(fleet.strays.iter().map(|stray| display::plain(&stray.id)));
        let (least, count) = (if ids.len() < MAX_STRAYS { "" } else { "at least " }, ids.len());
        problems.push(format!(
            "Ending {least}{} with the cluster's tag and no node: {}.",
            display::counted(count, "stray instance"),
            some_of(&ids)
        ));
    }
    let out = Vec::from_iter(nodes.iter().filter(|view| Standing::of(view) == Standing::Out));
    if !out.is_empty() {
        let names = display::node_list(out.iter().map(|view| &view.node.name));
        problems.push(format!("{names} can take no job; `drover why NODE` says why."));
    }
    problems
}
