//! Once the faults stop, all work ends, except what waits on a dependency that can never be met.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{Condition, Job, JobId, Prerequisite, Target};

use super::{Checker, Scene, Verdict, ensure};
use crate::trace::step_name;

pub struct Progress;

fn is_part_of(job: &Job, target: Target) -> bool {
    match target {
        Target::Job(id) => job.id == id,
        Target::Array(id) => job.family() == id,
        Target::Task(id, index) => {
            job.array.as_ref().is_some_and(|it| it.id == id && it.indexes().contains(index))
        }
    }
}

/// Whether the job waits on a failed dependency, or on one of the jobs that are known to.
fn is_blocked(job: &Job, blocked: &[&Arc<Job>]) -> bool {
    let is_hopeless = |condition: &Condition| match condition.on {
        Prerequisite::Job { target, .. } => {
            condition.failed || blocked.iter().any(|other| is_part_of(other, target))
        }
        Prerequisite::Singleton => blocked.iter().any(|other| {
            (other.owner.uid, &other.request.name) == (job.owner.uid, &job.request.name)
                && other.family() < job.family()
        }),
    };
    let conditions = &job.dependencies.conditions;
    let by_itself = match job.dependencies.any {
        true => !conditions.is_empty() && conditions.iter().all(is_hopeless),
        false => conditions.iter().any(is_hopeless),
    };
    // The components of a heterogeneous job start together.
    by_itself || (job.component.is_some() && blocked.iter().any(|other| other.family() == job.family()))
}

impl Checker for Progress {
    fn name(&self) -> &'static str {
        "progress"
    }

    fn at_rest(&self, scene: &Scene<'_>) -> Verdict {
        let mut left: Vec<_> = scene.store.latest().filter(|job| !job.has_ended()).collect();
        let mut blocked = Vec::new();
        while let Some(at) = left.iter().position(|job| job.is_pending() && is_blocked(job, &blocked)) {
            blocked.push(left.remove(at));
        }
        let states = || {
            BTreeSet::from_iter(
                left.iter().map(|job| (job.id, job.state())).map(|(JobId(id), state)| (id, state)),
            )
        };
        ensure!(left.is_empty(), "these jobs never end: {:?}", states());
        if let Some(step) = scene.store.steps.values().find(|step| step.ended.is_none()) {
            return Err(format!("step {} never ends", step_name(step.id)));
        }
        if let Some((node, step)) = scene.known_steps.first() {
            return Err(format!("{node} is never rid of {}", step_name(*step)));
        }
        ensure!(scene.open_calls.is_empty(), "calls {:?} are never answered", scene.open_calls);
        ensure!(scene.is_tidy, "the administrator's orders have no effect");
        let mut nodes = scene.store.nodes.values();
        match nodes.find(|node| node.drain.is_some() || node.down.is_some() || node.retiring) {
            Some(node) => Err(format!("{} never returns to service", node.name)),
            None => Ok(()),
        }
    }
}
