use std::io;
use std::sync::Arc;

use drover_model::*;
use drover_slurm::conf::Source;
use sha2::{Digest as _, Sha256};

use super::*;

const BLUEPRINT: &str = "name: lab
cloud: { local: { machines: { small: { cpus: 4, memory: 16GiB } } } }
pools:
  cpu: { machines: [small], max: 4 }
partitions:
  batch: { pools: [cpu], default: true }
  long: { pools: [cpu], max_time: 36h }
";

const AWS: &str = "name: lab
cloud: { aws: { region: us-east-1 } }
pools:
  cpu: { machines: [m5.large], max: 4, markets: [spot, on-demand], startup: echo secret }
";

const CLOSING: &str = "No job is stopped; the controller, the queue and the history stay.\n";

fn blueprint(text: &str) -> ClusterConfig {
    crate::accept(crate::yaml::parse(&Source::new("lab.yaml", text), &Default::default()), "".as_ref())
        .unwrap()
        .config
}

fn slurm_conf(text: &str) -> ClusterConfig {
    let source = Source::new("slurm.conf", &format!("ClusterName=lab\n{text}"));
    crate::accept(
        crate::either(&source, &|_| Err(io::ErrorKind::NotFound.into()), &Default::default()),
        "".as_ref(),
    )
    .unwrap()
    .config
}

/// A node of `cpu`: off if `jobs` is `None`.
fn node(name: &str, jobs: Option<&[u32]>) -> NodeView {
    let instance = Instance::new(LaunchKey { node: name.into(), serial: 1 }, "small".into(), Timestamp(0));
    let node = Node {
        on_demand: false,
        cycle: Default::default(),
        name: name.into(),
        pool: Some("cpu".into()),
        power: if jobs.is_some() { Power::Up(instance) } else { Power::Off },
        hardware: blueprint(BLUEPRINT).advertised(&"small".into()).unwrap().clone(),
        features: Vec::new(),
        weight: 1,
        drain: None,
        down: None,
        resume_at: None,
        remarks: Default::default(),
        marks: Default::default(),
        system: Default::default(),
        retiring: false,
        boot: None,
    };
    NodeView {
        node: Arc::new(node),
        responding: true,
        load: None,
        partitions: Vec::new(),
        jobs: jobs.unwrap_or_default().iter().copied().map(JobId).collect(),
        used_cpus: 0,
        used_memory: MiB::ZERO,
        used_gres: Vec::new(),
        completing: false,
        powering_down: false,
        idle_since: None,
        reservation: None,
    }
}

/// A spot `m5.large` of `cpu` that runs a job.
fn launched(name: &str, zone: &str) -> NodeView {
    let mut view = node(name, Some(&[1]));
    let instance = Instance::new(LaunchKey { node: name.into(), serial: 1 }, "m5.large".into(), Timestamp(0));
    Arc::make_mut(&mut view.node).power =
        Power::Up(Instance { zone: Some(zone.into()), market: Market::Spot, ..instance });
    view
}

/// A waiting array of `tasks`.
fn waiting(partitions: &[&str], tasks: u32) -> JobView {
    let partitions = partitions.iter().map(|name| (*name).into()).collect();
    let extent = ArrayExtent { count: tasks, min: 1, max: tasks, step: 1 };
    let tasks = ArrayTasks::Many((1..=tasks).collect());
    let memory = MemoryRequest::PerCpu(MiB(1));
    let job = Job {
        id: JobId(1),
        attempt: Attempt(0),
        key: RequestKey([0; 16]),
        owner: Arc::new(Owner {
            uid: Uid(1),
            gid: Gid(1),
            user: "ada".into(),
            group: "ada".into(),
            entry: None,
        }),
        request: Arc::new(JobRequest::from(drover_model::JobTerms { partitions, ..Default::default() })),
        estimate: Estimate {
            nodes: 1,
            tasks: 1,
            cpus: 1,
            gpus: 0,
            billing: None,
            memory,
            time_limit: TimeLimit::Unlimited,
        },
        standing: Default::default(),
        batch: None,
        array: Some(Box::new(ArrayPart { id: JobId(1), tasks, extent, throttle: None })),
        dependencies: Dependencies::default(),
        hold: None,
        component: None,
        submitted: Timestamp(0),
        eligible: None,
        seniority: None,
        lien: None,
        previous: None,
        phase: Phase::Pending,
    };
    JobView { wait: Some(Wait::Resources), ..JobView::of(Arc::new(job)) }
}

#[test]
fn the_same_file_changes_nothing() {
    let plan = compare(&blueprint(BLUEPRINT), &blueprint(BLUEPRINT), &[node("cpu-1", Some(&[1]))], &[]);
    assert_eq!(plan, Plan { changes: Vec::new(), effects: Vec::new(), obstacle: None });
}

#[test]
fn each_difference_has_its_old_and_new_values() {
    let new = BLUEPRINT.replace("max: 4", "max: 8, idle_timeout: 90s").replace("long:", "longer:")
        + "settings: { default_memory_per_cpu: 2GiB }";
    let expected = "~ change settings
    default_memory: none -> 2 GiB per CPU
~ change pool cpu
    max: 4 -> 8
    idle_timeout: 5m -> 1m30s
+ add partition longer
    pools: cpu
    max_time: 1d12h
- remove partition long
    pools: cpu
    max_time: 1d12h

";
    assert_eq!(
        compare(&blueprint(BLUEPRINT), &blueprint(&new), &[], &[]).to_string(),
        [expected, CLOSING].concat()
    );
}

#[test]
fn nodes_that_change_alike_share_an_entry_and_order_counts() {
    let old = slurm_conf("NodeName=n[1-3] RealMemory=1000\nPartitionName=a\nPartitionName=b");
    let new = slurm_conf("NodeName=n[1-3] RealMemory=2048\nPartitionName=b\nPartitionName=a\nSlurmdPort=1");
    let expected = "~ change cluster
    order of partitions: a,b -> b,a
~ change settings with no effect
    SlurmdPort: none -> 1
~ change node n[1-3]
    memory: 1000 MiB -> 2 GiB

";
    assert_eq!(compare(&old, &new, &[], &[]).to_string(), [expected, CLOSING].concat());
}

#[test]
fn busy_nodes_finish_their_jobs_before_they_go() {
    let nodes = [
        node("cpu-1", Some(&[1])),
        node("cpu-2", Some(&[1, 2])),
        node("cpu-3", Some(&[])),
        node("cpu-4", None),
    ];
    let stopped = "cpu-3, up with no job, will be stopped now.";
    let replaced = "cpu-[1-2] will take no new job, finish 2 jobs, and then be replaced.";
    for (from, to, expected) in [
        (
            "max: 4",
            "max: 1",
            &["cpu-2 will take no new job, finish 2 jobs, and then be removed.", stopped][..],
        ),
        ("16GiB", "32GiB", &[replaced, stopped]),
        ("small", "other", &[replaced, stopped]),
        ("max: 4", "max: 9", &[]),
    ] {
        let plan = compare(&blueprint(BLUEPRINT), &blueprint(&BLUEPRINT.replace(from, to)), &nodes, &[]);
        assert_eq!(plan.effects, expected, "{to}");
    }
}

#[test]
fn jobs_left_with_no_partition_are_counted() {
    let jobs = [waiting(&["long"], 5), waiting(&["long", "batch"], 2), waiting(&["batch"], 2)];
    let new = blueprint(BLUEPRINT.split_once("  long").unwrap().0);
    let effects = compare(&blueprint(BLUEPRINT), &new, &[], &jobs).effects;
    assert!(
        matches!(&effects[..], [only] if only.starts_with("Partition long has 5 jobs waiting")),
        "{effects:?}"
    );
}

/// As `drover plan` has it, with the running cluster as the controller shows it.
fn plan(old: &str, new: &str, nodes: &[NodeView]) -> Plan {
    compare(&Arc::new(blueprint(old)).without_script_texts(), &blueprint(new), nodes, &[])
}

#[test]
fn a_clouds_settings_are_shown_in_the_blueprints_words() {
    let new = AWS
        .replace("us-east-1", "us-east-1, security_groups: sg-1, endpoints: { prices: 'https://p.example' }")
        .replace("[spot, on-demand]", "spot, hyperthreading: false, labels: { team: 'a, b' }")
        .replace("secret", "other secret")
        + "  gpu: { machines: g5.xlarge, max: 1, boot_disk: { size: 1TiB } }
storage: { /home: { nfs: 'files:/home', options: ro } }
prices: { m5.large: { spot: 0.030001 } }
budget: { monthly: 5000, users: { ada: 0.5 } }";
    let digest =
        |text: &str| format!("{:02x?}", &Sha256::digest(text)[..4]).replace(['[', ']', ',', ' '], "");
    let expected = format!(
        "~ change cloud aws
    security_groups: none -> sg-1
    endpoints: none -> prices=https://p.example
+ add storage /home
    nfs: files:/home
    options: ro
~ change prices
    m5.large, spot: none -> $0.030001
~ change budget
    monthly: none -> $5000.00
    user ada: none -> $0.50
~ change pool cpu
    markets: spot,on-demand -> spot
    hyperthreading: true -> false
    labels: none -> {{\"team\": \"a, b\"}}
    startup: a script ({}) -> a script ({})
+ add pool gpu
    machines: g5.xlarge
    min: 0
    max: 1
    idle_timeout: 5m
    boot_timeout: 15m
    weight: 1
    boot_disk.size: 1024 GiB
+ add partition gpu
    pools: gpu

{CLOSING}",
        digest("echo secret"),
        digest("echo other secret")
    );
    assert_eq!(plan(AWS, &new, &[]).to_string(), expected);
}

#[test]
fn a_start_up_script_is_compared_without_its_text() {
    let nodes = [launched("cpu-1", "us-east-1a")];
    assert!(plan(AWS, AWS, &nodes).is_empty());
    assert_eq!(plan(AWS, &AWS.replace("max: 4", "max: 5"), &nodes).effects, [""; 0]);
    assert!(!plan(AWS, &AWS.replace("secret", "secrets"), &nodes).to_string().contains("secret"));
}

#[test]
fn a_machine_that_would_no_longer_be_launched_is_replaced() {
    let nodes = [launched("cpu-1", "us-east-1a"), launched("cpu-2", "us-east-1b")];
    let replaced = |names| vec![format!("{names} will take no new job, finish 1 job, and then be replaced.")];
    let staying = "cpu-[1-2] will stay as launched: the cloud's new settings are for later launches.";
    for (from, to, expected) in [
        ("secret", "other", replaced("cpu-[1-2]")),
        ("max: 4", "max: 4, image: ami-1", replaced("cpu-[1-2]")),
        ("pools:", "storage: { /a: { nfs: 'b:/c' } }\npools:", replaced("cpu-[1-2]")),
        ("spot, ", "", replaced("cpu-[1-2]")),
        ("max: 4", "max: 4, zones: us-east-1a", replaced("cpu-2")),
        (", on-demand", "", Vec::new()),
        ("max: 4", "max: 4, retry_after: 1m", Vec::new()),
        ("us-east-1", "us-east-1, subnets: subnet-1", vec![staying.into()]),
    ] {
        let plan = plan(AWS, &AWS.replace(from, to), &nodes);
        assert!(!plan.is_empty());
        assert_eq!(plan.effects, expected, "{to}");
    }
    let oci = AWS.replace("aws: {", "oci: { compartment: ocid1.compartment.oc1..a,");
    let nodes = [launched("cpu-1", "Uocm:PHX-AD-1"), launched("cpu-2", "Uocm:PHX-AD-2")];
    assert_eq!(plan(&oci, &oci.replace("max: 4", "max: 4, zones: AD-2"), &nodes).effects, replaced("cpu-1"));
}

#[test]
fn a_move_to_another_account_waits_for_the_last_instance() {
    let gcp = AWS.replace("aws: { region: us-east-1", "gcp: { project: project-a, region: us-east1");
    for (old, new) in [
        (AWS, &*AWS.replace("us-east-1", "us-west-2")),
        (AWS, &gcp),
        (&gcp, &gcp.replace("project-a", "project-b")),
        (AWS, BLUEPRINT),
        (BLUEPRINT, AWS),
    ] {
        let shown = plan(old, new, &[node("cpu-1", Some(&[])), node("cpu-2", None)]).to_string();
        assert!(shown.contains("This will be refused") && shown.contains("as on cpu-1."), "{shown}");
        assert!(plan(old, new, &[node("cpu-2", None)]).to_string().ends_with(CLOSING));
    }
}
