//! Serves a step's tasks with PMI or PMIx, and sees that none waits for ever for one that has gone.
//!
//! Each task has a socket, on which it first waits for its variables. With PMI it then is `PMI_FD`.

mod lifeline;
mod pmi;
mod pmix;

use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use drover_model::{Exit, Mpi};
use drover_wire::Launch;
use drover_wire::mpi::{Departure, FromNode, ToNode, World};

pub use self::lifeline::Lifeline;
use self::pmi::PmiService;
use self::pmix::PmixService;
use super::{Ready, Watch};
use crate::protocol::Site;

/// How long tasks may outlive a fatal loss. Often they are all on their way out, with something to say.
const GRACE: Duration = Duration::from_secs(5);

/// Where the two protocols differ. A task is named by its index on the node.
trait Protocol {
    /// Takes the supervisor's end of the next task's socket, and equips the task's end.
    fn add_task(&mut self, socket: UnixStream, lifeline: &mut Lifeline);
    fn begin(&mut self, world: World, own: usize);
    fn hear(&mut self, message: ToNode);
    fn watch<'a>(&'a self, watch: &mut Watch<'a>);
    /// Adds what is to be said to `srun`. Returns why it can serve no longer, when that happens.
    fn advance(&mut self, ready: &Ready, outbox: &mut Vec<FromNode>) -> Option<String>;
    /// Takes the task's last words, and returns whether its exit is fatal to the others.
    fn exited(&mut self, task: usize, exit: Exit, outbox: &mut Vec<FromNode>) -> bool;
    /// Whether some task has begun to use MPI, and not finished.
    fn is_in_use(&self) -> bool;
    /// Whether some task is known to wait for all the others.
    fn is_waiting(&self) -> bool;
}

pub struct MpiService {
    protocol: Box<dyn Protocol>,
    ranks: Vec<u32>,
    running: usize,
    outbox: Vec<FromNode>,
    /// A task of the world that has exited.
    departure: Option<Departure>,
    /// What to tell `srun` if tasks still use MPI at that time.
    doom: Option<(Instant, FromNode)>,
    verdict: Option<Exit>,
}

impl MpiService {
    /// `None` if the step asks for no MPI.
    pub fn start(launch: &Launch, site: &Site) -> io::Result<Option<Self>> {
        let protocol: Box<dyn Protocol> = match launch.invocation.tasks.as_ref().and_then(|setup| setup.mpi) {
            None | Some(Mpi::None) => return Ok(None),
            Some(Mpi::Pmi2) => Box::new(PmiService::default()),
            Some(Mpi::Pmix) => Box::new(PmixService::new(site, launch.step.id)?),
        };
        let outbox = vec![FromNode::Ready];
        Ok(Some(Self {
            protocol,
            ranks: Vec::new(),
            running: 0,
            outbox,
            departure: None,
            doom: None,
            verdict: None,
        }))
    }

    /// The result is to be dropped once the task has been forked.
    pub fn add_task(&mut self, rank: u32) -> io::Result<Lifeline> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut lifeline = Lifeline::new(theirs);
        self.protocol.add_task(ours, &mut lifeline);
        self.ranks.push(rank);
        self.running += 1;
        Ok(lifeline)
    }

    /// The step's exit, in place of the tasks' own, if `srun` has ended them for MPI's sake.
    pub fn verdict(&self) -> Option<Exit> {
        self.verdict
    }

    /// Returns when to advance even if nothing is ready.
    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) -> Option<Instant> {
        self.protocol.watch(watch);
        self.doom.as_ref().map(|(at, _)| *at).filter(|_| self.protocol.is_in_use())
    }

    /// Returns what is to be said to `srun`.
    pub fn advance(&mut self, ready: &Ready, exits: &[(usize, Exit)], heard: Vec<ToNode>) -> Vec<FromNode> {
        heard.into_iter().for_each(|message| self.hear(message));
        if let Some(reason) = self.protocol.advance(ready, &mut self.outbox) {
            self.doom.get_or_insert((Instant::now() + GRACE, FromNode::Failed(reason)));
        }
        for &(task, exit) in exits {
            let is_fatal = self.protocol.exited(task, exit, &mut self.outbox);
            self.running -= 1;
            if self.departure.is_none_or(|known| is_fatal && !known.is_fatal) {
                self.outbox.push(FromNode::Departed(Departure { rank: self.ranks[task], exit, is_fatal }));
            }
        }
        if !exits.is_empty() && self.running == 0 {
            self.outbox.push(FromNode::Closed);
        }
        self.outbox.extend(self.departure.take_if(|_| self.protocol.is_waiting()).map(FromNode::Stranded));
        let doom = self.doom.take_if(|(at, _)| *at <= Instant::now() && self.protocol.is_in_use());
        self.outbox.extend(doom.map(|(_, message)| message));
        std::mem::take(&mut self.outbox)
    }

    fn hear(&mut self, message: ToNode) {
        match message {
            ToNode::World { world, own } => {
                // `srun` is the user's, so its word is checked against the controller's.
                if world.is_sound()
                    && world.nodes.get(own).is_some_and(|it| it.ranks.iter().eq(self.ranks.clone()))
                {
                    self.protocol.begin(world, own);
                } else {
                    self.outbox.push(FromNode::Failed("the MPI world does not match the step".into()));
                }
            }
            ToNode::Departed(departure) => {
                self.departure = Some(departure);
                if departure.is_fatal {
                    self.doom.get_or_insert((Instant::now() + GRACE, FromNode::Stranded(departure)));
                }
            }
            ToNode::Ending(exit) => self.verdict = Some(exit),
            other => self.protocol.hear(other),
        }
    }
}
