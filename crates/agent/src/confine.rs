//! The cgroups that a privileged agent confines steps with.
//!
//! Beneath the agent's own cgroup stands the node's, then one for each job, each of its steps and, if
//! a step has several, each task. Version 1 has that tree for memory, and one flat level for CPUs and
//! for devices. The kernel holds every limit, so none depends on the agent's staying alive.

mod device_program;
mod group;
mod hold;
mod home;
mod job;
mod lease;
mod step;
mod unit;

use std::path::Path;

use drover_model::{NodeName, StepId, StepNumber};
use nix::libc;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use self::group::Group;
use self::hold::Hold;
pub use self::lease::Lease;
pub use self::step::{Bounds, StepGroups};
pub use self::unit::enter_jobs_unit;
use crate::processes;
use crate::spool::{self, Spool};

const NODE_PREFIX: &str = "drover.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Version {
    One,
    Two,
}

/// A cgroup, as a folder for each controller. In version 2 they are all the same one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cgroups {
    version: Version,
    memory: Group,
    cpuset: Option<Group>,
    devices: Option<Group>,
}

/// How a node's jobs are confined, as its agent found when it started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Confinement {
    /// The agent is not root.
    Unprivileged,
    /// Why no cgroup could be made.
    Failed(String),
    Cgroup {
        path: String,
        unfenced: Vec<String>,
    },
}

impl Confinement {
    pub fn of_spool(spool: &Path) -> Option<Self> {
        drover_wire::frame::from_bytes(&std::fs::read(Spool::new(spool).confinement()).ok()?).ok()
    }

    fn log(&self, node: &str) {
        const INSTEAD: &str = "memory is limited by sampling, and CPUs and GPUs are not fenced off";
        match self {
            Self::Unprivileged => info!(node, "no cgroups, as the agent is not root: {INSTEAD}"),
            Self::Failed(error) => warn!(node, error, "no cgroups: {INSTEAD}"),
            Self::Cgroup { path, unfenced } => {
                info!(node, cgroup = %path, "the node confines its jobs");
                for what in unfenced {
                    warn!(node, "cannot fence off {what}: the cgroup has no such controller");
                }
            }
        }
    }
}

/// Makes the node's cgroup, or says in the log why the node goes without. `anchor` may share its home.
pub fn establish(node: &NodeName, spool: &Spool, anchor: Option<Pid>) -> Option<Lease> {
    let lease = nix::unistd::geteuid().is_root().then(|| {
        let home = home::find(anchor)?;
        lease::remove_abandoned(&home);
        Lease::take(&home.child(&node_name(node, spool.path())))
    });
    let confinement = match &lease {
        None => Confinement::Unprivileged,
        Some(Err(error)) => Confinement::Failed(error.to_string()),
        Some(Ok(lease)) => {
            let Cgroups { memory, cpuset, devices, .. } = lease.cgroups();
            let lacking = [(cpuset, "CPUs"), (devices, "GPUs")].into_iter().filter(|(it, _)| it.is_none());
            Confinement::Cgroup {
                path: memory.to_string(),
                unfenced: lacking.map(|(_, what)| what.into()).collect(),
            }
        }
    };
    confinement.log(node.as_str());
    // Only `drover doctor` reads it.
    let _ = std::fs::write(spool.confinement(), drover_wire::frame::to_bytes(&confinement));
    lease?.ok()
}

/// Clusters run side by side, and the spool tells their nodes apart. The hash (FNV-1a) must not
/// change between releases, since an agent takes over the cgroups of the one before it.
fn node_name(node: &NodeName, spool: &Path) -> String {
    let bytes = spool.as_os_str().as_encoded_bytes().iter();
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    let plain = node.as_str().chars().filter(|&letter| letter.is_ascii_alphanumeric() || letter == '-');
    format!("{NODE_PREFIX}{}.{hash:016x}", plain.take(64).collect::<String>())
}

impl Cgroups {
    pub fn confines_devices(&self) -> bool {
        self.devices.is_some()
    }

    fn child(&self, name: &str) -> Self {
        let child = |group: &Group| group.child(name);
        Self {
            version: self.version,
            memory: child(&self.memory),
            cpuset: self.cpuset.as_ref().map(child),
            devices: self.devices.as_ref().map(child),
        }
    }

    /// Each folder once, with the one for memory last.
    fn folders(&self) -> impl Iterator<Item = &Group> {
        let others = self.cpuset.iter().chain(&self.devices).filter(|group| **group != self.memory);
        others.chain([&self.memory])
    }

    fn job(&self, step: StepId) -> Group {
        self.memory.child(&format!("{}.{}", step.run.job, step.run.attempt))
    }

    fn step(&self, step: StepId) -> Self {
        let name = spool::file_name(step);
        let memory = self.job(step).child(&name);
        match self.version {
            // Version 1 lets a cgroup have both members and children, which saves making one.
            Version::One if step.number == StepNumber::Batch => {
                Self { memory: self.job(step), ..self.child(&name) }
            }
            Version::One => Self { memory, ..self.child(&name) },
            Version::Two => {
                let same = |_| memory.clone();
                let (cpuset, devices) = (self.cpuset.as_ref().map(same), self.devices.as_ref().map(same));
                Self { version: self.version, memory, cpuset, devices }
            }
        }
    }

    /// Kills what is left of a step whose supervisor has died, and says how many processes it found.
    /// When there are none, the step's cgroups go.
    pub fn kill_leftovers(&self, step: StepId) -> usize {
        let (own, job) = (self.step(step), self.job(step));
        let members = if own.memory == job { job.own_members() } else { own.memory.members() };
        own.memory.kill();
        members.iter().for_each(|&pid| processes::signal(pid, libc::SIGKILL));
        if members.is_empty() {
            own.folders().filter(|group| **group != job).for_each(|group| _ = group.remove_tree());
            Hold::of_abandoned(&job).iter().for_each(|hold| _ = hold.group.remove_tree());
        }
        members.len()
    }
}
