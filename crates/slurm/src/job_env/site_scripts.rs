//! The variables that describe a job to the site's prolog and epilog.

use drover_model::{Duty, Exit, Job, NodeName, Run};

use super::{Environment, Stream, file_name};
use crate::display;

impl Environment {
    pub fn describe_duty(&mut self, duty: Duty, cluster: &str, job: &Job, run: &Run, node: &NodeName) {
        self.describe_job(cluster, job, run);
        self.describe_request(job);
        self.set("SLURMD_NODENAME", node);
        self.set("SLURM_UID", job.owner.uid);
        if duty == Duty::Prolog {
            return self.set("SLURM_SCRIPT_CONTEXT", "prolog_slurmd");
        }
        self.set("SLURM_SCRIPT_CONTEXT", "epilog_slurmd");
        self.describe_exit(job);
    }

    pub fn describe_controller_duty(&mut self, duty: Duty, cluster: &str, job: &Job) {
        self.describe_for_controller(cluster, job);
        if duty == Duty::Prolog {
            return self.set("SLURM_SCRIPT_CONTEXT", "prolog_slurmctld");
        }
        self.set("SLURM_SCRIPT_CONTEXT", "epilog_slurmctld");
        self.describe_exit(job);
    }

    /// The job need not have run.
    pub(crate) fn describe_for_controller(&mut self, cluster: &str, job: &Job) {
        let (request, owner) = (&job.request, &job.owner);
        match job.run() {
            Some(run) => self.describe_job(cluster, job, run),
            None => {
                let end = job.ending().map_or(0, |ending| ending.at.seconds());
                self.set("SLURM_CLUSTER_NAME", cluster);
                self.set("SLURM_JOB_ID", job.id);
                self.set("SLURM_JOBID", job.id);
                self.set("SLURM_JOB_NAME", &request.name);
                self.set("SLURM_JOB_PARTITION", display::comma_list(&request.partitions));
                self.set("SLURM_JOB_NODELIST", display::or_null(""));
                self.set("SLURM_JOB_USER", &owner.user);
                self.set("SLURM_JOB_UID", owner.uid);
                self.set("SLURM_JOB_GID", owner.gid);
                self.set("SLURM_JOB_START_TIME", end);
                self.set("SLURM_JOB_END_TIME", end);
                self.set_or_remove("SLURM_JOB_ACCOUNT", request.account.as_ref());
                self.set_or_remove("SLURM_ARRAY_JOB_ID", job.array.as_ref().map(|array| array.id));
                self.set_or_remove("SLURM_ARRAY_TASK_ID", job.array_index());
            }
        }
        self.describe_request(job);
        self.set_or_remove("SLURM_WCKEY", request.wckey.as_ref());
        if job.ending().is_some() {
            self.describe_exit(job);
        }
    }

    fn describe_request(&mut self, job: &Job) {
        let request = &job.request;
        self.set("SLURM_JOB_GROUP", &job.owner.group);
        self.set("SLURM_JOB_RESTART_COUNT", job.attempt);
        self.set("SLURM_JOB_OVERSUBSCRIBE", display::sharing(job));
        self.set("SLURM_JOB_WORK_DIR", &*request.work_dir);
        self.set_or_remove("SLURM_JOB_COMMENT", request.comment.as_ref());
        self.set_or_remove("SLURM_JOB_CONSTRAINTS", request.resources.constraint.as_ref().map(|it| &it.text));
        self.set_or_remove("SLURM_HET_JOB_ID", job.component.map(|part| part.leader));
        self.set_or_remove("SLURM_HET_JOB_OFFSET", job.component.map(|part| part.offset));
        for (name, stream) in [
            ("SLURM_JOB_STDIN", Stream::Input),
            ("SLURM_JOB_STDOUT", Stream::Output),
            ("SLURM_JOB_STDERR", Stream::Error),
        ] {
            self.set_or_remove(name, job.batch.map(|_| file_name(job, stream, None)));
        }
    }

    fn describe_exit(&mut self, job: &Job) {
        self.set(
            "SLURM_JOB_DERIVED_EC",
            job.run().map_or(Exit::SUCCESS, |run| run.derived_exit).wait_status(),
        );
        let stopped = job.run().and_then(|run| run.stopped_exit);
        let exit = job.ending().map_or(Exit::SUCCESS, |ending| stopped.unwrap_or(ending.exit));
        self.set("SLURM_JOB_EXIT_CODE", exit.wait_status());
        self.set(
            "SLURM_JOB_EXIT_CODE2",
            format_args!("{}:{}", exit.wait_status() >> 8, exit.wait_status() & 0xff),
        );
        job.ending().iter().for_each(|ending| self.set("SLURM_JOB_END_TIME", ending.at.seconds()));
    }
}
