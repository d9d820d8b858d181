//! `drover machines`: what each pool can launch, and at what price.

use anyhow::Result;
use drover_model::{GPU, MachineView, Market, MiB, PoolView};
use drover_slurm::display;
use drover_wire::{Client, ClusterDir};

use super::{call_error, header, print, table};

pub fn run(dir: ClusterDir) -> Result<()> {
    print(render(&Client::new(dir).fleet().map_err(call_error)?.pools))
}

fn render(pools: &[PoolView]) -> String {
    if pools.is_empty() {
        return "This cluster has no pools; `sinfo -Nl` lists its nodes.\n".into();
    }
    let mut rows =
        vec![header("POOL,TYPE,ARCH,CPUS,THREADS,GPUS,ADVERTISED,PLANNED,MEASURED,ON-DEMAND,SPOT,ZONES")];
    rows.extend(pools.iter().flat_map(|pool| pool.machines.iter().map(|machine| row(pool, machine))));
    table("<<<>><>>>>><", &rows)
        + "\nTHREADS are for each core. Memory is in MiB, and a job may ask for up to PLANNED. Prices are for an hour.\n"
}

fn row(pool: &PoolView, machine: &MachineView) -> Vec<String> {
    let (hardware, listing) = (&machine.planned, pool.listings.get(&machine.name));
    let gpus = hardware.gres.iter().filter(|gres| gres.name == GPU && gres.count > 0);
    let gpus = gpus.map(|gres| format!("{} {}", gres.count, gres.kind.as_deref().unwrap_or_default()));
    let memory = |amount: MiB| amount.0.to_string();
    let zones = listing.iter().flat_map(|listing| &listing.zones).map(|it| &it.zone);
    let cells = [
        pool.name.to_string(),
        machine.name.to_string(),
        // The local cloud's machines are processes on the controller's.
        listing.map_or("local", |listing| listing.architecture.as_str()).into(),
        hardware.cpus().to_string(),
        hardware.topology.threads_per_core.to_string(),
        display::comma_list(gpus),
        memory(machine.advertised.memory),
        memory(hardware.memory),
        if machine.measured { memory(hardware.memory) } else { "not yet".into() },
        prices(pool, machine, Market::OnDemand),
        prices(pool, machine, Market::Spot),
        display::comma_list(zones),
    ];
    cells.map(display::plain).into()
}

/// Empty if the pool does not use the market, and a range if the zones differ.
fn prices(pool: &PoolView, machine: &MachineView, market: Market) -> String {
    let supplies = pool.supplies.iter().filter(|(it, _)| it.machine == machine.name && it.market == market);
    let known = supplies.clone().filter_map(|(_, price)| *price);
    let has_unknown = supplies.clone().any(|(_, price)| price.is_none());
    let range = known.clone().min().zip(known.max()).map(|(least, most)| match least == most {
        true => display::price(least),
        false => format!("{}-{}", display::price(least), display::price(most)),
    });
    Vec::from_iter(range.into_iter().chain(has_unknown.then(|| "unknown".into()))).join(" or ")
}

#[cfg(test)]
mod tests {
    use drover_fixtures as fixtures;
    use drover_model::{Architecture, Listing, Money, Supply, ZoneListing};

    use super::*;

    #[test]
    fn each_type_has_its_shape_and_its_prices() {
        let mut pool = fixtures::fleet().pools.remove(0);
        let small = pool.machines[0].clone();
        let planned = fixtures::gpu_node("g").node.hardware.clone();
        pool.machines.push(MachineView { name: "big".into(), measured: true, planned, ..small.clone() });
        pool.machines[1].advertised.memory = MiB(16384);
        let zones = ["a", "b"].map(|zone| ZoneListing { zone: zone.into(), prices: Default::default() });
        let (hardware, image, details) = (small.advertised, String::new(), Default::default());
        let listing =
            Listing { hardware, architecture: Architecture::Arm64, image, zones: zones.into(), details };
        pool.listings = [("small".into(), listing.clone()), ("big".into(), listing)].into();
        let supply =
            |machine: &str, market| Supply { machine: machine.into(), market, ..pool.supplies[0].0.clone() };
        pool.supplies.extend([
            (supply("small", Market::Spot), Some(Money(71_200))),
            (supply("small", Market::Spot), Some(Money(60_000))),
            (supply("big", Market::OnDemand), None),
        ]);
        assert_eq!(
            Vec::from_iter(render(&[pool]).lines().take(3)),
            [
                "POOL  TYPE   ARCH     CPUS  THREADS  GPUS    ADVERTISED  PLANNED  MEASURED  ON-DEMAND           SPOT  ZONES",
                "c     small  aarch64     4        1                8192     8000   not yet      $0.19  $0.06-$0.0712  a,b",
                "c     big    aarch64     8        1  2 a100       16384    16000     16000    unknown                 a,b",
            ]
        );
    }
}
