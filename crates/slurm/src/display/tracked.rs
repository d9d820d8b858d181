//! A job's or a node's trackable resources, with those that the site has added to the usual ones.

use std::fmt;

use drover_model::{Job, MiB, NodeView, TresCounts};

use super::{Tres, comma_list, memory};

#[derive(Default)]
pub struct TrackedTres {
    usual: Tres,
    more: Vec<(drover_model::Tres, u64)>,
}

impl From<Tres> for TrackedTres {
    fn from(usual: Tres) -> Self {
        Self { usual, more: Vec::new() }
    }
}

impl TrackedTres {
    fn new(tracked: &[drover_model::Tres], usual: Tres, counts: impl FnOnce() -> TresCounts) -> Self {
        let counts = if tracked.is_empty() { TresCounts::default() } else { counts() };
        let more = counts.0.iter().filter(|(tres, _)| tracked.contains(tres));
        Self { usual, more: more.map(|(tres, count)| (tres.clone(), *count)).collect() }
    }

    pub fn requested(job: &Job) -> Self {
        Self::new(&job.request.more_tres, Tres::requested(job), || {
            job.estimate.counts(&job.request.resources)
        })
    }

    /// Empty unless it has run.
    pub fn allocated(job: &Job) -> Self {
        let usual = job.run().map(Tres::allocated).unwrap_or_default();
        Self::new(&job.request.more_tres, usual, || job.allocated_tres().unwrap_or_default())
    }

    /// What it holds, or else what it asks for.
    pub fn current(job: &Job) -> Self {
        if job.run().is_some() { Self::allocated(job) } else { Self::requested(job) }
    }

    pub fn offered(view: &NodeView, tracked: &[drover_model::Tres]) -> Self {
        Self::new(tracked, Tres::offered(view), || TresCounts::offered([&*view.node], &[]))
    }

    pub fn billed(self, billing: u64) -> Self {
        Self { usual: Tres { billing, ..self.usual }, ..self }
    }

    pub fn in_use(view: &NodeView, tracked: &[drover_model::Tres]) -> Self {
        Self::new(tracked, Tres::in_use(view), || {
            let mut counts = TresCounts::default();
            view.used_gres.iter().for_each(|grant| counts.add_gres(&grant.gres));
            counts
        })
    }

    /// In `sacct`'s order, with memory as `print_memory` writes it.
    pub fn alphabetical(&self, print_memory: impl Fn(MiB) -> String) -> String {
        let mut entries = self.entries(print_memory);
        entries.sort();
        comma_list(entries)
    }

    fn entries(&self, print_memory: impl Fn(MiB) -> String) -> Vec<String> {
        let more = self.more.iter().map(|(tres, count)| format!("{tres}={count}"));
        self.usual.entries(print_memory).into_iter().chain(more).collect()
    }

    /// Those that are not zero, with memory in MiB.
    pub fn counts(&self) -> TresCounts {
        use drover_model::Tres::{Billing, Cpu, Gres, Memory, Node};
        let Tres { cpus, memory, nodes, billing, gpus } = self.usual;
        let gpu = Gres { name: drover_model::GPU.into(), kind: None };
        let usual = [(Cpu, cpus), (Memory, memory.0), (Node, nodes), (Billing, billing), (gpu, gpus)];
        TresCounts(
            usual.into_iter().chain(self.more.iter().cloned()).filter(|(_, count)| *count > 0).collect(),
        )
    }
}

impl fmt::Display for TrackedTres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&comma_list(self.entries(memory)))
    }
}

#[cfg(test)]
mod tests {
    use drover_model::{Estimate, License};

    use super::*;
    use crate::fixtures::{gpus, pending, with_request};

    #[test]
    fn only_the_resources_that_the_site_tracks_are_added() {
        let job = with_request(pending(1), |request| {
            request.resources.gres_per_node = vec![gpus(2)];
            request.resources.licenses =
                ["matlab", "ansys"].map(|name| License { name: name.into(), count: 1 }).into();
            request.more_tres = ["license/matlab", "gres/gpu:a100"].map(|name| name.parse().unwrap()).into();
        });
        let tres = TrackedTres::requested(&Job { estimate: Estimate { gpus: 2, ..job.estimate }, ..job });
        assert_eq!(
            tres.to_string(),
            "cpu=1,mem=500M,node=1,billing=1,gres/gpu=2,gres/gpu:a100=2,license/matlab=1"
        );
        assert_eq!(
            tres.alphabetical(memory),
            "billing=1,cpu=1,gres/gpu:a100=2,gres/gpu=2,license/matlab=1,mem=500M,node=1"
        );
    }
}
