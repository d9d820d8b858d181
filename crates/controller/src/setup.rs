//! Where the cluster's description comes from: a file, the store, or this machine alone.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use drover_blueprint::{Loaded, Variables};
use drover_engine::{Caller, Command};
use drover_model::{
    ClusterConfig, KeptPartitions, NodeName, Partition, Refusal, Setup, SiteChange, StaticNode,
};
use drover_wire::HostOrder;
use drover_wire::remote::Role;

use crate::hosts::Hosts;
use crate::hub::{Hub, blocking};

/// A cluster file that has been read and checked.
pub struct ClusterFile {
    /// Absolute.
    pub path: String,
    pub config: ClusterConfig,
    /// What it was read with.
    pub variables: Variables,
}

pub fn host_name() -> String {
    nix::unistd::gethostname().map_or_else(|_| "localhost".into(), |name| name.to_string_lossy().into_owned())
}

pub fn short_host_name() -> String {
    host_name().split('.').next().filter(|name| !name.is_empty()).unwrap_or("localhost").to_owned()
}

/// What to start with. Without a file, a cluster resumes as it was.
pub fn choose(stored: &Setup, file: Option<ClusterFile>, emulate: bool) -> Setup {
    match file {
        Some(file) => Setup { emulate, ..with_file(stored, file, true) },
        None if stored.config.name.is_empty() => {
            Setup { config: Arc::new(this_machine()), emulate, ..Setup::default() }
        }
        None => Setup { emulate: emulate || stored.emulate, ..stored.clone() },
    }
}

/// A file that is read `again` may say that the partitions in force outlast it.
fn with_file(running: &Setup, file: ClusterFile, again: bool) -> Setup {
    let keep = file.config.settings.live.keep;
    let mut setup =
        Setup { file: Some(file.path), variables: file.variables, ..running.with_config(file.config) };
    let (config, known) = (Arc::make_mut(&mut setup.config), &running.config);
    if again && keep == KeptPartitions::Everything {
        // The hosts that have joined keep their places too.
        let written = config.node_names();
        let joined = known.nodes.iter().filter(|it| known.dynamic_nodes.contains(&it.name));
        joined.filter(|it| !written.contains(&it.name)).for_each(|it| config.add_dynamic_node(it.clone()));
        setup.live.has_edited_partitions = running.live.has_edited_partitions;
    }
    if again && keep != KeptPartitions::Nothing {
        config.keep_partitions(known, keep);
    }
    setup
}

fn this_machine() -> ClusterConfig {
    let name = NodeName::from(short_host_name());
    let partition =
        Partition { nodes: vec![name.clone()], is_default: true, ..Partition::new("main".into()) };
    ClusterConfig {
        name: "drover".into(),
        nodes: vec![StaticNode::measured(name)],
        partitions: vec![partition],
        ..ClusterConfig::default()
    }
}

/// Makes the setup's dynamic nodes those that were created, and the other hosts that have joined as nodes
/// and that its file does not have.
pub fn with_joined(hub: &Hub, setup: Setup) -> Setup {
    let Some(hosts) = &hub.hosts else { return setup };
    let mut config = ClusterConfig::clone(&setup.config);
    let created = BTreeSet::from_iter(setup.live.created_nodes.iter().map(|node| &node.name));
    let roll = hosts.roll();
    // One that `scontrol` may have moved stays where it is.
    let is_placed = |name| setup.live.has_edited_partitions && roll.hosts.contains_key(name);
    let joined =
        setup.config.dynamic_nodes.iter().filter(|name| !created.contains(name) && !is_placed(*name));
    config.remove_nodes(&joined.cloned().collect());
    let written = config.node_names();
    for (name, host) in roll.hosts.iter().filter(|(name, _)| !written.contains(name)) {
        let (Role::Node { partitions, features }, None) = (&host.role, host.launch()) else { continue };
        let is_wanted = config.partitions.iter().any(|partition| partition.admits.takes(features));
        for partition in &mut config.partitions {
            let unasked = if is_wanted { partition.admits.takes(features) } else { partition.is_default };
            if partitions.contains(&partition.name) || (partitions.is_empty() && unasked) {
                partition.nodes.push(name.clone());
            }
        }
        config.nodes.push(StaticNode { features: features.clone(), ..StaticNode::measured(name.clone()) });
        config.dynamic_nodes.insert(name.clone());
    }
    Setup { config: Arc::new(config), ..setup }
}

/// After this host has joined or been revoked. Hosts that come together share one change. If it fails, the
/// next start or change makes up for it.
pub async fn refresh_joined(hub: &Hub, hosts: &Hosts, name: &NodeName) {
    let needed = hosts.roll().edition;
    let _turn = hub.changing_setup.lock().await;
    let cluster = hub.snapshot();
    let is_node = hosts.roll().hosts.get(name).is_some_and(|host| host.role != Role::Login);
    let is_in_place = cluster.node(name).is_some_and(|node| !node.retiring);
    let changes_nodes = cluster.config().dynamic_nodes.contains(name) || (is_node && !is_in_place);
    if !changes_nodes || hosts.followed_edition.load(Ordering::Relaxed) >= needed {
        return;
    }
    let edition = hosts.roll().edition;
    let setup = with_joined(hub, cluster.setup().clone());
    match hub.command(hub.caller(hub.user), Command::Configure(setup)).await {
        Ok(_) => hosts.followed_edition.store(edition, Ordering::Relaxed),
        Err(refusal) => tracing::error!(error = ?refusal, "cannot change the cluster's nodes"),
    }
}

/// A deleted node that had joined is revoked, or it would be back at the next start.
pub async fn change(hub: &Hub, caller: Caller, change: SiteChange) -> Result<(), Refusal> {
    caller.require_admin()?;
    let deleted = if let SiteChange::DeleteNodes(names) = &change { names.clone() } else { Vec::new() };
    let turn = hub.changing_setup.lock().await;
    hub.command(caller, Command::ChangeSite(change)).await?;
    drop(turn);
    for name in deleted {
        if hub.hosts.as_ref().is_some_and(|hosts| hosts.roll().hosts.contains_key(&name)) {
            crate::network::obey(hub, caller, HostOrder::Revoke(name)).await?;
        }
    }
    Ok(())
}

pub async fn apply(hub: &Hub, caller: Caller, file: ClusterFile, again: bool) -> Result<(), Refusal> {
    caller.require_admin()?;
    let _turn = hub.changing_setup.lock().await;
    crate::job_submit::try_script(hub, &file.config).await.map_err(Refusal::BadConfig)?;
    let (path, setup) = (file.path.clone(), with_file(hub.snapshot().setup(), file, again));
    let setup = crate::cloud::catalogue::stock(hub, setup).await?;
    hub.command(caller, Command::ApplyFile(with_joined(hub, setup))).await?;
    undo_changes_to_declared_accounts(hub, caller).await?;
    tracing::info!(file = path, uid = caller.uid.0, "cluster file applied");
    Ok(())
}

/// `Command::Configure` also follows a restart or a new host, so it leaves them unless the file has changed.
async fn undo_changes_to_declared_accounts(hub: &Hub, caller: Caller) -> Result<(), Refusal> {
    use drover_model::accounting::{Actor, AdminLevel, Change, Order};
    let new = hub.snapshot().config().accounting.clone();
    if new.entries.is_empty() {
        return Ok(());
    }
    let change = Change::Follow { old: Arc::default(), new };
    let order = Box::new(Order { key: drover_wire::new_request_key(), change, is_trial: false });
    let actor = Actor { name: None, level: AdminLevel::Administrator };
    hub.command(caller, Command::ChangeAccounts(actor, order)).await.map(drop)
}

pub async fn reconfigure(hub: &Hub, caller: Caller) -> Result<(), Refusal> {
    caller.require_admin()?;
    let Setup { file: Some(path), variables, .. } = hub.snapshot().setup().clone() else { return Ok(()) };
    let read = blocking(move || {
        let config = match drover_host::read_cluster_file(Path::new(&path)) {
            Some(config) => config.map_err(|error| format!("{error:#}"))?,
            None => {
                let loaded = drover_blueprint::load_with(Path::new(&path), &variables);
                loaded.and_then(Loaded::complete).map_err(|problems| problems.to_string())?.config
            }
        };
        Ok(ClusterFile { path, config, variables })
    });
    apply(hub, caller, read.await.map_err(Refusal::BadConfig)?, true).await
}
