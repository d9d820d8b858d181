//! A cloud and its pools, as the cluster file describes them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Digest, Hardware, MachineName, MiB, NodeName, PoolName, Zone, is_default};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cloud {
    /// Each instance is a process on the controller's machine.
    Local {
        machines: BTreeMap<MachineName, LocalMachine>,
    },
    Remote(Box<Account>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalMachine {
    /// What the catalogue lists.
    pub advertised: Hardware,
    /// What an instance finds when it boots.
    pub actual: Hardware,
    pub boot_time: Duration,
}

/// Where a real cloud's machines are launched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub vendor: Vendor,
    pub region: String,
    /// Which of the credentials in the vendor's own configuration file to use.
    pub profile: Option<String>,
    /// Empty takes the vendor's default network, where it has one.
    pub subnets: Vec<String>,
    /// Security groups, network tags or network security groups.
    pub firewall_groups: Vec<String>,
    /// The instance profile or service account that nodes run as. They need none.
    pub node_identity: Option<String>,
    /// `None` leaves it to the subnet.
    pub public_addresses: Option<bool>,
    /// Base URLs, in place of the vendor's.
    pub endpoints: BTreeMap<Service, String>,
    /// Instances reach the controller from addresses that are not their own.
    pub behind_nat: bool,
    /// How long an idle node goes without its controller before it powers off.
    pub orphan_timeout: Duration,
    /// Files on the controller's host. Its own binary serves its own architecture unless one is named.
    pub agents: BTreeMap<Architecture, String>,
    /// Twelve hexadecimal digits that a foundation chose for the cluster's tags.
    #[serde(default)]
    pub cluster_id: Option<String>,
}

impl Account {
    pub fn new(vendor: Vendor, region: String) -> Self {
        Self {
            vendor,
            region,
            profile: None,
            subnets: Vec::new(),
            firewall_groups: Vec::new(),
            node_identity: None,
            public_addresses: None,
            endpoints: BTreeMap::new(),
            behind_nat: false,
            orphan_timeout: Duration::from_secs(600),
            agents: BTreeMap::new(),
            cluster_id: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vendor {
    Aws,
    Gcp { project: String },
    Oci { compartment: String },
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aws => "AWS",
            Self::Gcp { .. } => "Google Cloud",
            Self::Oci { .. } => "OCI",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Service {
    Compute,
    /// An instance's own metadata server, on the controller and on nodes.
    Metadata,
    Prices,
    /// Google's token server, or OCI's federation server.
    Auth,
    /// AWS's parameter store, which names the stock images.
    Parameters,
    /// OCI's identity service, which lists availability domains, or AWS's STS.
    Identity,
    /// OCI's cluster placement groups.
    Placement,
    /// AWS's Service Quotas, or OCI's limits.
    Quotas,
    /// AWS's IAM, or Google's Resource Manager.
    Permissions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Architecture {
    X86_64,
    Arm64,
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Arm64];

    /// As `uname -m` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// From the first 20 bytes of a 64-bit, little-endian ELF file.
    pub fn of_elf(bytes: &[u8]) -> Option<Self> {
        match bytes.get(..20)? {
            [0x7f, b'E', b'L', b'F', 2, 1, .., 62, 0] => Some(Self::X86_64),
            [0x7f, b'E', b'L', b'F', 2, 1, .., 183, 0] => Some(Self::Arm64),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Market {
    #[default]
    OnDemand,
    /// The cloud may take the machine back.
    Spot,
}

impl fmt::Display for Market {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OnDemand => "on-demand",
            Self::Spot => "spot",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub name: PoolName,
    /// In order of preference; never empty.
    pub machines: Vec<MachineName>,
    /// Nodes that stay up when idle.
    pub min: u32,
    pub max: u32,
    pub idle_timeout: Duration,
    /// How long an instance may take to join before it is replaced.
    pub boot_timeout: Duration,
    pub features: Vec<String>,
    pub weight: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub search: Search,
    #[serde(default, skip_serializing_if = "is_default")]
    pub build: Build,
}

impl Pool {
    /// `POOL-1` to `POOL-max`.
    pub fn node_names(&self) -> impl Iterator<Item = NodeName> + '_ {
        (1..=self.max).map(|number| format!("{}-{number}", self.name).into())
    }
}

/// Where a pool looks for capacity: every zone for a machine type, and every type in a market, before the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// As written. Empty takes every zone that has the machine type.
    pub zones: Vec<Zone>,
    /// Never empty.
    pub markets: Vec<Market>,
    /// The first pause after a launch is refused. It doubles each time.
    pub retry_after: Duration,
}

impl Search {
    pub const REMOTE_RETRY_AFTER: Duration = Duration::from_secs(30);
}

impl Default for Search {
    fn default() -> Self {
        Self { zones: Vec::new(), markets: vec![Market::OnDemand], retry_after: Duration::from_secs(1) }
    }
}

/// What a pool's machines are made of. When it changes, they are replaced as their jobs end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Build {
    /// `None` takes a stock image for the machine's architecture and GPUs.
    pub image: Option<String>,
    pub boot_disk_size: Option<MiB>,
    pub boot_disk_type: Option<String>,
    /// How many to attach, on the cloud where they do not come with the machine type.
    pub local_ssds: u32,
    /// Where the machine's local SSDs are mounted, as one file system. `None` leaves them alone.
    pub scratch: Option<String>,
    /// For machine types that come with none.
    pub gpus: Option<AttachedGpus>,
    /// A GPU node whose image has no driver fails to boot, rather than install one.
    pub skip_gpu_drivers: bool,
    /// Hardware threads are off.
    pub one_thread_per_core: bool,
    /// EFA, gVNIC, or OCI's hardware-assisted or RDMA network.
    pub fast_network: bool,
    /// The pool's machines in each zone share a placement group.
    pub compact: bool,
    /// For on-demand launches.
    pub reservation: Option<String>,
    /// The size of an OCI flexible shape.
    pub flex: Option<FlexSize>,
    pub labels: BTreeMap<String, String>,
    /// A script that root runs on each node before it takes jobs.
    pub startup: Option<Arc<str>>,
    /// Its SHA-256. Plans compare this, since the controller shows no client the text.
    pub startup_digest: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttachedGpus {
    /// The cloud's name, such as `nvidia-tesla-t4`.
    pub kind: String,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlexSize {
    pub ocpus: u32,
    /// `None` takes the shape's default for each OCPU.
    pub memory: Option<MiB>,
}

/// A shared file system that every cloud node mounts before it takes jobs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    /// Absolute.
    pub path: String,
    pub source: MountSource,
    /// As for `mount -o`.
    pub options: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MountSource {
    /// `HOST:/PATH`.
    Nfs(String),
    /// `HOST@NETWORK:/NAME`.
    Lustre(String),
    /// One that is made with the cluster's foundation. It has no address, so nodes do not mount it.
    Managed,
    /// One that the head exports. It too has no address until the foundation is made.
    Head,
}
