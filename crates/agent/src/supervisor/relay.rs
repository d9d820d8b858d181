//! Carries a step's input, output and exits between its tasks' pipes and `srun`.

mod guests;
mod streams;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use drover_model::limits::MAX_ATTACHED;
use drover_model::{Exit, Mpi, Owner, Reach, Step, StepId, TaskSetup};
use drover_wire::Answer;
use drover_wire::mpi::{FromNode, ToNode};
use drover_wire::task_io::{
    CHUNK_BYTES, Channel, FromTasks, Proofs, ToTasks, labelled, notice_a_lost_host, proves,
};
use drover_wire::task_tls::Cipher;
use nix::poll::PollFlags;
use serde_bytes::ByteBuf;

use self::guests::Guests;
use self::streams::Streams;
use super::peer::Peer;
use super::{Ready, Watch, describe};

const DIAL_PATIENCE: Duration = Duration::from_secs(10);
/// Tasks that exit within this time of each other are reported together.
const EXIT_WINDOW: Duration = Duration::from_millis(50);
/// The most that a pipe can hold, unless its writer is root.
const LARGEST_PIPE: usize = 1 << 20;

pub struct Relay {
    /// `None` once the connection has closed.
    srun: Option<Peer<TcpStream>>,
    guests: Guests,
    /// Who this is, to those that it dials.
    identity: (StepId, u32),
    /// Held tasks wait for the end of this pipe.
    hold: (Option<PipeReader>, Option<PipeWriter>),
    setup: TaskSetup,
    step_tasks: u32,
    welcomed: bool,
    finished: bool,
    tasks: Vec<Streams>,
    /// Input, of which the first chunk is being handed to the tasks.
    inputs: VecDeque<Chunk>,
    running: usize,
    /// Exits that are yet to be announced, and by when.
    exits: Vec<(usize, Exit)>,
    exits_due: Option<Instant>,
    /// News that waits for the welcome.
    early: Vec<FromTasks>,
    /// What `srun` has said to the MPI service.
    for_mpi: Vec<ToNode>,
    /// The task whose output is read first, so that each gets its turn.
    turn: usize,
}

struct Chunk {
    bytes: Vec<u8>,
    /// `None` if it is from `srun`.
    guest: Option<u64>,
    only: Option<u32>,
}

impl Chunk {
    fn is_due_to(&self, task: &Streams) -> bool {
        task.input.is_some()
            && task.given < self.bytes.len()
            && self.only.is_none_or(|only| only == task.rank)
    }
}

fn greet(
    address: &str,
    certificate: Option<&ByteBuf>,
    (step, node): (StepId, u32),
    secret: &[u8],
) -> io::Result<Peer<TcpStream>> {
    let address: SocketAddr = address.parse().map_err(io::Error::other)?;
    let cipher = certificate.map(|certificate| Cipher::dial(certificate)).transpose()?;
    if cipher.is_none() && !address.ip().is_loopback() {
        return Err(io::Error::other("it is on the network, and has no key; upgrade Drover on its host"));
    }
    let stream = TcpStream::connect_timeout(&address, DIAL_PATIENCE)?;
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    if cipher.is_some() {
        notice_a_lost_host(&stream)?;
    }
    let mut peer = Peer::with_cipher(stream, cipher);
    peer.send(&FromTasks::Hello { step, node, proof: Proofs::of(secret).node.to_vec().into() });
    Ok(peer)
}

impl Relay {
    pub fn dial(step: &Step, node: u32, setup: &TaskSetup) -> io::Result<Self> {
        Ok(Self {
            srun: Some(greet(
                &setup.io_address,
                setup.io_certificate.as_ref(),
                (step.id, node),
                &setup.io_secret,
            )?),
            guests: Guests::default(),
            identity: (step.id, node),
            hold: setup.held.then(io::pipe).transpose()?.unzip(),
            setup: setup.clone(),
            step_tasks: step.all_tasks(),
            welcomed: false,
            finished: false,
            tasks: Vec::new(),
            inputs: VecDeque::new(),
            running: 0,
            exits: Vec::new(),
            exits_due: None,
            early: Vec::new(),
            for_mpi: Vec::new(),
            turn: 0,
        })
    }

    pub fn attach(
        &mut self,
        address: &str,
        certificate: Option<&ByteBuf>,
        secret: Vec<u8>,
        input_rank: Option<u32>,
    ) -> Answer {
        if self.guests.is_crowded() {
            return Answer::Failed(format!("{MAX_ATTACHED} commands are attached already"));
        }
        match greet(address, certificate, self.identity, &secret) {
            Ok(peer) => self.guests.add(peer, secret, input_rank),
            Err(error) => {
                return Answer::Failed(format!("cannot reach sattach at {address}: {}", describe(&error)));
            }
        }
        Answer::Attached
    }

    /// What a task must not keep open.
    pub fn private_descriptors(&self) -> impl Iterator<Item = RawFd> {
        let socket = self.srun.as_ref().map(|srun| srun.as_fd().as_raw_fd());
        socket.into_iter().chain(self.hold.1.as_ref().map(AsRawFd::as_raw_fd))
    }

    pub fn take_hold(&mut self) -> Option<PipeReader> {
        self.hold.0.take()
    }

    pub fn is_closed(&self) -> bool {
        self.srun.is_none()
    }

    pub fn labels(&self) -> bool {
        self.setup.label
    }

    /// Returns the task's ends of its input, output and error.
    pub fn add_task(&mut self, rank: u32, owner: &Owner) -> io::Result<[OwnedFd; 3]> {
        let (ours, theirs) = Streams::open(rank, &self.setup, owner)?;
        self.tasks.push(ours);
        self.running += 1;
        Ok(theirs)
    }

    pub fn divert(&mut self, task: usize, channel: Channel, file: File) {
        let mut outlets = self.tasks.get_mut(task).into_iter().flat_map(|task| &mut task.outlets);
        if let Some(outlet) = outlets.find(|outlet| outlet.channel == channel) {
            outlet.file = Some(file);
        }
    }

    pub fn launch_failed(&mut self, task: usize, reason: &str) {
        if let Some(rank) = self.tasks.get(task).map(|task| task.rank) {
            self.send(FromTasks::LaunchFailed { rank, reason: reason.to_owned() });
        }
    }

    pub fn take_mpi(&mut self) -> Vec<ToNode> {
        std::mem::take(&mut self.for_mpi)
    }

    pub fn send_mpi(&mut self, message: FromNode) {
        self.send(FromTasks::Mpi(message));
    }

    pub fn stopping(&mut self, grace: Duration) {
        self.send(FromTasks::Stopping { grace });
    }

    pub fn out_of_memory(&mut self, ranks: Vec<u32>) {
        self.send(FromTasks::OutOfMemory { ranks });
    }

    /// Adds a line to the first task's errors.
    pub fn notice(&mut self, line: &str) {
        if !self.tasks.is_empty() {
            self.deliver(0, 1, line.into());
        }
    }

    fn send(&mut self, message: FromTasks) {
        match &mut self.srun {
            Some(srun) if self.welcomed => {
                srun.send(&message);
                self.guests.share(message);
            }
            Some(_) => self.early.push(message),
            None => self.guests.share(message),
        }
    }

    fn has_room(&self) -> bool {
        self.welcomed
            && self.srun.as_ref().is_some_and(|srun| srun.backlog() < CHUNK_BYTES)
            && self.guests.has_room()
    }

    /// Returns when to advance even if nothing is ready.
    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) -> Option<Instant> {
        self.srun.iter().for_each(|srun| srun.watch(watch));
        let guests_due = self.guests.watch(watch);
        let has_room = self.has_room();
        for task in &self.tasks {
            if let (Some(pipe), Some(chunk)) = (&task.input, self.inputs.front())
                && chunk.is_due_to(task)
            {
                watch.add(pipe.as_fd(), PollFlags::POLLOUT);
            }
            for pipe in task.outlets.iter().flat_map(|outlet| &outlet.pipe).filter(|_| has_room) {
                watch.add(pipe.as_fd(), PollFlags::POLLIN);
            }
        }
        self.exits_due.filter(|_| self.welcomed).into_iter().chain(guests_due).min()
    }

    /// Moves what can be moved. Returns the signals that `srun` asks for.
    pub fn advance(&mut self, ready: &Ready, exits: &[(usize, Exit)]) -> Vec<(i32, Reach)> {
        let signals = self.hear_srun(ready);
        self.guests.advance(ready, &mut self.inputs);
        // Only the first chunk has been begun. Guests that come and go leave no others behind.
        let mut is_first = true;
        self.inputs.retain(|chunk| {
            std::mem::take(&mut is_first) || chunk.guest.is_none_or(|id| self.guests.has(id))
        });
        for &(index, exit) in exits {
            self.tasks[index].input = None;
            self.exits.push((index, exit));
            self.exits_due.get_or_insert_with(|| Instant::now() + EXIT_WINDOW);
            self.running -= 1;
        }
        self.feed_input();
        let (first, count) = (self.turn, self.tasks.len());
        for (index, outlet) in
            (0..count).flat_map(|offset| [0, 1].map(|outlet| ((first + offset) % count, outlet)))
        {
            if self.has_room()
                && self.tasks[index].outlets[outlet].pipe.as_ref().is_some_and(|pipe| ready.has(pipe))
            {
                self.read_output(index, outlet);
                self.turn = index + 1;
            }
        }
        if self.welcomed && self.exits_due.is_some_and(|due| self.running == 0 || due <= Instant::now()) {
            self.announce_exits();
        }
        signals
    }

    fn hear_srun(&mut self, ready: &Ready) -> Vec<(i32, Reach)> {
        let mut signals = Vec::new();
        let Some(srun) = self.srun.as_mut().filter(|srun| ready.has(*srun)) else { return signals };
        let (messages, mut is_open) = srun.exchange();
        for message in messages {
            match message {
                ToTasks::Welcome { proof } if proves(&proof, Proofs::of(&self.setup.io_secret).launcher) => {
                    (self.welcomed, self.hold) = (true, (None, None));
                    std::mem::take(&mut self.early).into_iter().for_each(|message| self.send(message));
                }
                ToTasks::Input(bytes)
                    if self.welcomed && self.inputs.iter().all(|chunk| chunk.guest.is_some()) =>
                {
                    self.inputs.push_back(Chunk { bytes: bytes.into_vec(), guest: None, only: None });
                }
                ToTasks::Resize(size) if self.welcomed => {
                    self.tasks.iter().take(1).for_each(|task| task.resize(size))
                }
                ToTasks::EndOfInput if self.welcomed => {
                    self.tasks.iter_mut().for_each(|task| task.input = None)
                }
                ToTasks::Mpi(message)
                    if self.welcomed && self.setup.mpi.is_some_and(|mpi| mpi != Mpi::None) =>
                {
                    self.for_mpi.push(message)
                }
                ToTasks::Signal { signal, reach } if self.welcomed => signals.push((signal, reach)),
                _ => {
                    is_open = false;
                    break;
                }
            }
        }
        if !is_open {
            self.srun = None;
        }
        signals
    }

    fn feed_input(&mut self) {
        while let Some(chunk) = self.inputs.front() {
            for task in self.tasks.iter_mut().filter(|task| chunk.is_due_to(task)) {
                match task.input.as_mut().map(|pipe| pipe.write(&chunk.bytes[task.given..])) {
                    Some(Ok(count)) => task.given += count,
                    Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
                    Some(Err(_)) | None => task.input = None,
                }
            }
            if self.tasks.iter().any(|task| chunk.is_due_to(task)) {
                return;
            }
            self.tasks.iter_mut().for_each(|task| task.given = 0);
            let taken =
                FromTasks::InputTaken { wants_more: self.tasks.iter().any(|task| task.input.is_some()) };
            match self.inputs.pop_front().and_then(|chunk| chunk.guest) {
                Some(guest) => self.guests.tell(guest, &taken),
                None => self.send(taken),
            }
        }
    }

    /// Returns how many bytes it read.
    fn read_output(&mut self, task: usize, index: usize) -> usize {
        let outlet = &mut self.tasks[task].outlets[index];
        let mut buffer = [0; CHUNK_BYTES];
        let (count, bytes) = match outlet.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => (count, outlet.lines.push(&buffer[..count])),
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => return 0,
            _ => {
                outlet.pipe = None;
                (0, outlet.lines.flush())
            }
        };
        self.deliver(task, index, bytes);
        count
    }

    fn deliver(&mut self, task: usize, index: usize, bytes: Vec<u8>) {
        let Streams { rank, outlets, .. } = &mut self.tasks[task];
        let (rank, outlet) = (*rank, &mut outlets[index]);
        match &mut outlet.file {
            // The task learns of a file that takes no more as it would of a closed pipe.
            Some(file) => {
                _ = file
                    .write_all(&labelled(rank, self.step_tasks, &bytes))
                    .inspect_err(|_| outlet.pipe = None)
            }
            None if bytes.is_empty() => {}
            None => {
                let channel = outlet.channel;
                self.send(FromTasks::Output { rank, channel, bytes: bytes.into() });
            }
        }
    }

    /// Takes all that is in a task's pipes, though a child of it may go on writing.
    fn drain(&mut self, task: usize) {
        for outlet in 0..2 {
            let mut taken = 0;
            while taken < LARGEST_PIPE
                && let count @ 1.. = self.read_output(task, outlet)
            {
                taken += count;
            }
            let rest = self.tasks[task].outlets[outlet].lines.flush();
            self.deliver(task, outlet, rest);
        }
    }

    fn announce_exits(&mut self) {
        self.exits_due = None;
        let mut exits = std::mem::take(&mut self.exits);
        exits.sort_by_key(|&(index, exit)| (exit.shell_code(), index));
        for group in exits.chunk_by(|a, b| a.1 == b.1) {
            group.iter().for_each(|&(index, _)| self.drain(index));
            let ranks = group.iter().map(|&(index, _)| self.tasks[index].rank).collect();
            self.send(FromTasks::Exited { ranks, exit: group[0].1 });
        }
    }

    /// For when no process is left. Returns whether all who listen have had everything, or have gone.
    pub fn finish(&mut self) -> bool {
        if self.welcomed && !self.finished {
            self.finished = true;
            self.announce_exits();
            (0..self.tasks.len()).for_each(|task| self.drain(task));
            self.send(FromTasks::Finished);
        }
        self.is_closed() && (self.guests.is_empty() || !self.finished)
    }
}
