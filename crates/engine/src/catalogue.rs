//! What machines are taken to have: planned until one boots, and measured from then on.

use std::sync::Arc;

use drover_model::{
    DeclaredHardware, Hardware, LearnedMachine, MachineName, MemoryRequest, MiB, NodeName, Phase, Pool,
    Power, Topology,
};
use drover_scheduler::Shape;

use crate::{Engine, Snapshot};

/// The share of advertised memory that the kernel and firmware are assumed to keep.
const MARGIN_PERCENT: u64 = 5;

fn less_margin(memory: MiB) -> MiB {
    memory - MiB(memory.times(MARGIN_PERCENT).0 / 100)
}

impl Snapshot {
    pub(crate) fn shape(&self, machine: &MachineName) -> Option<Shape> {
        let advertised = self.config().advertised(machine)?;
        let learned = self.fleet.learned.get(machine).filter(|learned| learned.advertised == *advertised);
        let planned = || Hardware { memory: less_margin(advertised.memory), ..advertised.clone() };
        let hardware = learned.map_or_else(planned, |learned| learned.measured.clone());
        Some(Shape { machine: machine.clone(), hardware, measured: learned.is_some() })
    }

    pub(crate) fn shapes(&self, pool: &Pool) -> Arc<[Shape]> {
        pool.machines.iter().filter_map(|machine| self.shape(machine)).collect()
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
    pub(crate) fn learn(&mut self, machine: &MachineName, measured: &Hardware) {
        let Some((known, advertised)) =
            self.state.shape(machine).zip(self.state.config().advertised(machine))
        else {
            return;
        };
        // Machines of one type differ by a little, and plans must hold on the smallest.
        let same_build = Hardware { memory: measured.memory, ..known.hardware.clone() } == *measured;
        let slightly_larger =
            (less_margin(measured.memory)..=measured.memory).contains(&known.hardware.memory);
        if known.measured && same_build && slightly_larger {
            return;
        }
        let lesson = LearnedMachine { advertised: advertised.clone(), measured: measured.clone() };
        Arc::make_mut(&mut self.state.fleet).learned.insert(machine.clone(), lesson);
        self.save_fleet();

        let config = self.state.config().clone();
        for pool in config.pools.iter().filter(|pool| pool.machines.contains(machine)) {
            let shapes = self.state.shapes(pool);
            for name in pool.node_names() {
                let Some(index) = self.state.cluster.find(&name) else { continue };
                let host = self.state.cluster.host_mut(index);
                host.shapes = shapes.clone();
                let planned = match &host.node.power {
                    Power::Off => shapes.first().map(|shape| &shape.hardware),
                    Power::Booting(instance) if instance.machine == *machine => Some(measured),
                    _ => None,
                };
                planned.into_iter().for_each(|hardware| self.resize(&name, hardware.clone()));
            }
        }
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
