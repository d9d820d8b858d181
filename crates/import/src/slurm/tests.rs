use drover_model::{AllocationUnit, MemoryRequest, MiB, TimeLimit};
use drover_slurm::conf;

use crate::Source;
use crate::tests::{Outcome, attempt, refusal};

const SITE: &str = include_str!("../../fixtures/site.conf");

fn of(text: &str) -> Outcome {
    attempt(&[("site", text)], &[]).unwrap()
}

#[test]
fn nodes_stay_and_cloud_nodes_become_pools() {
    let it = of(SITE);
    let config = &it.loaded.config;
    let names = Vec::from_iter(config.nodes.iter().map(|node| node.name.as_str()));
    assert_eq!(
        (&*config.name, &names[..]),
        ("lab", &["stray", "r1n01", "r1n02", "r2n01", "r2n02", "g1"][..])
    );
    let g1 = &config.nodes[5];
    assert_eq!((g1.weight, g1.hardware.memory), (9, Some(MiB(4096))));
    assert_eq!(g1.hardware.gres, conf::value::gres("gpu:a100:2,qpu:3").unwrap());
    let sizes = Vec::from_iter(
        config.pools.iter().map(|it| (it.name.as_str(), it.min, it.max, it.idle_timeout.as_secs())),
    );
    assert_eq!(sizes, [("c", 1, 2, 600), ("c-2", 0, 4, 120)]);
    let (batch, gpu) = (it.partition("batch"), it.partition("gpu"));
    assert_eq!((batch.is_default, batch.nodes.len(), batch.max_time), (true, 5, TimeLimit::Minutes(2880)));
    assert_eq!((&gpu.nodes[..], &gpu.pools[..]), (&["g1".into()][..], &["c".into()][..]));
    assert_eq!(gpu.access.groups, ["ml"]);
    assert_eq!((gpu.exclusive, gpu.max_time), (true, TimeLimit::Minutes(90)));
    assert_eq!(it.blanks(), ["cloud", "pools.c.machines", "pools.c-2.machines", "settings.prolog"]);
}

#[test]
fn faults_and_refused_keys_are_listed_and_passed() {
    let it = of(SITE);
    for line in [
        "3: SelectTypeParameters=CR_LLN",
        "5: KillWait",
        "7: PreemptMode",
        "8: AccountingStoragePass",
        "12: expected `Key=value`",
        "13: cannot read absent.conf",
        "15: CPUs",
    ] {
        it.reports(&format!("dropped: site:{line}"));
    }
    assert!(!format!("{}{:?}", it.text, it.report).contains("hunter2"));
    let settings = &it.loaded.config.settings;
    assert_eq!(
        (settings.allocation_unit, settings.default_memory),
        (AllocationUnit::Cpu, Some(MemoryRequest::PerCpu(MiB(512))))
    );
}

/// Whatever works in a `slurm.conf` means the same once imported, or is reported.
#[test]
fn each_key_keeps_its_meaning() {
    let settings = |text: &str| {
        let parsed = conf::parse(&Source::new("s", text), &|_| Err(std::io::ErrorKind::NotFound.into()));
        parsed.findings.problems.is_empty().then_some(parsed.config)
    };
    let rows = conf::keys().into_iter().filter(|row| row.status == conf::Status::Works);
    let mut compared = 0;
    // These become placeholders, a pool's keys, or part of another key. A lone partition is the default.
    let others =
        ["Prolog", "Epilog", "TaskProlog", "TaskEpilog", "GresTypes", "Default", "Nodes", "SuspendExcNodes"];
    for row in
        rows.filter(|row| !others.contains(&row.key) && !row.option.is_some_and(|it| it.starts_with("rl_")))
    {
        for value in
            ["0", "7", "yes", "UNLIMITED", "20000-20009", "MEMLOCK", "NONE", "pmi2", "select/linear", "DOWN"]
        {
            let pair =
                row.option.map_or(format!("{}={value}", row.key), |it| format!("{}={it}={value}", row.key));
            let text = match row.section {
                "Cluster" => format!("ClusterName=c\nNodeName=n\nPartitionName=p Default=YES\n{pair}"),
                "PartitionName" => format!("ClusterName=c\nNodeName=n\nPartitionName=p Default=YES {pair}"),
                _ => continue,
            };
            let Some(native) = settings(&text) else { continue };
            let it = of(&text);
            if !it.report.iter().any(|line| line.starts_with("dropped")) {
                let config = it.loaded.config;
                assert_eq!(config.partitions, native.partitions, "{pair}");
                assert_eq!(config.settings, native.settings, "{pair}");
                compared += 1;
            }
        }
    }
    assert!(compared > 200, "{compared}");
}

#[test]
fn companions_count_once_by_any_name_and_in_any_order() {
    let main = ("etc/slurm.conf", "clustername=a\ninclude more/nodes\npartitionname=p\tnodes=ALL");
    let nodes = ("etc/more/nodes", "NodeName=n[1-3]");
    let switches = "SwitchName=leaf Nodes=n[1-2]\nSwitchName=top Switches=leaf";
    let found = attempt(&[main], &[nodes, ("etc/topology.conf", switches)]).unwrap();
    let features = Vec::from_iter(found.loaded.config.nodes.iter().map(|node| node.features.join(",")));
    assert_eq!(features, ["", "leaf", "leaf"]);
    let gres = ("gpus", "NodeName=n9 Name=gpu File=/dev/nvidia0");
    let named = attempt(&[gres, ("switches", switches), nodes, main], &[]).unwrap();
    assert_eq!(named.text, found.text);
    named.reports("dropped: gpus:1: a line of gres.conf");
    assert!(!named.report.iter().any(|line| line.contains("second definition")));
    for alone in [gres, nodes, ("switches", switches)] {
        assert_eq!(attempt(&[alone], &[]).unwrap().blanks(), ["name"]);
    }
}

#[test]
fn a_pool_takes_no_name_from_a_node_that_stays() {
    let it = of("NodeName=n-[0-1]\nNodeName=n-[2-9] State=CLOUD\nPartitionName=p Nodes=ALL");
    assert_eq!((it.partition("p").nodes.len(), it.pool("n-2").max), (2, 8));
}

#[test]
fn a_count_of_nodes_that_stay_up_is_a_pools_floor() {
    let it = of("SuspendExcNodes=a[1-9]:4,b1\nNodeName=a[1-9] State=CLOUD\nNodeName=b[1-3] State=CLOUD");
    assert_eq!((it.pool("a").min, it.pool("b").min), (4, 1));
}

#[test]
fn two_clusters_or_a_vast_one_are_refused() {
    assert!(refusal(&[("a", "ClusterName=a"), ("b", "ClusterName=b")]).contains("different ClusterNames"));
    assert!(refusal(&[("a", "NodeName=a[1-60000]\nNodeName=b[1-60000]")]).contains("over 65536 nodes"));
    let partitions = "PartitionName=p AllocNodes=a[1-60000]\n".repeat(40);
    assert!(refusal(&[("a", &partitions)]).contains("mentions of nodes"));
}
