//! Checks what a job asks of nodes' data and of the fabric, and times its wait for few switches.

use std::sync::Arc;

use drover_model::limits::{MAX_TEXT_BYTES, check_size};
use drover_model::{ExtraRule, FabricKind, Job, JobRequest, Refusal, Resources, Timestamp};

use crate::{Engine, Snapshot};

impl Snapshot {
    pub(crate) fn check_wishes(&self, resources: &Resources) -> Result<(), Refusal> {
        let settings = &self.config().settings;
        if let Some(extra) = &resources.extra {
            check_size("extra text", extra.len(), MAX_TEXT_BYTES)?;
            settings
                .extra_constraints
                .then(|| ExtraRule::parse(extra))
                .transpose()
                .map_err(Refusal::BadExtra)?;
        }
        let segment = resources.nearness.as_ref().and_then(|it| it.segment);
        let Some(size) = segment.filter(|_| settings.fabric.kind == Some(FabricKind::Blocks)) else {
            return Ok(());
        };
        let base = settings.fabric.sizes()[0];
        let divides = |count: &drover_model::NodeCount| {
            count.min.is_multiple_of(size) && count.max.is_multiple_of(size)
        };
        if (1..=base).contains(&size) && resources.nodes.as_ref().is_none_or(divides) {
            return Ok(());
        }
        Err(Refusal::BadSegment { most: base })
    }

    /// Holds a request to the longest wait for switches that the site allows.
    pub(crate) fn bound_switch_wait(&self, request: &mut JobRequest) {
        let most = self.config().settings.fabric.max_switch_wait;
        if let Some(nearness) = request.resources.nearness.as_mut().filter(|it| it.switches.is_some()) {
            nearness.switch_wait = Some(nearness.switch_wait.map_or(most, |wait| wait.min(most)));
        }
    }
}

impl Engine {
    /// The most leaf switches that the job will take now.
    pub(crate) fn most_switches(&self, job: &Job) -> Option<u32> {
        job.holds_out_until().filter(|&until| self.now < until)?;
        job.request
            .resources
            .nearness
            .as_ref()?
            .switches
            .filter(|_| self.settings().fabric.kind == Some(FabricKind::Tree))
    }

    /// Lets a waiting job take any nodes once it has held out long enough. Returns when that will be.
    pub(crate) fn review_switch_wait(&mut self, job: &Arc<Job>) -> Option<Timestamp> {
        let until = job.holds_out_until()?;
        let holds_out =
            |(rank, _)| self.state.queue.demand(rank).is_some_and(|it| it.most_switches.is_some());
        if until <= self.now && self.state.ranks(job).any(holds_out) {
            self.dequeue(job);
            self.enqueue(job);
        }
        Some(until).filter(|&until| until > self.now)
    }
}
