//! A real controller with stand-in nodes, and the ways to put jobs through it.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{scope, sleep};
use std::time::Duration;

use drover_model::JobId;
use drover_testbed::Postgres;
use drover_wire::{Client, ClusterDir, DIR_VARIABLE, Reply};

use crate::Options;
use crate::figures::{Memory, timed};
use crate::harness::Cluster;
use crate::nodes::{self, Nodes};
use crate::workload::{CPUS_OF_A_NODE, GPUS_OF_A_NODE, MIB_OF_A_NODE, Workload};

const NAME: &str = "scale";
/// Enough for commits to be shared.
const CONNECTIONS: usize = 48;
/// The cluster counts as full once no job has started for this long.
const QUIET: Duration = Duration::from_millis(500);

pub struct Site {
    /// Comes first, since its thread holds a copy of the pipe whose closing ends the cluster's processes.
    pub nodes: Nodes,
    pub cluster: Cluster,
    pub database: Option<Postgres>,
    workload: Workload,
    drawn: AtomicUsize,
    /// Each user's jobs that have been acknowledged.
    pub jobs: Vec<Mutex<Vec<JobId>>>,
}

/// Starts the controller, on a PostgreSQL server of its own if the options say so.
pub fn start_controller(options: &Options, conf: &str, flags: &str) -> (Option<Postgres>, Cluster) {
    let database = options.postgresql.then(|| {
        let mut server = Postgres::start();
        server.execute("ALTER SYSTEM SET shared_buffers = '1GB'; ALTER SYSTEM SET max_wal_size = '4GB';");
        server.crash();
        server.resume();
        server
    });
    let store = database.as_ref().map(|server| format!("--database '{}'", server.url())).unwrap_or_default();
    let cluster = Cluster::unstarted();
    cluster.write("slurm.conf", conf);
    cluster.ok(&format!("drover up --detach {flags} {store} slurm.conf"));
    (database, cluster)
}

fn conf(count: usize, node_timeout: u64) -> String {
    let names = |first: usize, end: usize| format!("n[{first:05}-{:05}]", end - 1);
    let (gpu, cpu) = (names(0, nodes::with_gpus(count)), names(nodes::with_gpus(count), count));
    format!(
        "ClusterName={NAME}
MaxJobCount=20000000
SlurmdTimeout={node_timeout}
ReturnToService=2
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerType=sched/backfill
PriorityType=priority/multifactor
PriorityWeightFairShare=100000
PriorityWeightAge=10000
AccountingStorageEnforce=associations,limits
GresTypes=gpu
NodeName=DEFAULT Sockets=1 CoresPerSocket={CPUS_OF_A_NODE} ThreadsPerCore=1 RealMemory={MIB_OF_A_NODE}
NodeName={gpu} Gres=gpu:{GPUS_OF_A_NODE}
NodeName={cpu}
PartitionName=cpu Nodes={cpu} MaxTime=2-0 Default=YES
PartitionName=gpu Nodes={gpu} MaxTime=2-0
"
    )
}

impl Site {
    pub fn start(options: &Options, count: usize) -> Self {
        // Below the ports that dialling takes, or a node might take it while the controller is down.
        let port =
            (20_000..30_000).find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap();
        let (database, cluster) = start_controller(
            options,
            &conf(count, options.node_timeout),
            &format!("--listen 127.0.0.1:{port}"),
        );
        let workload = Workload::new(options.users, count - nodes::with_gpus(count));
        cluster.write("accounts", workload.accounts(NAME));
        cluster.ok("sacctmgr -i load accounts");
        println!(
            "{count} nodes: controller {}, {DIR_VARIABLE}={}",
            cluster.controller(),
            cluster.dir.display()
        );
        let (nodes, time) = timed(|| Nodes::join(Client::new(ClusterDir::new(&cluster.dir)), count));
        println!("{count} nodes: joined in {time:.1?}; {} also watch the leader", nodes.watchers);
        let jobs = (0..options.users).map(|_| Mutex::default()).collect();
        Self { nodes, cluster, database, workload, drawn: AtomicUsize::new(0), jobs }
    }

    /// The large cluster, with its queue.
    pub fn loaded(options: &Options) -> Self {
        let site = Self::start(options, options.nodes);
        site.fill(options.jobs);
        site
    }

    pub fn client(&self) -> Client {
        Client::new(ClusterDir::new(&self.cluster.dir))
    }

    pub fn memory(&self) -> Memory {
        Memory::of(self.cluster.controller())
    }

    pub fn submitted(&self) -> usize {
        self.drawn.load(Ordering::Relaxed)
    }

    /// The jobs that have never started.
    fn waiting(&self) -> usize {
        let started = self.nodes.books().started.len();
        self.submitted() - started
    }

    fn submit(&self, client: &mut Client) {
        let job = self.workload.draw(self.drawn.fetch_add(1, Ordering::Relaxed));
        match client.call(&job.request()) {
            Ok(Reply::Accepted(accepted)) => self.jobs[job.user].lock().unwrap().push(accepted.job),
            other => panic!("sbatch {}: {other:?}", job.arguments()),
        }
    }

    /// Submits over many connections, for as long as `goes_on` says.
    pub fn submit_in_bulk(&self, goes_on: impl Fn() -> bool + Sync) {
        scope(|scope| {
            for _ in 0..CONNECTIONS {
                scope.spawn(|| {
                    let mut client = self.client();
                    while goes_on() {
                        self.submit(&mut client);
                    }
                });
            }
        });
    }

    /// Submits until no more jobs start, and this many wait.
    pub fn fill(&self, depth: usize) {
        let (before, mut busy) = (self.submitted(), Duration::ZERO);
        while self.waiting() < depth {
            busy += timed(|| self.submit_in_bulk(|| self.waiting() < depth)).1;
            sleep(QUIET);
        }
        let (count, jobs) = (self.nodes.count, self.submitted() - before);
        let rate = jobs as f64 / busy.as_secs_f64();
        println!("{count} nodes, {depth} waiting: loaded {jobs} jobs in {busy:.1?}, {rate:.0} a second");
    }

    pub fn top_up(&self, client: &mut Client, depth: usize) {
        for _ in self.waiting()..depth {
            self.submit(client);
        }
    }

    /// Does the work while about `rate` jobs end each second, and new ones keep the queue at its depth.
    pub fn while_jobs_end<T>(&self, depth: usize, rate: f64, work: impl FnOnce() -> T) -> T {
        let mut client = self.client();
        let churn = move || {
            self.nodes.end_one();
            self.top_up(&mut client, depth);
        };
        while_repeating([churn], Duration::from_secs_f64(1.0 / rate), work)
    }

    /// Those of a user that have never started.
    pub fn waiting_jobs_of(&self, user: usize) -> Vec<JobId> {
        let (mut jobs, books) = (self.jobs[user].lock().unwrap().clone(), self.nodes.books());
        jobs.retain(|job| !books.started.contains(job));
        jobs
    }

    /// A random one.
    pub fn waiting_job(&self) -> JobId {
        let draw = || fastrand::choice(fastrand::choice(&self.jobs)?.lock().unwrap().iter()).copied();
        std::iter::repeat_with(draw).flatten().find(|job| !self.nodes.books().started.contains(job)).unwrap()
    }

    /// One of Slurm's commands, with no shell before it.
    pub fn command(&self, name: &str, arguments: &str) -> Command {
        let mut command = Command::new(self.cluster.dir.join("bin").join(name));
        command.args(arguments.split_whitespace()).current_dir(self.cluster.path(""));
        command.env_clear().env(DIR_VARIABLE, &self.cluster.dir);
        command
    }

    pub fn time_sbatch(&self) -> Duration {
        let job = self.workload.draw(self.drawn.fetch_add(1, Ordering::Relaxed));
        self.cluster.write("job.sh", job.script());
        let (id, time) =
            answer(self.command("sbatch", &job.arguments()).envs(job.environment.iter().cloned()));
        self.jobs[job.user].lock().unwrap().push(JobId(id.trim().parse().unwrap()));
        time
    }

    /// Of `squeue` or `sacct`, for one job.
    pub fn time_lookup(&self, command: &str, job: JobId) -> Duration {
        let (listing, time) = answer(&mut self.command(command, &format!("-j {job}")));
        assert!(listed(&listing).any(|id| id == job), "{command} -j {job} gave:\n{listing}");
        time
    }
}

impl Drop for Site {
    /// An orderly shutdown would first cancel every job.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.cluster.crash();
            _ = std::fs::remove_file(ClusterDir::new(&self.cluster.dir).socket());
        }
    }
}

fn answer(command: &mut Command) -> (String, Duration) {
    let (output, time) = timed(|| command.output().unwrap());
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    (String::from_utf8(output.stdout).unwrap(), time)
}

/// The ids in a listing's first column.
pub fn listed(listing: &str) -> impl Iterator<Item = JobId> {
    listing.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok()).map(JobId)
}

/// Does the work while each chore is repeated on a thread of its own, after pauses of this mean length.
pub fn while_repeating<T>(
    chores: impl IntoIterator<Item = impl FnMut() + Send>,
    pause: Duration,
    work: impl FnOnce() -> T,
) -> T {
    scope(|scope| {
        let _switches = Vec::from_iter(chores.into_iter().map(|mut chore| {
            let (switch, is_off) = mpsc::channel::<()>();
            scope.spawn(move || {
                while is_off.recv_timeout(pause.mul_f64(2.0 * fastrand::f64()))
                    == Err(RecvTimeoutError::Timeout)
                {
                    chore();
                }
            });
            switch
        }));
        work()
    })
}
