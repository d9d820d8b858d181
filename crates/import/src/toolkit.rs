//! Cluster Toolkit blueprints, with version 5 or 6 of the Slurm modules.

mod expression;
mod functions;
mod machines;
mod modules;
mod scripts;
mod storage;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use modules::{Blueprint, Module};
use scripts::Scripts;

use crate::draft::{Cloud, Draft, Partition, Vendor};
use crate::names::{Names, legal};
use crate::slurm_keys::{self, Pair, Timeouts};
use crate::tree::Node;
use crate::value::{Map, is_placeholder, placeholder};
use crate::{File, Format, Input, Report};

pub const FORMAT: Format = Format { name: "Cluster Toolkit", recognises, import };

const CONTROLLER: &str = "schedmd-slurm-gcp-v6-controller";
const LOGIN: &str = "schedmd-slurm-gcp-v6-login";
const PARTITION: &str = "schedmd-slurm-gcp-v6-partition";
const NODESET: &str = "schedmd-slurm-gcp-v6-nodeset";

/// A deployment file may have only `vars`. A blueprint of Drover's has a `name` beside them.
fn recognises(file: &File) -> bool {
    let keys = ["blueprint_name", "deployment_groups", "terraform_backend_defaults"];
    keys.iter().any(|key| file.has(key)) || file.has("vars") && !file.has("name")
}

fn import(input: &Input, report: &mut Report) -> Result<Draft, String> {
    let root = expression::expand(&modules::combine(input.files)?, report)?;
    let blueprint = Blueprint::new(&root)?;
    let controller = blueprint.all(CONTROLLER).next();
    let scripts = Scripts::new(input.read);
    let mut draft = Draft::default();

    let name = blueprint.var("deployment_name").or(root.get("blueprint_name"));
    let name = name.and_then(modules::text);
    draft.name = name.filter(|name| !is_placeholder(name)).map(|name| legal(&name, "cluster"));
    root.get("blueprint_name").inspect(|it| it.skip());
    let mut cloud = Cloud::new(Vendor::Gcp);
    let shared = |key| controller.map_or(blueprint.var(key), |it| it.input(key)).and_then(modules::text);
    (cloud.project, cloud.region) = (shared("project_id"), shared("region"));

    let partitions = controller.map_or_else(|| blueprint.all(PARTITION).collect(), |it| it.linked(PARTITION));
    let timeouts = controller.map(|it| cloud_parameters(it, &mut draft.settings, report)).unwrap_or_default();
    let (mut nodesets, mut sites) = (Vec::new(), Vec::new());
    let mut pools = HashMap::new();
    let (mut pool_names, mut partition_names) = (Names::default(), Names::default());
    for module in partitions {
        let (mut partition, own_timeouts) = partition(module, &mut partition_names, report);
        for nodeset in nodesets_of(module) {
            // In version 5, each partition has nodes of its own, and says where they run and what they mount.
            let site = if module.is_version_5() { module } else { nodeset };
            let index = *pools.entry((site.id, nodeset.id)).or_insert(draft.pools.len());
            if index == draft.pools.len() {
                let mut pool =
                    machines::pool(nodeset, site, &mut pool_names, cloud.project.as_deref(), report);
                let sources = [(controller, "compute_startup_script"), (Some(site), "startup_script")];
                pool.startup = scripts.of(&sources, report)?;
                pool.scratch = scripts::scratch(&sources);
                timeouts.apply(&mut pool);
                draft.pools.push(pool);
                nodesets.push(nodeset);
                sites.push(site);
            }
            own_timeouts.apply(&mut draft.pools[index]);
            partition.pools.push(draft.pools[index].name.clone());
        }
        draft.partitions.push(partition);
    }

    let login = match controller {
        // There it is the login module that uses the controller.
        Some(it) if it.is_version_5() => blueprint.all(LOGIN).next(),
        _ => controller.and_then(|it| it.linked(LOGIN).first().copied()),
    };
    if let Some(controller) = controller {
        let mut head = machines::host(controller, "controller_public_ips", cloud.project.as_deref(), report);
        head.zone = controller.text("zone");
        head.state_disk = controller
            .input("controller_state_disk")
            .and_then(|it| it.get("size")?.number())
            .map(crate::value::gib);
        head.startup = scripts.of(&[(Some(controller), "controller_startup_script")], report)?;
        draft.head = Some(head);
    }
    if let Some(login) = login {
        let mut host = machines::host(login, "login_public_ips", cloud.project.as_deref(), report);
        if login.is_version_5() && login.input("machine_type").is_none() {
            host.machine = Some("n2-standard-2".into());
        }
        host.count = login.number("num_instances");
        host.startup =
            scripts.of(&[(controller, "login_startup_script"), (Some(login), "startup_script")], report)?;
        draft.login = Some(host);
    }
    let hosts = Vec::from_iter(controller.into_iter().chain(login).chain(sites));
    draft.storage = storage::read(&hosts, controller.is_some(), report);
    for pool in &mut draft.pools {
        storage::keep_scratch_apart(pool, &draft.storage);
    }
    machines::network(&hosts, &mut cloud, &mut draft.network, report);
    machines::node_access(&nodesets, &mut cloud, report);
    draft.cloud = Some(cloud);
    draft.more.maybe("backend", backend(&root, draft.name.as_deref()));
    blueprint.report_unread(report);
    Ok(draft)
}

/// Before version 5 had node groups, a partition described its own machines.
fn nodesets_of(partition: Module<'_>) -> Vec<Module<'_>> {
    let linked = partition.linked(NODESET);
    let is_its_own =
        linked.is_empty() && partition.is_version_5() && partition.setting("node_groups").is_none();
    if is_its_own { vec![partition] } else { linked }
}

fn seconds(node: &Node) -> Option<Duration> {
    node.read(|text| match text.parse::<i32>().ok()? {
        ..0 => Some(drover_slurm::conf::NEVER),
        count => Some(Duration::from_secs(count.unsigned_abs().into())),
    })
}

fn partition(module: Module, names: &mut Names, report: &mut Report) -> (Partition, Timeouts) {
    module.keep();
    let mut partition = Partition {
        name: names.claim(&module.text("partition_name").unwrap_or_else(|| module.id.into())),
        is_default: module.flag("is_default") == Some(true),
        ..Partition::default()
    };
    if module.flag("exclusive") != Some(false) {
        partition.policy.set("exclusive", true);
    }
    let pairs = slurm_keys::pairs(module.input("partition_conf"));
    let raw = slurm_keys::partition(&pairs, &mut partition, report);
    let (idle, boot) =
        (module.input("suspend_time").and_then(seconds), module.input("resume_timeout").and_then(seconds));
    (partition, Timeouts { idle: raw.idle.or(idle), boot: raw.boot.or(boot) })
}

fn cloud_parameters(controller: Module, settings: &mut Map, report: &mut Report) -> Timeouts {
    const KEYS: [(&str, &str); 6] = [
        ("resume_timeout", "ResumeTimeout"),
        ("scheduler_parameters", "SchedulerParameters"),
        ("slurmd_timeout", "SlurmdTimeout"),
        ("unkillable_step_timeout", "UnkillableStepTimeout"),
        ("prolog_flags", "PrologFlags"),
        ("slurmctld_parameters", "SlurmctldParameters"),
    ];
    let parameters = controller.input("cloud_parameters");
    let pair = |(name, key): (&str, &str)| {
        let node = parameters?.get(name)?;
        Some(Pair { key: key.into(), value: node.texts().join(","), place: node.place.clone() })
    };
    slurm_keys::cluster(&Vec::from_iter(KEYS.into_iter().filter_map(pair)), settings, report)
}

/// The same bucket, under a prefix of its own: the Toolkit's holds the state of the old cluster.
fn backend(root: &Node, name: Option<&str>) -> Option<Map> {
    let defaults = root.get("terraform_backend_defaults")?;
    defaults.get("type").filter(|kind| kind.is("gcs"))?;
    let bucket = defaults.at("configuration.bucket").and_then(modules::text);
    let (mut gcs, mut backend) = (Map::default(), Map::default());
    gcs.set("bucket", bucket.unwrap_or_else(|| placeholder("a bucket for OpenTofu's state")));
    gcs.set("prefix", format!("drover/{}", name.unwrap_or("cluster")));
    backend.set("gcs", gcs);
    Some(backend)
}
