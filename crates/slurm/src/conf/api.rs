//! `AuthAltParameters` and `SlurmrestdParameters`, and what a blueprint's keys share with them.

use std::net::SocketAddr;
use std::time::Duration;

use drover_model::{ApiSettings, ListenFault};

use super::value;

/// It is read only when it is needed, on a controller's host.
pub fn file(text: &str) -> Result<Option<String>, String> {
    super::history::folder(text).map(Some)
}

pub fn address(text: &str) -> Result<Option<SocketAddr>, String> {
    let address = text.parse().ok().filter(|address: &SocketAddr| address.port() != 0);
    address
        .map(Some)
        .ok_or_else(|| "expected an address and a port, such as 0.0.0.0:6820 or [::]:6820".into())
}

pub fn rate(text: &str) -> Result<u32, String> {
    value::number_within(text, 1, 1_000_000)
}

pub(super) fn lifespan(text: &str) -> Result<Option<Duration>, String> {
    value::number_within(text, 1, u32::MAX).map(|seconds| Some(Duration::from_secs(seconds.into())))
}

/// `prefix` comes before the name of each key.
pub fn listen_problem(settings: &ApiSettings, prefix: &str) -> Option<String> {
    let identity = format!("`{prefix}certificate` and `{prefix}private_key`");
    Some(match settings.listen_fault()? {
        ListenFault::NeedsTls => format!("off loopback the API is served only with TLS, so set {identity}"),
        ListenFault::HalfAnIdentity => format!("set both of {identity}, or neither"),
        ListenFault::NoAddress => format!("{identity} need `{prefix}listen`"),
    })
}

fn joined(options: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    Some(Vec::from_iter(options.into_iter().flatten()).join(",")).filter(|text| !text.is_empty())
}

fn option(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    value.map(|value| format!("{name}={value}"))
}

pub(super) fn show_tokens(api: &ApiSettings) -> Option<String> {
    joined([
        (!api.users_make_tokens).then(|| "disable_token_creation".into()),
        option("jwks", api.jwks.as_ref()),
        option("jwt_key", api.token_key.as_ref()),
        option("max_token_lifespan", api.max_token_lifespan.map(|it| it.as_secs())),
        option("userclaimfield", api.user_claim.as_ref()),
    ])
}

pub(super) fn show_server(api: &ApiSettings) -> Option<String> {
    let rate =
        Some(api.requests_per_second).filter(|rate| *rate != ApiSettings::default().requests_per_second);
    joined([
        option("listen", api.listen),
        option("certificate", api.certificate.as_ref()),
        option("private_key", api.private_key.as_ref()),
        option("requests_per_second", rate),
    ])
}
