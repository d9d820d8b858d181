//! How the cluster's time was spent: from hourly sums as far as those go, and after that from the records.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Continue};

use drover_model::{
    Annal, AnnalKind, AnnalQuery, Chargee, Job, Period, ReservationRecord, SizeClass, SizeSums, Timestamp,
    Tres, TresCounts, UsageSums,
};

use crate::history::during;
use crate::ledger::{self, Ledger, common};
use crate::sql::{Access, values};
use crate::{Pulse, Reader, Result, beat};

/// The key in `meta` of the hour before which usage is known only by its sums.
pub(crate) const SUMMED_UNTIL: &str = "summed_until";

impl Reader {
    /// The period must not end after the present.
    pub fn usage(&self, period: Period, pulse: Pulse) -> Result<UsageSums> {
        self.database.transaction(Access::Read, || {
            let border = self.summed_until()?.unwrap_or(period.since);
            let mut ledger = Ledger::whole(Period { since: period.since.max(border), ..period });
            self.fill(&mut ledger, pulse)?;
            let (mut total, summed) = (ledger.total(), Period { until: period.until.min(border), ..period });
            self.each_annal(AnnalKind::Usage, summed, pulse, |annal| {
                if let Annal::Usage(hour, sums) = annal
                    && let seconds @ 1.. = ledger::seconds(common(hour, summed))
                {
                    ledger::absorb(&mut total, *sums, seconds);
                }
            })?;
            total.charges.retain(|_, counts| !counts.0.is_empty());
            Ok(total)
        })
    }

    /// Those in force at some time in the period, each with what jobs have held in the whole of it.
    pub fn reservations(
        &self,
        period: Period,
        now: Timestamp,
        pulse: Pulse,
    ) -> Result<Vec<(ReservationRecord, TresCounts)>> {
        let mut records = Vec::new();
        self.each_annal(AnnalKind::Reservation, period, pulse, |annal| {
            if let Annal::Reservation(record) = annal {
                records.push(record);
            }
        })?;
        records.sort_by_key(|record| (record.period.since, record.id));
        let since = records.first().map_or(now, |record| record.period.since);
        let until = records.iter().map(|record| record.period.until.min(now)).max().unwrap_or(now);
        // Whole hours, since a part of one that has been summed could only be estimated.
        let hours = Period { since: hour_of(since), until: (hour_of(until) + HOUR).min(now) };
        let mut used = if records.is_empty() { BTreeMap::new() } else { self.usage(hours, pulse)?.reserved };
        let with_usage = |record: ReservationRecord| {
            let used = used.remove(&(record.id, record.period.since)).unwrap_or_default();
            (record, used)
        };
        Ok(records.into_iter().map(with_usage).collect())
    }

    /// Of the jobs that `is_wanted` takes. Jobs that have been purged are not counted.
    pub fn job_sizes(
        &self,
        period: Period,
        tres: &Tres,
        is_wanted: impl Fn(&Job) -> bool,
        pulse: Pulse,
    ) -> Result<BTreeMap<SizeClass, SizeSums>> {
        let mut classes = BTreeMap::<SizeClass, SizeSums>::new();
        self.each_job(period, pulse, |job| {
            let held =
                ledger::holdings(job).map(|(span, counts)| (ledger::seconds(common(span, period)), counts));
            let held = Vec::from_iter(held.filter(|(seconds, _)| *seconds > 0));
            if held.is_empty() || !is_wanted(job) {
                return;
            }
            let Chargee { account, wckey, .. } = ledger::chargee(job);
            let cpus = held.iter().map(|(_, counts)| counts.of(&Tres::Cpu) as u32).sum();
            let sums = classes.entry(SizeClass { account, wckey, cpus }).or_default();
            sums.jobs += 1;
            for (seconds, counts) in held {
                sums.used = sums.used.saturating_add(counts.of(tres).saturating_mul(seconds));
            }
        })?;
        Ok(classes)
    }

    pub(crate) fn summed_until(&self) -> Result<Option<Timestamp>> {
        Ok(self.database.records("SELECT record FROM meta WHERE name = ?1", &values![SUMMED_UNTIL])?.pop())
    }

    /// When the first job was submitted or the first node was known.
    pub(crate) fn beginning(&self) -> Result<Option<Timestamp>> {
        let job = self.database.number("SELECT submitted FROM jobs ORDER BY run LIMIT 1", &[])?;
        let sql = "SELECT began FROM annals WHERE kind = ?1 ORDER BY ended LIMIT 1";
        let node = self.database.number(sql, &values![AnnalKind::Capacity as i64])?;
        Ok(job.into_iter().chain(node).min().map(Timestamp))
    }

    pub(crate) fn fill(&self, ledger: &mut Ledger, pulse: Pulse) -> Result<()> {
        let period = ledger.period();
        for kind in [AnnalKind::Capacity, AnnalKind::Outage, AnnalKind::Reservation] {
            self.each_annal(kind, period, pulse, |annal| ledger.add_annal(annal))?;
        }
        self.each_job(period, pulse, |job| ledger.add_job(job))
    }

    fn each_annal(
        &self,
        kind: AnnalKind,
        period: Period,
        pulse: Pulse,
        mut visit: impl FnMut(Annal),
    ) -> Result<()> {
        if period.since > period.until {
            return Ok(());
        }
        let mut flow: ControlFlow<()> = Continue(());
        self.annals(AnnalQuery { kind, period }, |annal| {
            visit(annal);
            flow = pulse();
            flow
        })?;
        beat(&mut || flow)
    }

    /// Every attempt that was in the queue or on a node at some time in the period.
    fn each_job(&self, period: Period, pulse: Pulse, mut visit: impl FnMut(&Job)) -> Result<()> {
        if period.since >= period.until {
            return Ok(());
        }
        self.database.query(&during("record", ""), &values![period.since.0, period.until.0 - 1], &mut |row| {
            let job: Job = row[0].record()?;
            if !job.standing.is_unlisted {
                visit(&job);
            }
            beat(pulse)
        })
    }
}

const HOUR: std::time::Duration = std::time::Duration::from_secs(ledger::HOUR as u64);

/// The start of its hour, by UTC.
pub(crate) fn hour_of(instant: Timestamp) -> Timestamp {
    Timestamp::from_seconds(instant.seconds() - instant.seconds().rem_euclid(ledger::HOUR))
}
