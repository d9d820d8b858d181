//! Stands between a step's PMIx server and `srun`, and keeps track of which tasks use it.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use drover_model::limits::{MAX_MPI_NODE_BYTES, MAX_MPI_WORLD_BYTES};
use drover_model::{Exit, StepId};
use drover_wire::frame;
use drover_wire::mpi::{FromNode, ToNode, World};

use super::lifeline::greet;
use super::{Lifeline, Protocol, Ready, Watch};
use crate::pmix::FromServer;
use crate::protocol::Site;
use crate::spool::Spool;
use crate::supervisor::peer::Peer;

/// The largest message of the server's that is passed on: a node's data, and the ranks that it is for.
const NEWS_BYTES: usize = MAX_MPI_NODE_BYTES + MAX_MPI_NODE_BYTES / 2;

pub struct PmixService {
    spool: Spool,
    step: StepId,
    folder: PathBuf,
    /// `None` once it has gone.
    server: Option<Peer<UnixStream>>,
    /// The server's end, until the first task takes it.
    its_end: Option<UnixStream>,
    tasks: Vec<Task>,
    ranks: Vec<u32>,
    loss: Option<String>,
}

enum Task {
    /// It waits on this socket for its variables.
    Starting(UnixStream),
    Started,
    Joined,
    Finalized,
    Exited,
}

impl PmixService {
    pub fn new(site: &Site, step: StepId) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let spool = Spool::new(&site.spool);
        let folder = spool.name_scratch(step)?;
        let (server, its_end) = (Some(Peer::new(ours)), Some(theirs));
        Ok(Self { spool, step, folder, server, its_end, tasks: Vec::new(), ranks: Vec::new(), loss: None })
    }

    fn hear_server(&mut self, outbox: &mut Vec<FromNode>) {
        let Some(server) = &mut self.server else { return };
        let (messages, is_open) = server.exchange();
        for message in messages {
            match message {
                FromServer::Variables(index, variables) => {
                    if let Some(Task::Starting(socket)) = self.tasks.get(index) {
                        greet(socket, Ok(variables));
                        self.tasks[index] = Task::Started;
                    }
                }
                FromServer::Unusable(reason) => self.give_up(&reason),
                FromServer::Joined(rank) => self.set(rank, Task::Joined),
                FromServer::Finalized(rank) => self.set(rank, Task::Finalized),
                FromServer::Srun(news) if frame::to_bytes(&news).len() <= NEWS_BYTES => outbox.push(news),
                FromServer::Srun(_) => self.give_up("the PMIx server sent too much"),
            }
        }
        if !is_open {
            self.give_up("the PMIx server has died");
        }
    }

    fn set(&mut self, rank: u32, state: Task) {
        let task = self.ranks.binary_search(&rank).ok().and_then(|index| self.tasks.get_mut(index));
        if let Some(task) = task.filter(|task| !matches!(task, Task::Exited)) {
            *task = state;
        }
    }

    fn give_up(&mut self, reason: &str) {
        for task in &mut self.tasks {
            if let Task::Starting(socket) = task {
                greet(socket, Err(reason.to_owned()));
                *task = Task::Started;
            }
        }
        if self.server.take().is_some() {
            self.loss = Some(reason.to_owned());
        }
    }
}

impl Drop for PmixService {
    fn drop(&mut self) {
        self.spool.remove_scratch(self.step);
    }
}

impl Protocol for PmixService {
    fn add_task(&mut self, socket: UnixStream, lifeline: &mut Lifeline) {
        (lifeline.folder, lifeline.server) = (Some(self.folder.clone()), self.its_end.take());
        self.tasks.push(Task::Starting(socket));
    }

    fn begin(&mut self, world: World, own: usize) {
        self.ranks = world.nodes[own].ranks.iter().collect();
        self.hear(ToNode::World { world, own });
    }

    fn hear(&mut self, message: ToNode) {
        match &mut self.server {
            Some(server) if server.backlog() <= MAX_MPI_WORLD_BYTES => server.send(&message),
            _ => self.give_up("the PMIx server has stopped reading"),
        }
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.server.iter().for_each(|server| server.watch(watch));
    }

    fn advance(&mut self, ready: &Ready, outbox: &mut Vec<FromNode>) -> Option<String> {
        if self.server.as_ref().is_some_and(|server| ready.has(server)) {
            self.hear_server(outbox);
        }
        self.loss.take()
    }

    /// The library does not say who waits for a task of its own node, so every early exit is fatal.
    fn exited(&mut self, task: usize, _: Exit, outbox: &mut Vec<FromNode>) -> bool {
        self.hear_server(outbox);
        !matches!(std::mem::replace(&mut self.tasks[task], Task::Exited), Task::Finalized)
    }

    fn is_in_use(&self) -> bool {
        self.tasks.iter().any(|task| matches!(task, Task::Joined))
    }

    fn is_waiting(&self) -> bool {
        false
    }
}
