//! Ports for steps. A step takes its job's first; any more join the job's until the job ends.

use drover_model::{IndexSet, Job, JobId, Refusal, StepRequest, StepShare};

use crate::{Engine, Snapshot};

pub(crate) fn port_count(request: &StepRequest, shares: &[StepShare]) -> u32 {
    request.resources.port_count(shares.iter().map(|share| share.ranks.len()).max().unwrap_or(0))
}

impl Snapshot {
    pub(crate) fn check_port_count(&self, count: u32) -> Result<(), Refusal> {
        let limit = self.config().settings.ports.len();
        if count > limit { Err(Refusal::TooManyPorts { limit }) } else { Ok(()) }
    }

    /// Whether each job could give a new step so many ports, all at once.
    pub(crate) fn check_step_ports<'a>(
        &self,
        wanted: impl Iterator<Item = (&'a Job, u32)>,
    ) -> Result<(), Refusal> {
        let mut totals = std::collections::BTreeMap::new();
        for (job, count) in wanted.filter(|(_, count)| *count > 0) {
            let (_, total) = totals.entry(job.id).or_insert((job, 0u32));
            *total = total.saturating_add(count);
        }
        self.check_port_count(totals.values().map(|(_, count)| *count).fold(0, u32::saturating_add))?;
        let missing =
            totals.values().map(|(job, count)| count.saturating_sub(self.spare_ports(job).len())).sum();
        if self.cluster.free_ports(missing).len() < missing { Err(Refusal::Busy) } else { Ok(()) }
    }

    /// The job's ports that none of its steps has.
    fn spare_ports(&self, job: &Job) -> IndexSet {
        let mut spare = job.run().map(|run| run.ports.clone()).unwrap_or_default();
        let launchers = self.steps_of(job.run_id()).filter_map(|step| step.launcher.as_ref());
        launchers.for_each(|launcher| spare.remove_all(&launcher.ports));
        spare
    }
}

impl Engine {
    /// `check_step_ports` must have passed.
    pub(crate) fn take_step_ports(&mut self, job: JobId, count: u32) -> IndexSet {
        let Some(held) = self.state.jobs.get(&job).filter(|_| count > 0) else { return IndexSet::default() };
        let mut ports = self.state.spare_ports(held).lowest(count);
        let more = self.state.cluster.free_ports(count - ports.len());
        self.edit_run(job, |run| run.ports.insert_all(&more));
        ports.insert_all(&more);
        ports
    }
}
