//! The columns of `sprio`.

use drover_model::{DEFAULT_ACCOUNT, DEFAULT_QOS, FactorWeights, Factors, Job, Place, Real};

use crate::display::comma_list;
use crate::listing::{Cell, Field};

/// A job in one of its partitions.
pub(super) struct Row<'a> {
    pub job: &'a Job,
    place: &'a Place,
    /// `None` if its priority is fixed.
    weighted: Option<Factors>,
}

impl<'a> Row<'a> {
    pub fn new(job: &'a Job, place: &'a Place, weights: &FactorWeights) -> Self {
        Self { job, place, weighted: place.factors.as_deref().map(|it| it.clone().weighted(weights)) }
    }

    /// What counts for nothing beside a fixed priority.
    fn offset(&self, offset: i32) -> i64 {
        self.weighted.as_ref().map_or(0, |_| offset.into())
    }

    /// Before it is rounded down.
    fn exact_priority(&self) -> Option<f64> {
        let offset = self.offset(self.job.request.site_factor) - self.offset(self.job.request.nice);
        Some((self.weighted.as_ref()?.sum() + offset as f64).clamp(1.0, u32::MAX.into()))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Factor {
    Age,
    Association,
    FairShare,
    JobSize,
    Partition,
    Qos,
}

impl Factor {
    fn of(self, factors: &Factors) -> Real {
        match self {
            Self::Age => factors.age,
            Self::Association => factors.association,
            Self::FairShare => factors.fair_share,
            Self::JobSize => factors.job_size,
            Self::Partition => factors.partition,
            Self::Qos => factors.qos,
        }
    }

    fn weight(self, weights: &FactorWeights) -> u32 {
        match self {
            Self::Age => weights.age,
            Self::Association => weights.association,
            Self::FairShare => weights.fair_share,
            Self::JobSize => weights.job_size,
            Self::Partition => weights.partition,
            Self::Qos => weights.qos,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Account,
    Cluster,
    Id,
    Nice,
    Normalized(Factor),
    NormalizedPriority,
    NormalizedTres,
    PartitionName,
    Priority,
    QosName,
    Site,
    User,
    Weighted(Factor),
    WeightedTres,
}

/// It sorts by `value`.
fn ranked<'a>(value: f64, text: String) -> Cell<'a> {
    Cell::Ranked((value * 1e8) as i64, text.into())
}

fn figure<'a>(value: Option<Real>, decimals: usize) -> Cell<'a> {
    value.map_or_else(|| ranked(0.0, "0".into()), |value| ranked(value.0, format!("{:.decimals$}", value.0)))
}

fn tres<'a>(factors: Option<&Factors>, decimals: usize) -> Cell<'a> {
    let each = || factors.into_iter().flat_map(|factors| &factors.tres);
    let list = comma_list(each().map(|(tres, value)| format!("{tres}={:.decimals$}", value.0)));
    ranked(each().map(|(_, value)| value.0).sum(), list)
}

impl Value {
    pub(super) fn of<'a>(self, row: &'a Row<'a>) -> Cell<'a> {
        let (request, normalized) = (&row.job.request, row.place.factors.as_deref());
        match self {
            Self::Account => Cell::text(request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT)),
            Self::Cluster => Cell::text("(null)"),
            Self::Id => Cell::number(row.job.id.0),
            Self::Nice => Cell::Number(row.offset(request.nice)),
            Self::Normalized(factor) => figure(normalized.map(|it| factor.of(it)), 7),
            Self::NormalizedPriority => {
                let (whole, exact) = (f64::from(row.place.priority), row.exact_priority());
                // Slurm leaves a fixed priority as it is.
                let shown = exact.map_or(whole, |exact| exact / f64::from(u32::MAX));
                ranked(exact.unwrap_or(whole), format!("{shown:.14}"))
            }
            Self::NormalizedTres => tres(normalized, 2),
            Self::PartitionName => Cell::text(row.place.partition.as_str()),
            Self::Priority => Cell::number(row.place.priority),
            Self::QosName => Cell::text(request.qos.as_deref().unwrap_or(DEFAULT_QOS)),
            Self::Site => Cell::Number(row.offset(request.site_factor)),
            Self::User => Cell::text(row.job.owner.user.as_str()),
            Self::Weighted(factor) => figure(row.weighted.as_ref().map(|it| factor.of(it)), 0),
            Self::WeightedTres => tres(row.weighted.as_ref(), 0),
        }
    }

    /// What its column shows under `--weights`.
    pub(super) fn weight(self, weights: &FactorWeights) -> String {
        match self {
            Self::Id => "Weights".into(),
            Self::Site => "1".into(),
            Self::Normalized(factor) | Self::Weighted(factor) => factor.weight(weights).to_string(),
            Self::WeightedTres => weights.tres.text.clone(),
            _ => String::new(),
        }
    }
}

const fn field(letter: char, header: &'static str, value: Value) -> Field<Value> {
    Field { name: "", letter: Some(letter), header, value }
}

pub static FIELDS: &[Field<Value>] = &[
    field('a', "AGE", Value::Normalized(Factor::Age)),
    field('A', "AGE", Value::Weighted(Factor::Age)),
    field('b', "ASSOC", Value::Normalized(Factor::Association)),
    field('B', "ASSOC", Value::Weighted(Factor::Association)),
    field('c', "CLUSTER", Value::Cluster),
    field('f', "FAIRSHARE", Value::Normalized(Factor::FairShare)),
    field('F', "FAIRSHARE", Value::Weighted(Factor::FairShare)),
    field('i', "JOBID", Value::Id),
    field('j', "JOBSIZE", Value::Normalized(Factor::JobSize)),
    field('J', "JOBSIZE", Value::Weighted(Factor::JobSize)),
    field('n', "QOSNAME", Value::QosName),
    field('N', "NICE", Value::Nice),
    field('o', "ACCOUNT", Value::Account),
    field('p', "PARTITION", Value::Normalized(Factor::Partition)),
    field('P', "PARTITION", Value::Weighted(Factor::Partition)),
    field('r', "PARTITION", Value::PartitionName),
    field('S', "SITE", Value::Site),
    field('q', "QOS", Value::Normalized(Factor::Qos)),
    field('Q', "QOS", Value::Weighted(Factor::Qos)),
    field('u', "USER", Value::User),
    field('y', "PRIORITY", Value::NormalizedPriority),
    field('Y', "PRIORITY", Value::Priority),
    field('t', "TRES", Value::NormalizedTres),
    field('T', "TRES", Value::WeightedTres),
];
