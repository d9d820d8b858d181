//! Generic resources: what a node has in stock, what a request comes to there, and which it gets.

use drover_model::{GPU, Gres, GresGrant, Hardware, IndexSet, Resources, SHARD};

use crate::load::{join_grant, same_stock};

/// All that a node has, with its GPUs numbered and its shards dealt evenly among them.
pub(crate) fn stock(hardware: &Hardware) -> Vec<GresGrant> {
    let (mut stock, mut next) = (Vec::new(), 0u32);
    for offer in hardware.gres.iter().filter(|offer| offer.name != SHARD && offer.count > 0) {
        let mut devices = IndexSet::default();
        if offer.name == GPU {
            let first = next;
            next = next.saturating_add(u32::try_from(offer.count).unwrap_or(u32::MAX));
            devices.insert_range(first..=next - 1);
        }
        join_grant(&mut stock, &GresGrant { gres: offer.clone(), devices }, u64::saturating_add);
    }
    for offer in hardware.gres.iter().filter(|offer| offer.name == SHARD) {
        let parents = stock
            .iter()
            .filter(|gpus| gpus.gres.name == GPU && (offer.kind.is_none() || gpus.gres.kind == offer.kind));
        let parents: Vec<u32> = parents.flat_map(|gpus| gpus.devices.iter()).collect();
        for (position, &device) in (0..).zip(&parents) {
            let gpus = parents.len() as u64;
            let count = offer.count / gpus + u64::from(position < offer.count % gpus);
            stock.push(GresGrant {
                gres: Gres { count, ..offer.clone() },
                devices: [device].into_iter().collect(),
            });
        }
    }
    stock
}

/// What is left of a stock beside what is held. A GPU is used whole or in shards, never both.
pub(crate) fn subtract(mut stock: Vec<GresGrant>, held: &[GresGrant]) -> Vec<GresGrant> {
    let mut sharded = IndexSet::default();
    for taken in held {
        if let Some(left) = stock.iter_mut().find(|left| same_stock(left, taken)) {
            left.gres.count = left.gres.count.saturating_sub(taken.gres.count);
            match taken.gres.name == SHARD {
                true => sharded.insert_all(&taken.devices),
                false => left.devices.remove_all(&taken.devices),
            }
        }
    }
    let mut closed = IndexSet::default();
    held.iter().filter(|taken| taken.gres.name == GPU).for_each(|taken| closed.insert_all(&taken.devices));
    for gpus in stock.iter_mut().filter(|left| left.gres.name == GPU) {
        gpus.gres.count = gpus.gres.count.saturating_sub(gpus.devices.intersection(&sharded).len().into());
        gpus.devices.remove_all(&sharded);
        // Those that a plan has promised, without saying which, are taken to be the last.
        gpus.devices.iter().skip(gpus.gres.count as usize).for_each(|device| closed.insert(device));
    }
    stock.retain(|left| left.gres.name != SHARD || left.devices.intersection(&closed).is_empty());
    stock
}

/// Takes `wanted` from what is free. GPUs are tried in `order` of their numbers, and typed
/// requests choose first.
pub(crate) fn pick(
    free: &[GresGrant],
    wanted: &[Gres],
    shards_span_gpus: bool,
    order: impl Fn(u32) -> u64,
) -> Option<Vec<GresGrant>> {
    let mut picked = Vec::new();
    let mut requests: Vec<&Gres> = wanted.iter().filter(|request| request.count > 0).collect();
    requests.sort_by_key(|request| request.kind.is_none());
    for request in requests {
        let mut offers = subtract(free.to_vec(), &picked);
        offers.retain(|offer| offer.gres.serves(request) && offer.gres.count > 0);
        if request.name == SHARD {
            // The fullest GPU that will do, so that others stay whole.
            let single = offers
                .iter()
                .filter(|offer| offer.gres.count >= request.count)
                .min_by_key(|offer| offer.gres.count);
            match single {
                Some(single) => offers = vec![single.clone()],
                None if shards_span_gpus => {}
                None => return None,
            }
        }
        let mut missing = request.count;
        for offer in offers {
            let count = offer.gres.count.min(missing);
            let mut devices: Vec<u32> = offer.devices.iter().collect();
            devices.sort_by_key(|&device| order(device));
            devices.truncate(count as usize);
            if count > 0 {
                let grant =
                    GresGrant { gres: Gres { count, ..offer.gres }, devices: devices.into_iter().collect() };
                join_grant(&mut picked, &grant, u64::saturating_add);
                missing -= count;
            }
        }
        if missing > 0 {
            return None;
        }
    }
    Some(picked)
}

/// What a request comes to on a node that runs `tasks` of its tasks and holds `job_gpus` of its
/// `--gpus`. Where two options speak of one resource, the larger figure holds.
pub(crate) fn wanted(resources: &Resources, tasks: u32, job_gpus: u64) -> Vec<Gres> {
    let times = |factor: u32| {
        move |gres: &Gres| Gres { count: gres.count.saturating_mul(factor.into()), ..gres.clone() }
    };
    let for_tasks = resources.tasks_per_gpu.map(|each| u64::from(tasks.div_ceil(each.max(1))));
    let of_total = match (resources.gpus.as_deref(), for_tasks) {
        (Some(total), _) => Some(Gres { count: for_tasks.unwrap_or(job_gpus), ..total.clone() }),
        (None, count) => count.map(|count| Gres { name: GPU.into(), kind: None, count }),
    };
    let mut all = resources.gres_per_node.clone();
    let per_socket = resources.gres_per_socket.iter().map(times(resources.sockets_per_node.unwrap_or(1)));
    for more in per_socket.chain(resources.gres_per_task.iter().map(times(tasks))).chain(of_total) {
        match all.iter_mut().find(|known| known.serves(&more) || more.serves(known)) {
            Some(known) => {
                (known.count, known.kind) = (known.count.max(more.count), known.kind.take().or(more.kind))
            }
            None => all.push(more),
        }
    }
    all
}

pub(crate) fn gpus_in<'a>(gres: impl IntoIterator<Item = &'a Gres>) -> u64 {
    gres.into_iter().filter(|gres| gres.name == GPU).map(|gres| gres.count).fold(0, u64::saturating_add)
}

/// Fills in the counts that the GPU options imply, and returns how many GPUs are left to deal
/// among the nodes.
pub(crate) fn derive_counts(resources: &mut Resources) -> u64 {
    let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX).max(1);
    let (per_node, per_task) = (gpus_in(&resources.gres_per_node), gpus_in(&resources.gres_per_task));
    if let (None, Some(each), 1..) = (resources.tasks_per_node, resources.tasks_per_gpu, per_node) {
        resources.tasks_per_node = Some(narrow(per_node.saturating_mul(each.into())));
    } else if resources.tasks_per_node.is_none() && per_node > 0 && per_task > 0 {
        resources.tasks_per_node = Some(narrow(per_node / per_task));
    }
    let total = gpus_in(resources.gpus.as_deref());
    if total == 0 {
        return 0;
    }
    if let Some(each) = resources.tasks_per_gpu {
        resources.tasks.get_or_insert(narrow(total.saturating_mul(each.into())));
    } else if let Some(tasks) = total.checked_div(per_task) {
        resources.tasks.get_or_insert(narrow(tasks));
    } else if per_node > 0 {
        resources.nodes.get_or_insert(drover_model::NodeCount::exactly(narrow(total.div_ceil(per_node))));
    } else {
        return total;
    }
    0
}
