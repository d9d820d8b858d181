//! Finds AMD's GPUs in the topology that the kernel's compute driver publishes.

use std::fs;
use std::path::Path;

use super::{DeviceNode, Gpu, Vendor, kind_from};
use crate::hardware::read_list;

pub const TOPOLOGY: &str = "sys/class/kfd/kfd/topology/nodes";
const DRM_MAJOR: u32 = 226;

/// In the topology's order, which is the one that ROCm numbers them in.
pub fn find(root: &Path) -> Vec<Gpu> {
    let entries = fs::read_dir(root.join(TOPOLOGY)).into_iter().flatten().flatten();
    let mut nodes: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    nodes.sort_unstable();
    let gpus = nodes.into_iter().filter_map(|node| describe(root, node));
    gpus.zip(0..).map(|(gpu, ordinal)| Gpu { ordinal, ..gpu }).collect()
}

/// The errors in the card's memory that could not be corrected. A card without ECC counts none.
pub fn memory_errors(root: &Path, gpu: &Gpu) -> u64 {
    let counts = |node: &DeviceNode| {
        fs::read_to_string(root.join(format!("sys/class/drm/renderD{}/device/ras/umc_err_count", node.minor)))
            .ok()
    };
    let uncorrected =
        |text: String| text.lines().find_map(|line| line.strip_prefix("ue:")?.trim().parse().ok());
    gpu.nodes.first().and_then(counts).and_then(uncorrected).unwrap_or(0)
}

/// `None` for a CPU, and for a GPU that is kept from this container.
fn describe(root: &Path, node: u32) -> Option<Gpu> {
    let properties = fs::read_to_string(root.join(format!("{TOPOLOGY}/{node}/properties"))).ok()?;
    let property = |name: &str| {
        properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<u32>().ok())
    };
    let minor = property("drm_render_minor")?;
    if property("simd_count")? == 0 || !root.join(format!("dev/dri/renderD{minor}")).exists() {
        return None;
    }
    let device = root.join(format!("sys/class/drm/renderD{minor}/device"));
    let mut kind = kind_from(&fs::read_to_string(device.join("product_name")).unwrap_or_default());
    // Only server cards have a product name.
    if kind.is_empty() {
        let target = |version| format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
        kind = property("gfx_target_version").map_or_else(|| "amd".to_owned(), target);
    }
    Some(Gpu {
        id: format!("/dev/dri/renderD{minor}"),
        number: None,
        vendor: Vendor::Amd,
        kind,
        ordinal: 0,
        uuid: None,
        near_cpus: read_list(&device.join("local_cpulist")),
        nodes: vec![DeviceNode { major: DRM_MAJOR, minor }],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::tests::tree;

    #[test]
    fn gpus_are_found_in_order_without_cpus_or_hidden_cards() {
        let node = |number| format!("{TOPOLOGY}/{number}/properties");
        let root = tree(&[
            (&node(0), "cpu_cores_count 8\nsimd_count 0\ndrm_render_minor 0\n"),
            (&node(2), "simd_count 416\ngfx_target_version 90010\ndrm_render_minor 129\n"),
            (&node(3), "simd_count 416\ngfx_target_version 90010\ndrm_render_minor 130\n"),
            (&node(10), "simd_count 416\ngfx_target_version 90010\ndrm_render_minor 128\n"),
            ("dev/dri/renderD128", ""),
            ("sys/class/drm/renderD129/device/ras/umc_err_count", "ue: 2\nce: 9\n"),
            ("dev/dri/renderD129", ""),
            ("sys/class/drm/renderD129/device/product_name", "AMD Instinct MI210\n"),
            ("sys/class/drm/renderD129/device/local_cpulist", "4-7,12\n"),
        ]);
        let line =
            |gpu: &Gpu| format!("{} {} {} [{}]", gpu.ordinal, gpu.kind, gpu.nodes[0].minor, gpu.near_cpus);
        let found: Vec<_> = find(root.path()).iter().map(line).collect();
        assert_eq!(found, ["0 amd_instinct_mi210 129 [4-7,12]", "1 gfx90a 128 []"]);
        assert_eq!(
            Vec::from_iter(find(root.path()).iter().map(|gpu| memory_errors(root.path(), gpu))),
            [2, 0]
        );
    }
}
