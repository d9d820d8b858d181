//! Nothing acknowledged is lost: a submission, a step, a cancellation, a hold or a node's report.

use std::collections::{BTreeMap, BTreeSet};

use drover_engine::{Answer, BatchBlobs, Command};
use drover_model::{
    Changes, Exit, IndexSet, Job, JobAction, JobId, JobRef, Outcome, Phase, RunId, StepNumber, Submission,
};

use super::{Checker, Fact, Scene, Verdict, ensure};
use crate::store::Store;
use crate::trace::step_name;

#[derive(Default)]
pub struct Acknowledged {
    submissions: BTreeMap<JobId, (Submission, Option<BatchBlobs>)>,
    /// Each with its family.
    cancelled: Vec<(JobId, JobRef)>,
    held: Vec<(JobId, JobRef)>,
    /// Attempts that were waiting when their hold was acknowledged.
    held_waiting: BTreeSet<RunId>,
    /// Families that someone has asked to requeue or release. That may undo an order at any later time.
    requeued: BTreeSet<JobId>,
    released: BTreeSet<JobId>,
    script_exits: BTreeMap<RunId, Exit>,
    ended: BTreeSet<RunId>,
}

fn family(named: &JobRef, store: &Store) -> JobId {
    store.job(named.id()).map_or(named.id(), |job| job.family())
}

/// The store has each task or component of the submission once, and the script of any that is yet to end.
fn check_submission(
    id: JobId,
    submission: &Submission,
    batch: Option<&BatchBlobs>,
    store: &Store,
) -> Verdict {
    let records: Vec<_> =
        store.latest().filter(|job| job.family() == id && job.key == submission.key).collect();
    let mut parts: Vec<u32> = Vec::new();
    for job in &records {
        match &job.array {
            Some(array) => parts.extend(array.indexes().iter()),
            None => parts.push(job.component.map_or(0, |part| part.offset)),
        }
    }
    parts.sort_unstable();
    let components = || IndexSet::from_iter(0..=submission.components.len() as u32);
    let wanted = submission.array.as_ref().map_or_else(components, |array| array.indexes.clone());
    ensure!(
        wanted.iter().eq(parts.iter().copied()),
        "job {id} has parts {parts:?} in the store, not {wanted}"
    );
    for job in records.iter().filter(|job| !job.has_ended()) {
        let script = job.batch.and_then(|payload| store.blobs.get(&payload.script));
        ensure!(script == batch.map(|batch| &batch.script.bytes), "job {} has lost its script", job.id);
    }
    Ok(())
}

impl Acknowledged {
    fn check_orders(&self, job: &std::sync::Arc<Job>) -> Verdict {
        let (id, family) = (job.id, job.family());
        let names_it = |(of, named): &(JobId, JobRef)| *of == family && named.select(job).is_some();
        if self.requeued.contains(&family) {
            return Ok(());
        }
        if self.cancelled.iter().any(names_it) {
            ensure!(
                job.ending().is_some_and(|end| end.requeue.is_none()),
                "job {id} lives on after its cancellation"
            );
        }
        if self.held.iter().any(names_it) && !self.released.contains(&family) {
            ensure!(job.hold.is_some() || job.ending().is_some(), "job {id} has lost its hold");
            ensure!(
                job.run().is_none() || !self.held_waiting.contains(&job.run_id()),
                "job {id} started while held"
            );
        }
        Ok(())
    }

    fn check_commit(&mut self, changes: &Changes, store: &Store) -> Verdict {
        for (run, job) in &changes.jobs {
            let id = job.id;
            if job.has_ended() {
                self.ended.insert(*run);
            }
            ensure!(
                job.has_ended() || !self.ended.contains(run),
                "attempt {} of job {id} ended, and is back",
                run.attempt
            );
            if let Phase::Ended(_, ending) = &job.phase
                && matches!(ending.outcome, Outcome::Completed | Outcome::Failed)
                && job.batch.is_some()
                // A script that is cancelled while it waits for a prolog fails without having run.
                && (ending.outcome == Outcome::Completed || self.script_exits.contains_key(run))
                && job.component.is_none_or(|part| part.offset == 0)
            {
                let exit = self.script_exits.get(run);
                ensure!(
                    exit == Some(&ending.exit),
                    "job {id} has exit {:?}, but its script had {exit:?}",
                    ending.exit
                );
            }
            if store.job(id).is_some_and(|latest| latest.attempt == run.attempt) {
                self.check_orders(job)?;
            }
        }
        if changes.blobs.values().any(Option::is_none) { self.check_submissions(store) } else { Ok(()) }
    }

    fn check_submissions(&self, store: &Store) -> Verdict {
        let mut submissions = self.submissions.iter();
        submissions.try_for_each(|(id, (submission, batch))| {
            check_submission(*id, submission, batch.as_ref(), store)
        })
    }

    fn check_answer(&mut self, command: &Command, answer: &Answer, store: &Store) -> Verdict {
        match (command, answer) {
            (Command::Submit { submission, batch, .. }, Answer::Accepted(accepted)) => {
                self.submissions.insert(accepted.job, (Submission::clone(submission), batch.clone()));
                check_submission(accepted.job, submission, batch.as_ref(), store)?;
            }
            (_, Answer::Steps(steps)) => {
                for step in steps {
                    ensure!(
                        store.steps.contains_key(&step.id),
                        "step {} is not in the store",
                        step_name(step.id)
                    );
                }
            }
            (Command::Act { filter, action, .. }, Answer::Failures(failures)) if failures.is_empty() => {
                for named in &filter.jobs {
                    let records = || store.latest().filter(|job| named.select(job).is_some());
                    match action {
                        JobAction::Cancel => self.cancelled.push((family(named, store), named.clone())),
                        JobAction::Hold { .. } => {
                            self.held.push((family(named, store), named.clone()));
                            self.held_waiting
                                .extend(records().filter(|job| job.is_pending()).map(|job| job.run_id()));
                        }
                        _ => continue,
                    }
                    records().try_for_each(|job| self.check_orders(job))?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Checker for Acknowledged {
    fn name(&self) -> &'static str {
        "acknowledged"
    }

    fn observe(&mut self, fact: &Fact<'_>, store: &Store) -> Verdict {
        match fact {
            Fact::Committed(changes) => self.check_commit(changes, store)?,
            Fact::Answered(_, command, Ok(answer)) => self.check_answer(command, answer, store)?,
            Fact::Asked(_, Command::Act { filter, action, .. }) => {
                let families = filter.jobs.iter().map(|named| family(named, store));
                match action {
                    JobAction::Requeue { .. } => self.requeued.extend(families),
                    JobAction::Release => self.released.extend(families),
                    _ => {}
                }
            }
            Fact::Ended { step, exit: Some(exit), .. } if step.number == StepNumber::Batch => {
                self.script_exits.insert(step.run, *exit);
            }
            Fact::Forgotten { host, step } => {
                let mut shares = store.steps.get(step).into_iter().flat_map(|step| &step.shares);
                ensure!(
                    shares.any(|share| share.node == host.node && share.done),
                    "{host} was told to forget how {} ended before the store knew",
                    step_name(*step)
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn at_rest(&self, scene: &Scene<'_>) -> Verdict {
        self.check_submissions(scene.store)
    }
}
