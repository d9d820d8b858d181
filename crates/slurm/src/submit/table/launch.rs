//! Options for how `srun` starts a step.

use super::{Given, Options, Row, set, works};
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::{Failure, values};

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    works("disable-status", Nothing, "Pass each Ctrl-C to the tasks, and do not report on them",
        |o, _| set(&mut o.disable_status, true))
        .short('X').srun(&["SLURM_DISABLE_STATUS"]),
    works("exact", Nothing, "Take only the CPUs that the step asks for",
        |o, _| set(&mut o.exact, true))
        .srun(&["SLURM_EXACT"]),
    works("external-launcher", Nothing, "Share all that the job has on each node, as mpirun's daemons need to",
        |o, _| set(&mut o.external_launcher, true))
        .srun(&[]),
    works("het-group", Value("GROUPS"), "Start tasks in these components of a heterogeneous job, as in 0,2-3",
        |o, v| set(&mut o.het_groups, Some(v.groups()?)))
        .srun(&[]),
    works("immediate", OptionalValue("SECONDS"), "Give up unless resources are free now, or within this time",
        |o, v| set(&mut o.immediate, Some(v.number(v.value.unwrap_or("1"), 0)?).filter(|seconds| *seconds > 0)))
        .short('I').srun(&["SLURM_IMMEDIATE"]).salloc(&["SALLOC_IMMEDIATE"]),
    works("jobid", Value("ID"), "Start the step in this running job",
        |o, v| set(&mut o.job, Some(values::job_id(v.text()).ok_or_else(|| v.invalid())?)))
        .srun(&["SLURM_JOBID", "SLURM_JOB_ID"]),
    works("kill-on-bad-exit", OptionalValue("0|1"), "End the step when any task fails",
        |o, v| set(&mut o.kill_on_bad_exit, Some(v.number(v.value.unwrap_or("1"), 0)? > 0)))
        .short('K').srun(&["SLURM_KILL_BAD_EXIT"]),
    works("label", Nothing, "Start each line of output with its task's rank",
        |o, _| set(&mut o.label, true))
        .short('l').srun(&["SLURM_LABELIO"]),
    works("mpi", Value("TYPE"), "Let MPI ranks find each other through pmi2 or pmix, or none; list names the types",
        mpi)
        .srun(&["SLURM_MPI_TYPE"]),
    works("overlap", Nothing, "Share CPUs and memory with the job's other steps",
        |o, _| set(&mut o.overlap, true))
        .srun(&["SLURM_OVERLAP"]),
    works("quit-on-interrupt", Nothing, "End the step at the first Ctrl-C",
        |o, _| set(&mut o.quit_on_interrupt, true))
        .srun(&[]),
    works("relative", Value("N"), "Start on the job's Nth node, counting from 0",
        |o, v| set(&mut o.relative, Some(v.number(v.text(), 0)?)))
        .short('r').srun(&[]),
    works("unbuffered", Nothing, "Pass output on without waiting for whole lines",
        |o, _| set(&mut o.unbuffered, true))
        .short('u').srun(&["SLURM_UNBUFFEREDIO"]),
    works("wait", Value("SECONDS"), "End the step this long after its first task exits",
        |o, v| set(&mut o.straggler_wait, Some(v.number(v.text(), 0)?)))
        .short('W').srun(&["SLURM_WAIT"]),
    works("whole", Nothing, "Take all that the job has on each of the step's nodes",
        |o, _| set(&mut o.exact, false))
        .srun(&[]),
];

fn mpi(options: &mut Options, given: &Given) -> Result<(), Failure> {
    match given.text() {
        "list" => set(&mut options.answer, Some(crate::mpi::list())),
        "cray_shasta" => Err(given.unsupported(crate::mpi::NO_CRAY)),
        name => {
            let invalid = || {
                given
                    .command
                    .error(format_args!("Invalid MPI type '{name}', --mpi=list for acceptable types"))
            };
            set(&mut options.mpi, Some(crate::mpi::named(name).ok_or_else(invalid)?))
        }
    }
}
