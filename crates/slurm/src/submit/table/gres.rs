//! Options for GPUs and other generic resources.

use super::{Given, Options, Row, read_later, set, works};
use crate::Failure;
use crate::getopt::Takes::Value;
use crate::submit::Command;

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    works("cpus-per-gpu", Value("N"), "Take N CPUs for each GPU",
        |o, v| set(&mut o.request.resources.cpus_per_gpu, v.count()?))
        .sbatch(&["SBATCH_CPUS_PER_GPU"]).srun(&["SLURM_CPUS_PER_GPU"]).salloc(&["SALLOC_CPUS_PER_GPU"]),
    read_later("gpus", Value("[TYPE:]N"), "Take N GPUs of one type in all, and at least one on each node")
        .short('G').sbatch(&["SBATCH_GPUS"]).srun(&["SLURM_GPUS"]).salloc(&["SALLOC_GPUS"]),
    read_later("gpus-per-node", Value("[TYPE:]N"), "Take N GPUs on each node")
        .sbatch(&["SBATCH_GPUS_PER_NODE"]).srun(&["SLURM_GPUS_PER_NODE"]).salloc(&["SALLOC_GPUS_PER_NODE"]),
    read_later("gpus-per-socket", Value("[TYPE:]N"), "Take N GPUs for each of --sockets-per-node")
        .all(),
    read_later("gpus-per-task", Value("[TYPE:]N"), "Give each task N GPUs")
        .sbatch(&["SBATCH_GPUS_PER_TASK"]).srun(&["SLURM_GPUS_PER_TASK"]).salloc(&["SALLOC_GPUS_PER_TASK"]),
    works("gres", Value("LIST"), "Take these on each node, as in gpu:a100:2, shard:1 or none",
        |o, v| if v.text() == "help" { set(&mut o.answer, Some(GRES_HELP.into())) } else { Ok(()) })
        .sbatch(&["SBATCH_GRES"]).srun(&["SLURM_GRES", "SLURM_STEP_GRES"]).salloc(&["SALLOC_GRES"]),
    works("gres-flags", Value("FLAGS"), "With enforce-binding, take only CPUs on the sockets of the job's GPUs",
        gres_flags)
        .sbatch(&["SBATCH_GRES_FLAGS"]).srun(&["SLURM_GRES_FLAGS"]).salloc(&["SALLOC_GRES_FLAGS"]),
    works("mem-per-gpu", Value("SIZE"), "Take this much memory for each GPU",
        |o, v| set(&mut o.memory_per_gpu, v.memory()?))
        .sbatch(&["SBATCH_MEM_PER_GPU"]).srun(&["SLURM_MEM_PER_GPU"]).salloc(&["SALLOC_MEM_PER_GPU"]),
    works("ntasks-per-gpu", Value("N"), "Run N tasks for each GPU",
        |o, v| set(&mut o.request.resources.tasks_per_gpu, v.count()?))
        .sbatch(&[]).srun(&["SLURM_NTASKS_PER_GPU"]).salloc(&[]),
    read_later("tres-per-task", Value("LIST"), "Give each task these, as in cpu=4,gres/gpu=1,license/ansys=1")
        .sbatch(&["SBATCH_TRES_PER_TASK"]).srun(&["SLURM_TRES_PER_TASK"]).salloc(&["SALLOC_TRES_PER_TASK"]),
];

const GRES_HELP: &str =
    "Valid gres options are:\nNAME[[:type]:count], for each name that `sinfo -o %G` lists\n";

fn gres_flags(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let mut near = None;
    for flag in given.text().to_ascii_lowercase().split_terminator(',') {
        let enforces = match flag {
            "enforce-binding" => true,
            "disable-binding" => false,
            // This is how shards are always dealt.
            "multiple-tasks-per-sharing" => continue,
            "one-task-per-sharing" => {
                return Err(given.unsupported("tasks' shards cannot be kept on separate GPUs"));
            }
            "allow-task-sharing" if given.command != Command::Srun => {
                return Err(given.command.misuse("--gres-flags=allow-task-sharing is only used with srun."));
            }
            // A step's tasks are confined together, so each can reach the others' devices.
            "allow-task-sharing" => continue,
            _ => {
                return Err(given.command.misuse(format_args!("Invalid --gres-flags specification: {flag}")));
            }
        };
        if near.replace(enforces) == Some(!enforces) {
            return Err(given.command.misuse(
                "Invalid --gres-flags combo: disable-binding and enforce-binding are mutually exclusive.",
            ));
        }
    }
    set(&mut options.request.resources.cpus_near_gpus, near)
}
