//! Changes to partitions and nodes that come from `scontrol`, and not from the cluster file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::limits::{MAX_HOST_NAME_BYTES, MAX_HOSTS, MAX_PARTITIONS, MAX_TEXT_BYTES, check_size};
use drover_model::{
    ClusterConfig, GPU, Gres, Job, Marks, Node, NodeName, Partition, PartitionName, Refusal, SHARD, Setup,
    SiteChange, SiteFault, StaticNode,
};

use crate::{Caller, Engine};

/// Those of the node's features, or of `available` in their place, that are not `active`.
pub(crate) fn inactive_features(
    node: &Node,
    active: &[String],
    available: Option<&[String]>,
) -> Result<Vec<String>, Refusal> {
    let available = available.map_or_else(|| node.available_features(), <[String]>::to_vec);
    check_size("list of features", available.iter().map(String::len).sum(), MAX_TEXT_BYTES)?;
    let (listed, is_active) = (BTreeSet::from_iter(&available), BTreeSet::from_iter(active));
    match active.iter().find(|feature| !listed.contains(feature)) {
        Some(feature) => Err(SiteFault::FeatureNotAvailable(feature.clone()).into()),
        None => Ok(available.iter().filter(|feature| !is_active.contains(feature)).cloned().collect()),
    }
}

impl Engine {
    pub(crate) fn change_site(&mut self, caller: Caller, change: SiteChange) -> Result<(), Refusal> {
        caller.require_admin()?;
        let (current, mut setup) = (self.state.config().clone(), Setup::clone(&self.state.setup));
        let (config, live) = (Arc::make_mut(&mut setup.config), &mut setup.live);
        live.has_edited_partitions |=
            !matches!(change, SiteChange::CreateNodes(_) | SiteChange::DeleteNodes(_));
        match change {
            SiteChange::CreatePartition(new) if current.partition(&new.name).is_some() => {
                return Err(SiteFault::PartitionExists(new.name).into());
            }
            SiteChange::CreatePartition(new) => self.put_partition(config, *new)?,
            SiteChange::UpdatePartition { before, after } => {
                let now =
                    current.partition(&after.name).ok_or(Refusal::UnknownPartition(after.name.clone()))?;
                (*now == *before).then_some(()).ok_or(SiteFault::Outdated)?;
                self.put_partition(config, *after)?;
            }
            SiteChange::DeletePartition(name) => {
                self.check_partition_is_unused(&name)?;
                config.partitions.retain(|partition| partition.name != name);
            }
            SiteChange::CreateNodes(nodes) => {
                self.check_new_nodes(&nodes)?;
                nodes.iter().for_each(|node| config.add_dynamic_node(node.clone()));
                live.created_nodes.extend(nodes);
            }
            SiteChange::DeleteNodes(names) => {
                names.iter().try_for_each(|name| self.check_node_can_go(name))?;
                let names = BTreeSet::from_iter(names);
                live.created_nodes.retain(|node| !names.contains(&node.name));
                config.remove_nodes(&names);
            }
        }
        self.put_in_force(setup)
    }

    pub(crate) fn apply_file(&mut self, caller: Caller, setup: Setup) -> Result<(), Refusal> {
        self.configure(caller, setup)?;
        let config = self.state.config().clone();
        let plain = |node: &Node| Marks { is_future: node.marks.is_future, ..Marks::default() };
        let nodes =
            self.state.cluster.hosts().map(|host| &host.node).filter(|node| node.marks != plain(node));
        let marked: Vec<_> = nodes.cloned().collect();
        if marked.is_empty() {
            return Ok(());
        }
        let statics =
            BTreeMap::from_iter(config.nodes.iter().map(|it| (&it.name, (&it.features, it.weight))));
        for node in marked {
            let pool = node.pool.as_ref().and_then(|name| config.pool(name));
            let written = statics.get(&node.name).copied().or(pool.map(|pool| (&pool.features, pool.weight)));
            self.edit_node(&node.name, |node| {
                node.marks = plain(node);
                if let Some((features, weight)) = written {
                    (node.features, node.weight) = (features.clone(), weight);
                }
            });
        }
        // Puts each partition's nodes in order of weight again.
        self.state.cluster.retain_hosts(|_| true);
        Ok(())
    }

    pub(crate) fn set_features(&mut self, name: &NodeName, active: &[String], available: Option<&[String]>) {
        self.edit_node(name, |node| {
            node.marks.inactive_features = inactive_features(node, active, available).unwrap_or_default();
            (node.features, node.marks.features) = (active.to_vec(), Some(active.to_vec()));
        });
    }

    fn put_partition(&self, config: &mut ClusterConfig, partition: Partition) -> Result<(), Refusal> {
        check_size("partition's name", partition.name.as_str().len(), MAX_HOST_NAME_BYTES)?;
        check_size("node list", partition.nodes.len(), MAX_HOSTS)?;
        let statics = BTreeSet::from_iter(config.nodes.iter().map(|node| &node.name));
        let is_static = |name: &NodeName| statics.contains(name);
        let pool =
            partition.pools.iter().find(|name| config.pool(name).is_none()).map(|it| it.as_str().into());
        if let Some(name) = partition.nodes.iter().find(|name| !is_static(name)).cloned().or(pool) {
            return Err(Refusal::UnknownNode(name));
        }
        let before = config.partitions.len();
        config.put_partition(partition);
        check_size("partition list", config.partitions.len(), MAX_PARTITIONS.max(before))
    }

    fn check_partition_is_unused(&self, name: &PartitionName) -> Result<(), Refusal> {
        self.state.config().partition(name).ok_or(Refusal::UnknownPartition(name.clone()))?;
        let mut unfinished = self.state.unfinished.iter().filter_map(|(_, id)| self.state.jobs.get(id));
        let uses = |job: &&Arc<Job>| {
            job.run().map_or_else(|| job.request.partitions.contains(name), |run| run.partition == *name)
        };
        if let Some(job) = unfinished.find(uses) {
            return Err(SiteFault::PartitionHasJob(job.id).into());
        }
        match self.state.cluster.calendar.all().find(|it| it.extent.partition.as_ref() == Some(name)) {
            Some(reservation) => Err(SiteFault::PartitionHasReservation(reservation.name.clone()).into()),
            None => Ok(()),
        }
    }

    fn check_new_nodes(&self, nodes: &[StaticNode]) -> Result<(), Refusal> {
        let (cluster, mut names) = (&self.state.cluster, BTreeSet::new());
        if let Some(node) =
            nodes.iter().find(|it| cluster.find(&it.name).is_some() || !names.insert(&it.name))
        {
            return Err(SiteFault::NodeExists(node.name.clone()).into());
        }
        nodes
            .iter()
            .try_for_each(|it| check_size("node's name", it.name.as_str().len(), MAX_HOST_NAME_BYTES))?;
        let present = cluster.hosts().filter(|host| !host.node.retiring).count();
        let written = present.saturating_sub(self.state.config().dynamic_nodes.len()) as u32;
        let limit = self.settings().live.max_nodes.unwrap_or(0).max(written).min(MAX_HOSTS as u32);
        if present + nodes.len() > limit as usize {
            Err(SiteFault::TooManyNodes { limit }.into())
        } else {
            Ok(())
        }
    }

    fn check_node_can_go(&self, name: &NodeName) -> Result<(), Refusal> {
        self.node(name).ok_or(Refusal::UnknownNode(name.clone()))?;
        let fault = if !self.state.config().dynamic_nodes.contains(name) {
            SiteFault::NotDynamic(name.clone())
        } else if let Some(&job) = self.jobs_on(name).first() {
            SiteFault::NodeHasJob(job)
        } else if let Some(reservation) = self.state.cluster.calendar.holders(name).next() {
            SiteFault::NodeHasReservation(reservation.name.clone())
        } else {
            return Ok(());
        };
        Err(fault.into())
    }

    /// Counted resources can change freely. Devices can only all be withdrawn.
    fn check_gres_change(&self, node: &Node, gres: &[Gres]) -> Result<(), Refusal> {
        check_size("resource list", gres.len(), 1024)?;
        let is_known = |name: &String| {
            name == GPU
                || self.settings().gres_types.contains(name)
                || node.hardware.gres.iter().any(|offer| offer.name == *name)
        };
        if let Some(unknown) = gres.iter().find(|it| !is_known(&it.name)) {
            return Err(Refusal::UnknownGres(unknown.name.clone()));
        }
        let devices = |all: &[Gres]| {
            Vec::from_iter(all.iter().filter(|it| [GPU, SHARD].contains(&&*it.name) && it.count > 0).cloned())
        };
        if node.pool.is_some() || !(devices(gres).is_empty() || devices(gres) == devices(&node.hardware.gres))
        {
            return Err(SiteFault::FixedGres(node.name.clone()).into());
        }
        let holds_gres =
            |job: &&Arc<Job>| job.run().iter().flat_map(|run| &run.shares).any(|it| !it.gres.is_empty());
        self.state
            .tenants(&node.name)
            .find(holds_gres)
            .map_or(Ok(()), |job| Err(SiteFault::NodeHasJob(job.id).into()))
    }

    pub(crate) fn set_gres(&mut self, names: &[NodeName], gres: &[Gres]) -> Result<(), Refusal> {
        for name in names {
            self.check_gres_change(
                &*self.node(name).ok_or_else(|| Refusal::UnknownNode(name.clone()))?,
                gres,
            )?;
        }
        let (mut setup, names) = (Setup::clone(&self.state.setup), BTreeSet::from_iter(names));
        let all = Arc::make_mut(&mut setup.config).nodes.iter_mut().chain(&mut setup.live.created_nodes);
        for hardware in all.filter(|node| names.contains(&node.name)).map(|node| &mut node.hardware) {
            hardware.gres = gres.iter().filter(|it| it.count > 0).cloned().collect();
            if hardware.gres.iter().all(|it| it.name != GPU) {
                (hardware.gpu_sockets, hardware.gpu_setup) = Default::default();
                hardware.only_declared_gpus = true;
            }
        }
        self.put_in_force(setup)
    }
}
