//! What a host and a controller say to each other over TLS, before or in place of a client's requests.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use drover_model::{Gid, InstanceId, NodeName, PartitionName, Timestamp, Uid, UserEntry};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::boot::{FromMachine, Preparation};
use crate::frame;

/// How often a controller tells each host its `Standing`, unless they agree on a longer interval.
pub const STANDING_INTERVAL: Duration = Duration::from_millis(500);
const TOKEN_PREFIX: &str = "drover1.";

/// The first message on a connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Greeting {
    /// Answered by `Certificate`. It needs no certificate.
    Join { secret: ByteBuf, name: NodeName, public_key: ByteBuf },
    /// Answered by `Certificate`.
    Renew { public_key: ByteBuf },
    /// Answered by `Standing`, again and again, or by `Elsewhere`.
    Watch,
    /// Answered by `Ready`. The connection then stands for one that this user made to the host's socket.
    Relay {
        uid: Uid,
        gid: Gid,
        clock: Timestamp,
        /// What the host knows of the user. A compute node is not believed.
        #[serde(default)]
        user_entry: Option<UserEntry>,
    },
    /// From `drover boot`.
    Machine(FromMachine),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Response {
    Refused(String),
    Certificate {
        certificate: ByteBuf,
        name: NodeName,
        is_node: bool,
    },
    Standing(Standing),
    Ready,
    /// A standby's answer to `Watch`: the controllers that it knows.
    Elsewhere(Vec<String>),
    Preparation(Box<Preparation>),
    /// The leader's answer to a machine that should ask again soon.
    NotYet(String),
    /// Its answer to one that is no node and never will be.
    Dismissed(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// Higher for each later leader.
    pub term: i64,
    /// False while it cannot renew its lease, when another may have taken over.
    pub is_sure: bool,
    /// The address of every controller.
    pub controllers: Vec<String>,
    /// The host should ask for a new certificate.
    pub renew: bool,
    /// What a large cluster offers a compute node in place of `STANDING_INTERVAL`. It holds from the node's
    /// `Consent`, and also spaces the node's searches for a leader.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
}

/// All that a host says after `Watch`, once: it heeds each `Standing`'s interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consent {}

impl Consent {
    pub const MAX_BYTES: usize = 256;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It runs jobs. These apply if the cluster file has no node of its name.
    Node { partitions: Vec<PartitionName>, features: Vec<String> },
    /// It speaks for any user, and for root as an administrator.
    Login,
}

/// What a token lets one host do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invitation {
    /// Without it, the host may take any name that no other has.
    pub name: Option<NodeName>,
    pub role: Role,
    /// How long each of the host's certificates lasts.
    pub lifetime: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostView {
    pub name: NodeName,
    pub role: Role,
    pub expires: Timestamp,
    /// Of a pool's machine.
    #[serde(default)]
    pub instance: Option<InstanceId>,
}

/// All that a new host needs: where the cluster is, how to know it, and the secret that admits it once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub controllers: Vec<String>,
    pub authority: ByteBuf,
    pub secret: ByteBuf,
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{TOKEN_PREFIX}{}", URL_SAFE_NO_PAD.encode(frame::to_bytes(self)))
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = text.trim().strip_prefix(TOKEN_PREFIX).and_then(|text| URL_SAFE_NO_PAD.decode(text).ok());
        bytes
            .and_then(|bytes| frame::from_bytes(&bytes).ok())
            .ok_or("this is not a whole token; copy all that `drover token` printed")
    }
}
