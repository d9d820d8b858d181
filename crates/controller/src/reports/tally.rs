//! Adds up what instances and jobs cost in a period.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::{
    BootPhase, Cost, CostLine, CostReport, DEFAULT_ACCOUNT, InstanceRecord, Job, Payer, Period, Private,
    Sight, Timestamp,
};
use drover_wire::MAX_COST_LINES;

use crate::privacy;

pub struct Tally {
    pub report: CostReport,
    /// Runs and their cost, by user, account and partition.
    groups: [BTreeMap<String, (u64, Cost)>; 3],
}

impl Tally {
    pub fn new(period: Period) -> Self {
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

    pub fn add_instance(&mut self, InstanceRecord { instance, ended, .. }: &InstanceRecord) {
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

    pub fn add_job(&mut self, job: &Job) {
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

    pub fn finish(self, sight: &Sight) -> CostReport {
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
