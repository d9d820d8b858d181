//! All that the main thread waits for, in one queue.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Instant;

use drover_model::{JobId, Step, StepId};
use drover_slurm::Failure;
use drover_wire::task_io::{FromTasks, SUPERVISOR_VARIABLE};
use drover_wire::{Client, ClientError, Reply, Request};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::system_error;

const HEEDED: [Signal; 10] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    // It arrives here only if it was sent: one from a write stays with the thread that wrote.
    Signal::SIGPIPE,
    Signal::SIGALRM,
    Signal::SIGCHLD,
    Signal::SIGWINCH,
];
/// Events that may wait before their threads do.
const BACKLOG: usize = 256;

pub type Sender = mpsc::SyncSender<Event>;

pub enum Event {
    Signal(Signal),
    /// The controller's answer to `Events::call`.
    Answer(Result<Reply, ClientError>),
    /// The answer to `Events::await_steps`.
    Ended(Result<Vec<Arc<Step>>, ClientError>),
    /// A node, by its index in the step, has proved itself.
    Joined(usize, Arc<super::line::Line>),
    /// Any message but output. `None` is the end of the connection.
    Node(usize, Option<FromTasks>),
    /// Empty at the end of the input.
    Input(Vec<u8>),
    /// Whatever read the output has closed its end.
    ReaderLeft,
    /// Input or output was lost, for this reason.
    StreamFailed(String),
}

pub struct Events {
    command: &'static str,
    sender: Sender,
    receiver: mpsc::Receiver<Event>,
    /// Its connection keeps an allocation alive. A call holds the lock until it is answered.
    client: Arc<Mutex<Client>>,
    /// One thread makes the long calls in turn.
    calls: mpsc::Sender<Call>,
}

type Call = Box<dyn FnOnce(&mut Client) -> Event + Send>;

impl Events {
    /// From here on, signals are events. Call it before any other thread starts.
    /// `job` is the one whose tasks this process stands in for.
    pub fn start(client: Client, command: &'static str, job: Option<JobId>) -> Result<Self, Failure> {
        // Its threads mostly wait, and a heap for each would cost more than the rest of its start.
        // SAFETY: it takes no pointer.
        unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1) };
        let (sender, receiver) = mpsc::sync_channel(BACKLOG);
        let signals =
            catch_signals().map_err(|cause| system_error(command, "catch signals", &cause.into()))?;
        // What the node sends to all of a job, the tasks get as well. Acting on it would deliver
        // it twice, or cut short the time that they have to save their work.
        let is_within_job = job.is_some_and(|job| std::env::var("SLURM_JOB_ID") == Ok(job.to_string()));
        let supervisor = std::env::var(SUPERVISOR_VARIABLE).ok().filter(|_| is_within_job);
        let supervisor: Option<u32> = supervisor.and_then(|pid| pid.parse().ok());
        let (events, client) = (sender.clone(), Arc::new(Mutex::new(client)));
        let no_thread = |cause| system_error(command, "start a thread", &cause);
        spawn(move || {
            while let Ok(Some(caught)) = signals.read_signal() {
                if Some(caught.ssi_pid) != supervisor
                    && let Ok(signal) = Signal::try_from(caught.ssi_signo as i32)
                {
                    let _ = events.send(Event::Signal(signal));
                }
            }
        })
        .map_err(no_thread)?;
        let calls = start_caller(client.clone(), sender.clone()).map_err(no_thread)?;
        Ok(Self { command, sender, receiver, client, calls })
    }

    pub fn sender(&self) -> Sender {
        self.sender.clone()
    }

    /// `None` if the deadline comes first.
    pub fn next(&self, deadline: Option<Instant>) -> Option<Event> {
        match deadline {
            Some(deadline) => {
                self.receiver.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()
            }
            None => self.receiver.recv().ok(),
        }
    }

    /// Makes a call that may take as long as a job does. Its answer is an event.
    pub fn call(&self, request: Request) {
        let _ = self.calls.send(Box::new(move |client| Event::Answer(client.call(&request))));
    }

    /// Waits until no process of these steps is left.
    pub fn await_steps(&self, steps: Vec<StepId>) {
        let _ = self.calls.send(Box::new(move |client| {
            let await_step = |step| match client.call(&Request::AwaitStep(step))? {
                Reply::Step(step) => Ok(step),
                _ => Err(ClientError::unexpected()),
            };
            Event::Ended(steps.into_iter().map(await_step).collect())
        }));
    }

    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
        spawn(work).map_err(|cause| system_error(self.command, "start a thread", &cause))
    }

    /// Makes a short call. If a long one has been abandoned, it does not wait for the controller.
    pub fn call_now(&self, request: &Request) -> Result<Reply, ClientError> {
        match self.client.try_lock() {
            Ok(mut client) => client.call(request),
            Err(_) => Client::from_environment().impatient().call(request),
        }
    }
}

fn start_caller(client: Arc<Mutex<Client>>, events: Sender) -> std::io::Result<mpsc::Sender<Call>> {
    let (calls, due) = mpsc::channel::<Call>();
    spawn(move || {
        for call in due {
            // The lock is free before the answer is heard, so that `call_now` finds it so.
            let answer = call(&mut drover_wire::lock(&client));
            let _ = events.send(answer);
        }
    })?;
    Ok(calls)
}

/// A signal that was ignored, as under `nohup`, is caught all the same unless it is the hang-up.
fn catch_signals() -> nix::Result<SignalFd> {
    use nix::sys::signal::{SigHandler, signal};
    let mut heeded = SigSet::from_iter(HEEDED);
    // SAFETY: neither action is a handler, and a process starts with no other.
    if matches!(unsafe { signal(Signal::SIGHUP, SigHandler::SigIgn) }?, SigHandler::SigIgn) {
        heeded.remove(Signal::SIGHUP);
    } else {
        // SAFETY: as above. Children must not inherit the probe.
        unsafe { signal(Signal::SIGHUP, SigHandler::SigDfl) }?;
    }
    // SAFETY: as above. Were it ignored, the exits of children would be lost.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    // In the background, reading the terminal then fails rather than stopping the process.
    (heeded | Signal::SIGTTIN | Signal::SIGTTOU).thread_block()?;
    SignalFd::with_flags(&heeded, SfdFlags::SFD_CLOEXEC)
}

/// Whether a signal asks a command to give up what it is doing.
pub fn interrupts(signal: Signal) -> bool {
    matches!(signal, Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP | Signal::SIGQUIT)
}

/// A command whose process gets the signals that this one holds back.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // SAFETY: it makes one system call, and touches no memory of the parent's.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    command
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop)
}
