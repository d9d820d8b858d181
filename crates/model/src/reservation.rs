//! Nodes, cores, generic resources and licences that are kept for some users for some time.

mod change;
mod repeat;

use std::collections::BTreeSet;
use std::time::Duration;

pub use change::*;
pub use repeat::*;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Constraint, Gres, GresGrant, IndexSet, JobId, License, NodeName, PartitionName, Period, ReservationName,
    TimeLimit, Timestamp, Tres, TresCounts,
};

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub name: ReservationName,
    /// Each occurrence has its own.
    pub id: u32,
    /// The occurrence that is in force, or else the next.
    pub period: Period,
    /// As it was last set. Repeats are counted from here, so that an hour which summer time skips shifts only one.
    pub anchor: Period,
    pub float: Option<Float>,
    pub flags: BTreeSet<ReservationFlag>,
    pub access: ReservationAccess,
    pub extent: Extent,
    /// In the cluster's order.
    pub nodes: Vec<ReservedNode>,
    pub licenses: Vec<License>,
    /// It ends once it has had no job for this long.
    pub purge_after: Option<Duration>,
    /// Other jobs may use it if they can leave within this time.
    pub max_start_delay: Option<Duration>,
    pub comment: String,
    pub has_begun: bool,
    /// When this occurrence last changed while in force. Its record in the history starts there.
    pub changed: Option<Timestamp>,
    /// Since when it has had no job, if it is to be purged.
    pub idle_since: Option<Timestamp>,
}

/// A start that stays the same distance ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Float {
    pub lead: Duration,
    /// Else the end floats too.
    pub has_fixed_end: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ReservationFlag {
    Maintenance,
    /// Its jobs may run before it, after it and outside it.
    Flex,
    Overlap,
    IgnoreJobs,
    Hourly,
    Daily,
    Weekday,
    Weekend,
    Weekly,
    /// Its nodes were named, and not counted.
    SpecificNodes,
    /// It follows the cluster's nodes.
    AllNodes,
    /// Its jobs may use any node.
    AnyNodes,
    /// No node is replaced.
    Static,
    /// It follows its partition's nodes.
    PartitionNodes,
    Floating,
    /// Nodes that get a job are replaced too.
    Replace,
    ReplaceDown,
    Purge,
    /// Jobs that still wait when it ends go on without it.
    NoHoldAfter,
    /// It takes jobs that do not ask for it.
    Magnetic,
    UserDelete,
}

impl ReservationFlag {
    /// The history stores it.
    pub fn name(self) -> &'static str {
        use ReservationFlag::*;
        match self {
            Maintenance => "MAINT",
            Flex => "FLEX",
            Overlap => "OVERLAP",
            IgnoreJobs => "IGNORE_JOBS",
            Hourly => "HOURLY",
            Daily => "DAILY",
            Weekday => "WEEKDAY",
            Weekend => "WEEKEND",
            Weekly => "WEEKLY",
            SpecificNodes => "SPEC_NODES",
            AllNodes => "ALL_NODES",
            AnyNodes => "ANY_NODES",
            Static => "STATIC",
            PartitionNodes => "PART_NODES",
            Floating => "TIME_FLOAT",
            Replace => "REPLACE",
            ReplaceDown => "REPLACE_DOWN",
            Purge => "PURGE_COMP",
            NoHoldAfter => "NO_HOLD_JOBS_AFTER_END",
            Magnetic => "MAGNETIC",
            UserDelete => "USER_DELETE",
        }
    }
}

/// A job must pass each list that is not empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReservationAccess {
    pub users: Roster,
    pub groups: Roster,
    /// Each stands for the accounts below it too.
    pub accounts: Roster,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roster {
    pub names: Vec<String>,
    /// Everyone but these is admitted.
    pub denies: bool,
}

impl Roster {
    pub fn admits(&self, is_own: impl Fn(&str) -> bool) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| is_own(name)) != self.denies
    }
}

/// How much was asked for. With no cores and no generic resources, nodes are held whole.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extent {
    pub partition: Option<PartitionName>,
    pub features: Option<Constraint>,
    pub node_count: Option<u32>,
    pub cores: Option<u32>,
    pub cores_per_node: Option<u32>,
    pub gres: Vec<Gres>,
    pub gres_per_node: Vec<Gres>,
}

impl Extent {
    pub fn is_partial(&self) -> bool {
        self.cores.or(self.cores_per_node).is_some()
            || !self.gres.is_empty()
            || !self.gres_per_node.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservedNode {
    pub node: NodeName,
    pub cores: IndexSet,
    pub threads_per_core: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gres: Vec<GresGrant>,
}

impl ReservedNode {
    pub fn cpus(&self) -> IndexSet {
        let threads = self.threads_per_core.max(1);
        self.cores.ranges().map(|cores| cores.start() * threads..=(cores.end() + 1) * threads - 1).collect()
    }
}

impl Reservation {
    /// One that holds nothing, admits everyone and has no length.
    pub fn blank(name: ReservationName) -> Self {
        let never = Period { since: Timestamp(0), until: Timestamp(0) };
        Self {
            name,
            id: 0,
            period: never,
            anchor: never,
            float: None,
            flags: BTreeSet::new(),
            access: ReservationAccess::default(),
            extent: Extent::default(),
            nodes: Vec::new(),
            licenses: Vec::new(),
            purge_after: None,
            max_start_delay: None,
            comment: String::new(),
            has_begun: false,
            changed: None,
            idle_since: None,
        }
    }

    pub fn has(&self, flag: ReservationFlag) -> bool {
        self.flags.contains(&flag)
    }

    pub fn may_overlap(&self) -> bool {
        self.has(ReservationFlag::Maintenance) || self.has(ReservationFlag::Overlap)
    }

    pub fn period_at(&self, now: Timestamp) -> Period {
        let Some(Float { lead, has_fixed_end }) = self.float else { return self.period };
        let (since, until) = (now + lead, self.period.until);
        match has_fixed_end {
            true => Period { since: since.min(until), until },
            false => Period { since, until: since + until.since(self.period.since) },
        }
    }

    pub fn is_active(&self, now: Timestamp) -> bool {
        self.period_at(now).contains(now)
    }

    /// Its mark for a job that runs in it.
    pub fn seal(&self, rules: &ReservationRules) -> InReservation {
        let overrun = rules.overrun.duration().filter(|_| !self.has(ReservationFlag::Flex));
        InReservation {
            name: self.name.clone(),
            id: self.id,
            until: overrun.map(|it| self.period.until + it),
        }
    }

    pub fn tres(&self) -> TresCounts {
        let mut counts = TresCounts::held([], &self.licenses);
        for held in &self.nodes {
            counts.add(Tres::Cpu, u64::from(held.cores.len()) * u64::from(held.threads_per_core));
            held.gres.iter().for_each(|grant| counts.add_gres(&grant.gres));
        }
        counts
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservationOnNode {
    pub name: ReservationName,
    pub until: Timestamp,
    pub is_maintenance: bool,
}

/// The reservation that a run is in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InReservation {
    pub name: ReservationName,
    pub id: u32,
    /// When the run must end, whatever its time limit.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReservationRules {
    /// How long a job may outlast its reservation.
    pub overrun: TimeLimit,
    /// Whoever may run in a reservation may delete it.
    pub users_delete: bool,
}

impl Default for ReservationRules {
    fn default() -> Self {
        Self { overrun: TimeLimit::Minutes(0), users_delete: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReservationWait {
    NotBegun(ReservationName, Timestamp),
    /// Its partition has come to take only jobs that name one.
    Required(PartitionName),
    /// It needs more than the cores or devices that its reservation has.
    TooSmall(ReservationName),
    /// Reservations keep so many of this licence.
    KeepsLicenses(License, Vec<ReservationName>),
    /// It would run into these, soonest first.
    KeptOut(Vec<ReservationAhead>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservationAhead {
    pub name: ReservationName,
    pub period: Period,
    pub is_maintenance: bool,
    pub is_partial: bool,
    pub has_begun: bool,
    /// Those of its nodes that the job could otherwise use.
    pub nodes: Vec<NodeName>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReservationFault {
    Unknown(ReservationName),
    Duplicate(ReservationName),
    BadName,
    Denied(ReservationName),
    /// The job's partition takes only jobs that name a reservation.
    RequiredByPartition(PartitionName),
    RequiredByQos(crate::QosName),
    InUse(JobId),
    Overlaps(ReservationName),
    /// This job may still be running on one of its nodes when it begins.
    JobInTheWay(JobId),
    /// Too little is free for the whole of its time. The partition is the one that was searched.
    TooFewFree(Option<PartitionName>),
    NoSuchFeatures,
    TooFewLicenses(String),
    NoResources,
    NobodyAdmitted,
    /// A list would both admit and deny, or lacks this name that was to be taken from it.
    BadUser(String),
    BadGroup(String),
    BadAccount(String),
    UsersAndGroups,
    BadTime,
    AlreadyBegun,
    DoesNotRepeat,
    SeveralRepeats,
    RepeatingFloat,
    ReplacesNamedNodes,
    ReplacesStaticNodes,
    /// Jobs here get whole nodes, so none could use a part of one.
    WholeNodesOnly,
    /// The cluster file declares one that cannot be made.
    Declared(ReservationName, Box<crate::Refusal>),
}

impl crate::Run {
    /// When a reservation ends it, whatever its time limit.
    pub fn cutoff(&self) -> Option<Timestamp> {
        self.reservation.iter().filter_map(|seal| seal.until).chain(self.yields_at).min()
    }

    /// The sooner of that and the end of its time limit.
    pub fn ends_by(&self) -> Option<Timestamp> {
        self.expires().into_iter().chain(self.cutoff()).min()
    }
}

impl crate::Job {
    /// The one that it runs in, or ran in.
    pub fn reservation(&self) -> Option<&InReservation> {
        self.run()?.reservation.as_deref()
    }

    /// That one, or else the first that it asks for.
    pub fn accounted_reservation(&self) -> Option<&ReservationName> {
        self.reservation().map(|seal| &seal.name).or(self.request.reservations.first())
    }

    /// Those that it asks for, or else the one that drew it in or has since ended.
    pub fn reservation_names(&self) -> &[ReservationName] {
        match self.reservation() {
            Some(seal) if self.request.reservations.is_empty() => std::slice::from_ref(&seal.name),
            _ => &self.request.reservations,
        }
    }
}

impl From<ReservationFault> for crate::Refusal {
    fn from(fault: ReservationFault) -> Self {
        Self::Reservation(fault)
    }
}
