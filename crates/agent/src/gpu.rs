//! The host's GPUs: finding them, and what a step that is given some of them may reach.

use std::collections::BTreeSet;

use drover_model::{GresGrant, IndexSet};
use serde::{Deserialize, Serialize};

/// The GPUs of a node, in the order that the scheduler numbers them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostGpus(Vec<Gpu>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Gpu {
    /// What a process must open to use it. MIG instances share that of their card.
    nodes: Vec<DeviceNode>,
}

/// A character device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceNode {
    pub major: u32,
    pub minor: u32,
}

/// Devices in neither list, such as `/dev/nvidiactl` and `/dev/kfd`, must stay open to every step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceAccess {
    pub allow: BTreeSet<DeviceNode>,
    pub deny: BTreeSet<DeviceNode>,
}

impl HostGpus {
    pub fn access(&self, granted: &IndexSet) -> DeviceAccess {
        let mut access = DeviceAccess::default();
        for (gpu, number) in self.0.iter().zip(0..) {
            let list = if granted.contains(number) { &mut access.allow } else { &mut access.deny };
            list.extend(&gpu.nodes);
        }
        access.deny = &access.deny - &access.allow;
        access
    }
}

/// The numbers of the GPUs that a share holds, whole or in shards.
pub fn granted(grants: &[GresGrant]) -> IndexSet {
    grants.iter().flat_map(|grant| grant.devices.ranges()).collect()
}
