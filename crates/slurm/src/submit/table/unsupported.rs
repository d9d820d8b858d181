//! Options that have no effect, and options that are refused.

use super::{Row, no_effect, refused};
use crate::NO_CONTAINERS;
use crate::getopt::Takes::{Nothing, OptionalValue, Value};

const NO_TREE: &str = "messages go straight to each node";

#[rustfmt::skip]
pub const NO_EFFECT: &[Row] = &[
    no_effect("cluster-constraint", Value("FEATURES"), "it only chooses among the clusters of a federation").all(),
    no_effect("cpu-freq", Value("SPEED"), "it is only a request, and Drover leaves CPU speeds alone")
        .sbatch(&[]).srun(&["SLURM_CPU_FREQ_REQ"]).salloc(&[]),
    no_effect("delay-boot", Value("MINUTES"), "nodes are never rebooted to change their features")
        .sbatch(&["SBATCH_DELAY_BOOT"]).srun(&["SLURM_DELAY_BOOT"]).salloc(&["SALLOC_DELAY_BOOT"]),
    no_effect("gpu-freq", Value("SPEED"), "it is only a request, and Drover leaves GPU speeds alone")
        .sbatch(&["SBATCH_GPU_FREQ"]).srun(&["SLURM_GPU_FREQ"]).salloc(&["SALLOC_GPU_FREQ"]),
    no_effect("msg-timeout", Value("SECONDS"), "Drover retries a lost connection by itself").srun(&[]),
    no_effect("network", Value("KIND"), "it only tunes Cray and Slingshot fabrics, which Drover does not manage")
        .sbatch(&["SBATCH_NETWORK"]).srun(&["SLURM_NETWORK"]).salloc(&["SALLOC_NETWORK"]),
    no_effect("profile", Value("KINDS"), "no profile is gathered").sbatch(&["SBATCH_PROFILE"]).srun(&["SLURM_PROFILE"])
        .salloc(&["SALLOC_PROFILE"]),
    no_effect("slurmd-debug", Value("LEVEL"), "a node logs to its own file").srun(&["SLURMD_DEBUG"]),
    no_effect("stepmgr", Nothing, "the controller manages every step").all(),
    no_effect("threads", Value("N"), NO_TREE).short('T').srun(&["SLURM_THREADS"]),
    no_effect("treewidth", Value("N"), NO_TREE).srun(&[]),
    no_effect("wait-all-nodes", Value("0|1"), "a job always waits until all its nodes are up")
        .checked(|_, v| v.one_of(&[("0", ()), ("1", ())])).sbatch(&["SBATCH_WAIT_ALL_NODES"])
        .salloc(&["SALLOC_WAIT_ALL_NODES"]),
];

const NO_BURST_BUFFERS: &str = "there are no burst buffers";

#[rustfmt::skip]
pub const REFUSED: &[Row] = &[
    refused("bb", Value("SPEC"), NO_BURST_BUFFERS).sbatch(&[]).srun(&["SLURM_BURST_BUFFER"])
        .salloc(&["SALLOC_BURST_BUFFER"]),
    refused("bbf", Value("FILE"), NO_BURST_BUFFERS).all(),
    refused("container", Value("BUNDLE"), NO_CONTAINERS).sbatch(&["SBATCH_CONTAINER"]).srun(&["SRUN_CONTAINER"])
        .salloc(&["SALLOC_CONTAINER"]),
    refused("container-id", Value("ID"), NO_CONTAINERS).sbatch(&["SBATCH_CONTAINER_ID"]).srun(&["SRUN_CONTAINER_ID"])
        .salloc(&["SALLOC_CONTAINER_ID"]),
    refused("no-allocate", Nothing, "every task runs in a job").short('Z').srun(&[]),
    refused("x11", OptionalValue("NODES"), "displays are not forwarded").srun(&[]).salloc(&[]),
];
