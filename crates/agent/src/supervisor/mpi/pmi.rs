//! Carries bytes between the tasks' sockets and the PMI server.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use drover_model::Exit;
use drover_model::limits::MAX_MPI_WORLD_BYTES;
use drover_wire::mpi::{FromNode, ToNode, World};
use nix::poll::PollFlags;

use super::lifeline::greet;
use super::{Lifeline, Protocol, Ready, Watch};
use crate::pmi::{Client, Server};

/// The most that is read from one task in a turn.
const TURN_BYTES: usize = 4096;

#[derive(Default)]
pub struct PmiService {
    /// `None` until `srun` has described the world.
    server: Option<Server>,
    /// `None` once it has closed.
    sockets: Vec<Option<UnixStream>>,
    fence_data: Vec<u8>,
}

impl PmiService {
    /// Answers what has arrived from a task. It reads once at most.
    fn exchange(&mut self, task: usize) {
        let (Some(server), Some(mut socket)) = (&mut self.server, self.sockets[task].as_ref()) else {
            return;
        };
        let mut may_read = true;
        let is_open = loop {
            let client = server.client(task);
            if !client.unsent.is_empty() {
                match socket.write(&client.unsent) {
                    Ok(count) => _ = client.unsent.drain(..count),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    // It may have said more before it left.
                    Err(_) => client.unsent.clear(),
                }
            }
            if server.receive(task, &[]) {
                continue;
            }
            if !std::mem::take(&mut may_read) || !server.client(task).wants_input() {
                break !server.client(task).is_broken();
            }
            let mut bytes = [0; TURN_BYTES];
            match socket.read(&mut bytes) {
                Ok(count @ 1..) => _ = server.receive(task, &bytes[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break true,
                _ => break false,
            }
        };
        if !is_open {
            self.sockets[task] = None;
        }
    }

    fn clients(&self) -> impl Iterator<Item = &Client> {
        self.server.iter().flat_map(Server::clients)
    }
}

impl Protocol for PmiService {
    fn add_task(&mut self, socket: UnixStream, _: &mut Lifeline) {
        self.sockets.push(Some(socket));
    }

    fn begin(&mut self, world: World, own: usize) {
        let (name, size) = (format!("PMI_JOBID={}", world.name), format!("PMI_SIZE={}", world.size()));
        for (socket, rank) in self.sockets.iter().zip(world.nodes[own].ranks.iter()) {
            let variables = [name.clone(), size.clone(), format!("PMI_RANK={rank}")];
            let variables = variables.map(|entry| entry.into_bytes().into());
            socket.iter().for_each(|socket| greet(socket, Ok(variables.to_vec())));
        }
        self.server = Some(Server::new(&world, own));
    }

    fn hear(&mut self, message: ToNode) {
        let Some(server) = &mut self.server else { return };
        match message {
            ToNode::FenceData(piece) if self.fence_data.len() < MAX_MPI_WORLD_BYTES => {
                self.fence_data.extend(piece)
            }
            ToNode::Released(_) => server.release(&std::mem::take(&mut self.fence_data)),
            ToNode::Named { rank, port } => server.named(rank, port.as_ref().map(|port| port.as_slice())),
            _ => {}
        }
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        for (client, socket) in self.clients().zip(&self.sockets) {
            match socket {
                Some(socket) if client.wants_input() => watch.add(socket.as_fd(), PollFlags::POLLIN),
                Some(socket) if !client.unsent.is_empty() => watch.add(socket.as_fd(), PollFlags::POLLOUT),
                _ => {}
            }
        }
    }

    fn advance(&mut self, ready: &Ready, outbox: &mut Vec<FromNode>) -> Option<String> {
        for task in 0..self.sockets.len() {
            if self.sockets[task].as_ref().is_some_and(|socket| ready.has(socket)) {
                self.exchange(task);
            }
        }
        outbox.append(&mut self.server.as_mut()?.outbox);
        None
    }

    /// A program that succeeds without `MPI_Finalize` strands the others only if they enter a barrier.
    fn exited(&mut self, task: usize, exit: Exit, outbox: &mut Vec<FromNode>) -> bool {
        self.exchange(task);
        self.sockets[task] = None;
        let Some(server) = &mut self.server else { return false };
        outbox.append(&mut server.outbox);
        server.client(task).leave() && exit != Exit::SUCCESS
    }

    fn is_in_use(&self) -> bool {
        self.clients().any(Client::has_joined)
    }

    fn is_waiting(&self) -> bool {
        self.clients().any(Client::is_in_barrier)
    }
}
