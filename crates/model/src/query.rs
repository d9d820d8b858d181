//! Questions about jobs and nodes, and the shapes of their answers.

use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    ArrayTasks, ClusterConfig, Cost, GresGrant, Hardware, IndexSet, Job, JobId, JobState, MachineName, MiB,
    Node, NodeName, PartitionName, Step, Timestamp, Uid, Wait,
};

/// A job as a user names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobRef {
    /// One job, every task if the id is an array's, or every component if it is a leader's.
    Id(JobId),
    /// A component of a heterogeneous job, by its leader and offset.
    Component(JobId, u32),
    Tasks(JobId, IndexSet),
}

impl JobRef {
    pub fn id(&self) -> JobId {
        match self {
            Self::Id(id) | Self::Component(id, _) | Self::Tasks(id, _) => *id,
        }
    }

    /// The part of `job` that this names, if any: a record of many tasks is cut down to those named.
    pub fn select(&self, job: &Arc<Job>) -> Option<Arc<Job>> {
        let (id, wanted) = match self {
            Self::Id(id) => return (job.id == *id || job.family() == *id).then(|| job.clone()),
            Self::Component(leader, offset) => {
                let named =
                    job.component.is_some_and(|part| (part.leader, part.offset) == (*leader, *offset));
                return named.then(|| job.clone());
            }
            Self::Tasks(id, wanted) => (id, wanted),
        };
        let array = job.array.as_ref().filter(|array| array.id == *id)?;
        let common = match &array.tasks {
            ArrayTasks::One(index) => return wanted.contains(*index).then(|| job.clone()),
            ArrayTasks::Many(indexes) => indexes.intersection(wanted),
        };
        let tasks = match common.len() {
            0 => return None,
            1 => ArrayTasks::One(common.first()?),
            _ => ArrayTasks::Many(common),
        };
        let array = Some(Box::new(crate::ArrayPart { tasks, ..**array }));
        Some(Arc::new(Job { array, ..Job::clone(job) }))
    }
}

/// Jobs that match every list that is not empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobFilter {
    pub jobs: Vec<JobRef>,
    pub users: Vec<Uid>,
    pub names: Vec<String>,
    /// Whether `names` match whatever the case of their letters.
    pub names_in_any_case: bool,
    pub partitions: Vec<PartitionName>,
    /// `None` admits every state.
    pub states: Option<Vec<JobState>>,
    pub nodes: Vec<NodeName>,
    /// Whether `nodes` match those that a job has given up, too.
    pub former_nodes: bool,
    /// An action is meant for recurring jobs too. See `CronRules`.
    pub means_recurring: bool,
    /// A job that named no account is in `DEFAULT_ACCOUNT`.
    pub accounts: Vec<String>,
    /// A job that named none has `DEFAULT_QOS`.
    pub qos: Vec<String>,
    pub wckeys: Vec<String>,
    pub licenses: Vec<String>,
    pub reservations: Vec<crate::ReservationName>,
}

pub const DEFAULT_ACCOUNT: &str = "root";
pub const DEFAULT_QOS: &str = "normal";

/// The rule for each list of a filter: an empty one allows everything, and another needs one match.
pub fn allows<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

/// Whether some node is in both lists. Either may be as long as the cluster.
fn overlap<'a>(wanted: &[NodeName], mut held: impl Iterator<Item = &'a NodeName> + Clone) -> bool {
    /// Up to this length, a search is cheaper than a set.
    const FEW: usize = 16;
    if wanted.len() <= FEW || held.clone().nth(FEW).is_none() {
        return held.any(|node| wanted.contains(node));
    }
    let held: HashSet<_> = held.collect();
    wanted.iter().any(|node| held.contains(node))
}

impl JobFilter {
    pub fn only(job: JobRef) -> Self {
        Self { jobs: vec![job], ..Self::default() }
    }

    /// Whether `job` matches everything but `jobs` and `states`, whose meaning depends on who asks.
    pub fn admits(&self, job: &Job) -> bool {
        let request = &job.request;
        allows(&self.users, |uid| *uid == job.owner.uid)
            && allows(&self.names, |name| {
                *name == request.name || self.names_in_any_case && name.eq_ignore_ascii_case(&request.name)
            })
            && allows(&self.partitions, |name| {
                job.run().map_or_else(|| request.partitions.contains(name), |run| run.partition == *name)
            })
            && (self.nodes.is_empty() || self.names_node_of(job))
            && allows(&self.accounts, |name| {
                name.eq_ignore_ascii_case(request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT))
            })
            && allows(&self.qos, |name| name == request.qos.as_deref().unwrap_or(DEFAULT_QOS))
            && allows(&self.wckeys, |key| {
                request.wckey.as_ref().is_some_and(|own| own == key || own.strip_prefix('*') == Some(key))
            })
            && allows(&self.licenses, |name| request.resources.licenses.iter().any(|held| held.name == *name))
            && allows(&self.reservations, |name| job.reservation_names().contains(name))
    }

    fn names_node_of(&self, job: &Job) -> bool {
        let Some(run) = job.run() else { return false };
        let released = run.resizes.iter().filter(|_| self.former_nodes).flat_map(|resize| &resize.released);
        overlap(&self.nodes, run.shares.iter().chain(released).map(|share| &share.node))
    }

    pub fn admits_state(&self, state: JobState) -> bool {
        let base = if state == JobState::ReservationHold { JobState::Pending } else { state };
        self.states.as_ref().is_none_or(|states| states.contains(&state) || states.contains(&base))
    }
}

/// A question about the jobs that the controller holds in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueQuery {
    pub filter: JobFilter,
    /// Leave out jobs in hidden partitions, unless the caller is an administrator.
    pub hide_hidden: bool,
    /// Partitions that count as hidden from this caller. The controller fills them in.
    #[serde(skip)]
    pub also_hidden: Vec<PartitionName>,
    pub with_steps: bool,
    /// Work out when waiting jobs are expected to start.
    pub with_forecast: bool,
    /// Say what makes up each priority.
    pub with_factors: bool,
    /// Name the first jobs that go before each.
    pub with_ahead: bool,
    /// Say how the CPUs of each job's nodes are laid out.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub with_topologies: bool,
    /// Outlines will do. They lack some of a waiting job's texts.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub in_outline: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobView {
    pub job: Arc<Job>,
    /// Present for every pending job.
    pub wait: Option<Wait>,
    /// When it may first be preempted, if it has run and ever may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemptible_from: Option<Timestamp>,
    pub forecast: Option<Box<Forecast>>,
    /// Absent where the record says it all.
    pub ranking: Option<Box<crate::Ranking>>,
    /// Its live steps, if they were asked for or it is completing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Arc<Step>>,
    /// The cloud nodes that it has been given and still waits for, by phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub booting: Vec<(crate::BootPhase, Vec<NodeName>)>,
    /// If they were asked for, one for each share of its run. A node that has gone has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topologies: Vec<Option<crate::Topology>>,
}

impl JobView {
    /// For a record from the history.
    pub fn of(job: Arc<Job>) -> Self {
        let (wait, preemptible_from, forecast, ranking, steps, booting, topologies) = Default::default();
        Self { job, wait, preemptible_from, forecast, ranking, steps, booting, topologies }
    }

    pub fn places(&self) -> &[crate::Place] {
        self.ranking.as_ref().map_or(&[], |ranking| &ranking.places)
    }

    /// Since when it has been gaining priority with age.
    pub fn accrues_since(&self) -> Option<Timestamp> {
        let is_held = self.job.hold.is_some() && self.job.is_pending();
        self.ranking.as_ref().map_or(self.job.eligible.filter(|_| !is_held), |ranking| ranking.accrues_since)
    }

    /// Its priority now, in that partition or else in its first.
    pub fn priority(&self, partition: Option<&PartitionName>) -> u32 {
        let place = self.places().iter().find(|place| partition.is_none_or(|name| place.partition == *name));
        place.map_or_else(|| self.job.priority(), |place| place.priority)
    }
}

/// When and where the scheduler expects a job to start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forecast {
    pub start: Timestamp,
    pub partition: PartitionName,
    pub nodes: Vec<NodeName>,
    pub cpus: u32,
    /// What it would cost for an hour. `None` if it would have no cloud node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Cost>,
}

/// A question about every job that has been recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HistoryQuery {
    /// With `states`, a job must have been in one of them within the window.
    pub filter: JobFilter,
    /// Jobs that had not ended by then.
    pub since: Option<Timestamp>,
    /// Jobs that had been submitted by then.
    pub until: Option<Timestamp>,
    /// Every attempt of a requeued job, not only the last.
    pub all_attempts: bool,
    pub with_steps: bool,
}

/// One attempt of a job, with its steps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryRecord {
    pub job: Arc<Job>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeView {
    pub node: Arc<Node>,
    /// Its agent is connected.
    pub responding: bool,
    /// In the cluster file's order.
    pub partitions: Vec<PartitionName>,
    pub jobs: Vec<JobId>,
    pub used_cpus: u32,
    pub used_memory: MiB,
    pub used_gres: Vec<GresGrant>,
    /// One of its jobs is completing.
    pub completing: bool,
    /// It will power down once its jobs have ended.
    pub powering_down: bool,
    /// The reservation that has some of it now. One for maintenance comes first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reservation: Option<crate::ReservationOnNode>,
    /// When it last became idle.
    pub idle_since: Option<Timestamp>,
    /// As of its last heartbeat.
    #[serde(default)]
    pub load: Option<NodeLoad>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeLoad {
    /// The load average over five minutes, times 100.
    pub hundredths: u32,
    pub free_memory: MiB,
}

/// The cluster's settings, without its jobs and nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterView {
    pub config: Arc<ClusterConfig>,
    /// What the caller may see. The rest is left out of `config`, and of every other answer.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub sight: crate::Sight,
    /// The file that `scontrol reconfigure` reads.
    pub config_file: Option<String>,
    /// That file was read with `--set`.
    #[serde(default)]
    pub has_variables: bool,
    pub controller_host: String,
    pub controller_user: Uid,
    pub controller_started: Timestamp,
    #[serde(default)]
    pub controller_version: String,
    /// The controller's clock as it answered.
    #[serde(default)]
    pub controller_clock: Option<Timestamp>,
    /// When the scheduler last planned ahead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_backfill: Option<Timestamp>,
    pub next_job: JobId,
    /// Those that the caller is in none of the groups of. They are hidden from the caller.
    #[serde(default)]
    pub barred_partitions: Vec<PartitionName>,
    pub machines: Vec<MachineView>,
    /// Licences that running jobs hold.
    pub licenses_in_use: Vec<crate::License>,
}

impl ClusterView {
    /// Whether listings leave the partition out, unless they are asked for all.
    pub fn hides(&self, partition: &crate::Partition) -> bool {
        partition.hidden || self.barred_partitions.contains(&partition.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MachineView {
    pub name: MachineName,
    pub advertised: Hardware,
    /// What a node of this type is planned with while it is off.
    pub planned: Hardware,
    /// `planned` comes from a machine that booted.
    pub measured: bool,
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    #[test]
    fn lists_of_nodes_overlap_whatever_their_lengths() {
        let nodes = |range: Range<u32>| Vec::from_iter(range.map(|at| NodeName::from(format!("n{at}"))));
        for (wanted, held) in [(1, 1), (1, 100), (100, 1), (100, 100)] {
            let meets = |first: u32| overlap(&nodes(0..wanted), nodes(first..first + held).iter());
            assert!(meets(wanted - 1) && !meets(wanted), "{wanted} {held}");
        }
    }
}
