//! The scheduler's view of the nodes. Cloning it is cheap, so snapshots hold it too.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use drover_model::accounting::Tree;
use drover_model::{
    ClusterConfig, Hardware, IndexSet, JobId, MachineName, Market, Money, Node, NodeName, PartitionName,
    Power, PowerWish, Share, Stage, Timestamp, Uid, Zone,
};

use crate::licenses::Ledger;
use crate::load::Load;
use crate::racks::{Gauge, Racks};
use crate::space::Space;

/// A node's position in the cluster's order. It holds until the cluster is rebuilt.
pub type HostIndex = usize;

/// How soon a node could run a job, from soonest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    Up,
    Booting,
    Off,
    /// Out of touch for what may be a moment. Jobs are planned on it, but none starts.
    Returning,
    /// Down, drained, silent, or on its way off.
    Unavailable,
}

/// A machine that a node could be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub machine: MachineName,
    pub hardware: Hardware,
    pub measured: bool,
    pub market: Market,
    /// In order of preference; never empty.
    pub sources: Vec<Source>,
}

/// Where a shape can be had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub zone: Option<Zone>,
    /// The most that one job may launch there. It is lower for a while after a refusal.
    pub most: u32,
    /// The same, once the cloud's shortages have passed.
    pub most_in_time: u32,
    /// For an hour.
    pub price: Option<Money>,
}

/// A job's hold on one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenant {
    pub job: JobId,
    pub user: Uid,
    pub share: Share,
    /// Its partition, if that limits its CPUs on a node.
    pub capped_by: Option<PartitionName>,
    pub exclusive: bool,
    pub exclusive_user: bool,
    pub label: Option<String>,
    pub exclusive_label: bool,
    pub exclusive_block: bool,
    pub stake: Stake,
    /// `None` if it has no time limit.
    pub expires: Option<Timestamp>,
}

/// What a job is owed of a node, beyond its share.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Stake {
    #[default]
    None,
    /// It gets these when preemption has run its course. Another job may still have them.
    Cpus(IndexSet),
    /// It is taken to be suspended for the job that is being placed.
    Waived,
}

#[derive(Clone, Debug)]
pub struct Host {
    pub node: Arc<Node>,
    pub readiness: Readiness,
    /// What its pool could launch, in order of preference. Empty for a static node.
    pub shapes: Arc<[Shape]>,
    tenants: Vec<Arc<Tenant>>,
    /// The room that is kept for waiting jobs.
    liens: Vec<Arc<Tenant>>,
    /// What its node's `Extra` says.
    pub(crate) extra: Arc<drover_model::ExtraData>,
    load: Load,
}

fn extra_of(node: &Node) -> Arc<drover_model::ExtraData> {
    Arc::new(drover_model::ExtraData::parse(&node.remarks.extra).unwrap_or_default())
}

impl Host {
    pub fn new(node: Arc<Node>, shapes: Arc<[Shape]>) -> Self {
        let (tenants, liens, load) = Default::default();
        Self { extra: extra_of(&node), node, readiness: Readiness::Unavailable, shapes, tenants, liens, load }
    }

    pub fn set_node(&mut self, node: Arc<Node>) {
        if node.remarks.extra != self.node.remarks.extra {
            self.extra = extra_of(&node);
        }
        self.node = node;
    }

    /// Its tenants, and the jobs that room is kept for.
    pub(crate) fn holders(&self) -> impl Iterator<Item = &Tenant> + Clone {
        self.tenants.iter().chain(&self.liens).map(Arc::as_ref)
    }

    pub fn add_lien(&mut self, lien: Tenant) {
        self.liens.push(Arc::new(lien));
        self.load = Load::of(self.holders());
    }

    pub(crate) fn lift_liens(&mut self, job: JobId) {
        self.liens.retain(|lien| lien.job != job);
        self.load = Load::of(self.holders());
    }

    pub fn tenants(&self) -> &[Arc<Tenant>] {
        &self.tenants
    }

    pub(crate) fn zone(&self) -> Option<&Zone> {
        self.node.power.instance()?.zone.as_ref()
    }

    pub(crate) fn load(&self) -> &Load {
        &self.load
    }

    /// Replaces any hold that the same job had.
    pub fn admit(&mut self, tenant: Tenant) {
        self.release(tenant.job);
        self.load.add_tenant(&tenant);
        self.tenants.push(Arc::new(tenant));
        if self.holders().any(|holder| matches!(holder.stake, Stake::Cpus(_))) {
            self.load = Load::of(self.holders());
        }
    }

    /// Whether the job was here.
    pub fn release(&mut self, job: JobId) -> bool {
        let Some(position) = self.tenants.iter().position(|tenant| tenant.job == job) else { return false };
        self.tenants.remove(position);
        self.load = Load::of(self.holders());
        true
    }

    /// The hardware that a job could get here, each with the shape to launch for it, if any.
    /// With `after_replacement`, a cloud node that is up also counts as any machine of its pool.
    pub(crate) fn options(
        &self,
        after_replacement: bool,
    ) -> impl Iterator<Item = (&Hardware, Option<usize>)> + Clone {
        let has_machine = !matches!(self.node.power, Power::Off | Power::Stopping(_));
        let shapes = if has_machine && !after_replacement { &[] } else { &*self.shapes };
        let launches = shapes.iter().enumerate().map(|(index, shape)| (&shape.hardware, Some(index)));
        has_machine.then_some((&self.node.hardware, None)).into_iter().chain(launches)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub config: Arc<ClusterConfig>,
    pub accounts: Tree,
    pub memberships: imbl::OrdMap<Uid, Arc<drover_model::Membership>>,
    pub counts: crate::Counts,
    pub calendar: crate::Calendar,
    hosts: Racks,
    layout: Arc<Layout>,
    pub(crate) ledger: Ledger,
    pub(crate) occupants: crate::preemption::Occupants,
    pub(crate) held_ports: imbl::OrdMap<JobId, IndexSet>,
}

#[derive(Debug, Default)]
pub(crate) struct Layout {
    by_name: BTreeMap<NodeName, HostIndex>,
    /// Lightest first, then in the cluster's order.
    members: BTreeMap<PartitionName, Vec<HostIndex>>,
    /// The same, as runs of neighbours.
    spans: BTreeMap<PartitionName, Vec<Range<HostIndex>>>,
    wiring: crate::topology::Wiring,
}

impl Cluster {
    /// A host that the configuration does not name belongs to no partition.
    pub fn new(config: Arc<ClusterConfig>, hosts: Vec<Host>) -> Self {
        let by_name: BTreeMap<_, _> = hosts.iter().map(|host| host.node.name.clone()).zip(0..).collect();
        let members = config.partitions.iter().map(|partition| {
            let pools = partition.pools.iter().filter_map(|name| config.pool(name));
            let names = partition.nodes.iter().cloned().chain(pools.flat_map(|pool| pool.node_names()));
            let mut members: Vec<HostIndex> = names.filter_map(|name| by_name.get(&name).copied()).collect();
            members.sort_by_key(|&index| (hosts[index].node.weight, index));
            members.dedup();
            (partition.name.clone(), members)
        });
        let wiring = crate::topology::Wiring::new(&config.settings.fabric, &by_name);
        let members: BTreeMap<_, _> = members.collect();
        let spans = members.iter().map(|(name, members)| {
            let runs = members.chunk_by(|one, next| one + 1 == *next);
            (name.clone(), runs.map(|run| run[0]..run[0] + run.len()).collect())
        });
        let layout = Arc::new(Layout { spans: spans.collect(), members, by_name, wiring });
        Self { config, hosts: Racks::new(hosts), layout, ..Self::default() }
    }

    /// With other nodes and no jobs. What no cluster file sets is kept.
    pub fn rebuilt(&self, config: Arc<ClusterConfig>, hosts: Vec<Host>) -> Self {
        let (memberships, counts) = (self.memberships.clone(), self.counts.emptied());
        Self {
            accounts: self.accounts.clone(),
            calendar: self.calendar.clone(),
            memberships,
            counts,
            ..Self::new(config, hosts)
        }
    }

    /// Drops some hosts, which moves the rest.
    pub fn retain_hosts(&mut self, keep: impl Fn(&Host) -> bool) {
        let kept = Self::new(self.config.clone(), self.hosts().filter(|host| keep(host)).cloned().collect());
        (self.hosts, self.layout) = (kept.hosts, kept.layout);
    }

    pub(crate) fn wiring(&self) -> &crate::topology::Wiring {
        &self.layout.wiring
    }

    pub fn find(&self, name: &NodeName) -> Option<HostIndex> {
        self.layout.by_name.get(name).copied()
    }

    pub fn host(&self, index: HostIndex) -> &Host {
        self.hosts.host(index)
    }

    pub fn edit_host<T>(&mut self, index: HostIndex, edit: impl FnOnce(&mut Host) -> T) -> T {
        self.hosts.edit(index, edit)
    }

    pub fn hosts(&self) -> impl ExactSizeIterator<Item = &Host> {
        (0..self.hosts.len()).map(|index| self.host(index))
    }

    pub(crate) fn racks(&self) -> &Racks {
        &self.hosts
    }

    pub(crate) fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// The members of a partition that pass a test, in order, and with `only`, no others. See `Racks::passing`.
    pub(crate) fn search<'a>(
        &'a self,
        partition: &PartitionName,
        only: Option<&'a BTreeSet<HostIndex>>,
        test: impl Fn(&Gauge) -> bool + Copy + 'a,
    ) -> impl Iterator<Item = HostIndex> + 'a {
        let spans = self.layout.spans.get(partition).map_or(&[][..], Vec::as_slice).iter().cloned();
        let named = only.map(|only| spans.clone().flat_map(|span| only.range(span).copied()));
        let named = named.into_iter().flatten().filter(move |&index| test(self.hosts.gauge(index)));
        let all =
            spans.take_while(move |_| only.is_none()).flat_map(move |span| self.hosts.passing(span, test));
        named.chain(all)
    }

    /// The most of something that any machine of a partition has.
    pub(crate) fn greatest(&self, partition: &PartitionName, amount: fn(Space) -> u32) -> u32 {
        let most = std::cell::Cell::new(0);
        let greater = self.search(partition, None, |gauge| amount(gauge.whole) > most.get());
        greater.for_each(|index| most.set(amount(self.hosts.gauge(index).whole)));
        most.get()
    }

    /// The site's limit on static nodes that are on, if switching these on too would pass it.
    pub fn broken_power_cap(&self, wanted: impl Iterator<Item = HostIndex>) -> Option<u32> {
        let limit = self.config.settings.power_saving.max_powered_nodes?;
        let is_off = |host: &&Host| {
            let cycle = &host.node.cycle;
            cycle.stage == Stage::Off && cycle.wish != Some(PowerWish::Up) && host.tenants.is_empty()
        };
        let more = wanted.filter(|&index| is_off(&self.host(index))).collect::<BTreeSet<_>>().len();
        let on = || self.hosts().filter(|host| host.node.power == Power::Static && !is_off(host)).count();
        (more > 0 && on() + more > limit as usize).then_some(limit)
    }

    pub fn members(&self, partition: &PartitionName) -> &[HostIndex] {
        self.layout.members.get(partition).map_or(&[], Vec::as_slice)
    }
}
