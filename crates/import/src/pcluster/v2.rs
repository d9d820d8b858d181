//! ParallelCluster 2's INI file.

use super::actions::Actions;
use super::storage::{self, NO_DATA};
use super::{
    Cluster, NO_BATCH, NO_GPU_DIRECT, NO_GROUP_NAME, NO_KEY_PAIR, NO_POLICIES, NO_SPOT_PRICE, add_label,
    blank_or, check_count, discard, flag, idle_timeout, ini, max_count, number, only_file, unless_off,
};
use crate::draft::{Draft, Host, Partition, Pool};
use crate::tree::{self, Node};
use crate::value::{Map, gib, is_blank, placeholder};
use crate::{File, Format, Input, Report, Source};

pub const FORMAT: Format = Format { name: "ParallelCluster 2", recognises, import };

const USUAL_MACHINE: &str = "t2.micro";
const USUAL_VOLUME_GIB: u32 = 20;

fn recognises(file: &File) -> bool {
    ini::parse(&file.source, &mut Report::default()).entries().iter().any(|it| label(it, "cluster").is_some())
}

fn label<'a>(section: &'a Node, kind: &str) -> Option<&'a str> {
    section.key.strip_prefix(kind)?.strip_prefix(' ')
}

/// A setting, unless it is `NONE`, which stands for its absence.
fn setting<'a>(section: &'a Node, key: &str) -> Option<&'a Node> {
    section.get(key).filter(|it| !it.is("NONE"))
}

/// Letter case counts only where it tells two sections apart.
fn find_section<'a>(root: &'a Node, name: &str) -> Option<&'a Node> {
    root.get(name).or_else(|| root.entries().iter().rfind(|it| it.key.eq_ignore_ascii_case(name)))
}

/// The sections that `KIND_settings` names.
fn sections<'a>(
    root: &'a Node,
    from: &Node,
    kind: &str,
    report: &mut Report,
) -> Result<Vec<&'a Node>, String> {
    let Some(list) = setting(from, &format!("{kind}_settings")) else { return Ok(Vec::new()) };
    let labels = Vec::from_iter(list.text().unwrap_or_default().split(',').map(str::trim));
    check_count(labels.len())?;
    let mut found: Vec<&Node> = Vec::new();
    for label in labels.into_iter().filter(|label| !label.is_empty()) {
        match find_section(root, &format!("{kind} {label}")) {
            Some(section) if found.iter().any(|it| it.key == section.key) => {}
            Some(section) => found.push(section),
            None => report.dropped(&list.place, format!("{}: there is no [{kind} {label}]", list.key)),
        }
    }
    Ok(found)
}

fn template<'a>(root: &'a Node, report: &mut Report) -> Result<&'a Node, String> {
    let named = root.at("global.cluster_template").and_then(Node::text);
    let all = Vec::from_iter(root.entries().iter().filter(|it| label(it, "cluster").is_some()));
    match (find_section(root, &format!("cluster {}", named.unwrap_or("default"))), &all[..]) {
        (Some(section), _) => Ok(section),
        (None, [only]) => {
            if named.is_some_and(|name| !is_blank(name)) {
                report
                    .note(&only.place, "`cluster_template` names no section, so this, the only one, is read");
            }
            Ok(only)
        }
        _ => Err("`cluster_template` in [global] names no [cluster] section; name the one to import".into()),
    }
}

fn import(input: &Input, report: &mut Report) -> Result<Draft, String> {
    let root = &ini::parse(&only_file(input)?.source, report);
    let main = template(root, report)?;
    match main.get("scheduler").and_then(|it| Some((it, it.text()?))) {
        Some((_, "awsbatch")) => return Err(NO_BATCH.into()),
        Some((_, "slurm")) | None => {}
        Some((other, _)) => other.discard("Drover has Slurm's commands, so job scripts must change", report),
    }
    let (mut queues, mut count) = (Vec::new(), 0);
    for queue in sections(root, main, "queue", report)? {
        let resources = sections(root, queue, "compute_resource", report)?;
        count += resources.len();
        check_count(count)?;
        queues.push((queue, resources));
    }
    let names = queues.iter().flat_map(|it| &it.1).filter_map(|it| label(it, "compute_resource"));
    let mut cluster = Cluster::new(root.at("aws.aws_region_name"), names);
    cluster.draft.name = label(main, "cluster").filter(|name| *name != "default").map(str::to_owned);
    add_storage(&mut cluster, root, main, report)?;

    let image = blank_or(setting(main, "custom_ami"), "an AMI's id");
    let actions = actions(main, report);
    Cluster::check_system(main.get("base_os"), image.is_some(), report);
    cluster.draft.head = Some(Host {
        machine: blank_or(main.get("master_instance_type"), "a machine type").or(Some(USUAL_MACHINE.into())),
        image: image.clone(),
        boot_disk: number(main.get("master_root_volume_size")).map(gib),
        startup: actions.script(),
        ..Host::default()
    });
    if let Some(vpc) = sections(root, main, "vpc", report)?.first() {
        add_network(&mut cluster, vpc, report);
    }
    let scaling = sections(root, main, "scaling", report)?;
    let mut common = Pool {
        image,
        idle_timeout: Some(idle_timeout(scaling.first().and_then(|it| it.get("scaledown_idletime")))),
        boot_disk_size: number(main.get("compute_root_volume_size")).map(gib),
        one_thread_per_core: flag(main.get("disable_hyperthreading")).unwrap_or(false),
        fast_network: main.get("enable_efa").is_some_and(|it| it.is("compute")),
        labels: labels(main, report),
        ..Pool::default()
    };
    Cluster::start_up(&mut common, &actions);

    let mut add = |queue: &str, pools: Vec<(&str, Pool)>, report: &mut Report| {
        let name = cluster.partition_names.claim(queue);
        let mut partition =
            Partition { name, is_default: cluster.draft.partitions.is_empty(), ..Partition::default() };
        for (resource, mut pool) in pools {
            cluster.name_pool(&mut pool, queue, resource);
            cluster.mount_scratch(&mut pool, main.get("ephemeral_dir"), report);
            partition.pools.push(pool.name.clone());
            cluster.draft.pools.push(pool);
        }
        cluster.draft.partitions.push(partition);
    };
    if queues.is_empty() {
        add("compute", vec![("compute", only_pool(main, &common, report))], report);
    }
    for (queue, resources) in &queues {
        let pool = |resource| {
            (label(resource, "compute_resource").unwrap_or_default(), pool(queue, resource, &common, report))
        };
        let pools = resources.iter().copied().map(pool).collect();
        add(label(queue, "queue").unwrap_or_default(), pools, report);
    }

    discard(setting(main, "key_name"), NO_KEY_PAIR, report);
    for key in ["ec2_iam_role", "additional_iam_policies", "s3_read_resource", "s3_read_write_resource"] {
        discard(setting(main, key), NO_POLICIES, report);
    }
    for key in ["aws.aws_access_key_id", "aws.aws_secret_access_key"] {
        discard(
            root.at(key),
            "access keys are never copied; Drover finds credentials as the AWS CLI does",
            report,
        );
    }
    for section in root.entries() {
        section.report_unread(&format!("[{}]", section.key), report);
    }
    Ok(cluster.finish(report))
}

fn is_spot(kind: Option<&Node>) -> bool {
    kind.and_then(|node| node.one_of(&["ondemand", "spot"])) == Some("spot")
}

fn is_compact(section: &Node, report: &mut Report) -> bool {
    let group = setting(section, "placement_group");
    discard(group.filter(|it| it.text() != Some("DYNAMIC")), NO_GROUP_NAME, report);
    group.is_some()
}

/// The one queue of a cluster that names none.
fn only_pool(main: &Node, common: &Pool, report: &mut Report) -> Pool {
    let initial = main.get("initial_queue_size");
    let is_floor = flag(main.get("maintain_initial_size")).unwrap_or(false);
    discard(
        initial.filter(|it| !is_floor && it.number() != Some(0)),
        "nodes start when jobs need them",
        report,
    );
    discard(main.get("spot_price"), NO_SPOT_PRICE, report);
    let machine = blank_or(main.get("compute_instance_type"), "a machine type");
    Pool {
        machines: vec![machine.unwrap_or(USUAL_MACHINE.into())],
        min: if is_floor { number(initial).unwrap_or(2) } else { 0 },
        max: max_count(main.get("max_queue_size")),
        spot: is_spot(main.get("cluster_type")),
        compact: is_compact(main, report),
        ..common.clone()
    }
}

fn pool(queue: &Node, resource: &Node, common: &Pool, report: &mut Report) -> Pool {
    let min = number(resource.get("min_count")).unwrap_or(0);
    let initial = resource.get("initial_count").filter(|it| it.number().is_none_or(|count| count > min));
    discard(initial, "nodes above `min` start when jobs need them", report);
    discard(resource.get("spot_price"), NO_SPOT_PRICE, report);
    unless_off(queue.get("enable_efa_gdr"), NO_GPU_DIRECT, report);
    Pool {
        machines: Vec::from_iter(blank_or(resource.get("instance_type"), "a machine type")),
        min,
        max: max_count(resource.get("max_count")),
        spot: is_spot(queue.get("compute_type")),
        compact: is_compact(queue, report),
        fast_network: flag(queue.get("enable_efa")).unwrap_or(common.fast_network),
        one_thread_per_core: flag(queue.get("disable_hyperthreading")).unwrap_or(common.one_thread_per_core),
        ..common.clone()
    }
}

fn actions(main: &Node, report: &mut Report) -> Actions {
    let mut actions = Actions::default();
    for key in ["pre_install", "post_install"] {
        let Some((script, url)) = setting(main, key).and_then(|it| Some((it, it.text()?))) else { continue };
        let written = setting(main, &format!("{key}_args")).and_then(Node::text).unwrap_or_default();
        // Quotes round the whole list do not make it one argument, and a blank is not to be split.
        let words = match shlex::split(written) {
            Some(_) if !written.is_empty() && is_blank(written) => Some(vec![written.to_owned()]),
            Some(words) if words.len() == 1 => shlex::split(&words[0]).or(Some(words)),
            words => words,
        };
        let words = words.unwrap_or_else(|| vec!["<its arguments, whose quotes did not match>".into()]);
        // This version gives a script its own URL as its first argument.
        let arguments = Vec::from_iter([url].into_iter().chain(words.iter().map(String::as_str)));
        actions.add(&script.place, url, &arguments, report);
    }
    actions
}

fn labels(main: &Node, report: &mut Report) -> Map {
    let mut labels = Map::default();
    let Some(tags) = setting(main, "tags") else { return labels };
    let parse = |json| tree::parse(&Source::new("", json)).ok().filter(|it| !it.entries().is_empty());
    for tag in tags.read(parse).iter().flat_map(Node::entries) {
        add_label(&mut labels, &tag.key, &Node::new("", tags.place.clone(), tag.shape.clone()), report);
    }
    labels
}

fn add_network(cluster: &mut Cluster, vpc: &Node, report: &mut Report) {
    let named = |key, what| blank_or(setting(vpc, key), what);
    let home = vpc.get("vpc_id").and_then(Node::text).filter(|id| !is_blank(id)).unwrap_or("your VPC");
    let heads = named("master_subnet_id", "the id of the head's subnet");
    cluster
        .cloud
        .subnets
        .push(heads.unwrap_or_else(|| placeholder(&format!("the id of a subnet in {home}"))));
    cluster.cloud.subnets.extend(named("compute_subnet_id", "the id of the nodes' subnet"));
    for key in ["vpc_security_group_id", "additional_sg"] {
        cluster.cloud.firewall_groups.extend(named(key, "a security group's id"));
    }
    cluster.draft.network.ssh_from.extend(named("ssh_from", "the addresses that may reach SSH"));
    discard(setting(vpc, "compute_subnet_cidr"), "make that subnet, and add it to `subnets`", report);
    // Without it, the subnets decide.
    if flag(vpc.get("use_public_ips")).unwrap_or(true) {
        cluster.draft.head.iter_mut().for_each(|head| head.public = Some(true));
        let has_one_subnet =
            ["compute_subnet_id", "compute_subnet_cidr"].iter().all(|it| setting(vpc, it).is_none());
        cluster.cloud.public_addresses = has_one_subnet.then_some(true);
    }
}

fn add_storage(cluster: &mut Cluster, root: &Node, main: &Node, report: &mut Report) -> Result<(), String> {
    let usual_folder = || main.get("shared_dir").and_then(Node::text).unwrap_or("/shared");
    let mut has_volume = false;
    for kind in ["ebs", "raid", "efs", "fsx"] {
        for section in sections(root, main, kind, report)? {
            let folder = setting(section, "shared_dir").and_then(Node::text);
            let Some(folder) = folder.or_else(|| (kind == "ebs").then(usual_folder)) else {
                section.discard("it has no shared_dir", report);
                continue;
            };
            has_volume |= kind == "ebs";
            let count = |key| number(section.get(key));
            let storage = match kind {
                "efs" => cluster.efs(folder, setting(section, "efs_fs_id")),
                "fsx" => storage::lustre(folder, setting(section, "fsx_fs_id"), count("storage_capacity")),
                _ => {
                    discard(setting(section, "ebs_volume_id"), NO_DATA, report);
                    discard(setting(section, "ebs_snapshot_id"), NO_DATA, report);
                    let each = count("volume_size").unwrap_or(USUAL_VOLUME_GIB);
                    let size = storage::raid_gib(each, count("raid_type"), count("num_of_raid_volumes"));
                    storage::on_head(folder, Some(size))
                }
            };
            cluster.mount(storage, section, report);
        }
    }
    if !has_volume {
        cluster.mount_by_default(storage::on_head(usual_folder(), Some(USUAL_VOLUME_GIB)));
    }
    cluster.mount_by_default(storage::on_head("/home", None));
    Ok(())
}
