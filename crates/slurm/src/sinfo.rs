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
        let mut members: Vec<_> =
            nodes.iter().map(Member::new).filter(|member| self.admits(member)).collect();
        members.sort_by(|a, b| hostlist::natural_order(a.name(), b.name()));
        let sees_hidden = self.show_hidden || [Uid::ROOT, cluster.controller_user].contains(&viewer.uid);
        let partitions = cluster.config.partitions.iter().filter(|partition| match &self.partitions {
            Some(names) => names.iter().any(|name| name == partition.name.as_str()),
            None => sees_hidden || !cluster.hides(partition),
        });
        let groups = self.groups(partitions, &members, &context);
        let mut rows: Vec<_> = groups
            .iter()
            .map(|(partition, members)| Group { context: &context, partition, members })
            .collect();
        self.sort(&mut rows);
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
        partitions: impl Iterator<Item = &'a Partition>,
        members: &[Member<'a>],
        context: &Context,
    ) -> Vec<(&'a Partition, Vec<Member<'a>>)> {
        let size = Field::with_letter(FIELDS, 'c').filter(|_| self.layout.shows_any(&["CPUsState"]));
        let telling: Vec<_> =
            self.layout.fields().chain(size).filter(|field| field.value.splits(self.exact)).collect();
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
