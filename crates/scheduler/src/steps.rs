//! Places a step within its job's allocation.

use drover_model::limits::MAX_TASKS;
use drover_model::{
    Distribution, Gres, GresGrant, IndexSet, MemoryRequest, MiB, Refusal, Share, Step, StepExcess,
    StepRequest, StepShare,
};

use crate::place::deal_evenly;

/// The step's part of each node that it uses. `Busy` means that it would fit once `others` end.
pub fn lay_out_step(
    shares: &[Share],
    others: &[&Step],
    request: &StepRequest,
) -> Result<Vec<StepShare>, Refusal> {
    let alone = lay_out(shares.to_vec(), shares, request).map_err(Refusal::StepExceedsJob)?;
    if request.overlap || others.is_empty() {
        return Ok(alone);
    }
    lay_out(shares.iter().map(|share| unused(share, others)).collect(), shares, request)
        .map_err(|_| Refusal::Busy)
}

/// What is left of a share beside the steps that do not overlap. A step holds memory and devices
/// only if it asked for them.
fn unused(share: &Share, steps: &[&Step]) -> Share {
    let mut left = share.clone();
    for step in steps {
        let Some(request) = step.launcher.as_ref().map(|launcher| &launcher.request) else { continue };
        let Some(held) = step.shares.iter().find(|held| held.node == share.node && !held.done) else {
            continue;
        };
        if request.overlap {
            continue;
        }
        left.cpus.remove_all(&held.cpus);
        if request.resources.memory.is_some_and(|memory| memory != MemoryRequest::PerNode(MiB::ZERO)) {
            left.memory = left.memory - held.memory;
        }
        for taken in held.gres.iter().filter(|_| !request.resources.gres_per_node.is_empty()) {
            if let Some(grant) = left.gres.iter_mut().find(|grant| grant.gres.serves(&taken.gres)) {
                grant.gres.count = grant.gres.count.saturating_sub(taken.gres.count);
                grant.devices.remove_all(&taken.devices);
            }
        }
    }
    left
}

fn lay_out(free: Vec<Share>, whole: &[Share], request: &StepRequest) -> Result<Vec<StepShare>, StepExcess> {
    let asked = &request.resources;
    let named = |share: &Share| asked.required_nodes.contains(&share.node);
    let mut nodes: Vec<(usize, Share)> = free.into_iter().enumerate().collect();
    nodes.retain(|(_, share)| !asked.excluded_nodes.contains(&share.node));
    let required = nodes.iter().filter(|(_, share)| named(share)).count();
    if nodes.is_empty()
        || asked.required_nodes.iter().any(|name| nodes.iter().all(|(_, share)| share.node != *name))
    {
        return Err(StepExcess::NodeList);
    }
    let (min, max) = match &asked.nodes {
        Some(count) => (count.min as usize, count.max as usize),
        None if required > 0 && asked.tasks.is_none() => (required, required),
        None if asked.tasks.is_none() => (nodes.len(), nodes.len()),
        None => (1, nodes.len()),
    };
    let max = max.min(asked.tasks.map_or(max, |tasks| tasks as usize));
    if min > nodes.len() || max == 0 {
        return Err(StepExcess::Nodes);
    }
    if required > max {
        nodes.retain(|(_, share)| named(share));
    }

    let mut excess = StepExcess::Cpus;
    let mut usable = Vec::new();
    for (position, share) in nodes {
        match capacity(&share, &whole[position], request) {
            Ok(capacity) => usable.push((position, share, capacity)),
            Err(lack) if named(&share) && required <= max => return Err(lack),
            Err(lack) => excess = lack,
        }
    }
    let tasks = u64::from(asked.tasks.unwrap_or(0));
    let room = |nodes: &[(usize, Share, u32)]| nodes.iter().map(|node| u64::from(node.2)).sum::<u64>();
    let mut count = max.min(usable.len());
    usable.sort_by_key(|(_, share, _)| !named(share));
    if asked.nodes.is_none() && (1..=count).contains(&required) && room(&usable[..required]) >= tasks {
        count = required;
    }
    if room(&usable[..count]) < tasks {
        usable.sort_by_key(|(_, share, capacity)| (!named(share), std::cmp::Reverse(*capacity)));
    }
    usable.truncate(count);
    if count < min.min(max).max(1) || room(&usable) < tasks {
        return Err(excess);
    }
    usable.sort_by_key(|node| node.0);

    let capacities: Vec<u32> = usable.iter().map(|node| node.2).collect();
    let counts = asked.tasks.map_or_else(|| capacities.clone(), |tasks| deal_evenly(tasks, &capacities));
    if counts.iter().map(|&count| u64::from(count)).sum::<u64>() > MAX_TASKS.into() {
        return Err(StepExcess::Cpus);
    }
    let ranks = deal_ranks(&counts, asked.distribution.unwrap_or(Distribution::Block));
    Ok(usable.iter().zip(ranks).map(|((_, share, _), ranks)| take(share, ranks, request)).collect())
}

/// `--cpus-per-task` says how many CPUs are wanted, so it implies `--exact`.
fn is_exact(request: &StepRequest) -> bool {
    request.exact || request.resources.cpus_per_task.is_some()
}

/// How many of the step's tasks fit in what is free of a share.
fn capacity(free: &Share, whole: &Share, request: &StepRequest) -> Result<u32, StepExcess> {
    let asked = &request.resources;
    let each = asked.cpus_per_task.unwrap_or(1).max(1);
    let (fewest, most) = match (asked.tasks, asked.tasks_per_node) {
        (Some(tasks), most) => (1, most.unwrap_or(tasks)),
        (None, each) => (each.unwrap_or(1), each.unwrap_or(1)),
    };
    let by_cpus = if asked.overcommit && !free.cpus.is_empty() { most } else { free.cpus.len() / each };
    if by_cpus < fewest.max(1) || (!is_exact(request) && free.cpus != whole.cpus) {
        return Err(StepExcess::Cpus);
    }
    let by_memory = match asked.memory {
        Some(MemoryRequest::PerNode(memory)) if memory > free.memory => 0,
        Some(MemoryRequest::PerCpu(memory)) if memory > MiB::ZERO && !asked.overcommit => {
            u32::try_from(free.memory.0 / memory.times(each.into()).0).unwrap_or(u32::MAX)
        }
        _ => most,
    };
    if by_memory < fewest {
        return Err(StepExcess::Memory);
    }
    take_gres(&free.gres, &asked.gres_per_node).ok_or(StepExcess::Gres)?;
    Ok(most.min(by_cpus).min(by_memory))
}

fn take(free: &Share, ranks: IndexSet, request: &StepRequest) -> StepShare {
    let asked = &request.resources;
    let wanted = ranks.len().saturating_mul(asked.cpus_per_task.unwrap_or(1));
    let cpus: IndexSet =
        if is_exact(request) { free.cpus.iter().take(wanted as usize).collect() } else { free.cpus.clone() };
    let memory = match asked.memory {
        Some(MemoryRequest::PerNode(memory)) if memory > MiB::ZERO => memory,
        Some(MemoryRequest::PerCpu(memory)) if memory > MiB::ZERO => {
            memory.times(cpus.len().into()).min(free.memory)
        }
        _ => free.memory,
    };
    let gres = take_gres(&free.gres, &asked.gres_per_node).unwrap_or_default();
    StepShare { node: free.node.clone(), ranks, cpus, memory, gres, done: false }
}

/// A step that names no generic resource gets all of its job's.
fn take_gres(free: &[GresGrant], wanted: &[Gres]) -> Option<Vec<GresGrant>> {
    if wanted.is_empty() {
        return Some(free.to_vec());
    }
    let (mut free, mut taken) = (free.to_vec(), Vec::new());
    for request in wanted {
        let mut missing = request.count;
        for grant in free.iter_mut().filter(|grant| grant.gres.serves(request)) {
            let count = grant.gres.count.min(missing);
            if count > 0 {
                let devices: IndexSet = grant.devices.iter().take(count as usize).collect();
                grant.devices.remove_all(&devices);
                grant.gres.count -= count;
                missing -= count;
                taken.push(GresGrant { gres: Gres { count, ..grant.gres.clone() }, devices });
            }
        }
        if missing > 0 {
            return None;
        }
    }
    Some(taken)
}

fn deal_ranks(counts: &[u32], distribution: Distribution) -> Vec<IndexSet> {
    let batch = match distribution {
        Distribution::Block => u32::MAX,
        Distribution::Cyclic => 1,
        Distribution::Plane(size) => size.max(1),
    };
    let mut ranks = vec![IndexSet::default(); counts.len()];
    let mut open: Vec<(usize, u32)> =
        counts.iter().copied().enumerate().filter(|(_, left)| *left > 0).collect();
    let mut next = 0;
    while !open.is_empty() {
        for (node, left) in &mut open {
            let dealt = batch.min(*left);
            ranks[*node].insert_range(next..=next + dealt - 1);
            next += dealt;
            *left -= dealt;
        }
        open.retain(|(_, left)| *left > 0);
    }
    ranks
}
