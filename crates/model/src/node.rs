//! A node, and the life of the machine behind it.

use serde::{Deserialize, Serialize};

use crate::{
    Cycle, Hardware, Instance, InstanceId, LaunchKey, MiB, NodeName, PoolName, Stage, StepId, Timestamp, Uid,
    is_default,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub name: NodeName,
    /// `None` for a static node.
    pub pool: Option<PoolName>,
    pub power: Power,
    /// As in `StaticNode`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_demand: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cycle: Cycle,
    /// Measured if the node has registered, else planned.
    pub hardware: Hardware,
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: SystemShare,
    pub features: Vec<String>,
    /// Lighter nodes are used first.
    pub weight: u32,
    /// It takes no new job.
    pub drain: Option<Note>,
    /// It holds no job and takes none.
    pub down: Option<Note>,
    /// When it returns to service by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub remarks: Remarks,
    #[serde(default, skip_serializing_if = "is_default")]
    pub marks: crate::Marks,
    /// The cluster file no longer has it as it is: it goes, or is replaced, when its jobs end.
    pub retiring: bool,
    /// What its agent said when it last registered.
    pub boot: Option<Boot>,
}

/// An administrator's own words about a node. Each is empty until it is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remarks {
    pub comment: String,
    pub extra: String,
    /// What the site's programs say of its machine. They are shown, and nothing connects by them.
    pub address: String,
    pub host_name: String,
    pub instance_id: String,
    pub instance_type: String,
}

/// The part of a node that jobs do not get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemShare {
    pub cores: u32,
    pub memory: MiB,
}

impl Node {
    /// Whether it is out of service until it is resumed, or will be once its jobs have ended.
    pub fn is_withheld(&self) -> bool {
        self.drain.is_some() || self.down.is_some() || self.cycle.is_emptying() || self.marks.is_future
    }

    /// Whether resuming it would change anything.
    pub fn can_resume(&self) -> bool {
        self.is_withheld() || matches!(self.cycle.stage, Stage::PoweringDown(_) | Stage::Rebooting(_))
    }

    pub fn can_reboot(&self) -> bool {
        let cycle = &self.cycle;
        self.power == Power::Static
            && cycle.stage == Stage::On
            && cycle.reboot.is_none()
            && !cycle.is_to_power_down()
    }

    /// What its agent said, unless that was of a machine which it no longer has.
    pub fn present_boot(&self) -> Option<&Boot> {
        let has_none = self.on_demand && matches!(self.cycle.stage, Stage::Off | Stage::PoweringUp(_));
        self.boot.as_ref().filter(|_| !has_none)
    }

    pub fn shown_address(&self) -> Option<&str> {
        let given = Some(self.remarks.address.as_str()).filter(|address| !address.is_empty());
        given.or(self.present_boot().map(|boot| boot.address.as_str()))
    }

    /// The CPUs that are not kept for the system.
    pub fn effective_cpus(&self) -> u32 {
        let kept = self.system.cores.saturating_mul(self.hardware.topology.threads_per_core);
        self.hardware.cpus().saturating_sub(kept)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Power {
    /// A static node. If anything starts and stops it, that is the site's programs: see `Cycle`.
    Static,
    Off,
    Booting(Instance),
    Up(Instance),
    /// Its instance has been told to end, and the cloud has not yet confirmed that it has.
    Stopping(Instance),
}

impl Power {
    pub fn instance(&self) -> Option<&Instance> {
        match self {
            Self::Booting(instance) | Self::Up(instance) | Self::Stopping(instance) => Some(instance),
            Self::Static | Self::Off => None,
        }
    }

    pub fn instance_mut(&mut self) -> Option<&mut Instance> {
        match self {
            Self::Booting(instance) | Self::Up(instance) | Self::Stopping(instance) => Some(instance),
            Self::Static | Self::Off => None,
        }
    }
}

/// Why a node is out of service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub reason: String,
    /// `None` if Drover decided it, and will undo it when the cause is gone.
    pub by: Option<Uid>,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boot {
    /// Changes when the node's record of the steps it has run is lost, as in a reboot.
    pub id: String,
    pub measured: Hardware,
    pub host_name: String,
    pub address: String,
    pub architecture: String,
    pub operating_system: String,
    pub agent_version: String,
    pub booted: Timestamp,
    pub agent_started: Timestamp,
    /// The milliseconds that the controller has added to those two, to allow for the node's clock.
    #[serde(default)]
    pub clock_lag: i64,
    /// What is wrong with the machine now. The agent registers again when this changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub part: FaultyPart,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultyPart {
    /// One card, as the `GpuSetup::ids` of itself or of its parts.
    Gpus(Vec<String>),
    /// No program can begin to use a GPU, though those that have begun may go on.
    GpuDriver,
    /// Its disk fails writes.
    Spool,
    /// Its disk is sound, and full.
    SpoolSpace,
}

/// The first thing that an agent says on each connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    pub node: NodeName,
    /// For a cloud node, the launch that made it.
    pub instance: Option<(LaunchKey, InstanceId)>,
    pub boot: Boot,
    /// Every step that it is running, or whose report has not been acknowledged.
    pub steps: Vec<StepId>,
}
