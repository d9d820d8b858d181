//! Requests whose answer waits for something to happen to a job.

use std::sync::Arc;
use std::task::Poll;

use drover_model::{Exit, Job, JobId, Phase, Recalled, Refusal, Step, StepId};

use crate::hub::{Hub, JobWatch};

pub async fn any_change(watches: &mut [JobWatch<'_>]) {
    let mut changes: Vec<_> = watches.iter_mut().map(|watch| Box::pin(watch.changed())).collect();
    std::future::poll_fn(|context| {
        let any = changes.iter_mut().any(|change| change.as_mut().poll(context).is_ready());
        if any { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}

pub async fn start(hub: &Arc<Hub>, id: JobId) -> Result<Arc<Job>, Refusal> {
    let mut watch = hub.watch_job(id);
    loop {
        let snapshot = hub.snapshot();
        let Some(job) = snapshot.job(id) else { break };
        let is_placed = !matches!(job.phase, Phase::Pending | Phase::Configuring(_));
        if is_placed && !snapshot.group(job).any(|part| snapshot.is_being_prepared(part)) {
            return Ok(job.clone());
        }
        drop(snapshot);
        watch.changed().await;
    }
    match hub.read(move |reader| reader.recall(id)).await? {
        Some(Recalled::Job(job)) => Ok(job),
        _ => Err(Refusal::UnknownJob),
    }
}

pub async fn end(hub: &Arc<Hub>, id: JobId) -> Result<Exit, Refusal> {
    let mut watch = hub.watch_job(id);
    while let Some(verdict) = Some(hub.snapshot()).filter(|now| now.knows(id)).map(|now| now.finished(id)) {
        match verdict {
            Some(exit) => return Ok(exit),
            None => watch.changed().await,
        }
    }
    let verdict = hub.read(move |reader| reader.recall(id)).await?.and_then(|recalled| match recalled {
        Recalled::Job(job) => job.verdict(),
        Recalled::Array(results) => Some(results.worst),
    });
    verdict.ok_or(Refusal::UnknownJob)
}

pub async fn step(hub: &Arc<Hub>, id: StepId) -> Result<Arc<Step>, Refusal> {
    let mut watch = hub.watch_job(id.run.job);
    while hub.snapshot().has_live_step(id) {
        watch.changed().await;
    }
    hub.read(move |reader| reader.step(id)).await?.ok_or(Refusal::UnknownStep)
}
