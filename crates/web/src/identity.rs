//! Whom a request comes from. No cookie is ever used, so a browser adds nothing to another site's request.

use drover_api::{Caller, Fault};
use drover_model::{Bearer, Gid, Refusal, TokenOrder, TokenSubject, Uid};
use drover_wire::{ClientError, Reply, Request, users};
use http::HeaderMap;
use http::header::{AUTHORIZATION, HOST, ORIGIN};

use crate::Server;

pub struct Visitor {
    pub caller: Caller,
    /// They are root, or run the controller.
    pub is_root: bool,
    /// The token is a session of the dashboard.
    pub is_viewer: bool,
    pub cluster: String,
}

pub fn header(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim).filter(|text| !text.is_empty())
}

/// Whether a browser sends it for a page of another origin. That matters behind a proxy that adds tokens.
pub fn is_foreign(headers: &HeaderMap) -> bool {
    match (header(headers, "sec-fetch-site"), headers.contains_key(ORIGIN)) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, false) => false,
        (None, true) => {
            let pair = header(headers, ORIGIN)
                .and_then(|origin| origin.split_once("://"))
                .zip(header(headers, HOST));
            !pair.is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
        }
    }
}

pub struct Credentials {
    token: String,
    user: Option<String>,
}

impl Credentials {
    pub fn of(headers: &HeaderMap) -> Result<Self, Fault> {
        let scheme = header(headers, AUTHORIZATION).and_then(|text| text.split_once(' '));
        let bearer =
            scheme.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let token = header(headers, "x-slurm-user-token").or(bearer).ok_or_else(|| {
            Fault::unauthorized(
                "Authentication failure: send a token from `scontrol token` as X-SLURM-USER-TOKEN",
            )
        })?;
        let user = headers
            .get("x-slurm-user-name")
            .map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
        Ok(Self { token: token.into(), user: user.filter(|name| !name.is_empty()) })
    }

    /// It blocks.
    pub fn check(self, server: &Server) -> Result<Visitor, Fault> {
        let Bearer { subject, owner, cluster } = match server
            .own_client()
            .call(&Request::Tokens(TokenOrder::Verify(self.token)))
        {
            Ok(Reply::Bearer(bearer)) => bearer,
            Err(ClientError::Refused(Refusal::Declined(reason))) => return Err(Fault::unauthorized(reason)),
            other => return Err(other.err().unwrap_or_else(ClientError::unexpected).into()),
        };
        let is_root = |uid| [Uid::ROOT, owner].contains(&uid);
        let (own, is_viewer) = match subject {
            TokenSubject::Named(name) => (find(&name)?, false),
            TokenSubject::Viewer(uid, gid) => ((uid, gid), true),
        };
        let (uid, gid) = match self.user.map(|name| find(&name)).transpose()? {
            Some(other) if other.0 != own.0 && is_root(own.0) && !is_viewer => other,
            Some(other) if other.0 != own.0 => {
                return Err(Fault::unauthorized("the token is not that of the user in X-SLURM-USER-NAME"));
            }
            _ => own,
        };
        Ok(Visitor { caller: Caller::new(uid, gid), is_root: is_root(uid), is_viewer, cluster })
    }
}

/// Only by name: an identity provider may let its users call themselves `0`.
fn find(name: &str) -> Result<(Uid, Gid), Fault> {
    let unknown =
        || Fault::unauthorized(format_args!("this host knows no user {}", drover_api::form::excerpt(name)));
    users::login(name).ok_or_else(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_browser_on_another_origin_is_foreign() {
        let is_foreign = |pairs: &[(&'static str, &str)]| {
            let pairs = pairs.iter().chain(&[("host", "127.0.0.1:80")]);
            is_foreign(&pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect())
        };
        assert!(!is_foreign(&[]) && !is_foreign(&[("origin", "http://127.0.0.1:80")]));
        assert!(!is_foreign(&[("sec-fetch-site", "same-origin"), ("origin", "https://proxy.example")]));
        assert!(is_foreign(&[("origin", "http://127.0.0.1:81")]) && is_foreign(&[("origin", "null")]));
        assert!(is_foreign(&[("sec-fetch-site", "same-site")]));
    }
}
