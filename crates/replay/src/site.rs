//! A cluster file, made fit to run with no machines, cloud or programs behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::accounting::Change;
use drover_model::{
    Cloud, ClusterConfig, GPU, Gres, Hardware, Item, LocalMachine, MachineName, MiB, Money, NodeName,
    PartitionName, PowerPolicies, Topology, hostlist,
};

/// Where neither the file nor the user says.
const BOOT_TIME: Duration = Duration::from_secs(60);

/// What a real cluster would measure, ask its cloud or have in its store, and where the workload's partitions have gone.
#[derive(Clone, Debug, Default)]
pub struct Assumptions {
    /// By the name of a machine type or a node.
    pub machines: BTreeMap<String, Machine>,
    pub boot_time: Option<Duration>,
    /// What a dump of the accounts declares.
    pub accounts: Option<Change>,
    /// `None` stands for every partition that the file lacks.
    pub partitions: BTreeMap<Option<PartitionName>, PartitionName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub topology: Topology,
    pub memory: MiB,
    pub gpus: u64,
    pub gpu_type: Option<String>,
    /// For an hour, in each market for which the file has none.
    pub price: Option<Money>,
}

impl Machine {
    fn hardware(&self) -> Hardware {
        let gpus = Gres { name: GPU.into(), kind: self.gpu_type.clone(), count: self.gpus };
        Hardware { gres: Vec::from_iter((self.gpus > 0).then_some(gpus)), ..bare(self.topology, self.memory) }
    }
}

pub(crate) fn bare(topology: Topology, memory: MiB) -> Hardware {
    let (tmp_disk, gres, gpu_sockets, gpu_setup) = Default::default();
    Hardware { topology, memory, tmp_disk, gres, gpu_sockets, gpu_setup }
}

#[derive(Clone, Debug)]
pub struct Site {
    /// Its cloud is the local one, and each of its nodes has a size.
    pub(crate) config: ClusterConfig,
    /// Of a node that the site's programs switch on.
    pub(crate) boot_time: Duration,
    /// From a dump.
    pub(crate) accounts: Option<Vec<Item>>,
    partitions: BTreeMap<Option<PartitionName>, PartitionName>,
    /// How the replay departs from the file.
    pub notes: Vec<String>,
}

impl Site {
    pub fn new(config: ClusterConfig, assumed: &Assumptions) -> Result<Self, String> {
        let boot_time = assumed.boot_time.unwrap_or(BOOT_TIME);
        let accounts =
            assumed.accounts.as_ref().map(|dump| crate::enrolment::load(dump, &config)).transpose()?;
        let mut site =
            Self { config, boot_time, accounts, partitions: assumed.partitions.clone(), notes: Vec::new() };
        if assumed.boot_time.is_none()
            && (site.config.account().is_some() || site.config.settings.power_saving.is_on())
        {
            site.notes.push(format!(
                "a machine is taken to boot in {} s; --boot-time changes that",
                BOOT_TIME.as_secs()
            ));
        }
        let unknown = [site.size_nodes(assumed), site.stock_cloud(assumed)].concat();
        if let Some(first) = unknown.first() {
            return Err(format!(
                "a real cluster would find out the size of {}; give each, as in --machine '{first}:cpus=32,memory=120GiB'",
                unknown.join(", ")
            ));
        }
        site.check_boot_times()?;
        site.drop_what_cannot_be_replayed();
        Ok(site)
    }

    /// Returns a host list of those whose size is not known, if there are any.
    fn size_nodes(&mut self, assumed: &Assumptions) -> Vec<String> {
        let mut unknown = Vec::<NodeName>::new();
        for node in &mut self.config.nodes {
            let declared = &mut node.hardware;
            if let Some(measured) = assumed.machines.get(node.name.as_str()).map(Machine::hardware) {
                let offered = declared.capping(&measured);
                (declared.topology, declared.memory) = (Some(offered.topology), Some(offered.memory));
                declared.gres = offered.gres;
            }
            // Memory that is not tracked decides nothing.
            if declared.topology.is_none() || (declared.memory.is_none() && self.config.settings.track_memory)
            {
                unknown.push(node.name.clone());
            }
            declared.memory.get_or_insert(MiB(1 << 30));
        }
        Vec::from_iter((!unknown.is_empty()).then(|| hostlist::compress(&unknown)))
    }

    /// Returns the machine types whose size is not known.
    fn stock_cloud(&mut self, assumed: &Assumptions) -> Vec<String> {
        let mut machines = match self.config.cloud.take() {
            Some(Cloud::Local { machines }) => machines,
            Some(Cloud::Remote(_)) => BTreeMap::new(),
            None => return Vec::new(),
        };
        let (mut unknown, mut stock) = (BTreeSet::new(), BTreeMap::new());
        machines.values_mut().for_each(|it| it.boot_time = assumed.boot_time.unwrap_or(it.boot_time));
        for pool in &mut self.config.pools {
            for name in &mut pool.machines {
                let (given, listed) = (assumed.machines.get(name.as_str()), machines.get(name));
                let mut prices = self.config.prices.get(name).cloned().unwrap_or_default();
                for (market, price) in pool.search.markets.iter().filter_map(|it| Some((*it, given?.price?)))
                {
                    prices.entry(market).or_insert(price);
                }
                let boot_time = listed.map_or(self.boot_time, |it| it.boot_time);
                let given = given.map(Machine::hardware).map(|it| LocalMachine {
                    advertised: it.clone(),
                    actual: it,
                    boot_time,
                });
                let Some(mut machine) = given.or(listed.cloned()) else {
                    unknown.insert(name.to_string());
                    continue;
                };
                // A real cloud's pools may build one type in different ways.
                for hardware in [&mut machine.advertised, &mut machine.actual] {
                    if pool.build.one_thread_per_core {
                        hardware.topology.threads_per_core = 1;
                    }
                    if let Some(gpus) = &pool.build.gpus {
                        hardware.gres = vec![Gres {
                            name: GPU.into(),
                            kind: Some(gpus.kind.clone()),
                            count: gpus.count.into(),
                        }];
                    }
                }
                if stock.get(name).is_some_and(|other| *other != machine) {
                    *name = MachineName::from(format!("{}/{name}", pool.name));
                }
                self.config.prices.insert(name.clone(), prices);
                stock.insert(name.clone(), machine);
            }
        }
        self.config.cloud = Some(Cloud::Local { machines: stock });
        unknown.into_iter().collect()
    }

    fn check_boot_times(&self) -> Result<(), String> {
        let config = &self.config;
        let too_slow = |what: String, boot: Duration, key: &str, patience: Duration| match boot <= patience {
            true => Ok(()),
            false => Err(format!(
                "{what} would never join: it boots in {} s, and its {key} is {} s; give a shorter --boot-time",
                boot.as_secs_f64(),
                patience.as_secs_f64()
            )),
        };
        for pool in &config.pools {
            for machine in pool.machines.iter().filter_map(|name| self.machine(name)) {
                too_slow(
                    format!("a machine of pool {}", pool.name),
                    machine.boot_time,
                    "boot_timeout",
                    pool.boot_timeout,
                )?;
            }
        }
        let (policies, saving) = (PowerPolicies::new(config), &config.settings.power_saving);
        config.nodes.iter().filter(|_| saving.is_on()).try_for_each(|node| {
            let patience = policies.of(&node.name, saving).resume_timeout;
            too_slow(format!("node {}", node.name), self.boot_time, "ResumeTimeout", patience)
        })
    }

    fn drop_what_cannot_be_replayed(&mut self) {
        let settings = &mut self.config.settings;
        if !settings.hooks.submit_filters.is_empty() {
            self.notes
                .push("its submit filters are not run: each job is submitted as it was recorded".into());
        }
        // They are taken to succeed at once.
        (settings.scripts, settings.hooks) = Default::default();
        // A recorded run is whole, whatever its exit code was.
        (settings.requeue_exit, settings.requeue_exit_hold) = Default::default();
        let mut opened = Vec::new();
        for partition in &mut self.config.partitions {
            let access = &mut partition.access;
            if !std::mem::take(&mut access.groups).is_empty()
                | !std::mem::take(&mut access.submit_hosts).is_empty()
            {
                opened.push(partition.name.as_str());
            }
        }
        if !opened.is_empty() {
            let names = opened.join(", ");
            self.notes.push(format!(
                "a workload has no Unix groups or submit hosts, so all are admitted to {names}"
            ));
        }
    }

    pub(crate) fn machine(&self, name: &MachineName) -> Option<&LocalMachine> {
        let Cloud::Local { machines } = self.config.cloud.as_ref()? else { return None };
        machines.get(name)
    }

    /// The partitions to submit to, in place of those recorded. None asks for the default.
    pub(crate) fn route(&self, recorded: &[PartitionName], are_numbers: bool) -> Vec<PartitionName> {
        let exists = |name: &&PartitionName| self.config.partition(name).is_some();
        let fallback = self.partitions.get(&None);
        let route = |name: &PartitionName| {
            let mapped = self.partitions.get(&Some(name.clone()));
            let choices = [mapped.filter(exists), Some(name).filter(exists), mapped, fallback];
            choices.into_iter().flatten().next().or(Some(name).filter(|_| !are_numbers)).cloned()
        };
        let mut routed = Vec::new();
        for name in recorded.iter().filter_map(route).chain(fallback.filter(|_| recorded.is_empty()).cloned())
        {
            routed.extend((!routed.contains(&name)).then_some(name));
        }
        routed
    }
}
