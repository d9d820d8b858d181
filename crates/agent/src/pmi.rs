//! The server's side of PMI-1 and PMI-2, for one node's tasks. It does no I/O: bytes go in and out.
//!
//! A task has one request in hand at a time, so nothing that it sends can make a buffer grow.

mod mapping;
mod request;
mod response;
mod store;
#[cfg(test)]
mod tests;

use drover_model::IndexSet;
use drover_wire::mpi::{FromNode, World};

use self::request::{Call, Request, Version};
use self::response::Outcome;
use self::store::{Full, Store};

/// The longest request. The longest key and value fit several times.
pub const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_KEY_BYTES: usize = 256;
const MAX_VALUE_BYTES: usize = 1024;
const MAPPING_KEY: &[u8] = b"PMI_process_mapping";

pub struct Server {
    name: String,
    everyone: IndexSet,
    application: u32,
    mapping: Option<String>,
    clients: Vec<Client>,
    store: Store,
    /// What is to be said to `srun`.
    pub outbox: Vec<FromNode>,
}

#[derive(Default)]
pub struct Client {
    rank: u32,
    /// `None` before `init` and after `finalize`, since a task may run one program after another.
    version: Option<Version>,
    /// The request whose answer has to wait.
    pending: Option<Request>,
    is_broken: bool,
    received: Vec<u8>,
    pub unsent: Vec<u8>,
}

impl Client {
    pub fn wants_input(&self) -> bool {
        !self.is_broken && self.pending.is_none() && self.unsent.is_empty()
    }

    /// It sent something that is no request, and is to be hung up on.
    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    pub fn has_joined(&self) -> bool {
        self.version.is_some()
    }

    pub fn is_in_barrier(&self) -> bool {
        matches!(self.pending, Some(Request { call: Call::Barrier, .. }))
    }

    /// The task has exited. Returns whether it had begun to use MPI and not finished.
    pub fn leave(&mut self) -> bool {
        self.pending = None;
        self.version.take().is_some()
    }

    fn answer(&mut self, request: &Request, outcome: Outcome) {
        self.unsent.extend(response::encode(request, outcome));
    }
}

impl Server {
    pub fn new(world: &World, own: usize) -> Self {
        let member = &world.nodes[own];
        Self {
            name: world.name.clone(),
            everyone: world.ranks(),
            application: member.application,
            mapping: mapping::describe(world),
            clients: member.ranks.iter().map(|rank| Client { rank, ..Client::default() }).collect(),
            store: Store::default(),
            outbox: Vec::new(),
        }
    }

    /// In the order of their ranks.
    pub fn clients(&self) -> &[Client] {
        &self.clients
    }

    pub fn client(&mut self, index: usize) -> &mut Client {
        &mut self.clients[index]
    }

    /// Takes more of a task's bytes, which may be none, and serves its next request if it is whole.
    /// Returns whether it did.
    pub fn receive(&mut self, index: usize, bytes: &[u8]) -> bool {
        let client = &mut self.clients[index];
        client.received.extend(bytes);
        if !client.wants_input() {
            return false;
        }
        match request::take(&mut client.received, client.version.unwrap_or(Version::One)) {
            Ok(Some(request)) => {
                self.serve(index, request);
                return true;
            }
            Ok(None) => {}
            Err(fault) => {
                client.is_broken = true;
                self.outbox.push(FromNode::Warning(format!("task {} {fault} on PMI_FD", client.rank)));
            }
        }
        false
    }

    fn serve(&mut self, index: usize, request: Request) {
        let (client, size) = (&mut self.clients[index], self.everyone.len());
        let rank = client.rank;
        let stored =
            |result: Result<(), Full>| result.map_or(Outcome::Failed("out_of_room"), |()| Outcome::Done);
        let size_text = size.to_string();
        let outcome = match &request.call {
            Call::Init(version) => {
                client.version = *version;
                version.map_or(Outcome::Failed("unsupported_version"), |_| Outcome::Done)
            }
            _ if client.version.is_none() => Outcome::Failed("not_initialized"),
            Call::Finalize => {
                client.version = None;
                Outcome::Done
            }
            Call::Describe => Outcome::Place { name: &self.name, rank, size, application: self.application },
            Call::Put { key, value } => stored(self.store.put(key, value)),
            Call::Get(key) | Call::GetJobAttribute(key) if key == MAPPING_KEY => {
                Outcome::Found(self.mapping.as_ref().map(String::as_bytes))
            }
            Call::Get(key) => Outcome::Found(self.store.get(key)),
            Call::GetJobAttribute(key) => {
                Outcome::Found((key == b"universeSize").then_some(size_text.as_bytes()))
            }
            Call::PutNodeAttribute { key, value } => stored(self.store.put_attribute(key, value)),
            Call::GetNodeAttribute { key, wait } => match self.store.attribute(key) {
                None if *wait => return client.pending = Some(request),
                found => Outcome::Found(found),
            },
            Call::Barrier => return self.enter_barrier(index, request),
            Call::Name(asked) => {
                self.outbox.push(FromNode::Name { rank, request: asked.clone() });
                return client.pending = Some(request);
            }
            Call::Abort { status, message } => {
                self.outbox.push(FromNode::Abort { rank, status: *status, message: message.clone() });
                return client.pending = Some(request);
            }
            Call::Unanswered => return,
            Call::Refused(reason) => Outcome::Failed(reason),
        };
        client.answer(&request, outcome);
        if matches!(request.call, Call::PutNodeAttribute { .. }) {
            self.wake_attribute_readers();
        }
    }

    fn wake_attribute_readers(&mut self) {
        for client in &mut self.clients {
            if let Some(Request { call: Call::GetNodeAttribute { key, .. }, .. }) = &client.pending
                && let Some(value) = self.store.attribute(key)
                && let Some(request) = client.pending.take()
            {
                client.answer(&request, Outcome::Found(Some(value)));
            }
        }
    }

    fn enter_barrier(&mut self, index: usize, request: Request) {
        self.clients[index].pending = Some(request);
        if self.clients.iter().all(Client::is_in_barrier) {
            let data = self.store.take_unshared().into();
            self.outbox.push(FromNode::Fence { ranks: self.everyone.clone(), data });
        }
    }

    /// Ends the barrier, with what every node brought to it.
    pub fn release(&mut self, data: &[u8]) {
        if self.store.merge(data).is_err() {
            return self.outbox.push(FromNode::Failed(Full.to_string()));
        }
        for client in &mut self.clients {
            if let Some(request) = client.pending.take_if(|request| request.call == Call::Barrier) {
                client.answer(&request, Outcome::Done);
            }
        }
    }

    /// Passes on `srun`'s answer about a name.
    pub fn named(&mut self, rank: u32, port: Option<&[u8]>) {
        if let Some(client) = self.clients.iter_mut().find(|client| client.rank == rank)
            && let Some(request) = client.pending.take_if(|request| matches!(request.call, Call::Name(_)))
        {
            client.answer(&request, port.map_or(Outcome::Failed("name_not_available"), Outcome::Port));
        }
    }
}
