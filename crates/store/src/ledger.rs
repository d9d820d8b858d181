//! Adds jobs, outages and reservations up into usage. What a record costs does not depend on its length.

use std::collections::BTreeMap;

use drover_model::{
    Annal, Chargee, DEFAULT_QOS, Job, Period, ReservationRecord, ReservedTime, Timestamp, Tres, TresCounts,
    UsageSums, Utilization,
};

/// In seconds.
pub(crate) const HOUR: i64 = 3600;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Series {
    Reported,
    Down,
    PoweredDown,
    Waiting,
    Allocated,
    Charge(Chargee),
    /// What the reservation at this index holds.
    Reserved(usize),
    /// What jobs hold in it.
    UsedIn(usize),
}

/// How an hour differs from the level that it began with.
#[derive(Default)]
struct Mark {
    /// A count times seconds, within the hour.
    amount: i128,
    /// The count that the later hours gain.
    level: i128,
}

pub(crate) struct Ledger {
    period: Period,
    /// By hours since the epoch.
    marks: BTreeMap<i64, BTreeMap<(Series, Tres), Mark>>,
    sizes: Vec<(Period, TresCounts)>,
    reservations: Vec<ReservationRecord>,
    /// The indexes of each reservation's records, by its id.
    parts: BTreeMap<u32, Vec<usize>>,
    /// Present if charges need not be known by the hour, which for a long period takes much more memory.
    whole_charges: Option<BTreeMap<Chargee, TresCounts>>,
}

impl Ledger {
    /// For `hours`.
    pub fn hourly(period: Period) -> Self {
        let (marks, sizes, reservations, parts) = Default::default();
        Self { period, marks, sizes, reservations, parts, whole_charges: None }
    }

    /// For `total`.
    pub fn whole(period: Period) -> Self {
        Self { whole_charges: Some(BTreeMap::new()), ..Self::hourly(period) }
    }

    pub fn period(&self) -> Period {
        self.period
    }

    fn add(&mut self, series: Series, period: Period, counts: &TresCounts) {
        let period = common(period, self.period);
        if seconds(period) == 0 {
            return;
        }
        for (at, sign) in [(period.since.seconds(), 1), (period.until.seconds(), -1)] {
            let marks = self.marks.entry(at.div_euclid(HOUR)).or_default();
            for (tres, count) in &counts.0 {
                let mark = marks.entry((series.clone(), tres.clone())).or_default();
                mark.amount += sign * i128::from(*count) * i128::from(HOUR - at.rem_euclid(HOUR));
                mark.level += sign * i128::from(*count);
            }
        }
    }

    /// Reservations must come before the jobs that ran in them.
    pub fn add_annal(&mut self, annal: Annal) {
        match annal {
            Annal::Capacity(it) => {
                self.add(Series::Reported, it.period, &it.tres);
                self.sizes.push((common(it.period, self.period), it.tres));
            }
            Annal::Outage(it) if it.state.is_powered_down || it.state.is_future => {
                self.add(Series::PoweredDown, it.period, &it.tres)
            }
            Annal::Outage(it) => self.add(Series::Down, it.period, &it.tres),
            Annal::Reservation(it) => {
                let index = self.reservations.len();
                self.add(Series::Reserved(index), it.period, &it.tres);
                self.parts.entry(it.id).or_default().push(index);
                self.reservations.push(it);
            }
            Annal::Transaction(_) | Annal::Usage(..) => {}
        }
    }

    pub fn add_job(&mut self, job: &Job) {
        if let Some(since) = job.eligible {
            let until = job.run().map(|run| run.started).or(job.ending().map(|ending| ending.at));
            let mut wanted = TresCounts::default();
            wanted.add(Tres::Cpu, u64::from(job.estimate.cpus) * u64::from(job.task_count()));
            self.add(Series::Waiting, Period { since, until: until.unwrap_or(Timestamp::MAX) }, &wanted);
        }
        let parts = job.reservation().and_then(|it| self.parts.get(&it.id)).cloned().unwrap_or_default();
        for (period, counts) in holdings(job) {
            self.add(Series::Allocated, period, &counts);
            for &index in &parts {
                self.add(Series::UsedIn(index), common(period, self.reservations[index].period), &counts);
            }
            let length = seconds(common(period, self.period));
            match &mut self.whole_charges {
                Some(_) if length == 0 => {}
                Some(charges) => add_scaled(charges.entry(chargee(job)).or_default(), &counts, length, 1),
                None => self.add(Series::Charge(chargee(job)), period, &counts),
            }
        }
    }

    /// Each hour in which anything was counted, in order.
    pub fn hours(self) -> impl Iterator<Item = (Period, UsageSums)> {
        let Self { mut marks, sizes, reservations, .. } = self;
        let (mut levels, mut hour) = (BTreeMap::<(Series, Tres), i128>::new(), 0);
        let all = std::iter::from_fn(move || {
            let next_marked = *marks.keys().next()?;
            hour = if levels.is_empty() { next_marked } else { hour + 1 };
            let mut amounts = levels.clone();
            amounts.values_mut().for_each(|level| *level *= i128::from(HOUR));
            for (key, mark) in marks.remove(&hour).unwrap_or_default() {
                *amounts.entry(key.clone()).or_default() += mark.amount;
                *levels.entry(key).or_default() += mark.level;
            }
            levels.retain(|_, level| *level != 0);
            let [since, until] = [hour, hour + 1].map(|hour| Timestamp::from_seconds(hour * HOUR));
            let (period, mut sums) = (Period { since, until }, close_hour(amounts, &reservations));
            for (_, size) in sizes.iter().filter(|(span, _)| seconds(common(*span, period)) > 0) {
                raise(&mut sums.cluster.size, size);
            }
            Some((period, sums))
        });
        all.filter(|(_, sums)| *sums != UsageSums::default())
    }

    pub fn total(mut self) -> UsageSums {
        let mut total =
            UsageSums { charges: self.whole_charges.take().unwrap_or_default(), ..Default::default() };
        self.hours().for_each(|(_, sums)| absorb(&mut total, sums, HOUR as u64));
        total
    }
}

/// Time that a reservation left idle is its holders'. What else is free goes first to those who waited.
fn close_hour(amounts: BTreeMap<(Series, Tres), i128>, reservations: &[ReservationRecord]) -> UsageSums {
    let (mut sums, mut waiting) = (UsageSums::default(), TresCounts::default());
    let cluster = &mut sums.cluster;
    for ((series, tres), &signed) in amounts.iter().filter(|(_, amount)| **amount > 0) {
        let (tres, amount) = (tres.clone(), u64::try_from(signed).unwrap_or(u64::MAX));
        match series {
            Series::Reported => cluster.reported.add(tres, amount),
            Series::Down => cluster.down.add(tres, amount),
            Series::PoweredDown => cluster.planned_down.add(tres, amount),
            Series::Waiting => waiting.add(tres, amount),
            Series::Allocated => cluster.allocated.add(tres, amount),
            Series::Charge(chargee) => sums.charges.entry(chargee.clone()).or_default().add(tres, amount),
            Series::UsedIn(index) => {
                let record = &reservations[*index];
                sums.reserved.entry((record.id, record.period.since)).or_default().add(tres, amount);
            }
            Series::Reserved(index) => {
                let used = amounts.get(&(Series::UsedIn(*index), tres.clone())).copied().unwrap_or(0);
                let (record, idle) = (&reservations[*index], u64::try_from(signed - used).unwrap_or(0));
                match record.counts_as {
                    ReservedTime::Allocated => cluster.allocated.add(tres.clone(), idle),
                    ReservedTime::PlannedDown => cluster.planned_down.add(tres.clone(), idle),
                    ReservedTime::Nothing => continue,
                }
                for holder in record.holders.iter().filter(|_| idle > 0) {
                    let share = idle / record.holders.len() as u64;
                    sums.charges.entry(holder.clone()).or_default().add(tres.clone(), share);
                }
            }
        }
    }
    // A node can be both down and reserved for maintenance.
    let claims = [std::mem::take(&mut cluster.planned_down), std::mem::take(&mut cluster.down)];
    let parts: [fn(&mut Utilization) -> &mut TresCounts; 2] = [|it| &mut it.planned_down, |it| &mut it.down];
    for (claim, part) in claims.into_iter().zip(parts) {
        for (tres, amount) in claim.0 {
            let room = cluster.idle(&tres);
            part(cluster).add(tres, amount.min(room));
        }
    }
    for (tres, amount) in waiting.0 {
        let planned = amount.min(cluster.idle(&tres));
        cluster.planned.add(tres.clone(), planned);
        cluster.overcommitted.add(tres, amount - planned);
    }
    sums
}

/// Adds so many seconds' worth of an hour's sums.
pub(crate) fn absorb(total: &mut UsageSums, hour: UsageSums, seconds: u64) {
    let add = |sum: &mut TresCounts, counts: TresCounts| add_scaled(sum, &counts, seconds, HOUR as u64);
    let Utilization { size, reported, allocated, down, planned_down, planned, overcommitted } = hour.cluster;
    raise(&mut total.cluster.size, &size);
    add(&mut total.cluster.reported, reported);
    add(&mut total.cluster.allocated, allocated);
    add(&mut total.cluster.down, down);
    add(&mut total.cluster.planned_down, planned_down);
    add(&mut total.cluster.planned, planned);
    add(&mut total.cluster.overcommitted, overcommitted);
    hour.charges
        .into_iter()
        .for_each(|(chargee, counts)| add(total.charges.entry(chargee).or_default(), counts));
    hour.reserved.into_iter().for_each(|(key, counts)| add(total.reserved.entry(key).or_default(), counts));
}

fn raise(most: &mut TresCounts, counts: &TresCounts) {
    counts.0.iter().for_each(|(tres, count)| most.add(tres.clone(), count.saturating_sub(most.of(tres))));
}

fn add_scaled(sum: &mut TresCounts, counts: &TresCounts, times: u64, over: u64) {
    for (tres, count) in &counts.0 {
        let scaled = u128::from(*count) * u128::from(times) / u128::from(over);
        sum.add(tres.clone(), scaled.try_into().unwrap_or(u64::MAX));
    }
}

pub(crate) fn common(a: Period, b: Period) -> Period {
    Period { since: a.since.max(b.since), until: a.until.min(b.until) }
}

/// Between the whole seconds that `sacct` would show.
pub(crate) fn seconds(period: Period) -> u64 {
    (period.until.seconds() - period.since.seconds()).try_into().unwrap_or(0)
}

/// What a job held, and when. Only the length of its suspensions is known, so that comes off its start.
pub(crate) fn holdings(job: &Job) -> impl Iterator<Item = (Period, TresCounts)> {
    job.run().zip(job.allocated_tres()).into_iter().flat_map(|(run, kept)| {
        let stopped = [run.suspended_since, job.ending().map(|ending| ending.at)].into_iter().flatten().min();
        let period =
            Period { since: run.started + run.suspended_for, until: stopped.unwrap_or(Timestamp::MAX) };
        let released = run.resizes.iter().map(move |resize| {
            let mut counts = TresCounts::held(&resize.released, &[]);
            counts.add(Tres::Billing, counts.of(&Tres::Cpu));
            (Period { until: resize.at.min(period.until), ..period }, counts)
        });
        released.chain([(period, kept)])
    })
}

/// A WCKey that was filled in as its owner's default is marked with `*`.
pub(crate) fn chargee(job: &Job) -> Chargee {
    let wckey = job.request.wckey.as_deref().map(|key| key.trim_start_matches('*'));
    Chargee {
        account: job.account_name(),
        user: Some(job.owner.user.as_str().into()),
        qos: job.request.qos.as_deref().unwrap_or(DEFAULT_QOS).to_lowercase().into(),
        wckey: wckey.filter(|key| !key.is_empty()).map(String::from),
    }
}
