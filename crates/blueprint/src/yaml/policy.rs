//! The keys that say what is enforced, and who may use a partition.

use drover_model::limits::MAX_CPUS_PER_NODE;
use drover_model::{Access, Gate, Partition, Policy};
use drover_slurm::conf::policy::{self, RULES};
use drover_slurm::conf::value::{label, one_of};

use super::scalar::{boolean, number};
use super::tree::Record;

pub fn settings(record: &mut Record) -> Policy {
    let mut read = Policy::default();
    record
        .list("enforce", |text| one_of(text, RULES))
        .into_iter()
        .flatten()
        .for_each(|rule| read.enforce(rule));
    record.set("track_wckeys", &mut read.tracks_wckeys, boolean);
    record.set("limits_stop_queue", &mut read.limits_stop_queue, boolean);
    record.set("deny_root", &mut read.bars_root, boolean);
    read.more_tres = record.list("tracked_resources", policy::tres).unwrap_or_default();
    read
}

pub fn partition(record: &mut Record, partition: &mut Partition) {
    let groups = record.list("allow_groups", policy::groups).unwrap_or_default().concat();
    let accounts = gate(record, "allow_accounts", "deny_accounts");
    let qos = gate(record, "allow_qos", "deny_qos");
    let submit_hosts = record.list("submit_hosts", policy::submit_hosts).unwrap_or_default().concat();
    partition.access =
        Access { groups, accounts, qos, submit_hosts, bars_root: record.get("deny_root", boolean) };
    partition.qos = record.get("qos", name);
    partition.max_cpus_per_node = record.get("max_cpus_per_node", number(1, MAX_CPUS_PER_NODE));
}

fn name<T: From<String>>(text: &str) -> Result<T, String> {
    label(text).map(|name| name.to_lowercase().into())
}

fn gate<T: From<String>>(record: &mut Record, allow: &'static str, deny: &'static str) -> Gate<T> {
    let (allowed, denied) = (record.list(allow, name), record.list(deny, name));
    if allowed.is_some() && denied.is_some() {
        record.problem(deny, format!("set `{allow}` or `{deny}`, not both"));
    }
    Gate { allowed: allowed.unwrap_or_default(), denied: denied.unwrap_or_default() }
}
