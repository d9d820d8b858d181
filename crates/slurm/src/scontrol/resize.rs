//! The scripts with which a job that has shrunk brings its variables up to date.

use drover_model::{JobId, Run};

use crate::display;

pub struct Resize {
    /// Each script's name and text.
    pub scripts: [(String, String); 2],
    /// Tells the user how to read them in.
    pub notice: String,
}

const STALE: [&str; 3] = ["SLURM_NPROCS", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE"];

pub fn resize(job: JobId, run: &Run) -> Resize {
    let (nodes, count) =
        (format!("\"{}\"", display::node_list(run.node_names())), run.shares.len().to_string());
    let cpus = format!("\"{}\"", display::repeated_counts(run.shares.iter().map(|share| share.cpus.len())));
    let values = [
        ("SLURM_NODELIST", &nodes),
        ("SLURM_JOB_NODELIST", &nodes),
        ("SLURM_NNODES", &count),
        ("SLURM_JOB_NUM_NODES", &count),
        ("SLURM_JOB_CPUS_PER_NODE", &cpus),
    ];
    let script = |shell: &str, set: &str, separator: char, unset: &str| {
        let sets = values.map(|(name, value)| format!("{set} {name}{separator}{value}\n"));
        let unsets = STALE.map(|name| format!("{unset} {name}\n"));
        (format!("slurm_job_{job}_resize.{shell}"), sets.concat() + &unsets.concat())
    };
    let scripts = [script("sh", "export", '=', "unset"), script("csh", "setenv", ' ', "unsetenv")];
    let notice = format!(
        "To reset Slurm environment variables, execute\n  For bash or sh shells:  . ./{}\n  For csh shells:         source ./{}\n",
        scripts[0].0, scripts[1].0,
    );
    Resize { scripts, notice }
}
