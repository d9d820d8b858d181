//! Nothing runs twice: a request makes one job or step, a step starts once on a node, and a job's attempts
//! do not overlap, unless the older is on a static node that has been out of touch.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Changes, JobId, NodeName, RequestKey, RunId, Step, StepId};

use super::{Checker, Fact, Host, Verdict, ensure};
use crate::store::Store;
use crate::trace::step_name;

#[derive(Default)]
pub struct Once {
    jobs_by_key: BTreeMap<RequestKey, JobId>,
    steps_by_key: BTreeMap<(RequestKey, RunId), StepId>,
    started: BTreeSet<(StepId, NodeName)>,
    /// Each with whether the leader may have lost track of it.
    running: BTreeMap<(StepId, Host), bool>,
    in_touch: BTreeSet<NodeName>,
}

impl Once {
    fn check_keys(&mut self, changes: &Changes) -> Verdict {
        // An immediate job that was refused leaves a record, and may be asked for again.
        for job in changes.jobs.values().filter(|job| !job.has_ended() || job.run().is_some()) {
            let first = *self.jobs_by_key.entry(job.key).or_insert(job.family());
            ensure!(first == job.family(), "one submission made jobs {first} and {}", job.family());
        }
        for step in changes.steps.values() {
            let Some(launcher) = &step.launcher else { continue };
            let first = *self.steps_by_key.entry((launcher.key, step.id.run)).or_insert(step.id);
            ensure!(
                first == step.id,
                "one request made steps {} and {}",
                step_name(first),
                step_name(step.id)
            );
        }
        Ok(())
    }

    fn check_start(&mut self, host: &Host, step: &Step) -> Verdict {
        let id = step.id;
        ensure!(
            self.started.insert((id, host.node.clone())),
            "{} started twice on {}",
            step_name(id),
            host.node
        );
        let is_adrift = !self.in_touch.contains(&host.node);
        for ((other, other_host), &other_is_adrift) in &self.running {
            if other.run.job != id.run.job || other.run == id.run {
                continue;
            }
            let (older_host, older_is_adrift) =
                if other.run < id.run { (other_host, other_is_adrift) } else { (host, is_adrift) };
            ensure!(
                older_host.launch.is_none() && older_is_adrift && host != other_host,
                "{} started on {host} while {} ran on {other_host}",
                step_name(id),
                step_name(*other)
            );
        }
        self.running.insert((id, host.clone()), is_adrift);
        Ok(())
    }
}

impl Checker for Once {
    fn name(&self) -> &'static str {
        "once"
    }

    fn observe(&mut self, fact: &Fact<'_>, _: &Store) -> Verdict {
        match *fact {
            Fact::Committed(changes) => self.check_keys(changes)?,
            Fact::Started { host, step, .. } => self.check_start(host, step)?,
            Fact::Ended { host, step, .. } => _ = self.running.remove(&(step, host.clone())),
            Fact::InTouch(node) => _ = self.in_touch.insert(node.clone()),
            Fact::OutOfTouch(node) => {
                self.in_touch.remove(node);
                let there = self.running.iter_mut().filter(|((_, host), _)| host.node == *node);
                there.for_each(|(_, is_adrift)| *is_adrift = true);
            }
            _ => {}
        }
        Ok(())
    }
}
