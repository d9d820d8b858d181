//! Writes down when nodes were out of service, what the cluster had, and who changed the accounts.

mod transactions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Annal, Capacity, Node, NodeName, Outage, OutageState, Partition, Period, Power, Stage, Timestamp, Tres,
    TresCounts, hostlist,
};

use crate::Engine;

/// A size that has held for less than this is corrected and not ended, since nodes register in a burst.
const SETTLING: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Chronicle {
    /// Nodes that may have entered or left service with no change to their records.
    suspects: BTreeSet<NodeName>,
    outages: BTreeMap<NodeName, Outage>,
    capacity: Option<Capacity>,
    /// What each node has, and the sum, so that one node's change costs no walk over the others.
    sizes: BTreeMap<NodeName, TresCounts>,
    total: TresCounts,
    /// The host list of `sizes`, until that gains or loses a node.
    names: Option<Arc<str>>,
    pub last_transaction: u64,
}

impl Chronicle {
    pub fn resume(open: Vec<Annal>) -> Self {
        let mut chronicle = Self::default();
        for annal in open {
            match annal {
                Annal::Capacity(capacity) => chronicle.capacity = Some(capacity),
                Annal::Outage(outage) => {
                    chronicle.suspect(&outage.node);
                    chronicle.outages.insert(outage.node.clone(), outage);
                }
                _ => {}
            }
        }
        chronicle
    }

    pub fn suspect(&mut self, name: &NodeName) {
        self.suspects.insert(name.clone());
    }

    fn resize(&mut self, name: &NodeName, size: Option<&TresCounts>) {
        if self.sizes.get(name) == size {
            return;
        }
        let old = match size {
            Some(size) => self.sizes.insert(name.clone(), size.clone()),
            None => self.sizes.remove(name),
        };
        if old.is_some() != size.is_some() {
            self.names = None;
        }
        for (tres, count) in old.into_iter().flat_map(|old| old.0) {
            let left = self.total.0.remove(&tres).unwrap_or(0).saturating_sub(count);
            self.total.add(tres, left);
        }
        size.iter().flat_map(|size| &size.0).for_each(|(tres, count)| self.total.add(tres.clone(), *count));
    }
}

impl Engine {
    /// Once all else has settled, so that a state which nobody could have seen leaves no record.
    pub(crate) fn write_annals(&mut self) {
        let mut names = std::mem::take(&mut self.chronicle.suspects);
        names.extend(self.output.changes.nodes.keys().cloned());
        if names.is_empty() {
            return;
        }
        for name in names {
            let node = self.node(&name);
            let size = node.as_deref().map(|node| self.size_of(node));
            self.chronicle.resize(&name, size.as_ref());
            let outage = node.zip(size).and_then(|(node, size)| self.outage_of(&node, size));
            self.note_outage(&name, outage);
        }
        self.note_capacity();
    }

    /// Its billing is the highest that any of its partitions would charge for all of it.
    fn size_of(&self, node: &Node) -> TresCounts {
        let (cluster, mut size) = (&self.state.cluster, TresCounts::offered([node], &[]));
        let weighted = self.state.config().partitions.iter().filter(|it| !it.billing_weights.each.is_empty());
        let has_node = |it: &&Partition| {
            cluster.find(&node.name).is_some_and(|index| cluster.members(&it.name).contains(&index))
        };
        let billings = weighted
            .filter(has_node)
            .filter_map(|it| it.billing_weights.billing(&size, &self.settings().priority));
        let billing = billings.map(|billing| billing as u64).max();
        size.add(Tres::Billing, billing.unwrap_or(node.effective_cpus().into()));
        size
    }

    /// A node that is draining is in service until its last job has ended.
    fn outage_of(&self, node: &Node, tres: TresCounts) -> Option<Outage> {
        let state = OutageState {
            is_down: node.down.is_some(),
            is_drained: node.drain.is_some() && (node.down.is_some() || self.jobs_on(&node.name).is_empty()),
            is_powered_down: node.power == Power::Off || node.cycle.stage == Stage::Off,
            is_rebooting: matches!(node.cycle.stage, Stage::Rebooting(_)),
            is_cloud: node.pool.is_some() || node.on_demand,
            is_future: node.marks.is_future,
        };
        let reboot = node.cycle.reboot.as_ref().filter(|_| state.is_rebooting).map(|reboot| &reboot.note);
        let note = reboot.or(node.down.as_ref()).or(node.drain.as_ref());
        (state != OutageState { is_cloud: state.is_cloud, ..OutageState::default() }).then(|| Outage {
            period: Period { since: self.now, until: Timestamp::MAX },
            node: node.name.clone(),
            state,
            reason: note.map(|note| note.reason.clone()).unwrap_or_default(),
            by: note.and_then(|note| note.by),
            tres,
        })
    }

    fn note_outage(&mut self, name: &NodeName, new: Option<Outage>) {
        let (outages, changes) = (&mut self.chronicle.outages, &mut self.output.changes);
        let goes_on = |(old, new): (&Outage, &Outage)| *old == Outage { period: old.period, ..new.clone() };
        if outages.get(name).zip(new.as_ref()).is_some_and(goes_on) {
            return;
        }
        if let Some(mut old) = outages.remove(name) {
            old.period.until = self.now.max(old.period.since);
            changes.put_annal(Annal::Outage(old));
        }
        if let Some(new) = new {
            changes.put_annal(Annal::Outage(new.clone()));
            outages.insert(name.clone(), new);
        }
    }

    fn note_capacity(&mut self) {
        let mut tres = self.chronicle.total.clone();
        for license in &self.settings().licenses {
            tres.add(Tres::License(license.name.as_str().into()), license.count.into());
        }
        let (chronicle, changes) = (&mut self.chronicle, &mut self.output.changes);
        let hosts = self.state.cluster.hosts();
        let names = || hostlist::compress(&Vec::from_iter(hosts.map(|host| &host.node.name))).into();
        let nodes = chronicle.names.get_or_insert_with(names).clone();
        if chronicle.capacity.as_ref().is_some_and(|old| old.tres == tres && old.nodes == nodes) {
            return;
        }
        let since = match chronicle.capacity.take() {
            Some(old) if self.now.since(old.period.since) < SETTLING => old.period.since,
            Some(old) => {
                let period = Period { until: self.now, ..old.period };
                changes.put_annal(Annal::Capacity(Capacity { period, ..old }));
                self.now
            }
            None => self.now,
        };
        let capacity = Capacity { period: Period { since, until: Timestamp::MAX }, nodes, tres };
        changes.put_annal(Annal::Capacity(capacity.clone()));
        chronicle.capacity = Some(capacity);
    }
}
