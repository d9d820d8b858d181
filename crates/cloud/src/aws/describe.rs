//! Works out where and how each of a pool's machine types can be launched.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::limits::MAX_AWS_LABELS;
use drover_model::{Account, Listing, MachineName, Market, MiB, Pool, Zone, ZoneListing};
use futures_util::future::{join, join_all};
use serde::Deserialize;

use super::api::{Action, Api, Query};
use super::image::Image;
use super::launch::Details;
use super::machine::MachineType;
use super::prices;
use crate::http::rejected;
use crate::provider::Result;

const MAX_TYPES_PER_CALL: usize = 100;
/// The others cannot boot, or need a figure for their IOPS.
const BOOT_DISK_TYPES: [&str; 3] = ["gp3", "gp2", "standard"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Subnet {
    subnet_id: String,
    vpc_id: String,
    availability_zone: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SecurityGroup {
    group_id: String,
    vpc_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Offering {
    instance_type: String,
    location: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reservation {
    instance_type: String,
    availability_zone: String,
    reservation_type: String,
}

/// Refuses what EC2 has for no machine type.
fn check_options(pool: &Pool) -> Result<()> {
    let build = &pool.build;
    let is_bad_label = |(key, value): (&String, &String)| {
        !(1..=128).contains(&key.chars().count())
            || value.chars().count() > 256
            || key.to_lowercase().starts_with("aws:")
    };
    let label_rules = format!(
        "AWS takes {MAX_AWS_LABELS} `labels`, with keys of up to 128 characters that do not start with `aws:`, \
         and values of up to 256"
    );
    let reservation = build.reservation.as_deref();
    let refusals = [
        (build.local_ssds > 0, "`local_ssds` is not for AWS, where they come with types such as m6id"),
        (build.gpus.is_some(), "`gpus` is not for AWS, where they come with types such as g6"),
        (build.flex.is_some(), "`flex` is not for AWS, where each machine type has one size"),
        (
            build.boot_disk_type.as_deref().is_some_and(|kind| !BOOT_DISK_TYPES.contains(&kind)),
            "the type of a `boot_disk` on AWS is gp3, gp2 or standard",
        ),
        (build.labels.len() > MAX_AWS_LABELS || build.labels.iter().any(is_bad_label), label_rules.as_str()),
        (
            reservation.is_some_and(|it| !it.starts_with("cr-") && !it.starts_with("arn:")),
            "a `reservation` on AWS is a capacity reservation's id (cr-…), or the ARN of a group of them",
        ),
        (
            reservation.is_some() && !pool.search.markets.contains(&Market::OnDemand),
            "a `reservation` serves on-demand launches: add on-demand to `markets`",
        ),
    ];
    refusals.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, refusal)| Err(rejected(refusal)))
}

/// In the blueprint's order, or by zone for the default VPC.
async fn subnets(api: &Api, account: &Account) -> Result<Vec<Subnet>> {
    let mut query = Query::new(Action::DescribeSubnets);
    match &account.subnets[..] {
        [] => query.filter("default-for-az", ["true"]),
        named => query.list("SubnetId", named),
    };
    let mut subnets: Vec<Subnet> = api.describe(&query).await?;
    if subnets.is_empty() {
        return Err(rejected(format!("{} has no default VPC: name some `subnets`", account.region)));
    }
    subnets.sort_by_cached_key(|subnet| {
        (account.subnets.iter().position(|id| *id == subnet.subnet_id), subnet.availability_zone.clone())
    });
    if !account.firewall_groups.is_empty() {
        let mut query = Query::new(Action::DescribeSecurityGroups);
        for group in api.describe::<SecurityGroup>(query.list("GroupId", &account.firewall_groups)).await? {
            if let Some(Subnet { subnet_id, vpc_id, .. }) =
                subnets.iter().find(|it| it.vpc_id != group.vpc_id)
            {
                return Err(rejected(format!(
                    "{} is in {}, but {subnet_id} is in {vpc_id}: `security_groups` and `subnets` share a VPC",
                    group.group_id, group.vpc_id
                )));
            }
        }
    }
    Ok(subnets)
}

/// `None` for a group of reservations too, since that may hold any type in any zone.
async fn reservation(api: &Api, pool: &Pool) -> Result<Option<Reservation>> {
    let Some(id) = pool.build.reservation.as_ref().filter(|id| id.starts_with("cr-")) else {
        return Ok(None);
    };
    let mut query = Query::new(Action::DescribeCapacityReservations);
    let found: Option<Reservation> = api.describe(query.list("CapacityReservationId", [id])).await?.pop();
    let found = found.ok_or_else(|| rejected(format!("`reservation` {id} is not in this region")))?;
    match pool.machines.iter().find(|machine| machine.as_str() != found.instance_type) {
        Some(other) => Err(rejected(format!(
            "`reservation` {id} holds {}: put {other} in another pool",
            found.instance_type
        ))),
        None => Ok(Some(found)),
    }
}

/// The zones that the pool may use, in its order.
fn zones(pool: &Pool, subnets: &[Subnet], reserved: Option<&Reservation>) -> Result<Vec<String>> {
    let served = Vec::from_iter(subnets.iter().map(|subnet| subnet.availability_zone.clone()));
    if let Some(zone) = pool.search.zones.iter().find(|zone| !served.contains(&zone.to_string())) {
        return Err(rejected(format!("`zones` has {zone}, but the subnets are in {}", served.join(", "))));
    }
    let mut zones = match &pool.search.zones[..] {
        [] => served,
        named => named.iter().map(Zone::to_string).collect(),
    };
    let mut seen = BTreeSet::new();
    zones.retain(|zone| seen.insert(zone.clone()));
    match reserved.map(|it| &it.availability_zone) {
        None => Ok(zones),
        Some(zone) if zones.contains(zone) => Ok(vec![zone.clone()]),
        Some(zone) => {
            Err(rejected(format!("the `reservation` is in {zone}: add it to `zones` and `subnets`")))
        }
    }
}

pub async fn pool(api: &Api, account: &Account, pool: &Pool) -> Result<BTreeMap<MachineName, Listing>> {
    let mut listings = unpriced(api, account, pool, None).await?;
    add_prices(api, &account.region, pool, &mut listings).await;
    Ok(listings)
}

/// `planned` are the zones of a network that is yet to be made, whose subnets have empty ids.
pub async fn unpriced(
    api: &Api,
    account: &Account,
    pool: &Pool,
    planned: Option<&[Zone]>,
) -> Result<BTreeMap<MachineName, Listing>> {
    check_options(pool)?;
    let (build, region) = (&pool.build, account.region.as_str());
    let (mut types, mut offerings) = (Vec::<MachineType>::new(), Vec::<Offering>::new());
    for names in pool.machines.chunks(MAX_TYPES_PER_CALL) {
        types.extend(
            api.describe(Query::new(Action::DescribeInstanceTypes).list("InstanceType", names)).await?,
        );
        let mut query = Query::new(Action::DescribeInstanceTypeOfferings);
        query.set("LocationType", "availability-zone").set("MaxResults", 1000);
        offerings.extend(api.describe(query.filter("instance-type", names)).await?);
    }
    let subnet_in = |zone: &Zone| Subnet { availability_zone: zone.to_string(), ..Subnet::default() };
    let subnets = match planned {
        Some(zones) => zones.iter().map(subnet_in).collect(),
        None => subnets(api, account).await?,
    };
    let reserved = reservation(api, pool).await?;
    let zones = zones(pool, &subnets, reserved.as_ref())?;

    let (mut images, mut listings) = (BTreeMap::new(), BTreeMap::new());
    for name in &pool.machines {
        let machine = types.iter().find(|it| it.instance_type == name.as_str());
        let machine = machine.ok_or_else(|| rejected(format!("{region} has no machine type {name}")))?;
        machine.check(pool, account.public_addresses)?;
        let offered = offerings.iter().filter(|it| it.instance_type == name.as_str());
        let offered = Vec::from_iter(offered.map(|it| it.location.as_str()));
        let usable = Vec::from_iter(zones.iter().filter(|zone| offered.contains(&zone.as_str())));
        if usable.is_empty() {
            let elsewhere = if offered.is_empty() { "no zone".to_owned() } else { offered.join(", ") };
            return Err(rejected(format!(
                "{name} is offered in {elsewhere}, but the pool's `zones` and `subnets` allow {}",
                zones.join(", ")
            )));
        }

        let architecture = machine.architecture()?;
        let kind = (architecture, machine.has_nvidia_gpus());
        let image = match images.get(&kind) {
            Some(image) => image,
            None => {
                let image = Image::find(api, build, kind.0, kind.1).await?;
                images.entry(kind).or_insert(image)
            }
        };
        image.check(name.as_str(), architecture)?;
        let boot_gib = image.boot_gib(build)?;

        let subnets_in = |zone: &String| {
            let there = subnets.iter().filter(|subnet| subnet.availability_zone == *zone);
            (zone.clone(), there.map(|subnet| subnet.subnet_id.clone()).collect())
        };
        let others = image.volumes().filter(|(device, _)| *device != image.root_device_name);
        let volumes = [(image.root_device_name.as_str(), boot_gib)].into_iter().chain(others);
        let details = Details {
            subnets: usable.iter().copied().map(subnets_in).collect(),
            volumes: volumes.map(|(device, gib)| (device.to_owned(), gib)).collect(),
            cores: machine.cores_to_ask_for(build),
            efa_cards: if build.fast_network { machine.efa_cards() } else { Vec::new() },
            is_capacity_block: reserved.as_ref().is_some_and(|it| it.reservation_type == "capacity-block"),
        };
        let unpriced = |zone: &String| ZoneListing { zone: zone.as_str().into(), prices: BTreeMap::new() };
        let listing = Listing {
            hardware: machine.hardware(build, MiB(1024).times(boot_gib)),
            architecture,
            image: image.image_id.clone(),
            zones: usable.into_iter().map(unpriced).collect(),
            details: details.stored(),
        };
        listings.insert(name.clone(), listing);
    }
    Ok(listings)
}

async fn add_prices(api: &Api, region: &str, pool: &Pool, listings: &mut BTreeMap<MachineName, Listing>) {
    let on_demand = join_all(listings.keys().map(|name| prices::on_demand(api, region, name)));
    let spot = async {
        let is_wanted = pool.search.markets.contains(&Market::Spot);
        if is_wanted { prices::spot(api, &pool.machines).await } else { BTreeMap::new() }
    };
    let (on_demand, spot) = join(on_demand, spot).await;
    for ((name, listing), on_demand) in listings.iter_mut().zip(on_demand) {
        for ZoneListing { zone, prices } in &mut listing.zones {
            prices.extend(on_demand.map(|price| (Market::OnDemand, price)));
            prices
                .extend(spot.get(&(name.to_string(), zone.to_string())).map(|price| (Market::Spot, *price)));
        }
    }
}
