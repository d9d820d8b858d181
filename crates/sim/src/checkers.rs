//! Judges that stand outside the engine. They see what clients are told, what is stored, and what happens
//! on machines and in the cloud. They never look at the engine's memory or ask the scheduler.

mod acknowledged;
mod blame;
mod booking;
mod instances;
mod limits;
mod once;
mod placed;
mod preemption;
mod progress;
mod reservations;
mod starvation;

use std::fmt;

use drover_engine::{Answer, Command};
use drover_model::{
    Changes, Exit, Group, Hardware, InstanceId, Job, LaunchKey, NodeName, Refusal, Step, StepId,
};

use crate::calls::CallId;
use crate::site::Site;
use crate::store::Store;

/// A machine: a static node, or one of the instances that have stood for a cloud node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    pub node: NodeName,
    pub launch: Option<LaunchKey>,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.node)?;
        self.launch.iter().try_for_each(|key| write!(f, ".{}", key.serial))
    }
}

pub enum Fact<'a> {
    /// The store now has these.
    Committed(&'a Changes),
    Asked(CallId, &'a Command),
    /// A controller has sent this, whether or not it arrives.
    Answered(CallId, &'a Command, &'a Result<Answer, Refusal>),
    Started {
        host: &'a Host,
        hardware: &'a Hardware,
        job: &'a Job,
        step: &'a Step,
    },
    /// The step's processes on the machine can do no more work. It may be said twice.
    Ended {
        host: &'a Host,
        step: StepId,
        exit: Option<Exit>,
    },
    /// The agent has thrown away its report.
    Forgotten {
        host: &'a Host,
        step: StepId,
    },
    /// The leader may have missed something of this node's.
    OutOfTouch(&'a NodeName),
    InTouch(&'a NodeName),
    /// Something is wrong with the node itself, or with its own network.
    Harmed(&'a NodeName),
    /// The cloud has been told to end a live instance.
    Terminated(&'a InstanceId),
}

/// How things stand, some time after the faults have stopped.
pub struct Scene<'a> {
    pub store: &'a Store,
    pub instances: Vec<&'a InstanceId>,
    pub groups: Vec<&'a Group>,
    /// The nodes that should be on only while they have work, and whose machines are on.
    pub switched_on: Vec<&'a NodeName>,
    /// Running on a machine, or with a report that its agent still keeps.
    pub known_steps: Vec<(&'a NodeName, StepId)>,
    pub open_calls: Vec<CallId>,
    /// The whole site's file is in force, and no job or node waits for the administrator.
    pub is_tidy: bool,
}

pub type Verdict = Result<(), String>;

pub trait Checker {
    fn name(&self) -> &'static str;

    /// An error fails the run at once.
    fn observe(&mut self, _: &Fact<'_>, _: &Store) -> Verdict {
        Ok(())
    }

    /// An error fails the run only if it is still there when time is up.
    fn at_rest(&self, _: &Scene<'_>) -> Verdict {
        Ok(())
    }
}

pub fn all(site: &Site) -> Vec<Box<dyn Checker>> {
    let mut all: Vec<Box<dyn Checker>> = vec![
        Box::<reservations::Reservations>::default(),
        Box::<preemption::Preemption>::default(),
        Box::<once::Once>::default(),
        Box::<booking::Booking>::default(),
        Box::<acknowledged::Acknowledged>::default(),
        Box::<blame::Blame>::default(),
        Box::new(progress::Progress),
        Box::new(instances::Instances),
    ];
    all.push(match site.is_crowded {
        true => Box::<starvation::Starvation>::default(),
        false => Box::<limits::Limits>::default(),
    });
    all
}

macro_rules! ensure {
    ($condition:expr, $($problem:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($problem)*));
        }
    };
}
use ensure;
