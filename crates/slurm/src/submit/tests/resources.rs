//! Options for GPUs, licences, features and layouts. Each refusal is in Slurm's own words.

use drover_model::{Distribution, MemoryRequest, MiB};

use super::{Sbatch, Srun, caller, read, sbatch};
use crate::display::TresField;

#[test]
fn options_that_disagree_are_refused() {
    for (flags, message) in [
        ("-G1 -N2", "Failed to validate job spec, --gpus < -N"),
        ("-G3 --gpus-per-node=2", "--gpus is not multiple of --gres=gpu/--gpus-per-node"),
        ("-G1 --gpus-per-node=2", "Failed to ensure --gpus >= --gres=gpu/--gpus-per-node"),
        ("-G2 --gres=gpu:2 -N2", "required nodes (1) doesn't fall between min_nodes (2)"),
        ("-G3 --gpus-per-task=2", "--gpus not multiple of --gpus-per-task"),
        ("-G4 --gpus-per-task=1 -n2", "number of requested tasks differ from -n/--ntasks"),
        ("-G a100:1,t4:1", "--gpus with several types is not supported"),
        ("--gpus-per-task=1 -N1-2", "used without either --gpus or -n/--ntasks"),
        ("--gpus-per-task=1 --tres-per-task=gres/gpu=2", "please use one or the other"),
        ("--gpus-per-socket=1", "requires --sockets-per-node"),
        ("--ntasks-per-gpu=2", "needs either a GRES GPU specification"),
        ("--ntasks-per-gpu=2 -n3", "has to be a multiple of --ntasks-per-gpu"),
        ("--ntasks-per-gpu=2 -G1 --ntasks-per-node=2", "--ntasks-per-node is mutually exclusive"),
        ("--cpus-per-gpu=2", "cpus_per_tres=gres/gpu:2 but did not request any GPU"),
        ("--mem-per-gpu=1G", "mem_per_tres=gres/gpu:1024 but did not request any GPU"),
        ("--mem-per-gpu=1G --mem=1G -G1", "--mem-per-gpu are mutually exclusive"),
        ("--gres=gpu:1,gpu:t4:2", "with and without type identification"),
        ("--gres=gpu:1,shard:1", "Invalid generic resource (gres) specification"),
        ("--gres-flags=enforce-binding,disable-binding", "Invalid --gres-flags combo"),
        ("--tres-per-task=mem=2", "fatal: Invalid TRES for --tres-per-task: mem"),
        ("--tres-per-task=gpu=2", "Invalid Trackable RESource (TRES) specification"),
        ("-S1 --thread-spec=1", "options are mutually exclusive"),
        ("-C [a&b]", "failed: Invalid feature specification"),
        ("--prefer=a(", "failed: Invalid preferred feature specification"),
        ("-C intel --batch=amd", "not a subset of --constraint"),
        ("-m arbitrary", "you need to specify a nodelist or hostfile"),
        ("-m arbitrary -w n1,n2 -N3", "--nodes is incompatible with --distribution=arbitrary"),
        ("-m arbitrary -w n1,n2 -n3", "needs a host for each of the 3 tasks"),
    ] {
        let stderr = read(Sbatch, "", "", flags).unwrap_err().stderr;
        assert!(stderr.contains(message), "{flags}: {stderr}");
    }
}

/// CPU-4
#[test]
fn cpus_for_each_gpu_and_for_each_task_clash_unless_one_is_a_flag() {
    let (per_task, per_gpu) = ("SLURM_CPUS_PER_TASK=3", "SLURM_CPUS_PER_GPU=2");
    for (variables, flags, expected) in [
        ("", "-c3 --cpus-per-gpu=2", None),
        (&format!("{per_task} {per_gpu}"), "", None),
        (per_gpu, "-c3", Some((Some(3), None))),
        (per_gpu, "--tres-per-task=cpu=3", Some((Some(3), None))),
        (per_task, "--cpus-per-gpu=2", Some((None, Some(2)))),
    ] {
        let asked = read(Srun, "", variables, &format!("-G1 {flags}"))
            .map(|options| options.request.resources.clone());
        assert_eq!(
            asked.ok().map(|asked| (asked.cpus_per_task, asked.cpus_per_gpu)),
            expected,
            "{variables} {flags}"
        );
    }
}

/// STP-5
#[test]
fn a_step_counts_for_each_task_as_its_job_did_unless_a_flag_says_otherwise() {
    let job = "SLURM_JOB_ID=7 SLURM_CPUS_PER_TASK=2 SLURM_TRES_PER_TASK=cpu=2,gres/gpu=1";
    for (flags, expected) in [
        ("", "cpu=2,gres/gpu=1"),
        ("-c1", "cpu=1,gres/gpu=1"),
        ("--gpus-per-task=t4:2", "cpu=2,gres/gpu:t4=2"),
        ("--tres-per-task=cpu=1", "cpu=1"),
        ("--gres=none", "cpu=2"),
    ] {
        let step = read(Srun, "", job, flags).unwrap().step_request();
        assert_eq!(TresField::PerTask.of(&step.resources), expected, "{flags}");
    }
}

#[test]
fn memory_for_each_gpu_is_one_of_three_kinds() {
    let options = read(Sbatch, "--mem-per-gpu=3G -G1", "SBATCH_MEM_PER_NODE=9", "").unwrap();
    assert_eq!(options.request.resources.memory, Some(MemoryRequest::PerGpu(MiB(3072))));
}

#[test]
fn a_host_file_gives_the_node_of_each_task() {
    let asked = read(Sbatch, "-m cyclic", "SLURM_HOSTFILE=hosts", "").unwrap().request.resources.clone();
    assert_eq!((asked.distribution, asked.tasks), (Some(Distribution::Arbitrary), Some(5)));
    assert_eq!(asked.task_nodes, ["n3", "n3", "n1", "n2", "n3"].map(Into::into));
}

#[test]
fn a_jobs_steps_inherit_its_distribution() {
    for (flags, expected) in [
        ("-m Block:Cyclic,NoPack", "SLURM_DISTRIBUTION=block:cyclic,nopack"),
        ("-m *,Pack", "SLURM_DISTRIBUTION=block,pack"),
        ("-m plane=2", "SLURM_DIST_PLANESIZE=2"),
        ("-m arbitrary -w n2,n1,n2", "SLURM_ARBITRARY_NODELIST=n[2,1-2]"),
    ] {
        let environment = sbatch(flags).invocation(&caller("")).unwrap().environment;
        assert!(environment.iter().any(|entry| entry.as_slice() == expected.as_bytes()), "{flags}");
    }
}
