//! The commit thread. Nothing that the engine decides is seen by anyone before it is on disk.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::{Duration, Instant};

use drover_engine::{AgentOrder, Answer, CloudOrder, Snapshot};
use drover_model::{Changes, Digest, Invocation, Job, ProgramCall, Refusal, Step};
use drover_store::{Store, StoreError};
use drover_wire::{ToAgent, frame, lock};
use tokio::sync::{mpsc::UnboundedSender, oneshot};

use crate::agents::{AgentLink, Outgoing};
use crate::core::Input;
use crate::hub::Hub;

/// Scripts and environments kept at hand, since a launch usually follows its submission closely.
const CACHE_BYTES: usize = 8 << 20;

const SLOW_COMMIT: Duration = Duration::from_secs(1);
/// How long some nodes' reports of a step wait for the rest, so that a step's end takes one sync and not one for each.
const INTERIM_WAIT: Duration = Duration::from_millis(5);

pub struct Batch {
    pub changes: Changes,
    pub deliveries: Vec<Delivery>,
    pub snapshot: Snapshot,
}

impl Batch {
    /// The next batch, with all that can join it.
    fn gather(batches: &mpsc::Receiver<Self>) -> Option<Self> {
        let mut batch = batches.recv().ok()?;
        let due = Instant::now() + INTERIM_WAIT;
        let mut waits = is_interim(&batch.changes, &batch.deliveries);
        let patience =
            |waits| if waits { due.saturating_duration_since(Instant::now()) } else { Duration::ZERO };
        while let Ok(later) = batches.recv_timeout(patience(waits)) {
            waits &= is_interim(&later.changes, &later.deliveries);
            batch.changes.absorb(later.changes);
            batch.deliveries.extend(later.deliveries);
            batch.snapshot = later.snapshot;
        }
        Some(batch)
    }
}

/// Whether all that has happened is that some of a step's nodes have finished.
fn is_interim(changes: &Changes, deliveries: &[Delivery]) -> bool {
    let is_receipt = |delivery: &Delivery| matches!(delivery, Delivery::Agent(_, AgentOrder::Acknowledge(_)));
    !deliveries.is_empty()
        && deliveries.iter().all(is_receipt)
        && changes.jobs.is_empty()
        && !changes.steps.is_empty()
        && changes.steps.values().all(|step| step.ended.is_none())
}

pub enum Delivery {
    Reply(oneshot::Sender<Result<Answer, Refusal>>, Result<Answer, Refusal>),
    Welcome(AgentLink),
    Agent(AgentLink, AgentOrder),
    Relay(AgentLink, Box<ToAgent>),
    Cloud(CloudOrder),
    Program(ProgramCall),
}

/// When the commit in hand began.
#[derive(Default)]
pub struct Pace {
    began: Mutex<Option<Instant>>,
    ended: Condvar,
}

impl Pace {
    fn time<T>(&self, commit: impl FnOnce() -> T) -> T {
        *lock(&self.began) = Some(Instant::now());
        let result = commit();
        *lock(&self.began) = None;
        self.ended.notify_all();
        result
    }

    /// Stalls the engine along with a slow store. Otherwise it would blame nodes for ignoring orders that
    /// have not left.
    pub fn await_slow_commit(&self) {
        let is_slow = |began: &mut Option<Instant>| began.is_some_and(|began| began.elapsed() > SLOW_COMMIT);
        drop(self.ended.wait_while(lock(&self.began), is_slow));
    }
}

pub struct Committer<'a> {
    hub: &'a Hub,
    store: &'a mut Store,
    cloud: &'a UnboundedSender<CloudOrder>,
    cache: HashMap<Digest, Arc<[u8]>>,
    cached_bytes: usize,
}

impl<'a> Committer<'a> {
    pub fn new(hub: &'a Hub, store: &'a mut Store, cloud: &'a UnboundedSender<CloudOrder>) -> Self {
        Self { hub, store, cloud, cache: HashMap::new(), cached_bytes: 0 }
    }

    /// Returns when a commit fails. The replies that were waiting are dropped, which refuses them.
    pub fn run(mut self, batches: mpsc::Receiver<Batch>, pace: &Pace) {
        while let Some(batch) = Batch::gather(&batches) {
            if !batch.changes.is_empty() {
                let began = Instant::now();
                let outcome = pace.time(|| self.store.commit(&batch.changes));
                self.hub.meter.metrics.committed(began.elapsed(), outcome.is_ok());
                if let Err(error) = outcome {
                    return self.fail(error);
                }
            }
            self.release(batch);
        }
    }

    fn fail(&mut self, error: StoreError) {
        let cause = format!("cannot write {}: {error}", self.hub.database);
        tracing::error!(error = cause, "refusing changes until the state can be written");
        let refusal = match error {
            StoreError::InDoubt(_) => Refusal::InDoubt(cause),
            // An earlier try may have been committed. The next leader knows.
            StoreError::Deposed => {
                self.hub.lead.lose();
                Refusal::InDoubt(cause)
            }
            // A commit whose sync failed is still in SQLite's log, where a crash would revive it
            // after it had been refused. The next write takes its place, synced or not.
            StoreError::Database(_) => {
                let _ = self.store.probe();
                Refusal::StoreFailed(cause)
            }
            _ => Refusal::StoreFailed(cause),
        };
        self.hub.store_fault.send_replace(Some(refusal));
        self.hub.send(Input::CommitFailed);
    }

    fn release(&mut self, Batch { changes, deliveries, snapshot }: Batch) {
        if let Some(setup) = &changes.setup {
            self.hub.api.send_replace(setup.config.settings.api.clone());
        }
        // Kept until the deliveries are out, since logging and freeing are work that nobody waits for.
        let previous = self.hub.snapshots.send_replace(Arc::new(snapshot));
        for (digest, bytes) in &changes.blobs {
            match bytes {
                Some(bytes) => self.remember(*digest, bytes.clone()),
                None => self.cached_bytes -= self.cache.remove(digest).map_or(0, |bytes| bytes.len()),
            }
        }
        for delivery in deliveries {
            match delivery {
                // A client that has gone will ask again under the same key, if it cares.
                Delivery::Reply(client, answer) => _ = client.send(answer),
                Delivery::Welcome(link) => link.send(Outgoing::Welcome),
                Delivery::Agent(link, order) => self.order(&link, order),
                Delivery::Relay(link, message) => link.send(Outgoing::Plain(*message)),
                Delivery::Cloud(order) => _ = self.cloud.send(order),
                Delivery::Program(call) => self.hub.programs.enqueue(call),
            }
        }
        self.hub.notices.hear(&changes);
        let jobs = changes.jobs.values().flat_map(|job| [job.id, job.family()]);
        self.hub.announce(jobs.chain(changes.steps.keys().map(|step| step.run.job)));
        crate::events::log(&previous, &changes);
        self.hub.meter.metrics.count(&previous, &self.hub.snapshot(), &changes);
    }

    fn order(&mut self, link: &AgentLink, order: AgentOrder) {
        let message = match order {
            AgentOrder::Launch { job, step } => return self.launch(link, job, step),
            AgentOrder::Signal { step, signal, reach } => ToAgent::Signal { step, signal, reach },
            AgentOrder::Stop { step, cause, grace } => ToAgent::Stop { step, cause, grace },
            AgentOrder::Acknowledge(step) => ToAgent::Acknowledge(step),
            AgentOrder::Reboot { issued, program } => ToAgent::Reboot { issued, program },
            AgentOrder::Dismiss(reason) => ToAgent::Dismiss { reason },
        };
        link.send(Outgoing::Plain(message));
    }

    fn launch(&mut self, link: &AgentLink, job: Arc<Job>, step: Arc<Step>) {
        let payload = match (&step.launcher, job.batch) {
            _ if step.duty.is_some() => Some((None, frame::to_bytes(&Invocation::default()).into())),
            (Some(launcher), _) => self.blob(launcher.invocation).map(|invocation| (None, invocation)),
            (None, Some(batch)) => self.blob(batch.script).map(Some).zip(self.blob(batch.invocation)),
            (None, None) => None,
        };
        let user_entry = job.owner.entry.map_or(Some(None), |digest| self.blob(digest).map(Some));
        match payload.zip(user_entry) {
            Some(((script, invocation), user_entry)) => {
                link.send(Outgoing::Launch { job, step, script, invocation, user_entry })
            }
            // When the agent registers again, the launch is repeated if its step is still wanted.
            None => link.hang_up(),
        }
    }

    fn blob(&mut self, digest: Digest) -> Option<Arc<[u8]>> {
        if let Some(bytes) = self.cache.get(&digest) {
            return Some(bytes.clone());
        }
        let stored = self
            .store
            .blob(digest)
            .inspect_err(|error| tracing::error!(%error, "cannot read a job's payload"));
        let bytes: Arc<[u8]> = stored.ok()??.into();
        self.remember(digest, bytes.clone());
        Some(bytes)
    }

    fn remember(&mut self, digest: Digest, bytes: Arc<[u8]>) {
        if self.cached_bytes > CACHE_BYTES {
            (self.cache, self.cached_bytes) = Default::default();
        }
        self.cached_bytes += bytes.len();
        self.cached_bytes -= self.cache.insert(digest, bytes).map_or(0, |replaced| replaced.len());
    }
}

#[cfg(test)]
mod tests {
    use drover_fixtures::{running, step};
    use drover_model::{Outcome, StepEnding, StepNumber};

    use super::*;

    #[test]
    fn only_a_report_that_ends_nothing_may_wait() {
        let job = running(1, &["n1", "n2"]);
        let live = step(&job, StepNumber::Numbered(0));
        let ended = Some(StepEnding { outcome: Outcome::Completed, at: live.started });
        let with = |step: Step| Changes { steps: [(step.id, Arc::new(step))].into(), ..Changes::default() };
        let order = |order| Delivery::Agent(AgentLink::open().0, order);
        let receipt = || order(AgentOrder::Acknowledge(live.id));
        let mut changes = with(live.clone());

        assert!(is_interim(&changes, &[receipt(), receipt()]));
        assert!(!is_interim(&with(Step { ended, ..live.clone() }), &[receipt()]));
        assert!(!is_interim(&Changes::default(), &[receipt()]));
        assert!(!is_interim(&changes, &[]));
        let stop = AgentOrder::Stop { step: live.id, cause: Outcome::Failed, grace: Duration::ZERO };
        assert!(!is_interim(&changes, &[receipt(), order(stop)]));
        let reply = Delivery::Reply(oneshot::channel().0, Err(Refusal::Busy));
        assert!(!is_interim(&changes, &[receipt(), reply]));
        changes.jobs.insert(job.run_id(), Arc::new(job));
        assert!(!is_interim(&changes, &[receipt()]));
    }
}
