//! Finds a way for a job to stay within its limits, where its request leaves a choice.

use std::sync::Arc;

use drover_model::{Breach, Gres, Hardware, Measure, MiB, NodeName, TimeLimit, Tres};
use imbl::OrdMap;

use super::asked::Asked;
use super::tally::length;
use crate::fit::greatest;
use crate::grant::grants_in;
use crate::place::{Emptied, Outlook, place};
use crate::reservations::Lasting;
use crate::{Cluster, Demand, Grant, Host};

/// How many builds of node are ruled out in turn, in the search for one that gives a job no more than it may have.
const MAX_BUILDS: usize = 4;

/// The nodes that a limit leaves a job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confinement {
    Among(OrdMap<NodeName, u32>),
    Unlike(Vec<Build>),
}

type Build = (u32, MiB, Vec<Gres>);

fn is_built(hardware: &Hardware, (cpus, memory, gres): &Build) -> bool {
    hardware.cpus() == *cpus && hardware.memory == *memory && hardware.gres == *gres
}

impl Confinement {
    pub(crate) fn admits(&self, host: &Host) -> bool {
        match self {
            Self::Among(nodes) => nodes.contains_key(&host.node.name),
            Self::Unlike(builds) => !builds.iter().any(|build| is_built(&host.node.hardware, build)),
        }
    }
}

/// A placement, and the limit that it breaks.
type Trial = (Vec<Grant>, Option<Breach>);

impl Demand {
    pub(super) fn shortest_time(&self) -> TimeLimit {
        self.time_min
            .filter(|_| self.companions.is_empty())
            .map_or(self.time_limit, |it| it.min(self.time_limit))
    }
}

impl Cluster {
    pub(super) fn within_limits(&self, demand: &Arc<Demand>) -> Result<Arc<Demand>, Breach> {
        let limits =
            Vec::from_iter(demand.parts().flat_map(|it| self.limits_on(&it.claimant, &it.partition)));
        if limits.is_empty() {
            return Ok(demand.clone());
        }
        let at_least = |demand: &Demand| {
            self.weigh_parts(demand, demand.parts().map(|part| Asked::at_least(self, part, part.min_nodes)))
        };
        let demand = match at_least(demand) {
            Some(breach) => Arc::new(shortened(demand, &breach, |it| at_least(it).is_none()).ok_or(breach)?),
            None => demand.clone(),
        };
        if limits.iter().all(|limit| limit.measure.tres().is_none()) {
            return Ok(demand);
        }
        // A job that fits now is judged by what it would get now, any other by what it would get in time.
        let narrowed = match self.trial(&demand, &Lasting::LEAST) {
            Some(trial) => self.narrowed(&demand, trial, &Lasting::LEAST, true),
            None => self
                .trial(&demand, &Emptied)
                .map_or(Ok(None), |it| self.narrowed(&demand, it, &Emptied, false)),
        };
        Ok(narrowed?.map_or(demand, Arc::new))
    }

    fn trial(&self, demand: &Demand, outlook: &impl Outlook) -> Option<Trial> {
        let grants = grants_in(self, demand, &place(self, demand, outlook)?, outlook);
        let breach = self.weigh_grants(demand, &grants);
        Some((grants, breach))
    }

    /// `None` if the demand will do as it is.
    fn narrowed(
        &self,
        demand: &Demand,
        (grants, breach): Trial,
        outlook: &impl Outlook,
        is_present: bool,
    ) -> Result<Option<Demand>, Breach> {
        let Some(breach) = breach else { return Ok(None) };
        if !demand.companions.is_empty() {
            return Err(breach);
        }
        let will_do =
            |demand: &Demand| self.trial(demand, outlook).is_some_and(|(_, breach)| breach.is_none());
        let found = on_fewer_nodes(demand, grants.len() as u32, will_do)
            .or_else(|| shortened(demand, &breach, will_do))
            .or_else(|| {
                self.on_counted_nodes(demand, &grants, &breach).filter(|it| is_present && will_do(it))
            })
            .or_else(|| self.on_other_builds(demand, grants, &breach, outlook));
        found.map(Some).ok_or(breach)
    }

    /// Nodes that the group already has cost nothing of its limit on nodes.
    fn on_counted_nodes(&self, demand: &Demand, grants: &[Grant], breach: &Breach) -> Option<Demand> {
        (breach.limit.measure == Measure::Tres(Tres::Node)).then_some(())?;
        let counted = &self.counts.tally(&breach.limit.holder)?.nodes;
        let room = breach.limit.value.saturating_sub(breach.used) as usize;
        let more = grants.iter().map(|it| &it.share.node).filter(|node| !counted.contains_key(*node));
        let mut nodes = counted.clone();
        nodes.extend(more.take(room).map(|node| (node.clone(), 0u32)));
        Some(Demand { confinement: Some(Box::new(Confinement::Among(nodes))), ..demand.clone() })
    }

    /// A whole node of another size, or a GPU of another type, may be within the limit.
    fn on_other_builds(
        &self,
        demand: &Demand,
        mut grants: Vec<Grant>,
        breach: &Breach,
        outlook: &impl Outlook,
    ) -> Option<Demand> {
        let tres = breach.limit.measure.tres().filter(|tres| **tres != Tres::Node)?;
        let mut builds = Vec::new();
        for _ in 0..MAX_BUILDS {
            let amount =
                |grant: &&Grant| Asked::granted(self, demand, std::slice::from_ref(grant)).tres.of(tres);
            let hardware = &self.host(grants.iter().max_by_key(amount)?.host).node.hardware;
            builds.push((hardware.cpus(), hardware.memory, hardware.gres.clone()));
            let confined =
                Demand { confinement: Some(Box::new(Confinement::Unlike(builds.clone()))), ..demand.clone() };
            match self.trial(&confined, outlook)? {
                (_, None) => return Some(confined),
                (next, Some(_)) => grants = next,
            }
        }
        None
    }
}

/// With as many of its range of nodes as will do.
fn on_fewer_nodes(demand: &Demand, too_many: u32, will_do: impl Fn(&Demand) -> bool) -> Option<Demand> {
    // Nodes that the job names would otherwise be taken for a list to choose from.
    let least = demand.min_nodes.max(crate::place::required_count(demand) as u32);
    let with = |max_nodes| Demand { max_nodes, ..demand.clone() };
    (least < too_many && will_do(&with(least)))
        .then(|| with(greatest(least, too_many - 1, |count| will_do(&with(count)))))
}

/// With as much of its range of time as will do, if a limit on minutes is in the way.
fn shortened(demand: &Demand, breach: &Breach, will_do: impl Fn(&Demand) -> bool) -> Option<Demand> {
    matches!(breach.limit.measure, Measure::TresMinutes(_) | Measure::TresRunMinutes(_)).then_some(())?;
    let minutes = |limit| u32::try_from(length(limit).as_secs() / 60).unwrap_or(u32::MAX);
    let (least, most) = (minutes(demand.shortest_time()), minutes(demand.time_limit));
    let with = |minutes| Demand { time_limit: TimeLimit::Minutes(minutes), ..demand.clone() };
    (least < most && will_do(&with(least))).then(|| with(greatest(least, most, |it| will_do(&with(it)))))
}
