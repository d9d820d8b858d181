//! ParallelCluster 3's YAML file.

mod queues;

use super::actions::Actions;
use super::storage::{self, NO_DATA};
use super::{
    Cluster, NO_BATCH, NO_KEY_PAIR, add_label, blank_or, check_count, discard, each, flag, idle_timeout,
    items, number, only_file, unless_off,
};
use crate::draft::{Draft, Host, Pool};
use crate::tree::{Node, Shape};
use crate::value::{Map, gib, placeholder};
use crate::{File, Format, Input, Report, slurm_keys};

pub const FORMAT: Format = Format { name: "ParallelCluster 3", recognises, import };

const USUAL_VOLUME_GIB: u32 = 35;
const GROUP_KEYS: [&str; 2] = ["Networking.SecurityGroups", "Networking.AdditionalSecurityGroups"];

fn recognises(file: &File) -> bool {
    file.has("HeadNode") || file.has("Scheduling")
}

/// One of these with no value is a blank. Taken as absent, it would give another network, image or file system.
fn mark_blanks(node: &mut Node, is_needed: bool) {
    const NEEDED: [&str; 8] = [
        "SubnetId",
        "SubnetIds",
        "AllowedIps",
        "CustomAmi",
        "FileSystemId",
        "InstanceType",
        "MaxCount",
        "Script",
    ];
    let is_needed = is_needed || NEEDED.contains(&node.key.as_str());
    match &mut node.shape {
        Shape::Null if is_needed => node.shape = Shape::Scalar(String::new()),
        Shape::List(items) => items.iter_mut().for_each(|item| mark_blanks(item, is_needed)),
        Shape::Map(entries) => entries.iter_mut().for_each(|entry| mark_blanks(entry, false)),
        Shape::Null | Shape::Scalar(_) => {}
    }
}

fn import(input: &Input, report: &mut Report) -> Result<Draft, String> {
    let mut root = only_file(input)?.yaml.clone()?;
    mark_blanks(&mut root, false);
    let root = &root;
    match root.at("Scheduling.Scheduler").and_then(|it| Some((it, it.text()?))) {
        Some((_, "awsbatch")) => return Err(NO_BATCH.into()),
        Some((_, "slurm")) | None => {}
        Some((other, _)) => other.discard("only Slurm's queues are read", report),
    }
    let queues = items(root.at("Scheduling.SlurmQueues"));
    let resources = Vec::from_iter(queues.iter().flat_map(|queue| items(queue.get("ComputeResources"))));
    check_count(resources.len().max(queues.len()))?;
    let mut cluster =
        Cluster::new(root.get("Region"), resources.iter().filter_map(|it| it.get("Name")?.peek()));
    add_storage(&mut cluster, root, report);

    let image = blank_or(root.at("Image.CustomAmi"), "an AMI's id");
    Cluster::check_system(root.at("Image.Os"), image.is_some(), report);
    queues::share_access(&mut cluster, queues, report);
    if let Some(node) = root.get("HeadNode") {
        let mut head = host(&mut cluster, node, image.as_deref(), report);
        if let Some(address) = node.at("Networking.ElasticIp") {
            head.public = (address.flag() != Some(false)).then_some(true);
            discard(Some(address).filter(|it| it.flag().is_none()), "the head gets a new address", report);
        }
        cluster.draft.head = Some(head);
    }
    if let [first, others @ ..] = items(root.at("LoginNodes.Pools")) {
        let login = host(&mut cluster, first, image.as_deref(), report);
        cluster.draft.login = Some(Host { count: number(first.get("Count")), ..login });
        others.iter().for_each(|it| it.discard("a blueprint has one kind of login machine", report));
    }

    let setting = |key: &str| root.at("Scheduling.SlurmSettings")?.get(key);
    if flag(setting("EnableMemoryBasedScheduling")) == Some(true) {
        cluster.draft.settings.remove("track_memory");
    }
    let boot_seconds = number(root.at("DevSettings.Timeouts.ComputeNodeBootstrapTimeout"));
    let mut common = Pool {
        image,
        idle_timeout: Some(idle_timeout(setting("ScaledownIdletime"))),
        boot_timeout: boot_seconds.map(|it| std::time::Duration::from_secs(it.into())),
        // A resource that names no priority comes after those that do.
        weight: resources.iter().any(|it| it.get("DynamicNodePriority").is_some()).then_some(1000),
        ..Pool::default()
    };
    add_tags(&mut common.labels, root, report);
    let pairs = slurm_keys::pairs(setting("CustomSlurmSettings"));
    slurm_keys::cluster(&pairs, &mut cluster.draft.settings, report).apply(&mut common);
    queues.iter().for_each(|queue| queues::add(&mut cluster, queue, &common, report));

    for key in ["Database", "ExternalSlurmdbd"] {
        discard(setting(key), "Drover keeps its own accounting, on the head or in `head.database`", report);
    }
    let replacement = setting("QueueUpdateStrategy").filter(|it| it.text() != Some("DRAIN"));
    discard(replacement, "a pool's nodes are replaced as their jobs end", report);
    discard(
        root.get("DirectoryService"),
        "list people under `users`, or join the directory in `startup`",
        report,
    );
    // Drover's machines take nothing less.
    root.at("Imds.ImdsSupport").inspect(|it| it.skip_if("v2.0"));
    root.report_unread("", report);
    Ok(cluster.finish(report))
}

fn add_tags(labels: &mut Map, owner: &Node, report: &mut Report) {
    for tag in items(owner.get("Tags")) {
        if let Some(value) = tag.get("Value")
            && let Some(key) = tag.get("Key").and_then(Node::text)
        {
            add_label(labels, key, value, report);
        }
    }
}

fn actions(owner: &Node, report: &mut Report) -> Actions {
    let mut actions = Actions::default();
    for moment in ["CustomActions.OnNodeStart", "CustomActions.OnNodeConfigured"] {
        let Some(moment) = owner.at(moment) else { continue };
        for action in moment.get("Sequence").unwrap_or(moment).items() {
            if let Some(url) = action.get("Script").and_then(Node::text) {
                let arguments = Vec::from_iter(items(action.get("Args")).iter().filter_map(Node::text));
                actions.add(&action.place, url, &arguments, report);
            }
        }
    }
    actions
}

/// The head, or a pool of login machines.
fn host(cluster: &mut Cluster, node: &Node, image: Option<&str>, report: &mut Report) -> Host {
    for key in ["Networking.SubnetId", "Networking.SubnetIds"] {
        cluster.cloud.subnets.extend(each(node.at(key), "a subnet's id"));
    }
    cluster
        .draft
        .network
        .ssh_from
        .extend(each(node.at("Ssh.AllowedIps"), "the addresses that may reach SSH"));
    queues::drop_other_groups(node, &cluster.cloud.firewall_groups, report);
    discard(node.at("Ssh.KeyName"), NO_KEY_PAIR, report);
    discard(node.get("Iam"), "the head's role allows only what the controller needs", report);
    unless_off(node.get("DisableSimultaneousMultithreading"), "only a pool can turn threads off", report);
    // Users are always kept from the head's credentials.
    node.at("Imds.Secured").and_then(|it| it.one_of(&["true"]));
    Host {
        machine: blank_or(node.get("InstanceType"), "a machine type"),
        image: blank_or(node.at("Image.CustomAmi"), "an AMI's id").or(image.map(str::to_owned)),
        boot_disk: number(node.at("LocalStorage.RootVolume.Size")).map(gib),
        startup: actions(node, report).script(),
        ..Host::default()
    }
}

fn add_storage(cluster: &mut Cluster, root: &Node, report: &mut Report) {
    for entry in items(root.get("SharedStorage")) {
        let (Some(folder), Some(kind)) = (entry.get("MountDir"), entry.get("StorageType")) else { continue };
        let (Some(folder), Some(kind)) = (folder.text(), kind.text()) else { continue };
        entry.get("Name").into_iter().for_each(Node::skip);
        let setting = |key: &str| entry.get(&format!("{kind}Settings"))?.at(key);
        let storage = match kind {
            "Ebs" => {
                discard(setting("VolumeId"), NO_DATA, report);
                discard(setting("SnapshotId"), NO_DATA, report);
                let each = number(setting("Size")).unwrap_or(USUAL_VOLUME_GIB);
                let (level, count) = (number(setting("Raid.Type")), number(setting("Raid.NumberOfVolumes")));
                storage::on_head(folder, Some(storage::raid_gib(each, level, count)))
            }
            "Efs" => {
                for key in ["EncryptionInTransit", "IamAuthorization"] {
                    unless_off(setting(key), "EFS is mounted as plain NFS", report);
                }
                let mut storage = cluster.efs(folder, setting("FileSystemId"));
                if let Some(point) = setting("AccessPointId") {
                    // The file system's root would show more than the access point does.
                    point.discard("EFS is mounted as plain NFS", report);
                    let source =
                        placeholder("ID.efs.REGION.amazonaws.com:/PATH of the access point's folder");
                    storage.source = crate::draft::StorageSource::Nfs(source);
                }
                storage
            }
            "FsxLustre" => {
                storage::lustre(folder, setting("FileSystemId"), number(setting("StorageCapacity")))
            }
            "FileCache" => storage::lustre(folder, setting("FileCacheId"), None),
            "FsxOntap" | "FsxOpenZfs" => storage::nfs_volume(folder, setting("VolumeId")),
            _ => {
                entry.discard("Drover does not know its StorageType", report);
                continue;
            }
        };
        cluster.mount(storage, entry, report);
    }
    let home = match root.at("HeadNode.SharedStorageType").and_then(Node::text) {
        Some("Efs") => cluster.efs("/home", None),
        _ => storage::on_head("/home", None),
    };
    cluster.mount_by_default(home);
}
