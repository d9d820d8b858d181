//! Reads. They use a snapshot or a read connection, so they neither wait for the engine nor slow it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_engine::Caller;
use drover_model::{
    BatchPayload, ClusterView, Digest, HistoryQuery, HistoryRecord, Invocation, JobRef, Private, QueueQuery,
    Refusal, Sight,
};
use drover_wire::{Reply, frame, now};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use crate::hub::{Hub, blocking};
use crate::privacy;
use crate::serve::Writer;

const ITEMS_PER_FRAME: usize = 256;
/// A client that reads nothing for this long is dropped, since its answer holds a thread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
/// Well within the time that a client waits for a frame.
const PULSE_INTERVAL: Duration = Duration::from_secs(5);

/// Takes a list item by item on a worker thread, and passes it on in frames.
pub struct Lister<T> {
    reply: fn(Vec<T>) -> Reply,
    items: Vec<T>,
    frames: mpsc::Sender<Vec<u8>>,
    pulsed: Instant,
}

impl<T: Clone> Lister<T> {
    pub fn new(reply: fn(Vec<T>) -> Reply) -> (Self, mpsc::Receiver<Vec<u8>>) {
        let (frames, receiver) = mpsc::channel(4);
        (Self { reply, items: Vec::new(), frames, pulsed: Instant::now() }, receiver)
    }

    /// Breaks once the client has gone.
    pub fn push(&mut self, item: T) -> ControlFlow<()> {
        self.items.push(item);
        if self.items.len() < ITEMS_PER_FRAME { ControlFlow::Continue(()) } else { self.flush() }
    }

    /// Now and then sends what it has, if only nothing, so that the client of a long task waits on.
    pub fn pulse(&mut self) -> ControlFlow<()> {
        if self.pulsed.elapsed() < PULSE_INTERVAL {
            return ControlFlow::Continue(());
        }
        self.pulsed = Instant::now();
        self.flush()
    }

    pub fn push_all(mut self, items: Vec<T>) {
        if items.into_iter().try_for_each(|item| self.push(item)).is_continue() {
            let _ = self.flush();
        }
    }

    pub fn flush(&mut self) -> ControlFlow<()> {
        let items = std::mem::take(&mut self.items);
        self.send(&items)
    }

    fn send(&self, items: &[T]) -> ControlFlow<()> {
        let mut bytes = Vec::new();
        if frame::encode(&mut bytes, &(self.reply)(items.to_vec())).is_err() && items.len() > 1 {
            return items.chunks(items.len().div_ceil(2)).try_for_each(|half| self.send(half));
        }
        if self.frames.blocking_send(bytes).is_ok() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }
}

/// Writes the frames that `produce` lists, as they come.
pub async fn stream(
    produce: impl Future<Output = Result<(), Refusal>>,
    mut frames: mpsc::Receiver<Vec<u8>>,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    let write = async move {
        while let Some(bytes) = frames.recv().await {
            if !matches!(tokio::time::timeout(WRITE_TIMEOUT, writer.write_all(&bytes)).await, Ok(Ok(()))) {
                // Nothing may follow half a frame, least of all word that the list is whole.
                let _ = writer.shutdown().await;
                return;
            }
        }
    };
    tokio::join!(produce, write).0.map(|()| Reply::Done)
}

pub async fn queue(
    hub: &Hub,
    (caller, sight): (Caller, Sight),
    query: QueueQuery,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    let (snapshot, (lister, frames)) = (hub.snapshot(), Lister::new(Reply::Jobs));
    stream(
        blocking(move || {
            privacy::queue(&snapshot, (caller, &sight), &query, now()).map(|jobs| lister.push_all(jobs))
        }),
        frames,
        writer,
    )
    .await
}

/// Where jobs or nodes are private, so are other users' triggers, which name them.
pub async fn triggers(
    hub: &Hub,
    (caller, sight): (Caller, Sight),
    filter: drover_model::TriggerFilter,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    let (snapshot, (lister, frames)) = (hub.snapshot(), Lister::new(Reply::Triggers));
    let produce = blocking(move || {
        let sees_all = !sight.hides(Private::Jobs) && !sight.hides(Private::Nodes);
        let seen = snapshot.triggers(filter).filter(|trigger| sees_all || trigger.owner.uid == caller.uid);
        lister.push_all(seen.cloned().collect());
        Ok(())
    });
    stream(produce, frames, writer).await
}

pub async fn nodes(hub: &Hub, sight: Sight, writer: &mut Writer) -> Result<Reply, Refusal> {
    let (snapshot, (lister, frames)) = (hub.snapshot(), Lister::new(Reply::Nodes));
    let loads = crate::hub::lock(&hub.loads).clone();
    let produce = blocking(move || {
        let mut nodes = snapshot.nodes();
        for view in &mut nodes {
            view.load = loads.get(&view.node.name).copied();
            privacy::node(&sight, &snapshot, view);
        }
        lister.push_all(nodes);
        Ok(())
    });
    stream(produce, frames, writer).await
}

pub async fn gauges(
    hub: &Hub,
    sight: Sight,
    query: drover_model::GaugeQuery,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    let (snapshot, (lister, frames)) = (hub.snapshot(), Lister::new(Reply::Gauges));
    let produce = blocking(move || {
        let mut gauges = snapshot.gauges(&query, now());
        gauges.retain(|gauge| gauge.is_seen_by(&sight));
        lister.push_all(gauges);
        Ok(())
    });
    stream(produce, frames, writer).await
}

pub async fn shares(hub: &Hub, sight: Sight, writer: &mut Writer) -> Result<Reply, Refusal> {
    let (snapshot, (lister, frames)) = (hub.snapshot(), Lister::new(Reply::Shares));
    let produce = blocking(move || {
        let mut shares = snapshot.shares();
        shares.retain(|it| {
            sight.sees_usage(Some(&it.association.key.account), it.association.key.user.as_ref())
        });
        lister.push_all(shares);
        Ok(())
    });
    stream(produce, frames, writer).await
}

/// With a `viewer`, only those that they may use.
pub async fn reservations(
    hub: &Hub,
    viewer: Option<drover_model::Owner>,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    let (snapshot, (lister, frames)) = (hub.snapshot(), Lister::new(Reply::Reservations));
    let produce = blocking(move || {
        let mut all = snapshot.reservations(now());
        all.retain(|it| viewer.as_ref().is_none_or(|viewer| snapshot.may_use(viewer, it)));
        lister.push_all(all);
        Ok(())
    });
    stream(produce, frames, writer).await
}

pub async fn history(
    hub: &Arc<Hub>,
    sight: Sight,
    query: HistoryQuery,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    let (mut lister, frames) = Lister::new(Reply::History);
    let produce = hub.read(move |reader| {
        let list = |record: HistoryRecord| match sight.sees_job(&record.job) {
            true => lister.push(record),
            false => ControlFlow::Continue(()),
        };
        reader.history(&query, list).map(|()| _ = lister.flush())
    });
    stream(produce, frames, writer).await
}

pub fn cluster(hub: &Hub, sight: &Sight, barred_partitions: Vec<drover_model::PartitionName>) -> Reply {
    let snapshot = hub.snapshot();
    Reply::Cluster(Box::new(ClusterView {
        config: privacy::config(sight, snapshot.config().without_script_texts()),
        sight: sight.clone(),
        config_file: snapshot.setup().file.clone(),
        has_variables: !snapshot.setup().variables.is_empty(),
        controller_host: crate::setup::host_name(),
        controller_user: hub.user,
        controller_started: hub.started,
        controller_version: env!("CARGO_PKG_VERSION").into(),
        controller_clock: Some(drover_wire::now()),
        last_backfill: hub.meter.last_backfill(),
        next_job: snapshot.next_job(),
        barred_partitions,
        machines: snapshot.machines(),
        licenses_in_use: snapshot.licenses_in_use(),
    }))
}

/// The stored part of a batch job that `part` chooses, which only its owner and administrators may read.
async fn payload(
    hub: &Arc<Hub>,
    caller: Caller,
    job: &JobRef,
    part: fn(BatchPayload) -> Digest,
) -> Result<Vec<u8>, Refusal> {
    let job = hub.snapshot().records(job).first().map(|job| Arc::clone(job)).ok_or(Refusal::UnknownJob)?;
    if !caller.may_touch(&job) {
        return Err(Refusal::AccessDenied);
    }
    let digest = part(job.batch.ok_or(Refusal::NotBatch)?);
    hub.read(move |reader| reader.blob(digest)).await?.ok_or(Refusal::UnknownJob)
}

pub async fn script(hub: &Arc<Hub>, caller: Caller, job: &JobRef) -> Result<Reply, Refusal> {
    Ok(Reply::Script(payload(hub, caller, job, |batch| batch.script).await?.into()))
}

pub async fn environment(hub: &Arc<Hub>, caller: Caller, job: &JobRef) -> Result<Reply, Refusal> {
    let bytes = payload(hub, caller, job, |batch| batch.invocation).await?;
    let invocation: Invocation =
        frame::from_bytes(&bytes).map_err(|error| Refusal::StoreFailed(error.to_string()))?;
    Ok(Reply::Environment(invocation.environment))
}
