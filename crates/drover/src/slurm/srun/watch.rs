//! Follows a running step to its end: hands out input, passes on signals, and reports exits.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{Exit, IndexSet, JobAction, Outcome, Reach, Step, StepRules, StepShare};
use drover_slurm::Failure;
use drover_slurm::submit::Options;
use drover_wire::ClientError;
use drover_wire::mpi::{FromNode, ToNode};
use drover_wire::task_io::{FromTasks, ToTasks};
use nix::sys::signal::Signal;

use super::events::{Event, Events};
use super::exchange::{self, Action, Exchange};
use super::links::Links;
use super::progress::{self, Progress};
use super::streams::Input;
use super::terminal::Terminal;
use super::{allocation, error, inform};
use crate::slurm::{call_failure, warn};

/// A second Ctrl-C within this time ends the step.
const INTERRUPT_WINDOW: Duration = Duration::from_secs(1);
/// How long `srun` waits for what should be at hand: tasks that it has signalled, or the last word
/// of the controller or a node when the other has said that the step is over.
const LINGER: Duration = Duration::from_secs(5);
/// Slurm promises to wait this much longer than the tasks' grace.
const GRACE_MARGIN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cancel {
    Job,
    Step,
}

struct Watcher<'a> {
    /// The parts of the step. Messages name it by the first.
    steps: &'a [Arc<Step>],
    /// Those of every part in turn.
    shares: Vec<&'a StepShare>,
    options: &'a Options,
    rules: StepRules,
    terminal: Option<&'a Terminal>,
    links: Links,
    progress: Progress,
    /// Made when the first node asks for it.
    mpi: Option<Exchange>,
    /// The exit that an MPI abort gives, whatever becomes of the tasks.
    verdict: Option<Exit>,
    input: Option<Input>,
    /// A node was lost, and the others' tasks were ended for it.
    lost_node: bool,
    /// The last signal that is to end the tasks, which a node that joins late gets too.
    ending_with: Option<Signal>,
    /// Ranks whose exits say nothing, since they never ran.
    unlaunched: IndexSet,
    /// Something went wrong that no task's exit may show.
    troubled: bool,
    said_aborted: bool,
    /// One task's failure is ending the others.
    is_terminating: bool,
    interrupted_at: Option<Instant>,
    /// A node ended the step with output still unsent.
    was_outrun: bool,
    /// When `--wait` runs out.
    stragglers_due: Option<Instant>,
    kill_at: Option<Instant>,
    leave_at: Option<Instant>,
    /// The controller has said all that it will.
    is_over: bool,
}

/// Returns the exit that `srun` takes as its own.
pub fn watch(
    events: &Events,
    steps: &[Arc<Step>],
    options: &Options,
    rules: StepRules,
    input: Option<File>,
    terminal: Option<&Terminal>,
) -> Result<Exit, Failure> {
    events.await_steps(steps.iter().map(|step| step.id).collect());
    let shares: Vec<_> = steps.iter().flat_map(|step| &step.shares).collect();
    let mut watcher = Watcher {
        steps,
        options,
        rules,
        terminal,
        links: Links::new(shares.len()),
        progress: Progress::new(&shares),
        shares,
        input: input.map(|file| Input::start(file, events)).transpose()?,
        lost_node: false,
        mpi: None,
        verdict: None,
        ending_with: None,
        unlaunched: IndexSet::default(),
        troubled: false,
        said_aborted: false,
        is_terminating: false,
        interrupted_at: None,
        was_outrun: false,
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
        watcher.input.iter_mut().for_each(|input| input.ask(&watcher.links));
    }
    if watcher.lost_node {
        return Ok(Exit::Code(1));
    }
    if let Some(exit) = watcher.verdict {
        return Ok(exit);
    }
    let failed = watcher.troubled || watcher.progress.any_running();
    Ok(if failed { watcher.progress.worst.worse(Exit::Code(1)) } else { watcher.progress.worst })
}

impl Watcher<'_> {
    fn is_done(&self) -> bool {
        self.is_over && !self.links.any_connected() || self.leave_at.is_some_and(|at| at <= Instant::now())
    }

    fn is_ending(&self) -> bool {
        self.ending_with.is_some()
    }

    fn leave_soon(&mut self) {
        self.leave_at.get_or_insert_with(|| Instant::now() + LINGER);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Signal(signal) => self.signalled(signal),
            Event::Ended(answer) => self.hear_controller(answer),
            Event::Answer(_) | Event::ReaderLeft => {}
            Event::Joined(index, stream) => {
                self.links.join(index, stream);
                if index == 0 {
                    self.pass_on_size();
                }
                self.ending_with
                    .into_iter()
                    .for_each(|signal| self.links.send(index, &signal_message(signal)));
            }
            Event::Node(index, Some(message)) => self.hear_node(index, message),
            Event::Node(index, None) => self.lose(index),
            Event::Input(chunk) => {
                if let Some(input) = &mut self.input {
                    input.hand_out(chunk, &mut self.links);
                }
            }
            Event::StreamFailed(reason) => self.complain(reason),
        }
    }

    fn hear_node(&mut self, index: usize, message: FromTasks) {
        match message {
            FromTasks::InputTaken { wants_more } => self.links.input_taken(index, wants_more),
            FromTasks::Exited { ranks, exit } => self.exited(index, ranks.into_iter().collect(), exit),
            FromTasks::OutOfMemory { ranks } => {
                self.complain(progress::out_of_memory(&self.shares[index].node, &ranks.into_iter().collect()))
            }
            FromTasks::Mpi(message) => self.hear_mpi(index, message),
            FromTasks::LaunchFailed { rank, reason } => {
                self.unlaunched.insert_all(&self.shares[index].ranks);
                self.complain(format_args!("task {rank} launch failed: {reason}"));
                self.end_other_parts();
            }
            FromTasks::Stopping { grace } => self.say_aborted(grace.saturating_add(GRACE_MARGIN)),
            FromTasks::Finished => {
                self.links.close(index);
                // An allocation of its own it must see through, however long the controller is away.
                if self.options.job.is_some() && self.links.all_closed() && !self.lost_node {
                    self.leave_soon();
                }
            }
            FromTasks::Hello { .. } | FromTasks::Output { .. } | FromTasks::Skipped { .. } => {}
        }
    }

    fn hear_mpi(&mut self, index: usize, message: FromNode) {
        let spares_survivors = self.options.kill_on_bad_exit == Some(false);
        let mpi = self.mpi.get_or_insert_with(|| {
            Exchange::new(exchange::world(self.steps.iter().map(Arc::as_ref)), spares_survivors)
        });
        for action in mpi.hear(index, message) {
            match action {
                Action::Send(nodes, message) => {
                    let message = ToTasks::Mpi(message);
                    nodes.into_iter().for_each(|index| self.links.send(index, &message));
                }
                Action::Warn(text) => warn(&error(text).stderr),
                // Tasks that are being ended keep their grace.
                Action::End(..) if self.said_aborted || self.is_ending() => {}
                Action::End(reason, exit) => {
                    match exit {
                        Exit::SUCCESS => self.inform(reason),
                        _ => warn(&error(reason).stderr),
                    }
                    self.verdict = Some(exit);
                    self.links.broadcast(&ToTasks::Mpi(ToNode::Ending(exit)));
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
        // A cancellation kills at once, so it is recorded only when the tasks have had their grace.
        if self.is_terminating && !self.progress.any_running() {
            allocation::cancel_step(self.steps);
        }
        let kills_others = exit != Exit::SUCCESS && self.rules.kill_on_bad_exit;
        if exit != Exit::SUCCESS && self.verdict != Some(Exit::SUCCESS) {
            warn(&error(progress::failure(&self.shares[index].node, &ranks, exit)).stderr);
        }
        if kills_others && !self.is_ending() {
            self.inform(format_args!("Terminating {}", progress::step_name(self.steps[0].id)));
            self.terminate();
        }
        let wait = Some(self.rules.straggler_wait)
            .filter(|wait| !wait.is_zero())
            .and_then(|wait| Instant::now().checked_add(wait));
        self.stragglers_due = self.stragglers_due.or(wait).filter(|_| !self.is_ending());
    }

    fn hear_controller(&mut self, answer: Result<Vec<Arc<Step>>, ClientError>) {
        self.is_over = true;
        let steps = match answer {
            Ok(steps) => steps,
            // The nodes that are connected will say how their tasks end.
            Err(_) if !self.links.any_expected() => return,
            Err(cause) => {
                warn(&call_failure("srun: error: Unable to follow the step: ", &cause).stderr);
                return self.leave_at = Some(Instant::now());
            }
        };
        self.leave_soon();
        for step in steps {
            match step.ended.as_ref().map(|ending| &ending.outcome) {
                Some(Outcome::NodeFailed { node, cause }) => {
                    let index = self.shares.iter().position(|share| share.node == *node);
                    index.into_iter().for_each(|index| _ = self.links.close(index));
                    if self.progress.any_running() || self.progress.worst != Exit::SUCCESS {
                        if !std::mem::replace(&mut self.lost_node, true) {
                            self.complain(format_args!("Node failure on {node}"));
                        }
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
    }

    fn lose(&mut self, index: usize) {
        if !self.links.close(index) {
            return;
        }
        // A node that is told to end a step hangs up on an `srun` whose reader has fallen behind.
        if self.is_over
            || self.is_ending()
            || self.said_aborted
            || allocation::is_ending(self.steps[0].id.run.job)
        {
            if !std::mem::replace(&mut self.was_outrun, true) {
                self.complain("Timed out waiting for job step to complete");
            }
        } else {
            self.lost_node = true;
            self.complain(format_args!("Node failure on {}", self.shares[index].node));
            self.end_other_parts();
        }
    }

    /// The controller ends only the part that has failed.
    fn end_other_parts(&mut self) {
        if self.steps.len() > 1 {
            self.terminate();
        }
    }

    fn terminate(&mut self) {
        if self.progress.any_running() && !self.is_ending() {
            self.is_terminating = true;
            self.end_tasks(Signal::SIGTERM);
            self.kill_at = Some(Instant::now() + LINGER);
        }
    }

    fn signalled(&mut self, signal: Signal) {
        match signal {
            Signal::SIGINT => self.interrupted(),
            Signal::SIGUSR1 | Signal::SIGUSR2 => self.broadcast(signal),
            Signal::SIGWINCH => self.pass_on_size(),
            Signal::SIGALRM | Signal::SIGCHLD => {}
            // The end of a job signals its script's processes, this one too. The tasks keep their grace.
            Signal::SIGTERM
                if self.options.job.is_some() && allocation::is_ending(self.steps[0].id.run.job) => {}
            _ => {
                self.inform("forcing job termination");
                self.abort(Cancel::Step);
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
        self.inform(format_args!("sending Ctrl-C to {}", progress::step_name(self.steps[0].id)));
        if aborts {
            self.inform("forcing job termination");
            self.abort(self.options.job.map_or(Cancel::Job, |_| Cancel::Step));
        }
    }

    /// No node reports until `srun` hangs up on it, so the cancellation is recorded first.
    fn abort(&mut self, what: Cancel) {
        self.troubled = true;
        self.end_tasks(Signal::SIGKILL);
        match what {
            Cancel::Job => allocation::act(self.steps[0].id.run.job, JobAction::Cancel),
            Cancel::Step => allocation::cancel_step(self.steps),
        }
        self.leave_soon();
        self.say_aborted(LINGER);
    }

    fn say_aborted(&mut self, wait: Duration) {
        if !std::mem::replace(&mut self.said_aborted, true) && !self.is_terminating {
            let seconds = wait.as_secs();
            self.inform(format_args!(
                "Job step aborted: Waiting up to {seconds} seconds for job step to finish."
            ));
        }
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
            self.inform(format_args!("First task exited {}s ago", self.rules.straggler_wait.as_secs()));
            self.report_states();
            self.inform(format_args!("Terminating {}", progress::step_name(self.steps[0].id)));
            self.abort(Cancel::Step);
        }
    }

    fn broadcast(&self, signal: Signal) {
        self.links.broadcast(&signal_message(signal));
    }

    fn pass_on_size(&self) {
        if let Some(Ok(size)) = self.terminal.map(Terminal::size) {
            self.links.broadcast(&ToTasks::Resize(size));
        }
    }

    fn report_states(&self) {
        self.progress.states(self.steps[0].id).for_each(|line| self.inform(line));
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
