//! Answers about instances and money. Live instances come from a snapshot, and ended ones from the store.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Caller, Snapshot};
use drover_model::limits::{MAX_FILTER_ITEMS, check_size};
use drover_model::{
    BootPhase, Cost, CostLine, CostReport, DEFAULT_ACCOUNT, HistoryQuery, InstanceQuery, InstanceRecord, Job,
    NodeName, Payer, Period, Private, Refusal, Sight, Timestamp,
};
use drover_store::Reader;
use drover_wire::{MAX_COST_LINES, MAX_STRAYS, Reply, now};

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

struct Tally {
    report: CostReport,
    /// Runs and their cost, by user, account and partition.
    groups: [BTreeMap<String, (u64, Cost)>; 3],
}

impl Tally {
    fn new(period: Period) -> Self {
        let report = CostReport {
            period,
            instances: 0,
            unpriced: 0,
            time: Duration::ZERO,
            total: Cost::default(),
            boot: Cost::default(),
            jobs: Cost::default(),
            is_idle_partial: false,
            users: Vec::new(),
            accounts: Vec::new(),
            partitions: Vec::new(),
        };
        Self { report, groups: Default::default() }
    }

    fn add_instance(&mut self, InstanceRecord { instance, ended, .. }: &InstanceRecord) {
        let report = &mut self.report;
        let period =
            Period { until: report.period.until.min(ended.unwrap_or(Timestamp::MAX)), ..report.period };
        let from =
            |since: Option<_>| period.overlap(Period { since: since.unwrap_or(Timestamp::MAX), ..period });
        let (lived, ready) = (from(instance.accepted()), from(instance.entered(BootPhase::Ready)));
        if lived.is_zero() {
            return;
        }
        report.instances += 1;
        report.unpriced += u64::from(instance.price.is_none());
        report.time = report.time.saturating_add(lived);
        report.total = report.total + instance.bill(period).into();
        if ready < lived {
            report.boot = report.boot + instance.boot_bill(period).into();
        }
        report.is_idle_partial |= instance.price.is_none() && !ready.is_zero();
    }

    fn add_job(&mut self, job: &Job) {
        let period = self.report.period;
        let Some((run, cost)) = job.run().filter(|run| run.started < period.until).zip(job.cost(period))
        else {
            return;
        };
        self.report.jobs = self.report.jobs + cost;
        // As `sacct` spells it.
        let account = job.request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT).to_lowercase();
        for (group, name) in
            self.groups.iter_mut().zip([job.owner.user.clone(), account, run.partition.to_string()])
        {
            let (runs, sum) = group.entry(name).or_default();
            (*runs, *sum) = (*runs + 1, *sum + cost);
        }
    }

    fn finish(self, sight: &Sight) -> CostReport {
        let [users, accounts, partitions] = self.groups;
        let users = lines(users, |name| privacy::sees_payer(sight, &Payer::User(name.into())));
        let accounts = lines(accounts, |name| privacy::sees_payer(sight, &Payer::Account(name.into())));
        let partitions = lines(partitions, |_| !sight.hides(Private::Partitions));
        CostReport { users, accounts, partitions, ..self.report }
    }
}

/// Those that the caller may not see count among the rest.
fn lines(group: BTreeMap<String, (u64, Cost)>, is_seen: impl Fn(&str) -> bool) -> Vec<CostLine> {
    let line = |(name, (runs, cost))| CostLine { name: Some(name), runs, cost };
    let (mut lines, mut rest): (Vec<_>, Vec<_>) =
        group.into_iter().map(line).partition(|line| line.name.as_deref().is_some_and(&is_seen));
    lines.sort_by_key(|line| std::cmp::Reverse(line.cost.known));
    rest.extend(lines.split_off(lines.len().min(MAX_COST_LINES)));
    if !rest.is_empty() {
        let (runs, cost) = (rest.iter().map(|line| line.runs).sum(), rest.iter().map(|line| line.cost).sum());
        lines.push(CostLine { name: None, runs, cost });
    }
    lines
}

#[cfg(test)]
mod tests {
    use drover_model::{Instance, LaunchKey, Money};

    use super::*;

    /// Times are in seconds, and a price is a dollar a second.
    fn record(accepted: i64, ready: Option<i64>, ended: Option<i64>, is_priced: bool) -> InstanceRecord {
        let at = Timestamp::from_seconds;
        let phases = [(BootPhase::Starting, Some(accepted)), (BootPhase::Ready, ready)];
        let instance = Instance {
            id: Some("i-1".into()),
            price: is_priced.then_some(Money::from_dollars(3600.0)),
            phases: phases.into_iter().filter_map(|(phase, seconds)| Some((phase, at(seconds?)))).collect(),
            ..Instance::new(LaunchKey { node: "c-1".into(), serial: 1 }, "small".into(), at(0))
        };
        InstanceRecord { pool: "c".into(), instance, ended: ended.map(at) }
    }

    fn report(records: &[InstanceRecord]) -> CostReport {
        let mut tally =
            Tally::new(Period { since: Timestamp::from_seconds(100), until: Timestamp::from_seconds(200) });
        records.iter().for_each(|record| tally.add_instance(record));
        tally.finish(&Sight::default())
    }

    #[test]
    fn only_what_falls_within_the_period_is_billed() {
        let report = report(&[
            record(90, Some(105), Some(120), true),
            record(150, Some(152), None, true),
            record(160, None, Some(170), true),
            record(10, Some(20), Some(100), false),
            record(210, None, None, false),
        ]);
        let dollars = |amount| Cost::from(Some(Money::from_dollars(amount)));
        assert_eq!((report.instances, report.unpriced, report.time), (3, 0, Duration::from_secs(80)));
        assert_eq!((report.total, report.boot), (dollars(80.0), dollars(17.0)));
    }

    #[test]
    fn a_machine_with_no_price_leaves_unknown_only_what_it_did() {
        let unknown = |record| {
            let report = report(&[record]);
            (report.total.is_partial, report.boot.is_partial, report.is_idle_partial)
        };
        assert_eq!(unknown(record(10, Some(20), None, false)), (true, false, true));
        assert_eq!(unknown(record(150, None, None, false)), (true, true, false));
    }

    #[test]
    fn a_long_list_still_adds_up() {
        let count = MAX_COST_LINES as u64 + 3;
        let lines =
            lines((1..=count).map(|it| (it.to_string(), (1, Some(Money(it)).into()))).collect(), |_| true);
        assert_eq!(lines[0].name, Some(count.to_string()));
        assert_eq!(lines[MAX_COST_LINES..], [CostLine { name: None, runs: 3, cost: Some(Money(6)).into() }]);
    }
}
