//! Turns what NVML says of NVIDIA's cards into GPUs, with their devices and the CPUs near them.

use std::fs;
use std::path::Path;

use super::{DeviceNode, Gpu, Vendor, kind_from};
use crate::hardware::read_list;

pub const DRIVER: &str = "proc/driver/nvidia";
const MAJOR: u32 = 195;

/// What NVML says of one card.
#[derive(Clone, Debug)]
pub struct Card {
    pub name: String,
    pub uuid: String,
    /// Domain, bus and device. A sandbox may hide it.
    pub address: Option<(u32, u32, u32)>,
    /// There is none under WSL.
    pub minor: Option<u32>,
    /// Those that could not be corrected.
    pub memory_errors: u64,
    /// Present in MIG mode, when only these can be used.
    pub instances: Option<Vec<Instance>>,
}

#[derive(Clone, Debug)]
pub struct Instance {
    /// Such as `NVIDIA A100-SXM4-40GB MIG 1g.5gb`.
    pub name: String,
    pub uuid: String,
    pub gpu_instance: u32,
    pub compute_instance: u32,
}

pub fn has_driver(root: &Path) -> bool {
    [DRIVER, "dev/nvidiactl", "dev/dxg"].iter().any(|path| root.join(path).exists())
}

/// In PCI order, with each MIG instance as a GPU of its own.
pub fn describe(root: &Path, mut cards: Vec<Card>) -> Vec<Gpu> {
    cards.sort_by_key(|card| card.address);
    // Where a card is in MIG mode, CUDA's numbers cannot be foreseen.
    let needs_uuids = cards.iter().any(|card| card.instances.is_some());
    let mut gpus = Vec::new();
    for (card, ordinal) in cards.into_iter().zip(0..) {
        let near_cpus = card.address.map(|(domain, bus, device)| {
            read_list(
                &root
                    .join(format!("sys/bus/pci/devices/{domain:04x}:{bus:02x}:{device:02x}.0/local_cpulist")),
            )
        });
        let whole = Gpu {
            id: card.minor.map_or_else(|| card.uuid.clone(), |minor| format!("/dev/nvidia{minor}")),
            number: None,
            vendor: Vendor::Nvidia,
            kind: kind_from(&card.name),
            ordinal,
            uuid: needs_uuids.then_some(card.uuid),
            near_cpus: near_cpus.unwrap_or_default(),
            nodes: card.minor.map(|minor| DeviceNode { major: MAJOR, minor }).into_iter().collect(),
        };
        match card.instances {
            None => gpus.push(whole),
            Some(instances) => {
                gpus.extend(instances.into_iter().map(|it| slice(root, &whole, card.minor, it)))
            }
        }
    }
    gpus
}

fn slice(root: &Path, card: &Gpu, minor: Option<u32>, instance: Instance) -> Gpu {
    let Instance { name, uuid, gpu_instance, compute_instance } = instance;
    let model = card.kind.split('-').next().unwrap_or_default();
    let profile = name.rsplit(' ').next().unwrap_or_default();
    let folders = [format!("gi{gpu_instance}"), format!("gi{gpu_instance}/ci{compute_instance}")];
    let capabilities = folders.iter().filter_map(|folder| capability(root, minor?, folder));
    Gpu {
        id: uuid.clone(),
        kind: kind_from(&format!("{model} {profile}")),
        uuid: Some(uuid),
        nodes: card.nodes.iter().copied().chain(capabilities).collect(),
        ..card.clone()
    }
}

/// The device in `/dev/nvidia-caps` that grants the use of an instance.
fn capability(root: &Path, card: u32, folder: &str) -> Option<DeviceNode> {
    let read = |path: &str| fs::read_to_string(root.join(path)).ok();
    let majors = read("proc/devices")?;
    let major = majors.lines().find_map(|line| line.strip_suffix(" nvidia-caps")?.trim().parse().ok())?;
    let access = read(&format!("{DRIVER}/capabilities/gpu{card}/mig/{folder}/access"))?;
    let minor = access.lines().find_map(|line| line.strip_prefix("DeviceFileMinor:")?.trim().parse().ok())?;
    Some(DeviceNode { major, minor })
}

#[cfg(test)]
pub mod tests {
    use drover_slurm::job_env::Environment;

    use super::*;
    use crate::gpu::HostGpus;
    use crate::gpu::tests::{all_offered, tree};

    pub fn made_up(name: &str, bus: u32, minor: u32) -> Card {
        let (name, uuid) = (name.to_owned(), format!("GPU-{bus}"));
        Card { name, uuid, address: Some((0, bus, 0)), minor: Some(minor), memory_errors: 0, instances: None }
    }

    #[test]
    fn cards_come_in_pci_order_whatever_their_minor_numbers() {
        let root = tree(&[("sys/bus/pci/devices/0000:1b:00.0/local_cpulist", "0-3\n")]);
        let cards = vec![made_up("Tesla T4", 0xa0, 0), made_up("NVIDIA H100 80GB HBM3", 0x1b, 5)];
        let line =
            |gpu: &Gpu| format!("{} {} {} [{}]", gpu.ordinal, gpu.kind, gpu.nodes[0].minor, gpu.near_cpus);
        let found: Vec<_> = describe(root.path(), cards).iter().map(line).collect();
        assert_eq!(found, ["0 nvidia_h100_80gb_hbm3 5 [0-3]", "1 tesla_t4 0 []"]);
    }

    #[test]
    fn gpu_4_each_mig_instance_is_a_gpu_with_its_own_name_and_devices() {
        let access = |folder| format!("{DRIVER}/capabilities/gpu2/mig/{folder}/access");
        let root = tree(&[
            (
                "proc/devices",
                "Character devices:\n195 nvidia\n236 nvidia-caps-imex-channels\n237 nvidia-caps\n",
            ),
            (&access("gi7"), "DeviceFileMinor: 66\nDeviceFileMode: 292\n"),
            (&access("gi7/ci0"), "DeviceFileMinor: 67\n"),
            (&access("gi8"), "DeviceFileMinor: 75\n"),
            (&access("gi8/ci0"), "DeviceFileMinor: 76\n"),
        ]);
        let instance = |gpu_instance| Instance {
            name: "NVIDIA A100-SXM4-40GB MIG 1g.5gb".into(),
            uuid: format!("MIG-{gpu_instance}"),
            gpu_instance,
            compute_instance: 0,
        };
        let whole = made_up("NVIDIA A100-SXM4-40GB", 2, 3);
        let split = Card { instances: Some(vec![instance(7), instance(8)]), ..made_up(&whole.name, 1, 2) };
        let found = all_offered(HostGpus::new(describe(root.path(), vec![whole, split])));

        let kinds: Vec<_> = found.gres().into_iter().filter_map(|gres| gres.kind).collect();
        assert_eq!(kinds, ["nvidia_a100_1g.5gb", "nvidia_a100-sxm4-40gb"]);
        for (number, name) in [(0, "MIG-7"), (1, "MIG-8"), (2, "GPU-2")] {
            let mut environment = Environment::default();
            found.show(&[number].into_iter().collect(), Some(&(0..3).collect()), None, &mut environment);
            assert_eq!(environment.get("CUDA_VISIBLE_DEVICES"), Some(name.as_bytes()));
        }
        let access = found.access(&[1].into_iter().collect());
        let [allow, deny] =
            [access.allow, access.deny].map(|set| Vec::from_iter(set.iter().map(|it| (it.major, it.minor))));
        assert_eq!(allow, [(195, 2), (237, 75), (237, 76)]);
        assert_eq!(deny, [(195, 3), (237, 66), (237, 67)]);
    }
}
