//! The variables that show a process its GPUs.

use drover_model::{GpuRuntime, IndexSet};
use drover_slurm::job_env::{self, Environment, GPU_RUNTIMES, gpu_variable};

use super::{Gpu, HostGpus, Vendor};

impl HostGpus {
    /// Shows the GPUs numbered `visible`, and no others. A runtime counts only the GPUs that it can
    /// open, which `confined_to` gives if a cgroup keeps it from the rest. `chosen` is the site's
    /// choice of runtimes. Returns the list that they are given.
    pub fn show(
        &self,
        visible: &IndexSet,
        confined_to: Option<&IndexSet>,
        chosen: Option<&[GpuRuntime]>,
        environment: &mut Environment,
    ) -> String {
        if self.0.is_empty() {
            let numbers = job_env::numbers(visible);
            for &runtime in chosen.unwrap_or(&GPU_RUNTIMES) {
                environment
                    .set_or_remove(gpu_variable(runtime), Some(&numbers).filter(|_| !visible.is_empty()));
            }
            return numbers;
        }
        let lists = Vec::from_iter(
            [(Vendor::Nvidia, GpuRuntime::Cuda), (Vendor::Amd, GpuRuntime::Rocm)]
                .into_iter()
                .filter_map(|(vendor, own)| Some((own, self.list(vendor, visible, confined_to)?))),
        );
        let shown =
            lists.iter().map(|(_, names)| names).find(|it| !it.is_empty()).cloned().unwrap_or_default();
        // By default each make gets its own variable alone, since ROCm applies CUDA's on top of its own.
        let by_default = Vec::from_iter(lists.iter().map(|(own, _)| *own));
        for &runtime in chosen.unwrap_or(&by_default) {
            let names = lists.iter().find(|(own, _)| *own == runtime).map_or(&shown, |(_, names)| names);
            // An empty list hides them all, where no variable would show them all.
            environment.set(gpu_variable(runtime), names);
            if runtime == GpuRuntime::Cuda && !names.is_empty() {
                // Left alone, CUDA puts the fastest first.
                environment.set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
            }
        }
        shown
    }

    /// The visible GPUs of one make, as its runtime names them. `None` if the host has none of that make.
    fn list(&self, vendor: Vendor, visible: &IndexSet, confined_to: Option<&IndexSet>) -> Option<String> {
        let all = Vec::from_iter(self.0.iter().filter(|gpu| gpu.vendor == vendor));
        let reachable =
            Vec::from_iter(all.iter().filter(|gpu| confined_to.is_none_or(|it| gpu.is_among(it))));
        let number = |gpu: &Gpu| reachable.iter().filter(|other| other.ordinal < gpu.ordinal).count();
        let name = |gpu: &&Gpu| gpu.uuid.clone().unwrap_or_else(|| number(gpu).to_string());
        let names = Vec::from_iter(all.iter().filter(|gpu| gpu.is_among(visible)).map(name));
        (!all.is_empty()).then(|| names.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::tests::gpus;

    const CUDA: &str = "CUDA_VISIBLE_DEVICES";
    const ROCR: &str = "ROCR_VISIBLE_DEVICES";

    #[test]
    fn numbers_count_the_gpus_that_can_be_opened() {
        let (nvidia, amd) = (gpus(Vendor::Nvidia, &["a"; 4]), gpus(Vendor::Amd, &["a"; 4]));
        let (mixed, emulated) = (gpus(Vendor::Nvidia, &["a", "b", "a"]), HostGpus::default());
        let cuda = |list| format!("CUDA_DEVICE_ORDER=PCI_BUS_ID {CUDA}={list}");
        for (host, visible, confined_to, expected) in [
            (&nvidia, &[1, 3][..], None, cuda("1,3")),
            (&nvidia, &[1, 3], Some(&[1, 3][..]), cuda("0,1")),
            (&nvidia, &[3], Some(&[1, 3]), cuda("1")),
            (&nvidia, &[], None, format!("{CUDA}=")),
            (&nvidia, &[], Some(&[]), format!("{CUDA}=")),
            (&mixed, &[1], None, cuda("2")),
            (&amd, &[2], None, format!("{CUDA}=inherited {ROCR}=2")),
            (&emulated, &[2], None, format!("{CUDA}=2 GPU_DEVICE_ORDINAL=2 {ROCR}=2 ZE_AFFINITY_MASK=2")),
            (&emulated, &[], None, String::new()),
        ] {
            let set = |numbers: &[u32]| numbers.iter().copied().collect::<IndexSet>();
            let mut environment = Environment::default();
            environment.set(CUDA, "inherited");
            host.show(&set(visible), confined_to.map(set).as_ref(), None, &mut environment);
            let entries: Vec<_> =
                environment.entries().map(|entry| String::from_utf8(entry).unwrap()).collect();
            assert_eq!(entries.join(" "), expected);
        }
    }

    #[test]
    fn each_make_keeps_its_own_variable_among_the_chosen() {
        let mut host = gpus(Vendor::Nvidia, &["a"; 4]);
        for gpu in &mut host.0[2..] {
            gpu.vendor = Vendor::Amd;
        }
        let chosen = [GpuRuntime::Cuda, GpuRuntime::Rocm, GpuRuntime::OpenCl];
        let order = "CUDA_DEVICE_ORDER=PCI_BUS_ID";
        for (visible, expected) in [
            (&[1][..], format!("{order} {CUDA}=1 GPU_DEVICE_ORDINAL=1 {ROCR}=")),
            (&[2], format!("{CUDA}= GPU_DEVICE_ORDINAL=0 {ROCR}=0")),
            (&[1, 2], format!("{order} {CUDA}=1 GPU_DEVICE_ORDINAL=1 {ROCR}=0")),
        ] {
            let mut environment = Environment::default();
            host.show(&visible.iter().copied().collect(), None, Some(&chosen), &mut environment);
            let entries =
                Vec::from_iter(environment.entries().map(|entry| String::from_utf8(entry).unwrap()));
            assert_eq!(entries.join(" "), expected);
        }
    }
}
