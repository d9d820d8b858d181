//! Reads. They use a snapshot or a read connection, so they neither wait for the engine nor slow it.

use std::sync::Arc;

use drover_engine::Caller;
use drover_model::{
    BatchPayload, ClusterView, Digest, GaugeQuery, HistoryQuery, Invocation, JobRef, Owner, PartitionName,
    Private, QueueQuery, Refusal, Sight, TriggerFilter,
};
use drover_model::{JobView, Outliner};
use drover_wire::{Listed, Reply, frame, lock, now};

use crate::hub::Hub;
use crate::privacy;
use crate::reads::Length;
use crate::serve::Writer;

pub async fn queue(
    hub: &Arc<Hub>,
    (caller, sight): (Caller, Sight),
    query: QueueQuery,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    if query.in_outline {
        let outliner = Outliner::default();
        list_jobs(hub, (caller, sight), query, writer, outliner, Outliner::outline).await
    } else {
        list_jobs(hub, (caller, sight), query, writer, (), |(), view| view).await
    }
}

async fn list_jobs<S: Send + 'static, T: Listed + Send + 'static>(
    hub: &Arc<Hub>,
    (caller, sight): (Caller, Sight),
    query: QueueQuery,
    writer: &mut Writer,
    mut state: S,
    tell: fn(&mut S, JobView) -> T,
) -> Result<Reply, Refusal> {
    hub.list(Length::of(&query.filter), writer, move |snapshot, lister| {
        let jobs = privacy::queue(snapshot, (caller, &sight), &query)?;
        Ok(snapshot.with_views(jobs, &query, now(), |views| {
            lister.push_all(views.map(|view| tell(&mut state, privacy::job(snapshot, &sight, view))))
        }))
    })
    .await
}

/// Where jobs or nodes are private, so are other users' triggers, which name them.
pub async fn triggers(
    hub: &Arc<Hub>,
    (caller, sight): (Caller, Sight),
    filter: TriggerFilter,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    hub.list(Length::Medium, writer, move |snapshot, lister| {
        let sees_all = !sight.hides(Private::Jobs) && !sight.hides(Private::Nodes);
        let seen = snapshot.triggers(filter).filter(|trigger| sees_all || trigger.owner.uid == caller.uid);
        Ok(lister.push_all(seen.cloned()))
    })
    .await
}

pub async fn nodes(hub: &Arc<Hub>, sight: Sight, writer: &mut Writer) -> Result<Reply, Refusal> {
    let shared = hub.clone();
    hub.list(Length::Medium, writer, move |snapshot, lister| {
        Ok(lister.push_all(snapshot.nodes().into_iter().map(|mut view| {
            view.load = lock(&shared.loads).get(&view.node.name).copied();
            privacy::node(&sight, snapshot, &mut view);
            view
        })))
    })
    .await
}

pub async fn gauges(
    hub: &Arc<Hub>,
    sight: Sight,
    query: GaugeQuery,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    hub.list(Length::Medium, writer, move |snapshot, lister| {
        Ok(lister.push_all(snapshot.gauges(&query, now()).into_iter().filter(|it| it.is_seen_by(&sight))))
    })
    .await
}

pub async fn shares(hub: &Arc<Hub>, sight: Sight, writer: &mut Writer) -> Result<Reply, Refusal> {
    hub.list(Length::Medium, writer, move |snapshot, lister| {
        let mut shares = snapshot.shares();
        shares.retain(|it| {
            sight.sees_usage(Some(&it.association.key.account), it.association.key.user.as_ref())
        });
        Ok(lister.push_all(shares))
    })
    .await
}

/// With a `viewer`, only those that they may use.
pub async fn reservations(
    hub: &Arc<Hub>,
    viewer: Option<Owner>,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    hub.list(Length::Medium, writer, move |snapshot, lister| {
        let mut all = snapshot.reservations(now());
        all.retain(|it| viewer.as_ref().is_none_or(|viewer| snapshot.may_use(viewer, it)));
        Ok(lister.push_all(all))
    })
    .await
}

pub async fn history(
    hub: &Arc<Hub>,
    sight: Sight,
    query: HistoryQuery,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    hub.list_stored(Length::of(&query.filter), writer, move |snapshot, reader, mut lister| {
        drop(snapshot);
        reader.sift_history(&query, |record| match record.filter(|it| sight.sees_job(&it.job)) {
            Some(record) => lister.push(record),
            None => lister.pulse(),
        })?;
        Ok(lister.finish())
    })
    .await
}

pub fn cluster(hub: &Hub, sight: &Sight, barred_partitions: Vec<PartitionName>) -> Reply {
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
