//! Application Default Credentials, and the access tokens that they buy.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use drover_model::{Account, CloudError, ErrorKind, Service};
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::http::{self, Reply, rejected, unknown};
use crate::provider::{Environment, Result};
use crate::signing;
use crate::wording::excerpt;

pub const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_SERVER: &str = "https://oauth2.googleapis.com/token";
const METADATA_HOST: &str = "metadata.google.internal";
const FILE_VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
/// The metadata server hands out the same token until five minutes before its end.
const RENEW_BEFORE: Duration = Duration::from_secs(200);
const LONGEST_LIFE: Duration = Duration::from_secs(3600);
/// gcloud does not say how long its token lasts.
const GCLOUD_LIFE: Duration = Duration::from_secs(400);
const GCLOUD_TIMEOUT: Duration = Duration::from_secs(30);
const METADATA_TIMEOUT: Duration = Duration::from_secs(10);
/// Calls that waited for a renewal share its failure.
const FAILURE_LIFE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Token {
    secret: String,
    /// The project whose API quota a user's calls count against.
    quota_project: Option<String>,
    /// By the wall clock, which goes on while a laptop sleeps.
    renew_at: SystemTime,
    expires_at: SystemTime,
}

impl Token {
    fn new(secret: String, life: Duration) -> Self {
        let (now, life) = (SystemTime::now(), life.min(LONGEST_LIFE));
        let renew_at = now + life - RENEW_BEFORE.min(life / 2);
        Self { secret, quota_project: None, renew_at, expires_at: now + life }
    }

    pub fn authorise(&self, request: RequestBuilder) -> RequestBuilder {
        let request = request.bearer_auth(&self.secret);
        match &self.quota_project {
            Some(project) => request.header("x-goog-user-project", project),
            None => request,
        }
    }
}

#[derive(Deserialize)]
struct File {
    #[serde(flatten)]
    identity: Identity,
    token_uri: Option<String>,
    quota_project_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Identity {
    ServiceAccount {
        client_email: String,
        private_key: String,
        private_key_id: Option<String>,
    },
    AuthorizedUser {
        client_id: String,
        client_secret: String,
        refresh_token: String,
    },
    /// Federation and impersonation.
    #[serde(other)]
    Other,
}

#[derive(Default)]
struct Cache {
    token: Option<Token>,
    failure: Option<(std::time::Instant, CloudError)>,
}

pub struct Credentials {
    environment: Environment,
    token_server: Option<String>,
    metadata: String,
    client: Client,
    metadata_client: Client,
    cache: Mutex<Cache>,
}

impl Credentials {
    pub fn new(account: &Account, environment: Environment) -> Result<Self> {
        let metadata = match account.endpoints.get(&Service::Metadata) {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None => format!("http://{}", environment.get("GCE_METADATA_HOST").unwrap_or(METADATA_HOST)),
        };
        Ok(Self {
            environment,
            token_server: account.endpoints.get(&Service::Auth).cloned(),
            metadata,
            client: http::client()?,
            metadata_client: http::metadata_client()?,
            cache: Mutex::default(),
        })
    }

    pub async fn token(&self) -> Result<Token> {
        let mut cache = self.cache.lock().await;
        let is_due = cache.token.as_ref().is_none_or(|token| token.renew_at <= SystemTime::now());
        if is_due && cache.failure.as_ref().is_none_or(|(at, _)| at.elapsed() > FAILURE_LIFE) {
            match self.fetch().await {
                Ok(token) => *cache = Cache { token: Some(token), failure: None },
                Err(error) => cache.failure = Some((std::time::Instant::now(), error)),
            }
        }
        match (&cache.token, &cache.failure) {
            (Some(token), _) if token.expires_at > SystemTime::now() => Ok(token.clone()),
            (_, Some((_, error))) => Err(error.clone()),
            (_, None) => Err(unknown("Google's access token had expired when it came")),
        }
    }

    pub async fn forget(&self, refused: &Token) {
        self.cache.lock().await.token.take_if(|token| token.secret == refused.secret);
    }

    fn gcloud_file(&self) -> Option<PathBuf> {
        let usual = || Some(Path::new(self.environment.get("HOME")?).join(".config/gcloud"));
        let folder = self.environment.get("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(usual)?;
        Some(folder.join("application_default_credentials.json"))
    }

    /// Files are read afresh, so a new key or login needs no restart.
    async fn fetch(&self) -> Result<Token> {
        let (named, usual) = (self.environment.get(FILE_VARIABLE).map(PathBuf::from), self.gcloud_file());
        let mut token = match named.or(usual.clone().filter(|path| path.exists())) {
            Some(path) => self.by_file(&path).await.map_err(|error| CloudError {
                message: format!(
                    "cannot use the Google credentials in {}: {}",
                    path.display(),
                    error.message
                ),
                ..error
            })?,
            None => self.by_metadata(usual.as_deref()).await?,
        };
        let chosen = self.environment.get("GOOGLE_CLOUD_QUOTA_PROJECT").map(str::to_owned);
        token.quota_project = chosen.or(token.quota_project);
        Ok(token)
    }

    async fn by_file(&self, path: &Path) -> Result<Token> {
        let file: File = serde_json::from_slice(&std::fs::read(path).map_err(rejected)?).map_err(rejected)?;
        let audience = file.token_uri.as_deref().unwrap_or(TOKEN_SERVER);
        let request = self.client.post(self.token_server.as_deref().unwrap_or(audience));
        let token = match &file.identity {
            Identity::ServiceAccount { client_email, private_key, private_key_id } => {
                let now = jiff::Timestamp::now().as_second();
                let claims = json!({
                    "iss": client_email, "scope": SCOPE, "aud": audience, "iat": now, "exp": now + 3600,
                });
                let assertion = sign(private_key, private_key_id.as_deref(), &claims)?;
                let form = [
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                    ("assertion", &assertion),
                ];
                granted(&http::send(request.form(&form)).await?, "check that the key still exists")
            }
            Identity::AuthorizedUser { client_id, client_secret, refresh_token } => {
                let form = [
                    ("grant_type", "refresh_token"),
                    ("client_id", client_id),
                    ("client_secret", client_secret),
                    ("refresh_token", refresh_token),
                ];
                granted(
                    &http::send(request.form(&form)).await?,
                    "run `gcloud auth application-default login`",
                )
            }
            Identity::Other => self.by_gcloud().await,
        };
        Ok(Token { quota_project: file.quota_project_id, ..token? })
    }

    async fn by_gcloud(&self) -> Result<Token> {
        const WORDS: [&str; 3] = ["auth", "application-default", "print-access-token"];
        let failed = |why: &str| format!("their type needs `gcloud {}`, which {why}", WORDS.join(" "));
        let mut command = tokio::process::Command::new("gcloud");
        command.args(WORDS).env_clear().envs(&self.environment.0).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(GCLOUD_TIMEOUT, command.output())
            .await
            .map_err(|_| unknown(failed("did not finish")))?
            .map_err(|error| rejected(failed(&format!("cannot be run: {error}"))))?;
        let secret = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !output.status.success() || secret.is_empty() {
            return Err(rejected(failed(&format!("failed: {}", excerpt(&output.stderr)))));
        }
        Ok(Token::new(secret, GCLOUD_LIFE))
    }

    async fn by_metadata(&self, gcloud_file: Option<&Path>) -> Result<Token> {
        let url = format!("{}/computeMetadata/v1/instance/service-accounts/default/token", self.metadata);
        let request = self.metadata_client.get(url).header("metadata-flavor", "Google");
        let reply = http::send(request.timeout(METADATA_TIMEOUT)).await;
        // Silence means that this is no VM, but a busy metadata server may answer the next call.
        let reply = reply.map_err(|error| CloudError { kind: ErrorKind::Rejected, ..error });
        reply.and_then(|reply| granted(&reply, "")).map_err(|error| {
            let file = gcloud_file.map_or("gcloud's file".into(), Path::to_string_lossy);
            let message = format!(
                "no Google credentials: {FILE_VARIABLE} is not set, {file} does not exist, and the metadata \
                 server at {} gave no token ({error}); run `gcloud auth application-default login`, or give \
                 this VM a service account",
                self.metadata
            );
            CloudError::new(error.kind, message)
        })
    }
}

/// A JSON web token.
fn sign(pem: &str, key_id: Option<&str>, claims: &Value) -> Result<String> {
    let key = signing::key_from_pem(pem).and_then(|key| key.ok());
    let key = key.ok_or_else(|| rejected("`private_key` is not an RSA key of 2,048 to 4,096 bits in PEM"))?;
    let mut header = json!({"alg": "RS256", "typ": "JWT"});
    if let Some(id) = key_id {
        header["kid"] = id.into();
    }
    let signed = [&header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature =
        signing::signature(&key, &signed).ok_or_else(|| rejected("cannot sign with `private_key`"))?;
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

fn granted(reply: &Reply, fix: &str) -> Result<Token> {
    #[derive(Deserialize)]
    struct Grant {
        access_token: String,
        expires_in: u64,
    }
    #[derive(Deserialize)]
    struct Denial {
        error: String,
        #[serde(default)]
        error_description: String,
    }
    if reply.status.is_success() {
        let grant: Grant = reply.json()?;
        return Ok(Token::new(grant.access_token, Duration::from_secs(grant.expires_in)));
    }
    let (Ok(denial), ErrorKind::Rejected) = (reply.json::<Denial>(), reply.kind_by_status()) else {
        return Err(reply.bare_error());
    };
    let message = format!("{}; {fix}", denial.error_description.trim_end_matches('.'));
    Err(CloudError { kind: ErrorKind::Rejected, code: denial.error, message })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use drover_model::Vendor;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_token_is_renewed_early_and_outlives_a_failed_renewal() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            for secret in [Some("first"), Some("second")].into_iter().chain(std::iter::repeat(None)) {
                let (mut stream, mut head) = (listener.accept().await.unwrap().0, Vec::new());
                while !head.ends_with(b"\r\n\r\n") {
                    head.push(stream.read_u8().await.unwrap());
                }
                let status = if secret.is_some() { 200 } else { 503 };
                let body = json!({"access_token": secret, "expires_in": 3599});
                stream.write_all(format!("HTTP/1.0 {status} \r\n\r\n{body}").as_bytes()).await.unwrap();
            }
        });
        let mut account = Account::new(Vendor::Gcp { project: "p".into() }, "r".into());
        account.endpoints = BTreeMap::from([(Service::Metadata, url)]);
        let credentials = Credentials::new(&account, Environment::default()).unwrap();
        let after = async |seconds| {
            if let Some(token) = &mut credentials.cache.lock().await.token {
                token.renew_at -= Duration::from_secs(seconds);
                token.expires_at -= Duration::from_secs(seconds);
            }
            credentials.token().await.map(|token| token.secret).map_err(|error| error.kind)
        };
        for (seconds, secret) in [(0, "first"), (60, "first"), (3340, "second"), (3400, "second")] {
            assert_eq!(after(seconds).await, Ok(secret.into()));
        }
        assert_eq!(after(200).await, Err(ErrorKind::Unknown));
    }
}
