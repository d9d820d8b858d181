//! What orders the queue: the site's weights, and a job's factors.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Job, JobId, PartitionName, Real, Timestamp, Tres, TresCounts, is_default};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PrioritySettings {
    /// Jobs go in the order of their ids, whatever the weights, and usage is kept for ever.
    pub first_in_first_out: bool,
    pub weights: FactorWeights,
    pub flags: BTreeSet<PriorityFlag>,
    pub favor_small: bool,
    /// The wait that earns the whole weight of age.
    pub max_age: Duration,
    /// Of usage. Zero keeps it all.
    pub half_life: Duration,
    /// How often running jobs are charged, and priorities worked out again.
    pub period: Duration,
    pub reset: UsageReset,
    /// Softens what overuse costs, except under Fair Tree.
    pub dampening: u32,
    /// Users may reorder their own waiting jobs.
    pub users_may_reorder: bool,
}

impl Default for PrioritySettings {
    fn default() -> Self {
        Self {
            first_in_first_out: false,
            weights: FactorWeights::default(),
            flags: BTreeSet::new(),
            favor_small: false,
            max_age: WEEK,
            half_life: WEEK,
            period: Duration::from_secs(300),
            reset: UsageReset::Never,
            dampening: 1,
            users_may_reorder: true,
        }
    }
}

impl PrioritySettings {
    pub fn has(&self, flag: PriorityFlag) -> bool {
        self.flags.contains(&flag)
    }

    pub fn is_weighted(&self) -> bool {
        !self.first_in_first_out && self.weights != FactorWeights::default()
    }

    pub fn uses_fair_tree(&self) -> bool {
        !self.has(PriorityFlag::NoFairTree) && !self.has(PriorityFlag::DepthOblivious)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FactorWeights {
    pub age: u32,
    pub association: u32,
    pub fair_share: u32,
    pub job_size: u32,
    pub partition: u32,
    pub qos: u32,
    pub tres: TresWeights,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PriorityFlag {
    /// A job ages from its submission, whatever it waits for.
    AccrueAlways,
    SmallRelativeToTime,
    CalculateRunning,
    DepthOblivious,
    NoFairTree,
    /// A fall in fair share does not touch the jobs that are already waiting.
    IncreaseOnly,
    /// A job is billed for the dearest thing that it holds on nodes, and not for their sum.
    MaxTres,
    /// These factors are not scaled to the highest.
    RawAssociation,
    RawPartition,
    RawQos,
    RawTres,
}

/// When all usage is forgotten. Days begin by UTC, and weeks on Sunday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UsageReset {
    Never,
    /// Whenever the controller starts or reads its file.
    Now,
    Daily,
    Weekly,
    Monthly,
    Quarterly,
    Yearly,
}

impl UsageReset {
    /// The last time, up to `now`, that the calendar called for one.
    pub fn latest(self, now: Timestamp) -> Option<Timestamp> {
        let utc = jiff::tz::Offset::UTC;
        let today = utc.to_datetime(jiff::Timestamp::from_millisecond(now.0).ok()?).date();
        let day = match self {
            Self::Never | Self::Now => return None,
            Self::Daily => today,
            Self::Weekly => today.tomorrow().ok()?.nth_weekday(-1, jiff::civil::Weekday::Sunday).ok()?,
            Self::Monthly => today.first_of_month(),
            Self::Quarterly => {
                jiff::civil::Date::new(today.year(), (today.month() - 1) / 3 * 3 + 1, 1).ok()?
            }
            Self::Yearly => today.first_of_year(),
        };
        Some(Timestamp(utc.to_timestamp(day.into()).ok()?.as_millisecond()))
    }
}

/// What one unit of each resource counts for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TresWeights {
    /// As it was written, for display.
    pub text: String,
    pub each: BTreeMap<Tres, Real>,
}

impl TresWeights {
    /// What holding `counts` is charged for a second. `None` with no weights, when it is the CPUs.
    pub fn billing(&self, counts: &TresCounts, settings: &PrioritySettings) -> Option<f64> {
        let (mut sum, mut dearest) = (0.0, 0.0_f64);
        for (tres, weight) in self.each.iter().filter(|(tres, _)| **tres != Tres::Billing) {
            let amount = counts.of(tres) as f64 * weight.0;
            if settings.has(PriorityFlag::MaxTres) && !matches!(tres, Tres::License(_)) {
                dearest = dearest.max(amount);
            } else {
                sum += amount;
            }
        }
        (!self.each.is_empty()).then_some(sum + dearest)
    }

    /// `counts`, with what they would be billed.
    pub fn with_billing(&self, mut counts: TresCounts, settings: &PrioritySettings) -> TresCounts {
        let billing = self.billing(&counts, settings).map_or(counts.of(&Tres::Cpu), |billing| billing as u64);
        counts.add(Tres::Billing, billing);
        counts
    }
}

/// What a job's record keeps of its place in line.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seniority {
    /// When it left the queue, or until then when it entered it.
    pub priority: Option<u32>,
    /// It ages from no earlier than this.
    pub since: Option<Timestamp>,
    /// It does not age, since as many jobs do as some limit allows.
    #[serde(skip_serializing_if = "is_default")]
    pub is_barred: bool,
}

impl Job {
    /// Since when it has been gaining priority with age.
    pub fn accrues_since(&self, settings: &PrioritySettings) -> Option<Timestamp> {
        let from = if settings.has(PriorityFlag::AccrueAlways) {
            self.submitted
        } else {
            self.eligible.filter(|_| self.hold.is_none() && !self.is_barred_from_accruing())?
        };
        Some(self.seniority.as_ref().and_then(|it| it.since).map_or(from, |since| since.max(from)))
    }

    pub fn is_barred_from_accruing(&self) -> bool {
        self.seniority.as_ref().is_some_and(|it| it.is_barred)
    }
}

/// The parts of a priority before they are weighted. Each is from 0 to 1, unless the site leaves it raw.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Factors {
    pub age: Real,
    pub association: Real,
    pub fair_share: Real,
    pub job_size: Real,
    pub partition: Real,
    pub qos: Real,
    /// Those that have a weight, and that the job asks for.
    pub tres: BTreeMap<Tres, Real>,
}

impl Factors {
    /// What each adds to the priority.
    pub fn weighted(mut self, weights: &FactorWeights) -> Self {
        self.age *= f64::from(weights.age);
        self.association *= f64::from(weights.association);
        self.fair_share *= f64::from(weights.fair_share);
        self.job_size *= f64::from(weights.job_size);
        self.partition *= f64::from(weights.partition);
        self.qos *= f64::from(weights.qos);
        for (tres, factor) in &mut self.tres {
            *factor *= weights.tres.each.get(tres).copied().unwrap_or_default();
        }
        self
    }

    pub fn sum(&self) -> f64 {
        let plain = [self.age, self.association, self.fair_share, self.job_size, self.partition, self.qos];
        plain.iter().chain(self.tres.values()).map(|part| part.0).sum()
    }
}

/// How a job stands now, which its record does not say.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ranking {
    /// In each partition that it waits in.
    pub places: Vec<Place>,
    pub accrues_since: Option<Timestamp>,
    /// The first few of the jobs that go before it, if they were asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub ahead: Vec<JobId>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub partition: PartitionName,
    pub priority: u32,
    /// If they were asked for, unless the priority is fixed.
    pub factors: Option<Box<Factors>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resets_follow_the_calendar() {
        let at = |text: &str| Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_millisecond());
        for (reset, now, day) in [
            (UsageReset::Daily, "2026-08-12", "2026-08-12"),
            (UsageReset::Weekly, "2026-08-12", "2026-08-09"),
            (UsageReset::Weekly, "2026-08-09", "2026-08-09"),
            (UsageReset::Monthly, "2026-08-12", "2026-08-01"),
            (UsageReset::Quarterly, "2026-09-30", "2026-07-01"),
            (UsageReset::Yearly, "2026-08-12", "2026-01-01"),
        ] {
            assert_eq!(reset.latest(at(&format!("{now}T10:00Z"))), Some(at(&format!("{day}T00:00Z"))));
        }
    }

    #[test]
    fn billing_is_a_sum_or_the_dearest_part_of_the_nodes() {
        let license = Tres::License("lic".into());
        let each = [(Tres::Cpu, 1.5), (Tres::Memory, 0.25 / 1024.0), (license.clone(), 1.5)];
        let weights =
            TresWeights { text: String::new(), each: each.map(|(tres, it)| (tres, it.into())).into() };
        let held = TresCounts([(Tres::Cpu, 2), (Tres::Memory, 16_384), (Tres::Node, 1), (license, 2)].into());
        let mut settings = PrioritySettings::default();
        assert_eq!(weights.billing(&held, &settings), Some(3.0 + 4.0 + 3.0));
        assert_eq!(TresWeights::default().billing(&held, &settings), None);
        settings.flags.insert(PriorityFlag::MaxTres);
        assert_eq!(weights.billing(&held, &settings), Some(4.0 + 3.0));
    }
}
