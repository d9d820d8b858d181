//! The node states that `--states` names.

use super::COMMAND;
use crate::Failure;
use crate::display::{self, BaseState, NodeFlag, NodeState};

type Test = fn(NodeState) -> bool;

/// For a state that Slurm has and no node here is ever in.
const NEVER: Test = |_| false;

/// A name may be cut short: it then means the first that starts so.
const STATES: &[(&str, Test)] = &[
    ("unknown", |state| state.base == BaseState::Unknown),
    ("down", |state| state.base == BaseState::Down),
    ("idle", |state| state.base == BaseState::Idle),
    ("allocated", |state| matches!(state.base, BaseState::Allocated | BaseState::Mixed)),
    ("mixed", |state| state.base == BaseState::Mixed),
    ("future", |state| state.base == BaseState::Future),
    ("drain", |state| state.has(NodeFlag::Drain)),
    ("drained", |state| state.has(NodeFlag::Drain) && !state.is_busy()),
    ("draining", |state| state.has(NodeFlag::Drain) && state.is_busy()),
    ("no_respond", |state| state.has(NodeFlag::NotResponding)),
    ("reserved", |state| state.has(NodeFlag::Reserved)),
    ("planned", NEVER),
    ("blocked", NEVER),
    ("cloud", |state| state.has(NodeFlag::Cloud)),
    ("completing", |state| state.has(NodeFlag::Completing)),
    ("powering_down", |state| state.has(NodeFlag::PoweringDown)),
    ("powered_down", |state| state.has(NodeFlag::PoweredDown)),
    ("power_down", |state| state.has(NodeFlag::PowerDown)),
    ("powering_up", |state| state.has(NodeFlag::PoweringUp)),
    ("fail", NEVER),
    ("maint", |state| state.has(NodeFlag::Maintenance)),
    ("reboot_requested", |state| state.has(NodeFlag::RebootRequested)),
    ("reboot_issued", |state| state.has(NodeFlag::RebootIssued)),
    ("reboot^", |state| state.has(NodeFlag::RebootIssued)),
    ("perfctrs", NEVER),
    ("futr", |state| state.base == BaseState::Future),
    ("npc", NEVER),
    ("resv", |state| state.has(NodeFlag::Reserved)),
    ("drng", |state| state.has(NodeFlag::Drain) && state.is_busy()),
    ("all", |_| true),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    STATES.iter().map(|(name, _)| *name)
}

#[derive(Debug)]
pub struct StateFilter {
    tests: Vec<Test>,
    /// The names were joined by `&`, so a node must be in all the states.
    needs_all: bool,
}

impl StateFilter {
    pub fn parse(list: &str) -> Result<Self, Failure> {
        let tests = list.split([',', '&']).filter(|name| !name.is_empty()).map(|name| {
            let given = name.to_ascii_lowercase();
            let exact = STATES.iter().find(|(known, _)| *known == given);
            let found = exact.or_else(|| STATES.iter().find(|(known, _)| known.starts_with(&given)));
            found.map(|(_, test)| *test).ok_or_else(|| unknown(name))
        });
        Ok(Self { tests: tests.collect::<Result<_, _>>()?, needs_all: list.contains('&') })
    }

    pub fn admits(&self, state: NodeState) -> bool {
        let mut results = self.tests.iter().map(|test| test(state));
        if self.needs_all { results.all(|passed| passed) } else { results.any(|passed| passed) }
    }
}

fn unknown(name: &str) -> Failure {
    let names = display::comma_list(STATES.iter().map(|(name, _)| name));
    Failure::error(
        1,
        COMMAND,
        format_args!("Bad state string: \"{name}\"\n{COMMAND}: error: valid states: {names}"),
    )
}
