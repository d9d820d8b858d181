//! A job's priority, from what it asks for and from figures that are worked out afresh each period.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::accounting::AssociationKey;
use drover_model::{
    Claimant, Factors, Job, MemoryRequest, MiB, PartitionName, PriorityFlag, PrioritySettings, QosName, Real,
    SharePeaks, ShareView, TimeLimit, Timestamp, Tres, TresCounts,
};

use crate::{Cluster, Host};

/// Without weights, priorities count down from here with the jobs' ids.
const FIRST_PRIORITY: f64 = 4_294_901_760.0;
/// What a job has that its partition or the cluster lacks.
static NOTHING: TresCounts = TresCounts(BTreeMap::new());

/// All of a job that decides its priority in a partition, but for its age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    fixed: Option<u32>,
    /// The site's factor, less the nice value.
    offset: i64,
    /// `None` where nothing has a weight.
    weighed: Option<Arc<Weighed>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Weighed {
    /// With the partition, though the user's association may be for any.
    association: AssociationKey,
    qos: QosName,
    /// A list, since there is one of these for each lane of the queue.
    tres: Box<[(Tres, u64)]>,
    takes_all_memory: bool,
    time_limit: TimeLimit,
}

impl Weighed {
    fn asks(&self, tres: &Tres) -> u64 {
        self.tres.iter().find(|(it, _)| it == tres).map_or(0, |(_, count)| *count)
    }
}

#[derive(Clone, Debug, Default)]
struct AssociationFactors {
    priority: f64,
    fair_share: f64,
    peaks: SharePeaks,
}

/// What every priority follows from. It holds for a period, so no job overtakes another meanwhile.
#[derive(Clone, Debug, Default)]
pub struct Priorities {
    settings: PrioritySettings,
    as_of: Timestamp,
    associations: BTreeMap<AssociationKey, AssociationFactors>,
    qos: BTreeMap<QosName, f64>,
    /// Each one's factor, and all that it has.
    partitions: BTreeMap<PartitionName, (f64, TresCounts)>,
    whole: TresCounts,
}

impl Priorities {
    /// `shares` are those of the cluster's associations, and `peaks` their higher factors of the past.
    pub fn new(
        cluster: &Cluster,
        shares: &[ShareView],
        peaks: &BTreeMap<AssociationKey, SharePeaks>,
        now: Timestamp,
    ) -> Self {
        let (config, tree) = (&cluster.config, &cluster.accounts);
        let settings = config.settings.priority.clone();
        if !settings.is_weighted() {
            return Self { settings, ..Self::default() };
        }
        let scaled = |flag, highest: Option<u32>| {
            let highest = highest.filter(|_| !settings.has(flag)).unwrap_or(1).max(1);
            move |value: u32| f64::from(value) / f64::from(highest)
        };
        let scale = scaled(
            PriorityFlag::RawAssociation,
            tree.associations.values().filter_map(|it| it.priority).max(),
        );
        let associations = shares.iter().filter(|row| row.association.key.user.is_some()).map(|row| {
            let factors = AssociationFactors {
                priority: scale(tree.inherited(&row.association, |it| it.priority).unwrap_or(0)),
                fair_share: row.fair_share.unwrap_or_default().0,
                peaks: peaks.get(&row.association.key).cloned().unwrap_or_default(),
            };
            (row.association.key.clone(), factors)
        });
        let associations = associations.collect();
        let scale = scaled(PriorityFlag::RawQos, tree.qos.values().map(|it| it.priority).max());
        let qos = tree.qos.values().map(|it| (it.name.clone(), scale(it.priority))).collect();
        let scale =
            scaled(PriorityFlag::RawPartition, config.partitions.iter().map(|it| it.job_factor).max());
        let partitions = config.partitions.iter().map(|it| {
            let hosts = cluster.members(&it.name).iter().map(|&index| cluster.host(index));
            (
                it.name.clone(),
                (scale(it.job_factor), it.billing_weights.with_billing(totals(cluster, hosts), &settings)),
            )
        });
        let (partitions, whole) = (partitions.collect(), totals(cluster, cluster.hosts()));
        Self { settings, as_of: now, associations, qos, partitions, whole }
    }

    pub fn settings(&self) -> &PrioritySettings {
        &self.settings
    }

    /// Whether a job's record alone gives its priority.
    pub fn are_plain(&self) -> bool {
        !self.settings.is_weighted() && !self.settings.first_in_first_out
    }

    /// The factor in force for a user's association.
    pub fn fair_share(&self, association: &AssociationKey) -> Option<f64> {
        self.associations.get(association).map(|it| it.fair_share)
    }

    /// As if it were not held.
    pub fn of(&self, job: &Job, partition: &PartitionName) -> u32 {
        self.priority(&self.claim(job, partition), self.since(job), job.family().0)
    }

    /// The same, before it is kept from falling below 1.
    pub fn unbounded(&self, job: &Job, partition: &PartitionName) -> i64 {
        self.score(&self.claim(job, partition), self.since(job), job.family().0).floor() as i64
    }

    /// `None` if its priority is fixed.
    pub fn factors(&self, job: &Job, partition: &PartitionName) -> Option<Factors> {
        let claim = Some(self.claim(job, partition)).filter(|claim| claim.fixed.is_none())?;
        Some(claim.weighed.map(|weighed| self.weigh(&weighed, self.since(job))).unwrap_or_default())
    }

    pub(crate) fn claim(&self, job: &Job, partition: &PartitionName) -> Claim {
        let request = &job.request;
        let weighed = || {
            let Claimant { user, account, qos, .. } = Claimant::new(&job.owner, request);
            Weighed {
                association: AssociationKey { account, user: Some(user), partition: Some(partition.clone()) },
                qos,
                tres: least_asked(job).0.into_iter().collect(),
                takes_all_memory: job.estimate.memory == MemoryRequest::PerNode(MiB::ZERO),
                time_limit: job.estimate.time_limit,
            }
        };
        Claim {
            fixed: request.priority,
            offset: i64::from(request.site_factor) - i64::from(request.nice),
            weighed: self.settings.is_weighted().then(|| Arc::new(weighed())),
        }
    }

    /// When it began to age. Of two jobs with one claim, the one that began earlier never has less priority.
    pub(crate) fn since(&self, job: &Job) -> Timestamp {
        let counts = self.settings.weights.age > 0 || self.settings.has(PriorityFlag::IncreaseOnly);
        job.accrues_since(&self.settings)
            .filter(|_| counts && self.settings.is_weighted())
            .unwrap_or(Timestamp::MAX)
    }

    pub(crate) fn priority(&self, claim: &Claim, since: Timestamp, family: u32) -> u32 {
        (self.score(claim, since, family) as u32).clamp(1, u32::MAX - 1)
    }

    fn score(&self, claim: &Claim, since: Timestamp, family: u32) -> f64 {
        let earned = match (claim.fixed, &claim.weighed) {
            (Some(fixed), _) => return fixed.into(),
            (None, Some(weighed)) => self.weigh(weighed, since).weighted(&self.settings.weights).sum(),
            (None, None) if self.settings.first_in_first_out => FIRST_PRIORITY - f64::from(family),
            (None, None) => 0.0,
        };
        earned + claim.offset as f64
    }

    /// A factor with no weight is zero.
    fn weigh(&self, job: &Weighed, since: Timestamp) -> Factors {
        let (settings, weights) = (&self.settings, &self.settings.weights);
        let for_any = || AssociationKey { partition: None, ..job.association.clone() };
        let association =
            self.associations.get(&job.association).or_else(|| self.associations.get(&for_any()));
        let fair_share = association.map(|it| {
            let peak = it.peaks.iter().find(|(until, _)| since <= *until);
            peak.map_or(it.fair_share, |(_, factor)| factor.0.max(it.fair_share))
        });
        let partition = job.association.partition.as_ref().and_then(|name| self.partitions.get(name));
        let age = self.as_of.since(since).as_secs() as f64 / settings.max_age.as_secs_f64().max(1.0);
        let counted =
            |weight: u32, factor: Option<f64>| Real::from(factor.filter(|_| weight > 0).unwrap_or(0.0));
        Factors {
            age: counted(weights.age, Some(age.min(1.0))),
            association: counted(weights.association, association.map(|it| it.priority)),
            fair_share: counted(weights.fair_share, fair_share),
            job_size: counted(weights.job_size, Some(self.size(job))),
            partition: counted(weights.partition, partition.map(|(factor, _)| *factor)),
            qos: counted(weights.qos, self.qos.get(&job.qos).copied()),
            tres: self.weigh_tres(job, partition.map_or(&NOTHING, |(_, totals)| totals)),
        }
    }

    fn size(&self, job: &Weighed) -> f64 {
        let part = |tres| job.asks(&tres) as f64 / self.whole.of(&tres).max(1) as f64;
        let size = match job.time_limit {
            _ if !self.settings.has(PriorityFlag::SmallRelativeToTime) => {
                part(Tres::Node).midpoint(part(Tres::Cpu))
            }
            TimeLimit::Minutes(minutes) => part(Tres::Node).max(part(Tres::Cpu)) / f64::from(minutes.max(1)),
            TimeLimit::Unlimited => 0.0,
        };
        if self.settings.favor_small { 1.0 - size.min(1.0) } else { size.min(1.0) }
    }

    fn weigh_tres(&self, job: &Weighed, totals: &TresCounts) -> BTreeMap<Tres, Real> {
        let factors = self.settings.weights.tres.each.keys().filter_map(|tres| {
            let (asked, total) = match tres {
                Tres::Memory if job.takes_all_memory => {
                    let on_each = totals.of(tres) / totals.of(&Tres::Node).max(1);
                    (on_each.saturating_mul(job.asks(&Tres::Node)), totals.of(tres))
                }
                _ => (job.asks(tres), totals.of(tres)),
            };
            let total = if self.settings.has(PriorityFlag::RawTres) { 1 } else { total };
            (asked > 0 && total > 0).then(|| (tres.clone(), (asked as f64 / total as f64).into()))
        });
        factors.collect()
    }
}

/// A job that names only tasks counts as one node, however many they will take.
fn least_asked(job: &Job) -> TresCounts {
    let (resources, mut counts) = (&job.request.resources, job.estimate.counts(&job.request.resources));
    if resources.nodes.is_none() && resources.tasks_per_node.is_none() {
        counts.0.insert(Tres::Node, resources.required_nodes.len().max(1) as u64);
    }
    counts.add(Tres::Billing, job.estimate.billing.unwrap_or(job.estimate.cpus).into());
    counts
}

fn totals<'a>(cluster: &Cluster, hosts: impl Iterator<Item = &'a Host>) -> TresCounts {
    TresCounts::offered(hosts.map(|host| &*host.node), &cluster.config.settings.licenses)
}
