//! Accounting has a record for each size that a job has had.

use std::sync::Arc;

use drover_model::hostlist::natural_order;
use drover_model::{Ending, Estimate, Exit, HistoryRecord, Job, Outcome, Phase, Run};

/// A record for each size, oldest first, each with the steps that started in its time.
pub fn split(HistoryRecord { job, mut steps }: HistoryRecord) -> Vec<HistoryRecord> {
    let Some(last) = job.run().filter(|run| !run.resizes.is_empty()) else {
        return vec![HistoryRecord { job, steps }];
    };
    let mut run =
        Run { resizes: Vec::new(), suspended_since: None, suspended_for: Default::default(), ..last.clone() };
    let (mut records, mut later) = (Vec::new(), Job::clone(&job));
    for (index, resize) in last.resizes.iter().enumerate().rev() {
        (later.submitted, later.eligible) = (resize.at, Some(resize.at));
        let steps = steps.extract_if(.., |step| step.started >= resize.at).collect();
        records.push(HistoryRecord { job: Arc::new(later), steps });

        run.started = index.checked_sub(1).map_or(last.started, |before| last.resizes[before].at);
        run.shares.extend(resize.released.iter().cloned());
        run.shares.sort_by(|a, b| natural_order(a.node.as_str(), b.node.as_str()));
        let (nodes, tasks, cpus) = (run.shares.len() as u32, run.tasks(), run.cpus());
        let ending = Ending { outcome: Outcome::Resized, at: resize.at, exit: Exit::SUCCESS, requeue: None };
        later = Job {
            estimate: Estimate { nodes, tasks, cpus, ..job.estimate },
            phase: Phase::Ended(Some(Box::new(run.clone())), Box::new(ending)),
            ..Job::clone(&job)
        };
    }
    records.push(HistoryRecord { job: Arc::new(later), steps });
    records.reverse();
    records
}
