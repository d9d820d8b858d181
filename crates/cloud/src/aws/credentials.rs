//! Finds credentials where AWS's own tools look, and keeps them fresh.

use std::process::Stdio;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use reqwest::{RequestBuilder, Url};
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::profile;
use crate::http::{self, rejected};
use crate::provider::{Environment, Result};
use crate::wording::excerpt;

/// An instance's role has its next keys five minutes before the last expire.
const RENEW_AHEAD: SignedDuration = SignedDuration::from_mins(4);
/// Keys with no expiry are read again this often, since their file may be rewritten.
const REREAD_AFTER: Duration = Duration::from_secs(300);
/// Between searches that fail, or that give keys which are about to expire.
const SEARCH_PAUSE: Duration = Duration::from_secs(5);
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(60);
const METADATA_TIMEOUT: Duration = Duration::from_secs(5);
/// Settings and variables that take a login or a call to STS, which are left to the AWS CLI.
const CLI_SETTINGS: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];
const CLI_VARIABLES: [&str; 3] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
];

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
    expires: Option<Timestamp>,
    /// For messages.
    pub source: String,
}

type Found = std::result::Result<Keys, String>;

impl Keys {
    fn new(id: &str, secret: &str, token: Option<&str>, source: &str) -> Found {
        let token = token.filter(|token| !token.is_empty());
        let is_sound = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        if ![id, secret].into_iter().chain(token).all(is_sound) {
            return Err(format!("a key from {source} is empty, or has a space or another odd character"));
        }
        let token = token.map(str::to_owned);
        Ok(Self { id: id.into(), secret: secret.into(), token, expires: None, source: source.into() })
    }

    /// As a `credential_process` prints them, or a metadata server gives them.
    fn from_json(json: &[u8], source: &str) -> Found {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Document {
            access_key_id: String,
            secret_access_key: String,
            #[serde(alias = "Token")]
            session_token: Option<String>,
            expiration: Option<String>,
        }
        // The parser's own message could quote a secret.
        let document: Document = serde_json::from_slice(json)
            .map_err(|_| format!("{source} gave no JSON with AccessKeyId and SecretAccessKey"))?;
        let expires = document.expiration.map(|text| text.parse()).transpose();
        let expires = expires.map_err(|error| format!("{source} gave a bad Expiration: {error}"))?;
        let token = document.session_token.as_deref();
        Ok(Self {
            expires,
            ..Self::new(&document.access_key_id, &document.secret_access_key, token, source)?
        })
    }

    fn expires_within(&self, span: SignedDuration) -> bool {
        self.expires.is_some_and(|at| at.duration_since(Timestamp::now()) <= span)
    }
}

struct Search {
    found: Found,
    at: Instant,
    /// AWS has turned away what was found, and a second search found the same.
    is_refused: bool,
}

pub struct Chain {
    profile: Option<String>,
    environment: Environment,
    metadata: Option<Url>,
    /// Held through a search, so that calls which overlap share one.
    last: Mutex<Option<Search>>,
}

impl Chain {
    pub fn new(profile: Option<String>, environment: Environment, metadata: Option<Url>) -> Self {
        Self { profile, environment, metadata, last: Mutex::new(None) }
    }

    pub async fn get(&self) -> Result<Keys> {
        let mut last = self.last.lock().await;
        let holds = |search: &&Search| {
            let is_fresh = |keys: &Keys| match keys.expires {
                Some(_) => !keys.expires_within(RENEW_AHEAD),
                None => search.at.elapsed() < REREAD_AFTER,
            };
            search.at.elapsed() < SEARCH_PAUSE || search.found.as_ref().is_ok_and(is_fresh)
        };
        let found = match last.as_ref().filter(holds) {
            Some(search) => search.found.clone(),
            None => self.renew(&mut last).await,
        };
        found.map_err(|cause| rejected(format!("no AWS credentials: {cause}")))
    }

    /// Other keys than those that AWS has just turned away, if there are any.
    pub async fn replace(&self, refused: &Keys) -> Option<Keys> {
        let mut last = self.last.lock().await;
        let search = last.as_ref()?;
        let mut found = search.found.clone();
        if found.as_ref() == Ok(refused) && !(search.is_refused && search.at.elapsed() < SEARCH_PAUSE) {
            found = self.renew(&mut last).await;
            last.as_mut()?.is_refused = found.as_ref() == Ok(refused);
        }
        found.ok().filter(|keys| keys != refused)
    }

    /// While a source fails, the keys that it gave before serve until they expire.
    async fn renew(&self, last: &mut Option<Search>) -> Found {
        let old = last.as_ref().and_then(|search| search.found.clone().ok());
        let found = self.search().await.or_else(|cause| {
            let old = old.filter(|keys| keys.expires.is_some() && !keys.expires_within(SignedDuration::ZERO));
            old.inspect(|_| tracing::warn!(%cause, "cannot renew the AWS credentials")).ok_or(cause)
        });
        *last = Some(Search { found: found.clone(), at: Instant::now(), is_refused: false });
        found
    }

    /// A source that is set up but fails ends the search, since the next one may be another account's.
    async fn search(&self) -> Found {
        let variable = |name| self.environment.get(name);
        if let (None, Some(id)) = (&self.profile, variable("AWS_ACCESS_KEY_ID")) {
            let secret = variable("AWS_SECRET_ACCESS_KEY")
                .ok_or("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not")?;
            return Keys::new(id, secret, variable("AWS_SESSION_TOKEN"), "the environment");
        }
        let named = self.profile.as_deref().or_else(|| variable("AWS_PROFILE"));
        let name = named.unwrap_or("default");
        let [config, credentials] = profile::files(&self.environment);
        let files = format!("{} or {}", credentials.display(), config.display());
        let settings = match (profile::read(name, &self.environment)?, named) {
            (None, Some(_)) => return Err(format!("there is no profile {name} in {files}")),
            (settings, _) => settings.unwrap_or_default(),
        };
        let setting = |key: &str| settings.get(key).map(String::as_str).filter(|value| !value.is_empty());
        let source = format!("profile {name}");
        let export = ["aws", "configure", "export-credentials", "--format=process"].map(String::from);
        if CLI_SETTINGS.into_iter().any(|key| setting(key).is_some()) {
            let words = [&export[..], &[format!("--profile={name}")]].concat();
            return self.run(&words, &format!("the AWS CLI, for {source}")).await;
        }
        if let Some(id) = setting("aws_access_key_id") {
            let secret = setting("aws_secret_access_key")
                .ok_or_else(|| format!("{source} has no aws_secret_access_key"))?;
            return Keys::new(id, secret, setting("aws_session_token"), &source);
        }
        if let Some(line) = setting("credential_process") {
            let source = format!("the credential_process of {source}");
            let words = shlex::split(line).ok_or_else(|| format!("{source} has an unclosed quote"))?;
            return self.run(&words, &source).await;
        }
        if let Some(name) = CLI_VARIABLES.into_iter().find(|name| variable(name).is_some()) {
            return self.run(&export, &format!("the AWS CLI, for {name}")).await;
        }
        let role = match &self.metadata {
            Some(server) => instance_role(server).await,
            None => Err("AWS_EC2_METADATA_DISABLED is set".to_owned()),
        };
        role.map_err(|cause| {
            let variables = match self.profile {
                Some(_) => "the blueprint names a profile",
                None => "AWS_ACCESS_KEY_ID is not set",
            };
            format!(
                "{variables}, {source} has no keys in {files}, and there is no instance role ({cause}); \
                 run `aws configure`, or give this machine an instance profile"
            )
        })
    }

    async fn run(&self, words: &[String], source: &str) -> Found {
        let (program, arguments) = words.split_first().ok_or_else(|| format!("{source} is empty"))?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(&self.environment.0).stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(PROGRAM_TIMEOUT, command.output())
            .await
            .map_err(|_| format!("{source} took more than {} s", PROGRAM_TIMEOUT.as_secs()))?
            .map_err(|error| format!("cannot run `{program}` ({source}): {error}"))?;
        if !output.status.success() {
            return Err(format!("{source} failed ({}): {}", output.status, excerpt(&output.stderr)));
        }
        Keys::from_json(&output.stdout, source)
    }
}

/// By IMDSv2.
async fn instance_role(server: &Url) -> Found {
    let client = http::metadata_client().map_err(|error| error.to_string())?;
    let url = |path: &str| format!("{}/latest/{path}", server.as_str().trim_end_matches('/'));
    let fetch = async |request: RequestBuilder| match http::send(request.timeout(METADATA_TIMEOUT)).await {
        Ok(reply) if reply.status.is_success() => Ok(reply.text().trim().to_owned()),
        Ok(reply) => Err(format!("the metadata server answered {}", reply.status)),
        Err(error) => Err(error.to_string()),
    };
    let token =
        fetch(client.put(url("api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", 60)).await?;
    let get = |role: &str| {
        let url = url(&format!("meta-data/iam/security-credentials/{role}"));
        client.get(url).header("x-aws-ec2-metadata-token", &token)
    };
    let roles = fetch(get("")).await?;
    let role = roles.lines().next().ok_or("the metadata server names none")?;
    Keys::from_json(fetch(get(role)).await?.as_bytes(), &format!("the instance's role {role}"))
}
