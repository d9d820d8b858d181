//! A cluster's stand-in nodes, all on one thread, and the books of what they run.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use drover_model::{JobId, MiB, NodeName, StepId, Topology};
use drover_wire::remote::{Greeting, Invitation, Response, Role, Token};
use drover_wire::tls::{self, Dialler, Identity};
use drover_wire::{Client, HostOrder, Reply, Request};
use nix::sched::{CloneFlags, unshare};
use nix::sys::resource::{Resource, getrlimit};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use crate::stand_in::{self, News, StandIn};
use crate::workload::{CPUS_OF_A_NODE, GPUS_OF_A_NODE, MIB_OF_A_NODE};

/// For the controller's clients and files.
const SPARE_DESCRIPTORS: usize = 1500;
const JOINS_AT_ONCE: usize = 16;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// It ends a run that hangs, and measures nothing.
const PATIENCE: Duration = Duration::from_secs(20 * 60);

pub struct Nodes {
    pub count: usize,
    /// How many also hold a connection that watches the leader.
    pub watchers: usize,
    shared: Arc<Shared>,
    runtime: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Default)]
struct Shared {
    books: Mutex<Books>,
    changed: Condvar,
}

#[derive(Default)]
pub struct Books {
    pub connected: HashSet<usize>,
    /// Every job that has ever been launched.
    pub started: HashSet<JobId>,
    pub acknowledged: usize,
    /// Each job ends as soon as it is launched.
    pub ends_at_once: bool,
    machines: HashMap<usize, Machine>,
    /// With their nodes. Those that are not in `running` have ended since.
    launched: Vec<(usize, StepId)>,
    running: HashSet<StepId>,
    probe: Probe,
}

struct Machine {
    stand_in: StandIn,
    ends: UnboundedSender<StepId>,
    power: AbortHandle,
}

/// What has followed the end of one step, timed on the nodes' own thread.
#[derive(Clone, Copy, Default)]
pub struct Probe {
    step: Option<StepId>,
    reported: Option<Instant>,
    pub to_acknowledge: Option<Duration>,
    pub to_launch: Option<Duration>,
}

pub fn name(node: usize) -> NodeName {
    format!("n{node:05}").into()
}

/// The first tenth have GPUs.
pub fn with_gpus(count: usize) -> usize {
    count.div_ceil(10)
}

impl Nodes {
    /// Returns once each has joined with a token of its own, and registered.
    pub fn join(mut client: Client, count: usize) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let (parted, has_parted) = std::sync::mpsc::channel();
        let thread = std::thread::spawn(move || {
            // Or each command that is timed would first copy and close every node's sockets. The runtime
            // is older, so other threads still have the descriptor that wakes it.
            parted.send(unshare(CloneFlags::CLONE_FILES)).unwrap();
            _ = runtime.block_on(stopped);
        });
        has_parted.recv().unwrap().unwrap();
        let (most_files, _) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        let watchers = count.min((most_files as usize).saturating_sub(count + SPARE_DESCRIPTORS));
        let nodes =
            Self { count, watchers, shared: Arc::default(), runtime: handle, thread: Some((stop, thread)) };
        for node in 0..count {
            let role = Role::Node { partitions: Vec::new(), features: Vec::new() };
            let invitation = Invitation { name: Some(name(node)), role, lifetime: 90 * DAY };
            let order = Request::Hosts(HostOrder::Invite { invitation, valid_for: DAY });
            let Reply::Token(token) = client.call(&order).unwrap() else { panic!("no token came") };
            let (shared, gpus) =
                (nodes.shared.clone(), if node < with_gpus(count) { GPUS_OF_A_NODE } else { 0 });
            nodes.runtime.spawn(async move {
                shared.boot(&Handle::current(), node, enrol(token, name(node), gpus, node < watchers).await);
            });
            drop(nodes.until("nodes to join", |books| books.connected.len() + JOINS_AT_ONCE > node));
        }
        nodes.until_all_are_connected();
        nodes
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.shared.books.lock().unwrap()
    }

    fn within(&self, bound: Duration, is_met: impl Fn(&Books) -> bool) -> MutexGuard<'_, Books> {
        self.shared.changed.wait_timeout_while(self.books(), bound, |books| !is_met(books)).unwrap().0
    }

    pub fn until(&self, what: &str, is_met: impl Fn(&Books) -> bool) -> MutexGuard<'_, Books> {
        let books = self.within(PATIENCE, &is_met);
        assert!(is_met(&books), "gave up waiting for {what}");
        books
    }

    pub fn until_all_are_connected(&self) {
        drop(self.until("every node to connect", |books| books.connected.len() == self.count));
    }

    /// Ends a random job, if any runs.
    pub fn end_one(&self) {
        self.books().end_one();
    }

    /// The same, and waits for the acknowledgement, and then up to `bound` for a launch.
    pub fn probe(&self, bound: Duration) -> Probe {
        let mut books = self.until("a job to run", |books| !books.running.is_empty());
        books.probe = Probe { step: books.end_one(), ..Probe::default() };
        drop(books);
        drop(self.until("an acknowledgement", |books| books.probe.to_acknowledge.is_some()));
        std::mem::take(&mut self.within(bound, |books| books.probe.to_launch.is_some()).probe)
    }

    /// Their connections close, and their jobs are gone.
    pub fn power_off(&self, nodes: Range<usize>) {
        let books = &mut *self.books();
        nodes.clone().for_each(|node| books.machines[&node].power.abort());
        books.connected.retain(|node| !nodes.contains(node));
        for (_, step) in books.launched.extract_if(.., |(node, _)| nodes.contains(node)) {
            books.running.remove(&step);
        }
    }

    pub fn power_on(&self, nodes: Range<usize>) {
        for node in nodes {
            let stand_in = self.books().machines[&node].stand_in.clone();
            self.shared.boot(&self.runtime, node, stand_in);
        }
        self.until_all_are_connected();
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

impl Shared {
    fn boot(self: &Arc<Self>, runtime: &Handle, node: usize, stand_in: StandIn) {
        let (shared, (ends, to_end), mut books) =
            (self.clone(), unbounded_channel(), self.books.lock().unwrap());
        let life = stand_in.clone().live(to_end, move |news| {
            let at = Instant::now();
            shared.books.lock().unwrap().record(node, news, at);
            // Nothing waits for that, and a thread that woke would hold up the report.
            if !matches!(news, News::Reporting(_)) {
                shared.changed.notify_all();
            }
        });
        books.machines.insert(node, Machine { stand_in, ends, power: runtime.spawn(life).abort_handle() });
    }
}

impl Books {
    fn record(&mut self, node: usize, news: News, at: Instant) {
        let since_report = self.probe.reported.map(|reported| at - reported);
        match news {
            News::Connected => _ = self.connected.insert(node),
            News::Disconnected => _ = self.connected.remove(&node),
            News::Launched(step) => {
                self.probe.to_launch = self.probe.to_launch.or(since_report);
                self.started.insert(step.run.job);
                if self.ends_at_once {
                    _ = self.machines[&node].ends.send(step);
                } else {
                    self.launched.push((node, step));
                    self.running.insert(step);
                }
            }
            News::Reporting(step) => {
                self.running.remove(&step);
                if self.probe.step == Some(step) {
                    self.probe.reported.get_or_insert(at);
                }
            }
            News::Acknowledged(step) => {
                self.acknowledged += 1;
                if self.probe.step == Some(step) {
                    self.probe.to_acknowledge = since_report;
                }
            }
        }
    }

    fn end_one(&mut self) -> Option<StepId> {
        loop {
            let (node, step) = self.launched.swap_remove(fastrand::choice(0..self.launched.len())?);
            if self.running.remove(&step) {
                _ = self.machines[&node].ends.send(step);
                return Some(step);
            }
        }
    }
}

async fn enrol(token: Token, name: NodeName, gpus: u64, watches: bool) -> StandIn {
    let (Token { mut controllers, authority, secret }, (key, public_key)) = (token, tls::new_key().unwrap());
    let (controller, greeting) = (controllers.remove(0), Greeting::Join { secret, name, public_key });
    let (_, response) = Dialler::new(&authority, None).unwrap().greet(&controller, &greeting).await.unwrap();
    let Response::Certificate { certificate, name, .. } = response else {
        panic!("cannot join: {response:?}")
    };
    let dialler = Dialler::new(&authority, Some(&Identity { certificate, key })).unwrap();
    let hardware = stand_in::hardware(Topology::flat(CPUS_OF_A_NODE), MiB(MIB_OF_A_NODE), gpus);
    StandIn { name, dialler, controller, hardware, watches }
}
