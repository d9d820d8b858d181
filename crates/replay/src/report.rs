//! What a replay comes to: waits, utilisation and cost, in all and for each partition, account and user.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_engine::Snapshot;
use drover_model::{Cost, DEFAULT_ACCOUNT, Instance, PartitionName, Period, Timestamp};
use drover_slurm::display;

use crate::ledger::{Ledger, Work};
use crate::{Entry, Fate, Record, Workload};

/// A job that is shorter counts as this long in its slowdown, as is usual, or such jobs would swamp the mean.
const SLOWDOWN_BOUND: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub struct Replay<'a> {
    workload: &'a Workload,
    records: Vec<Record>,
    /// From the first submission to the last job's end.
    pub period: Period,
    pub bill: Bill,
    offered: Work,
    /// What each partition's nodes offered, and what its own jobs used.
    partitions: BTreeMap<PartitionName, (Work, Work)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bill {
    pub instances: u64,
    /// How long they existed, between them.
    pub time: Duration,
    pub total: Cost,
    pub boot: Cost,
}

impl Bill {
    pub(crate) fn add(&mut self, instance: &Instance, until: Timestamp) {
        let period = Period::up_to(until);
        self.instances += 1;
        self.time += until.since(instance.accepted().unwrap_or(until));
        self.total = self.total + instance.bill(period).into();
        self.boot = self.boot + instance.boot_bill(period).into();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Partition,
    Account,
    User,
}

/// Of a set of jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub jobs: u64,
    pub completed: u64,
    pub cut_short: u64,
    pub refused: u64,
    pub stuck: u64,
    pub requeues: u64,
    /// Of those that started.
    pub waits: Option<Waits>,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
    /// The part that they held of what was on and in service. Only the cluster and a partition have these.
    pub cpu_utilisation: Option<f64>,
    pub gpu_utilisation: Option<f64>,
    /// `None` if none ran on a cloud node.
    pub cost: Option<Cost>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Waits {
    pub mean: Duration,
    pub median: Duration,
    pub percentile_95: Duration,
    pub longest: Duration,
    /// The mean of each job's wait and run time together, over its run time.
    pub slowdown: f64,
}

impl Waits {
    /// From each job's wait and run time.
    fn of(jobs: impl Iterator<Item = (Duration, Duration)>) -> Option<Self> {
        let mut jobs = Vec::from_iter(jobs);
        jobs.sort_unstable();
        let (count, longest) = (jobs.len(), jobs.last()?.0);
        let percentile = |percent: usize| jobs[(count * percent).div_ceil(100) - 1].0;
        let slowdown = |&(wait, run): &(Duration, Duration)| {
            (wait + run).div_duration_f64(run.max(SLOWDOWN_BOUND)).max(1.0)
        };
        Some(Self {
            mean: jobs.iter().map(|job| job.0).sum::<Duration>() / count as u32,
            median: percentile(50),
            percentile_95: percentile(95),
            longest,
            slowdown: jobs.iter().map(slowdown).sum::<f64>() / count as f64,
        })
    }
}

impl Workload {
    /// On the cluster where it was recorded.
    pub fn recorded_waits(&self) -> Option<Waits> {
        Waits::of(self.entries.iter().filter_map(|entry| Some((entry.recorded_wait?, entry.run_time))))
    }
}

/// The jobs that did not run to their end for one reason.
#[derive(Debug, PartialEq)]
pub struct Cause<'a> {
    pub count: u64,
    pub first: &'a Entry,
    /// Of the first.
    pub fate: &'a Fate,
}

impl Fate {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::CutShort(_) => "cut short",
            Self::Refused { .. } => "refused",
            Self::Stuck(_) => "left waiting",
        }
    }

    /// In Slurm's words.
    pub fn reason(&self) -> &str {
        match self {
            Self::Completed => "",
            Self::CutShort(state) => display::state_name(*state),
            Self::Refused { reason, .. } | Self::Stuck(reason) => reason,
        }
    }
}

impl Record {
    pub fn name_in<'a>(&'a self, entry: &'a Entry, grouping: Grouping) -> &'a str {
        match grouping {
            Grouping::Partition => self.partition.as_ref().map_or("(none)", PartitionName::as_str),
            Grouping::Account => self.account.as_deref().unwrap_or(DEFAULT_ACCOUNT),
            Grouping::User => &entry.ask.user,
        }
    }

    pub fn wait(&self, entry: &Entry) -> Option<Duration> {
        self.started.map(|at| at.since(entry.eligible))
    }
}

impl<'a> Replay<'a> {
    pub(crate) fn new(workload: &'a Workload, ledger: Ledger, cluster: &Snapshot) -> Self {
        let period = Period { since: workload.start(), until: ledger.last_activity };
        let (mut offered, mut partitions) = (Work::default(), BTreeMap::<_, (Work, Work)>::new());
        for view in cluster.nodes() {
            for service in ledger.service.get(&view.node.name).into_iter().flatten() {
                let span = service.period.overlap(period);
                offered.add(service.size, span);
                for name in &view.partitions {
                    partitions.entry(name.clone()).or_default().0.add(service.size, span);
                }
            }
        }
        ledger.used.into_iter().for_each(|(name, used)| partitions.entry(name).or_default().1 = used);
        Self { workload, records: ledger.records, period, bill: ledger.bill, offered, partitions }
    }

    /// In order of submission.
    pub fn jobs(&self) -> impl Iterator<Item = (&Entry, &Record)> {
        self.workload.entries.iter().zip(&self.records)
    }

    pub fn overall(&self) -> Figures {
        let all = figures(&Vec::from_iter(self.jobs()));
        let used = Work { cpu_hours: all.cpu_hours, gpu_hours: all.gpu_hours };
        with_utilisation(all, self.offered, used)
    }

    pub fn by(&self, grouping: Grouping) -> BTreeMap<&str, Figures> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.jobs().for_each(|(entry, record)| {
            groups.entry(record.name_in(entry, grouping)).or_default().push((entry, record))
        });
        let summed = groups.into_iter().map(|(name, jobs)| match self.partitions.get(&name.into()) {
            Some(&(offered, used)) if grouping == Grouping::Partition => {
                (name, with_utilisation(figures(&jobs), offered, used))
            }
            _ => (name, figures(&jobs)),
        });
        summed.collect()
    }

    /// The commonest first.
    pub fn causes(&self) -> Vec<Cause<'_>> {
        let mut causes = BTreeMap::new();
        for (first, Record { fate, .. }) in self.jobs().filter(|(_, record)| record.fate != Fate::Completed) {
            causes.entry((fate.name(), fate.reason())).or_insert(Cause { count: 0, first, fate }).count += 1;
        }
        let mut causes = Vec::from_iter(causes.into_values());
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        causes
    }
}

fn figures(jobs: &[(&Entry, &Record)]) -> Figures {
    let waits = jobs.iter().filter_map(|(entry, record)| Some((record.wait(entry)?, entry.run_time)));
    let cost = jobs.iter().filter_map(|(_, record)| record.cost).reduce(|a, b| a + b);
    let mut all = Figures { jobs: jobs.len() as u64, waits: Waits::of(waits), cost, ..Figures::default() };
    for (_, record) in jobs {
        *match record.fate {
            Fate::Completed => &mut all.completed,
            Fate::CutShort(_) => &mut all.cut_short,
            Fate::Refused { .. } => &mut all.refused,
            Fate::Stuck(_) => &mut all.stuck,
        } += 1;
        all.requeues += u64::from(record.requeues);
        all.cpu_hours += record.used.cpu_hours;
        all.gpu_hours += record.used.gpu_hours;
    }
    all
}

fn with_utilisation(figures: Figures, offered: Work, used: Work) -> Figures {
    let part = |used: f64, offered: f64| (offered > 0.0).then(|| used / offered);
    Figures {
        cpu_utilisation: part(used.cpu_hours, offered.cpu_hours),
        gpu_utilisation: part(used.gpu_hours, offered.gpu_hours),
        ..figures
    }
}
