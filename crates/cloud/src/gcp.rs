//! Google Compute Engine.

mod api;
mod credentials;
mod describe;
mod errors;
mod groups;
mod images;
mod instances;
mod launch;
mod names;
mod operations;
mod preflight;
mod prices;
mod request;
mod series;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use drover_model::{Account, Group, Listing, MachineName, Pool, Service, Sighting, Zone};
use drover_wire::lock;
use serde::Deserialize;
use tokio::sync::Semaphore;

use self::api::{Api, Quota, last_segment};
use self::credentials::Credentials;
use self::prices::PriceList;
use crate::preflight::{Finding, Proposal, inspect};
use crate::provider::{Environment, Handle, LaunchOrder, Launched, Provider, Result, Timing};
use crate::tags::Tags;

const COMPUTE: &str = "https://compute.googleapis.com/compute/v1/";
const BILLING: &str = "https://cloudbilling.googleapis.com/";
/// Google's limit on bulk insertions that run at once.
const MAX_RUNNING_LAUNCHES: usize = 10;
const LAG: Duration = Duration::from_secs(10);

pub struct Gcp {
    api: Api,
    account: Account,
    project: String,
    /// The compute endpoint is not Google's own.
    is_stand_in: bool,
    tags: Tags,
    prices: PriceList,
    launches: Semaphore,
    /// The region's, as last read.
    zones: Mutex<Vec<Zone>>,
}

impl Gcp {
    pub fn new(account: &Account, project: &str, tags: Tags, environment: Environment) -> Result<Self> {
        let endpoint = |service| account.endpoints.get(&service).map(String::as_str);
        let compute =
            endpoint(Service::Compute).or(environment.get("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE"));
        let billing = endpoint(Service::Prices).or(compute.is_none().then_some(BILLING));
        Ok(Self {
            prices: PriceList::new(billing, &account.region),
            api: Api::new(compute.unwrap_or(COMPUTE), Credentials::new(account, environment.clone())?)?,
            account: account.clone(),
            project: project.to_owned(),
            is_stand_in: compute.is_some(),
            tags,
            launches: Semaphore::new(MAX_RUNNING_LAUNCHES),
            zones: Mutex::default(),
        })
    }

    fn region_path(&self) -> String {
        format!("projects/{}/regions/{}", self.project, self.account.region)
    }

    fn zone_path(&self, zone: &Zone) -> String {
        format!("projects/{}/zones/{zone}", self.project)
    }

    async fn read_zones(&self) -> Result<Vec<Zone>> {
        #[derive(Deserialize)]
        struct Region {
            zones: Vec<String>,
        }
        let region: Region = self.api.get(Quota::Reads, &self.region_path(), &[("fields", "zones")]).await?;
        let mut zones = Vec::from_iter(region.zones.iter().map(|url| Zone::from(last_segment(url))));
        zones.sort();
        lock(&self.zones).clone_from(&zones);
        Ok(zones)
    }

    async fn zones(&self) -> Result<Vec<Zone>> {
        let known = lock(&self.zones).clone();
        if known.is_empty() { self.read_zones().await } else { Ok(known) }
    }
}

#[async_trait]
impl Provider for Gcp {
    fn timing(&self) -> Timing {
        Timing::remote(LAG)
    }

    async fn describe(&self, pool: &Pool) -> Result<BTreeMap<MachineName, Listing>> {
        describe::describe(self, pool, Some(&self.prices)).await
    }

    async fn preflight(&self, proposal: &Proposal) -> Vec<Finding> {
        inspect(&preflight::Checks::new(self), proposal).await
    }

    async fn launch(&self, order: &LaunchOrder) -> Launched {
        launch::launch(self, order).await.unwrap_or_else(|error| Err(error).into())
    }

    async fn list(&self) -> Result<Vec<Sighting>> {
        instances::list(self).await
    }

    async fn look_up(&self, instances: &[Handle]) -> Result<Vec<Sighting>> {
        instances::look_up(self, instances).await
    }

    async fn terminate(&self, instances: &[Handle]) -> Result<()> {
        instances::terminate(self, instances).await
    }

    async fn console(&self, instance: &Handle) -> Result<String> {
        instances::console(self, instance).await
    }

    async fn make_group(&self, group: &Group, pool: &Pool) -> Result<String> {
        groups::make(self, group, pool).await
    }

    async fn remove_group(&self, group: &Group) -> Result<()> {
        groups::remove(self, group).await
    }
}
