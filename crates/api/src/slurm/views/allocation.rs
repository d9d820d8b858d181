//! `job_resources`: the cores and memory that a job holds on each node.

use std::collections::{BTreeMap, HashMap};

use drover_model::{AllocationUnit, IndexSet, JobView, MiB, Run, Share, Topology};
use drover_slurm::display;
use serde_json::{Value, json};

use super::jobs::Site;
use crate::Dialect;
use crate::shape::{Data, Fields, Number, Record, Schemas, Shape};

#[rustfmt::skip]
pub(super) const SELECT_TYPES: [&str; 10] = [
    "CPU", "SOCKET", "CORE", "BOARD", "MEMORY", "ONE_TASK_PER_CORE", "PACK_NODES", "CORE_DEFAULT_DIST_BLOCK", "LLN",
    "LINEAR",
];

pub(super) struct Allocation<'a> {
    pub view: &'a JobView,
    pub run: &'a Run,
    pub site: &'a Site,
}

impl Allocation<'_> {
    fn unit(&self) -> AllocationUnit {
        self.site.cluster.config.settings.allocation_unit
    }

    fn parts(&self) -> Vec<Part<'_>> {
        // As in Slurm, the batch script counts as using nothing.
        let steps = self.view.steps.iter().filter(|step| step.launcher.is_some());
        let mut used = HashMap::<_, (IndexSet, MiB)>::new();
        for share in steps.flat_map(|step| &step.shares).filter(|share| !share.done) {
            let (cpus, memory) = used.entry(&share.node).or_default();
            cpus.insert_all(&share.cpus);
            *memory = *memory + share.memory;
        }
        let parts = self.run.shares.iter().zip(0..).map(|(share, index)| {
            let (cpus, memory) = used.remove(&share.node).unwrap_or_default();
            let needed = share.cpus.last().map_or(1, |last| last.saturating_add(1));
            // Since the job ended, its node may have gone or come back smaller.
            let known = self.view.topologies.get(index as usize).copied().flatten();
            let topology = known.filter(|it| it.cpus() >= needed).unwrap_or(Topology::flat(needed));
            Part { index, share, topology, used_cpus: cpus.len(), used_memory: memory.0.min(share.memory.0) }
        });
        parts.collect()
    }
}

impl Record for Allocation<'_> {
    const NAME: &'static str = "job_res";

    fn fields(f: &mut Fields<Self>) {
        f.flags("select_type", "The unit that the cluster allocates in", &SELECT_TYPES, |it| {
            match it.unit() {
                AllocationUnit::Cpu => ["CPU"],
                AllocationUnit::Core => ["CORE"],
                AllocationUnit::Socket => ["SOCKET"],
                AllocationUnit::Node => ["LINEAR"],
            }
        });
        f.put("nodes/count", "How many nodes", |it| it.run.shares.len() as u32);
        f.flags(
            "nodes/select_type",
            "RESERVED if no other job may use them",
            &["AVAILABLE", "ONE_ROW", "RESERVED"],
            |it| [if it.run.exclusive { "RESERVED" } else { "ONE_ROW" }],
        );
        f.put("nodes/list", "Their names", |it| display::node_list(it.run.node_names()));
        f.put("nodes/whole", "Whether it has all of each", |it| it.run.exclusive);
        f.put("nodes/allocation", "Its part of each", Self::parts);
        f.put("cpus", "How many CPUs in all", |it| it.run.cpus());
        f.put("threads_per_core", "The threads that it uses of a core", |it| {
            Number::or_unset(it.view.job.request.resources.threads_per_core)
        });
        f.misnamed(&["nodes/count", "nodes/select_type", "nodes/list", "nodes/whole", "nodes/allocation"]);
    }
}

struct Part<'a> {
    index: u32,
    share: &'a Share,
    topology: Topology,
    used_cpus: u32,
    used_memory: u64,
}

impl Part<'_> {
    /// The cores that it holds in each socket.
    fn held(&self) -> BTreeMap<u32, IndexSet> {
        let (cores, threads) = (self.topology.cores_per_socket.max(1), self.topology.threads_per_core.max(1));
        let mut sockets = BTreeMap::<_, IndexSet>::new();
        for core in self.share.cpus.iter().map(|cpu| cpu / threads) {
            sockets.entry(core / cores).or_default().insert(core % cores);
        }
        sockets
    }
}

impl Record for Part<'_> {
    const NAME: &'static str = "job_res_node";

    fn fields(f: &mut Fields<Self>) {
        f.put("index", "Its place among the job's nodes", |it| it.index);
        f.put("name", "The node", |it| it.share.node.as_str());
        f.put("cpus/count", "The job's CPUs there", |it| it.share.usable_cpus());
        f.put("cpus/used", "Those that its steps hold", |it| it.used_cpus);
        f.put("memory/used", "The MiB that its steps hold", |it| it.used_memory);
        f.put("memory/allocated", "The job's MiB there", |it| it.share.memory.0);
        f.put("sockets", "All the node's sockets", |it| {
            let (mut held, cores) = (it.held(), it.topology.cores_per_socket);
            let socket = |index| Socket { index, cores, held: held.remove(&index).unwrap_or_default() };
            Vec::from_iter((0..it.topology.sockets).map(socket))
        });
        f.misnamed(&["cpus/count", "cpus/used", "memory/used", "memory/allocated"]);
    }
}

struct Socket {
    index: u32,
    cores: u32,
    held: IndexSet,
}

impl Record for Socket {
    const NAME: &'static str = "job_res_socket";

    fn fields(f: &mut Fields<Self>) {
        f.put("index", "Its place in the node", |it| it.index);
        f.put("cores", "All its cores", |it| {
            Vec::from_iter((0..it.cores).map(|index| Core { index, is_held: it.held.contains(index) }))
        });
    }
}

struct Core {
    index: u32,
    is_held: bool,
}

impl Record for Core {
    const NAME: &'static str = "job_res_core";

    fn fields(f: &mut Fields<Self>) {
        f.put("index", "Its place in the socket", |it| it.index);
        f.flags(
            "status",
            "Whether the job has it",
            &["INVALID", "UNALLOCATED", "ALLOCATED", "IN_USE"],
            |it| [if it.is_held { "ALLOCATED" } else { "UNALLOCATED" }],
        );
    }
}

/// The same in v0.0.40, where a job that has not started has an empty object.
pub(super) struct OldAllocation<'a>(pub Option<Allocation<'a>>);

impl Shape for OldAllocation<'_> {
    fn schema(schemas: &mut Schemas) -> Value {
        OldTotals::schema(schemas)
    }

    fn data(&self, dialect: Dialect) -> Data {
        self.0.as_ref().map_or(Data::Object(Vec::new()), |allocation| OldTotals(allocation).data(dialect))
    }
}

struct OldTotals<'a>(&'a Allocation<'a>);

impl Record for OldTotals<'_> {
    const NAME: &'static str = "job_res";

    fn fields(f: &mut Fields<Self>) {
        let cpus_if = |it: &Self, by_cpu| {
            if (it.0.unit() == AllocationUnit::Cpu) == by_cpu { it.0.run.cpus() } else { 0 }
        };
        f.put("nodes", "Its nodes", |it| display::node_list(it.0.run.node_names()));
        f.put("allocated_cores", "Its CPUs, if the cluster allocates whole cores", |it| cpus_if(it, false));
        f.put("allocated_cpus", "Its CPUs, if the cluster allocates them singly", |it| cpus_if(it, true));
        f.put("allocated_hosts", "How many nodes", |it| it.0.run.shares.len() as u32);
        f.put("allocated_nodes", "Its part of each", |it| {
            Vec::from_iter(it.0.parts().into_iter().map(OldPart))
        });
    }
}

struct OldPart<'a>(Part<'a>);

impl Record for OldPart<'_> {
    const NAME: &'static str = "job_res_node";

    fn fields(f: &mut Fields<Self>) {
        f.put("sockets", "The job's cores, by the numbers of their sockets", |it| CoreMap(it.0.held()));
        f.put("nodename", "The node", |it| it.0.share.node.as_str());
        f.put("cpus_used", "The CPUs that its steps hold", |it| it.0.used_cpus);
        f.put("memory_used", "The MiB that its steps hold", |it| it.0.used_memory);
        f.put("memory_allocated", "The job's MiB there", |it| it.0.share.memory.0);
    }
}

struct CoreMap(BTreeMap<u32, IndexSet>);

impl Shape for CoreMap {
    fn schema(_: &mut Schemas) -> Value {
        let cores = json!({ "type": "object", "additionalProperties": { "type": "string" } });
        json!({ "type": "object", "additionalProperties": { "type": "object", "properties": { "cores": cores } } })
    }

    fn data(&self, _: Dialect) -> Data {
        let socket = |(index, cores): (&u32, &IndexSet)| {
            let cores = cores.iter().map(|core| (core.to_string(), Data::word("allocated")));
            (index.to_string(), Data::Object(vec![("cores", Data::Map(cores.collect()))]))
        };
        Data::Map(self.0.iter().map(socket).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Version;

    #[test]
    fn threads_are_gathered_into_cores_and_sockets() {
        let cpus = [2, 3, 4].into_iter().collect();
        let share = Share {
            node: "n1".into(),
            tasks: 1,
            cpus,
            idle_cpus: 0,
            memory: MiB(1),
            gres: Vec::new(),
            price: None,
        };
        let topology = Topology { sockets: 2, cores_per_socket: 2, threads_per_core: 2 };
        let part = Part { index: 0, share: &share, topology, used_cpus: 0, used_memory: 0 };
        assert_eq!(
            serde_json::to_string(&CoreMap(part.held()).data(Version::V40.into())).unwrap(),
            r#"{"0":{"cores":{"1":"allocated"}},"1":{"cores":{"0":"allocated"}}}"#
        );
    }
}
