//! What a task is told of the CPUs, memory and GPUs that it is bound to.

use drover_model::limits::MAX_BINDING_BYTES;
use drover_model::{
    Binding, CpuLevel, CpuRule, GpuRuntime, GresGrant, IndexSet, MemoryBinding, MemoryRule, SHARD, TaskList,
};

use super::Environment;
use crate::display::comma_list;
use crate::values::mask;

pub const GPU_RUNTIMES: [GpuRuntime; 4] =
    [GpuRuntime::Cuda, GpuRuntime::Rocm, GpuRuntime::LevelZero, GpuRuntime::OpenCl];

pub fn gpu_variable(runtime: GpuRuntime) -> &'static str {
    match runtime {
        GpuRuntime::Cuda => "CUDA_VISIBLE_DEVICES",
        GpuRuntime::Rocm => "ROCR_VISIBLE_DEVICES",
        GpuRuntime::LevelZero => "ZE_AFFINITY_MASK",
        GpuRuntime::OpenCl => "GPU_DEVICE_ORDINAL",
    }
}

pub fn verbosity(verbose: bool) -> &'static str {
    if verbose { "verbose" } else { "quiet" }
}

/// A rule's name in variables, its list, and its name in a task's report.
type Spelling = (String, String, &'static str);

fn plain(name: &str, label: &'static str) -> Spelling {
    (name.into(), String::new(), label)
}

fn listed(list: &TaskList, subject: &str, [map, masks]: [&'static str; 2]) -> Spelling {
    match list {
        TaskList::Numbers(all) => {
            (format!("map_{subject}:"), comma_list(all.iter().map(u32::to_string)), map)
        }
        TaskList::Masks(all) => (format!("mask_{subject}:"), comma_list(all.iter().map(mask)), masks),
    }
}

fn spell_cpus(rule: Option<&CpuRule>) -> Spelling {
    match rule {
        None => plain("", "MASK"),
        Some(CpuRule::Unbound) => plain("none", "NONE"),
        Some(CpuRule::To(CpuLevel::Thread)) => plain("threads", "MASK"),
        Some(CpuRule::To(CpuLevel::Core)) => plain("cores", "MASK"),
        Some(CpuRule::To(CpuLevel::Socket)) => plain("sockets", "MASK"),
        Some(CpuRule::To(CpuLevel::Domain)) => plain("ldoms", "MASK"),
        Some(CpuRule::DomainByRank) => plain("rank_ldom", "LDRANK"),
        Some(CpuRule::Cpus(list)) => listed(list, "cpu", ["MAP ", "MASK"]),
        Some(CpuRule::Domains(list)) => listed(list, "ldom", ["LDMAP ", "LDMASK"]),
    }
}

fn spell_memory(rule: Option<&MemoryRule>) -> Spelling {
    match rule {
        None => plain("", "NULL"),
        Some(MemoryRule::Unbound) => plain("none", "NONE"),
        Some(MemoryRule::Local) => plain("local", "LOC"),
        Some(MemoryRule::ByRank) => plain("rank", "RANK"),
        Some(MemoryRule::Domains(list)) => listed(list, "mem", ["MAP", "MASK"]),
    }
}

fn join(words: &[&str]) -> String {
    comma_list(words.iter().filter(|word| !word.is_empty()))
}

/// As `--mem-bind` would take it.
pub fn memory_binding(binding: &MemoryBinding) -> String {
    let (kind, list, _) = spell_memory(binding.rule.as_ref());
    let flag = |is_set, word| if is_set { word } else { "" };
    join(&[
        flag(binding.verbose, "verbose"),
        flag(binding.prefer, "prefer"),
        flag(binding.sort, "sort"),
        &(kind + &list),
    ])
}

/// A task, as its reports of binding name it.
#[derive(Clone, Copy, Debug)]
pub struct BoundTask<'a> {
    pub node: &'a str,
    pub rank: u32,
    pub index: usize,
    pub pid: u32,
}

impl BoundTask<'_> {
    pub fn cpu_line(&self, rule: Option<&CpuRule>, cpus: &IndexSet) -> String {
        self.line(&format!("cpu-bind={}", spell_cpus(rule).2), cpus, rule != Some(&CpuRule::Unbound))
    }

    pub fn memory_line(&self, binding: &MemoryBinding, domains: &IndexSet) -> String {
        let is_bound = binding.rule.as_ref().is_some_and(|rule| *rule != MemoryRule::Unbound);
        let joint = if binding.prefer && is_bound { " PREFER " } else { "=" };
        self.line(&format!("mem-bind{joint}{}", spell_memory(binding.rule.as_ref()).2), domains, is_bound)
    }

    fn line(&self, what: &str, set: &IndexSet, is_bound: bool) -> String {
        let (Self { node, rank, index, pid }, ending) = (self, if is_bound { " set" } else { "" });
        format!("{what} - {node}, task {rank:2} {index:2} [{pid}]: mask 0x{}{ending}\n", mask(set))
    }
}

/// `own` is among the step's `granted` GPUs, and `shown` is what runtimes are told of it.
pub fn gpu_line(own: &IndexSet, granted: &IndexSet, shown: &str) -> String {
    let [usable, held] = [own, granted].map(|set| mask(set).to_uppercase());
    let own = numbers(own);
    format!(
        "gpu-bind: usable_gres=0x{usable}; bit_alloc=0x{held}; local_inx=0; global_list={own}; local_list={shown}\n"
    )
}

/// With as many digits as a mask of `highest` needs.
pub fn wide_mask(set: &IndexSet, highest: u32) -> String {
    format!("0x{:0>1$}", mask(set).to_uppercase(), highest as usize / 4 + 1)
}

pub fn numbers(set: &IndexSet) -> String {
    comma_list(set.iter().map(|number| number.to_string()))
}

impl Environment {
    /// Repeats what was asked for.
    pub fn describe_binding(&mut self, Binding { cpus, memory, .. }: &Binding) {
        for part in ["", "_VERBOSE", "_TYPE", "_LIST"] {
            self.remove(&format!("SLURM_CPU_BIND{part}"));
        }
        if cpus.verbose || cpus.rule.is_some() {
            let (kind, list, _) = spell_cpus(cpus.rule.as_ref());
            self.describe_rule("SLURM_CPU_BIND", cpus.verbose, "", &kind, &list);
        }
        if *memory != MemoryBinding::default() {
            let (kind, list, _) = spell_memory(memory.rule.as_ref());
            let prefer = memory.prefer.then_some("prefer");
            self.describe_rule("SLURM_MEM_BIND", memory.verbose, prefer.unwrap_or_default(), &kind, &list);
            self.set_or_remove("SLURM_MEM_BIND_PREFER", prefer);
            self.set_or_remove("SLURM_MEM_BIND_SORT", memory.sort.then_some("sort"));
        }
    }

    /// The masks that the node chose for its tasks, unless they would not fit in a variable.
    pub fn describe_masks(&mut self, verbose: bool, masks: &[IndexSet], highest: u32) {
        if masks.len().saturating_mul(highest as usize / 4 + 4) <= MAX_BINDING_BYTES {
            let list = comma_list(masks.iter().map(|mask| wide_mask(mask, highest)));
            self.describe_rule("SLURM_CPU_BIND", verbose, "", "mask_cpu:", &list);
        }
    }

    fn describe_rule(&mut self, name: &str, verbose: bool, flag: &str, kind: &str, list: &str) {
        self.set(name, join(&[verbosity(verbose), flag, &format!("{kind}{list}")]));
        self.set(&format!("{name}_VERBOSE"), verbosity(verbose));
        self.set(&format!("{name}_TYPE"), kind);
        self.set(&format!("{name}_LIST"), list);
    }

    /// What a script or step holds, under the variable `ids`. The node then shows runtimes their part.
    pub(super) fn describe_gpus(&mut self, grants: &[GresGrant], ids: &str) {
        // A choice of devices that the user made, rather than another job, stands.
        if self.get("SLURM_GPUS_ON_NODE").is_some() {
            GPU_RUNTIMES.into_iter().for_each(|runtime| self.remove(gpu_variable(runtime)));
        }
        let gpus: IndexSet = grants.iter().flat_map(|grant| grant.devices.ranges()).collect();
        let gpus = Some(gpus).filter(|gpus| !gpus.is_empty());
        let shards = grants.iter().filter(|grant| grant.gres.name == SHARD).map(|grant| grant.gres.count);
        self.set_or_remove("SLURM_SHARDS_ON_NODE", shards.reduce(u64::saturating_add));
        self.set_or_remove("SLURM_GPUS_ON_NODE", gpus.as_ref().map(IndexSet::len));
        self.set_or_remove(ids, gpus.as_ref().map(numbers));
    }
}
