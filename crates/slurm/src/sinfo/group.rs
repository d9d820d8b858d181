//! One line of `sinfo`: some nodes, seen through a partition.

use std::borrow::Cow;
use std::collections::HashMap;

use drover_model::{
    ClusterView, Hardware, Node, NodeLoad, NodeName, NodeView, Note, Partition, Uid, hostlist,
};

use super::Viewer;
use crate::display::{self, BaseState, Clock, NodeFlag, NodeState};
use crate::listing::Cell;

/// What every line may draw on.
pub(super) struct Context<'a> {
    cluster: &'a ClusterView,
    clock: &'a Clock,
    host_names: HashMap<&'a NodeName, &'a str>,
    /// Those who took a node out of service. Looking one up may ask a server, so it is done once.
    authors: HashMap<Uid, String>,
}

impl<'a> Context<'a> {
    pub fn new(cluster: &'a ClusterView, nodes: &[NodeView], viewer: &Viewer<'a>) -> Self {
        let declared = cluster.config.nodes.iter();
        let host_names = declared.filter_map(|node| Some((&node.name, node.host_name.as_deref()?))).collect();
        let mut authors = HashMap::new();
        for note in nodes.iter().filter_map(display::node_note) {
            authors
                .entry(note.by.unwrap_or(cluster.controller_user))
                .or_insert_with_key(|uid| (viewer.user_name)(*uid));
        }
        Self { cluster, clock: viewer.clock, host_names, authors }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub view: &'a NodeView,
    pub state: NodeState,
}

impl<'a> Member<'a> {
    pub fn new(view: &'a NodeView) -> Self {
        Self { view, state: NodeState::of(view) }
    }

    pub fn name(&self) -> &'a str {
        self.view.node.name.as_str()
    }

    pub fn is_out_of_service(&self) -> bool {
        self.state.base == BaseState::Down || self.state.has(NodeFlag::Drain)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub context: &'a Context<'a>,
    /// If no column tells partitions apart, the first that had such a node.
    pub partition: &'a Partition,
    /// Partition by partition, in the order of their names. Empty for a partition that has no node to show.
    pub members: &'a [Member<'a>],
}

impl<'a> Group<'a> {
    pub fn marked_partition(self) -> String {
        format!("{}{}", self.partition.name, if self.partition.is_default { "*" } else { "" })
    }

    pub fn partition_position(self) -> usize {
        let partitions = &self.context.cluster.config.partitions;
        partitions.iter().take_while(|partition| partition.name != self.partition.name).count()
    }

    pub fn preempt_mode(self) -> Cell<'a> {
        let general = &self.context.cluster.config.settings.preemption;
        Cell::text(crate::conf::preemption::show_partition_mode(self.partition, general))
    }

    pub fn job_size(self) -> Cell<'a> {
        let min = self.partition.min_nodes.max(1);
        let text = match self.partition.max_nodes {
            None => format!("{min}-infinite"),
            Some(max) if max == min => min.to_string(),
            Some(max) => format!("{min}-{max}"),
        };
        Cell::ranked(self.partition.max_nodes.unwrap_or(u32::MAX), text)
    }

    /// The first node, which stands for the rest in every column that tells nodes apart.
    pub fn sample(self) -> Option<&'a NodeView> {
        self.members.first().map(|member| member.view)
    }

    pub fn listed(self, text: fn(&NodeView) -> String) -> Cell<'a> {
        Cell::text_or(self.sample().map(text).unwrap_or_default(), "(null)")
    }

    pub fn names(self) -> Cell<'a> {
        let mut names: Vec<_> = self.members.iter().map(Member::name).collect();
        names.sort_by(|a, b| hostlist::natural_order(a, b));
        Cell::Hosts(hostlist::compress(&names))
    }

    pub fn host_name(self) -> &'a str {
        let declared = |name| self.context.host_names.get(name).copied();
        self.sample().map_or("", |view| match view.node.remarks.host_name.as_str() {
            "" => declared(&view.node.name).unwrap_or(view.node.name.as_str()),
            given => given,
        })
    }

    pub fn address(self) -> &'a str {
        self.sample().and_then(|view| view.node.shown_address()).unwrap_or(self.host_name())
    }

    pub fn state(self, spelling: fn(NodeState) -> String) -> Cell<'a> {
        let first = self.members.first();
        first.map_or(Cell::ranked(-1, "n/a"), |member| {
            Cell::ranked(member.state.rank(), spelling(member.state))
        })
    }

    /// The least among the nodes, and the same as text, with `+` if some node has more.
    fn least_and_text(self, amount: impl Fn(&Node) -> u64) -> (u64, String) {
        let amounts = self.members.iter().map(|member| amount(&member.view.node));
        let least = amounts.clone().min().unwrap_or(0);
        (least, format!("{least}{}", if amounts.max() > Some(least) { "+" } else { "" }))
    }

    pub fn least(self, amount: impl Fn(&Node) -> u64) -> Cell<'a> {
        let (least, text) = self.least_and_text(amount);
        Cell::ranked(least, text)
    }

    /// From the lowest to the highest. A node that has not reported ranks highest, as `N/A`.
    pub fn span(self, amount: fn(NodeLoad) -> u64, text: fn(u64) -> String) -> Cell<'a> {
        const UNKNOWN: u64 = u32::MAX as u64;
        let amounts = self.members.iter().map(|member| member.view.load.map_or(UNKNOWN, amount));
        let (low, high) = (amounts.clone().min().unwrap_or(UNKNOWN), amounts.max().unwrap_or(UNKNOWN));
        let text = |amount| if amount == UNKNOWN { "N/A".to_owned() } else { text(amount) };
        Cell::ranked(low, if low == high { text(low) } else { format!("{}-{}", text(low), text(high)) })
    }

    pub fn sockets_cores_threads(self) -> Cell<'a> {
        let part = |count: fn(&Hardware) -> u32| self.least_and_text(|node| count(&node.hardware).into());
        let parts = [
            part(|hardware| hardware.topology.sockets),
            part(|hardware| hardware.topology.cores_per_socket),
            part(|hardware| hardware.topology.threads_per_core),
        ];
        let rank = parts.iter().fold(0, |rank, (least, _)| rank << 16 | least);
        Cell::ranked(rank, parts.map(|(_, text)| text).join(":"))
    }

    /// Allocated, idle, other and total.
    pub fn node_counts(self) -> [u64; 4] {
        let mut counts = [0, 0, 0, self.members.len() as u64];
        for member in self.members {
            let kind = match member.state.base {
                BaseState::Down | BaseState::Unknown => 2,
                _ if member.state.is_busy() => 0,
                _ if member.is_out_of_service() => 2,
                _ => 1,
            };
            counts[kind] += 1;
        }
        counts
    }

    /// Allocated, idle, other and total.
    pub fn cpu_counts(self) -> [u64; 4] {
        let mut counts = [0; 4];
        for member in self.members {
            let (used, total) = (member.view.used_cpus, member.view.node.hardware.cpus());
            counts[0] += u64::from(used);
            counts[if member.is_out_of_service() { 2 } else { 1 }] += u64::from(total.saturating_sub(used));
            counts[3] += u64::from(total);
        }
        counts
    }

    fn note(self) -> Option<Cow<'a, Note>> {
        self.sample().and_then(display::node_note)
    }

    pub fn reason(self) -> Cell<'a> {
        Cell::text_or(self.note().map(|note| note.reason.clone()).unwrap_or_default(), "none")
    }

    pub fn reason_time(self) -> Cell<'a> {
        let at = self.note().map(|note| note.at).filter(|at| at.0 != 0);
        Cell::ranked(at.unwrap_or_default().seconds(), self.context.clock.timestamp_or(at, "Unknown"))
    }

    pub fn reason_author(self, spelling: fn(&str, Uid) -> String) -> Cell<'a> {
        if self.members.is_empty() {
            return Cell::text(spelling("root", Uid::ROOT));
        }
        let uid = self.note().map(|note| note.by.unwrap_or(self.context.cluster.controller_user));
        let author = uid.and_then(|uid| Some(spelling(self.context.authors.get(&uid)?, uid)));
        Cell::text_or(author.unwrap_or_default(), "Unknown")
    }
}
