//! Answers about instances and money. Live instances come from a snapshot, and ended ones from the store.

mod tally;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use drover_engine::{Caller, Snapshot};
use drover_model::limits::{MAX_FILTER_ITEMS, check_size};
use drover_model::{HistoryQuery, InstanceQuery, InstanceRecord, NodeName, Period, Refusal, Sight};
use drover_store::Reader;
use drover_wire::{MAX_STRAYS, Reply, now};

use self::tally::Tally;
use crate::hub::{Hub, blocking};
use crate::privacy;
use crate::reads::Length;
use crate::serve::Writer;

pub async fn fleet(hub: &Hub, sight: &Sight) -> Reply {
    let snapshot = hub.snapshot();
    let mut fleet = blocking(move || snapshot.fleet(now())).await;
    fleet.strays.truncate(MAX_STRAYS);
    privacy::fleet(sight, &mut fleet);
    Reply::Fleet(Box::new(fleet))
}

pub async fn job_counts(hub: &Hub, sight: Sight) -> Reply {
    let snapshot = hub.snapshot();
    Reply::JobCounts(blocking(move || snapshot.job_counts(&sight)).await)
}

/// The snapshot must be the older of the two, so that an instance which has just ended is in at least one.
fn visit_instances(
    snapshot: &Snapshot,
    reader: &Reader,
    query: &InstanceQuery,
    mut visit: impl FnMut(InstanceRecord) -> ControlFlow<()>,
) -> drover_store::Result<()> {
    let live = snapshot.instances().filter(|record| query.admits(record));
    let mut live = BTreeMap::from_iter(live.map(|record| (record.instance.key.serial, record)));
    reader.instances(query, |record| {
        live.remove(&record.instance.key.serial);
        visit(record)
    })?;
    let _ = live.into_values().try_for_each(visit);
    Ok(())
}

pub async fn instances(hub: &Arc<Hub>, query: InstanceQuery, writer: &mut Writer) -> Result<Reply, Refusal> {
    check_size("list in a filter", query.nodes.len().max(query.ids.len()), MAX_FILTER_ITEMS)?;
    hub.list_stored(Length::Medium, writer, move |snapshot, reader, mut lister| {
        visit_instances(&snapshot, reader, &query, |record| lister.push(record))?;
        Ok(lister.finish())
    })
    .await
}

/// A start-up script may print secrets, so a console is for administrators alone.
fn check_console_reader(caller: Caller) -> Result<(), Refusal> {
    caller
        .is_admin
        .then_some(())
        .ok_or_else(|| Refusal::Declined("only an administrator may read a console".into()))
}

pub async fn live_console(hub: &Arc<Hub>, caller: Caller, node: NodeName) -> Result<Reply, Refusal> {
    check_console_reader(caller)?;
    let record = hub.snapshot().instances().find(|record| record.instance.key.node == node);
    let Some((handle, record)) = record.and_then(|record| Some((record.instance.handle()?, record))) else {
        return Ok(Reply::Console(None));
    };
    let text = crate::cloud::console_now(hub, handle).await.map_err(Refusal::Declined)?;
    Ok(Reply::Console(Some((Box::new(record), text))))
}

pub async fn console(hub: &Arc<Hub>, caller: Caller, name: String) -> Result<Reply, Refusal> {
    check_console_reader(caller)?;
    let live = hub.snapshot().instances().find(|InstanceRecord { instance, .. }| {
        instance.key.node.as_str() == name || instance.id.as_ref().is_some_and(|id| id.as_str() == name)
    });
    hub.read(move |reader| {
        for record in live.into_iter().chain(reader.last_with_console(&name)?) {
            if let Some(text) = reader.console(record.instance.key.serial)? {
                return Ok(Reply::Console(Some((Box::new(record), text))));
            }
        }
        Ok(Reply::Console(None))
    })
    .await
}

pub async fn cost(hub: &Arc<Hub>, sight: Sight, period: Period) -> Result<Reply, Refusal> {
    let (period, snapshot) = (Period { until: period.until.min(now()), ..period }, hub.snapshot());
    let (since, until) = (Some(period.since), Some(period.until));
    hub.scan(move |reader| {
        let mut tally = Tally::new(period);
        visit_instances(
            &snapshot,
            reader,
            &InstanceQuery { since, until, ..Default::default() },
            |record| {
                tally.add_instance(&record);
                ControlFlow::Continue(())
            },
        )?;
        // A cluster of static nodes may have a long history, and none of it cost anything.
        if tally.report.instances > 0 {
            reader.history(
                &HistoryQuery { since, until, all_attempts: true, ..Default::default() },
                |record| {
                    tally.add_job(&record.job);
                    ControlFlow::Continue(())
                },
            )?;
        }
        Ok(Reply::Cost(Box::new(tally.finish(&sight))))
    })
    .await
}
