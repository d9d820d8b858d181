//! The cluster's machines and its file. Whatever `requests.rs` asks for fits the whole site.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Account, AllocationUnit, Architecture, Catalogue, Cloud, ClusterConfig, DeclaredHardware, Digest, GPU,
    Gres, Hardware, IdleLimit, License, Listing, LocalMachine, MachineName, Market, MemoryRequest, MiB,
    Money, NodeName, Partition, PartitionName, PartitionPower, PartitionState, Pool, PowerSaving, Script,
    ScriptList, Settings, Setup, SiteScripts, StaticNode, TimeLimit, Topology, Vendor, ZoneListing,
};

use crate::dice::Dice;
use crate::policy::{add_accounts, add_limits_and_preemption};

pub const REQUEUE_EXIT: u8 = 7;
pub const LICENSE: &str = "solver";
pub const FEATURE: &str = "fast";
/// Three nodes with at least 4 CPUs and 7,000 MiB each.
pub const MAIN: &str = "main";
/// The nodes of `MAIN`, in a higher tier.
pub const URGENT: &str = "urgent";
/// Three nodes like those of `MAIN`, which the site's programs switch on for jobs.
pub const SAVED: &str = "saved";
/// One node with 8 CPUs and 2 GPUs.
pub const GPUS: &str = "gpu";
/// Three nodes, each as small as those of `MAIN`, or with 16 CPUs and 2 GPUs.
pub const CLOUD: &str = "cloud";
/// The nodes of `CLOUD`, and some of the others.
pub const MIXED: &str = "mixed";

pub struct Site {
    /// In force at the start, and again once the faults have stopped.
    pub whole: Setup,
    /// Nothing fails, and more work comes than its one partition can do.
    pub is_crowded: bool,
    machines: BTreeMap<MachineName, LocalMachine>,
}

pub fn gpus(count: u64) -> Gres {
    Gres { name: GPU.into(), kind: None, count }
}

fn hardware(topology: Topology, memory: u64, gpu_count: u64) -> Hardware {
    Hardware {
        topology,
        memory: MiB(memory),
        tmp_disk: MiB::ZERO,
        gres: (gpu_count > 0).then(|| gpus(gpu_count)).into_iter().collect(),
        gpu_sockets: Vec::new(),
        gpu_setup: Default::default(),
    }
}

fn static_node(name: &str, topology: Topology, gpu_count: u64) -> StaticNode {
    let Hardware { gres, memory, .. } = hardware(topology, 2000 * u64::from(topology.cpus()), gpu_count);
    StaticNode {
        name: name.into(),
        host_name: None,
        hardware: DeclaredHardware {
            topology: Some(topology),
            memory: Some(memory),
            gres,
            ..Default::default()
        },
        system: Default::default(),
        features: vec![FEATURE.into()],
        weight: 1,
        withheld: None,
        on_demand: false,
    }
}

fn partition(name: &str, nodes: &[&str], pools: &[&str]) -> Partition {
    Partition {
        nodes: nodes.iter().map(|&node| node.into()).collect(),
        pools: pools.iter().map(|&pool| pool.into()).collect(),
        ..Partition::new(name.into())
    }
}

fn seconds(dice: &mut Dice, choices: &[u64]) -> Duration {
    Duration::from_secs(dice.pick(choices))
}

fn draw_settings(dice: &mut Dice) -> Settings {
    use AllocationUnit::{Core, Cpu};
    Settings {
        default_memory: dice.pick(&[None, Some(MemoryRequest::PerCpu(MiB(500)))]),
        allocation_unit: dice.pick(&[Core, Cpu]),
        backfill: dice.percent(75),
        backfill_depth: dice.pick(&[2, 100]),
        kill_wait: seconds(dice, &[2, 30]),
        oom_kills_step: dice.percent(50),
        min_job_age: seconds(dice, &[2, 300]),
        node_timeout: seconds(dice, &[30, 30, 120]),
        return_to_service: dice.percent(80),
        requeue_exit: [u32::from(REQUEUE_EXIT)].into_iter().collect(),
        kill_invalid_dependents: dice.percent(30),
        licenses: vec![License { name: LICENSE.into(), count: 3 }],
        ports: (12000..12004_u32).collect(),
        scripts: draw_scripts(dice),
        ..Settings::default()
    }
}

fn add_static_nodes(config: &mut ClusterConfig, dice: &mut Dice) {
    let threaded = Topology { sockets: 1, cores_per_socket: 4, threads_per_core: 2 };
    config.nodes = vec![
        static_node("n1", Topology::flat(4), 0),
        static_node("n2", Topology::flat(4), 0),
        static_node("n3", threaded, 0),
        static_node("g1", Topology { sockets: 2, cores_per_socket: 4, threads_per_core: 1 }, 2),
    ];
    let default_time = dice.pick(&[None, Some(TimeLimit::Minutes(3))]);
    config.partitions.push(Partition { default_time, ..partition(MAIN, &["n1", "n2", "n3"], &[]) });
    config.partitions.push(partition(GPUS, &["g1"], &[]));
}

fn add_power_saving(config: &mut ClusterConfig, dice: &mut Dice) {
    let names = ["d1", "d2", "d3"];
    config
        .nodes
        .extend(names.map(|name| StaticNode { on_demand: true, ..static_node(name, Topology::flat(4), 0) }));
    let suspend_time = Some(IdleLimit::After(seconds(dice, &[1, 10, 60])));
    let power = PartitionPower { suspend_time, down_on_idle: dice.percent(20), ..Default::default() };
    config.partitions.push(Partition { power, ..partition(SAVED, &names, &[]) });
    let program = || Some("/etc/power".to_owned());
    config.settings.power_saving = PowerSaving {
        resume_program: program(),
        suspend_program: program(),
        resume_fail_program: program(),
        reboot_program: program(),
        reboot_from_controller: dice.percent(50),
        resume_rate: dice.pick(&[2, 300]),
        idle_on_suspend: dice.percent(50),
        ..PowerSaving::default()
    };
}

fn draw_scripts(dice: &mut Dice) -> SiteScripts {
    let script = Script { path: "/etc/script".into(), digest: Digest([0; 32]), text: Arc::default() };
    let mut list =
        || ScriptList { patterns: Vec::new(), files: dice.some(std::slice::from_ref(&script), 25) };
    SiteScripts {
        prolog: list(),
        epilog: list(),
        at_allocation: dice.percent(30),
        defers_batch: dice.percent(20),
        holds_on_failure: dice.percent(50),
        ..SiteScripts::default()
    }
}

fn add_cloud(config: &mut ClusterConfig, dice: &mut Dice) {
    let boot_time = seconds(dice, &[1, 20, 50]);
    let machine = |cpus, memory, gpus, actual| LocalMachine {
        advertised: hardware(Topology::flat(cpus), memory, gpus),
        actual: hardware(Topology::flat(cpus), actual, gpus),
        boot_time,
    };
    let machines = [
        ("small".into(), machine(4, 8400, 0, dice.pick(&[7000, 8200]))),
        ("large".into(), machine(16, 64000, 2, 63000)),
    ];
    config.cloud = Some(Cloud::Local { machines: machines.into() });
    config.pools.push(Pool {
        search: Default::default(),
        build: Default::default(),
        name: "c".into(),
        machines: dice
            .pick(&[&["small", "large"][..], &["small", "large"], &["large"]])
            .iter()
            .map(|&name| name.into())
            .collect(),
        min: dice.pick(&[0, 0, 0, 1, 2]),
        max: 3,
        idle_timeout: seconds(dice, &[0, 10, 60]),
        boot_timeout: Duration::from_secs(120),
        features: vec![FEATURE.into()],
        weight: dice.pick(&[1, 5]),
    });
    config.partitions.push(Partition { exclusive: dice.percent(20), ..partition(CLOUD, &[], &["c"]) });
    if !config.nodes.is_empty() {
        config
            .partitions
            .push(Partition { priority_tier: dice.pick(&[1, 2]), ..partition(MIXED, &["n1", "g1"], &["c"]) });
    }
}

/// Moves the pool to a cloud with zones, markets and prices.
fn make_remote(
    config: &mut ClusterConfig,
    machines: &BTreeMap<MachineName, LocalMachine>,
    dice: &mut Dice,
) -> Catalogue {
    config.cloud = Some(Cloud::Remote(Box::new(Account::new(Vendor::Aws, "region".into()))));
    let pool = &mut config.pools[0];
    pool.search.markets = dice.pick(&[&[Market::OnDemand][..], &[Market::Spot, Market::OnDemand]]).to_vec();
    pool.build.compact = dice.percent(30);
    let listing = |(name, machine): (&MachineName, &LocalMachine)| {
        let zones = dice.pick(&[&["a", "b"][..], &["b", "a"], &["b"]]).iter();
        let zones = zones.map(|&zone| ZoneListing {
            zone: zone.into(),
            prices: [(Market::OnDemand, Money(1 << 20))].into(),
        });
        let (hardware, architecture, zones) =
            (machine.advertised.clone(), Architecture::X86_64, zones.collect());
        (
            name.clone(),
            Listing { hardware, architecture, image: String::new(), zones, details: BTreeMap::new() },
        )
    };
    [(pool.name.clone(), machines.iter().map(listing).collect())].into()
}

impl Site {
    pub fn draw(dice: &mut Dice) -> Self {
        let mut config =
            ClusterConfig { name: "sim".into(), settings: draw_settings(dice), ..Default::default() };
        if dice.percent(8) {
            return Self::crowded(config, dice);
        }
        let (has_static_nodes, has_cloud) = dice.pick(&[(true, false), (false, true), (true, true)]);
        if has_static_nodes {
            add_static_nodes(&mut config, dice);
        }
        if has_cloud {
            add_cloud(&mut config, dice);
        }
        if dice.percent(30) {
            add_power_saving(&mut config, dice);
        }
        if dice.percent(50) {
            add_accounts(&mut config, dice);
            add_limits_and_preemption(&mut config, dice);
        }
        config.partitions[0].is_default = true;
        let machines = match &config.cloud {
            Some(Cloud::Local { machines }) => machines.clone(),
            _ => BTreeMap::new(),
        };
        let is_remote = has_cloud && dice.percent(60);
        let catalogue = if is_remote { make_remote(&mut config, &machines, dice) } else { Catalogue::new() };
        Self {
            whole: Setup { config: Arc::new(config), catalogue: Arc::new(catalogue), ..Setup::default() },
            is_crowded: false,
            machines,
        }
    }

    fn crowded(mut config: ClusterConfig, dice: &mut Dice) -> Self {
        add_static_nodes(&mut config, dice);
        add_accounts(&mut config, dice);
        config.partitions.truncate(1);
        config.partitions[0].default_time = Some(TimeLimit::Minutes(2));
        config.settings.scripts = SiteScripts::default();
        config.settings.requeue_exit = Default::default();
        let whole = Setup { config: Arc::new(config), ..Setup::default() };
        Self { whole, is_crowded: true, machines: BTreeMap::new() }
    }

    pub fn preempts(&self) -> bool {
        self.whole.config.settings.preemption.by.is_some()
    }

    pub fn has_accounts(&self) -> bool {
        !self.whole.config.accounting.entries.is_empty()
    }

    pub fn static_machines(&self) -> Vec<(NodeName, Hardware)> {
        let least = hardware(Topology::flat(1), 1, 0);
        self.whole.config.nodes.iter().map(|node| (node.name.clone(), node.hardware.over(&least))).collect()
    }

    pub fn is_on_demand(&self, name: &NodeName) -> bool {
        self.whole.config.nodes.iter().any(|node| node.on_demand && node.name == *name)
    }

    /// What an instance of this type has, and the longest that it should take to boot.
    pub fn machine(&self, name: &MachineName) -> (Hardware, Duration) {
        (self.machines[name].actual.clone(), self.machines[name].boot_time)
    }

    pub fn partition_names(&self) -> impl Iterator<Item = &PartitionName> {
        self.whole.config.partitions.iter().map(|partition| &partition.name)
    }

    /// The whole site's file with a few things taken away or changed.
    pub fn variant(&self, dice: &mut Dice) -> Setup {
        let mut config = ClusterConfig::clone(&self.whole.config);
        for _ in 0..dice.number(0..4) {
            let partition = dice.index(config.partitions.len());
            match (dice.number(0..12), config.pools.first_mut()) {
                (0, _) if !config.nodes.is_empty() => {
                    let gone = config.nodes.remove(dice.index(config.nodes.len())).name;
                    config.partitions.iter_mut().for_each(|it| it.nodes.retain(|name| *name != gone));
                }
                (1, _) if partition > 0 => _ = config.partitions.remove(partition),
                (2, _) => {
                    config.partitions[partition].state =
                        dice.pick(&[PartitionState::Down, PartitionState::Drain])
                }
                (3, _) => config.partitions[partition].max_nodes = Some(1),
                (4, _) => config.settings.licenses[0].count = 1,
                (5, _) => config.settings.backfill ^= true,
                (6, _) => config.settings.min_job_age = seconds(dice, &[2, 300, 1000]),
                (7, Some(pool)) => (pool.min, pool.max) = (pool.min.min(1), dice.number(1..3)),
                (8, Some(pool)) => pool.min = pool.max,
                (9, Some(pool)) => pool.machines = vec![dice.pick(&["small", "large"]).into()],
                (10, Some(_)) => {
                    config.pools.clear();
                    config.partitions.iter_mut().for_each(|partition| partition.pools.clear());
                }
                (11, _) => config.settings.scripts = draw_scripts(dice),
                _ => {}
            }
        }
        Setup { config: Arc::new(config), ..self.whole.clone() }
    }
}
