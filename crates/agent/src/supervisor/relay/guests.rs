//! The `sattach` commands that share a step's streams.
//!
//! A slow one holds back the tasks, as `srun` does. One that stalls misses output instead, since an
//! onlooker must not be able to hang a job.

use std::collections::VecDeque;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use drover_model::limits::{MAX_ATTACHED, MAX_REPLAY_BYTES};
use drover_wire::task_io::{CHUNK_BYTES, FromTasks, Proofs, ToTasks, proves};

use super::Chunk;
use crate::supervisor::peer::Peer;
use crate::supervisor::{Ready, Watch};

const STALL_PATIENCE: Duration = Duration::from_secs(5);
/// Input is answered, so a guest that sends it and reads nothing is dropped at this backlog.
const MOST_UNREAD: usize = 16 << 20;
/// What a kept message costs besides its output.
const MESSAGE_OVERHEAD: usize = 128;

#[derive(Default)]
pub struct Guests {
    guests: Vec<Guest>,
    next_id: u64,
    /// The latest output, which a guest is shown first.
    recent: VecDeque<FromTasks>,
    recent_bytes: usize,
    exits: Vec<FromTasks>,
    finished: bool,
}

struct Guest {
    id: u64,
    peer: Peer<TcpStream>,
    secret: Vec<u8>,
    input_rank: Option<u32>,
    welcomed: bool,
    /// Since when it has been awaited: for its welcome, to take output, or to hang up at the end.
    awaited_since: Option<Instant>,
    skipped: u64,
}

impl Guest {
    fn is_full(&self) -> bool {
        self.peer.backlog() >= CHUNK_BYTES
    }

    fn is_stalled(&self) -> bool {
        self.awaited_since.is_some_and(|since| since.elapsed() >= STALL_PATIENCE)
    }

    fn send(&mut self, message: &FromTasks) {
        if let (FromTasks::Output { bytes, .. }, true) = (message, self.is_stalled()) {
            return self.skipped += bytes.len() as u64;
        }
        self.admit_gap();
        self.peer.send(message);
        if self.is_full() {
            self.awaited_since.get_or_insert_with(Instant::now);
        }
    }

    fn admit_gap(&mut self) {
        if self.skipped > 0 {
            self.peer.send(&FromTasks::Skipped { bytes: std::mem::take(&mut self.skipped) });
        }
    }
}

fn cost(message: &FromTasks) -> usize {
    MESSAGE_OVERHEAD + if let FromTasks::Output { bytes, .. } = message { bytes.len() } else { 0 }
}

impl Guests {
    pub fn is_crowded(&self) -> bool {
        self.guests.len() >= MAX_ATTACHED
    }

    pub fn is_empty(&self) -> bool {
        self.guests.is_empty()
    }

    pub fn has(&self, id: u64) -> bool {
        self.guests.iter().any(|guest| guest.id == id)
    }

    pub fn add(&mut self, peer: Peer<TcpStream>, secret: Vec<u8>, input_rank: Option<u32>) {
        let (id, awaited_since) = (self.next_id, Some(Instant::now()));
        self.next_id += 1;
        self.guests.push(Guest { id, peer, secret, input_rank, welcomed: false, awaited_since, skipped: 0 });
    }

    pub fn has_room(&self) -> bool {
        self.guests.iter().all(|guest| !guest.is_full() || guest.is_stalled())
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) -> Option<Instant> {
        self.guests.iter().for_each(|guest| guest.peer.watch(watch));
        // A stall that is past needs no waking, unless the guest is to be dropped for it.
        let due = self.guests.iter().filter(|guest| self.finished || !guest.welcomed || !guest.is_stalled());
        due.filter_map(|guest| guest.awaited_since).min().map(|since| since + STALL_PATIENCE)
    }

    /// Passes on what `srun` is told, as far as it concerns a guest.
    pub fn share(&mut self, message: FromTasks) {
        if !matches!(message, FromTasks::Output { .. } | FromTasks::Exited { .. } | FromTasks::Finished) {
            return;
        }
        self.guests.iter_mut().filter(|guest| guest.welcomed).for_each(|guest| guest.send(&message));
        match message {
            FromTasks::Output { .. } => {
                self.recent_bytes += cost(&message);
                self.recent.push_back(message);
                while self.recent_bytes > MAX_REPLAY_BYTES
                    && let Some(oldest) = self.recent.pop_front()
                {
                    self.recent_bytes -= cost(&oldest);
                }
            }
            FromTasks::Finished => {
                self.finished = true;
                self.exits.push(message);
                self.guests
                    .iter_mut()
                    .for_each(|guest| _ = guest.awaited_since.get_or_insert_with(Instant::now));
            }
            _ => self.exits.push(message),
        }
    }

    pub fn tell(&mut self, id: u64, message: &FromTasks) {
        self.guests.iter_mut().filter(|guest| guest.id == id).for_each(|guest| guest.send(message));
    }

    /// Moves what can be moved, and queues the guests' input: one chunk from each at most.
    pub fn advance(&mut self, ready: &Ready, inputs: &mut VecDeque<Chunk>) {
        let Self { guests, recent, exits, finished, .. } = self;
        guests.retain_mut(|guest| {
            let before = guest.peer.backlog();
            let (messages, is_open) =
                if ready.has(&guest.peer) { guest.peer.exchange() } else { (Vec::new(), true) };
            if guest.welcomed && guest.peer.backlog() < before {
                guest.awaited_since = (*finished || guest.is_full()).then(Instant::now);
                if !guest.is_full() {
                    guest.admit_gap();
                }
            }
            for message in messages {
                match message {
                    ToTasks::Welcome { proof }
                        if !guest.welcomed && proves(&proof, Proofs::of(&guest.secret).launcher) =>
                    {
                        (guest.welcomed, guest.awaited_since) = (true, finished.then(Instant::now));
                        recent.iter().chain(exits.iter()).for_each(|message| guest.send(message));
                    }
                    _ if !guest.welcomed => return false,
                    ToTasks::Input(bytes) => {
                        let is_out_of_turn = inputs.iter().any(|chunk| chunk.guest == Some(guest.id));
                        if is_out_of_turn || guest.peer.backlog() > MOST_UNREAD {
                            return false;
                        }
                        inputs.push_back(Chunk {
                            bytes: bytes.into_vec(),
                            guest: Some(guest.id),
                            only: guest.input_rank,
                        });
                    }
                    _ => {}
                }
            }
            is_open && !(guest.is_stalled() && (*finished || !guest.welcomed))
        });
    }
}
