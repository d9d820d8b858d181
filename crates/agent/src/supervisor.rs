//! A supervisor: one thread that holds one step at a time, whether or not its agent lives.
//!
//! It is a child subreaper, so every process that a job's step starts stays below it.

mod account;
mod child;
mod duty;
mod files;
mod forking;
mod hooks;
mod membership;
mod mpi;
mod notes;
mod output;
mod pam;
mod peer;
mod program;
mod relay;
mod step;
mod task;
mod view;
mod warden;
mod watch;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use drover_model::{StepId, StepResult, Usage};
pub use drover_slurm::describe;
use drover_wire::{Answer, Launch};
use nix::libc;
use nix::poll::PollFlags;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

pub use self::files::create_output;
use self::membership::Memberships;
use self::peer::Peer;
pub use self::program::{find as find_program, kernel_resource};
use self::step::RunningStep;
use self::view::{Additions, Views};
pub use self::warden::Ledger;
use self::watch::{Ready, Watch};
use crate::confine::Lease;
use crate::protocol::{FromSupervisor, Site, ToSupervisor};
use crate::record::{self, Record};
use crate::spool::Spool;

/// How often a supervisor with no agent checks that its cluster still exists.
const ORPHAN_CHECK: Duration = Duration::from_secs(5);

/// Serves the agent that started this process, and its successors, until there is nothing to do.
pub fn supervise() -> io::Result<()> {
    // Whatever started the agent may have leaked descriptors, which must not reach a job.
    // SAFETY: nothing in this process owns a descriptor yet.
    unsafe { forking::close_all_but_streams() }?;
    let listener = UnixListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (first, _) = listener.accept().map_err(|error| {
        io::Error::new(error.kind(), format!("only an agent can start a supervisor: {error}"))
    })?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdout(&null)?;
    prctl::set_name(c"drover")?;
    expose_to_oom_killer();
    stop_ignoring_signals();
    let child_exits = SigSet::from(Signal::SIGCHLD);
    child_exits.thread_set_mask()?;
    let exits = SignalFd::with_flags(&child_exits, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    first.set_nonblocking(true)?;
    let agent = Some(Peer::new(first));
    Supervisor {
        listener,
        agent,
        exits,
        null,
        memberships: Memberships::default(),
        views: Views::default(),
        step: None,
        lease: None,
    }
    .serve()
}

/// `nohup drover up &` leaves signals ignored, and tasks would inherit that. With SIGCHLD ignored, exit
/// codes would be lost. SIGPIPE is given back to each task as it starts.
fn stop_ignoring_signals() {
    for signal in (1..=libc::SIGRTMAX()).filter(|&signal| signal != libc::SIGPIPE) {
        // SAFETY: the default action is no handler. A signal that cannot be changed is an error, and no more.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// A daemon may be shielded from the kernel's killing for memory. Tasks would inherit that, and one at
/// its limit would then hang or take another's life.
fn expose_to_oom_killer() {
    const SCORE: &str = "/proc/self/oom_score_adj";
    if std::fs::read(SCORE).is_ok_and(|score| score.starts_with(b"-")) {
        let _ = std::fs::write(SCORE, "0");
    }
}

struct Supervisor {
    listener: UnixListener,
    agent: Option<Peer<UnixStream>>,
    exits: SignalFd,
    null: File,
    memberships: Memberships,
    views: Views,
    step: Option<RunningStep>,
    /// Keeps the node's cgroup while there is no agent to.
    lease: Option<Lease>,
}

impl Supervisor {
    fn serve(mut self) -> io::Result<()> {
        while self.agent.is_some() || self.step.is_some() {
            let ready = self.wait()?;
            self.views.advance(&ready);
            let children_exited = ready.has(&self.exits) && self.exits.read_signal()?.is_some();
            let carry_on = match &self.agent {
                Some(agent) => !ready.has(agent) || self.hear_agent(),
                // The next agent is heard only after all that the last one said.
                None if ready.has(&self.listener) => self.accept_agent(),
                None => self.step.as_ref().is_some_and(RunningStep::may_outlive_agent),
            };
            if !carry_on {
                break;
            }
            if let Some(step) = &mut self.step
                && let Some(report) = step.advance(&ready, children_exited, &mut self.memberships)
            {
                self.step = None;
                self.tell(&FromSupervisor::Report(report));
            }
        }
        self.step.into_iter().for_each(RunningStep::abort);
        Ok(())
    }

    fn wait(&self) -> io::Result<Ready> {
        let mut watch = Watch::default();
        watch.add(self.exits.as_fd(), PollFlags::POLLIN);
        match &self.agent {
            Some(agent) => agent.watch(&mut watch),
            None => watch.add(self.listener.as_fd(), PollFlags::POLLIN),
        }
        if self.step.is_some() {
            self.views.watch(&mut watch);
        }
        let step_deadline = self.step.as_ref().and_then(|step| step.watch(&mut watch));
        let orphan_check = self.agent.is_none().then(|| Instant::now() + ORPHAN_CHECK);
        watch.wait(step_deadline.into_iter().chain(orphan_check).min())
    }

    /// A failure costs the agent one try, and the step nothing.
    fn accept_agent(&mut self) -> bool {
        if let Ok((stream, _)) = self.listener.accept()
            && stream.set_nonblocking(true).is_ok()
        {
            self.agent = Some(Peer::new(stream));
        }
        true
    }

    /// Returns whether to carry on.
    fn hear_agent(&mut self) -> bool {
        let Some(agent) = &mut self.agent else { return true };
        let (orders, is_open) = agent.exchange();
        for order in orders {
            let held = self.step.as_ref().map(RunningStep::id);
            match (order, &mut self.step) {
                (ToSupervisor::Abort, _) => return false,
                (ToSupervisor::Launch(launch, site), None) => self.launch(*launch, *site),
                (ToSupervisor::Ask | ToSupervisor::Launch(..), _) => {
                    self.tell(&FromSupervisor::Holding(held))
                }
                (ToSupervisor::Signal { step, signal, reach }, Some(running)) if held == Some(step) => {
                    running.signal(signal, reach);
                }
                (ToSupervisor::Stop { step, cause, grace }, Some(running)) if held == Some(step) => {
                    running.stop(&cause, grace);
                }
                (ToSupervisor::Question { ticket, step, question }, running) => {
                    let running = running.as_mut().filter(|_| held == Some(step));
                    let answer = running.map_or(Answer::NotHere, |running| running.answer(question));
                    self.tell(&FromSupervisor::Answer { ticket, answer });
                }
                // The step has just ended, or another supervisor has it.
                (ToSupervisor::Signal { .. } | ToSupervisor::Stop { .. }, _) => {}
            }
        }
        if !is_open {
            self.agent = None;
        }
        is_open || self.step.as_ref().is_some_and(RunningStep::may_outlive_agent)
    }

    fn launch(&mut self, launch: Launch, site: Site) {
        let id = launch.step.id;
        if self.lease.as_ref().map(Lease::cgroups) != site.cgroups.as_ref() {
            match site.cgroups.as_ref().map(Lease::take).transpose() {
                Ok(lease) => self.lease = lease,
                Err(error) => return self.refuse(id, format!("cannot confine the step: {error}")),
            }
        }
        match Record::claim(&Spool::new(&site.spool).record(id)) {
            Ok(record) => self.start(launch, site, record),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.tell(&FromSupervisor::Holding(None))
            }
            Err(error) => self.refuse(id, format!("cannot write to the spool: {error}")),
        }
    }

    fn start(&mut self, mut launch: Launch, site: Site, record: Record) {
        let mut private = vec![self.listener.as_raw_fd()];
        private.extend(self.agent.as_ref().map(|agent| agent.as_fd().as_raw_fd()));
        // The site's scripts see the node as it is, and what they change is the node's.
        let is_the_jobs = launch.step.duty.is_none() && nix::unistd::geteuid().is_root();
        let membership = match is_the_jobs.then(|| self.memberships.of(&launch, &site, &private)).transpose()
        {
            Ok(membership) => membership.flatten(),
            Err(error) => {
                let cause = format!("cannot look up user {}: {}", launch.job.owner.user, describe(&error));
                let report = record::report(launch.step.id, StepResult::NotStarted(cause), Usage::default());
                // Without this, the next agent finds the step lost in any case.
                let _ = record.finish(&report);
                return self.tell(&FromSupervisor::Report(report));
            }
        };
        let (groups, mut additions) = match membership {
            Some(it) => {
                (Some(it.groups), Additions { passwd: it.passwd, group: it.group, hosts: Vec::new() })
            }
            None => (None, Additions::default()),
        };
        if is_the_jobs {
            additions.hosts = std::mem::take(&mut launch.addresses);
        }
        let host =
            step::Host { null: &self.null, groups: groups.as_deref(), private, lease: self.lease.as_ref() };
        let spool = Spool::new(&site.spool);
        self.step =
            Some(self.views.within(additions, &spool, || RunningStep::start(&launch, site, record, host)));
    }

    fn refuse(&mut self, step: StepId, cause: String) {
        self.tell(&FromSupervisor::Report(record::report(
            step,
            StepResult::NotStarted(cause),
            Usage::default(),
        )));
    }

    /// With no agent to tell, the next one reads the record.
    fn tell(&mut self, message: &FromSupervisor) {
        if let Some(agent) = &mut self.agent {
            agent.send(message);
        }
    }
}
