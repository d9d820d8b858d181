//! Who may use the REST API and the dashboard, and where they are served.

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Gid, Uid};

/// Paths are on each controller's host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiSettings {
    /// Beside the loopback port that is always served.
    pub listen: Option<SocketAddr>,
    pub certificate: Option<String>,
    pub private_key: Option<String>,
    /// The site's own secret for HS256, in place of the cluster's.
    pub token_key: Option<String>,
    /// Keys for RS256. With these, HS256 is off unless `token_key` is set.
    pub jwks: Option<String>,
    /// The claim that names the user, where there is no `sun` or `username`.
    pub user_claim: Option<String>,
    pub users_make_tokens: bool,
    /// It does not bind administrators.
    pub max_token_lifespan: Option<Duration>,
    /// For each user, who may also send two seconds' worth at once.
    pub requests_per_second: u32,
}

impl Default for ApiSettings {
    fn default() -> Self {
        Self {
            listen: None,
            certificate: None,
            private_key: None,
            token_key: None,
            jwks: None,
            user_claim: None,
            users_make_tokens: true,
            max_token_lifespan: None,
            requests_per_second: 500,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListenFault {
    /// Tokens would cross a network in the clear.
    NeedsTls,
    HalfAnIdentity,
    NoAddress,
}

impl ApiSettings {
    pub fn listen_fault(&self) -> Option<ListenFault> {
        match (self.listen, self.certificate.is_some(), self.private_key.is_some()) {
            (_, true, false) | (_, false, true) => Some(ListenFault::HalfAnIdentity),
            (None, true, _) => Some(ListenFault::NoAddress),
            (Some(address), false, _) if !address.ip().is_loopback() => Some(ListenFault::NeedsTls),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TokenOrder {
    /// A token for the API, by default the caller's own.
    Issue {
        user: Option<String>,
        lifespan: Duration,
    },
    /// A code that buys the caller one session of the dashboard, of this length.
    Invite(Duration),
    /// The session's token, for such a code.
    Redeem(String),
    Verify(String),
}

/// What a valid token says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bearer {
    pub subject: TokenSubject,
    /// Who runs the controller. That user's token, like root's, may speak for anyone.
    pub owner: Uid,
    pub cluster: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TokenSubject {
    Named(String),
    /// It opens the dashboard, and nothing else.
    Viewer(Uid, Gid),
}
