//! What is sent to the controller, and the words for its answers.

use drover_model::limits::{MAX_ARRAY_SIZE, MAX_DEPENDENCIES, MAX_STEPPED_INDEXES};
use drover_model::{
    Forecast, JobFiles, JobId, JobRequest, Purpose, Refusal, RequestKey, Resources, Sharing, StepRequest,
    Submission,
};

use super::{Command, Options};
use crate::display::{self, Clock};
use crate::{Failure, messages, values};

impl Options {
    pub fn submission(&self, key: RequestKey) -> Result<Submission, Failure> {
        let array = self.text("array").filter(|text| !text.is_empty()).map(|text| {
            values::array(text).ok_or_else(|| {
                let advice = format!(
                    "write indexes below the cluster's MaxArraySize, as in 1,4-6 or 0-99:2%5; \
                     ranges with a step may hold {MAX_STEPPED_INDEXES} in all"
                );
                self.refusal(&Refusal::BadArray { max_index: MAX_ARRAY_SIZE - 1 }, advice)
            })
        });
        let dependencies =
            values::dependencies(self.text("dependency").unwrap_or_default()).ok_or_else(|| {
                let advice = format!(
                    "write TYPE:JOB[:JOB...], as in afterok:7:8, for at most {MAX_DEPENDENCIES} jobs"
                );
                self.refusal(&Refusal::BadDependency, advice)
            })?;
        if array.is_some() && !self.components.is_empty() {
            let refusal = Refusal::BadArray { max_index: MAX_ARRAY_SIZE - 1 };
            return Err(self.refusal(&refusal, "a heterogeneous job cannot be an array"));
        }
        Ok(Submission {
            key,
            request: self.job_request(),
            array: array.transpose()?,
            dependencies,
            hold: self.hold,
            immediate: self.immediate == Some(1),
            components: self.components.iter().map(Self::job_request).collect(),
            run_as: None,
        })
    }

    fn job_request(&self) -> JobRequest {
        let mut request = self.request.clone();
        if self.command == Command::Srun {
            request.files = JobFiles::default();
        }
        request
    }

    /// The step that `srun` starts: within `self.job`, or else over the whole of its own new job.
    pub fn step_request(&self) -> StepRequest {
        let asked = &self.request.resources;
        let in_job = self.job.is_some();
        let resources = if in_job {
            Resources { sharing: None, licenses: Vec::new(), preference: None, ..asked.clone() }
        } else {
            // The job has chosen the nodes and the memory. What is left is how tasks divide them.
            Resources {
                tasks: asked.tasks,
                tasks_per_node: asked.tasks_per_node,
                tasks_per_gpu: asked.tasks_per_gpu,
                cpus_per_task: asked.cpus_per_task,
                cpus_per_gpu: asked.cpus_per_gpu,
                threads_per_core: asked.threads_per_core,
                distribution: asked.distribution,
                overcommit: asked.overcommit,
                gres_per_node: asked.gres_per_node.clone(),
                gres_per_task: asked.gres_per_task.clone(),
                gpus: asked.gpus.clone(),
                ports: asked.ports,
                task_nodes: asked.task_nodes.clone(),
                required_nodes: asked
                    .required_nodes
                    .iter()
                    .filter(|_| !asked.task_nodes.is_empty())
                    .cloned()
                    .collect(),
                ..Resources::default()
            }
        };
        let counts_tasks = asked.tasks.or(asked.tasks_per_node).is_some() || asked.overcommit;
        let implies_exact = asked.cpus_per_task.is_some()
            || (in_job || counts_tasks) && asked.sharing == Some(Sharing::Exclusive);
        StepRequest {
            name: self.request.name.clone(),
            resources,
            exact: self.exact || implies_exact && !self.has("whole"),
            overlap: self.overlap,
            relative: self.relative,
            purpose: if self.external_launcher { Purpose::ExternalLauncher } else { Purpose::Tasks },
            oversight: self.request.oversight,
            time_limit: self.request.time_limit.filter(|_| in_job),
            submit_line: self.request.submit_line.clone(),
        }
    }

    /// The controller's refusal of the job, or of `--test-only`.
    pub fn refused(&self, refusal: &Refusal) -> Failure {
        let name = self.command.name();
        if !self.test_only {
            return messages::submission_failure(name, self.command.refusal_context(), refusal);
        }
        let failure = messages::failure("allocation failure: ", refusal);
        let preamble = messages::preamble(refusal)
            .filter(|_| matches!(refusal, Refusal::UnknownPartition(_) | Refusal::Policy(_)));
        let preamble = preamble.map(|line| self.command.error(line).stderr);
        Failure { stderr: preamble.unwrap_or_default() + &failure.stderr, ..failure }
    }

    /// The line that `--test-only` prints on stderr.
    pub fn forecast(
        &self,
        job: JobId,
        forecast: Option<&Forecast>,
        clock: &Clock,
    ) -> Result<String, Failure> {
        let Forecast { start, partition, nodes, cpus, .. } = forecast.ok_or_else(|| {
            Failure::new(1, "allocation failure: Required node not available (down, drained or reserved)")
                .hint("the job would be accepted, but no start is in sight")
        })?;
        if self.quiet {
            return Ok(String::new());
        }
        let (name, start, nodes) = (self.command.name(), clock.timestamp(*start), display::node_list(nodes));
        Ok(format!(
            "{name}: Job {job} to start at {start} using {cpus} processors on nodes {nodes} in partition {partition}\n"
        ))
    }

    /// What `sbatch` prints for an accepted job. `cluster` is given with `--clusters`.
    pub fn acceptance(&self, job: JobId, cluster: Option<&str>) -> String {
        match (self.parsable, cluster) {
            _ if self.quiet => String::new(),
            (true, None) => format!("{job}\n"),
            (true, Some(cluster)) => format!("{job};{cluster}\n"),
            (false, None) => format!("Submitted batch job {job}\n"),
            (false, Some(cluster)) => format!("Submitted batch job {job} on cluster {cluster}\n"),
        }
    }
}
