//! What machines are taken to have: planned until one boots, and measured from then on.

use std::sync::Arc;

use drover_model::{
    DeclaredHardware, Hardware, LearnedMachine, MachineName, MemoryRequest, MiB, Node, NodeName, Phase, Pool,
    PoolName, Power, Supply, Topology,
};
use drover_scheduler::Shape;

use crate::{Engine, Snapshot};

/// The share of advertised memory that the kernel and firmware are assumed to keep.
const MARGIN_PERCENT: u64 = 5;
/// On a small VM they keep more than that: this much, and so many MiB for each GiB.
const KERNEL: MiB = MiB(400);
const KERNEL_PER_GIB: u64 = 30;

fn less_margin(memory: MiB) -> MiB {
    memory - MiB(memory.times(MARGIN_PERCENT).0 / 100)
}

impl Snapshot {
    /// What a lesson is filed under. A real cloud's pools may build one type in different ways.
    fn lesson_name(&self, pool: &PoolName, machine: &MachineName) -> MachineName {
        if self.config().account().is_some() { format!("{pool}/{machine}").into() } else { machine.clone() }
    }

    /// What a node that is off is planned with, and whether that was measured.
    pub(crate) fn planned(&self, pool: &PoolName, machine: &MachineName) -> Option<(Hardware, bool)> {
        let advertised = self.setup.advertised(pool, machine)?;
        let learned = self.fleet.learned.get(&self.lesson_name(pool, machine));
        Some(match learned.filter(|learned| learned.advertised == *advertised) {
            Some(learned) => (learned.measured.clone(), true),
            None if self.config().account().is_some() => {
                let kernel = KERNEL + MiB(advertised.memory.0 / 1024 * KERNEL_PER_GIB);
                let memory = less_margin(advertised.memory).min(advertised.memory - kernel);
                (Hardware { memory: memory.max(MiB(advertised.memory.0 / 2)), ..advertised.clone() }, false)
            }
            None => (Hardware { memory: less_margin(advertised.memory), ..advertised.clone() }, false),
        })
    }

    /// In the order in which they are tried.
    pub(crate) fn shapes(&self, pool: &Pool) -> Arc<[Shape]> {
        let shape = |market, machine: &MachineName| {
            let (hardware, measured) = self.planned(&pool.name, machine)?;
            let source = |zone| {
                self.source(Supply { pool: pool.name.clone(), machine: machine.clone(), zone, market })
            };
            let sources = match self.setup.listing(&pool.name, machine) {
                Some(listing) => {
                    listing.zones.iter().map(|listed| source(Some(listed.zone.clone()))).collect()
                }
                None => vec![source(None)],
            };
            Some(Shape { machine: machine.clone(), hardware, measured, market, sources })
        };
        let in_market = |&market| pool.machines.iter().filter_map(move |machine| shape(market, machine));
        pool.search.markets.iter().flat_map(in_market).collect()
    }

    /// What an instance offers. Its GPUs keep the catalogue's names, which jobs were admitted by.
    pub(crate) fn instance_hardware(&self, node: &Node, measured: &Hardware) -> Hardware {
        let kind = node.pool.as_ref().zip(node.power.instance());
        match kind.and_then(|(pool, instance)| self.setup.listing(pool, &instance.machine)) {
            Some(listing) => DeclaredHardware { gres: listing.hardware.gres.clone(), ..Default::default() }
                .capping(measured),
            None => measured.clone(),
        }
    }
}

/// What a static node offers. Before it is measured, what is not declared counts as next to nothing.
pub(crate) fn offered(declared: &DeclaredHardware, measured: Option<&Hardware>, emulate: bool) -> Hardware {
    let unknown = Hardware {
        topology: Topology::flat(1),
        memory: MiB(1),
        tmp_disk: MiB::ZERO,
        gres: Vec::new(),
        gpu_sockets: Vec::new(),
        gpu_setup: Default::default(),
    };
    match measured {
        Some(measured) if !emulate => declared.capping(measured),
        _ => declared.over(measured.unwrap_or(&unknown)),
    }
}

impl Engine {
    pub(crate) fn static_hardware(&self, name: &NodeName, measured: Option<&Hardware>) -> Hardware {
        let declared = self.state.config().nodes.iter().find(|node| node.name == *name);
        offered(
            &declared.map(|node| node.hardware.clone()).unwrap_or_default(),
            measured,
            self.state.setup.emulate,
        )
    }

    /// Teaches the catalogue what a machine that has just booted turned out to have.
    pub(crate) fn learn(&mut self, pool: &PoolName, machine: &MachineName, measured: &Hardware) {
        let Some(((known, was_measured), advertised)) =
            self.state.planned(pool, machine).zip(self.state.setup.advertised(pool, machine))
        else {
            return;
        };
        // Machines of one type differ by a little, and plans must hold on the smallest.
        let same_build = Hardware { memory: measured.memory, ..known.clone() } == *measured;
        let slightly_larger = (less_margin(measured.memory)..=measured.memory).contains(&known.memory);
        if was_measured && same_build && slightly_larger {
            return;
        }
        let lesson = LearnedMachine { advertised: advertised.clone(), measured: measured.clone() };
        let name = self.state.lesson_name(pool, machine);
        self.edit_fleet().learned.insert(name.clone(), lesson);

        let config = self.state.config().clone();
        for pool in config.pools.iter().filter(|pool| pool.machines.contains(machine)) {
            if self.state.lesson_name(&pool.name, machine) != name {
                continue;
            }
            let shapes = self.restock(&pool.name);
            for name in pool.node_names() {
                let planned = match self.state.node(&name).map(|node| &node.power) {
                    Some(Power::Off) => shapes.first().map(|shape| &shape.hardware),
                    Some(Power::Booting(instance)) if instance.machine == *machine => Some(measured),
                    _ => None,
                };
                planned.into_iter().for_each(|hardware| self.resize(&name, hardware.clone()));
            }
        }
    }

    /// Tells the scheduler what a pool can launch now.
    pub(crate) fn restock(&mut self, pool: &PoolName) -> Arc<[Shape]> {
        let config = self.state.config().clone();
        let Some(pool) = config.pool(pool) else { return Arc::default() };
        let shapes = self.state.shapes(pool);
        for name in pool.node_names() {
            let Some(index) = self.state.cluster.find(&name) else { continue };
            self.state.cluster.edit_host(index, |host| host.shapes = shapes.clone());
        }
        self.agenda.reconsider_all();
        self.fleet_changed = true;
        shapes
    }

    /// Gives a node new hardware. Jobs that were planned on it and no longer fit are placed again.
    pub(crate) fn resize(&mut self, name: &NodeName, hardware: Hardware) {
        let Some(old) = self.node(name).filter(|node| node.hardware != hardware) else { return };
        let same_build = old.hardware.topology == hardware.topology && old.hardware.gres == hardware.gres;
        let mut taken = MiB::ZERO;
        for id in self.jobs_on(name) {
            let job = self.state.jobs[&id].clone();
            let Some(run) = job.run() else { continue };
            let held: MiB =
                run.shares.iter().filter(|share| share.node == *name).map(|share| share.memory).sum();
            let wants_all = run.memory == MemoryRequest::PerNode(MiB::ZERO);
            let memory = if wants_all { hardware.memory } else { held };
            let has_disk = job.request.resources.tmp_disk.is_none_or(|size| size <= hardware.tmp_disk);
            if !matches!(job.phase, Phase::Configuring(_)) {
                taken = taken + held;
            } else if !same_build
                || !has_disk
                || (self.settings().track_memory && taken + memory > hardware.memory)
            {
                self.unplace(id);
            } else {
                taken = taken + memory;
                if memory != held {
                    self.edit_run(id, |run| {
                        run.shares
                            .iter_mut()
                            .filter(|share| share.node == *name)
                            .for_each(|share| share.memory = memory)
                    });
                }
            }
        }
        self.edit_node(name, |node| node.hardware = hardware);
    }
}
