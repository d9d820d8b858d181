//! Carries a step's input, output and exits between its tasks' pipes and `srun`.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use drover_model::{Exit, Mpi, Owner, Reach, Step, TaskSetup};
use drover_wire::mpi::{FromNode, ToNode};
use drover_wire::task_io::{CHUNK_BYTES, Channel, FromTasks, Proofs, ToTasks, proves};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::PollFlags;

use super::output::{self, Lines};
use super::peer::Peer;
use super::{Ready, Watch, account};

const DIAL_PATIENCE: Duration = Duration::from_secs(10);
/// Tasks that exit within this time of each other are reported together.
const EXIT_WINDOW: Duration = Duration::from_millis(50);
/// The most that a pipe can hold, unless its writer is root.
const LARGEST_PIPE: usize = 1 << 20;

pub struct Relay {
    /// `None` once the connection has closed.
    srun: Option<Peer<TcpStream>>,
    setup: TaskSetup,
    step_tasks: u32,
    welcomed: bool,
    finished: bool,
    tasks: Vec<Streams>,
    /// The chunk of input that is being handed to the tasks.
    input: Option<Vec<u8>>,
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

struct Streams {
    rank: u32,
    input: Option<PipeWriter>,
    /// How much of the current chunk it has been given.
    given: usize,
    outlets: [Outlet; 2],
}

struct Outlet {
    channel: Channel,
    pipe: Option<PipeReader>,
    lines: Lines,
    /// Where labelled output goes if not to `srun`.
    file: Option<File>,
}

impl Relay {
    pub fn dial(step: &Step, node: u32, setup: &TaskSetup) -> io::Result<Self> {
        let address: SocketAddr = setup.io_address.parse().map_err(io::Error::other)?;
        let stream = TcpStream::connect_timeout(&address, DIAL_PATIENCE)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let mut srun = Peer::new(stream);
        srun.send(&FromTasks::Hello {
            step: step.id,
            node,
            proof: Proofs::of(&setup.io_secret).node.to_vec().into(),
        });
        Ok(Self {
            srun: Some(srun),
            setup: setup.clone(),
            step_tasks: step.tasks(),
            welcomed: false,
            finished: false,
            tasks: Vec::new(),
            input: None,
            running: 0,
            exits: Vec::new(),
            exits_due: None,
            early: Vec::new(),
            for_mpi: Vec::new(),
            turn: 0,
        })
    }

    pub fn socket(&self) -> Option<RawFd> {
        self.srun.as_ref().map(|srun| srun.as_fd().as_raw_fd())
    }

    pub fn is_closed(&self) -> bool {
        self.srun.is_none()
    }

    pub fn labels(&self) -> bool {
        self.setup.label
    }

    /// Returns the task's ends of its input, output and error.
    pub fn add_task(&mut self, rank: u32, owner: &Owner) -> io::Result<[OwnedFd; 3]> {
        let ((its_input, input), (output, its_output), (error, its_error)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        for ours in [input.as_fd(), output.as_fd(), error.as_fd()] {
            fcntl(ours, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            // Otherwise the task could not open it again, as /dev/stderr.
            account::hand_over(ours, owner)?;
        }
        let setup = &self.setup;
        let outlets = [(Channel::Output, output), (Channel::Error, error)].map(|(channel, pipe)| {
            let lines =
                Lines::new(setup.label.then(|| output::label(rank, self.step_tasks)), setup.unbuffered);
            Outlet { channel, pipe: Some(pipe), lines, file: None }
        });
        let gets_input = setup.files.input.is_none() && setup.input_rank.is_none_or(|only| only == rank);
        self.tasks.push(Streams { rank, input: gets_input.then_some(input), given: 0, outlets });
        self.running += 1;
        Ok([its_input.into(), its_output.into(), its_error.into()])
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

    /// Adds a line to the first task's errors.
    pub fn notice(&mut self, line: &str) {
        if let Some(task) = self.tasks.first() {
            self.deliver(0, 1, task.outlets[1].lines.labelled(line.into()));
        }
    }

    fn send(&mut self, message: FromTasks) {
        match &mut self.srun {
            Some(srun) if self.welcomed => srun.send(&message),
            Some(_) => self.early.push(message),
            None => {}
        }
    }

    fn has_room(&self) -> bool {
        self.welcomed && self.srun.as_ref().is_some_and(|srun| srun.backlog() < CHUNK_BYTES)
    }

    /// Returns when to advance even if nothing is ready.
    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) -> Option<Instant> {
        self.srun.iter().for_each(|srun| srun.watch(watch));
        for task in &self.tasks {
            if let (Some(pipe), Some(chunk)) = (&task.input, &self.input)
                && task.given < chunk.len()
            {
                watch.add(pipe.as_fd(), PollFlags::POLLOUT);
            }
            for pipe in task.outlets.iter().flat_map(|outlet| &outlet.pipe).filter(|_| self.has_room()) {
                watch.add(pipe.as_fd(), PollFlags::POLLIN);
            }
        }
        self.exits_due.filter(|_| self.welcomed)
    }

    /// Moves what can be moved. Returns the signals that `srun` asks for.
    pub fn advance(&mut self, ready: &Ready, exits: &[(usize, Exit)]) -> Vec<(i32, Reach)> {
        let signals = self.hear_srun(ready);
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
                    self.welcomed = true;
                    std::mem::take(&mut self.early).into_iter().for_each(|message| self.send(message));
                }
                ToTasks::Input(chunk) if self.welcomed => {
                    self.input = Some(chunk.into_vec());
                    self.tasks.iter_mut().for_each(|task| task.given = 0);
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
        let Some(chunk) = &self.input else { return };
        for task in self.tasks.iter_mut().filter(|task| task.given < chunk.len()) {
            match task.input.as_mut().map(|pipe| pipe.write(&chunk[task.given..])) {
                Some(Ok(count)) => task.given += count,
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
                Some(Err(_)) | None => task.input = None,
            }
        }
        let readers = || self.tasks.iter().filter(|task| task.input.is_some());
        if readers().all(|task| task.given == chunk.len()) {
            let wants_more = readers().next().is_some();
            self.input = None;
            self.send(FromTasks::InputTaken { wants_more });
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
            Some(file) => _ = file.write_all(&bytes).inspect_err(|_| outlet.pipe = None),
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

    /// For when no process is left. Returns whether `srun` has had everything, or has gone.
    pub fn finish(&mut self) -> bool {
        if self.welcomed && !self.finished {
            self.finished = true;
            self.announce_exits();
            (0..self.tasks.len()).for_each(|task| self.drain(task));
            self.send(FromTasks::Finished);
        }
        self.is_closed()
    }
}
