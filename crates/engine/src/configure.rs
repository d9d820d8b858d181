//! Puts a cluster file into force under running jobs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::hostlist::natural_order;
use drover_model::{
    ClusterConfig, Cycle, Hardware, Job, Listing, Marks, Node, NodeName, Note, Phase, Pool, Power,
    PowerPolicies, Refusal, Setup, Stage, StaticNode, Uid, Withheld, Zone,
};
use drover_scheduler::{Host, Shape, estimate};

use crate::catalogue::offered;
use crate::timers::Timer;
use crate::{AgentOrder, Caller, Engine};

impl Engine {
    pub(crate) fn configure(&mut self, caller: Caller, mut setup: Setup) -> Result<(), Refusal> {
        caller.require_admin()?;
        let current = self.state.config();
        if setup.config.settings.power_saving.keep_exemptions && !current.name.is_empty() {
            Arc::make_mut(&mut setup.config).settings.power_saving.exemptions =
                current.settings.power_saving.exemptions.clone();
        }
        let only_restocks = setup.config == *current && setup.catalogue != self.state.setup.catalogue;
        let (declared, policy) = (&setup.config.accounting, &setup.config.settings.policy);
        let accounts = (*declared != current.accounting)
            .then(|| self.state.draft_declared(declared, policy.tracked_tres()));
        let accounts = accounts.transpose()?;
        self.put_in_force(setup)?;
        accounts.into_iter().for_each(|draft| self.adopt_accounts(caller.uid, draft, 0.0));
        self.reset_usage_if_told();
        if !only_restocks {
            self.announce(drover_model::TriggerEvent::Reconfigured, None);
        }
        Ok(())
    }

    pub(crate) fn put_in_force(&mut self, setup: Setup) -> Result<(), Refusal> {
        let (old, new) = (self.state.config().clone(), setup.config.clone());
        if !old.name.is_empty() && old.name != new.name {
            let problem =
                format!("the cluster is named {}, and its name cannot change to {}", old.name, new.name);
            return Err(Refusal::BadConfig(problem));
        }
        let statics = new.nodes.iter().map(|node| (node.name.clone(), None));
        let pooled = new.pools.iter().flat_map(|pool| pool.node_names().map(|name| (name, Some(&pool.name))));
        for (name, pool) in statics.chain(pooled) {
            let in_use = |node: &Node| node.power.instance().is_some() || !self.is_idle(&name);
            if self.node(&name).is_some_and(|node| node.pool.as_ref() != pool && in_use(&node)) {
                let problem = format!("node {name} is in use, so it cannot change between static and pooled");
                return Err(Refusal::BadConfig(problem));
            }
        }
        let place = |config: &ClusterConfig| {
            config.account().map(|it| (it.vendor.clone(), it.region.clone(), it.cluster_id.clone()))
        };
        if place(&old) != place(&new) && self.state.owns_anything() {
            let problem = "the cluster has instances, so its cloud, region, project or compartment cannot \
                           change; first set each pool's `max` to 0, and wait for them to end";
            return Err(Refusal::BadConfig(problem.into()));
        }
        if setup == *self.state.setup {
            return Ok(());
        }
        self.check_declared_reservations(&setup)?;
        self.output.changes.setup = Some(setup.clone());
        let before = self.state.setup.clone();
        if old == new && before.emulate == setup.emulate && machines(&before).eq(machines(&setup)) {
            // Only prices and images have changed, which touches no job.
            self.state.setup = Arc::new(setup);
            new.pools.iter().for_each(|pool| _ = self.restock(&pool.name));
            return Ok(());
        }
        // What was measured of a machine that is gone says nothing of the one that the file now describes.
        let earlier: BTreeMap<_, _> = old.nodes.iter().map(|node| (&node.name, &node.hardware)).collect();
        for declared in new.nodes.iter().filter(|node| earlier.get(&node.name) != Some(&&node.hardware)) {
            self.edit_node(&declared.name, |node| node.boot = node.present_boot().cloned());
        }
        self.rebuild(setup);
        self.follow_declarations(&old);
        // A machine whose type has changed is replaced once its jobs have ended.
        for node in self.state.cluster.hosts().map(|host| host.node.clone()).collect::<Vec<_>>() {
            if is_outdated(&node, &before, &self.state.setup) {
                self.edit_node(&node.name, |node| node.retiring = true);
            }
        }
        let is_mended = |pool: &&Pool| {
            new.pool(&pool.name) != Some(pool) || (&old.cloud, &old.storage) != (&new.cloud, &new.storage)
        };
        old.pools.iter().filter(is_mended).for_each(|pool| self.forgive(&pool.name));
        self.review_budgets();
        let outgrown = |job: &&Arc<Job>| match &job.phase {
            Phase::Configuring(run) => {
                run.shares.iter().any(|share| self.node(&share.node).is_none_or(|node| node.retiring))
            }
            _ => false,
        };
        let ids: Vec<_> = self.state.jobs.values().filter(outgrown).map(|job| job.id).collect();
        ids.into_iter().for_each(|id| self.unplace(id));
        Ok(())
    }

    /// Drops the nodes that the cluster file no longer has and that hold nothing.
    pub(crate) fn remove_retired_nodes(&mut self) {
        let is_spent = |host: &&Host| {
            let node = &host.node;
            node.retiring
                && node.power.instance().is_none()
                && !self.state.ends_with_cluster(node)
                && host.tenants().is_empty()
                && self.steps_on(&node.name).is_empty()
        };
        let spent: Vec<NodeName> =
            self.state.cluster.hosts().filter(is_spent).map(|host| host.node.name.clone()).collect();
        for name in &spent {
            self.forget_agent(name);
            self.review_reservations_on(name, |_| true);
            self.output.changes.nodes.insert(name.clone(), None);
        }
        self.state.cluster.retain_hosts(|host| self.state.links.contains_key(&host.node.name));
    }

    fn forget_agent(&mut self, name: &NodeName) {
        self.order(name, AgentOrder::Dismiss("the cluster file no longer has this node".into()));
        self.timers.set(Timer::Silence(name.clone()), None);
        self.state.links.remove(name);
    }

    fn rebuild(&mut self, setup: Setup) {
        let nodes = self.state.cluster.hosts().map(|host| host.node.clone()).collect();
        self.build_cluster(setup, nodes);
        self.empty_queue();
        self.agenda.awaits_queue = true;
        for job in self.state.jobs.values().cloned().collect::<Vec<_>>() {
            self.move_tenancy(None, &job);
            self.to_review.insert(job.id);
            let first = job.request.partitions.first().filter(|_| job.is_pending());
            let estimate =
                first.and_then(|first| estimate(&self.state.cluster, first, &job.request, job.claimant()));
            if let Some(estimate) = estimate.filter(|estimate| *estimate != job.estimate) {
                self.edit_job(job.id, |job| job.estimate = estimate);
            }
        }
        self.requeue_all();
    }

    /// Makes the scheduler's view, with no jobs in it, from a cluster file and the nodes so far.
    pub(crate) fn build_cluster(&mut self, setup: Setup, nodes: Vec<Arc<Node>>) {
        let config = setup.config.clone();
        self.state.setup = Arc::new(setup);
        self.state.power_policies = Arc::new(PowerPolicies::new(&config));
        let known: BTreeMap<NodeName, Arc<Node>> =
            nodes.into_iter().map(|node| (node.name.clone(), node)).collect();
        let mut wanted: BTreeMap<NodeName, (Node, Arc<[Shape]>)> = BTreeMap::new();
        for declared in &config.nodes {
            let node =
                self.static_node(declared, known.get(&declared.name).filter(|node| node.pool.is_none()));
            wanted.insert(declared.name.clone(), (node, Arc::default()));
        }
        for pool in &config.pools {
            let shapes = self.state.shapes(pool);
            for name in pool.node_names() {
                let known = known.get(&name).filter(|node| node.pool.is_some());
                wanted.extend(
                    pool_node(&name, pool, &shapes, known).map(|node| (name, (node, shapes.clone()))),
                );
            }
        }
        for (name, node) in &known {
            wanted
                .entry(name.clone())
                .or_insert_with(|| (Node { retiring: true, ..Node::clone(node) }, Arc::default()));
        }
        let (mut hosts, mut awaited) = (Vec::new(), Vec::new());
        for (name, (node, shapes)) in wanted {
            let node = Arc::new(node.marked());
            if known.get(&name) != Some(&node) {
                self.output.changes.nodes.insert(name.clone(), Some(node.clone()));
            }
            if known.get(&name).is_some_and(|old| old.pool.is_some() != node.pool.is_some()) {
                self.forget_agent(&name);
            }
            if node.cycle.stage != Stage::On || node.marks.is_future {
                self.timers.set(Timer::Silence(name.clone()), None);
            } else if node.power == Power::Static && !self.state.links.contains_key(&name) {
                awaited.push(name.clone());
            }
            self.edit_link(&name, |_| ());
            hosts.push(Host::new(node, shapes));
        }
        hosts.sort_by(|a, b| natural_order(a.node.name.as_str(), b.node.name.as_str()));
        let names: Vec<_> = hosts.iter().map(|host| host.node.name.clone()).collect();
        self.state.cluster = self.state.cluster.rebuilt(config, hosts);
        self.count_all_against_limits();
        // Only now are this file's settings in force.
        awaited.iter().for_each(|name| self.await_agent(name, Duration::ZERO));
        names.iter().for_each(|name| self.refresh_node(name));
    }

    fn static_node(&self, declared: &StaticNode, known: Option<&Arc<Node>>) -> Node {
        let note = |reason: &String| Some(Note { reason: reason.clone(), by: Some(Uid::ROOT), at: self.now });
        let (drain, down) = match (known, &declared.withheld) {
            (Some(node), _) => (node.drain.clone(), node.down.clone()),
            (None, Some(Withheld::Drain(reason))) => (note(reason), None),
            (None, Some(Withheld::Down(reason))) => (None, note(reason)),
            (None, None | Some(Withheld::Future)) => (None, None),
        };
        let boot = known.and_then(|node| node.boot.clone());
        let is_future = declared.withheld == Some(Withheld::Future);
        let mut marks = known.map_or(Marks { is_future, ..Marks::default() }, |node| node.marks.clone());
        // The file no longer says that it is yet to come.
        marks.is_future &= is_future || boot.is_some();
        let mut cycle = known.map(|node| node.cycle.clone()).unwrap_or_default();
        if declared.on_demand
            && boot.is_none()
            && known.is_none_or(|node| !node.on_demand)
            && cycle.stage == Stage::On
        {
            cycle = Cycle { stage: Stage::Off, ..Cycle::default() };
        }
        Node {
            name: declared.name.clone(),
            pool: None,
            power: Power::Static,
            on_demand: declared.on_demand,
            cycle,
            hardware: offered(
                &declared.hardware,
                boot.as_ref().map(|boot| &boot.measured),
                self.state.setup.emulate,
            ),
            features: declared.features.clone(),
            weight: declared.weight,
            drain,
            down,
            resume_at: known.and_then(|node| node.resume_at),
            remarks: known.map(|node| node.remarks.clone()).unwrap_or_default(),
            marks,
            system: declared.system,
            retiring: false,
            boot,
        }
    }
}

/// What the catalogue says that placement depends on.
fn machines(setup: &Setup) -> impl Iterator<Item = (&Hardware, Vec<&Zone>)> {
    let listings = setup.catalogue.values().flat_map(BTreeMap::values);
    listings.map(|listing| (&listing.hardware, listing.zones.iter().map(|listed| &listed.zone).collect()))
}

/// Whether the node has a machine that its pool would no longer launch.
fn is_outdated(node: &Node, before: &Setup, now: &Setup) -> bool {
    let Some((name, instance)) = node.pool.as_ref().zip(node.power.instance()) else { return false };
    let (Some(pool), machine) = (now.config.pool(name), &instance.machine) else { return true };
    let has_zone =
        |listing: &Listing| listing.zones.iter().any(|it| Some(&it.zone) == instance.zone.as_ref());
    !pool.machines.contains(machine)
        || !pool.search.markets.contains(&instance.market)
        || !now.listing(name, machine).is_none_or(has_zone)
        || before.advertised(name, machine) != now.advertised(name, machine)
        || before.config.pool(name).is_some_and(|earlier| earlier.build != pool.build)
        || before.config.storage != now.config.storage
}

fn pool_node(name: &NodeName, pool: &Pool, shapes: &[Shape], known: Option<&Arc<Node>>) -> Option<Node> {
    let off = Node {
        name: name.clone(),
        pool: Some(pool.name.clone()),
        power: Power::Off,
        on_demand: false,
        cycle: Cycle::default(),
        hardware: shapes.first()?.hardware.clone(),
        features: pool.features.clone(),
        weight: pool.weight,
        drain: known.and_then(|node| node.drain.clone()),
        down: known.and_then(|node| node.down.clone()),
        resume_at: known.and_then(|node| node.resume_at),
        remarks: known.map(|node| node.remarks.clone()).unwrap_or_default(),
        marks: known.map(|node| node.marks.clone()).unwrap_or_default(),
        system: Default::default(),
        retiring: false,
        boot: None,
    };
    Some(match known.filter(|node| node.power.instance().is_some()) {
        Some(node) => Node { features: off.features, weight: off.weight, ..Node::clone(node) },
        None => off,
    })
}
