//! What a job would take: the least that its demand allows, or what it is really granted.

use drover_model::{Gres, MemoryRequest, NodeName, PartitionName, Share, TimeLimit, Tres, TresCounts};

use crate::{Cluster, Demand, Grant};

pub(super) struct Asked {
    pub tres: TresCounts,
    /// Known once it is placed.
    pub nodes: Option<Vec<NodeName>>,
    pub time_limit: TimeLimit,
    /// It can use no node that has a job.
    pub exclusive: bool,
}

impl Asked {
    /// No placement on so many nodes gives less.
    pub fn at_least(cluster: &Cluster, demand: &Demand, nodes: u32) -> Self {
        let (asked, nodes) = (&demand.resources, u64::from(nodes));
        let on_each = |count: Option<u32>| nodes * u64::from(count.unwrap_or(1));
        let tasks = asked.tasks.map_or(on_each(asked.tasks_per_node), u64::from);
        let mut tres = TresCounts::held([], &asked.licenses);
        let lists = [
            (asked.gres_per_node.as_slice(), nodes),
            (&asked.gres_per_socket, on_each(asked.sockets_per_node)),
            (&asked.gres_per_task, tasks),
            (asked.gpus.as_deref().map_or(&[][..], std::slice::from_ref), 1),
        ];
        for (list, times) in lists {
            // One device may serve two ways of asking, so the ways do not add up.
            let mut counts = TresCounts::default();
            list.iter().for_each(|it| {
                counts.add_gres(&Gres { count: it.count.saturating_mul(times), ..it.clone() })
            });
            for (kind, count) in counts.0 {
                tres.add(kind.clone(), count.saturating_sub(tres.of(&kind)));
            }
        }
        let gpus = tres.of(&Tres::Gres { name: drover_model::GPU.into(), kind: None });
        let cpus = (if asked.overcommit { nodes } else { tasks })
            .saturating_mul(demand.cpus_per_task().into())
            .max(on_each(asked.min_cpus_per_node))
            .max(gpus.saturating_mul(asked.cpus_per_gpu.unwrap_or(0).into()));
        let memory = match asked.memory {
            Some(MemoryRequest::PerNode(each)) => each.times(nodes).0,
            Some(MemoryRequest::PerCpu(each)) => each.times(cpus).0,
            Some(MemoryRequest::PerGpu(each)) => each.times(gpus).0,
            None => 0,
        };
        tres.add(Tres::Cpu, cpus);
        tres.add(Tres::Memory, memory);
        tres.add(Tres::Node, nodes);
        cluster.add_billing(&mut tres, &demand.partition);
        Self { tres, nodes: None, time_limit: demand.time_limit, exclusive: demand.exclusive }
    }

    /// For the part of a demand that these grants are for.
    pub fn granted(cluster: &Cluster, demand: &Demand, grants: &[Grant]) -> Self {
        let shares = || grants.iter().map(|grant| &grant.share);
        let mut tres = TresCounts::held(shares(), &demand.resources.licenses);
        cluster.add_billing(&mut tres, &demand.partition);
        let nodes = Some(shares().map(|Share { node, .. }| node.clone()).collect());
        Self { tres, nodes, time_limit: demand.time_limit, exclusive: demand.exclusive }
    }
}

impl Cluster {
    /// By the partition's weights, and without any, one for each CPU.
    pub(super) fn add_billing(&self, tres: &mut TresCounts, partition: &PartitionName) {
        let weights = self.config.partition(partition).map(|it| &it.billing_weights);
        let billing = weights.and_then(|it| it.billing(tres, &self.config.settings.priority));
        tres.add(Tres::Billing, billing.map_or(tres.of(&Tres::Cpu), |billing| billing as u64));
    }
}
