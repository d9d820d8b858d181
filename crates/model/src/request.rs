//! What a user submits. It is kept apart from the allocation, so a requeued job asks again.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Dependencies, Gid, IndexSet, PartitionName, RequestKey, Resources, TimeLimit, Timestamp, Uid, is_default,
};

/// One call of `sbatch` or `srun`, less its script and environment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submission {
    pub key: RequestKey,
    pub request: JobRequest,
    pub array: Option<ArrayRequest>,
    pub dependencies: Dependencies,
    pub hold: bool,
    /// Refuse the job unless it can start at once.
    pub immediate: bool,
    /// The further components of a heterogeneous job, which all start together.
    #[serde(default)]
    pub components: Vec<JobRequest>,
    /// Root may submit a job for another user.
    #[serde(default)]
    pub run_as: Option<(Uid, Gid)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayRequest {
    pub indexes: IndexSet,
    /// The most tasks that may run at once.
    pub throttle: Option<u32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRequest {
    pub name: String,
    /// Empty asks for the default partition, which the controller fills in.
    pub partitions: Vec<PartitionName>,
    /// It runs in the first of these that has room.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<crate::ReservationName>,
    /// The last of those, once it has gone from under the waiting job.
    pub lost_reservation: Option<crate::ReservationName>,
    /// It has its nodes whole, and they reboot before it starts.
    #[serde(skip_serializing_if = "is_default")]
    pub reboot: bool,
    pub resources: Resources,
    pub time_limit: Option<TimeLimit>,
    /// The job accepts a limit as low as this, if it starts sooner so.
    pub time_min: Option<TimeLimit>,
    pub begin: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    /// It is an entry of a crontab.
    pub cron: Option<Box<crate::Recurrence>>,
    #[serde(skip_serializing_if = "is_default")]
    pub nice: i32,
    /// What an administrator has added to its priority.
    #[serde(skip_serializing_if = "is_default")]
    pub site_factor: i32,
    /// Set by an administrator, in place of the computed priority.
    pub priority: Option<u32>,
    /// `None` follows the site's setting.
    pub requeue: Option<bool>,
    /// `None` follows the site's setting.
    pub kill_on_invalid_dependency: Option<bool>,
    /// Carry on when a node other than the first is lost.
    #[serde(skip_serializing_if = "is_default")]
    pub survive_node_loss: bool,
    pub warning: Option<WarningSignal>,
    pub mail: Option<Box<crate::Mail>>,
    /// An allocation that lives on with no client, until it is cancelled or runs out of time.
    #[serde(skip_serializing_if = "is_default")]
    pub unattended: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub oversight: crate::Oversight,
    pub account: Option<String>,
    pub qos: Option<String>,
    /// All that it named, if that was several. The controller fills them in, and makes `qos` one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub qos_choices: Vec<crate::QosName>,
    /// The resources that the site listed besides the usual ones, when the job was submitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_tres: Vec<crate::Tres>,
    pub wckey: Option<String>,
    pub comment: Option<String>,
    pub admin_comment: Option<String>,
    /// The script's path, or `srun`'s program. `None` for `--wrap` and a script on standard input.
    pub command: Option<String>,
    pub work_dir: String,
    /// A batch job's files, as patterns that are yet to be expanded.
    #[serde(skip_serializing_if = "is_default")]
    pub files: JobFiles,
    pub submit_host: String,
    pub submit_line: String,
    /// The session of the submitting process.
    pub submit_session: u32,
    /// The controller has checked what its user asked for, and the site's filters may have added privileges.
    /// No client can send it, and no job keeps it.
    #[serde(skip)]
    pub is_screened: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobFiles {
    pub input: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    /// Append rather than truncate. `None` follows the site's setting.
    pub append: Option<bool>,
}

/// A signal sent ahead of the time limit, or when the node is about to be reclaimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WarningSignal {
    pub signal: i32,
    pub seconds_before: u32,
    /// Signal the batch shell, rather than the steps.
    pub batch_shell: bool,
    /// The job may borrow a reservation's nodes, since it can leave them at this notice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub for_reservations: bool,
}
