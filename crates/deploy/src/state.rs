//! OpenTofu's state: which cluster it is of, and what has been made.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use drover_model::Vendor;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::resource::{Kind, Resource, head_name, login_name};

/// Where the clouds' disks, file systems and machines' boot disks have their GiB.
const SIZES: [&str; 6] = [
    "/size",
    "/size_in_gbs",
    "/file_shares/0/capacity_gb",
    "/root_block_device/0/volume_size",
    "/boot_disk/0/initialize_params/0/size",
    "/source_details/0/boot_volume_size_in_gbs",
];

/// It never changes. OpenTofu is given it as a variable, and keeps it as an output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub id: String,
    pub vendor: Vendor,
    pub region: String,
    /// The public half of the SSH key of the machine that made the cluster.
    pub key: String,
}

impl Identity {
    pub fn place(&self) -> String {
        place(&self.vendor, &self.region)
    }
}

pub fn place(vendor: &Vendor, region: &str) -> String {
    match vendor {
        Vendor::Aws => format!("{vendor} {region}"),
        Vendor::Gcp { project: within } | Vendor::Oci { compartment: within } => {
            format!("{vendor} {region} ({within})")
        }
    }
}

/// A head or a login machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    #[serde(default)]
    pub name: String,
    pub id: String,
    pub private_ip: IpAddr,
    pub public_ip: Option<IpAddr>,
    /// The id of a head's state disk, which carries its host keys over to its successor.
    #[serde(default)]
    pub disk: Option<String>,
}

impl Machine {
    /// Where a person or `ssh` reaches it.
    pub fn address(&self) -> IpAddr {
        self.public_ip.unwrap_or(self.private_ip)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machines {
    pub heads: Vec<Machine>,
    pub logins: Vec<Machine>,
}

impl Machines {
    pub fn all(&self) -> impl Iterator<Item = &Machine> {
        self.heads.iter().chain(&self.logins)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct State {
    version: u32,
    /// Each change raises it, and a migration keeps it.
    pub serial: u64,
    outputs: BTreeMap<String, Output>,
    resources: Vec<Block>,
}

#[derive(Debug, Deserialize)]
struct Output {
    value: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Block {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    type_name: String,
    name: String,
    instances: Vec<Object>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Object {
    index_key: Value,
    attributes: Value,
}

impl State {
    /// Of a back end that has none yet, OpenTofu prints nothing.
    pub fn parse(text: &[u8]) -> Result<Self> {
        if text.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let state: Self = serde_json::from_slice(text).context("cannot read OpenTofu's state")?;
        ensure!(state.version == 4, "OpenTofu's state has format {}, and Drover knows 4", state.version);
        Ok(state)
    }

    /// With the attributes of each.
    fn made(&self) -> impl Iterator<Item = (Resource, &Value)> {
        self.resources.iter().filter(|block| block.mode == "managed").flat_map(|block| {
            block.instances.iter().map(|object| {
                let mut resource = Resource::new(&block.type_name, &block.name, object.index_key.clone());
                if let Some(module) = &block.module {
                    resource.address = format!("{module}.{}", resource.address);
                }
                (resource, &object.attributes)
            })
        })
    }

    pub fn resources(&self) -> impl Iterator<Item = Resource> {
        self.made().map(|(resource, _)| resource)
    }

    /// The cloud's id for a resource.
    pub fn id_of(&self, address: &str) -> Option<&str> {
        self.made().find(|(resource, _)| resource.address == address)?.1["id"].as_str()
    }

    /// In GiB. A machine's is that of its boot disk.
    pub fn sizes(&self) -> impl Iterator<Item = (Resource, u64)> {
        self.made().filter_map(|(resource, attributes)| {
            let size = SIZES.iter().find_map(|place| attributes.pointer(place))?;
            Some((resource, size.as_u64().or_else(|| size.as_str()?.parse().ok())?))
        })
    }

    /// The AWS account that has what has been made.
    pub fn account(&self) -> Option<&str> {
        let mut ids = self.made().filter_map(|(_, attributes)| attributes["arn"].as_str()?.split(':').nth(4));
        ids.find(|id| id.len() == 12)
    }

    pub fn is_empty(&self) -> bool {
        self.made().next().is_none()
    }

    /// One that is null is left out of the state.
    pub fn output<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let value = self.outputs.get(name).map(|output| T::deserialize(&output.value));
        value.unwrap_or_else(|| Ok(T::default())).with_context(|| format!("cannot read the output `{name}`"))
    }

    pub fn identity(&self) -> Option<Identity> {
        self.output("deployment").ok().flatten()
    }

    /// A `destroy` takes the outputs away first, but what it has left still has its tags.
    pub fn id(&self) -> Option<String> {
        let tagged = self.made().find_map(|(_, attributes)| {
            let mut tags = ["tags", "labels", "freeform_tags"].into_iter();
            tags.find_map(|key| attributes[key]["drover-foundation"].as_str().map(String::from))
        });
        self.identity().map(|identity| identity.id).or(tagged)
    }

    pub fn machines(&self) -> Result<Machines> {
        let mut machines = Machines { heads: self.output("heads")?, logins: self.output("logins")? };
        for (number, head) in machines.heads.iter_mut().enumerate() {
            head.name = head_name(number).into();
            let disk = self.made().find(|(it, _)| it.kind() == Kind::StateDisk && it.number() == number);
            // Google's `id` is a name, which the next disk would have too.
            head.disk = disk.and_then(|(_, it)| it["disk_id"].as_str().or(it["id"].as_str())).map(Into::into);
        }
        for (number, login) in machines.logins.iter_mut().enumerate() {
            login.name = login_name(number);
        }
        Ok(machines)
    }
}
