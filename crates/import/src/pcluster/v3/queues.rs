//! Queues as partitions, and their compute resources as pools.

use super::{GROUP_KEYS, actions, add_tags};
use crate::draft::{Partition, Pool};
use crate::pcluster::{
    Cluster, NO_ENCRYPTION, NO_GPU_DIRECT, NO_GROUP_NAME, NO_POLICIES, NO_SPOT_PRICE, blank_or, discard,
    each, flag, items, max_count, number, unless_off,
};
use crate::tree::Node;
use crate::value::{gib, placeholder};
use crate::{Report, slurm_keys};

const GROUP: &str = "a security group's id";
/// EC2 takes no more on an interface.
const MAX_GROUPS: usize = 16;

fn groups(owner: &Node) -> impl Iterator<Item = &Node> {
    GROUP_KEYS.iter().flat_map(|key| items(owner.at(key)))
}

pub fn drop_other_groups(owner: &Node, kept: &[String], report: &mut Report) {
    for group in groups(owner) {
        if let Some(id) = group.text_or_blank(GROUP).filter(|id| !kept.contains(id)) {
            let why = "`security_groups` holds for all pools, so it has those that all queues have";
            report.dropped(&group.place, format!("the security group {id}: {why}"));
        }
    }
}

/// A blueprint has these once for all pools. Each is kept if all queues agree, so that none gains access.
pub fn share_access(cluster: &mut Cluster, queues: &[Node], report: &mut Report) {
    let ids = |queue| groups(queue).take(MAX_GROUPS).filter_map(|it| it.text_or_blank(GROUP));
    let first = queues.first().into_iter().flat_map(ids);
    let kept = Vec::from_iter(first.filter(|id| queues.iter().all(|queue| ids(queue).any(|it| it == *id))));
    queues.iter().for_each(|queue| drop_other_groups(queue, &kept, report));
    cluster.cloud.firewall_groups = kept;

    let mut agreed = |path: &str| {
        let value = |queue: &Node| Some(queue.at(path)?.peek()?.to_ascii_lowercase());
        let is_agreed = queues.windows(2).all(|pair| value(&pair[0]) == value(&pair[1]));
        for node in queues.iter().filter_map(|queue| queue.at(path)) {
            if is_agreed {
                node.skip()
            } else {
                node.discard("it holds for all pools, and the queues differ", report)
            }
        }
        queues.first()?.at(path).filter(|_| is_agreed)
    };
    cluster.cloud.identity = blank_or(agreed("Iam.InstanceProfile"), "an instance profile's ARN");
    cluster.cloud.public_addresses = flag(agreed("Networking.AssignPublicIp"));
}

/// `None` if it says nothing, and so leaves it to the queue.
fn is_compact(owner: &Node, report: &mut Report) -> Option<bool> {
    let group = owner.at("Networking.PlacementGroup")?;
    let name = group.get("Name").or(group.get("Id"));
    discard(name, NO_GROUP_NAME, report);
    flag(group.get("Enabled")).or(name.map(|_| true))
}

fn reservation(owner: &Node) -> Option<String> {
    let target = owner.get("CapacityReservationTarget")?;
    let named = target.get("CapacityReservationId").or(target.get("CapacityReservationResourceGroupArn"));
    blank_or(named, "a capacity reservation's id")
}

pub fn add(cluster: &mut Cluster, queue: &Node, cluster_wide: &Pool, report: &mut Report) {
    let queue_name = queue.get("Name").and_then(Node::text).unwrap_or("queue");
    let mut partition = Partition {
        name: cluster.partition_names.claim(queue_name),
        is_default: cluster.draft.partitions.is_empty(),
        ..Partition::default()
    };
    partition.policy.maybe("exclusive", flag(queue.get("JobExclusiveAllocation")).filter(|it| *it));
    cluster.cloud.subnets.extend(each(queue.at("Networking.SubnetIds"), "a subnet's id"));
    for key in ["Iam.InstanceRole", "Iam.S3Access", "Iam.AdditionalIamPolicies"] {
        discard(queue.at(key), NO_POLICIES, report);
    }
    discard(queue.get("AllocationStrategy"), "a pool tries its `machines` in their order", report);

    let capacity =
        queue.get("CapacityType").and_then(|node| node.one_of(&["ONDEMAND", "SPOT", "CAPACITY_BLOCK"]));
    let volume = |key| queue.at("ComputeSettings.LocalStorage.RootVolume")?.get(key);
    unless_off(volume("Encrypted"), NO_ENCRYPTION, report);
    let block = (capacity == Some("CAPACITY_BLOCK")).then(|| placeholder("the Capacity Block's id"));
    let mut common = Pool {
        spot: capacity == Some("SPOT"),
        compact: is_compact(queue, report).unwrap_or(false),
        reservation: reservation(queue).or(block),
        image: blank_or(queue.at("Image.CustomAmi"), "an AMI's id").or(cluster_wide.image.clone()),
        boot_disk_size: number(volume("Size")).map(gib),
        boot_disk_type: blank_or(volume("VolumeType"), "a volume type"),
        ..cluster_wide.clone()
    };
    add_tags(&mut common.labels, queue, report);
    Cluster::start_up(&mut common, &actions(queue, report));
    slurm_keys::partition(&slurm_keys::pairs(queue.get("CustomSlurmSettings")), &mut partition, report)
        .apply(&mut common);

    for resource in items(queue.get("ComputeResources")) {
        let mut pool = pool(resource, &common, report);
        cluster.name_pool(
            &mut pool,
            queue_name,
            resource.get("Name").and_then(Node::text).unwrap_or(queue_name),
        );
        cluster.mount_scratch(
            &mut pool,
            queue.at("ComputeSettings.LocalStorage.EphemeralVolume.MountDir"),
            report,
        );
        partition.pools.push(pool.name.clone());
        cluster.draft.pools.push(pool);
    }
    if partition.is_default {
        cluster.draft.partitions.iter_mut().for_each(|earlier| earlier.is_default = false);
    }
    cluster.draft.partitions.push(partition);
}

fn pool(resource: &Node, common: &Pool, report: &mut Report) -> Pool {
    discard(resource.get("SpotPrice"), NO_SPOT_PRICE, report);
    discard(resource.get("SchedulableMemory"), "each node's memory is measured", report);
    unless_off(resource.at("Efa.GdrSupport"), NO_GPU_DIRECT, report);
    let holders = [resource].into_iter().chain(items(resource.get("Instances")));
    let mut pool = Pool {
        machines: holders.filter_map(|it| blank_or(it.get("InstanceType"), "a machine type")).collect(),
        min: number(resource.get("MinCount")).unwrap_or(0),
        max: max_count(resource.get("MaxCount")),
        weight: number(resource.get("DynamicNodePriority")).or(common.weight),
        one_thread_per_core: flag(resource.get("DisableSimultaneousMultithreading")).unwrap_or(false),
        fast_network: flag(resource.at("Efa.Enabled")).unwrap_or(false),
        compact: is_compact(resource, report).unwrap_or(common.compact),
        reservation: reservation(resource).or(common.reservation.clone()),
        ..common.clone()
    };
    add_tags(&mut pool.labels, resource, report);
    slurm_keys::node(
        &slurm_keys::pairs(resource.get("CustomSlurmSettings")),
        &mut pool.features,
        &mut pool.weight,
        report,
    );
    pool
}
