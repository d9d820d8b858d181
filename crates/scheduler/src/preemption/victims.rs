//! Of the jobs that could give way, chooses the fewest that will do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::accounting::PreemptMode;
use drover_model::{JobId, License, PartitionName, QosName, Timestamp};

use super::Tenure;
use crate::{Cluster, Demand, HostIndex, Readiness, Start};

/// The nodes that one search may look at while it tries to spare each victim in turn.
const SPARING_BUDGET: usize = 500_000;
/// How many jobs are each tried alone, smallest first.
const LONE_TRIES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Victim {
    pub job: JobId,
    pub tenure: Tenure,
    pub mode: PreemptMode,
    pub grace_time: Duration,
}

impl Victim {
    /// Whether it stays on its nodes, and gives up only their CPUs.
    pub fn stays(&self) -> bool {
        self.mode == PreemptMode::Suspend && !matches!(self.tenure, Tenure::Booting | Tenure::Leaving(_))
    }

    /// Whether choosing it takes nothing from it that it has not lost already.
    fn loses_nothing(&self) -> bool {
        matches!(self.tenure, Tenure::Leaving(_)) || (self.stays() && self.tenure == Tenure::Yielded)
    }
}

/// A job that could give way, with all its components.
pub(super) struct Prey {
    pub victims: Vec<Victim>,
    pub exempt_until: Timestamp,
    /// Zero if it loses nothing, one if only its place, and else above that by its partition's or QOS's standing.
    level: u64,
    cpus: u64,
    started: Timestamp,
    /// Those of the demand's nodes that it is on.
    hosts: Vec<HostIndex>,
    has_licenses: bool,
}

/// The jobs that the demand may displace and that hold something of use to it, and those that are leaving anyway.
pub(super) fn prey(cluster: &Cluster, demand: &Demand, priority: u32) -> Vec<Prey> {
    let leader = |job| Some(cluster.occupants.get(job)?.component.map_or(job, |part| part.leader));
    let mut found: BTreeMap<JobId, (JobId, Vec<HostIndex>, bool)> = BTreeMap::new();
    for &index in demand.parts().flat_map(|part| cluster.members(&part.partition)) {
        let host = cluster.host(index);
        for tenant in host.tenants().iter().filter(|_| host.readiness <= Readiness::Booting) {
            let Some(leader) = leader(tenant.job) else { continue };
            found.entry(leader).or_insert((tenant.job, Vec::new(), false)).1.push(index);
        }
    }
    if cluster.config.settings.preemption.reclaim_licenses && cluster.lacking_license(demand).is_some() {
        for job in cluster.licensees(demand) {
            let Some(leader) = leader(job) else { continue };
            found.entry(leader).or_insert((job, Vec::new(), false)).2 = true;
        }
    }
    let weigh = |(job, hosts, has_licenses)| {
        Some(Prey { hosts, has_licenses, ..weigh(cluster, job, demand, priority)? })
    };
    found.into_values().filter_map(weigh).collect()
}

/// A heterogeneous job gives way only if each component does, and all on the gentlest of their terms.
fn weigh(cluster: &Cluster, job: JobId, demand: &Demand, priority: u32) -> Option<Prey> {
    let first = cluster.occupants.get(job)?;
    let ids = first.component.map_or_else(|| vec![job], |part| part.ids().collect());
    let mut prey = Prey {
        victims: Vec::new(),
        exempt_until: Timestamp(0),
        level: 0,
        cpus: 0,
        started: first.started,
        hosts: Vec::new(),
        has_licenses: false,
    };
    let mut level = 0;
    for (job, it) in ids.into_iter().filter_map(|id| Some((id, cluster.occupants.get(id)?))) {
        let mut victim =
            Victim { job, tenure: it.tenure, mode: PreemptMode::Cancel, grace_time: Duration::ZERO };
        if !matches!(it.tenure, Tenure::Leaving(_)) {
            let terms =
                demand.parts().map(|part| cluster.gives_way(it, part, priority)).reduce(Option::and)??;
            (victim.mode, victim.grace_time) = (terms.mode, terms.grace_time);
            prey.exempt_until = prey.exempt_until.max(it.started + terms.exempt_time);
        }
        level = level.max(cluster.level(&it.partition, &it.qos));
        prey.cpus += u64::from(it.cpus);
        prey.victims.push(victim);
    }
    let mode = prey.victims.iter().map(|victim| victim.mode).max()?;
    let grace_time = prey.victims.iter().map(|victim| victim.grace_time).max()?;
    prey.victims.iter_mut().for_each(|victim| (victim.mode, victim.grace_time) = (mode, grace_time));
    let is_booting = prey.victims.iter().all(|victim| victim.tenure == Tenure::Booting);
    if mode == PreemptMode::Suspend || is_booting {
        prey.exempt_until = Timestamp(0);
    }
    prey.level = match prey.victims.iter().all(Victim::loses_nothing) {
        true => 0,
        false if is_booting => 1,
        false => u64::from(level) + 2,
    };
    // Preemption would resume a job that an administrator has suspended.
    prey.victims.iter().all(|victim| !(victim.stays() && victim.tenure == Tenure::Suspended)).then_some(prey)
}

/// The prey of one kind of demand, which a raid works out once for all such jobs in a row.
pub(super) struct Quarry {
    kind: Kind,
    prey: Vec<Prey>,
    /// The cluster that they have all left, once it is needed.
    cleared: Option<Cluster>,
    /// When the first of those that are too young to be among them comes of age.
    pub wake: Option<Timestamp>,
}

/// All that a demand's prey depend on.
type Kind = (Vec<(PartitionName, QosName)>, Option<u32>, Vec<License>);

impl Quarry {
    /// `known` if that is of the demand's kind.
    pub fn of(
        known: Option<Self>,
        cluster: &Cluster,
        demand: &Demand,
        priority: u32,
        now: Timestamp,
    ) -> Self {
        let kind = (
            demand.parts().map(|part| (part.partition.clone(), part.claimant.qos.clone())).collect(),
            cluster.weighs_priority(demand).then_some(priority),
            demand.licenses().cloned().collect(),
        );
        known.filter(|known| known.kind == kind).unwrap_or_else(|| {
            let (prey, young): (Vec<_>, Vec<_>) =
                prey(cluster, demand, priority).into_iter().partition(|it| it.exempt_until <= now);
            Self { kind, prey, cleared: None, wake: young.iter().map(|it| it.exempt_until).min() }
        })
    }

    pub fn cleared(&mut self, cluster: &Cluster) -> &Cluster {
        self.cleared.get_or_insert_with(|| without(cluster, &self.prey))
    }

    /// The job's start, as `attempt` finds it in a cluster that some have left, and those that must leave.
    pub fn take(
        &mut self,
        cluster: &Cluster,
        demand: &Demand,
        attempt: &dyn Fn(&Cluster) -> Option<Start>,
    ) -> Option<(Start, Vec<Victim>)> {
        let (start, chosen) = match attempt(cluster) {
            Some(start) => (start, Vec::new()),
            None => {
                let (free, others): (Vec<_>, Vec<_>) = self.prey.iter().partition(|it| it.level == 0);
                let freed = without(cluster, free.iter().copied());
                Search { cluster, freed, free, demand, attempt }.fewest(others)?
            }
        };
        // One that an earlier job has taken stands otherwise by now.
        let current =
            |victim: &Victim| Some(Victim { tenure: cluster.occupants.get(victim.job)?.tenure, ..*victim });
        let victims = Vec::from_iter(chosen.into_iter().flat_map(|it| &it.victims).filter_map(current));
        // What the job leaves of its victims is the next one's for nothing. Those that were booting are gone.
        let taken = BTreeSet::from_iter(victims.iter().map(|victim| victim.job));
        self.prey.retain(|it| it.level != 1 || !taken.contains(&it.victims[0].job));
        for it in self.prey.iter_mut().filter(|it| taken.contains(&it.victims[0].job)) {
            it.level = 0;
        }
        self.cleared = None;
        Some((start, victims))
    }
}

pub(super) fn without<'p>(cluster: &Cluster, prey: impl IntoIterator<Item = &'p Prey>) -> Cluster {
    let mut cluster = cluster.clone();
    for victim in prey.into_iter().flat_map(|it| &it.victims) {
        if victim.stays() { cluster.waive_stake(victim.job) } else { cluster.remove_occupant(victim.job) }
    }
    cluster
}

struct Search<'a> {
    cluster: &'a Cluster,
    /// Those that lose nothing, and the cluster that they have left.
    free: Vec<&'a Prey>,
    freed: Cluster,
    demand: &'a Demand,
    attempt: &'a dyn Fn(&Cluster) -> Option<Start>,
}

type Choice<'a> = (Start, Vec<&'a Prey>);

/// Lower is better: it spares the higher levels, then harms fewer jobs, then idles fewer CPUs.
fn harm((_, chosen): &Choice) -> (Option<u64>, usize, u64) {
    let harmed = || chosen.iter().filter(|it| it.level > 0);
    (harmed().map(|it| it.level).max(), harmed().count(), harmed().map(|it| it.cpus).sum())
}

impl<'a> Search<'a> {
    fn fewest(&self, mut prey: Vec<&'a Prey>) -> Option<Choice<'a>> {
        let age = |it: &Prey| Reverse((it.started, it.victims[0].job));
        if self.cluster.config.settings.preemption.youngest_first {
            prey.sort_by_key(|it| (it.level.min(2), age(it)));
            return self.in_order(&prey);
        }
        // Neighbours come together, so that a few of them clear a node.
        let place = |it: &Prey| (it.hosts.first().copied(), age(it));
        prey.sort_by_cached_key(|it| (it.level, it.cpus, place(it)));
        let small = self.in_order(&prey)?;
        let (level, count, _) = harm(&small);
        if count <= 1 {
            return Some(small);
        }
        let mut sizes = BTreeSet::new();
        let alone = prey.iter().filter(|it| Some(it.level) <= level && sizes.insert((it.level, it.cpus)));
        let lone = alone.take(LONE_TRIES).find_map(|&it| self.in_order(&[it]));
        prey.sort_by_cached_key(|it| (it.level, Reverse(it.cpus), place(it)));
        [Some(small), lone, self.in_order(&prey)].into_iter().flatten().min_by_key(harm)
    }

    /// Takes them in order until the job fits.
    fn in_order(&self, prey: &[&'a Prey]) -> Option<Choice<'a>> {
        let fits = |count: usize| (self.attempt)(&without(&self.freed, prey[..count].iter().copied()));
        let (mut too_few, mut enough) = (0, 0);
        let mut start = loop {
            match fits(enough) {
                Some(start) => break start,
                None if enough == prey.len() => return None,
                None => (too_few, enough) = (enough, (enough * 2).clamp(1, prey.len())),
            }
        };
        while enough - too_few > 1 {
            let middle = usize::midpoint(too_few, enough);
            match fits(middle) {
                Some(other) => (start, enough) = (other, middle),
                None => too_few = middle,
            }
        }
        Some(self.spare(start, [&self.free, &prey[..enough]].concat()))
    }

    /// Lets off each of these that the job can start without, the last first.
    fn spare(&self, mut start: Start, mut chosen: Vec<&'a Prey>) -> Choice<'a> {
        let fits = |chosen: &[&Prey]| (self.attempt)(&without(self.cluster, chosen.iter().copied()));
        let used = BTreeSet::from_iter(start.grants.iter().map(|grant| grant.host));
        let is_near = |it: &&Prey| it.has_licenses || it.hosts.iter().any(|host| used.contains(host));
        let near = Vec::from_iter(chosen.iter().copied().filter(is_near));
        if near.len() < chosen.len()
            && let Some(same) = fits(&near)
        {
            (start, chosen) = (same, near);
        }
        let cost = self.cluster.members(&self.demand.partition).len() + chosen.len();
        for spared in (0..chosen.len()).rev().take(SPARING_BUDGET / cost.max(1)) {
            if let Some(other) = fits(&[&chosen[..spared], &chosen[spared + 1..]].concat()) {
                chosen.remove(spared);
                start = other;
            }
        }
        (start, chosen)
    }
}
