//! Counts and summaries of jobs, for the commands that show things at a glance.

use std::collections::BTreeMap;

use drover_model::{BootPhase, Job, JobState, NodeName, Phase, Power, Private, Sight};

use crate::Snapshot;

impl Snapshot {
    /// The jobs that have not ended, with each task of an array as one.
    pub fn job_counts(&self, sight: &Sight) -> Vec<(JobState, u64)> {
        if !sight.hides(Private::Jobs) {
            return self.task_counts.clone().into_iter().filter(|(_, count)| *count > 0).collect();
        }
        let mut counts = BTreeMap::new();
        for job in
            self.unfinished.iter().filter_map(|(_, id)| self.jobs.get(id)).filter(|job| sight.sees_job(job))
        {
            *counts.entry(job.state()).or_default() += u64::from(job.task_count());
        }
        counts.into_iter().collect()
    }

    /// The cloud nodes that a job has been given and still waits for, by the phase that they are in.
    pub(crate) fn booting(&self, job: &Job) -> Vec<(BootPhase, Vec<NodeName>)> {
        let Phase::Configuring(run) = &job.phase else { return Vec::new() };
        let mut phases = BTreeMap::<_, Vec<_>>::new();
        for node in run.shares.iter().filter_map(|share| self.node(&share.node)) {
            let phase = match &node.power {
                Power::Booting(instance) => instance.phase().0,
                Power::Off => BootPhase::Launching,
                Power::Static | Power::Up(_) | Power::Stopping(_) => continue,
            };
            phases.entry(phase).or_default().push(node.name.clone());
        }
        phases.into_iter().collect()
    }
}
