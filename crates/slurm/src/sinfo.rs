//! `sinfo`: partitions and their nodes, with a line for each group of nodes that look alike.

mod fields;
mod group;
mod options;
mod states;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use drover_model::{ClusterView, NodeView, Partition, Reservation, Uid, hostlist};
pub use fields::FIELDS;
use fields::Value;
use group::{Context, Group, Member};
pub use options::{Action, OPTIONS, VARIABLES};
use states::StateFilter;

use crate::Failure;
use crate::display::{Clock, NodeFlag};
use crate::listing::{Cell, Field, Frame, Layout, Sink, sort_by_cell};

const COMMAND: &str = "sinfo";

/// A listing that a command line asked for.
#[derive(Debug)]
pub struct Sinfo {
    pub frame: Frame,
    layout: Layout<Value>,
    /// The format is one of the built-in ones, whose name columns grow to fit.
    fits_names: bool,
    /// Last key first, each with the sign before it.
    sort: Vec<(char, char)>,
    partitions: Option<Vec<String>>,
    nodes: Option<HashSet<String>>,
    states: Option<StateFilter>,
    show_hidden: bool,
    show_future: bool,
    only_dead: bool,
    only_responding: bool,
    only_out_of_service: bool,
    each_node: bool,
    exact: bool,
    /// They are listed by `write_reservations`, in place of nodes.
    pub reservations: bool,
}

/// Who runs the command, and how they see times and users.
pub struct Viewer<'a> {
    pub uid: Uid,
    pub clock: &'a Clock,
    pub user_name: &'a dyn Fn(Uid) -> String,
}

/// Some nodes that look alike, seen through a partition.
pub struct Line {
    pub partition: drover_model::PartitionName,
    pub nodes: Vec<NodeView>,
    /// Here and in `cpu_counts`: allocated, idle, other and total.
    pub node_counts: [u64; 4],
    pub cpu_counts: [u64; 4],
    /// This and `address` are there only if the format has them, and then the nodes share them.
    pub host_name: Option<String>,
    pub address: Option<String>,
}

impl Sinfo {
    pub fn write_reservations(
        &self,
        cluster: &str,
        all: &[Reservation],
        clock: &Clock,
        sink: Sink,
    ) -> Result<(), Failure> {
        sink(&self.frame.heading(clock, cluster))?;
        sink(&crate::scontrol::show::reservation_table(all, !self.frame.no_header, clock))
    }

    pub fn write(
        &mut self,
        cluster: &ClusterView,
        nodes: &[NodeView],
        viewer: &Viewer,
        sink: Sink,
    ) -> Result<(), Failure> {
        sink(&self.frame.heading(viewer.clock, &cluster.config.name))?;
        let context = Context::new(cluster, nodes, viewer);
        let groups = self.groups(cluster, nodes, viewer.uid, &context);
        let rows = self.sorted(&groups, &context);
        if self.fits_names {
            let widest = |length: fn(&Group) -> usize| rows.iter().map(length).max().unwrap_or(0);
            self.layout.widen("Partition", widest(|row| row.marked_partition().len()));
            self.layout
                .widen("NodeList", widest(|row| row.members.first().map_or(0, |first| first.name().len())));
        }
        if self.frame.verbose {
            sink(&format!("records={}\n", rows.len()))?;
        }
        self.layout.write_table(!self.frame.no_header, &rows, |value, row| (value.cell)(row), sink)
    }

    /// The same lines as `write` prints, for `--json` and `--yaml`.
    pub fn lines(&self, cluster: &ClusterView, nodes: &[NodeView], viewer: &Viewer) -> Vec<Line> {
        let context = Context::new(cluster, nodes, viewer);
        let groups = self.groups(cluster, nodes, viewer.uid, &context);
        let if_shown = |field, text: &str| {
            (self.layout.shows_any(&[field]) && !text.is_empty()).then(|| text.to_owned())
        };
        let line = |row: Group| Line {
            partition: row.partition.name.clone(),
            nodes: row.members.iter().map(|member| member.view.clone()).collect(),
            node_counts: row.node_counts(),
            cpu_counts: row.cpu_counts(),
            host_name: if_shown("NodeHost", row.host_name()),
            address: if_shown("NodeAddr", row.address()),
        };
        self.sorted(&groups, &context).into_iter().map(line).collect()
    }

    fn admits(&self, member: &Member) -> bool {
        let dead = member.state.has(NodeFlag::NotResponding);
        self.nodes.as_ref().is_none_or(|names| names.contains(member.name()))
            && self.states.as_ref().is_none_or(|states| states.admits(member.state))
            && (self.show_future || !member.view.node.marks.is_future)
            && (dead || !self.only_dead)
            && (!dead || !self.only_responding)
            && (member.is_out_of_service() || !self.only_out_of_service)
    }

    /// Nodes share a line if every column that tells nodes apart has the same value for them.
    fn groups<'a>(
        &self,
        cluster: &'a ClusterView,
        nodes: &'a [NodeView],
        viewer: Uid,
        context: &Context,
    ) -> Vec<(&'a Partition, Vec<Member<'a>>)> {
        let mut members: Vec<_> =
            nodes.iter().map(Member::new).filter(|member| self.admits(member)).collect();
        members.sort_by(|a, b| hostlist::natural_order(a.name(), b.name()));
        let sees_hidden = self.show_hidden || [Uid::ROOT, cluster.controller_user].contains(&viewer);
        let partitions = cluster.config.partitions.iter().filter(|partition| match &self.partitions {
            Some(names) => names.iter().any(|name| name == partition.name.as_str()),
            None => sees_hidden || !cluster.hides(partition),
        });
        // Structured output always has the GRES in use, and Slurm tells nodes apart by them there.
        let used_gres =
            FIELDS.iter().find(|field| self.frame.structured.is_some() && field.name == "GresUsed");
        let size = Field::with_letter(FIELDS, 'c').filter(|_| self.layout.shows_any(&["CPUsState"]));
        let telling: Vec<_> = self
            .layout
            .fields()
            .chain(size)
            .chain(used_gres)
            .filter(|field| field.value.splits(self.exact))
            .collect();
        let lists_empty_partitions =
            !self.each_node && self.layout.shows_any(&["Partition", "PartitionName"]);
        let mut groups: Vec<(_, Vec<Member>)> = Vec::new();
        let mut lines = HashMap::new();
        for partition in partitions {
            let mut inside =
                members.iter().filter(|member| member.view.partitions.contains(&partition.name)).peekable();
            if inside.peek().is_none() && lists_empty_partitions {
                groups.push((partition, Vec::new()));
            }
            for member in inside {
                let mut line = groups.len();
                if !self.each_node {
                    let alone = Group { context, partition, members: std::slice::from_ref(member) };
                    let mut key = String::new();
                    for field in &telling {
                        (field.value.cell)(alone).write(&mut key);
                        key.push('\0');
                    }
                    line = *lines.entry(key).or_insert(line);
                }
                match groups.get_mut(line) {
                    Some((_, members)) => members.push(*member),
                    None => groups.push((partition, vec![*member])),
                }
            }
        }
        // A line that spans partitions has met a node once for each of them.
        for (_, members) in &mut groups {
            let mut met = HashSet::new();
            members.retain(|member| met.insert(member.name()));
        }
        groups
    }

    fn sorted<'a>(&self, groups: &'a [(&Partition, Vec<Member>)], context: &'a Context) -> Vec<Group<'a>> {
        let mut rows =
            Vec::from_iter(groups.iter().map(|(partition, members)| Group { context, partition, members }));
        self.sort(&mut rows);
        rows
    }

    fn sort(&self, rows: &mut [Group]) {
        for &(letter, sign) in &self.sort {
            match (letter, Field::with_letter(FIELDS, letter)) {
                ('P', _) if sign == '#' => {
                    sort_by_cell(rows, false, |row| Cell::number(row.partition_position()))
                }
                ('P', _) => sort_by_cell(rows, sign == '-', |row| Cell::text(row.partition.name.as_str())),
                (_, Some(field)) => sort_by_cell(rows, sign == '-', |row| (field.value.cell)(row)),
                (_, None) => {}
            }
        }
    }
}
