//! The variables that show the parts of a heterogeneous step to its tasks as one step.

use drover_model::hostlist;

use super::{Environment, Task};
use crate::display::repeated_counts;

impl Environment {
    pub(super) fn describe_ensemble(&mut self, task: &Task) {
        let Some(ensemble) = task.step.ensemble() else { return };
        let nodes = hostlist::compress(&Vec::from_iter(ensemble.nodes.iter().map(|(node, _)| node)));
        let (count, tasks) = (ensemble.nodes.len().to_string(), task.step.all_tasks().to_string());
        let each = repeated_counts(ensemble.nodes.iter().map(|(_, ranks)| ranks.len()));
        for (names, value) in [
            (&["SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"][..], nodes),
            (&["SLURM_STEP_NUM_NODES", "SLURM_JOB_NUM_NODES", "SLURM_NNODES"], count),
            (&["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"], tasks),
            (&["SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"], each),
        ] {
            names.iter().for_each(|name| self.set(name, &value));
        }
        self.set("SLURM_NODEID", ensemble.first_node + task.node_index);
    }
}
