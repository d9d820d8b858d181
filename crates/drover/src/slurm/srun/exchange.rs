//! Joins the MPI services of a step's nodes: barriers, data for the asking, names, and bad news.
//!
//! It does no I/O, and never looks into the data.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use drover_model::limits::{MAX_MPI_NAMES, MAX_MPI_OPEN_BARRIERS, MAX_MPI_WORLD_BYTES};
use drover_model::{Exit, IndexSet, Step};
use drover_wire::mpi::{Departure, FromNode, Member, NameRequest, ToNode, World};
use serde_bytes::ByteBuf;

const PIECE_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// To these nodes, by their indexes in the world.
    Send(Vec<usize>, ToNode),
    Warn(String),
    /// Kill the tasks, say why, and exit thus.
    End(String, Exit),
}

pub struct Exchange {
    world: World,
    nodes: Vec<Node>,
    /// The user has chosen that a task's failure does not end the others.
    spares_survivors: bool,
    /// The oldest first.
    barriers: Vec<Barrier>,
    /// The nodes that wait for each rank's data.
    fetches: BTreeMap<u32, BTreeSet<usize>>,
    names: BTreeMap<ByteBuf, ByteBuf>,
    /// The first, and the first that was fatal.
    departures: Vec<Departure>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    Expected,
    Ready,
    Closed,
}

struct Barrier {
    ranks: IndexSet,
    members: Vec<usize>,
    missing: BTreeSet<usize>,
    data: Vec<u8>,
}

/// The world of a step, or of a heterogeneous step's components.
pub fn world<'a>(steps: impl IntoIterator<Item = &'a Step>) -> World {
    let (mut name, mut nodes) = (None, Vec::new());
    for (step, application) in steps.into_iter().zip(0..) {
        // Clusters that share a machine have the same job ids.
        name.get_or_insert_with(|| {
            let (number, salt) =
                (drover_slurm::display::step_number(step.id.number), drover_wire::random_bytes());
            format!("drover.{}.{number}.{:08x}", step.id.run.job, u32::from_ne_bytes(salt))
        });
        nodes.extend(step.shares.iter().map(|share| Member {
            node: share.node.clone(),
            ranks: share.ranks.clone(),
            application,
        }));
    }
    World { name: name.unwrap_or_default(), nodes }
}

impl Exchange {
    pub fn new(world: World, spares_survivors: bool) -> Self {
        Self {
            nodes: vec![Node::Expected; world.nodes.len()],
            world,
            spares_survivors,
            barriers: Vec::new(),
            fetches: BTreeMap::new(),
            names: BTreeMap::new(),
            departures: Vec::new(),
        }
    }

    pub fn hear(&mut self, node: usize, message: FromNode) -> Vec<Action> {
        let place = &self.world.nodes[node].node;
        match message {
            FromNode::Ready => self.welcome(node),
            FromNode::Fence { ranks, data } => self.fence(node, ranks, &data),
            FromNode::Fetch(rank) => self.fetch(node, rank),
            FromNode::Fetched { rank, data } => self.fetched(rank, data).into_iter().collect(),
            FromNode::Name { rank, request } => {
                vec![Action::Send(vec![node], ToNode::Named { rank, port: self.name(request) })]
            }
            FromNode::Departed(departure) => self.departed(departure).into_iter().collect(),
            FromNode::Closed => self.close(node),
            FromNode::Warning(text) => vec![Action::Warn(format!("{place}: {text}"))],
            FromNode::Failed(reason) => vec![failure(format!("{place}: {reason}"))],
            FromNode::Stranded(Departure { rank, exit, .. }) => vec![stranded(rank, exit)],
            FromNode::Abort { rank, status, message } => {
                let said =
                    Some(message.trim()).filter(|text| !text.is_empty()).map(|text| format!(": {text}"));
                let text = format!(
                    "{place}: task {rank}: MPI abort with status {status}{}",
                    said.unwrap_or_default()
                );
                // Only the low byte can be an exit code, and a failure must stay one.
                vec![Action::End(text, Exit::Code((status as u8).max(u8::from(status != 0))))]
            }
        }
    }

    fn welcome(&mut self, node: usize) -> Vec<Action> {
        self.nodes[node] = Node::Ready;
        let wanted = self.fetches.keys().filter(|&&rank| self.world.nodes[node].ranks.contains(rank));
        std::iter::once(ToNode::World { world: self.world.clone(), own: node })
            .chain(self.departures.iter().copied().map(ToNode::Departed))
            .chain(wanted.copied().map(ToNode::Fetch))
            .map(|message| Action::Send(vec![node], message))
            .collect()
    }

    fn fence(&mut self, node: usize, ranks: IndexSet, data: &[u8]) -> Vec<Action> {
        let held: usize = self.barriers.iter().map(|barrier| barrier.data.len()).sum();
        if held + data.len() > MAX_MPI_WORLD_BYTES {
            return vec![failure(format!(
                "the data in MPI barriers is over the limit of {MAX_MPI_WORLD_BYTES} bytes"
            ))];
        }
        let open = self.barriers.iter().position(|it| it.ranks == ranks && it.missing.contains(&node));
        if open.is_none() {
            if self.barriers.len() == MAX_MPI_OPEN_BARRIERS {
                return vec![failure(format!(
                    "more than {MAX_MPI_OPEN_BARRIERS} MPI barriers are open at once"
                ))];
            }
            let takes_part = |&index: &usize| !self.world.nodes[index].ranks.intersection(&ranks).is_empty();
            let members: Vec<_> = (0..self.nodes.len()).filter(takes_part).collect();
            let missing = members.iter().copied().collect();
            self.barriers.push(Barrier { ranks, members, missing, data: Vec::new() });
        }
        let index = open.unwrap_or(self.barriers.len() - 1);
        let barrier = &mut self.barriers[index];
        barrier.missing.remove(&node);
        barrier.data.extend(data);
        if !barrier.missing.is_empty() {
            return open.is_none().then(|| self.hopeless_barrier()).flatten().into_iter().collect();
        }
        let Barrier { ranks, members, data, .. } = self.barriers.remove(index);
        let pieces = data.chunks(PIECE_BYTES).map(|piece| ToNode::FenceData(piece.to_vec().into()));
        pieces
            .chain([ToNode::Released(ranks)])
            .map(|message| Action::Send(members.clone(), message))
            .collect()
    }

    fn hopeless_barrier(&self) -> Option<Action> {
        let rank = self.barriers.iter().find_map(|barrier| {
            let closed = barrier.missing.iter().find(|&&node| self.nodes[node] == Node::Closed)?;
            self.world.nodes[*closed].ranks.intersection(&barrier.ranks).first()
        })?;
        Some(self.departures.last().map_or(stranded(rank, Exit::SUCCESS), |it| stranded(it.rank, it.exit)))
    }

    fn fetch(&mut self, node: usize, rank: u32) -> Vec<Action> {
        self.fetches.entry(rank).or_default().insert(node);
        let holder = self.world.nodes.iter().position(|member| member.ranks.contains(rank));
        match holder.map(|holder| (holder, self.nodes[holder])) {
            Some((holder, Node::Ready)) => vec![Action::Send(vec![holder], ToNode::Fetch(rank))],
            Some((_, Node::Expected)) => Vec::new(),
            Some((_, Node::Closed)) | None => self.fetched(rank, None).into_iter().collect(),
        }
    }

    fn fetched(&mut self, rank: u32, data: Option<ByteBuf>) -> Option<Action> {
        Some(Action::Send(self.fetches.remove(&rank)?.into_iter().collect(), ToNode::Fetched { rank, data }))
    }

    fn name(&mut self, request: NameRequest) -> Option<ByteBuf> {
        match request {
            NameRequest::Publish { name, .. } if self.names.contains_key(&name) => None,
            NameRequest::Publish { .. } if self.names.len() == MAX_MPI_NAMES => None,
            NameRequest::Publish { name, port } => Some(self.names.entry(name).or_insert(port).clone()),
            NameRequest::Unpublish(name) => self.names.remove(&name),
            NameRequest::LookUp(name) => self.names.get(&name).cloned(),
        }
    }

    fn departed(&mut self, mut departure: Departure) -> Option<Action> {
        departure.is_fatal &= !self.spares_survivors;
        if self.departures.last().is_some_and(|last| last.is_fatal || !departure.is_fatal) {
            return None;
        }
        self.departures.push(departure);
        let ready = (0..self.nodes.len()).filter(|&node| self.nodes[node] == Node::Ready);
        Some(Action::Send(ready.collect(), ToNode::Departed(departure)))
    }

    fn close(&mut self, node: usize) -> Vec<Action> {
        self.nodes[node] = Node::Closed;
        let ranks = self.world.nodes[node].ranks.clone();
        let mut actions: Vec<_> = ranks.iter().filter_map(|rank| self.fetched(rank, None)).collect();
        actions.extend(self.hopeless_barrier());
        actions
    }
}

fn failure(reason: String) -> Action {
    Action::End(reason, Exit::Code(1))
}

fn stranded(rank: u32, exit: Exit) -> Action {
    let reason = format!("task {rank} has exited, and the other MPI ranks cannot finish without it");
    Action::End(reason, exit.worse(Exit::Code(1)))
}
