//! The agent's supervisors: it finds those of an earlier agent, starts more, and retires idle ones.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use drover_model::StepId;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Event;
use super::link::Link;
use crate::protocol::ToSupervisor;

const IDLE_LIFE: Duration = Duration::from_secs(10);

/// Also the name of its socket.
pub type Id = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// An earlier agent started it, and it has yet to say what it holds.
    Unknown,
    Idle(Instant),
    Holding(StepId),
}

pub struct Pool {
    sockets: PathBuf,
    events: mpsc::Sender<Event>,
    members: BTreeMap<Id, (State, Link)>,
    next_id: Id,
    /// Those before it were started by an earlier agent.
    first_own: Id,
}

impl Pool {
    pub fn recover(sockets: PathBuf, events: mpsc::Sender<Event>) -> io::Result<Self> {
        let mut pool = Self { sockets, events, members: BTreeMap::new(), next_id: 0, first_own: 0 };
        for entry in std::fs::read_dir(&pool.sockets)? {
            let Some(id) = entry?.file_name().to_str().and_then(|name| name.parse::<Id>().ok()) else {
                continue;
            };
            pool.next_id = pool.next_id.max(id.saturating_add(1));
            match pool.connect(id) {
                Ok(link) => {
                    link.send(&ToSupervisor::Ask);
                    pool.members.insert(id, (State::Unknown, link));
                }
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => _ = pool.remove(id),
                Err(error) => return Err(error),
            }
        }
        pool.first_own = pool.next_id;
        Ok(pool)
    }

    /// Gives the step to the supervisor that was busy last, so that spare ones grow idle.
    pub fn assign(&mut self, step: StepId, order: &ToSupervisor) -> io::Result<()> {
        let id = match self.idle().max() {
            Some((_, id)) => id,
            None => self.start()?,
        };
        if let Some((state, link)) = self.members.get_mut(&id) {
            *state = State::Holding(step);
            link.send(order);
        }
        Ok(())
    }

    /// The socket is bound and dialled first: from its first moment, a supervisor can be found by
    /// the next agent and will notice the death of this one.
    fn start(&mut self) -> io::Result<Id> {
        let id = self.next_id;
        self.next_id += 1;
        let listener = drover_wire::listen(&self.socket(id))?;
        let started = self.connect(id).and_then(|link| spawn(listener.into()).map(|()| link));
        let link = started.inspect_err(|_| _ = self.remove(id))?;
        self.members.insert(id, (State::Idle(Instant::now()), link));
        Ok(id)
    }

    fn connect(&self, id: Id) -> io::Result<Link> {
        let stream = drover_wire::connect(&self.socket(id))?;
        Link::open(stream, self.events.clone(), move |message| Event::Supervisor(id, message))
    }

    fn socket(&self, id: Id) -> PathBuf {
        self.sockets.join(id.to_string())
    }

    /// Returns the state that it replaces.
    pub fn set_state(&mut self, id: Id, state: State) -> Option<State> {
        // An earlier agent's supervisor may be of an earlier release, which would pass over part of a launch.
        if id < self.first_own && matches!(state, State::Idle(_)) {
            return self.remove(id);
        }
        self.members.get_mut(&id).map(|member| std::mem::replace(&mut member.0, state))
    }

    pub fn remove(&mut self, id: Id) -> Option<State> {
        // If the socket stays, the next agent finds it dead and tries again.
        let _ = std::fs::remove_file(self.socket(id));
        self.members.remove(&id).map(|(state, _)| state)
    }

    /// Sends to the step's holder, and to any supervisor that might be.
    pub fn tell_holder(&self, step: StepId, order: &ToSupervisor) {
        self.might_hold(step).for_each(|link| link.send(order));
    }

    pub fn might_hold(&self, step: StepId) -> impl Iterator<Item = &Link> {
        let candidates = [State::Unknown, State::Holding(step)];
        self.members.values().filter(move |(state, _)| candidates.contains(state)).map(|(_, link)| link)
    }

    pub fn tell_all(&self, order: &ToSupervisor) {
        self.members.values().for_each(|(_, link)| link.send(order));
    }

    pub fn states(&self) -> impl Iterator<Item = State> {
        self.members.values().map(|(state, _)| *state)
    }

    pub fn next_retirement(&self) -> Option<Instant> {
        self.idle().min().map(|(since, _)| since + IDLE_LIFE)
    }

    pub fn retire_idle(&mut self, now: Instant) {
        let spare: Vec<_> = self.idle().filter(|&(since, _)| since + IDLE_LIFE <= now).collect();
        for (_, id) in spare {
            self.remove(id);
        }
    }

    fn idle(&self) -> impl Iterator<Item = (Instant, Id)> {
        self.members.iter().filter_map(|(&id, (state, _))| match state {
            State::Idle(since) => Some((*since, id)),
            State::Unknown | State::Holding(_) => None,
        })
    }
}

/// The supervisor finds its socket as its standard output, and shares the agent's other streams.
fn spawn(listener: OwnedFd) -> io::Result<()> {
    // This link leads to the running program even if its file has been replaced.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("drover").arg("supervisor").stdout(listener).current_dir("/");
    // SAFETY: both calls are plain system calls, which are safe between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            nix::unistd::setsid()?;
            // A supervisor that was stopped must still learn that its agent has gone.
            Ok(prctl::set_pdeathsig(Signal::SIGCONT)?)
        });
    }
    let mut child = command.spawn()?;
    tokio::spawn(async move { child.wait().await });
    Ok(())
}
