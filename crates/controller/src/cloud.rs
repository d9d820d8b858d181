//! The way to the cloud: a thread for its calls, and the provider that the cluster file asks for.

pub mod catalogue;
mod executor;
mod survey;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use drover_cloud::provider::{Environment, Provider, Result};
use drover_cloud::tags::Tags;
use drover_cloud::{AgentStarter, LocalCloud};
use drover_model::{Cloud, CloudError, ClusterConfig, ErrorKind, Instance};
use drover_wire::{ClusterDir, lock};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

pub use self::executor::{console_now, execute};
use crate::daemon;
use crate::hub::Hub;

type Connection = (Option<Cloud>, Arc<dyn Provider>);

pub struct Clouds {
    pub runtime: Handle,
    /// The program that local instances run, and that real ones fetch.
    binary: PathBuf,
    starter: Arc<Mutex<AgentStarter>>,
    /// The last that was asked for. It holds credentials, and the pace of recent calls.
    connection: Mutex<Option<Connection>>,
}

impl Clouds {
    pub fn start(binary: &Path, dir: &ClusterDir) -> anyhow::Result<Self> {
        let runtime = daemon::runtime()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("cloud".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        let starter = Arc::new(Mutex::new(AgentStarter::new(binary, dir.path())));
        Ok(Self { runtime: handle, binary: binary.to_owned(), starter, connection: Mutex::default() })
    }

    /// Keeps a call, and the connections that it opens, off the thread that serves commands.
    async fn run<T: Send + 'static>(&self, call: impl Future<Output = T> + Send + 'static) -> T {
        self.runtime.spawn(call).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

/// With no cloud it is the local one, which may still have instances from an earlier file.
fn provider(hub: &Hub, config: &ClusterConfig) -> Result<Arc<dyn Provider>> {
    let mut connection = lock(&hub.clouds.connection);
    if let Some((_, provider)) = connection.as_ref().filter(|(cloud, _)| *cloud == config.cloud) {
        return Ok(provider.clone());
    }
    let provider = match config.account() {
        Some(account) => drover_cloud::connect(account, tags(hub, config)?, Environment::of_this_process())?,
        None => Arc::new(LocalCloud::new(hub.clouds.starter.clone(), &hub.dir.instances())),
    };
    *connection = Some((config.cloud.clone(), provider.clone()));
    Ok(provider)
}

/// Unless a foundation chose it, the id comes from the cluster's authority, which standbys and backups share.
fn tags(hub: &Hub, config: &ClusterConfig) -> Result<Tags> {
    let alone =
        "a cloud's machines have to reach the controller; start it with `drover up --listen ADDRESS:PORT`";
    let hosts = hub.hosts.as_ref().ok_or_else(|| CloudError::new(ErrorKind::Rejected, alone))?;
    let hash = Sha256::digest(&hosts.authority.root.certificate);
    let chosen = config.account().and_then(|account| account.cluster_id.clone());
    let id = chosen.unwrap_or_else(|| hex::encode(&hash[..6]));
    Ok(Tags { cluster: config.name.clone(), id })
}

/// As the cloud gives them. Empty if it does not know yet.
pub async fn addresses(hub: &Hub, instance: &Instance) -> Result<Vec<IpAddr>> {
    let Some(handle) = instance.handle() else { return Ok(Vec::new()) };
    let provider = provider(hub, hub.snapshot().config())?;
    hub.clouds.run(async move { provider.addresses(&handle).await }).await
}
