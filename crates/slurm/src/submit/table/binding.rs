//! Options that bind each task to a part of its step's CPUs, memory and GPUs.

use super::{Given, Options, Row, read_later, works};
use crate::Failure;
use crate::getopt::Takes::Value;

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    works("accel-bind", Value("LETTERS"), "g binds tasks to their nearest GPUs, v reports it, and n finds no NIC to bind",
        |_, v| if v.text().chars().all(|letter| "gnv".contains(letter)) { Ok(()) } else { Err(v.invalid()) })
        .srun(&[]),
    works("cpu-bind", Value("[verbose,]TYPE"), "Bind tasks to CPUs; `help` lists the types",
        |o, v| help(o, v, CPU_HELP))
        .srun(&["SLURM_CPU_BIND"]),
    read_later("gpu-bind", Value("[verbose,]TYPE"), "Bind tasks to GPUs: closest, map_gpu:LIST, mask_gpu:LIST, per_task:N, single:N or none")
        .sbatch(&["SBATCH_GPU_BIND"]).srun(&["SLURM_GPU_BIND"]).salloc(&["SALLOC_GPU_BIND"]),
    works("mem-bind", Value("[verbose,]TYPE"), "Bind tasks' memory to NUMA nodes; `help` lists the types",
        |o, v| help(o, v, MEMORY_HELP))
        .sbatch(&["SBATCH_MEM_BIND"]).srun(&["SLURM_MEM_BIND"]).salloc(&["SALLOC_MEM_BIND"]),
    read_later("tres-bind", Value("gres/NAME:TYPE[+...]"), "Bind tasks to GPUs or shards, with the types of --gpu-bind")
        .sbatch(&["SBATCH_TRES_BIND"]).srun(&["SLURM_TRES_BIND"]).salloc(&["SALLOC_TRES_BIND"]),
];

const CPU_HELP: &str = "\
CPU bind options:
    q[uiet], v[erbose]   whether each task reports its binding
    no[ne]               every task may use all of the step's CPUs
    threads, cores, sockets, ldoms
                         each task keeps to the parts that its CPUs are in
    map_cpu:LIST         a CPU for each task of a node, as in 0,4*2
    mask_cpu:LIST        a hexadecimal mask of CPUs for each
    rank_ldom            a NUMA node for each, in turn
    map_ldom:LIST, mask_ldom:LIST
                         a NUMA node, or a mask of them, for each
";

const MEMORY_HELP: &str = "\
Memory bind options:
    q[uiet], v[erbose]   whether each task reports its binding
    no[ne]               memory may come from any NUMA node
    local                from the NUMA nodes of the task's CPUs
    rank                 from the one numbered as the task is on its node
    map_mem:LIST         a NUMA node for each task of a node, as in 0*2,1*2
    mask_mem:LIST        a hexadecimal mask of them for each
    p[refer]             from the first of those, and from others once it is full
    sort, nosort         no effect
";

fn help(options: &mut Options, given: &Given, text: &str) -> Result<(), Failure> {
    if given.text().split(',').any(|word| word.eq_ignore_ascii_case("help")) {
        options.answer = Some(text.into());
    }
    Ok(())
}
