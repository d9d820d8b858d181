//! `--prolog` and `--epilog`, or the site's `SrunProlog` and `SrunEpilog`, which run beside `srun`.

use std::io;
use std::os::unix::process::ExitStatusExt;

use drover_agent::describe;
use drover_model::{Job, Step, hostlist};
use drover_slurm::display;
use drover_slurm::submit::Options;

use super::events;
use crate::slurm::warn;

/// Returns its exit code, if it ran and failed. `kind` is `prolog` or `epilog`.
pub fn run(program: Option<&str>, kind: &str, options: &Options, job: &Job, step: &Step) -> Option<i32> {
    let program = program.filter(|name| !name.eq_ignore_ascii_case("none"))?;
    let job_nodes = job.run().map(|run| run.node_names()).unwrap_or_default();
    let variables = [
        (&["SLURM_SCRIPT_CONTEXT"][..], format!("{kind}_srun")),
        (&["SLURM_JOB_ID", "SLURM_JOBID"], job.id.to_string()),
        (&["SLURM_JOB_NAME"], job.request.name.clone()),
        (&["SLURM_JOB_USER"], job.owner.user.clone()),
        (&["SLURM_JOB_UID"], job.owner.uid.to_string()),
        (&["SLURM_JOB_NODELIST", "SLURM_NODELIST"], hostlist::compress(&job_nodes)),
        (&["SLURM_JOB_NUM_NODES"], job_nodes.len().to_string()),
        (&["SLURM_STEP_ID", "SLURM_STEPID"], display::step_number(step.id.number)),
        (&["SLURM_STEP_NODELIST"], hostlist::compress(&step.node_names())),
        (&["SLURM_STEP_NUM_NODES", "SLURM_NNODES"], step.shares.len().to_string()),
        (&["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"], step.all_tasks().to_string()),
    ];
    let mut command = events::command(program);
    command.args(&options.operands);
    command.envs(variables.iter().flat_map(|(names, value)| names.iter().map(move |name| (name, value))));
    let complain =
        |cause: &io::Error| warn(&format!("srun: Access denied for {program}: {}\n", describe(cause)));
    let status = command.status().inspect_err(complain).ok()?;
    status.code().or(status.signal().map(|signal| 128 + signal)).filter(|&code| code != 0)
}
