//! The variables that describe an allocation, to a script or to the command of `salloc`.

use std::sync::Arc;

use drover_model::{
    DEFAULT_ACCOUNT, DEFAULT_QOS, Gres, Job, MemoryRequest, Resources, Run, Share, Uid, hostlist,
};

use super::Environment;
use crate::display::{TresField, repeated_counts};

/// A variable that has no value is removed.
pub(super) type Setting = (&'static str, Option<String>);

/// Whether a variable belongs to a heterogeneous job alone.
pub fn is_per_group(name: &[u8]) -> bool {
    const MARK: &[u8] = b"_HET_GROUP_";
    name.starts_with(b"SLURM_")
        && (name == b"SLURM_HET_SIZE" || name.windows(MARK.len()).any(|part| part == MARK))
}

impl Environment {
    /// What `salloc` tells its command. `jobs` is the running job, or each of its components.
    pub fn describe_allocation(&mut self, cluster: &str, jobs: &[Arc<Job>]) {
        self.forget_step();
        self.set("SLURM_CLUSTER_NAME", cluster);
        self.point_mpi_at_srun(false);
        let Some((job, run)) = jobs.first().and_then(|job| Some((job, job.run()?))) else { return };
        let settings = all(job, run, job.request.resources.memory);
        if job.component.is_none() {
            return self.apply(settings);
        }
        self.apply(settings.map(|(name, _)| (name, None)));
        self.describe_components(jobs, |job, _| job.request.resources.memory);
        let tasks: u32 = jobs.iter().filter_map(|job| job.run()).map(Run::tasks).sum();
        self.set("SLURM_NTASKS", tasks);
        self.set("SLURM_NPROCS", tasks);
    }

    pub(super) fn describe_components(
        &mut self,
        jobs: &[Arc<Job>],
        memory: fn(&Job, &Run) -> Option<MemoryRequest>,
    ) {
        for job in jobs {
            let (Some(part), Some(run)) = (job.component, job.run()) else { continue };
            self.set("SLURM_HET_SIZE", part.count);
            self.set("SLURM_JOB_ID", part.leader);
            if self.get("SLURM_JOBID").is_some() {
                self.set("SLURM_JOBID", part.leader);
            }
            for (name, value) in all(job, run, memory(job, run)) {
                self.set_or_remove(&format!("{name}_HET_GROUP_{}", part.offset), value);
            }
        }
    }
}

fn all(job: &Job, run: &Run, asked: Option<MemoryRequest>) -> impl Iterator<Item = Setting> {
    identity(job, run).into_iter().chain(request(job, run)).chain(memory(asked))
}

fn some(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

/// Which job it is, and what it holds.
pub(super) fn identity(job: &Job, run: &Run) -> [Setting; 11] {
    let (request, nodes) = (&job.request, hostlist::compress(&run.node_names()));
    [
        ("SLURM_JOB_ID", some(job.id)),
        ("SLURM_JOBID", some(job.id)),
        ("SLURM_JOB_NAME", some(&request.name)),
        ("SLURM_JOB_PARTITION", some(&run.partition)),
        ("SLURM_JOB_QOS", some(request.qos.as_deref().unwrap_or(DEFAULT_QOS))),
        ("SLURM_JOB_RESERVATION", run.reservation.as_ref().and_then(|it| some(&it.name))),
        (
            "SLURM_JOB_ACCOUNT",
            request
                .account
                .clone()
                .or((job.owner.uid == Uid::ROOT || job.standing.association > 0)
                    .then(|| DEFAULT_ACCOUNT.into())),
        ),
        ("SLURM_JOB_NODELIST", some(&nodes)),
        ("SLURM_NODELIST", Some(nodes)),
        ("SLURM_JOB_NUM_NODES", some(run.shares.len())),
        ("SLURM_JOB_CPUS_PER_NODE", Some(repeated_counts(run.shares.iter().map(Share::usable_cpus)))),
    ]
}

/// What the job's steps start from.
pub(super) fn request(job: &Job, run: &Run) -> impl Iterator<Item = Setting> {
    let asked = &job.request.resources;
    let tasks = asked.tasks.or(asked.tasks_per_node.or(asked.tasks_per_gpu).map(|_| run.tasks()));
    // With no count of tasks, launchers are told how many there is room for.
    let room = |share: &Share| (share.usable_cpus() / asked.cpus_per_task.unwrap_or(1).max(1)).max(1);
    let tasks_on = |share: &Share| tasks.map_or_else(|| room(share), |_| share.tasks);
    let counts = [
        ("SLURM_NNODES", some(run.shares.len())),
        ("SLURM_TASKS_PER_NODE", Some(repeated_counts(run.shares.iter().map(tasks_on)))),
        ("SLURM_NTASKS", tasks.and_then(some)),
        ("SLURM_NPROCS", tasks.and_then(some)),
    ];
    counts.into_iter().chain(shape(asked))
}

/// The variables that repeat an option, if it was given.
pub(super) fn shape(asked: &Resources) -> [Setting; 10] {
    let kind = |gres: &Gres| gres.kind.as_ref().map(|kind| format!("{kind}:")).unwrap_or_default();
    [
        ("SLURM_CPUS_PER_TASK", asked.cpus_per_task.and_then(some)),
        ("SLURM_TRES_PER_TASK", Some(TresField::PerTask.of(asked)).filter(|list| !list.is_empty())),
        ("SLURM_NTASKS_PER_NODE", asked.tasks_per_node.and_then(some)),
        ("SLURM_NTASKS_PER_SOCKET", asked.tasks_per_socket.and_then(some)),
        ("SLURM_NTASKS_PER_CORE", asked.tasks_per_core.and_then(some)),
        ("SLURM_NTASKS_PER_GPU", asked.tasks_per_gpu.and_then(some)),
        ("SLURM_THREADS_PER_CORE", asked.threads_per_core.and_then(some)),
        ("SLURM_OVERCOMMIT", asked.overcommit.then(|| "1".into())),
        ("SLURM_CPUS_PER_GPU", asked.cpus_per_gpu.and_then(some)),
        ("SLURM_GPUS", asked.gpus.as_ref().map(|gpus| format!("{}{}", kind(gpus), gpus.count))),
    ]
}

pub(super) fn memory(request: Option<MemoryRequest>) -> [Setting; 3] {
    let (node, cpu, gpu) = match request {
        Some(MemoryRequest::PerNode(amount)) => (amount.0, 0, 0),
        Some(MemoryRequest::PerCpu(amount)) => (0, amount.0, 0),
        Some(MemoryRequest::PerGpu(amount)) => (0, 0, amount.0),
        None => (0, 0, 0),
    };
    [("SLURM_MEM_PER_NODE", node), ("SLURM_MEM_PER_CPU", cpu), ("SLURM_MEM_PER_GPU", gpu)]
        .map(|(name, amount)| (name, (amount > 0).then(|| amount.to_string())))
}
