//! What a pool's machine types are, where they are, and whether the pool's options suit them.

use std::collections::BTreeMap;

use drover_model::{
    Architecture, Build, GPU, Gres, Hardware, Listing, MachineName, Market, MiB, Pool, Topology, Zone,
    ZoneListing,
};
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::images::{self, Image};
use super::prices::{Parts, PriceList};
use super::request::{BOOT_DISK_GIB, RESERVED_ZONES, THREADS_PER_CORE, subnet_path};
use super::series::{LOCAL_SSD_GIB, Series, gpu_kind};
use super::{Gcp, names};
use crate::http::rejected;
use crate::provider::Result;
use crate::wording::listed;

const DEFAULT_BOOT_DISK_GIB: u64 = 50;
const SMALLEST_BOOT_DISK_GIB: u64 = 10;
const BOOT_PARTITIONS: MiB = MiB(2048);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineType {
    pub guest_cpus: u32,
    memory_mb: u64,
    #[serde(default)]
    architecture: String,
    #[serde(default)]
    pub is_shared_cpu: bool,
    #[serde(default)]
    pub accelerators: Vec<Accelerator>,
    #[serde(default)]
    bundled_local_ssds: BundledSsds,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accelerator {
    guest_accelerator_type: String,
    guest_accelerator_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BundledSsds {
    partition_count: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AcceleratorType {
    maximum_cards_per_instance: Option<u32>,
}

impl MachineType {
    /// Each one's type and count, with those that the pool attaches.
    pub fn accelerators_with<'a>(&'a self, build: &'a Build) -> Vec<(&'a str, u32)> {
        let bundled =
            self.accelerators.iter().map(|it| (&*it.guest_accelerator_type, it.guest_accelerator_count));
        bundled.chain(build.gpus.iter().map(|it| (&*it.kind, it.count))).collect()
    }
}

pub async fn describe(
    gcp: &Gcp,
    pool: &Pool,
    prices: Option<&PriceList>,
) -> Result<BTreeMap<MachineName, Listing>> {
    if pool.build.flex.is_some() {
        return Err(rejected("`flex` is OCI's; name a custom machine type, such as n2-custom-4-8192"));
    }
    let zones = zones(gcp, pool).await?;
    if let Some(subnet) = gcp.account.subnets.first() {
        let path = subnet_path(gcp, subnet);
        // An account may be allowed to use a shared subnet that it cannot read.
        if let Ok(None) = gcp.api.find::<IgnoredAny>(&path).await {
            return Err(rejected(format!("there is no subnet {path}; correct `subnet`")));
        }
    }
    let mut listings = BTreeMap::new();
    for machine in &pool.machines {
        listings.insert(machine.clone(), listing(gcp, pool, machine, &zones, prices).await?);
    }
    Ok(listings)
}

/// Those that have the pool's GPUs and boot disk.
async fn zones(gcp: &Gcp, pool: &Pool) -> Result<Vec<Zone>> {
    let all = gcp.read_zones().await?;
    if let Some(zone) = pool.search.zones.iter().find(|zone| !all.contains(zone)) {
        let region = &gcp.account.region;
        return Err(rejected(format!(
            "{region} has no zone {zone}; in `zones` name some of {}",
            listed(&all)
        )));
    }
    let mut zones = if pool.search.zones.is_empty() { all } else { pool.search.zones.clone() };
    if let Some(gpus) = &pool.build.gpus {
        let offers = offered::<AcceleratorType>(gcp, &zones, "accelerator", &gpus.kind).await?;
        let most = offers.iter().filter_map(|(_, it)| it.maximum_cards_per_instance).max();
        if let Some(most) = most.filter(|most| *most < gpus.count) {
            return Err(rejected(format!(
                "a machine takes at most {most} {}; lower `gpus.count`",
                gpus.kind
            )));
        }
        zones = offers.into_iter().map(|(zone, _)| zone).collect();
    }
    if let Some(kind) = &pool.build.boot_disk_type {
        zones = offered::<IgnoredAny>(gcp, &zones, "disk", kind).await?.into_iter().map(|it| it.0).collect();
    }
    Ok(zones)
}

async fn in_zones<T: DeserializeOwned>(gcp: &Gcp, zones: &[Zone], resource: &str) -> Result<Vec<(Zone, T)>> {
    let paths = Vec::from_iter(zones.iter().map(|zone| format!("{}/{resource}", gcp.zone_path(zone))));
    let replies = try_join_all(paths.iter().map(|path| gcp.api.find(path))).await?;
    Ok(zones.iter().zip(replies).filter_map(|(zone, it)| Some((zone.clone(), it?))).collect())
}

/// The zones that have a type of machine, accelerator or disk. There is at least one.
async fn offered<T: DeserializeOwned>(
    gcp: &Gcp,
    zones: &[Zone],
    what: &str,
    name: &str,
) -> Result<Vec<(Zone, T)>> {
    let asked = if names::is_legal(name) { zones } else { &[] };
    let offers = in_zones(gcp, asked, &format!("{what}Types/{name}")).await?;
    if offers.is_empty() {
        return Err(rejected(format!(
            "there is no {what} type {name} in {}; `gcloud compute {what}-types list` shows what each zone has",
            listed(zones)
        )));
    }
    Ok(offers)
}

async fn listing(
    gcp: &Gcp,
    pool: &Pool,
    machine: &MachineName,
    zones: &[Zone],
    prices: Option<&PriceList>,
) -> Result<Listing> {
    let (build, series) = (&pool.build, Series::of(machine.as_str()));
    let (mut zones, mut types): (Vec<_>, Vec<MachineType>) =
        offered(gcp, zones, "machine", machine.as_str()).await?.into_iter().unzip();
    let shape = types.swap_remove(0);
    check_options(build, series, &shape).map_err(rejected)?;

    let architecture = images::architecture(&shape.architecture).unwrap_or(Architecture::X86_64);
    let accelerators = shape.accelerators_with(build);
    // The rest are TPUs.
    let gpus = accelerators.iter().filter(|(name, _)| name.starts_with("nvidia-"));
    let gres = Vec::from_iter(gpus.map(|(name, count)| Gres {
        name: GPU.into(),
        kind: Some(gpu_kind(name)),
        count: u64::from(*count),
    }));
    let image = match &build.image {
        Some(name) => images::named(gcp, name).await?,
        None => images::stock(gcp, architecture, gres.first().and_then(|it| it.kind.as_deref())).await?,
    };
    let boot_disk_gib = check_image(build, machine, architecture, &image).map_err(rejected)?;
    let mut details = BTreeMap::from([(BOOT_DISK_GIB.to_owned(), boot_disk_gib.to_string())]);

    let has_threads =
        architecture == Architecture::X86_64 && series.has_threads() && shape.guest_cpus.is_multiple_of(2);
    let cores = if has_threads { shape.guest_cpus / 2 } else { shape.guest_cpus };
    if has_threads && build.one_thread_per_core {
        details.insert(THREADS_PER_CORE.into(), "1".into());
    }
    let threads_per_core = if has_threads && !build.one_thread_per_core { 2 } else { 1 };

    if let Some(reserved) = reserved_zones(gcp, build, machine, &zones).await? {
        details.insert(RESERVED_ZONES.into(), Vec::from_iter(reserved.iter().map(Zone::as_str)).join(" "));
        if !pool.search.markets.contains(&Market::Spot) {
            zones = reserved;
        }
    }
    let parts = Parts {
        series,
        is_shared: shape.is_shared_cpu,
        vcpus: shape.guest_cpus,
        memory: MiB(shape.memory_mb),
        accelerators,
        local_ssds: build.local_ssds.saturating_add(shape.bundled_local_ssds.partition_count),
    };
    let tmp_room = match build.scratch.as_deref() {
        Some("/tmp") => MiB(1024).times(LOCAL_SSD_GIB.into()).times(parts.local_ssds.into()),
        _ => MiB(1024).times(boot_disk_gib) - BOOT_PARTITIONS,
    };
    let prices = match prices {
        Some(list) => list.of(&gcp.api, &parts).await,
        None => BTreeMap::new(),
    };
    Ok(Listing {
        hardware: Hardware {
            topology: Topology { sockets: 1, cores_per_socket: cores, threads_per_core },
            memory: parts.memory,
            // The rest goes to the file system.
            tmp_disk: MiB(tmp_room.0 / 10 * 9),
            gres,
            gpu_sockets: Vec::new(),
            gpu_setup: Default::default(),
        },
        architecture,
        image: image.path().to_owned(),
        zones: zones.into_iter().map(|zone| ZoneListing { zone, prices: prices.clone() }).collect(),
        details,
    })
}

fn check_options(build: &Build, series: Series, shape: &MachineType) -> std::result::Result<(), String> {
    let bundled_ssds = shape.bundled_local_ssds.partition_count;
    let problem = if build.gpus.is_some() && !shape.accelerators.is_empty() {
        "comes with its GPUs; remove `gpus`"
    } else if build.gpus.is_some() && !series.takes_gpus() {
        "takes no `gpus`; use an N1 type, or one that comes with them, such as g2-standard-4"
    } else if build.local_ssds > 0 && bundled_ssds > 0 {
        "comes with its local SSDs; remove `local_ssds`, and set `scratch` to mount them"
    } else if build.local_ssds > 0 && !series.takes_local_ssds() {
        "takes no `local_ssds`; use a series that does, such as N2, or a type that ends in -lssd"
    } else if build.scratch.is_some() && build.local_ssds == 0 && bundled_ssds == 0 {
        "has no local SSD for `scratch`; set `local_ssds`, or use a type that ends in -lssd"
    } else if build.compact && !series.can_be_compact() {
        "cannot have `placement: compact`; use a series that can, such as C2, C3 or N2"
    } else if build.one_thread_per_core && shape.is_shared_cpu && shape.guest_cpus > 1 {
        "shares its core, so it cannot have `hyperthreading: false`; use a larger type"
    } else {
        return Ok(());
    };
    Err(format!("{} {problem}", series.machine))
}

/// Returns the size of the boot disk in GiB.
fn check_image(
    build: &Build,
    machine: &MachineName,
    architecture: Architecture,
    image: &Image,
) -> std::result::Result<u64, String> {
    let (path, least) = (image.path(), image.gib().max(SMALLEST_BOOT_DISK_GIB));
    if let Some(its) = image.architecture().filter(|its| *its != architecture) {
        let (its, ours) = (its.as_str(), architecture.as_str());
        return Err(format!("{path} is for {its}, but {machine} is {ours}; change `image` or `machines`"));
    }
    if build.fast_network && !image.has_gvnic() {
        return Err(format!("`fast_network` needs an image with the GVNIC feature, which {path} lacks"));
    }
    match build.boot_disk_size.map(|size| size.0.div_ceil(1024)) {
        Some(gib) if gib < least => Err(format!("{path} needs a `boot_disk` of at least {least} GiB")),
        size => Ok(size.unwrap_or(least.max(DEFAULT_BOOT_DISK_GIB))),
    }
}

/// Where the pool's reservation holds the machine type. Another project's cannot be expected to be readable.
async fn reserved_zones(
    gcp: &Gcp,
    build: &Build,
    machine: &MachineName,
    zones: &[Zone],
) -> Result<Option<Vec<Zone>>> {
    let own = format!("projects/{}/reservations/", gcp.project);
    let name = build.reservation.as_deref().map(|it| it.strip_prefix(&own).unwrap_or(it));
    let Some(name) = name.filter(|name| !name.contains('/')) else { return Ok(None) };
    let mut found = in_zones::<Value>(gcp, zones, &format!("reservations/{name}")).await?;
    found
        .retain(|(_, it)| it["specificReservation"]["instanceProperties"]["machineType"] == machine.as_str());
    if found.is_empty() {
        let zones = listed(zones);
        return Err(rejected(format!(
            "no `reservation` {name} holds {machine} in {zones}; correct or remove it"
        )));
    }
    Ok(Some(found.into_iter().map(|(zone, _)| zone).collect()))
}
