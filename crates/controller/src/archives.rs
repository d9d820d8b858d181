//! Purges the history when it is due or when an administrator asks, and loads archives back.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::ops::ControlFlow;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Caller, Engine};
use drover_model::limits::{MAX_TEXT_BYTES, check_size};
use drover_model::{ArchiveOrder, Purged, Records, Refusal, Retention, Timestamp};
use drover_store::{Archivist, Pulse, Shelf, StoreError};
use drover_wire::{Reply, now};

use crate::hub::{Hub, blocking};
use crate::reads::{Lister, stream};
use crate::serve::Writer;

const CHECK_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_secs(3600);
/// Less than a client waits, so that it hears why.
const TURN_PATIENCE: Duration = Duration::from_secs(20);

/// Purges at the start, and whenever a new hour, day or month or a new setting makes more due.
pub async fn keep_purging(hub: Arc<Hub>) {
    let mut done = BTreeMap::new();
    loop {
        let retention = hub.snapshot().config().settings.retention.clone();
        let all = cutoffs(&hub, &retention);
        let due =
            BTreeMap::from_iter(all.clone().into_iter().filter(|(part, at)| done.get(part) != Some(at)));
        let mut pause = CHECK_INTERVAL;
        if !due.is_empty() {
            let (_turn, shared) = (hub.archiving.lock().await, hub.clone());
            match blocking(move || purge(&shared, &retention, due, &mut || ControlFlow::Continue(()))).await {
                Ok(_) => done = all,
                Err(error) => {
                    tracing::error!(%error, "cannot purge the history; trying again in an hour");
                    pause = RETRY_PAUSE;
                }
            }
        }
        tokio::time::sleep(pause).await;
    }
}

pub async fn obey(
    hub: &Arc<Hub>,
    caller: Caller,
    order: ArchiveOrder,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    if !caller.is_admin {
        return Err(Refusal::AccessDenied);
    }
    if let ArchiveOrder::Load(path) | ArchiveOrder::Dump(Retention { folder: Some(path), .. }) = &order {
        check_size("path", path.len(), MAX_TEXT_BYTES)?;
        if !Path::new(path).is_absolute() {
            return Err(Refusal::Archive(format!("{path} is not an absolute path")));
        }
    }
    let busy =
        |_| Refusal::Archive("the history is being purged or loaded; try again once that is done".into());
    let _turn = tokio::time::timeout(TURN_PATIENCE, hub.archiving.lock()).await.map_err(busy)?;
    let (hub, (mut lister, frames)) = (hub.clone(), Lister::new());
    let produce = blocking(move || {
        let purged = carry_out(&hub, order, &mut || lister.pulse()).map_err(|error| match error {
            StoreError::Archive(cause) => Refusal::Archive(cause),
            other => Refusal::Archive(format!("cannot change {}: {other}", hub.database)),
        })?;
        Ok(lister.push_all(purged))
    });
    stream(produce, frames, writer).await
}

fn carry_out(hub: &Hub, order: ArchiveOrder, pulse: Pulse) -> Result<Vec<Purged>, StoreError> {
    let (config, next_job) = (hub.snapshot().config().clone(), hub.snapshot().next_job());
    match order {
        ArchiveOrder::Dump(asked) => {
            let retention = config.settings.retention.clone().overlaid(asked);
            return purge(hub, &retention, cutoffs(hub, &retention), pulse);
        }
        ArchiveOrder::Load(path) => open(hub, pulse)?.load(Path::new(&path), &config.name, next_job)?,
        ArchiveOrder::Sum(until) => open(hub, pulse)?.sum(until.min(settled(hub)))?,
    }
    Ok(Vec::new())
}

fn open<'a>(hub: &Hub, pulse: Pulse<'a>) -> Result<Archivist<'a>, StoreError> {
    Archivist::open(hub.database.clone(), hub.lead.fence, pulse)
}

/// What ended before this has left the engine's memory, and will not be written again.
fn settled(hub: &Hub) -> Timestamp {
    now() - Engine::memory_span(&hub.snapshot().config().settings)
}

fn cutoffs(hub: &Hub, retention: &Retention) -> BTreeMap<Records, Timestamp> {
    let (mut cutoffs, latest) = (retention.cutoffs(now()), drover_model::Age::Hours(0).cutoff(settled(hub)));
    cutoffs.values_mut().for_each(|cutoff| *cutoff = latest.min(*cutoff));
    cutoffs
}

fn purge(
    hub: &Hub,
    retention: &Retention,
    cutoffs: BTreeMap<Records, Timestamp>,
    pulse: Pulse,
) -> Result<Vec<Purged>, StoreError> {
    let is_archived = |records: &Records| retention.archived.contains(records);
    // Before anything goes, so that a wrong folder changes nothing.
    let shelf = cutoffs.keys().any(is_archived).then(|| shelf(hub, retention)).transpose()?;
    let (mut archivist, mut all) = (open(hub, pulse)?, Vec::new());
    for (records, cutoff) in cutoffs {
        for purged in archivist.purge(records, cutoff, shelf.as_ref().filter(|_| is_archived(&records)))? {
            tracing::info!(?records, count = purged.count, archive = purged.file, "purged from the history");
            all.push(purged);
        }
    }
    Ok(all)
}

fn shelf(hub: &Hub, retention: &Retention) -> Result<Shelf, StoreError> {
    let folder = retention.folder.as_ref().map_or_else(|| hub.dir.path().join("archive"), PathBuf::from);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(|cause| {
        StoreError::Archive(format!(
            "cannot make the folder {} on the controller's host: {cause}",
            folder.display()
        ))
    })?;
    Ok(Shelf { folder, cluster: hub.snapshot().config().name.clone() })
}
