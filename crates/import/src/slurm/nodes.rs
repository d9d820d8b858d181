//! A site's nodes and partitions. Nodes with `State=CLOUD` become pools, and the others stay as they are.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drover_model::hostlist;
use drover_model::limits::MAX_HOSTS;
use drover_slurm::conf::{Pair, Statement, power_saving, value};

use crate::draft::{Draft, Nodes, Partition, Pool};
use crate::names::Names;
use crate::slurm_keys::{self, Timeouts};
use crate::value::Value;
use crate::{Place, Report};

/// A short file can name each of many nodes in many partitions.
const MAX_MENTIONS: usize = 2_000_000;
const LAYOUT: [&str; 8] =
    ["CPUs", "Procs", "Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "TmpDisk"];

/// What one `NodeName` line says of its nodes.
#[derive(Default)]
struct Kind {
    nodes: Nodes,
    is_cloud: bool,
}

struct Host {
    name: String,
    kind: usize,
    switch: Option<String>,
    partitions: Vec<usize>,
    stays_on: bool,
}

struct Queue {
    partition: Partition,
    timeouts: Timeouts,
    takes_all: bool,
    place: Place,
}

pub struct Site<'a> {
    report: &'a mut Report,
    kinds: Vec<Kind>,
    hosts: Vec<Host>,
    by_name: HashMap<String, usize>,
    sets: HashMap<String, BTreeSet<usize>>,
    queues: Vec<Queue>,
    partition_names: Names,
    node_defaults: Vec<Pair>,
    partition_defaults: Vec<Pair>,
    room: usize,
}

/// A line's pairs over the defaults. A `DEFAULT` line adds to those, and gives none.
fn with_defaults(defaults: &mut Vec<Pair>, line: &Statement) -> Option<Vec<Pair>> {
    let all = defaults.iter().chain(&line.rest).rev();
    let mut seen = BTreeSet::new();
    let mut pairs = Vec::from_iter(all.filter(|it| seen.insert(it.key.to_ascii_lowercase())).cloned());
    pairs.reverse();
    if line.head.value.eq_ignore_ascii_case("DEFAULT") {
        *defaults = pairs;
        return None;
    }
    Some(pairs)
}

fn take(pairs: &mut Vec<Pair>, key: &str) -> Option<Pair> {
    pairs.extract_if(.., |pair| pair.is(key)).last()
}

impl<'a> Site<'a> {
    pub fn new(report: &'a mut Report) -> Self {
        Self {
            report,
            kinds: vec![Kind::default()],
            hosts: Vec::new(),
            by_name: HashMap::new(),
            sets: HashMap::new(),
            queues: Vec::new(),
            partition_names: Names::default(),
            node_defaults: Vec::new(),
            partition_defaults: Vec::new(),
            room: MAX_MENTIONS,
        }
    }

    fn spend(&mut self, count: usize) -> Result<(), String> {
        let left = self.room.checked_sub(count).filter(|_| self.hosts.len() <= MAX_HOSTS);
        self.room = left.ok_or_else(|| {
            format!("it has over {MAX_HOSTS} nodes, or {MAX_MENTIONS} mentions of nodes and their keys")
        })?;
        Ok(())
    }

    fn expand(&mut self, pair: &Pair) -> Result<Vec<String>, String> {
        let names = hostlist::expand(&pair.value).map_err(|error| error.to_string());
        let names = names
            .and_then(|names| names.iter().try_for_each(|it| value::host_name(it).map(drop)).map(|()| names));
        let names = names.inspect_err(|why| self.report.dropped(&pair.place, format!("{}: {why}", pair.key)));
        let names = names.unwrap_or_default();
        self.spend(names.len()).map(|()| names)
    }

    fn add_host(&mut self, name: String, kind: usize) -> usize {
        self.by_name.insert(name.clone(), self.hosts.len());
        self.hosts.push(Host { name, kind, switch: None, partitions: Vec::new(), stays_on: false });
        self.hosts.len() - 1
    }

    pub fn add_nodes(&mut self, line: &Statement) -> Result<(), String> {
        self.spend(self.node_defaults.iter().map(|it| it.value.len() / 8 + 1).sum())?;
        let Some(mut pairs) = with_defaults(&mut self.node_defaults, line) else { return Ok(()) };
        let is_cloud = pairs.iter().any(|it| it.is("State") && it.value.eq_ignore_ascii_case("CLOUD"));
        let mut kind = Kind { is_cloud, ..Kind::default() };
        let hardware = pairs.iter().filter(|it| {
            LAYOUT
                .iter()
                .chain(if is_cloud { &["RealMemory", "Gres"][..] } else { &[] })
                .any(|key| it.is(key))
        });
        let hardware = Vec::from_iter(hardware.map(|it| format!("{}={}", it.key, it.value))).join(" ");
        kind.nodes.comments.extend((!hardware.is_empty()).then(|| format!("In slurm.conf: {hardware}")));
        let is_in_service =
            |state: &str| ["CLOUD", "UNKNOWN", "IDLE"].iter().any(|it| it.eq_ignore_ascii_case(state));
        pairs.retain(|it| !(it.is("State") && is_in_service(&it.value)));
        if !is_cloud {
            kind.nodes.memory = self.read(&mut pairs, "RealMemory", value::megabytes);
            let gres = |text: &str| value::gres(text).map(|_| value::list(text).map(str::to_owned).collect());
            kind.nodes.gres = self.read(&mut pairs, "Gres", gres).unwrap_or_default();
        }
        let layout =
            Vec::from_iter(pairs.extract_if(.., |it| LAYOUT.iter().any(|key| it.is(key))).map(|it| it.key));
        if !layout.is_empty() {
            self.report
                .dropped(&line.head.place, format!("{}: each node reports its own", layout.join(", ")));
        }
        slurm_keys::node(&pairs, &mut kind.nodes.features, &mut kind.nodes.weight, self.report);
        self.kinds.push(kind);
        let mut repeated = Vec::new();
        for name in self.expand(&line.head)? {
            if self.by_name.contains_key(&name) {
                repeated.push(name);
            } else {
                self.add_host(name, self.kinds.len() - 1);
            }
        }
        if !repeated.is_empty() {
            self.report.dropped(
                &line.head.place,
                format!("a second definition of {}", hostlist::compress(&repeated)),
            );
        }
        self.spend(0)
    }

    fn read<T>(
        &mut self,
        pairs: &mut Vec<Pair>,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let pair = take(pairs, key)?;
        parse(&pair.value).inspect_err(|why| self.report.dropped(&pair.place, format!("{key}: {why}"))).ok()
    }

    /// The hosts of a list that may hold node sets and `ALL`, and the names that are none of these.
    fn members(&mut self, pair: &Pair) -> Result<(BTreeSet<usize>, Vec<String>), String> {
        let (mut members, mut unknown) = (BTreeSet::new(), Vec::new());
        for name in self.expand(pair)? {
            if let Some(index) = self.by_name.get(&name) {
                members.insert(*index);
            } else if let Some(set) = self.sets.get(&name) {
                members.extend(set);
                self.spend(set.len())?;
            } else if name.eq_ignore_ascii_case("ALL") {
                members.extend(0..self.hosts.len());
                self.spend(self.hosts.len())?;
            } else {
                unknown.push(name);
            }
        }
        Ok((members, unknown))
    }

    /// The same, with a node made for each name that no line defines.
    fn all_members(&mut self, pair: &Pair) -> Result<BTreeSet<usize>, String> {
        let (mut members, mut unknown) = self.members(pair)?;
        unknown.sort_by(|a, b| hostlist::natural_order(a, b));
        unknown.dedup();
        if !unknown.is_empty() {
            let names = hostlist::compress(&unknown);
            self.report
                .note(&pair.place, format!("no NodeName line defines {names}; it is added to `nodes`"));
        }
        members.extend(unknown.into_iter().map(|name| self.add_host(name, 0)));
        self.spend(0).map(|()| members)
    }

    pub fn add_set(&mut self, line: &Statement) -> Result<(), String> {
        let mut members = BTreeSet::new();
        for pair in &line.rest {
            if pair.is("Nodes") {
                members.extend(self.all_members(pair)?);
            } else if pair.is("Feature") {
                self.spend(self.hosts.len())?;
                let has = Vec::from_iter(self.kinds.iter().map(|it| it.nodes.features.contains(&pair.value)));
                members.extend((0..self.hosts.len()).filter(|index| has[self.hosts[*index].kind]));
            } else {
                self.report.dropped(&pair.place, format!("{}: Drover knows no such key", pair.key));
            }
        }
        self.sets.insert(line.head.value.clone(), members);
        Ok(())
    }

    pub fn add_partition(&mut self, line: &Statement) -> Result<(), String> {
        self.spend(
            self.partition_defaults.iter().map(|it| it.value.len() / 8 + 1).sum::<usize>()
                + self.queues.len(),
        )?;
        let Some(mut pairs) = with_defaults(&mut self.partition_defaults, line) else { return Ok(()) };
        let nodes = take(&mut pairs, "Nodes");
        for index in nodes.as_ref().map(|pair| self.all_members(pair)).transpose()?.unwrap_or_default() {
            self.hosts[index].partitions.push(self.queues.len());
        }
        let mut partition =
            Partition { name: self.partition_names.claim(&line.head.value), ..Partition::default() };
        if partition.name != line.head.value {
            self.report.note(&line.head.place, format!("this partition is named {}", partition.name));
        }
        let timeouts = slurm_keys::partition(&pairs, &mut partition, self.report);
        if let Some(Value::List(hosts)) = partition.policy.get("submit_hosts") {
            self.spend(hosts.len())?;
        }
        if partition.is_default {
            self.queues.iter_mut().for_each(|earlier| earlier.partition.is_default = false);
        }
        let takes_all = nodes.is_some_and(|it| it.value.eq_ignore_ascii_case("ALL"));
        self.queues.push(Queue { partition, timeouts, takes_all, place: line.head.place.clone() });
        Ok(())
    }

    /// A leaf's name becomes a feature too, so that a job can ask for that very switch.
    pub fn add_switch(&mut self, Statement { head, rest }: &Statement) -> Result<(), String> {
        let nodes = rest.iter().rfind(|it| it.is("Nodes")).filter(|_| value::label(&head.value).is_ok());
        for index in nodes.map(|nodes| self.all_members(nodes)).transpose()?.into_iter().flatten() {
            self.hosts[index].switch = Some(head.value.clone());
        }
        Ok(())
    }

    /// `SuspendExcNodes`, whose cloud nodes count towards their pool's `min`.
    pub fn keep_on(&mut self, pair: &Pair) -> Result<(), String> {
        let sets = power_saving::exempt_nodes(&pair.value)
            .inspect_err(|why| self.report.dropped(&pair.place, format!("{}: {why}", pair.key)));
        for set in sets.unwrap_or_default() {
            let value = hostlist::compress(&set.nodes);
            let (members, unknown) =
                self.members(&Pair { key: pair.key.clone(), value, place: pair.place.clone() })?;
            let count = set.count.map_or(members.len(), |count| count as usize);
            members.into_iter().take(count).for_each(|index| self.hosts[index].stays_on = true);
            if !unknown.is_empty() {
                self.report.dropped(
                    &pair.place,
                    format!("{}: there is no node {}", pair.key, hostlist::compress(&unknown)),
                );
            }
        }
        Ok(())
    }

    pub fn finish(mut self, draft: &mut Draft, timeouts: Timeouts, is_elastic: bool) {
        // A partition has a pool whole, so cloud nodes in different partitions make different pools.
        let mut groups: BTreeMap<_, Vec<&Host>> = BTreeMap::new();
        let mut members = vec![Vec::new(); self.queues.len()];
        for host in &self.hosts {
            let is_cloud = self.kinds[host.kind].is_cloud;
            groups
                .entry((host.kind, &host.switch, is_cloud.then_some(&host.partitions)))
                .or_default()
                .push(host);
            host.partitions.iter().filter(|_| !is_cloud).for_each(|index| members[*index].push(&host.name));
        }
        let mut pools = Vec::new();
        let mut names = Names::default();
        // A pool of one of these names would have a node of the same name as one that stays.
        let staying = self.hosts.iter().filter(|it| !self.kinds[it.kind].is_cloud);
        let stems = BTreeSet::from_iter(staying.filter_map(|it| Some(it.name.rsplit_once('-')?.0)));
        stems.into_iter().for_each(|stem| drop(names.claim(stem)));
        for ((kind, switch, partitions), hosts) in groups {
            let mut nodes = self.kinds[kind].nodes.clone();
            nodes.names = hostlist::compress(&Vec::from_iter(hosts.iter().map(|it| &it.name)));
            nodes.features.extend(switch.clone());
            let Some(partitions) = partitions else {
                draft.nodes.push(nodes);
                continue;
            };
            let pool = Pool {
                name: names.claim(hosts[0].name.trim_end_matches(|c: char| c.is_ascii_digit())),
                comments: [vec![format!("In place of {}.", nodes.names)], nodes.comments].concat(),
                min: hosts.iter().filter(|it| it.stays_on).count() as u32,
                max: Some(hosts.len() as u32),
                features: nodes.features,
                weight: nodes.weight,
                ..Pool::default()
            };
            pools.push((pool, partitions.clone()));
        }
        if is_elastic && self.hosts.is_empty() {
            let partitions = (0..self.queues.len()).filter(|index| self.queues[*index].takes_all);
            pools.push((Pool { name: "compute".into(), ..Pool::default() }, partitions.collect()));
        }
        for (mut pool, partitions) in pools {
            // As in Slurm, a node has the longest of its partitions' times.
            let own = || partitions.iter().map(|index| self.queues[*index].timeouts);
            pool.idle_timeout = own().filter_map(|it| it.idle).max().or(timeouts.idle);
            pool.boot_timeout = own().filter_map(|it| it.boot).max().or(timeouts.boot);
            partitions.iter().for_each(|index| self.queues[*index].partition.pools.push(pool.name.clone()));
            draft.pools.push(pool);
        }
        for (Queue { mut partition, timeouts, place, .. }, members) in self.queues.into_iter().zip(members) {
            partition.nodes.extend((!members.is_empty()).then(|| hostlist::compress(&members)));
            if partition.pools.is_empty() && members.is_empty() {
                self.report.note(
                    &place,
                    format!("a node enters it with `drover join --partition {}`", partition.name),
                );
            }
            if partition.pools.is_empty() && timeouts.idle.or(timeouts.boot).is_some() {
                self.report.dropped(&place, "SuspendTime and ResumeTimeout: the partition has no pool");
            }
            draft.partitions.push(partition);
        }
    }
}
