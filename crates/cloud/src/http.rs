//! HTTP as the clouds speak it, with every wait and reply bounded.

use std::time::Duration;

use drover_model::{CloudError, ErrorKind};
use reqwest::header::HeaderMap;
use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;

use crate::provider::Result;
use crate::wording::excerpt;

/// A request may set a longer one of its own.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Off a cloud, nothing answers at a metadata address.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_REPLY_BYTES: usize = 64 << 20;

fn build(builder: ClientBuilder, roots: rustls::RootCertStore) -> Result<Client> {
    let builder =
        builder.tls_backend_preconfigured(drover_wire::tls::public_client(roots).map_err(rejected)?);
    let builder = builder.user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")));
    builder.redirect(reqwest::redirect::Policy::none()).timeout(CALL_TIMEOUT).build().map_err(rejected)
}

/// For a cloud's API. It trusts the system's authorities, and heeds `HTTPS_PROXY`.
pub fn client() -> Result<Client> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    build(Client::builder().connect_timeout(CONNECT_TIMEOUT), roots)
}

/// For a metadata server, which is plain HTTP and never behind a proxy.
pub fn metadata_client() -> Result<Client> {
    build(
        Client::builder().connect_timeout(METADATA_CONNECT_TIMEOUT).no_proxy(),
        rustls::RootCertStore::empty(),
    )
}

pub fn rejected(cause: impl std::fmt::Display) -> CloudError {
    CloudError::new(ErrorKind::Rejected, cause.to_string())
}

pub fn unknown(cause: impl std::fmt::Display) -> CloudError {
    CloudError::new(ErrorKind::Unknown, cause.to_string())
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Any status is a reply. With none, the outcome is unknown.
pub async fn send(request: RequestBuilder) -> Result<Reply> {
    let failed = |error: reqwest::Error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        let text = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
        if error.is_builder() { rejected(text) } else { unknown(text) }
    };
    let mut response = request.send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(unknown(format!("the reply is larger than {} MiB", MAX_REPLY_BYTES >> 20)));
        }
    }
    Ok(Reply { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

impl Reply {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| unknown(format!("cannot read the reply: {error}")))
    }

    /// For a failure whose code the provider does not know, or that has none, as from a proxy.
    pub fn kind_by_status(&self) -> ErrorKind {
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => ErrorKind::Throttled,
            StatusCode::REQUEST_TIMEOUT => ErrorKind::Unknown,
            status if status.is_client_error() => ErrorKind::Rejected,
            _ => ErrorKind::Unknown,
        }
    }

    /// For a failure whose body is not in the cloud's form.
    pub fn bare_error(&self) -> CloudError {
        CloudError {
            kind: self.kind_by_status(),
            code: format!("HTTP {}", self.status.as_u16()),
            message: excerpt(&self.body),
        }
    }
}
