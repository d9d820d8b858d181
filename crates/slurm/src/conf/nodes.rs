//! `NodeName`, `DownNodes` and `NodeSet` lines.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drover_model::limits::{MAX_CPUS_PER_NODE, MAX_HOSTS};
use drover_model::{DeclaredHardware, MiB, NodeName, StaticNode, SystemShare, Topology, Withheld, hostlist};

use super::problem::did_you_mean;
use super::syntax::Statement;
use super::{Reading, keys, value};

/// About what a node takes in a message, without its name, features and generic resources.
const NODE_BYTES: usize = 150;

#[derive(Clone, Default)]
pub struct NodeDraft {
    pub host_names: Option<String>,
    pub cpus: Option<u32>,
    pub boards: Option<u32>,
    /// The count, and whether it is for each board.
    sockets: Option<(u32, bool)>,
    pub cores_per_socket: Option<u32>,
    pub threads_per_core: Option<u32>,
    pub hardware: DeclaredHardware,
    pub system: SystemShare,
    pub features: Vec<String>,
    pub weight: Option<u32>,
    withhold: Option<fn(String) -> Withheld>,
    reason: Option<String>,
    on_demand: bool,
}

pub fn count(text: &str) -> Result<Option<u32>, String> {
    value::number_within(text, 1, MAX_CPUS_PER_NODE).map(Some)
}

impl NodeDraft {
    pub fn sockets(&mut self, text: &str, per_board: bool) -> Result<(), String> {
        count(text).map(|sockets| self.sockets = sockets.map(|sockets| (sockets, per_board)))
    }

    pub fn memory(&mut self, text: &str) -> Result<(), String> {
        self.hardware.memory = match value::megabytes(text)? {
            MiB::ZERO => return Err("a node needs memory; leave the key out to have it measured".into()),
            amount => Some(amount),
        };
        Ok(())
    }

    pub fn state(&mut self, text: &str) -> Result<(), String> {
        self.on_demand = text.eq_ignore_ascii_case("CLOUD");
        self.withhold = match text.to_ascii_uppercase().as_str() {
            "UNKNOWN" | "IDLE" | "CLOUD" => None,
            "DOWN" => Some(Withheld::Down),
            "DRAIN" | "DRAINED" | "FAIL" | "FAILING" => Some(Withheld::Drain),
            "FUTURE" => Some(|_| Withheld::Future),
            _ => return Err("expected one of UNKNOWN, CLOUD, DOWN, DRAIN, FAIL, FAILING, FUTURE".into()),
        };
        Ok(())
    }

    pub fn reason(&mut self, text: &str) -> Result<(), String> {
        value::within_text_limit(text).map(|reason| self.reason = Some(reason.to_owned()))
    }

    fn withheld(&self) -> Option<Withheld> {
        self.withhold.map(|withhold| withhold(self.reason.clone().unwrap_or_else(|| "none".into())))
    }

    /// The layout as Slurm fills it in; `None` if the line says nothing of it.
    fn topology(&self) -> Option<Topology> {
        self.cpus
            .or(self.sockets.map(|(count, _)| count))
            .or(self.cores_per_socket)
            .or(self.threads_per_core)?;
        let boards = self.boards.unwrap_or(1);
        let cores_per_socket = self.cores_per_socket.unwrap_or(1);
        let threads_per_core = self.threads_per_core.unwrap_or(1);
        let per_socket = cores_per_socket * threads_per_core;
        let sockets = match (self.sockets, self.cpus) {
            (Some((count, per_board)), _) => count * if per_board { boards } else { 1 },
            (None, Some(cpus)) if cpus % per_socket == 0 => cpus / per_socket,
            (None, _) => boards,
        };
        let whole = Topology { sockets, cores_per_socket, threads_per_core };
        // A CPU count equal to that of the cores, or of the sockets, schedules those instead of threads.
        let by_core = Topology { threads_per_core: 1, ..whole };
        let by_socket = Topology { cores_per_socket: 1, ..by_core };
        [whole, by_core, by_socket]
            .into_iter()
            .find(|layout| Some(layout.cpus()) == self.cpus)
            .or(Some(whole))
    }
}

#[derive(Default)]
pub struct NodeSetDraft {
    pub nodes: String,
    pub feature: Option<String>,
}

#[derive(Default)]
pub struct Nodes {
    list: Vec<StaticNode>,
    /// Places in `list`.
    by_name: HashMap<String, usize>,
    sets: HashMap<String, BTreeSet<usize>>,
    /// The `Feature` of each set that has one.
    set_features: HashMap<String, String>,
}

impl Nodes {
    pub fn read<'a>(lines: impl Iterator<Item = &'a Statement>, reading: &mut Reading) -> Self {
        let mut nodes = Self::default();
        let mut defaults = NodeDraft::default();
        for line in lines {
            if reading.findings.is_full() {
                break;
            } else if line.head.value.eq_ignore_ascii_case("DEFAULT") {
                reading.apply(keys::NODE, &mut defaults, line);
            } else {
                let mut draft = defaults.clone();
                reading.apply(keys::NODE, &mut draft, line);
                let added = nodes.add(line, &draft, reading);
                reading.findings.check(&line.head.place, added);
            }
        }
        nodes
    }

    fn add(&mut self, line: &Statement, draft: &NodeDraft, reading: &mut Reading) -> Result<(), String> {
        let place = &line.head.place;
        let names = reading.expand(&line.head.value)?;
        if names.is_empty() {
            return Err("NodeName names no node".into());
        }
        if self.list.len() + names.len() > MAX_HOSTS {
            return Err(format!("a cluster may have no more than {MAX_HOSTS} nodes"));
        }
        let words = draft.features.iter().chain(draft.hardware.gres.iter().map(|gres| &gres.name));
        let kinds = draft.hardware.gres.iter().flat_map(|gres| &gres.kind);
        let text_bytes: usize = words.chain(kinds).chain(&draft.reason).map(|word| word.len() + 1).sum();
        reading.spend(names.len() * (NODE_BYTES + text_bytes))?;

        let topology = draft.topology();
        match (topology.map(Topology::cpus), draft.cpus) {
            (Some(cpus), _) if cpus > MAX_CPUS_PER_NODE => {
                reading.findings.problem(place, format!("a node may have at most {MAX_CPUS_PER_NODE} CPUs"));
            }
            (Some(cpus), Some(declared)) if cpus != declared => reading.findings.note(
                place,
                format!(
                    "CPUs={declared} fits neither the sockets, cores nor threads, so the count is {cpus}"
                ),
            ),
            _ => {}
        }
        if topology.is_some_and(|layout| draft.system.cores >= layout.cores()) {
            reading.findings.problem(place, "CoreSpecCount leaves no core for jobs");
        }
        if draft.hardware.memory.is_some_and(|memory| draft.system.memory >= memory) {
            reading.findings.problem(place, "MemSpecLimit must be less than RealMemory");
        }
        let host_names = draft.host_names.as_ref().map(|list| reading.expand(list)).transpose()?;
        if host_names.as_ref().is_some_and(|hosts| hosts.len() != 1 && hosts.len() < names.len()) {
            reading.findings.problem(place, "NodeHostname must name one host, or one for each node");
        }
        let mut host_names = host_names.iter().flatten().cycle();
        let mut repeated = Vec::new();
        let fault = names.iter().find_map(|name| node_name(name).err());
        for name in names {
            let host_name = host_names.next().filter(|host| **host != name).cloned();
            if self.by_name.contains_key(&name) {
                repeated.push(name);
                continue;
            }
            self.by_name.insert(name.clone(), self.list.len());
            self.list.push(StaticNode {
                name: name.into(),
                host_name,
                hardware: DeclaredHardware { topology, ..draft.hardware.clone() },
                system: draft.system,
                features: draft.features.clone(),
                weight: draft.weight.unwrap_or(1),
                withheld: draft.withheld(),
                on_demand: draft.on_demand,
            });
        }
        if !repeated.is_empty() {
            return Err(format!("{} is already defined; name each node once", hostlist::compress(&repeated)));
        }
        fault.map_or(Ok(()), Err)
    }

    pub fn set_down(&mut self, line: &Statement, reading: &mut Reading) {
        let mut draft = NodeDraft { withhold: Some(Withheld::Down), ..NodeDraft::default() };
        reading.apply(keys::DOWN_NODES, &mut draft, line);
        if draft.on_demand {
            reading.findings.problem(&line.head.place, "State=CLOUD belongs on a NodeName line");
        }
        let members = self.members(&line.head.value, reading).and_then(|members| {
            reading.spend(members.len() * draft.reason.as_ref().map_or(0, String::len)).map(|()| members)
        });
        for index in reading.findings.check(&line.head.place, members).unwrap_or_default() {
            self.list[index].withheld = draft.withheld();
        }
    }

    pub fn add_set(&mut self, line: &Statement, reading: &mut Reading) {
        let mut draft = NodeSetDraft::default();
        reading.apply(keys::NODE_SET, &mut draft, line);
        let name = &line.head.value;
        let members = self.set_members(name, &draft, reading);
        let members = reading.findings.check(&line.head.place, members).unwrap_or_default();
        self.sets.insert(name.clone(), members);
        self.set_features.extend(draft.feature.map(|feature| (name.clone(), feature)));
    }

    fn set_members(
        &self,
        name: &str,
        draft: &NodeSetDraft,
        reading: &mut Reading,
    ) -> Result<BTreeSet<usize>, String> {
        if self.by_name.contains_key(node_name(name)?) || self.sets.contains_key(name) {
            return Err(format!("`{name}` already names a node or a node set; choose another name"));
        }
        let mut members = self.members(&draft.nodes, reading)?;
        if let Some(feature) = &draft.feature {
            reading.spend(self.list.len())?;
            members.extend((0..self.list.len()).filter(|index| self.list[*index].features.contains(feature)));
        }
        Ok(members)
    }

    /// Whether a node, a node set or `ALL` goes by this name.
    pub fn defines(&self, name: &str) -> bool {
        self.by_name.contains_key(name) || self.sets.contains_key(name) || name.eq_ignore_ascii_case("ALL")
    }

    /// The nodes of a list that may hold node sets and `ALL`, in the cluster's order.
    pub fn named(&self, list: &str, reading: &mut Reading) -> Result<Vec<NodeName>, String> {
        let members = self.members(list, reading)?;
        reading.spend(members.iter().map(|index| self.list[*index].name.as_str().len()).sum())?;
        Ok(members.into_iter().map(|index| self.list[index].name.clone()).collect())
    }

    /// The dynamic nodes that such a list stands for.
    pub fn admission(&self, list: &str) -> drover_model::Admission {
        drover_model::Admission {
            all: value::list(list).any(|name| name.eq_ignore_ascii_case("ALL")),
            features: value::list(list).filter_map(|name| self.set_features.get(name)).cloned().collect(),
        }
    }

    fn members(&self, list: &str, reading: &mut Reading) -> Result<BTreeSet<usize>, String> {
        let mut members = BTreeSet::new();
        let mut unknown = Vec::new();
        if reading.findings.is_full() {
            return Ok(members);
        }
        for name in reading.expand(list)? {
            if let Some(index) = self.by_name.get(&name) {
                members.insert(*index);
            } else if let Some(set) = self.sets.get(&name) {
                reading.spend(set.len())?;
                members.extend(set);
            } else if name.eq_ignore_ascii_case("ALL") {
                reading.spend(self.list.len())?;
                members.extend(0..self.list.len());
            } else {
                unknown.push(name);
            }
        }
        let advice = match &unknown[..] {
            [] => return Ok(members),
            [name] => did_you_mean(name, self.sets.keys().map(String::as_str).collect::<BTreeSet<_>>()),
            _ => String::new(),
        };
        Err(format!("no NodeName or NodeSet line defines {}{advice}", hostlist::compress(&unknown)))
    }

    /// The members of each set.
    pub fn sets(&self, place: &super::Place, reading: &mut Reading) -> BTreeMap<String, Vec<NodeName>> {
        let set = |name: &String| {
            let members = self.named(name, reading);
            Some((name.clone(), reading.findings.check(place, members)?))
        };
        self.sets.keys().filter_map(set).collect()
    }

    pub fn into_list(self) -> Vec<StaticNode> {
        self.list
    }
}

fn node_name(name: &str) -> Result<&str, String> {
    if name.eq_ignore_ascii_case("ALL") {
        return Err("`ALL` stands for every node; choose another name".into());
    }
    value::host_name(name)
}
