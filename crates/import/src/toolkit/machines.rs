//! Nodesets, the controller and login machines, and their network.

use super::modules::{Module, text};
use crate::draft::{Cloud, Host, Network, Pool};
use crate::names::Names;
use crate::tree::Node;
use crate::value::{gib, is_placeholder, placeholder};
use crate::{Report, slurm_keys};

const DEFAULT_NODE: &str = "c2-standard-60";
const DEFAULT_HOST: &str = "c2-standard-4";
const DEFAULT_DYNAMIC_NODES: u32 = 10;
const API: &str = "https://www.googleapis.com/compute/v1/";
const NETWORKS: [&str; 3] = ["vpc", "pre-existing-vpc", "pre-existing-subnetwork"];

/// Series that take no placement policy. The Toolkit passes over its setting for them.
const NEVER_COMPACT: [&str; 9] = ["e2", "f1", "g1", "n1", "t2a", "t2d", "m1", "m2", "m3"];
const SHARED_CORE: [&str; 5] = ["e2-micro", "e2-small", "e2-medium", "f1-micro", "g1-small"];

/// `site` is the module that has its zones and placement.
pub fn pool(
    module: Module,
    site: Module,
    names: &mut Names,
    project: Option<&str>,
    report: &mut Report,
) -> Pool {
    module.keep();
    let machine = module.text("machine_type").unwrap_or_else(|| DEFAULT_NODE.into());
    let series = machine.split('-').next().unwrap_or_default();
    let count = |key, default| module.input(key).map_or(Some(default), Node::number);
    let (fixed, dynamic) =
        (count("node_count_static", 0), count("node_count_dynamic_max", DEFAULT_DYNAMIC_NODES));
    let threads =
        module.input("advanced_machine_features").map(|it| it.get("threads_per_core").and_then(Node::number));
    let has_one_thread = match module.flag("enable_smt") {
        Some(is_on) => !is_on,
        None => threads.is_none_or(|count| count == Some(1)),
    };
    let mut pool = Pool {
        name: names.claim(&module.text("name").unwrap_or_else(|| module.id.into())),
        min: fixed.unwrap_or(0),
        max: fixed.zip(dynamic).map(|(fixed, dynamic)| fixed.saturating_add(dynamic)),
        zones: [site.texts("zone"), site.texts("zones")].concat(),
        spot: [module.flag("enable_spot_vm"), module.flag("preemptible")].contains(&Some(true)),
        image: image(module, project, report),
        boot_disk_size: module.number("disk_size_gb").map(gib),
        boot_disk_type: module.text("disk_type"),
        local_ssds: local_ssds(module, report),
        gpus: gpus(module, series),
        one_thread_per_core: has_one_thread && !SHARED_CORE.contains(&&*machine),
        fast_network: fast_network(module, report),
        compact: site.flag("enable_placement") != Some(false) && !NEVER_COMPACT.contains(&series),
        reservation: module.text("reservation_name"),
        machines: vec![machine],
        ..Pool::default()
    };
    let labels =
        [module.var("labels"), module.setting("labels")].into_iter().flatten().flat_map(Node::entries);
    pool.labels.set_all(labels.filter_map(|label| Some((&*label.key, label.text()?))));
    let pairs = slurm_keys::pairs(module.input("node_conf"));
    slurm_keys::node(&pairs, &mut pool.features, &mut pool.weight, report);
    pool
}

pub fn host(module: Module, public_ips: &str, project: Option<&str>, report: &mut Report) -> Host {
    module.keep();
    Host {
        machine: module.text("machine_type").or(Some(DEFAULT_HOST.into())),
        image: image(module, project, report),
        boot_disk: module.number("disk_size_gb").map(gib),
        public: Some(module.enables(public_ips)),
        ..Host::default()
    }
}

fn image(module: Module, own_project: Option<&str>, report: &mut Report) -> Option<String> {
    // It only silences a warning of the Toolkit's.
    module.flag("instance_image_custom");
    let image = module.input("instance_image")?;
    if image.peek().is_some() {
        return text(image);
    }
    let field = |key| image.get(key).and_then(text);
    let (kind, name) = field("name").map(|it| ("", it)).or_else(|| Some(("family/", field("family")?)))?;
    // Version 5 also takes `projects/PROJECT/global/images/family`.
    let project = field("project").map(|it| match it.strip_prefix("projects/") {
        Some(rest) => rest.split('/').next().unwrap_or_default().to_owned(),
        None => it,
    });
    let Some(project) = project.filter(|it| Some(it.as_str()) != own_project) else {
        return Some(name);
    };
    if project == "schedmd-slurm-public" {
        let advice = "the images of schedmd-slurm-public carry Slurm's own commands; without `image`, a machine boots stock Ubuntu";
        report.add(crate::Kind::Note, None, advice);
    }
    Some(match (is_placeholder(&project), is_placeholder(&name)) {
        (_, true) => name,
        (true, _) => placeholder(&format!("projects/PROJECT/global/images/{kind}{name}")),
        _ => format!("projects/{project}/global/images/{kind}{name}"),
    })
}

fn local_ssds(module: Module, report: &mut Report) -> u32 {
    let mut count = 0;
    for disk in module.input("additional_disks").into_iter().flat_map(Node::items) {
        if disk.get("disk_type").and_then(Node::peek) == Some("local-ssd") {
            count += 1;
        } else {
            let why = "a node has its boot disk and local SSDs, and no other disk";
            report.dropped(&disk.place, format!("{}.settings.additional_disks: {why}", module.id));
        }
        disk.skip();
    }
    count
}

fn gpus(module: Module, series: &str) -> Option<(String, u32)> {
    let first = module.setting("gpu").or(module.input("guest_accelerator"))?.items().first()?;
    let (kind, count) = (first.get("type").and_then(text)?, first.get("count")?.number()?);
    let come_with_the_type = series.starts_with(['a', 'g']);
    (count > 0 && !come_with_the_type).then_some((kind, count))
}

fn fast_network(module: Module, report: &mut Report) -> bool {
    let Some(tier) = module.input("bandwidth_tier") else { return false };
    if tier.peek() == Some("tier_1_enabled") {
        tier.discard("the pool has gVNIC, but not Tier_1 bandwidth", report);
    }
    let is_gvnic = tier.read(|text| match text {
        "gvnic_enabled" | "tier_1_enabled" => Some(true),
        "platform_default" | "virtio_enabled" => Some(false),
        _ => None,
    });
    is_gvnic == Some(true)
}

/// A cluster has one network: the first that one of `hosts` uses.
pub fn network(hosts: &[Module], cloud: &mut Cloud, network: &mut Network, report: &mut Report) {
    let modules = hosts.iter().flat_map(|host| host.linked_if(|kind| NETWORKS.contains(&kind)));
    let link = |module: &Module| module.text("subnetwork_self_link").map(|it| it.replace(API, ""));
    let Some(&module) = Vec::from_iter(modules).first() else {
        return cloud.subnets.extend(hosts.iter().find_map(link));
    };
    module.keep();
    if module.kind() == "vpc" {
        network.cidr = module.text("network_address_range");
        network.ssh_from = module.texts("allowed_ssh_ip_ranges");
        if network.ssh_from.is_empty() {
            let text = "the new network admits SSH from anywhere; narrow that with `network.ssh_from`";
            report.note(&module.node.place, text);
        }
        return;
    }
    let (network_name, subnet_name) = (module.text("network_name"), module.text("subnetwork_name"));
    let name = subnet_name.or(network_name).unwrap_or_else(|| "default".into());
    let project = module.text(if module.kind() == "pre-existing-vpc" { "project_id" } else { "project" });
    let in_host_project = project.filter(|it| Some(it) != cloud.project.as_ref()).map(|project| {
        let region = cloud.region.as_deref().filter(|it| !is_placeholder(it));
        match region {
            Some(region) if !is_placeholder(&project) && !is_placeholder(&name) => {
                format!("projects/{project}/regions/{region}/subnetworks/{name}")
            }
            _ => placeholder(&format!("projects/PROJECT/regions/REGION/subnetworks/NAME of {name}")),
        }
    });
    cloud.subnets.push(link(&module).or(in_host_project).unwrap_or(name));
}

/// What a blueprint says once for all its nodes.
pub fn node_access(nodesets: &[Module], cloud: &mut Cloud, report: &mut Report) {
    let access = |it: &Module| {
        let older = || it.input("service_account")?.get("email").and_then(text);
        (it.enables("public_ips"), it.text("service_account_email").or_else(older), it.texts("tags"))
    };
    let Some(first) = nodesets.first().map(access) else { return };
    for other in nodesets.iter().filter(|it| access(it) != first) {
        let what = "its public addresses, service account and tags: all pools have those of the first";
        report.dropped(&other.node.place, format!("{}: {what}", other.id));
    }
    // In a network that Drover makes, the foundation decides how nodes get out.
    cloud.public_addresses = Some(first.0).filter(|is_public| *is_public || !cloud.subnets.is_empty());
    (cloud.identity, cloud.firewall_groups) = (first.1, first.2);
}
