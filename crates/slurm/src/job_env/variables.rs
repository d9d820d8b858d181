//! The variables that describe a job to its batch script and to its tasks.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use drover_model::{Job, Resources, Run, Share, Step, StepNumber, StepShare, hostlist};

use super::allocation;
use crate::display::{self, repeated_counts};

/// What the C library searches when there is no `PATH`, with local programs first.
const DEFAULT_PATH: &[u8] = b"/usr/local/bin:/usr/bin:/bin";
/// Slurm dates the end of a job that has no limit a year after its start.
const UNLIMITED_SECONDS: i64 = 365 * 24 * 60 * 60;
/// A job submitted from within a step inherits these, which do not describe it.
const STEP_PREFIXES: &[&str] = &[
    "SLURM_STEP_",
    "SLURM_STEPID",
    "SLURM_SRUN_COMM_",
    "SLURM_LAUNCH_NODE_IPADDR",
    "SLURM_CPU_BIND",
    "SLURM_LABELIO",
    "SLURM_UNBUFFEREDIO",
    "SLURM_UMASK",
    "SLURM_JOB_GROUP",
];

/// A process's variables, which need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<Vec<u8>, Vec<u8>>);

/// The batch script, or one task of a step, as it is about to start.
#[derive(Clone, Copy, Debug)]
pub struct Task<'a> {
    pub cluster: &'a str,
    pub job: &'a Job,
    /// Every component of a heterogeneous job. Empty for any other job.
    pub components: &'a [Arc<Job>],
    pub run: &'a Run,
    pub step: &'a Step,
    /// The node's place among the step's shares, and its share.
    pub node_index: u32,
    pub share: &'a StepShare,
    pub rank: u32,
    pub local_index: u32,
}

impl Environment {
    /// Adds `NAME=value` entries, each in place of any earlier one.
    pub fn extend<'a>(&mut self, entries: impl IntoIterator<Item = &'a [u8]>) {
        for entry in entries {
            if let Some(at) = entry.iter().position(|&byte| byte == b'=') {
                self.0.insert(entry[..at].to_vec(), entry[at + 1..].to_vec());
            }
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = Vec<u8>> {
        self.0.iter().map(|(name, value)| [name, &b"="[..], value].concat())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(name, value)| (name.as_slice(), value.as_slice()))
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name.as_bytes()).map(Vec::as_slice)
    }

    pub fn set_bytes(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn set(&mut self, name: &str, value: impl Display) {
        self.set_bytes(name, value.to_string());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name.as_bytes());
    }

    /// Leaves out what would make `execve` fail.
    pub fn drop_unpassable(&mut self) {
        /// Linux's `MAX_ARG_STRLEN`, which counts the `=` and the closing NUL.
        const MAX_ENTRY_BYTES: usize = 128 << 10;
        self.0.retain(|name, value| name.len() + value.len() + 2 <= MAX_ENTRY_BYTES && !value.contains(&0));
    }

    /// Without a value the variable is removed, since an inherited one would describe another job.
    pub fn set_or_remove(&mut self, name: &str, value: Option<impl Display>) {
        match value {
            Some(value) => self.set(name, value),
            None => self.remove(name),
        }
    }

    pub(super) fn apply(&mut self, settings: impl IntoIterator<Item = allocation::Setting>) {
        settings.into_iter().for_each(|(name, value)| self.set_or_remove(name, value));
    }

    /// Puts a folder at the front of `PATH`, unless it is somewhere in it.
    pub fn add_to_path(&mut self, folder: &[u8]) {
        let path = self.get("PATH").filter(|path| !path.is_empty()).unwrap_or(DEFAULT_PATH);
        if !path.split(|&byte| byte == b':').any(|entry| entry == folder) {
            self.set_bytes("PATH", [folder, b":", path].concat());
        }
    }

    /// Adds all that Slurm tells this task, and drops what was inherited from another job.
    pub fn describe(&mut self, task: &Task) {
        self.describe_job(task.cluster, task.job, task.run);
        self.describe_task(task);
        self.point_mpi_at_srun(task.step.launcher.is_none());
        match &task.step.launcher {
            None => self.describe_batch(task),
            Some(launcher) => self.describe_step(task, &launcher.request.resources),
        }
        self.describe_components(task.components, |_, run| Some(run.memory));
        self.describe_ensemble(task);
    }

    pub(super) fn describe_job(&mut self, cluster: &str, job: &Job, run: &Run) {
        let (request, start) = (&job.request, run.started.seconds());
        self.set("SLURM_CLUSTER_NAME", cluster);
        self.apply(allocation::identity(job, run));
        self.set("SLURM_JOB_USER", &job.owner.user);
        self.set("SLURM_JOB_UID", job.owner.uid);
        self.set("SLURM_JOB_GID", job.owner.gid);
        self.set("SLURM_JOB_START_TIME", start);
        self.set("SLURM_JOB_END_TIME", run.expires().map_or(start + UNLIMITED_SECONDS, |end| end.seconds()));
        self.set("SLURM_SUBMIT_HOST", &request.submit_host);
        self.set_or_remove("SLURM_RESTART_COUNT", Some(job.attempt.0).filter(|&count| count > 0));
        let licenses = &request.resources.licenses;
        self.set_or_remove("SLURM_JOB_LICENSES", (!licenses.is_empty()).then(|| display::licenses(licenses)));

        let array = job.array.as_ref();
        self.set_or_remove("SLURM_ARRAY_JOB_ID", array.map(|array| array.id));
        self.set_or_remove("SLURM_ARRAY_TASK_ID", job.array_index());
        self.set_or_remove("SLURM_ARRAY_TASK_COUNT", array.map(|array| array.extent.count));
        self.set_or_remove("SLURM_ARRAY_TASK_MIN", array.map(|array| array.extent.min));
        self.set_or_remove("SLURM_ARRAY_TASK_MAX", array.map(|array| array.extent.max));
        self.set_or_remove("SLURM_ARRAY_TASK_STEP", array.map(|array| array.extent.step));
    }

    fn describe_task(&mut self, task: &Task) {
        let share = task.share;
        self.set("SLURMD_NODENAME", &share.node);
        let routes = task.run.routes.as_deref();
        let above = routes.and_then(|it| it.above.get(&share.node)).map_or("", String::as_str);
        let pattern = match routes.map(|it| it.kind) {
            Some(drover_model::FabricKind::Blocks) if !above.is_empty() => "block.".to_owned(),
            _ => "switch.".repeat(above.matches('.').count()),
        };
        self.set("SLURM_TOPOLOGY_ADDR", format_args!("{above}{}", share.node));
        self.set("SLURM_TOPOLOGY_ADDR_PATTERN", pattern + "node");
        self.set("SLURM_NODEID", task.node_index);
        self.set("SLURM_PROCID", task.rank);
        self.set("SLURM_LOCALID", task.local_index);
        self.set("SLURM_GTIDS", commas(share.ranks.iter()));
        self.set("SLURM_CPUS_ON_NODE", share.cpus.len());
        self.set("SLURM_OOM_KILL_STEP", 0);
        let own = if task.step.launcher.is_some() { "SLURM_STEP_GPUS" } else { "SLURM_JOB_GPUS" };
        self.describe_gpus(&share.gres, own);
    }

    /// Lets `mpirun` start its daemons on the whole allocation, unless the user chose another way.
    /// As in Slurm, only a batch script keeps arguments that the user has set.
    pub(super) fn point_mpi_at_srun(&mut self, keeps_arguments: bool) {
        let mut names = vec!["OMPI_MCA_plm_slurm_args", "PRTE_MCA_plm_slurm_args"];
        for (launcher, arguments) in [
            ("HYDRA_BOOTSTRAP", "HYDRA_LAUNCHER_EXTRA_ARGS"),
            ("I_MPI_HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"),
        ] {
            if self.get(launcher).is_none_or(|chosen| chosen == b"slurm") {
                self.set(launcher, "slurm");
                names.push(arguments);
            }
        }
        names.retain(|name| !keeps_arguments || self.get(name).is_none());
        names.into_iter().for_each(|name| self.set(name, "--external-launcher"));
    }

    pub(super) fn forget_step(&mut self) {
        self.0.retain(|name, _| !STEP_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes())));
    }

    fn describe_batch(&mut self, &Task { job, run, share, .. }: &Task) {
        self.forget_step();
        self.set("ENVIRONMENT", "BATCH");
        self.set_or_remove("SLURM_CPUS_ON_NODE", run.head().map(Share::usable_cpus));
        self.set("HOSTNAME", &share.node);
        self.apply(allocation::request(job, run));
        self.apply(allocation::memory(Some(run.memory)));
        let mode = job.request.files.append.map(|append| if append { 'a' } else { 't' });
        self.set_or_remove("SLURM_OPEN_MODE", mode);
    }

    /// What the step does not ask for anew stays as its job has it.
    fn describe_step(&mut self, &Task { job, step, .. }: &Task, asked: &Resources) {
        let tasks_per_node = repeated_counts(step.shares.iter().map(|share| share.ranks.len()));
        if let StepNumber::Numbered(number) = step.id.number {
            self.set("SLURM_STEP_ID", number);
            self.set("SLURM_STEPID", number);
        }
        self.set("SLURM_STEP_NODELIST", hostlist::compress(&step.node_names()));
        self.set("SLURM_STEP_NUM_NODES", step.shares.len());
        self.set("SLURM_NNODES", step.shares.len());
        self.set("SLURM_STEP_TASKS_PER_NODE", &tasks_per_node);
        self.set("SLURM_TASKS_PER_NODE", &tasks_per_node);
        for name in ["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"] {
            self.set(name, step.tasks());
        }
        if job.batch.is_none() {
            self.set("SLURM_JOB_GROUP", &job.owner.group);
        }
        self.apply(allocation::shape(asked).into_iter().filter(|(_, value)| value.is_some()));
        self.set_or_remove("SLURM_STEP_RESV_PORTS", display::step_ports(step));
        self.set_or_remove("SLURM_NTASKS_PER_TRES", asked.tasks_per_gpu);
        if self.get("SLURM_DISTRIBUTION").is_none() {
            self.set(
                "SLURM_DISTRIBUTION",
                if step.tasks() as usize <= step.shares.len() { "cyclic" } else { "block" },
            );
        }
        // A step that is its job's whole purpose leaves the request for memory to the job.
        let memory = asked.memory.or(job.request.resources.memory.filter(|_| job.batch.is_none()));
        if memory.is_some() {
            self.apply(allocation::memory(memory));
        }
    }
}

fn commas(items: impl Iterator<Item = impl Display>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use drover_model::{GresGrant, Phase, RequestKey, StepLauncher, StepRequest};

    use super::*;
    use crate::fixtures;

    fn environment(entries: &str) -> Environment {
        let mut environment = Environment::default();
        environment.extend(entries.split(' ').map(str::as_bytes));
        environment
    }

    /// Checks `NAME=value` entries, and that a bare `NAME` is unset, for the last task of a step.
    fn check(job: &Job, step: &Step, inherited: &str, expected: &str) {
        let (run, node_index) = (job.run().unwrap(), step.shares.len() - 1);
        let share = &step.shares[node_index];
        let (rank, local_index) = (share.ranks.last().unwrap(), share.ranks.len() - 1);
        let node_index = node_index as u32;
        let mut found = environment(inherited);
        found.describe(&Task {
            cluster: "test",
            job,
            components: &[],
            run,
            step,
            node_index,
            share,
            rank,
            local_index,
        });
        for entry in expected.split(' ') {
            let (name, value) =
                entry.split_once('=').map_or((entry, None), |(name, value)| (name, Some(value)));
            assert_eq!(found.get(name).map(|bytes| str::from_utf8(bytes).unwrap()), value, "{name}");
        }
    }

    fn two_nodes() -> Job {
        let mut job = fixtures::running(7, &["n1", "n2"]);
        let Phase::Running(run) = &mut job.phase else { unreachable!() };
        for share in &mut run.shares {
            (share.tasks, share.cpus) = (2, (0..4).collect());
        }
        job
    }

    fn step(job: &Job, number: StepNumber, ranks: &[&[u32]]) -> Step {
        let shares = job.run().unwrap().shares.iter().zip(ranks).map(|(share, ranks)| StepShare {
            node: share.node.clone(),
            ranks: ranks.iter().copied().collect(),
            cpus: share.cpus.clone(),
            memory: share.memory,
            gres: Vec::new(),
            done: false,
        });
        Step { shares: shares.collect(), ..fixtures::step(job, number) }
    }

    #[test]
    fn a_script_sees_the_options_that_were_given() {
        let mut job = two_nodes();
        let resources = &mut Arc::make_mut(&mut job.request).resources;
        (resources.tasks, resources.tasks_per_node, resources.cpus_per_task) = (None, Some(2), Some(2));
        let expected = "SLURM_CLUSTER_NAME=test SLURM_JOB_NODELIST=n[1-2] SLURM_NTASKS=4 SLURM_NTASKS_PER_NODE=2 \
            SLURM_TASKS_PER_NODE=2(x2) SLURM_JOB_CPUS_PER_NODE=4(x2) SLURM_CPUS_ON_NODE=4 SLURM_TRES_PER_TASK=cpu=2 \
            SLURMD_NODENAME=n1 ENVIRONMENT=BATCH HYDRA_BOOTSTRAP=slurm";
        check(&job, &step(&job, StepNumber::Batch, &[&[0]]), "", expected);
    }

    #[test]
    fn a_script_inherits_nothing_that_describes_another_job() {
        let job = fixtures::with_request(two_nodes(), |request| request.resources = Resources::default());
        let batch = step(&job, StepNumber::Batch, &[&[0]]);
        let stale = "SLURM_NTASKS SLURM_ARRAY_TASK_ID SLURM_STEP_ID SLURM_RESTART_COUNT SLURM_GPUS_ON_NODE \
            CUDA_VISIBLE_DEVICES";
        check(&job, &batch, &(stale.replace(' ', "=1 ") + "=1"), stale);
        let own = "CUDA_VISIBLE_DEVICES=3 HYDRA_BOOTSTRAP=ssh OMPI_MCA_plm_slurm_args=-v";
        check(&job, &batch, own, &format!("{own} HYDRA_LAUNCHER_EXTRA_ARGS"));
    }

    #[test]
    fn a_task_sees_its_step_in_place_of_its_job() {
        let job = two_nodes();
        let mut step = step(&job, StepNumber::Numbered(3), &[&[0, 2, 4], &[1, 3]]);
        let resources = Resources { cpus_per_task: Some(1), ..Resources::default() };
        let request = StepRequest { resources, ..StepRequest::default() };
        let invocation = drover_model::Digest([0; 32]);
        step.launcher = Some(Box::new(StepLauncher {
            key: RequestKey([0; 16]),
            request,
            invocation,
            ensemble: None,
            ports: Default::default(),
        }));
        step.shares[1].gres = vec![GresGrant { gres: fixtures::gpus(1), devices: [1].into_iter().collect() }];
        let expected = "SLURM_STEP_ID=3 SLURM_PROCID=3 SLURM_LOCALID=1 SLURM_NODEID=1 SLURM_GTIDS=1,3 SLURM_NTASKS=5 \
            SLURM_STEP_TASKS_PER_NODE=3,2 SLURM_TRES_PER_TASK=cpu=1 SLURM_MEM_PER_NODE=9 SLURM_GPUS_ON_NODE=1 \
            SLURM_STEP_GPUS=1 SLURM_JOB_GPUS=0,1";
        check(&job, &step, "SLURM_TRES_PER_TASK=cpu=2 SLURM_MEM_PER_NODE=9 SLURM_JOB_GPUS=0,1", expected);
    }

    #[test]
    fn the_commands_are_on_the_path_once() {
        for (before, after) in
            [("PATH=/a", "/d:/a"), ("PATH=/a:/d", "/a:/d"), ("", "/d:/usr/local/bin:/usr/bin:/bin")]
        {
            let mut environment = environment(before);
            environment.add_to_path(b"/d");
            assert_eq!(environment.get("PATH"), Some(after.as_bytes()));
        }
    }
}
