//! Holds jobs to the account tree: who may run where, and within which limits.
//!
//! A demand carries only names, and is weighed against the tree when it comes up. So a change to a limit
//! touches no queued job, and any number of jobs that a limit holds cost a pass one look.

mod access;
mod asked;
mod narrow;
mod reading;
mod rules;
mod tally;
mod weigh;

use std::sync::Arc;

use drover_model::{Barrier, Holder, Rule};

pub(crate) use self::narrow::Confinement;
pub(crate) use self::rules::Waivers;
pub use self::tally::Counts;
use crate::{Cluster, Demand};

impl Cluster {
    pub(crate) fn enforces(&self, rule: Rule) -> bool {
        self.config.settings.policy.enforces(rule)
    }

    /// The demand as policy lets it start now, which may be on fewer nodes or for less time.
    pub fn permit(&self, demand: &Arc<Demand>) -> Result<Arc<Demand>, Barrier> {
        for part in demand.parts().filter(|part| part.is_guarded) {
            self.check_standing(&part.claimant, &part.partition)?;
            self.check_access(&part.claimant, &part.partition)?;
        }
        if !demand.is_guarded || !self.enforces(Rule::Limits) {
            return Ok(demand.clone());
        }
        self.within_limits(demand).map_err(Barrier::Limit)
    }

    /// Whether the jobs behind one that waits for this must wait too.
    pub(crate) fn stops_queue(&self, barrier: &Barrier) -> bool {
        self.config.settings.policy.limits_stop_queue
            && matches!(barrier, Barrier::Limit(it) if matches!(it.limit.holder, Holder::Association(_)))
    }
}
