//! What a job asks for that may come about at any moment, or that it gives up in time. Neither is cause to refuse it.

use drover_model::Wait;

use crate::place::{Ideal, Present, eligible, fits, place};
use crate::{Cluster, Demand};

impl Demand {
    /// With no filter on nodes' data and no limit on switches. `None` if it has neither.
    pub(crate) fn without_wishes(&self) -> Option<Self> {
        self.parts().any(|part| part.extra.is_some() || part.most_switches.is_some()).then(|| {
            let plain = |part: &Self| Self { extra: None, most_switches: None, ..part.clone() };
            Self { companions: self.companions.iter().map(plain).collect(), ..plain(self) }
        })
    }
}

/// The wish, if one is all that keeps the demand from fitting.
pub(crate) fn unmet_wish(cluster: &Cluster, demand: &Demand) -> Option<Wait> {
    let plain = demand.without_wishes()?;
    let anywhere = Demand { most_switches: None, ..demand.clone() };
    if !fits(cluster, &anywhere, &Ideal) {
        place(cluster, &plain, &Ideal)?;
        let members = cluster.members(&demand.partition);
        let meets = |index: &&usize| eligible(demand, None, cluster.host(**index));
        return Some(Wait::Extra {
            met_by: members.iter().filter(meets).count() as u32,
            of: members.len() as u32,
        });
    }
    let most = demand.most_switches?;
    let is_too_spread = || !fits(cluster, demand, &Present) && fits(cluster, &anywhere, &Present);
    (is_too_spread() || !fits(cluster, demand, &Ideal)).then_some(Wait::Switches(most))
}
