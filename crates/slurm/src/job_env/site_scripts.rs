//! The variables that describe a job to the site's prolog and epilog.

use drover_model::{Duty, Exit, Job, NodeName, Run};

use super::{Environment, Stream, file_name};
use crate::display;

/// As `wait` would give it.
fn status(exit: Exit) -> u32 {
    match exit {
        Exit::Code(code) => u32::from(code) << 8,
        Exit::Signal(signal) => signal.into(),
    }
}

impl Environment {
    pub fn describe_duty(&mut self, duty: Duty, cluster: &str, job: &Job, run: &Run, node: &NodeName) {
        let request = &job.request;
        self.describe_job(cluster, job, run);
        self.set("SLURMD_NODENAME", node);
        self.set("SLURM_UID", job.owner.uid);
        self.set("SLURM_JOB_GROUP", &job.owner.group);
        self.set("SLURM_JOB_RESTART_COUNT", job.attempt);
        self.set("SLURM_JOB_OVERSUBSCRIBE", display::sharing(job));
        self.set("SLURM_JOB_WORK_DIR", &request.work_dir);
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
        if duty == Duty::Prolog {
            return self.set("SLURM_SCRIPT_CONTEXT", "prolog_slurmd");
        }
        self.set("SLURM_SCRIPT_CONTEXT", "epilog_slurmd");
        self.set("SLURM_JOB_DERIVED_EC", status(run.derived_exit));
        let exit = job.ending().map_or(Exit::SUCCESS, |ending| run.stopped_exit.unwrap_or(ending.exit));
        self.set("SLURM_JOB_EXIT_CODE", status(exit));
        self.set("SLURM_JOB_EXIT_CODE2", format_args!("{}:{}", status(exit) >> 8, status(exit) & 0xff));
        job.ending().iter().for_each(|ending| self.set("SLURM_JOB_END_TIME", ending.at.seconds()));
    }
}
