//! Checks a pool against the account, and lists what its shapes are and where they can go.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::limits::MAX_OCI_LABELS;
use drover_model::{Build, GpuSetup, Hardware, Listing, MachineName, Pool, Zone, ZoneListing};
use futures_util::future::try_join_all;
use serde::Deserialize;

use super::Oci;
use super::api::Call;
use super::errors::{about, if_found};
use super::launch::Recipe;
use super::shapes::Shape;
use crate::http::rejected;
use crate::provider::Result;
use crate::wording::listed;

const MAX_LABEL_KEY_CHARS: usize = 100;
const MAX_LABEL_VALUE_CHARS: usize = 256;
const MAX_SECURITY_GROUPS: usize = 5;

#[derive(Deserialize)]
struct Domain {
    name: Zone,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Subnet {
    id: String,
    display_name: Option<String>,
    /// A regional one has none.
    availability_domain: Option<Zone>,
    lifecycle_state: String,
    prohibit_public_ip_on_vnic: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    availability_domain: Zone,
    instance_reservation_configs: Option<Vec<Reserved>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reserved {
    instance_shape: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Launching,
    /// No prices are read, and a network that the account does not name is yet to be made.
    Preflight,
}

/// An availability domain that the pool can use.
struct Site {
    zone: Zone,
    subnet: String,
    shapes: Vec<Shape>,
}

/// `Uocm:PHX-AD-1` may be written whole, or as `AD-1`.
pub fn is_called(domain: &Zone, written: &Zone) -> bool {
    let (domain, written) = (domain.as_str().to_uppercase(), written.as_str().to_uppercase());
    domain == written || (written.starts_with("AD-") && domain.ends_with(&format!("-{written}")))
}

fn check_build(build: &Build) -> Result<()> {
    if build.gpus.is_some() {
        return Err(rejected("`gpus` cannot be attached on OCI: name a GPU shape, such as VM.GPU.A10.1"));
    }
    if build.local_ssds > 0 {
        return Err(rejected(
            "`local_ssds` cannot be attached on OCI: name a DenseIO shape, and set `scratch`",
        ));
    }
    if build.labels.len() > MAX_OCI_LABELS {
        return Err(rejected(format!(
            "`labels` has {}, but OCI's limit on free-form tags leaves room for {MAX_OCI_LABELS}",
            build.labels.len()
        )));
    }
    let is_legal = |key: &str, value: &str| {
        (1..=MAX_LABEL_KEY_CHARS).contains(&key.len())
            && key.bytes().all(|it| it.is_ascii_graphic() && it != b'.')
            && value.chars().count() <= MAX_LABEL_VALUE_CHARS
    };
    match build.labels.iter().find(|(key, value)| !is_legal(key, value)) {
        Some((key, _)) => Err(rejected(format!(
            "`labels` has `{key}`, but on OCI a key is up to {MAX_LABEL_KEY_CHARS} ASCII characters with no dot \
             or space, and a value up to {MAX_LABEL_VALUE_CHARS} characters"
        ))),
        None => Ok(()),
    }
}

impl Oci {
    pub(super) async fn describe_pool(
        &self,
        pool: &Pool,
        purpose: Purpose,
    ) -> Result<BTreeMap<MachineName, Listing>> {
        check_build(&pool.build)?;
        if self.account.node_identity.is_some() {
            return Err(rejected(
                "OCI gives nodes no identity at launch: put them in a dynamic group instead",
            ));
        }
        let sites = self.sites(pool, purpose).await?;
        self.check_security_groups().await?;
        let shapes = pool.machines.iter().map(|machine| self.shape_among(&sites, machine));
        let shapes = shapes.collect::<Result<Vec<_>>>()?;
        if pool.build.fast_network
            && let Some(with) = shapes.iter().find(|shape| shape.has_rdma())
            && let Some(without) = shapes.iter().find(|shape| !shape.has_rdma())
        {
            return Err(rejected(format!(
                "`fast_network` is RDMA on {} but not on {}: give each a pool of its own",
                with.shape, without.shape
            )));
        }
        let mut listings = BTreeMap::new();
        for (machine, shape) in pool.machines.iter().zip(shapes) {
            listings.insert(machine.clone(), self.listing(pool, shape, &sites, purpose).await?);
        }
        Ok(listings)
    }

    async fn listing(&self, pool: &Pool, shape: &Shape, sites: &[Site], purpose: Purpose) -> Result<Listing> {
        let build = &pool.build;
        let size = shape.size(build.flex)?;
        shape.check(pool, size)?;
        let (topology, platform_config) = shape.topology(size, build)?;
        let image = self.image_for(shape, size, build).await?;
        let sites =
            Vec::from_iter(sites.iter().filter(|it| it.shapes.iter().any(|it| it.shape == shape.shape)));
        let recipe = Recipe {
            source_details: image.source(build)?,
            shape_config: shape.shape_config(size),
            platform_config,
            // Bare metal has no other kind of network.
            uses_vfio: build.fast_network && !shape.is_bare_metal(),
            uses_rdma: build.fast_network && shape.has_rdma(),
            subnets: sites.iter().map(|site| (site.zone.clone(), site.subnet.clone())).collect(),
        };
        let prices = match purpose {
            Purpose::Launching => self.prices.list().await.of(&shape.shape, size),
            Purpose::Preflight => BTreeMap::new(),
        };
        let zones = sites.iter().map(|site| ZoneListing { zone: site.zone.clone(), prices: prices.clone() });
        Ok(Listing {
            hardware: Hardware {
                topology,
                memory: size.memory(),
                tmp_disk: image.tmp_disk(build, size),
                gres: shape.gres(),
                gpu_sockets: Vec::new(),
                gpu_setup: GpuSetup::default(),
            },
            architecture: shape.architecture(),
            image: image.id,
            zones: zones.collect(),
            details: recipe.into_details()?,
        })
    }

    fn shape_among<'a>(&self, sites: &'a [Site], machine: &MachineName) -> Result<&'a Shape> {
        let shapes = || sites.iter().flat_map(|site| &site.shapes);
        shapes().find(|shape| shape.shape == machine.as_str()).ok_or_else(|| {
            rejected(format!(
                "{machine} is not offered to this compartment in {}: check its name and the tenancy's service \
                 limits. On offer: {}",
                listed(sites.iter().map(|site| &site.zone)),
                listed(BTreeSet::from_iter(shapes().map(|shape| &shape.shape))),
            ))
        })
    }

    pub(super) async fn shapes_in(&self, zone: &Zone) -> Result<Vec<Shape>> {
        let call = Call::get(&self.api.at.compute, &["shapes"])
            .with("compartmentId", &self.compartment)
            .with("availabilityDomain", zone.as_str());
        self.api.list(call).await.map_err(about(format!("listing the shapes of {}", self.compartment)))
    }

    /// In the pool's order; never empty.
    async fn sites(&self, pool: &Pool, purpose: Purpose) -> Result<Vec<Site>> {
        let mut zones = self.zones_of(pool).await?;
        if let Some(id) = &pool.build.reservation {
            let home = self.home_of_reservation(id, pool).await?;
            zones.retain(|zone| is_called(zone, &home));
            if zones.is_empty() {
                return Err(rejected(format!("`reservation` is in {home}: add that to `zones`")));
            }
        }
        let subnets = match purpose {
            Purpose::Preflight if self.account.subnets.is_empty() => vec![Subnet::default()],
            _ => self.subnets().await?,
        };
        let subnet_in = |zone: &Zone| {
            subnets.iter().find(|it| it.availability_domain.as_ref().is_none_or(|own| is_called(zone, own)))
        };
        let (served, unserved): (Vec<_>, Vec<_>) = zones.iter().partition(|zone| subnet_in(zone).is_some());
        if served.is_empty() || !(unserved.is_empty() || pool.search.zones.is_empty()) {
            return Err(rejected(format!("no subnet reaches {}: add one to `subnets`", listed(unserved))));
        }
        let shapes = try_join_all(served.iter().map(|zone| self.shapes_in(zone))).await?;
        let site = |(zone, shapes): (&Zone, _)| {
            Some(Site { zone: zone.clone(), subnet: subnet_in(zone)?.id.clone(), shapes })
        };
        Ok(served.into_iter().zip(shapes).filter_map(site).collect())
    }

    pub(super) async fn domains(&self) -> Result<BTreeSet<Zone>> {
        let call = Call::get(&self.api.at.identity, &["availabilityDomains"])
            .with("compartmentId", &self.compartment);
        let subject = format!("listing the availability domains of {}", self.compartment);
        let domains: Vec<Domain> = self.api.list(call).await.map_err(about(subject))?;
        Ok(domains.into_iter().map(|domain| domain.name).collect())
    }

    async fn zones_of(&self, pool: &Pool) -> Result<Vec<Zone>> {
        let all = self.domains().await?;
        if pool.search.zones.is_empty() {
            return Ok(Vec::from_iter(all));
        }
        let mut zones = Vec::new();
        for written in &pool.search.zones {
            let zone = all.iter().find(|domain| is_called(domain, written)).ok_or_else(|| {
                rejected(format!("`zones` has {written}, but {} has {}", self.account.region, listed(&all)))
            })?;
            if !zones.contains(zone) {
                zones.push(zone.clone());
            }
        }
        Ok(zones)
    }

    async fn home_of_reservation(&self, id: &str, pool: &Pool) -> Result<Zone> {
        let call = Call::get(&self.api.at.compute, &["computeCapacityReservations", id]);
        let reservation: Reservation = self.named("reservation", id, call).await?;
        let reserved = reservation.instance_reservation_configs.unwrap_or_default();
        let is_reserved = |name: &MachineName| reserved.iter().any(|it| it.instance_shape == name.as_str());
        match pool.machines.iter().find(|machine| !is_reserved(machine)) {
            Some(machine) => {
                Err(rejected(format!("`reservation` holds no {machine}: add it there, or drop it")))
            }
            None => Ok(reservation.availability_domain),
        }
    }

    /// Something that the blueprint names under `key`.
    async fn named<T: serde::de::DeserializeOwned>(&self, key: &str, id: &str, call: Call) -> Result<T> {
        let found = if id.starts_with("ocid1.") { if_found(self.api.read(call).await)? } else { None };
        found.ok_or_else(|| {
            rejected(format!(
                "`{key}` names {id}, which is not found in {}: give its OCID, and see that the policy allows it",
                self.account.region
            ))
        })
    }

    async fn subnets(&self) -> Result<Vec<Subnet>> {
        let mut subnets: Vec<Subnet> = Vec::new();
        for id in &self.account.subnets {
            subnets.push(self.named("subnets", id, Call::get(&self.api.at.compute, &["subnets", id])).await?);
        }
        if subnets.is_empty() {
            subnets.push(self.only_subnet().await?);
        }
        let private = subnets.iter().find(|subnet| subnet.prohibit_public_ip_on_vnic == Some(true));
        match private.filter(|_| self.account.public_addresses == Some(true)) {
            Some(Subnet { id, .. }) => {
                Err(rejected(format!("`public_addresses` is true, but the subnet {id} is private")))
            }
            None => Ok(subnets),
        }
    }

    async fn only_subnet(&self) -> Result<Subnet> {
        let call = Call::get(&self.api.at.compute, &["subnets"]).with("compartmentId", &self.compartment);
        let mut subnets: Vec<Subnet> = self.api.list(call).await.map_err(about("listing subnets"))?;
        subnets.retain(|subnet| !subnet.lifecycle_state.starts_with("TERMINAT"));
        <[Subnet; 1]>::try_from(subnets).map(|[only]| only).map_err(|subnets| {
            let title =
                |it: &Subnet| format!("{} ({})", it.id, it.display_name.as_deref().unwrap_or("unnamed"));
            let found = match subnets.len() {
                0 => "no subnet".to_owned(),
                count => format!("{count} subnets: {}", listed(subnets.iter().take(10).map(title))),
            };
            rejected(format!("write `subnets: [OCID]` under `cloud.oci`, since the compartment has {found}"))
        })
    }

    async fn check_security_groups(&self) -> Result<()> {
        if self.account.firewall_groups.len() > MAX_SECURITY_GROUPS {
            return Err(rejected(format!("`security_groups` takes at most {MAX_SECURITY_GROUPS} on OCI")));
        }
        for id in &self.account.firewall_groups {
            let call = Call::get(&self.api.at.compute, &["networkSecurityGroups", id]);
            self.named::<serde::de::IgnoredAny>("security_groups", id, call).await?;
        }
        Ok(())
    }
}
