//! The names by which a job knows its nodes, with the addresses that they last reported.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use drover_engine::Snapshot;
use drover_model::Job;
use drover_model::limits::MAX_HOST_NAME_BYTES;
use drover_wire::NamedAddress;

pub fn of_job(cluster: &Snapshot, job: &Arc<Job>) -> Vec<NamedAddress> {
    let shares = cluster.group(job).filter_map(|part| part.run()).flat_map(|run| &run.shares);
    let nodes = shares.filter_map(|share| {
        let boot = cluster.node(&share.node)?.boot.as_ref()?;
        Some((share.node.as_str(), boot.host_name.as_str(), boot.address.parse().ok()?))
    });
    name(nodes, |name| cluster.node(&name.into()).is_some())
}

/// Takes each node's name, host name and address. Programs tell their peers the host name, so that
/// resolves too, unless it could mean another machine.
fn name<'a>(
    nodes: impl Iterator<Item = (&'a str, &'a str, IpAddr)>,
    is_node: impl Fn(&str) -> bool,
) -> Vec<NamedAddress> {
    let (mut names, mut host_names) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (name, host_name, address) in nodes {
        names.insert(name, address);
        if !address.is_loopback() && !host_name.starts_with("localhost") && !is_node(host_name) {
            host_names.entry(host_name).or_default().insert(address);
        }
    }
    let unique = host_names.into_iter().filter(|(_, all)| all.len() == 1);
    let all = names.into_iter().chain(unique.filter_map(|(name, all)| Some((name, *all.first()?))));
    all.filter(|(name, _)| is_plain(name))
        .map(|(name, address)| NamedAddress { name: name.into(), address })
        .collect()
}

/// A node's word about itself goes into a file on other nodes.
fn is_plain(name: &str) -> bool {
    (1..=MAX_HOST_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_name_resolves_only_if_it_can_mean_one_machine() {
        let hosts = ["own.lab", "twin", "twin", "n1", "localhost", "a\n1.2.3.4 b"];
        let nodes = ["n1", "n2", "n3", "n4", "n5", "n6"].into_iter().zip(hosts).zip(1..);
        let nodes = nodes.map(|((name, host), last)| (name, host, IpAddr::from([10, 0, 0, last])));
        let named = name(nodes, |name| name == "n1");
        let lines = Vec::from_iter(named.iter().map(|it| format!("{} {}", it.name, it.address)));
        assert_eq!((lines[0].as_str(), &lines[6..]), ("n1 10.0.0.1", &["own.lab 10.0.0.1".to_owned()][..]));
    }
}
