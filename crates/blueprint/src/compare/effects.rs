//! What a change of file means for the jobs that are running or waiting.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use drover_model::{ArrayTasks, ClusterConfig, Job, JobView, NodeName, NodeView, PartitionName, Pool};
use drover_slurm::display::node_list;

use super::machines;

/// A sentence for each thing that will happen to work in hand.
pub fn effects(
    old: &ClusterConfig,
    new: &ClusterConfig,
    nodes: &[NodeView],
    jobs: &[JobView],
) -> Vec<String> {
    let mut effects = node_effects(old, new, nodes);
    let kept: HashSet<_> = new.partitions.iter().map(|partition| &partition.name).collect();
    let mut running: BTreeMap<&PartitionName, u64> = BTreeMap::new();
    let mut waiting: BTreeMap<&PartitionName, u64> = BTreeMap::new();
    for JobView { job, wait, .. } in jobs {
        let requested = &job.request.partitions;
        if wait.is_some() {
            if let Some(first) =
                requested.first().filter(|_| !requested.iter().any(|name| kept.contains(name)))
            {
                *waiting.entry(first).or_default() += tasks(job);
            }
        } else if let Some(run) = job.run().filter(|run| !job.has_ended() && !kept.contains(&run.partition)) {
            *running.entry(&run.partition).or_default() += 1;
        }
    }
    for name in old.partitions.iter().map(|partition| &partition.name) {
        if let Some(count) = running.get(name) {
            effects
                .push(format!("Partition {name} has {} running, which will finish.", jobs_counted(*count)));
        }
        if let Some(count) = waiting.get(name) {
            effects.push(format!(
                "Partition {name} has {} waiting, which will stay queued until moved \
                 (`scontrol update JobId=ID Partition=NAME`) or cancelled.",
                jobs_counted(*count)
            ));
        }
    }
    effects
}

fn node_effects(old: &ClusterConfig, new: &ClusterConfig, nodes: &[NodeView]) -> Vec<String> {
    let static_names = new.nodes.iter().map(|node| node.name.clone());
    let kept: HashSet<NodeName> = static_names.chain(new.pools.iter().flat_map(Pool::node_names)).collect();
    let is_outdated = |view: &NodeView| {
        let (Some(pool), Some(instance)) = (&view.node.pool, view.node.power.instance()) else {
            return false;
        };
        let machine = &instance.machine;
        let described =
            |config| machines(config).and_then(|machines| machines.get(machine)).map(|it| &it.advertised);
        new.pool(pool).is_none_or(|pool| !pool.machines.contains(machine)) || described(old) != described(new)
    };
    let (removed, staying): (Vec<_>, Vec<_>) = nodes.iter().partition(|view| !kept.contains(&view.node.name));
    let replaced = staying.into_iter().filter(|view| is_outdated(view)).collect();

    let mut effects = Vec::new();
    for (views, fate) in [(removed, "removed"), (replaced, "replaced")] {
        let (busy, idle): (Vec<_>, Vec<_>) = views.into_iter().partition(|view| !view.jobs.is_empty());
        let names = |views: &[&NodeView]| node_list(views.iter().map(|view| &view.node.name));
        let jobs: BTreeSet<_> = busy.iter().flat_map(|view| &view.jobs).collect();
        if !busy.is_empty() {
            let jobs = jobs_counted(jobs.len() as u64);
            effects
                .push(format!("{} will take no new job, finish {jobs}, and then be {fate}.", names(&busy)));
        }
        let up: Vec<_> = idle.into_iter().filter(|view| view.node.power.instance().is_some()).collect();
        if !up.is_empty() {
            effects.push(format!("{}, up with no job, will be stopped now.", names(&up)));
        }
    }
    effects
}

fn tasks(job: &Job) -> u64 {
    match job.array.as_ref().map(|array| &array.tasks) {
        Some(ArrayTasks::Many(indexes)) => indexes.len().into(),
        _ => 1,
    }
}

fn jobs_counted(count: u64) -> String {
    if count == 1 { "1 job".into() } else { format!("{count} jobs") }
}
