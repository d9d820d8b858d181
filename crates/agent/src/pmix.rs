//! The PMIx server of one step on one node: the system's libpmix, in a process of its own.
//!
//! The library starts threads and loads what its user's settings name. So it runs as the job's
//! owner, apart from the supervisor, to which it talks on its standard input. It dies with the step.

mod host;
mod job;
mod library;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use drover_wire::frame;
use drover_wire::mpi::{FromNode, ToNode};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use self::library::Library;

/// The hidden command that calls `serve_pmix`.
pub const COMMAND: &str = "pmix-server";

#[derive(Debug, Serialize, Deserialize)]
pub enum FromServer {
    /// The `NAME=value` entries with which a task, by its index on the node, finds the server.
    Variables(usize, Vec<ByteBuf>),
    /// The server cannot start, for this reason.
    Unusable(String),
    Joined(u32),
    Finalized(u32),
    Srun(FromNode),
}

/// Loads the library as a server would, and says why it cannot serve.
pub fn check_pmix() -> Result<(), String> {
    Library::load().map(drop)
}

/// Serves until the supervisor hangs up. All that the server writes goes in `folder`.
pub fn serve_pmix(folder: PathBuf) -> io::Result<()> {
    let mut supervisor = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let Ok(ToNode::World { world, own }) = frame::read(&mut supervisor) else {
        return Err(io::Error::other("only a supervisor can start a PMIx server"));
    };
    let host = host::install(supervisor.try_clone()?, &world);
    let started = Library::load().and_then(|library| {
        job::start(library, &world, own, &folder)?;
        for (index, rank) in world.nodes[own].ranks.iter().enumerate() {
            host.tell(&FromServer::Variables(index, job::admit(library, &world, rank)?));
        }
        Ok(library)
    });
    let library = started.map_err(|reason| host.tell(&FromServer::Unusable(reason)));
    let mut fence_data = Vec::new();
    while let (Ok(library), Ok(message)) = (library, frame::read(&mut supervisor)) {
        match message {
            ToNode::FenceData(piece) => fence_data.extend(piece),
            ToNode::Released(ranks) => host.release(&ranks, std::mem::take(&mut fence_data)),
            ToNode::Fetch(rank) => host.fetch(library, rank),
            ToNode::Fetched { rank, data } => host.fetched(rank, data),
            ToNode::World { .. } | ToNode::Named { .. } | ToNode::Departed(_) | ToNode::Ending(_) => {}
        }
    }
    Ok(())
}
