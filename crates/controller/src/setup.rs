//! Where the cluster's description comes from: a file, the store, or this machine alone.

use std::path::Path;
use std::sync::Arc;

use drover_engine::{Caller, Command};
use drover_model::{ClusterConfig, DeclaredHardware, NodeName, Partition, Refusal, Setup, StaticNode};

use crate::hub::{Hub, blocking};

/// A cluster file that has been read and checked.
pub struct ClusterFile {
    /// Absolute.
    pub path: String,
    pub config: ClusterConfig,
}

pub fn host_name() -> String {
    nix::unistd::gethostname().map_or_else(|_| "localhost".into(), |name| name.to_string_lossy().into_owned())
}

pub fn short_host_name() -> String {
    host_name().split('.').next().filter(|name| !name.is_empty()).unwrap_or("localhost").to_owned()
}

/// What to start with. Without a file, a cluster resumes as it was.
pub fn choose(stored: &Setup, file: Option<ClusterFile>, emulate: bool) -> Setup {
    match file {
        Some(file) => Setup { config: Arc::new(file.config), file: Some(file.path), emulate },
        None if stored.config.name.is_empty() => {
            Setup { config: Arc::new(this_machine()), file: None, emulate }
        }
        None => Setup { emulate: emulate || stored.emulate, ..stored.clone() },
    }
}

fn this_machine() -> ClusterConfig {
    let name = NodeName::from(short_host_name());
    let partition =
        Partition { nodes: vec![name.clone()], is_default: true, ..Partition::new("main".into()) };
    let hardware = DeclaredHardware::default();
    let node = StaticNode {
        name,
        host_name: None,
        hardware,
        system: Default::default(),
        features: Vec::new(),
        weight: 1,
        withheld: None,
    };
    ClusterConfig {
        name: "drover".into(),
        nodes: vec![node],
        partitions: vec![partition],
        ..ClusterConfig::default()
    }
}

pub async fn apply(hub: &Hub, caller: Caller, config: ClusterConfig, file: String) -> Result<(), Refusal> {
    let setup =
        Setup { config: Arc::new(config), file: Some(file.clone()), emulate: hub.snapshot().setup().emulate };
    hub.command(caller, Command::Configure(setup)).await?;
    tracing::info!("applied {file} for user {}", caller.uid);
    Ok(())
}

pub async fn reconfigure(hub: &Hub, caller: Caller) -> Result<(), Refusal> {
    caller.require_admin()?;
    let Some(file) = hub.snapshot().setup().file.clone() else { return Ok(()) };
    let path = file.clone();
    let loaded =
        blocking(move || drover_blueprint::load(Path::new(&path)).map_err(|problems| problems.to_string()))
            .await;
    apply(hub, caller, loaded.map_err(Refusal::BadConfig)?.config, file).await
}
