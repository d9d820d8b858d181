//! Chooses the provider for an account.

use std::sync::Arc;

use drover_model::{Account, Vendor};

use crate::provider::{Environment, Provider, Result};
use crate::tags::Tags;

/// It makes no call. Credentials are found when they are first needed, and renewed before they expire.
pub fn connect(account: &Account, tags: Tags, environment: Environment) -> Result<Arc<dyn Provider>> {
    match &account.vendor {
        Vendor::Aws => Ok(Arc::new(crate::aws::Aws::new(account, tags, environment)?)),
        Vendor::Gcp { project } => Ok(Arc::new(crate::gcp::Gcp::new(account, project, tags, environment)?)),
        Vendor::Oci { compartment } => {
            Ok(Arc::new(crate::oci::Oci::new(account, compartment, tags, environment)?))
        }
    }
}

/// Whether the account's compute API is a stand-in on this host, whose machines are here too.
pub fn is_on_loopback(account: &Account, environment: &Environment) -> bool {
    let variables =
        ["AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL"].into_iter().filter(|_| account.vendor == Vendor::Aws);
    let named = account.endpoints.get(&drover_model::Service::Compute).map(String::as_str);
    let url = named.into_iter().chain(variables.filter_map(|name| environment.get(name))).next();
    let host = url
        .and_then(|url| Some(reqwest::Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).to_owned()));
    host.is_some_and(|host| {
        host == "localhost" || host.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback())
    })
}
