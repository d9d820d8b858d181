//! The options that stand in for what a real cluster would find out.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use drover_model::accounting::Change;
use drover_model::limits::{MAX_CPUS_PER_NODE, MAX_GPUS_PER_NODE};
use drover_model::{ClusterConfig, Money, PartitionName, Topology, hostlist};
use drover_replay::{Assumptions, Machine};
use drover_slurm::sacctmgr::Load;

const KEYS: [&str; 6] = ["cpus", "memory", "threads_per_core", "gpus", "gpu_type", "price"];

#[derive(Clone, Debug)]
pub struct Machines(Vec<String>, Machine);

#[derive(Clone, Debug)]
pub struct Route(Option<PartitionName>, PartitionName);

pub fn machines(text: &str) -> Result<Machines, String> {
    let (names, list) =
        text.split_once(':').ok_or("expected a name and its size, as in m6i.xlarge:cpus=4,memory=15GiB")?;
    let mut values = BTreeMap::new();
    for entry in list.split(',') {
        let pair = entry.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
        let (key, value) = pair
            .filter(|(key, _)| KEYS.contains(key))
            .ok_or_else(|| format!("`{entry}` sets none of {}", KEYS.join(", ")))?;
        values.insert(key, value);
    }
    let count = |key: &str, least: u32, most: u32| {
        let read = |text: &&str| text.parse().ok().filter(|it| (least..=most).contains(it));
        values
            .get(key)
            .map(|text| read(text).ok_or(format!("{key} takes a number from {least} to {most}")))
            .transpose()
    };
    let cpus: u32 = count("cpus", 1, MAX_CPUS_PER_NODE)?.ok_or("cpus is missing")?;
    let threads_per_core = count("threads_per_core", 1, cpus)?.unwrap_or(1);
    if !cpus.is_multiple_of(threads_per_core) {
        return Err("threads_per_core must divide cpus".into());
    }
    let dollars =
        |text: &&str| text.trim_start_matches('$').parse().ok().filter(|it| (0.0..=1e9).contains(it));
    let price =
        values.get("price").map(|text| dollars(text).ok_or("price takes dollars an hour, as in 0.192"));
    let machine = Machine {
        topology: Topology { sockets: 1, cores_per_socket: cpus / threads_per_core, threads_per_core },
        memory: drover_blueprint::size(values.get("memory").ok_or("memory is missing")?)?,
        gpus: count("gpus", 0, MAX_GPUS_PER_NODE)?.unwrap_or(0).into(),
        gpu_type: values.get("gpu_type").map(|kind| kind.to_string()),
        price: price.transpose()?.map(Money::from_dollars),
    };
    Ok(Machines(hostlist::expand(names).map_err(|fault| fault.to_string())?, machine))
}

pub fn route(text: &str) -> Result<Route, &'static str> {
    match text.split_once('=') {
        _ if text.split('=').any(str::is_empty) => Err("expected OLD=NEW, or NEW"),
        Some((old, new)) => Ok(Route(Some(old.into()), new.into())),
        None => Ok(Route(None, text.into())),
    }
}

pub fn accounts(file: &Path) -> anyhow::Result<Change> {
    let name = file.display().to_string();
    let text = drover_blueprint::read(file).with_context(|| name.clone())?;
    // Its users need not exist on this host, and keep their letter case as the workload does.
    let edit = Load::of(name.clone()).read(&text, &|_| true);
    Ok(edit.map_err(|failure| anyhow!("{name}: {}", failure.stderr.trim()))?.change)
}

/// Refuses a name that none of the files has, which would otherwise do nothing.
pub fn gather(
    machines: Vec<Machines>,
    boot_time: Option<Duration>,
    routes: Vec<Route>,
    configs: &[ClusterConfig],
) -> anyhow::Result<Assumptions> {
    let types = configs.iter().flat_map(|it| &it.pools).flat_map(|pool| &pool.machines).map(|it| it.as_str());
    let known: HashSet<_> =
        types.chain(configs.iter().flat_map(|it| &it.nodes).map(|it| it.name.as_str())).collect();
    let mut assumed = Assumptions { boot_time, ..Assumptions::default() };
    for Machines(names, machine) in machines {
        for name in names {
            ensure!(
                known.contains(name.as_str()),
                "--machine names {name}, which is no node and no pool's machine type"
            );
            assumed.machines.insert(name, machine.clone());
        }
    }
    for Route(old, new) in routes {
        ensure!(
            configs.iter().any(|it| it.partition(&new).is_some()),
            "--partition names {new}, which no file has"
        );
        assumed.partitions.insert(old, new);
    }
    Ok(assumed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_read_or_its_fault_is_named() {
        let Machines(names, machine) =
            machines("g[1,3]:cpus=8,threads_per_core=2,memory=1.5GiB,gpus=4,price=$0.25").unwrap();
        assert_eq!(names, ["g1", "g3"]);
        assert_eq!(
            (machine.topology.cores(), machine.memory.0, machine.gpus, machine.price),
            (4, 1536, 4, Some(Money(250_000)))
        );
        for (text, fault) in [
            ("big", "expected a name"),
            ("big:cpus=4", "memory is missing"),
            ("big:cpus=0,memory=1GiB", "cpus takes a number from 1"),
            ("big:cpus=4,mem=1GiB", "`mem=1GiB` sets none of"),
            ("big:cpus=3,threads_per_core=2,memory=1GiB", "must divide"),
            ("big:cpus=4,memory=1GiB,price=NaN", "price takes"),
        ] {
            assert!(machines(text).unwrap_err().contains(fault), "{text}");
        }
    }
}
