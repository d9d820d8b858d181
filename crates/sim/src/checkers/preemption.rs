//! A job gives way only to one that outranks it and needs its nodes, and on the terms that the site has set.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::accounting::PreemptMode;
use drover_model::{ClusterConfig, Job, Outcome, PreemptBy, Preempted, Run, RunId, Timestamp};

use super::{Checker, Fact, Verdict, ensure};
use crate::store::Store;

#[derive(Default)]
pub struct Preemption {
    judged: BTreeSet<(RunId, Timestamp)>,
    /// How long each run's finished suspensions had lasted, as of the commit before.
    suspended_for: BTreeMap<RunId, Duration>,
}

/// The victim's mode and grace time, if `by` may preempt it at all.
fn terms(
    victim: &Job,
    run: &Run,
    by: &Job,
    config: &ClusterConfig,
    store: &Store,
) -> Option<(PreemptMode, Duration)> {
    let general = config.settings.preemption;
    match general.by? {
        PreemptBy::Partition => {
            let own = config.partition(&run.partition)?;
            let mut theirs = by.request.partitions.iter().filter_map(|name| config.partition(name));
            theirs
                .any(|it| it.priority_tier > own.priority_tier)
                .then_some((general.mode, own.preemption.grace_time))
        }
        PreemptBy::Qos => {
            let own = store.qos_of(victim)?;
            let is_named = store.qos_of(by)?.preempts.contains(&own.name);
            is_named.then_some((own.preempt_mode.unwrap_or(general.mode), own.grace_time))
        }
    }
}

fn check(
    victim: &Job,
    run: &Run,
    mark: &Preempted,
    was_stopped: bool,
    config: &ClusterConfig,
    store: &Store,
) -> Verdict {
    let (id, by) = (victim.id, store.job(mark.by).ok_or("a job gives way to one that is not stored")?);
    let (mode, grace) = terms(victim, run, by, config, store)
        .ok_or_else(|| format!("job {} may not preempt job {id}", by.id))?;
    ensure!(mark.mode == mode, "job {id} is preempted with {:?}, not {mode:?}", mark.mode);
    if mode != PreemptMode::Suspend {
        let exempt = config.settings.preemption.exempt_time;
        ensure!(mark.at.since(run.started) >= exempt, "job {id} is preempted within its exempt time");
        // A job that is suspended is ended at once.
        let is_given = |grace| mark.grace_ends == Some(mark.at + grace);
        ensure!(
            is_given(grace) || (was_stopped && is_given(Duration::ZERO)),
            "job {id} is not given its grace of {grace:?}"
        );
    }
    // A heterogeneous job gives way whole, and has its room in several records.
    if let Some(lien) = by.lien.as_ref().filter(|_| victim.component.is_none() && by.component.is_none()) {
        let is_needed = lien.shares.iter().any(|share| run.node_names().contains(&&share.node));
        ensure!(is_needed, "job {id} is preempted for job {}, which needs none of its nodes", by.id);
    }
    Ok(())
}

impl Checker for Preemption {
    fn name(&self) -> &'static str {
        "preemption"
    }

    fn observe(&mut self, fact: &Fact<'_>, store: &Store) -> Verdict {
        let (Fact::Committed(changes), Some(setup)) = (fact, &store.setup) else { return Ok(()) };
        for (job, run) in changes.jobs.values().filter_map(|job| Some((job, job.run()?))) {
            let before = self.suspended_for.insert(job.run_id(), run.suspended_for).unwrap_or_default();
            let was_stopped = run.suspended_since.is_some() || run.suspended_for > before;
            let Some(mark) = &run.preempted else {
                let is_preempted =
                    job.ending().is_some_and(|it| matches!(it.outcome, Outcome::Preempted { .. }));
                ensure!(!is_preempted, "job {} ends as preempted, but was never chosen", job.id);
                continue;
            };
            if self.judged.insert((job.run_id(), mark.at)) && changes.setup.is_none() {
                check(job, run, mark, was_stopped, &setup.config, store)?;
            }
        }
        Ok(())
    }
}
