//! The times that nodes were out of service, and each size that the cluster has had.

use drover_model::{Annal, AnnalKind, NodeName, Outage, OutageState, Timestamp, Tres, Uid, allows};

use super::{Field, Surroundings, error, nodes, numbers, resources, stands_for, uids};
use crate::Failure;
use crate::table::{Cell, entries};

pub const FIELDS: &[Field] = &[
    ("Cluster Nodes", 20, &[("ClusterNodes", 8)]),
    ("Duration", 13, &[("Duration", 2)]),
    ("Event", 7, &[("Event", 2)]),
    ("EventRaw", 8, &[("EventRaw", 6)]),
    ("Reason", 30, &[("Reason", 1)]),
    ("State", 6, &[("State", 4)]),
    ("StateRaw", 8, &[("StateRaw", 6)]),
];

const RESIZED: &str = "Cluster Registered TRES";

type StateTest = fn(OutageState) -> bool;

/// No event has one of the last four.
const STATES: [(&str, StateTest); 11] = [
    ("DOWN", |it| it.is_down),
    ("DRAIN", |it| it.is_drained),
    ("IDLE", |it| !it.is_down && !it.is_future),
    ("CLOUD", |it| it.is_cloud),
    ("POWERED_DOWN", |it| it.is_powered_down),
    ("REBOOT_ISSUED", |it| it.is_rebooting),
    ("FUTURE", |it| it.is_future),
    ("FAIL", |_| false),
    ("ALLOCATED", |_| false),
    ("MIXED", |_| false),
    ("UNKNOWN", |_| false),
];

#[derive(Default)]
pub struct Filter {
    kinds: Vec<AnnalKind>,
    is_of_all_time: bool,
    is_open: bool,
    least_cpus: Option<u64>,
    most_cpus: Option<u64>,
    nodes: Vec<NodeName>,
    reasons: Vec<String>,
    states: Vec<StateTest>,
    users: Vec<Uid>,
}

impl Filter {
    /// Says whether the key is one of its own. It is empty for a word with no `=`.
    pub fn take(&mut self, key: &str, value: &str, surroundings: &Surroundings) -> Result<bool, Failure> {
        let is = |name, shortest| stands_for(key, name, shortest);
        match () {
            _ if key.is_empty() && stands_for(value, "All_Clusters", 5) => {}
            _ if key.is_empty() && stands_for(value, "All_Time", 5) => self.is_of_all_time = true,
            _ if key.is_empty() || is("Events", 2) => {
                self.kinds.extend(entries(value).map(kind).collect::<Result<Vec<_>, _>>()?)
            }
            _ if is("CondFlags", 2) => match entries(value).find(|flag| !stands_for(flag, "Open", 1)) {
                Some(flag) => return Err(error(format_args!("Unknown condition flag {flag}"))),
                None => self.is_open = true,
            },
            _ if is("MaxCPUs", 2) => self.most_cpus = numbers("MaxCpus", value)?.pop(),
            _ if is("MinCPUs", 2) => self.least_cpus = numbers("MinCpus", value)?.pop(),
            _ if is("Nodes", 1) => self.nodes.extend(nodes(value)?),
            _ if is("Reason", 1) => self.reasons.extend(entries(value).map(str::to_lowercase)),
            _ if is("States", 4) => {
                self.states.extend(entries(value).map(state).collect::<Result<Vec<_>, _>>()?)
            }
            _ if is("User", 1) => self.users.extend(uids(value, surroundings)?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// With states and no start, only the events that have not ended are listed.
    pub fn since(&self, start: Option<Timestamp>, yesterday: Timestamp) -> Timestamp {
        match start {
            _ if self.is_open => Timestamp::MAX,
            Some(start) => start,
            None if self.is_of_all_time => Timestamp(0),
            None if self.states.is_empty() => yesterday,
            None => Timestamp::MAX,
        }
    }

    pub fn kinds(&self) -> Vec<AnnalKind> {
        let is_of_nodes = !self.nodes.is_empty() || !self.states.is_empty() || !self.users.is_empty();
        let all = [AnnalKind::Capacity, AnnalKind::Outage].into_iter().skip(is_of_nodes.into());
        all.filter(|kind| allows(&self.kinds, |it| it == kind)).collect()
    }

    pub fn format(&self) -> &'static str {
        match self.kinds[..] {
            [AnnalKind::Capacity] => "Cluster,TRES,Start,End,ClusterNodes",
            _ => "Cluster,NodeName,Start,End,State,Reason,User",
        }
    }

    pub fn admits(&self, annal: &Annal) -> bool {
        let (tres, reason, is_wanted) = match annal {
            Annal::Capacity(it) => (&it.tres, RESIZED, true),
            Annal::Outage(it) => {
                let is_wanted = allows(&self.nodes, |node| *node == it.node)
                    && allows(&self.states, |test| test(it.state))
                    && allows(&self.users, |user| Some(*user) == it.by);
                (&it.tres, reason(it), is_wanted)
            }
            _ => return false,
        };
        let cpus = self.least_cpus.unwrap_or(0)..=self.most_cpus.unwrap_or(u64::MAX);
        is_wanted
            && cpus.contains(&tres.of(&Tres::Cpu))
            && allows(&self.reasons, |wanted| reason.to_lowercase().contains(wanted))
    }
}

fn kind(name: &str) -> Result<AnnalKind, Failure> {
    match () {
        _ if stands_for(name, "Cluster", 1) => Ok(AnnalKind::Capacity),
        _ if stands_for(name, "Node", 1) => Ok(AnnalKind::Outage),
        _ => Err(Failure::new(
            1,
            format_args!(" Unknown event type: '{name}'  Valid events are Cluster and Node."),
        )),
    }
}

fn state(name: &str) -> Result<StateTest, Failure> {
    STATES.iter().find(|(it, _)| stands_for(name, it, 2)).map(|(_, test)| *test).ok_or_else(|| {
        let valid = STATES.map(|(name, _)| name).join(" ");
        let fatal = "sacctmgr: fatal: unrecognized job state value";
        Failure::new(1, format_args!("Invalid state: {name}\nValid node states are: {valid}\n{fatal}"))
    })
}

fn reason(outage: &Outage) -> &str {
    if outage.reason.is_empty() && outage.state.is_powered_down { "Powered down" } else { &outage.reason }
}

pub fn cell(annal: &Annal, header: &str, surroundings: &Surroundings) -> Option<Cell> {
    Some(match (annal, header) {
        (Annal::Capacity(it), "Cluster Nodes") => Cell::text(&it.nodes),
        (Annal::Capacity(_), "Event") => Cell::text("Cluster"),
        (Annal::Capacity(_), "EventRaw") => Cell::whole(1),
        (Annal::Capacity(_), "Reason") => Cell::text(RESIZED),
        (Annal::Capacity(_), "StateRaw") => Cell::whole(0),
        (Annal::Capacity(it), "TRES") => Cell::Text(resources(&it.tres)),
        (Annal::Outage(_), "Event") => Cell::text("Node"),
        (Annal::Outage(_), "EventRaw") => Cell::whole(2),
        (Annal::Outage(it), "NodeName") => Cell::text(&it.node),
        (Annal::Outage(it), "Reason") => Cell::text(reason(it)),
        (Annal::Outage(it), "State") => Cell::Text(state_name(it.state)),
        (Annal::Outage(it), "StateRaw") => Cell::whole(state_number(it.state)),
        (Annal::Outage(it), "TRES") => {
            let mut tres = it.tres.clone();
            tres.0.remove(&Tres::Node);
            Cell::Text(resources(&tres))
        }
        (Annal::Outage(it), "User") => {
            it.by.map(|uid| Cell::Text(format!("{}({uid})", (surroundings.user_name)(uid))))?
        }
        _ => return None,
    })
}

fn state_name(state: OutageState) -> String {
    let name = match state {
        OutageState { is_rebooting: true, .. } => return "BOOT^".into(),
        OutageState { is_future: true, .. } => "FUTR",
        OutageState { is_drained: true, .. } => "DRAIN",
        OutageState { is_down: true, .. } => "DOWN",
        _ => "IDLE",
    };
    format!("{name}{}", if state.is_powered_down { "~" } else { "" })
}

/// As Slurm's API numbers them.
fn state_number(state: OutageState) -> u32 {
    let base = if state.is_future { 6 } else { 2 - u32::from(state.is_down) };
    let flags = [
        (state.is_cloud, 0x80),
        (state.is_drained, 0x200),
        (state.is_powered_down, 0x1000),
        (state.is_rebooting, 0x10_0000),
    ];
    flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum::<u32>() + base
}
