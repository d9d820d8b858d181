//! Follows a running step to its end: hands out input, passes on signals, and reports exits.

use std::fs::File;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use drover_model::{Exit, IndexSet, JobAction, Outcome, Reach, Step};
use drover_slurm::Failure;
use drover_slurm::submit::Options;
use drover_wire::mpi::{FromNode, ToNode};
use drover_wire::task_io::{FromTasks, ToTasks};
use drover_wire::{ClientError, Reply, Request, frame};
use nix::sys::signal::Signal;

use super::events::{Event, Events};
use super::exchange::{self, Action, Exchange};
use super::progress::{self, Progress};
use super::{allocation, error, inform, streams};
use crate::slurm::{call_failure, warn};

/// A second Ctrl-C within this time ends the step.
const INTERRUPT_WINDOW: Duration = Duration::from_secs(1);
/// How long `srun` waits for what should be at hand: tasks that it has signalled, or the last word
/// of the controller or a node when the other has said that the step is over.
const LINGER: Duration = Duration::from_secs(5);
/// Slurm promises to wait this much longer than the tasks' grace.
const GRACE_MARGIN: Duration = Duration::from_secs(2);

enum Node {
    Expected,
    Connected { stream: Arc<TcpStream>, input: Appetite },
    Finished,
    Lost,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Appetite {
    Hungry,
    Eating,
    Done,
}

struct Watcher<'a> {
    step: &'a Step,
    options: &'a Options,
    nodes: Vec<Node>,
    progress: Progress,
    /// Made when the first node asks for it.
    mpi: Option<Exchange>,
    /// The exit that an MPI abort gives, whatever becomes of the tasks.
    verdict: Option<Exit>,
    /// Asks for the next chunk of input, until the input ends.
    input: Option<mpsc::Sender<()>>,
    is_reading: bool,
    /// The last signal that is to end the tasks, which a node that joins late gets too.
    ending_with: Option<Signal>,
    /// Ranks whose exits say nothing, since they never ran.
    unlaunched: IndexSet,
    /// Something went wrong that no task's exit may show.
    troubled: bool,
    said_aborted: bool,
    interrupted_at: Option<Instant>,
    /// When `--wait` runs out.
    stragglers_due: Option<Instant>,
    kill_at: Option<Instant>,
    leave_at: Option<Instant>,
    /// The controller has said all that it will.
    is_over: bool,
}

/// Returns the exit that `srun` takes as its own.
pub fn watch(events: &Events, step: &Step, options: &Options, input: Option<File>) -> Result<Exit, Failure> {
    events.call(Request::AwaitStep(step.id))?;
    let mut watcher = Watcher {
        step,
        options,
        nodes: step.shares.iter().map(|_| Node::Expected).collect(),
        progress: Progress::new(step),
        input: input.map(|file| streams::read_on_demand(file, events.sender())).transpose()?,
        mpi: None,
        verdict: None,
        is_reading: false,
        ending_with: None,
        unlaunched: IndexSet::default(),
        troubled: false,
        said_aborted: false,
        interrupted_at: None,
        stragglers_due: None,
        kill_at: None,
        leave_at: None,
        is_over: false,
    };
    while !watcher.is_done() {
        let timers = [watcher.stragglers_due, watcher.kill_at, watcher.leave_at];
        match events.next(timers.into_iter().flatten().min()) {
            Some(event) => watcher.handle(event),
            None => watcher.act_on_timers(),
        }
        watcher.ask_for_input();
    }
    if let Some(exit) = watcher.verdict {
        return Ok(exit);
    }
    let failed = watcher.troubled || watcher.progress.any_running();
    Ok(if failed { watcher.progress.worst.worse(Exit::Code(1)) } else { watcher.progress.worst })
}

impl Watcher<'_> {
    fn is_done(&self) -> bool {
        let is_connected = |node: &Node| matches!(node, Node::Connected { .. });
        self.is_over && !self.nodes.iter().any(is_connected)
            || self.leave_at.is_some_and(|at| at <= Instant::now())
    }

    fn leave_soon(&mut self) {
        self.leave_at.get_or_insert_with(|| Instant::now() + LINGER);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Signal(signal) => self.signalled(signal),
            Event::Answer(answer) => self.hear_controller(answer),
            Event::Joined(index, stream) => {
                self.nodes[index] = Node::Connected { stream, input: Appetite::Hungry };
                self.ending_with.into_iter().for_each(|signal| self.send(index, &signal_message(signal)));
            }
            Event::Node(index, Some(message)) => self.hear_node(index, message),
            Event::Node(index, None) => self.lose(index),
            Event::Input(chunk) => self.hand_out(chunk),
            Event::StreamFailed(reason) => self.complain(reason),
        }
    }

    fn hear_node(&mut self, index: usize, message: FromTasks) {
        match message {
            FromTasks::InputTaken { wants_more } => {
                if let Node::Connected { input, .. } = &mut self.nodes[index] {
                    *input = if wants_more { Appetite::Hungry } else { Appetite::Done };
                }
            }
            FromTasks::Exited { ranks, exit } => self.exited(index, ranks.into_iter().collect(), exit),
            FromTasks::Mpi(message) => self.hear_mpi(index, message),
            FromTasks::LaunchFailed { rank, reason } => {
                self.unlaunched.insert_all(&self.step.shares[index].ranks);
                self.complain(format_args!("task {rank} launch failed: {reason}"));
            }
            FromTasks::Stopping { grace } => {
                if !std::mem::replace(&mut self.said_aborted, true) {
                    let seconds = grace.saturating_add(GRACE_MARGIN).as_secs();
                    self.inform(format_args!(
                        "Job step aborted: Waiting up to {seconds} seconds for job step to finish."
                    ));
                }
            }
            FromTasks::Finished => {
                self.hang_up(index, Node::Finished);
                // An allocation of its own it must see through, however long the controller is away.
                if self.options.job.is_some() && self.nodes.iter().all(|node| matches!(node, Node::Finished))
                {
                    self.leave_soon();
                }
            }
            FromTasks::Hello { .. } | FromTasks::Output { .. } => {}
        }
    }

    fn hear_mpi(&mut self, index: usize, message: FromNode) {
        let spares_survivors = self.options.kill_on_bad_exit == Some(false);
        let mpi =
            self.mpi.get_or_insert_with(|| Exchange::new(exchange::world([self.step]), spares_survivors));
        for action in mpi.hear(index, message) {
            match action {
                Action::Send(nodes, message) => {
                    let message = ToTasks::Mpi(message);
                    nodes.into_iter().for_each(|index| self.send(index, &message));
                }
                Action::Warn(text) => warn(&error(text).stderr),
                // Tasks that are being ended keep their grace.
                Action::End(..) if self.said_aborted || self.ending_with.is_some() => {}
                Action::End(reason, exit) => {
                    match exit {
                        Exit::SUCCESS => self.inform(reason),
                        _ => warn(&error(reason).stderr),
                    }
                    self.verdict = Some(exit);
                    (0..self.nodes.len())
                        .for_each(|index| self.send(index, &ToTasks::Mpi(ToNode::Ending(exit))));
                    self.end_tasks(Signal::SIGKILL);
                }
            }
        }
    }

    fn exited(&mut self, index: usize, ranks: IndexSet, exit: Exit) {
        if !self.unlaunched.intersection(&ranks).is_empty() {
            return;
        }
        self.progress.record(&ranks, exit);
        let kills_others = exit != Exit::SUCCESS && self.options.kill_on_bad_exit == Some(true);
        if exit != Exit::SUCCESS && self.verdict != Some(Exit::SUCCESS) {
            warn(&error(progress::failure(&self.step.shares[index].node, &ranks, exit)).stderr);
        }
        if kills_others && self.ending_with.is_none() {
            self.inform(format_args!("Terminating {}", progress::step_name(self.step.id)));
            self.end_tasks(Signal::SIGTERM);
            self.kill_at = Some(Instant::now() + LINGER);
        }
        let wait =
            self.options.straggler_wait.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
        self.stragglers_due = self.stragglers_due.or(wait).filter(|_| self.ending_with.is_none());
    }

    fn hear_controller(&mut self, answer: Result<Reply, ClientError>) {
        self.is_over = true;
        let step = match answer {
            Ok(Reply::Step(step)) => step,
            // The nodes that are connected will say how their tasks end.
            _ if !self.nodes.iter().any(|node| matches!(node, Node::Expected)) => return,
            other => {
                let cause = other.err().unwrap_or_else(ClientError::unexpected);
                warn(&call_failure("srun: error: Unable to follow the step: ", &cause).stderr);
                return self.leave_at = Some(Instant::now());
            }
        };
        self.leave_soon();
        match step.ended.as_ref().map(|ending| &ending.outcome) {
            Some(Outcome::NodeFailed { node, cause }) => {
                let index = step.shares.iter().position(|share| share.node == *node);
                index.into_iter().for_each(|index| self.lose(index));
                if self.troubled || self.progress.any_running() {
                    warn(&Failure::hint_line(format_args!("the step was lost on {node}: {cause}")));
                }
            }
            Some(Outcome::LaunchFailed(reason)) if self.unlaunched.is_empty() => {
                self.complain(format_args!(
                    "Task launch for {} failed: {reason}",
                    progress::step_name(step.id)
                ));
            }
            _ => {}
        }
    }

    fn lose(&mut self, index: usize) {
        if matches!(self.nodes[index], Node::Expected | Node::Connected { .. }) {
            self.hang_up(index, Node::Lost);
            self.complain(format_args!("Node failure on {}", self.step.shares[index].node));
        }
    }

    fn hang_up(&mut self, index: usize, fate: Node) {
        if let Node::Connected { stream, .. } = std::mem::replace(&mut self.nodes[index], fate) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    fn signalled(&mut self, signal: Signal) {
        match signal {
            Signal::SIGINT => self.interrupted(),
            Signal::SIGUSR1 | Signal::SIGUSR2 => self.broadcast(signal),
            Signal::SIGALRM | Signal::SIGCHLD | Signal::SIGWINCH => {}
            _ => {
                self.abort(JobAction::CancelStep(self.step.id.number));
                self.inform("forcing job termination");
            }
        }
    }

    fn interrupted(&mut self) {
        let now = Instant::now();
        let is_second = self.interrupted_at.replace(now).is_some_and(|first| now - first < INTERRUPT_WINDOW);
        let aborts = is_second || self.options.quit_on_interrupt;
        if !aborts && !self.options.disable_status {
            self.inform("interrupt (one more within 1 sec to abort)");
            return self.report_states();
        }
        self.broadcast(Signal::SIGINT);
        if aborts {
            self.abort(
                self.options.job.map_or(JobAction::Cancel, |_| JobAction::CancelStep(self.step.id.number)),
            );
        }
        self.inform(format_args!("sending Ctrl-C to {}", progress::step_name(self.step.id)));
        if aborts {
            self.inform("forcing job termination");
        }
    }

    /// No node reports until `srun` hangs up on it, so the cancellation is recorded first.
    fn abort(&mut self, cancellation: JobAction) {
        self.troubled = true;
        self.end_tasks(Signal::SIGKILL);
        allocation::act(self.step.id.run.job, cancellation);
        self.leave_soon();
    }

    fn end_tasks(&mut self, signal: Signal) {
        self.ending_with = Some(signal);
        self.broadcast(signal);
    }

    fn act_on_timers(&mut self) {
        let now = Instant::now();
        if self.kill_at.take_if(|at| *at <= now).is_some() {
            self.end_tasks(Signal::SIGKILL);
        }
        if self.stragglers_due.take_if(|at| *at <= now).is_some() && self.progress.any_running() {
            self.inform(format_args!("First task exited {}s ago", self.options.straggler_wait.unwrap_or(0)));
            self.report_states();
            self.inform(format_args!("Terminating {}", progress::step_name(self.step.id)));
            self.abort(JobAction::CancelStep(self.step.id.number));
        }
    }

    /// A chunk is read once every node has joined and has handed on the last.
    fn ask_for_input(&mut self) {
        let is_behind =
            |node: &Node| matches!(node, Node::Expected | Node::Connected { input: Appetite::Eating, .. });
        let is_hungry = |node: &Node| matches!(node, Node::Connected { input: Appetite::Hungry, .. });
        if let Some(ask) = &self.input
            && !self.is_reading
            && !self.nodes.iter().any(is_behind)
            && self.nodes.iter().any(is_hungry)
        {
            self.is_reading = ask.send(()).is_ok();
        }
    }

    fn hand_out(&mut self, chunk: Vec<u8>) {
        self.is_reading = false;
        let (message, next) = match chunk.is_empty() {
            true => (ToTasks::EndOfInput, Appetite::Done),
            false => (ToTasks::Input(chunk.into()), Appetite::Eating),
        };
        for index in 0..self.nodes.len() {
            if let Node::Connected { input: input @ Appetite::Hungry, .. } = &mut self.nodes[index] {
                *input = next;
                self.send(index, &message);
            }
        }
    }

    fn broadcast(&self, signal: Signal) {
        (0..self.nodes.len()).for_each(|index| self.send(index, &signal_message(signal)));
    }

    /// After a failure the node's thread still reads what has arrived, and then finds the end.
    fn send(&self, index: usize, message: &ToTasks) {
        if let Node::Connected { stream, .. } = &self.nodes[index]
            && frame::write(&mut &**stream, message).is_err()
        {
            let _ = stream.shutdown(Shutdown::Write);
        }
    }

    fn report_states(&self) {
        self.progress.states(self.step.id).for_each(|line| self.inform(line));
    }

    fn inform(&self, message: impl std::fmt::Display) {
        inform(self.options, message);
    }

    fn complain(&mut self, message: impl std::fmt::Display) {
        self.troubled = true;
        warn(&error(message).stderr);
    }
}

fn signal_message(signal: Signal) -> ToTasks {
    ToTasks::Signal { signal: signal as i32, reach: Reach::Descendants }
}
