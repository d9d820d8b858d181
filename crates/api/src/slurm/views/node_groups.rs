//! The lines of `sinfo`: nodes that look alike, with their partition.

use std::collections::HashMap;
use std::rc::Rc;

use drover_model::{ClusterView, Node, NodeView};
use drover_slurm::display;
use drover_slurm::sinfo::Line;

use super::nodes::{Authors, Reason, state_words};
use super::partitions::PartitionInfo;
use super::wording::ZERO;
use crate::Version;
use crate::shape::{Fields, Number, Record, Rows};
use crate::states::NODE_STATES;

#[derive(Default)]
pub struct NodeGroups(Rows<Group>);

struct Group {
    line: Line,
    partition: Rc<PartitionInfo>,
    reason: Reason,
}

/// `nodes` are all the cluster's.
pub fn list(cluster: &ClusterView, nodes: &[NodeView], lines: Vec<Line>) -> NodeGroups {
    let (mut partitions, mut authors) = (HashMap::new(), Authors::new(cluster));
    let group = |line: Line| {
        let partition = partitions.entry(line.partition.clone()).or_insert_with_key(|name| {
            Some(Rc::new(PartitionInfo::new(cluster.config.partition(name)?, cluster, nodes)))
        });
        // Slurm takes the lack of a user for uid 0.
        let nobody = || Reason { author: "root".into(), ..Reason::default() };
        let reason = line.nodes.first().map_or_else(nobody, |view| authors.reason(view));
        Some(Group { partition: partition.clone()?, reason, line })
    };
    NodeGroups(lines.into_iter().filter_map(group).collect())
}

impl Record for NodeGroups {
    const NAME: &'static str = "openapi_sinfo_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("sinfo", "An entry for each line of the table", |it| it.0.clone());
    }
}

impl Group {
    /// It stands for the rest.
    fn first(&self) -> Option<&NodeView> {
        self.line.nodes.first()
    }

    fn text(&self, text: fn(&NodeView) -> String) -> String {
        self.first().map(text).unwrap_or_default()
    }

    fn free_memory(&self, pick: fn(u64, u64) -> u64) -> Number<u64> {
        let known = self.line.nodes.iter().filter_map(|view| Some(view.load?.free_memory.0)).reduce(pick);
        self.first().map_or(Number::Set(0), |_| Number::or_unset(known))
    }
}

fn range(f: &mut Fields<Group>, [least, most]: [&'static str; 2], amount: impl Fn(&NodeView) -> u64) {
    f.put(least, "The least among the nodes", |it| it.line.nodes.iter().map(&amount).min().unwrap_or(0));
    f.put(most, "The most among them", |it| it.line.nodes.iter().map(&amount).max().unwrap_or(0));
}

fn of_node(amount: fn(&Node) -> u32) -> impl Fn(&NodeView) -> u64 {
    move |view| amount(&view.node).into()
}

impl Record for Group {
    const NAME: &'static str = "sinfo_data";

    fn fields(f: &mut Fields<Self>) {
        f.unused("port", 0);
        f.flags("node/state", "The first node's state", &NODE_STATES, |it| {
            it.first().map_or(vec!["UNKNOWN"], state_words)
        });
        for (index, path) in
            ["nodes/allocated", "nodes/idle", "nodes/other", "nodes/total"].into_iter().enumerate()
        {
            f.put(path, "How many nodes", |it| it.line.node_counts[index]);
        }
        f.put("nodes/hostnames", "If the format has them", |it| it.line.host_name.as_slice());
        f.put("nodes/addresses", "If the format has them", |it| it.line.address.as_slice());
        f.put("nodes/nodes", "Their names", |it| {
            Vec::from_iter(it.line.nodes.iter().map(|view| view.node.name.as_str()))
        });
        for (index, path) in
            ["cpus/allocated", "cpus/idle", "cpus/other", "cpus/total"].into_iter().enumerate()
        {
            f.put(path, "How many CPUs", |it| it.line.cpu_counts[index]);
        }
        range(f, ["cpus/minimum", "cpus/maximum"], of_node(|node| node.hardware.cpus()));
        range(f, ["cpus/load/minimum", "cpus/load/maximum"], |view| {
            view.load.map_or(0, |load| load.hundredths.into())
        });
        f.put("cpus/per_node/max", "The most that the partition may use of a node", |it| {
            it.first().map_or(ZERO, |_| Number::or_infinite(it.partition.partition.max_cpus_per_node))
        });
        range(f, ["sockets/minimum", "sockets/maximum"], of_node(|node| node.hardware.topology.sockets));
        range(f, ["cores/minimum", "cores/maximum"], of_node(|node| node.hardware.topology.cores_per_socket));
        range(
            f,
            ["threads/minimum", "threads/maximum"],
            of_node(|node| node.hardware.topology.threads_per_core),
        );
        range(f, ["disk/minimum", "disk/maximum"], |view| view.node.hardware.tmp_disk.0);
        range(f, ["memory/minimum", "memory/maximum"], |view| view.node.hardware.memory.0);
        f.put("memory/free/minimum", "The least MiB that a kernel has free", |it| it.free_memory(u64::min));
        f.put("memory/free/maximum", "The most", |it| it.free_memory(u64::max));
        f.put("memory/allocated", "The MiB that jobs hold of the last node, as in Slurm", |it| {
            it.line.nodes.last().map_or(0, |view| view.used_memory.0)
        });
        range(f, ["weight/minimum", "weight/maximum"], of_node(|node| node.weight));
        f.text("features/total", "Those that they can have", |it| {
            it.text(|view| view.node.available_features().join(","))
        });
        f.text("features/active", "Those that they have now", |it| {
            it.text(|view| view.node.features.join(","))
        });
        f.text("gres/total", "The generic resources of each", |it| {
            it.text(|view| display::gres(&view.node.hardware.gres))
        });
        f.text("gres/used", "Those that jobs hold", |it| it.text(display::used_gres));
        f.no_text("cluster");
        f.text("comment", "An administrator's note", |it| it.text(|view| view.node.remarks.comment.clone()));
        f.text("extra", "Data that jobs may set conditions on", |it| {
            it.text(|view| view.node.remarks.extra.clone())
        });
        f.text("reason/description", "Why they are out of service", |it| &it.reason.text);
        f.put("reason/time", "Since when", |it| it.reason.at);
        f.text("reason/user", "Who said so", |it| &it.reason.author);
        f.maybe("reservation", "The one that has them now", |it| {
            Some(it.first()?.reservation.as_ref()?.name.as_str())
        });
        if f.version() >= Version::V42 {
            f.no_text("resource_spec/cpus");
            f.put("resource_spec/memory", "MiB that are kept for the system", |it| {
                it.first().map_or(0, |view| view.node.system.memory.0)
            });
        }
        f.put("partition", "Their partition", |it| &*it.partition);
    }
}
