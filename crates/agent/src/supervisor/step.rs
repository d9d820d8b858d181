//! The life of a step on one node: start its tasks, wait for them, kill what they leave, report.

mod start;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{Exit, Outcome, Owner, Reach, StepId, StepReport, StepResult};
use drover_slurm::display::Clock;
use drover_slurm::job_env;
use drover_wire::task_io::Channel;
use drover_wire::{Answer, Question};
use nix::libc;
use nix::poll::PollFlags;
use nix::unistd::Pid;

pub use self::start::Host;
use super::membership::Memberships;
use super::mpi::MpiService;
use super::notes::{Note, Notes};
use super::relay::Relay;
use super::warden::Warden;
use super::{Ready, Watch, child};
use crate::log::step_event;
use crate::processes::{self, figures};
use crate::protocol::Site;
use crate::record::{self, Record};
use crate::spool;

/// How often processes are killed again, and how long `srun` then has to take the last output.
const KILL_INTERVAL: Duration = Duration::from_secs(1);
const SURVIVORS_NAMED: usize = 5;
const LONGEST_GRACE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub struct RunningStep {
    id: StepId,
    owner: Arc<Owner>,
    site: Site,
    record: Record,
    /// Slurm's notice comes from a step's first node alone.
    is_first_node: bool,
    notes: Option<Notes>,
    relay: Option<Relay>,
    mpi: Option<MpiService>,
    /// The first task's error file.
    error_file: Option<File>,
    /// The tasks that are running, each with its index on this node.
    tasks: BTreeMap<Pid, usize>,
    /// The rank of each task, by that index.
    ranks: Vec<u32>,
    /// Each of `tasks` only waits for the real task, in order to run an epilog after it.
    has_stand_ins: bool,
    has_children: bool,
    exit: Exit,
    warden: Warden,
    /// The last process has gone, and the warden has had its say.
    is_closed: bool,
    /// It outranks the tasks' exits.
    failure: Option<StepResult>,
    /// When the grace of a stop runs out.
    kill_at: Option<Instant>,
    /// When processes were last killed, once they are being.
    killed_at: Option<Instant>,
    unkillable_timeout: Duration,
    /// When processes that outlive SIGKILL are given up on.
    give_up_at: Option<Instant>,
}

impl RunningStep {
    pub fn id(&self) -> StepId {
        self.id
    }

    pub fn may_outlive_agent(&self) -> bool {
        !self.site.ends_with_agent && !spool::is_deleted(self.record.file())
    }

    /// Returns when to advance even if nothing is ready.
    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) -> Option<Instant> {
        self.notes.iter().for_each(|notes| watch.add(notes.as_fd(), PollFlags::POLLIN));
        let mpi_due = self.mpi.as_ref().and_then(|mpi| mpi.watch(watch));
        let relay_due = self.relay.as_ref().and_then(|relay| relay.watch(watch));
        self.killed_at
            .map(|at| at + KILL_INTERVAL)
            .or(self.kill_at)
            .into_iter()
            .chain(relay_due)
            .chain(self.warden.watch(watch))
            .chain(mpi_due)
            .min()
    }

    /// Deals with whatever has happened. Returns the report, once it is in the record.
    pub fn advance(
        &mut self,
        ready: &Ready,
        children_exited: bool,
        groups: &mut Memberships,
    ) -> Option<StepReport> {
        let exits = if children_exited { self.reap(libc::WNOHANG) } else { Vec::new() };
        self.read_notes(Some(groups));
        if let Some(relay) = &mut self.relay {
            let signals = relay.advance(ready, &exits);
            if let Some(mpi) = &mut self.mpi {
                let said = mpi.advance(ready, &exits, relay.take_mpi());
                said.into_iter().for_each(|message| relay.send_mpi(message));
            }
            signals.into_iter().for_each(|(signal, reach)| self.signal(signal, reach));
        }

        self.warden.advance(ready, children_exited);
        if !self.has_children && !std::mem::replace(&mut self.is_closed, true) {
            self.tell_of_oom_kills();
        }

        let now = Instant::now();
        let is_abandoned = self.relay.as_ref().is_some_and(Relay::is_closed);
        // A shell dies at its first signal, and the programs that it ran still get their grace.
        let has_exited = self.tasks.is_empty() && self.kill_at.is_none();
        let is_over = has_exited || self.killed_at.is_some() || self.failure.is_some() || is_abandoned;
        let is_over = is_over || self.warden.demands_end();
        if self.has_children && self.give_up_at.is_some_and(|at| at <= now) {
            self.failure = Some(StepResult::Unkillable(self.survivors()));
            return Some(self.report());
        } else if self.has_children && (is_over || self.kill_at.is_some_and(|at| at <= now)) {
            if children_exited || self.killed_at.is_none_or(|at| at + KILL_INTERVAL <= now) {
                self.signal(libc::SIGKILL, Reach::Descendants);
                self.killed_at = Some(now);
                self.give_up_at.get_or_insert(now + self.unkillable_timeout);
            }
        } else if !self.has_children {
            // A slow reader may hold up a step, but not one that has been told to end.
            let out_of_time = self.kill_at.is_some_and(|at| at + KILL_INTERVAL <= now);
            if self.relay.as_mut().is_none_or(Relay::finish) || out_of_time {
                return Some(self.report());
            }
            self.killed_at = self.kill_at;
        }
        None
    }

    fn tell_of_oom_kills(&mut self) {
        let Some((kills, memory)) = self.warden.close() else { return };
        let lines = job_env::out_of_memory_lines(self.id, &self.site.node, kills, memory);
        match (&self.error_file, &mut self.relay) {
            (Some(file), _) => self.has_children = child::write(file, &lines).is_ok(),
            (None, Some(relay)) => relay.notice(&lines),
            (None, None) => {}
        }
        self.relay.iter_mut().for_each(|relay| relay.out_of_memory(self.warden.oom_killed_ranks()));
    }

    /// Names the first few of the step's processes.
    fn survivors(&self) -> String {
        let members = self.members(Reach::Descendants);
        let named: Vec<_> = members.iter().take(SURVIVORS_NAMED).map(|&pid| figures::label(pid)).collect();
        match (members.len(), named.join(", ")) {
            (1, named) => format!("process {named}"),
            (..=SURVIVORS_NAMED, named) => format!("processes {named}"),
            (count, named) => format!("processes {named} and {} more", count - SURVIVORS_NAMED),
        }
    }

    fn report(&mut self) -> StepReport {
        // On a network file system, closing is what makes the output visible elsewhere.
        self.error_file = None;
        self.exit = self.mpi.take().and_then(|mpi| mpi.verdict()).unwrap_or(self.exit);
        let result = self.failure.take().unwrap_or(match self.warden.out_of_memory() {
            Some(memory) => StepResult::OutOfMemory(self.exit, memory),
            None => StepResult::Exited(self.exit),
        });
        let report = record::report(self.id, result, self.warden.usage());
        if let Err(error) = self.record.finish(&report) {
            step_event!(WARN, self.id, %error, "cannot write a step's record");
        }
        report
    }

    fn read_notes(&mut self, mut groups: Option<&mut Memberships>) {
        while let Some((note, file)) = self.notes.as_ref().and_then(Notes::receive) {
            match (note, file, &mut self.relay) {
                (Note::Groups(list), ..) => {
                    groups.iter_mut().for_each(|it| it.remember(&self.owner, list.clone()))
                }
                (Note::File { task, channel }, Some(file), Some(relay)) if relay.labels() => {
                    relay.divert(task, channel, file);
                }
                (Note::File { channel: Channel::Error, .. }, file, _) => self.error_file = file,
                (Note::File { .. }, ..) => {}
                (Note::Unrunnable(code, reason), ..) => {
                    _ = self.failure.get_or_insert(StepResult::Unrunnable(code, reason))
                }
                (Note::Unconfined(reason), ..) => {
                    _ = self.failure.get_or_insert(StepResult::NotStarted(reason))
                }
                (Note::Failed { task, reason }, _, relay) => {
                    relay.iter_mut().for_each(|relay| relay.launch_failed(task, &reason));
                    self.failure.get_or_insert(StepResult::LaunchFailed(reason));
                }
            }
        }
    }

    /// Collects children that have exited, and returns the tasks among them.
    fn reap(&mut self, mut flags: i32) -> Vec<(usize, Exit)> {
        let mut exits = Vec::new();
        loop {
            let (pid, status) = self.warden.wait(flags);
            if pid <= 0 {
                self.has_children = pid == 0;
                return exits;
            }
            flags = libc::WNOHANG;
            if let Some(index) = self.tasks.remove(&Pid::from_raw(pid)) {
                let exit = match libc::WIFSIGNALED(status) {
                    true => Exit::Signal(libc::WTERMSIG(status) as u8),
                    false => Exit::Code(libc::WEXITSTATUS(status) as u8),
                };
                self.exit = self.exit.worse(exit);
                exits.push((index, exit));
            }
        }
    }

    pub fn answer(&mut self, question: Question) -> Answer {
        match question {
            Question::Usage => Answer::Usage(self.warden.usage_now()),
            Question::Processes => {
                let rank = |pid| self.tasks.get(&pid).and_then(|&index| self.ranks.get(index)).copied();
                let members = self.members(Reach::Descendants).into_iter();
                Answer::Processes(members.map(|pid| (pid.as_raw().unsigned_abs(), rank(pid))).collect())
            }
            Question::Notify(message) => {
                self.read_notes(None);
                self.tell(&job_env::error_line(message));
                Answer::Notified
            }
            Question::Attach { address, secret, certificate, input_rank } => match &mut self.relay {
                Some(relay) => relay.attach(&address, certificate.as_ref(), secret.into_vec(), input_rank),
                None => Answer::Failed("a batch script's streams are files".into()),
            },
        }
    }

    pub fn signal(&self, signal: i32, reach: Reach) {
        match (signal, reach) {
            (libc::SIGKILL, Reach::Descendants) => self.warden.kill_all(),
            (libc::SIGSTOP, Reach::Descendants) => processes::signal_descendants(signal),
            (_, Reach::Leaders) if self.has_stand_ins => {
                let real = |&stand_in| processes::descendants(stand_in).first().copied().unwrap_or(stand_in);
                self.tasks.keys().map(real).for_each(|pid| processes::signal(pid, signal));
            }
            _ => self.members(reach).into_iter().for_each(|pid| processes::signal(pid, signal)),
        }
    }

    fn members(&self, reach: Reach) -> Vec<Pid> {
        let mut members = Vec::from_iter(self.tasks.keys().copied());
        if reach == Reach::Descendants {
            let mut seen = BTreeSet::from_iter(members.clone());
            members.extend(processes::descendants(Pid::this()).into_iter().filter(|pid| seen.insert(*pid)));
        }
        members
    }

    /// Said again, it can only shorten the grace.
    pub fn stop(&mut self, cause: &Outcome, grace: Duration) {
        let first_time = self.kill_at.is_none();
        if first_time && !self.tasks.is_empty() {
            self.announce(cause, grace);
            let members = self.members(Reach::Descendants);
            let signals =
                if grace.is_zero() { &[libc::SIGKILL][..] } else { &[libc::SIGCONT, libc::SIGTERM] };
            for &signal in signals {
                members.iter().for_each(|&pid| processes::signal(pid, signal));
                if signal == libc::SIGCONT {
                    processes::await_delivery(&members, signal);
                }
            }
        }
        let deadline = Instant::now() + grace.min(LONGEST_GRACE);
        self.kill_at = Some(self.kill_at.map_or(deadline, |earlier| earlier.min(deadline)));
    }

    fn announce(&mut self, cause: &Outcome, grace: Duration) {
        self.read_notes(None);
        self.relay.iter_mut().for_each(|relay| relay.stopping(grace));
        if !self.is_first_node {
            return;
        }
        let line =
            job_env::stop_line(self.id, &self.site.node, cause, &Clock::from_environment(drover_wire::now()));
        self.tell(&line);
    }

    /// Writes a line among the tasks' errors.
    fn tell(&mut self, line: &str) {
        match (&self.error_file, &mut self.relay) {
            (Some(file), _) => _ = child::write(file, line),
            (None, Some(relay)) => relay.notice(line),
            (None, None) => {}
        }
    }

    /// Kills every process and waits for them, leaving the record without a report.
    pub fn abort(mut self) {
        while self.has_children {
            self.signal(libc::SIGKILL, Reach::Descendants);
            self.reap(0);
        }
    }
}
