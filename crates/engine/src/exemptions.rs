//! Changes, in a running cluster, which nodes idleness does not power down.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::hostlist::natural_order;
use drover_model::limits::{MAX_FILTER_ITEMS, check_size};
use drover_model::{ExemptNodes, ExemptionChange, ListEdit, Refusal, Setup};

use crate::{Caller, Engine};

/// Leaves each item in the list once.
fn edit<T: Ord + Clone>(list: &mut Vec<T>, how: ListEdit, items: Vec<T>) {
    let mut seen = BTreeSet::new();
    match how {
        ListEdit::Replace => *list = items,
        ListEdit::Add => list.extend(items),
        ListEdit::Remove => seen.extend(items),
    }
    list.retain(|item| seen.insert(item.clone()));
}

impl Engine {
    pub(crate) fn exempt(&mut self, caller: Caller, change: ExemptionChange) -> Result<(), Refusal> {
        caller.require_admin()?;
        let mut setup = Setup::clone(&self.state.setup);
        let exemptions = &mut Arc::make_mut(&mut setup.config).settings.power_saving.exemptions;
        match change {
            ExemptionChange::Nodes(how, sets) => {
                let named = || sets.iter().flat_map(|set| &set.nodes);
                check_size("list of nodes", sets.len().max(named().count()), MAX_FILTER_ITEMS)?;
                if let Some(name) =
                    named().find(|name| how != ListEdit::Remove && self.state.node(name).is_none())
                {
                    return Err(Refusal::UnknownNode(name.clone()));
                }
                if how == ListEdit::Replace {
                    exemptions.nodes = sets;
                } else if exemptions.nodes.iter().chain(&sets).any(|set| set.count.is_some()) {
                    return Err(Refusal::CountedExemptions);
                } else {
                    let mut nodes = exemptions.nodes.drain(..).flat_map(|set| set.nodes).collect();
                    edit(&mut nodes, how, named().cloned().collect());
                    nodes.sort_by(|a, b| natural_order(a.as_str(), b.as_str()));
                    exemptions
                        .nodes
                        .extend((!nodes.is_empty()).then_some(ExemptNodes { nodes, count: None }));
                }
            }
            ExemptionChange::Partitions(how, names) => {
                let is_unknown =
                    |name: &&_| how != ListEdit::Remove && self.state.config().partition(name).is_none();
                if let Some(name) = names.iter().find(is_unknown) {
                    return Err(Refusal::UnknownPartition(name.clone()));
                }
                edit(&mut exemptions.partitions, how, names);
            }
            ExemptionChange::States(how, states) => edit(&mut exemptions.states, how, states),
        }
        self.put_in_force(setup)
    }
}
