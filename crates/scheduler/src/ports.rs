//! The network ports that jobs have reserved. A port is held on every node at once.

use drover_model::{IndexSet, JobId};

use crate::{Cluster, Demand};

impl Cluster {
    /// Replaces whatever the job held.
    pub fn hold_ports(&mut self, job: JobId, ports: Option<&IndexSet>) {
        match ports.filter(|ports| !ports.is_empty()) {
            Some(ports) => self.held_ports.insert(job, ports.clone()),
            None => self.held_ports.remove(&job),
        };
    }

    /// The lowest ports that no job holds, which may be fewer than `count`.
    pub fn free_ports(&self, count: u32) -> IndexSet {
        if count == 0 {
            return IndexSet::default();
        }
        let mut free = self.config.settings.ports.clone();
        self.held_ports.values().for_each(|held| free.remove_all(held));
        free.lowest(count)
    }

    pub(crate) fn lacks_ports(&self, demand: &Demand) -> bool {
        let count = demand.parts().map(|part| part.resources.job_port_count()).fold(0, u32::saturating_add);
        self.free_ports(count).len() < count
    }
}
