//! The local cloud: each instance is an agent process that stands for a whole VM.
//!
//! An instance is a folder named after its launch key, holding a lock that is taken before the
//! agent starts and that the agent and its supervisors inherit. So a held lock means that
//! something of the instance lives, and a free one proves that nothing does.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use drover_model::{
    Cloud, CloudError, Group, InstanceState, LaunchKey, Listing, LocalMachine, MachineName, Pool, Sighting,
};

use crate::http::rejected;
use crate::process::try_lock;
use crate::provider::{Handle, LaunchOrder, Launched, Provider, Result, Timing};
use crate::{AgentProcess, AgentStarter};

const LOCK_FILE: &str = "instance.lock";

/// Its calls touch only local files and processes, and block while they do.
pub struct LocalCloud {
    starter: Arc<Mutex<AgentStarter>>,
    folder: PathBuf,
}

impl LocalCloud {
    pub fn new(starter: Arc<Mutex<AgentStarter>>, folder: &Path) -> Self {
        Self { starter, folder: folder.to_owned() }
    }

    fn starter(&self) -> MutexGuard<'_, AgentStarter> {
        drover_wire::lock(&self.starter)
    }

    fn agent(&self, key: &LaunchKey) -> AgentProcess {
        AgentProcess { spool: self.folder.join(format!("{}.{}", key.node, key.serial)) }
    }

    /// Returns the agent's process id, if that is known yet.
    fn launch_one(&self, key: &LaunchKey, machine: &LocalMachine) -> io::Result<Option<u32>> {
        let (agent, mut starter) = (self.agent(key), self.starter());
        agent.prepare()?;
        let lock = try_lock(&agent.spool.join(LOCK_FILE))?;
        let Some(lock) = lock.filter(|_| agent.pid().is_none()) else { return Ok(agent.pid()) };
        let pid = starter.start(&key.node, &agent, &arguments(key, machine), lock.into())?;
        // The agent writes this too, but may be ended before it gets that far.
        std::fs::write(agent.spool.join("agent.pid"), format!("{pid}\n"))?;
        Ok(Some(pid))
    }

    fn live(&self) -> io::Result<Vec<Sighting>> {
        let mut starter = self.starter();
        starter.reap();
        let entries = match std::fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let mut live = Vec::new();
        for key in entries.iter().filter_map(|entry| launch_key(entry.file_name().to_str()?)) {
            let agent = self.agent(&key);
            match try_lock(&agent.spool.join(LOCK_FILE))? {
                None => live.push(sighting(key, agent.pid())),
                Some(_) => {
                    if let Err(error) = std::fs::remove_dir_all(&agent.spool) {
                        tracing::warn!(spool = %agent.spool.display(), %error, "cannot remove an instance's spool");
                    }
                }
            }
        }
        Ok(live)
    }
}

fn sighting(key: LaunchKey, pid: Option<u32>) -> Sighting {
    let id = pid.map_or(format!("local-starting-{}", key.serial), |pid| format!("local-{pid}")).into();
    Sighting {
        id,
        batch: None,
        key: Some(key),
        zone: None,
        addresses: Vec::new(),
        state: InstanceState::Live,
    }
}

fn arguments(key: &LaunchKey, machine: &LocalMachine) -> Vec<String> {
    let (hardware, topology) = (&machine.actual, machine.actual.topology);
    let mut arguments = vec![
        format!("--launch={}", key.serial),
        format!("--sockets={}", topology.sockets),
        format!("--cores={}", topology.cores_per_socket),
        format!("--threads={}", topology.threads_per_core),
        format!("--memory={}", hardware.memory.0),
        format!("--tmp-disk={}", hardware.tmp_disk.0),
        format!("--boot-ms={}", machine.boot_time.as_millis()),
    ];
    let gres = hardware.gres.iter();
    arguments.extend(
        gres.map(|gres| {
            format!("--gres={}:{}:{}", gres.name, gres.kind.as_deref().unwrap_or(""), gres.count)
        }),
    );
    arguments
}

fn launch_key(folder_name: &str) -> Option<LaunchKey> {
    let (node, serial) = folder_name.rsplit_once('.')?;
    Some(LaunchKey { node: node.into(), serial: serial.parse().ok()? })
}

#[async_trait]
impl Provider for LocalCloud {
    fn timing(&self) -> Timing {
        Timing {
            lag: Duration::ZERO,
            shortest_pause: Duration::from_millis(10),
            longest_pause: Duration::from_secs(2),
        }
    }

    /// The cluster file is its catalogue.
    async fn describe(&self, _: &Pool) -> Result<BTreeMap<MachineName, Listing>> {
        Ok(BTreeMap::new())
    }

    async fn launch(&self, order: &LaunchOrder) -> Launched {
        let (name, mut launched) = (&order.batch.supply.machine, Launched::default());
        let machine = match &order.setup.config.cloud {
            Some(Cloud::Local { machines }) if let Some(machine) = machines.get(name) => machine,
            _ => return Err(rejected(format!("there is no machine type {name}"))).into(),
        };
        for key in &order.batch.keys {
            match self.launch_one(key, machine) {
                Ok(pid) => launched.instances.push(sighting(key.clone(), pid)),
                Err(error) => {
                    let error = CloudError::new(drover_model::ErrorKind::NoCapacity, error.to_string());
                    return Launched { error: Some(error), ..launched };
                }
            }
        }
        launched
    }

    async fn list(&self) -> Result<Vec<Sighting>> {
        self.live().map_err(rejected)
    }

    /// Its listings leave out nothing that lives.
    async fn look_up(&self, _: &[Handle]) -> Result<Vec<Sighting>> {
        Ok(Vec::new())
    }

    async fn terminate(&self, instances: &[Handle]) -> Result<()> {
        instances.iter().flat_map(|instance| &instance.key).for_each(|key| self.agent(key).kill());
        Ok(())
    }

    async fn console(&self, instance: &Handle) -> Result<String> {
        let log = instance.key.as_ref().map(|key| std::fs::read(self.agent(key).spool.join("agent.log")));
        Ok(String::from_utf8_lossy(&log.transpose().map_err(rejected)?.unwrap_or_default()).into_owned())
    }

    async fn make_group(&self, _: &Group, _: &Pool) -> Result<String> {
        Err(rejected("the local cloud has no placement groups"))
    }

    async fn remove_group(&self, _: &Group) -> Result<()> {
        Ok(())
    }
}
