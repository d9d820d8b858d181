//! JSON Web Tokens: those of the REST API, and the dashboard's sessions. All that is here may block.

mod crypto;
mod site;

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use drover_model::limits::{MAX_TOKEN_BYTES, check_size};
use drover_model::{ApiSettings, Gid, Refusal, TokenSubject, Uid};
use drover_wire::{lock, now, random_bytes};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::hub::Hub;

const SECRETS: (&str, &str) = ("secrets", "tokens");
/// In the header of a session's token.
const SESSION_KEY_ID: &str = "drover-dashboard";
/// Long enough to set up a tunnel in.
const CODE_LIFE: Duration = Duration::from_secs(600);
const MAX_CODES_PER_USER: usize = 16;

#[derive(Default)]
pub struct Tokens {
    secrets: OnceLock<Secrets>,
    /// Held while those are fetched or made.
    fetching: Mutex<()>,
    invitations: Mutex<HashMap<Uid, VecDeque<Invitation>>>,
}

/// Two, so that a session can never pass for a token of the API.
#[derive(Serialize, Deserialize)]
struct Secrets {
    api: [u8; 32],
    sessions: [u8; 32],
}

struct Invitation {
    /// The code's hash, so that the time of a comparison tells nothing.
    hash: [u8; 32],
    gid: Gid,
    lifespan: Duration,
    made: Instant,
}

impl Tokens {
    pub fn invite(&self, (uid, gid): (Uid, Gid), lifespan: Duration) -> String {
        let (code, mut all) = (hex::encode(random_bytes::<16>()), lock(&self.invitations));
        all.retain(|_, own| own.back().is_some_and(|last| last.made.elapsed() < CODE_LIFE));
        let own = all.entry(uid).or_default();
        own.push_back(Invitation { hash: Sha256::digest(&code).into(), gid, lifespan, made: Instant::now() });
        own.drain(..own.len().saturating_sub(MAX_CODES_PER_USER));
        code
    }
}

/// They are made when they are first needed.
fn secrets(hub: &Hub) -> Result<&Secrets, Refusal> {
    let _turn = lock(&hub.tokens.fetching);
    if let Some(secrets) = hub.tokens.secrets.get() {
        return Ok(secrets);
    }
    let fetch = || {
        let mut store = hub.open_store()?;
        if let Some(secrets) = store.entry(SECRETS.0, SECRETS.1)? {
            return Ok(secrets);
        }
        let secrets = Secrets { api: random_bytes(), sessions: random_bytes() };
        store.put_entry(SECRETS.0, SECRETS.1, Some(&secrets)).map(|()| secrets)
    };
    let secrets =
        fetch().map_err(|error| Refusal::StoreFailed(format!("cannot keep the key for tokens: {error}")))?;
    Ok(hub.tokens.secrets.get_or_init(|| secrets))
}

fn shared_secret(hub: &Hub, settings: &ApiSettings) -> Result<Vec<u8>, Refusal> {
    match (&settings.token_key, &settings.jwks) {
        (Some(path), _) => site::secret(path),
        (None, Some(_)) => Err(declined("this site takes its tokens from an identity provider")),
        (None, None) => Ok(secrets(hub)?.api.into()),
    }
}

fn declined(reason: impl Into<String>) -> Refusal {
    Refusal::Declined(reason.into())
}

fn sign(mut claims: Value, lifespan: Duration, kid: Option<&str>, secret: &[u8]) -> Result<String, Refusal> {
    crypto::install();
    let issued = now().seconds();
    (claims["iat"], claims["exp"]) =
        (issued.into(), issued.saturating_add_unsigned(lifespan.as_secs()).into());
    let header = Header { kid: kid.map(str::to_owned), ..Header::new(Algorithm::HS256) };
    let token = EncodingKey::from_secret(secret).and_then(|key| jsonwebtoken::encode(&header, &claims, &key));
    token.map_err(|error| declined(format!("cannot sign a token: {error}")))
}

pub fn issue(hub: &Hub, user: &str, lifespan: Duration) -> Result<String, Refusal> {
    check_size("user name", user.len(), 256)?;
    sign(json!({ "sun": user }), lifespan, None, &shared_secret(hub, &hub.snapshot().config().settings.api)?)
}

pub fn redeem(hub: &Hub, code: &str) -> Result<String, Refusal> {
    let hash: [u8; 32] = Sha256::digest(code).into();
    let found = lock(&hub.tokens.invitations).iter_mut().find_map(|(uid, own)| {
        Some((*uid, own.remove(own.iter().position(|it| it.hash == hash && it.made.elapsed() < CODE_LIFE)?)?))
    });
    let (uid, Invitation { gid, lifespan, .. }) =
        found.ok_or_else(|| declined("this link has been used, or is too old"))?;
    sign(json!({ "uid": uid.0, "gid": gid.0 }), lifespan, Some(SESSION_KEY_ID), &secrets(hub)?.sessions)
}

/// A token that will not do is `Declined`, with the reason.
pub fn verify(hub: &Hub, token: &str) -> Result<TokenSubject, Refusal> {
    crypto::install();
    let header = jsonwebtoken::decode_header(token).ok().filter(|_| token.len() <= MAX_TOKEN_BYTES);
    let header = header.ok_or_else(|| declined("the token is not a JSON Web Token"))?;
    let snapshot = hub.snapshot();
    let (settings, is_session) =
        (&snapshot.config().settings.api, header.kid.as_deref() == Some(SESSION_KEY_ID));
    let keys = match (header.alg, &settings.jwks) {
        (Algorithm::HS256, _) if is_session => {
            Vec::from_iter(DecodingKey::from_secret(&secrets(hub)?.sessions))
        }
        (Algorithm::HS256, _) => Vec::from_iter(DecodingKey::from_secret(&shared_secret(hub, settings)?)),
        (Algorithm::RS256, Some(path)) if !is_session => site::public_keys(path, header.kid.as_deref())?,
        (other, _) => {
            return Err(declined(format!("this site takes no token that is signed with {other:?}")));
        }
    };
    let claims = claims(token, header.alg, &keys).map_err(declined)?;
    let id = |name| claims[name].as_u64()?.try_into().ok();
    let subject = match is_session {
        true => id("uid").zip(id("gid")).map(|(uid, gid)| TokenSubject::Viewer(Uid(uid), Gid(gid))),
        false => {
            let mut names = ["sun", "username"].into_iter().chain(settings.user_claim.as_deref());
            names.find_map(|name| claims[name].as_str()).map(|name| TokenSubject::Named(name.to_owned()))
        }
    };
    subject.ok_or_else(|| declined("the token names no user; it needs the claim `sun`"))
}

fn claims(token: &str, algorithm: Algorithm, keys: &[DecodingKey]) -> Result<Value, &'static str> {
    let mut validation = Validation::new(algorithm);
    // As in Slurm, whatever the site's keys have signed is meant for the cluster.
    (validation.leeway, validation.validate_nbf, validation.validate_aud) = (0, true, false);
    for key in keys {
        match jsonwebtoken::decode::<Value>(token, key, &validation).map_err(|error| error.into_kind()) {
            Ok(data) => return Ok(data.claims),
            Err(ErrorKind::InvalidSignature) => {}
            Err(ErrorKind::ExpiredSignature) => return Err("the token has expired"),
            Err(ErrorKind::ImmatureSignature) => return Err("the token is not valid yet"),
            Err(ErrorKind::MissingRequiredClaim(_)) => return Err("the token needs the claim `exp`"),
            Err(_) => return Err("the token is malformed"),
        }
    }
    Err("the token was not signed with a key of this cluster's")
}
