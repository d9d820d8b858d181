//! A type for each kind of identifier.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl From<String> for $name {
            fn from(name: String) -> Self {
                Self(name.into())
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number!(
    /// A job, or one task of an array. Never reused.
    JobId(u32)
);
number!(
    /// How many times a job has been requeued: 0 on its first run.
    Attempt(u32)
);
number!(
    /// One call for instances. It grows with the clock, so a cluster restored from a backup repeats none.
    BatchId(u64)
);
number!(Uid(u32));
number!(Gid(u32));

name!(NodeName);
name!(PartitionName);
name!(PoolName);
name!(ReservationName);
name!(UserName);
name!(
    /// In lower case.
    AccountName
);
name!(
    /// In lower case.
    QosName
);
name!(
    /// An availability zone or domain.
    Zone
);
name!(
    /// A machine type in a cloud's catalogue.
    MachineName
);
name!(
    /// The cloud's own name for a machine, such as `local-4242`.
    InstanceId
);

impl JobId {
    /// Stands for a job that the caller may not see. No job has it.
    pub const HIDDEN: Self = Self(0);
}

impl Uid {
    pub const ROOT: Self = Self(0);
}

/// One run of a job. Reports about any other attempt than the current one are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub job: JobId,
    pub attempt: Attempt,
}

/// Which step of a run. The order is the one that `sacct` lists them in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum StepNumber {
    Batch,
    Numbered(u32),
    /// Drover's own work in the job, such as copying a file. It is not listed.
    Errand(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepId {
    pub run: RunId,
    pub number: StepNumber,
}

/// Chosen at random by a client, so that a request sent twice takes effect once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RequestKey(#[serde(with = "serde_bytes")] pub [u8; 16]);

/// Names one launch of a cloud node, so that a repeated launch yields the same instance.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LaunchKey {
    pub node: NodeName,
    /// Grows with every launch in the cluster.
    pub serial: u64,
}

/// The SHA-256 of a stored script or environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(#[serde(with = "serde_bytes")] pub [u8; 32]);
