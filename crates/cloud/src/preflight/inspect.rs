//! The order of the checks, which is the same on every cloud.

use std::collections::BTreeMap;

use async_trait::async_trait;
use drover_model::{Build, CloudError, ErrorKind, Listing, MachineName, Market, Pool, Search, Zone};
use futures_util::future::{join, join_all};

use super::quota::{self, Allowance, Need, Quota};
use super::{Finding, Host, Proposal, Severity};
use crate::http::unknown;
use crate::provider::Result;
use crate::wording::listed;

/// What one cloud answers. An error of the kind `Rejected` with no code is a fault that Drover itself found.
#[async_trait]
pub trait Inspector: Sync {
    /// The region's. It is the first call, and so the test of the credentials.
    async fn zones(&self) -> Result<Vec<Zone>>;

    fn is_called(&self, zone: &Zone, written: &Zone) -> bool {
        zone == written
    }

    /// If a code blames the blueprint or the credentials, the fix. Any other leaves the question open.
    fn fix_for(&self, code: &str) -> Option<&'static str>;

    /// As `describe`, without prices, and in all these zones if the network is yet to be made.
    async fn survey(&self, pool: &Pool, zones: &[Zone]) -> Result<BTreeMap<MachineName, Listing>>;

    /// Whether a pool's image exists, as far as that can be told with no machine type.
    async fn find_image(&self, build: &Build) -> Result<()>;

    /// What one machine takes, in each place that has quotas of its own.
    async fn needs(&self, offer: &Offer, market: Market) -> Result<Vec<Vec<Need>>>;

    /// `None` if there is no limit.
    async fn allowance(&self, quota: &Quota) -> Result<Option<Allowance>>;

    /// Where a quota is raised, as an order to the reader.
    fn how_to_raise(&self) -> &'static str;

    async fn permissions(&self, proposal: &Proposal, head: Option<&Offer>) -> Vec<Finding>;
}

/// A machine type that can be launched.
pub struct Offer {
    pub machine: MachineName,
    pub build: Build,
    pub listing: Listing,
}

/// A pool, or hosts in the form of one.
pub struct Demand {
    pub subject: String,
    pub pool: Pool,
    pub is_host: bool,
    pub offers: Vec<Offer>,
}

/// For a service that is not replaced although compute is. It is never called.
pub fn not_replaced(key: &str) -> CloudError {
    unknown(format!("the compute endpoint is replaced and this service's is not; set `endpoints.{key}`"))
}

impl Finding {
    pub(crate) fn error(subject: &str, message: String) -> Self {
        Self { severity: Severity::Error, subject: subject.into(), message }
    }

    pub(crate) fn warning(subject: &str, message: String) -> Self {
        Self { severity: Severity::Warning, subject: subject.into(), message }
    }

    pub(crate) fn unchecked(subject: &str, what: &str, cause: &CloudError) -> Self {
        let cause = if cause.code.starts_with("HTTP ") {
            // The body is some server's page.
            cause.code.clone()
        } else {
            cause.to_string()
        };
        Self::warning(subject, format!("could not check {what}: {cause}"))
    }

    fn of(cloud: &dyn Inspector, subject: &str, what: &str, error: &CloudError) -> Self {
        match (error.kind, cloud.fix_for(&error.code)) {
            (ErrorKind::Rejected, Some(fix)) => Self::error(subject, format!("{error}; {fix}")),
            (ErrorKind::Rejected, None) if error.code.is_empty() => Self::error(subject, error.to_string()),
            _ => Self::unchecked(subject, what, error),
        }
    }
}

fn as_pool(host: &Host) -> Pool {
    Pool {
        name: host.role.into(),
        machines: vec![host.machine.clone()],
        min: host.count,
        max: host.count,
        idle_timeout: Default::default(),
        boot_timeout: Default::default(),
        features: Vec::new(),
        weight: 1,
        search: Search { zones: Vec::from_iter(host.zone.clone()), ..Search::default() },
        build: Build { image: host.image.clone(), ..Build::default() },
    }
}

/// Each machine type is asked about alone, since a survey stops at its first fault.
async fn examine(
    cloud: &dyn Inspector,
    zones: &[Zone],
    mut pool: Pool,
    host: Option<&Host>,
) -> (Demand, Vec<Finding>) {
    let subject = host.map_or_else(|| format!("pool {}", pool.name), |host| host.role.to_owned());
    let (mut offers, mut findings) = (Vec::new(), Vec::new());
    pool.search.zones.retain(|written| {
        let exists = zones.iter().any(|zone| cloud.is_called(zone, written));
        if !exists {
            let message = format!("the region has no zone {written}; name one of {}", listed(zones));
            findings.push(Finding::error(&subject, message));
        }
        exists
    });
    for machine in &pool.machines {
        let alone = Pool { machines: vec![machine.clone()], ..pool.clone() };
        match cloud.survey(&alone, zones).await {
            Ok(listings) => offers.extend(listings.into_iter().map(|(machine, listing)| Offer {
                machine,
                build: pool.build.clone(),
                listing,
            })),
            Err(error) => {
                findings.push(Finding::of(cloud, &subject, &format!("{machine} and its image"), &error));
            }
        }
    }
    if let Some(image) = &pool.build.image
        && offers.is_empty()
        && !findings.iter().any(|it| it.message.contains(image))
        && let Err(error) = cloud.find_image(&pool.build).await
    {
        findings.push(Finding::of(cloud, &subject, &format!("the image {image}"), &error));
    }
    for Offer { machine, listing, .. } in &offers {
        let has = |written: &&Zone| listing.zones.iter().any(|it| cloud.is_called(&it.zone, written));
        let lacking = listed(pool.search.zones.iter().filter(|zone| !has(zone)));
        if !lacking.is_empty() && pool.build.reservation.is_none() {
            let others = listed(listing.zones.iter().map(|it| &it.zone));
            let message = format!("{machine} is not offered in {lacking}, so it starts only in {others}");
            findings.push(Finding::warning(&subject, format!("{message}; change `zones` or `machines`")));
        }
        if let Some(host) = host.filter(|host| host.architecture != listing.architecture) {
            let (its, taken) = (listing.architecture.as_str(), host.architecture.as_str());
            let message = format!("{machine} is {its}, but was taken to be {taken}; name another `machine`");
            findings.push(Finding::error(&subject, message));
        }
    }
    (Demand { subject, pool, is_host: host.is_some(), offers }, findings)
}

pub async fn inspect(cloud: &dyn Inspector, proposal: &Proposal) -> Vec<Finding> {
    let (mut demands, mut findings) = (Vec::new(), Vec::new());
    match cloud.zones().await {
        Ok(zones) => {
            let hosts = proposal.hosts.iter().filter(|it| it.count > 0).map(|it| (as_pool(it), Some(it)));
            let all = hosts.chain(proposal.pools.iter().map(|pool| (pool.clone(), None)));
            let examined = Vec::from_iter(all.map(|(pool, host)| examine(cloud, &zones, pool, host)));
            for (demand, found) in join_all(examined).await {
                demands.push(demand);
                findings.extend(found);
            }
        }
        Err(error) if error.kind != ErrorKind::Rejected => {
            let what = "the credentials, machine types, images, quotas or permissions";
            return vec![Finding::unchecked("credentials", what, &error)];
        }
        Err(error) => match Finding::of(cloud, "credentials", "machine types, images or quotas", &error) {
            fatal if fatal.is_error() => return vec![fatal],
            denied => findings.push(denied),
        },
    }
    let head = demands.iter().filter(|it| it.is_host).find_map(|it| it.offers.first());
    let (quotas, mut permissions) =
        join(quota::check(cloud, &demands, proposal.is_deployed), cloud.permissions(proposal, head)).await;
    if proposal.is_deployed {
        // Someone who may not make a foundation may still change its pools.
        permissions.iter_mut().for_each(|it| it.severity = Severity::Warning);
    }
    let mut distinct: Vec<Finding> = Vec::new();
    for finding in findings.into_iter().chain(quotas).chain(permissions) {
        if !distinct.contains(&finding) {
            distinct.push(finding);
        }
    }
    distinct.sort_by_key(|it| it.severity);
    distinct
}
