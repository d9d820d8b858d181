//! A blueprint in the making. Any text may be a placeholder, and an absent field takes the blueprint's default.
//!
//! Nothing here need be sound: `settle` leaves out or blanks what `drover check` would refuse, and reports it.

use std::time::Duration;

use drover_model::MiB;

use crate::value::{Map, Value, placeholder};

#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// `None` is a placeholder.
    pub name: Option<String>,
    /// `None` is a placeholder if there are pools.
    pub cloud: Option<Cloud>,
    pub network: Network,
    pub head: Option<Host>,
    pub login: Option<Host>,
    pub storage: Vec<Storage>,
    pub pools: Vec<Pool>,
    /// By host list. With no cloud, none means that all nodes are dynamic.
    pub nodes: Vec<Nodes>,
    pub partitions: Vec<Partition>,
    pub settings: Map,
    /// Any other keys, such as `users` or `backend`.
    pub more: Map,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Aws,
    Gcp,
    Oci,
}

#[derive(Clone, Debug)]
pub struct Cloud {
    pub vendor: Vendor,
    /// `None` is a placeholder.
    pub region: Option<String>,
    /// Google's project or OCI's compartment. `None` is a placeholder there.
    pub project: Option<String>,
    /// Google takes one.
    pub subnets: Vec<String>,
    /// Security groups, or Google's network tags.
    pub firewall_groups: Vec<String>,
    /// The nodes' instance profile or service account.
    pub identity: Option<String>,
    pub public_addresses: Option<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct Network {
    pub cidr: Option<String>,
    pub ssh_from: Vec<String>,
}

/// The head, or the login machines.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub machine: Option<String>,
    pub image: Option<String>,
    pub boot_disk: Option<MiB>,
    /// The head's alone, as is `state_disk`.
    pub zone: Option<String>,
    pub state_disk: Option<MiB>,
    pub public: Option<bool>,
    /// The login machines' alone.
    pub count: Option<u32>,
    pub startup: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Storage {
    pub path: String,
    pub source: StorageSource,
    pub size: Option<MiB>,
    pub options: Option<String>,
    pub comments: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StorageSource {
    Managed,
    Head,
    Nfs(String),
    Lustre(String),
}

#[derive(Clone, Debug, Default)]
pub struct Pool {
    /// From `Names::claim`.
    pub name: String,
    pub comments: Vec<String>,
    /// None is a placeholder.
    pub machines: Vec<String>,
    pub min: u32,
    /// `None` is a placeholder.
    pub max: Option<u32>,
    pub zones: Vec<String>,
    pub spot: bool,
    pub idle_timeout: Option<Duration>,
    pub boot_timeout: Option<Duration>,
    pub features: Vec<String>,
    pub weight: Option<u32>,
    pub image: Option<String>,
    pub boot_disk_size: Option<MiB>,
    pub boot_disk_type: Option<String>,
    pub local_ssds: u32,
    pub scratch: Option<String>,
    /// Their type and count.
    pub gpus: Option<(String, u32)>,
    pub one_thread_per_core: bool,
    pub fast_network: bool,
    pub compact: bool,
    pub reservation: Option<String>,
    /// OCPUs and memory.
    pub flex: Option<(u32, Option<MiB>)>,
    pub labels: Map,
    pub startup: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Nodes {
    pub names: String,
    pub comments: Vec<String>,
    pub features: Vec<String>,
    pub weight: Option<u32>,
    pub memory: Option<MiB>,
    pub gres: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Partition {
    /// From `Names::claim`.
    pub name: String,
    pub comments: Vec<String>,
    pub pools: Vec<String>,
    /// Host lists.
    pub nodes: Vec<String>,
    pub is_default: bool,
    /// Its other keys, such as `exclusive` and `max_time`.
    pub policy: Map,
}

impl Draft {
    pub(crate) fn into_map(self) -> Map {
        let mut map = Map::default();
        map.set("name", self.name.unwrap_or_else(|| placeholder("a name for the cluster")));
        let has_cloud = self.cloud.is_some() || !self.pools.is_empty();
        map.maybe(
            "cloud",
            has_cloud.then(|| placeholder("aws, gcp or oci, as in { aws: { region: us-east-1 } }")),
        );
        map.maybe("cloud", self.cloud.map(Cloud::into_map));
        let mut network = Map::default();
        network.maybe("cidr", self.network.cidr);
        network.maybe("ssh_from", Some(self.network.ssh_from));
        map.maybe("network", Some(network));
        map.maybe("head", self.head.map(Host::into_map));
        map.maybe("login", self.login.map(Host::into_map));
        map.maybe("storage", Some(section(self.storage, Storage::add_to)));
        let mut pools = self.pools;
        if has_cloud && pools.is_empty() {
            pools.push(Pool { name: "compute".into(), ..Pool::default() });
        }
        map.maybe("pools", Some(section(pools, Pool::add_to)));
        if !has_cloud || !self.nodes.is_empty() {
            map.set("nodes", section(self.nodes, Nodes::add_to));
        }
        map.maybe("partitions", Some(section(self.partitions, Partition::add_to)));
        map.maybe("settings", Some(self.settings));
        map.merge(self.more);
        map
    }
}

fn section<T>(parts: Vec<T>, add: fn(T, &mut Map)) -> Map {
    let mut map = Map::default();
    parts.into_iter().for_each(|part| add(part, &mut map));
    map
}

impl Cloud {
    pub fn new(vendor: Vendor) -> Self {
        let (subnets, firewall_groups) = (Vec::new(), Vec::new());
        Self {
            vendor,
            region: None,
            project: None,
            subnets,
            firewall_groups,
            identity: None,
            public_addresses: None,
        }
    }

    fn into_map(self) -> Map {
        let mut map = Map::default();
        map.set("region", self.region.unwrap_or_else(|| placeholder("the region")));
        let (vendor, groups, identity) = match self.vendor {
            Vendor::Aws => ("aws", "security_groups", "instance_profile"),
            Vendor::Gcp => {
                map.set("project", self.project.unwrap_or_else(|| placeholder("your project id")));
                ("gcp", "network_tags", "service_account")
            }
            Vendor::Oci => {
                map.set("compartment", self.project.unwrap_or_else(|| placeholder("the compartment's OCID")));
                ("oci", "security_groups", "instance_profile")
            }
        };
        match self.vendor {
            Vendor::Gcp => map.maybe("subnet", self.subnets.into_iter().next()),
            Vendor::Aws | Vendor::Oci => map.maybe("subnets", Some(self.subnets)),
        }
        map.maybe(groups, Some(self.firewall_groups));
        map.maybe(identity, self.identity);
        map.maybe("public_addresses", self.public_addresses);
        let mut cloud = Map::default();
        cloud.set(vendor, map);
        cloud
    }
}

impl Host {
    fn into_map(self) -> Map {
        let mut map = Map::default();
        map.set("machine", self.machine.unwrap_or_else(|| placeholder("a machine type")));
        map.maybe("count", self.count.filter(|count| *count != 1));
        map.maybe("zone", self.zone);
        map.maybe("image", self.image);
        map.maybe("boot_disk", self.boot_disk);
        map.maybe("state_disk", self.state_disk);
        map.maybe("public", self.public);
        map.maybe("startup", self.startup.map(Value::Script));
        map
    }
}

impl Storage {
    pub fn new(path: impl Into<String>, source: StorageSource) -> Self {
        Self { path: path.into(), source, size: None, options: None, comments: Vec::new() }
    }

    fn add_to(self, section: &mut Map) {
        let mut map = Map::default();
        match self.source {
            StorageSource::Managed => map.set("managed", true),
            StorageSource::Head => map.set("head", true),
            StorageSource::Nfs(source) => map.set("nfs", source),
            StorageSource::Lustre(source) => map.set("lustre", source),
        }
        map.maybe("size", self.size);
        map.maybe("options", self.options);
        section.push(&self.path, map, self.comments);
    }
}

impl Pool {
    fn add_to(self, section: &mut Map) {
        let mut map = Map::default();
        map.set("machines", vec![placeholder("a machine type")]);
        map.maybe("machines", Some(self.machines));
        map.maybe("min", Some(self.min).filter(|min| *min > 0));
        map.set("max", placeholder("the most nodes"));
        map.maybe("max", self.max);
        map.maybe("zones", Some(self.zones));
        map.maybe("markets", self.spot.then(|| vec!["spot".to_owned()]));
        map.maybe("idle_timeout", self.idle_timeout);
        map.maybe("boot_timeout", self.boot_timeout);
        map.maybe("features", Some(self.features));
        map.maybe("weight", self.weight);
        map.maybe("image", self.image);
        let (mut disk, mut gpus, mut flex) = (Map::default(), Map::default(), Map::default());
        disk.maybe("size", self.boot_disk_size);
        disk.maybe("type", self.boot_disk_type);
        map.maybe("boot_disk", Some(disk));
        map.maybe("local_ssds", Some(self.local_ssds).filter(|count| *count > 0));
        map.maybe("scratch", self.scratch);
        if let Some((kind, count)) = self.gpus {
            gpus.set("type", kind);
            gpus.set("count", count);
        }
        map.maybe("gpus", Some(gpus));
        if let Some((ocpus, memory)) = self.flex {
            flex.set("ocpus", ocpus);
            flex.maybe("memory", memory);
        }
        map.maybe("flex", Some(flex));
        map.maybe("hyperthreading", self.one_thread_per_core.then_some(false));
        map.maybe("fast_network", self.fast_network.then_some(true));
        map.maybe("placement", self.compact.then_some("compact"));
        map.maybe("reservation", self.reservation);
        map.maybe("labels", Some(self.labels));
        map.maybe("startup", self.startup.map(Value::Script));
        section.push(&self.name, map, self.comments);
    }
}

impl Nodes {
    fn add_to(self, section: &mut Map) {
        let mut map = Map::default();
        map.maybe("features", Some(self.features));
        map.maybe("weight", self.weight);
        map.maybe("memory", self.memory);
        map.maybe("gres", Some(self.gres));
        section.push(&self.names, map, self.comments);
    }
}

impl Partition {
    fn add_to(self, section: &mut Map) {
        let mut map = Map::default();
        if self.pools.is_empty() || !self.nodes.is_empty() {
            map.set("nodes", self.nodes);
        }
        map.maybe("pools", Some(self.pools));
        map.maybe("default", self.is_default.then_some(true));
        map.merge(self.policy);
        section.push(&self.name, map, self.comments);
    }
}
