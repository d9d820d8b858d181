use std::io;
use std::path::Path;
use std::time::Duration;

use drover_model::limits::MAX_CLUSTER_FILE_BYTES;
use drover_model::{
    AllocationUnit, ClusterView, JobId, MemoryRequest, MiB, PartitionState, TimeLimit, Timestamp, Uid,
    Withheld,
};
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::display::{self, Clock};

/// Follows each test's own lines, so that those keep their numbers.
const BASE: &str = "\nClusterName=lab\nNodeName=base\n";

fn parse_with(text: &str, files: &[(&str, &str)]) -> Parsed {
    let read = |path: &Path| {
        let file = files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| text.to_string()).ok_or_else(|| io::ErrorKind::NotFound.into())
    };
    parse(&Source::new("/etc/slurm.conf", text), &read)
}

fn problems(parsed: &Parsed) -> Vec<String> {
    parsed.findings.problems.iter().map(|problem| format!("{}: {}", problem.place, problem.message)).collect()
}

#[track_caller]
fn good(text: &str) -> Parsed {
    let parsed = parse_with(&format!("{text}{BASE}"), &[]);
    assert_eq!(problems(&parsed), [""; 0], "{text}");
    parsed
}

fn shown(config: ClusterConfig) -> String {
    let view = ClusterView {
        sight: Default::default(),
        config: config.into(),
        config_file: Some("/etc/slurm.conf".into()),
        has_variables: false,
        controller_host: "head".into(),
        controller_user: Uid(7),
        controller_started: Timestamp(0),
        controller_version: String::new(),
        controller_clock: None,
        last_backfill: None,
        next_job: JobId(12),
        barred_partitions: Vec::new(),
        machines: Vec::new(),
        licenses_in_use: Vec::new(),
    };
    show(&view, &Clock::new(Timestamp::from_seconds(60), TimeZone::UTC, None), "ada")
}

#[test]
fn every_spelling_of_a_line_means_the_same() {
    let plain = good("NodeName=n[1-2] CPUs=4 Features=a,b").config;
    for text in [
        "nodename=n[1-2] cpus=4 FEATURES=a,b",
        "# nodes\rNodeName=n[1-2] CPUs=4 Features=a,b",
        "\u{feff}NodeName=n[1-2] CPUs=4 Features=a,b\r",
        "\t NodeName = n[1-2]\tCPUs= 4  Features=\"a,b\" # CPUs=8",
        "NodeName=n[1-2] \\\r\n  CPUs=4 \\ # four\n Features=a,\\\nb",
        "# a comment does not continue \\\nNodeName=n1,n2 Procs=0x4 Feature=a,b",
        "NodeName=DEFAULT CPUs=4\nNodeName=default Features=a,b\nNodeName=n[1-2]",
    ] {
        assert_eq!(good(text).config.nodes[..2], plain.nodes[..2], "{text}");
    }
}

#[test]
fn counts_of_cpus_sockets_cores_and_threads_fill_each_other_in() {
    for (keys, layout, noted) in [
        ("CPUs=8", (8, 1, 1), false),
        ("CPUs=8 CoresPerSocket=2", (4, 2, 1), false),
        ("CPUs=8 ThreadsPerCore=2", (4, 1, 2), false),
        ("Sockets=2", (2, 1, 1), false),
        ("CoresPerSocket=4 ThreadsPerCore=2", (1, 4, 2), false),
        ("Boards=2 SocketsPerBoard=2 CoresPerSocket=4", (4, 4, 1), false),
        ("Boards=2 Sockets=4 CoresPerSocket=4", (4, 4, 1), false),
        ("CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2", (2, 4, 1), false),
        ("CPUs=2 Sockets=2 CoresPerSocket=4", (2, 1, 1), false),
        ("CPUs=8 Sockets=2", (2, 1, 1), true),
        ("CPUs=9 CoresPerSocket=2", (1, 2, 1), true),
        ("CPUs=7 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2", (2, 4, 2), true),
    ] {
        let Parsed { config, findings } = good(&format!("NodeName=n {keys}"));
        let found = config.nodes[0].hardware.topology.unwrap();
        assert_eq!((found.sockets, found.cores_per_socket, found.threads_per_core), layout, "{keys}");
        assert_eq!(findings.notes[0].contains("fits neither"), noted, "{keys}");
    }
}

#[test]
fn what_a_file_leaves_out_is_measured_or_has_slurms_default() {
    let ClusterConfig { settings, nodes, .. } = good("").config;
    assert_eq!((nodes[0].hardware.topology, nodes[0].hardware.memory), (None, None));
    assert_eq!((settings.max_array_size, settings.max_job_count), (1001, 2_000_000));
    assert_eq!((settings.node_timeout, settings.return_to_service), (Duration::from_secs(300), false));
    assert_eq!((settings.allocation_unit, settings.track_memory), (AllocationUnit::Core, true));
    assert_eq!(settings.default_memory, Some(MemoryRequest::PerNode(MiB(0))));
}

#[test]
fn nodes_take_states_hosts_and_resources() {
    let text = r#"DownNodes=b Reason="fan, ticket \#12"
        NodeName=a,b NodeHostname=h[1-2] RealMemory=2k Gres=gpu:a100:2,gpu:t4,bw:4k Weight=9
        NodeName=c State=drain"#;
    let nodes = good(text).config.nodes;
    assert_eq!(nodes[0].hardware.memory, Some(MiB(2048)));
    assert_eq!(display::gres(&nodes[0].hardware.gres), "gpu:a100:2,gpu:t4:1,bw:4K");
    assert_eq!((nodes[1].host_name.as_deref(), nodes[1].weight), (Some("h2"), 9));
    assert_eq!(nodes[0].withheld, None);
    assert_eq!(nodes[1].withheld, Some(Withheld::Down("fan, ticket #12".into())));
    assert_eq!(nodes[2].withheld, Some(Withheld::Drain("none".into())));
}

#[test]
fn partitions_take_defaults_sets_and_all() {
    let text = "PartitionName=DEFAULT MaxTime=1-0 State=DRAIN Default=YES
        PartitionName=every Nodes=ALL DefaultTime=2-0
        PartitionName=some Nodes=n3,fast MaxTime=0:30 OverSubscribe=EXCLUSIVE Priority=7 DefMemPerCPU=5
        PartitionName=empty Nodes=\"\" Default=NO State=UP
        NodeSet=fast Nodes=n1 Feature=ib
        NodeName=n[1-3]
        NodeName=i1 Features=ib";
    let [every, some, empty] = &good(text).config.partitions[..] else { panic!() };
    assert_eq!(display::node_list(&every.nodes), "n[1-3],i1,base");
    assert_eq!((every.max_time, every.default_time), (TimeLimit::Minutes(1440), None));
    assert_eq!(display::node_list(&some.nodes), "n[1,3],i1");
    assert_eq!((some.max_time, some.exclusive, some.priority_tier), (TimeLimit::Minutes(1), true, 7));
    assert_eq!(
        (some.state, some.default_memory),
        (PartitionState::Drain, Some(MemoryRequest::PerCpu(MiB(5))))
    );
    assert_eq!([every.is_default, some.is_default, empty.is_default], [false, true, false]);
    assert_eq!((empty.nodes.len(), empty.state), (0, PartitionState::Up));
}

#[test]
fn settings_are_shown_with_the_values_in_force() {
    for (text, line) in [
        ("", "Configuration data as of 1970-01-01T00:01:00"),
        ("", "DefMemPerNode           = UNLIMITED"),
        ("", "SelectTypeParameters    = CR_CORE_MEMORY"),
        ("", "SlurmUser               = ada(7)"),
        ("", "NEXT_JOB_ID             = 12"),
        ("", "AccountingStorageEnforce = none"),
        ("KillWait=5\nKillWait=3", "KillWait                = 3 sec"),
        ("MinJobAge=010", "MinJobAge               = 8 sec"),
        ("SlurmdTimeout=0", "SlurmdTimeout           = 0 sec"),
        ("DefMemPerCPU=500", "DefMemPerCPU            = 500"),
        ("DefMemPerNode=7\nDefMemPerCPU=5", "DefMemPerNode           = 7"),
        ("MaxMemPerCPU=100", "MaxMemPerCPU            = 100"),
        ("EnforcePartLimits=yes", "EnforcePartLimits       = ANY"),
        ("OverTimeLimit=UNLIMITED", "OverTimeLimit           = UNLIMITED"),
        ("RequeueExit=9,1-3", "RequeueExit             = 1-3,9"),
        ("Licenses=a,b:3;a:2", "Licenses                = a:3,b:3"),
        ("SelectType=select/linear", "SelectType              = select/linear"),
        ("SelectTypeParameters=cr_cpu", "SelectTypeParameters    = CR_CPU"),
        ("PropagateResourceLimits=stack,AS", "PropagateResourceLimits = AS,STACK"),
        ("SchedulerParameters=bf_interval=-1", "SchedulerType           = sched/builtin"),
        ("SchedulerParameters=defer,bf_max_job_test=9", "SchedulerParameters     = bf_max_job_test=9,defer"),
        ("SchedulerParameters=kill_invalid_depend", "DependencyParameters    = kill_invalid_depend"),
        ("DefCpuPerGPU=2\nDefMemPerGPU=9", "JobDefaults             = DefCpuPerGPU=2,DefMemPerGPU=9"),
        ("SelectTypeParameters=CR_Core,CR_Pack_Nodes", "SelectTypeParameters    = CR_CORE,CR_PACK_NODES"),
        ("UnkillableStepTimeout=5", "UnkillableStepTimeout   = 5 sec"),
        ("MpiDefault=pmix_v4", "MpiDefault              = pmix"),
        ("MpiParams=ports=12000-12999", "MpiParams               = ports=12000-12999"),
        ("MessageTimeout=60", "MessageTimeout          = 60 sec"),
        ("SlurmctldParameters=rl_enable", "SlurmctldParameters     = rl_enable"),
        (
            "SlurmctldParameters=rl_refill_rate=5,rl_refill_period=3,rl_bucket_size=9",
            "SlurmctldParameters     = rl_bucket_size=9,rl_refill_period=3,rl_refill_rate=5",
        ),
    ] {
        assert!(shown(good(text).config).lines().any(|shown| shown == line), "{text}: {line}");
    }
}

#[test]
fn settings_with_no_effect_are_listed_and_passwords_are_not_kept() {
    let parsed =
        good("SlurmdPort=1\nAccountingStoragePass=secret\nSchedulerParameters=defer\nNodeName=n Port=2");
    assert_eq!(
        parsed.findings.notes.last().unwrap(),
        "these settings have no effect: AccountingStoragePass, Port, SchedulerParameters=defer, SlurmdPort"
    );
    assert_eq!(Vec::from_iter(parsed.config.inert.keys()), ["SchedulerParameters", "SlurmdPort"]);
}

#[test]
fn a_refused_key_may_be_set_to_its_default_or_turned_off() {
    let text = "PreemptMode=off\nPreemptType=preempt/none\nProlog=\"\"\nPriorityWeightAge=0\nSuspendTime=-1
        MpiDefault=none\nUsePAM=0\nMaxTasksPerNode=512\nPrivateData=none
        PartitionName=p AllowGroups=all MaxCPUsPerNode=INFINITE LLN=NO Shared=NO";
    assert_eq!(good(text).config.settings, good("").config.settings);
}

#[test]
fn a_fault_is_named_with_its_line_and_fix() {
    for (text, line, words) in [
        ("\nKilWait=3", 2, "no setting `KilWait`; did you mean `KillWait`?"),
        ("KillWait=3s", 1, "KillWait=3s: expected a whole number of seconds"),
        ("KillWait=3 MinJobAge=4", 1, "MinJobAge must be on a line of its own"),
        ("KillWait 3", 1, "expected `Key=value`, not `KillWait`"),
        ("RealMemory=3", 1, "belongs on a NodeName or PartitionName line"),
        ("PrologSlurmctld=x", 1, "PrologSlurmctld=x: expected the whole path"),
        ("JobCompType=jobcomp/script", 1, "JobCompLoc must be the whole path"),
        ("SuspendTime=0", 1, "SuspendTime needs both ResumeProgram and SuspendProgram"),
        ("ResumeProgram=resume.sh", 1, "the whole path of a program"),
        ("SuspendExcNodes=n[1-2]:all", 1, "`all` is not a count"),
        ("SuspendExcStates=drian", 1, "SuspendExcStates has no option `drian`"),
        ("SlurmctldHost=a\nSlurmctldHost=b", 2, "a second SlurmctldHost is refused"),
        ("SchedulerParameters=bf_contineu", 1, "did you mean `bf_continue`?"),
        ("SelectTypeParameters=CR_Core,CR_LLN", 1, "SelectTypeParameters=CR_LLN is refused"),
        ("SelectTypeParameters=CR_Core,CR_CPU", 1, "name only one"),
        ("SelectTypeParameters=CR_Memory", 1, "needs select/linear"),
        ("MaxArraySize=4000002", 1, "from 0 to 4000001"),
        ("NodeName=n \\\n RealMemroy=4", 2, "did you mean `RealMemory`?"),
        ("NodeName=n RealMemory=4G", 1, "megabytes, with no unit"),
        ("NodeName=n CPUs=0", 1, "from 1 to 65535"),
        ("NodeName=n Sockets=65535 CoresPerSocket=65535 ThreadsPerCore=65535", 1, "at most 65535 CPUs"),
        ("NodeName=n Reason=\"a # b\"", 1, "the quotation does not end"),
        ("NodeName=n Gres=gpu:1,gpu:t4:1", 1, "give every `gpu` a type, or none"),
        ("NodeName=../n", 1, "`../n` is not a name"),
        ("NodeName=n[1-", 1, "unbalanced"),
        ("NodeName=n[1-99999999999]", 1, "more than 65536 hosts"),
        ("NodeName=n[1-3]\nNodeName=n[2-4]", 2, "n[2-3] is already defined"),
        ("NodeName=n[1-3] NodeHostname=h[1-2]", 1, "one for each node"),
        ("DownNodes=x", 1, "no NodeName or NodeSet line defines x"),
        ("NodeSet=fast\nPartitionName=p \\\n Nodes=fats", 3, "did you mean `fast`?"),
        ("PartitionName=p\nPartitionName=p", 2, "already defined"),
        ("PartitionName=p MaxTime=4h", 1, "expected minutes"),
        ("PartitionName=p OverSubscribe=FORCE:2", 1, "OverSubscribe=FORCE:2: sharing a CPU"),
        ("Include absent.conf", 1, "cannot read /etc/absent.conf"),
        ("Include *.conf", 1, "no wildcard"),
    ] {
        let found = problems(&parse_with(&format!("{text}{BASE}"), &[]));
        let at = format!("/etc/slurm.conf:{line}: ");
        assert!(
            matches!(&found[..], [only] if only.starts_with(&at) && only.contains(words)),
            "{text}: {found:?}"
        );
    }
}

#[test]
fn all_faults_are_reported_up_to_a_limit() {
    assert_eq!(problems(&parse_with("", &[])).len(), 2);
    assert_eq!(
        problems(&parse_with(&format!("A=1\nEpilogSlurmctld=x\nNodeName=n B=1 CPUs=x{BASE}"), &[])).len(),
        4
    );
    assert_eq!(problems(&parse_with(&"A=1\n".repeat(1000), &[])).len(), MAX_PROBLEMS);
}

#[test]
fn includes_start_from_the_first_files_folder() {
    let files =
        [("/etc/d/lab.conf", "include b.conf"), ("/etc/b.conf", "NodeName=n\nBad=1"), ("/etc/d/b.conf", "")];
    let parsed = parse_with("ClusterName=Lab\nInclude d/%c.conf # nodes", &files);
    assert_eq!((parsed.config.name.as_str(), parsed.config.nodes.len()), ("lab", 1));
    assert_eq!(problems(&parsed), ["/etc/b.conf:2: there is no setting `Bad`"]);
}

#[test]
fn includes_and_expansions_are_bounded() {
    let has = |parsed: Parsed, words| problems(&parsed).iter().any(|problem| problem.contains(words));
    assert!(has(parse_with("Include a", &[("/etc/a", "Include a")]), "does one include itself?"));
    assert!(has(parse_with("Include a", &[("/etc/a", &"Include a\n".repeat(4))]), "more than 4096 files"));
    let large = "#".repeat(MAX_CLUSTER_FILE_BYTES / 2);
    assert!(has(parse_with("Include a\nInclude a", &[("/etc/a", &large)]), "larger than 8 MiB"));
    let wide = format!("NodeName=n[1-60000] Features={}", "f".repeat(1000));
    assert!(has(parse_with(&wide, &[]), "over 16 MiB once expanded"));
    let hosts = format!("PartitionName=DEFAULT AllocNodes={}[1-60000]\n", "h".repeat(30));
    let partitions = String::from_iter((0..10).map(|number| format!("PartitionName=p{number}\n")));
    assert!(has(parse_with(&(hosts + &partitions), &[]), "over 16 MiB once expanded"));
}

#[test]
fn every_state_that_scontrol_can_exempt_works_in_the_file() {
    for (word, state) in power_saving::EXEMPT_STATES {
        let settings = good(&format!("SuspendExcStates={word}")).config.settings;
        assert_eq!(settings.power_saving.exemptions.states, [*state], "{word}");
    }
}

#[test]
fn no_key_is_listed_twice() {
    let rows = keys();
    let names = rows.iter().map(|row| format!("{} {} {:?}", row.section, row.key, row.option).to_lowercase());
    assert_eq!(names.collect::<BTreeSet<_>>().len(), rows.len());
}

/// Lines of real keys, with values that are mostly wrong.
fn plausible_file() -> impl Strategy<Value = String> {
    let names: Vec<_> = keys().iter().filter(|row| row.status == Status::Works).map(|row| row.key).collect();
    let value = r#"[0-9]{1,11}|65535|[a-c0-9é:,=\[\]"\\# -]{0,8}"#;
    let pair = (prop::sample::select(names), value).prop_map(|(key, value)| format!("{key}={value} "));
    let head = "|NodeName=n[0-3] |PartitionName=p |NodeSet=s |DownNodes=n0 |Include ";
    let line = (head, prop::collection::vec(pair, 0..5)).prop_map(|(head, pairs)| head + &pairs.concat());
    prop::collection::vec(line, 0..6).prop_map(|lines| lines.join("\n"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_gives_a_cluster_or_problems_that_point_into_it(text in prop_oneof![plausible_file(), "(?s).{0,80}"]) {
        let Parsed { config, findings } = parse_with(&format!("{text}{BASE}"), &[]);
        for Problem { place, .. } in &findings.problems {
            prop_assert!(place.source.text.get(place.span.clone()).is_some());
        }
        for name in config.partitions.iter().flat_map(|partition| &partition.nodes) {
            prop_assert!(config.nodes.iter().any(|node| node.name == *name));
        }
        prop_assert!(shown(config).contains("SLURM_VERSION"));
    }
}
