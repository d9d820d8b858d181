//! Sample jobs, nodes and a cluster for this crate's tests.

use std::sync::Arc;
use std::time::Duration;

use drover_model::*;
use jiff::tz::TimeZone;

use crate::display::Clock;

/// Wednesday 2025-06-11T12:00:00 UTC.
pub const NOW: Timestamp = Timestamp(1_749_643_200_000);

pub fn clock() -> Clock {
    Clock::new(NOW, TimeZone::UTC, None)
}

pub fn ago(seconds: u64) -> Timestamp {
    NOW - Duration::from_secs(seconds)
}

/// Alice's batch job `work` in `batch`, for one CPU, 500 MiB and an hour, submitted at 11:50:00.
pub fn pending(id: u32) -> Job {
    Job {
        id: JobId(id),
        attempt: Attempt(0),
        key: RequestKey([0; 16]),
        owner: Arc::new(Owner {
            uid: Uid(1000),
            gid: Gid(100),
            user: "alice".into(),
            group: "users".into(),
            entry: None,
        }),
        request: Arc::new(JobRequest {
            name: "work".into(),
            command: Some("/home/alice/work.sh".into()),
            work_dir: "/home/alice".into(),
            submit_line: "sbatch work.sh".into(),
            submit_session: 4242,
            terms: Arc::new(drover_model::JobTerms {
                partitions: vec!["batch".into()],
                submit_host: "login".into(),
                ..Default::default()
            }),
            ..JobRequest::default()
        }),
        estimate: Estimate {
            billing: None,
            nodes: 1,
            tasks: 1,
            cpus: 1,
            gpus: 0,
            memory: MemoryRequest::PerCpu(MiB(500)),
            time_limit: TimeLimit::Minutes(60),
        },
        standing: Default::default(),
        batch: Some(BatchPayload { script: Digest([0; 32]), invocation: Digest([0; 32]) }),
        array: None,
        component: None,
        dependencies: Dependencies::default(),
        hold: None,
        submitted: ago(600),
        eligible: Some(ago(600)),
        seniority: None,
        lien: None,
        previous: None,
        phase: Phase::Pending,
    }
}

/// The same job, with one task on each of `nodes` since 11:58:30.
pub fn running(id: u32, nodes: &[&str]) -> Job {
    let job = pending(id);
    let share = |node: &&str| Share {
        price: None,
        idle_cpus: 0,
        node: (*node).into(),
        tasks: 1,
        cpus: [0].into_iter().collect(),
        memory: MiB(500),
        gres: Vec::new(),
    };
    let run = Run {
        reservation: None,
        yields_at: None,
        reboots: false,
        ports: Default::default(),
        partition: "batch".into(),
        shares: nodes.iter().map(share).collect(),
        started: ago(90),
        time_limit: job.estimate.time_limit,
        memory: job.estimate.memory,
        exclusive: false,
        backfilled: false,
        warned: false,
        reclaimed: None,
        preempted: None,
        routes: None,
        batch_node: None,
        next_errand: 0,
        suspended_since: None,
        stopped: false,
        suspended_for: Default::default(),
        out_of_memory: None,
        exhausted: None,
        unrunnable: None,
        stopped_exit: None,
        resizes: Vec::new(),
        duties: Default::default(),
        billing: None,
        rate_changed: None,
        next_step: 0,
        derived_exit: Exit::SUCCESS,
    };
    let count = nodes.len() as u32;
    let estimate = Estimate { nodes: count, tasks: count, cpus: count, ..job.estimate };
    Job { phase: Phase::Running(Box::new(run)), estimate, ..job }
}

/// `job`, ended at 11:59:30.
pub fn ended(job: Job, outcome: Outcome, exit: Exit) -> Job {
    let ending = Box::new(Ending { outcome, at: ago(30), exit, requeue: None });
    Job { phase: Phase::Ended(job.run().cloned().map(Box::new), ending), ..job }
}

pub fn with_request(mut job: Job, change: impl FnOnce(&mut JobRequest)) -> Job {
    change(Arc::make_mut(&mut job.request));
    job
}

/// The waiting record of an array.
pub fn array(id: u32, indexes: impl IntoIterator<Item = u32>, throttle: Option<u32>) -> Job {
    let indexes: IndexSet = indexes.into_iter().collect();
    let (min, max) = (indexes.first().unwrap(), indexes.last().unwrap());
    let extent = ArrayExtent { count: indexes.len(), min, max, step: 1 };
    let array = ArrayPart { id: JobId(id), tasks: ArrayTasks::Many(indexes), extent, throttle };
    Job { array: Some(array), ..pending(id) }
}

/// `job` as one task of the array `0-9`.
pub fn task(job: Job, array: u32, index: u32) -> Job {
    let extent = ArrayExtent { count: 10, min: 0, max: 9, step: 1 };
    let array = ArrayPart { id: JobId(array), tasks: ArrayTasks::One(index), extent, throttle: None };
    Job { array: Some(array), ..job }
}

/// A live step that began with the run: the batch script, or `hostname` on every node.
pub fn step(job: &Job, number: StepNumber) -> Step {
    let run = job.run().unwrap();
    let is_batch = number == StepNumber::Batch;
    let shares = run.shares.iter().zip(0..).map(|(share, rank)| StepShare {
        node: share.node.clone(),
        ranks: [rank].into_iter().collect(),
        cpus: share.cpus.clone(),
        memory: share.memory,
        gres: share.gres.clone(),
        done: false,
    });
    let request = StepRequest { name: "hostname".into(), ..StepRequest::default() };
    let launcher = StepLauncher {
        key: RequestKey([0; 16]),
        request,
        invocation: Digest([0; 32]),
        ensemble: None,
        ports: Default::default(),
    };
    Step {
        id: StepId { run: job.run_id(), number },
        launcher: (!is_batch).then(|| Box::new(launcher)),
        shares: shares.take(if is_batch { 1 } else { usize::MAX }).collect(),
        started: run.started,
        suspended_for: Default::default(),
        stopping: None,
        duty: None,
        withheld: Default::default(),
        exit: Exit::SUCCESS,
        usage: Usage::default(),
        out_of_memory: None,
        ended: None,
    }
}

/// A pending job waits for its hold if it has one, else for resources.
pub fn view(job: Job) -> JobView {
    let wait = job.is_pending().then(|| job.hold.map_or(Wait::Resources, Wait::Held));
    JobView { wait, ..JobView::of(Arc::new(job)) }
}

/// In line in each of its partitions, as if fair share alone had a weight, of 1000.
pub fn ranked(job: Job, fair_share: f64) -> JobView {
    let factors = drover_model::Factors { fair_share: fair_share.into(), ..Default::default() };
    let places = job.request.partitions.iter().map(|name| drover_model::Place {
        partition: name.clone(),
        priority: job.request.priority.unwrap_or((fair_share * 1000.0) as u32),
        factors: job.request.priority.is_none().then(|| Box::new(factors.clone())),
    });
    let ranking =
        drover_model::Ranking { places: places.collect(), accrues_since: job.eligible, ahead: Vec::new() };
    JobView { ranking: Some(Box::new(ranking)), ..view(job) }
}

/// The root account and its user, who has a quarter of the shares and a ten-thousandth of the usage.
pub fn shares() -> Vec<drover_model::ShareView> {
    let share = |association: &Arc<drover_model::accounting::Association>| drover_model::ShareView {
        association: association.clone(),
        normal_shares: 0.25.into(),
        normal_usage: 0.0001.into(),
        effective_usage: 0.0001.into(),
        fair_share: association.key.user.as_ref().map(|_| 1.0.into()),
        level: association.key.user.as_ref().map(|_| 2500.0.into()),
        used: Arc::default(),
        run_minutes: Default::default(),
    };
    drover_model::accounting::Tree::default().associations.values().map(share).collect()
}

pub fn waiting(job: Job, wait: Wait) -> JobView {
    JobView { wait: Some(wait), ..view(job) }
}

pub fn gpus(count: u64) -> Gres {
    Gres { name: GPU.into(), kind: Some("a100".into()), count }
}

/// An idle static node in `batch`, with 4 CPUs and 8000 MiB.
pub fn node(name: &str) -> NodeView {
    let hardware = Hardware {
        topology: Topology::flat(4),
        memory: MiB(8000),
        tmp_disk: MiB::ZERO,
        gres: Vec::new(),
        gpu_sockets: Vec::new(),
        gpu_setup: Default::default(),
    };
    let boot = Boot {
        id: "boot".into(),
        measured: hardware.clone(),
        host_name: name.into(),
        address: "127.0.0.1".into(),
        architecture: "x86_64".into(),
        operating_system: "Linux 6.1.0".into(),
        agent_version: "0.1.0".into(),
        booted: ago(7200),
        agent_started: ago(3600),
        clock_lag: 0,
        faults: Vec::new(),
    };
    NodeView {
        load: None,
        node: Arc::new(Node {
            marks: Default::default(),
            name: name.into(),
            pool: None,
            power: Power::Static,
            on_demand: false,
            cycle: Default::default(),
            hardware,
            features: vec!["cpu".into(), "fast".into()],
            weight: 1,
            drain: None,
            down: None,
            resume_at: None,
            remarks: Default::default(),
            system: Default::default(),
            retiring: false,
            boot: Some(boot),
        }),
        responding: true,
        partitions: vec!["batch".into()],
        jobs: Vec::new(),
        used_cpus: 0,
        used_memory: MiB::ZERO,
        used_gres: Vec::new(),
        completing: false,
        powering_down: false,
        reservation: None,
        idle_since: Some(ago(3600)),
    }
}

pub fn with_node(mut view: NodeView, change: impl FnOnce(&mut Node)) -> NodeView {
    change(Arc::make_mut(&mut view.node));
    view
}

/// An idle static node in `gpu`, with two sockets of 4 cores, 16000 MiB and two GPUs.
pub fn gpu_node(name: &str) -> NodeView {
    with_node(NodeView { partitions: vec!["gpu".into()], ..node(name) }, |node| {
        node.hardware.topology.sockets = 2;
        node.hardware.memory = MiB(16000);
        node.hardware.gres = vec![gpus(2)];
        node.features = vec!["gpu".into()];
    })
}

pub fn instance(node: &str) -> Instance {
    let key = LaunchKey { node: node.into(), serial: 1 };
    Instance { id: Some("local-4242".into()), ..Instance::new(key, "small".into(), ago(7300)) }
}

/// A refusal of two on-demand `small` machines for the pool `c`, at 11:59:50.
pub fn setback(zone: &str, kind: ErrorKind, message: &str, retry_in_seconds: u64) -> Setback {
    Setback {
        supply: Supply {
            pool: "c".into(),
            machine: "small".into(),
            zone: Some(zone.into()),
            market: Market::OnDemand,
        },
        count: 2,
        error: CloudError { kind, code: "Code".into(), message: message.into() },
        at: ago(10),
        retry_at: NOW + Duration::from_secs(retry_in_seconds),
        tries: 1,
    }
}

/// The pool `c`, of up to three `small` machines.
#[allow(dead_code, reason = "it is for the tests of Drover's own commands")]
pub fn pool() -> Pool {
    Pool {
        name: "c".into(),
        machines: vec!["small".into()],
        min: 0,
        max: 3,
        idle_timeout: Duration::from_secs(300),
        boot_timeout: Duration::from_secs(600),
        features: Vec::new(),
        weight: 1,
        search: Search::default(),
        build: Build::default(),
    }
}

/// That pool, with nothing spent and nothing wrong.
#[allow(dead_code, reason = "it is for the tests of Drover's own commands")]
pub fn fleet() -> FleetView {
    let planned = node("c-1").node.hardware.clone();
    let advertised = Hardware { memory: MiB(8192), ..planned.clone() };
    let pool = PoolView {
        name: "c".into(),
        machines: vec![MachineView { name: "small".into(), advertised, planned, measured: false }],
        supplies: vec![(setback("a", ErrorKind::Quota, "", 0).supply, Some(Money(190_000)))],
        setbacks: Vec::new(),
        boot_failure: None,
        listings: Default::default(),
    };
    let (spent, hourly, budgets, strays, troubles) = Default::default();
    FleetView { pools: vec![pool], spent, hourly, budgets, strays, troubles }
}

/// It pauses its pool until 12:02:00.
#[allow(dead_code, reason = "it is for the tests of Drover's own commands")]
pub fn boot_failure() -> BootFailure {
    let (cause, retry_at) = ("the start-up script exited with code 3".into(), NOW + Duration::from_secs(120));
    BootFailure { key: instance("c-3").key, cause, at: ago(60), retry_at, tries: 2 }
}

/// In dollars.
pub fn budget(payer: Payer, limit: u64, spent: u64) -> BudgetView {
    let [limit, spent] = [limit, spent].map(|dollars| Money(dollars * 1_000_000));
    BudgetView { payer, limit, spent, renews: Period::month_of(NOW).until }
}

/// A node of the pool `c`, in `batch`.
pub fn cloud_node(name: &str, power: Power) -> NodeView {
    let responding = matches!(power, Power::Up(_));
    with_node(NodeView { responding, ..node(name) }, |node| {
        node.pool = Some("c".into());
        node.power = power;
        node.boot.take_if(|_| !responding);
    })
}

/// `view` with job 1 on that many CPUs.
pub fn busy(view: NodeView, cpus: u32) -> NodeView {
    let used_memory = MiB(500).times(cpus.into());
    NodeView { jobs: vec![JobId(1)], used_cpus: cpus, used_memory, idle_since: None, ..view }
}

/// Written by root at 11:59:00.
pub fn note(reason: &str) -> Note {
    Note { reason: reason.into(), by: Some(Uid::ROOT), at: ago(60) }
}

/// The cluster `test`: `batch` (the default) has `n[1-3]`, and `gpu` has `g1`.
pub fn cluster() -> ClusterView {
    let partition = |name: &str, nodes: &[&str], hours: u32| Partition {
        nodes: nodes.iter().map(|node| (*node).into()).collect(),
        max_time: TimeLimit::Minutes(hours * 60),
        ..Partition::new(name.into())
    };
    let batch = Partition {
        is_default: true,
        default_time: Some(TimeLimit::Minutes(60)),
        ..partition("batch", &["n1", "n2", "n3"], 24)
    };
    let partitions = vec![batch, partition("gpu", &["g1"], 4)];
    ClusterView {
        sight: Default::default(),
        config: Arc::new(ClusterConfig { name: "test".into(), partitions, ..ClusterConfig::default() }),
        config_file: Some("/etc/slurm/slurm.conf".into()),
        has_variables: false,
        controller_host: "head".into(),
        controller_user: Uid::ROOT,
        controller_started: ago(3600),
        controller_version: String::new(),
        controller_clock: None,
        last_backfill: None,
        next_job: JobId(100),
        barred_partitions: Vec::new(),
        machines: Vec::new(),
        licenses_in_use: Vec::new(),
    }
}
