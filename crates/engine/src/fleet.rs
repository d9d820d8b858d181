//! Cloud nodes: off, booting, up, stopping, and off again. This is the planner for every cloud. It asks for
//! calls, and is told how they went.

mod boot;
mod inventory;
mod launches;
mod setbacks;
mod spot;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    BootFailure, BudgetView, CloudCall, CloudError, FleetRecord, Instance, InstanceRecord, LaunchKey, Node,
    NodeName, Payer, Pool, PoolName, Power, Sighting, Supply, Timestamp, Trouble, Zone,
};
use drover_scheduler::{HostIndex, Readiness, Shape, wanted_anew};

pub(crate) use self::launches::Launches;
pub(crate) use self::spot::{RECLAIMED, Replacements};
use crate::snapshot::Link;
use crate::timers::Timer;
use crate::{CloudOrder, Effect, Engine};

/// How long a node that has come free waits for a scheduler that has yet to offer it to every job.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);

/// What is known of the cloud only while this controller runs. After a restart, all is tried afresh.
#[derive(Clone, Default)]
pub(crate) struct Weather {
    pub bars: BTreeMap<Supply, setbacks::Bar>,
    pub boot_failures: BTreeMap<PoolName, BootFailure>,
    pub strays: Vec<Sighting>,
    pub troubles: BTreeMap<CloudCall, Trouble>,
    /// With since when.
    pub spent_budgets: BTreeMap<Payer, (BudgetView, Timestamp)>,
    /// A listing has come.
    pub is_surveyed: bool,
}

impl Engine {
    pub(crate) fn order_cloud(&mut self, order: CloudOrder) {
        self.output.effects.push(Effect::Cloud(order));
    }

    pub(crate) fn save_fleet(&mut self) {
        self.fleet_is_unsaved = true;
    }

    pub(crate) fn edit_fleet(&mut self) -> &mut FleetRecord {
        self.save_fleet();
        Arc::make_mut(&mut self.state.fleet)
    }

    pub(crate) fn weather(&mut self) -> &mut Weather {
        Arc::make_mut(&mut self.state.weather)
    }

    fn pool_of(&self, node: &Node) -> Option<&Pool> {
        self.state.config().pool(node.pool.as_ref()?)
    }

    pub(crate) fn edit_instance(&mut self, name: &NodeName, edit: impl FnOnce(&mut Instance)) {
        self.edit_node(name, |node| _ = node.power.instance_mut().map(edit));
    }

    /// The node's power, while it has the instance of this launch.
    fn power_of(&self, key: &LaunchKey) -> Option<&Power> {
        let power = &self.state.node(&key.node)?.power;
        power.instance().is_some_and(|instance| instance.key == *key).then_some(power)
    }

    pub(crate) fn call_ended(&mut self, call: CloudCall, error: Option<CloudError>) {
        let since = self.state.weather.troubles.get(&call).map(|trouble| trouble.since);
        match error {
            Some(error) => {
                let trouble = Trouble { call, error, since: since.unwrap_or(self.now) };
                self.weather().troubles.insert(call, trouble);
            }
            None if since.is_some() => _ = self.weather().troubles.remove(&call),
            None => {}
        }
    }

    pub(crate) fn resume_fleet(&mut self) {
        for node in self.state.cluster.hosts().map(|host| host.node.clone()).collect::<Vec<_>>() {
            match &node.power {
                Power::Booting(Instance { key, id: None, batch: None, .. }) => {
                    self.launches.queue(key.clone())
                }
                Power::Stopping(Instance { id: None, batch: None, .. }) => self.instance_ended(&node.name),
                Power::Up(_) => self.await_agent(&node.name, Duration::ZERO),
                _ => {}
            }
        }
        self.resume_batches();
        self.review_budgets();
        self.order_cloud(CloudOrder::Survey);
    }

    fn next_key(&mut self, node: &NodeName) -> LaunchKey {
        self.edit_fleet().launches += 1;
        let key = LaunchKey { node: node.clone(), serial: self.state.fleet.launches };
        self.launches.queue(key.clone());
        key
    }

    pub(crate) fn power_up(&mut self, index: HostIndex, shape: Shape, zone: Option<Zone>) {
        let name = self.state.cluster.host(index).node.name.clone();
        let price = shape.sources.iter().find(|source| source.zone == zone).and_then(|source| source.price);
        let bare = Instance::new(self.next_key(&name), shape.machine, self.now);
        self.watch_budgets();
        let instance = Instance { zone, market: shape.market, price, ..bare };
        self.edit_node(&name, |node| {
            (node.power, node.hardware) = (Power::Booting(instance), shape.hardware)
        });
    }

    /// If the node is off, boots the first machine of its pool that `suits` and is to be had, and says so.
    fn power_up_first(&mut self, name: &NodeName, suits: impl Fn(&Shape, Option<&Zone>) -> bool) -> bool {
        let Some(index) = self.state.cluster.find(name) else { return false };
        let host = self.state.cluster.host(index);
        if host.node.power != Power::Off || self.state.is_spent() {
            return false;
        }
        let mut choices =
            host.shapes.iter().flat_map(|shape| shape.sources.iter().map(move |it| (shape, it)));
        let first = choices.find(|(shape, source)| source.most > 0 && suits(shape, source.zone.as_ref()));
        let Some((shape, source)) = first else { return false };
        self.power_up(index, shape.clone(), source.zone.clone());
        true
    }

    pub(crate) fn power_up_any(&mut self, name: &NodeName) -> bool {
        self.power_up_first(name, |_, _| true)
    }

    pub(crate) fn power_down(&mut self, name: &NodeName) {
        let Some(instance) = self.node(name).and_then(|node| node.power.instance().cloned()) else { return };
        match instance.handle() {
            Some(handle) => {
                self.order_cloud(CloudOrder::Terminate { handle, read_console: instance.failure.is_some() })
            }
            // It is ended once its launch has been answered.
            None if instance.batch.is_some_and(|batch| self.state.fleet.batches.contains_key(&batch)) => {}
            None => return self.instance_ended(name),
        }
        self.edit_node(name, |node| (node.power, node.cycle.wish) = (Power::Stopping(instance), None));
    }

    /// The node's instance is gone, or never was.
    fn instance_ended(&mut self, name: &NodeName) {
        let Some(index) = self.state.cluster.find(name) else { return };
        let host = self.state.cluster.host(index).clone();
        let Some(mut instance) = host.node.power.instance().cloned() else { return };
        let cause = if instance.is_reclaimed { RECLAIMED } else { "its instance vanished" };
        let cause = instance.failure.clone().unwrap_or(cause.to_owned());
        self.evict_jobs(name, &cause);
        self.abandon_steps(name, &cause);
        if let (Some(pool), Some(_)) = (host.node.pool.clone(), &instance.id) {
            if instance.is_reclaimed || matches!(host.node.power, Power::Up(_)) {
                instance.failure = Some(cause);
            }
            self.charge_instance(&instance);
            let record = InstanceRecord { pool, instance, ended: Some(self.now) };
            self.output.changes.instances.insert(record.instance.key.serial, record);
        }
        self.timers.set(Timer::Silence(name.clone()), None);
        self.edit_link(name, |link| *link = Link::default());
        let pause = host.node.pool.as_ref().and_then(|pool| self.pause_of(pool));
        self.edit_node(name, |node| {
            (node.power, node.boot, node.cycle.wish) = (Power::Off, None, None);
            node.drain.take_if(|note| note.by.is_none());
            node.down = node.down.take().or(pause);
            // With no shape, the cluster file no longer has this node.
            node.retiring = host.shapes.is_empty();
            host.shapes.first().into_iter().for_each(|shape| node.hardware = shape.hardware.clone());
        });
    }

    fn free_nodes<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = NodeName> + 'a {
        let cluster = &self.state.cluster;
        let is_off = |index| cluster.host(index).readiness == Readiness::Off;
        pool.node_names()
            .filter(move |name| cluster.find(name).is_some_and(is_off) && !self.booted_spare.contains(name))
    }

    /// Boots nodes of the pools that have fewer than their minimum, and says whether it booted any.
    pub(crate) fn keep_pool_minimums(&mut self) -> bool {
        if !std::mem::take(&mut self.fleet_changed) || self.state.winding_down {
            return false;
        }
        let mut wanted = Vec::new();
        for pool in self.state.config().pools.iter().filter(|pool| pool.min > 0) {
            wanted
                .extend(self.free_nodes(pool).take((pool.min as usize).saturating_sub(self.nodes_on(pool))));
        }
        if !wanted.is_empty() {
            let kept_off = wanted_anew(&self.state.cluster, &self.state.queue);
            let is_kept = |name: &mut NodeName| {
                self.state.cluster.find(name).is_some_and(|index| kept_off.contains(&index))
            };
            self.fleet_changed = wanted.extract_if(.., is_kept).count() > 0;
        }
        wanted.retain(|name| self.power_up_any(name));
        self.booted_spare.extend(wanted.iter().cloned());
        !wanted.is_empty()
    }

    /// Those that were given up are tried again.
    pub(crate) fn forget_booted_spares(&mut self) {
        let spares = std::mem::take(&mut self.booted_spare);
        let is_off = |name| self.state.node(name).is_some_and(|node| node.power == Power::Off);
        self.fleet_changed |= spares.iter().any(is_off);
    }

    /// Has the machines that are of no use to the first job in line replaced once their jobs end.
    pub(crate) fn retire_outgrown_nodes(&mut self) {
        for index in wanted_anew(&self.state.cluster, &self.state.queue) {
            let node = self.state.cluster.host(index).node.clone();
            if !node.retiring && matches!(node.power, Power::Booting(_) | Power::Up(_)) {
                self.edit_node(&node.name, |node| node.retiring = true);
            }
        }
    }

    fn nodes_on(&self, pool: &Pool) -> usize {
        let nodes = self.state.cluster.hosts().map(|host| &host.node);
        let nodes = nodes.filter(|node| node.pool.as_ref() == Some(&pool.name));
        nodes.filter(|node| !node.retiring && matches!(node.power, Power::Booting(_) | Power::Up(_))).count()
    }

    fn is_over_minimum(&self, pool: &Pool) -> bool {
        pool.min == 0 || self.nodes_on(pool) > pool.min as usize
    }

    /// Does whatever is now due for a node, and sets its timer for the next such moment.
    pub(crate) fn review_node(&mut self, name: &NodeName) {
        let Some(node) = self.node(name) else { return };
        if node.power == Power::Static
            && let Some(wake) = self.review_cycle(&node)
        {
            self.timers.set(Timer::Node(name.clone()), Some(wake));
        }
        let (is_idle, config) = (self.is_idle(name), self.state.config().clone());
        let pool = node.pool.as_ref().and_then(|pool| config.pool(pool));
        let must_go = node.retiring
            || node.cycle.is_to_power_down()
            || self.state.winding_down
            || self.state.is_spent();
        let wake = match (&node.power, pool) {
            (Power::Static | Power::Off, _) if node.retiring && is_idle => {
                return self.remove_retired_nodes();
            }
            (Power::Booting(_) | Power::Up(_), _) if must_go && is_idle => return self.power_down(name),
            // Until the cloud has accepted it, there is no boot to time.
            (Power::Booting(instance), Some(pool)) if let Some(accepted) = instance.accepted() => {
                // An outage is not held against a machine that could not reach the controller.
                let due = accepted.max(self.resumed) + pool.boot_timeout;
                if due <= self.now {
                    let cause = format!("its instance did not join in time, and was {}", instance.phase().0);
                    return self.boot_failed(name, &cause);
                }
                due
            }
            (Power::Up(instance), Some(pool)) if is_idle && !self.replacements.holds(&instance.key) => {
                let Some(since) = self.state.links.get(name).and_then(|link| link.idle_since) else { return };
                let due = since + pool.idle_timeout;
                // Waiting jobs get their chance at a node that has only just come free.
                if due <= self.now && !(since == self.now && self.schedule()) {
                    if self.timers.is_set(&Timer::Answer) && self.now < since + ANSWER_PATIENCE {
                        return self.timers.set(Timer::Node(name.clone()), Some(since + ANSWER_PATIENCE));
                    }
                    if self.is_over_minimum(pool) {
                        self.power_down(name);
                    }
                    return;
                }
                due
            }
            (Power::Off, Some(pool)) if node.down.as_ref().is_some_and(|note| note.by.is_none()) => {
                match self.state.weather.boot_failures.get(&pool.name).map(|failure| failure.retry_at) {
                    Some(retry_at) if retry_at > self.now => retry_at,
                    _ => return self.edit_node(name, |node| node.down = None),
                }
            }
            _ => return,
        };
        self.timers.set(Timer::Node(name.clone()), Some(wake));
    }
}
