//! What a step's nodes and `srun` say to each other to make one MPI world of its tasks.
//!
//! These travel on the connection of `task_io`. Ranks count through the whole world.

use drover_model::limits::MAX_TASKS;
use drover_model::{Exit, IndexSet, NodeName};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// With the zero byte that closes it.
pub const MAX_WORLD_NAME_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromNode {
    /// The first message, answered by `World`. Nothing is sent to a node before it.
    Ready,
    /// This node's tasks among `ranks` are all in a barrier, and share `data` with the rest.
    Fence {
        ranks: IndexSet,
        data: ByteBuf,
    },
    /// Asks for what one task has published, outside any barrier. Answered by `Fetched`.
    Fetch(u32),
    /// Answers `ToNode::Fetch`.
    Fetched {
        rank: u32,
        data: Option<ByteBuf>,
    },
    /// Answered by `Named`.
    Name {
        rank: u32,
        request: NameRequest,
    },
    Abort {
        rank: u32,
        status: i32,
        message: String,
    },
    Departed(Departure),
    /// Tasks here wait for one that has gone.
    Stranded(Departure),
    /// A fault that need not end the step.
    Warning(String),
    /// One that does.
    Failed(String),
    /// Every task of the node has exited.
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToNode {
    /// `own` is this node's index in the world.
    World {
        world: World,
        own: usize,
    },
    /// The next piece of the nodes' data, end to end, for the `Released` that follows.
    FenceData(ByteBuf),
    /// The oldest barrier of these ranks is complete.
    Released(IndexSet),
    Fetch(u32),
    Fetched {
        rank: u32,
        data: Option<ByteBuf>,
    },
    /// The port that has the name, or had it; `None` if the request failed.
    Named {
        rank: u32,
        port: Option<ByteBuf>,
    },
    Departed(Departure),
    /// The tasks are about to be killed, and this is the step's exit.
    Ending(Exit),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct World {
    /// No other world that runs at the same time has it.
    pub name: String,
    pub nodes: Vec<Member>,
}

/// The tasks of one supervisor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub node: NodeName,
    pub ranks: IndexSet,
    /// Which of a heterogeneous step's components they are of, counting from 0.
    pub application: u32,
}

impl World {
    /// Whether it is within the limits, and each rank from 0 up is on exactly one node.
    pub fn is_sound(&self) -> bool {
        let ranks = self.ranks();
        let is_bounded =
            self.name.len() < MAX_WORLD_NAME_BYTES && ranks.last().is_some_and(|last| last < MAX_TASKS);
        let placed = self.nodes.iter().map(|member| u64::from(member.ranks.len()));
        is_bounded && ranks.last() == Some(ranks.len() - 1) && placed.sum::<u64>() == u64::from(ranks.len())
    }

    pub fn size(&self) -> u32 {
        self.nodes.iter().map(|member| member.ranks.len()).sum()
    }

    pub fn ranks(&self) -> IndexSet {
        let mut ranks = IndexSet::default();
        self.nodes.iter().for_each(|member| ranks.insert_all(&member.ranks));
        ranks
    }
}

/// A task has exited, and will join no more barriers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    pub rank: u32,
    pub exit: Exit,
    /// It left in such a way that the others may wait for it where no server sees them.
    pub is_fatal: bool,
}

/// The directory behind `MPI_Publish_name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NameRequest {
    Publish { name: ByteBuf, port: ByteBuf },
    Unpublish(ByteBuf),
    LookUp(ByteBuf),
}
