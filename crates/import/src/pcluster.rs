//! AWS ParallelCluster: what its two versions have in common.

mod actions;
mod ini;
mod storage;
#[cfg(test)]
mod tests;
pub mod v2;
pub mod v3;

use std::collections::HashSet;
use std::time::Duration;

use self::actions::Actions;
use crate::draft::{Cloud, Draft, Pool, Vendor};
use crate::names::Names;
use crate::tree::Node;
use crate::value::{Map, is_blank, is_placeholder};
use crate::{File, Input, Kind, Report};

/// ParallelCluster itself takes 50.
const MAX_RESOURCES: usize = 250;
/// EC2 takes no more on a machine.
const MAX_TAGS: usize = 50;
const IDLE_TIMEOUT: Duration = Duration::from_mins(10);
/// What ParallelCluster gives a node, whose scripts may need it.
const BOOT_TIMEOUT: Duration = Duration::from_mins(30);

const NO_BATCH: &str = "its scheduler is awsbatch, so its jobs are not Slurm's; there is nothing to import";
const NO_KEY_PAIR: &str = "list people and their public keys under `users`";
const NO_POLICIES: &str =
    "make an instance profile that allows this, and name it as `cloud.aws.instance_profile`";
const NO_SPOT_PRICE: &str = "spot nodes cost at most the on-demand price; `budget` limits spending";
const NO_GROUP_NAME: &str = "Drover makes a placement group of its own for each pool and zone";
const NO_GPU_DIRECT: &str = "GPUDirect RDMA is up to the image's drivers";
const NO_ENCRYPTION: &str = "turn on the account's EBS encryption by default, which covers every disk";

fn only_file<'a>(input: &Input<'a>) -> Result<&'a File, String> {
    match input.files {
        [file] => Ok(file),
        _ => Err("a ParallelCluster file is a whole cluster; import each alone".into()),
    }
}

fn check_count(resources: usize) -> Result<(), String> {
    if resources > MAX_RESOURCES {
        return Err(format!("it has more than {MAX_RESOURCES} queues or compute resources"));
    }
    Ok(())
}

fn blank_or(node: Option<&Node>, what: &str) -> Option<String> {
    node?.text_or_blank(what)
}

fn each(node: Option<&Node>, what: &str) -> Vec<String> {
    items(node).iter().filter_map(|item| item.text_or_blank(what)).collect()
}

fn items(node: Option<&Node>) -> &[Node] {
    node.map_or(&[], Node::items)
}

fn flag(node: Option<&Node>) -> Option<bool> {
    node?.flag()
}

fn number(node: Option<&Node>) -> Option<u32> {
    node?.number()
}

/// `None`, which is a placeholder, if it is there but is no number.
fn max_count(node: Option<&Node>) -> Option<u32> {
    node.map_or(Some(10), Node::number)
}

fn discard(node: Option<&Node>, why: &str, report: &mut Report) {
    node.into_iter().for_each(|node| node.discard(why, report));
}

/// For a switch that Drover has always off.
fn unless_off(node: Option<&Node>, why: &str, report: &mut Report) {
    discard(node.filter(|node| node.flag() != Some(false)), why, report);
}

fn idle_timeout(minutes: Option<&Node>) -> Duration {
    let read = |text: &str| match text.trim() {
        "-1" => Some(Duration::MAX),
        count => count.parse::<u32>().ok().map(|count| Duration::from_mins(count.into())),
    };
    minutes.and_then(|node| node.read(read)).unwrap_or(IDLE_TIMEOUT)
}

fn add_label(labels: &mut Map, key: &str, value: &Node, report: &mut Report) {
    match value.text_or_blank("the tag's value") {
        Some(text) if actions::holds_key(&text) => {
            report.dropped(&value.place, format!("the tag {key}: it looks like an access key"));
        }
        _ if labels.0.len() >= MAX_TAGS => report.dropped(&value.place, "a tag: there are too many"),
        text => labels.maybe(key, text),
    }
}

/// Whether a type's name says that it has NVMe instance storage. It errs towards no.
fn has_instance_storage(machine: &str) -> bool {
    let family = machine.split('.').next().unwrap_or_default();
    let (kind, rest) = family.split_at(family.find(|c: char| c.is_ascii_digit()).unwrap_or(family.len()));
    !is_placeholder(machine)
        && (rest.contains('d')
            || matches!(kind, "i" | "im" | "is") && rest != "2"
            || matches!(
                family,
                "g5" | "g6" | "g6e" | "gr6" | "p5" | "p5e" | "p5en" | "trn1" | "trn1n" | "dl1"
            ))
}

/// A cluster as it is gathered.
struct Cluster {
    draft: Draft,
    cloud: Cloud,
    pool_names: Names,
    partition_names: Names,
    /// The names that several compute resources have.
    shared_names: HashSet<String>,
}

impl Cluster {
    fn new<'a>(region: Option<&Node>, resource_names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut draft = Draft::default();
        draft.settings.set("allocation_unit", "cpu");
        draft.settings.set("track_memory", false);
        let mut seen = HashSet::new();
        let shared_names = resource_names.into_iter().filter(|name| !seen.insert(*name)).map(str::to_owned);
        Self {
            draft,
            cloud: Cloud { region: blank_or(region, "the region"), ..Cloud::new(Vendor::Aws) },
            pool_names: Names::default(),
            partition_names: Names::default(),
            shared_names: shared_names.collect(),
        }
    }

    /// Names a pool after its compute resource, and gives it the features that jobs may already ask for.
    fn name_pool(&mut self, pool: &mut Pool, queue: &str, resource: &str) {
        let is_shared = self.shared_names.contains(resource);
        pool.name =
            self.pool_names.claim(&if is_shared { format!("{queue}-{resource}") } else { resource.into() });
        pool.features.extend((!is_blank(resource)).then(|| resource.to_owned()));
        if let [machine] = &pool.machines[..] {
            pool.features.extend((!is_placeholder(machine)).then(|| machine.clone()));
        }
        pool.features.extend(pool.fast_network.then(|| "efa".to_owned()));
    }

    fn start_up(pool: &mut Pool, actions: &Actions) {
        pool.startup = actions.script();
        pool.boot_timeout = pool.boot_timeout.or(pool.startup.is_some().then_some(BOOT_TIMEOUT));
    }

    /// ParallelCluster mounts instance storage wherever a type has it. Storage must have been added.
    fn mount_scratch(&self, pool: &mut Pool, folder: Option<&Node>, report: &mut Report) {
        if !pool.machines.is_empty() && pool.machines.iter().all(|machine| has_instance_storage(machine)) {
            let path = storage::absolute(folder.and_then(Node::text).unwrap_or("/scratch"));
            pool.scratch = (folder.is_some() || !self.mounts(&path)).then_some(path);
        } else {
            discard(folder, "set `scratch` in each pool whose machines have instance storage", report);
        }
    }

    /// `is_custom` says that every machine has an image of the site's own.
    fn check_system(system: Option<&Node>, is_custom: bool, report: &mut Report) {
        let lost = system.filter(|it| it.text().is_none_or(|name| name != "alinux2023" && !is_custom));
        discard(lost, "machines with no `image` boot Amazon Linux 2023", report);
    }

    fn finish(mut self, report: &mut Report) -> Draft {
        let mut seen = HashSet::new();
        self.cloud.subnets.retain(|subnet| seen.insert(subnet.clone()));
        let pools = &self.draft.pools;
        let mut note = |applies: bool, text: &str| {
            if applies {
                report.add(Kind::Note, None, text);
            }
        };
        note(
            self.cloud.subnets.len() > 1,
            "every pool may use every subnet, the head's too, so each must let nodes reach the internet; a \
             pool's `zones` holds it to some",
        );
        note(
            self.draft.head.as_ref().is_some_and(|head| head.public.is_none())
                && !self.cloud.subnets.is_empty(),
            "the head gets a public address; if its subnet is private, set `head.public: false`",
        );
        note(
            pools.iter().any(|pool| pool.fast_network && pool.image.is_none()),
            "MPI over EFA needs libfabric, which the plain stock image lacks: set `image` or `startup`",
        );
        note(true, "nodes are named POOL-1, POOL-2 and so on");
        Draft { cloud: Some(self.cloud), ..self.draft }
    }
}
