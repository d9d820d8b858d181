//! Places a step within its job's allocation.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use drover_model::limits::MAX_TASKS;
use drover_model::{
    Distribution, GresGrant, IndexSet, MemoryRequest, MiB, NodeName, Purpose, Refusal, Resources, Run, Share,
    Step, StepExcess, StepRequest, StepShare,
};

use crate::fit::{Portion, greatest};
use crate::{Cluster, deal, gres};

/// The step's part of each node that it uses. `Busy` means that it would fit once `others` end.
pub fn lay_out_step(
    cluster: &Cluster,
    job: &Resources,
    run: &Run,
    others: &[&Step],
    request: &StepRequest,
) -> Result<Vec<StepShare>, Refusal> {
    let mut wish = Wish::new(request);
    if cluster.config.settings.pack_tasks {
        wish.asked.distribution.get_or_insert(Distribution::Packed);
    }
    let shares =
        match run.exclusive && request.purpose == Purpose::Tasks && !asks_for_gres(&request.resources) {
            true => Cow::Owned(run.shares.iter().map(|share| as_asked(share, job)).collect()),
            false => Cow::Borrowed(&run.shares),
        };
    let nodes = |others: &[&Step]| {
        let mut held: BTreeMap<&NodeName, Vec<(&StepRequest, &StepShare)>> = BTreeMap::new();
        for step in others {
            let Some(request) =
                step.launcher.as_ref().map(|launcher| &launcher.request).filter(|request| !overlaps(request))
            else {
                continue;
            };
            step.shares
                .iter()
                .filter(|share| !share.done)
                .for_each(|share| held.entry(&share.node).or_default().push((request, share)));
        }
        let nodes = shares.iter().enumerate().skip(request.relative.unwrap_or(0) as usize).filter_map(
            |(position, share)| {
                let node = &cluster.host(cluster.find(&share.node)?).node;
                let suits = request
                    .resources
                    .constraint
                    .as_ref()
                    .is_none_or(|constraint| constraint.rule.admits(&node.features));
                let free = unused(share, held.get(&share.node).map_or(&[], Vec::as_slice));
                let threads = node.hardware.topology.threads_per_core.max(1);
                suits.then(|| Node {
                    position,
                    is_whole: free.cpus == share.cpus,
                    free,
                    threads,
                    capacity: Portion::default(),
                })
            },
        );
        nodes.collect()
    };
    let alone = wish.lay_out(nodes(&[])).map_err(Refusal::StepExceedsJob)?;
    if overlaps(request) || others.iter().all(|step| step.launcher.is_none()) {
        return Ok(alone);
    }
    wish.lay_out(nodes(others)).map_err(|_| Refusal::Busy)
}

/// A whole node, less the generic resources that came with it unasked.
fn as_asked(share: &Share, job: &Resources) -> Share {
    let held = gres::gpus_in(share.gres.iter().map(|grant| &grant.gres));
    let wanted = gres::wanted(job, share.tasks, gres::gpus_in(job.gpus.as_deref()).min(held));
    let gres = gres::pick(&share.gres, &wanted, true, u64::from).unwrap_or_else(|| share.gres.clone());
    Share { gres, ..share.clone() }
}

fn overlaps(request: &StepRequest) -> bool {
    request.overlap || request.purpose != Purpose::Tasks
}

/// What is left of a share beside other steps. A step holds memory and devices only if it asked for them.
fn unused(share: &Share, held: &[(&StepRequest, &StepShare)]) -> Share {
    let mut left = share.clone();
    for (request, held) in held {
        left.cpus.remove_all(&held.cpus);
        if request.resources.memory.is_some_and(|memory| memory != MemoryRequest::PerNode(MiB::ZERO)) {
            left.memory = left.memory - held.memory;
        }
        if asks_for_gres(&request.resources) {
            left.gres = gres::subtract(left.gres, &held.gres);
        }
    }
    left
}

fn asks_for_gres(resources: &Resources) -> bool {
    resources.all_gres().next().is_some() || resources.tasks_per_gpu.is_some()
}

struct Node {
    position: usize,
    free: Share,
    /// No other step has any of the job's CPUs here.
    is_whole: bool,
    threads: u32,
    capacity: Portion,
}

/// A step's request, with what it implies filled in.
struct Wish {
    asked: Resources,
    exact: bool,
    gpus: u32,
}

impl Wish {
    fn new(request: &StepRequest) -> Self {
        let mut asked = request.resources.clone();
        if request.purpose != Purpose::Tasks {
            let Resources { nodes, tasks, required_nodes, excluded_nodes, .. } = asked;
            asked = Resources {
                nodes,
                tasks,
                required_nodes,
                excluded_nodes,
                overcommit: true,
                ..Resources::default()
            };
            return Self { asked, exact: false, gpus: 0 };
        }
        if asked.distribution == Some(Distribution::Arbitrary) {
            asked.tasks = Some(asked.task_nodes.len() as u32);
        }
        let gpus = u32::try_from(gres::derive_counts(&mut asked)).unwrap_or(u32::MAX);
        Self { exact: request.exact || asked.cpus_per_gpu.is_some(), asked, gpus }
    }

    fn lay_out(&self, nodes: Vec<Node>) -> Result<Vec<StepShare>, StepExcess> {
        let asked = &self.asked;
        let nodes = self.choose(nodes)?;
        let capacities =
            |amount: fn(&Portion) -> u32| nodes.iter().map(|node| amount(&node.capacity)).collect::<Vec<_>>();
        let counts = match (asked.tasks, asked.distribution) {
            (None, _) => capacities(|portion| portion.tasks),
            (Some(tasks), Some(Distribution::Packed)) => {
                deal::in_order(tasks, &capacities(|portion| portion.tasks))
            }
            (Some(tasks), _) if asked.overcommit => {
                let each = asked.cpus_per_task.unwrap_or(1).max(1);
                let fair: Vec<_> = nodes.iter().map(|node| (node.free.cpus.len() / each).max(1)).collect();
                deal::fairly_first(tasks, &fair, &capacities(|portion| portion.tasks))
            }
            (Some(tasks), _) => deal::evenly(tasks, &capacities(|portion| portion.tasks)),
        };
        if counts.iter().map(|&count| u64::from(count)).sum::<u64>() > MAX_TASKS.into() {
            return Err(StepExcess::Cpus);
        }
        let ranks = match asked.distribution {
            Some(Distribution::Arbitrary) => {
                let mut ranks: BTreeMap<&NodeName, IndexSet> = BTreeMap::new();
                asked
                    .task_nodes
                    .iter()
                    .zip(0..)
                    .for_each(|(name, rank)| ranks.entry(name).or_default().insert(rank));
                nodes
                    .iter()
                    .map(|node| ranks.remove(&node.free.node).ok_or(StepExcess::NodeList))
                    .collect::<Result<_, _>>()?
            }
            Some(Distribution::Cyclic) => deal::ranks(&counts, 1),
            Some(Distribution::Plane(size)) => deal::ranks(&counts, size),
            Some(Distribution::Block | Distribution::Packed) | None => deal::ranks(&counts, u32::MAX),
        };
        let gpus = deal::evenly(self.gpus, &capacities(|portion| portion.gpus));
        let shares = nodes.iter().zip(ranks).zip(gpus).map(|((node, ranks), gpus): ((_, IndexSet), _)| {
            let (cpus, memory, gres) = self.take(node, Portion { tasks: ranks.len(), gpus })?;
            Ok(StepShare {
                node: node.free.node.clone(),
                ranks,
                cpus: node.free.cpus.lowest(cpus),
                memory,
                gres,
                done: false,
            })
        });
        shares.collect()
    }

    /// As many of the job's nodes as the step can use, those that it names first.
    fn choose(&self, mut nodes: Vec<Node>) -> Result<Vec<Node>, StepExcess> {
        let asked = &self.asked;
        let (required, excluded): (BTreeSet<_>, BTreeSet<_>) =
            (asked.required_nodes.iter().collect(), asked.excluded_nodes.iter().collect());
        let named = |node: &Node| required.contains(&node.free.node);
        nodes.retain(|node| !excluded.contains(&node.free.node));
        if nodes.is_empty() || nodes.iter().filter(|node| named(node)).count() < required.len() {
            return Err(StepExcess::NodeList);
        }
        let (min, max) = match (&asked.nodes, asked.tasks) {
            (Some(count), _) => (count.min as usize, count.max as usize),
            (None, None) if !required.is_empty() => (required.len(), required.len()),
            (None, None) if self.gpus == 0 => (nodes.len(), nodes.len()),
            (None, _) => (1, nodes.len()),
        };
        let max = [asked.tasks, Some(self.gpus).filter(|&gpus| gpus > 0)]
            .into_iter()
            .flatten()
            .fold(max, |max, most| max.min(most as usize));
        if min > nodes.len() {
            return Err(StepExcess::Nodes);
        }
        let is_menu = required.len() > max;
        nodes.retain(|node| !is_menu || named(node));

        let (mut excess, mut usable) =
            (if self.gpus > 0 { StepExcess::Gres } else { StepExcess::Cpus }, Vec::new());
        for node in nodes {
            match self.capacity(&node) {
                Ok(capacity) => usable.push(Node { capacity, ..node }),
                Err(lack) if named(&node) && !is_menu => return Err(lack),
                Err(lack) => excess = lack,
            }
        }
        let enough = |nodes: &[Node]| {
            let sum = |amount: fn(&Portion) -> u32| {
                nodes.iter().map(|node| amount(&node.capacity)).fold(0, u32::saturating_add)
            };
            sum(|portion| portion.tasks) >= asked.tasks.unwrap_or(0)
                && sum(|portion| portion.gpus) >= self.gpus
        };
        let mut count = max.min(usable.len());
        usable.sort_by_key(|node| !named(node));
        if asked.nodes.is_none() && (1..=count).contains(&required.len()) && enough(&usable[..required.len()])
        {
            count = required.len();
        }
        if asked.distribution == Some(Distribution::Packed) && asked.tasks.is_some() {
            let fewest = if is_menu { min } else { min.max(required.len()) };
            count = (fewest..count).find(|&count| enough(&usable[..count])).unwrap_or(count);
        }
        if !enough(&usable[..count]) {
            usable.sort_by_key(|node| Reverse((named(node), node.capacity.gpus, node.capacity.tasks)));
        }
        usable.truncate(count);
        if count < min.min(max).max(1) || !enough(&usable) {
            return Err(excess);
        }
        usable.sort_by_key(|node| node.position);
        Ok(usable)
    }

    fn capacity(&self, node: &Node) -> Result<Portion, StepExcess> {
        let asked = &self.asked;
        let (fewest, most) = match (asked.tasks, asked.tasks_per_node) {
            (Some(tasks), most) => (1, most.unwrap_or(tasks)),
            (None, each) => (each.unwrap_or(1), each.unwrap_or(1)),
        };
        let least = Portion { tasks: fewest, gpus: self.gpus.min(1) };
        self.take(node, least)?;
        let tasks = greatest(fewest, most, |tasks| self.take(node, Portion { tasks, ..least }).is_ok());
        let gpus = greatest(least.gpus, self.gpus, |gpus| self.take(node, Portion { tasks, gpus }).is_ok());
        Ok(Portion { tasks, gpus })
    }

    /// The CPUs, memory and generic resources that a portion gets of what is free on a node.
    fn take(&self, node: &Node, portion: Portion) -> Result<(u32, MiB, Vec<GresGrant>), StepExcess> {
        let (asked, free) = (&self.asked, &node.free);
        // A step that names no generic resource gets all of its job's.
        let gres = match asks_for_gres(asked) {
            true => gres::pick(
                &free.gres,
                &gres::wanted(asked, portion.tasks, portion.gpus.into()),
                true,
                u64::from,
            ),
            false => Some(free.gres.clone()),
        };
        let gres = gres.ok_or(StepExcess::Gres)?;
        let gpus = gres::gpus_in(gres.iter().map(|grant| &grant.gres));

        let for_tasks = portion.tasks.saturating_mul(asked.cpus_per_task.unwrap_or(1));
        let for_gpus =
            u32::try_from(gpus.saturating_mul(asked.cpus_per_gpu.unwrap_or(0).into())).unwrap_or(u32::MAX);
        let usable = asked.threads_per_core.unwrap_or(node.threads).clamp(1, node.threads);
        let wanted = for_tasks.max(for_gpus);
        let mut cpus =
            if usable < node.threads { wanted.div_ceil(usable).saturating_mul(node.threads) } else { wanted };
        if asked.overcommit {
            cpus = cpus.min(free.cpus.len()).max(1);
        }
        if cpus > free.cpus.len() || !(self.exact || node.is_whole) {
            return Err(StepExcess::Cpus);
        }
        let granted = if self.exact { cpus } else { free.cpus.len() };
        let for_cpus =
            |each: MiB, cpus: u32| each.times(u64::from(cpus) * u64::from(usable) / u64::from(node.threads));
        let (least, memory) = match asked.memory {
            Some(MemoryRequest::PerNode(memory @ MiB(1..))) => (memory, memory),
            Some(MemoryRequest::PerCpu(each @ MiB(1..))) => (for_cpus(each, cpus), for_cpus(each, granted)),
            Some(MemoryRequest::PerGpu(each @ MiB(1..))) if gpus > 0 => (each.times(gpus), each.times(gpus)),
            _ => (MiB::ZERO, free.memory),
        };
        if least > free.memory {
            return Err(StepExcess::Memory);
        }
        Ok((granted, memory.min(free.memory), gres))
    }
}
