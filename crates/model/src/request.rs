//! What a user submits. It is kept apart from the allocation, so a requeued job asks again.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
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

/// Declares `JobRequest` and its `JobTerms`, which are stored and sent as one flat record.
macro_rules! job_request {
    (
        own { $($(#[$own_doc:meta])* $own:ident: $own_type:ty,)* }
        terms { $($(#[$term_doc:meta])* $term:ident: $term_type:ty,)* }
    ) => {
        /// It dereferences to its terms, and copies them if they are changed while others share them.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
        #[serde(from = "Flat")]
        pub struct JobRequest {
            $($(#[$own_doc])* pub $own: $own_type,)*
            /// The controller has checked what its user asked for, and the site's filters may have added
            /// privileges. No client can send it, and no job keeps it.
            pub is_screened: bool,
            pub terms: Arc<JobTerms>,
        }

        /// The part of a request that many jobs have in common, and so keep once.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub struct JobTerms {
            $($(#[$term_doc])* pub $term: $term_type,)*
        }

        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Flat {
            $($own: $own_type,)*
            $($term: $term_type,)*
        }

        impl From<Flat> for JobRequest {
            fn from(Flat { $($own,)* $($term,)* }: Flat) -> Self {
                Self { $($own,)* is_screened: false, terms: Arc::new(JobTerms { $($term,)* }) }
            }
        }

        impl From<Arc<JobTerms>> for JobRequest {
            fn from(terms: Arc<JobTerms>) -> Self {
                Self { $($own: Default::default(),)* is_screened: false, terms }
            }
        }

        impl Serialize for JobRequest {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let is_set = [$(!is_default(&self.$own),)* $(!is_default(&self.$term),)*];
                let count = is_set.iter().filter(|is_set| **is_set).count();
                let (mut record, mut is_set) = (serializer.serialize_struct("JobRequest", count)?, is_set.into_iter());
                $(if is_set.next() == Some(true) { record.serialize_field(stringify!($own), &self.$own)? })*
                $(if is_set.next() == Some(true) { record.serialize_field(stringify!($term), &self.$term)? })*
                record.end()
            }
        }
    };
}

job_request! {
    own {
        name: String,
        comment: Option<String>,
        /// The script's path, or `srun`'s program. `None` for `--wrap` and a script on standard input.
        command: Option<Arc<str>>,
        work_dir: Arc<str>,
        /// A batch job's files, as patterns that are yet to be expanded.
        files: JobFiles,
        submit_line: String,
        /// The session of the submitting process.
        submit_session: u32,
    }
    terms {
        /// Empty asks for the default partition, which the controller fills in.
        partitions: Vec<PartitionName>,
        /// It runs in the first of these that has room.
        reservations: Vec<crate::ReservationName>,
        /// The last of those, once it has gone from under the waiting job.
        lost_reservation: Option<crate::ReservationName>,
        /// It has its nodes whole, and they reboot before it starts.
        reboot: bool,
        resources: Resources,
        time_limit: Option<TimeLimit>,
        /// The job accepts a limit as low as this, if it starts sooner so.
        time_min: Option<TimeLimit>,
        begin: Option<Timestamp>,
        deadline: Option<Timestamp>,
        /// It is an entry of a crontab.
        cron: Option<Box<crate::Recurrence>>,
        nice: i32,
        /// What an administrator has added to its priority.
        site_factor: i32,
        /// Set by an administrator, in place of the computed priority.
        priority: Option<u32>,
        /// `None` follows the site's setting.
        requeue: Option<bool>,
        /// `None` follows the site's setting.
        kill_on_invalid_dependency: Option<bool>,
        /// Carry on when a node other than the first is lost.
        survive_node_loss: bool,
        warning: Option<WarningSignal>,
        mail: Option<Box<crate::Mail>>,
        /// An allocation that lives on with no client, until it is cancelled or runs out of time.
        unattended: bool,
        oversight: crate::Oversight,
        account: Option<String>,
        qos: Option<String>,
        /// All that it named, if that was several. The controller fills them in, and makes `qos` one of them.
        qos_choices: Vec<crate::QosName>,
        /// The resources that the site listed besides the usual ones, when the job was submitted.
        more_tres: Vec<crate::Tres>,
        wckey: Option<String>,
        admin_comment: Option<String>,
        submit_host: String,
    }
}

impl Deref for JobRequest {
    type Target = JobTerms;

    fn deref(&self) -> &JobTerms {
        &self.terms
    }
}

impl DerefMut for JobRequest {
    fn deref_mut(&mut self) -> &mut JobTerms {
        Arc::make_mut(&mut self.terms)
    }
}

impl From<JobTerms> for JobRequest {
    fn from(terms: JobTerms) -> Self {
        Arc::new(terms).into()
    }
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WarningSignal {
    pub signal: i32,
    pub seconds_before: u32,
    /// Signal the batch shell, rather than the steps.
    pub batch_shell: bool,
    /// The job may borrow a reservation's nodes, since it can leave them at this notice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub for_reservations: bool,
}
