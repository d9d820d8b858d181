//! Says why a job does not start, by asking the placement code easier and easier questions.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use drover_model::{
    Claimant, Estimate, Hardware, JobId, JobRequest, License, MemoryRequest, MiB, Misfit, NodeName, Offer,
    PartitionName, SHARD, Setback, Shortfall, Wait,
};

use crate::fit::{Fit, Portion};
use crate::load::Load;
use crate::place::{Emptied, Ideal, Present, Restocked, eligible, fits, place, required_count, seats};
use crate::zones::{Heed, Reach};
use crate::{Cluster, Demand, Queue, Readiness, gres};

/// Why the demand would not fit its partition even with every node free and in service.
pub fn misfit(cluster: &Cluster, demand: &Demand, request: &JobRequest) -> Option<Misfit> {
    let plain = demand.without_wishes();
    let demand = plain.as_ref().unwrap_or(demand);
    if fits(cluster, demand, &Ideal) {
        return None;
    }
    let others = cluster.config.partitions.iter().filter(|partition| {
        let there = Demand::new(cluster, partition, request, demand.claimant.clone());
        let there = there.without_wishes().unwrap_or(there);
        !partition.hidden
            && cluster.check_access(&demand.claimant, &partition.name).is_ok()
            && there.broken_limit(partition).is_none()
            && fits(cluster, &there, &Ideal)
    });
    Some(Misfit {
        partition: demand.partition.clone(),
        shortfall: shortfall(cluster, demand),
        fits_in: others.map(|partition| partition.name.clone()).collect(),
    })
}

/// Every machine that the demand may use, with where it is on offer.
fn offers<'a>(cluster: &'a Cluster, demand: &Demand) -> Vec<(&'a Hardware, Offer)> {
    let hosts = cluster.members(&demand.partition).iter().map(|&index| cluster.host(index));
    let mut offers = Vec::new();
    for host in hosts.filter(|host| eligible(demand, demand.resources.constraint.as_deref(), host)) {
        if host.shapes.is_empty() {
            offers.push((&host.node.hardware, Offer::Node(host.node.name.clone())));
        }
        for shape in host.shapes.iter() {
            offers.push((
                &shape.hardware,
                Offer::Machine { name: shape.machine.clone(), measured: shape.measured },
            ));
        }
    }
    offers
}

fn shortfall(cluster: &Cluster, demand: &Demand) -> Shortfall {
    let resources = &demand.resources;
    if let Some(name) = demand.claim.as_ref().and_then(|claim| claim.names.first())
        && fits(cluster, &Demand { claim: None, ..demand.clone() }, &Ideal)
    {
        return Shortfall::Reservation(name.clone());
    }
    let seats = seats(
        cluster,
        demand,
        resources.constraint.as_deref(),
        &Ideal,
        Reach { zone: None, launches: 1, heed: Heed::None, is_lavish: false, is_hasty: false },
    );
    if seats.is_empty()
        && let Some(shortfall) = shortfall_of_one_node(cluster, demand)
    {
        return shortfall;
    }
    let seated = |name: &NodeName| seats.iter().any(|seat| cluster.host(seat.host).node.name == *name);
    let required = &resources.required_nodes[..required_count(demand)];
    if let Some(name) = required.iter().find(|&name| !seated(name)) {
        return Shortfall::RequiredNode(name.clone());
    }
    let room = |amount: fn(&Portion) -> u32| {
        let mut amounts: Vec<u32> = seats.iter().map(|seat| amount(&seat.capacity)).collect();
        amounts.sort_unstable();
        amounts.into_iter().rev().take(demand.max_nodes as usize).fold(0, u32::saturating_add)
    };
    let (tasks, gpus) = (room(|portion| portion.tasks), room(|portion| portion.gpus));
    match (seats.len() as u32, resources.tasks) {
        (suitable @ 1.., _) if suitable < demand.min_nodes => {
            Shortfall::Nodes { asked: demand.min_nodes, suitable }
        }
        (1.., Some(asked)) if tasks < asked => Shortfall::Tasks { asked, room: tasks },
        (1.., _) if gpus < demand.gpus => Shortfall::Gpus { asked: demand.gpus, room: gpus },
        _ => Shortfall::NoSuchNode,
    }
}

/// A resource of which no single machine has enough.
fn shortfall_of_one_node(cluster: &Cluster, demand: &Demand) -> Option<Shortfall> {
    let (settings, offers) = (&cluster.config.settings, offers(cluster, demand));
    let largest = |amount: fn(&Hardware) -> u64| {
        offers
            .iter()
            .rev()
            .max_by_key(|(hardware, _)| amount(hardware))
            .map(|(hardware, on)| (*hardware, on.clone()))
    };
    let (least, load) = (demand.least_portion(), &Load::default());
    let need =
        |hardware| Fit { demand, settings, hardware, system: Default::default(), load }.least_need(least);

    let (hardware, on) = largest(|hardware| hardware.cpus().into())?;
    if need(hardware).0 > hardware.cpus() {
        return Some(Shortfall::Cpus { asked: need(hardware).0, largest: hardware.cpus(), on });
    }
    let (hardware, on) = largest(|hardware| hardware.memory.0)?;
    if settings.track_memory && need(hardware).1 > hardware.memory {
        return Some(Shortfall::Memory { asked: need(hardware).1, largest: hardware.memory, on });
    }
    let (hardware, on) = largest(|hardware| hardware.tmp_disk.0)?;
    if let Some(asked) = demand.resources.tmp_disk.filter(|&asked| asked > hardware.tmp_disk) {
        return Some(Shortfall::TmpDisk { asked, largest: hardware.tmp_disk, on });
    }
    gres::wanted(&demand.resources, least.tasks, least.gpus.into()).iter().find_map(|wanted| {
        let count = |hardware: &Hardware| {
            let stock = gres::stock(hardware);
            let counts = stock.iter().filter(|offer| offer.gres.serves(wanted)).map(|offer| offer.gres.count);
            counts.fold(
                0,
                if wanted.name == SHARD && !settings.shards_span_gpus {
                    u64::max
                } else {
                    u64::saturating_add
                },
            )
        };
        let largest: u64 = offers.iter().map(|(hardware, _)| count(hardware)).max()?;
        let name = wanted.kind.as_ref().map_or(wanted.name.clone(), |kind| format!("{}:{kind}", wanted.name));
        (largest < wanted.count).then_some(Shortfall::Gres { name, asked: wanted.count, largest })
    })
}

/// What the request comes to in a partition, for display while the job waits.
pub fn estimate(
    cluster: &Cluster,
    partition: &PartitionName,
    request: &JobRequest,
    claimant: Claimant,
) -> Option<Estimate> {
    let demand = Demand::new(cluster, cluster.config.partition(partition)?, request, claimant);
    let resources = &demand.resources;
    let members = cluster.members(partition).iter().map(|&index| cluster.host(index));
    let first = members.flat_map(|host| host.options(true)).next();
    let memory = first.map(|(hardware, _)| demand.memory_request(hardware)).or(resources.memory);
    let nodes = match resources.tasks {
        Some(tasks @ 2..) if resources.nodes.is_none() && !resources.overcommit => {
            let widest = cluster.greatest(partition, |whole| whole.cpus) / demand.cpus_per_task();
            tasks.div_ceil(widest.max(1)).max(demand.min_nodes)
        }
        _ => demand.min_nodes,
    };
    let widest_gpus = (demand.gpus > 1 && resources.nodes.is_none()).then(|| {
        let with_gpus = cluster.search(partition, None, |gauge| gauge.whole.gpus > 0);
        with_gpus.map(|index| cluster.host(index).node.hardware.gpus()).max().filter(|&gpus| gpus > 0)
    });
    let widest_gpus = widest_gpus.flatten();
    let nodes = nodes.max(
        widest_gpus.map_or(0, |gpus| u64::from(demand.gpus).div_ceil(gpus) as u32).min(demand.max_nodes),
    );
    let tasks = resources.tasks.unwrap_or(nodes.saturating_mul(resources.tasks_per_node.unwrap_or(1)));
    let cpus = if resources.overcommit { nodes } else { tasks }.saturating_mul(demand.cpus_per_task());
    let on_each =
        gres::gpus_in(&gres::wanted(resources, tasks.div_ceil(nodes), 0)).saturating_mul(nodes.into());
    let gpus = if resources.gpus.is_some() {
        gres::gpus_in(resources.gpus.as_deref())
    } else if resources.gres_per_task.is_empty() {
        on_each
    } else {
        gres::gpus_in(&resources.gres_per_task).saturating_mul(tasks.into())
    };
    let for_gpus = gpus.saturating_mul(resources.cpus_per_gpu.unwrap_or(0).into());
    let cpus = cpus.max(u32::try_from(for_gpus).unwrap_or(u32::MAX));
    let estimate = Estimate {
        gpus,
        billing: None,
        nodes,
        tasks,
        cpus: cpus.max(nodes.saturating_mul(resources.min_cpus_per_node.unwrap_or(1))),
        memory: memory.unwrap_or(MemoryRequest::PerNode(MiB::ZERO)),
        time_limit: demand.time_limit,
    };
    let weights =
        Some(&cluster.config.partition(partition)?.billing_weights).filter(|it| !it.each.is_empty());
    let billing =
        weights.and_then(|it| it.billing(&estimate.counts(resources), &cluster.config.settings.priority));
    Some(Estimate { billing: billing.map(|billing| billing as u32), ..estimate })
}

/// A licence that is free now, but is kept for a job further ahead.
fn awaited_license<'a>(cluster: &Cluster, queue: &'a Queue, demand: &Arc<Demand>) -> Option<&'a License> {
    demand.licenses().next().filter(|_| cluster.config.settings.backfill)?;
    let heads = queue.heads(Bound::Unbounded).take(cluster.config.settings.backfill_depth as usize);
    let ahead = heads.map(|(_, other)| other).take_while(|other| !Arc::ptr_eq(other, demand));
    ahead
        .filter_map(|other| cluster.lacking_license(other).filter(|_| cluster.permit(other).is_ok()))
        .find(|awaited| demand.licenses().any(|wanted| wanted.name == awaited.name))
}

/// If the demand would fit but for them, the refusals of machines that would be of use to it.
fn refusals_in_the_way(cluster: &Cluster, demand: &Demand, setbacks: &[&Setback]) -> Option<Vec<Setback>> {
    let now = || !fits(cluster, demand, &Present) && fits(cluster, demand, &Restocked(Present));
    let ever = || !fits(cluster, demand, &Emptied) && fits(cluster, demand, &Restocked(Emptied));
    if setbacks.is_empty() || cluster.lacking_license(demand).is_some() || !(now() || ever()) {
        return None;
    }
    let (settings, load) = (&cluster.config.settings, &Load::default());
    let matters = |Setback { supply, .. }: &Setback| {
        demand.parts().any(|demand| {
            let mut hosts = cluster.members(&demand.partition).iter().map(|&index| cluster.host(index));
            let host = hosts.find(|host| host.node.pool.as_ref() == Some(&supply.pool));
            host.into_iter().flat_map(|host| host.shapes.iter()).any(|shape| {
                let fit =
                    Fit { demand, settings, hardware: &shape.hardware, system: Default::default(), load };
                shape.machine == supply.machine && fit.capacity().is_some()
            })
        })
    };
    Some(setbacks.iter().copied().filter(|setback| matters(setback)).cloned().collect())
}

/// Explains the waits of queued jobs, working each answer out once for all jobs of a demand.
pub struct Explainer<'a> {
    cluster: &'a Cluster,
    queue: &'a Queue,
    /// Those that are in force.
    setbacks: Vec<&'a Setback>,
    /// By the address of a demand, which the queue shares among a group.
    obstacles: BTreeMap<*const Demand, Option<Obstacle>>,
    first_in_line: BTreeMap<PartitionName, Option<JobId>>,
}

#[derive(Clone)]
enum Obstacle {
    Misfit(Option<Box<Misfit>>),
    Other(Wait),
}

impl<'a> Explainer<'a> {
    pub fn new(cluster: &'a Cluster, queue: &'a Queue, setbacks: Vec<&'a Setback>) -> Self {
        Self { cluster, queue, setbacks, obstacles: BTreeMap::new(), first_in_line: BTreeMap::new() }
    }

    pub fn wait(&mut self, job: JobId, request: &JobRequest, demand: &'a Arc<Demand>) -> Wait {
        let cluster = self.cluster;
        match self.obstacle(demand) {
            Some(Obstacle::Other(wait)) => wait.clone(),
            Some(Obstacle::Misfit(known)) => {
                if known.is_none() {
                    *known = misfit(cluster, demand, request).map(Box::new);
                }
                known.clone().map_or(Wait::Resources, Wait::Misfit)
            }
            None => self
                .first_in_line(&demand.partition)
                .filter(|&first| first != job)
                .map_or(Wait::Resources, Wait::Priority),
        }
    }

    /// What, other than busy nodes, stands in the way.
    fn obstacle(&mut self, demand: &'a Arc<Demand>) -> &mut Option<Obstacle> {
        let (cluster, queue, setbacks) = (self.cluster, self.queue, &self.setbacks);
        self.obstacles.entry(Arc::as_ptr(demand)).or_insert_with(|| {
            if let Err(barrier) = cluster.permit(demand) {
                return Some(Obstacle::Other(Wait::Policy(Box::new(barrier))));
            }
            if let Some(wait) = crate::wishes::unmet_wish(cluster, demand) {
                return Some(Obstacle::Other(wait));
            }
            if let Some(wait) = cluster.reservation_in_the_way(demand) {
                return Some(Obstacle::Other(Wait::Reservation(wait)));
            }
            if let Some(setbacks) = refusals_in_the_way(cluster, demand, setbacks) {
                return Some(Obstacle::Other(Wait::Launch(setbacks)));
            }
            if fits(cluster, demand, &Emptied) {
                let license =
                    cluster.lacking_license(demand).or_else(|| awaited_license(cluster, queue, demand))?;
                return Some(Obstacle::Other(Wait::Licenses(license.name.clone())));
            }
            let Some(seats) = place(cluster, demand, &Ideal) else { return Some(Obstacle::Misfit(None)) };
            let hosts = seats.iter().map(|seat| cluster.host(seat.host));
            let out_of_service = hosts.filter(|host| host.readiness == Readiness::Unavailable);
            let names: Vec<_> = out_of_service.map(|host| host.node.name.clone()).collect();
            // With none, it waits for a cloud node to be replaced by a larger machine.
            (!names.is_empty()).then_some(Obstacle::Other(Wait::NodesUnavailable(names)))
        })
    }

    fn first_in_line(&mut self, partition: &PartitionName) -> Option<JobId> {
        if let Some(first) = self.first_in_line.get(partition) {
            return *first;
        }
        let cluster = self.cluster;
        let mut heads = self.queue.heads_of(partition);
        let first = heads
            .find(|(_, demand)| match self.obstacle(demand) {
                Some(Obstacle::Other(Wait::Policy(barrier))) => cluster.stops_queue(barrier),
                other => matches!(other, None | Some(Obstacle::Other(Wait::Launch(_)))),
            })
            .map(|(rank, _)| rank.job);
        self.first_in_line.insert(partition.clone(), first);
        first
    }
}
