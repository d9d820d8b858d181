//! `scontrol update SuspendExcNodes=`, and its like for partitions and states.

use drover_model::{ExemptionChange, ListEdit};

use super::error;
use super::update::{Assignment, UPDATE_TARGETS, UpdateTarget, aborted};
use crate::Failure;
use crate::conf::power_saving::{EXEMPT_STATES, exempt_nodes, exempt_partitions};
use crate::conf::value;

pub(super) fn parse(assignments: &[Assignment]) -> Result<Vec<ExemptionChange>, Failure> {
    let change = |assignment: &Assignment| {
        let (name, target) = assignment.look_up(UPDATE_TARGETS)?;
        let invalid = || aborted(format_args!("Invalid input: {}", assignment.word));
        let text = assignment.value.ok_or_else(invalid)?;
        let how = match assignment.sign {
            None => ListEdit::Replace,
            Some('+') => ListEdit::Add,
            Some(_) => ListEdit::Remove,
        };
        let states =
            || value::list(text).map(|word| value::one_of(word, EXEMPT_STATES)).collect::<Result<_, _>>();
        match target {
            UpdateTarget::ExemptNodes => exempt_nodes(text).map(|sets| ExemptionChange::Nodes(how, sets)),
            UpdateTarget::ExemptPartitions => {
                exempt_partitions(text).map(|names| ExemptionChange::Partitions(how, names))
            }
            UpdateTarget::ExemptStates => states().map(|states| ExemptionChange::States(how, states)),
            _ => return Err(invalid()),
        }
        .map_err(|why| error(format_args!("Invalid {name}: {why}")))
    };
    assignments.iter().map(change).collect()
}
