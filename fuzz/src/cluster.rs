//! The real engine with a few nodes, since a value that parses must also be safe to schedule and to show.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use drover_engine::{BatchBlobs, Blob, Caller, Command, Engine, StepOrder};
use drover_fixtures::{self as fixtures, NOW};
use drover_model::{
    Boot, Digest, JobId, QueueQuery, Registration, RequestKey, Saved, Setup, StepRequest, Submission, Uid,
};
use drover_slurm::conf::{self, Source};
use drover_slurm::display::Clock;
use drover_slurm::scontrol::{Style, show};
use drover_slurm::submit::{self, Line};

const USER: Caller = Caller { uid: Uid(1000), is_admin: false };
pub const ADMIN: Caller = Caller { uid: Uid::ROOT, is_admin: true };

const SITE: &str = "\
ClusterName=test
DefMemPerCPU=100
GresTypes=gpu
Licenses=tool:4
AllowSpecResourcesUsage=YES
MpiParams=ports=12000-12099
NodeName=n[1-2] Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=8000 Features=a
NodeName=g1 CPUs=4 RealMemory=4000 Gres=gpu:t4:2 Features=b
PartitionName=main Nodes=ALL Default=YES
PartitionName=short Nodes=n1 MaxTime=10
";

pub static SETUP: LazyLock<Setup> = LazyLock::new(|| {
    let parsed = conf::parse(&Source::new("slurm.conf", SITE), &|_| Err(std::io::ErrorKind::NotFound.into()));
    assert!(parsed.findings.problems.is_empty(), "{:?}", parsed.findings.problems);
    Setup { config: Arc::new(parsed.config), emulate: true, ..Setup::default() }
});

pub struct Cluster(Engine);

fn blob() -> Blob {
    Blob { digest: Digest([0; 32]), bytes: Arc::from([]) }
}

/// What `sbatch` would send for these options.
pub fn submission(options: &str, key: u8) -> Submission {
    let (caller, words) =
        (crate::submit::caller(Vec::new()), Vec::from_iter(options.split(' ').map(Into::into)));
    let options =
        Line::scan(submit::Command::Sbatch, &words, &caller).and_then(|line| line.options(None, &caller));
    options.and_then(|options| options.submission(RequestKey([key; 16]))).expect("the options are valid")
}

impl Cluster {
    /// Job 1 runs on two nodes, and job 2 waits.
    pub fn new() -> Self {
        static JOBS: LazyLock<[Submission; 2]> =
            LazyLock::new(|| [submission("-N2 -n4 -w n1,g1 -t60", 1), submission("-N3 --exclusive -t5", 2)]);
        let mut engine = Engine::resume(Saved::default(), NOW);
        engine.command(ADMIN, Command::Configure(SETUP.clone()), NOW).expect("the site is valid");
        for view in engine.snapshot().nodes() {
            let boot = Boot {
                id: "boot".into(),
                measured: view.node.hardware.clone(),
                host_name: view.node.name.to_string(),
                address: "127.0.0.1".into(),
                architecture: "x86_64".into(),
                operating_system: "Linux".into(),
                agent_version: "1".into(),
                booted: NOW,
                agent_started: NOW,
                clock_lag: 0,
                faults: Vec::new(),
            };
            let registration =
                Registration { node: view.node.name.clone(), instance: None, boot, steps: Vec::new() };
            engine.register(registration, NOW).expect("the node is known");
        }
        let mut cluster = Self(engine);
        JOBS.iter().for_each(|job| cluster.submit(job.clone()));
        assert!(cluster.0.snapshot().job(JobId(1)).is_some_and(|job| job.run().is_some()));
        cluster
    }

    pub fn command(&mut self, caller: Caller, command: Command) {
        if let Err(refusal) = self.0.command(caller, command, NOW) {
            drover_slurm::messages::failure("", &refusal);
        }
        self.0.settle(NOW);
    }

    pub fn submit(&mut self, submission: Submission) {
        let (submission, owner) = (Box::new(submission), (*fixtures::pending(1).owner).clone());
        let batch = Some(BatchBlobs { script: blob(), invocation: blob() });
        let recalled = Default::default();
        self.command(USER, Command::Submit { submission, owner, user_entry: None, batch, recalled });
    }

    pub fn start_step(&mut self, request: StepRequest) {
        let order = StepOrder { job: JobId(1), key: RequestKey([3; 16]), request, invocation: blob() };
        self.command(USER, Command::StartStep(vec![order]));
    }

    pub fn queue(&self, query: &QueueQuery) {
        let (snapshot, style) = (self.0.snapshot(), Style { details: true, ..Style::default() });
        for view in snapshot.queue(ADMIN, query, NOW).unwrap_or_default() {
            show::job(&view, &snapshot.config().settings, style, &Clock::utc(NOW), 64);
        }
    }

    /// Shows every job, and then lets time limits run out.
    pub fn finish(mut self) {
        self.queue(&QueueQuery { with_forecast: true, with_steps: true, ..QueueQuery::default() });
        self.0.settle(NOW + Duration::from_secs(2 * 60 * 60));
    }
}
